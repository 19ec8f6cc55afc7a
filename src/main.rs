//! The `samestate` command.

fn main() -> std::process::ExitCode {
    samestate::main()
}
