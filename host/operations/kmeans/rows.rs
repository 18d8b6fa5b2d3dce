//! Prepares and tests the few rows that the host works with itself. They are the first centres, the candidates for those
//! centres, and the far rows that empty clusters take.

use crate::matrix::Rect;
use crate::pass::Prepared;
use crate::{Metric, Result};

/// The matrix that is clustered, with the metric that says what counts of its rows.
#[derive(Clone)]
pub struct Rows<'a> {
    pub matrix: Prepared<'a>,
    pub metric: Metric,
}

impl Rows<'_> {
    pub fn count(&self) -> usize {
        let (rows, _) = self.matrix.shape();
        rows
    }

    pub fn cols(&self) -> usize {
        let (_, cols) = self.matrix.shape();
        cols
    }

    /// Reads one row after its steps, and [normalises](Self::normalise) it.
    pub fn read(&self, top: usize) -> Result<Vec<f64>> {
        let mut row = self.matrix.values(Rect { top, left: 0, rows: 1, cols: self.cols() })?;
        self.normalise(&mut row);
        Ok(row)
    }

    /// Under the cosine, brings a row to the length 1. A row of zeros stays as it is.
    pub fn normalise(&self, row: &mut [f64]) {
        let largest = row.iter().fold(0.0, |largest, element| element.abs().max(largest));
        if self.metric == Metric::Cosine && largest > 0.0 {
            let length = row.iter().map(|element| (element / largest).powi(2)).sum::<f64>().sqrt();
            row.iter_mut().for_each(|element| *element = *element / largest / length);
        }
    }

    /// Whether a row can be a centre. Under the cosine, a row of zeros cannot, because it has no direction.
    pub fn can_be_centre(&self, row: &[f64]) -> bool {
        self.metric == Metric::L2 || row.iter().any(|&element| element != 0.0)
    }

    /// The Euclidean distance between two [normalised](Self::normalise) rows, from their distance in the metric. A cosine
    /// distance within its rounding error of 0 counts as 0.
    pub fn euclidean(&self, distance: f64) -> f64 {
        match self.metric {
            Metric::L2 => distance,
            _ if distance <= (self.cols() + 8) as f64 * f64::EPSILON => 0.0,
            _ => (2.0 * distance).sqrt(),
        }
    }
}
