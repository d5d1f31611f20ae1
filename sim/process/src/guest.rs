//! Code that runs inside a guest: the wrappers of a node's main function.
//!
//! The statics that it sets are the guest's own copies.

use std::panic::{self, Location};

use seedfall_instrument::{SIMULATOR, Simulator};

use crate::request;
use crate::sys::{register_exit_handler, send_request};
use crate::workload::{Session, Sessions};

struct HostSimulator;

impl Simulator for HostSimulator {
    fn hit_probe(&self, name: &str) {
        send_request(request::HIT_PROBE, name.as_bytes(), &mut []);
    }

    fn is_mutation_enabled(&self, name: &str) -> bool {
        send_request(request::QUERY_MUTATION, name.as_bytes(), &mut []) == 1
    }

    fn buggify(&self, name: &str) -> bool {
        send_request(request::BUGGIFY, name.as_bytes(), &mut []) == 1
    }

    fn fail_assertion(&self, name: &str, location: &Location<'_>) {
        let input = format!("{location}\0{name}");
        send_request(request::ASSERTION_FAILED, input.as_bytes(), &mut []);
    }
}

/// A program's own panic hook replaces the one below, and may exit before unwinding begins.
extern "C" fn report_exit_during_panic() {
    if std::thread::panicking() {
        let input = b"location unknown\0its own panic hook exited the process";
        send_request(request::PANIC, input, &mut []);
    }
}

fn run_process(main: impl FnOnce()) {
    register_exit_handler(report_exit_during_panic);
    SIMULATOR.get_or_init(|| &HostSimulator);
    panic::set_hook(Box::new(|info| {
        let location = info.location().map(ToString::to_string).unwrap_or_default();
        let message = info.payload_as_str().unwrap_or("a panic with no message");
        let input = format!("{location}\0{message}");
        send_request(request::PANIC, input.as_bytes(), &mut []);
    }));
    main();
    // This flushes standard output, as the end of a real `main` does.
    std::process::exit(0)
}

pub(crate) fn run_plain(main: fn()) {
    run_process(main);
}

pub(crate) fn run_workload_client(main: fn(Session)) {
    run_process(|| Sessions::open().into_iter().for_each(main));
}

pub(crate) fn run_embedded(main: fn(Sessions)) {
    run_process(|| main(Sessions::open()));
}
