//! Hopper's product: each of two warpgroups multiplies 64 x 256 cells of the tile, with `wgmma`.
//!
//! No thread loads a factor. The copy unit fills shared memory, and the tensor cores read it there. The threads only
//! start both, one step ahead of the arithmetic, and hold the sums.

use super::STEP_ROWS;
use crate::product::share::Share;
use core::array::from_fn;
use simt::tensor::warpgroup::{self, Sums};
use simt::tensor::{Bf16, F16, Narrow, SharedPipeline, Tf32};
use simt::{Global, GlobalMut, kernel};

const ROWS: usize = 2 * warpgroup::ROWS;
const COLS: usize = 256;

/// `c = aᵀb`, or `c += aᵀb` if `accumulate` is not 0.
#[kernel(block = 2 * warpgroup::THREADS, tile = (ROWS, COLS), arch = Sm90a, barriers = 1, types = [Bf16, F16, Tf32])]
pub fn tensor_warpgroups<F: Narrow>(
    a: Global<u64>,
    b: Global<u64>,
    c: GlobalMut<f32>,
    accumulate: u64,
    pipeline: SharedPipeline<ROWS, COLS, STEP_ROWS, 4>,
) {
    let share = Share::of_lines(a, b, c, (ROWS, COLS), STEP_ROWS);
    let top = warpgroup::index() * warpgroup::ROWS;

    let mut sums = Sums::<{ COLS / 2 }>::zero();
    // A step's products still run while the next step's are started, so its stage stays one step longer.
    pipeline.stream_to_warpgroups::<1>(share.a, share.b, |stage| {
        sums.add::<F, STEP_ROWS>(from_fn(|row| (stage.a(row).skip(top), stage.b(row))));
    });
    share.store_pairs(&sums.wait(), accumulate, |i| warpgroup::cell(top, i));
}
