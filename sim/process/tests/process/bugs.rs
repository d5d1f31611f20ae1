//! Common bugs of servers are found under the default settings, and their fixes pass.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use seedfall_checkers::linearizability::{CasRegister, Linearizable};
use seedfall_contract::Value;
use seedfall_contract::client::{ClientError, Key, Registers, Reply};
use seedfall_harness::Test;
use seedfall_process::{Cluster, Session, block_on};
use seedfall_workloads::Register;

use crate::assert_fails;

#[derive(PartialEq)]
#[repr(u8)]
enum Bug {
    None,
    MissingFileSync,
    MissingDirectorySync,
    PartialRead,
}

/// Stands for no value in a request.
const ANY: i64 = i64::MIN;

/// Serves one register. A request is the expected value, or `ANY`, and the new value, or `ANY` to
/// keep it. The reply is the old value.
fn run_server<const BUG: u8>() {
    let serve = |mut stream: TcpStream| -> io::Result<()> {
        let mut request = [[0; 8]; 2];
        stream.set_read_timeout(Some(Duration::from_millis(100)))?;
        if BUG != Bug::PartialRead as u8 {
            stream.read_exact(request.as_flattened_mut())?;
        } else if stream.read(request.as_flattened_mut())? == 0 {
            return Ok(());
        }
        let [expected, new] = request.map(i64::from_be_bytes);
        let stored = fs::read("value")
            .ok()
            .and_then(|bytes| bytes.try_into().ok());
        let old = stored.map_or(0, i64::from_be_bytes);
        if new != ANY && [ANY, old].contains(&expected) {
            fs::write("value.new", new.to_be_bytes())?;
            if BUG != Bug::MissingFileSync as u8 {
                File::open("value.new")?.sync_all()?;
            }
            fs::rename("value.new", "value")?;
            if BUG != Bug::MissingDirectorySync as u8 {
                File::open(".")?.sync_all()?;
            }
        }
        stream.write_all(&old.to_be_bytes())
    };
    // The previous process may have crashed between a rename and the sync of the directory.
    File::open(".").unwrap().sync_all().unwrap();
    for stream in TcpListener::bind("0.0.0.0:80").unwrap().incoming() {
        stream.and_then(serve).ok();
    }
}

fn send_request(expected: i64, new: i64) -> io::Result<i64> {
    let mut stream = TcpStream::connect("server-0:80")?;
    stream.set_read_timeout(Some(Duration::from_secs(1)))?;
    stream.write_all([expected, new].map(i64::to_be_bytes).as_flattened())?;
    let mut reply = [0; 8];
    stream.read_exact(&mut reply)?;
    Ok(i64::from_be_bytes(reply))
}

/// A client that pauses only to retry, and so usually returns within a second.
fn run_client() {
    for new in 1..=10 {
        let old = loop {
            match send_request(ANY, new) {
                Ok(old) => break old,
                Err(_) => std::thread::sleep(Duration::from_millis(10)),
            }
        };
        assert!(old == new - 1 || old == new, "read {old} after {}", new - 1);
    }
}

fn create_test<const BUG: u8>() -> Test {
    Cluster::new()
        .servers(1, run_server::<BUG>)
        .clients(1, run_client)
        .test()
}

#[test]
fn correct_server_passes() {
    create_test::<{ Bug::None as u8 }>().run();
}

#[test]
fn missing_file_sync_is_found() {
    assert_fails(
        create_test::<{ Bug::MissingFileSync as u8 }>(),
        &["panicked: read", "power-loss"],
    );
}

#[test]
fn missing_directory_sync_is_found() {
    let test = create_test::<{ Bug::MissingDirectorySync as u8 }>();
    assert_fails(test, &["panicked: read", "power-loss"]);
}

#[test]
fn read_in_place_of_read_exact_is_found() {
    assert_fails(
        create_test::<{ Bug::PartialRead as u8 }>(),
        &["panicked: read"],
    );
}

struct Client;

impl Client {
    fn exchange(expected: i64, new: i64) -> Reply<i64> {
        send_request(expected, new).map_err(|_| ClientError::Unknown("no reply"))
    }
}

/// Zero stands for nil.
impl Registers for Client {
    async fn read(&self, _: Key) -> Reply<Value> {
        Ok(Some(Client::exchange(ANY, ANY)?)
            .filter(|value| *value != 0)
            .into())
    }

    async fn write(&self, _: Key, value: Value) -> Reply<()> {
        Client::exchange(ANY, value.as_int().unwrap_or(0)).map(drop)
    }

    async fn compare_and_set(&self, _: Key, expected: Value, value: Value) -> Reply<bool> {
        let [expected, new] = [expected, value].map(|it| it.as_int().unwrap_or(0));
        Ok(Client::exchange(expected, new)? == expected)
    }
}

#[test]
fn register_workload_drives_a_client_with_its_own_sockets() {
    let create_test = |server: fn()| {
        let cluster = Cluster::new().servers(1, server);
        (cluster
            .workload::<Register>(|session: Session| block_on(session.serve_registers(&Client))))
        .test()
        .checker::<Linearizable<CasRegister>>()
        .set("workload.keys", 1)
        .set("duration", "1s")
        .set("seeds", 40)
    };
    create_test(run_server::<{ Bug::None as u8 }>).run();
    assert_fails(
        create_test(run_server::<{ Bug::PartialRead as u8 }>),
        &["linearizable ("],
    );
}
