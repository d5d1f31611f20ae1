//! Records what happens to the servers' disks, for disk images and crash points.

use std::collections::BTreeMap;

use seedfall_contract::{NodeId, Time};
use seedfall_kernel::fs::DiskImage;
use seedfall_kernel::{Controls, Digest, FileOperation};

/// What a run records about disks. The default is nothing.
#[derive(Clone, Copy, Debug, Default)]
pub struct DiskRecording {
    /// Each server's disk is captured at its last boot at or before this time.
    pub image_time: Option<Time>,
    /// The server whose file operations and boots are recorded.
    pub server: Option<NodeId>,
}

/// What a [`DiskRecording`] recorded.
#[derive(Clone, Debug, Default)]
pub struct DiskRecord {
    /// The time of each server's boot, and its disk at that time.
    pub images: BTreeMap<NodeId, (Time, DiskImage)>,
    /// The file operations of [`DiskRecording::server`].
    pub operations: Vec<FileOperation>,
    /// The time of each of that server's boots, and the digest of its disk at that time.
    pub boots: Vec<(Time, u64)>,
}

#[derive(Default)]
pub(super) struct DiskRecorder {
    recording: DiskRecording,
    record: DiskRecord,
}

impl DiskRecorder {
    pub fn start(controls: &mut Controls<'_>, recording: DiskRecording) -> DiskRecorder {
        if let Some(server) = recording.server {
            controls.record_file_operations(server);
        }
        DiskRecorder {
            recording,
            record: DiskRecord::default(),
        }
    }

    pub fn record_boot(&mut self, controls: &Controls<'_>, server: NodeId) {
        let now = controls.now();
        if self.recording.image_time.is_some_and(|time| now <= time) {
            let image = controls.capture_disk_image(server);
            self.record.images.insert(server, (now, image));
        }
        if self.recording.server == Some(server) {
            let digest = Digest::of(&controls.capture_disk_image(server));
            self.record.boots.push((now, digest));
        }
    }

    pub fn finish(mut self, controls: &mut Controls<'_>) -> DiskRecord {
        if let Some(server) = self.recording.server {
            self.record.operations = controls.take_file_operations(server);
        }
        self.record
    }
}
