//! Element types.

use crate::{Error, ErrorKind, Result};
use std::fmt;

macro_rules! dtypes {
    ($($variant:ident = $name:literal, $numpy:literal, $bytes:literal;)*) => {
        /// The type of a matrix's elements.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum DType {
            $(#[doc = concat!("`", $name, "`")] $variant,)*
        }

        impl DType {
            /// The size of one element, in bytes.
            pub fn size(self) -> usize {
                match self { $(Self::$variant => $bytes,)* }
            }

            fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            const NAMED: &[(&str, Self)] = &[$(($name, Self::$variant)),*];

            /// The type with this name, as `parse` finds it.
            #[doc(hidden)]
            pub fn from_name(name: &str) -> Option<Self> {
                name.parse().ok()
            }

            /// NumPy's code, without the byte order. It is empty for a type that NumPy lacks.
            #[doc(hidden)]
            pub fn numpy_code(self) -> &'static str {
                match self { $(Self::$variant => $numpy,)* }
            }

            /// The type that has this code in NumPy, without the byte order.
            #[doc(hidden)]
            pub fn from_numpy_code(code: &str) -> Option<Self> {
                [$(Self::$variant),*].into_iter().find(|dtype| dtype.numpy_code() == code && !code.is_empty())
            }
        }
    };
}

dtypes! {
    F64 = "f64", "f8", 8;
    F32 = "f32", "f4", 4;
    F16 = "f16", "f2", 2;
    BF16 = "bf16", "V2", 2;
    I64 = "i64", "i8", 8;
    I32 = "i32", "i4", 4;
    I16 = "i16", "i2", 2;
    I8 = "i8", "i1", 1;
    U64 = "u64", "u8", 8;
    U32 = "u32", "u4", 4;
    U16 = "u16", "u2", 2;
    U8 = "u8", "u1", 1;
    Bool = "bool", "b1", 1;
    C64 = "c64", "c8", 8;
    C128 = "c128", "c16", 16;
    F8E4M3 = "f8_e4m3", "", 1;
    F8E5M2 = "f8_e5m2", "", 1;
}

impl DType {
    /// Whether this is a real floating-point type.
    pub fn is_float(self) -> bool {
        matches!(self, Self::F64 | Self::F32 | Self::F16 | Self::BF16) || self.is_8_bit_float()
    }

    /// Whether this is one of the 8-bit floats, which are read and moved, but which no result is rounded to.
    #[doc(hidden)]
    pub fn is_8_bit_float(self) -> bool {
        matches!(self, Self::F8E4M3 | Self::F8E5M2)
    }

    /// The value that these bits have in this type, which is one of the 8-bit floats.
    #[doc(hidden)]
    pub fn decode_byte(self, bits: u8) -> f64 {
        if self == Self::F8E5M2 {
            return half::f16::from_bits(u16::from(bits) << 8).into();
        }
        let magnitude = match (i32::from(bits >> 3 & 15), f64::from(bits & 7)) {
            (15, 7.0) => f64::NAN,
            (0, fraction) => fraction / 512.0,
            (exponent, fraction) => (8.0 + fraction) * 2f64.powi(exponent - 10),
        };
        if bits < 128 { magnitude } else { -magnitude }
    }

    /// Whether any real result can be rounded to this type.
    #[doc(hidden)]
    pub fn takes_results(self) -> bool {
        self.is_float() && !self.is_8_bit_float()
    }

    /// Whether this is a complex type.
    pub fn is_complex(self) -> bool {
        matches!(self, Self::C64 | Self::C128)
    }

    /// Whether this is an unsigned integer type.
    #[doc(hidden)]
    pub fn is_unsigned(self) -> bool {
        matches!(self, Self::U64 | Self::U32 | Self::U16 | Self::U8)
    }

    /// The type of a complex number's two parts. For a real type, it is that type itself.
    #[doc(hidden)]
    pub fn real_part(self) -> Self {
        match self {
            Self::C64 => Self::F32,
            Self::C128 => Self::F64,
            real => real,
        }
    }

    /// The type in which elements of all these types are computed together. It is f32 unless that would round one of
    /// them, and it is complex if one of them is.
    #[doc(hidden)]
    pub fn arithmetic(types: impl IntoIterator<Item = Self>) -> Self {
        let widen = |so_far: Self, dtype: Self| {
            let is_wide = so_far.real_part() == Self::F64 || (dtype.real_part() != Self::F32 && dtype.size() > 2);
            let choices = if so_far.is_complex() || dtype.is_complex() {
                [Self::C64, Self::C128]
            } else {
                [Self::F32, Self::F64]
            };
            choices[usize::from(is_wide)]
        };
        types.into_iter().fold(Self::F32, widen)
    }

    /// The bytes of an array of this shape, unless they are more than any file or allocation can hold.
    #[doc(hidden)]
    pub fn bytes_of(self, shape: &[usize]) -> Option<usize> {
        // Empty axes count as 1 here, so that no stride or offset can overflow either.
        let extent = shape.iter().try_fold(self.size(), |bytes, &length| bytes.checked_mul(length.max(1)))?;
        (extent < 1 << 62).then(|| if shape.contains(&0) { 0 } else { extent })
    }
}

/// The bytes of a new matrix, or an error if they are more than any file or allocation can hold.
pub fn result_bytes(dtype: DType, (rows, cols): (usize, usize)) -> Result<usize> {
    let too_large =
        || Error::new(ErrorKind::Shape, format!("a {rows} x {cols} matrix is too large for any disk or memory"));
    dtype.bytes_of(&[rows, cols]).ok_or_else(too_large)
}

crate::parse_by_name!(DType);

/// As in NumPy, the default type is f64.
impl Default for DType {
    fn default() -> Self {
        Self::F64
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.name())
    }
}

#[cfg(feature = "serde")]
impl serde::Serialize for DType {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

mod sealed {
    pub trait Sealed: bytemuck::Pod + Send + Sync {}
}

/// A Rust type that can be a matrix's element.
pub trait Element: sealed::Sealed {
    /// The same type, as a value.
    const DTYPE: DType;
}

macro_rules! elements {
    ($($type:ty = $variant:ident),*) => {$(
        impl sealed::Sealed for $type {}
        impl Element for $type {
            const DTYPE: DType = DType::$variant;
        }
    )*};
}
elements!(f64 = F64, f32 = F32, i64 = I64, i32 = I32, i16 = I16, i8 = I8, u64 = U64, u32 = U32, u16 = U16, u8 = U8);
elements!(half::f16 = F16, half::bf16 = BF16);
elements!(num_complex::Complex<f32> = C64, num_complex::Complex<f64> = C128);
