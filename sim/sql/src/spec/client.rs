//! The connections on which permutations run: to the model, or to a real server.

use std::time::Duration;

use super::block::Block;
use super::connections::Connections;
use super::error::SpecResult;
use super::remote::RemotePool;
use crate::Response;

/// Numbered connections to one database.
pub trait Client {
    /// Sends `block` on an idle connection.
    fn send(&mut self, index: usize, block: &Block) -> SpecResult<()>;

    /// Returns `true` once the connection has a response, or `false` if it waits for a lock after
    /// `timeout`.
    fn wait(&mut self, index: usize, timeout: Duration) -> SpecResult<bool>;

    /// Returns the connection's response. Taking it leaves the connection idle.
    fn get_response(&mut self, index: usize) -> &mut Option<Response>;

    /// Cancels the statement in which the connection waits.
    fn cancel(&mut self, index: usize) -> SpecResult<()>;

    /// Takes the notices of a statement that has not finished.
    fn take_early_notices(&mut self, _index: usize) -> Vec<(usize, String)> {
        Vec::new()
    }

    /// Takes the sending connection, the channel and the payload of each NOTIFY received.
    fn take_notifications(&mut self, _index: usize) -> Vec<(Option<usize>, String, String)> {
        Vec::new()
    }

    /// Called after each permutation's teardown.
    fn end_permutation(&mut self) {}
}

impl Client for Connections {
    fn send(&mut self, index: usize, block: &Block) -> SpecResult<()> {
        Connections::send(self, index, &block.prepare()?);
        Ok(())
    }

    fn wait(&mut self, index: usize, timeout: Duration) -> SpecResult<bool> {
        Ok(Connections::wait(self, index, timeout))
    }

    fn get_response(&mut self, index: usize) -> &mut Option<Response> {
        self.response(index)
    }

    fn cancel(&mut self, index: usize) -> SpecResult<()> {
        Connections::cancel(self, index);
        Ok(())
    }

    fn end_permutation(&mut self) {
        self.forget_dropped();
    }
}

impl Client for RemotePool<'_> {
    fn send(&mut self, index: usize, block: &Block) -> SpecResult<()> {
        RemotePool::send(self, index, block)
    }

    fn wait(&mut self, index: usize, timeout: Duration) -> SpecResult<bool> {
        RemotePool::wait(self, index, timeout)
    }

    fn get_response(&mut self, index: usize) -> &mut Option<Response> {
        &mut self.connections[index].response
    }

    fn cancel(&mut self, index: usize) -> SpecResult<()> {
        RemotePool::cancel(self, index)
    }

    fn take_early_notices(&mut self, index: usize) -> Vec<(usize, String)> {
        let partial = self.connections[index].partial.as_mut();
        partial.map_or(Vec::new(), |it| std::mem::take(&mut it.notices))
    }

    fn take_notifications(&mut self, index: usize) -> Vec<(Option<usize>, String, String)> {
        let notifications = std::mem::take(&mut self.connections[index].notifications);
        let find_sender = |id| self.connections.iter().position(|it| it.process_id == id);
        (notifications.into_iter())
            .map(|(process_id, channel, payload)| (find_sender(process_id), channel, payload))
            .collect()
    }
}
