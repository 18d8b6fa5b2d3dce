//! What `auto` does with no GPU, and with a driver that fails.

use crate::fixtures::{Sandbox, header, npy};
use assert_cmd::Command;
use std::fs;

/// A folder with a `libcuda.so.1` whose GPU does nothing. A GPU machine may have a C compiler and no Rust one.
pub fn fake_driver() -> Sandbox {
    let folder = Sandbox::new();
    fs::write(folder.path("driver.c"), include_str!("fake_driver.c")).unwrap();
    let arguments = ["-shared", "-fPIC", "driver.c", "-o", "libcuda.so.1"];
    Command::new("cc").current_dir(folder.path("")).args(arguments).assert().success();
    folder
}

pub fn on(driver: &Sandbox, sandbox: &Sandbox, line: &str, settings: &[(&str, usize)]) -> Command {
    let mut command = sandbox.command(line);
    command
        .env("LD_LIBRARY_PATH", driver.path(""))
        .env("FAKE_LOG", driver.path("log"))
        .env_remove("TILED_PTX")
        .env_remove("TILED_DEVICE");
    command.envs(settings.iter().map(|(name, value)| (format!("FAKE_{name}"), value.to_string())));
    command
}

#[test]
fn a_driver_or_a_card_that_will_not_do_says_what_was_found_and_what_is_needed() {
    let (driver, sandbox, line) = (fake_driver(), Sandbox::new(), "transpose a.npy -o out.npy");
    for (settings, words) in [
        (&[("FAIL", 0), ("CODE", 34)][..], &["CUDA error 34 ", "stub", "--device emulator"][..]),
        (&[("FAIL", 0), ("CODE", 803)], &["CUDA error 803 ", "restart"]),
        (&[("FAIL", 0), ("CODE", 802)], &["CUDA error 802 ", "Fabric Manager"]),
        (&[("FAIL", 0), ("CODE", 804)], &["CUDA error 804 ", "compat folder"]),
        (&[("FAIL", 0), ("CODE", 999)], &["CUDA error 999 ", "nvidia_uvm"]),
        // Newer than any list of codes.
        (&[("FAIL", 0), ("CODE", 12345)], &["CUDA error 12345 ", "nvidia-smi"]),
        (&[("VERSION", 10020)], &["has CUDA 10.2, and 11.0 is needed", "release 450"]),
        (&[("FREE", 1 << 20)], &["the job needs 4.0 MiB of device memory, and 1.0 MiB is free"]),
    ] {
        sandbox.refuses_command(&mut on(&driver, &sandbox, line, settings), words);
    }
    for (code, advice) in [(2, "500 MiB"), (46, "exclusive mode"), (999, "nvidia_uvm")] {
        let mut no_context = on(&driver, &sandbox, line, &[("CODE", code)]);
        sandbox.refuses_command(no_context.env("FAKE_FAIL_IN", "cuDevicePrimaryCtxRetain"), &["context", advice]);
    }
    let mut too_much = on(&driver, &sandbox, "random 9000x9000 -o out.npy --device-memory 1g", &[("FREE", 5 << 20)]);
    sandbox.refuses_command(&mut too_much, &["the job needs", "and 5.0 MiB is free"]);
    let mut seventh = on(&driver, &sandbox, &format!("{line} --device cuda:7"), &[]);
    sandbox.refuses_command(&mut seventh, &["there is no cuda:7: the last GPU is cuda:0"]);
    fs::write(driver.path("libcuda.so.1"), "not a library").unwrap();
    sandbox.refuses_command(&mut on(&driver, &sandbox, line, &[]), &["does not load"]);
}

/// Gives each error's text.
fn fail_every_call(device: &str) -> Vec<String> {
    let (driver, sandbox) = (fake_driver(), Sandbox::new());
    let line = format!("matmul a.npy a.npy --transpose-b -o out.npy --device {device}");
    let run = |settings: &[_]| on(&driver, &sandbox, &line, settings).env("FAKE_CARDS", "H100,T4").output().unwrap();
    let log = || -> Vec<usize> {
        fs::read_to_string(driver.path("log")).unwrap().split(' ').map(|count| count.parse().unwrap()).collect()
    };
    assert!(run(&[]).status.success());
    let (calls, mut errors) = (log()[0], Vec::new());
    for call in 0..calls {
        fs::write(sandbox.path("out.npy"), "old").unwrap();
        let output = run(&[("FAIL", call)]);
        let (told, stands) =
            (String::from_utf8(output.stderr).unwrap(), fs::read(sandbox.path("out.npy")).unwrap() == b"old");
        match output.status.code() {
            Some(1) => assert!(told.contains("CUDA error 719 (injected)") && stands, "call {call}: {told}"),
            // Pinning was refused; or the threads' timing saved a few waits, and the job ended before this call.
            Some(0) => assert!(told.contains("unpinned memory") || log()[0] <= call, "call {call}: {told}"),
            _ => panic!("call {call}: {told}"),
        }
        assert_eq!(
            (&log()[1..], sandbox.names()),
            (&[0, 0][..], vec!["a.npy".into(), "out.npy".into()]),
            "call {call}"
        );
        errors.extend(stands.then_some(told));
    }
    errors
}

#[test]
fn whichever_driver_call_fails_its_code_is_named_and_nothing_leaks() {
    assert!(fail_every_call("auto").len() > 60);
}

#[test]
fn whichever_driver_call_fails_on_two_cards_the_error_names_one() {
    let errors = fail_every_call("cuda:0,1");
    let [first, second] = ["error: cuda:0: ", "error: cuda:1: "]
        .map(|start| errors.iter().filter(|told| told.starts_with(start)).count());
    assert!(first > 40 && second > 40 && first + second == errors.len(), "{errors:#?}");
}

#[test]
fn the_fake_driver_stops_a_call_that_crosses_contexts() {
    let driver = fake_driver();
    for (misuse, rule) in [
        ("cuStreamSynchronize(stream)", "a handle is the current context's"),
        ("cuMemFree_v2(memory)", "memory is portable or the current context's"),
        ("cuStreamCreate(&stream), cuMemcpyHtoDAsync_v2(0, (Word)pages, 8, stream)", "memory is portable"),
        ("cuCtxSetCurrent(0), cuEventCreate(&stream)", "a context is current"),
    ] {
        let program = format!(
            r#"#include "driver.c"
            int main(void) {{
                Word stream, memory, pages[1];
                cuCtxSetCurrent(1), cuStreamCreate(&stream), cuMemAlloc_v2(&memory, 8), cuMemHostRegister_v2(pages, 8, 0);
                cuCtxSetCurrent(2), {misuse};
            }}"#
        );
        fs::write(driver.path("misuse.c"), program).unwrap();
        Command::new("cc").current_dir(driver.path("")).args(["misuse.c", "-o", "misuse"]).assert().success();
        let output = Command::new(driver.path("misuse")).current_dir(driver.path("")).output().unwrap();
        assert!(!output.status.success() && String::from_utf8(output.stderr).unwrap().contains(rule), "{misuse}");
    }
}

#[test]
fn a_driver_without_a_gpu_means_the_emulator_in_one_line() {
    let (driver, sandbox, line) = (fake_driver(), Sandbox::new(), "transpose a.npy -o out.npy");
    let notice = "note: the NVIDIA driver sees no GPU, so the kernels run on the CPU, in the emulator\n";
    on(&driver, &sandbox, line, &[("FAIL", 0), ("CODE", 100)]).assert().success().stderr(notice);
    on(&driver, &sandbox, &format!("{line} --device emulator"), &[("FAIL", 0)]).assert().success().stderr("");
}

#[test]
fn a_missing_driver_is_recognised_in_any_language() {
    const GERMAN_LOADER: &str = r#"
        #include <stdio.h>
        static char text[256];
        void *dlopen(const char *name) { return snprintf(text, sizeof text, "%s: Datei nicht gefunden", name), NULL; }
        char *dlerror(void) { return text; }"#;
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("loader.c"), GERMAN_LOADER).unwrap();
    let arguments = ["-shared", "-fPIC", "loader.c", "-o", "loader.so"];
    Command::new("cc").current_dir(sandbox.path("")).args(arguments).assert().success();

    let mut command = sandbox.command("transpose a.npy -o out.npy");
    let outcome = command.env_remove("TILED_DEVICE").env("LD_PRELOAD", sandbox.path("loader.so")).assert();

    outcome.success().stderr("note: no NVIDIA driver is installed, so the kernels run on the CPU, in the emulator\n");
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
        command.env("CUDA_VISIBLE_DEVICES", "").env_remove("TILED_DEVICE");
        command
    };
    sandbox.refuses_command(&mut without_gpu(""), &["the emulator would take about", "--device emulator"]);
    without_gpu("--dry-run").assert().success();
}
