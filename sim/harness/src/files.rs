//! Size-limited reads and atomic writes.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;

use crate::Error;

/// Writes a file atomically, creating its directory if necessary.
pub fn write_file(
    path: &Path,
    contents: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<(), Error> {
    let write = || {
        // A device or a pipe is written in place, and a symbolic link is followed.
        if path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
            return write_buffered(&File::create(path)?, contents);
        }
        let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        write_temporary(&path, contents)?.persist(&path)?;
        Ok(())
    };
    write().map_err(|cause| write_error(path, &cause))
}

/// Creates a file atomically. Returns `false`, and changes nothing, if `path` exists.
pub(crate) fn create_file(
    path: &Path,
    contents: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<bool, Error> {
    let create = || {
        let temporary = write_temporary(&std::path::absolute(path)?, contents)?;
        match temporary.persist_noclobber(path) {
            Err(cause) if cause.error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
            result => Ok(result.map(|_| true)?),
        }
    };
    create().map_err(|cause| write_error(path, &cause))
}

/// Writes and syncs a temporary file in the directory of the absolute `path`.
fn write_temporary(
    path: &Path,
    contents: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<tempfile::NamedTempFile> {
    let directory = path.parent().unwrap_or(path);
    fs::create_dir_all(directory)?;
    let temporary = tempfile::Builder::new().make_in(directory, |it| File::create_new(it))?;
    write_buffered(temporary.as_file(), contents)?;
    temporary.as_file().sync_all()?;
    Ok(temporary)
}

fn write_buffered(
    file: &File,
    contents: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let mut out = BufWriter::new(file);
    contents(&mut out)?;
    out.flush()
}

fn write_error(path: &Path, cause: &io::Error) -> Error {
    Error::new(format!("cannot write {}: {cause}", path.display()))
}

/// Reads a UTF-8 file of at most `max_mebibytes`. `format_name` names its contents in errors.
pub fn read_file(path: &Path, format_name: &str, max_mebibytes: u64) -> Result<String, Error> {
    let read_error = |cause: String| Error::new(format!("cannot read {}: {cause}", path.display()));
    let (mut bytes, max_bytes) = (Vec::new(), max_mebibytes << 20);
    File::open(path)
        .and_then(|file| file.take(max_bytes + 1).read_to_end(&mut bytes))
        .map_err(|cause| read_error(cause.to_string()))?;
    if bytes.len() as u64 > max_bytes {
        return Err(read_error(format!(
            "a {format_name} is at most {max_mebibytes} MiB"
        )));
    }
    String::from_utf8(bytes).map_err(|_| read_error(format!("a {format_name} must be UTF-8 text")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn failed_write_leaves_only_the_old_file() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("new/file");
        write_file(&path, |out| out.write_all(b"old")).unwrap();
        let failed = write_file(&path, |out| {
            out.write_all(&[0; 100_000])?;
            Err(io::Error::other("no space"))
        });
        assert!(failed.unwrap_err().to_string().contains("no space"));
        assert_eq!(fs::read(&path).unwrap(), b"old");
        assert_eq!(fs::read_dir(path.parent().unwrap()).unwrap().count(), 1);
    }
}
