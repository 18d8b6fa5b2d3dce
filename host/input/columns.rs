//! The means and deviations of a matrix's columns, in the host's memory, and the pass that measures them.

use crate::base::try_filled;
use crate::matrix::Storage;
use crate::pass::Task;
use crate::pass::{FloatLimits, Prepared};
use crate::reduction::Reduction;
use crate::{DType, Per, Result, Statistic, View, ViewMut, Writable};
use std::{cell::Cell, marker::PhantomData, ops::RangeInclusive, sync::Arc};

/// A dry run takes memory for the statistics of at most this many columns, and only pretends to for more. Pretended memory
/// is planned as a file is, so the plan can then differ a little from that of a real run.
const MOST_COLUMNS_OF_A_DRY_RUN: usize = 1 << 20;

/// How many elements the host changes at once.
const ELEMENTS_AT_ONCE: usize = 1 << 16;

/// Numbers of these sizes can be squared and added up in this type, without overflow or underflow.
pub fn safe_range(dtype: DType) -> RangeInclusive<f64> {
    if dtype == DType::F64 { 1e-120..=1e120 } else { 1e-11..=1e11 }
}

/// Whether a column counts as constant, because its standard deviation is only the noise of rounding to `dtype`.
///
/// The limit is between one and two units in the last place of the mean. It depends neither on the number of rows nor on
/// the column's scale. Integers and 8-bit floats are taken as exact, so their columns are constant only if all is equal.
pub fn is_constant(mean: f64, deviation: f64, dtype: DType) -> bool {
    let is_rounded = dtype.is_float() && !dtype.is_8_bit_float();
    deviation <= if is_rounded { 2.0 * FloatLimits::of(dtype).rounding * mean.abs() } else { 0.0 }
}

/// What standardising divides a column by. For a [constant](is_constant) column it is infinite, which gives zeros.
pub fn divisor(mean: f64, deviation: f64, dtype: DType) -> f64 {
    if is_constant(mean, deviation, dtype) { f64::INFINITY } else { deviation }
}

/// The statistics that centre or standardise each column of a matrix.
pub(super) struct Columns<'a> {
    matrix: Prepared<'a>,
    /// A row for the means, one for their remainders, and if the columns are standardised, one for their divisors.
    rows: Vec<Writable<'a>>,
    is_dry: bool,
    /// The memory behind the rows, which is reached only through them.
    _memory: Vec<Vec<f64>>,
    /// The task writes the rows through a shared borrow, so only one thread may have such a borrow.
    _not_shared: PhantomData<Cell<()>>,
}

impl<'a> Columns<'a> {
    /// Makes room for the statistics. [`Self::task`] fills it.
    pub fn new(matrix: Prepared<'a>, standardizes: bool, is_dry: bool) -> Result<Self> {
        let (shape, mut rows, mut memory) = ((1, matrix.shape().1), Vec::new(), Vec::new());
        for _ in statistics(standardizes) {
            if is_dry && shape.1 > MOST_COLUMNS_OF_A_DRY_RUN {
                rows.push(ViewMut::unwritten(DType::F64, shape).into());
                continue;
            }
            let mut row = try_filled(0.0, shape.1)?;
            let storage = Storage::Pageable(row.as_mut_ptr() as usize);
            // SAFETY: the vector holds this row, and `Self` keeps the vector without touching it. Only `Self::rows` lets a
            // view outlive a borrow of `Self`, and its caller answers for that.
            rows.push(unsafe { ViewMut::exclusive(View::dense(storage, DType::F64, shape)) }.into());
            memory.push(row);
        }
        Ok(Self { matrix, rows, is_dry, _memory: memory, _not_shared: PhantomData })
    }

    /// The means, their remainders and any divisors, as the operands of a step.
    ///
    /// # Safety
    /// The views are not used after `self` is dropped, and are not read while its task runs.
    pub unsafe fn rows(&self) -> Vec<View<'a>> {
        self.rows.iter().map(|row| **row).collect()
    }

    /// The pass that measures the columns.
    pub fn task(&self) -> Task<'_> {
        let (standardizes, dtype) = (self.rows.len() == statistics(true).len(), self.matrix.noise_dtype());
        let reduction = Reduction::new(self.matrix.clone(), Per::Column, statistics(standardizes).into(), 0);
        let mut task = Task::writing(reduction, self.rows.clone());
        if standardizes && !self.is_dry {
            task.afterwards = Arc::new(move |rows| turn_into_divisors(rows, dtype));
        }
        task
    }
}

fn statistics(standardizes: bool) -> &'static [Statistic] {
    use Statistic::{Mean, MeanRemainder, Std};
    if standardizes { &[Mean, MeanRemainder, Std] } else { &[Mean, MeanRemainder] }
}

/// Replaces each deviation with its [`divisor`].
fn turn_into_divisors(rows: &[Writable], dtype: DType) -> Result<()> {
    let &[means, _, deviations] = rows else { unreachable!("standardising measures three statistics") };
    crate::matrix::Rect::whole(means.shape()).pieces(ELEMENTS_AT_ONCE).try_for_each(|piece| {
        let pairs = means.part(piece).to_vec()?.into_iter().zip(deviations.part(piece).to_vec()?);
        let divisors: Vec<f64> = pairs.map(|(mean, deviation)| divisor(mean, deviation, dtype)).collect();
        // SAFETY: the measuring pass has ended, and the next pass has not begun.
        unsafe { deviations.part(piece).write_from(bytemuck::cast_slice(&divisors)) }
    })
}
