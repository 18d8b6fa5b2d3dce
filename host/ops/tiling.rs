//! Chooses tiles for an operation that makes each tile of its output from one tile of each input.

use crate::Result;
use crate::matrix::Rect;
use crate::plan::{Layout, Machine, Operand, Outline, PerLane, Ring, SLOT_ALIGNMENT, Slots};
use simt::launch::Kernel;

/// One fills, one is worked on, and one absorbs the jitter between them.
const SLOTS_PER_OPERAND: usize = 3;

/// Nothing hides the first tile's upload or the last one's download, so even a small matrix is cut into several.
const FEWEST_TILES: usize = 16;

/// Below this, starting a step costs more than overlap saves.
const SMALLEST_USEFUL_BYTES: usize = 1 << 20;

/// A square of this size has rows of 16 KiB, which is what the copy engines need for their full rate.
const LARGEST_USEFUL_BYTES: usize = 64 << 20;

/// The emulator's time for each step, on one core.
pub const EMULATED_SECONDS_PER_STEP: f64 = 40e-6;

/// The cells that a kernel's blocks go through for a result of this shape, inside it or not.
pub fn cells_covered(kernel: &Kernel, shape: (usize, usize)) -> f64 {
    (kernel.blocks_to_cover(shape) * kernel.tile.0 * kernel.tile.1) as f64
}

pub struct Tiling {
    /// Of the output's tiles.
    shape: (usize, usize),
    pub operands: Vec<Operand>,
    /// For each operand, whether its tiles are the output's, transposed.
    turned: Vec<bool>,
    pub ring: Ring,
    /// For each operand.
    pub slots: Vec<Slots>,
    device_bytes: usize,
}

impl Tiling {
    /// The operands have one width, and the output is the last.
    pub fn new(machine: &Machine, operands: &[Operand], turned: &[bool]) -> Result<Self> {
        let output = *operands.last().expect("there is an output");
        let ring = Ring::for_operands(machine, operands)?;
        let useful = (output.bytes() / FEWEST_TILES).clamp(SMALLEST_USEFUL_BYTES, LARGEST_USEFUL_BYTES) / output.width;
        let slot_count = if machine.zero_copy || output.bytes() == 0 { 0 } else { SLOTS_PER_OPERAND };

        let all_slots = slot_count * operands.len();
        if machine.device_budget < all_slots * SLOT_ALIGNMENT {
            return Err(machine.budget_too_small(all_slots * SLOT_ALIGNMENT));
        }
        let affordable = match all_slots {
            // With no slots on the device, only the ring limits a tile.
            0 => (0..operands.len()).map(|operand| ring.most_cells(operands, operand)).fold(useful, usize::min),
            _ => machine.device_budget / all_slots / SLOT_ALIGNMENT * SLOT_ALIGNMENT / output.width,
        };
        let (operands, turned) = (operands.to_vec(), turned.to_vec());
        let mut tiling = Self { shape: (1, 1), operands, turned, ring, slots: Vec::new(), device_bytes: 0 };
        tiling.shape = tiling.cheapest_shape(useful.min(affordable));

        let (mut layout, bytes) = (Layout::default(), tiling.shape.0 * tiling.shape.1 * output.width);
        let slot_count = slot_count.min(tiling.count(tiling.shape));
        tiling.slots = tiling.operands.iter().map(|_| layout.slots(slot_count, bytes)).collect();
        tiling.device_bytes = layout.bytes;
        Ok(tiling)
    }

    /// The output's tiles, in the order of its rows.
    pub fn tiles(&self) -> impl Iterator<Item = Rect> {
        Rect::whole(self.output().shape).tiles(self.shape)
    }

    /// `emulated_seconds_per_cell` is for each of the [`cells_covered`].
    pub fn outline(&self, kernel: &'static Kernel, emulated_seconds_per_cell: f64) -> Outline {
        let ((rows, cols), tiles, output) = (self.shape, self.count(self.shape), self.output());
        let cells = tiles as f64 * cells_covered(kernel, self.shape);
        Outline {
            tiles,
            summary: format!("tiles of {rows} x {cols}"),
            device_bytes: self.device_bytes,
            ring_bytes: self.ring.bytes,
            bytes_uploaded: output.bytes() * (self.operands.len() - 1),
            bytes_downloaded: output.bytes(),
            kernels: vec![kernel],
            bottleneck: self.seconds(self.shape).busiest(),
            emulator_seconds: cells * emulated_seconds_per_cell + tiles as f64 * 5.0 * EMULATED_SECONDS_PER_STEP,
        }
    }

    fn output(&self) -> Operand {
        self.operands[self.operands.len() - 1]
    }

    fn count(&self, (rows, cols): (usize, usize)) -> usize {
        self.output().shape.0.div_ceil(rows) * self.output().shape.1.div_ceil(cols)
    }

    /// Long rows are cheap to move, but a transposed operand's rows are the other's columns.
    fn cheapest_shape(&self, most_cells: usize) -> (usize, usize) {
        let (all_rows, all_cols) = (self.output().shape.0.max(1), self.output().shape.1.max(1));
        let most_cells = most_cells.max(1);
        let widths = (0..=most_cells.ilog2()).map(|power| 1 << power).chain([all_cols, most_cells / all_rows]);
        // Whole blocks of the kernels, where that gives up little.
        let trim = |length: usize, all: usize| {
            if length >= all {
                all
            } else if length > 128 {
                length / 64 * 64
            } else {
                length
            }
        };
        let widths = widths.map(|cols| trim(cols.clamp(1, most_cells), all_cols));
        let shapes = widths.map(|cols| (trim(most_cells / cols, all_rows), cols));
        let cost = |&shape: &(usize, usize)| self.seconds(shape).total();
        shapes.min_by(|a, b| cost(a).total_cmp(&cost(b))).expect("there is a shape")
    }

    fn seconds(&self, shape: (usize, usize)) -> PerLane<f64> {
        let mut seconds = PerLane::default();
        let tiles = Rect::whole(self.output().shape).cells() as f64 / Rect::whole(shape).cells() as f64;
        for (number, (operand, &turned)) in self.operands.iter().zip(&self.turned).enumerate() {
            let (part, from_device) = (Rect::whole(shape).transposed_if(turned), number == self.operands.len() - 1);
            seconds[operand.slowest_lane(from_device)] += tiles * operand.seconds_to_move(part.shape(), from_device);
        }
        seconds
    }
}
