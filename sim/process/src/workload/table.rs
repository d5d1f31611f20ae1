//! The queues between each workload client and the process that serves it.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::task::Waker;
use std::time::Duration;

use seedfall_contract::Value;
use seedfall_contract::client::{ClientError, Reply};
use seedfall_kernel::Host;

/// The timer that tells a process that one of its sessions has a command. The top two bits name the
/// scheduler as its owner.
pub(crate) const SESSION_TIMER: u64 = 1 << 62 | 1;
/// A timer that makes an executor poll its woken tasks. No sleep of the executor has this token.
const POLL_TIMER: u64 = (1 << 62) - 1;

/// Where the reply to one command goes.
pub(super) struct ReplySlot {
    pub client: Host,
    pub reply: Cell<Option<Reply<Value>>>,
    pub waker: Cell<Option<Waker>>,
}

impl ReplySlot {
    fn fill(&self, reply: Reply<Value>) {
        self.reply.set(Some(reply));
        if let Some(waker) = self.waker.take() {
            waker.wake();
            self.client.set_timer(Duration::ZERO, POLL_TIMER);
        }
    }
}

#[derive(Default)]
struct SessionState {
    /// The node whose process serves the session, while it has one.
    server: Option<Host>,
    queue: VecDeque<(Vec<u8>, Rc<ReplySlot>)>,
    /// The command that the process has received and not answered.
    in_progress: Option<Rc<ReplySlot>>,
}

pub(crate) struct SessionTable {
    sessions: Vec<RefCell<SessionState>>,
    pub(super) last_transaction_id: Cell<u64>,
}

impl SessionTable {
    pub fn new(session_count: u16) -> SessionTable {
        SessionTable {
            sessions: (0..session_count).map(|_| RefCell::default()).collect(),
            last_transaction_id: Cell::new(0),
        }
    }

    fn get(&self, number: u16) -> std::cell::RefMut<'_, SessionState> {
        self.sessions[usize::from(number)].borrow_mut()
    }

    /// Records that a process of `server` now serves session `number`.
    pub fn attach(&self, number: u16, server: &Host) {
        self.get(number).server = Some(server.clone());
    }

    /// Records that the process has stopped, and completes the session's commands.
    pub fn detach(&self, number: u16) {
        let session = std::mem::take(&mut *self.get(number));
        if let Some(slot) = session.in_progress {
            slot.fill(Err(ClientError::Unknown("the process stopped")));
        }
        for (_, slot) in session.queue {
            slot.fill(Err(ClientError::Failed("the process is down")));
        }
    }

    pub(super) fn submit(&self, command: Vec<u8>, slot: Rc<ReplySlot>) {
        let mut session = self.get(slot.client.id().number());
        match &session.server {
            Some(server) => server.set_timer(Duration::ZERO, SESSION_TIMER),
            None => return slot.fill(Err(ClientError::Failed("the process is down"))),
        }
        session.queue.push_back((command, slot));
    }

    /// Returns the length of the next command of session `number`, or `None` if it has none or is
    /// busy. If the command fits in `output`, it is copied there and is then in progress.
    pub fn receive(&self, number: u16, output: &mut [u8]) -> Option<usize> {
        let session = &mut *self.get(number);
        let (command, _) = session
            .queue
            .front()
            .filter(|_| session.in_progress.is_none())?;
        let length = command.len();
        if let Some(output) = output.get_mut(..length) {
            output.copy_from_slice(command);
            session.in_progress = session.queue.pop_front().map(|(_, slot)| slot);
        }
        Some(length)
    }

    pub fn reply(&self, number: u16, reply: Reply<Value>) {
        if let Some(slot) = self.get(number).in_progress.take() {
            slot.fill(reply);
        }
    }
}
