//! Turns Ctrl-C and SIGTERM into a request to stop, so that the results so far are not lost.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use seedfall_harness::Error;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

/// `timeout` and CI runners send one request as several signals, which arrive within this time.
const DEBOUNCE_INTERVAL: Duration = Duration::from_secs(1);

/// Returns a flag that either signal sets. A later signal terminates the process as usual.
#[allow(clippy::disallowed_methods, reason = "signals are outside every run")]
pub fn register_signals() -> Result<Arc<AtomicBool>, Error> {
    let [is_requested, is_forced] = [(); 2].map(|()| Arc::new(AtomicBool::new(false)));
    for signal in [SIGINT, SIGTERM] {
        flag::register_conditional_default(signal, Arc::clone(&is_forced))
            .and_then(|_| flag::register(signal, Arc::clone(&is_requested)))
            .map_err(|cause| Error::new(format!("cannot catch signals: {cause}")))?;
    }
    let watched = Arc::clone(&is_requested);
    thread::spawn(move || {
        loop {
            let was_requested = watched.load(Relaxed);
            thread::sleep(DEBOUNCE_INTERVAL);
            if was_requested {
                return is_forced.store(true, Relaxed);
            }
        }
    });
    Ok(is_requested)
}
