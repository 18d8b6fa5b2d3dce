//! Prepares each row for the filter: measures its length, and packs its direction in f16.
//!
//! A *direction* is a row that has been centred and divided by its length. Every row then uses the same part of f16's
//! range, however long it is, so one bound on the error serves all pairs. The layout is [the GEMM's](simt::tensor).
//!
//! Rows that hold the values of bytes are packed as bytes instead, since the tensor cores multiply those exactly and twice
//! as fast. Rows that are also stored as bytes have [a kernel of their own](super::pack_bytes).
//!
//! A warp goes over its row twice. The second time the row is in the cache, so it crosses the memory bus only once.

use super::rows::{Norm, Rows, Stored};
use super::warp_sums::{ADJACENT, lane_columns, load_adjacent, prefetch_row, warp_sums};
use super::{Metric, ROW_PER_WARP, bound, checks, filter::index_at, row_of_warp};
use crate::reduce::{Scale, power_of_two};
use simt::partition::THREADS;
use simt::tensor::{LINE_BYTES, word_column};
use simt::{Global, GlobalMut, Word, kernel, math::sqrt, warp};

/// Fills `norms`, `packed` and the base's `terms`, which are padded to whole tiles. For queries, `terms` is empty.
///
/// `centre` is one row or empty, and `common_scale` one number or empty. Under the cosine each row finds a scale of its
/// own. The indices are dealt out within each `span` of positions, as [`index_at`] describes.
/// A row that is not finite raises the [flag](checks) `non_finite`.
#[kernel(block = THREADS, tile = ROW_PER_WARP, types = [f32, f64])]
#[allow(clippy::too_many_arguments)]
pub fn pack_rows<T: Stored>(
    elements: Global<T>,
    order: Global<u32>,
    centre: Global<f64>,
    common_scale: Global<f64>,
    metric: u64,
    error: f64,
    as_bytes: bool,
    span: usize,
    norms: GlobalMut<f64>,
    terms: GlobalMut<f32>,
    packed: GlobalMut<u8>,
    first_row: usize,
    non_finite: GlobalMut<u64>,
) {
    let (position, metric) = (row_of_warp(), Metric::from_scalar(metric));
    let index = index_at(position as u32, span as u32) as usize;
    let row = Rows { elements, order }.at(index);
    prefetch_row(row);

    let is_padding = row.rows() == 0;
    let norm =
        if is_padding { Norm { scale: 1.0, squares: f64::NAN } } else { measure(row, centre, common_scale, metric) };
    let length = bound::length(norm, metric);
    if warp::lane_id() == 0 {
        norms.set_adjacent_if_inside(index, 0, [norm.scale, norm.squares]);
        let factor = if as_bytes { bound::factor_of_bytes(length) } else { 1.0 };
        terms.set_adjacent_if_inside(index, 0, bound::row_terms(norm, length, factor, metric, error));
        if norm.squares.is_nan() && !is_padding {
            checks::raise(non_finite, first_row);
        }
    }

    if as_bytes {
        for col in lane_columns(packed.rows() * LINE_BYTES) {
            let bytes = load_adjacent(row, 0, col).map(|element| element.into() as i32 as u8);
            store_in_lines(packed, position, col, bytes);
        }
        return;
    }
    // A row that is not filtered becomes zeros, so that no product is NaN.
    let inverse_length = length.map(f64::recip);
    for col in lane_columns(packed.rows() * LINE_BYTES / size_of::<u16>()) {
        let (elements, centre) = (load_adjacent(row, 0, col), load_adjacent(centre, 0, col));
        let mut halves = 0;
        for j in 0..ADJACENT {
            let scaled = (elements[j].into() - centre[j]) * norm.scale;
            halves |= inverse_length.map_or(0, |inverse| to_f16(scaled * inverse)) << (j * u16::BITS as usize);
        }
        store_in_lines(packed, position, col * size_of::<u16>(), halves.to_le_bytes());
    }
}

/// Stores the bytes that lie at this `offset` along a position's packed row, at their swizzled place.
#[inline(always)]
fn store_in_lines<const N: usize>(packed: GlobalMut<u8>, position: usize, offset: usize, bytes: [u8; N]) {
    let word = word_column(position, offset % LINE_BYTES / size_of::<Word>()) * size_of::<u64>();
    packed.set_adjacent_if_inside(offset / LINE_BYTES, word + offset % size_of::<Word>(), bytes);
}

#[inline(always)]
fn measure<T: Stored>(row: Global<T>, centre: Global<f64>, common_scale: Global<f64>, metric: Metric) -> Norm {
    let with_scale = |scale: f64| {
        let scaled = |centre: f64, element: f64| (element - centre) * scale;
        Norm { scale, squares: warp_sums(centre, row, [0], |_, centre, element| [scaled(centre, element); 2]) }
    };
    let mut norm = with_scale(bound::common_scale(common_scale));
    let own_scale = Scale::for_magnitude(sqrt(norm.squares));
    if metric == Metric::Cosine && own_scale != Scale::ORDINARY {
        norm = with_scale(own_scale.factor());
    }
    // Finite elements may overflow too. Multiplying by zero tells the cases apart, since only an infinity gives NaN.
    if norm.squares == f64::INFINITY {
        norm.squares += warp_sums(centre, row, [0], |_, _, element| [element, 0.0]);
    }
    norm
}

/// The bits of the nearest f16, for a number between -1 and 1.
///
/// The biases of the two exponents differ by 112. So an f32 of the number times 2^-112 has the bits of the f16, even of
/// a subnormal one, followed by 13 more.
#[inline(always)]
fn to_f16(number: f64) -> u64 {
    const DROPPED_BITS: u32 = 13;
    const SIGN: u32 = 1 << 31;
    let bits = ((number * power_of_two(-112)) as f32).to_bits();
    let rounded = ((bits & !SIGN) + (1 << (DROPPED_BITS - 1))) >> DROPPED_BITS;
    u64::from((bits & SIGN) >> u16::BITS | rounded)
}

#[cfg(test)]
mod tests {
    use super::to_f16;
    use crate::elementwise::short_floats::F16;

    #[test]
    fn numbers_round_to_the_nearest_f16() {
        for bits in 0..F16.encode(1.0) {
            let (value, step) = (F16.decode(bits), F16.decode(bits + 1) - F16.decode(bits));
            for number in [value, -value, value + 0.499 * step, -value - 0.501 * step] {
                assert_eq!(to_f16(number), F16.encode(number), "{number:e}");
            }
        }
    }
}
