//! Keeps the pairs that are within a distance, in one list that all warps append to.
//!
//! This is a *warp-aggregated atomic*: one lane reserves room for all of its warp's pairs, and each lane finds its own
//! place in that room from the ballot. The pairs end up in no particular order.

use super::super::{ROW_PER_WARP, row_of_warp, rows::Rows, rows::Stored};
use super::{Cosine, FixedMetric, GROUP, L2, candidates::count_below, distances::Distances, marked::Marked};
use simt::partition::THREADS;
use simt::{Global, GlobalMut, kernel, warp};

/// A pair is stored as three u64: the number of its query, the number of its base row, and the bits of their distance.
pub const PAIR_COLS: usize = 3;

/// Two blocks leave each thread 128 registers. Before Hopper, rows of f64 need a few more than that.
const fn resident_blocks<T>() -> usize {
    if size_of::<T>() == size_of::<f64>() && !cfg!(target_feature = "sm_90") { 1 } else { 2 }
}

/// Appends to `pairs` each candidate whose distance is at most `within`, and adds it to `count`.
///
/// Once `pairs` is full, further pairs are only counted. Once `count` has passed `max_pairs`, the counting stops too.
/// With `is_triangle`, a query takes only the base rows whose numbers are higher than its own.
/// [The module above](super) describes the other parameters.
#[kernel(
    block = THREADS,
    tile = ROW_PER_WARP,
    resident_blocks = resident_blocks::<T>(),
    types = [(f32, L2), (f64, L2), (f32, Cosine), (f64, Cosine)],
)]
#[allow(clippy::too_many_arguments)]
pub fn rerank_within<T: Stored, M: FixedMetric>(
    queries: Global<T>,
    query_norms: Global<f64>,
    base: Global<T>,
    base_order: Global<u32>,
    base_norms: Global<f64>,
    mask: Global<u32>,
    summary: Global<u32>,
    skip: usize,
    first_row: usize,
    first_query: usize,
    is_triangle: bool,
    within: f64,
    max_pairs: usize,
    pairs: GlobalMut<u64>,
    count: GlobalMut<u64>,
) {
    let (query, base) = (row_of_warp(), Rows { elements: base, order: base_order });
    if query >= queries.rows() {
        return;
    }
    let (query_number, end) = (first_query + query, base.count());
    let start = if is_triangle { (query_number + 1).saturating_sub(first_row).max(skip).min(end) } else { skip };
    let mut candidates = Marked::new(mask, summary, query, start..end);
    let own_row = queries.window((query, 0), (1, queries.cols()));
    let exact = Distances::<T, T, GROUP>::new(M::METRIC, (own_row, query_norms, query), (base.elements, base_norms));

    while let Some(batch) = candidates.next_batch(base) {
        let distance = exact.to(batch);
        let close = warp::warp_ballot(distance <= within);
        if close == 0 {
            continue;
        }
        let reserved = if warp::lane_id() == 0 { count.atomic_fetch_add(0, 0, close.count_ones().into()) } else { 0 };
        let first_place = warp::warp_shuffle(reserved, 0) as usize;
        if first_place > max_pairs {
            return;
        }
        if distance <= within {
            let in_lower_lanes = count_below(close, warp::lane_id());
            let pair: [u64; PAIR_COLS] =
                [query_number as u64, first_row as u64 + u64::from(batch.row), distance.to_bits()];
            for col in 0..PAIR_COLS {
                pairs.set_if_inside(first_place + in_lower_lanes as usize, col, pair[col]);
            }
        }
    }
}
