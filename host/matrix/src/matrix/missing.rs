//! The value that marks an element as missing.

use super::{DType, View};
use crate::{Error, ErrorKind, Result};
use std::{fmt, num::ParseFloatError, str::FromStr};

/// The value that `Input::missing` takes: a float, or an integer with all its digits.
#[derive(Clone, Copy, Debug)]
pub struct MissingValue {
    rounded: f64,
    /// The value, if it was given as an integer. Beyond 2⁵³, an f64 does not tell neighbouring integers apart.
    integer: Option<i128>,
}

impl MissingValue {
    /// The f64 that stands for a null of a table. It is a NaN that no arithmetic produces. As a missing value it marks only
    /// its own bits, so an ordinary NaN beside it stays a value.
    pub const NULL: f64 = f64::from_bits(0x7ff8_0000_6d69_7373);
}

impl From<f64> for MissingValue {
    fn from(rounded: f64) -> Self {
        Self { rounded, integer: None }
    }
}

macro_rules! from_integers {
    ($($integer:ty),*) => {$(
        impl From<$integer> for MissingValue {
            fn from(integer: $integer) -> Self {
                Self { rounded: integer as f64, integer: Some(integer.into()) }
            }
        }
    )*};
}

from_integers!(i8, i16, i32, i64, i128, u8, u16, u32, u64);

impl FromStr for MissingValue {
    type Err = ParseFloatError;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        Ok(Self { rounded: text.parse()?, integer: text.parse().ok() })
    }
}

impl fmt::Display for MissingValue {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.integer {
            Some(integer) => integer.fmt(f),
            None => self.rounded.fmt(f),
        }
    }
}

/// A missing value as kernels take it. For a matrix of floats it is the bits of an f64. For a matrix of integers it is
/// the integer, extended to 64 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Marker(pub u64);

impl View<'_> {
    /// Marks the elements that equal `value` as missing. A float is first rounded to the elements' type, as it was when
    /// they were saved.
    #[doc(hidden)]
    pub fn with_missing(mut self, value: MissingValue) -> Result<Self> {
        let dtype = self.dtype();
        let refuse = |cause: String| {
            let message = format!("{value} cannot mark what is missing in {}: {cause}", self.describe("A"));
            Error::new(ErrorKind::Input, message)
        };
        let marker = match dtype {
            _ if dtype.is_complex() => return Err(refuse("it holds complex numbers".into())),
            // No integer is NaN, so none is missing.
            _ if !dtype.is_float() && value.rounded.is_nan() => return Ok(self),
            _ if dtype.is_float() => float_marker(dtype, value.rounded),
            _ => integer_marker(dtype, value),
        };
        let help = "give the value as the file stores it";
        self.missing = Some(marker.ok_or_else(|| refuse(format!("no {dtype} is exactly that")).with_help(help))?);
        Ok(self)
    }
}

fn float_marker(dtype: DType, value: f64) -> Option<Marker> {
    let stored = match dtype {
        DType::F32 => f64::from(value as f32),
        DType::F16 => half::f16::from_f64(value).into(),
        DType::BF16 => half::bf16::from_f64(value).into(),
        DType::F8E4M3 | DType::F8E5M2 if !value.is_nan() => nearest_byte(dtype, value)?,
        _ => value,
    };
    (stored.is_infinite() == value.is_infinite() && (stored == 0.0) == (value == 0.0))
        .then_some(Marker(stored.to_bits()))
}

/// The nearest 8-bit float, or the even one if two are equally near. There is none for a value beyond the largest.
fn nearest_byte(dtype: DType, value: f64) -> Option<f64> {
    let all = || (0..=u8::MAX).map(|bits| (dtype.decode_byte(bits), bits % 2));
    let finite = || all().filter(|(own, _)| own.is_finite());
    if finite().all(|(own, _)| own < value.abs()) {
        return all().map(|(own, _)| own).find(|&own| own == value);
    }
    let distance = |own: f64| (own - value).abs();
    finite().min_by(|a, b| distance(a.0).total_cmp(&distance(b.0)).then(a.1.cmp(&b.1))).map(|(own, _)| own)
}

/// The marker in a matrix of integers. A float beyond 2⁵³ is accepted only where it rounds an end of the type's range.
fn integer_marker(dtype: DType, MissingValue { rounded, integer }: MissingValue) -> Option<Marker> {
    let bits = 8 * dtype.size();
    let ends: [i128; 2] = match dtype {
        DType::Bool => [0, 1],
        _ if dtype.is_unsigned() => [0, (1 << bits) - 1],
        _ => [-1 << (bits - 1), (1 << (bits - 1)) - 1],
    };
    let is_exact = rounded.fract() == 0.0 && rounded.abs() < (1u64 << f64::MANTISSA_DIGITS) as f64;
    let end = ends.into_iter().find(|&end| end as f64 == rounded);
    let integer = integer.or(is_exact.then_some(rounded as i128)).or(end)?;
    (ends[0]..=ends[1]).contains(&integer).then_some(Marker(integer as u64))
}
