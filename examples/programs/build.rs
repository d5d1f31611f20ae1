//! Generates the gRPC client and server of the tonic example, without `protoc`.

use tonic_build::manual::{Builder, Method, Service};

fn main() {
    let create_method = |name, route_name, input_type| {
        Method::builder()
            .name(name)
            .route_name(route_name)
            .input_type(input_type)
            .output_type("super::Entry")
            .codec_path("tonic_prost::ProstCodec")
    };
    let append = create_method("append", "Append", "super::Entry");
    let read = create_method("read", "Read", "super::ReadRequest").server_streaming();
    let service = Service::builder()
        .package("example")
        .name("Log")
        .method(append.build())
        .method(read.build());
    Builder::new().compile(&[service.build()]);
    println!("cargo::rerun-if-changed=build.rs");
}
