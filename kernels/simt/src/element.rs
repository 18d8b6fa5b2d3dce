//! The types that kernels load, store and compute with.

use crate::machine;
use core::cmp::Ordering;
use core::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Sub, SubAssign};

mod sealed {
    pub trait Sealed {}

    pub trait AtomicSteps {
        const IS_FLOAT: bool;
        const IS_SIGNED: bool;

        /// The sum as an atomic addition makes it: integers wrap around.
        fn atomic_sum(old: Self, value: Self) -> Self;

        /// The order of atomic minima and maxima, in which only numbers with the same bits are equal.
        fn atomic_order(a: &Self, b: &Self) -> super::Ordering;
    }

    /// The exact and the correctly rounded operations that [`math`](crate::math) is built from.
    pub trait FloatSteps: Sized {
        const SMALLEST_NORMAL: Self;

        fn square_root(x: Self) -> Self;
        fn rounded_down(x: Self) -> Self;
        fn rounded_to_even(x: Self) -> Self;
        fn with_sign_of(magnitude: Self, sign: Self) -> Self;
        fn to_integer(x: Self) -> i32;
        fn from_integer(integer: i32) -> Self;
        fn two_to_the(exponent: i32) -> Self;

        /// Splits a positive, normal number into `2^exponent · fraction`, with the fraction between `1 / √2` and `√2`.
        fn split_near_one(x: Self) -> (i32, Self);
    }
}

/// The widest access of one thread: 16 bytes, aligned to 16.
pub type Word = u128;

/// A plain number of 1, 2, 4 or 8 bytes, or a [`Word`].
pub trait Element: Copy + sealed::Sealed + 'static {
    /// The value whose bits are all zero.
    const ZERO: Self;
}

macro_rules! elements {
    ($($type:ty),*) => {$(
        impl sealed::Sealed for $type {}
        impl Element for $type {
            const ZERO: Self = 0 as $type;
        }
    )*};
}
elements!(u8, u16, u32, u64, Word, i8, i16, i32, f32, f64);

/// What memory can update atomically: `u32`, `i32` and `u64`, whose sums wrap around, and `f32` and `f64`.
pub trait Atomic: Element + sealed::AtomicSteps {}

macro_rules! atomics {
    ($($type:ty: $is_float:literal, $sum:path, $order:path;)*) => {$(
        impl Atomic for $type {}
        impl sealed::AtomicSteps for $type {
            const IS_FLOAT: bool = $is_float;
            const IS_SIGNED: bool = <$type>::MIN < Self::ZERO;

            #[inline(always)]
            fn atomic_sum(old: Self, value: Self) -> Self {
                $sum(old, value)
            }

            #[inline(always)]
            fn atomic_order(a: &Self, b: &Self) -> Ordering {
                $order(a, b)
            }
        }
    )*};
}
atomics! {
    u32: false, u32::wrapping_add, Ord::cmp;
    i32: false, i32::wrapping_add, Ord::cmp;
    u64: false, u64::wrapping_add, Ord::cmp;
    f32: true, Add::add, f32::total_cmp;
    f64: true, Add::add, f64::total_cmp;
}

/// An atomic operation other than an addition.
#[derive(Clone, Copy)]
pub(crate) enum Update<T> {
    Min(T),
    Max(T),
    CompareAndSwap { expected: T, new: T },
}

/// `f32` or `f64`. Every operation rounds as IEEE 754 says, so a GPU and the emulator give the same bits.
/// [`math`](crate::math) has `exp`, `log`, `sqrt` and the other functions.
pub trait Float:
    Atomic
    + sealed::FloatSteps
    + PartialOrd
    + From<i8>
    + Into<f64>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
    + AddAssign
    + SubAssign
    + MulAssign
    + DivAssign
{
    /// The number 1.
    const ONE: Self;

    /// Positive infinity.
    const INFINITY: Self;

    /// `self * factor + addend`, rounded once.
    fn fma(self, factor: Self, addend: Self) -> Self;

    /// The nearest value to an `f64`.
    fn from_f64(value: f64) -> Self;
}

macro_rules! floats {
    ($($type:ident as $bits:ty: $fma:ident, $sqrt:ident, $floor:ident, $round:ident;)*) => {$(
        impl Float for $type {
            const ONE: Self = 1.0;
            const INFINITY: Self = $type::INFINITY;

            #[inline(always)]
            fn fma(self, factor: Self, addend: Self) -> Self {
                machine::$fma(self, factor, addend)
            }

            #[inline(always)]
            fn from_f64(value: f64) -> Self {
                value as $type
            }
        }

        impl sealed::FloatSteps for $type {
            const SMALLEST_NORMAL: Self = $type::MIN_POSITIVE;

            #[inline(always)]
            fn square_root(x: Self) -> Self {
                machine::$sqrt(x)
            }

            #[inline(always)]
            fn rounded_down(x: Self) -> Self {
                machine::$floor(x)
            }

            #[inline(always)]
            fn rounded_to_even(x: Self) -> Self {
                machine::$round(x)
            }

            #[inline(always)]
            fn with_sign_of(magnitude: Self, sign: Self) -> Self {
                magnitude.copysign(sign)
            }

            #[inline(always)]
            fn to_integer(x: Self) -> i32 {
                x as i32
            }

            #[inline(always)]
            fn from_integer(integer: i32) -> Self {
                integer as $type
            }

            #[inline(always)]
            fn two_to_the(exponent: i32) -> Self {
                let biased = <$bits>::from(exponent + $type::MAX_EXP - 1);
                Self::from_bits((biased << ($type::MANTISSA_DIGITS - 1)) as _)
            }

            #[inline(always)]
            fn split_near_one(x: Self) -> (i32, Self) {
                let fraction_bits = $type::MANTISSA_DIGITS - 1;
                let exponent = ((x * core::$type::consts::SQRT_2).to_bits() >> fraction_bits) as i32 - ($type::MAX_EXP - 1);
                let lowered = (x.to_bits() as $bits).wrapping_sub(<$bits>::from(exponent) << fraction_bits);
                (exponent, Self::from_bits(lowered as _))
            }
        }
    )*};
}
floats! {
    f32 as i32: fma_f32, sqrt_f32, floor_f32, round_f32;
    f64 as i64: fma_f64, sqrt_f64, floor_f64, round_f64;
}
