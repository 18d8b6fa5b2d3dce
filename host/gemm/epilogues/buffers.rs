//! Which stages of the epilogue a blocking needs, and the device memory that those stages take.

use super::totals;
use crate::DType;
use crate::gemm::problem::{A, B, Problem};
use crate::gemm::{blocking::Blocking, matrix::Home, region::Region};
use crate::plan::{Layout, Place, Slots};

/// The real type in which a block's whole sums are added up.
pub fn total_dtype(problem: &Problem, blocking: &Blocking) -> DType {
    if totals::are_needed(problem, blocking) { DType::F64 } else { blocking.format.accumulator }
}

/// The real type in which a block's whole sums are stored. That is the output's type if the GEMM kernel itself rounds them.
pub fn sum_dtype(problem: &Problem, blocking: &Blocking) -> DType {
    let takes_one_launch = blocking.panels(problem) == 1 && !totals::are_needed(problem, blocking);
    let are_final = takes_one_launch && problem.region == Region::All && problem.blend.is_none();
    blocking.format.rounds_to.filter(|_| are_final).unwrap_or_else(|| total_dtype(problem, blocking))
}

/// Whether the GEMM kernel itself subtracts its sums from a tile, so that no blend has to follow.
pub fn subtracts_in_place(problem: &Problem, blocking: &Blocking) -> bool {
    let (output, format) = (problem.output, &blocking.format);
    problem.blend.is_some_and(|blend| (blend.alpha, blend.beta) == (-1.0, 1.0))
        && matches!(output.home, Home::Tile(_))
        && format.can_subtract
        && format.accumulator == output.dtype
        && !totals::are_needed(problem, blocking)
}

/// Whether a kernel makes the output's elements from the sums. The elements then have a place of their own, so the buffer of
/// the sums is free for the next block at once.
pub fn needs_finishing(problem: &Problem, blocking: &Blocking) -> bool {
    let output = problem.output.dtype;
    let has_other_type =
        sum_dtype(problem, blocking) != output.real_part() || problem.is_complex != output.is_complex();
    let blends = problem.blend.is_some() && !subtracts_in_place(problem, blocking);
    problem.region == Region::Triangle || blends || has_other_type || problem.transposes_result()
}

/// Whether kernels write the output itself, so that its elements need neither a buffer nor a copy.
pub fn writes_output(problem: &Problem) -> bool {
    problem.output_storage().place == Place::Resident && !problem.output.transposed
}

/// Whether the sums are made in the output itself.
fn are_in_place(problem: &Problem, blocking: &Blocking) -> bool {
    writes_output(problem) && !needs_finishing(problem, blocking)
}

/// Whether each block's accumulators take the memory from which the previous block is still being downloaded.
pub fn waits_for_downloads(problem: &Problem, blocking: &Blocking) -> bool {
    let downloads_accumulators = !needs_finishing(problem, blocking)
        && !totals::are_needed(problem, blocking)
        && !are_in_place(problem, blocking);
    blocking.block_buffers == 1 && downloads_accumulators && !problem.machine.zero_copy
}

/// The bytes of one block's sums, and the bytes of its finished elements.
fn block_bytes(problem: &Problem, blocking: &Blocking) -> (usize, usize) {
    let ((rows, cols), elements) = (blocking.kernel_shape(problem), blocking.edge[A] * blocking.edge[B]);
    (rows * cols * sum_dtype(problem, blocking).size(), elements * problem.output.dtype.size())
}

/// The bytes that the finishing kernel reads and writes for one block.
pub fn bytes_touched_at_end(problem: &Problem, blocking: &Blocking) -> f64 {
    let (sums, finished) = block_bytes(problem, blocking);
    if needs_finishing(problem, blocking) { (sums + finished) as f64 } else { 0.0 }
}

/// The device memory of the blocks.
pub struct Buffers {
    /// The accumulators, if they are emptied into totals. Otherwise, the sums are the accumulators.
    pub accumulators: Option<Slots>,
    /// The whole sums, unless they are made in the output itself.
    pub sums: Option<Slots>,
    /// The output's elements, if they differ from the sums and are not made in the output itself.
    pub finished: Option<Slots>,
}

impl Buffers {
    pub fn reserve(layout: &mut Layout, problem: &Problem, blocking: &Blocking) -> Self {
        let ((rows, cols), [down, across]) = (blocking.kernel_shape(problem), blocking.counts(problem));
        let (sum_bytes, finished_bytes) = block_bytes(problem, blocking);
        let leaving =
            if problem.machine.zero_copy { 1 } else { down.saturating_mul(across).min(blocking.block_buffers) };
        let accumulators = totals::are_needed(problem, blocking)
            .then(|| layout.slots(1, blocking.splits * rows * cols * blocking.format.accumulator.size()));
        let is_finished = needs_finishing(problem, blocking);
        let finished = (is_finished && !writes_output(problem)).then(|| layout.slots(leaving, finished_bytes));
        let sums =
            (!are_in_place(problem, blocking)).then(|| layout.slots(if is_finished { 1 } else { leaving }, sum_bytes));
        Self { accumulators, sums, finished }
    }
}
