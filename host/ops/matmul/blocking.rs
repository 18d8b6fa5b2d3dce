//! One way to cut a product up, and the device memory that it takes.

use super::kernel::ProductKernel;
use crate::DType;
use crate::ops::{
    feed::{Feed, Vectors},
    operands::Port,
};
use crate::plan::{Layout, Machine, Operand, Slots};
use simt::{launch::Kernel, shared::WORD_BYTES};

/// The factors of `C = αAB + βC`.
#[derive(Clone, Copy)]
pub struct Blend {
    pub alpha: f64,
    pub beta: f64,
    /// C as an input, unless β is 0.
    pub old: Option<Port>,
}

pub struct Problem {
    pub machine: Machine,
    pub operands: Vec<Operand>,
    pub factors: [Feed; 2],
    pub output: Port,
    pub blend: Option<Blend>,
    /// Of the packed panels and the sums.
    pub arithmetic: DType,
    /// The result's rows and columns.
    pub length: [usize; 2],
    pub depth: usize,
}

impl Problem {
    pub fn new(
        machine: &Machine,
        operands: &[Operand],
        factors: [Feed; 2],
        output: Port,
        blend: Option<Blend>,
    ) -> Self {
        let arithmetic = DType::arithmetic(factors.iter().flat_map(Feed::dtypes).chain([output.dtype]));
        let (length, depth) = (output.shape.into(), factors[0].cells.shape.0);
        Self { machine: machine.clone(), operands: operands.into(), factors, output, blend, arithmetic, length, depth }
    }

    pub fn is_empty(&self) -> bool {
        self.length.contains(&0)
    }

    pub fn width(&self) -> usize {
        self.arithmetic.size()
    }

    pub fn operand(&self, side: usize) -> &Operand {
        &self.operands[self.factors[side].cells.operand]
    }

    pub fn result(&self) -> &Operand {
        &self.operands[self.output.operand]
    }

    /// Whether the result is anything but its sums as they are: blended, or stored in a narrower type.
    pub fn is_finished_apart(&self) -> bool {
        self.output.dtype != self.arithmetic || self.blend.is_some()
    }

    pub fn summer(&self) -> &'static Kernel {
        self.machine.kernel(&kernels::product::sum_slices::SUM_SLICES, self.width())
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Blocking {
    /// A block's rows and columns.
    pub edge: [usize; 2],
    /// A panel's.
    pub depth: usize,
    /// The side whose blocks the outer loop goes through. The panels of one such block are its *band*.
    pub outer: usize,
    /// For the outer side, whether the band stays on the device; for the inner one, whether the whole factor does.
    pub kept: [bool; 2],
    pub kernel: ProductKernel,
    pub slices: usize,
}

pub struct Memory {
    /// Where each factor's panels arrive.
    pub landing: [Slots; 2],
    pub packed: [Slots; 2],
    /// The slices' partial results, if there are several.
    pub partials: Slots,
    pub blocks: Slots,
    /// The blocks again, if they are finished apart.
    pub finished: Slots,
    pub vectors: [Vectors; 2],
    pub bytes: usize,
}

impl Blocking {
    /// The blocks down the result, and across it.
    pub fn counts(&self, problem: &Problem) -> [usize; 2] {
        [0, 1].map(|side| problem.length[side].div_ceil(self.edge[side]))
    }

    /// A product of no depth has one, empty, which writes its zeros.
    pub fn panels(&self, problem: &Problem) -> usize {
        problem.depth.div_ceil(self.depth).max(1)
    }

    /// How often the whole of a factor crosses the link.
    pub fn uploads(&self, problem: &Problem, side: usize) -> usize {
        if self.kept[side] { 1 } else { self.counts(problem)[1 - side] }
    }

    /// Of a packed panel, in elements.
    pub fn pitch(&self, problem: &Problem, side: usize) -> usize {
        self.edge[side].next_multiple_of(WORD_BYTES / problem.width())
    }

    /// Which of the packed slots holds this panel of this side's `block`th block.
    pub fn packed_slot(&self, problem: &Problem, side: usize, block: usize, panel: usize) -> usize {
        match self.kept[side] {
            false => 0,
            true if side == self.outer => panel,
            true => block * self.panels(problem) + panel,
        }
    }

    pub fn memory(&self, problem: &Problem) -> Memory {
        let (counts, panels, width) = (self.counts(problem), self.panels(problem), problem.width());
        let block_bytes = self.edge[0] * self.edge[1] * width;
        let mut layout = Layout::default();
        // Two of whatever a copy engine touches, so that it works on one while the kernels have the other.
        let landing = [0, 1].map(|side| {
            let slots = if problem.machine.zero_copy {
                0
            } else {
                (counts[side] * panels).saturating_mul(self.uploads(problem, side))
            };
            layout.slots(
                problem.operand(side).slots(slots.min(2)),
                self.depth * self.edge[side] * problem.operand(side).width,
            )
        });
        let packed = [0, 1].map(|side| {
            let slots = self.packed_slot(problem, side, counts[side] - 1, panels - 1) + 1;
            layout.slots(slots, self.depth * self.pitch(problem, side) * width)
        });
        let partials = layout.slots(usize::from(self.slices > 1), self.slices * block_bytes);
        let leaving = if problem.machine.zero_copy { 1 } else { (counts[0] * counts[1]).min(2) };
        let blocks = layout.slots(if problem.is_finished_apart() { 1 } else { leaving }, block_bytes);
        let finished = layout
            .slots(if problem.is_finished_apart() { leaving } else { 0 }, problem.output.bytes_for(self.edge.into()));
        let vectors = problem.factors.map(|factor| factor.reserve_vectors(&mut layout));
        Memory { landing, packed, partials, blocks, finished, vectors, bytes: layout.bytes }
    }

    pub fn summary(&self, problem: &Problem) -> String {
        let ([rows, cols], depth, [a, b]) = (self.edge, self.depth, [0, 1].map(|side| self.uploads(problem, side)));
        let slices = if self.slices > 1 { format!(" in {} slices", self.slices) } else { String::new() };
        format!("blocks of {rows} x {cols}, panels {depth} deep{slices}; the factors cross the link {a} and {b} times")
    }
}
