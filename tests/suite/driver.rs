//! What `auto` does with no GPU, and with a driver that fails.

use crate::fixtures::{Sandbox, header, npy};
use assert_cmd::Command;
use std::fs;

/// The command, with a `libcuda.so.1` first on its path whose `cuInit` returns this code.
#[cfg(target_os = "linux")]
fn with_driver(sandbox: &Sandbox, code: u32, line: &str) -> Command {
    // A GPU machine may have a C compiler and no Rust one.
    fs::write(sandbox.path("driver.c"), format!("int cuInit(unsigned flags) {{ return {code}; }}")).unwrap();
    let mut compiler = Command::new("cc");
    compiler
        .current_dir(sandbox.path(""))
        .args(["-shared", "-fPIC", "driver.c", "-o", "libcuda.so.1"])
        .assert()
        .success();
    let mut command = sandbox.command(line);
    command.env("LD_LIBRARY_PATH", sandbox.path(""));
    command
}

#[test]
#[cfg(target_os = "linux")]
fn a_driver_that_fails_is_an_error_with_its_own_code() {
    let sandbox = Sandbox::new();
    // 34 is a stub library, 803 a driver mismatch, and 12345 newer than any list of codes.
    for code in [34, 803, 12345] {
        let mut command = with_driver(&sandbox, code, "transpose a.npy -o out.npy");
        sandbox.refuses_command(&mut command, &[&format!("CUDA error {code} "), "--device emulator"]);
    }
    let mut command = with_driver(&sandbox, 0, "transpose a.npy -o out.npy");
    fs::write(sandbox.path("libcuda.so.1"), "not a library").unwrap();
    sandbox.refuses_command(&mut command, &["does not load"]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_driver_without_a_gpu_means_the_emulator_in_one_line() {
    let sandbox = Sandbox::new();
    let notice = "note: the NVIDIA driver sees no GPU, so the kernels run on the CPU, in the emulator\n";
    with_driver(&sandbox, 100, "transpose a.npy -o out.npy").assert().success().stderr(notice);
    with_driver(&sandbox, 999, "transpose a.npy -o out.npy --device emulator").assert().success().stderr("");
}

#[test]
fn a_gpu_that_is_not_there_is_an_error() {
    Sandbox::new().refuses("transpose a.npy -o out.npy --device cuda:99", &["cuda:99"]);
}

#[test]
fn auto_refuses_a_job_that_the_emulator_would_take_long_over() {
    let sandbox = Sandbox::new();
    let start = npy(1, &header("<f4", "False", "(2000, 1000000)"), &[]);
    fs::write(sandbox.path("deep.npy"), &start).unwrap();
    fs::File::options()
        .write(true)
        .open(sandbox.path("deep.npy"))
        .unwrap()
        .set_len(start.len() as u64 + 8_000_000_000)
        .unwrap();
    let without_gpu = |rest: &str| {
        let mut command = sandbox.command(&format!("matmul deep.npy deep.npy --transpose-b -o out.npy {rest}"));
        command.env("CUDA_VISIBLE_DEVICES", "");
        command
    };
    sandbox.refuses_command(&mut without_gpu(""), &["the emulator would take about", "--device emulator"]);
    without_gpu("--dry-run").assert().success();
}
