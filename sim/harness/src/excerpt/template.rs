//! Classifies events, so that their frequency and their repetition can be measured.

use seedfall_kernel::trace::{TraceEvent, TraceEventKind};

/// Only this many characters of an event's text distinguish its template.
const MAX_TEMPLATE_LENGTH: usize = 72;

/// Returns the text that `event` shares with the events of the same code path: the name of an
/// observation's type, and otherwise the start of the text with `#` for each number.
pub fn get_template(event: &TraceEvent) -> String {
    use TraceEventKind::*;
    match &event.kind {
        Observed(text) => get_type_name(text).to_owned(),
        MessageSent { message, .. } | MessageReceived { message, .. } => mask_numbers(message),
        OperationInvoked { request, .. } => format!("begins {}", request.function),
        FaultInjected { kind_name, .. } => (*kind_name).to_owned(),
        ChoiceOverridden(choice) => format!("{:?} choice", choice.kind),
        ProbeHit(name) => format!("hits {name}"),
        kind => mask_numbers(&kind.to_string()),
    }
}

/// Returns the identifier with which the `Debug` text of an observation begins.
pub fn get_type_name(text: &str) -> &str {
    text.split([' ', '(', '{']).next().unwrap_or(text)
}

/// Returns the start of `text`, with `#` for each number.
pub fn mask_numbers(text: &str) -> String {
    let mut masked = String::new();
    for character in text.chars() {
        match character.is_ascii_digit() {
            _ if masked.len() >= MAX_TEMPLATE_LENGTH => break,
            true if masked.ends_with('#') => {}
            true => masked.push('#'),
            false => masked.push(character),
        }
    }
    masked
}
