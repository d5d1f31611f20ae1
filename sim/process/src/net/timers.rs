//! The network's timers in one process. They cannot be cancelled, and a crash discards them.

use std::cell::{OnceCell, RefCell};
use std::rc::{Rc, Weak};
use std::time::Duration;

use seedfall_kernel::Host;
use slab::Slab;

use crate::process::{Process, TokenOwner};

type Callback = Box<dyn FnOnce(&Process)>;

struct TimerTable {
    host: Host,
    callbacks: RefCell<Slab<Callback>>,
}

#[derive(Default)]
pub(super) struct Timers(OnceCell<Rc<TimerTable>>);

impl Timers {
    /// Returns a handle on the timers of `process`.
    pub fn get_handle(process: &Process) -> TimerHandle {
        let table = process.network.timers.0.get_or_init(|| {
            Rc::new(TimerTable {
                host: Host::clone(&process.context),
                callbacks: RefCell::default(),
            })
        });
        TimerHandle(Rc::downgrade(table))
    }

    pub fn fire_timer(&self, process: &Process, token: u64) {
        let table = self.0.get().expect("the process has set a timer");
        let callback = table.callbacks.borrow_mut().remove(token as usize);
        callback(process);
    }
}

/// Sets timers in one process. The handler of another node may use it.
pub(super) struct TimerHandle(Weak<TimerTable>);

impl TimerHandle {
    /// Has `callback` called in that process after `delay`, unless the process has ended.
    pub fn set_timer(&self, delay: Duration, callback: impl FnOnce(&Process) + 'static) {
        if let Some(table) = self.0.upgrade() {
            let index = table.callbacks.borrow_mut().insert(Box::new(callback));
            (table.host).set_timer(delay, TokenOwner::Network.encode(index as u64));
        }
    }
}
