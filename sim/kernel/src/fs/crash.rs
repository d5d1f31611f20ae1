//! Power loss and corruption.

use std::collections::BTreeMap;

use super::config::FsConfig;
use super::disk_state::DiskState;
use super::error_sequence::ErrorSequence;
use super::inode::{Body, InodeId};
use super::journal::{Entry, Record};
use super::loss::{Corruption, Loss};
use super::namespace::{Namespace, join_path};
use crate::random::Random;

const MAX_CORRUPTED_BYTES: u64 = 16;

pub(super) fn lose_power(
    namespace: &mut Namespace,
    config: FsConfig,
    state: DiskState,
    random: &mut Random,
) -> Vec<Loss> {
    let mut losses = Vec::new();
    for inode in namespace.inodes.list_ids() {
        lose_file_data(namespace, config, state, inode, random, &mut losses);
    }
    match state {
        DiskState::Lost | DiskState::OnlyData | DiskState::NoNames => {}
        DiskState::Kept | DiskState::OnlyNames | DiskState::NoData => {
            namespace.commit_records(|_| true)
        }
        DiskState::LastName => {
            let last_sequence = namespace.journal.records.last().map(|it| it.sequence);
            namespace.commit_records(|record| Some(record.sequence) == last_sequence);
        }
        DiskState::Random | DiskState::Partial(_) => commit_random_records(namespace, random),
    }
    let lost_records = std::mem::take(&mut namespace.journal.records);
    losses.extend(lost_records.iter().map(|it| describe_record(namespace, it)));
    reload_tree(namespace);
    losses
}

pub(super) fn corrupt(namespace: &mut Namespace, random: &mut Random) -> Option<Corruption> {
    let get_end = |inode| Some(namespace.inodes.get_file(inode).ok()?.get_durable_end());
    let files: Vec<_> = (list_durable_tree(namespace).into_iter())
        .filter_map(|(path, inode)| Some((path, inode, get_end(inode).filter(|end| *end > 0)?)))
        .collect();
    let (path, inode, end) = files.get(random.below(files.len() as u64) as usize)?;
    let distance = match random.one_in(2) {
        true => random.magnitude(1..=*end),
        false => random.between(1..=*end),
    };
    let offset = end - distance;
    let byte_count = random.magnitude(1..=distance.min(MAX_CORRUPTED_BYTES));
    let file = namespace.inodes.get_file_mut(*inode).ok()?;
    file.corrupt_range(offset..offset + byte_count, random);
    Some(Corruption {
        path: String::from_utf8_lossy(path).into_owned(),
        offset,
        byte_count,
    })
}

fn lose_file_data(
    namespace: &mut Namespace,
    config: FsConfig,
    state: DiskState,
    inode: InodeId,
    random: &mut Random,
    losses: &mut Vec<Loss>,
) {
    let Ok(file) = namespace.inodes.get_file_mut(inode) else {
        return;
    };
    let Some(loss) = file.lose_power(config, state, random) else {
        return;
    };
    let actual_length = file.get_length();
    let has_lost_length = actual_length != loss.previous_length;
    let path = namespace.describe_inode(inode);
    if loss.has_lost_data && loss.had_failed_pages {
        losses.push(Loss::FailedWrites { path: path.clone() });
    }
    if loss.counts.lost_bytes > 0 && (loss.has_lost_data || has_lost_length) {
        losses.push(Loss::Data {
            path,
            lost_bytes: loss.counts.lost_bytes,
            written_bytes: loss.counts.written_bytes,
        });
    } else if has_lost_length {
        losses.push(Loss::Length {
            path,
            expected_length: loss.previous_length,
            actual_length,
        });
    } else if loss.has_lost_data && !loss.had_failed_pages {
        losses.push(Loss::Deallocation { path });
    }
}

/// Commits none of the journal, a prefix, all but one record, or a random subset.
fn commit_random_records(namespace: &mut Namespace, random: &mut Random) {
    if namespace.journal.records.is_empty() {
        return;
    }
    let pivot = random.pick(&namespace.journal.records).sequence;
    let strategy = random.below(6);
    let is_selected = |record: &Record| match strategy {
        0 => false,
        1 => record.sequence <= pivot,
        2 => record.sequence != pivot,
        _ => random.one_in(2),
    };
    namespace.commit_records(is_selected);
}

fn describe_record(namespace: &Namespace, record: &Record) -> Loss {
    let describe_entry = |entry: &Entry| namespace.describe_entry(entry.directory, &entry.name);
    let [from, to] = [&record.from, &record.to].map(|entry| entry.as_ref().map(describe_entry));
    match (from, to) {
        (Some(from), Some(to)) => Loss::Rename { from, to },
        (Some(path), None) => Loss::Deletion { path },
        (None, path) => Loss::Creation {
            path: path.unwrap_or_default(),
        },
    }
}

/// Returns each durable path, with its inode. The root's path is empty.
fn list_durable_tree(namespace: &Namespace) -> Vec<(Vec<u8>, InodeId)> {
    let mut tree = vec![(Vec::new(), InodeId::ROOT)];
    let mut index = 0;
    while let Some((path, inode)) = tree.get(index).cloned() {
        if let Ok(directory) = namespace.inodes.get_directory(inode) {
            let entries = directory.durable_entries.iter();
            tree.extend(entries.map(|(name, child)| (join_path(&path, name), *child)));
        }
        index += 1;
    }
    tree
}

/// Replaces the visible tree with the durable one, and frees the inodes that are not in it.
fn reload_tree(namespace: &mut Namespace) {
    let mut link_counts = BTreeMap::from([(InodeId::ROOT, 1)]);
    let mut stack = vec![(InodeId::ROOT, InodeId::ROOT)];
    while let Some((parent, inode)) = stack.pop() {
        if let Ok(Body::Directory(directory)) =
            namespace.inodes.get_mut(inode).map(|it| &mut it.body)
        {
            directory.parent = parent;
            directory.entries.clone_from(&directory.durable_entries);
            for child in directory.entries.values() {
                *link_counts.entry(*child).or_default() += 1;
                stack.push((inode, *child));
            }
        }
    }
    for id in namespace.inodes.list_ids() {
        namespace.inodes.update_counts(id, |inode| {
            inode.link_count = link_counts.get(&id).copied().unwrap_or(0);
            inode.recoverable_count = inode.link_count;
            inode.open_count = 0;
            inode.is_creation_pending = false;
            inode.errors = ErrorSequence::default();
        });
    }
}
