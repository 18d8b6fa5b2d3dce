//! What a PCA knows of each column, and how it shifts and scales the columns before it multiplies them.

use super::Pca;
use super::eigen::Eigenpairs;
use crate::base::{Advice, Setting};
use crate::input::{divisor, safe_range};
use crate::pass::{Action, Prepared};
use crate::{DType, Error, ErrorKind, Result, View};

/// The host memory that a PCA takes for each column: its statistics, and what is derived from them.
pub const HOST_BYTES_PER_COLUMN: usize = 16 * size_of::<f64>();

/// A column keeps 0.1% of its own size only if it is this many times larger than the rounding noise.
const CLEARANCE: f64 = 1e3;

/// A column that lies in the span of some components has at least this share of its variance explained by them.
const EXPLAINED_SHARE: f64 = 0.9;

/// Subtracting a mean that is below this share of its column's spread would change no digit of a variance.
const NEGLIGIBLE_MEAN: f64 = 1e-12;

pub struct Columns {
    /// Each column's mean is the sum of these two terms.
    mean: Vec<f64>,
    remainder: Vec<f64>,
    centers: bool,
    /// Whether all the means are 0 already, as they are if the input has been standardised by its own steps.
    is_centered: bool,
    /// One for each column or one for all columns, unless nothing is divided.
    divisors: Option<Vec<f64>>,
    /// A power of two that [`Self::prepare`] divides all elements by, only to keep their squares in range.
    pub unit: f64,
    /// The standard deviation of each prepared column, with the divisor n - 1. Without centring, it is taken about 0.
    pub deviations: Vec<f64>,
    /// Whether all columns are in the safe range of f32.
    pub suit_f32: bool,
    /// The result that says what is subtracted from each column.
    pub shift: Vec<f64>,
    /// The result that says what each column is then divided by.
    pub scale: Vec<f64>,
}

impl Columns {
    /// `spreads` holds each column's root mean square about its mean, or about 0 without centring. `known` holds the share
    /// of each column's elements that its spread was taken over. The others are missing, and centring makes them zeros.
    pub fn new(pca: &Pca, a: &Prepared, [mean, remainder, spreads, known]: [Vec<f64>; 4]) -> Result<Self> {
        let (rows, cols) = (a.shape().0 as f64, a.shape().1);
        if let Some(col) = (0..cols).find(|&col| !(mean[col].is_finite() && spreads[col].is_finite())) {
            let name = a.elements.describe("the matrix");
            let message = format!("cannot take the PCA of {name}: column {col} holds NaN or an infinity");
            let advice = Advice::naming("if NaN marks a missing value, say so with ", Setting::MissingNan, "");
            return Err(Error::new(ErrorKind::Input, message).with_help(advice));
        }
        let varying = || spreads.iter().copied().filter(|&spread| spread > 0.0);
        let are_within = |dtype: DType| varying().all(|spread| safe_range(dtype).contains(&spread));
        // The unit brings the smallest column up to 1, unless that takes the largest column out of the safe range.
        let (smallest, largest) = (varying().fold(1.0, f64::min), varying().fold(0.0, f64::max));
        let unit = match pca.standardize || are_within(DType::F64) {
            true => 1.0,
            false => smallest.max(largest / safe_range(DType::F64).end()).max(f64::MIN_POSITIVE).log2().ceil().exp2(),
        };
        let divisors: Option<Vec<f64>> = match pca.standardize {
            true => Some((0..cols).map(|col| divisor(mean[col], spreads[col], a.noise_dtype())).collect()),
            false => (unit != 1.0).then(|| vec![unit]),
        };
        let shift = (0..cols).map(|col| if pca.center { mean[col] + remainder[col] } else { 0.0 }).collect();
        let (centers, suit_f32, deviations, scale) = (pca.center, are_within(DType::F32), Vec::new(), vec![1.0; cols]);
        let is_centered = (0..cols).all(|col| (mean[col] + remainder[col]).abs() <= NEGLIGIBLE_MEAN * spreads[col]);
        let mut columns =
            Self { mean, remainder, centers, is_centered, divisors, unit, deviations, suit_f32, shift, scale };
        for (col, (spread, known)) in spreads.iter().zip(known).enumerate() {
            let divisor = columns.divisor(col);
            columns.deviations.push(spread / divisor * (known * rows / (rows - 1.0)).sqrt());
            if pca.standardize && divisor.is_finite() {
                columns.scale[col] = divisor;
            }
        }
        Ok(columns)
    }

    /// The mean of each column, whether or not the columns are centred.
    pub fn means(&self) -> Vec<f64> {
        self.mean.iter().zip(&self.remainder).map(|(mean, remainder)| mean + remainder).collect()
    }

    /// What [`Self::prepare`] divides this column by.
    pub fn divisor(&self, col: usize) -> f64 {
        self.divisors.as_ref().map_or(1.0, |divisors| divisors[col.min(divisors.len() - 1)])
    }

    /// Adds the steps that turn the input into the matrix whose covariance is decomposed.
    pub fn prepare<'a>(&'a self, a: Prepared<'a>) -> Prepared<'a> {
        let centred = match a {
            matrix if self.is_centered && matrix.has_steps() => matrix,
            matrix if self.centers => matrix.then(Action::Center, [row(&self.mean), row(&self.remainder)]),
            matrix if matrix.may_be_missing() => matrix.then(Action::FillIfKnown, [row(&self.mean)]),
            matrix => matrix,
        };
        self.divisors.iter().fold(centred, |matrix, divisors| matrix.then(Action::Divide, [row(divisors)]))
    }

    /// An upper bound on the rank of the prepared matrix.
    pub fn rank(&self, rows: usize) -> usize {
        self.deviations.iter().filter(|&&deviation| deviation > 0.0).count().min(rows - usize::from(self.centers))
    }

    pub fn total_variance(&self) -> f64 {
        self.deviations.iter().map(|deviation| (deviation * self.unit).powi(2)).sum()
    }

    /// Finds a column whose variance is lost in the rounding noise of much larger columns. If there is none, then the
    /// components that were not resolved are only the noise of the data.
    pub fn lost_column(&self, pairs: &Eigenpairs) -> Option<usize> {
        let noise = pairs.noise?;
        (0..self.deviations.len()).find(|&col| {
            let deviation = self.deviations[col];
            let magnitude = deviation.hypot(self.shift[col] / self.divisor(col));
            let share_of = |pair: usize| (pairs.values[pair].sqrt() * pairs.vectors[(col, pair)] / deviation).powi(2);
            deviation > 0.0
                && magnitude < CLEARANCE * noise.deviation
                && (0..noise.resolved).map(share_of).sum::<f64>() < EXPLAINED_SHARE
        })
    }
}

pub fn row(elements: &[f64]) -> View<'_> {
    View::new(elements, 1, elements.len()).expect("a slice is one row")
}
