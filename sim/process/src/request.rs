//! The numbers of the requests that a guest makes to the simulator besides system calls. Linux
//! assigns none of them.

const FIRST: i64 = 0x5eed_0000;

/// The allocation countdown reached zero.
pub(crate) const ALLOCATION: i64 = FIRST;
/// The thread is about to execute an atomic instruction.
pub(crate) const ATOMIC_INSTRUCTION: i64 = FIRST + 1;
/// `pthread_create(start, argument, stack_size, is_detached)`. Returns the thread's index.
pub(crate) const SPAWN_THREAD: i64 = FIRST + 2;
/// `pthread_join(index, result_address)`.
pub(crate) const JOIN_THREAD: i64 = FIRST + 3;
/// `pthread_detach(index)`.
pub(crate) const DETACH_THREAD: i64 = FIRST + 4;
/// `pthread_setname_np(index, name)`.
pub(crate) const NAME_THREAD: i64 = FIRST + 5;
/// `getaddrinfo(host_name)`. Returns the IPv4 address.
pub(crate) const RESOLVE_HOST: i64 = FIRST + 6;
/// The thread received the fatal `(signal, address)`. It cannot continue.
pub(crate) const FATAL_SIGNAL: i64 = FIRST + 7;
/// The thread used the unmodelled import `(index)`. It cannot continue.
pub(crate) const UNMODELLED_IMPORT: i64 = FIRST + 8;
/// The thread ran for the hang timeout without a request. It cannot continue.
pub(crate) const HANG: i64 = FIRST + 9;
/// The thread is in a loop that only another thread can end.
pub(crate) const SPIN: i64 = FIRST + 18;
/// The thread's countdown of `pause` instructions reached zero. Returns the next, or 0 for none.
pub(crate) const PAUSE: i64 = FIRST + 19;

// The following come from `send_request`, as `(input, input_length, output, output_length)`.

/// The thread panicked. The input is the location, a NUL and the message.
pub(crate) const PANIC: i64 = FIRST + 10;
/// An assertion failed. The input is the location, a NUL and its name.
pub(crate) const ASSERTION_FAILED: i64 = FIRST + 11;
/// The input is a probe's name.
pub(crate) const HIT_PROBE: i64 = FIRST + 12;
/// The input is a mutation's name. Returns 1 if it is enabled.
pub(crate) const QUERY_MUTATION: i64 = FIRST + 13;
/// The input is a `buggify` name. Returns 1 to take the unusual path.
pub(crate) const BUGGIFY: i64 = FIRST + 14;
/// The input is an event for the checkers.
pub(crate) const OBSERVE: i64 = FIRST + 32;
/// The output is the range of the numbers of the process's workload sessions.
pub(crate) const LIST_SESSIONS: i64 = FIRST + 15;
/// The input is a session's number. Blocks for its next command, and returns that command's length.
/// The command is consumed only if it fits in the output.
pub(crate) const RECEIVE_COMMAND: i64 = FIRST + 16;
/// The input is a session's number and the reply to its last command.
pub(crate) const SEND_REPLY: i64 = FIRST + 17;
/// The input is an `EngineEvent`.
pub(crate) const PUBLISH_ENGINE_EVENT: i64 = FIRST + 40;

pub(crate) fn is_request(number: i64) -> bool {
    number >= FIRST
}
