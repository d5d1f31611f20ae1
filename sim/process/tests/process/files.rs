//! Files in process nodes: durability, disk errors, blocking, and mappings.

use std::fs::{self, File, OpenOptions};
use std::io::{ErrorKind, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::thread;
use std::time::{Duration, Instant};

use seedfall_harness::Test;
use seedfall_process::Cluster;

fn open_file(path: &str, flags: i32) -> File {
    let mut options = OpenOptions::new();
    options.read(true).write(true).create(true).truncate(false);
    options.custom_flags(flags).open(path).unwrap()
}

/// A shared mapping of the start of a file.
struct SharedMapping {
    address: *mut u8,
    length: usize,
}

#[allow(unsafe_code, reason = "the standard library cannot map a file")]
impl SharedMapping {
    fn new(file: &File, length: usize, protection: i32) -> SharedMapping {
        let (hint, descriptor) = (std::ptr::null_mut(), file.as_raw_fd());
        // SAFETY: the system chooses an unused address.
        let address =
            unsafe { libc::mmap(hint, length, protection, libc::MAP_SHARED, descriptor, 0) };
        assert_ne!(address, libc::MAP_FAILED);
        SharedMapping {
            address: address.cast(),
            length,
        }
    }

    fn read_byte(&self, index: usize) -> u8 {
        assert!(index < self.length);
        // SAFETY: the byte is mapped.
        unsafe { self.address.add(index).read_volatile() }
    }

    fn store_word(&self, word: u64) {
        // SAFETY: callers map at least one writable page.
        unsafe { self.address.cast::<u64>().write_volatile(word) }
    }

    fn sync_to_disk(&self) {
        // SAFETY: the range is mapped.
        let result = unsafe { libc::msync(self.address.cast(), self.length, libc::MS_SYNC) };
        assert_eq!(result, 0);
    }
}

#[allow(
    unsafe_code,
    reason = "neither the standard library nor rustix has this call"
)]
fn call_sync_file_range(file: &File) {
    let flags = libc::SYNC_FILE_RANGE_WRITE | libc::SYNC_FILE_RANGE_WAIT_AFTER;
    // SAFETY: the call takes no pointer.
    let result = unsafe { libc::sync_file_range(file.as_raw_fd(), 0, 0, flags) };
    assert_eq!(result, 0);
}

fn read_counter(file: &File) -> u64 {
    let mut bytes = [0; 8];
    assert!(matches!(file.read_at(&mut bytes, 0), Ok(0 | 8)));
    u64::from_ne_bytes(bytes)
}

/// Counts in one file, flushed as `METHOD` says, and then records the count in a second file.
fn count_durably() {
    let method = std::env::var("METHOD").unwrap();
    let flags = if method == "O_SYNC" { libc::O_SYNC } else { 0 };
    let (data, marker) = (open_file("data", flags), open_file("marker", 0));
    assert!(
        read_counter(&data) >= read_counter(&marker),
        "flushed data was lost"
    );
    data.set_len(8).unwrap();
    let mapping = (method == "msync")
        .then(|| SharedMapping::new(&data, 8, libc::PROT_READ | libc::PROT_WRITE));
    for count in read_counter(&data) + 1.. {
        match &mapping {
            Some(mapping) => mapping.store_word(count),
            None => data.write_all_at(&count.to_ne_bytes(), 0).unwrap(),
        }
        match method.as_str() {
            "fdatasync" => data.sync_data().unwrap(),
            "syncfs" => rustix::fs::syncfs(&marker).unwrap(),
            "sync_file_range" => call_sync_file_range(&data),
            _ => mapping.iter().for_each(SharedMapping::sync_to_disk),
        }
        marker.write_all_at(&count.to_ne_bytes(), 0).unwrap();
        marker.sync_all().unwrap();
    }
}

fn wait_for_faults() {
    thread::sleep(Duration::from_secs(1));
}

fn create_server_test(cluster: Cluster, server: fn(), fault_kinds: &str) -> Test {
    let test = cluster
        .servers(1, server)
        .clients(1, wait_for_faults)
        .test();
    let test = test
        .set("faults.kinds", fault_kinds)
        .set("faults.except", "[]");
    test.set("duration", "1s").set("seeds", 30)
}

fn create_counter_test(method: &str) -> Test {
    let cluster = Cluster::new().env("METHOD", method);
    create_server_test(cluster, count_durably, r#"["crash", "power-loss"]"#)
}

#[test]
fn synced_data_survives_power_loss() {
    for method in ["fdatasync", "O_SYNC", "syncfs", "msync"] {
        create_counter_test(method).run();
    }
}

#[test]
#[should_panic(expected = "flushed data was lost")]
fn sync_file_range_is_not_durable() {
    create_counter_test("sync_file_range").run();
}

fn copy_through_file(write: fn(&mut File, &[u8])) {
    loop {
        let mut file = File::create("record").unwrap();
        write(&mut file, b"0123456789");
        file.sync_all().unwrap();
        let stored = fs::read("record").expect("the read failed");
        assert_eq!(stored, b"0123456789", "the record is incomplete");
    }
}

fn copy_with_write_all() {
    copy_through_file(|file, bytes| file.write_all(bytes).unwrap());
}

#[test]
fn write_all_tolerates_short_writes() {
    create_server_test(Cluster::new(), copy_with_write_all, r#"["short-write"]"#).run();
}

#[test]
#[should_panic(expected = "the record is incomplete")]
fn ignored_write_count_is_found() {
    let server = || copy_through_file(|file, bytes| assert_ne!(file.write(bytes).unwrap(), 0));
    create_server_test(Cluster::new(), server, r#"["short-write"]"#).run();
}

#[test]
#[should_panic(expected = "the read failed: Os { code: 5")]
fn unhandled_read_error_is_found() {
    create_server_test(Cluster::new(), copy_with_write_all, r#"["read-error"]"#).run();
}

#[test]
fn reserved_space_is_writable_on_a_full_disk() {
    let server = || {
        let Ok(file) = File::create("log") else {
            return;
        };
        for index in 0.. {
            let flags = rustix::fs::FallocateFlags::KEEP_SIZE;
            let reserved = rustix::fs::fallocate(&file, flags, index * 4096, 4096);
            thread::sleep(Duration::from_millis(20));
            match file.write_all_at(b"record", index * 4096) {
                Err(error) => assert!(reserved.is_err() && error.kind() == ErrorKind::StorageFull),
                Ok(()) => assert!(reserved.is_ok() || reserved == Err(rustix::io::Errno::NOSPC)),
            }
        }
    };
    create_server_test(Cluster::new(), server, r#"["disk-full"]"#).run();
}

fn run_without_faults(client: fn()) {
    let test = crate::test_client(client);
    test.set("faults.kinds", "[]").set("seeds", 4).run();
}

#[test]
fn sync_blocks_only_its_own_thread() {
    run_without_faults(|| {
        let start = Instant::now();
        let syncer = thread::spawn(|| open_file("file", 0).sync_all().unwrap());
        thread::sleep(Duration::from_millis(2));
        assert!(!syncer.is_finished());
        syncer.join().unwrap();
        assert!((8..17).contains(&start.elapsed().as_millis()));
    });
}

#[test]
fn lock_waits_until_its_holder_closes_the_file() {
    run_without_faults(|| {
        let holder = open_file("lock", 0);
        holder.lock().unwrap();
        let waiter = thread::spawn(|| open_file("lock", 0).lock().unwrap());
        thread::sleep(Duration::from_millis(50));
        assert!(!waiter.is_finished());
        drop(holder);
        waiter.join().unwrap();
    });
}

#[test]
fn mapping_follows_writes_and_outlives_the_name() {
    run_without_faults(|| {
        let file = open_file("file", 0);
        file.write_all_at(b"ab", 0).unwrap();
        let mapping = SharedMapping::new(&file, 1 << 20, libc::PROT_READ);
        fs::remove_file("file").unwrap();
        File::open(".").unwrap().sync_all().unwrap();
        file.write_all_at(b"c", 5000).unwrap();
        assert_eq!([1, 2, 5000].map(|index| mapping.read_byte(index)), *b"b\0c");
        file.set_len(1).unwrap();
        assert_eq!([0, 1].map(|index| mapping.read_byte(index)), *b"a\0");
    });
}

#[test]
fn standard_library_helpers_work() {
    run_without_faults(|| {
        assert_eq!(fs::read_dir(".").unwrap().count(), 0);
        fs::create_dir_all("/var/lib/app").unwrap();
        std::env::set_current_dir("/var/lib").unwrap();
        fs::write("app/a", "text").unwrap();
        fs::copy("app/a", "app/b").unwrap();
        std::os::unix::fs::symlink("app/b", "link").unwrap();
        assert_eq!(fs::canonicalize("link").unwrap(), *"/var/lib/app/b");
        assert_eq!(fs::read_to_string("link").unwrap(), "text");
        let age = fs::metadata("link").unwrap().modified().unwrap().elapsed();
        assert!(age.unwrap() < Duration::from_millis(1));
        fs::remove_dir_all("/var").unwrap();
        assert!(!fs::exists("/var").unwrap());

        let journal = tempfile::tempfile().unwrap();
        journal.set_len(1 << 36).unwrap();
        journal.write_all_at(b"end", 1 << 35).unwrap();
        tempfile::NamedTempFile::new()
            .unwrap()
            .persist("/tmp/kept")
            .unwrap();
    });
}
