//! All that is kept of some cells, such that two summaries can be merged without losing accuracy.

use crate::numbers::Format;
use simt::{GlobalMut, GlobalView};

/// A summary is stored as a row of so many u64.
pub const WORDS: usize = 10;

#[derive(Clone, Copy)]
pub struct Summary {
    pub count: f64,
    sum: f64,
    /// What the additions to `sum` have rounded away.
    lost: f64,
    pub squares: f64,
    /// One of the cells. The mean is kept as a distance from it, so that a large offset costs the variance no digits.
    pivot: f64,
    mean_from_pivot: f64,
    /// The squared distances from the mean, added up.
    pub spread: f64,
    /// Of integer cells, modulo 2^64.
    pub integer_sum: u64,
    /// As ranks. A NaN takes both ends, where it stays.
    pub least: u64,
    pub greatest: u64,
}

impl Summary {
    pub const EMPTY: Self = Self {
        count: 0.0,
        sum: 0.0,
        lost: 0.0,
        squares: 0.0,
        pivot: 0.0,
        mean_from_pivot: 0.0,
        spread: 0.0,
        integer_sum: 0,
        least: u64::MAX,
        greatest: 0,
    };

    /// Of a short run of cells, at least one, whose bits `cell` gives.
    #[inline(always)]
    pub fn of(format: Format, count: u32, cell: impl Fn(u32) -> u64) -> Self {
        let mut all = Self { count: count.into(), ..Self::EMPTY };
        let (mut distances, mut squared_distances) = (0.0, 0.0);
        for i in 0..count {
            let bits = cell(i);
            let (value, rank) = (format.value(bits), format.rank(bits));
            all.pivot = if i == 0 { value } else { all.pivot };
            all.sum += value;
            all.squares += value * value;
            distances += value - all.pivot;
            squared_distances += (value - all.pivot) * (value - all.pivot);
            all.integer_sum = all.integer_sum.wrapping_add(format.integer(bits));
            all.least = all.least.min(if value.is_nan() { 0 } else { rank });
            all.greatest = all.greatest.max(if value.is_nan() { u64::MAX } else { rank });
        }
        all.mean_from_pivot = distances / all.count;
        all.spread = squared_distances - distances * all.mean_from_pivot;
        all
    }

    /// Of cells of which only the sum is wanted.
    #[inline(always)]
    pub fn of_sum(count: u32, sum: f64) -> Self {
        Self { count: count.into(), sum, ..Self::EMPTY }
    }

    /// The variance's part is Chan, Golub and LeVeque's formula.
    #[inline(always)]
    pub fn merged(self, other: Self) -> Self {
        if self.count == 0.0 {
            return other;
        }
        let (count, sum) = (self.count + other.count, self.sum + other.sum);
        let added = sum - self.sum;
        let between_means = (other.pivot - self.pivot) + (other.mean_from_pivot - self.mean_from_pivot);
        let pull = between_means * (other.count / count);
        Self {
            count,
            sum,
            lost: self.lost + other.lost + ((self.sum - (sum - added)) + (other.sum - added)),
            squares: self.squares + other.squares,
            pivot: self.pivot,
            mean_from_pivot: self.mean_from_pivot + pull,
            spread: self.spread + other.spread + between_means * pull * self.count,
            integer_sum: self.integer_sum.wrapping_add(other.integer_sum),
            least: self.least.min(other.least),
            greatest: self.greatest.max(other.greatest),
        }
    }

    #[inline(always)]
    pub fn sum(self) -> f64 {
        if self.sum.is_finite() { self.sum + self.lost } else { self.sum }
    }

    #[inline(always)]
    pub fn load<const WRITABLE: bool>(summaries: GlobalView<u64, WRITABLE>, row: usize) -> Self {
        let word = |col| summaries.get(row, col);
        let float = |col| f64::from_bits(word(col));
        Self {
            count: float(0),
            sum: float(1),
            lost: float(2),
            squares: float(3),
            pivot: float(4),
            mean_from_pivot: float(5),
            spread: float(6),
            integer_sum: word(7),
            least: word(8),
            greatest: word(9),
        }
    }

    #[inline(always)]
    pub fn store(self, summaries: GlobalMut<u64>, row: usize) {
        let floats = [self.count, self.sum, self.lost, self.squares, self.pivot, self.mean_from_pivot, self.spread];
        (0..7).for_each(|col| summaries.set(row, col, floats[col].to_bits()));
        summaries.set(row, 7, self.integer_sum);
        summaries.set(row, 8, self.least);
        summaries.set(row, 9, self.greatest);
    }
}
