//! Random matrices of every real type, with their values.

use half::{bf16, f16};
use tiled::Element;

pub trait Number: Element + bytemuck::Pod + std::fmt::Debug {
    /// The most that rounding to this type changes a number by, as a share of it; 0 for integers.
    const ROUNDING: f64;

    fn draw(random: &mut fastrand::Rng) -> Self;

    fn value(self) -> f64;

    fn integer(self) -> Option<i128> {
        None
    }
}

macro_rules! integers {
    ($($type:ident),*) => {$(
        impl Number for $type {
            const ROUNDING: f64 = 0.0;

            fn draw(random: &mut fastrand::Rng) -> Self {
                random.$type(..)
            }

            fn value(self) -> f64 {
                self as f64
            }

            fn integer(self) -> Option<i128> {
                Some(self.into())
            }
        }
    )*};
}
integers!(i8, i16, i32, i64, u8, u16, u32, u64);

macro_rules! floats {
    ($($type:ident: $digits:literal, $from:expr;)*) => {$(
        impl Number for $type {
            const ROUNDING: f64 = 1.0 / (1u64 << $digits) as f64;

            fn draw(random: &mut fastrand::Rng) -> Self {
                $from(8.0 * random.f64() - 3.0)
            }

            fn value(self) -> f64 {
                self.into()
            }
        }
    )*};
}
floats! {
    f64: 53, f64::from;
    f32: 24, |value| value as f32;
    f16: 11, f16::from_f64;
    bf16: 8, bf16::from_f64;
}

/// The cells, and their values.
pub fn matrix<T: Number>((rows, cols): (usize, usize), seed: u64) -> (Vec<T>, Vec<f64>) {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..rows * cols).map(|_| T::draw(&mut random)).map(|cell| (cell, cell.value())).unzip()
}

/// Calls the `n`th of twelve instances of a function, one for each real type, which is its first generic argument.
macro_rules! with_type {
    ($n:expr, $function:ident $(::<_, $($rest:ty),*>)? ($($argument:expr),*)) => {{
        macro_rules! instance {
            ($type:ty) => { $function::<$type $($(, $rest)*)?> };
        }
        let floats = [instance!(f64), instance!(f32), instance!(half::f16), instance!(half::bf16)];
        let signed = [instance!(i8), instance!(i16), instance!(i32), instance!(i64)];
        [floats, signed, [instance!(u8), instance!(u16), instance!(u32), instance!(u64)]].as_flattened()[$n]($($argument),*)
    }};
}
pub(crate) use with_type;

#[track_caller]
pub fn assert_close(found: f64, expected: f64, allowed: f64) {
    let is_same = found == expected || (found.is_nan() && expected.is_nan());
    assert!(is_same || (found - expected).abs() <= allowed, "{found} against {expected}, with {allowed} allowed");
}
