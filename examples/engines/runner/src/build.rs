//! Generates the manifest of an adapter for one version of its crate, and builds it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use toml::{Table, Value, toml};

use crate::table::{Release, get_workspace_directory, read_toml};

/// An adapter that has been built.
pub struct Executable {
    path: PathBuf,
    /// The command by which a user runs it.
    pub user_command: String,
}

impl Executable {
    pub fn create_command(&self) -> Command {
        let mut command = Command::new(&self.path);
        command.env(engines_common::COMMAND_VARIABLE, &self.user_command);
        command
    }
}

pub fn build_adapter(release: &Release) -> Result<Executable> {
    // The runner is in the profile's directory, and the adapters are built beside it.
    let runner_path = std::env::current_exe()?;
    let target_directory = (runner_path.ancestors().nth(2)).context("no target directory")?;
    let name = format!("{}-{}", release.adapter, release.version).replace(['.', '+'], "_");
    let directory = target_directory.join("manifests").join(&name);
    let manifest_path = directory.join("Cargo.toml");

    let manifest = generate_manifest(release, &name)?.to_string();
    let lock_file = std::fs::read_to_string(get_workspace_directory().join("Cargo.lock"))?;
    std::fs::create_dir_all(&directory)?;
    // Cargo edits the lock file, so a second copy records what it was seeded from.
    let is_new_manifest = write_if_changed(&manifest_path, &manifest)?;
    if write_if_changed(&directory.join("workspace.lock"), &lock_file)? || is_new_manifest {
        std::fs::write(directory.join("Cargo.lock"), lock_file)?;
        warn_of_rebuild(release, &manifest_path)?;
    }

    let mut build = create_cargo_command("build", &manifest_path);
    let status = build.arg("--target-dir").arg(target_directory).status()?;
    ensure!(status.success(), "cannot build {release}");
    Ok(Executable {
        path: runner_path.with_file_name(name),
        user_command: format!("cargo engines {release}"),
    })
}

/// Returns whether the file at `path` was missing or had other contents.
fn write_if_changed(path: &Path, contents: &str) -> Result<bool> {
    let is_changed = !std::fs::read_to_string(path).is_ok_and(|old| old == contents);
    if is_changed {
        std::fs::write(path, contents)?;
    }
    Ok(is_changed)
}

fn create_cargo_command(subcommand: &str, manifest_path: &Path) -> Command {
    let mut command = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    command.args([subcommand, "--quiet", "--manifest-path"]);
    command.arg(manifest_path);
    command
}

/// Returns the manifest of the package `name`, which is the adapter of `release` with exact versions.
fn generate_manifest(release: &Release, name: &str) -> Result<Table> {
    let adapter_directory = get_workspace_directory().join(&release.adapter);
    let workspace: Table = read_toml(&get_workspace_directory().join("Cargo.toml"))?;
    let adapter: Table = read_toml(&adapter_directory.join("Cargo.toml"))?;
    let get_table = |key| {
        let table = adapter.get(key).and_then(Value::as_table);
        table.cloned().unwrap_or_default()
    };
    let resolve_path = |path: &str| adapter_directory.join(path).display().to_string();

    let mut dependencies = get_table("dependencies");
    for (_, dependency) in &mut dependencies {
        if let Some(Value::String(path)) = dependency.get_mut("path") {
            *path = resolve_path(path);
        }
    }
    let exact_versions = release.exact_versions.iter();
    let exact_versions = exact_versions.map(|(name, version)| (name.as_str(), version));
    for (name, version) in exact_versions.chain([(release.get_crate_name(), &release.version)]) {
        let requirement = Value::from(format!("={version}"));
        let transitive_dependency = Value::Table(toml! { default-features = false });
        match dependencies.entry(name).or_insert(transitive_dependency) {
            Value::Table(dependency) => drop(dependency.insert("version".into(), requirement)),
            dependency => *dependency = requirement,
        }
    }

    let mut features = get_table("features");
    features.insert("default".into(), release.features.clone().into());
    let (main_path, profile) = (resolve_path("main.rs"), workspace["profile"].clone());
    Ok(toml! {
        dependencies = dependencies
        features = features
        profile = profile

        [package]
        name = name
        edition = "2024"

        [[bin]]
        name = name
        path = main_path

        [workspace]
    })
}

/// Warns if seedfall's dependencies under `manifest_path` differ from those of `engines-common`.
fn warn_of_rebuild(release: &Release, manifest_path: &Path) -> Result<()> {
    let common_path = get_workspace_directory().join("common/Cargo.toml");
    let expected = list_simulator_dependencies(&common_path)?;
    for dependency in list_simulator_dependencies(manifest_path)?.difference(&expected) {
        eprintln!(
            "warning: {release} compiles seedfall again, because it has {dependency}; \
             add the features to common/Cargo.toml"
        );
    }
    Ok(())
}

/// Returns the name, version and features of every crate that seedfall depends on.
fn list_simulator_dependencies(manifest_path: &Path) -> Result<BTreeSet<String>> {
    let mut tree = create_cargo_command("tree", manifest_path);
    tree.args(["--edges=normal,build", "--prefix=depth", "--no-dedupe"]);
    let output = (tree.arg("--format= {p} [{f}]").stderr(Stdio::inherit())).output()?;
    ensure!(
        output.status.success(),
        "cannot resolve {}",
        manifest_path.display()
    );
    let text = String::from_utf8(output.stdout)?;
    let mut nodes = (text.lines())
        .filter_map(|line| line.split_once(' '))
        .filter_map(|(depth, package)| Some((depth.parse::<u32>().ok()?, package)));
    let (root_depth, _) = (nodes.find(|(_, package)| package.starts_with("seedfall v")))
        .context("an adapter must depend on engines-common")?;
    let descendants = nodes.take_while(|(depth, _)| *depth > root_depth);
    Ok(descendants.map(|(_, package)| package.to_owned()).collect())
}
