//! Which entries of a result `--verify` checks, and how the CPU reads and adds numbers. None of this shares code with
//! the kernels.

use crate::base::try_filled;
use crate::matrix::{Marker, Rect};
use crate::{DType, Error, ErrorKind, Result, View};
use kernels::elementwise::MISSING;
use rayon::prelude::*;

/// Entries are checked in square *patches* of this edge. Adjacent entries share the reads of their rows and columns,
/// and for a file those reads are most of the cost.
const PATCH_EDGE: usize = 8;

/// The number of patches that are placed at random. Each corner of the result has a patch too.
const INNER_PATCHES: usize = 4;

/// What `--verify` has checked, and how closely the result agreed.
#[derive(Clone, Copy, Debug, Default, serde::Serialize)]
#[non_exhaustive]
pub struct Verification {
    /// How many entries were recomputed on the CPU.
    pub entries: usize,
    /// The largest error of a recomputed entry. For a product, it is relative to the sum of the terms' magnitudes.
    pub largest_error: f64,
    /// The error that was allowed, measured as `largest_error` is. It is 0 where the bits must be equal.
    pub bound: f64,
}

/// Checks that no sampled entry of a result has an error above `bound`. `errors` returns those of one patch, row by
/// row.
pub fn check_patches(
    shape: (usize, usize),
    bound: f64,
    errors: impl Fn(Rect) -> Result<Vec<f64>> + Sync,
) -> Result<Verification> {
    let patches = patches(shape);
    let errors: Vec<Vec<f64>> = patches.par_iter().map(|&patch| errors(patch)).collect::<Result<_>>()?;
    let entries = patches.iter().flat_map(|patch| patch.positions());

    let mut verification = Verification { bound, ..Default::default() };
    for ((row, col), error) in entries.zip(errors.concat()) {
        if error > bound || error.is_nan() {
            let message =
                format!("entry ({row}, {col}) of the result is wrong: off by {error:.1e}, with {bound:.1e} allowed");
            return Err(Error::new(ErrorKind::Verification, message));
        }
        verification.entries += 1;
        verification.largest_error = verification.largest_error.max(error);
    }
    Ok(verification)
}

/// The patches to check in a result of this shape. No two overlap, and they are the same in every run.
pub fn patches((rows, cols): (usize, usize)) -> Vec<Rect> {
    let (down, across) = (rows.div_ceil(PATCH_EDGE), cols.div_ceil(PATCH_EDGE));
    if down * across == 0 {
        return Vec::new();
    }
    let mut random = fastrand::Rng::with_seed(0);
    let mut places = vec![(0, 0), (0, across - 1), (down - 1, 0), (down - 1, across - 1)];
    places.extend((0..INNER_PATCHES).map(|_| (random.usize(..down), random.usize(..across))));
    places.sort();
    places.dedup();
    let corners = places.into_iter().map(|(i, j)| (i * PATCH_EDGE, j * PATCH_EDGE));
    corners
        .map(|(top, left)| Rect { top, left, rows: PATCH_EDGE.min(rows - top), cols: PATCH_EDGE.min(cols - left) })
        .collect()
}

/// Collects `length` items, or fails if the host has no memory for them.
pub fn collected<T: Clone + Default>(length: usize, items: impl Iterator<Item = T>) -> Result<Vec<T>> {
    let mut all = try_filled(T::default(), length)?;
    all.iter_mut().zip(items).for_each(|(place, item)| *place = item);
    Ok(all)
}

fn converted<T, U: Clone + Default>(elements: Vec<T>, convert: impl Fn(T) -> U) -> Result<Vec<U>> {
    collected(elements.len(), elements.into_iter().map(convert))
}

/// The bits of a matrix's elements, row by row.
pub fn bits(view: View) -> Result<Vec<u128>> {
    fn read<T: bytemuck::Pod + Into<u128>>(view: View) -> Result<Vec<u128>> {
        converted(view.to_vec_of_same_size::<T>()?, Into::into)
    }
    [read::<u8>, read::<u16>, read::<u32>, read::<u64>, read::<u128>][view.dtype().size().ilog2() as usize](view)
}

/// The elements of a matrix of integers or booleans, row by row.
pub fn integers(view: View) -> Result<Vec<i128>> {
    let unused_bits = u128::BITS - u8::BITS * view.dtype().size() as u32;
    converted(bits(view)?, |bits| match view.dtype() {
        DType::Bool => (bits != 0).into(),
        dtype if dtype.is_unsigned() => bits as i128,
        _ => (bits << unused_bits) as i128 >> unused_bits,
    })
}

/// The values of a real matrix's elements, row by row.
pub fn values(view: View) -> Result<Vec<f64>> {
    match view.dtype() {
        DType::F64 => view.to_vec_of_same_size(),
        DType::F32 => converted(view.to_vec_of_same_size::<f32>()?, Into::into),
        DType::F16 => converted(view.to_vec_of_same_size::<half::f16>()?, Into::into),
        DType::BF16 => converted(view.to_vec_of_same_size::<half::bf16>()?, Into::into),
        dtype if dtype.is_8_bit_float() => converted(bits(view)?, |bits| dtype.decode_byte(bits as u8)),
        _ => converted(integers(view)?, |integer| integer as f64),
    }
}

const _: () = assert!(crate::MissingValue::NULL.to_bits() == MISSING, "kernels must know a null by its bits");

/// Whether each element of a matrix is a missing value, row by row.
pub fn are_missing(view: View) -> Result<Vec<bool>> {
    match view.missing {
        None => try_filled(false, Rect::whole(view.shape()).element_count()),
        Some(Marker(MISSING)) if view.dtype().is_float() => {
            converted(values(view)?, |value| value.to_bits() == MISSING)
        }
        Some(Marker(bits)) if view.dtype().is_float() => {
            let marker = f64::from_bits(bits);
            converted(values(view)?, |value| value == marker || (value.is_nan() && marker.is_nan()))
        }
        Some(Marker(bits)) => converted(integers(view)?, |integer| integer as u64 == bits),
    }
}

/// What `read` gives for a part of a matrix, row by row. An axis of length 1 is broadcast.
fn broadcast<T: Copy + Default>(view: View, part: Rect, read: fn(View) -> Result<Vec<T>>) -> Result<Vec<T>> {
    let stored = part.broadcast_from(view.shape());
    let elements = read(view.part(stored))?;
    let element = |(row, col)| elements[row % stored.rows * stored.cols + col % stored.cols];
    collected(part.element_count(), Rect::whole(part.shape()).positions().map(element))
}

/// The values of a part of a matrix, row by row. An axis of length 1 is broadcast.
pub fn broadcast_values(view: View, part: Rect) -> Result<Vec<f64>> {
    broadcast(view, part, values)
}

/// The f64 nearest to `a + sign * b` for each element of a part. At least one of the two matrices holds integers.
pub fn exact_sums(a: View, b: View, part: Rect, sign: i8) -> Result<Vec<f64>> {
    /// Splits each element into an integer and a fraction. A float beyond 2^120 stays whole: no integer can change it.
    fn split(view: View) -> Result<Vec<(i128, f64)>> {
        let of_float =
            |value: f64| if value.abs() < 2f64.powi(120) { (value as i128, value.fract()) } else { (0, value) };
        Ok(match view.dtype().is_float() {
            true => values(view)?.into_iter().map(of_float).collect(),
            false => integers(view)?.into_iter().map(|integer| (integer, 0.0)).collect(),
        })
    }
    let add = |((x, x_rest), (y, y_rest)): ((i128, f64), (i128, f64))| {
        let (integer, rest) = (x + i128::from(sign) * y, x_rest + f64::from(sign) * y_rest);
        // Beyond 2^53 a fraction can only break a tie, and a half with its sign does that as well.
        match integer.abs() > 1 << f64::MANTISSA_DIGITS && rest != 0.0 && rest.abs() < 1.0 {
            true => (2 * integer + rest.signum() as i128) as f64 / 2.0,
            false => integer as f64 + rest,
        }
    };
    Ok(broadcast(a, part, split)?.into_iter().zip(broadcast(b, part, split)?).map(add).collect())
}

/// What a float type can hold.
#[derive(Clone, Copy)]
pub struct FloatLimits {
    /// The most that one rounding changes a number by, as a share of it.
    pub rounding: f64,
    /// The smallest normal number. Below it, the error of a rounding is no longer a share of the number.
    pub tiniest: f64,
    /// The largest finite number.
    pub largest: f64,
}

impl FloatLimits {
    /// The limits of f32, f16 or bf16. Any other type gets those of f64.
    pub fn of(dtype: DType) -> Self {
        use half::{bf16, f16};
        let [epsilon, tiniest, largest] = match dtype {
            DType::F32 => [f32::EPSILON, f32::MIN_POSITIVE, f32::MAX].map(f64::from),
            DType::F16 => [f16::EPSILON, f16::MIN_POSITIVE, f16::MAX].map(f64::from),
            DType::BF16 => [bf16::EPSILON, bf16::MIN_POSITIVE, bf16::MAX].map(f64::from),
            _ => [f64::EPSILON, f64::MIN_POSITIVE, f64::MAX],
        };
        Self { rounding: epsilon / 2.0, tiniest, largest }
    }

    /// How far a stored result is off, as a share of `magnitude`. A result that is too large to store must be infinite.
    pub fn error(self, found: f64, expected: f64, magnitude: f64) -> f64 {
        let overflowed = found.is_infinite() && found.signum() * expected > self.largest;
        match overflowed || found == expected || (found.is_nan() && expected.is_nan()) {
            true => 0.0,
            false => (found - expected).abs() / (magnitude + self.tiniest),
        }
    }
}

/// This is 2⁻⁵⁵⁰. If two factors are each multiplied by it, their product cannot overflow.
const SHRINK: f64 = f64::from_bits((1023 - 550) << 52);

/// A plain sum of up to 10¹⁰ terms may be nothing but rounding error, if it is less than this share of their
/// magnitudes.
const CANCELLED: f64 = 1e-6;

/// A sum that keeps what each addition rounds away, as Neumaier's algorithm does.
#[derive(Clone, Copy, Default)]
pub struct Sum {
    rounded: f64,
    lost: f64,
    /// The sum of the products that would have overflowed, with both factors [shrunk](SHRINK). They may still cancel.
    outsized: f64,
    outsized_magnitude: f64,
    /// The sum of the terms' magnitudes.
    pub magnitude: f64,
}

impl Sum {
    pub fn add(&mut self, term: f64) {
        let (large, small) = if self.rounded.abs() >= term.abs() { (self.rounded, term) } else { (term, self.rounded) };
        self.rounded = large + small;
        self.lost += (large - self.rounded) + small;
        self.magnitude += term.abs();
    }

    pub fn add_product(&mut self, x: f64, y: f64) {
        if (self.rounded + x * y).is_finite() {
            return self.add(x * y);
        }
        let shrunk = (x * SHRINK) * (y * SHRINK);
        self.outsized += shrunk;
        self.outsized_magnitude += shrunk.abs();
        self.magnitude += (x * y).abs();
    }

    pub fn merge(&mut self, other: Self) {
        let magnitude = self.magnitude + other.magnitude;
        self.add_product(Self { outsized: 0.0, ..other }.total(), 1.0);
        self.outsized += other.outsized;
        self.outsized_magnitude += other.outsized_magnitude;
        self.magnitude = magnitude;
    }

    pub fn total(self) -> f64 {
        let rest = self.rounded + if self.rounded.is_finite() { self.lost } else { 0.0 };
        let have_cancelled = self.outsized == 0.0 || self.outsized.abs() < CANCELLED * self.outsized_magnitude;
        if have_cancelled { rest } else { (rest * SHRINK * SHRINK + self.outsized) / SHRINK / SHRINK }
    }
}
