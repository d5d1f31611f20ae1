//! One register on one server, stored in six ways. Each has a durability bug that a sweep with
//! `Test`'s defaults must find, and a correct version that must pass.

use std::marker::PhantomData;

use seedfall::prelude::*;

const STATE_BYTES: usize = 16;

/// The register. Version 0 is the initial state, and value 0 is nil.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct State {
    version: i64,
    value: i64,
}

impl State {
    pub fn encode(self) -> Vec<u8> {
        [self.version, self.value].map(i64::to_le_bytes).concat()
    }

    pub fn decode(bytes: &[u8]) -> State {
        match bytes.as_chunks().0 {
            [version, value, ..] => State {
                version: i64::from_le_bytes(*version),
                value: i64::from_le_bytes(*value),
            },
            _ => State::default(),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Message {
    Get,
    /// Succeeds only if its version follows the server's.
    Put(State),
    Current(State),
    Stored,
}

pub(crate) type DiskResult<T> = Result<T, DiskError>;

/// A way to store the register. The server exits on an error.
pub(crate) trait Storage: 'static {
    async fn recover_state(io: &Io<Message>, has_bug: bool) -> DiskResult<State>;
    async fn store_state(io: &Io<Message>, state: State, has_bug: bool) -> DiskResult<()>;
}

pub(crate) async fn write_durably(
    io: &Io<Message>,
    name: &str,
    offset: u64,
    bytes: &[u8],
) -> DiskResult<()> {
    let file = io.disk().open(name);
    io.disk().write_at(file, offset, bytes)?;
    io.sync(file).await
}

pub(crate) fn read_file(io: &Io<Message>, name: &str) -> Vec<u8> {
    io.disk().read(io.disk().open(name))
}

/// Returns the last record of the log's valid prefix, in which record `n` has version `n + 1`.
fn scan_log(io: &Io<Message>) -> State {
    let bytes = read_file(io, "log");
    let records = (1..).zip(bytes.chunks(STATE_BYTES).map(State::decode));
    let valid = records.take_while(|(version, state)| state.version == *version);
    valid.last().map_or_else(State::default, |(_, state)| state)
}

async fn write_log_record(io: &Io<Message>, state: State) -> DiskResult<()> {
    match (state.version as u64).checked_sub(1) {
        Some(index) => write_durably(io, "log", index * STATE_BYTES as u64, &state.encode()).await,
        None => Ok(()),
    }
}

/// Bug: exits on a failed sync, then trusts what the page cache holds.
struct ExitOnError;

impl Storage for ExitOnError {
    async fn recover_state(io: &Io<Message>, has_bug: bool) -> DiskResult<State> {
        let state = State::decode(&read_file(io, "state"));
        let rewritten = if has_bug { Vec::new() } else { state.encode() };
        write_durably(io, "state", 0, &rewritten).await?;
        Ok(state)
    }

    async fn store_state(io: &Io<Message>, state: State, _: bool) -> DiskResult<()> {
        write_durably(io, "state", 0, &state.encode()).await
    }
}

/// Rewrites a record whenever it is told of an error. Bug: ignores the error of the recovery's
/// sync, which reports the failure of its predecessor's.
struct RewriteOnError;

impl Storage for RewriteOnError {
    async fn recover_state(io: &Io<Message>, has_bug: bool) -> DiskResult<State> {
        let state = scan_log(io);
        if io.sync(io.disk().open("log")).await.is_err() && !has_bug {
            Self::store_state(io, state, has_bug).await?;
        }
        Ok(state)
    }

    async fn store_state(io: &Io<Message>, state: State, _: bool) -> DiskResult<()> {
        while write_log_record(io, state).await.is_err() {}
        Ok(())
    }
}

/// Bug: takes the log's length as proof that its last record was written.
pub(crate) struct AppendOnlyLog;

impl Storage for AppendOnlyLog {
    async fn recover_state(io: &Io<Message>, has_bug: bool) -> DiskResult<State> {
        io.sync(io.disk().open("log")).await?;
        let bytes = read_file(io, "log");
        let last_record = &bytes[bytes.len().saturating_sub(STATE_BYTES)..];
        Ok(if has_bug {
            State::decode(last_record)
        } else {
            scan_log(io)
        })
    }

    async fn store_state(io: &Io<Message>, state: State, _: bool) -> DiskResult<()> {
        write_log_record(io, state).await
    }
}

/// Grows its file by a byte for each version, and discards a file that is shorter than its header
/// says. Bug: one sync covers both the growth and the header.
pub(crate) struct GrowingFile;

impl Storage for GrowingFile {
    async fn recover_state(io: &Io<Message>, _: bool) -> DiskResult<State> {
        io.sync(io.disk().open("state")).await?;
        let bytes = read_file(io, "state");
        let state = State::decode(&bytes);
        let is_complete = bytes.len() >= STATE_BYTES + state.version as usize;
        Ok(if is_complete { state } else { State::default() })
    }

    async fn store_state(io: &Io<Message>, state: State, has_bug: bool) -> DiskResult<()> {
        let file = io.disk().open("state");
        io.disk()
            .truncate(file, STATE_BYTES as u64 + state.version as u64)?;
        if !has_bug {
            io.sync(file).await?;
        }
        write_durably(io, "state", 0, &state.encode()).await
    }
}

/// Keeps each version in a file of its own. Bug: deletes the old file before the new file's rename
/// is durable.
pub(crate) struct Snapshots;

impl Storage for Snapshots {
    async fn recover_state(io: &Io<Message>, _: bool) -> DiskResult<State> {
        io.sync_directory().await?;
        let names = io
            .disk()
            .list()
            .into_iter()
            .filter(|name| name != "staging");
        let states = names.map(|name| State::decode(&read_file(io, &name)));
        Ok(states.max_by_key(|state| state.version).unwrap_or_default())
    }

    async fn store_state(io: &Io<Message>, state: State, has_bug: bool) -> DiskResult<()> {
        let old_names = io.disk().list();
        write_durably(io, "staging", 0, &state.encode()).await?;
        io.disk().rename("staging", &state.version.to_string())?;
        if !has_bug {
            io.sync_directory().await?;
        }
        for name in old_names.iter().filter(|name| *name != "staging") {
            io.disk().delete(name)?;
        }
        io.sync_directory().await
    }
}

/// Bug: expects the sync of an unrelated new file to make its rename durable.
pub(crate) struct AtomicReplace;

impl Storage for AtomicReplace {
    async fn recover_state(io: &Io<Message>, _: bool) -> DiskResult<State> {
        io.sync_directory().await?;
        Ok(State::decode(&read_file(io, "state")))
    }

    async fn store_state(io: &Io<Message>, state: State, has_bug: bool) -> DiskResult<()> {
        write_durably(io, "staging", 0, &state.encode()).await?;
        io.disk().rename("staging", "state")?;
        match has_bug {
            true => write_durably(io, &format!("log-{}", state.version), 0, b"").await,
            false => io.sync_directory().await,
        }
    }
}

async fn serve_requests<S: Storage>(io: &Io<Message>, has_bug: bool) -> DiskResult<()> {
    let mut state = S::recover_state(io, has_bug).await?;
    loop {
        match io.receive().await {
            (from, Message::Put(next)) if next.version == state.version + 1 => {
                S::store_state(io, next, has_bug).await?;
                state = next;
                io.send(from, Message::Stored);
            }
            (from, _) => io.send(from, Message::Current(state)),
        }
    }
}

struct Client(Io<Message>);

impl Client {
    async fn call_server(&self, request: Message) -> Option<Message> {
        let timeout = Duration::from_millis(200);
        self.0.call(NodeId::server(0), request, timeout).await
    }

    async fn get_state(&self) -> Reply<(i64, Value)> {
        match self.call_server(Message::Get).await {
            Some(Message::Current(State { version, value })) => {
                Ok((version, Some(value).filter(|value| *value != 0).into()))
            }
            _ => Err(ClientError::Failed("no response")),
        }
    }

    async fn replace_version(&self, version: i64, value: Value) -> Reply<()> {
        let next = State {
            version: version + 1,
            value: value.as_int().unwrap_or(0),
        };
        match self.call_server(Message::Put(next)).await {
            Some(Message::Stored) => Ok(()),
            _ => Err(ClientError::Unknown("not acknowledged")),
        }
    }
}

impl Registers for Client {
    async fn read(&self, _: Key) -> Reply<Value> {
        Ok(self.get_state().await?.1)
    }

    async fn write(&self, _: Key, value: Value) -> Reply<()> {
        self.replace_version(self.get_state().await?.0, value).await
    }

    async fn compare_and_set(&self, _: Key, expected: Value, value: Value) -> Reply<bool> {
        let (version, actual) = self.get_state().await?;
        if actual == expected {
            self.replace_version(version, value).await?;
        }
        Ok(actual == expected)
    }
}

struct Server<S, const HAS_BUG: bool>(PhantomData<S>);

impl<S: Storage, const HAS_BUG: bool> System for Server<S, HAS_BUG> {
    type Message = Message;
    type Client = Client;

    const NAME: &str = "durable-register";

    fn configure(_: &Settings, _: Load) -> Result<Self, SettingError> {
        Ok(Server(PhantomData))
    }

    fn servers(&self) -> u16 {
        1
    }

    fn boot(&self, cx: &Context<Message>) -> Box<dyn Node<Message>> {
        AsyncNode::boot(cx, |io| async move {
            serve_requests::<S>(&io, HAS_BUG).await.ok();
            io.exit();
        })
    }

    fn connect(&self, io: Io<Message>) -> Client {
        Client(io)
    }
}

pub(crate) fn create_test<S: Storage, const HAS_BUG: bool>() -> Test {
    Test::new::<Server<S, HAS_BUG>, Register>()
        .checker::<Linearizable<CasRegister>>()
        .set("workload.keys", 1)
}

macro_rules! test_storage {
    ($module:ident, $storage:ty $(, except = $kinds:expr)?) => {
        mod $module {
            use super::*;

            #[test]
            #[should_panic(expected = "seedfall: violation")]
            fn bug_is_found() {
                // The rarest of these bugs fails one seed in 80.
                create_test::<$storage, true>().set("seeds", 600)$(.set("faults.except", $kinds))?.run();
            }

            #[test]
            fn correct_version_passes() {
                create_test::<$storage, false>()$(.set("faults.except", $kinds))?.run();
            }
        }
    };
}

test_storage!(
    failed_sync,
    ExitOnError,
    except = r#"["disk-stall", "disk-full", "corruption"]"#
);
// A process that is paused in a failing sync and then killed has consumed the error, as on Linux.
test_storage!(
    inherited_error,
    RewriteOnError,
    except = r#"["disk-stall", "disk-full", "corruption", "pause"]"#
);
test_storage!(zero_filled_append, AppendOnlyLog);
test_storage!(lost_length, GrowingFile);
test_storage!(reordered_names, Snapshots);
test_storage!(unrelated_sync, AtomicReplace);
