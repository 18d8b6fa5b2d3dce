//! Recomputes entries of a product on the CPU.

use crate::matrix::Rect;
use crate::ops::sample::{FloatLimits, Sum, check_patches, column_pieces, input_values, patches, values};
use crate::{DType, Input, Result, Verification, View};

/// What `C = αAB + βC` needs to be checked: the factors, and the sampled entries of C as they were.
pub struct Before {
    alpha: f64,
    beta: f64,
    patches: Vec<(Rect, Vec<f64>)>,
}

impl Before {
    pub fn read(output: View, (alpha, beta): (f64, f64)) -> Result<Self> {
        let patches = patches(output.shape()).into_iter().filter(|_| beta != 0.0);
        let patches = patches.map(|patch| Ok((patch, values(output.part(patch))?))).collect::<Result<_>>()?;
        Ok(Self { alpha, beta, patches })
    }

    /// An entry's value and the size of its terms, from those of the product.
    fn blend(&self, patch: Rect, entry: usize, product: [f64; 2]) -> [f64; 2] {
        let old = self.patches.iter().find(|(own, _)| *own == patch).map_or(0.0, |(_, old)| self.beta * old[entry]);
        let [value, magnitude] = product.map(|number| if self.alpha == 0.0 { 0.0 } else { self.alpha * number });
        [value + old, magnitude.abs() + old.abs()]
    }
}

/// Both factors have the depth down their rows. With `centers`, each of their columns first loses its mean.
///
/// Each of `roundings` may change a term by half a unit in the arithmetic's last place, so the error in an entry is at
/// most about so many half-units of the sum of its terms' magnitudes. The reference itself adds two.
pub fn verify(
    factors: [Input; 2],
    (centers, before): (bool, Option<&Before>),
    output: View,
    (roundings, arithmetic): (usize, DType),
) -> Result<Verification> {
    let (sums, stored, depth) =
        (FloatLimits::of(arithmetic), FloatLimits::of(output.dtype()), factors[0].cells.shape().0);
    let narrowing = if output.dtype() == arithmetic { 0.0 } else { stored.rounding };
    let roundings = roundings + before.map_or(0, |_| 4);
    let bound = ((roundings + 2) as f64 * sums.rounding + narrowing).exp_m1();

    check_patches(output.shape(), bound, |patch| {
        let sides = [(patch.top, patch.rows), (patch.left, patch.cols)];
        let [a, b] = [0, 1].map(|i| {
            Columns::new(factors[i], Rect { top: 0, left: sides[i].0, rows: depth, cols: sides[i].1 }, centers)
        });
        let (a, b) = (a?, b?);
        let (dots, norms) = (a.dots(&b)?, if centers { Some((a.norms(sums)?, b.norms(sums)?)) } else { None });

        let entries = values(output.part(patch))?.into_iter().zip(dots).enumerate();
        let errors = entries.map(|(entry, (found, dot))| {
            let magnitude =
                norms.as_ref().map_or(dot.magnitude, |(a, b)| a[entry / patch.cols] * b[entry % patch.cols]);
            let product = [dot.total(), magnitude];
            let [expected, magnitude] = before.map_or(product, |before| before.blend(patch, entry, product));
            // Whether a sum overflows on the way depends on the order of its terms.
            let may_overflow = magnitude.is_nan() || magnitude * (1.0 + bound) > stored.largest;
            match found.is_finite() {
                false if may_overflow => 0.0,
                _ => stored.error(found, expected, magnitude + depth as f64 * sums.tiniest),
            }
        });
        Ok(errors.collect())
    })
}

/// A few whole columns of a factor.
struct Columns<'a> {
    factor: Input<'a>,
    part: Rect,
    means: Vec<f64>,
}

impl<'a> Columns<'a> {
    fn new(factor: Input<'a>, part: Rect, centers: bool) -> Result<Self> {
        let mut sums = vec![Sum::default(); part.cols];
        for piece in column_pieces(part).filter(|_| centers) {
            input_values(&factor, piece)?.into_iter().enumerate().for_each(|(i, value)| sums[i % part.cols].add(value));
        }
        Ok(Self { factor, part, means: sums.iter().map(|sum| sum.total() / part.rows.max(1) as f64).collect() })
    }

    fn read(&self, piece: Rect) -> Result<Vec<f64>> {
        let cells = input_values(&self.factor, piece)?.into_iter().zip(self.means.iter().cycle());
        Ok(cells.map(|(value, mean)| value - mean).collect())
    }

    fn dots(&self, other: &Self) -> Result<Vec<Sum>> {
        let mut dots = vec![Sum::default(); self.part.cols * other.part.cols];
        for (own, theirs) in column_pieces(self.part).zip(column_pieces(other.part)) {
            for (xs, ys) in self.read(own)?.chunks(own.cols).zip(other.read(theirs)?.chunks(theirs.cols)) {
                let terms = xs.iter().flat_map(|x| ys.iter().map(move |y| x * y));
                dots.iter_mut().zip(terms).for_each(|(dot, term)| dot.add(term));
            }
        }
        Ok(dots)
    }

    /// The device centres each panel on its own means, so its terms are others than these. The product of two columns'
    /// norms bounds both, once it allows for the means' own rounding in f64.
    fn norms(&self, sums: FloatLimits) -> Result<Vec<f64>> {
        let (squares, share) = (self.dots(self)?, FloatLimits::of(DType::F64).rounding / sums.rounding);
        let norm = |(i, mean): (usize, &f64)| {
            squares[i * self.part.cols + i].total().sqrt() + share * mean.abs() * (self.part.rows as f64).sqrt()
        };
        Ok(self.means.iter().enumerate().map(norm).collect())
    }
}
