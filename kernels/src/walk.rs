//! How a block of threads shares out a tile.

use simt::{thread, warp::WARP_SIZE};

/// The block that [`thread_cells`] is written for: each row of threads is one warp.
pub const WARPS: usize = 8;

/// This thread's cells of a tile, as (row, column).
///
/// At each step a warp's 32 threads stand on 32 adjacent cells of one row. Global memory serves those with a few wide
/// transactions instead of 32 narrow ones: the access is *coalesced*.
#[inline(always)]
pub fn thread_cells((rows, cols): (usize, usize)) -> impl Iterator<Item = (usize, usize)> {
    let (warp, lane) = (thread::thread_idx_y() as usize, thread::thread_idx_x() as usize);
    let steps_per_row = cols / WARP_SIZE;
    (0..rows / WARPS * steps_per_row)
        .map(move |step| (warp + step / steps_per_row * WARPS, lane + step % steps_per_row * WARP_SIZE))
}
