//! Lists pin files, and saves pins without replacing a file that holds a different failure or a better pin.

use std::fs;
use std::path::{Path, PathBuf};

use super::Pin;
use crate::Error;
use crate::files::create_file;

/// The maximum depth of a directory search, which also ends a cycle of symbolic links.
const MAX_DIRECTORY_DEPTH: usize = 8;

/// Lists the `.json` files in and below the directory `path`, sorted, or else `path` itself.
pub fn list_pin_files(path: &Path) -> Result<Vec<PathBuf>, Error> {
    let (mut files, mut directories) = (Vec::new(), vec![(path.to_owned(), 0)]);
    if path.exists() && !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    while let Some((directory, depth)) = directories.pop() {
        let name = directory.display();
        if depth > MAX_DIRECTORY_DEPTH {
            return Err(Error::new(format!(
                "{name} is over {MAX_DIRECTORY_DEPTH} directories deep"
            )));
        }
        let read_error = |cause| Error::new(format!("cannot read {name}: {cause}"));
        for entry in fs::read_dir(&directory).map_err(read_error)? {
            let entry = entry.map_err(read_error)?;
            let path = entry.path();
            if entry.file_name().to_string_lossy().starts_with('.') {
                continue;
            } else if path.is_dir() {
                directories.push((path, depth + 1));
            } else if path
                .extension()
                .is_some_and(|it| it.eq_ignore_ascii_case("json"))
            {
                files.push(path);
            }
        }
    }
    files.sort();
    Ok(files)
}

/// Writes `pin` to `path`. Returns `false`, and writes nothing, if the file holds a finished or
/// smaller pin of the same failure and `pin` is unfinished.
///
/// It is an error if the file holds anything but a pin of the same failure.
pub fn save_pin(pin: &Pin, path: &Path) -> Result<bool, Error> {
    if path.metadata().is_ok_and(|it| it.is_file() && it.len() > 0) {
        let reject = |contents: String| {
            let path = path.display();
            Error::new(format!(
                "cannot write {path}: it holds {contents}; delete it, or choose another --out"
            ))
        };
        let existing = Pin::read(path).map_err(|_| reject("something other than a pin".into()))?;
        if !is_same_failure(&existing, pin) {
            let (expected, scenario, seed) = (existing.expected, existing.scenario, existing.seed);
            let failure = format!("a different failure, {expected} of {scenario}, seed {seed}");
            return Err(reject(failure));
        }
        if !pin.is_fully_shrunk
            && (existing.is_fully_shrunk || existing.count_items() < pin.count_items())
        {
            return Ok(false);
        }
    }
    pin.write(path).map(|()| true)
}

/// Writes `pin` to the first free path of `STEM.json`, `STEM-2.json` and so on in `directory`, and
/// returns that path. A file that already holds an identical pin is reused.
pub fn save_pin_in(pin: &Pin, directory: &Path, stem: &str) -> Result<PathBuf, Error> {
    let mut path = directory.join(format!("{stem}.json"));
    for number in 2_u64.. {
        if create_file(&path, |out| write!(out, "{pin}"))? || Pin::read(&path).as_ref() == Ok(pin) {
            break;
        }
        path = directory.join(format!("{stem}-{number}.json"));
    }
    Ok(path)
}

fn is_same_failure(first: &Pin, second: &Pin) -> bool {
    let identify = |pin: &Pin| {
        let pin = pin.clone();
        let origin = (pin.scenario, pin.seed, pin.set, pin.backend, pin.mutation);
        (origin, pin.expected.checker, pin.expected.kind)
    };
    identify(first) == identify(second)
}
