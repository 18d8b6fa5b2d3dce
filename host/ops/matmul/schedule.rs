//! The steps of a product, in program order.

use super::blocking::{Blend, Blocking, Memory, Problem};
use crate::Result;
use crate::matrix::Rect;
use crate::ops::{feed::convert, operands::Typed};
use crate::plan::{Argument, Emit, Link, OnDevice, Ring, Step, Tile};
use kernels::numbers::blend::BLEND;
use std::ops::Range;

/// Nothing hides the first panel's upload, so it comes in parts, and the first product starts after one of them.
pub const FIRST_PANEL_PARTS: usize = 4;

/// Nothing hides the last block's download, so its last panel is added strip by strip, and each leaves at once.
const LAST_BLOCK_STRIPS: usize = 8;

pub fn steps(problem: &Problem, blocking: &Blocking, ring: Ring, emit: Emit) -> Result<()> {
    if problem.is_empty() {
        return Ok(());
    }
    let link = Link::new(&problem.machine, &problem.operands, ring, emit);
    let mut schedule = Schedule { problem, blocking, memory: blocking.memory(problem), ring, link };
    for (factor, vectors) in problem.factors.iter().zip(schedule.memory.vectors) {
        factor.load_vectors(&mut schedule.link, vectors)?;
    }
    let (counts, outer) = (blocking.counts(problem), blocking.outer);
    for i in 0..counts[outer] {
        for j in 0..counts[1 - outer] {
            schedule.block(if outer == 0 { [i, j] } else { [j, i] })?;
        }
    }
    Ok(())
}

/// A block of the result, on the device.
#[derive(Clone, Copy)]
struct Block {
    sums: Tile<OnDevice>,
    finished: Option<Tile<OnDevice>>,
    place: Rect,
}

struct Schedule<'a> {
    problem: &'a Problem,
    blocking: &'a Blocking,
    memory: Memory,
    ring: Ring,
    link: Link<'a>,
}

impl Schedule<'_> {
    fn block(&mut self, index: [usize; 2]) -> Result<()> {
        let Self { problem, blocking, .. } = *self;
        let [rows, cols] = [0, 1].map(|side| nth_part(problem.length[side], blocking.edge[side], index[side]));
        let place = Rect { top: rows.start, left: cols.start, rows: rows.len(), cols: cols.len() };
        let block = Tile::dense(OnDevice, self.memory.blocks.rotate(), place.shape(), problem.width());
        let sums = match blocking.slices {
            1 => block,
            slices => Tile { offset: self.memory.partials.nth(0), rows: slices * block.rows, ..block },
        };
        let finished = (problem.is_finished_apart())
            .then(|| Tile::dense(OnDevice, self.memory.finished.rotate(), place.shape(), problem.output.dtype.size()));
        let block = Block { sums: block, finished, place };
        let panels = blocking.panels(problem);
        let in_strips = blocking.slices == 1 && panels > 1 && index.map(|i| i + 1) == blocking.counts(problem);

        for panel in 0..panels {
            let depth = nth_part(problem.depth, blocking.depth, panel).len();
            let is_first = index == [0, 0] && panel == 0 && panels > 1;
            let part_depth =
                if is_first { depth.div_ceil(FIRST_PANEL_PARTS).next_multiple_of(32) } else { depth.max(1) };
            for part in 0..depth.div_ceil(part_depth).max(1) {
                let depths = nth_part(depth, part_depth, part);
                let (a, b) = (self.packed(0, index, panel, &depths)?, self.packed(1, index, panel, &depths)?);
                if in_strips && panel == panels - 1 {
                    return self.finish_in_strips([a, b], block);
                }
                self.multiply([a, b], sums, panel + part > 0)?;
            }
        }
        if blocking.slices > 1 {
            self.link.emit(Step::map(problem.summer(), sums.reachable(), block.sums.reachable()))?;
        }
        self.send_home(block, Rect::whole(place.shape()))
    }

    fn finish_in_strips(&mut self, [a, b]: [Tile<OnDevice>; 2], block: Block) -> Result<()> {
        let rows = block.place.rows.div_ceil(LAST_BLOCK_STRIPS).next_multiple_of(self.blocking.kernel.kernel.tile.0);
        block.place.tiles((rows, block.place.cols)).try_for_each(|strip| {
            let of_a = a.part(Rect { top: 0, left: strip.top, rows: a.rows, cols: strip.rows });
            self.multiply([of_a, b], block.sums.part(strip), true)?;
            self.send_home(block, strip)
        })
    }

    fn send_home(&mut self, block: Block, part: Rect) -> Result<()> {
        let (output, sums) = (self.problem.output, block.sums.part(part));
        let stored = block.finished.map_or(sums, |finished| finished.part(part));
        let (from, to) = (Typed::new(sums, self.problem.arithmetic), Typed::new(stored, output.dtype));
        if let Some(Blend { alpha, beta, old }) = self.problem.blend {
            old.map_or(Ok(()), |old| self.link.load(old.operand, block.place.place(part), stored))?;
            let factors = [alpha, beta].map(|factor| Argument::Number(factor.to_bits()));
            self.link.emit(Step::launch(&BLEND[0], part.shape(), 1, [from.read(), to.written(), factors].concat()))?;
        } else if block.finished.is_some() {
            self.link.emit(convert(from, [None; 2], to))?;
        }
        self.link.store(stored, output.operand, block.place.place(part))
    }

    fn multiply(&mut self, [a, b]: [Tile<OnDevice>; 2], sums: Tile<OnDevice>, accumulate: bool) -> Result<()> {
        let arguments = vec![
            Argument::Reads(a.reachable()),
            Argument::Reads(b.reachable()),
            Argument::Writes(sums.reachable()),
            Argument::Number(accumulate.into()),
        ];
        self.link.emit(Step::launch(self.blocking.kernel.kernel, (a.cols, b.cols), self.blocking.slices, arguments))
    }

    /// These rows of a packed panel, fetched and packed now unless they were kept from an earlier block.
    fn packed(
        &mut self,
        side: usize,
        index: [usize; 2],
        panel: usize,
        depths: &Range<usize>,
    ) -> Result<Tile<OnDevice>> {
        let Self { problem, blocking, .. } = *self;
        let cols = nth_part(problem.length[side], blocking.edge[side], index[side]);
        let offset = self.memory.packed[side].nth(blocking.packed_slot(problem, side, index[side], panel));
        let slot = Tile::dense(OnDevice, offset, (blocking.depth, blocking.pitch(problem, side)), problem.width());
        let rows = Rect { top: depths.start, left: 0, rows: depths.len(), cols: cols.len() };
        if blocking.kept[side] && index[1 - side] > 0 {
            return Ok(slot.part(rows));
        }

        let (factor, part) =
            (problem.factors[side], Rect { top: panel * blocking.depth + rows.top, left: cols.start, ..rows });
        let (port, stored) = (factor.cells, factor.cells.stored(part));
        let most_cells =
            if problem.machine.zero_copy { self.ring.most_cells(&problem.operands, port.operand) } else { usize::MAX };
        for piece in stored.pieces(most_cells) {
            let from = self.link.fetch(port.operand, stored.place(piece), &mut self.memory.landing[side])?;
            let piece = piece.transposed_if(port.turned);
            let to = Typed::new(slot.part(rows).part(piece), problem.arithmetic);
            let vectors = factor.vectors_for(self.memory.vectors[side], part.place(piece));
            self.link.emit(factor.pack(&problem.machine, from, vectors, to))?;
        }
        Ok(slot.part(rows))
    }
}

fn nth_part(whole: usize, length: usize, n: usize) -> Range<usize> {
    n * length..whole.min((n + 1) * length)
}
