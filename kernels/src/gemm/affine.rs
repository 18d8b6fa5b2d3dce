//! Shifts and scales a column in f32, as accurately as its steps would in f64, and fills its missing values.
//!
//! The [thin GEMM](super::thin) has time for only a few f32 instructions on each element, and none for a division in f64. So it
//! reads a table, in which a small kernel has turned each column's steps into a few numbers.

use super::squares::{EDGE, Square};
use crate::elementwise::steps::{Action, Steps};
use core::{array::from_fn, hint::select_unpredictable};
use simt::partition::THREADS;
use simt::{Float, Global, GlobalMut, kernel, thread};

/// The rows of a table: the four numbers of a shift and a scaling, and then the value that a missing element ends up with.
pub const TABLE_ROWS: usize = 5;

/// Fills the first `cols` columns of `table` for the columns of a matrix. `code`, `scalars` and `per_column` are the matrix's
/// [`Steps`](struct@Steps). Further columns get zeros, so that the zeros past the matrix's edge stay zeros.
#[kernel(block = THREADS, tile = (TABLE_ROWS, THREADS))]
pub fn affine_table(code: u64, scalars: Global<f64>, per_column: Global<f64>, cols: usize, table: GlobalMut<f32>) {
    let steps = Steps { code_low: code, code_high: 0, scalars, per_column, per_row: scalars.window((0, 0), (0, 0)) };
    let col = thread::block_idx_x() as usize * THREADS + thread::thread_idx_x() as usize;
    let Affine { power, shift: [high, low], factor } = Affine::of(steps, col);
    let mut missing = None;
    steps.for_each(0, col, |step| missing = step.apply(missing));
    let numbers =
        if col < cols { [power, high, low, factor, missing.unwrap_or(0.0) as f32] } else { [0.0; TABLE_ROWS] };
    for row in 0..TABLE_ROWS {
        table.set_if_inside(row, col, numbers[row]);
    }
}

/// Prepares the first `rows` rows of a square, whose columns start at column `col` of the table. The other rows become zeros.
#[inline(always)]
pub(super) fn prepare(
    square: Square<f32>,
    rows: usize,
    (table, col): (Global<f32>, usize),
    is_missing: impl Fn(f32) -> bool,
) -> Square<f32> {
    let [power, high, low, factor, filled]: [[f32; EDGE]; TABLE_ROWS] =
        from_fn(|row| table.get_adjacent_or_zero(row, col));
    // A branch for each element would cost more than the arithmetic that it skips.
    let prepared = |x: f32, j: usize| {
        select_unpredictable(is_missing(x), filled[j], (x.fma(power[j], high[j]) + low[j]) * factor[j])
    };
    from_fn(|i| from_fn(|j| select_unpredictable(i < rows, prepared(square[i][j], j), 0.0)))
}

/// At most one shift, followed by at most one scaling, in the form `(x · power + shift[0] + shift[1]) · factor`.
///
/// The shift has two terms, so that a large mean cancels exactly. `power` is a power of two, so multiplying by it is exact. It
/// does most of the scaling first, and so keeps the other numbers in the range of f32 however large or small the column is.
struct Affine {
    power: f32,
    shift: [f32; 2],
    factor: f32,
}

impl Affine {
    #[inline(always)]
    fn of(steps: Steps, col: usize) -> Self {
        let (mut shift, mut remainder, mut factor) = (0.0, 0.0, 1.0);
        steps.for_each(
            0,
            col,
            #[inline(always)]
            |step| {
                let [a, b, c] = step.operands;
                if step.is(Action::Multiply) {
                    factor = a;
                } else if step.is(Action::Divide) || step.is(Action::Standardize) {
                    factor = 1.0 / if step.is(Action::Divide) { a } else { c };
                }
                if step.shifts() {
                    (shift, remainder) = (if step.is(Action::Add) { a } else { -a }, -b);
                }
            },
        );
        if !(shift.is_finite() && factor.is_finite()) {
            return Self { power: 1.0, shift: [shift as f32, 0.0], factor: factor as f32 };
        }
        // The power is as near to the factor as f32 allows, but never so large that the scaled shift would overflow.
        let wanted = exponent(factor).clamp(f32::MIN_EXP - 1, f32::MAX_EXP - 1);
        let chosen = wanted.min(f32::MAX_EXP - 2 - exponent(shift + remainder));
        let (power, inverse) = (power_of_two(chosen), power_of_two(-chosen));
        // The first term must be the f32 nearest to the whole shift, however the step has divided the shift between its own
        // two terms. Only then is the second term no larger than any difference, so that rounding it does no harm.
        let high = ((shift + remainder) * power) as f32;
        let low = (shift * power - f64::from(high) + remainder * power) as f32;
        Self { power: power as f32, shift: [high, low], factor: ((factor * inverse) as f32).clamp(f32::MIN, f32::MAX) }
    }
}

const MANTISSA_BITS: u32 = f64::MANTISSA_DIGITS - 1;
const EXPONENT_BIAS: i32 = f64::MAX_EXP - 1;

/// The exponent of the number's leading bit. For 0, it is lower than that of any normal number.
#[inline(always)]
fn exponent(number: f64) -> i32 {
    (number.abs().to_bits() >> MANTISSA_BITS) as i32 - EXPONENT_BIAS
}

#[inline(always)]
fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + EXPONENT_BIAS) as u64) << MANTISSA_BITS)
}
