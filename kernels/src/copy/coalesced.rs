//! Rung 2: adjacent threads touch adjacent cells.
//!
//! A warp then uses every byte of the sectors that it asks for.
//!
//! Either side may be pinned host memory. The kernel then works across the link, and is a *zero-copy* read or write:
//! nothing but the address says so.

use super::{CELLS_PER_THREAD, TILE};
use crate::walk::{WARPS, thread_cells};
use simt::{Element, Global, GlobalMut, kernel, warp::WARP_SIZE};

/// `output = input`.
#[kernel(block = (WARP_SIZE, WARPS), tile = TILE, types = [u8, u16, u32, u64])]
pub fn copy_coalesced<T: Element>(input: Global<T>, output: GlobalMut<T>) {
    let corner = output.block_corner(TILE);
    let (source, target) = (input.window(corner, TILE), output.window(corner, TILE));

    // All loads come before the first store, so that the thread waits for memory once, not once for each cell.
    let mut values = [T::ZERO; CELLS_PER_THREAD];
    for (i, (row, col)) in thread_cells(TILE).enumerate() {
        values[i] = source.get_or_zero(row, col);
    }
    for (i, (row, col)) in thread_cells(TILE).enumerate() {
        target.set_if_inside(row, col, values[i]);
    }
}
