//! Rung 4: fetch ahead.
//!
//! Rung 3 stands idle while each pair of tiles comes from global memory. Here the next two pairs are on their way while
//! the block multiplies one. Nothing waits for them until their turn comes, and one barrier for each step is enough.

use super::register_tiles::{EDGE, THREADS, multiply_tiles, store_sums, thread_corner};
use super::share::Share;
use simt::{Float, Global, GlobalMut, SharedStages, kernel, shared, thread};

pub(crate) const STAGES: usize = 3;

/// `c = aᵀb`, or `c += aᵀb` if `accumulate` is not 0. The rows of `a` and `b` must be aligned to 16 bytes.
///
/// A deeper step has fewer barriers, but needs more shared memory than some chips have. `WORD` elements make 16 bytes.
#[kernel(
    block = THREADS,
    tile = (EDGE, EDGE),
    resident_blocks = 8 / size_of::<T>(),
    types = [(f32, 4, 32), (f32, 4, 16), (f64, 2, 8)],
)]
pub fn product_pipelined<T: Float, const WORD: usize, const DEPTH: usize>(
    a: Global<T>,
    b: Global<T>,
    c: GlobalMut<T>,
    accumulate: u64,
    a_tiles: SharedStages<T, DEPTH, EDGE, STAGES>,
    b_tiles: SharedStages<T, DEPTH, EDGE, STAGES>,
) {
    let share = Share::of_block(a, b, c, (EDGE, EDGE));
    let fetch = |step| share.fetch::<EDGE, THREADS, DEPTH, EDGE>(step, a_tiles.stage(step), b_tiles.stage(step));
    let (top, left) = thread_corner();

    let mut sums = [[T::ZERO; 8]; 8];
    (0..STAGES - 1).for_each(fetch);
    for step in 0..share.steps(DEPTH) {
        shared::wait_for_copies::<{ STAGES - 2 }>();
        thread::sync_threads(); // Everyone's part of this step has arrived, and nobody still reads the last step.
        fetch(step + STAGES - 1);

        let (a_tile, b_tile) = (a_tiles.stage(step).shifted(0, top), b_tiles.stage(step).shifted(0, left));
        multiply_tiles::<T, WORD, DEPTH>(&mut sums, a_tile, b_tile);
    }
    store_sums(&share, sums, accumulate, (top, left));
}
