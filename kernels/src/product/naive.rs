//! Rung 1: one thread for each sum, straight from global memory.
//!
//! Every multiplication costs two reads of global memory. Neighbouring threads want the same values, and only the caches
//! keep that from going all the way to device memory each time.

use super::share::Share;
use simt::{Float, Global, GlobalMut, kernel, thread};

const EDGE: usize = 16;

/// `c = aᵀb`, or `c += aᵀb` if `accumulate` is not 0.
#[kernel(block = (EDGE, EDGE), tile = (EDGE, EDGE), types = [f32, f64])]
pub fn product_naive<T: Float>(a: Global<T>, b: Global<T>, c: GlobalMut<T>, accumulate: u64) {
    let share = Share::of_block(a, b, c, (EDGE, EDGE));
    let (row, col) = (thread::thread_idx_y() as usize, thread::thread_idx_x() as usize);

    let mut sum = T::ZERO;
    for depth in 0..share.a.rows() {
        sum = share.a.get_or_zero(depth, row).fma(share.b.get_or_zero(depth, col), sum);
    }
    share.store([sum], accumulate, |_| (row, col));
}
