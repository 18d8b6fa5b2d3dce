//! Chooses the centre and the scale in which the filter sees the rows.
//!
//! Any choice gives the same result. But the filter's error grows with the rows' lengths, so it rules out the most pairs
//! when the rows are centred. Both numbers come from a few evenly spaced rows. They are medians of medians of three,
//! because a single outlier would drag a mean far from all the other rows.

use super::warp_sums::warp_max;
use crate::reduce::power_of_two;
use core::array::from_fn;
use simt::partition::THREADS;
use simt::warp::{self, WARP_SIZE};
use simt::{Float, Global, GlobalMut, kernel, misc::opaque, thread};

/// The sampled rows may all be equal, as a single query is. So the scale assumes that rows differ by at least this share
/// of the centre's largest element.
const SMALLEST_SPREAD: f64 = power_of_two(-12);

/// The limit of the scale, either way. The scale of f32 rows is itself an f32. With a larger scale of f64 rows, a product
/// of two rows could leave the range of f64 unnoticed.
const fn largest_scale<T>() -> f64 {
    power_of_two(if size_of::<T>() == size_of::<f32>() { 120 } else { 400 })
}

/// Fills the row `centre` with a typical element of each column.
#[kernel(block = THREADS, tile = (1, THREADS), types = [f32, f64])]
pub fn find_centre<T: Float>(rows: Global<T>, centre: GlobalMut<f64>) {
    const SAMPLE: usize = 243;
    let col = thread::index_1d();
    let element = |sampled: usize| -> f64 { rows.get_or_zero(sampled * rows.rows() / SAMPLE, col).into() };
    let of_27 =
        |first: usize| median(from_fn(|third| median_of_nine(from_fn(|i| element(first + 9 * (3 * i + third))))));
    // The loop stays a loop, because the whole sample would not fit in registers. Each round shifts one more median in, so
    // that the array is never indexed at run time.
    let mut medians = [0.0; 9];
    for first in 0..opaque(medians.len() as u32) {
        let next = of_27(first as usize);
        medians = from_fn(|i| if i + 1 < medians.len() { medians[i + 1] } else { next });
    }
    let typical = median_of_nine(medians);
    centre.set_if_inside(0, col, if typical.is_finite() { typical } else { 0.0 });
}

/// Stores the power of two that brings the largest element of a typical centred row near 1. `centre` is one row or
/// empty. The grid is a single warp.
#[kernel(block = WARP_SIZE, tile = (1, 1), types = [f32, f64])]
pub fn find_scale<T: Float>(rows: Global<T>, centre: Global<f64>, scale: GlobalMut<f64>) {
    const SAMPLE: usize = 9;
    let (mut sizes, mut centre_size) = ([0f64; SAMPLE], 0f64);
    for col in (warp::lane_id() as usize..rows.cols()).step_by(WARP_SIZE) {
        let centre = centre.get_or_zero(0, col);
        let element = |sampled: usize| -> f64 { rows.get_or_zero(sampled * rows.rows() / SAMPLE, col).into() };
        sizes = from_fn(|sampled| sizes[sampled].max((element(sampled) - centre).abs()));
        centre_size = centre_size.max(centre.abs());
    }
    // A row that lies at the centre says nothing about the scale.
    let unless_zero = |size: f64| if size == 0.0 { f64::NAN } else { size };
    let typical = median_of_nine(from_fn(|sampled| unless_zero(warp_max(sizes[sampled]))));
    let size = typical.max(unless_zero(warp_max(centre_size) * SMALLEST_SPREAD));
    let largest = const { largest_scale::<T>() };
    let inverse = if size.is_nan() { 1.0 } else { size.recip().max(1.0 / largest).min(largest) };
    if warp::lane_id() == 0 {
        let exponent_bits = f64::INFINITY.to_bits();
        scale.set(0, 0, f64::from_bits(inverse.to_bits() & exponent_bits));
    }
}

#[inline(always)]
fn median_of_nine(numbers: [f64; 9]) -> f64 {
    median(from_fn(|third| median(from_fn(|i| numbers[3 * i + third]))))
}

/// The middle one of three numbers. It is NaN only if all three are.
#[inline(always)]
fn median([a, b, c]: [f64; 3]) -> f64 {
    a.min(b).max(a.max(b).min(c))
}
