//! Chooses tiles for an operation that makes each tile of its outputs from one tile of each input.

use super::operands::{Port, TypedTile};
use super::{Job, Operands, PreparedPort, PreparedSlots, PreparedTile, elementwise::EMULATED_SECONDS_PER_CELL};
use crate::matrix::Rect;
use crate::plan::{KernelTime, Layout, Machine, OnDevice, Operand, Place, Program, Ring, SLOT_ALIGNMENT, Tile};
use crate::{DType, Error, ErrorKind, Result};
use std::iter::successors;

/// One staging buffer fills, a kernel works on another, and a third absorbs the jitter between those two.
const SLOTS_PER_OPERAND: usize = 3;

/// Nothing hides the first tile's upload or the last one's download, so even a small matrix is cut into several.
const FEWEST_TILES: usize = 16;

/// For a smaller tile than this, starting a step costs more than overlap saves.
const SMALLEST_USEFUL_BYTES: usize = 1 << 20;

/// A square of this size has rows of 16 KiB, which is what the copy engines need for their full rate.
const LARGEST_USEFUL_BYTES: usize = 64 << 20;

/// Transposing a file cuts it into runs as long as a tile's edge. Its tiles are therefore as large as the budget allows, up to
/// this size.
const LARGEST_TRANSPOSED_FILE_BYTES: usize = 8 << 30;

/// The emulator runs whole thread blocks, so a thin tile takes as long as one with this many rows or columns.
const THREAD_BLOCK_EDGE: usize = 64;

/// An operand whose parts follow the tiles.
#[derive(Clone, Copy)]
pub struct Tiled {
    pub port: PreparedPort,
    /// The float type to which the prologue brings each part of an input, before the operation sees the part.
    pub prepared_as: Option<DType>,
}

impl From<Port> for Tiled {
    fn from(port: Port) -> Self {
        Self { port: port.into(), prepared_as: None }
    }
}

/// The job that makes each tile of one output from the same tile of each input.
///
/// There is a port for each matrix. The last is the output's, and is not transposed. `compute` is given the tile's place,
/// a tile of each input, and the tile of the output that it is to fill.
pub fn job<'a>(
    machine: &Machine,
    operands: Operands<'a>,
    ports: Vec<impl Into<Tiled>>,
    compute: impl Fn(&mut Program, Rect, &[PreparedTile], TypedTile) -> Result<()> + Sync + 'a,
) -> Result<Job<'a>> {
    let ports: Vec<Tiled> = ports.into_iter().map(Into::into).collect();
    let whole = ports.last().expect("there is an output").port.elements.shape;
    let tiling = Tiling::new(machine, &operands.described, ports, whole, Constraints::default())?;
    Job::new(machine, operands, tiling.summary(), move |program| {
        tiling.for_each_tile(program, |program, part, tiles| {
            let (output, inputs) = tiles.split_last().expect("there is an output");
            compute(program, part, inputs, output.elements)
        })
    })
}

/// The size of tile that suits a matrix of so many elements of this element size, whatever the budget.
pub fn useful_cells(elements: usize, element_size: usize) -> usize {
    (elements / FEWEST_TILES).clamp(SMALLEST_USEFUL_BYTES / element_size, LARGEST_USEFUL_BYTES / element_size)
}

/// The elements that a port's part of a tile counts for, with its halo. Whole rows all count as long as the longest.
fn room_for(port: &Port, tile: (usize, usize), whole_rows: bool) -> usize {
    let part = port.largest(tile);
    if whole_rows { part.rows * tile.1 } else { part.element_count() }
}

/// What an operation asks of its tiles, beyond the budgets.
#[derive(Clone, Copy, Default)]
pub struct Constraints {
    /// Rows are not cut, so the operands may differ in their columns.
    pub whole_rows: bool,
    /// The device memory that the operation needs for itself, beside the tiles.
    pub reserved_bytes: usize,
    /// How many of the operands' first rows lie above the shape that is cut. Only a halo reaches those rows.
    pub top: usize,
}

/// How a matrix is cut into tiles, and how each operand's parts follow those tiles.
pub struct Tiling {
    /// The rectangle of the operands that is cut into tiles.
    whole: Rect,
    /// The rows and columns of one tile.
    shape: (usize, usize),
    whole_rows: bool,
    /// The matrices that are cut.
    ports: Vec<Tiled>,
    operands: Vec<Operand>,
    /// How many staging buffers each operand has on the device. The zero-copy route has none.
    buffers: usize,
}

impl Tiling {
    /// Cuts the shape `whole` into tiles, for any number of inputs and outputs. An operand with no port is the caller's
    /// to move.
    pub fn new(
        machine: &Machine,
        operands: &[Operand],
        ports: Vec<impl Into<Tiled>>,
        whole: (usize, usize),
        Constraints { whole_rows, reserved_bytes, top }: Constraints,
    ) -> Result<Self> {
        let tiled: Vec<Tiled> = ports.into_iter().map(Into::into).collect();
        let ports: Vec<Port> = tiled.iter().map(|tiled| tiled.port.elements).collect();
        let widths = ports.iter().map(|port| operands[port.operand].element_size);
        let ring = Ring::for_operands(machine, operands)?;
        let (elements, widest) = (Rect::whole(whole).element_count(), widths.clone().fold(1, usize::max));
        let transposes_a_file = ports.iter().any(|port| port.transposed && port.shape == whole)
            && operands.iter().any(|operand| operand.place == Place::File && operand.bytes() > LARGEST_USEFUL_BYTES);
        let (useful, slot_count) = match transposes_a_file {
            // The ring keeps a file busy for as long as a kernel takes, so one slot is enough.
            true => ((elements / 4).min(LARGEST_TRANSPOSED_FILE_BYTES / widest), 1),
            false => (useful_cells(elements, widest), SLOTS_PER_OPERAND),
        };
        let slot_count = if machine.zero_copy || elements == 0 { 0 } else { slot_count };

        let smallest = (1, if whole_rows { whole.1 } else { 1 });
        // So many elements are a whole number of alignments in every slot.
        let unit = SLOT_ALIGNMENT / widths.clone().fold(usize::MAX, usize::min);
        let fewest_elements = ports.iter().map(|port| room_for(port, smallest, whole_rows)).fold(1, usize::max);
        let bytes_per_element = slot_count * widths.sum::<usize>();
        let (whole, operands) = (Rect { top, ..Rect::whole(whole) }, operands.to_vec());
        let mut tiling = Self { whole, shape: (1, 1), whole_rows, ports: tiled, operands, buffers: slot_count };
        let needed = (fewest_elements.next_multiple_of(unit) * bytes_per_element).max(tiling.bytes_for(smallest));
        let needed = needed.saturating_add(reserved_bytes);
        if machine.device_budget < needed {
            return Err(machine.budget_too_small(needed));
        }
        let in_ring = |port: &Port| match ring.most_elements(&tiling.operands, port.operand) {
            elements if whole_rows => (elements / port.shape.1.max(1)).saturating_mul(whole.cols),
            elements => elements,
        };
        let affordable = match bytes_per_element {
            // With no slots on the device, only the ring limits a tile.
            0 => ports.iter().map(in_ring).fold(usize::MAX, usize::min),
            _ => (machine.device_budget - reserved_bytes) / bytes_per_element / unit * unit,
        };
        tiling.shape =
            tiling.cheapest_shape(useful, affordable, machine.device_budget - reserved_bytes).ok_or_else(|| {
                let what = if whole_rows { "a row" } else { "the halo" };
                Error::new(ErrorKind::Budget, format!("{what} is too large for a slot of the pinned ring"))
                    .with_help("use the copy route")
            })?;
        tiling.buffers = slot_count.min(whole.rows.div_ceil(tiling.shape.0) * whole.cols.div_ceil(tiling.shape.1));
        Ok(tiling)
    }

    pub fn summary(&self) -> String {
        format!("tiles of {} x {}", self.shape.0, self.shape.1)
    }

    /// Writes the steps for each tile, row by row. `compute` is given the tile's place, and each port's part of the tile.
    pub fn for_each_tile(
        &self,
        program: &mut Program,
        compute: impl Fn(&mut Program, Rect, &[PreparedTile]) -> Result<()>,
    ) -> Result<()> {
        let mut buffers = self.reserve(program.memory(), self.shape);
        let halo = self.element_ports().map(|port| port.halo).fold(0, usize::max);
        let is_output = |port: &Port| self.operands[port.operand].is_output;

        program.for_each_tile_with_halo(self.whole, self.shape, halo, |program, part| {
            let place = |(port, (slots, scratch)): (Port, &mut Buffers)| {
                if is_output(&port) {
                    return Ok(port.typed(program.target(port.operand, port.stored(part), &mut slots.elements)).into());
                }
                let tile = slots.fetch(program, part)?;
                let Some((offset, dtype)) = *scratch else { return Ok(tile) };
                let prepared = TypedTile::new(Tile::dense(OnDevice, offset, tile.shape(), dtype.size()), dtype);
                tile.apply(program, prepared).map(|()| prepared.into())
            };
            let tiles: Vec<PreparedTile> = self.element_ports().zip(&mut buffers).map(place).collect::<Result<_>>()?;
            compute(program, part, &tiles)?;

            let [rows, cols] = [part.rows, part.cols].map(|length| length.next_multiple_of(THREAD_BLOCK_EDGE) as f64);
            program.count_tile(KernelTime { on_device: 0.0, on_emulator: rows * cols * EMULATED_SECONDS_PER_CELL });
            let mut outputs = self.element_ports().zip(tiles).filter(|(port, _)| is_output(port));
            outputs
                .try_for_each(|(port, target)| program.deliver(target.elements.tile, port.operand, port.stored(part)))
        })
    }

    fn element_ports(&self) -> impl Iterator<Item = Port> {
        self.ports.iter().map(|tiled| tiled.port.elements)
    }

    fn reserve(&self, memory: &mut Layout, shape: (usize, usize)) -> Vec<Buffers> {
        let reserve = |&Tiled { port, prepared_as }: &Tiled| {
            let slots = match self.buffers {
                0 => port.reserve_for_zero_copy(memory, shape),
                count => port.reserve(memory, &self.operands, shape, count),
            };
            let largest = port.elements.largest(shape).shape();
            (slots, prepared_as.map(|dtype| (memory.tile(largest, dtype.size()).offset, dtype)))
        };
        self.ports.iter().map(reserve).collect()
    }

    fn bytes_for(&self, shape: (usize, usize)) -> usize {
        let mut memory = Layout::default();
        self.reserve(&mut memory, shape);
        memory.bytes
    }

    /// Long rows are cheap to move, but a transposed operand's rows are the other's columns.
    /// With its halo, a tile has at most `affordable` elements.
    fn cheapest_shape(&self, useful: usize, affordable: usize, budget: usize) -> Option<(usize, usize)> {
        let fits = |&shape: &(usize, usize)| {
            self.element_ports().all(|port| room_for(&port, shape, self.whole_rows) <= affordable.max(1))
                && self.bytes_for(shape) <= budget
        };
        // A halo and the prologue take memory beyond the tile's own, so smaller tiles are tried too.
        let takes_more = self.ports.iter().any(|tiled| tiled.port.elements.halo > 0 || !tiled.port.chain.is_empty());
        let sizes = successors(Some(useful.min(affordable)), |&elements| {
            (takes_more && elements > 1).then_some(elements * 7 / 8)
        });
        let cost = |&shape: &(usize, usize)| self.seconds(shape);
        sizes.flat_map(|elements| self.shapes(elements)).filter(fits).min_by(|a, b| cost(a).total_cmp(&cost(b)))
    }

    fn shapes(&self, most_elements: usize) -> impl Iterator<Item = (usize, usize)> {
        let (all_rows, all_cols) = (self.whole.rows.max(1), self.whole.cols.max(1));
        let most_elements = most_elements.max(1);
        let widths = (0..=most_elements.ilog2()).map(|power| 1 << power).chain([all_cols, most_elements / all_rows]);
        let (whole_rows, most_elements) =
            (self.whole_rows, if self.whole_rows { most_elements.max(all_cols) } else { most_elements });
        let widths = widths.filter(move |&cols| !whole_rows || cols == all_cols);
        // An edge is trimmed to whole thread blocks, where that gives up little.
        let trim = |length: usize, all: usize| {
            if length >= all {
                all
            } else if length > 128 {
                length / 64 * 64
            } else {
                length
            }
        };
        let widths = widths.map(move |cols| trim(cols.clamp(1, most_elements), all_cols));
        widths.map(move |cols| (trim(most_elements / cols, all_rows), cols))
    }

    /// The time that moving all the operands takes, in tiles of this shape.
    fn seconds(&self, shape: (usize, usize)) -> f64 {
        let tiles = self.whole.element_count() as f64 / Rect::whole(shape).element_count() as f64;
        let of_port = |port: Port| {
            let operand = &self.operands[port.operand];
            tiles * operand.seconds_to_move(port.largest(shape).shape(), operand.is_output)
        };
        self.ports.iter().flat_map(|tiled| tiled.port.ports()).map(of_port).sum()
    }
}

/// A matrix's staging buffers, and the offset and the type of the tile that its prologue fills, if it has one.
type Buffers = (PreparedSlots, Option<(usize, DType)>);
