//! Publishes the events of a guest's engine. This code runs in the simulator.

use seedfall_contract::engine::EngineEvent;

use super::ENGINE_REPLACED_FILE;
use crate::call::{Call, CallResult, Errno};
use crate::wire::Wire;

pub(crate) fn publish_event(call: &mut Call) -> CallResult {
    let (process, [address, length, ..]) = (call.process, call.arguments);
    let mut input = call.memory.get_bytes(address, length)?;
    let event = EngineEvent::decode(&mut input).ok_or(Errno(libc::EINVAL))?;
    let count_replacements = || {
        let mut hits = process.run.runtime.list_probe_hits().into_iter();
        hits.find_map(|(name, count)| (name == "file-replaced").then_some(count))
    };
    // Most engines rename a file as they open or close, which shows no flush or compaction.
    let count_at_open = &process.replacement_count_at_engine_open;
    match event {
        EngineEvent::Opened(_) | EngineEvent::QueueOpened => {
            count_at_open.set(count_replacements())
        }
        EngineEvent::Closing
            if count_at_open
                .take()
                .is_some_and(|it| Some(it) < count_replacements()) =>
        {
            process.context.probe(ENGINE_REPLACED_FILE);
        }
        _ => {}
    }
    process.context.observe(event);
    Ok(0)
}
