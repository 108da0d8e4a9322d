//! The `spraynet` command, with this crate's policies.

mod policy;
mod registry;

fn main() -> std::process::ExitCode {
    spraynet::main(registry::all())
}
