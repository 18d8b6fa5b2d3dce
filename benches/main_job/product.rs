//! The streamed product against cuBLAS with everything in device memory.

use crate::measure::{self, Rates, compare};
use crate::{Outcome, cublas::Cublas};
use rayon::prelude::*;
use tiled::internals::{Command, DeviceMemory};
use tiled::{Element, Engine};

const N: usize = 32_768;

pub fn from_pinned_memory(engine: &Engine) -> Outcome {
    product::<f64>(engine, f64::EPSILON)?;
    product::<f32>(engine, f32::EPSILON.into())
}

fn product<T: Element + From<f32> + Into<f64>>(engine: &Engine, epsilon: f64) -> Outcome {
    let [a, b, ours, theirs] = [(); 4].map(|()| engine.pinned::<T>(N, N));
    let (mut a, mut b, mut ours, mut theirs) = (a?, b?, ours?, theirs?);
    engine.random(1, a.view_mut())?;
    engine.random(2, b.view_mut())?;
    let (bytes, teraflops) = (N * N * size_of::<T>(), 2.0 * (N as f64).powi(3) / 1e12);

    let (memory, cublas) = (DeviceMemory::new(&**engine.device(), 3 * bytes)?, Cublas::new()?);
    let matrices = [0, 1, 2].map(|i| memory.start().plus(i * bytes));
    // SAFETY: each third of the allocation holds an N x N matrix, and each call waits for its work.
    let in_core = unsafe {
        measure::transfer(engine, a.view(), matrices[0], Command::Upload)?;
        measure::transfer(engine, b.view(), matrices[1], Command::Upload)?;
        let in_core = Rates::of(teraflops, 3, || cublas.product::<T>(matrices, N))?;
        measure::transfer(engine, theirs.view_mut().view(), matrices[2], Command::Download)?;
        in_core
    };
    drop((memory, cublas));

    let budget = 3 * bytes / 4;
    let (streaming, mut reports) = (Engine::builder().device_memory(budget).open()?, Vec::new());
    let mut run = || {
        reports.push(streaming.matmul(a.view(), b.view(), ours.view_mut())?);
        Ok(reports[reports.len() - 1].seconds)
    };
    let streamed = Rates::of(teraflops, 3, &mut run)?;
    let taken = measure::memory_taken(engine, || run().map(drop))?;

    // Entries are about sqrt(N) in size, and N roundings at random add up to about sqrt(N) of them.
    let allowed = 8.0 * N as f64 * epsilon;
    let pairs = ours.as_slice().par_iter().zip(theirs.as_slice());
    if !pairs.into_par_iter().all(|(&x, &y)| (x.into() - y.into()).abs() <= allowed) {
        return Err("the product differs from cuBLAS's".into());
    }
    compare(&format!("product, n = {N}, pinned {}", T::DTYPE), &streamed, "cuBLAS in core", &in_core, "TFLOP/s");
    let busy =
        Rates::new(reports[1..4].iter().map(|report| 100.0 * report.busy_seconds.compute / report.seconds).collect());
    println!("  the compute stream is busy for {busy} percent of the call\n  {}", reports[1].plan);
    println!("  the driver saw {} MiB taken, of a budget of {} MiB", taken >> 20, budget >> 20);
    Ok(())
}
