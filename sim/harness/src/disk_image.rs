//! Writes the servers' simulated disks to a real directory, so that a crash image can be opened
//! without the simulator.

use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Component, Path, PathBuf};

use seedfall_contract::Time;
use seedfall_kernel::fs::{DiskImage, ImageContents};

use crate::runner::{new_run_options, run_plan};
use crate::{DiskRecording, Error, Replay, RunOptions, Workers};

/// Returns an error if `directory` exists, because an image never replaces or joins other files.
pub fn check_image_directory(directory: &Path) -> Result<(), Error> {
    // Collecting the components removes a trailing slash, which would follow a symbolic link.
    match PathBuf::from_iter(directory.components()).symlink_metadata() {
        Ok(_) => Err(describe_error(directory, "it already exists")),
        Err(_) => Ok(()),
    }
}

/// Creates `directory`, with one subdirectory for each server. That holds the server's disk as it
/// was at its last boot before the violation of `replay` or, without one, in the whole run.
/// Returns one line of text for each server.
pub fn write_disk_images(
    replay: &Replay,
    directory: &Path,
    workers: Workers,
) -> Result<String, Error> {
    let failure_time = (replay.result.failure.as_ref()).and_then(|it| it.violation.time);
    let disk_recording = DiskRecording {
        image_time: Some(failure_time.unwrap_or(Time(u64::MAX))),
        server: None,
    };
    let case = replay.case.clone();
    let run = workers.run_job(move |heartbeat| {
        let options = RunOptions {
            disk_recording,
            ..new_run_options(heartbeat)
        };
        run_plan(&case.scenario, &case.plan, options)
    });
    let images = run
        .map_err(|failure| describe_error(directory, &failure.violation.summary))??
        .disk_record
        .images;
    if images.is_empty() {
        return Err(describe_error(
            directory,
            "the run recorded no server's boot",
        ));
    }
    let create_directory = || {
        directory.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::create_dir(directory)
    };
    create_directory().map_err(|cause| describe_error(directory, cause))?;
    let mut text = String::new();
    for (server, (time, image)) in images {
        let root = directory.join(server.to_string());
        if let Err(cause) = write_image(&image, &root) {
            // A partial image would look like a crash state.
            fs::remove_dir_all(directory).ok();
            return Err(describe_error(directory, cause));
        }
        text += &format!(
            "wrote {}: its disk when it booted at {time}\n",
            root.display()
        );
    }
    Ok(text)
}

fn describe_error(directory: &Path, cause: impl std::fmt::Display) -> Error {
    let directory = directory.display();
    Error::new(format!("cannot write a disk image to {directory}: {cause}"))
}

/// Every entry is created exclusively, in a directory that this call created, so no symbolic link
/// is ever followed.
fn write_image(image: &DiskImage, root: &Path) -> io::Result<()> {
    fs::create_dir(root)?;
    let mut paths: Vec<PathBuf> = Vec::new();
    for entry in &image.entries {
        let parent = entry.parent_index.map_or(root, |index| &paths[index]);
        let path = parent.join(escape_name(&entry.name));
        match &entry.contents {
            ImageContents::Directory => fs::create_dir(&path)?,
            ImageContents::HardLink(index) => fs::hard_link(&paths[*index], &path)?,
            ImageContents::Symlink(target) => {
                let depth = parent.components().count() - root.components().count();
                create_symlink(confine_target(&convert_to_path(target), depth), &path)?;
            }
            ImageContents::File { length, extents } => {
                let mut file = File::create_new(&path)?;
                file.set_len(*length)?;
                for (offset, bytes) in extents {
                    file.seek(SeekFrom::Start(*offset))?;
                    file.write_all(bytes)?;
                }
            }
        }
        paths.push(path);
    }
    Ok(())
}

/// Percent-encodes `name` if it is not a single path component, such as `wal/1` or `..`.
fn escape_name(name: &[u8]) -> PathBuf {
    let path = convert_to_path(name);
    if path.file_name() == Some(path.as_os_str()) && !name.contains(&0) {
        return path;
    }
    let encode_byte = |byte: &u8| match byte.is_ascii_alphanumeric() {
        true => char::from(*byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    match name {
        [] => "%".into(),
        _ => String::from_iter(name.iter().map(encode_byte)).into(),
    }
}

/// Rewrites the target of a symbolic link that is `depth` directories below the image's root, so
/// that `/` and the parent of `/` mean that root, as they did in the simulation.
fn confine_target(target: &Path, mut depth: usize) -> PathBuf {
    let mut confined = PathBuf::new();
    for component in target.components() {
        match component {
            Component::RootDir | Component::Prefix(_) => {
                confined = std::iter::repeat_n("..", std::mem::take(&mut depth)).collect();
                continue;
            }
            Component::ParentDir if depth == 0 => continue,
            Component::ParentDir => depth -= 1,
            Component::Normal(_) => depth += 1,
            Component::CurDir => {}
        }
        confined.push(component);
    }
    match confined.as_os_str().is_empty() {
        true => ".".into(),
        false => confined,
    }
}

#[cfg(unix)]
fn convert_to_path(bytes: &[u8]) -> PathBuf {
    <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes).into()
}

#[cfg(not(unix))]
fn convert_to_path(bytes: &[u8]) -> PathBuf {
    String::from_utf8_lossy(bytes).into_owned().into()
}

#[cfg(unix)]
use std::os::unix::fs::symlink as create_symlink;

/// Only process nodes create symbolic links, and they need Linux.
#[cfg(not(unix))]
fn create_symlink(_target: PathBuf, _path: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn names_that_are_not_one_component_are_escaped() {
        for (name, expected) in [
            ("log.1", "log.1"),
            ("wal/1", "wal%2F1"),
            ("/etc", "%2Fetc"),
            ("a/", "a%2F"),
            ("..", "%2E%2E"),
            (".", "%2E"),
            ("a\0", "a%00"),
            ("", "%"),
        ] {
            assert_eq!(escape_name(name.as_bytes()), Path::new(expected));
        }
    }

    #[test]
    fn symlink_targets_are_resolved_from_the_image_root() {
        for (target, depth, expected) in [
            ("log", 1, "log"),
            ("../tmp/a", 1, "../tmp/a"),
            ("/data/log", 2, "../../data/log"),
            ("../../../tmp", 1, "../tmp"),
            ("/", 0, "."),
        ] {
            assert_eq!(confine_target(target.as_ref(), depth), Path::new(expected));
        }
    }
}
