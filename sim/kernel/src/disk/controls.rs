//! The operations of test policy on a node's disk that are not faults.

use seedfall_contract::NodeId;

use crate::controls::Controls;
use crate::fs::DiskImage;
use crate::storage::FileOperation;

/// Disk images and crash points.
impl Controls<'_> {
    /// Returns a copy of what a process of `node` would see on its disk now.
    pub fn capture_disk_image(&self, node: NodeId) -> DiskImage {
        self.0.get_machine(node).storage.fs.capture_image()
    }

    /// Makes the next [`cut_power`](Self::cut_power) of `node`, which must follow within this
    /// microsecond, act on the disk as it is now. The running handler still sees its later changes.
    /// None of them can become durable, so losing them all is a state that the disk model allows.
    pub fn freeze_disk(&mut self, node: NodeId) {
        let storage = &mut self.0.get_machine_mut(node).storage;
        (storage.frozen_fs).get_or_insert_with(|| Box::new(storage.fs.clone()));
    }

    /// Starts to record the file operations of `node`.
    pub fn record_file_operations(&mut self, node: NodeId) {
        self.0.get_machine_mut(node).storage.operation_log = Some(Vec::new());
    }

    /// Stops recording the file operations of `node`, and returns them.
    pub fn take_file_operations(&mut self, node: NodeId) -> Vec<FileOperation> {
        let storage = &mut self.0.get_machine_mut(node).storage;
        storage.operation_log.take().unwrap_or_default()
    }
}
