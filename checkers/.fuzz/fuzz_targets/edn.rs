//! A comment in front makes any text EDN.
#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| seedfall_fuzz::check(&format!(";\n{text}")));
