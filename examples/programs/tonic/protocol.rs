//! The messages of the `Log` service, and the code that `build.rs` generates for it.

#[derive(Clone, Copy, PartialEq, prost::Message)]
pub struct Entry {
    #[prost(uint64, tag = "1")]
    pub value: u64,
}

#[derive(Clone, Copy, PartialEq, prost::Message)]
pub struct ReadRequest {}

include!(concat!(env!("OUT_DIR"), "/example.Log.rs"));
