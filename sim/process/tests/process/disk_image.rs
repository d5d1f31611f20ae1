//! Writes a crashed server's disk to a real directory.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt, symlink};
use std::path::Path;

use seedfall_harness::{
    Case, Overrides, Registry, Replay, ReplayOptions, Workers, write_disk_images,
};
use seedfall_process::Cluster;

const HOLE_BYTES: u64 = 1 << 30;

/// Builds a tree on its first boot. On its second, changes the tree and then panics.
fn run_server() {
    if Path::new("store").exists() {
        fs::write("store/log", "recovered").unwrap();
        panic!("recovery failed");
    }
    fs::create_dir("store").unwrap();
    fs::write("store/log", "record").unwrap();
    fs::hard_link("store/log", "store/backup").unwrap();
    symlink("store/log", "relative").unwrap();
    symlink("/data/store/log", "store/absolute").unwrap();
    let sparse = File::create("sparse").unwrap();
    sparse.write_all_at(b"end", HOLE_BYTES).unwrap();
}

#[test]
fn image_is_the_disk_at_the_last_boot_before_the_failure() {
    let test = Cluster::new().name("image").servers(1, run_server).test();
    let registry = Registry::from(test.set("faults.kinds", "[]"));
    let scenario = registry.load("image", &Overrides::default()).unwrap();
    let case = Case::generate(scenario, 0).unwrap();
    let replay = Replay::run(case, ReplayOptions::default()).unwrap();
    assert!(replay.result.failure.is_some());

    let parent = tempfile::tempdir().unwrap();
    let directory = parent.path().join("image");
    write_disk_images(&replay, &directory, Workers::default()).unwrap();
    let data = directory.join("server-0/data");
    let get_inode = |name| fs::metadata(data.join(name)).unwrap().ino();
    assert_eq!(fs::read(data.join("store/log")).unwrap(), b"record");
    for name in ["store/backup", "relative", "store/absolute"] {
        assert_eq!(get_inode(name), get_inode("store/log"), "{name}");
    }
    assert!(data.join("relative").is_symlink());
    let (sparse, mut end) = (File::open(data.join("sparse")).unwrap(), [0; 3]);
    sparse.read_exact_at(&mut end, HOLE_BYTES).unwrap();
    assert_eq!(&end, b"end");
    assert!(sparse.metadata().unwrap().blocks() < 1024);

    fs::write(data.join("store/log"), "edited").unwrap();
    assert!(write_disk_images(&replay, &directory, Workers::default()).is_err());
    assert_eq!(fs::read(data.join("store/log")).unwrap(), b"edited");
}
