//! A copy of a file system's visible tree, as plain data.

use std::collections::{BTreeMap, VecDeque};

use super::inode::{Body, InodeId};
use super::namespace::Namespace;

/// The directories, files and links that a process would see on a disk.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct DiskImage {
    /// Every entry below the root. A directory precedes its entries.
    pub entries: Vec<ImageEntry>,
}

/// One directory entry of a [`DiskImage`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ImageEntry {
    /// The index of the entry's directory, or `None` for the root.
    pub parent_index: Option<usize>,
    /// The name. One that was created through [`Disk`](crate::Disk) may hold any bytes.
    pub name: Vec<u8>,
    /// What the name refers to.
    pub contents: ImageContents,
}

/// The inode of an [`ImageEntry`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ImageContents {
    /// A directory.
    Directory,
    /// A regular file.
    File {
        /// The length in bytes.
        length: u64,
        /// The data, each part with its offset. The rest of the file is a hole.
        extents: Vec<(u64, Vec<u8>)>,
    },
    /// A symbolic link with this target.
    Symlink(Vec<u8>),
    /// A further name of the regular file at this index.
    HardLink(usize),
}

impl DiskImage {
    pub(super) fn capture(namespace: &Namespace) -> DiskImage {
        let mut entries = Vec::new();
        let mut file_indexes = BTreeMap::new();
        let mut directories = VecDeque::from([(None, InodeId::ROOT)]);
        while let Some((parent_index, directory)) = directories.pop_front() {
            for (name, id) in namespace.list_directory(directory).into_iter().flatten() {
                let index = entries.len();
                let inode = namespace.inodes.get(id).expect("a name keeps its inode");
                let contents = match &inode.body {
                    Body::Directory(_) => {
                        directories.push_back((Some(index), id));
                        ImageContents::Directory
                    }
                    Body::Symlink(target) => ImageContents::Symlink(target.to_vec()),
                    Body::File(file) => match *file_indexes.entry(id).or_insert(index) {
                        first_index if first_index < index => ImageContents::HardLink(first_index),
                        _ => ImageContents::File {
                            length: file.get_length(),
                            extents: file.list_extents(),
                        },
                    },
                };
                entries.push(ImageEntry {
                    parent_index,
                    name: name.to_vec(),
                    contents,
                });
            }
        }
        DiskImage { entries }
    }
}
