//! Rung 5: multiply on the f64 tensor cores.
//!
//! The pipeline of shared tiles is that of rung 4. But here a warp, not a thread, is the unit
//! of arithmetic: it holds 4 x 4 fragments of sums, and one instruction adds 1,024 products to one of them.
//!
//! The tensor cores would stand idle after each barrier, until the first fragments are loaded. So the multiplications
//! run one turn behind the loads, and the last turn of a step fills that gap in the next.

use super::share::Share;
use core::array::from_fn;
use simt::mma::{self, Left, Right, Sums};
use simt::{Global, GlobalMut, SharedStages, kernel, shared, thread, warp::WARP_SIZE};

const EDGE: usize = 128;
const THREADS: usize = 256;
pub(crate) const STAGES: usize = 3;

/// A fragment is read as 4 cells from each of 4 rows at a time. With 4 spare cells in a row, those 16 fill the banks.
pub(crate) const PITCH: usize = EDGE + 4;

/// A warp's fragments of sums, each way.
const FRAGMENTS: usize = 4;

/// `c = aᵀb`, or `c += aᵀb` if `accumulate` is not 0. The rows of `a` and `b` must be aligned to 16 bytes.
///
/// A deeper step has fewer barriers, but needs more shared memory than some chips have.
#[kernel(block = THREADS, tile = (EDGE, EDGE), arch = Sm80, types = [32, 16])]
pub fn product_tensor_cores<const DEPTH: usize>(
    a: Global<f64>,
    b: Global<f64>,
    c: GlobalMut<f64>,
    accumulate: u64,
    a_tiles: SharedStages<f64, DEPTH, PITCH, STAGES>,
    b_tiles: SharedStages<f64, DEPTH, PITCH, STAGES>,
) {
    let share = Share::of_block(a, b, c, (EDGE, EDGE));
    let fetch = |step| share.fetch::<EDGE, THREADS, DEPTH, PITCH>(step, a_tiles.stage(step), b_tiles.stage(step));
    let warp = thread::thread_idx_x() as usize / WARP_SIZE;
    let (top, left) = (warp % 2 * FRAGMENTS * mma::ROWS, warp / 2 * FRAGMENTS * mma::COLS);

    let mut sums = [[Sums::ZERO; FRAGMENTS]; FRAGMENTS];
    let mut loaded = (Left::ZERO, [Right::ZERO; FRAGMENTS]);
    (0..STAGES - 1).for_each(fetch);
    for step in 0..share.steps(DEPTH) {
        shared::wait_for_copies::<{ STAGES - 2 }>();
        thread::sync_threads(); // Everyone's part of this step has arrived, and nobody still reads the last step.

        let (a_tile, b_tile) = (a_tiles.stage(step).shifted(0, top), b_tiles.stage(step).shifted(0, left));
        for depth in (0..DEPTH).step_by(mma::DEPTH) {
            let of_b = from_fn(|j| Right::load(b_tile, depth, j * mma::COLS));
            for i in 0..FRAGMENTS {
                let next = (Left::load(a_tile, depth, i * mma::ROWS), of_b);
                add_products(&mut sums[(i + FRAGMENTS - 1) % FRAGMENTS], loaded);
                loaded = next;
            }
        }
        fetch(step + STAGES - 1);
    }
    add_products(&mut sums[FRAGMENTS - 1], loaded);

    for i in 0..FRAGMENTS {
        share.store::<{ 4 * FRAGMENTS }>(from_fn(|n| sums[i][n / 4].0[n % 4]), accumulate, |n| {
            let (row, col) = Sums::cells()[n % 4];
            (top + i * mma::ROWS + row, left + n / 4 * mma::COLS + col)
        });
    }
}

/// One turn: a fragment of `a` times each fragment of `b`, into a row of sums.
#[inline(always)]
fn add_products(sums: &mut [Sums; FRAGMENTS], (of_a, of_b): (Left, [Right; FRAGMENTS])) {
    for j in 0..FRAGMENTS {
        sums[j].add_product(of_a, of_b[j]);
    }
}
