//! Catches panics inside a run, and keeps them off standard error.

use std::cell::RefCell;
use std::fmt;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

/// The message and source location of a panic.
#[derive(Clone, Debug, Default)]
pub(super) struct CaughtPanic {
    pub message: String,
    /// `file:line:column`, if the panic hook ran.
    pub location: Option<String>,
}

impl fmt::Display for CaughtPanic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.location {
            Some(location) => write!(f, "{} ({location})", self.message),
            None => f.write_str(&self.message),
        }
    }
}

enum HookState {
    /// The thread is outside [`catch_panic`], so panics go to the previous hook.
    Inactive,
    /// The thread is inside it, with its first panic so far.
    Catching(Option<CaughtPanic>),
}

thread_local! {
    static HOOK_STATE: RefCell<HookState> = const { RefCell::new(HookState::Inactive) };
}

/// Installs the harness's panic hook, unless it has been installed. Call it before a fork whose
/// child runs plans, because another thread may hold the hook's lock at the fork.
pub fn install_panic_hook() {
    static INSTALL_HOOK: Once = Once::new();
    INSTALL_HOOK.call_once(install_hook);
}

/// Runs `action`, and returns its first panic if it unwinds.
pub(super) fn catch_panic<T>(action: impl FnOnce() -> T) -> Result<T, CaughtPanic> {
    install_panic_hook();
    let outer_state = HOOK_STATE.replace(HookState::Catching(None));
    let result = panic::catch_unwind(AssertUnwindSafe(action));
    let state = HOOK_STATE.replace(outer_state);
    result.map_err(|_| match state {
        HookState::Catching(Some(panic)) => panic,
        _ => CaughtPanic::default(),
    })
}

fn install_hook() {
    let previous_hook = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        HOOK_STATE.with_borrow_mut(|state| match state {
            HookState::Inactive => previous_hook(info),
            HookState::Catching(first_panic) => {
                first_panic.get_or_insert_with(|| CaughtPanic {
                    message: info
                        .payload_as_str()
                        .unwrap_or("a panic with no message")
                        .to_owned(),
                    location: info.location().map(ToString::to_string),
                });
            }
        });
    }));
}
