//! A line in front makes any text a log.
#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| seedfall_fuzz::check(&format!(
    ":nemesis :info :start nil\n{text}"
)));
