//! Each warp multiplies its own 64 x 32 corner of the tile, with `mma.sync`.
//!
//! It holds 4 x 4 fragments of sums. For each row of lines it loads 4 fragments of each factor, and each of those then
//! serves 4 products.

use super::STEP_ROWS;
use crate::product::share::Share;
use core::array::from_fn;
use simt::tensor::warp::{self, Left, Right};
use simt::tensor::{Bf16, F16, Factor, SharedPipeline, Tf32};
use simt::walk::THREADS;
use simt::{Element, Float, Global, GlobalMut, kernel, mma, thread, warp::WARP_SIZE};

pub(super) const EDGE: usize = 128;

/// A warp's fragments of sums, each way.
pub(super) const FRAGMENTS: usize = 4;

pub(super) type WarpSums<T> = [[[T; 4]; FRAGMENTS]; FRAGMENTS];

/// `c = aᵀb`, or `c += aᵀb` if `accumulate` is not 0.
///
/// More stages ride out a slow copy, but need more shared memory than some chips have.
#[kernel(
    block = THREADS,
    tile = (EDGE, EDGE),
    arch = Sm80,
    barriers = 1,
    types = [(f64, 6), (f64, 3), (Bf16, 3), (F16, 3), (Tf32, 3)],
)]
pub fn tensor_warps<F: Factor, const STAGES: usize>(
    a: Global<u64>,
    b: Global<u64>,
    c: GlobalMut<<F as Factor>::Sum>,
    accumulate: u64,
    pipeline: SharedPipeline<EDGE, EDGE, STEP_ROWS, STAGES>,
) {
    let share = Share::of_lines(a, b, c, (EDGE, EDGE), STEP_ROWS);
    let (top, left) = warp_corner();

    let mut sums: WarpSums<F::Sum> = [[[Element::ZERO; 4]; FRAGMENTS]; FRAGMENTS];
    pipeline.stream::<0>(share.a, share.b, |stage| {
        for row in 0..STEP_ROWS {
            let of_b: [Right; FRAGMENTS] = from_fn(|j| Right::load(stage.b(row).skip(left + j * warp::COLS)));
            for i in 0..FRAGMENTS {
                let of_a = Left::load(stage.a(row).skip(top + i * warp::ROWS));
                // Back and forth, so that each product shares a factor with the one before.
                for turn in 0..FRAGMENTS {
                    let j = if i % 2 == 0 { turn } else { FRAGMENTS - 1 - turn };
                    warp::add_product::<F>(&mut sums[i][j], of_a, of_b[j]);
                }
            }
        }
    });
    store_sums(&share, sums, accumulate);
}

/// The first of this warp's cells in the block's tile.
#[inline(always)]
pub(super) fn warp_corner() -> (usize, usize) {
    let number = thread::thread_idx_x() as usize / WARP_SIZE;
    (number % 2 * FRAGMENTS * warp::ROWS, number / 2 * FRAGMENTS * warp::COLS)
}

#[inline(always)]
pub(super) fn store_sums<T: Float>(share: &Share<T, u64>, sums: WarpSums<T>, accumulate: u64) {
    let (top, left) = warp_corner();
    share.store_pairs(sums.as_flattened().as_flattened(), accumulate, |n| {
        let (i, j, (row, col)) = (n / 4 / FRAGMENTS, n / 4 % FRAGMENTS, mma::Sums::cells()[n % 4]);
        (top + i * warp::ROWS + row, left + j * warp::COLS + col)
    });
}
