//! The transpose: its kernel against a device copy, and the whole stream against the link.

use crate::measure::{self, Rates, compare};
use crate::{Outcome, cublas};
use kernels::transpose::padded::TRANSPOSE_PADDED;
use rayon::prelude::*;
use tiled::internals::{Command, DeviceMemory};
use tiled::{Element, Engine, PinnedMatrix, Route};

/// Compares every cell, and then clears the output for the next contender.
pub fn check<T: Element + PartialEq>(input: &PinnedMatrix<T>, output: &mut PinnedMatrix<T>) -> Outcome {
    const BAND: usize = 64;
    let ((rows, cols), cells) = (input.view().shape(), input.as_slice());
    let right = output.as_mut_slice().par_chunks_mut(BAND * rows).enumerate().all(|(band, turned)| {
        let height = turned.len() / rows;
        let right =
            (0..rows).all(|row| (0..height).all(|i| turned[i * rows + row] == cells[row * cols + band * BAND + i]));
        turned.fill(T::zeroed());
        right
    });
    if right { Ok(()) } else { Err("the transpose is wrong".into()) }
}

pub fn in_device_memory(engine: &Engine) -> Outcome {
    kernel::<f32>(engine)?;
    kernel::<f64>(engine)
}

fn kernel<T: Element + PartialEq>(engine: &Engine) -> Outcome {
    const N: usize = 16_384;
    const REPEATS: usize = 20;
    let (bytes, kernel) = (N * N * size_of::<T>(), &TRANSPOSE_PADDED[size_of::<T>().ilog2() as usize]);
    let (mut input, mut output) = (engine.pinned::<T>(N, N)?, engine.pinned::<T>(N, N)?);
    engine.random(1, input.view_mut())?;
    let memory = DeviceMemory::new(&**engine.device(), 2 * bytes)?;
    let (from, to) = (memory.start(), memory.start().plus(bytes));
    let words = [from.0, N, N, N, to.0, N, N, N].map(|word| word as u64).into();
    let launches = vec![Command::Launch { kernel, grid: [kernel.blocks_to_cover((N, N)), 1], words }; REPEATS];

    let moved = (2 * bytes * REPEATS) as f64 / 1e9;
    // SAFETY: both halves of the allocation hold an N x N matrix, and each call waits for its work.
    let (copy, ours) = unsafe {
        measure::transfer(engine, input.view(), from, Command::Upload)?;
        let copy = Rates::of(moved, 5, || cublas::device_copies(from, to, bytes, REPEATS))?;
        let ours = Rates::of(moved, 5, || measure::time(engine, &launches))?;
        measure::transfer(engine, output.view_mut().view(), to, Command::Download)?;
        (copy, ours)
    };
    check(&input, &mut output)?;
    compare(
        &format!("transpose kernel, {N} x {N} {}", T::DTYPE),
        &ours,
        "a device copy",
        &copy,
        "GB/s read and written",
    );
    Ok(())
}

pub fn from_pinned_memory(engine: &Engine) -> Outcome {
    const SHAPE: (usize, usize) = (32_768, 65_536);
    const BUDGET: usize = 512 << 20;
    let (mut input, mut output) = (engine.pinned::<f32>(SHAPE.0, SHAPE.1)?, engine.pinned::<f32>(SHAPE.1, SHAPE.0)?);
    engine.random(1, input.view_mut())?;
    let (link, gigabytes) = (measure::link(engine, true)?, size_of_val(input.as_slice()) as f64 / 1e9);

    for route in [Route::Copy, Route::ZeroCopy] {
        let engine = Engine::builder().device_memory(BUDGET).route(route).open()?;
        let mut run = || Ok(engine.transpose(input.view(), output.view_mut())?.seconds);
        let ours = Rates::of(gigabytes, 5, &mut run)?;
        let taken = measure::memory_taken(&engine, || run().map(drop))?;
        check(&input, &mut output)?;
        compare(
            &format!("transpose, 8 GiB of pinned f32, {route:?}"),
            &ours,
            "the engines' two-way rate",
            &link,
            "GB/s each way",
        );
        println!("  the driver saw {} MiB taken, of a budget of {} MiB", taken >> 20, BUDGET >> 20);
    }
    Ok(())
}
