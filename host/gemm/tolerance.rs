//! How far the sums of a blocking may be from the exact sums.

use super::blocking::{Blocking, FIRST_CUTS};
use super::problem::{A, B, Problem};
use super::{epilogues, formats::Error, panels};
use crate::DType;
use crate::pass::{FloatLimits, Tolerance};

/// The roundings that a factor's steps are allowed, with the rounding from f64 to the plain panel.
const ROUNDINGS_OF_STEPS: usize = 4;

/// The roundings that are allowed for centring each panel on its own means, and for the extra rows that correct for that.
const ROUNDINGS_OF_CENTERING: usize = 256;

/// Counts the roundings that any one term goes through. Each rounding may change the term by half a unit in the last place.
pub fn of(problem: &Problem, blocking: &Blocking) -> Tolerance {
    let format = &blocking.format;
    let Error::Roundings { per_term, fixed } = format.error else { return Tolerance::EXACT };
    let error = |roundings: usize, dtype: DType| roundings as f64 * FloatLimits::of(dtype).rounding;

    let terms = format.terms(problem.kernel_k(blocking.k), blocking.splits).max(1);
    let cuts: usize = FIRST_CUTS.iter().map(|cuts| cuts.len()).sum();
    let launches = blocking.panels(problem) + cuts;
    let launches_between_totals = launches.min(format.longest_sum.div_ceil(terms).saturating_add(cuts + 1));
    let summing = error(per_term * terms + fixed + launches_between_totals, format.accumulator)
        + error(launches + blocking.splits, DType::F64);

    let preparing = |side: usize| {
        let factor = &problem.factors[side];
        let narrows = |plain: DType| DType::arithmetic([factor.elements.dtype.real_part(), plain]) != plain;
        let roundings = |plain| if factor.chain.is_empty() { usize::from(narrows(plain)) } else { ROUNDINGS_OF_STEPS };
        let prologue = panels::plain_dtype(problem, blocking, side).map_or(0.0, |plain| error(roundings(plain), plain));
        prologue + format.packing[side].swizzled().map_or(0.0, |swizzled| swizzled.rounding)
    };
    let centering = if problem.centers { error(ROUNDINGS_OF_CENTERING, format.accumulator) } else { 0.0 };
    let relative = summing + preparing(A) + preparing(B) + centering;
    Tolerance { relative, sums: format.accumulator, totals: epilogues::total_dtype(problem, blocking) }
}
