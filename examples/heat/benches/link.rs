//! The stencil on 16 GiB in a budget of 1 GiB, beside the two-way rate of PCIe. It needs a GPU and 64 GiB on the host.

#[path = "../../../benches/main_job/measure.rs"]
#[allow(dead_code)]
mod measure;

/// What `measure` reads of the scoreboard's arguments.
mod options {
    pub struct Options {
        pub ours: Option<f64>,
    }

    pub const OPTIONS: Options = Options { ours: None };
}

use measure::{Direction, Rates};
use tiled::{Engine, TileKernel, View, ViewMut};

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

const EDGE: usize = 1 << 16;

fn main() -> Outcome {
    let engine = Engine::builder().device_memory(1 << 30).open()?;
    if engine.is_emulated() {
        println!("skipped, because there is no GPU");
        return Ok(());
    }
    let (mut pinned, mut result) = (engine.pinned::<f32>(EDGE, EDGE)?, engine.pinned::<f32>(EDGE, EDGE)?);
    engine.random(1, pinned.view_mut())?;
    compare(&engine, "pinned", pinned.view(), &mut |old| step(&engine, old, result.view_mut()))?;
    check(pinned.as_slice(), result.as_slice())?;
    drop(result);

    let (mut pageable, mut result) = (vec![0.0f32; EDGE * EDGE], vec![0.0f32; EDGE * EDGE]);
    engine.copy(pinned.view(), ViewMut::new(&mut pageable, EDGE, EDGE)?)?;
    let old = View::new(&pageable, EDGE, EDGE)?;
    compare(&engine, "pageable", old, &mut |old| step(&engine, old, ViewMut::new(&mut result, EDGE, EDGE)?))?;
    check(&pageable, &result)
}

fn step(engine: &Engine, old: View, new: ViewMut) -> Outcome<f64> {
    let stencil = TileKernel::new(heat::DIFFUSE::instance(), simt::include_ptx!()).with_halo(1);
    // SAFETY: each thread writes elements of its own, and every access is guarded.
    Ok(unsafe { engine.for_each_tile(stencil, &[old], new, &[]) }?.seconds)
}

fn compare(engine: &Engine, home: &str, old: View, step: &mut dyn FnMut(View) -> Outcome<f64>) -> Outcome {
    let ours = Rates::of((4 * EDGE * EDGE) as f64 / 1e9, 3, || step(old))?;
    let link = measure::link(engine, Direction::Both)?;
    measure::compare(&format!("stencil, {home}"), &ours, "the engines' two-way rate", &link, "GB/s each way");
    Ok(())
}

/// Both diagonals, which cross every edge between tiles.
fn check(old: &[f32], new: &[f32]) -> Outcome {
    let at = |i: usize, j: usize| if i < EDGE && j < EDGE { old[i * EDGE + j] } else { 0.0 };
    let is_right = |(i, j): (usize, usize)| {
        let around = at(i.wrapping_sub(1), j) + at(i, j.wrapping_sub(1)) + at(i + 1, j) + at(i, j + 1);
        (new[i * EDGE + j] - (0.5 * at(i, j) + 0.125 * around)).abs() < 1e-6
    };
    if (0..EDGE).flat_map(|i| [(i, i), (i, EDGE - 1 - i)]).all(is_right) {
        Ok(())
    } else {
        Err("an element is wrong".into())
    }
}
