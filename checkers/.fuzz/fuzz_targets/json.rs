//! An entry in front makes any text JSON, as lines and inside an array.
#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    let entry = r#"{"process": "nemesis", "type": "info"}"#;
    seedfall_fuzz::check(&format!("{entry}\n{text}"));
    seedfall_fuzz::check(&format!("[{entry},{}]", text.replace('\n', ",")));
});
