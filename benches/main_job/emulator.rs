//! How fast the emulator is, with all its checks on. These are a CPU's figures.

use crate::{Outcome, measure::Rates, transpose};
use tiled::{DeviceChoice, Element, Engine};

pub fn rates(_: &Engine) -> Outcome {
    const N: usize = 4096;
    let engine = Engine::builder().device(DeviceChoice::Emulator).verify(true).open()?;
    let (mut input, mut output) = (engine.pinned::<f32>(N, N)?, engine.pinned::<f32>(N, N)?);
    engine.random(1, input.view_mut())?;
    let moved =
        Rates::of((4 * N * N) as f64 / 1e6, 3, || Ok(engine.transpose(input.view(), output.view_mut())?.seconds))?;
    transpose::check(&input, &mut output)?;

    println!("the emulator, on {} CPU threads:", simt::launch::emulator_threads());
    println!("  transpose, {N} x {N} f32: {moved} MB/s");
    product::<f32>(&engine)?;
    product::<f64>(&engine)
}

fn product<T: Element>(engine: &Engine) -> Outcome {
    const N: usize = 768;
    let (mut a, mut c) = (engine.pinned::<T>(N, N)?, engine.pinned::<T>(N, N)?);
    engine.random(1, a.view_mut())?;
    let rate =
        Rates::of(2.0 * (N as f64).powi(3) / 1e9, 3, || Ok(engine.matmul(a.view(), a.view(), c.view_mut())?.seconds))?;
    println!("  product, n = {N}, {}: {rate} GFLOP/s", T::DTYPE);
    Ok(())
}
