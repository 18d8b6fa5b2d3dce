//! The f32 product on Hopper's tensor cores, from [three parts](super::parts) of each factor.
//!
//! While one warpgroup adds a step to its totals, the other's products keep the tensor cores busy.

use super::parts::{self, PARTS, PRODUCTS};
use super::unsplit;
use crate::product::share::Share;
use simt::tensor::warpgroup::{self, Sums};
use simt::tensor::{Bf16, SharedPipeline};
use simt::{Global, GlobalMut, Shared, kernel, thread};

const EDGE: usize = 2 * warpgroup::ROWS;

/// `c = aᵀb`, or `c += aᵀb` if `accumulate` is not 0.
#[kernel(block = 2 * warpgroup::THREADS, tile = (EDGE, EDGE), arch = Sm90a, barriers = 4)]
pub fn split_warpgroups(
    a: Global<u64>,
    b: Global<u64>,
    c: GlobalMut<f32>,
    accumulate: u64,
    pipeline: SharedPipeline<EDGE, EDGE, PARTS, 4>,
    a_tile: Shared<f32, { unsplit::DEPTH }, EDGE>,
    b_tile: Shared<f32, { unsplit::DEPTH }, EDGE>,
) {
    let share = Share::of_lines(a, b, c, (EDGE, EDGE), PARTS);
    let top = warpgroup::index() * warpgroup::ROWS;

    let (mut totals, mut step) = ([0.0; EDGE / 2], Sums::<{ EDGE / 2 }>::zero());
    pipeline.stream_to_warpgroups::<0>(share.a, share.b, |stage| {
        step.set::<Bf16, 6>(PRODUCTS.map(|(of_a, of_b)| (stage.a(of_a).skip(top), stage.b(of_b))));
        let sums = step.wait();
        for i in 0..EDGE / 2 {
            totals[i] += sums[i];
        }
    });

    if thread::sync_threads_or(!parts::are_in_range(&totals)) {
        unsplit::multiply(&share, accumulate, a_tile, b_tile);
    } else {
        share.store_pairs(&totals, accumulate, |i| warpgroup::cell(top, i));
    }
}
