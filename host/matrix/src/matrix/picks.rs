//! The indices that a selection takes from one axis, and how they are grouped into long reads.

use super::gather::LONGEST_SPAN_BYTES;
use super::{Indices, LONGEST_SKIPPED_BYTES, Storage};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

/// A source that prefers large reads is asked for spans that are this many times as long, with gaps as much longer.
const LARGE_READ_FACTOR: usize = 64;

/// The indices that a selection takes from one axis.
#[derive(Clone, Debug)]
pub enum Picks {
    /// Each index of a range, in rising order.
    Adjacent(Range<usize>),
    /// Any indices, in any order.
    Listed(Arc<List>),
}

/// Indices in any order, which may repeat.
#[derive(Debug)]
pub struct List {
    indices: Vec<usize>,
    is_sorted: bool,
    by_index: OnceLock<Vec<Pick>>,
}

/// An index of the whole axis, and then the position that it has in the selection.
pub type Pick = [usize; 2];

impl From<Vec<usize>> for Picks {
    fn from(indices: Vec<usize>) -> Self {
        if indices.windows(2).all(|pair| pair[0] + 1 == pair[1]) {
            return Self::Adjacent(indices.first().map_or(0..0, |&first| first..first + indices.len()));
        }
        Self::Listed(List { is_sorted: indices.is_sorted(), indices, by_index: OnceLock::new() }.into())
    }
}

impl List {
    /// The indices, in the selection's order.
    pub fn indices(&self) -> &[usize] {
        &self.indices
    }

    /// Each index with its position, in rising order of the indices.
    pub fn by_index(&self) -> &[Pick] {
        self.by_index.get_or_init(|| sorted(self.indices.iter().copied()))
    }
}

impl Picks {
    /// The number of indices.
    pub fn count(&self) -> usize {
        match self {
            Self::Adjacent(range) => range.len(),
            Self::Listed(list) => list.indices.len(),
        }
    }

    /// The index at this position.
    pub fn at(&self, position: usize) -> usize {
        match self {
            Self::Adjacent(range) => range.start + position,
            Self::Listed(list) => list.indices[position],
        }
    }

    /// Each index in turn.
    pub fn iter(&self) -> impl Iterator<Item = usize> {
        (0..self.count()).map(|position| self.at(position))
    }

    /// Whether no index is below the one before it.
    pub fn is_sorted(&self) -> bool {
        !matches!(self, Self::Listed(list) if !list.is_sorted)
    }

    /// The range from the lowest to the highest of the indices at these positions, of which there is at least one.
    pub fn span(&self, positions: Range<usize>) -> Range<usize> {
        match self {
            Self::Listed(list) if !list.is_sorted => covering(list.indices[positions].iter().map(|&it| it..it + 1)),
            _ => self.at(positions.start)..self.at(positions.end - 1) + 1,
        }
    }

    /// The indices that are left if a `later` selection is made from these.
    pub fn then(&self, later: &Self) -> Self {
        match (self, later) {
            (Self::Adjacent(own), Self::Adjacent(part)) => Self::Adjacent(own.start + part.start..own.start + part.end),
            (Self::Adjacent(own), _) if own.start == 0 => later.clone(),
            (_, Self::Adjacent(part)) if part.len() == self.count() => self.clone(),
            _ => later.iter().map(|position| self.at(position)).collect::<Vec<_>>().into(),
        }
    }

    /// The indices at some positions, in rising order. Each comes with its number among those positions.
    pub(super) fn sorted_part(&self, positions: Indices) -> Vec<Pick> {
        sorted(positions.iter().map(|position| self.at(position)))
    }
}

fn sorted(indices: impl Iterator<Item = usize>) -> Vec<Pick> {
    let mut picks: Vec<Pick> = indices.enumerate().map(|(position, index)| [index, position]).collect();
    picks.sort_unstable();
    picks
}

/// The shortest range that contains all these ranges. It is empty if they all are.
pub fn covering(ranges: impl Iterator<Item = Range<usize>>) -> Range<usize> {
    let join = |all: Range<usize>, next: Range<usize>| all.start.min(next.start)..all.end.max(next.end);
    ranges.filter(|range| !range.is_empty()).reduce(join).unwrap_or(0..0)
}

/// Groups items into *spans*, each of which is read with one call. A span includes the short gaps between its items,
/// because reading a gap costs less than another call.
///
/// `place` says where an item lies in `storage`, in units of `unit_bytes`. The items are sorted by where they start.
pub(super) fn spans<'a, T>(
    mut items: &'a [T],
    storage: Storage,
    unit_bytes: usize,
    place: fn(&T) -> Range<usize>,
) -> impl Iterator<Item = (Range<usize>, &'a [T])> + use<'a, T> {
    let factor = if storage.prefers_large_reads() { LARGE_READ_FACTOR } else { 1 };
    let [longest_gap, longest] =
        [LONGEST_SKIPPED_BYTES - 1, LONGEST_SPAN_BYTES].map(|bytes| bytes * factor / unit_bytes);
    std::iter::from_fn(move || {
        let (mut span, mut count) = (place(items.first()?), 1);
        while let Some(next) = items.get(count).map(place)
            && next.start <= span.end + longest_gap
            && next.end <= span.end.max(span.start + longest)
        {
            (span.end, count) = (span.end.max(next.end), count + 1);
        }
        Some((span, items.split_off(..count)?))
    })
}
