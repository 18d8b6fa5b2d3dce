//! Rung 3: keep 8 x 8 sums in each thread's registers.
//!
//! Rung 2 reads shared memory twice for every multiplication. Here a thread reads 8 values of `a` and 8 of `b`, and makes
//! 64 multiplications of them. Shared memory is then no longer the limit.

use super::share::Share;
use simt::{Float, Global, GlobalMut, Shared, kernel, shared, thread, warp::WARP_SIZE};

pub(crate) const EDGE: usize = 128;
pub(crate) const THREADS: usize = 256;

/// A warp covers 32 x 64 cells, with its lanes in 4 rows of 8. A thread's 8 rows, and likewise its 8 columns, are two
/// runs of 4, this far apart. The lanes' runs then lie side by side, and no two wide reads meet in a bank.
const ROW_GAP: usize = 16;
const COL_GAP: usize = 32;

/// `c = aᵀb`, or `c += aᵀb` if `accumulate` is not 0. The rows of `a` and `b` must be aligned to 16 bytes.
///
/// `WORD` elements make 16 bytes.
#[kernel(block = THREADS, tile = (EDGE, EDGE), resident_blocks = 8 / size_of::<T>(), types = [(f32, 4, 16), (f64, 2, 8)])]
pub fn product_register_tiles<T: Float, const WORD: usize, const DEPTH: usize>(
    a: Global<T>,
    b: Global<T>,
    c: GlobalMut<T>,
    accumulate: u64,
    a_tile: Shared<T, DEPTH, EDGE>,
    b_tile: Shared<T, DEPTH, EDGE>,
) {
    let share = Share::of_block(a, b, c, (EDGE, EDGE));
    let (top, left) = thread_corner();

    let mut sums = [[T::ZERO; 8]; 8];
    for step in 0..share.steps(DEPTH) {
        share.fetch::<EDGE, THREADS, DEPTH, EDGE>(step, a_tile, b_tile);
        shared::wait_for_copies::<0>();
        thread::sync_threads(); // Each thread reads cells that others fetched.
        multiply_tiles::<T, WORD, DEPTH>(&mut sums, a_tile.shifted(0, top), b_tile.shifted(0, left));
        thread::sync_threads(); // The next step overwrites cells that others are still reading.
    }
    store_sums(&share, sums, accumulate, (top, left));
}

/// The first of this thread's cells in the block's tile.
#[inline(always)]
pub(crate) fn thread_corner() -> (usize, usize) {
    let (warp, lane) = (thread::thread_idx_x() as usize / WARP_SIZE, thread::thread_idx_x() as usize % WARP_SIZE);
    (warp / 2 * 32 + lane / 8 * 4, warp % 2 * 64 + lane % 8 * 4)
}

/// Adds one outer product for each row of the tiles, which are shifted to this thread's corner.
#[inline(always)]
pub(crate) fn multiply_tiles<T: Float, const WORD: usize, const DEPTH: usize>(
    sums: &mut [[T; 8]; 8],
    a_tile: Shared<T, DEPTH, EDGE>,
    b_tile: Shared<T, DEPTH, EDGE>,
) {
    for depth in 0..DEPTH {
        let of_a = runs::<T, WORD, DEPTH>(a_tile, depth, ROW_GAP);
        let of_b = runs::<T, WORD, DEPTH>(b_tile, depth, COL_GAP);
        add_outer_product(sums, of_a, of_b);
    }
}

#[inline(always)]
pub(crate) fn store_sums<T: Float, F>(
    share: &Share<T, F>,
    sums: [[T; 8]; 8],
    accumulate: u64,
    (top, left): (usize, usize),
) {
    for i in 0..8 {
        share.store(sums[i], accumulate, |j| (top + spread(i, ROW_GAP), left + spread(j, COL_GAP)));
    }
}

/// Where the `i`th of a thread's 8 rows or columns lies.
#[inline(always)]
fn spread(i: usize, gap: usize) -> usize {
    i / 4 * gap + i % 4
}

/// A thread's 8 values from one row of a tile, read 16 bytes at a time.
#[inline(always)]
fn runs<T: Float, const WORD: usize, const DEPTH: usize>(
    tile: Shared<T, DEPTH, EDGE>,
    row: usize,
    gap: usize,
) -> [T; 8] {
    let mut values = [T::ZERO; 8];
    for word in 0..8 / WORD {
        values[word * WORD..][..WORD].copy_from_slice(&tile.get_adjacent::<WORD>(row, spread(word * WORD, gap)));
    }
    values
}

/// Goes back and forth, so that each multiplication shares a factor with the one before, and need not read it again.
#[inline(always)]
fn add_outer_product<T: Float>(sums: &mut [[T; 8]; 8], column: [T; 8], row: [T; 8]) {
    for i in 0..8 {
        for turn in 0..8 {
            let j = if i % 2 == 0 { turn } else { 7 - turn };
            sums[i][j] = column[i].fma(row[j], sums[i][j]);
        }
    }
}
