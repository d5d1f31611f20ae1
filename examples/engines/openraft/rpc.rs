//! Requests and replies over TCP, each a length and a `postcard` value.

use std::io;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use crate::api::RaftRequest;
use crate::machine::Command;

pub const PORT: u16 = 7000;

pub type Stream = BufReader<TcpStream>;

#[derive(Serialize, Deserialize)]
pub enum Request {
    Raft(Box<RaftRequest>),
    /// Its reply is a [`ClientReply`].
    Read(u64),
    /// Its reply is a [`ClientReply`].
    Write(Command),
}

#[derive(Serialize, Deserialize)]
pub enum ClientReply {
    /// The key's value before the request.
    Value(Option<i64>),
    /// The request had no effect. It holds the leader, if that is known.
    NotLeader(Option<u64>),
    /// The request may or may not take effect.
    Unknown,
}

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_extend(value, Vec::new()).expect("the value has an encoding")
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> T {
    postcard::from_bytes(bytes).expect("the bytes are an encoding")
}

pub async fn write_frame(stream: &mut Stream, bytes: &[u8]) -> io::Result<()> {
    let length = (bytes.len() as u32).to_be_bytes();
    stream.write_all(&[&length, bytes].concat()).await
}

pub async fn read_frame(stream: &mut Stream) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; stream.read_u32().await? as usize];
    stream.read_exact(&mut bytes).await?;
    Ok(bytes)
}

/// Returns the number of servers, which are named `server-0` and so on.
pub fn count_servers() -> u64 {
    let resolve = |id| std::net::ToSocketAddrs::to_socket_addrs(&(format!("server-{id}"), PORT));
    (0..).take_while(|id| resolve(*id).is_ok()).count() as u64
}

/// A connection to one server. It reconnects after a call that failed or was cancelled.
pub struct Connection {
    pub server: u64,
    stream: Option<Stream>,
}

impl Connection {
    pub fn new(server: u64) -> Connection {
        Connection {
            server,
            stream: None,
        }
    }

    pub async fn call<T: DeserializeOwned>(
        &mut self,
        request: &Request,
        timeout: Duration,
    ) -> io::Result<T> {
        let reply = tokio::time::timeout(timeout, self.exchange_frames(&encode(request))).await??;
        Ok(decode(&reply))
    }

    async fn exchange_frames(&mut self, request: &[u8]) -> io::Result<Vec<u8>> {
        let mut stream = match self.stream.take() {
            Some(stream) => stream,
            None => {
                BufReader::new(TcpStream::connect(format!("server-{}:{PORT}", self.server)).await?)
            }
        };
        write_frame(&mut stream, request).await?;
        let reply = read_frame(&mut stream).await?;
        self.stream = Some(stream);
        Ok(reply)
    }
}
