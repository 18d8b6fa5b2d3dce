//! The program of a reduction. The tiles of a column panel pass through from top to bottom, while the panel's summaries
//! stay on the device.

use super::sort::Sorter;
use super::summaries::{Numbering, Summaries};
use super::{Columns, Statistic, audit::integer_sum};
use crate::matrix::{Marker, Rect};
use crate::pass::elementwise::{self, fill_with_zeros};
use crate::pass::operands::{Port, TypedTile};
use crate::pass::{Job, Operands, PreparedPort, PreparedSlots, PreparedTile, tiling::useful_cells};
use crate::plan::{KernelTime, Layout, Machine, OnDevice, Operand, Place, Program, Ring, Slots, Tile};
use crate::{DType, Result};
use kernels::elementwise::MISSING;
use kernels::reduce::audit::{AUDIT, AuditArguments};
use std::iter::successors;

/// The time that the emulator takes to summarise one element, on one core.
pub const EMULATED_SECONDS_PER_ELEMENT: f64 = 15e-9;

/// Each column of a tile costs a summary of up to 120 bytes. So very long stored rows are cut until a tile has this
/// many rows.
const FEWEST_ROWS: usize = 64;

/// Stored rows are not cut shorter than this many elements, which a copy engine needs for its full rate.
const SHORTEST_RUN: usize = 4096;

/// A matrix that is on the device needs no staging buffers, so its tiles can be as large as a short launch allows.
const MOST_RESIDENT_ELEMENTS: usize = 1 << 31;

/// A tile that the device unpacks or prepares from its own memory has no upload to overlap, so only its launches limit its size.
const LARGEST_COMPUTED_TILE_BYTES: usize = 256 << 20;

/// A tile with this many columns occupies any GPU, and a wider one would only need more memory for its summaries.
const MOST_COLUMNS: usize = 1 << 19;

/// The most rows whose labels are sorted at once.
const MOST_SORTED_ROWS: usize = 1 << 22;

/// One staging buffer fills, one is summarised, and one absorbs the jitter between them.
const INPUT_BUFFERS: usize = 3;

/// One panel's results are downloaded while the next panel's are computed.
const OUTPUT_BUFFERS: usize = 2;

/// What the program of a reduction reads and writes.
pub struct Schedule {
    input: PreparedPort,
    /// An empty tile that has the format of the elements that are summarised.
    summarised: TypedTile,
    is_whole: bool,
    numbering: Numbering,
    statistics: Vec<Statistic>,
    /// The column of labels, if the rows are in groups.
    labels: Option<Port>,
    /// The number of results for each column.
    groups: usize,
    pub ddof: usize,
    pub outputs: Vec<(Statistic, Port)>,
    /// An input with the summaries of other rows. It has those of the first device, below them those of the second,
    /// and so on.
    pub summaries_to_merge: Option<Port>,
    /// An output that takes the summary of each result, for another job to finish.
    pub summaries_to_store: Option<Port>,
    /// The output that takes the counts of the [audit](super::audit).
    pub audit: Option<Port>,
}

/// The device memory of a reduction.
struct Buffers {
    input: PreparedSlots,
    /// Room for the values of one tile after the input's steps. An input without steps is summarised as it arrives.
    after_steps: Option<Tile<OnDevice>>,
    summaries: Summaries,
    /// The staging buffers of the labels and the memory that sorts them, if the rows are in groups.
    labels: Option<(Slots, Sorter)>,
    to_merge: Slots,
    audit: Option<Tile<OnDevice>>,
    outputs: Vec<Slots>,
}

impl Schedule {
    /// A schedule that summarises these columns, and has no outputs yet.
    pub fn new<'a>(operands: &mut Operands<'a>, columns: &Columns<'a>) -> Self {
        let missing = (columns.matrix.may_be_missing() || columns.labels.is_some()).then_some(Marker(MISSING));
        Self {
            input: PreparedPort::new(operands, &columns.matrix),
            summarised: TypedTile { dtype: columns.matrix.value_dtype(), missing, ..TypedTile::absent() },
            is_whole: columns.is_whole,
            numbering: columns.numbering,
            statistics: columns.statistics.clone(),
            labels: columns.labels.map(|labels| operands.input(labels.column)),
            groups: columns.labels.map_or(1, |labels| labels.groups),
            ddof: 0,
            outputs: Vec::new(),
            summaries_to_merge: None,
            summaries_to_store: None,
            audit: None,
        }
    }

    /// The job that runs this schedule with the largest useful tiles that fit in the budget.
    pub fn job<'a>(self, machine: &Machine, operands: Operands<'a>) -> Result<Job<'a>> {
        let (input, described) = (self.input.elements, &operands.described);
        let mut largest = useful_cells(Rect::whole(input.shape).element_count(), self.summarised.dtype.size());
        if described[input.operand].place == Place::Resident && self.input.chain.is_empty() {
            largest = MOST_RESIDENT_ELEMENTS;
        } else if matches!(described[input.operand].place, Place::Resident | Place::Packed { percent_uploaded: 0 }) {
            largest = LARGEST_COMPUTED_TILE_BYTES / self.summarised.dtype.size();
        } else if machine.zero_copy {
            largest = largest.min(Ring::for_operands(machine, described)?.most_elements(described, input.operand));
        }
        let sizes = successors(Some(largest), |&elements| (elements > 1).then_some(elements * 3 / 4));
        let fits = |&tile: &(usize, usize)| {
            let mut layout = Layout::default();
            self.allocate(&mut layout, machine, described, tile);
            layout.bytes <= machine.device_budget
        };
        // If not even one element fits, the job reports what that would take.
        let tile = sizes.map(|elements| self.tile_shape(machine, elements)).find(fits).unwrap_or((1, 1));
        let (rows, cols) = input.stored(Rect::whole(tile)).shape();
        Job::new(machine, operands, format!("tiles of {rows} x {cols}"), move |program| self.write(program, tile))
    }

    /// The shape of a tile of at most this many elements. It takes whole stored rows where they fit.
    fn tile_shape(&self, machine: &Machine, elements: usize) -> (usize, usize) {
        let Port { shape: (all_rows, all_cols), transposed, .. } = self.input.elements;
        let (mut most_rows, mut most_cols) = (all_rows, all_cols.min(MOST_COLUMNS));
        if self.labels.is_some() {
            // The totals of all groups may take half of the budget. A wider matrix is cut into column panels.
            let words = Statistic::wanted_for(&self.statistics, Some(self.summarised.dtype)).words()
                + OUTPUT_BUFFERS * self.outputs.len();
            most_cols = most_cols.min(machine.device_budget / 2 / (self.groups * words * size_of::<u64>()).max(1));
            most_rows = most_rows.min(MOST_SORTED_ROWS);
        }
        let stored = Rect::whole((most_rows, most_cols)).transposed_if(transposed);
        let longest = if transposed { elements } else { (elements / FEWEST_ROWS).max(SHORTEST_RUN).min(elements) };
        let cols = stored.cols.clamp(1, longest);
        Rect::whole((stored.rows.clamp(1, elements / cols), cols)).transposed_if(transposed).shape()
    }

    /// The rows and the columns of the results that this many columns have.
    fn results(&self, cols: usize) -> Rect {
        Rect::whole((self.groups, if self.is_whole { 1 } else { cols }))
    }

    fn allocate(&self, layout: &mut Layout, machine: &Machine, operands: &[Operand], tile: (usize, usize)) -> Buffers {
        let (input, (rows, cols), (tile_rows, tile_cols)) = (self.input.elements, self.input.elements.shape, tile);
        let (panels, results) = (cols.div_ceil(tile_cols), self.results(tile_cols).element_count());
        let tiles = rows.div_ceil(tile_rows) * panels;
        let staging = match machine.zero_copy {
            true => self.input.reserve_for_zero_copy(layout, tile),
            false => self.input.reserve(layout, operands, tile, tiles.min(INPUT_BUFFERS)),
        };
        let mut summaries = Summaries::reserve(layout, tile, Some(self.summarised.dtype), results, &self.statistics);
        summaries.ddof = self.ddof;
        let after_steps =
            (!self.input.chain.is_empty()).then(|| layout.tile(input.largest(tile).shape(), size_of::<f64>()));
        let labels = self.labels.map(|port| {
            let count = operands[port.operand].slots(tiles.min(INPUT_BUFFERS));
            (layout.slots(count, tile_rows * port.dtype.size()), Sorter::reserve(layout, tile_rows))
        });
        let to_merge = layout.slots(self.summaries_to_merge.is_some().into(), summaries.totals(results).bytes());
        let audit = self.audit.map(|port| layout.tile(port.shape, port.dtype.size()));
        let in_turn = panels.clamp(1, OUTPUT_BUFFERS);
        let outputs = self.outputs.iter().map(|(_, port)| layout.slots(in_turn, results * port.dtype.size()));
        Buffers { input: staging, after_steps, summaries, labels, to_merge, audit, outputs: outputs.collect() }
    }

    fn write(&self, program: &mut Program, tile: (usize, usize)) -> Result<()> {
        let (machine, operands, (rows, cols)) = (program.machine(), program.operands(), self.input.elements.shape);
        let mut buffers = self.allocate(program.memory(), machine, operands, tile);
        if let Some(counts) = buffers.audit {
            fill_with_zeros(program, counts)?;
        }
        // A whole matrix is one panel, even if it has no columns. Without any group, there are no results.
        let (_, width) = tile;
        let panels = if self.is_whole { 1 } else { cols.div_ceil(width) * self.groups.min(1) };
        program.repeat(panels, 1, |program, number| {
            let left = number * width;
            let panel = Rect { top: 0, left, rows, cols: if self.is_whole { cols } else { width.min(cols - left) } };
            self.summarise(program, &mut buffers, panel, tile)?;
            self.finish(program, &mut buffers, panel)
        })?;
        let Some((counts, port)) = buffers.audit.zip(self.audit) else { return Ok(()) };
        program.store(counts, port.operand, Rect::whole(port.shape))
    }

    /// Leaves the summaries of a column panel in the totals.
    fn summarise(&self, program: &mut Program, buffers: &mut Buffers, panel: Rect, tile: (usize, usize)) -> Result<()> {
        let results = self.results(panel.cols).element_count();
        if panel.element_count() == 0 || self.labels.is_some() {
            buffers.summaries.clear(program, results)?;
        }
        let (mut last, (_, tile_cols)) = (None, tile);
        program.for_each_tile(panel, tile, |program, part| {
            let on_emulator = part.element_count() as f64 * EMULATED_SECONDS_PER_ELEMENT;
            program.count_tile(KernelTime { on_device: 0.0, on_emulator });
            // Where the panel is one tile wide, the steps' numbers for each column stay on the device.
            let fetched = buffers.input.fetch_below(program, part, last.filter(|_| panel.cols <= tile_cols))?;
            last = Some(fetched);
            let elements =
                buffers.after_steps.map_or(Ok(fetched.elements), |room| apply_steps(program, fetched, room))?;
            let is_first = (part.top, part.left) == (panel.top, panel.left);
            buffers.summaries.numbering = self.numbering.starting_at(part);
            let Some((port, (slots, sorter))) = self.labels.zip(buffers.labels.as_mut()) else {
                return buffers.summaries.add(program, elements, results, !is_first);
            };
            let labels = port.typed(program.fetch_to_device(port.operand, port.stored(part), slots)?);
            buffers.summaries.add_by_group(program, elements, labels, self.groups, sorter)
        })
    }

    /// Turns the totals of a column panel into its part of each output.
    fn finish(&self, program: &mut Program, buffers: &mut Buffers, panel: Rect) -> Result<()> {
        let (summaries, results) = (buffers.summaries, Rect { left: panel.left, ..self.results(panel.cols) });
        let totals = summaries.totals(results.element_count());
        // In the host's memory, each word of each group has a row, so that a column panel is a rectangle.
        let stored = Rect { rows: totals.rows * self.groups, ..results };
        if let Some(port) = self.summaries_to_store {
            program.store(
                Tile::dense(OnDevice, totals.offset, stored.shape(), size_of::<u64>()),
                port.operand,
                stored,
            )?;
        }
        if let Some(port) = self.summaries_to_merge {
            let (of_all_devices, _) = port.shape;
            for top in (0..of_all_devices).step_by(stored.rows) {
                let later = Tile { offset: buffers.to_merge.rotate(), ..totals };
                let as_stored = Tile::dense(OnDevice, later.offset, stored.shape(), size_of::<u64>());
                program.load(port.operand, Rect { top, ..stored }, as_stored)?;
                summaries.merge(program, later.reachable())?;
            }
        }
        if let Some(counts) = buffers.audit {
            let sum_format = TypedTile::new(counts, integer_sum(&self.outputs).unwrap_or(DType::F64)).format_code();
            let arguments = AuditArguments { summaries: totals, wanted: summaries.wanted.0, sum_format, counts };
            program.launch(AUDIT::instance(), (totals.cols, 1), arguments)?;
        }
        for (&(statistic, port), slots) in self.outputs.iter().zip(&mut buffers.outputs) {
            let (place, offset) = (port.stored(results), slots.rotate());
            let [row, as_stored] =
                [(1, totals.cols), place.shape()].map(|shape| Tile::dense(OnDevice, offset, shape, port.dtype.size()));
            summaries.finish(program, statistic, self.summarised, TypedTile::new(row, port.dtype))?;
            program.store(as_stored, port.operand, place)?;
        }
        Ok(())
    }
}

/// Applies a tile's steps, and returns the values in `room`. They keep the tile's stored order, so that all accesses
/// coalesce.
fn apply_steps(program: &mut Program, tile: PreparedTile, room: Tile<OnDevice>) -> Result<TypedTile> {
    let TypedTile { tile: stored, transposed, .. } = tile.elements;
    let on_emulator = Rect::whole(stored.shape()).element_count() as f64 * elementwise::EMULATED_SECONDS_PER_CELL;
    program.expect_kernels(KernelTime { on_device: 0.0, on_emulator });
    let values = TypedTile::new(room.part(Rect::whole(stored.shape())), DType::F64);
    Ok(TypedTile { transposed, ..if transposed { tile.t() } else { tile }.apply_keeping_missing(program, values)? })
}
