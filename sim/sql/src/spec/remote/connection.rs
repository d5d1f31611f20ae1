//! One connection, which uses the simple query protocol and never blocks past a timeout.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use bytes::BytesMut;
use fallible_iterator::FallibleIterator;
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, ScramSha256};
use postgres_protocol::message::backend::{DataRowBody, ErrorFields, Message};
use postgres_protocol::message::frontend;

use super::ServerUrl;
use crate::{Column, Datum, Response, Rows, SqlError, TransactionStatus, Type};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// The timeout of the client's own queries.
const QUERY_TIMEOUT: Duration = Duration::from_secs(120);
/// A backend that was woken stops reporting its wait within this time.
const WAKEUP_TIMEOUT: Duration = Duration::from_millis(250);
const BOOL_OID: u32 = 16;

trait Socket: Read + Write {
    /// Sets how long a read may block. Zero makes it return at once.
    fn set_timeout(&self, timeout: Duration) -> io::Result<()>;
}

macro_rules! implement_socket {
    ($stream:ty) => {
        impl Socket for $stream {
            fn set_timeout(&self, timeout: Duration) -> io::Result<()> {
                self.set_nonblocking(timeout.is_zero())?;
                self.set_read_timeout(Some(timeout).filter(|it| !it.is_zero()))
            }
        }
    };
}

implement_socket!(TcpStream);
#[cfg(unix)]
implement_socket!(std::os::unix::net::UnixStream);

/// A connection to a real server. Booleans arrive as `Datum::Bool`, and other values as text.
pub struct RemoteConnection {
    socket: Box<dyn Socket>,
    input: BytesMut,
    /// The process id of its backend.
    pub process_id: i32,
    /// Its status after the last complete response.
    pub status: TransactionStatus,
    /// The part received so far of a response that is due.
    pub partial: Option<Response>,
    current_result: Rows,
    /// The last complete response, until it is taken.
    pub response: Option<Response>,
    /// The sender's process id, the channel and the payload of each NOTIFY received.
    pub notifications: Vec<(i32, String, String)>,
}

/// Returns a static copy of a command tag or a SQLSTATE, of which there are few.
fn intern(text: &str) -> &'static str {
    static TEXTS: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    crate::types::intern(&TEXTS, text, |text| String::from(text).leak())
}

fn open_socket(url: &ServerUrl) -> io::Result<Box<dyn Socket>> {
    #[cfg(unix)]
    if url.host.starts_with('/') {
        let path = format!("{}/.s.PGSQL.{}", url.host, url.port);
        return Ok(Box::new(std::os::unix::net::UnixStream::connect(path)?));
    }
    let mut stream = Err(io::Error::other("the host has no address"));
    for address in (&*url.host, url.port).to_socket_addrs()? {
        stream = stream.or_else(|_| TcpStream::connect_timeout(&address, CONNECT_TIMEOUT));
    }
    let stream = stream?;
    stream.set_nodelay(true)?;
    Ok(Box::new(stream))
}

impl RemoteConnection {
    /// Connects and authenticates. `settings` are the session's defaults.
    pub fn open(url: &ServerUrl, settings: &[(&str, &str)]) -> io::Result<RemoteConnection> {
        let mut connection = RemoteConnection {
            socket: open_socket(url)?,
            input: BytesMut::new(),
            process_id: 0,
            status: TransactionStatus::Idle,
            partial: Some(Response::default()),
            current_result: Rows::default(),
            response: None,
            notifications: Vec::new(),
        };
        let parameters = [
            ("user", &*url.user),
            ("database", &url.database),
            ("client_encoding", "UTF8"),
        ];
        let parameters = parameters.into_iter().chain(settings.iter().copied());
        connection.write(|output| frontend::startup_message(parameters, output))?;
        connection.authenticate(url)?;
        connection.wait_for_success(CONNECT_TIMEOUT)?;
        Ok(connection)
    }

    fn authenticate(&mut self, url: &ServerUrl) -> io::Result<()> {
        let missing = || io::Error::other("the server asks for a password; set PGPASSWORD");
        let get_password = || {
            url.password
                .as_deref()
                .map(str::as_bytes)
                .ok_or_else(missing)
        };
        let mut scram = None;
        loop {
            let message = self.read_message(CONNECT_TIMEOUT)?;
            match (message.ok_or(ErrorKind::TimedOut)?, &mut scram) {
                (Message::AuthenticationOk, _) => return Ok(()),
                (Message::AuthenticationCleartextPassword, _) => {
                    self.write(|output| frontend::password_message(get_password()?, output))?;
                }
                (Message::AuthenticationMd5Password(body), _) => {
                    let hash = md5_hash(url.user.as_bytes(), get_password()?, body.salt());
                    self.write(|output| frontend::password_message(hash.as_bytes(), output))?;
                }
                (Message::AuthenticationSasl(_), scram) => {
                    let exchange = ScramSha256::new(get_password()?, ChannelBinding::unsupported());
                    let first = scram.insert(exchange).message();
                    self.write(|it| frontend::sasl_initial_response(SCRAM_SHA_256, first, it))?;
                }
                (Message::AuthenticationSaslContinue(body), Some(exchange)) => {
                    exchange.update(body.data())?;
                    self.write(|output| frontend::sasl_response(exchange.message(), output))?;
                }
                (Message::AuthenticationSaslFinal(body), Some(exchange)) => {
                    exchange.finish(body.data())?;
                }
                (Message::ErrorResponse(body), _) => {
                    return Err(io::Error::other(parse_error(body.fields())?));
                }
                _ => return Err(io::Error::other("unsupported authentication method")),
            }
        }
    }

    /// Sends `sql` on an idle connection.
    pub fn send(&mut self, sql: &str) -> io::Result<()> {
        self.write(|output| frontend::query(sql, output))?;
        (self.partial, self.response) = (Some(Response::default()), None);
        Ok(())
    }

    /// Reads until no response is due, or for `timeout`. Returns whether none is due.
    pub fn receive(&mut self, timeout: Duration) -> io::Result<bool> {
        let deadline = Instant::now() + timeout;
        while self.partial.is_some() {
            match self.read_message(deadline.saturating_duration_since(Instant::now()))? {
                Some(message) => self.handle_message(message)?,
                None => return Ok(false),
            }
        }
        Ok(true)
    }

    /// Runs `sql`, which must succeed, and returns the rows of its last statement.
    pub fn query(&mut self, sql: &str) -> io::Result<Vec<Vec<Datum>>> {
        self.send(sql)?;
        self.wait_for_success(QUERY_TIMEOUT)
    }

    /// Whether its statement stays in the wait of a DEFERRABLE transaction, as `monitor` sees it.
    /// `pg_safe_snapshot_blocking_pids` misses that wait if an earlier transaction of the same backend
    /// is still in SSI's list.
    pub fn awaits_safe_snapshot(&mut self, monitor: &mut RemoteConnection) -> io::Result<bool> {
        let sql = format!(
            "SELECT 1 FROM pg_stat_get_activity({}) WHERE wait_event = 'SafeSnapshot'",
            self.process_id
        );
        let mut is_waiting = || monitor.query(&sql).map(|rows| !rows.is_empty());
        Ok(is_waiting()? && !self.receive(WAKEUP_TIMEOUT)? && is_waiting()?)
    }

    fn wait_for_success(&mut self, timeout: Duration) -> io::Result<Vec<Vec<Datum>>> {
        self.receive(timeout)?;
        let mut response = self.response.take().ok_or(ErrorKind::TimedOut)?;
        match response.error {
            Some(error) => Err(io::Error::other(error)),
            None => Ok(response.results.pop().unwrap_or_default().rows),
        }
    }

    fn write(&mut self, encode: impl FnOnce(&mut BytesMut) -> io::Result<()>) -> io::Result<()> {
        let mut output = BytesMut::new();
        encode(&mut output)?;
        self.socket.set_timeout(QUERY_TIMEOUT)?;
        self.socket.write_all(&output)
    }

    /// Returns `None` if nothing arrives for `timeout`.
    fn read_message(&mut self, timeout: Duration) -> io::Result<Option<Message>> {
        let mut chunk = [0; 8192];
        loop {
            if let Some(message) = Message::parse(&mut self.input)? {
                return Ok(Some(message));
            }
            self.socket.set_timeout(timeout)?;
            match self
                .socket
                .read(&mut chunk)
                .map_err(|error| (error.kind(), error))
            {
                Ok(0) => {
                    let error = self.partial.take().and_then(|response| response.error);
                    let reason = error.map_or(String::new(), |error| format!(": {error}"));
                    return Err(io::Error::other(format!(
                        "the server closed the connection{reason}"
                    )));
                }
                Ok(length) => self.input.extend_from_slice(&chunk[..length]),
                Err((ErrorKind::WouldBlock | ErrorKind::TimedOut, _)) => return Ok(None),
                Err((ErrorKind::Interrupted, _)) => {}
                Err((_, error)) => return Err(error),
            }
        }
    }

    fn handle_message(&mut self, message: Message) -> io::Result<()> {
        let (response, result) = (
            self.partial.get_or_insert_default(),
            &mut self.current_result,
        );
        match message {
            Message::RowDescription(body) => {
                let columns = body.fields().map(|field| {
                    let kind = if field.type_oid() == BOOL_OID {
                        Type::Bool
                    } else {
                        Type::Text
                    };
                    let name = field.name().to_owned();
                    Ok(Column { name, kind })
                });
                result.columns = Some(columns.collect::<Vec<_>>()?.into());
            }
            Message::DataRow(body) => {
                let row = parse_row(&body, result.columns.as_deref().unwrap_or_default())?;
                result.rows.push(row);
            }
            Message::CommandComplete(body) => {
                // A tag is a command and up to two numbers, of which the last is a row count.
                let tag = body.tag()?;
                let last_word = tag.rsplit(' ').next().unwrap_or_default();
                result.count = last_word.parse().unwrap_or(0);
                result.command = intern(tag.trim_end_matches(|it: char| !it.is_alphabetic()));
                response.results.push(std::mem::take(result));
            }
            Message::ErrorResponse(body) => {
                response.error = Some(parse_error(body.fields())?);
                *result = Rows::default();
            }
            Message::NoticeResponse(body) => {
                let notice = format_notice(body.fields())?;
                response.notices.push((response.results.len(), notice));
            }
            Message::NotificationResponse(body) => {
                let (channel, payload) = (body.channel()?.into(), body.message()?.into());
                self.notifications
                    .push((body.process_id(), channel, payload));
            }
            Message::CopyInResponse(_) => {
                self.write(|output| frontend::copy_fail("a spec has no standard input", output))?;
            }
            Message::BackendKeyData(body) => self.process_id = body.process_id(),
            Message::ReadyForQuery(body) => {
                self.status = match body.status() {
                    b'T' => TransactionStatus::Open,
                    b'E' => TransactionStatus::Failed,
                    _ => TransactionStatus::Idle,
                };
                self.response = self.partial.take();
            }
            _ => {}
        }
        Ok(())
    }
}

fn parse_row(body: &DataRowBody, columns: &[Column]) -> io::Result<Vec<Datum>> {
    let ranges: Vec<_> = body.ranges().collect()?;
    let parse_cell = |(range, column): (Option<_>, &Column)| {
        Datum::from(range.map(
            |range: std::ops::Range<usize>| match &body.buffer()[range] {
                text if column.kind == Type::Bool => Datum::Bool(text == b"t"),
                text => String::from_utf8_lossy(text).as_ref().into(),
            },
        ))
    };
    Ok(ranges.into_iter().zip(columns).map(parse_cell).collect())
}

/// Returns the fields with these one-letter `codes`. An absent field is empty.
fn read_fields<const N: usize>(
    mut fields: ErrorFields,
    codes: &[u8; N],
) -> io::Result<[String; N]> {
    let mut values = [const { String::new() }; N];
    while let Some(field) = fields.next()? {
        if let Some(index) = codes.iter().position(|code| *code == field.type_()) {
            values[index] = String::from_utf8_lossy(field.value_bytes()).into_owned();
        }
    }
    Ok(values)
}

fn parse_error(fields: ErrorFields) -> io::Result<SqlError> {
    let [state, message] = read_fields(fields, b"CM")?;
    Ok(SqlError::new(intern(&state), message))
}

/// Formats a notice as libpq does.
fn format_notice(fields: ErrorFields) -> io::Result<String> {
    let [severity, message, detail, hint] = read_fields(fields, b"SMDH")?;
    let mut notice = format!("{severity}:  {message}");
    for (label, text) in [("DETAIL", detail), ("HINT", hint)] {
        if !text.is_empty() {
            notice += &format!("\n{label}:  {text}");
        }
    }
    Ok(notice)
}
