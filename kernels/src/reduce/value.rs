//! The types in which a reduction holds elements, and the cheapest exact way to add up a batch of each type.
//!
//! Most cards run f64 at 1/64 of the rate of f32, so only the types that need f64 for each element use it.
//!
//! | Elements | Are held as | Their sum in one batch is |
//! |---|---|---|
//! | booleans, and integers of 8 or 16 bits | `i32` | exact in integers, and so are their moments |
//! | wider integers | `i64`, `u64` | kept modulo 2^64, and beside that compensated in f64 |
//! | floats of 8 to 32 bits | `f32` | nearly always exact in plain f64 |
//! | f64 | `f64` | compensated, and scaled where it could overflow |

use super::{Compensated, Scale, batch::Batch, moments::Moments, power_of_two, summary::Summary, summary::Wanted};
use crate::elementwise::{Format, Kind, MISSING};
use core::{array::from_fn, ops::Not};
use simt::{Float, misc::f16_to_f32};

/// A type that holds the value of an element in registers.
pub trait Value: Copy {
    const ZERO: Self;

    /// The field that [`Self::add_to_sums`] updates.
    const SUM: Wanted;

    /// An integer that sorts as the values do. The complement of the last key is the first.
    type Key: Copy + Ord + Not<Output = Self::Key>;
    const LAST_KEY: Self::Key;

    /// The values of elements that have this format. All threads take the same branch, once for the whole batch.
    fn decode<T: Copy + Into<u64>, const N: usize>(elements: [T; N], format: Format) -> [Self; N];

    /// Whether the value is missing, by the rules of [`Format::is_missing`].
    fn is_marked_by(self, marker: u64) -> bool;

    fn is_nan(self) -> bool;

    /// The value's key. -0 sorts before 0, unless `zeros_are_equal`.
    fn key(self, zeros_are_equal: bool) -> Self::Key;

    /// The [rank](Format::rank) of the value that has this key.
    fn rank_of_key(key: Self::Key, format: Format) -> u64;

    fn add_to_sums<const N: usize>(values: [Self; N], summary: &mut Summary);

    /// The moments of a batch in which at least one value counts, and the others are 0.
    fn moments<const N: usize>(batch: Batch<Self, N>, format: Format) -> Moments;
}

/// The items of [`Value`] that all integers share.
macro_rules! integer_items {
    () => {
        const ZERO: Self = 0;
        const SUM: Wanted = Wanted::SUM_OF_INTEGERS;
        type Key = Self;
        const LAST_KEY: Self = Self::MAX;

        #[inline(always)]
        fn decode<T: Copy + Into<u64>, const N: usize>(elements: [T; N], format: Format) -> [Self; N] {
            let unused_bits = 64 - 8 * size_of::<T>();
            match format {
                _ if format.is(Kind::Signed) => {
                    from_fn(|i| ((elements[i].into() << unused_bits) as i64 >> unused_bits) as Self)
                }
                _ if size_of::<T>() == 1 && format.is(Kind::Bool) => from_fn(|i| Self::from(elements[i].into() != 0)),
                _ => from_fn(|i| elements[i].into() as Self),
            }
        }

        #[inline(always)]
        fn is_marked_by(self, marker: u64) -> bool {
            (self == marker as Self) & (marker as Self as u64 == marker)
        }

        #[inline(always)]
        fn is_nan(self) -> bool {
            false
        }

        #[inline(always)]
        fn key(self, _: bool) -> Self {
            self
        }

        #[inline(always)]
        fn rank_of_key(key: Self, format: Format) -> u64 {
            key as u64 ^ u64::from(format.is(Kind::Signed)) << (u64::BITS - 1)
        }
    };
}

impl Value for i32 {
    integer_items!();

    #[inline(always)]
    fn add_to_sums<const N: usize>(values: [Self; N], summary: &mut Summary) {
        let sum = (0..N).fold(0, |sum, i| sum + values[i]);
        summary.sum.ordinary = summary.sum.ordinary.plus(sum.into());
        summary.integer_sum = summary.integer_sum.wrapping_add(sum as u64);
    }

    /// The textbook's formula for the spread is safe here, because integers do not round.
    #[inline(always)]
    fn moments<const N: usize>(batch: Batch<Self, N>, format: Format) -> Moments {
        let (values, pivot, count) = (batch.values, batch.first_known(), batch.known.count_ones() as i32);
        let sum = (0..N).fold(0, |sum, i| sum + values[i]);
        // The squares of bytes fit in 32 bits, in which a multiplication takes half the time.
        let squares = match format.size_log() {
            0 => (0..N).fold(0, |squares, i| squares + values[i].pow(2)).into(),
            _ => (0..N).fold(0, |squares, i| squares + i64::from(values[i]).pow(2)),
        };
        Moments {
            count: count.into(),
            scale: Scale::ORDINARY,
            squares: squares as f64,
            pivot: pivot.into(),
            mean_from_pivot: f64::from(sum - count * pivot) / f64::from(count),
            spread: (i64::from(count) * squares - i64::from(sum).pow(2)) as f64 / f64::from(count),
        }
    }
}

macro_rules! wide_integers {
    ($($type:ty),*) => {$(
        #[allow(clippy::unnecessary_cast)]
        impl Value for $type {
            integer_items!();

            #[inline(always)]
            fn add_to_sums<const N: usize>(values: [Self; N], summary: &mut Summary) {
                for i in 0..N {
                    summary.sum.ordinary = summary.sum.ordinary.plus(values[i] as f64);
                    summary.integer_sum = summary.integer_sum.wrapping_add(values[i] as u64);
                }
            }

            #[inline(always)]
            fn moments<const N: usize>(batch: Batch<Self, N>, _: Format) -> Moments {
                // This equals `value as f64`. The compiler would keep the sum's f64 values, and run out of registers.
                let by_halves = |value: Self| ((value >> 32) as f64).fma(power_of_two(32), f64::from(value as u32));
                Moments::of(batch, Scale::ORDINARY, by_halves)
            }
        }
    )*};
}
wide_integers!(i64, u64);

/// The items of [`Value`] that both floats share. `$key` is the signed integer of the float's size.
macro_rules! float_items {
    ($key:ty) => {
        const ZERO: Self = 0.0;
        type Key = $key;
        const LAST_KEY: $key = <$key>::MAX;

        #[inline(always)]
        fn is_nan(self) -> bool {
            self.is_nan()
        }

        /// Positive floats sort as their bits do. Negative floats do so once the bits below the sign are flipped.
        #[inline(always)]
        fn key(self, zeros_are_equal: bool) -> $key {
            // Adding 0 turns -0 into 0, and adding -0 changes nothing.
            let bits = (self + if zeros_are_equal { 0.0 } else { -0.0 }).to_bits().cast_signed();
            bits ^ (bits >> (<$key>::BITS - 1) & <$key>::MAX)
        }

        #[inline(always)]
        fn rank_of_key(key: $key, _: Format) -> u64 {
            let value = Self::from_bits((key ^ (key >> (<$key>::BITS - 1) & <$key>::MAX)).cast_unsigned());
            let of_f64 = Format::new(Kind::Float, size_of::<f64>(), false, false);
            of_f64.rank(f64::from(value).to_bits())
        }
    };
}

impl Value for f32 {
    float_items!(i32);
    const SUM: Wanted = Wanted::SUM;

    #[inline(always)]
    fn decode<T: Copy + Into<u64>, const N: usize>(elements: [T; N], format: Format) -> [Self; N] {
        let leading = |i: usize| (elements[i].into() as u32) << (32 - 8 * size_of::<T>());
        match size_of::<T>() {
            4 => from_fn(|i| f32::from_bits(leading(i))),
            2 if format.is(Kind::BrainFloat) => from_fn(|i| f32::from_bits(leading(i))),
            1 if format.is(Kind::E4M3) => from_fn(|i| widen_e4m3(leading(i))),
            // The 8-bit float E5M2 is the upper half of an f16.
            _ => from_fn(|i| f16_to_f32((leading(i) >> u16::BITS) as u16)),
        }
    }

    #[inline(always)]
    fn is_marked_by(self, marker: u64) -> bool {
        let marker = f64::from_bits(marker);
        let is_an_f32 = f64::from(marker as f32) == marker;
        (self == marker as f32) & is_an_f32 | self.is_nan() & marker.is_nan()
    }

    #[inline(always)]
    fn add_to_sums<const N: usize>(values: [Self; N], summary: &mut Summary) {
        const { assert!(N.is_multiple_of(EXACT_TERMS)) };
        for first in (0..N / EXACT_TERMS).map(|run| run * EXACT_TERMS) {
            let terms = from_fn(|i| values[first + i]);
            summary.sum.ordinary = plus_terms(summary.sum.ordinary, terms);
        }
    }

    #[inline(always)]
    fn moments<const N: usize>(batch: Batch<Self, N>, _: Format) -> Moments {
        // Adding 0 keeps the compiler from reusing the sum's f64 values, which would not fit in the registers.
        Moments::of(batch, Scale::ORDINARY, |value| f64::from(value + 0.0))
    }
}

/// The number of f32 terms that are added in plain f64 at a time.
const EXACT_TERMS: usize = 8;

/// An f64 has 29 bits more than an f32. Adding 8 terms takes 3 of them, so the plain sum is exact as long as the terms'
/// exponents differ by at most 26. Only other terms need a compensated addition each.
#[inline(always)]
fn plus_terms(sum: Compensated, terms: [f32; EXACT_TERMS]) -> Compensated {
    const SPARE_BITS: u32 = f64::MANTISSA_DIGITS - f32::MANTISSA_DIGITS - EXACT_TERMS.ilog2();
    // A shift drops the sign, and leaves the exponent in the top byte. Subtracting 1 hides zeros from the minimum.
    let magnitudes = terms.map(|term| term.to_bits() << 1);
    let largest = magnitudes.into_iter().fold(0, u32::max);
    let smallest = magnitudes.into_iter().fold(u32::MAX, |smallest, bits| smallest.min(bits.wrapping_sub(1)));
    if largest >> 24 <= (smallest >> 24) + SPARE_BITS {
        sum.plus(terms.into_iter().fold(-0.0, |exact, term| exact + f64::from(term)))
    } else {
        terms.into_iter().fold(sum, |sum, term| sum.plus(term.into()))
    }
}

impl Value for f64 {
    float_items!(i64);
    const SUM: Wanted = Wanted::SUM_OF_F64;

    #[inline(always)]
    fn decode<T: Copy + Into<u64>, const N: usize>(elements: [T; N], _: Format) -> [Self; N] {
        from_fn(|i| f64::from_bits(elements[i].into()))
    }

    #[inline(always)]
    fn is_marked_by(self, marker: u64) -> bool {
        let marks_every_nan = f64::from_bits(marker).is_nan() & (marker != MISSING);
        (self == f64::from_bits(marker)) | (self.to_bits() == marker) | self.is_nan() & marks_every_nan
    }

    #[inline(always)]
    fn add_to_sums<const N: usize>(values: [Self; N], summary: &mut Summary) {
        (0..N).for_each(|i| summary.sum = summary.sum.plus(values[i]));
    }

    #[inline(always)]
    fn moments<const N: usize>(batch: Batch<Self, N>, _: Format) -> Moments {
        let largest = (0..N).fold(0, |largest, i| largest.max(batch.values[i].abs().to_bits()));
        let scale = Scale::for_magnitude(f64::from_bits(largest));
        Moments::of(batch, scale, |value| value * scale.factor())
    }
}

/// Widens the 8-bit float E4M3, which is given in the leading bits of a word. It has a NaN but no infinity.
///
/// A shift moves its exponent and fraction to where an f32 has them, and a multiplication makes up for the smaller
/// bias. That is right for subnormal numbers too, but it makes the NaN finite.
#[inline(always)]
fn widen_e4m3(leading: u32) -> f32 {
    const SIGN: u32 = 1 << 31;
    const MORE_EXPONENT_BITS: u32 = 4;
    const BIAS: i64 = 7;
    const LARGEST: f32 = 448.0;
    let moved = (leading.cast_signed() >> MORE_EXPONENT_BITS).cast_unsigned() & (SIGN | !SIGN >> MORE_EXPONENT_BITS);
    let value = f32::from_bits(moved) * power_of_two(127 - BIAS) as f32;
    if value.abs() > LARGEST { f32::NAN } else { value }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_short_float_is_widened_to_its_value() {
        let is_right = |[found]: [f32; 1], format: Format, bits: u64| {
            f64::from(found).to_bits() == format.value(bits).to_bits()
                || (found.is_nan() && format.value(bits).is_nan())
        };
        for format in [Kind::Float, Kind::BrainFloat].map(|kind| Format::new(kind, 2, false, false)) {
            assert!((0..=u16::MAX).all(|bits| is_right(f32::decode([bits], format), format, bits.into())));
        }
        for format in [Kind::Float, Kind::E4M3].map(|kind| Format::new(kind, 1, false, false)) {
            assert!((0..=u8::MAX).all(|bits| is_right(f32::decode([bits], format), format, bits.into())));
        }
    }
}
