//! The Gram matrix of a tall matrix's standardised columns, in one pass over the matrix.
//!
//! The diagonal of the centred Gram matrix holds the columns' variances. So the columns need no pass to measure them, and
//! the small result is divided by the deviations afterwards. This fails only for a column whose squares leave the range of
//! the arithmetic. The caller then measures the columns first, and divides them before they are multiplied.

use crate::base::try_filled;
use crate::engine::Sequence;
use crate::gemm::Syrk;
use crate::input::{divisor, safe_range, starts_with_huge_integers};
use crate::operations::copy::Copying;
use crate::pass::{Prepared, Task, values};
use crate::{DType, Result, View, ViewMut, Writable};

/// The host divides the result by the deviations. If the matrix has at least this many rows for each column, that division is
/// much quicker than the pass.
const FEWEST_ROWS_PER_COLUMN: usize = 256;

/// The host reads this many of the first rows, to see that each column varies.
const SAMPLED_ROWS: usize = 64;

/// The share of the progress that the pass over the matrix stands for.
const SHARE_OF_PASS: f64 = 0.9;

/// Writes the Gram matrix of the standardised columns of `a`. Returns false, and writes nothing, if one pass does not suit `a`.
pub fn in_one_pass(sequence: &mut Sequence, a: Prepared, arithmetic: DType, output: Writable) -> Result<bool> {
    let ((rows, cols), is_dry) = (a.shape(), sequence.is_dry());
    let is_real = !a.elements.dtype().is_complex() && !output.dtype().is_complex();
    let is_tall = cols > 0 && rows / cols >= FEWEST_ROWS_PER_COLUMN;
    if !(a.is_plain() && is_real && is_tall) || starts_with_huge_integers(a.elements, is_dry)? {
        return Ok(false);
    }
    let arithmetic = DType::arithmetic([arithmetic, output.dtype()]);
    if !is_dry && may_underflow(a.elements, arithmetic)? {
        return Ok(false);
    }
    let (mut workspace, mut means) = (sequence.workspace(arithmetic, (cols, cols), None)?, try_filled(0.0, 2 * cols)?);
    let (centred, noise_dtype) = (workspace.matrix(), a.noise_dtype());
    let results = vec![centred, ViewMut::new(&mut means, 2, cols)?.into()];
    sequence.run(&[Task::writing(Syrk { a, centers: true }, results)], SHARE_OF_PASS)?;
    // The report should give the check of the product, and not the check of the copy that follows.
    let verification = sequence.report().verification;

    let mut gram;
    let result = if is_dry {
        *centred
    } else {
        gram = values(*centred)?;
        let deviations: Vec<f64> =
            gram.iter().step_by(cols + 1).map(|squares| (squares / rows as f64).sqrt()).collect();
        // A deviation that is NaN fails this test too.
        if !deviations.iter().all(|deviation| deviation <= safe_range(arithmetic).end()) {
            return Ok(false);
        }
        let divisors: Vec<f64> = (0..cols).map(|col| divisor(means[col], deviations[col], noise_dtype)).collect();
        // Dividing by the product of two divisors keeps the result exactly symmetric.
        for (row, of_row) in gram.chunks_mut(cols).zip(&divisors) {
            row.iter_mut().zip(&divisors).for_each(|(element, of_col)| *element /= of_row * of_col);
        }
        View::new(&gram, cols, cols)?
    };
    sequence.run(&[Task::writing(Copying(result.into()), vec![output])], 1.0)?;
    sequence.report().verification = verification;
    Ok(true)
}

/// Whether the squares of some centred column may be too small for the arithmetic. The first rows can rule that out,
/// because more rows only add to those squares. Integers are never too small.
fn may_underflow(matrix: View, arithmetic: DType) -> Result<bool> {
    if !matrix.dtype().is_float() {
        return Ok(false);
    }
    let (sample, (rows, cols)) = (values(matrix.slice(..SAMPLED_ROWS, ..))?, matrix.shape());
    let least_difference = safe_range(arithmetic).start() * (rows as f64).sqrt();
    let varies = |col: usize| sample.chunks(cols).any(|row| (row[col] - sample[col]).abs() >= least_difference);
    Ok(!(0..cols).all(varies))
}
