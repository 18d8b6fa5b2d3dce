//! The one program of `cholesky` and `solve`. It carries out the tasks, and moves the blocks as their residency says.

use super::blocking::{Blocking, Problem, STAGING_BUFFERS};
use super::residency::{self, Origin, Placed, PlacedTask};
use super::tasks::{Block, Matrix, Work};
use crate::gemm::{Subtraction, not_by_residues};
use crate::matrix::Rect;
use crate::pass::elementwise::fill_with_zeros;
use crate::pass::operands::{Operands, Port, TypedTile};
use crate::pass::{Job, Pass, Prepared, PreparedPort, PreparedSlots, PreparedTile};
use crate::plan::{CopyArguments, KernelTime, Machine, OnDevice, Program, Slots, Tile};
use crate::triangular::{self, SHORTEST_SUM_BY_RESIDUES, Triangular, scratch_for_look_ahead};
use crate::{DType, Precision, Result, View, Writable};
use std::collections::HashMap;
use std::sync::Arc;

/// The tile of zeros from which the blocks above the diagonal are filled has at most this many elements of 8 bytes.
const MOST_ZEROS: usize = 1 << 20;

/// Whether blocks of this matrix can move to and from their slots without being converted.
pub fn is_direct(matrix: View, arithmetic: DType) -> bool {
    let (_, is_transposed) = matrix.as_stored();
    matrix.dtype() == arithmetic && !is_transposed
}

/// The tasks in their slots, and the places in the workspace of the blocks that are spilled there.
pub struct Schedule {
    pub blocking: Blocking,
    tasks: Vec<PlacedTask>,
    /// The first row of each spilled block in the workspace, which is as wide as a block.
    workspace_tops: HashMap<Block, usize>,
    pub workspace_rows: usize,
}

impl Schedule {
    /// If the factor `spills_to_output`, its blocks need no workspace.
    pub fn new(blocking: Blocking, spills_to_output: bool) -> Self {
        let tasks = residency::place(blocking.order().tasks(), blocking.square_slots, blocking.side_slots);
        let (mut workspace_tops, mut workspace_rows) = (HashMap::new(), 0);
        for placed in tasks.iter().filter(|placed| placed.spills && !spills_to_output) {
            workspace_tops.entry(placed.task.target).or_insert_with(|| {
                let top = workspace_rows;
                workspace_rows += blocking.place_of(placed.task.target).rows;
                top
            });
        }
        Self { blocking, tasks, workspace_tops, workspace_rows }
    }

    /// The blocking, in words.
    pub fn summary(&self) -> String {
        let (blocking @ Blocking { edge, square_slots, .. }, placed) =
            (&self.blocking, self.tasks.iter().flat_map(|task| &task.places));
        let uploads = placed.filter(|placed| placed.origin.is_some() && !placed.block.matrix.has_sides()).count();
        let blocks = blocking.triangle();
        format!(
            "blocks of {edge} x {edge}: {blocks} in the triangle, up to {square_slots} on the device, {uploads} loaded in all"
        )
    }
}

/// The pass. Its outputs are L or Xᵀ, the [failure](Triangular::cholesky), the workspace, and for a solve the transposed
/// residual.
pub struct Blockwise<'a> {
    pub a: Prepared<'a>,
    /// Bᵀ, if a system is solved.
    pub sides: Option<Prepared<'a>>,
    pub shift: f64,
    /// Whether the output holds zeros already, as a new file does.
    pub output_is_zeros: bool,
    pub schedule: Arc<Schedule>,
}

// SAFETY: the kernels are the GEMM's and the triangular ones, which guard every access by the shapes of their tiles. The
// blocks of one task lie in different slots, except for two factors that are only read.
unsafe impl<'a> Pass<'a> for Blockwise<'a> {
    fn plan(&self, machine: &Machine, mut operands: Operands<'a>, outputs: &[Writable<'a>]) -> Result<Job<'a>> {
        let ports = Ports {
            a: PreparedPort::new(&mut operands, &self.a),
            sides: self.sides.as_ref().map(|sides| PreparedPort::new(&mut operands, sides)),
            result: if self.sides.is_some() { operands.output(outputs[0]) } else { operands.updated(outputs[0]) },
            failure: operands.output_by_rows(outputs[1]),
            workspace: operands.updated_by_rows(outputs[2]),
            residual: outputs.get(3).map(|&residual| operands.output_by_rows(residual)),
        };
        let (schedule, shift, clears_upper) =
            (self.schedule.clone(), self.shift, self.sides.is_none() && !self.output_is_zeros);
        Job::new(machine, operands, schedule.summary(), move |program| {
            Writer::new(program, &schedule, ports, shift, clears_upper)?.write(program)
        })
    }
}

#[derive(Clone, Copy)]
struct Ports {
    a: PreparedPort,
    sides: Option<PreparedPort>,
    /// L, or Xᵀ if a system is solved.
    result: Port,
    failure: Port,
    workspace: Port,
    residual: Option<Port>,
}

/// The device memory of the program, and the steps that use it.
struct Writer<'s> {
    schedule: &'s Schedule,
    ports: Ports,
    shift: f64,
    square_slots: Slots,
    side_slots: Slots,
    /// The staging buffers of A, unless its blocks go straight to their slots.
    a_staging: Option<PreparedSlots>,
    sides_staging: Option<PreparedSlots>,
    /// The staging buffers of the result, unless its blocks go straight from their slots.
    result_staging: Option<Slots>,
    failure: Tile<OnDevice>,
    /// A tile of zeros, if the blocks above the diagonal are to be cleared.
    zeros: Option<Tile<OnDevice>>,
}

impl<'s> Writer<'s> {
    fn new(
        program: &mut Program,
        schedule: &'s Schedule,
        ports: Ports,
        shift: f64,
        clears_upper: bool,
    ) -> Result<Self> {
        let Blocking { problem: Problem { arithmetic, .. }, edge, width, square_slots, side_slots } = schedule.blocking;
        let (operands, Ports { a, sides, result, .. }) = (program.operands(), ports);
        let is_direct = |port: Port| port.dtype == arithmetic && !port.transposed && port.missing.is_none();
        let result_rows = if sides.is_some() { width } else { edge };
        // The zeros are at most a sixteenth of a block, and come out of the GEMM's scratch memory.
        let zero_count = (edge * edge * arithmetic.size() / size_of::<u64>() / 16).clamp(1, MOST_ZEROS);

        let memory = program.memory();
        let writer = Self {
            schedule,
            ports,
            shift,
            square_slots: memory.slots(square_slots, edge * edge * arithmetic.size()),
            side_slots: memory.slots(side_slots, width * edge * arithmetic.size()),
            a_staging: (!is_direct(a.elements) || !a.chain.is_empty())
                .then(|| a.reserve(memory, operands, (edge, edge), STAGING_BUFFERS)),
            sides_staging: sides.map(|sides| sides.reserve(memory, operands, (width, edge), STAGING_BUFFERS)),
            result_staging: (!is_direct(result))
                .then(|| memory.slots(STAGING_BUFFERS, result.bytes_for((result_rows, edge)))),
            failure: memory.tile(ports.failure.shape, size_of::<f64>()),
            zeros: clears_upper.then(|| memory.tile((1, zero_count), size_of::<u64>())),
        };
        [writer.failure].into_iter().chain(writer.zeros).try_for_each(|tile| fill_with_zeros(program, tile))?;
        Ok(writer)
    }

    fn write(mut self, program: &mut Program) -> Result<()> {
        let Schedule { blocking, tasks, .. } = self.schedule;
        let is_too_small = blocking.count() == 1 && blocking.edge <= SHORTEST_SUM_BY_RESIDUES;
        if program.machine().precision == Precision::Ozaki && is_too_small {
            program.notify(not_by_residues("they would be slower on so small a matrix"));
        }
        let looks_ahead =
            |number: usize| tasks.get(number + 1).is_some_and(|next| tasks[number].task.can_hide_behind(&next.task));
        let scratch = match (0..tasks.len()).any(looks_ahead) {
            true => scratch_for_look_ahead(program, blocking.edge, blocking.problem.arithmetic),
            false => None,
        };
        for (number, placed) in tasks.iter().enumerate() {
            placed.places.iter().try_for_each(|&place| self.load(program, place))?;
            let mut work = |program: &mut Program| {
                self.compute(program, placed)?;
                self.store(program, placed)
            };
            match scratch.filter(|_| looks_ahead(number)) {
                Some(scratch) => program.with_priority(scratch, work)?,
                None => work(program)?,
            }
        }
        program.store(self.failure, self.ports.failure.operand, Rect::whole(self.failure.shape()))
    }

    fn tile(&self, Placed { block, slot, .. }: Placed) -> Tile<OnDevice> {
        let (blocking, slots) =
            (&self.schedule.blocking, if block.matrix.has_sides() { self.side_slots } else { self.square_slots });
        Tile::dense(OnDevice, slots.nth(slot), blocking.place_of(block).shape(), blocking.problem.arithmetic.size())
    }

    fn typed(&self, placed: Placed) -> TypedTile {
        TypedTile::new(self.tile(placed), self.schedule.blocking.problem.arithmetic)
    }

    /// The operand and the rectangle that a block is spilled to.
    fn spilled_place(&self, block: Block) -> (usize, Rect) {
        let place = self.schedule.blocking.place_of(block);
        match self.schedule.workspace_tops.get(&block) {
            Some(&top) => (self.ports.workspace.operand, Rect { top, left: 0, ..place }),
            None => (self.ports.result.operand, place),
        }
    }

    fn load(&mut self, program: &mut Program, placed @ Placed { block, origin, .. }: Placed) -> Result<()> {
        let (tile, typed, place) = (self.tile(placed), self.typed(placed), self.schedule.blocking.place_of(block));
        match origin {
            None => return Ok(()),
            Some(Origin::Spilled) => {
                let (operand, place) = self.spilled_place(block);
                return program.load(operand, place, tile);
            }
            Some(Origin::Input) => {}
        }
        match if block.matrix.has_sides() { &mut self.sides_staging } else { &mut self.a_staging } {
            Some(staging) => staging.fetch(program, place)?.apply(program, typed)?,
            None => program.load(self.ports.a.elements.operand, place, tile)?,
        }
        // The residual multiplies by whole blocks. A factorisation alone has no shift, and ignores the upper triangle.
        if block.is_on_diagonal() && self.ports.sides.is_some() {
            program.symmetrize(typed, self.shift)?;
        }
        Ok(())
    }

    fn compute(&self, program: &mut Program, PlacedTask { task, places, .. }: &PlacedTask) -> Result<()> {
        let tile_of = |block| self.typed(*places.iter().find(|it| it.block == block).expect("the block is placed"));
        let target = tile_of(task.target);
        program.count_tile(KernelTime::default());
        match task.work {
            Work::Copy(original) => {
                let kernel = program.machine().copy_kernel(false, target.dtype.size());
                let arguments = CopyArguments { input: tile_of(original).tile, output: target.tile };
                program.launch(kernel, target.shape(), arguments)
            }
            Work::Factor => program.cholesky(target, self.schedule.blocking.place_of(task.target).top, self.failure),
            Work::Substitute(diagonal, direction) => program.substitute(tile_of(diagonal), target, direction),
            Work::Subtract { a, b, transposes_b } => {
                let how =
                    Subtraction { precision: program.machine().precision, skips_upper: task.target.is_on_diagonal() };
                triangular::subtract(
                    program,
                    tile_of(a),
                    if transposes_b { tile_of(b).t() } else { tile_of(b) },
                    target,
                    how,
                )
            }
        }
    }

    fn store(&mut self, program: &mut Program, placed: &PlacedTask) -> Result<()> {
        let (PlacedTask { task, finishes, spills, .. }, Ports { result, sides, residual, .. }) = (placed, self.ports);
        let (tile, place) = (self.tile(placed.places[0]), self.schedule.blocking.place_of(task.target));
        let (spill_operand, spill_place) = self.spilled_place(task.target);
        if *spills && !(*finishes && spill_operand == result.operand) {
            program.store(tile, spill_operand, spill_place)?;
        }
        match (task.target.matrix, residual) {
            (Matrix::Factor, _) if sides.is_some() => {}
            (Matrix::Residual, Some(residual)) if *finishes => program.store(tile, residual.operand, place)?,
            _ if *finishes => self.store_result(program, placed.places[0])?,
            _ => {}
        }
        // Each block below the diagonal updates the diagonal once. Its mirror image is cleared then, while PCIe has time.
        if let (Some(zeros), Work::Subtract { a, .. }, true) = (self.zeros, task.work, task.target.is_on_diagonal()) {
            let mirror_image = self.schedule.blocking.place_of(a).transposed_if(true);
            program.store_zeros(zeros, result.operand, result.stored(mirror_image))?;
        }
        Ok(())
    }

    fn store_result(&mut self, program: &mut Program, placed: Placed) -> Result<()> {
        let (result, typed, mut tile) = (self.ports.result, self.typed(placed), self.tile(placed));
        let stored = self.schedule.blocking.place_of(placed.block).transposed_if(result.transposed);
        if let Some(staging) = &mut self.result_staging {
            tile = Tile::dense(OnDevice, staging.rotate(), stored.shape(), result.dtype.size());
            let as_stored = PreparedTile::from(if result.transposed { typed.t() } else { typed });
            as_stored.apply(program, TypedTile::new(tile, result.dtype))?;
        }
        program.store(tile, result.operand, stored)
    }
}
