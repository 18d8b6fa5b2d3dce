//! The thin GEMM with fused multiply-adds.
//!
//! A thread multiplies each of its squares of B by 16 rows of A. That makes 256 multiplications for four loads from global
//! memory, which is about what a GPU can do in the time of those loads.

use super::{Preparation, Signed, Value, WORD, Widening};
use crate::gemm::mode;
use crate::gemm::squares::{COLS, EDGE, SHARERS, STEP_K, Square, Squares, THREADS};
use core::array::from_fn;
use simt::{Element, Float, Global, GlobalMut, Shared, SharedStages, kernel, thread};

/// The rows of a thread block's tile of the result. Every thread has accumulators for all of them.
const ROWS: usize = 16;

/// One row of A's shared tile holds what one square needs: 4 values of K with 16 numbers each. A word of padding puts the rows
/// of the eight sharers into different banks.
type TileOfA = Shared<f32, SHARERS, { EDGE * ROWS + WORD }>;

/// The sums of every sharer, for each element of the tile.
type PartialSums = Shared<f32, { ROWS * SHARERS }, { COLS + WORD }>;

/// Before Hopper, three resident thread blocks would leave each thread too few registers, and it would spill.
const RESIDENT_BLOCKS: usize = if cfg!(all(target_arch = "nvptx64", not(target_feature = "sm_90"))) { 2 } else { 3 };

/// Computes `c = aᵀb`. `affines`, `has_missing_values` and `marker` say how to prepare the elements of `b`.
#[kernel(
    block = THREADS,
    tile = (ROWS, COLS),
    resident_blocks = RESIDENT_BLOCKS,
    types = [
        (f32, Value, false), (u8, Value, false), (u8, Signed, false),
        (f32, Value, true), (u8, Value, true), (u8, Signed, true),
    ],
)]
#[allow(clippy::too_many_arguments)]
pub fn gemm_thin<T: Element, W: Widening<T>, const B_TRANSPOSED: bool>(
    a: Global<f32>,
    a_transposed: bool,
    b: Global<T>,
    affines: Global<f32>,
    has_missing_values: bool,
    marker: f32,
    c: GlobalMut<f32>,
    mode: u64,
    a_tiles: SharedStages<f32, SHARERS, { EDGE * ROWS + WORD }, 2>,
    partial_sums: Shared<f32, { ROWS * SHARERS }, { COLS + WORD }>,
) {
    let (tile, (top, left)) = super::block_tile(c, (ROWS, COLS));
    let squares = Squares::of_thread(b, B_TRANSPOSED, left);
    let preparation = Preparation::new(affines, has_missing_values, marker);

    // In each step a thread brings one word of A to shared memory: the numbers for four rows of the result, at one value of K.
    let thread = thread::thread_idx_x() as usize;
    let (own_k, own_row) = (thread / (ROWS / WORD), thread % (ROWS / WORD) * WORD);
    let own_a = match a_transposed {
        true => a.window((top + own_row, squares.first_k + own_k), (WORD, usize::MAX)),
        false => a.window((squares.first_k + own_k, top + own_row), (usize::MAX, WORD)),
    };
    let load_a = |k: usize| -> [f32; WORD] {
        if a_transposed { from_fn(|i| own_a.get_or_zero(i, k)) } else { from_fn(|i| own_a.get_or_zero(k, i)) }
    };

    let mut sums = [[0.0; EDGE]; ROWS];
    let (mut next_a, mut next_b) = (load_a(0), squares.load::<WORD>(0));
    for k in (0..squares.k).step_by(STEP_K) {
        let a_tile = a_tiles.stage(k / STEP_K);
        a_tile.set_adjacent(own_k / EDGE, own_k % EDGE * ROWS + own_row, next_a);
        let square = preparation.values::<T, W>(squares, k, next_b);
        // The next step's loads are in flight during this step's arithmetic.
        (next_a, next_b) = (load_a(k + STEP_K), squares.load::<WORD>(k + STEP_K));
        thread::sync_threads(); // Each thread reads what others wrote. The next step writes the other tile, and needs no barrier.
        add_products(&mut sums, a_tile.shifted(squares.sharer, 0), square);
    }

    store(tile, mode, sums, partial_sums.shifted(squares.sharer, squares.col), partial_sums);
}

/// Adds one outer product for each row of the square. `a_tile` is shifted to the row that the square needs.
#[inline(always)]
fn add_products(sums: &mut [[f32; EDGE]; ROWS], a_tile: TileOfA, square: Square<f32>) {
    for k in 0..EDGE {
        for word in 0..ROWS / WORD {
            let of_a = a_tile.get_adjacent::<WORD>(0, k * ROWS + word * WORD);
            for i in 0..WORD {
                let row = word * WORD + i;
                sums[row] = from_fn(|j| of_a[i].fma(square[k][j], sums[row][j]));
            }
        }
    }
}

/// The epilogue: adds up the sums of each column's sharers, and stores the tile. `own` is `all`, shifted to this thread's place.
#[inline(always)]
fn store(tile: GlobalMut<f32>, mode: u64, sums: [[f32; EDGE]; ROWS], own: PartialSums, all: PartialSums) {
    for row in 0..ROWS {
        own.set_adjacent(row * SHARERS, 0, sums[row]);
    }
    thread::sync_threads(); // One thread adds up what all the sharers of an element wrote.

    let (first_row, col) = (thread::thread_idx_x() as usize / COLS, thread::thread_idx_x() as usize % COLS);
    for row in (first_row..ROWS).step_by(THREADS / COLS) {
        let old = if mode & mode::ACCUMULATE != 0 { tile.get_or_zero(row, col) } else { 0.0 };
        let new = (0..SHARERS).fold(0.0, |sum, sharer| sum + all.get(row * SHARERS + sharer, col));
        tile.set_if_inside(row, col, old + new);
    }
}
