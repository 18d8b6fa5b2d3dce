//! A transpose through a padded tile in shared memory.
//!
//! Global memory is fast only along rows, and a transpose reads rows but writes columns. So the block turns its tile
//! in shared memory, and both the reads and the writes of global memory run along rows.
//!
//! That leaves a warp reading a column of the tile. With 64 cells to a row, the whole column would lie in one bank, and
//! the 32 reads would take turns. One spare cell in each row moves each of them to the next bank:
//!
//! | Bank of a 4-byte cell in column 0 | row 0 | row 1 | row 2 | ... | row 31 |
//! |---|---|---|---|---|---|
//! | 64 cells to a row | 0 | 0 | 0 | ... | 0 |
//! | 65 cells to a row | 0 | 1 | 2 | ... | 31 |

use crate::walk::{WARPS, thread_cells};
use simt::{Element, Global, GlobalMut, Shared, kernel, thread, warp::WARP_SIZE};

const EDGE: usize = 64;
const TILE: (usize, usize) = (EDGE, EDGE);

/// `output = inputᵀ`.
#[kernel(block = (WARP_SIZE, WARPS), tile = TILE, types = [u8, u16, u32, u64])]
pub fn transpose_padded<T: Element>(input: Global<T>, output: GlobalMut<T>, tile: Shared<T, EDGE, { EDGE + 1 }>) {
    let (top, left) = output.block_corner(TILE);
    let (source, target) = (input.window((left, top), TILE), output.window((top, left), TILE));

    for (row, col) in thread_cells(TILE) {
        tile.set(row, col, source.get_or_zero(row, col));
    }
    thread::sync_threads(); // Each thread reads cells that others wrote.
    for (row, col) in thread_cells(TILE) {
        target.set_if_inside(row, col, tile.get(col, row));
    }
}
