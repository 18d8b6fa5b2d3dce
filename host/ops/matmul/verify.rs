//! Recomputes entries of a product on the CPU.

use crate::matrix::Rect;
use crate::ops::sample::{check_patches, floats};
use crate::{DType, Result, Verification, View};

/// How much of the depth is read at a time.
const DEPTH_PER_READ: usize = 1 << 14;

/// Each of `roundings` may change a term by half a unit in its last place, so the error in an entry is at most about
/// `roundings` such half-units of the sum of its terms' magnitudes. The reference itself adds two.
pub fn verify(a: View, b: View, output: View, roundings: usize) -> Result<Verification> {
    let (epsilon, tiniest, largest) = match output.dtype() {
        DType::F32 => (f32::EPSILON.into(), f32::MIN_POSITIVE.into(), f32::MAX.into()),
        _ => (f64::EPSILON, f64::MIN_POSITIVE, f64::MAX),
    };
    let (depth, bound) = (a.shape().1, ((roundings + 2) as f64 * epsilon / 2.0).exp_m1());
    check_patches(output.shape(), bound, |patch| {
        let found = floats(output.part(patch))?;
        let errors = found.into_iter().zip(dot_products(a, b, patch)?).map(|(found, dot)| {
            let expected = dot.sum + if dot.sum.is_finite() { dot.lost } else { 0.0 };
            // Whether a sum overflows on the way depends on the order of its terms.
            let may_overflow = dot.magnitude.is_nan() || dot.magnitude * (1.0 + bound) > largest;
            match found.is_finite() {
                false if may_overflow => 0.0,
                // Near zero, a rounding is no longer relative.
                _ => (found - expected).abs() / (dot.magnitude + (depth + 1) as f64 * tiniest),
            }
        });
        Ok(errors.collect())
    })
}

/// A sum that keeps what each addition rounds away, as Neumaier's does.
#[derive(Clone, Default)]
struct Dot {
    sum: f64,
    lost: f64,
    magnitude: f64,
}

impl Dot {
    fn add(&mut self, term: f64) {
        let (large, small) = if self.sum.abs() >= term.abs() { (self.sum, term) } else { (term, self.sum) };
        self.sum = large + small;
        self.lost += (large - self.sum) + small;
        self.magnitude += term.abs();
    }
}

fn dot_products(a: View, b: View, patch: Rect) -> Result<Vec<Dot>> {
    let mut dots = vec![Dot::default(); patch.cells()];
    for Rect { left: start, cols: depth, .. } in Rect::whole((1, a.shape().1)).pieces(DEPTH_PER_READ) {
        let rows = floats(a.part(Rect { left: start, cols: depth, ..patch }))?;
        let cols = floats(b.t().part(Rect { top: patch.left, left: start, rows: patch.cols, cols: depth }))?;
        let pairs = rows.chunks(depth).flat_map(|row| cols.chunks(depth).map(move |col| (row, col)));
        for (dot, (row, col)) in dots.iter_mut().zip(pairs) {
            row.iter().zip(col).for_each(|(x, y)| dot.add(x * y));
        }
    }
    Ok(dots)
}
