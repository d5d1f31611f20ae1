//! Runs generated sequences of file system calls in a temporary directory and in a simulated node,
//! and compares every result and `errno`.

use std::fmt::Debug;
use std::io::{IoSlice, IoSliceMut};
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;

use rustix::fs::{
    self, Access, AtFlags, FallocateFlags, FileType, FlockOperation, Mode, OFlags, RenameFlags,
    SeekFrom, Stat,
};
use rustix::io::{self, Errno};
use seedfall_kernel::Random;
use seedfall_process::Cluster;

const SEQUENCE_COUNT: u64 = 150;
const CALLS_PER_SEQUENCE: usize = 120;
const MAX_OPEN_FILES: usize = 5;

/// No symbolic link points upwards, so `x/..` never leaves the sequence's directory.
const PLAIN_PATHS: &[&str] = &["a", "a", "b", "b", "c", "a/a", "a/b", "b/a", "a/b/c"];
const UNUSUAL_PATHS: &[&str] = &["a/", "b/", "c/", ".", "a/.", "a/..", "b/../c", "./a//b", ""];

struct Sequence {
    random: Random,
    root: OwnedFd,
    files: Vec<OwnedFd>,
}

/// Formats a call, with the values of its variables, and its result.
macro_rules! describe_call {
    ($call:literal, $result:expr) => {
        format_outcome(format!($call), $result)
    };
}

fn format_outcome(call: String, result: io::Result<impl Debug>) -> String {
    format!("{call} = {:?}", result.map_err(Errno::raw_os_error))
}

/// Leaves out the size and link count of a directory, which depend on the file system.
fn summarize_stat(stat: Stat) -> String {
    match FileType::from_raw_mode(stat.st_mode) {
        FileType::Directory => format!("{:o}", stat.st_mode),
        _ => format!(
            "{:o}, {} bytes, {} links",
            stat.st_mode, stat.st_size, stat.st_nlink
        ),
    }
}

fn sample_path(random: &mut Random) -> &'static str {
    let paths = if random.one_in(6) {
        UNUSUAL_PATHS
    } else {
        PLAIN_PATHS
    };
    random.pick::<&str>(paths)
}

fn sample_open_flags(random: &mut Random) -> OFlags {
    let mut flags = *random.pick(&[OFlags::RDONLY, OFlags::WRONLY, OFlags::RDWR, OFlags::RDWR]);
    for (flag, rarity) in [
        (OFlags::CREATE, 2),
        (OFlags::EXCL, 8),
        (OFlags::TRUNC, 8),
        (OFlags::APPEND, 6),
        (OFlags::NOFOLLOW, 8),
        (OFlags::SYNC, 100),
        (OFlags::PATH, 24),
    ] {
        flags.set(flag, flags.contains(flag) || random.one_in(rarity));
    }
    // With `O_CREAT` the result depends on the version of Linux.
    flags.set(
        OFlags::DIRECTORY,
        !flags.contains(OFlags::CREATE) && random.one_in(8),
    );
    flags
}

/// Returns whether the call leaves `F_UNLCK` in its argument.
#[allow(unsafe_code, reason = "rustix has no open file description locks")]
fn call_fcntl_lock(
    file: &OwnedFd,
    command: i32,
    kind: i32,
    start: i64,
    length: i64,
) -> io::Result<bool> {
    let mut lock = libc::flock {
        l_type: kind as i16,
        l_whence: libc::SEEK_SET as i16,
        l_start: start,
        l_len: length,
        l_pid: 0,
    };
    // SAFETY: each lock command takes a pointer to one `flock`.
    match unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut lock) } {
        0 => Ok(i32::from(lock.l_type) == libc::F_UNLCK),
        _ => Err(Errno::from_io_error(&std::io::Error::last_os_error()).unwrap()),
    }
}

impl Sequence {
    fn run_path_call(&mut self) -> String {
        let Sequence {
            random,
            root,
            files,
        } = self;
        let (root, path, other) = (&*root, sample_path(random), sample_path(random));
        let mode = *random.pick(&[Mode::RWXU, Mode::RUSR | Mode::WUSR]);
        let follow = *random.pick(&[AtFlags::empty(), AtFlags::SYMLINK_NOFOLLOW]);
        match random.below(20) {
            0..6 => {
                let flags = sample_open_flags(random);
                let result = fs::openat(root, path, flags, mode).map(|file| files.push(file));
                if files.len() > MAX_OPEN_FILES {
                    files.remove(random.below(MAX_OPEN_FILES as u64) as usize);
                }
                describe_call!("open({path:?}, {flags:?})", result)
            }
            6 | 7 => describe_call!("mkdir({path:?})", fs::mkdirat(root, path, Mode::RWXU)),
            8 | 9 => describe_call!(
                "unlink({path:?})",
                fs::unlinkat(root, path, AtFlags::empty())
            ),
            10 => describe_call!(
                "rmdir({path:?})",
                fs::unlinkat(root, path, AtFlags::REMOVEDIR)
            ),
            11..14 => {
                let flags = *random.pick(&[RenameFlags::empty(), RenameFlags::NOREPLACE]);
                let result = fs::renameat_with(root, path, root, other, flags);
                describe_call!("rename({path:?}, {other:?}, {flags:?})", result)
            }
            14 => {
                let flags = *random.pick(&[AtFlags::empty(), AtFlags::SYMLINK_FOLLOW]);
                let result = fs::linkat(root, path, root, other, flags);
                describe_call!("link({path:?}, {other:?}, {flags:?})", result)
            }
            15 => {
                let target = *random.pick(PLAIN_PATHS);
                describe_call!(
                    "symlink({target:?}, {path:?})",
                    fs::symlinkat(target, root, path)
                )
            }
            16 => describe_call!("readlink({path:?})", fs::readlinkat(root, path, [])),
            17 => {
                let result = fs::accessat(root, path, Access::WRITE_OK, AtFlags::empty());
                describe_call!("access({path:?})", result)
            }
            _ => {
                let result = fs::statat(root, path, follow).map(summarize_stat);
                describe_call!("stat({path:?}, {follow:?})", result)
            }
        }
    }

    fn run_data_call(&mut self, index: usize) -> String {
        let (random, file) = (&mut self.random, &self.files[index]);
        let (offset, length) = (random.below(40), random.below(12));
        let data = Vec::from_iter((0..length).map(|_| random.between(1..=255) as u8));
        let (front, back) = data.split_at(data.len() / 2);
        let mut buffer = vec![0; 1 + 3 * length as usize];
        match random.below(12) {
            0 | 1 => describe_call!("write({index}, {data:?})", io::write(file, &data)),
            2 => describe_call!(
                "pwrite({index}, {data:?}, {offset})",
                io::pwrite(file, &data, offset)
            ),
            3 => {
                let result = io::pwritev(file, &[front, back].map(IoSlice::new), offset);
                describe_call!("pwritev({index}, {data:?}, {offset})", result)
            }
            4 => {
                let result = io::read(file, &mut buffer);
                describe_call!("read({index}, {buffer:?})", result)
            }
            5..8 => {
                let parts = buffer.split_at_mut(length as usize);
                let result = io::preadv(file, &mut [parts.0, parts.1].map(IoSliceMut::new), offset);
                describe_call!("preadv({index}, {buffer:?}, {offset})", result)
            }
            8 => describe_call!("ftruncate({index}, {offset})", fs::ftruncate(file, offset)),
            9 => {
                let punch = FallocateFlags::KEEP_SIZE | FallocateFlags::PUNCH_HOLE;
                let mode =
                    *random.pick(&[FallocateFlags::empty(), FallocateFlags::KEEP_SIZE, punch]);
                let result = fs::fallocate(file, mode, offset, length);
                describe_call!("fallocate({index}, {mode:?}, {offset}, {length})", result)
            }
            10 => {
                let target = random.below(self.files.len() as u64) as usize;
                let result = fs::copy_file_range(
                    file,
                    Some(&mut { offset }),
                    &self.files[target],
                    None,
                    buffer.len(),
                );
                describe_call!(
                    "copy_file_range({index}, {offset}, {target}, {length})",
                    result
                )
            }
            _ if fs::fstat(file).is_ok_and(|it| FileType::from_raw_mode(it.st_mode).is_dir()) => {
                describe_call!("getdents({index})", list_entries(file))
            }
            _ => {
                let distance = offset as i64 - 20;
                let choices = [
                    SeekFrom::Start(offset),
                    SeekFrom::Current(distance),
                    SeekFrom::End(distance),
                ];
                let position = *random.pick(&choices);
                describe_call!("lseek({index}, {position:?})", fs::seek(file, position))
            }
        }
    }

    fn run_descriptor_call(&mut self, index: usize) -> String {
        use FlockOperation::{NonBlockingLockExclusive, NonBlockingLockShared, Unlock};
        let (random, file) = (&mut self.random, &self.files[index]);
        match random.below(16) {
            // A real sync is slow.
            0 if random.one_in(8) => describe_call!("fsync({index})", fs::fsync(file)),
            0 | 1 => describe_call!("F_GETFL({index})", fs::fcntl_getfl(file)),
            2..5 => describe_call!("fstat({index})", fs::fstat(file).map(summarize_stat)),
            5..8 => {
                let operation =
                    *random.pick(&[NonBlockingLockExclusive, NonBlockingLockShared, Unlock]);
                describe_call!("flock({index}, {operation:?})", fs::flock(file, operation))
            }
            _ => {
                let kind = *random.pick(&[libc::F_RDLCK, libc::F_WRLCK, libc::F_UNLCK]);
                // Whether `F_OFD_GETLK` accepts `F_UNLCK` depends on the version of Linux.
                let commands = [
                    libc::F_SETLK,
                    libc::F_OFD_SETLK,
                    libc::F_GETLK,
                    libc::F_OFD_GETLK,
                ];
                let command = *random.pick(&commands[..if kind == libc::F_UNLCK { 3 } else { 4 }]);
                let (start, length) = (random.below(8) as i64, random.below(8) as i64 - 2);
                let result = call_fcntl_lock(file, command, kind, start, length);
                describe_call!(
                    "fcntl({index}, {command}, {kind}, {start}, {length})",
                    result
                )
            }
        }
    }

    fn run_call(&mut self) -> String {
        let index = self.random.below(self.files.len() as u64) as usize;
        match self.random.below(8) {
            0..3 if !self.files.is_empty() => self.run_data_call(index),
            3 | 4 if !self.files.is_empty() => self.run_descriptor_call(index),
            _ => self.run_path_call(),
        }
    }
}

/// Lists a directory in sorted order, and rewinds it. The buffer holds only a few entries.
fn list_entries(directory: &OwnedFd) -> io::Result<Vec<String>> {
    let mut buffer = [std::mem::MaybeUninit::uninit(); 64];
    let (mut reader, mut entries) = (fs::RawDir::new(directory, &mut buffer), Vec::new());
    while let Some(entry) = reader.next().transpose()? {
        entries.push(format!("{:?} {:?}", entry.file_name(), entry.file_type()));
    }
    // The position at the end of a directory depends on the file system.
    fs::seek(directory, SeekFrom::Start(0))?;
    entries.sort();
    Ok(entries)
}

/// Runs sequence `number` in a new directory below `parent`, and returns a line for each call.
fn run_sequence(parent: &Path, number: u64) -> Vec<String> {
    let directory = parent.join(number.to_string());
    fs::mkdir(&directory, Mode::RWXU).unwrap();
    let mut sequence = Sequence {
        random: Random::new(number, "file-conformance", 0),
        root: fs::open(&directory, OFlags::DIRECTORY, Mode::empty()).unwrap(),
        files: Vec::new(),
    };
    (0..CALLS_PER_SEQUENCE)
        .map(|_| sequence.run_call())
        .collect()
}

fn compare_with_linux() {
    for number in 0..SEQUENCE_COUNT {
        let expected = std::env::var(format!("SEQUENCE_{number}")).unwrap();
        let actual = run_sequence(Path::new("."), number);
        for (index, expected) in expected.lines().enumerate() {
            let (actual, preceding) = (&actual[index], &actual[..index]);
            assert!(
                actual == expected,
                "sequence {number}: {actual}, but on Linux {expected}\nafter {preceding:#?}"
            );
        }
    }
}

#[test]
fn file_calls_give_the_same_results_as_linux() {
    let directory = tempfile::tempdir().unwrap();
    let mut cluster = Cluster::new().clients(1, compare_with_linux);
    for number in 0..SEQUENCE_COUNT {
        let expected = run_sequence(directory.path(), number).join("\n");
        cluster = cluster.env(&format!("SEQUENCE_{number}"), &expected);
    }
    let test = cluster.test().set("faults.kinds", "[]");
    test.set("seeds", 1).set("disk.sync", "10us").run();
}
