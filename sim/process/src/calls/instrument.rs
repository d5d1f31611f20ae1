//! The requests of `seedfall-instrument`, of `observe`, and of workload sessions.

use seedfall_contract::Stage;

use crate::call::{Call, CallError, CallResult, Errno};
use crate::scheduler::WaitReason;
use crate::wire::Wire;
use crate::{events, net, request};

/// The time that a probe takes, so that a fault that it triggers precedes the next instruction.
const PROBE_LATENCY: std::time::Duration = std::time::Duration::from_micros(1);

pub(super) fn handle_call(call: &mut Call) -> Option<CallResult> {
    Some(match call.number {
        request::HIT_PROBE | request::QUERY_MUTATION | request::BUGGIFY => handle_named(call),
        request::OBSERVE => observe_event(call),
        request::LIST_SESSIONS => {
            let range = (call.process.sessions.start, call.process.sessions.end);
            call.memory
                .write_bytes(call.arguments[2], &range.to_bytes())
                .map(|()| 0)
        }
        request::RECEIVE_COMMAND => receive_command(call),
        request::SEND_REPLY => send_reply(call),
        request::PUBLISH_ENGINE_EVENT => crate::engine::events::publish_event(call),
        request::RESOLVE_HOST => call.memory.get_string(call.arguments[0]).and_then(|name| {
            let address = net::resolve_host(call.process, &String::from_utf8_lossy(name));
            address
                .map(|it| it.to_bits() as usize)
                .ok_or(Errno(libc::ENOENT))
        }),
        _ => return None,
    })
}

fn handle_named(call: &mut Call) -> CallResult {
    let (process, host, run) = (call.process, &call.process.context, &call.process.run);
    let name = call
        .memory
        .get_bytes(call.arguments[0], call.arguments[1])?;
    let find = |noun: &str, declared: &mut dyn Iterator<Item = &'static str>| {
        Iterator::find(&mut &mut *declared, |it| it.as_bytes() == name).ok_or_else(|| {
            let name = String::from_utf8_lossy(name);
            let problem =
                format_args!("uses the {noun} `{name}`, which `Cluster::{noun}` has not declared");
            process.fail(process.diagnose(None, problem));
            CallError::Terminated
        })
    };
    match call.number {
        request::HIT_PROBE => {
            host.probe(find(
                "probe",
                &mut run.cluster.probes.iter().map(|it| it.name),
            )?);
            call.add_latency(PROBE_LATENCY);
            Ok(0)
        }
        request::QUERY_MUTATION => {
            let name = find(
                "mutation",
                &mut run.cluster.mutations.iter().map(|it| it.name),
            )?;
            Ok(host.mutated(name).into())
        }
        _ => {
            let is_taken = run.driver.get_stage() == Stage::Faults
                && host.random_below(4) == 0
                && run.derive_number(&name).is_multiple_of(2);
            if is_taken {
                host.log(format_args!(
                    "takes the buggify path {}",
                    String::from_utf8_lossy(name)
                ));
            }
            Ok(is_taken.into())
        }
    }
}

fn observe_event(call: &mut Call) -> CallResult {
    let input = (call.memory).get_bytes(call.arguments[0], call.arguments[1])?;
    events::publish_event(&call.process.context, input).ok_or(Errno(libc::EINVAL))?;
    Ok(0)
}

fn receive_command(call: &mut Call) -> CallResult {
    let (process, [input, _, output, output_length, ..]) = (call.process, call.arguments);
    let number = call.memory.read::<u16>(input)?;
    process
        .thread_sessions
        .borrow_mut()
        .insert(call.thread, number);
    let output = call.memory.get_bytes_mut(output, output_length)?;
    let length = process.run.sessions.receive(number, output);
    let reason = WaitReason::Call("its workload session");
    length.ok_or_else(|| call.block_on(&process.session_waiters, reason))
}

fn send_reply(call: &mut Call) -> CallResult {
    let mut input = call
        .memory
        .get_bytes(call.arguments[0], call.arguments[1])?;
    let (number, reply) = Wire::decode(&mut input).ok_or(Errno(libc::EINVAL))?;
    call.process.run.sessions.reply(number, reply);
    call.process.wake_all(&call.process.session_waiters);
    Ok(0)
}
