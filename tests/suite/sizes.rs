//! Shapes at the limits of a GPU, and memory that stays flat. The emulator runs the same checks on smaller shapes.

use crate::cases::{engine, on_a_gpu_or};
use crate::fixtures::{Sandbox, header, npy};
use procfs::process::Process;
use rayon::prelude::*;
use rustix::thread::{CpuSet, sched_getcpu, sched_setaffinity};
use std::fs;
use std::process::{Child, Stdio};
use tiled::internals::Overrides;
use tiled::{Engine, View, ViewMut};

#[test]
fn a_product_with_more_results_than_32_bits_count() {
    let n = on_a_gpu_or("65,537 x 65,536 results", 65_536, 256);
    let [a, b] = [n + 1, n].map(|length| (0..length).map(|i| (i % 4093 + 1) as f32).collect::<Vec<_>>());
    let mut c = vec![0.0f32; (n + 1) * n];
    let (left, right) = (View::new(&a, n + 1, 1).unwrap(), View::new(&b, 1, n).unwrap());
    engine().matmul(left, right, ViewMut::new(&mut c, n + 1, n).unwrap()).unwrap();
    assert!(c.par_chunks(n).zip(&a).all(|(row, x)| row.iter().zip(&b).all(|(&found, y)| found == x * y)));
}

#[test]
fn rows_longer_than_the_largest_pitch_and_than_the_budget() {
    let (pitch, budget) = on_a_gpu_or("rows of over 2 GiB", (None, 64 << 20), (Some(1 << 16), 32 << 10));
    let builder =
        Engine::builder().device_memory(budget).overrides(Overrides { longest_pitch: pitch, ..Default::default() });
    let engine = builder.open().unwrap();
    let cols = pitch.unwrap_or(engine.device().properties().longest_pitch) / 8 + 3;
    let (mut wide, mut tall) = (engine.pinned::<u64>(2, cols).unwrap(), engine.pinned::<u64>(cols, 2).unwrap());
    wide.as_mut_slice().par_iter_mut().enumerate().for_each(|(i, cell)| *cell = i as u64);

    engine.transpose(wide.view(), tall.view_mut()).unwrap();
    assert!(tall.as_slice().par_iter().enumerate().all(|(i, &cell)| cell as usize == i % 2 * cols + i / 2));
    wide.as_mut_slice().fill(0);
    engine.transpose(tall.view(), wide.view_mut()).unwrap();
    assert!(wide.as_slice().par_iter().enumerate().all(|(i, &cell)| cell as usize == i));
}

/// The emulator has stacks for each core that has run a block, and a short job does not reach all of many cores.
fn on_one_core(start: impl FnOnce() -> Child + Send) -> Child {
    let confined = || {
        let mut core = CpuSet::new();
        core.set(sched_getcpu());
        sched_setaffinity(None, &core).unwrap();
        start()
    };
    std::thread::scope(|scope| scope.spawn(confined).join().unwrap())
}

/// The most that a command held, and the most page tables, in KiB.
fn peak_memory(sandbox: &Sandbox, line: &str) -> [u64; 2] {
    let mut child = on_one_core(|| sandbox.process(line).stdout(Stdio::null()).spawn().unwrap());
    let (process, mut peak) = (Process::new(child.id() as i32).unwrap(), [0, 0]);
    while child.try_wait().unwrap().is_none() {
        let now = process.status().map_or([None; 2], |status| [status.vmhwm, status.vmpte]);
        peak = [0, 1].map(|i| peak[i].max(now[i].unwrap_or(0)));
        std::thread::sleep(std::time::Duration::from_millis(2));
    }
    assert!(child.wait().unwrap().success());
    peak
}

#[test]
fn memory_and_page_tables_do_not_grow_with_the_file() {
    let sandbox = Sandbox::new();
    for job in ["transpose big.npy", "reduce mean big.npy --axis 1"] {
        let [small, large] = [1000, 10_000].map(|rows: u64| {
            let start = npy(1, &header("<f8", "False", &format!("({rows}, 1024)")), &[]);
            fs::write(sandbox.path("big.npy"), &start).unwrap();
            let file = fs::File::options().write(true).open(sandbox.path("big.npy")).unwrap();
            file.set_len(start.len() as u64 + rows * 8192).unwrap();
            fs::remove_file(sandbox.path("out.npy")).ok();
            peak_memory(
                &sandbox,
                &format!("{job} -o out.npy --device emulator --device-memory 2MiB --pinned-memory 1MiB"),
            )
        });
        // The file grows by 72,000 KiB, which a mapping would cover with 140 KiB of page tables.
        assert!(small[1] > 0 && large[0] < small[0] + 8000 && large[1] < small[1] + 100, "{job}: {small:?}, {large:?}");
    }
}
