//! One block of the result, from its first product until it has been stored.

use super::buffers::{Buffers, needs_finishing, subtracts_in_place, sum_dtype, writes_output};
use super::{mirror, totals::Totals};
use crate::gemm::problem::{B, Blend, Problem, SIDES};
use crate::gemm::{blocking::Blocking, region::Region};
use crate::matrix::Rect;
use crate::pass::{PreparedTile, operands::TypedTile};
use crate::plan::{OnDevice, Program, Reachable, Tile};
use crate::{DType, Result};
use kernels::gemm::blend::{BLEND, BlendArguments};
use kernels::gemm::mode;

/// A block on the device. Its strips are counted in the output's elements, from the block's own corner.
pub struct Block<'a> {
    problem: &'a Problem,
    /// Where the block lies in the output.
    place: Rect,
    /// The bits of the mode that skip the lower triangle of a block on the diagonal. They are 0 for any other block.
    skipping: u64,
    /// The bits of the mode with which the GEMM kernel itself subtracts from the output, or skips its upper triangle.
    updating: u64,
    /// The sums are complex if a factor is complex.
    sums: TypedTile,
    totals: Option<Totals<'a>>,
    /// Where a kernel makes the output's elements, if they differ from the sums.
    finished: Option<TypedTile>,
    is_begun: bool,
}

impl<'a> Block<'a> {
    /// Takes the next buffers for the block in this row and column of blocks.
    pub fn begin(
        program: &Program,
        problem: &'a Problem,
        blocking: &'a Blocking,
        buffers: &mut Buffers,
        index: [usize; 2],
    ) -> Self {
        let [rows, cols] = SIDES.map(|side| blocking.positions(problem, side, index[side]));
        let place = Rect { top: rows.start, left: cols.start, rows: rows.len(), cols: cols.len() };
        let dtype = match (problem.is_complex, sum_dtype(problem, blocking)) {
            (true, DType::F64) => DType::C128,
            (true, _) => DType::C64,
            (false, real) => real,
        };
        let sums = match &mut buffers.sums {
            Some(slots) => Tile::dense(Reachable::Device, slots.rotate(), place.shape(), dtype.size()),
            None => problem.output.on_device(program, place),
        };
        let upper = if problem.is_complex { mode::UPPER_COMPLEX } else { mode::UPPER };
        let skipping = if problem.region.is_on_diagonal(index) { upper } else { 0 };
        // A kernel counts its diagonal from the block's corner, so it would skip too much in a block below the diagonal.
        let skips_upper = problem.skips_upper && blocking.format.can_subtract && place.top <= place.left;
        let subtracting = if subtracts_in_place(problem, blocking) { mode::ACCUMULATE | mode::SUBTRACT } else { 0 };
        Self {
            problem,
            place,
            skipping,
            updating: subtracting | if skips_upper { mode::LOWER } else { 0 },
            sums: TypedTile::new(sums, dtype),
            totals: buffers.accumulators.map(|slots| Totals::new(blocking, slots.nth(0), skipping)),
            finished: needs_finishing(problem, blocking).then(|| room_for_elements(program, problem, buffers, place)),
            is_begun: false,
        }
    }

    pub fn shape(&self) -> (usize, usize) {
        self.place.shape()
    }

    /// The part of a strip that is computed. On the diagonal, the part to the left of the diagonal is skipped.
    pub fn computed_part(&self, strip: Rect) -> Rect {
        if self.skipping != 0 { Rect { left: strip.top, cols: strip.cols - strip.top, ..strip } } else { strip }
    }

    /// The mode of a kernel that overwrites the computed part of a strip, or that `adds` to it.
    pub fn mode(&self, adds: bool) -> u64 {
        self.skipping | self.updating | if adds { mode::ACCUMULATE } else { 0 }
    }

    /// Gets the accumulators ready for one launch with this `k`, or for one launch in each strip. Returns whether those
    /// launches must add to the accumulators.
    pub fn make_room(&mut self, program: &mut Program, k: usize, in_strips: bool) -> Result<bool> {
        match &mut self.totals {
            Some(totals) => totals.make_room(program, self.sums.as_real().tile, k, in_strips),
            None => Ok(std::mem::replace(&mut self.is_begun, true)),
        }
    }

    /// Where the GEMM kernel puts the computed part of a strip, and the corner of that part in real numbers.
    pub fn accumulators(&self, strip: Rect) -> (Tile<Reachable>, (usize, usize)) {
        let (part, sums) = (self.computed_part(strip), self.computed_sums(strip));
        let corner = (part.top, self.problem.kernel_length(B, part.left));
        (self.totals.as_ref().map_or(sums, |totals| totals.accumulators(sums)), corner)
    }

    /// Takes a strip to the output, after its last product. The strips must be finished from the top down.
    pub fn finish(&self, program: &mut Program, strip: Rect) -> Result<()> {
        if let Some(totals) = &self.totals {
            totals.add(program, self.computed_sums(strip))?;
        }
        let (sums, place) = (self.sums.part(strip), self.place.place(strip));
        let Some(output) = self.finished.map(|tile| tile.part(strip)) else { return self.store(program, sums, place) };
        match self.problem.blend {
            None if self.problem.region == Region::Triangle => {
                mirror::strip(program, self.sums, strip, self.skipping != 0, output)?
            }
            Some(Blend { alpha, beta, old }) => {
                if let Some(old) = old.filter(|_| !writes_output(self.problem)) {
                    old.load(program, &self.problem.machine, place, self.as_stored(output))?;
                }
                blend(program, alpha, sums, beta, output)?
            }
            None if output.transposed => PreparedTile::from(sums.t()).apply(program, output.t())?,
            None => blend(program, 1.0, sums, 0.0, output)?,
        }
        self.store(program, output, place)
    }

    /// Ends the block after its last strip. In a triangle, a block above the diagonal is also stored below it, mirrored.
    pub fn end(self, program: &mut Program, buffers: &mut Buffers) -> Result<()> {
        if self.problem.region != Region::Triangle || self.problem.blend.is_some() || self.skipping != 0 {
            return Ok(());
        }
        let place = self.place.transposed_if(true);
        let image = room_for_elements(program, self.problem, buffers, place);
        mirror::image(program, self.sums, image)?;
        self.store(program, image, place)
    }

    /// The sums of a strip's computed part, as real numbers.
    fn computed_sums(&self, strip: Rect) -> Tile<Reachable> {
        self.sums.part(self.computed_part(strip)).as_real().tile
    }

    /// A GEMV computes a row. If the output is stored as a column, this gives the same memory as a column.
    fn as_stored(&self, buffer: TypedTile) -> Tile<OnDevice> {
        let tile = buffer.tile.in_space(OnDevice);
        let is_column = self.problem.output.transposed && !buffer.transposed;
        if is_column { Tile { rows: tile.cols, cols: 1, pitch: 1, ..tile } } else { tile }
    }

    /// Copies finished elements to their place in the output, unless they were made there.
    fn store(&self, program: &mut Program, elements: TypedTile, place: Rect) -> Result<()> {
        if writes_output(self.problem) {
            return Ok(());
        }
        self.problem.output.store(program, &self.problem.machine, self.as_stored(elements), place)
    }
}

/// Where the finished elements of this part of the output are made: in the next buffer, or else in the output itself.
fn room_for_elements(program: &Program, problem: &Problem, buffers: &mut Buffers, place: Rect) -> TypedTile {
    let (dtype, transposed) = (problem.output.dtype, problem.transposes_result());
    match &mut buffers.finished {
        Some(slots) => {
            let tile = Tile::dense(OnDevice, slots.rotate(), place.transposed_if(transposed).shape(), dtype.size());
            TypedTile { transposed, ..TypedTile::new(tile, dtype) }
        }
        None => TypedTile::new(problem.output.on_device(program, place), dtype),
    }
}

/// Computes `output = α · sums + β · output`.
fn blend(program: &mut Program, alpha: f64, sums: TypedTile, beta: f64, output: TypedTile) -> Result<()> {
    let (sums, output) = (sums.as_real(), output.as_real());
    let kernel = match (sums.dtype.size(), output.dtype.size()) {
        (4, 2) => BLEND::<u32, u16>::instance(),
        (4, 4) => BLEND::<u32, u32>::instance(),
        (4, _) => BLEND::<u32, u64>::instance(),
        (_, 2) => BLEND::<u64, u16>::instance(),
        (_, 4) => BLEND::<u64, u32>::instance(),
        _ => BLEND::<u64, u64>::instance(),
    };
    let (sums_format, output_format) = (sums.format_code(), output.format_code());
    let arguments = BlendArguments { sums: sums.tile, sums_format, output: output.tile, output_format, alpha, beta };
    program.launch(kernel, output.shape(), arguments)
}
