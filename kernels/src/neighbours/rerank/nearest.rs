//! Keeps each query's nearest k rows, in a sorted list.
//!
//! A batch is merged into the list *by rank*: an entry's new place is the number of entries that go before it, in the
//! batch and in the list together. So all lanes can move their entries at once.

use super::super::{Metric, ROW_PER_WARP, row_of_warp, rows::Rows, rows::Stored, warp_index};
use super::{Cosine, Dot, Entry, FixedMetric, GROUP, L2, distances::Distances, marked::Marked};
use simt::partition::{THREADS, WARPS};
use simt::warp::{self, WARP_SIZE};
use simt::{Global, GlobalMut, Shared, kernel};

/// The kernel mostly waits for memory, so it wants as many warps as it can have without spilling registers. Rows of f64
/// take twice the registers. Hopper keeps more of the addresses in its uniform registers, which makes room for another
/// block with the Euclidean distance. The other metrics need that room.
const fn resident_blocks<T, M: FixedMetric>() -> usize {
    let before_hopper = if size_of::<T>() == size_of::<f64>() { 1 } else { 2 };
    before_hopper + (cfg!(target_feature = "sm_90") && matches!(M::METRIC, Metric::L2)) as usize
}

/// Merges each query's candidates into its list, which is its row of `distances` and of `rows`.
///
/// With `is_first`, the lists are emptied first. With `excludes_self`, no query takes the base row that has
/// the query's own number. [The module above](super) describes the other parameters.
#[kernel(
    block = THREADS,
    tile = ROW_PER_WARP,
    resident_blocks = resident_blocks::<T, M>(),
    types = [
        (u8, L2), (i8, L2), (f32, L2), (f64, L2),
        (u8, Cosine), (i8, Cosine), (f32, Cosine), (f64, Cosine),
        (u8, Dot), (i8, Dot), (f32, Dot), (f64, Dot),
    ],
)]
#[allow(clippy::too_many_arguments)]
pub fn rerank_nearest<T: Stored, M: FixedMetric>(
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
    excludes_self: bool,
    is_first: bool,
    distances: GlobalMut<f64>,
    rows: GlobalMut<u64>,
    places: Shared<u32, WARPS, WARP_SIZE>,
) {
    let (query, metric, base) = (row_of_warp(), M::METRIC, Rows { elements: base, order: base_order });
    if query >= queries.rows() {
        return;
    }
    let mut candidates = Marked::new(mask, summary, query, skip..base.count());
    let list = List { metric, query, distances, rows };
    if is_first {
        list.clear();
    }
    let own_row = queries.window((query, 0), (1, queries.cols()));
    let exact = Distances::<T, T, GROUP>::new(metric, (own_row, query_norms, query), (base.elements, base_norms));
    while let Some(batch) = candidates.next_batch(base) {
        let (worst, row) = (list.get(list.length() - 1), first_row + batch.row as usize);
        let is_self = excludes_self && row == first_query + query;
        let is_wanted = batch.lane_has_one() && !is_self && worst.can_be_beaten_by(row, metric);
        if warp::warp_ballot(is_wanted) != 0 {
            let entry = Entry { key: metric.key(exact.to(batch)), row: row as u64 };
            list.merge(entry, is_wanted && entry.goes_before(worst), places.shifted(warp_index(), 0));
        }
    }
}

/// One query's list. Its empty places come last.
#[derive(Clone, Copy)]
struct List {
    metric: Metric,
    query: usize,
    distances: GlobalMut<f64>,
    rows: GlobalMut<u64>,
}

impl List {
    #[inline(always)]
    fn length(self) -> u32 {
        self.rows.cols() as u32
    }

    #[inline(always)]
    fn get(self, place: u32) -> Entry {
        let key = self.metric.key(self.distances.get_or_zero(self.query, place as usize));
        Entry { key, row: self.rows.get_or_zero(self.query, place as usize) }
    }

    /// Stores an entry. An entry whose place is past the end of the list is dropped.
    #[inline(always)]
    fn set(self, place: u32, entry: Entry) {
        self.distances.set_if_inside(self.query, place as usize, self.metric.key(entry.key));
        self.rows.set_if_inside(self.query, place as usize, entry.row);
    }

    #[inline(always)]
    fn clear(self) {
        for place in (warp::lane_id()..self.length()).step_by(WARP_SIZE) {
            self.set(place, Entry::EMPTY);
        }
        warp::sync_warp(); // Every lane sees the empty list.
    }

    /// The number of the warp's chunks of 32 places that hold an entry. The lanes look at a chunk each.
    #[inline(always)]
    fn used_chunks(self) -> u32 {
        let mut used = 0;
        for first in (0..self.length()).step_by(WARP_SIZE * WARP_SIZE) {
            let place = first + warp::lane_id() * WARP_SIZE as u32;
            used += warp::warp_ballot(place < self.length() && !self.get(place).key.is_nan()).count_ones();
        }
        used
    }

    /// Merges in the `entry` of each lane whose entry `enters`. The first row of `places` is the warp's scratch memory.
    #[inline(always)]
    fn merge(self, entry: Entry, enters: bool, places: Shared<u32, WARPS, WARP_SIZE>) {
        let entering = warp::warp_ballot(enters);
        if entering == 0 {
            return;
        }
        let (used_chunks, rank, mut old_before) = (self.used_chunks(), rank_among(entering, entry), 0);
        if enters {
            old_before = count_leading(self.length(), |old| !entry.goes_before(self.get(old)));
            places.set(0, rank as usize, old_before);
        }
        warp::sync_warp(); // The places are stored in rising order, and no lane still searches the list.

        // The old entries move back, starting from the end, so that each is read before another takes its place.
        for chunk in (0..used_chunks).rev() {
            let old = chunk * WARP_SIZE as u32 + warp::lane_id();
            let old_entry = self.get(old);
            let shift = count_leading(entering.count_ones(), |new| places.get(0, new as usize) <= old);
            warp::sync_warp(); // The whole chunk has been read.
            if shift > 0 {
                self.set(old + shift, old_entry);
            }
            // If the chunk's first entry stays, so do all entries before it.
            if warp::warp_shuffle(shift, 0) == 0 {
                break;
            }
        }
        if enters {
            self.set(old_before + rank, entry);
        }
        warp::sync_warp(); // Every lane sees the new list.
    }
}

/// Counts the lanes in the bit set `lanes` whose entries go before this lane's `entry`.
#[inline(always)]
fn rank_among(mut lanes: u32, entry: Entry) -> u32 {
    let mut rank = 0;
    while lanes != 0 {
        rank += u32::from(entry.of_lane(lanes.trailing_zeros()).goes_before(entry));
        lanes &= lanes - 1;
    }
    rank
}

/// Counts the places below `length` for which `holds` is true, by binary search. Those places must all come first.
#[inline(always)]
fn count_leading(length: u32, holds: impl Fn(u32) -> bool) -> u32 {
    let (mut low, mut high) = (0, length);
    while low < high {
        let middle = (low + high) / 2;
        (low, high) = if holds(middle) { (middle + 1, high) } else { (low, middle) };
    }
    low
}
