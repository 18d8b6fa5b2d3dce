//! The f32 product with `mma.sync`, from [three parts](super::parts) of each factor.
//!
//! The fragments are those of [`warps`](super::warps). Each is loaded three times over, and multiplied six times.

use super::parts::{self, PARTS, PRODUCTS};
use super::unsplit;
use super::warps::{EDGE, FRAGMENTS, WarpSums, store_sums, warp_corner};
use crate::product::share::Share;
use core::array::from_fn;
use simt::tensor::warp::{self, Left, Right};
use simt::tensor::{Bf16, SharedPipeline};
use simt::walk::THREADS;
use simt::{Global, GlobalMut, Shared, kernel, thread};

/// `c = aᵀb`, or `c += aᵀb` if `accumulate` is not 0.
#[kernel(block = THREADS, tile = (EDGE, EDGE), arch = Sm80, barriers = 4)]
pub fn split_warps(
    a: Global<u64>,
    b: Global<u64>,
    c: GlobalMut<f32>,
    accumulate: u64,
    pipeline: SharedPipeline<EDGE, EDGE, PARTS, 3>,
    a_tile: Shared<f32, { unsplit::DEPTH }, EDGE>,
    b_tile: Shared<f32, { unsplit::DEPTH }, EDGE>,
) {
    let share = Share::of_lines(a, b, c, (EDGE, EDGE), PARTS);
    let (top, left) = warp_corner();

    let mut totals: WarpSums<f32> = [[[0.0; 4]; FRAGMENTS]; FRAGMENTS];
    pipeline.stream::<0>(share.a, share.b, |stage| {
        let of_b: [[Right; PARTS]; FRAGMENTS] =
            from_fn(|j| from_fn(|part| Right::load(stage.b(part).skip(left + j * warp::COLS))));
        for i in 0..FRAGMENTS {
            let of_a: [Left; PARTS] = from_fn(|part| Left::load(stage.a(part).skip(top + i * warp::ROWS)));
            for j in 0..FRAGMENTS {
                let mut sums = [0.0; 4];
                for product in 0..PRODUCTS.len() {
                    let (a_part, b_part) = PRODUCTS[product];
                    warp::add_product::<Bf16>(&mut sums, of_a[a_part], of_b[j][b_part]);
                }
                totals[i][j] = from_fn(|n| totals[i][j][n] + sums[n]);
            }
        }
    });

    if thread::sync_threads_or(!parts::are_in_range(totals.as_flattened().as_flattened())) {
        unsplit::multiply(&share, accumulate, a_tile, b_tile);
    } else {
        store_sums(&share, totals, accumulate);
    }
}
