//! The `tiled` command.

fn main() -> std::process::ExitCode {
    tiled::internals::run_command(std::env::args_os()).into()
}
