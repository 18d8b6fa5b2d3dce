//! Rung 5: store only whole sectors, however the output's rows are aligned.
//!
//! With an odd pitch, a tile's edges cut through sectors of 32 bytes. Reading a part of a sector costs little. Writing one
//! costs more: ECC covers a whole sector, so the L2 cache must merge the part with the rest (a read-modify-write).
//!
//! This is rung 3 with a ragged tile. Each of its rows is shifted right, to where the output's next sector starts:
//!
//! ```text
//!   sectors of row 0   |#######|#######|.......|
//!   sectors of row 1   .....|#######|#######|...
//!   sectors of row 2   ..|#######|#######|......
//! ```
//!
//! The thread block loads up to a sector's worth more of the input for that, which its neighbour loads too.

use simt::partition::{THREADS, WARPS, thread_elements};
use simt::{CacheHint, Element, Global, GlobalMut, Shared, kernel, thread, warp::WARP_SIZE};

const ROWS: usize = 64;
const SECTOR_BYTES: u64 = 32;

/// The extra elements loaded for each row of the output: one sector of 4-byte ones, which exceeds any row's shift.
const SLACK: usize = 8;

/// `output = inputᵀ`. `LOADED` is `COLS + SLACK`, and a thread loads `EACH` elements.
#[kernel(
    block = (WARP_SIZE, WARPS),
    tile = (ROWS, COLS),
    resident_blocks = 4,
    types = [(u32, 128, 136, 34), (u64, 64, 72, 18)],
)]
pub fn transpose_whole_sectors<T: Element, const COLS: usize, const LOADED: usize, const EACH: usize>(
    input: Global<T>,
    output: GlobalMut<T>,
    tile: Shared<T, LOADED, { ROWS + 1 }>,
) {
    const { assert!(LOADED == COLS + SLACK && EACH * THREADS == LOADED * ROWS) };
    let (top, left) = output.block_corner((ROWS, COLS));
    let target = output.window((top, left), (ROWS, LOADED));
    let shift = |row| (target.address_of(row, 0).wrapping_neg() % SECTOR_BYTES) as usize / size_of::<T>();
    let is_aligned = shift(0) == 0 && shift(1) == 0;
    let source = input.window((left, top), (if is_aligned { COLS } else { LOADED }, ROWS));

    // The tile's edges cut through the input's cache lines too: with 4-byte elements, through two lines of every three.
    // Fetching such a line whole saves a second trip to DRAM, when the thread block beyond the edge wants the rest.
    let load = |(row, col)| match size_of::<T>() {
        4 => source.get_with_hint::<1>(row, col, CacheHint::PrefetchLine)[0],
        _ => source.get_or_zero(row, col),
    };

    // All loads are issued before the first store, so that their latencies overlap.
    let mut values = [T::ZERO; EACH];
    thread_elements((LOADED, ROWS)).enumerate().for_each(|(i, place)| values[i] = load(place));
    thread_elements((LOADED, ROWS)).enumerate().for_each(|(i, (row, col))| tile.set(row, col, values[i]));
    thread::sync_threads(); // Each thread reads elements that others wrote.

    // A warp's rows lie 8 pitches apart, which is whole sectors, so all have the same shift.
    let shift = shift(thread::thread_idx_y() as usize);
    let (shifted, ragged) = (tile.shifted(shift, 0), target.window((0, shift), (ROWS, COLS)));
    thread_elements((ROWS, COLS)).for_each(|(row, col)| ragged.set_if_inside(row, col, shifted.get(col, row)));
    if left == 0 {
        // What comes before a row's first whole sector has no block to its left.
        let heads = target.window((0, 0), (ROWS, shift));
        thread_elements((ROWS, WARP_SIZE)).for_each(|(row, col)| heads.set_if_inside(row, col, tile.get(col, row)));
    }
}
