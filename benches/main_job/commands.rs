//! Other programs, and a folder for their files.

use crate::Outcome;
use std::{path::Path, process::Command, time::Instant};
use tempfile::TempDir;

/// In `TILED_BENCH_DIR`, or else in memory.
pub fn folder() -> Outcome<TempDir> {
    Ok(tempfile::tempdir_in(std::env::var_os("TILED_BENCH_DIR").unwrap_or("/dev/shm".into()))?)
}

pub fn tiled(folder: &Path, line: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tiled"));
    command.current_dir(folder).args(line.split(' '));
    command
}

/// A script in benches/.
pub fn python(script: &str) -> Command {
    let mut command = Command::new("python3");
    command.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("benches").join(script));
    command
}

/// The seconds that it took, and what it printed.
pub fn output_of(command: &mut Command) -> Outcome<(f64, String)> {
    let (start, output) = (Instant::now(), command.output()?);
    if !output.status.success() {
        return Err(format!("{command:?} failed: {}", String::from_utf8_lossy(&output.stderr)).into());
    }
    Ok((start.elapsed().as_secs_f64(), String::from_utf8(output.stdout)?))
}
