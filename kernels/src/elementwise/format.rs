//! How a matrix's elements are stored, as one number that a launch can pass.

use super::short_floats;

/// What an element's bits mean.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub enum Kind {
    Unsigned,
    Signed,
    Bool,
    /// A float of IEEE 754.
    Float,
    /// bfloat16: the upper half of an f32.
    BrainFloat,
    /// The 8-bit float with 4 bits of exponent and no infinity. The other 8-bit float, E5M2, is a `Float` of one byte.
    E4M3,
}

/// The kind and the size of the elements, whether they are complex, whether the matrix is stored transposed, and whether
/// it has missing values.
#[derive(Clone, Copy)]
pub struct Format(pub u64);

const SIGN: u64 = 1 << 63;

// The fields of a format, from its lowest bits to its highest.
const SIZE_LOG: u64 = 0b11;
const IS_TRANSPOSED: u64 = 1 << 2;
const IS_COMPLEX: u64 = 1 << 3;
const KIND_SHIFT: u32 = 4;
const HAS_MISSING_VALUES: u64 = 1 << 7;

/// The marker of missing values in a matrix of f64 that the prologue has written. It is a NaN that no arithmetic
/// produces, and it marks only its own bits, so that an ordinary NaN is not taken for a missing value.
pub const MISSING: u64 = 0x7ff8_0000_6d69_7373;

impl Format {
    /// `element_size` is 1, 2, 4 or 8 bytes: that of a real number, or of one part of a complex one.
    #[inline(always)]
    pub fn new(kind: Kind, element_size: usize, transposed: bool, complex: bool) -> Self {
        let flags = if transposed { IS_TRANSPOSED } else { 0 } | if complex { IS_COMPLEX } else { 0 };
        Self(u64::from(element_size.ilog2()) | flags | (kind as u64) << KIND_SHIFT)
    }

    /// The format with this code, whose elements have the size of `T`. The compiler can then drop the code for other sizes.
    #[inline(always)]
    pub fn of_elements<T>(code: u64) -> Self {
        Self(code & !SIZE_LOG | u64::from(size_of::<T>().ilog2()))
    }

    /// Calls `work` with this format. For the commonest formats, the compiler makes a copy of `work` in which it knows the
    /// format, and so drops the branches on it.
    #[inline(always)]
    pub fn specialised<R>(self, work: impl Fn(Self) -> R) -> R {
        let flags = self.0 & (IS_TRANSPOSED | HAS_MISSING_VALUES);
        let known = |kind, size| Self(Self::new(kind, size, false, false).0 | flags);
        let is = |kind, size| self.0 - flags == Self::new(kind, size, false, false).0;
        match () {
            _ if is(Kind::Float, 4) => work(known(Kind::Float, 4)),
            _ if is(Kind::Float, 8) => work(known(Kind::Float, 8)),
            _ if is(Kind::Signed, 1) => work(known(Kind::Signed, 1)),
            _ => work(self),
        }
    }

    /// The same format, for a matrix in which some value means "missing".
    #[inline(always)]
    pub fn with_missing_values(self) -> Self {
        Self(self.0 | HAS_MISSING_VALUES)
    }

    #[inline(always)]
    pub(crate) fn has_missing_values(self) -> bool {
        self.0 & HAS_MISSING_VALUES != 0
    }

    /// Whether an element is missing. `marker` is the bits of an f64 if the elements are floats, and else an
    /// [integer](Self::integer). Any NaN but [`MISSING`] marks every NaN.
    #[inline(always)]
    pub(crate) fn is_missing(self, bits: u64, marker: u64) -> bool {
        let is_marked = |value: f64, marker: f64| value == marker || (value.is_nan() && marker.is_nan());
        match self {
            _ if !self.has_missing_values() => false,
            _ if self.is_float() && marker != MISSING => is_marked(self.value(bits), f64::from_bits(marker)),
            _ => self.integer(bits) == marker,
        }
    }

    /// The base-2 logarithm of the bytes of a real element, or of one part of a complex element.
    #[inline(always)]
    pub(crate) fn size_log(self) -> u32 {
        (self.0 & SIZE_LOG) as u32
    }

    #[inline(always)]
    pub(crate) fn is_transposed(self) -> bool {
        self.0 & IS_TRANSPOSED != 0
    }

    #[inline(always)]
    pub(crate) fn is_complex(self) -> bool {
        self.0 & IS_COMPLEX != 0
    }

    #[inline(always)]
    pub(crate) fn is(self, kind: Kind) -> bool {
        (self.0 & !HAS_MISSING_VALUES) >> KIND_SHIFT == kind as u64
    }

    /// Whether the elements are floating-point numbers.
    #[inline(always)]
    pub fn is_float(self) -> bool {
        self.is(Kind::Float) || self.is(Kind::BrainFloat) || self.is(Kind::E4M3)
    }

    /// An integer element, extended to 64 bits.
    #[inline(always)]
    pub fn integer(self, bits: u64) -> u64 {
        let unused = 64 - (8 << self.size_log());
        match self {
            _ if self.is(Kind::Signed) => ((bits << unused) as i64 >> unused) as u64,
            _ if self.is(Kind::Bool) => u64::from(bits != 0),
            _ => bits,
        }
    }

    /// The value of any element. Only 64-bit integers beyond 2^53 are rounded.
    #[inline(always)]
    pub fn value(self, bits: u64) -> f64 {
        match self.size_log() {
            _ if self.is(Kind::Signed) => self.integer(bits) as i64 as f64,
            _ if !self.is_float() => self.integer(bits) as f64,
            3 => f64::from_bits(bits),
            2 => f32::from_bits(bits as u32).into(),
            0 => short_floats::decode_byte(bits, self.is(Kind::E4M3)),
            _ if self.is(Kind::BrainFloat) => short_floats::BF16.decode(bits),
            _ => short_floats::F16.decode(bits),
        }
    }

    /// Whether the elements are integers of 64 bits, which f64 may have to round.
    #[inline(always)]
    pub(crate) fn may_round(self) -> bool {
        !self.is_float() && 1 << self.size_log() == size_of::<u64>()
    }

    /// How much an element is greater than its [`value`](Self::value). It is 0 except for a 64-bit integer beyond 2^53.
    #[inline(always)]
    pub fn rounded_off(self, bits: u64) -> f64 {
        if !self.may_round() {
            return 0.0;
        }
        let low_half = bits as u32;
        (self.value(bits - u64::from(low_half)) - self.value(bits)) + f64::from(low_half)
    }

    /// The bits of the nearest float of this format, which has 16 bits or more.
    #[inline(always)]
    pub fn rounded(self, value: f64) -> u64 {
        match self.size_log() {
            3 => value.to_bits(),
            2 => (value as f32).to_bits().into(),
            _ if self.is(Kind::BrainFloat) => short_floats::BF16.encode(value),
            _ => short_floats::F16.encode(value),
        }
    }

    /// The bits of the sum of two elements, as NumPy adds them. A float has 16 bits or more.
    #[inline(always)]
    pub fn sum(self, a: u64, b: u64) -> u64 {
        match self {
            _ if a == 0 => b,
            _ if self.is_float() => self.rounded(self.value(a) + self.value(b)),
            _ if self.is(Kind::Bool) => a | b,
            _ => a.wrapping_add(b),
        }
    }

    /// An unsigned number that sorts as the element does. One comparison then serves every type, without rounding.
    #[inline(always)]
    pub fn rank(self, bits: u64) -> u64 {
        if self.is_float() {
            let bits = self.value(bits).to_bits();
            return if bits & SIGN == 0 { bits | SIGN } else { !bits };
        }
        self.integer(bits) ^ if self.is(Kind::Signed) { SIGN } else { 0 }
    }

    /// The bits of the element of this [`rank`](Self::rank) in the format `output`, which is a float or else this format.
    #[inline(always)]
    pub fn unranked(self, rank: u64, output: Self) -> u64 {
        if self.is_float() {
            return output.rounded(f64::from_bits(if rank & SIGN == 0 { !rank } else { rank ^ SIGN }));
        }
        let integer = rank ^ if self.is(Kind::Signed) { SIGN } else { 0 };
        if output.is_float() { output.rounded(self.value(integer)) } else { integer }
    }
}
