//! Chooses the size of the blocks, and how many of them the device holds.

use super::tasks::{Block, Order};
use crate::matrix::Rect;
use crate::plan::{Machine, SLOT_ALIGNMENT};
use crate::triangular::{LEAST_SCRATCH_BYTES, LONGEST_SUM, PARTS_FOR_LOOK_AHEAD};
use crate::{DType, Precision, Result};
use kernels::triangular::LEAF;

/// Larger blocks would be no faster, and nothing hides the upload of the first block or the download of the last one.
const LONGEST_EDGE: usize = 8192;

/// A matrix that is on the device already has no such upload.
const LONGEST_RESIDENT_EDGE: usize = 16_384;

const SHORTEST_EDGE: usize = 16;

/// The tasks grow as the cube of the blocks along an edge. These two limits keep their list within some tens of megabytes.
const MOST_BLOCKS_ALONG_AN_EDGE: usize = 128;
const MOST_TASKS_OF_SIDES: usize = 1 << 19;

/// With this many slots, there is room for a group, for the blocks that it reads, and for the uploads that come next. Smaller
/// blocks in more slots would hardly move fewer bytes.
const ENOUGH_SLOTS: usize = 13;

/// One task has up to three blocks.
const FEWEST_SLOTS: usize = 3;

/// The right-hand sides get up to one part in this many of the budget.
const PARTS_FOR_SIDES: usize = 4;

/// Blocks that are converted on their way in or out pass through this many staging buffers.
pub const STAGING_BUFFERS: usize = 2;

/// What a blocking depends on.
#[derive(Clone, Copy)]
pub struct Problem {
    /// The rows of A, and its columns.
    pub order: usize,
    /// The number of right-hand sides, which is 0 for a factorisation alone.
    pub sides: usize,
    pub arithmetic: DType,
    pub is_resident: bool,
    /// The bytes that one element of a square block takes in staging buffers, on its way in and on its way out together.
    pub staged_bytes: usize,
    /// The same for a block of right-hand sides.
    pub staged_bytes_of_sides: usize,
}

#[derive(Clone, Copy)]
pub struct Blocking {
    pub problem: Problem,
    /// The rows and the columns of a square block.
    pub edge: usize,
    /// The right-hand sides in one of their blocks.
    pub width: usize,
    pub square_slots: usize,
    pub side_slots: usize,
}

impl Blocking {
    /// The largest blocks of which the budget holds enough, or else the smallest blocks.
    pub fn new(problem: Problem, machine: &Machine, precision: Precision) -> Result<Self> {
        let longest = if problem.is_resident { LONGEST_RESIDENT_EDGE } else { LONGEST_EDGE };
        let edge_of = |count: usize| {
            let edge = problem.order.div_ceil(count);
            edge.next_multiple_of(if edge > 4 * LEAF { LEAF } else { SHORTEST_EDGE }).min(problem.order).max(1)
        };
        let fit = |edge| Self::with_edge(problem, edge, machine.device_budget, precision);
        let edges = (1..=MOST_BLOCKS_ALONG_AN_EDGE).map(edge_of).filter(|&edge| edge <= longest);
        let has_enough = |it: &Self| it.square_slots >= ENOUGH_SLOTS.min(it.useful_square_slots());
        match edges.filter_map(|edge| fit(edge).ok()).find(has_enough) {
            Some(blocking) => Ok(blocking),
            None => fit(edge_of(MOST_BLOCKS_ALONG_AN_EDGE)).map_err(|needed| machine.budget_too_small(needed)),
        }
    }

    /// Fills the budget with slots. If the fewest slots do not fit, the error is the budget that they need.
    fn with_edge(
        problem: Problem,
        edge: usize,
        budget: usize,
        precision: Precision,
    ) -> std::result::Result<Self, usize> {
        let Problem { order, sides, arithmetic, .. } = problem;
        let (count, size) = (order.div_ceil(edge), arithmetic.size());
        let bytes = |rows: usize, per_element: usize| (rows * edge * per_element).next_multiple_of(SLOT_ALIGNMENT);

        // Beside a small matrix, a block of many right-hand sides may be as large as a square block could have been.
        let roomy_width = (budget / (PARTS_FOR_SIDES * ENOUGH_SLOTS) / (edge * size)).min(LONGEST_EDGE.pow(2) / edge);
        let least_width = sides.div_ceil((MOST_TASKS_OF_SIDES / (2 * count * count).max(1)).max(1));
        let width = edge.max(roomy_width).max(least_width).min(sides).max(1);
        let side_blocks = 2 * count * sides.div_ceil(width);
        let side_slots = (budget / PARTS_FOR_SIDES / bytes(width, size)).max(FEWEST_SLOTS).min(side_blocks);

        // The GEMM packs a panel of each factor, in up to one and a half times its size. Residues take far more.
        let panels = 3 * edge.max(width) * edge.min(LONGEST_SUM) * size;
        let of_gemm = if precision == Precision::Ozaki { 4 * panels + 2 * bytes(edge, size) } else { panels };
        let scratch = of_gemm + if edge > LEAF { of_gemm / (PARTS_FOR_LOOK_AHEAD - 1) } else { 0 };
        let staging = bytes(edge, problem.staged_bytes) + bytes(width, problem.staged_bytes_of_sides);
        let beside = LEAST_SCRATCH_BYTES + scratch + STAGING_BUFFERS * staging + side_slots * bytes(width, size);

        let unlimited = Self { problem, edge, width, square_slots: usize::MAX, side_slots };
        let needed = beside + FEWEST_SLOTS.min(unlimited.useful_square_slots()) * bytes(edge, size);
        if needed > budget {
            return Err(needed);
        }
        let square_slots = ((budget - beside) / bytes(edge, size)).min(unlimited.useful_square_slots());
        Ok(Self { square_slots, ..unlimited })
    }

    /// The blocks along an edge of A.
    pub fn count(&self) -> usize {
        self.problem.order.div_ceil(self.edge)
    }

    /// The blocks of the lower triangle.
    pub fn triangle(&self) -> usize {
        self.count() * (self.count() + 1) / 2
    }

    /// A solve can use slots for both L and A.
    fn useful_square_slots(&self) -> usize {
        if self.problem.sides > 0 { 2 * self.triangle() } else { self.triangle() }
    }

    pub fn order(&self) -> Order {
        Order {
            count: self.count(),
            side_count: self.problem.sides.div_ceil(self.width),
            // A group of g x g blocks reads 2g blocks at a time, and so needs about (g + 1)² slots.
            group: self.square_slots.isqrt().saturating_sub(1).max(1),
            keeps_original: self.problem.sides > 0 && self.square_slots == self.useful_square_slots(),
        }
    }

    /// Where a block lies in its matrix.
    pub fn place_of(&self, block: Block) -> Rect {
        let Problem { order, sides, .. } = self.problem;
        let (height, rows) = if block.matrix.has_sides() { (self.width, sides) } else { (self.edge, order) };
        let (top, left) = (block.row * height, block.col * self.edge);
        Rect { top, left, rows: height.min(rows - top), cols: self.edge.min(order - left) }
    }
}
