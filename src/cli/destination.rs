//! Checks that outputs are writable before a command starts, without leaving any file.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use seedfall_harness::Error;

/// Checks that files can be created in this directory, which need not exist yet.
pub fn check_directory(directory: Option<&Path>) -> Result<(), Error> {
    directory.map_or(Ok(()), |path| {
        try_create(path).map_err(|it| describe_error(path, &it))
    })
}

/// Checks that each output can be created or replaced, and would replace no input or other output.
pub fn check_files<'a>(
    outputs: impl IntoIterator<Item = &'a PathBuf>,
    inputs: impl IntoIterator<Item = &'a PathBuf>,
) -> Result<(), Error> {
    let inputs: Vec<_> = inputs.into_iter().flat_map(fs::canonicalize).collect();
    let mut resolved_outputs = Vec::new();
    let mut check = |path: &Path| {
        let Some(file) = resolve_output(path)? else {
            return Ok(());
        };
        if inputs.contains(&file) {
            return Err(io::Error::other("this command reads it"));
        } else if resolved_outputs.contains(&file) {
            return Err(io::Error::other("two options name it"));
        }
        resolved_outputs.push(file);
        Ok(())
    };
    (outputs.into_iter()).try_for_each(|path| check(path).map_err(|it| describe_error(path, &it)))
}

/// Returns the file that a write to this path would create or replace. It is an error if the write would fail.
fn resolve_output(path: &Path) -> io::Result<Option<PathBuf>> {
    match path.metadata() {
        Ok(found) if found.is_dir() => Err(ErrorKind::IsADirectory.into()),
        _ if path.to_string_lossy().ends_with(std::path::is_separator) => {
            Err(ErrorKind::IsADirectory.into())
        }
        // A device or a pipe is written in place.
        Ok(found) if !found.is_file() => Ok(None),
        Ok(_) => {
            let file = path.canonicalize()?;
            try_create(file.parent().unwrap_or(path)).map(|()| Some(file))
        }
        Err(_) => try_create(path).and(std::path::absolute(path).map(Some)),
    }
}

/// Creates the missing suffix of `path` inside a temporary directory under its existing prefix.
fn try_create(path: &Path) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let existing = path.ancestors().find(|it| it.symlink_metadata().is_ok());
    let existing = existing.ok_or(ErrorKind::NotFound)?;
    // The error of a temporary directory would name it, and not the user's.
    let temporary = tempfile::tempdir_in(existing).map_err(|cause| {
        let (directory, kind) = (existing.display(), cause.kind());
        io::Error::other(format!("no file can be created in {directory} ({kind})"))
    })?;
    let missing = path.iter().skip(existing.iter().count());
    let names = missing.filter(|name| *name != "..");
    fs::create_dir_all(names.fold(temporary.path().to_owned(), |path, name| path.join(name)))
}

fn describe_error(path: &Path, cause: &io::Error) -> Error {
    Error::new(format!("cannot write {}: {cause}", path.display()))
}
