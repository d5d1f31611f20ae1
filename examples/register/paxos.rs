//! A register replicated on three servers by CASPaxos.
//!
//! A client first collects promises from a majority, which tell it the latest value. It then asks
//! a majority to accept the next one. A server answers only once its decision is on disk.

use seedfall::prelude::*;

const SERVERS: u16 = 3;
const REPLY_BEFORE_SYNC: &str = "reply-before-sync";
pub const MUTATIONS: &[Mutation] = &[Mutation::new(
    REPLY_BEFORE_SYNC,
    "A server answers before its vote is on disk",
)];
const TIMEOUT: Duration = Duration::from_millis(100);

/// What a server knows of one key. Values are numbers, and zero is nil.
#[derive(Clone, Copy, Debug, Default)]
pub struct Vote {
    promised: u64,
    accepted: u64,
    value: i64,
}

#[derive(Clone, Debug)]
pub enum Message {
    Prepare { key: Key, ballot: u64 },
    Accept { key: Key, ballot: u64, value: i64 },
    Granted(Vote),
    Refused,
}

/// Each key has a slot of this many bytes, so no slot straddles a sector and none can tear.
const SLOT: usize = 32;

/// A server. It handles one request at a time, and keeps no state but its file.
pub async fn serve(io: Io<Message>) {
    let file = io.disk().open("votes");
    loop {
        let (from, request) = io.receive().await;
        let (Message::Prepare { key, ballot } | Message::Accept { key, ballot, .. }) = request
        else {
            continue;
        };
        let offset = key as usize * SLOT;
        let mut vote = decode(io.disk().read(file).get(offset..).unwrap_or_default());
        match request {
            Message::Prepare { .. } if ballot > vote.promised => vote.promised = ballot,
            Message::Accept { value, .. } if ballot >= vote.promised => {
                vote = Vote {
                    promised: ballot,
                    accepted: ballot,
                    value,
                };
            }
            _ => {
                io.send(from, Message::Refused);
                continue;
            }
        }
        let written = io.disk().write_at(file, offset as u64, &encode(vote));
        if written.is_err() || (!io.mutated(REPLY_BEFORE_SYNC) && io.sync(file).await.is_err()) {
            return io.exit();
        }
        io.send(from, Message::Granted(vote));
    }
}

fn encode(vote: Vote) -> Vec<u8> {
    [vote.promised, vote.accepted, vote.value as u64]
        .map(u64::to_le_bytes)
        .concat()
}

fn decode(slot: &[u8]) -> Vote {
    let word = |place: usize| {
        slot.as_chunks()
            .0
            .get(place)
            .map_or(0, |it| u64::from_le_bytes(*it))
    };
    Vote {
        promised: word(0),
        accepted: word(1),
        value: word(2) as i64,
    }
}

pub struct Client(pub Io<Message>);

impl Client {
    /// The votes of a majority, if one grants the request.
    async fn majority(&self, request: Message) -> Option<Vec<Vote>> {
        let ask = |server| {
            self.0
                .call(NodeId::server(server), request.clone(), TIMEOUT)
        };
        let answers = join_all((0..SERVERS).map(ask)).await;
        let granted = |answer| match answer {
            Some(Message::Granted(vote)) => Some(vote),
            _ => None,
        };
        let votes: Vec<_> = answers.into_iter().filter_map(granted).collect();
        (votes.len() > usize::from(SERVERS / 2)).then_some(votes)
    }

    /// Replaces the value by `next` of it, and returns the old one.
    async fn change(&self, key: Key, next: impl FnOnce(&Value) -> Value) -> Reply<Value> {
        let ballot = self.0.wall_time().0 << 8 | u64::from(self.0.id().number());
        let promises = self.majority(Message::Prepare { key, ballot }).await;
        let promises = promises.ok_or(ClientError::Failed("no majority promised"))?;
        let latest = promises
            .iter()
            .max_by_key(|vote| vote.accepted)
            .map(|vote| vote.value);
        let old = Value::from(latest.filter(|value| *value != 0));
        let value = next(&old).as_int().unwrap_or(0);
        // Even a minority's acceptance can be taken up by a later ballot, so this is not a failure.
        let accepted = self.majority(Message::Accept { key, ballot, value }).await;
        accepted
            .map(|_| old)
            .ok_or(ClientError::Unknown("no majority accepted"))
    }
}

impl Registers for Client {
    async fn read(&self, key: Key) -> Reply<Value> {
        self.change(key, Value::clone).await
    }

    async fn write(&self, key: Key, value: Value) -> Reply<()> {
        self.change(key, |_| value).await.map(drop)
    }

    async fn compare_and_set(&self, key: Key, expected: Value, value: Value) -> Reply<bool> {
        let next = |old: &Value| if *old == expected { value } else { old.clone() };
        Ok(self.change(key, next).await? == expected)
    }
}
