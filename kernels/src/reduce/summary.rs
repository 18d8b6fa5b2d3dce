//! The partial result of a reduction. Two summaries can be merged without losing accuracy.

use super::extreme::Extreme;
use super::moments::Moments;
use super::sum::Sum;
use super::{Compensated, integer_halves, power_of_two};
use core::ops::BitOr;
use simt::{GlobalMut, GlobalView};

/// The number of u64 that hold a summary with all its fields.
pub const WORDS: usize = 15;

/// The set of a summary's fields that a reduction needs. The other fields are neither computed nor stored.
#[derive(Clone, Copy)]
pub struct Wanted(pub u64);

impl Wanted {
    /// The count alone, which every summary has.
    pub const COUNT: Self = Self(0);
    /// The sum, for sums and means. Floats of up to 32 bits need no more.
    pub const SUM: Self = Self(1);
    /// The sum of f64 elements, whose huge terms are added up apart from the others.
    pub const SUM_OF_F64: Self = Self(Self::SUM.0 | 16);
    /// The sum of integers, which is also kept modulo 2^64.
    pub const SUM_OF_INTEGERS: Self = Self(Self::SUM.0 | 32);
    /// The second moments, for variances and norms.
    pub const MOMENTS: Self = Self(2);
    /// The minimum and its position.
    pub const LEAST: Self = Self(4);
    /// The maximum and its position.
    pub const GREATEST: Self = Self(8);

    #[inline(always)]
    pub(super) fn includes(self, field: Self) -> bool {
        self.0 & field.0 == field.0
    }

    /// The number of u64 in which a summary is stored.
    #[inline(always)]
    pub fn words(self) -> usize {
        let (mut summary, mut words) = (Summary::EMPTY, 0);
        summary.for_each_word(self, |_, _| words += 1);
        words
    }
}

impl BitOr for Wanted {
    type Output = Self;

    #[inline(always)]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// All that a reduction keeps of some elements.
///
/// A summary is stored as a *column* of u64, so that the accesses of adjacent threads coalesce. The count comes first,
/// and a count of 0 makes the rest meaningless.
#[derive(Clone, Copy)]
pub struct Summary {
    pub count: u64,
    pub sum: Sum,
    /// The sum of integer elements, modulo 2^64.
    pub integer_sum: u64,
    pub moments: Moments,
    pub least: Extreme,
    pub greatest: Extreme,
}

impl Summary {
    pub const EMPTY: Self = Self {
        count: 0,
        sum: Sum::ZERO,
        integer_sum: 0,
        moments: Moments::EMPTY,
        least: Extreme::EMPTY,
        greatest: Extreme::EMPTY,
    };

    #[inline(always)]
    pub fn merged(mut self, other: Self, wanted: Wanted) -> Self {
        self.count += other.count;
        if wanted.includes(Wanted::SUM) {
            self.sum = self.sum.merged(other.sum);
            self.integer_sum = self.integer_sum.wrapping_add(other.integer_sum);
        }
        if wanted.includes(Wanted::MOMENTS) && other.count > 0 {
            self.moments = self.moments.merged(other.moments);
        }
        Self { least: self.least.merged(other.least), greatest: self.greatest.merged(other.greatest), ..self }
    }

    /// Turns the positions, which are rows of a tile so far, into `first + row · per_row`.
    #[inline(always)]
    pub fn numbered(self, first: usize, per_row: usize) -> Self {
        let number = |extreme: Extreme| Extreme {
            position: (first + extreme.position as u32 as usize * per_row) as u64,
            ..extreme
        };
        Self { least: number(self.least), greatest: number(self.greatest), ..self }
    }

    /// The multiple of 2^64 that `integer_sum` has lost by wrapping around, if its bits are read as the value
    /// `wrapped`.
    ///
    /// The sum in f64 tells: it is off by at most 2^10 for each element, which is far less than 2^63 in all. So the
    /// threads need no 128-bit additions.
    #[inline(always)]
    pub fn carry_out(self, wrapped: f64) -> f64 {
        let wraps = (self.sum.ordinary.normalised().rounded - wrapped) * power_of_two(-64);
        (wraps + if wraps < 0.0 { -0.5 } else { 0.5 }) as i64 as f64 * power_of_two(64)
    }

    /// The sum of integer elements, with the f64 nearest to the exact sum in `rounded`.
    #[inline(always)]
    pub fn sum_of_integers(self) -> Compensated {
        let (high, low) = integer_halves(self.integer_sum, false);
        Compensated::sum_of_three(self.carry_out(high), high, low)
    }

    /// Reads the summary that [`Self::store`] has left in this column.
    #[inline(always)]
    pub fn load<const WRITABLE: bool>(summaries: GlobalView<u64, WRITABLE>, col: usize, wanted: Wanted) -> Self {
        let mut row = 0;
        let summary = Self::from_words(wanted, |_| {
            row += 1;
            summaries.get(row - 1, col)
        });
        if summary.count == 0 { Self::EMPTY } else { summary }
    }

    #[inline(always)]
    pub fn store(mut self, summaries: GlobalMut<u64>, col: usize, wanted: Wanted) {
        let mut row = 0;
        self.for_each_word(wanted, |_, word| {
            summaries.set(row, col, *word);
            row += 1;
        });
    }

    /// Merges this summary of later elements into the summary that is stored in this column.
    #[inline(always)]
    pub fn merge_into(self, summaries: GlobalMut<u64>, col: usize, wanted: Wanted) {
        Self::load(summaries, col, wanted).merged(self, wanted).store(summaries, col, wanted);
    }

    /// Makes a summary from the words that [`Self::for_each_word`] visits. The other fields are empty.
    #[inline(always)]
    pub fn from_words(wanted: Wanted, mut read: impl FnMut(usize) -> u64) -> Self {
        let mut summary = Self::EMPTY;
        summary.for_each_word(wanted, |number, word| *word = read(number));
        summary.moments.count = summary.count as f64;
        summary
    }

    /// Visits the words of the count and of the wanted fields. Each word comes with its number among all [`WORDS`].
    #[inline(always)]
    pub fn for_each_word(&mut self, wanted: Wanted, mut visit: impl FnMut(usize, &mut u64)) {
        macro_rules! visit {
            ($($number:literal => $type:ty: $place:expr),*) => {{$(
                let mut word = u64::from_le_bytes($place.to_le_bytes());
                visit($number, &mut word);
                $place = <$type>::from_le_bytes(word.to_le_bytes());
            )*}};
        }
        let Self { count, sum: Sum { ordinary, huge }, integer_sum, moments, least, greatest } = self;
        visit!(0 => u64: *count);
        if wanted.includes(Wanted::SUM) {
            visit!(1 => f64: ordinary.rounded, 2 => f64: ordinary.error);
        }
        if wanted.includes(Wanted::SUM_OF_F64) {
            visit!(3 => f64: huge.rounded, 4 => f64: huge.error);
        }
        if wanted.includes(Wanted::SUM_OF_INTEGERS) {
            visit!(5 => u64: *integer_sum);
        }
        if wanted.includes(Wanted::MOMENTS) {
            visit!(6 => f64: moments.squares, 7 => f64: moments.pivot, 8 => f64: moments.mean_from_pivot);
            visit!(9 => f64: moments.spread, 10 => i64: moments.scale.0);
        }
        if wanted.includes(Wanted::LEAST) {
            visit!(11 => u64: least.key, 12 => u64: least.position);
        }
        if wanted.includes(Wanted::GREATEST) {
            visit!(13 => u64: greatest.key, 14 => u64: greatest.position);
        }
    }
}
