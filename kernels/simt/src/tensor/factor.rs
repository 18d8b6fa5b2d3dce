//! The types of number that the tensor cores multiply.

use super::warp::{Left, Right};
use crate::{Float, machine};

/// A type of number in a line.
pub trait Factor {
    /// What its products are added up in.
    type Sum: Float;

    #[doc(hidden)]
    fn add_product(sums: &mut [Self::Sum; 4], left: Left, right: Right);
}

impl Factor for f64 {
    type Sum = f64;

    #[inline(always)]
    #[track_caller]
    fn add_product(sums: &mut [f64; 4], Left([upper, lower]): Left, Right(right): Right) {
        let left = [upper[0], lower[0], upper[1], lower[1]];
        machine::mma_f64(sums, left.map(f64::from_bits), right.map(f64::from_bits));
    }
}

#[derive(Clone, Copy)]
pub enum Kind {
    Bf16,
    F16,
    Tf32,
}

/// A factor of less than 32 bits of precision. Its products are exact, and are added up in f32. Each instruction rounds
/// its sum *towards zero*.
pub trait Narrow {
    #[doc(hidden)]
    const KIND: Kind;
}

macro_rules! narrow {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        pub struct $name;

        impl Narrow for $name {
            const KIND: Kind = Kind::$name;
        }

        impl Factor for $name {
            type Sum = f32;

            #[inline(always)]
            #[track_caller]
            fn add_product(sums: &mut [f32; 4], Left(left): Left, Right(right): Right) {
                machine::mma_narrow(Self::KIND, sums, left, right);
            }
        }
    )*};
}

narrow! {
    /// bfloat16: the upper half of an f32, with 8 bits of precision.
    Bf16;
    /// IEEE 754's half precision, with 11 bits.
    F16;
    /// An f32 of which only the upper 19 bits are read: 11 of precision.
    Tf32;
}
