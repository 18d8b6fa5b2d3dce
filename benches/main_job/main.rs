//! The scoreboard: each job beside its ceilings and peers, all measured in this run, on random data, with every result
//! checked. A figure is the median of the later calls, with their range, and then the first call's.
//!
//! `cargo bench --bench main_job -- [NAME]... [--ours[=SECONDS]]` runs the named sections, or all but `devices`, `mma`,
//! `python`, `sources`, `iterative`, `neighbours` and the two that need a folder of their own in `TILED_BENCH_DIR`.
//! Without a GPU, only `emulator` runs.
//!
//! - In `first`, `kernels`, `complex`, `ozaki`, `field`, `devices` and `mma`, a longer name picks some of the jobs:
//!   `kernels:int8`, `field:gram`, `field:gram:f16`. A job that fails is reported, and the rest still run.
//! - `--ours` is for comparing two builds. It leaves out the slow peers and the ceilings, and prints one line a row:
//!   the best of at least two calls, repeated for SECONDS (1 by default).
//! - `TILED_BENCH_COMMAND` is the path of the command `tiled`, for an executable that has been moved since it was
//!   built.

mod accuracy;
#[path = "../common/check.rs"]
mod check;
mod commands;
mod complex;
#[path = "../common/cublas.rs"]
mod cublas;
mod devices;
mod emulator;
mod field;
mod file;
mod first;
mod in_core;
mod iterative;
mod measure;
mod mma;
mod options;
mod ozaki;
mod peers;
mod product;
mod python;
mod random;
mod selection;
mod small;
mod square;
mod streaming;
mod transpose;
mod transposed_file;
mod xt;

use options::OPTIONS;
use selection::Selection;
use std::time::Instant;
use tiled::Engine;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

#[derive(Clone, Copy)]
enum Section {
    /// Runs as one job.
    Whole(fn(&Engine) -> Outcome),
    /// Has jobs that can be named one by one.
    Jobs(fn(&Engine, &mut Selection)),
}

/// Each section, with its name and whether it runs unasked.
const SECTIONS: [(&str, bool, Section); 23] = [
    ("small", true, Section::Whole(small::latency)),
    ("first", true, Section::Jobs(first::against_later_calls)),
    ("kernels", true, Section::Jobs(in_core::against_cublas)),
    ("accuracy", true, Section::Whole(accuracy::against_cublas)),
    ("f32", true, Section::Whole(product::of::<f32>)),
    ("f64", true, Section::Whole(product::of::<f64>)),
    ("tight", true, Section::Whole(product::in_a_tight_budget)),
    ("bf16", true, Section::Whole(product::of_bf16)),
    ("forms", true, Section::Whole(product::odd_and_transposed)),
    ("complex", true, Section::Jobs(complex::against_cublas)),
    ("ozaki", true, Section::Jobs(ozaki::against_cublas)),
    ("transpose", true, Section::Whole(transpose::in_memory)),
    ("streaming", true, Section::Whole(streaming::beside_the_link)),
    ("field", true, Section::Jobs(field::against_their_floors)),
    ("devices", false, Section::Jobs(devices::against_one)),
    ("mma", false, Section::Jobs(mma::against_the_instruction)),
    ("python", false, Section::Whole(python::against_the_library)),
    ("iterative", false, Section::Whole(iterative::against_pytorch)),
    ("neighbours", false, Section::Whole(python::neighbours)),
    ("sources", false, Section::Whole(python::sources)),
    ("file", false, Section::Whole(file::larger_than_the_card)),
    ("transposed-file", false, Section::Whole(transposed_file::against_cp)),
    ("emulator", true, Section::Whole(emulator::rates)),
];

fn main() -> Outcome {
    if OPTIONS.names == [small::BARE_CONTEXT] {
        return small::bare_context();
    }
    let sections = SECTIONS.map(|(name, ..)| name);
    if let Some(unknown) = OPTIONS.names.iter().find(|name| !sections.contains(&selection::section_of(name))) {
        return Err(format!("there is no section {unknown}, only {sections:?}").into());
    }
    let engine = Engine::builder().open()?;
    println!("{} ({})", engine.device_name(), engine.device().properties().arch);
    let mut selection = Selection::new();
    for (name, by_default, section) in SECTIONS {
        if !selection.enters(name, by_default) {
            continue;
        }
        if engine.is_emulated() && name != "emulator" {
            println!("{name}: skipped, because there is no GPU");
            continue;
        }
        let start = Instant::now();
        match section {
            Section::Whole(job) => selection.run(name, || job(&engine)),
            Section::Jobs(jobs) => jobs(&engine, &mut selection),
        }
        println!("(section {name} took {:.1} s)", start.elapsed().as_secs_f64());
    }
    selection.outcome()
}
