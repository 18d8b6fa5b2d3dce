//! How a block of threads shares out a tile, and how a few blocks share out a matrix.

use crate::{Element, GlobalView, thread, warp::WARP_SIZE};

/// The block that these walks are written for: each row of threads is one warp.
pub const WARPS: usize = 8;

/// The threads of that block.
pub const THREADS: usize = WARP_SIZE * WARPS;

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

/// The corners of this thread's pieces, when a tile is cut into pieces of this shape. Adjacent threads get adjacent ones.
#[inline(always)]
pub fn thread_pieces(tile: (usize, usize), piece: (usize, usize)) -> impl Iterator<Item = (usize, usize)> {
    let (down, across, own) = (tile.0 / piece.0, tile.1 / piece.1, thread::index_in_block());
    let rows_per_step = THREADS / across;
    (0..down / rows_per_step).map(move |step| ((own / across + step * rows_per_step) * piece.0, own % across * piece.1))
}

/// The corners of this block's tiles, when the grid's blocks take a matrix's tiles in turn. Any grid then covers it.
#[inline(always)]
pub fn block_tiles<T: Element, const WRITABLE: bool>(
    matrix: GlobalView<T, WRITABLE>,
    (rows, cols): (usize, usize),
) -> impl Iterator<Item = (usize, usize)> {
    let (down, across) = (matrix.rows().div_ceil(rows) as u32, matrix.cols().div_ceil(cols) as u32);
    let own = (thread::block_idx_x()..down * across).step_by(thread::grid_dim_x() as usize);
    own.map(move |tile| ((tile / across) as usize * rows, (tile % across) as usize * cols))
}
