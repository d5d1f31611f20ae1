//! What goes over the network.

use std::fmt;

use raft::eraftpb::{self, MessageType};

use crate::machine::{Answer, Command};

#[derive(Clone)]
pub enum Message {
    Request(Command),
    Answer(Answer),
    /// One of the crate's messages. The adapter carries it, and only a trace looks inside.
    Raft(Box<eraftpb::Message>),
}

impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Message::Request(command) => command.action.fmt(f),
            Message::Answer(answer) => answer.fmt(f),
            Message::Raft(message) => describe(message, f),
        }
    }
}

/// One short line, with the fields that are set.
fn describe(message: &eraftpb::Message, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    write!(f, "{:?}", message.msg_type)?;
    let (context, entries) = match (message.msg_type, &*message.entries) {
        (MessageType::MsgReadIndex | MessageType::MsgReadIndexResp, [read]) => (&read.data, 0),
        (_, entries) => (&message.context, entries.len() as u64),
    };
    let numbers = [
        ("term", message.term),
        ("index", message.index),
        ("entries", entries),
        ("commit", message.commit),
    ];
    for (name, number) in numbers.into_iter().filter(|(_, number)| *number != 0) {
        write!(f, " {name}={number}")?;
    }
    if !context.is_empty() {
        write!(f, " context={}", context.escape_ascii())?;
    }
    if message.reject {
        write!(f, " rejected")?;
    }
    Ok(())
}
