//! The leading eigenpairs of a covariance matrix C, each accurate relative to its own eigenvalue.
//!
//! One run of Lanczos, or one dense decomposition, is accurate only relative to the largest eigenvalue. So the work goes
//! in *stages*. A stage finds the pairs that stand clear of its rounding errors, and [deflates](super::deflation) them.
//! The next stage then has a smaller largest eigenvalue, and smaller errors. Ordinary data takes one stage.

use super::deflation::Deflation;
use super::dense::Dense;
use super::lanczos::{self, Multiply, RitzPairs};
use super::tall::{self, norm};
use crate::{Result, View, ViewMut};
use faer::{Mat, MatRef};
use fastrand::Rng;

/// Rounding explains a residual of up to so many times its typical size.
pub const ROUNDING_MARGIN: f64 = 32.0;

/// Only a pair whose rounding errors may exceed this share of its eigenvalue is excused from the tolerance. Any other
/// pair must meet the tolerance as it stands, so a tolerance that is out of reach is not reported as met.
const EXCUSABLE_SHARE: f64 = 1e-8;

/// An eigenvalue whose typical rounding error exceeds this share of it cannot be trusted to 0.1%.
const NOISY_SHARE: f64 = 1e-4;

/// A stage deflates no eigenvalue below this share of its largest one. Such a pair's vector carries errors of the larger
/// pairs, which deflation would pass on to all later stages.
const SMALLEST_DEFLATED_SHARE: f64 = 1e-4;

/// Where rounding keeps even the largest eigenvalue from the tolerance, a stage settles those down to this share of it.
/// A stage of their own would gain them less than a digit.
pub const SMALLEST_EXCUSED_SHARE: f64 = 1e-2;

/// The squares of smaller numbers lose digits to underflow.
const SMALLEST_SCALE: f64 = 1e-145;

/// The limit on the products of one stage.
const MOST_PRODUCTS: usize = 300;

/// A stage gives up after so many products without a smaller residual.
const PATIENCE: usize = 12;

#[derive(Clone, Copy)]
pub struct Solver {
    /// How many pairs to find.
    pub count: usize,
    /// An upper bound on the rank of C. The eigenvalues beyond it are 0.
    pub rank: usize,
    /// How many vectors to multiply at once. If this is the order of C, then C is decomposed whole.
    pub width: usize,
    /// The largest ‖Cv - λv‖ to allow, as a share of λ.
    pub tolerance: f64,
    /// The unit roundoff of the products.
    pub roundoff: f64,
    /// If C is a Gram matrix that was computed beforehand, the norm of its error once it is scaled to a diagonal of ones.
    pub gram_error: Option<f64>,
    /// Whether no more accurate way is left to try. Only then does rounding excuse a pair from the tolerance.
    pub is_last_resort: bool,
    pub seed: u64,
}

pub struct Eigenpairs {
    /// The largest first.
    pub values: Vec<f64>,
    /// Orthonormal columns.
    pub vectors: Mat<f64>,
    /// The smallest tolerance that all pairs meet.
    pub residual: f64,
    /// Where the eigenvalues sink into rounding noise, if they do.
    pub noise: Option<Noise>,
}

#[derive(Clone, Copy)]
pub struct Noise {
    /// How many leading pairs stand clear of the noise.
    pub resolved: usize,
    /// The standard deviation of the noise.
    pub deviation: f64,
}

/// The rounding errors of a product with C, in the coordinates that a deflation has left.
#[derive(Clone, Copy)]
pub struct Rounding {
    roundoff: f64,
    /// The typical error in the product of a row of the data with a unit vector.
    deviation: f64,
    /// The part of the error in a product with C that does not shrink with the eigenvalues.
    constant: f64,
}

impl Rounding {
    /// For products that go through the data, as `Aᵀ(AQ)` does.
    pub fn new(roundoff: f64, scales: &[f64]) -> Self {
        let deviation = roundoff * norm(scales) + SMALLEST_SCALE;
        Self { roundoff, deviation, constant: deviation * deviation }
    }

    /// The typical residual that rounding leaves, in a stage with this largest eigenvalue.
    pub fn floor(&self, largest: f64) -> f64 {
        let largest = largest.max(0.0);
        2.0 * self.roundoff * largest + 0.5 * self.deviation * largest.sqrt() + self.constant
    }
}

/// `error` as a share of an eigenvalue, which rounding may have made 0 or negative.
pub fn share_of(value: f64, error: f64) -> f64 {
    if error <= 0.0 { 0.0 } else { error / value.max(error * f64::EPSILON) }
}

impl Solver {
    /// `scales` holds the square roots of C's diagonal. `whole` is C, if that is stored. The caller must check the result's
    /// residual.
    pub fn solve(
        &self,
        dense: &mut Dense,
        scales: Vec<f64>,
        whole: Option<View>,
        multiply: Multiply,
    ) -> Result<Eigenpairs> {
        let (mut start, mut random) = (Mat::zeros(scales.len(), 0), Rng::with_seed(self.seed));
        let mut deflation = Deflation::new(scales);
        let (mut values, mut residual, mut noise) = (Vec::new(), 0.0f64, None);
        loop {
            let (scales, found) = (deflation.scales(), values.len());
            let wanted = self.count.min(self.rank) - found;
            let mut rounding = Rounding::new(self.roundoff, scales);
            if self.gram_error.is_some() {
                // A product with a stored matrix rounds terms as large as the squares of the scales.
                rounding.constant += rounding.deviation * norm(scales);
            }
            let mut multiply_deflated = |dense: &mut Dense, block: View, image: ViewMut| {
                if found == 0 {
                    return multiply(dense, block, image);
                }
                let expanded = deflation.expand_columns(dense.download(block)?.as_ref(), false);
                let mut product = tall::zeros(expanded.nrows(), expanded.ncols());
                multiply(dense, tall::view(expanded.as_ref()), tall::view_mut(&mut product))?;
                dense.copy(tall::view(deflation.reduce_columns(product).as_ref()), image)
            };
            let order = scales.len();
            let pairs = match whole.filter(|_| found == 0) {
                _ if self.width < order => {
                    let mut is_finished = self.stopping_rule(wanted, rounding);
                    lanczos::iterate(
                        dense,
                        start.as_ref(),
                        self.width,
                        &mut random,
                        (&mut multiply_deflated, whole.is_some()),
                        &mut is_finished,
                    )?
                }
                Some(whole) => lanczos::directly(dense, whole, self.count)?,
                None => {
                    let mut whole = tall::zeros(order, order);
                    multiply_deflated(
                        dense,
                        tall::view(Mat::identity(order, order).as_ref()),
                        tall::view_mut(&mut whole),
                    )?;
                    lanczos::directly(dense, tall::view(whole.as_ref()), self.count - found)?
                }
            };

            let floor = rounding.floor(pairs.values[0]);
            let (settled, reached) = self.settle(&pairs, wanted, floor, scales);
            residual = residual.max(reached);
            let resolved = leading(&pairs.values[..settled], floor / NOISY_SHARE);
            let first_noise = Noise { resolved: found + resolved, deviation: rounding.deviation };
            noise = noise.or((resolved < settled).then_some(first_noise));
            values.extend(pairs.values[..settled].iter().map(|value| value.max(0.0)));
            if settled == wanted {
                values.resize(self.count, 0.0);
                dense.free([pairs.images]);
                let mut vectors = pairs.vectors;
                vectors.truncate(order, self.count - found);
                let vectors = if found == 0 { vectors } else { deflation.expand_columns(vectors.as_ref(), true) };
                return Ok(Eigenpairs { values, vectors, residual, noise });
            }
            // A vector's image is one step of the power method further on. In that step each element has become accurate
            // relative to its own coordinate's scale, which deflation needs.
            let images = dense.move_to_host(pairs.images)?;
            (0..settled).for_each(|pair| deflation.deflate(images.col_as_slice(pair).to_vec()));
            start = deflation.reduce_columns(pairs.vectors.get(.., settled..).to_owned());
        }
    }

    /// Ends a stage's iteration once the pairs that it can resolve have converged, or have stopped improving.
    fn stopping_rule(&self, wanted: usize, rounding: Rounding) -> impl FnMut(&[f64], &[f64]) -> bool {
        let (tolerance, mut history) = (self.tolerance, Vec::<f64>::new());
        move |values, residuals| {
            let (largest, floor) = (values[0], rounding.floor(values[0]));
            let smallest = match floor <= tolerance * largest {
                true if floor <= tolerance * values[wanted.max(1) - 1] => 0.0,
                true => (floor / tolerance).max(SMALLEST_DEFLATED_SHARE * largest),
                false => SMALLEST_EXCUSED_SHARE * largest,
            };
            let pairs = values.iter().zip(residuals).take(leading(values, smallest).max(1).min(wanted));
            let excess_over = |floor: f64| {
                pairs.clone().map(|(value, residual)| residual / floor.max(tolerance * value)).fold(0.0, f64::max)
            };
            let excess = excess_over(floor);
            let has_slowed = history.last().is_some_and(|last| excess > 0.7 * last);
            history.push(excess);
            let best = (0..history.len()).min_by(|&i, &j| history[i].total_cmp(&history[j])).unwrap_or(0);
            excess <= 1.0
                || (has_slowed && excess_over(ROUNDING_MARGIN * floor) <= 1.0)
                || history.len() >= MOST_PRODUCTS.min(best + 1 + PATIENCE)
        }
    }

    /// Decides how many of a stage's leading pairs are final, and gives the smallest tolerance that they meet. If no later
    /// stage can succeed, it takes all the `wanted` pairs as they are.
    fn settle(&self, pairs: &RitzPairs, wanted: usize, floor: f64, scales: &[f64]) -> (usize, f64) {
        let (values, largest) = (&pairs.values[..wanted], pairs.values[0]);
        let mut errors: Vec<f64> = pairs.residuals.iter().map(|residual| residual.max(floor)).collect();
        let precise = (0..wanted).take_while(|&pair| errors[pair] <= self.tolerance * values[pair]).count();
        let at_floor = errors[..wanted].iter().take_while(|&&error| error <= ROUNDING_MARGIN * floor).count();
        let is_excused = self.is_last_resort && precise == 0 && at_floor > 0;
        let settled = match precise {
            _ if is_excused && largest <= floor => at_floor,
            _ if is_excused => at_floor.min(leading(values, SMALLEST_EXCUSED_SHARE * largest)),
            _ if precise == 0 || precise == wanted => wanted,
            _ => precise.min(leading(values, SMALLEST_DEFLATED_SHARE * largest)),
        };
        if let Some(gram_error) = self.gram_error {
            let exposures = exposures(scales, pairs.vectors.subcols(0, settled));
            errors.iter_mut().zip(exposures).for_each(|(error, exposure)| *error = error.max(gram_error * exposure));
        }
        let reached = (values.iter().zip(errors).take(settled))
            .filter(|&(value, _)| !(is_excused && ROUNDING_MARGIN * floor > EXCUSABLE_SHARE * value))
            .map(|(&value, error)| share_of(value, error))
            .fold(0.0, f64::max);
        (if reached <= self.tolerance || self.is_last_resort { settled } else { wanted }, reached)
    }
}

/// How many of these falling values are at least `smallest`.
fn leading(values: &[f64], smallest: f64) -> usize {
    values.iter().take_while(|&&value| value >= smallest).count()
}

/// For each vector, how strongly a Gram matrix's errors act on the space that the vectors before it leave.
///
/// An element's error is relative to the scales of its row and its column. With D the diagonal matrix of the scales and P
/// the projection onto that space, the answer is an upper bound on ‖DP‖². It covers the whole space, not only the vector,
/// because the errors may have hidden a larger eigenvalue there.
fn exposures(scales: &[f64], vectors: MatRef<f64>) -> Vec<f64> {
    let mut axes: Vec<usize> = (0..scales.len()).collect();
    axes.sort_by(|&i, &j| scales[j].total_cmp(&scales[i]));
    let mut diagonal_of_p = vec![1.0f64; scales.len()];
    let exposure = |pair: usize| {
        // The largest axes count by their shares in P, and all the others as much as the largest of them.
        let (mut of_larger_axes, mut bound) = (0.0, f64::INFINITY);
        for &axis in &axes {
            bound = bound.min(of_larger_axes + scales[axis].powi(2));
            of_larger_axes += scales[axis].powi(2) * diagonal_of_p[axis].max(f64::EPSILON);
            if of_larger_axes >= bound {
                break;
            }
        }
        diagonal_of_p.iter_mut().zip(vectors.col(pair).iter()).for_each(|(share, element)| *share -= element * element);
        bound.min(of_larger_axes)
    };
    (0..vectors.ncols()).map(exposure).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Solves a diagonal matrix, and counts the products.
    fn solve(diagonal: &[f64], count: usize, tolerance: f64) -> (Eigenpairs, usize) {
        solve_with(diagonal, count, tolerance, None)
    }

    fn solve_with(diagonal: &[f64], count: usize, tolerance: f64, whole: Option<View>) -> (Eigenpairs, usize) {
        let (rank, roundoff, mut products) = (diagonal.len(), f64::EPSILON / 2.0, 0);
        let width = lanczos::block_width(rank, count);
        let solver =
            Solver { count, rank, width, tolerance, roundoff, gram_error: None, is_last_resort: true, seed: 1 };
        let mut multiply = |_: &mut Dense, block: View, image: ViewMut| {
            let block = tall::on_host::<f64>(block);
            products += 1;
            tall::fill(image, |i, j| diagonal[i] * block[(i, j)]);
            Ok(())
        };
        let engine = crate::Engine::builder().open().unwrap();
        let sequence =
            &mut crate::engine::Sequence::begin(&engine, false, Box::new(|_| std::ops::ControlFlow::Continue(())))
                .unwrap();
        let dense = &mut Dense { sequence, is_on_device: false, passes: 0, done: 0.0, end: 1.0 };
        let pairs =
            solver.solve(dense, diagonal.iter().map(|value| value.sqrt()).collect(), whole, &mut multiply).unwrap();
        assert!((pairs.vectors.transpose() * &pairs.vectors - Mat::<f64>::identity(count, count)).norm_max() < 1e-12);
        (pairs, products)
    }

    #[test]
    fn a_flat_spectrum_converges_through_restarts_below_a_huge_eigenvalue() {
        let mut diagonal: Vec<f64> = (0..300).map(|i| 1.0 - f64::from(i) / 400.0).collect();
        diagonal[0] = 1e200;
        let (pairs, products) = solve(&diagonal, 3, 1e-6);
        assert!(products > 8 && pairs.residual <= 1e-6, "{products}");
        assert!(pairs.values.iter().zip(&diagonal).all(|(found, expected)| (found / expected - 1.0).abs() < 1e-9));
    }

    #[test]
    fn a_stored_matrix_is_tested_only_when_its_basis_is_full_and_converges_as_fast() {
        let diagonal: Vec<f64> = (0..300).map(|i| 1.0 - f64::from(i) / 400.0).collect();
        let whole = Mat::from_fn(300, 300, |i, j| if i == j { diagonal[i] } else { 0.0 });
        let (pairs, products) = solve_with(&diagonal, 3, 1e-4, Some(tall::view(whole.as_ref())));
        // Between two restarts, only the first and the last product are followed by a test.
        assert!(products > 6 && products % 3 != 2 && products <= solve(&diagonal, 3, 1e-4).1 + 1, "{products}");
        assert!(pairs.values.iter().zip(&diagonal).all(|(found, expected)| (found / expected - 1.0).abs() < 1e-5));
    }

    #[test]
    fn a_low_rank_and_a_tolerance_that_cannot_be_met_both_end() {
        let mut diagonal = vec![0.0; 100];
        assert_eq!(solve(&diagonal, 4, 1e-10).0.values, [0.0; 4]);
        diagonal[7] = 2.0;
        let (pairs, _) = solve(&diagonal, 4, 0.0);
        assert!((pairs.values[0] - 2.0).abs() < 1e-14 && pairs.values[1] < 1e-28);
        assert!(pairs.residual > 0.0 && pairs.residual < 1e-13);
    }
}
