//! Messaging for `async` code, and the node that runs such code.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::fmt::Debug;
use std::future::poll_fn;
use std::ops::Deref;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Poll, Waker};
use std::time::Duration;

use super::executor::Executor;
use super::handle::Tasks;
use super::oneshot_table::OneshotTable;
use crate::disk::DiskError;
use crate::host::Host;
use crate::node::{Address, Context, Node};

/// The messaging state of one process.
struct Endpoint<M> {
    cx: Context<M>,
    tasks: Tasks,
    /// The open calls, by port.
    replies: OneshotTable<M>,
    /// The other messages that have arrived.
    inbox: RefCell<VecDeque<(Address, M)>>,
    inbox_wakers: RefCell<Vec<Waker>>,
}

/// A [`Tasks`] handle that can also send and receive messages of type `M`. Cloning is cheap.
pub struct Io<M>(Rc<Endpoint<M>>);

impl<M: Clone + Debug> Io<M> {
    /// Returns the handle of the [`AsyncNode`] whose code is running.
    ///
    /// # Panics
    ///
    /// If the running code is not that of an `AsyncNode` or a client with messages of type `M`.
    #[track_caller]
    pub fn current() -> Io<M>
    where
        M: 'static,
    {
        let endpoint = Host::current().find_process_local();
        Io(endpoint.expect("Io::current was called outside an AsyncNode of this message type"))
    }

    /// Sends `message` without waiting for a reply.
    pub fn send(&self, to: impl Into<Address>, message: M) {
        self.0.cx.send(to, message);
    }

    /// Sends `request` and returns the first message sent back to its address, or `None` after
    /// `timeout`. After a timeout, the receiver may or may not have handled the request.
    pub async fn call(&self, to: impl Into<Address>, request: M, timeout: Duration) -> Option<M> {
        let port = self.allocate_port();
        self.0.cx.send_from_port(port, to.into(), request);
        let executor = &self.0.tasks.0;
        let mut reply = self.0.replies.receive(port.into(), &executor.run_queue);
        let mut sleep = executor.create_sleep(timeout);
        poll_fn(move |cx| sleep.poll_as_timeout(Pin::new(&mut reply), cx)).await
    }

    /// Waits for the next message that is not the reply to a call.
    pub async fn receive(&self) -> (Address, M) {
        poll_fn(|cx| match self.0.inbox.borrow_mut().pop_front() {
            Some(received) => Poll::Ready(received),
            None => {
                let mut wakers = self.0.inbox_wakers.borrow_mut();
                if !wakers.iter().any(|waker| waker.will_wake(cx.waker())) {
                    wakers.push(cx.waker().clone());
                }
                Poll::Pending
            }
        })
        .await
    }

    fn allocate_port(&self) -> u32 {
        let mut machine = self.borrow_machine_mut();
        machine.last_port += 1;
        machine.last_port
    }
}

impl<M> Clone for Io<M> {
    fn clone(&self) -> Self {
        Io(Rc::clone(&self.0))
    }
}

impl<M> Deref for Io<M> {
    type Target = Tasks;

    #[inline]
    fn deref(&self) -> &Tasks {
        &self.0.tasks
    }
}

/// A node that runs `async` code. A crash drops its tasks at their current `.await`.
pub struct AsyncNode<M> {
    io: Io<M>,
    signal_handler: Option<Box<dyn Fn()>>,
}

impl<M: Clone + Debug + 'static> AsyncNode<M> {
    /// Starts a process that runs `main`. Return the result from [`System::boot`](crate::System::boot).
    pub fn boot<F>(cx: &Context<M>, main: impl FnOnce(Io<M>) -> F) -> Box<dyn Node<M>>
    where
        F: Future<Output = ()> + 'static,
    {
        let node = AsyncNode::new(cx);
        node.io.spawn(main(node.io.clone()));
        node.executor().run_until_idle();
        Box::new(node)
    }

    /// Starts a process that calls `initialize` now, and the function that `initialize` returns on
    /// each [signal](Node::on_signal). Both may spawn tasks.
    pub fn boot_with_signal_handler<F: Fn() + 'static>(
        cx: &Context<M>,
        initialize: impl FnOnce(Io<M>) -> F,
    ) -> Box<dyn Node<M>> {
        let mut node = AsyncNode::new(cx);
        node.signal_handler = Some(Box::new(initialize(node.io.clone())));
        node.executor().run_until_idle();
        Box::new(node)
    }

    fn new(cx: &Context<M>) -> Self {
        let executor = Rc::new(Executor::new(cx.host.clone()));
        cx.register_process_local(&executor);
        let endpoint = Rc::new(Endpoint {
            cx: cx.clone(),
            tasks: Tasks(executor),
            replies: OneshotTable::new(),
            inbox: RefCell::default(),
            inbox_wakers: RefCell::default(),
        });
        cx.register_process_local(&endpoint);
        AsyncNode {
            io: Io(endpoint),
            signal_handler: None,
        }
    }
}

impl<M> AsyncNode<M> {
    fn executor(&self) -> &Executor {
        &self.io.0.tasks.0
    }
}

impl<M> Node<M> for AsyncNode<M> {
    fn on_message(&mut self, _: &Context<M>, from: Address, message: M) {
        let endpoint = &self.io.0;
        endpoint.inbox.borrow_mut().push_back((from, message));
        endpoint
            .inbox_wakers
            .borrow_mut()
            .drain(..)
            .for_each(Waker::wake);
        self.executor().run_until_idle();
    }

    fn on_reply(&mut self, port: u32, message: M) {
        self.io
            .0
            .replies
            .send(port.into(), message, &self.executor().run_queue);
        self.executor().run_until_idle();
    }

    fn on_timer(&mut self, _: &Context<M>, token: u64) {
        self.executor().handle_timer(token);
        self.executor().run_until_idle();
    }

    fn on_executor_synced(&mut self, token: u64, result: Result<(), DiskError>) {
        self.executor().handle_sync_result(token, result);
        self.executor().run_until_idle();
    }

    fn on_signal(&mut self, _: &Context<M>) {
        if let Some(handler) = &self.signal_handler {
            handler();
            self.executor().run_until_idle();
        }
    }
}

impl<M> Drop for AsyncNode<M> {
    fn drop(&mut self) {
        self.signal_handler = None;
        self.executor().drop_tasks();
    }
}
