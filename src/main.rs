//! The `samestate` command.

/// Scenarios and traces are many small values, and the system's allocator is slow with those.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    samestate::main_with(&[])
}
