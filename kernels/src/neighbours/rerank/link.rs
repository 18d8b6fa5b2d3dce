//! Joins rows that are within a distance into groups, with a *union-find* forest that all warps change at once.
//!
//! Each index has a *parent*, which is a lower index of its group. The *root* is its own parent, and is the group's lowest
//! index. A parent only ever falls, so the forest has no cycles whatever the order of the warps. The trees differ from run
//! to run, but their roots do not.

use super::super::{ROW_PER_WARP, row_of_warp, rows::Rows, rows::Stored};
use super::{Cosine, FixedMetric, L2, distances::Distances, marked::Marked};
use simt::partition::THREADS;
use simt::{Global, GlobalMut, kernel, warp};

/// The candidates that are read together. Most candidates of a large group need no distance, so a few suffice.
const GROUP: usize = 2;

/// Joins each query's group with the group of each later candidate whose distance is at most `within`.
///
/// The queries and the base are parts of one matrix, and start at its indices `first_query` and `first_index`. The column
/// `parents` has all of that matrix's indices. Unless the column `ends` is empty, a query takes only the indices below its
/// own element of `ends`. [The module above](super) describes the other parameters.
#[kernel(
    block = THREADS,
    tile = ROW_PER_WARP,
    resident_blocks = 2,
    types = [(f32, L2), (f64, L2), (f32, Cosine), (f64, Cosine)],
)]
#[allow(clippy::too_many_arguments)]
pub fn rerank_link<T: Stored, M: FixedMetric>(
    queries: Global<T>,
    query_order: Global<u32>,
    query_norms: Global<f64>,
    base: Global<T>,
    base_order: Global<u32>,
    base_norms: Global<f64>,
    mask: Global<u32>,
    summary: Global<u32>,
    first_query: usize,
    first_index: usize,
    ends: Global<u32>,
    within: f64,
    parents: GlobalMut<u64>,
) {
    let (queries, base) = (Rows { elements: queries, order: query_order }, Rows { elements: base, order: base_order });
    let (query, forest) = (row_of_warp(), Forest(parents));
    if query >= queries.count() {
        return;
    }
    let in_base = |index: usize| index.saturating_sub(first_index).min(base.count());
    let end = if ends.rows() == 0 { base.count() } else { in_base(ends.get(query, 0) as usize) };
    let mut candidates = Marked::new(mask, summary, query, in_base(first_query + query + 1)..end);
    let own_row = (queries.at(query), query_norms, query);
    let exact = Distances::<T, T, GROUP>::new(M::METRIC, own_row, (base.elements, base_norms));

    // This is some member of the query's group. It is the lowest that the warp has met, and so usually the root.
    let mut own = (first_query + query) as u64;
    while let Some(batch) = candidates.next_batch(base) {
        let other = (first_index + batch.index as usize) as u64;
        // In a large group, nearly all rows soon have the root as their parent. Such pairs cost one access each.
        let needs_distance = batch.lane_has_one() && forest.parent(other) != own;
        if warp::warp_ballot(needs_distance) == 0 {
            continue;
        }
        let is_close = exact.to(batch) <= within;
        let root = if is_close { forest.join(own, other) } else { own };
        let joining = warp::warp_ballot(is_close);
        if joining != 0 {
            own = warp::warp_shuffle(root, joining.trailing_zeros());
        }
    }
}

/// The column of parents. Other warps change it meanwhile, so every access is atomic.
#[derive(Clone, Copy)]
struct Forest(GlobalMut<u64>);

impl Forest {
    /// Gives an index a new parent from its own group, unless its parent is lower already. Returns the old parent.
    #[inline(always)]
    fn lower_parent(self, index: u64, parent: u64) -> u64 {
        self.0.atomic_min(index as usize, 0, parent)
    }

    #[inline(always)]
    fn parent(self, index: u64) -> u64 {
        self.lower_parent(index, index)
    }

    /// Follows the parents to the root. Each index on the way takes its grandparent as its parent, which keeps paths short.
    #[inline(always)]
    fn root(self, mut index: u64) -> u64 {
        let mut parent = self.parent(index);
        while parent != index {
            let grandparent = self.parent(parent);
            self.lower_parent(index, grandparent);
            (index, parent) = (parent, grandparent);
        }
        index
    }

    /// Joins two groups, and returns their common root. The higher root goes under the lower one, unless another warp has
    /// given it a parent first. The search for the roots then goes on from there.
    #[inline(always)]
    fn join(self, mut first: u64, mut second: u64) -> u64 {
        loop {
            (first, second) = (self.root(first), self.root(second));
            let (low, high) = (first.min(second), first.max(second));
            if low == high || self.0.atomic_compare_and_swap(high as usize, 0, high, low) == high {
                return low;
            }
        }
    }
}
