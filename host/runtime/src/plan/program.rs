//! The builder with which an operation writes its steps: it allocates tiles, moves them and launches kernels on them.

use super::{Emit, Lane, Layout, Machine, OnDevice, Operand, Outline, PerLane, Ring, Slots, Step, Tile, Tiles};
use crate::{Result, matrix::Rect};
use simt::launch::Instance;

/// The time that the emulator takes to start one step, on one core.
pub const EMULATED_SECONDS_PER_STEP: f64 = 40e-6;

/// A program over tiles, which is being written.
///
/// An operation writes its steps in order, as if each one finished before the next began. The steps are not kept. They go
/// straight to the runner, which derives the waits that let uploads, kernels and downloads overlap.
///
/// Before that, the same code runs once as a *rehearsal*, in which nothing moves. The rehearsal records the memory that
/// the program takes and the bytes that it sends over PCIe, which is what a dry run reports.
pub struct Program<'a> {
    pub(super) machine: &'a Machine,
    pub(super) operands: &'a [Operand],
    pub(super) ring: Ring,
    memory: Layout,
    /// Where the scratch memory of the launches with priority ends, while those launches are being written.
    end_of_priority_scratch: Option<usize>,
    pub(super) mode: Mode<'a>,
}

pub(super) enum Mode<'a> {
    Rehearsing(Record),
    Running(Emit<'a>),
}

/// What a rehearsal has seen so far.
pub(super) struct Record {
    outline: Outline,
    busy_seconds: PerLane<f64>,
    /// How many iterations of the enclosing loops the current iteration counts for.
    weight: usize,
}

/// The time that the kernels of one tile are expected to take.
#[derive(Clone, Copy, Debug, Default)]
pub struct KernelTime {
    /// The seconds on the GPU. Leave this at 0 for kernels that keep up with PCIe.
    pub on_device: f64,
    /// The seconds on one core of the emulator, from which the engine refuses a job that would take it too long.
    pub on_emulator: f64,
}

impl<'a> Program<'a> {
    /// A program whose steps go to `emit`.
    pub fn new(machine: &'a Machine, operands: &'a [Operand], ring: Ring, emit: Emit<'a>) -> Self {
        Self::in_mode(machine, operands, ring, Mode::Running(emit))
    }

    fn in_mode(machine: &'a Machine, operands: &'a [Operand], ring: Ring, mode: Mode<'a>) -> Self {
        Self { machine, operands, ring, memory: Layout::default(), end_of_priority_scratch: None, mode }
    }

    /// Runs `write` as a rehearsal, and returns what it has recorded.
    pub(super) fn rehearse(
        machine: &Machine,
        operands: &[Operand],
        ring: Ring,
        write: impl FnOnce(&mut Program) -> Result<()>,
    ) -> Result<Outline> {
        let record = Record { outline: Outline::default(), busy_seconds: PerLane::default(), weight: 1 };
        let mut program = Program::in_mode(machine, operands, ring, Mode::Rehearsing(record));
        write(&mut program)?;
        let Mode::Rehearsing(Record { outline, busy_seconds, .. }) = program.mode else {
            unreachable!("the mode is fixed")
        };
        Ok(Outline {
            device_bytes: outline.device_bytes.max(program.memory.bytes),
            ring_bytes: ring.bytes,
            busy_seconds,
            ..outline
        })
    }

    /// The device that the program is written for, and its budgets.
    pub fn machine(&self) -> &'a Machine {
        self.machine
    }

    /// The matrices that the program reads and writes, by their numbers.
    pub fn operands(&self) -> &'a [Operand] {
        self.operands
    }

    /// The program's device memory, from which tiles and slots are allocated.
    pub fn memory(&mut self) -> &mut Layout {
        &mut self.memory
    }

    /// The bytes of the device budget that the program has not allocated.
    pub fn free_bytes(&self) -> usize {
        self.end_of_priority_scratch.unwrap_or(self.machine.device_budget).saturating_sub(self.memory.bytes)
    }

    /// Allocates a tile of device memory, whose contents are undefined.
    pub fn tile(&mut self, shape: (usize, usize), element_size: usize) -> Tile<OnDevice> {
        self.memory.tile(shape, element_size)
    }

    /// Allocates `count` staging buffers, through which parts of an operand pass in turn. An operand that lies on the device
    /// needs none, and gets none.
    pub fn staging_buffers(&mut self, operand: usize, count: usize, bytes_each: usize) -> Slots {
        self.memory.slots(self.operands[operand].slots(count), bytes_each)
    }

    /// Runs `write`, and then frees the device memory that it has allocated, for later steps to use.
    pub fn with_scratch<R>(&mut self, write: impl FnOnce(&mut Self) -> R) -> R {
        let before = self.memory.bytes;
        let written = write(self);
        let peak = std::mem::replace(&mut self.memory.bytes, before);
        if let Mode::Rehearsing(record) = &mut self.mode {
            record.outline.device_bytes = record.outline.device_bytes.max(peak);
        }
        written
    }

    /// Runs `write`, whose launches go to a second stream. They overlap all the other kernels that they do not depend on, and
    /// their thread blocks start first. This suits a chain of small kernels, which would leave most of the device idle.
    ///
    /// `write` allocates from `scratch`, and not from the program's free memory. If both streams used the same scratch memory,
    /// each would have to wait for the other.
    pub fn with_priority<R>(&mut self, scratch: Tile<OnDevice>, write: impl FnOnce(&mut Self) -> R) -> R {
        let outer_memory = std::mem::replace(&mut self.memory, Layout { bytes: scratch.offset });
        let outer_end = self.end_of_priority_scratch.replace(scratch.extent().end);
        let written = self.with_scratch(write);
        (self.memory, self.end_of_priority_scratch) = (outer_memory, outer_end);
        written
    }

    /// Whether the launches that are being written [have priority](Self::with_priority).
    pub fn has_priority(&self) -> bool {
        self.end_of_priority_scratch.is_some()
    }

    /// Says that the program cannot go on without `bytes` more of device memory, for which the budget has no room.
    ///
    /// A rehearsal still goes on, and fails at its end. Its error can then name the most that any part of the program needs.
    pub fn lack(&mut self, bytes: usize) -> Result<()> {
        let needed = self.memory.bytes.saturating_add(bytes);
        match &mut self.mode {
            Mode::Rehearsing(Record { outline, .. }) if needed > self.machine.device_budget => {
                outline.device_bytes = outline.device_bytes.max(needed);
                Ok(())
            }
            _ => Err(self.machine.budget_too_small(needed)),
        }
    }

    /// Whether this is the rehearsal, for which alone the expected times and the notice matter.
    pub fn is_rehearsal(&self) -> bool {
        matches!(self.mode, Mode::Rehearsing(_))
    }

    /// Gives the job's report a notice, unless it has one already.
    pub fn notify(&mut self, notice: String) {
        if let Mode::Rehearsing(record) = &mut self.mode {
            record.outline.notice.get_or_insert(notice);
        }
    }

    /// Adds a step to the program.
    pub fn emit(&mut self, mut step: Step) -> Result<()> {
        if let Step::Launch { has_priority, .. } = &mut step {
            *has_priority |= self.has_priority();
        }
        let record = match &mut self.mode {
            Mode::Running(emit) => return emit(step),
            Mode::Rehearsing(record) => record,
        };
        let Record { outline, weight, .. } = record;
        for (total, from_device) in [(&mut outline.bytes_uploaded, false), (&mut outline.bytes_downloaded, true)] {
            *total = total.saturating_add(step.pcie_bytes(from_device).saturating_mul(*weight));
        }
        outline.emulator_seconds += *weight as f64 * EMULATED_SECONDS_PER_STEP;
        Ok(())
    }

    /// Launches a kernel, with one thread block for each of the kernel's own tiles in a matrix of the shape `covered`.
    ///
    /// # Panics
    /// If the elements of a tile do not have the size that the kernel expects.
    pub fn launch<S>(&mut self, kernel: Instance<S>, covered: (usize, usize), arguments: impl Tiles<S>) -> Result<()> {
        self.launch_layers(kernel, covered, 1, arguments)
    }

    /// As [`Self::launch`], with so many `layers` of those thread blocks along the grid's y, as split-K needs.
    pub fn launch_layers<S>(
        &mut self,
        kernel: Instance<S>,
        covered: (usize, usize),
        layers: usize,
        arguments: impl Tiles<S>,
    ) -> Result<()> {
        self.emit(Step::of_instance(kernel, covered, layers, arguments))
    }

    /// Counts one tile of the result for the report, with the time that its kernels are expected to take.
    pub fn count_tile(&mut self, time: KernelTime) {
        if let Mode::Rehearsing(Record { outline, weight, .. }) = &mut self.mode {
            outline.tiles = outline.tiles.saturating_add(*weight);
        }
        self.expect_kernels(time);
    }

    /// Adds to the time that the program's kernels are expected to take.
    pub fn expect_kernels(&mut self, time: KernelTime) {
        self.expect_busy(Lane::Compute, time.on_device);
        if let Mode::Rehearsing(Record { outline, weight, .. }) = &mut self.mode {
            outline.emulator_seconds += *weight as f64 * time.on_emulator;
        }
    }

    pub(super) fn expect_busy(&mut self, lane: Lane, seconds: f64) {
        if let Mode::Rehearsing(record) = &mut self.mode {
            record.busy_seconds[lane] += record.weight as f64 * seconds;
        }
    }

    /// A loop of `count` iterations, which `write` is given the numbers of.
    ///
    /// All but the first and the last `ends` iterations must move the same bytes. A rehearsal then visits only one of them,
    /// so it takes the same short time however large the matrices are.
    pub fn repeat(
        &mut self,
        count: usize,
        ends: usize,
        mut write: impl FnMut(&mut Self, usize) -> Result<()>,
    ) -> Result<()> {
        let alike = count.saturating_sub(ends.saturating_mul(2));
        let outer_weight = match &self.mode {
            Mode::Rehearsing(record) if alike > 1 => record.weight,
            _ => return (0..count).try_for_each(|number| write(self, number)),
        };
        (0..=ends).chain(count - ends..count).try_for_each(|number| {
            self.set_weight(if number == ends { outer_weight.saturating_mul(alike) } else { outer_weight });
            write(self, number).map(|()| self.set_weight(outer_weight))
        })
    }

    fn set_weight(&mut self, weight: usize) {
        if let Mode::Rehearsing(record) = &mut self.mode {
            record.weight = weight;
        }
    }

    /// A loop over the tiles of `whole`, row by row. `write` is given the place of each tile in the matrix that `whole` is a
    /// part of. As in [`Self::repeat`], all the tiles but those along the edges must move the same bytes.
    pub fn for_each_tile(
        &mut self,
        whole: Rect,
        tile: (usize, usize),
        write: impl FnMut(&mut Self, Rect) -> Result<()>,
    ) -> Result<()> {
        self.for_each_tile_with_halo(whole, tile, 0, write)
    }

    /// As [`Self::for_each_tile`], where each tile also reads `halo` elements on every side.
    pub fn for_each_tile_with_halo(
        &mut self,
        whole: Rect,
        (rows, cols): (usize, usize),
        halo: usize,
        mut write: impl FnMut(&mut Self, Rect) -> Result<()>,
    ) -> Result<()> {
        let across = whole.cols.div_ceil(cols);
        let down = if across == 0 { 0 } else { whole.rows.div_ceil(rows) };
        self.repeat(down, 1 + halo.div_ceil(rows), |program, row| {
            program.repeat(across, 1 + halo.div_ceil(cols), |program, col| {
                let (top, left) = (row * rows, col * cols);
                let tile = Rect { top, left, rows: rows.min(whole.rows - top), cols: cols.min(whole.cols - left) };
                write(program, whole.place(tile))
            })
        })
    }
}
