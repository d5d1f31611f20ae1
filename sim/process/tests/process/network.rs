//! Sockets between nodes: streams under faults, short reads, errors, timeouts and names.

use std::io::{ErrorKind, Read, Write};
use std::net::{IpAddr, Shutdown, TcpListener, TcpStream, ToSocketAddrs, UdpSocket};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use rustix::net::sockopt;
use seedfall_harness::Test;
use seedfall_process::Cluster;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::{assert_fails, test_client};

pub const SERVER: &str = "server-0:7000";

pub fn create_test(server: fn(), client: fn()) -> Test {
    Cluster::new().servers(1, server).clients(1, client).test()
}

/// Returns a test whose only faults are those of `script`, a TOML array.
pub fn create_scripted_test(server: fn(), client: fn(), script: &str) -> Test {
    create_test(server, client)
        .set("faults.kinds", "[]")
        .set("script", script)
        .set("seeds", 20)
}

/// Runs `handle` for each connection, on a thread of its own.
fn serve_connections(handle: fn(TcpStream) -> std::io::Result<()>) {
    for stream in TcpListener::bind("0.0.0.0:7000").unwrap().incoming() {
        thread::spawn(move || handle(stream?));
    }
}

pub fn run_echo_server() {
    serve_connections(|stream| {
        let mut buffer = vec![0; 32 << 10];
        loop {
            match (&stream).read(&mut buffer)? {
                0 => return Ok(()),
                length => (&stream).write_all(&buffer[..length])?,
            }
        }
    });
}

/// Accepts connections, and neither reads from them nor closes them.
pub fn run_silent_server() {
    let listener = TcpListener::bind("0.0.0.0:7000").unwrap();
    let _streams = Vec::from_iter(listener.incoming());
}

/// Repeats `attempt` on a new connection until it succeeds.
fn retry_on_new_connections(mut attempt: impl FnMut(TcpStream) -> std::io::Result<()>) {
    let connect = || {
        let stream = TcpStream::connect(SERVER)?;
        stream.set_read_timeout(Some(Duration::from_secs(5)))?;
        Ok(stream)
    };
    while connect().and_then(&mut attempt).is_err() {
        sleep(Duration::from_millis(100));
    }
}

fn exchange_messages<const USES_READ_EXACT: bool>() {
    retry_on_new_connections(|mut stream| {
        for request in [*b"ping", *b"pong"] {
            stream.write_all(&request)?;
            let mut reply = [0; 4];
            if USES_READ_EXACT {
                stream.read_exact(&mut reply)?;
            } else if stream.read(&mut reply)? == 0 {
                return Err(ErrorKind::UnexpectedEof.into());
            }
            assert_eq!(reply, request, "the reply is incomplete");
        }
        Ok(())
    });
}

#[test]
fn read_in_place_of_read_exact_is_caught() {
    let test = create_test(run_echo_server, exchange_messages::<false>);
    assert_fails(test, &["the reply is incomplete"]);
}

#[test]
fn read_exact_passes() {
    create_test(run_echo_server, exchange_messages::<true>).run();
}

/// Returns bytes that repeat with a period that divides no buffer size.
fn create_pattern(length: usize) -> Vec<u8> {
    let mut pattern = Vec::from_iter(0..251).repeat(length / 251 + 1);
    pattern.truncate(length);
    pattern
}

#[test]
fn stream_has_no_gap_under_faults() {
    fn run_client() {
        let pattern = create_pattern(900_000);
        retry_on_new_connections(|stream| {
            thread::scope(|scope| {
                scope.spawn(|| {
                    for chunk in pattern.chunks(300_000) {
                        (&stream).write_all(chunk)?;
                        sleep(Duration::from_millis(700));
                    }
                    stream.shutdown(Shutdown::Write)
                });
                let (mut buffer, mut offset) = (vec![0; 32 << 10], 0);
                while let Ok(length @ 1..) = (&stream).read(&mut buffer) {
                    assert!(pattern[offset..].starts_with(&buffer[..length]));
                    offset += length;
                }
                match offset == pattern.len() {
                    true => Ok(()),
                    false => Err(ErrorKind::UnexpectedEof.into()),
                }
            })
        });
    }
    create_test(run_echo_server, run_client).run();
}

/// tokio waits for a new edge after a short read or a short write.
#[test]
fn edge_triggered_transfer_completes() {
    #[tokio::main(flavor = "current_thread")]
    async fn run_client() {
        let (pattern, mut echo) = (create_pattern(600_000), Vec::new());
        let mut stream = tokio::net::TcpStream::connect(SERVER).await.unwrap();
        let (mut reader, mut writer) = stream.split();
        let write = async {
            writer.write_all(&pattern).await?;
            writer.shutdown().await
        };
        tokio::try_join!(write, reader.read_to_end(&mut echo)).unwrap();
        assert!(echo == pattern);
    }
    create_scripted_test(run_echo_server, run_client, "[]").run();
}

#[test]
fn write_in_place_of_write_all_is_caught() {
    fn run_client() {
        let mut stream = TcpStream::connect(SERVER).unwrap();
        stream.set_nonblocking(true).unwrap();
        assert_eq!(stream.write(&[0; 4096]).unwrap(), 4096);
        assert!(stream.write(&[0; 8192]).unwrap() == 8192, "short write");
    }
    let test = create_scripted_test(run_silent_server, run_client, "[]");
    assert_fails(test, &["short write"]);
}

#[test]
fn full_buffers_block_until_the_timeout() {
    fn run_client() {
        let mut stream = TcpStream::connect(SERVER).unwrap();
        let (timeout, start) = (Duration::from_millis(300), Instant::now());
        stream.set_write_timeout(Some(timeout)).unwrap();
        stream.set_read_timeout(Some(timeout)).unwrap();
        assert_eq!(stream.write(&vec![0; 1 << 20]).unwrap(), 256 << 10);
        assert_eq!(
            stream.write(&[0]).unwrap_err().kind(),
            ErrorKind::WouldBlock
        );
        assert_eq!(
            stream.read(&mut [0]).unwrap_err().kind(),
            ErrorKind::WouldBlock
        );
        assert_eq!(start.elapsed().as_millis(), 900);
    }
    create_scripted_test(run_silent_server, run_client, "[]").run();
}

#[test]
fn crash_closes_connections_and_refuses_new_ones() {
    fn run_client() {
        let [mut idle, mut unread] = [(); 2].map(|()| TcpStream::connect(SERVER).unwrap());
        unread.write_all(b"unread").unwrap();
        assert_eq!(idle.read(&mut [0]).unwrap(), 0);
        assert_eq!(
            unread.read(&mut [0]).unwrap_err().kind(),
            ErrorKind::ConnectionReset
        );
        let error = TcpStream::connect(SERVER).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::ConnectionRefused);
        idle.write_all(b"first").unwrap();
        sleep(Duration::from_millis(100));
        assert_eq!(
            idle.write(b"second").unwrap_err().kind(),
            ErrorKind::BrokenPipe
        );
    }
    let script = r#"[{ at = "1s", kind = "crash", targets = ["server-0"], lasts = "2s" }]"#;
    create_scripted_test(run_silent_server, run_client, script).run();
}

#[test]
fn power_loss_is_silent_at_first() {
    fn run_client() {
        let (mut stream, start) = (TcpStream::connect(SERVER).unwrap(), Instant::now());
        sleep(Duration::from_millis(1_100));
        let address = stream.peer_addr().unwrap();
        let error = TcpStream::connect_timeout(&address, Duration::from_millis(200)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::TimedOut);
        stream.write_all(b"ping").unwrap();
        match stream.read(&mut [0]).unwrap_err().kind() {
            ErrorKind::ConnectionReset => assert!(start.elapsed() > Duration::from_millis(2_900)),
            kind => assert_eq!(kind, ErrorKind::TimedOut),
        }
    }
    let script = r#"[{ at = "1s", kind = "power-loss", targets = ["server-0"], lasts = "2s" }]"#;
    create_scripted_test(run_silent_server, run_client, script).run();
}

#[test]
fn partition_stalls_a_stream_until_its_user_timeout() {
    fn run_client() {
        let [mut stalled, mut failed] = [60_000, 500].map(|timeout_millis| {
            let stream = TcpStream::connect(SERVER).unwrap();
            sockopt::set_tcp_user_timeout(&stream, timeout_millis).unwrap();
            stream
        });
        sleep(Duration::from_millis(1_100));
        let (start, mut reply) = (Instant::now(), [0; 4]);
        stalled.write_all(b"ping").unwrap();
        failed.write_all(b"ping").unwrap();
        assert_eq!(
            failed.read(&mut reply).unwrap_err().kind(),
            ErrorKind::TimedOut
        );
        assert_eq!(start.elapsed().as_millis(), 500);
        stalled.read_exact(&mut reply).unwrap();
        assert!(&reply == b"ping" && start.elapsed() > Duration::from_millis(1_800));
    }
    let script = r#"[{ at = "1s", kind = "partition", targets = ["server-0"], lasts = "2s" }]"#;
    create_scripted_test(run_echo_server, run_client, script).run();
}

#[test]
fn host_names_and_dual_stack_addresses_resolve() {
    fn run_server() {
        for stream in TcpListener::bind("[::]:7000").unwrap().incoming() {
            let mut stream = stream.unwrap();
            let peer_ip = stream.peer_addr().unwrap().ip();
            write!(stream, "{peer_ip}").unwrap();
        }
    }
    fn run_client() {
        let resolve = |name: &str| Some((name, 0).to_socket_addrs().ok()?.next()?.ip());
        assert_eq!(resolve("server-0"), Some(IpAddr::from([10, 0, 0, 1])));
        assert_eq!(resolve("Client-0."), Some(IpAddr::from([10, 1, 0, 1])));
        assert_eq!(resolve("localhost"), Some(IpAddr::from([127, 0, 0, 1])));
        assert_eq!(["server-1", "server-00", "other-0"].map(resolve), [None; 3]);
        let reply = std::io::read_to_string(TcpStream::connect(SERVER).unwrap());
        assert_eq!(reply.unwrap(), "::ffff:10.1.0.1");
        let error = TcpStream::connect("localhost:7000").unwrap_err();
        assert_eq!(error.kind(), ErrorKind::ConnectionRefused);
        let listener = TcpListener::bind("[::1]:0").unwrap();
        let stream = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        assert_eq!(listener.accept().unwrap().1, stream.local_addr().unwrap());
    }
    create_scripted_test(run_server, run_client, "[]").run();
}

#[test]
fn datagrams_are_lost_and_duplicated() {
    fn run_server() {
        let (socket, mut buffer) = (UdpSocket::bind("0.0.0.0:7000").unwrap(), [0; 1]);
        while let Ok((_, source)) = socket.recv_from(&mut buffer) {
            socket.send_to(&buffer, source).unwrap();
        }
    }
    fn run_client() {
        let socket = UdpSocket::bind("0.0.0.0:0").unwrap();
        socket
            .set_read_timeout(Some(Duration::from_secs(1)))
            .unwrap();
        sleep(Duration::from_millis(100));
        for index in 0..100 {
            socket.send_to(&[index], SERVER).unwrap();
        }
        let (mut reply_counts, mut buffer) = ([0; 100], [0; 1]);
        while socket.recv(&mut buffer).is_ok() {
            reply_counts[usize::from(buffer[0])] += 1;
        }
        assert!([0, 1, 2].iter().all(|count| reply_counts.contains(count)));
    }
    let script = r#"[
        { at = "1ms", kind = "loss", targets = ["server-0"], share = "20%", lasts = "2s" },
        { at = "1ms", kind = "duplication", targets = ["server-0"], share = "30%", by = "5ms", lasts = "2s" },
    ]"#;
    create_scripted_test(run_server, run_client, script).run();
}

#[test]
fn timerfd_uses_simulated_time() {
    use rustix::event::{PollFd, PollFlags, poll};
    use rustix::time::{self, Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags};
    fn run_client() {
        let timer = time::timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::empty()).unwrap();
        let period = Duration::from_millis(100).try_into().unwrap();
        let setting = Itimerspec {
            it_interval: period,
            it_value: period,
        };
        let (start, mut count) = (Instant::now(), [0; 8]);
        time::timerfd_settime(&timer, TimerfdTimerFlags::empty(), &setting).unwrap();
        assert_eq!(poll(&mut [PollFd::new(&timer, PollFlags::IN)], None), Ok(1));
        assert_eq!((start.elapsed().as_micros() + 500) / 1_000, 100);
        sleep(Duration::from_millis(250));
        rustix::io::read(&timer, &mut count).unwrap();
        assert_eq!(u64::from_ne_bytes(count), 3);
    }
    create_scripted_test(run_silent_server, run_client, "[]").run();
}

#[test]
fn unmodelled_socket_option_is_inconclusive() {
    fn run_client() {
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        socket.set_multicast_ttl_v4(2).ok();
    }
    let test = create_scripted_test(run_silent_server, run_client, "[]");
    assert_fails(test, &["inconclusive", "setsockopt(level=0, name=33)"]);
}

#[test]
fn select_waits_for_readiness_or_its_timeout() {
    use std::os::fd::AsRawFd;

    use rustix::event::{FdSetElement, FdSetIter, fd_set_insert, fd_set_num_elements, select};

    /// Returns the readable and the writable descriptors among `readers` and `writers`.
    #[allow(unsafe_code)]
    fn select_streams(readers: &[&TcpStream], writers: &[&TcpStream]) -> [Vec<i32>; 2] {
        let [mut read_set, mut write_set] = [readers, writers].map(|streams| {
            let mut set = vec![FdSetElement::default(); fd_set_num_elements(2, 64)];
            (streams.iter()).for_each(|it| fd_set_insert(&mut set, it.as_raw_fd()));
            set
        });
        let timeout = Duration::from_millis(300).try_into().unwrap();
        // SAFETY: the sets hold only the descriptors of borrowed streams.
        let count = unsafe {
            select(
                64,
                Some(&mut read_set),
                Some(&mut write_set),
                None,
                Some(&timeout),
            )
        };
        let ready = [read_set, write_set].map(|set| Vec::from_iter(FdSetIter::new(&set)));
        assert_eq!(count, Ok(ready.concat().len() as i32));
        ready
    }
    fn run_client() {
        let [idle, mut active] = [(); 2].map(|()| TcpStream::connect(SERVER).unwrap());
        let start = Instant::now();
        assert_eq!(select_streams(&[&idle, &active], &[]), [[0; 0]; 2]);
        assert_eq!((start.elapsed().as_micros() + 500) / 1_000, 300);
        let ready = select_streams(&[&active], &[&idle]);
        assert_eq!(ready, [vec![], vec![idle.as_raw_fd()]]);
        active.write_all(b"x").unwrap();
        let ready = select_streams(&[&idle, &active], &[]);
        assert_eq!(ready, [vec![active.as_raw_fd()], vec![]]);
        assert!(start.elapsed() < Duration::from_millis(400));
    }
    create_scripted_test(run_echo_server, run_client, "[]").run();
}

/// The assertions hold on Linux, and then in the simulation.
#[test]
fn sendmsg_gathers_and_recvmsg_scatters() {
    use std::io::{IoSlice, IoSliceMut};

    use rustix::net::{RecvFlags, ReturnFlags, SendFlags, recvmsg, sendmsg, sendmsg_addr};

    fn run_client() {
        let parts = [&b"ab"[..], b"", b"cde"].map(IoSlice::new);
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let stream = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        assert_eq!(
            sendmsg(stream, &parts, &mut Default::default(), SendFlags::NOSIGNAL),
            Ok(5)
        );
        assert_eq!(
            std::io::read_to_string(listener.accept().unwrap().0).unwrap(),
            "abcde"
        );

        let [sender, receiver] = [(); 2].map(|()| UdpSocket::bind("127.0.0.1:0").unwrap());
        let (address, flags) = (receiver.local_addr().unwrap(), SendFlags::empty());
        let result = sendmsg(&sender, &parts, &mut Default::default(), flags);
        assert_eq!(result, Err(rustix::io::Errno::DESTADDRREQ));
        assert_eq!(
            sendmsg_addr(&sender, &address, &parts, &mut Default::default(), flags),
            Ok(5)
        );
        let (mut head, mut tail) = ([0; 1], [0; 3]);
        let mut buffers = [IoSliceMut::new(&mut head), IoSliceMut::new(&mut tail)];
        let message = recvmsg(
            &receiver,
            &mut buffers,
            &mut Default::default(),
            RecvFlags::empty(),
        )
        .unwrap();
        assert_eq!((message.bytes, message.flags), (4, ReturnFlags::TRUNC));
        assert_eq!(message.address, Some(sender.local_addr().unwrap().into()));
        assert_eq!((&head, &tail), (b"a", b"bcd"));
    }
    run_client();
    test_client(run_client).set("seeds", 5).run();
}

/// The assertions hold on Linux, and then in the simulation.
#[test]
fn reuse_port_spreads_connections_over_listeners() {
    use std::net::SocketAddr;

    use rustix::net::{self, AddressFamily, SocketType};

    fn listen(address: SocketAddr, reuses_port: bool) -> std::io::Result<TcpListener> {
        let socket = net::socket(AddressFamily::INET, SocketType::STREAM, None)?;
        sockopt::set_socket_reuseport(&socket, reuses_port)?;
        net::bind(&socket, &address)?;
        net::listen(&socket, 64)?;
        rustix::io::ioctl_fionbio(&socket, true)?;
        Ok(socket.into())
    }
    fn run_client() {
        let first = listen(([127, 0, 0, 1], 0).into(), true).unwrap();
        let address = first.local_addr().unwrap();
        assert_eq!(
            listen(address, false).unwrap_err().kind(),
            ErrorKind::AddrInUse
        );
        let second = listen(address, true).unwrap();
        let _streams = [(); 40].map(|()| TcpStream::connect(address).unwrap());
        let mut counts = [0; 2];
        while counts[0] + counts[1] < 40 {
            counts[0] += first.incoming().map_while(Result::ok).count();
            counts[1] += second.incoming().map_while(Result::ok).count();
        }
        assert!(!counts.contains(&0), "{counts:?}");
    }
    run_client();
    test_client(run_client).set("seeds", 5).run();
}

#[test]
fn cluster_without_servers_gets_link_faults_and_pauses() {
    fn receive_datagrams() {
        let socket = UdpSocket::bind("0.0.0.0:7000").unwrap();
        socket
            .set_read_timeout(Some(Duration::from_secs(20)))
            .unwrap();
        for _ in 0..20 {
            socket.recv(&mut [0]).expect("a datagram was lost");
        }
    }
    fn send_datagrams() {
        let socket = UdpSocket::bind("0.0.0.0:0").unwrap();
        for _ in 0..20 {
            sleep(Duration::from_millis(100));
            socket.send_to(&[0], "client-0:7000").unwrap();
        }
    }
    let cluster = Cluster::new().clients(1, receive_datagrams);
    assert_fails(
        cluster.clients(1, send_datagrams).test(),
        &["a datagram was lost"],
    );

    let test = Cluster::new().clients(1, || {
        let start = Instant::now();
        sleep(Duration::from_secs(1));
        assert!(start.elapsed() < Duration::from_millis(1_100), "woke late");
    });
    assert_fails(test.test(), &["woke late", "client-pause"]);
}
