//! Finds the blocking that a small model of the machine expects to be fastest.

use super::blocking::{Blocking, Problem};
use super::kernel::ProductKernel;
use crate::matrix::Rect;
use crate::plan::PerLane;
use crate::{Lane, Result};
use std::iter::successors;

const SHORTEST_EDGE: usize = 16;

/// Keeps the kernels' 32-bit counts of blocks, and the copies' pitches, far from their limits.
const LONGEST_EDGE: usize = 1 << 22;

/// Two packing kernels and a product, with the gaps between them.
const SECONDS_PER_LAUNCHES: f64 = 30e-6;

/// Hidden work still costs power and memory bandwidth. Counting a little of it also breaks ties.
const WEIGHT_OF_HIDDEN_WORK: f64 = 0.1;

/// A factor that took more of the budget than this would leave room for only tiny blocks.
const LARGEST_RESIDENT_SHARE: f64 = 0.9;

pub fn cheapest(problem: &Problem) -> Result<Blocking> {
    let budget = problem.machine.device_budget;
    let kernels = ProductKernel::choices(&problem.machine, problem.width());
    if problem.is_empty() {
        return Ok(Blocking { edge: [1, 1], depth: 1, outer: 0, kept: [false; 2], kernel: kernels[0], slices: 1 });
    }
    // If one factor fits, each is promised a single upload, even where the model sees nothing to gain.
    let packed_bytes = |side: usize| problem.length[side] as f64 * problem.depth as f64 * problem.width() as f64;
    let smaller = usize::from(packed_bytes(1) <= packed_bytes(0));
    let fits = packed_bytes(smaller) <= budget as f64 * LARGEST_RESIDENT_SHARE;
    let rank = |blocking: &Blocking| {
        let repeats = [smaller, 1 - smaller].map(|side| fits && blocking.uploads(problem, side) > 1);
        (repeats, estimate(problem, blocking).cost)
    };

    let affordable = candidates(problem, kernels).filter(|blocking| blocking.memory(problem).bytes <= budget);
    let best = affordable
        .map(|blocking| (rank(&blocking), blocking))
        .reduce(|best, next| if next.0 < best.0 { next } else { best });
    best.map(|(_, blocking)| blocking).ok_or_else(|| {
        let least = candidates(problem, kernels).map(|blocking| blocking.memory(problem).bytes).min();
        problem.machine.budget_too_small(least.expect("there is a candidate"))
    })
}

fn candidates(problem: &Problem, kernels: [ProductKernel; 2]) -> impl Iterator<Item = Blocking> {
    let machine = &problem.machine;
    let sizes = lengths(problem.length[0]).flat_map(move |rows| {
        lengths(problem.length[1]).flat_map(move |cols| lengths(problem.depth).map(move |depth| ([rows, cols], depth)))
    });
    sizes.flat_map(move |(edge, depth)| {
        let sliced = kernels.map(|kernel| (kernel, kernel.slices(machine, edge, depth)));
        let seconds = |(kernel, slices): (ProductKernel, usize)| kernel.seconds(machine, edge, depth, slices);
        let (kernel, slices) = sliced[usize::from(seconds(sliced[1]) < seconds(sliced[0]))];
        let choices = [[false, false], [true, false], [false, true], [true, true]];
        (0..2).flat_map(move |outer| choices.map(|kept| Blocking { edge, depth, outer, kept, kernel, slices }))
    })
}

/// The whole length, then that of 2, 3, 4, 6, 8, 11, ... nearly equal parts, rounded up to whole tiles of a kernel.
fn lengths(whole: usize) -> impl Iterator<Item = usize> {
    let part = move |parts: usize| {
        let length = whole.div_ceil(parts);
        length.next_multiple_of(if length > 256 { 128 } else { SHORTEST_EDGE }).min(whole).max(1)
    };
    let counts = successors(Some(1), move |&parts| (part(parts) > SHORTEST_EDGE).then(|| parts + parts.div_ceil(3)));
    counts.map(part).filter(|&length| length <= LONGEST_EDGE)
}

pub struct Estimate {
    pub busy: PerLane<f64>,
    /// Roughly in seconds.
    cost: f64,
}

pub fn estimate(problem: &Problem, blocking: &Blocking) -> Estimate {
    let Blocking { edge, depth, outer, kept, kernel, slices } = *blocking;
    let (counts, panels) = (blocking.counts(problem), blocking.panels(problem) as f64);
    let launches = SECONDS_PER_LAUNCHES + kernel.seconds(&problem.machine, edge, depth, slices);
    let download = problem.result().seconds_to_move(edge.into(), true);
    let upload = [0, 1].map(|side| {
        let stored = Rect::whole((depth, edge[side])).transposed_if(problem.factors[side].cells.turned);
        problem.operand(side).seconds_to_move(stored.shape(), false)
    });

    // Nothing hides the first panels or the last block, or the one launch beside them.
    let mut cost = upload[0] + upload[1] + launches.min(download) + download;
    let mut busy = PerLane::default();
    // Blocks differ only in which of their panels are already on the device.
    for (first_outer, first_inner) in [(true, true), (true, false), (false, true), (false, false)] {
        let how_many = |first: bool, side: usize| if first { 1.0 } else { (counts[side] - 1) as f64 };
        let blocks = how_many(first_outer, outer) * how_many(first_inner, 1 - outer);
        let mut block = PerLane::<f64>::default();
        block[Lane::Compute] = panels * launches;
        block[problem.result().slowest_lane(true)] = download;
        for (side, is_new) in [(outer, first_inner), (1 - outer, first_outer)] {
            if is_new || !kept[side] {
                block[problem.operand(side).slowest_lane(false)] += panels * upload[side];
            }
        }
        let in_turn = block.total();
        // On the zero-copy route, the one compute stream also does the moving.
        let overlapped = if problem.machine.zero_copy { in_turn } else { block[block.busiest()] };
        cost += blocks * (overlapped + WEIGHT_OF_HIDDEN_WORK * in_turn);
        Lane::ALL.into_iter().for_each(|lane| busy[lane] += blocks * block[lane]);
    }
    Estimate { busy, cost }
}
