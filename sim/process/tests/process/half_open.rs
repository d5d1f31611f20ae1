//! A side that only reads does not learn that its peer has lost the connection.

use std::io::{ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::net::sockopt;

use crate::assert_fails;
use crate::network::{SERVER, create_scripted_test, create_test, run_silent_server};

const POWER_LOSS: &str =
    r#"[{ at = "1s", kind = "power-loss", targets = ["server-0"], lasts = "2500ms" }]"#;

/// Takes `DELAY_MILLIS` to answer each connection, and reads nothing.
fn run_slow_server<const DELAY_MILLIS: u64>() {
    for stream in TcpListener::bind("0.0.0.0:7000").unwrap().incoming() {
        sleep(Duration::from_millis(DELAY_MILLIS));
        stream.and_then(|mut stream| stream.write_all(b"x")).ok();
    }
}

/// Reads ten answers. It calls `configure` on each connection, and retries after every error.
fn read_answers(configure: fn(&TcpStream)) {
    let read_answer = || {
        let mut stream = TcpStream::connect(SERVER)?;
        configure(&stream);
        stream.read_exact(&mut [0])
    };
    for _ in 0..10 {
        while read_answer().is_err() {
            sleep(Duration::from_millis(100));
        }
    }
}

/// Has the first probe sent after 2 s, and the others at intervals of 1 s.
fn enable_keepalive(stream: &TcpStream, max_probe_count: u32) {
    sockopt::set_socket_keepalive(stream, true).unwrap();
    sockopt::set_tcp_keepidle(stream, Duration::from_secs(2)).unwrap();
    sockopt::set_tcp_keepintvl(stream, Duration::from_secs(1)).unwrap();
    sockopt::set_tcp_keepcnt(stream, max_probe_count).unwrap();
}

#[test]
fn read_without_timeout_is_caught() {
    let test = create_test(run_slow_server::<100>, || read_answers(|_| {}));
    let expected = [
        "client-0 has a half-open connection",
        "server-0 lost power at",
        "Give the read a timeout, or enable SO_KEEPALIVE",
    ];
    assert_fails(test, &expected);
}

#[test]
fn read_with_timeout_passes() {
    fn set_timeout(stream: &TcpStream) {
        stream
            .set_read_timeout(Some(Duration::from_secs(1)))
            .unwrap();
    }
    create_test(run_slow_server::<100>, || read_answers(set_timeout)).run();
}

#[test]
fn read_with_keepalive_passes() {
    create_test(run_slow_server::<100>, || {
        read_answers(|it| enable_keepalive(it, 3))
    })
    .run();
}

#[test]
fn default_keepalive_time_is_reported_for_a_tokio_reader() {
    #[tokio::main(flavor = "current_thread")]
    async fn run_client() {
        let stream = tokio::net::TcpStream::connect(SERVER).await.unwrap();
        sockopt::set_socket_keepalive(&stream, true).unwrap();
        stream.readable().await.unwrap();
    }
    let test = create_scripted_test(run_slow_server::<2_000>, run_client, POWER_LOSS);
    assert_fails(
        test.set("seeds", 2),
        &["half-open", "lower TCP_KEEPIDLE (7200s)"],
    );
}

#[test]
fn reset_during_a_partition_is_lost() {
    fn run_client() {
        let mut stream = TcpStream::connect(SERVER).unwrap();
        // The server crashes with these bytes unread, so it sends a reset and not a FIN.
        stream.write_all(b"unread").unwrap();
        stream.read_exact(&mut [0]).ok();
    }
    let script = r#"[
        { at = "1s", kind = "partition", targets = ["server-0"], lasts = "1s" },
        { at = "1500ms", kind = "crash", targets = ["server-0"], lasts = "1ms" },
    ]"#;
    let test = create_scripted_test(run_slow_server::<2_000>, run_client, script);
    assert_fails(test.set("seeds", 2), &["half-open", "the reset was lost"]);
}

#[test]
fn keepalive_ends_with_a_timeout_or_with_the_reset_of_the_rebooted_peer() {
    fn assert_read_fails(configure: fn(&TcpStream), expected: (ErrorKind, u128)) {
        let (mut stream, start) = (TcpStream::connect(SERVER).unwrap(), Instant::now());
        configure(&stream);
        let kind = stream.read(&mut [0]).unwrap_err().kind();
        assert_eq!(
            (kind, (start.elapsed().as_millis() + 500) / 1_000),
            expected
        );
    }
    fn set_user_timeout(stream: &TcpStream) {
        enable_keepalive(stream, 9);
        sockopt::set_tcp_user_timeout(stream, 2_500).unwrap();
    }
    let clients: [fn(); 3] = [
        || assert_read_fails(|it| enable_keepalive(it, 1), (ErrorKind::TimedOut, 3)),
        || assert_read_fails(set_user_timeout, (ErrorKind::TimedOut, 3)),
        || {
            assert_read_fails(
                |it| enable_keepalive(it, 9),
                (ErrorKind::ConnectionReset, 4),
            )
        },
    ];
    for client in clients {
        create_scripted_test(run_silent_server, client, POWER_LOSS).run();
    }
}

#[test]
fn keepalive_keeps_a_connection_to_a_running_peer() {
    fn run_client() {
        let mut stream = TcpStream::connect(SERVER).unwrap();
        enable_keepalive(&stream, 1);
        stream
            .set_read_timeout(Some(Duration::from_secs(20)))
            .unwrap();
        assert_eq!(
            stream.read(&mut [0]).unwrap_err().kind(),
            ErrorKind::WouldBlock
        );
    }
    create_scripted_test(run_silent_server, run_client, "[]").run();
}

/// Linux probes a closed receive window, and the rebooted peer answers with a reset.
#[test]
fn blocked_writer_learns_of_a_power_loss() {
    fn run_client() {
        let mut stream = TcpStream::connect(SERVER).unwrap();
        let kind = stream.write_all(&vec![0; 1 << 20]).unwrap_err().kind();
        assert!(matches!(
            kind,
            ErrorKind::ConnectionReset | ErrorKind::TimedOut
        ));
    }
    create_scripted_test(run_silent_server, run_client, POWER_LOSS).run();
}
