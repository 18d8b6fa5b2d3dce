//! The kernels that k-means adds to the [search](crate::neighbours) and the [sums by group](crate::reduce::groups).
//!
//! The first two give each row a warp, and each lane takes every 32nd column.

use crate::reduce::{Scale, power_of_two};
use simt::partition::{THREADS, WARPS};
use simt::warp::{self, WARP_SIZE};
use simt::{Float, Global, GlobalMut, kernel, math, thread};

/// The adjacent rows of which [`loosen_bounds`] keeps one count. A warp never spans two counts.
pub const ROWS_PER_COUNT: usize = 8 * WARP_SIZE;

/// The share by which a row's two bounds must differ. It is far more than the rounding errors of the bounds and of the
/// exact distances. Under the cosine those errors do not shrink with the distance, so the bounds must also differ by this amount.
const MARGIN: f64 = power_of_two(-14);

/// Divides each row by its length, so that all rows weigh the same in spherical k-means. A row of zeros stays as it is.
#[kernel(block = THREADS, tile = (WARPS, 1), types = [f32, f64])]
pub fn normalise_rows<T: Float>(rows: Global<T>, directions: GlobalMut<f64>) {
    let (row, cols) = (thread::index_1d() / WARP_SIZE, rows.cols());
    if row < rows.rows() {
        let element = |col| rows.get(row, col).into();
        let length = Length::of(cols, element);
        lane_columns(cols).for_each(|col| directions.set(row, col, length.normalised(element(col))));
    }
}

/// Moves each centre to the mean of its rows, or to that mean's direction if the clusters are `spherical`. The column
/// `shifts` gets the distance that each centre has moved.
///
/// A centre stays where it is if it has no rows, which makes its mean NaN, or if its mean has no direction.
#[kernel(block = THREADS, tile = (WARPS, 1))]
pub fn move_centres(means: Global<f64>, spherical: bool, centres: GlobalMut<f64>, shifts: GlobalMut<f64>) {
    let (row, cols) = (thread::index_1d() / WARP_SIZE, means.cols());
    if row >= means.rows() {
        return;
    }
    let length = Length::of(cols, |col| means.get(row, col));
    let stays = length.scaled.is_nan() || (spherical && length.scaled == 0.0);
    let target = |col| match means.get(row, col) {
        _ if stays => centres.get(row, col),
        mean if spherical => length.normalised(mean),
        mean => mean,
    };
    let shift = Length::of(cols, |col| target(col) - centres.get(row, col));
    lane_columns(cols).for_each(|col| centres.set(row, col, target(col)));
    if warp::lane_id() == 0 {
        shifts.set(row, 0, shift.scaled * shift.scale.inverse());
    }
}

/// Hamerly's test, which finds the rows that keep their labels although the centres have moved.
///
/// A row has an upper bound on its distance from its own centre, and a lower bound on its distance from all the others. By the
/// triangle inequality, the first grows by at most the shift of its own centre, and the second falls by at most the largest
/// shift of another centre. If the bounds still do not meet, the row's element of `is_settled` is 1. `unsettled` counts the
/// other rows, and must start as zeros.
///
/// All matrices are single rows. If the clusters are `spherical`, the bounds are cosine distances.
#[kernel(block = THREADS, tile = (1, THREADS))]
#[allow(clippy::too_many_arguments)]
pub fn loosen_bounds(
    labels: Global<u64>,
    shifts: Global<f64>,
    largest_shift: f64,
    second_largest_shift: f64,
    spherical: bool,
    upper_bounds: GlobalMut<f64>,
    lower_bounds: GlobalMut<f64>,
    is_settled: GlobalMut<u8>,
    unsettled: GlobalMut<u32>,
) {
    // The triangle inequality holds for the chord between two directions, and not for their cosine distance.
    let to_chord = |distance: f64| if spherical { math::sqrt(2.0 * distance) } else { distance };
    let from_chord = |chord: f64| if spherical { 0.5 * chord * chord } else { chord };
    let (row, mut is_in_doubt) = (thread::index_1d(), false);
    if row < labels.cols() {
        let own_shift = shifts.get(0, labels.get(0, row) as usize);
        let other_shift = if own_shift == largest_shift { second_largest_shift } else { largest_shift };
        let upper = to_chord(upper_bounds.get(0, row)) + own_shift * (1.0 + MARGIN);
        let lower = (to_chord(lower_bounds.get(0, row)) - other_shift * (1.0 + MARGIN)).max(0.0);
        is_in_doubt = upper.fma(1.0 + MARGIN, if spherical { MARGIN } else { f64::MIN_POSITIVE }) >= lower;
        upper_bounds.set(0, row, from_chord(upper));
        lower_bounds.set(0, row, from_chord(lower));
        is_settled.set(0, row, u8::from(!is_in_doubt));
    }
    let in_warp = warp::warp_ballot(is_in_doubt).count_ones();
    if warp::lane_id() == 0 && in_warp > 0 {
        unsettled.atomic_add(0, row / ROWS_PER_COUNT, in_warp);
    }
}

/// The Euclidean length of a row, at a scale at which its squares neither overflow nor underflow.
#[derive(Clone, Copy)]
struct Length {
    scaled: f64,
    scale: Scale,
}

impl Length {
    /// All lanes of the warp call this, and all get the same result.
    #[inline(always)]
    fn of(cols: usize, element: impl Fn(usize) -> f64) -> Self {
        let largest = lane_columns(cols).map(|col| element(col).abs()).fold(0.0, math::max);
        let scale = Scale::for_magnitude(butterfly(largest, math::max));
        let squares = lane_columns(cols).map(|col| element(col) * scale.factor()).fold(0.0, |sum, x| x.fma(x, sum));
        Self { scaled: math::sqrt(butterfly(squares, |a, b| a + b)), scale }
    }

    #[inline(always)]
    fn normalised(self, element: f64) -> f64 {
        if self.scaled == 0.0 { 0.0 } else { element * self.scale.factor() / self.scaled }
    }
}

#[inline(always)]
fn lane_columns(cols: usize) -> impl Iterator<Item = usize> {
    (warp::lane_id() as usize..cols).step_by(WARP_SIZE)
}

/// Combines the numbers of all lanes, in such a way that every lane gets the result.
#[inline(always)]
fn butterfly(number: f64, combine: impl Fn(f64, f64) -> f64) -> f64 {
    let partner = |level: u32| warp::lane_id() ^ 1 << level;
    (0..WARP_SIZE.ilog2()).fold(number, |number, level| combine(number, warp::warp_shuffle(number, partner(level))))
}
