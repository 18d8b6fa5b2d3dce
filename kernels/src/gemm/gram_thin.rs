//! Two thin GEMMs, fused: `Aᵀ(AQ)` with one read of A, for a Q of up to 16 columns.
//!
//! The idea is that of [`gram_gemv`](super::gram_gemv), on the [f64 tensor cores](simt::mma). In each *turn*, a thread block
//! takes a few whole rows of A, which are called P here. The columns of P are cut into *pieces* of 32, which are dealt out to
//! the warps. The rows of P are cut into *strips* of 8.
//!
//! ```text
//!   Tᵀ  = Qᵀ Pᵀ    Each warp multiplies its own pieces, and the block adds up the warps' results.
//!   Zᵀ += Tᵀ P     Each warp keeps its own pieces of Zᵀ in registers, from the first rows to the last.
//! ```
//!
//! For `mma.sync`, the four lanes of a group must hold different values of the inner dimension K. In the first product, K runs
//! along the rows of P. In the second product, K runs down the columns of P. So a warp loads each piece twice, in two layouts,
//! and the second load hits the cache.

use super::thin::WORD;
use core::array::from_fn;
use simt::mma::{self, Accumulators, FragmentA, FragmentB};
use simt::partition::{THREADS, WARPS};
use simt::warp::WARP_SIZE;
use simt::{Global, GlobalMut, SharedStages, kernel, thread};

/// The most columns that Q may have.
pub const MOST_WIDTH: usize = mma::ROWS;

const PIECE_COLS: usize = 32;

/// One strip of one piece takes this many `mma.sync` instructions, in either product.
const STEPS: usize = PIECE_COLS / mma::K;
const STRIP_ROWS: usize = mma::K;

/// A thread asks L2 for its block's rows this many turns before it multiplies them.
const PREFETCH_TURNS: usize = 3;

/// A lane's eight elements of one strip of one piece, in either layout.
type Words = [[f32; WORD]; 2];

/// The elements of Tᵀ that belong to one strip.
const STRIP_OF_T: usize = MOST_WIDTH * STRIP_ROWS;

/// The fragments of Qᵀ stay in shared memory, because Zᵀ needs the registers. There is a tile for each of a warp's pieces, and
/// each thread has two columns of every tile to itself.
type FragmentsOfQ<const PIECES: usize> = SharedStages<f64, { 2 * STEPS }, { 2 * THREADS }, PIECES>;

/// A tile for each strip. Its rows take each warp's part of Tᵀ, and its last row takes their sum.
type PartsOfT<const STRIPS: usize> = SharedStages<f64, { WARPS + 1 }, STRIP_OF_T, STRIPS>;

/// Each thread block fills `q.rows()` rows of `partials`, and those stacked matrices add up to the transpose of `Aᵀ(AQ)`. `q`
/// is given as Qᵀ.
///
/// A warp holds `PIECES` pieces of `STRIPS` strips, so `a` must be no wider than the kernel's tile.
#[kernel(block = THREADS, tile = (STRIPS * STRIP_ROWS, PIECES * WARPS * PIECE_COLS), arch = Sm80, types = [(4, 1), (2, 2), (1, 4)])]
pub fn gram_thin<const STRIPS: usize, const PIECES: usize>(
    a: Global<f32>,
    q: Global<f32>,
    partials: GlobalMut<f32>,
    fragments_of_q: SharedStages<f64, { 2 * STEPS }, { 2 * THREADS }, PIECES>,
    parts_of_t: SharedStages<f64, { WARPS + 1 }, STRIP_OF_T, STRIPS>,
) {
    (0..PIECES).for_each(|piece| store_fragments(fragments_of_q, piece, q));
    let z = match a.is_whole_words() {
        true => main_loop::<STRIPS, PIECES, true>(a, fragments_of_q, parts_of_t),
        false => main_loop::<STRIPS, PIECES, false>(a, fragments_of_q, parts_of_t),
    };
    let own_partial = partials.window((thread::block_idx_x() as usize * q.rows(), 0), (q.rows(), a.cols()));
    for piece in 0..PIECES {
        store_piece(own_partial, piece, z[piece]);
    }
}

/// Goes through this thread block's rows of `a`, and returns the warp's pieces of Zᵀ.
#[inline(always)]
fn main_loop<const STRIPS: usize, const PIECES: usize, const IS_ALIGNED: bool>(
    a: Global<f32>,
    fragments_of_q: FragmentsOfQ<PIECES>,
    parts_of_t: PartsOfT<STRIPS>,
) -> [[Accumulators; STEPS]; PIECES] {
    let (block, height) = (thread::block_idx_x() as usize, STRIPS * STRIP_ROWS);
    let turn_rows = thread::grid_dim_x() as usize * height;
    let rows_from = |top: usize| a.window((top, 0), (height, a.cols()));
    let has = |piece: usize| left_of(piece) < a.cols();

    let mut z = [[Accumulators::ZERO; STEPS]; PIECES];
    let mut k_across = load::<STRIPS, PIECES, IS_ALIGNED>(rows_from(block * height), with_k_across);
    for top in (block * height..a.rows()).step_by(turn_rows) {
        let k_down = load::<STRIPS, PIECES, IS_ALIGNED>(rows_from(top), with_k_down);
        let mut t = [Accumulators::ZERO; STRIPS];
        for piece in 0..PIECES {
            if has(piece) {
                add_first_product(&mut t, fragments_of_q, piece, k_across[piece]);
            }
        }
        k_across = load::<STRIPS, PIECES, IS_ALIGNED>(rows_from(top + turn_rows), with_k_across);
        prefetch::<STRIPS, PIECES>(rows_from(top + PREFETCH_TURNS * turn_rows));

        let t = sum_over_warps(t, parts_of_t, rows_from(top).rows() as u32);
        for piece in 0..PIECES {
            if has(piece) {
                add_second_product(&mut z[piece], t, k_down[piece]);
            }
        }
    }
    z
}

/// The first column of one of this warp's pieces.
#[inline(always)]
fn left_of(piece: usize) -> usize {
    (piece * WARPS + thread::index_in_block() / WARP_SIZE) * PIECE_COLS
}

/// The row and the column of one of a lane's two words, for the first product. A group shares a row.
#[inline(always)]
fn with_k_across(word: usize) -> (usize, usize) {
    let (group, member) = mma::group_and_member();
    (group, word * PIECE_COLS / 2 + member * WORD)
}

/// The row and the column of one of a lane's two words, for the second product. A group shares four columns.
#[inline(always)]
fn with_k_down(word: usize) -> (usize, usize) {
    let (group, member) = mma::group_and_member();
    (2 * member + word, group * WORD)
}

/// Loads this lane's words of the warp's pieces in a `layout`, with zeros past the edges.
#[inline(always)]
fn load<const STRIPS: usize, const PIECES: usize, const IS_ALIGNED: bool>(
    rows: Global<f32>,
    layout: impl Fn(usize) -> (usize, usize),
) -> [[Words; STRIPS]; PIECES] {
    let mut pieces = [[[[0.0; WORD]; 2]; STRIPS]; PIECES];
    for word in 0..2 {
        let (row, col) = layout(word);
        let own = rows.window((row, left_of(0) + col), (usize::MAX, usize::MAX));
        for piece in 0..PIECES {
            for strip in 0..STRIPS {
                let (row, col) = (strip * STRIP_ROWS, piece * WARPS * PIECE_COLS);
                pieces[piece][strip][word] = match IS_ALIGNED {
                    true => own.get_adjacent_or_zero(row, col),
                    false => from_fn(|i| own.get_or_zero(row, col + i)),
                };
            }
        }
    }
    pieces
}

/// Starts to bring the warp's pieces of these rows into L2. Each lane asks for half a row of a piece.
#[inline(always)]
fn prefetch<const STRIPS: usize, const PIECES: usize>(rows: Global<f32>) {
    let lane = thread::index_in_block() % WARP_SIZE;
    for top in (0..STRIPS * STRIP_ROWS).step_by(WARP_SIZE / 2) {
        (0..PIECES).for_each(|piece| rows.prefetch(top + lane / 2, left_of(piece) + lane % 2 * PIECE_COLS / 2));
    }
}

/// The two values of K that a lane has in one step of the first product.
#[inline(always)]
fn pair_of(words: Words, step: usize) -> [f64; 2] {
    from_fn(|i| words[step / 2][step % 2 * 2 + i].into())
}

/// Stores this thread's fragments for one piece of Qᵀ, whose 16 rows are loaded as two strips.
#[inline(always)]
fn store_fragments<const PIECES: usize>(fragments: FragmentsOfQ<PIECES>, piece: usize, q: Global<f32>) {
    let own = fragments.stage(piece).shifted(0, 2 * thread::index_in_block());
    let from_piece = q.window((0, piece * WARPS * PIECE_COLS), (MOST_WIDTH, q.cols()));
    let [[upper, lower]] = load::<2, 1, false>(from_piece, with_k_across);
    for step in 0..STEPS {
        own.set_adjacent(2 * step, 0, pair_of(upper, step));
        own.set_adjacent(2 * step + 1, 0, pair_of(lower, step));
    }
}

#[inline(always)]
fn add_first_product<const STRIPS: usize, const PIECES: usize>(
    t: &mut [Accumulators; STRIPS],
    fragments: FragmentsOfQ<PIECES>,
    piece: usize,
    k_across: [Words; STRIPS],
) {
    let own = fragments.stage(piece).shifted(0, 2 * thread::index_in_block());
    for step in 0..STEPS {
        let of_q = FragmentA::from_rows(own.get_adjacent(2 * step, 0), own.get_adjacent(2 * step + 1, 0));
        for strip in 0..STRIPS {
            t[strip].add_product(of_q, FragmentB::from_column(pair_of(k_across[strip], step)));
        }
    }
}

/// Adds up the warps' parts of Tᵀ in a fixed order, and gives every warp the sum as the left factor of the second product.
#[inline(always)]
fn sum_over_warps<const STRIPS: usize>(
    t: [Accumulators; STRIPS],
    parts: PartsOfT<STRIPS>,
    rows: u32,
) -> [FragmentA; STRIPS] {
    let (thread, (_, member)) = (thread::index_in_block(), mma::group_and_member());
    let (warp, upper_col) = (thread / WARP_SIZE, thread % WARP_SIZE * 2);
    let lower_col = upper_col + STRIP_OF_T / 2;
    for strip in 0..STRIPS {
        // A row past the edge is zeros, which an infinite Q turns into NaN.
        let is_inside = |i: usize| ((strip * STRIP_ROWS + 2 * member + i % 2) as u32) < rows;
        let [a, b, c, d] = from_fn(|i| if is_inside(i) { t[strip].0[i] } else { 0.0 });
        parts.stage(strip).set_adjacent(warp, upper_col, [a, b]);
        parts.stage(strip).set_adjacent(warp, lower_col, [c, d]);
    }
    thread::sync_threads(); // Each thread adds up some elements of all the warps' parts.
    for strip in (thread / STRIP_OF_T..STRIPS).step_by(THREADS / STRIP_OF_T) {
        let column = parts.stage(strip).shifted(0, thread % STRIP_OF_T);
        column.set(WARPS, 0, (1..WARPS).fold(column.get(0, 0), |sum, warp| sum + column.get(warp, 0)));
    }
    thread::sync_threads(); // Every warp reads the whole sum. The next turn may already overwrite the parts.
    from_fn(|strip| {
        let sum = parts.stage(strip);
        let ([a, b], [c, d]) = (sum.get_adjacent(WARPS, upper_col), sum.get_adjacent(WARPS, lower_col));
        FragmentA::from_accumulators(Accumulators([a, b, c, d]))
    })
}

/// Adds Tᵀ P to one piece of Zᵀ. A word holds four adjacent columns of P, and each step multiplies one of those four.
#[inline(always)]
fn add_second_product<const STRIPS: usize>(
    z: &mut [Accumulators; STEPS],
    t: [FragmentA; STRIPS],
    k_down: [Words; STRIPS],
) {
    for strip in 0..STRIPS {
        for step in 0..STEPS {
            z[step].add_product(t[strip], FragmentB::from_column(k_down[strip].map(|word| word[step].into())));
        }
    }
}

#[inline(always)]
fn store_piece(partial: GlobalMut<f32>, piece: usize, z: [Accumulators; STEPS]) {
    let places = Accumulators::coordinates();
    for step in 0..STEPS {
        for i in 0..places.len() {
            let (row, word) = places[i];
            partial.set_if_inside(row, left_of(piece) + word * WORD + step, z[step].0[i] as f32);
        }
    }
}
