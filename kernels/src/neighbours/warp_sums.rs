//! A warp's sums over the columns of a few rows, in f64.
//!
//! The order of the additions depends on the number of columns alone. So a pair of rows has the same distance, bit for
//! bit, in any plan and on any device. Equal rows also have equal sums.

use super::rows::Stored;
use core::array::from_fn;
use simt::warp::{self, WARP_SIZE};
use simt::{Element, Float, Global, math};

/// The adjacent columns that a lane takes in each step. In f32 they are one vectorized load.
pub const ADJACENT: usize = 4;

/// The bytes that one prefetch is sure to bring: two sectors.
const PREFETCH_BYTES: usize = 64;

/// The first of this lane's adjacent columns, in each step over a row of `cols`. All lanes take the same number of steps.
#[inline(always)]
pub fn lane_columns(cols: usize) -> impl Iterator<Item = usize> {
    (0..cols as u32).step_by(ADJACENT * WARP_SIZE).map(|first| (first + ADJACENT as u32 * warp::lane_id()) as usize)
}

/// Asks for a whole row at once, so that a loop over the row waits for memory only in its first step.
#[inline(always)]
pub fn prefetch_row<T: Element>(row: Global<T>) {
    let per_lane = PREFETCH_BYTES / size_of::<T>();
    for col in (warp::lane_id() * per_lane as u32..row.cols() as u32).step_by(per_lane * WARP_SIZE) {
        row.prefetch(0, col as usize);
    }
}

/// Adds up one product for each column, in each of these `rows` of `matrix`. `common` is a single row that all of them
/// are compared with.
///
/// `factors` returns the two factors of a product. Its arguments are an index into `rows`, the element of `common`, and
/// the element of `matrix`. `N` is a power of two, and each lane gets the sum for `rows[lane % N]`.
#[inline(always)]
pub fn warp_sums<C: Stored, T: Stored, const N: usize>(
    common: Global<C>,
    matrix: Global<T>,
    rows: [usize; N],
    factors: impl Fn(usize, f64, f64) -> [f64; 2],
) -> f64 {
    let (mut sums, are_aligned) = ([0.0; N], common.is_whole_words() && matrix.is_whole_words());
    for col in lane_columns(matrix.cols()) {
        // All loads come before the first sum, so that they are in flight together.
        let (of_common, of_rows): ([C; ADJACENT], [[T; ADJACENT]; N]) = match are_aligned {
            true => (C::load_aligned(common, 0, col), from_fn(|i| T::load_aligned(matrix, rows[i], col))),
            false => (load_elements(common, 0, col), from_fn(|i| load_elements(matrix, rows[i], col))),
        };
        for j in 0..ADJACENT {
            for i in 0..N {
                let [left, right] = factors(i, of_common[j].into(), of_rows[i][j].into());
                sums[i] = left.fma(right, sums[i]);
            }
        }
    }
    reduce_scatter(sums)
}

/// Loads a lane's adjacent elements, with zeros past the edge.
#[inline(always)]
pub fn load_adjacent<T: Stored>(matrix: Global<T>, row: usize, col: usize) -> [T; ADJACENT] {
    if matrix.is_whole_words() { T::load_aligned(matrix, row, col) } else { load_elements(matrix, row, col) }
}

/// Loads a lane's adjacent elements one by one, from a matrix of any alignment.
#[inline(always)]
pub fn load_elements<T: Stored>(matrix: Global<T>, row: usize, col: usize) -> [T; ADJACENT] {
    from_fn(|j| matrix.get_or_zero(row, col + j))
}

/// A butterfly reduction of `N` sums at once. While a lane has several sums, it hands half of them to its partner, and
/// takes the partner's share of the other half. So four sums take 6 shuffles instead of 20.
#[inline(always)]
fn reduce_scatter<const N: usize>(mut sums: [f64; N]) -> f64 {
    for level in 0..WARP_SIZE.ilog2() {
        let (partner, is_upper) = (warp::lane_id() ^ 1 << level, warp::lane_id() >> level & 1 == 1);
        if N >> level <= 1 {
            sums[0] += warp::warp_shuffle(sums[0], partner);
        }
        for pair in 0..N >> (level + 1) {
            let (even, odd) = (sums[2 * pair], sums[2 * pair + 1]);
            let (kept, handed) = if is_upper { (odd, even) } else { (even, odd) };
            sums[pair] = kept + warp::warp_shuffle(handed, partner);
        }
    }
    sums[0]
}

/// The largest of the lanes' numbers.
#[inline(always)]
pub fn warp_max<T: Float>(mut number: T) -> T {
    for level in 0..WARP_SIZE.ilog2() {
        number = math::max(number, warp::warp_shuffle(number, warp::lane_id() ^ 1 << level));
    }
    number
}
