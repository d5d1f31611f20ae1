//! The `seedfall` command, on the built-in systems.

fn main() -> std::process::ExitCode {
    seedfall::cli::main(seedfall::builtin::registry())
}
