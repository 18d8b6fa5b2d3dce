//! The Cholesky factorisation of a wide block on the diagonal, by one thread block.
//!
//! The thread block takes 64 rows at a time. It solves them with the finished triangle above them, subtracts their Gram matrix
//! from their square on the diagonal, and factors that square. One launch on one multiprocessor is what lets the whole
//! factorisation run beside a large GEMM: every further launch would have to wait for a multiprocessor again.

use super::strip::{
    DIAGONAL, HALVES, PADDED_STRIP, RECIPROCALS, Strip, Sums, TRIANGLE_EDGE, Triangle, own_col, own_columns, own_row,
};
use super::substitute::{Stages, multiply_solved, rows_of_warp, substitute_rows, warp_index};
use super::{PANEL, STRIP, THREADS, WIDE_LEAF};
use crate::triangular::{is_valid_pivot, note_failure, quotient};
use core::array::from_fn;
use simt::mma::COLS;
use simt::{Float, GlobalMut, SharedStages, kernel, math, thread, warp};

/// Does what [`cholesky_leaf`](crate::triangular::cholesky::cholesky_leaf) does, for a larger block. The upper triangle is
/// ignored, and is not written.
#[kernel(block = THREADS, tile = (WIDE_LEAF, WIDE_LEAF), arch = Sm80, types = [f32, f64])]
pub fn cholesky_wide<T: Float>(
    block: GlobalMut<T>,
    first_row: usize,
    failure: GlobalMut<f64>,
    coefficients: SharedStages<f64, PANEL, PADDED_STRIP, 2>,
    triangles: SharedStages<f64, TRIANGLE_EDGE, TRIANGLE_EDGE, 2>,
) {
    let stages = Stages { coefficients, triangles };
    for top in (0..block.rows()).step_by(PANEL) {
        let left_of_square = block.window((top, 0), (PANEL, top));
        substitute_rows(block.window((0, 0), (top, top)), rows_of_warp(left_of_square), stages);
        thread::sync_threads(); // Each warp reads the rows that the other warps have solved.
        let sums = multiply_solved(rows_of_warp(left_of_square), left_of_square, stages);
        factor_square(block.window((top, top), (PANEL, PANEL)), sums, stages, first_row + top, failure);
    }
}

/// Factors `square` less the `sums`. For each strip, one warp has the part on the diagonal, and the later warps solve with it.
#[inline(always)]
fn factor_square<T: Float>(
    square: GlobalMut<T>,
    mut sums: Sums,
    stages: Stages,
    first_row: usize,
    failure: GlobalMut<f64>,
) {
    let (coefficients, triangle) = (stages.coefficients.stage(0), stages.triangles.stage(0));
    let (warp, rows) = (warp_index(), rows_of_warp(square));
    let mut next = Strip::load(rows, 0);
    for strip in 0..square.rows().div_ceil(STRIP) {
        let (left, is_below) = (strip * STRIP, warp > strip && rows.rows() > 0);
        let mut own = sums.subtracted_from(next);
        next = Strip::load(rows, left + STRIP);
        if warp == strip {
            factor_strip(own, rows.window((0, left), (STRIP, STRIP)), triangle, first_row + left, failure);
        }
        thread::sync_threads(); // The triangle is ready.
        if is_below {
            own = own.solved(triangle);
            own.store(rows, left);
            own.publish(coefficients, warp);
        }
        thread::sync_threads(); // The solved rows are the coefficients of the later strips.
        if is_below {
            // A warp stops at the diagonal. So the warp with the next triangle has the least to do, and starts on it early.
            sums.advance(own, coefficients, strip, warp);
        }
    }
}

/// One warp factors a strip on the diagonal. It stores the factor in `place`, and makes the `triangle` for the other warps.
#[inline(always)]
fn factor_strip<T: Float>(
    mut own: Strip<f64>,
    place: GlobalMut<T>,
    triangle: Triangle,
    first_row: usize,
    failure: GlobalMut<f64>,
) {
    let (lane, mut own_pivot) = (warp::lane_id() as usize, 1.0);
    for step in 0..STRIP {
        let on_diagonal = own.shuffle(step % COLS, step / COLS, step);
        let pivot = if step < place.rows() { on_diagonal } else { 1.0 };
        let (reciprocal, column, before) = (1.0 / pivot, own.column(step), own);
        let below_pivot = from_fn(|row| if own_row(row) > step { column[row] } else { 0.0 });
        for half in 0..HALVES {
            if half >= step / COLS {
                let multipliers = from_fn(|col| {
                    let mirrored = before.shuffle(own_col(0) + col, half, step);
                    if own_col(half) + col > step { quotient(mirrored, pivot, reciprocal) } else { 0.0 }
                });
                own.eliminate(half, below_pivot, multipliers);
                if own_row(0) == 0 {
                    own_columns(triangle).set_adjacent(step, half * COLS, multipliers);
                }
            }
        }
        own_pivot = if lane == step { pivot } else { own_pivot };
    }

    // Each of the first 16 lanes has kept one pivot, so all the square roots are taken at once.
    let root = math::sqrt(own_pivot);
    if lane < STRIP {
        triangle.set(DIAGONAL, lane, root);
        triangle.set(RECIPROCALS, lane, 1.0 / root);
    }
    if lane == warp::warp_ballot(!is_valid_pivot(own_pivot)).trailing_zeros() as usize {
        note_failure(failure, first_row + lane + 1, own_pivot);
    }
    warp::sync_warp();
    place.set_if_inside(lane, lane, T::from_f64(root));
    own.divided_by_diagonal(triangle).store_below_diagonal(place);
}
