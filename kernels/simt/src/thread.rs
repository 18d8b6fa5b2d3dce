//! Where a thread stands in its block and grid, and the block's barrier.

use crate::machine;

macro_rules! coordinates {
    ($($(#[$doc:meta])* $name:ident = $vector:ident[$axis:literal];)*) => {$(
        $(#[$doc])*
        #[inline(always)]
        pub fn $name() -> u32 {
            machine::$vector()[$axis]
        }
    )*};
}

coordinates! {
    /// The thread's x in its block. The threads of a warp are consecutive in x.
    thread_idx_x = thread_idx[0];
    /// The thread's y in its block.
    thread_idx_y = thread_idx[1];
    /// The block's x in the grid.
    block_idx_x = block_idx[0];
    /// The block's y in the grid.
    block_idx_y = block_idx[1];
    /// The threads of a block along x.
    block_dim_x = block_dim[0];
    /// The threads of a block along y.
    block_dim_y = block_dim[1];
    /// The blocks of the grid along x.
    grid_dim_x = grid_dim[0];
    /// The blocks of the grid along y.
    grid_dim_y = grid_dim[1];
}

/// The thread's x in the whole grid.
#[inline(always)]
pub fn index_1d() -> usize {
    block_idx_x() as usize * block_dim_x() as usize + thread_idx_x() as usize
}

/// The thread's place in its block, counted along x first.
#[inline(always)]
pub fn index_in_block() -> usize {
    (thread_idx_y() * block_dim_x() + thread_idx_x()) as usize
}

/// Waits until every thread of the block has come to this very call. Each then sees what the others wrote before it.
#[inline(always)]
#[track_caller]
pub fn sync_threads() {
    machine::sync_threads();
}

/// As [`sync_threads`], and tells every thread whether any voted yes.
#[inline(always)]
#[track_caller]
pub fn sync_threads_or(vote: bool) -> bool {
    machine::sync_threads_or(vote)
}
