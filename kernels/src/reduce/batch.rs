//! The elements of one column that a thread holds in its registers at one time.
//!
//! A thread starts all the loads of a batch before it uses the first, which hides the memory's latency. Decisions,
//! divisions and merges then happen once for each batch, and the work for each element is a few instructions.

use super::extreme::Extreme;
use super::running::RunningSummary;
use super::summary::Wanted;
use super::value::Value;
use crate::elementwise::Format;
use core::array::from_fn;

/// A batch that is not full is added in pieces of this many values. Testing all its values at once would take too many
/// registers.
const PIECE: usize = 8;

/// What a launch is told about the elements, and what it is to find.
#[derive(Clone, Copy)]
pub struct Task {
    pub format: Format,
    /// The value that marks a missing element, as [`Format::is_missing`] takes it.
    pub marker: u64,
    pub wanted: Wanted,
    /// Whether positions are wanted. Then -0 is read as 0, so that the first zero of either sign wins.
    pub finds_positions: bool,
}

impl Task {
    /// The task that a kernel's scalar arguments describe, if the kernel loads its elements as `T`.
    #[inline(always)]
    pub fn for_elements<T>(format: u64, marker: u64, wanted: u64, per_row: usize) -> Self {
        Self { format: Format::of_elements::<T>(format), marker, wanted: Wanted(wanted), finds_positions: per_row != 0 }
    }
}

/// Up to `N` values, where `N` is at most 32.
#[derive(Clone, Copy)]
pub struct Batch<V, const N: usize> {
    pub values: [V; N],
    /// Has a bit for each value that counts. The other values are missing, or lie past the end of the column.
    pub known: u32,
}

impl<V: Value, const N: usize> Batch<V, N> {
    /// The `known` bits of a batch in which every value counts.
    const FULL: u32 = u32::MAX >> (u32::BITS as usize - N);

    /// Decodes the first `length` of these elements, of which there is at least one.
    #[inline(always)]
    pub fn decode<T: Copy + Into<u64>>(elements: [T; N], length: u32, task: Task) -> Self {
        let (values, mut known) = (V::decode(elements, task.format), Self::FULL >> (N as u32 - length));
        if task.format.has_missing_values() {
            for i in 0..N {
                known &= !(u32::from(values[i].is_marked_by(task.marker)) << i);
            }
        }
        Self { values, known }
    }

    /// Adds the batch to a summary of earlier elements. `row_of` gives the row of each of the batch's values, and
    /// those rows become the summary's positions.
    #[inline(always)]
    pub fn add_to(mut self, running: RunningSummary, task: Task, row_of: impl Fn(u32) -> u32) {
        // Nearly every batch is full. With that known at compile time, no value needs a test of its own.
        if self.known == Self::FULL {
            return Self { known: Self::FULL, ..self }.add_at_once(running, task, row_of);
        }
        let mut done = 0;
        while self.known != 0 {
            // A zero changes no sum, so most of what follows need not ask which values count.
            let values = from_fn(|i| if self.is_known(i) { self.values[i] } else { V::ZERO });
            let piece = Batch::<V, PIECE> { values, known: self.known & Batch::<V, PIECE>::FULL };
            if piece.known != 0 {
                piece.add_at_once(running, task, |index| row_of(done + index));
            }
            self = Self { values: from_fn(|i| self.values[(i + PIECE).min(N - 1)]), known: self.known >> PIECE };
            done += PIECE as u32;
        }
    }

    /// Adds a batch in which at least one value counts, and the others are 0.
    #[inline(always)]
    fn add_at_once(self, running: RunningSummary, task: Task, row_of: impl Fn(u32) -> u32) {
        running.update(V::SUM, |summary| V::add_to_sums(self.values, summary));
        if task.wanted.includes(Wanted::MOMENTS) {
            let moments = V::moments(self, task.format);
            running.update(Wanted::MOMENTS, |summary| summary.moments = summary.moments.merged(moments));
        }
        if task.wanted.includes(Wanted::LEAST) || task.wanted.includes(Wanted::GREATEST) {
            self.add_to_extremes(running, task, row_of);
        }
        running.update(Wanted::COUNT, |summary| summary.count += u64::from(self.known.count_ones()));
    }

    #[inline(always)]
    pub fn is_known(self, index: usize) -> bool {
        self.known & 1 << index != 0
    }

    /// The first value that counts. Registers cannot be indexed at run time, so this goes through all of them.
    #[inline(always)]
    pub fn first_known(self) -> V {
        (0..N).rev().fold(V::ZERO, |later, i| if self.is_known(i) { self.values[i] } else { later })
    }

    #[inline(always)]
    fn add_to_extremes(self, running: RunningSummary, task: Task, row_of: impl Fn(u32) -> u32) {
        let extreme = |key: u64, index: u32| Extreme { key, position: row_of(index).into() };
        if (0..N).fold(false, |found, i| found | self.values[i].is_nan()) {
            let nan =
                extreme(0, (0..N).rev().fold(0, |later, i| if self.values[i].is_nan() { i as u32 } else { later }));
            running.update(Wanted::LEAST, |summary| summary.least = summary.least.merged(nan));
            running.update(Wanted::GREATEST, |summary| summary.greatest = summary.greatest.merged(nan));
            return;
        }
        let keys: [V::Key; N] = from_fn(|i| self.values[i].key(task.finds_positions));
        // Once a column has had a few batches, a new extreme is rare. Only then is its position looked for.
        let improve = |best: &mut Extreme, key: V::Key, rank: u64| {
            if extreme(rank, 0).beats(*best) {
                let index = if task.finds_positions { self.first_index_of(key, keys) } else { 0 };
                *best = best.merged(extreme(rank, index));
            }
        };
        running.update(Wanted::LEAST, |summary| {
            let key = (0..N).fold(V::LAST_KEY, |least, i| if self.is_known(i) { least.min(keys[i]) } else { least });
            improve(&mut summary.least, key, V::rank_of_key(key, task.format));
        });
        running.update(Wanted::GREATEST, |summary| {
            let key = (0..N).fold(!V::LAST_KEY, |most, i| if self.is_known(i) { most.max(keys[i]) } else { most });
            improve(&mut summary.greatest, key, !V::rank_of_key(key, task.format));
        });
    }

    /// The index of the first value that counts and has this key.
    #[inline(always)]
    fn first_index_of(self, key: V::Key, keys: [V::Key; N]) -> u32 {
        (0..N).rev().fold(0, |later, i| if self.is_known(i) & (keys[i] == key) { i as u32 } else { later })
    }
}
