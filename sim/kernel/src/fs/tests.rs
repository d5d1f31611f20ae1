//! Each test lists every state that the file system reaches over many seeds.

use std::collections::BTreeSet;

use proptest::prelude::*;

use super::DiskModel::{Linux, Posix};
use super::*;
use crate::random::Random;

const ROOT: InodeId = InodeId::ROOT;

/// A file system with 2-byte sectors, addressed by paths.
struct Fixture {
    fs: FileSystem,
    random: Random,
}

impl Fixture {
    fn new(model: DiskModel, seed: u64) -> Fixture {
        Fixture {
            fs: FileSystem::new(FsConfig {
                model,
                sector_bytes: 2,
            }),
            random: Random::new(seed, "test", 0),
        }
    }

    fn resolve_entry<'a>(&self, path: &'a str) -> (InodeId, &'a [u8]) {
        let (directory, name) = path.rsplit_once('/').unwrap_or(("", path));
        (self.resolve_path(directory), name.as_bytes())
    }

    fn resolve_path(&self, path: &str) -> InodeId {
        let names = path.split_terminator('/');
        names.fold(ROOT, |parent, name| {
            self.fs.namespace.look_up(parent, name.as_bytes()).unwrap()
        })
    }

    fn create_file(&mut self, path: &str, text: &str) -> InodeId {
        let (directory, name) = self.resolve_entry(path);
        let file = self.fs.namespace.create_file(directory, name).unwrap();
        self.fs.write_at(file, 0, text.as_bytes()).unwrap();
        file
    }

    fn create_durable_file(&mut self, path: &str, text: &str) -> InodeId {
        let file = self.create_file(path, text);
        self.sync_inode(file, false);
        self.sync_inode(self.resolve_entry(path).0, false);
        file
    }

    fn rename_path(&mut self, from: &str, to: &str) {
        let (from, to) = (self.resolve_entry(from), self.resolve_entry(to));
        self.fs.namespace.rename_entry(from, to).unwrap();
    }

    fn sync_inode(&mut self, inode: InodeId, failed: bool) {
        let ticket = self.fs.begin_sync(inode);
        self.fs.finish_sync(ticket, failed, &mut self.random);
    }

    fn read_file(&mut self, file: InodeId) -> Vec<u8> {
        let mut bytes = vec![1; self.fs.get_length(file).unwrap() as usize];
        assert_eq!(self.fs.read_at(file, 0, &mut bytes), Ok(bytes.len()));
        bytes
    }

    /// Formats a zero byte as `_`.
    fn format_directory(&mut self, directory: InodeId) -> String {
        let entries = self.fs.namespace.list_directory(directory).unwrap();
        let entries: Vec<_> = entries
            .map(|(name, inode)| (name.escape_ascii().to_string(), inode))
            .collect();
        let parts =
            entries
                .into_iter()
                .map(|(name, inode)| match self.fs.namespace.get_kind(inode) {
                    Ok(InodeKind::Directory) => format!("{name}[{}]", self.format_directory(inode)),
                    _ => format!(
                        "{name}={}",
                        String::from_utf8_lossy(&self.read_file(inode)).replace('\0', "_")
                    ),
                });
        Vec::from_iter(parts).join(" ")
    }

    fn lose_power(&mut self) -> String {
        self.fs.lose_power(DiskState::Random, &mut self.random);
        self.format_directory(ROOT)
    }
}

fn list_results(model: DiskModel, run: impl Fn(&mut Fixture) -> String) -> Vec<String> {
    let results = (0..600).map(|seed| run(&mut Fixture::new(model, seed)));
    BTreeSet::from_iter(results).into_iter().collect()
}

fn list_crash_states(model: DiskModel, run: impl Fn(&mut Fixture)) -> Vec<String> {
    list_results(model, |fixture| {
        run(fixture);
        fixture.lose_power()
    })
}

fn append_unsynced(fixture: &mut Fixture) {
    let file = fixture.create_durable_file("f", "ab");
    fixture.fs.write_at(file, 2, b"cdef").unwrap();
}

#[test]
fn unsynced_append_leaves_any_length_and_any_sectors() {
    assert_eq!(
        list_crash_states(Linux, append_unsynced),
        [
            "f=ab", "f=ab__", "f=ab____", "f=ab__ef", "f=abcd", "f=abcd__", "f=abcdef"
        ]
    );
}

#[test]
fn posix_adds_garbage_and_tears_inside_a_sector() {
    let states = BTreeSet::from_iter(list_crash_states(Posix, append_unsynced));
    assert!(
        states.is_superset(
            &list_crash_states(Linux, append_unsynced)
                .into_iter()
                .collect()
        )
    );
    assert!(states.contains("f=abc") && states.contains("f=abcde_"));
    assert!(
        states
            .iter()
            .any(|state| state.contains(char::REPLACEMENT_CHARACTER))
    );
    assert!(states.iter().all(|state| state.starts_with("f=ab")));
}

#[test]
fn length_change_is_lost_independently_of_data() {
    let list_states = |length| {
        list_crash_states(Linux, |fixture| {
            let file = fixture.create_durable_file("f", "abcd");
            fixture.fs.set_length(file, length).unwrap();
            fixture.fs.write_at(file, 0, b"XY").unwrap();
        })
    };
    assert_eq!(list_states(6), ["f=XYcd", "f=XYcd__", "f=abcd", "f=abcd__"]);
    assert_eq!(list_states(3), ["f=XYc", "f=XYcd", "f=abc", "f=abcd"]);
    // The truncation frees the only block, so the write cannot reach the old data.
    assert_eq!(list_states(0), ["f=", "f=XY", "f=__", "f=abcd"]);
}

#[test]
fn failed_sync_writes_any_part_and_a_retry_adds_nothing() {
    let states = list_crash_states(Linux, |fixture| {
        let file = fixture.create_durable_file("f", "abcd");
        fixture.fs.write_at(file, 0, b"WXYZ").unwrap();
        fixture.sync_inode(file, true);
        fixture.sync_inode(file, false);
    });
    assert_eq!(states, ["f=WXYZ", "f=WXcd", "f=abYZ", "f=abcd"]);
}

#[test]
fn pages_of_a_failed_sync_may_stay_cached_until_power_loss() {
    let transitions = list_results(Linux, |fixture| {
        let file = fixture.create_durable_file("f", "ab");
        fixture.fs.write_at(file, 0, b"XY").unwrap();
        fixture.sync_inode(file, true);
        fixture.fs.namespace.close_all_inodes();
        format!(
            "{} -> {}",
            fixture.format_directory(ROOT),
            fixture.lose_power()
        )
    });
    assert_eq!(
        transitions,
        ["f=XY -> f=XY", "f=XY -> f=ab", "f=ab -> f=ab"]
    );
}

#[test]
fn rewritten_sector_is_on_disk_as_reads_see_it() {
    let transitions = list_results(Linux, |fixture| {
        let file = fixture.create_durable_file("f", "ab");
        fixture.fs.write_at(file, 0, b"X").unwrap();
        fixture.sync_inode(file, true);
        fixture.fs.write_at(file, 1, b"Y").unwrap();
        fixture.sync_inode(file, false);
        format!(
            "{} -> {}",
            fixture.format_directory(ROOT),
            fixture.lose_power()
        )
    });
    assert_eq!(transitions, ["f=XY -> f=XY", "f=aY -> f=aY"]);
}

#[test]
fn sync_error_reaches_each_open_description_and_one_later_description() {
    let mut fixture = Fixture::new(Linux, 0);
    let file = fixture.create_file("f", "ab");
    let mut opened_before = fixture.fs.create_error_cursor(file);
    fixture.sync_inode(file, true);
    let fs = &mut fixture.fs;
    assert_eq!(fs.take_sync_error(file), Err(FsError::Io));
    assert_eq!(fs.take_sync_error(file), Ok(()));
    assert_eq!(
        fs.check_sync_error(file, &mut opened_before),
        Err(FsError::Io)
    );
    assert_eq!(fs.check_sync_error(file, &mut opened_before), Ok(()));
}

#[test]
fn any_subset_of_independent_renames_and_deletions_persists() {
    let states = list_crash_states(Linux, |fixture| {
        for name in ["a", "b", "c"] {
            fixture.create_durable_file(name, name);
        }
        fixture.rename_path("a", "x");
        fixture.rename_path("b", "y");
        fixture.fs.namespace.remove_file(ROOT, b"c").unwrap();
    });
    let expected = [
        "a=a b=b",
        "a=a b=b c=c",
        "a=a c=c y=b",
        "a=a y=b",
        "b=b c=c x=a",
        "b=b x=a",
        "c=c x=a y=b",
        "x=a y=b",
    ];
    assert_eq!(states, expected);
}

#[test]
fn changes_to_one_name_or_inode_persist_in_order() {
    let states = list_crash_states(Linux, |fixture| {
        let file = fixture.create_durable_file("a", "1");
        fixture.create_durable_file("t", "2");
        fixture.fs.namespace.create_link(file, ROOT, b"b").unwrap();
        fixture.rename_path("t", "a");
    });
    assert_eq!(states, ["a=1 b=1 t=2", "a=1 t=2", "a=2 b=1"]);
}

#[test]
fn sync_of_a_new_file_covers_only_its_own_name() {
    let create_after_rename = |fixture: &mut Fixture| {
        fixture.create_durable_file("a", "1");
        fixture.rename_path("a", "b");
        let file = fixture.create_file("n", "2");
        fixture.sync_inode(file, false);
    };
    assert_eq!(
        list_crash_states(Linux, create_after_rename),
        ["a=1 n=2", "b=1 n=2"]
    );
    assert_eq!(
        list_crash_states(Posix, create_after_rename),
        ["a=1", "a=1 n=2", "b=1", "b=1 n=2"]
    );
}

#[test]
fn rename_can_persist_before_the_data() {
    let states = list_crash_states(Linux, |fixture| {
        fixture.create_durable_file("f", "ab");
        fixture.create_file("t", "XY");
        fixture.rename_path("t", "f");
        fixture.sync_inode(ROOT, false);
    });
    assert_eq!(states, ["f=", "f=XY", "f=__"]);
}

#[test]
fn directory_sync_covers_only_that_directory() {
    let create_nested = |fixture: &mut Fixture| {
        fixture.fs.namespace.create_directory(ROOT, b"d").unwrap();
        fixture.create_file("other", "");
        fixture.create_durable_file("d/f", "1");
    };
    assert_eq!(
        list_crash_states(Linux, create_nested),
        ["d[f=1]", "d[f=1] other="]
    );
    assert_eq!(
        list_crash_states(Posix, create_nested),
        ["", "d[f=1]", "d[f=1] other=", "other="]
    );
}

#[test]
fn range_writeback_makes_nothing_durable() {
    let states = list_crash_states(Linux, |fixture| {
        let file = fixture.create_durable_file("f", "ab");
        fixture.fs.write_at(file, 0, b"XY").unwrap();
        let ticket = fixture.fs.begin_writeback(file);
        fixture.fs.finish_sync(ticket, false, &mut fixture.random);
    });
    assert_eq!(states, ["f=XY", "f=ab"]);
}

#[test]
fn unlinked_file_is_freed_when_closed() {
    let mut fixture = Fixture::new(Linux, 0);
    let file = fixture.create_durable_file("f", "ab");
    fixture.fs.namespace.open_inode(file).unwrap();
    fixture.fs.namespace.remove_file(ROOT, b"f").unwrap();
    fixture.sync_inode(ROOT, false);
    assert_eq!(fixture.read_file(file), b"ab");
    fixture.fs.namespace.close_inode(file);
    assert_eq!(fixture.fs.get_length(file), Err(FsError::NotFound));
}

#[test]
fn file_of_the_maximum_length_is_sparse() {
    let mut fixture = Fixture::new(Linux, 0);
    let file = fixture.create_file("f", "");
    let offset = MAX_FILE_BYTES - 1;
    assert_eq!(
        fixture.fs.write_at(file, offset, b"ab"),
        Err(FsError::FileTooLarge)
    );
    fixture.fs.write_at(file, offset, b"a").unwrap();
    fixture.sync_inode(file, false);
    assert_eq!(
        fixture
            .fs
            .lose_power(DiskState::Random, &mut fixture.random),
        []
    );
    let mut buffer = [1; 4];
    assert_eq!(fixture.fs.read_at(file, offset - 1, &mut buffer), Ok(2));
    assert_eq!(buffer[..2], *b"\0a");
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 200,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    /// Offsets cluster around the boundary between two chunks of the sparse array.
    #[test]
    fn contents_match_a_vector_and_every_loss_is_reported(
        seed: u64,
        steps in prop::collection::vec((0..7, 65_520..65_550usize, 1..20usize), 1..30),
    ) {
        let mut fixture = Fixture::new(if seed % 2 == 0 { Linux } else { Posix }, seed);
        let file = fixture.create_durable_file("f", "");
        let (mut expected, mut is_clean) = (Vec::new(), true);
        for (fill, (operation, offset, count)) in (1..).zip(steps) {
            let (end, was_clean) = (offset + count, std::mem::take(&mut is_clean));
            match operation {
                0 | 1 => {
                    fixture.fs.write_at(file, offset as u64, &vec![fill; count]).unwrap();
                    expected.resize(expected.len().max(end), 0);
                    expected[offset..end].fill(fill);
                }
                2 => {
                    fixture.fs.set_length(file, offset as u64).unwrap();
                    expected.resize(offset, 0);
                }
                3 => {
                    fixture.fs.punch_hole(file, offset as u64..end as u64).unwrap();
                    expected.iter_mut().skip(offset).take(count).for_each(|byte| *byte = 0);
                }
                4 => {
                    fixture.sync_inode(file, false);
                    is_clean = true;
                }
                5 => {
                    let losses = fixture.fs.lose_power(DiskState::Random, &mut fixture.random);
                    let actual = fixture.read_file(file);
                    prop_assert_eq!(losses.is_empty(), actual == expected);
                    prop_assert!(!was_clean || losses.is_empty());
                    (expected, is_clean) = (actual, true);
                }
                _ => prop_assert!(fixture.read_file(file) == expected),
            }
        }
    }

    #[test]
    fn files_that_are_only_moved_survive_power_loss_exactly_once(
        seed: u64,
        steps in prop::collection::vec((0..6, any::<[prop::sample::Index; 2]>(), 0..3u8, 0..3u8), 1..60),
    ) {
        let mut fixture = Fixture::new(if seed % 2 == 0 { Linux } else { Posix }, seed);
        fixture.create_durable_file("0", "X");
        let mut directories = vec![ROOT];
        for (operation, indexes, from_name, to_name) in steps {
            let [from, to] = indexes.map(|index| *index.get(&directories));
            let (from_name, to_name) = (&[b'0' + from_name], &[b'0' + to_name]);
            match operation {
                0 | 1 => directories.extend(fixture.fs.namespace.create_directory(to, to_name)),
                2 => drop(fixture.fs.namespace.remove_directory(from, from_name)),
                3 => fixture.sync_inode(from, false),
                _ => drop(fixture.fs.namespace.rename_entry((from, from_name), (to, to_name))),
            }
        }
        prop_assert_eq!(fixture.lose_power().matches('X').count(), 1);
    }
}
