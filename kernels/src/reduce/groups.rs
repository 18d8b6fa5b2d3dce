//! A segmented reduction: adds each row of a tile to the summaries of the row's group.
//!
//! The [sorted keys](super::sort) are cut into equal *chunks*, whatever their labels. So every thread has the same
//! amount of work, whether there are a million groups or one group has nearly all the rows.
//!
//! ```text
//! sorted labels    | 0 0 0 1 1 2 | 2 2 2 2 2 2 | 2 2 3 4 4 4 |
//! go to              leaf  totals  leaf          leaf totals
//! ```
//!
//! A group that starts inside a chunk starts in no other, so its rows there go straight to the totals without a race.
//! The first group of each chunk goes to a *leaf*, and the leaves of each group are then merged as a tree.

use super::batch::{Batch, Task};
use super::running::RunningSummary;
use super::sort::Key;
use super::summary::{Summary, WORDS, Wanted};
use super::value::Value;
use core::array::from_fn;
use simt::{Element, Global, GlobalMut, Shared, kernel, partition::THREADS, thread, warp};

/// The size of the values of a batch. The numbers of their rows need registers too.
pub const BATCH_BYTES: usize = 64;

/// The leaves that one thread of [`merge_leaves`] merges.
pub const FAN_IN: usize = 32;

/// Gives a thread to each column of each chunk of `chunk` keys, as `leaves` has a summary for each.
///
/// `totals` has the summaries of all columns for the first group, then for the second group, and so on. Rows with any
/// later label are left out. The position of a row is `first + row · per_row`. The generic arguments are those of
/// [`summarise`](super::summarise::summarise).
#[kernel(block = THREADS, tile = (THREADS, 1), resident_blocks = super::resident_blocks::<T>(), types = [
    (u8, i32, 16), (u16, i32, 16), (u32, i64, 8), (u64, i64, 8), (u64, u64, 8),
    (u8, f32, 16), (u16, f32, 16), (u32, f32, 16), (u64, f64, 8),
])]
#[allow(clippy::too_many_arguments)]
pub fn summarise_groups<T: Element + Into<u64>, V: Value, const N: usize>(
    input: Global<T>,
    format: u64,
    marker: u64,
    wanted: u64,
    keys: Global<u64>,
    chunk: usize,
    leaves: GlobalMut<u64>,
    totals: GlobalMut<u64>,
    first: usize,
    per_row: usize,
    columns: Shared<u64, WORDS, THREADS>,
) {
    let task = Task::for_elements::<T>(format, marker, wanted, per_row);
    let (index, is_transposed) = (thread::index_1d(), task.format.is_transposed());
    if index >= leaves.cols() {
        return;
    }
    let cols = if is_transposed { input.rows() } else { input.cols() } as u32;
    let (number, col) = ((index as u32 / cols) as usize, (index as u32 % cols) as usize);
    let mut keys = keys.window((0, number * chunk), (1, chunk));
    let column =
        if is_transposed { input.window((col, 0), (1, usize::MAX)) } else { input.window((0, col), (usize::MAX, 1)) };
    let element = |row: u32| if is_transposed { column.get(0, row as usize) } else { column.get(row as usize, 0) };
    let (first_label, groups) = (Key(keys.get(0, 0)).label(), (totals.cols() / cols as usize) as u32);

    let running = RunningSummary::new(columns, task.wanted);
    while keys.cols() > 0 && Key(keys.get(0, 0)).label() < groups {
        // A batch is the next keys that have the same label. Past the end of the chunk, the last key repeats.
        let left_over = keys.cols() as u32;
        let key = |index: u32| Key(keys.get(0, index.min(left_over - 1) as usize));
        let label = key(0).label();
        let length = (0..N as u32).map(|i| u32::from(key(i).label() == label)).sum::<u32>().min(left_over);
        let elements = from_fn(|i| element(if (i as u32) < length { key(i as u32) } else { key(0) }.row()));
        // Each lane asks for one row of the next batch, which is then in L2 when its turn comes.
        let ahead = length + warp::lane_id() % N as u32;
        if ahead < left_over && !is_transposed {
            column.prefetch(key(ahead).row() as usize, 0);
        }
        Batch::<V, N>::decode(elements, length, task).add_to(running, task, |index| key(index).row());

        if length == left_over || key(length).label() != label {
            let finished = running.take().numbered(first, per_row);
            match label == first_label {
                true => finished.store(leaves, index, task.wanted),
                false => finished.merge_into(totals, label as usize * cols as usize + col, task.wanted),
            }
        }
        keys = keys.window((0, length as usize), (1, chunk));
    }
}

/// One level of the tree over the leaves of each group. The levels have a `stride` of 1, [`FAN_IN`], its square, and so
/// on, and the last level adds to `totals`.
///
/// The *leaders* of a level are the first leaf of each group, and each leaf whose number is a multiple of
/// `stride · FAN_IN`. A leader takes in the previous level's leaders of its own group, up to the next leader.
#[kernel(block = THREADS, tile = (THREADS, 1))]
pub fn merge_leaves(
    keys: Global<u64>,
    chunk: usize,
    stride: usize,
    wanted: u64,
    leaves: GlobalMut<u64>,
    totals: GlobalMut<u64>,
) {
    let (index, wanted, chunks) = (thread::index_1d(), Wanted(wanted), keys.cols().div_ceil(chunk));
    if index >= leaves.cols() {
        return;
    }
    let (cols, reach) = (leaves.cols() / chunks, stride * FAN_IN);
    let (leaf, col) = (index / cols, index % cols);
    let label_of = |leaf: usize| Key(keys.get(0, leaf * chunk)).label() as usize;
    let label = label_of(leaf);
    let is_leader = leaf.is_multiple_of(reach) || label_of(leaf - 1) != label;
    if !is_leader || label * cols >= totals.cols() {
        return;
    }
    let mut summary = Summary::load(leaves, index, wanted);
    let followers =
        ((leaf + 1).next_multiple_of(stride)..chunks.min((leaf + 1).next_multiple_of(reach))).step_by(stride);
    for follower in followers.take_while(|&follower| label_of(follower) == label) {
        summary = summary.merged(Summary::load(leaves, follower * cols + col, wanted), wanted);
    }
    match reach < chunks {
        true => summary.store(leaves, index, wanted),
        false => summary.merge_into(totals, label * cols + col, wanted),
    }
}
