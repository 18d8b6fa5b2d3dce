//! Rung 2: share the loads.
//!
//! The block loads a square of each factor once, and every value in it then serves 16 threads. Each multiplication
//! still costs two reads of shared memory, which is the limit. But the tile is small, so this is the kernel for
//! results that are too thin to fill a larger one.

use super::share::Share;
use simt::{Float, Global, GlobalMut, Shared, kernel, thread};

const EDGE: usize = 16;

/// `c = aᵀb`, or `c += aᵀb` if `accumulate` is not 0.
#[kernel(block = (EDGE, EDGE), tile = (EDGE, EDGE), resident_blocks = 4, types = [f32, f64])]
pub fn product_shared_tiles<T: Float>(
    a: Global<T>,
    b: Global<T>,
    c: GlobalMut<T>,
    accumulate: u64,
    a_tile: Shared<T, EDGE, EDGE>,
    b_tile: Shared<T, EDGE, EDGE>,
) {
    let share = Share::of_block(a, b, c, (EDGE, EDGE));
    let (row, col) = (thread::thread_idx_y() as usize, thread::thread_idx_x() as usize);

    let mut sum = T::ZERO;
    for step in 0..share.steps(EDGE) {
        a_tile.set(row, col, share.a.get_or_zero(step * EDGE + row, col));
        b_tile.set(row, col, share.b.get_or_zero(step * EDGE + row, col));
        thread::sync_threads(); // Each thread reads cells that others wrote.
        for depth in 0..EDGE {
            sum = a_tile.get(depth, row).fma(b_tile.get(depth, col), sum);
        }
        thread::sync_threads(); // The next step overwrites cells that others are still reading.
    }
    share.store([sum], accumulate, |_| (row, col));
}
