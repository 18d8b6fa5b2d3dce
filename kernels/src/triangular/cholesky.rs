//! The Cholesky factorisation of one block on the diagonal, in the registers of one thread block.
//!
//! The threads form a square of 16 x 16, which is laid over the matrix again and again. This *cyclic distribution* keeps
//! all the threads busy as the unfinished part shrinks towards the bottom right corner:
//!
//! ```text
//!   +----+
//!   | a  |                   a, b, c, ... are the elements of one thread: own[0][0], own[1][0], own[1][1], ...
//!   +----+----+
//!   | b  | c  |
//!   +----+----+----+
//!   | d  | e  | f  |
//!   +----+----+----+
//!    strip
//! ```
//!
//! For each column, its owners publish the column in shared memory, and every thread subtracts the column's outer product
//! from its own elements. Only then is a strip of 16 columns divided by the square roots of its pivots, so no later column
//! waits for a square root.

use super::{LEAF, is_valid_pivot, note_failure, quotient};
use core::array::from_fn;
use simt::{Float, GlobalMut, Shared, kernel, math, thread};

/// The edge of the square of threads, and so the width of a strip.
const STRIP: usize = 16;

/// The elements that a thread owns along each axis.
const OWN: usize = LEAF / STRIP;

/// Replaces the lower triangle of `block` with its Cholesky factor. The upper triangle is neither read nor written.
///
/// `failure` holds two zeros until a pivot is not a positive number. It then takes that pivot's row, counted from 1, and the
/// pivot itself. The block's first row is row `first_row` of the whole matrix. The arithmetic is always in f64.
#[kernel(block = (STRIP, STRIP), tile = (LEAF, LEAF), types = [f32, f64])]
pub fn cholesky_leaf<T: Float>(
    block: GlobalMut<T>,
    first_row: usize,
    failure: GlobalMut<f64>,
    columns: Shared<f64, 2, LEAF>,
) {
    let (x, y) = (thread::thread_idx_x() as usize, thread::thread_idx_y() as usize);
    let load = |row: usize, col: usize| if col <= row { block.get_or_zero(row, col).into() } else { 0.0 };
    let mut own: [[f64; OWN]; OWN] =
        from_fn(|i| from_fn(|j| if j <= i { load(i * STRIP + y, j * STRIP + x) } else { 0.0 }));

    let mut first_failure = (0, 0.0);

    for start in (0..block.rows()).step_by(STRIP) {
        let mut own_pivot = 1.0;
        for step in 0..STRIP.min(block.rows() - start) {
            // Two buffers take turns, so that one barrier for each column is enough.
            let column = columns.shifted(step % 2, 0);
            if x == step {
                (0..OWN).for_each(|i| column.set(0, i * STRIP + y, own[i][0]));
            }
            thread::sync_threads();

            let pivot = column.get(0, step);
            let [in_rows, in_cols]: [[f64; OWN]; 2] = [y, x].map(|first| from_fn(|i| column.get(0, i * STRIP + first)));
            let reciprocal = 1.0 / pivot;
            let mut multipliers = [0.0; OWN];
            // The rows past the end of the block hold only zeros, and are left out.
            for i in 0..OWN {
                if start + i * STRIP < block.rows() {
                    multipliers[i] = if i * STRIP + x > step { quotient(in_cols[i], pivot, reciprocal) } else { 0.0 };
                    own[i] = from_fn(|j| if j <= i { (-in_rows[i]).fma(multipliers[j], own[i][j]) } else { 0.0 });
                }
            }
            own_pivot = if x == step { pivot } else { own_pivot };
            if !is_valid_pivot(pivot) && first_failure.0 == 0 {
                first_failure = (first_row + start + step + 1, pivot);
            }
        }

        let root = math::sqrt(own_pivot);
        for i in 0..OWN {
            let (row, col) = (start + i * STRIP + y, start + x);
            if col <= row {
                block.set_if_inside(row, col, T::from_f64(if col == row { root } else { own[i][0] / root }));
            }
        }
        // The next strip moves into the first registers, because a register cannot be chosen by a number at run time.
        own = from_fn(|i| from_fn(|j| if j <= i && i + 1 < OWN { own[i + 1][j + 1] } else { 0.0 }));
    }

    let (row, pivot) = first_failure;
    if row > 0 && thread::index_in_block() == 0 {
        note_failure(failure, row, pivot);
    }
}
