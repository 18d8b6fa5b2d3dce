//! The thin GEMM on the f64 tensor cores.
//!
//! An H100's f64 tensor cores have the same peak rate as its fused multiply-adds in f32. But one `mma.sync` does the work of 32
//! such instructions, which leaves the threads time to load B and to prepare it. The products of f32 numbers are exact in f64.
//!
//! The instruction does not care which 16 columns of B it gets, nor in which order they list K, as long as A has the same order.
//! So a thread's square of B serves as its part of four [fragments](simt::mma), and no lane has to exchange anything:
//!
//! ```text
//!                  columns 0, 1     columns 2, 3       A warp's 8 groups take 8 squares side by side,
//!     k = 0, 1   | first product  | first product  |   and the 4 members of a group take 4 squares along K.
//!     k = 2, 3   | second product | second product |
//!                  sums[..][0]      sums[..][1]
//! ```
//!
//! B takes the instruction's side of 16, so that the result can have any multiple of 8 rows.

use super::{Preparation, Signed, Value, WORD, Widening};
use crate::gemm::mode;
use crate::gemm::squares::{EDGE, STEP_K, Square, Squares, THREADS};
use core::array::from_fn;
use simt::mma::{self, Accumulators, FragmentA, FragmentB};
use simt::warp::WARP_SIZE;
use simt::{Element, Global, GlobalMut, Shared, SharedStages, kernel, thread};

/// The most rows of a thread block's tile of the result.
const ROWS: usize = 32;

/// The rows of the result that one instruction makes, which are called a *strip* here.
const STRIP_ROWS: usize = mma::COLS;
const STRIPS: usize = ROWS / STRIP_ROWS;

/// The members of a group share four columns.
const MEMBERS: usize = 4;
const COLS: usize = THREADS / MEMBERS * EDGE;

/// The values of K that a group's squares cover together, and the number of squares that a thread takes in one step.
const SQUARE_K: usize = MEMBERS * EDGE;
const SQUARES: usize = STEP_K / SQUARE_K;

/// The elements of A that each thread brings to shared memory in one step.
const WARPS: usize = THREADS / WARP_SIZE;
const OWN_OF_A: usize = ROWS * STEP_K / THREADS;

/// One step of A, with K along the rows. A word of padding puts the reads of two adjacent groups into different banks.
type TileOfA = Shared<f64, ROWS, { STEP_K + 2 }>;

/// A thread's sums in each strip, for the left half of its squares and for the right half.
type Sums = [[Accumulators; 2]; STRIPS];

/// Computes `c = aᵀb`. `affines`, `has_missing_values` and `marker` say how to prepare the elements of `b`.
#[kernel(
    block = THREADS,
    tile = (ROWS, COLS),
    resident_blocks = 2,
    arch = Sm80,
    types = [
        (f32, Value, false), (u8, Value, false), (u8, Signed, false),
        (f32, Value, true), (u8, Value, true), (u8, Signed, true),
    ],
)]
#[allow(clippy::too_many_arguments)]
pub fn gemm_thin_mma<T: Element, W: Widening<T>, const B_TRANSPOSED: bool>(
    a: Global<f32>,
    a_transposed: bool,
    b: Global<T>,
    affines: Global<f32>,
    has_missing_values: bool,
    marker: f32,
    c: GlobalMut<f32>,
    mode: u64,
    a_tiles: SharedStages<f64, ROWS, { STEP_K + 2 }, 2>,
) {
    let (tile, (top, left)) = super::block_tile(c, (ROWS, COLS));
    let (thread, (group, member)) = (thread::thread_idx_x() as usize, mma::group_and_member());
    let squares = Squares::at(b, B_TRANSPOSED, (left, COLS), (member, thread / MEMBERS));
    let preparation = Preparation::new(affines, has_missing_values, marker);

    // A step of A is 32 x 32 whichever way it is stored. Each warp loads every fourth stored row, so the loads are coalesced.
    let (warp, lane) = (thread / WARP_SIZE, thread % WARP_SIZE);
    let load_a = |k: usize| -> [f32; OWN_OF_A] {
        let (row, col) = if a_transposed { (top, squares.first_k + k) } else { (squares.first_k + k, top) };
        let own = a.window((row + warp, col + lane), (usize::MAX, 1));
        from_fn(|i| own.get_or_zero(i * WARPS, 0))
    };
    let store_a = |a_tile: TileOfA, numbers: [f32; OWN_OF_A]| {
        for i in 0..OWN_OF_A {
            let (row, k) = if a_transposed { (warp + i * WARPS, lane) } else { (lane, warp + i * WARPS) };
            a_tile.set(row, k, numbers[i].into());
        }
    };

    let mut sums = [[Accumulators::ZERO; 2]; STRIPS];
    let (mut next_a, mut next_b) = (load_a(0), from_fn::<_, SQUARES, _>(|n| squares.load::<WORD>(n * SQUARE_K)));
    for k in (0..squares.k).step_by(STEP_K) {
        let a_tile = a_tiles.stage(k / STEP_K);
        store_a(a_tile, next_a);
        next_a = load_a(k + STEP_K);
        thread::sync_threads(); // Each thread reads what others wrote. The next step writes the other tile, and needs no barrier.
        for n in 0..SQUARES {
            let square = preparation.values::<T, W>(squares, k + n * SQUARE_K, next_b[n]);
            next_b[n] = squares.load::<WORD>(k + STEP_K + n * SQUARE_K); // This load has a whole step to arrive.
            squares.prefetch_after(k + n * SQUARE_K);
            add_products(&mut sums, tile.rows(), a_tile.shifted(group, n * SQUARE_K + member * EDGE), square);
        }
    }
    store(tile.window((2 * member, squares.col), (ROWS, EDGE)), mode, sums);
}

/// Multiplies a square by the strips that hold the tile's `rows`. `a_tile` is shifted to this lane's numbers of the first strip.
#[inline(always)]
fn add_products(sums: &mut Sums, rows: usize, a_tile: TileOfA, square: Square<f32>) {
    for product in 0..EDGE / 2 {
        let k = 2 * product;
        let column = |col: usize| [square[k][col], square[k + 1][col]].map(f64::from);
        let of_b: [_; 2] = from_fn(|half| FragmentA::from_rows(column(2 * half), column(2 * half + 1)));
        for strip in 0..STRIPS {
            if strip * STRIP_ROWS < rows {
                let of_a = FragmentB::from_column(a_tile.get_adjacent(strip * STRIP_ROWS, k));
                sums[strip][0].add_product(of_b[0], of_a);
                sums[strip][1].add_product(of_b[1], of_a);
            }
        }
    }
}

/// The epilogue. In each strip, a thread has two adjacent rows of its four columns, and `own` starts at the first of them.
#[inline(always)]
fn store(own: GlobalMut<f32>, mode: u64, sums: Sums) {
    for strip in 0..STRIPS {
        for i in 0..2 {
            let row = strip * STRIP_ROWS + i;
            let old: [f32; EDGE] =
                if mode & mode::ACCUMULATE != 0 { from_fn(|col| own.get_or_zero(row, col)) } else { [0.0; EDGE] };
            for col in 0..EDGE {
                own.set_if_inside(row, col, old[col] + sums[strip][col / 2].0[col % 2 * 2 + i] as f32);
            }
        }
    }
}
