//! The transpose: each tile goes up, is turned in shared memory, and comes down in its mirrored place.

use super::{sample, tiling::Tiling};
use crate::plan::{Emit, Link, Machine, Operand, Outline, Plan, Step};
use crate::{Element, Result, Verification, View};
use simt::launch::Kernel;

/// On one core.
pub const EMULATED_SECONDS_PER_CELL: f64 = 35e-9;

pub struct Transpose {
    machine: Machine,
    tiling: Tiling,
    /// If only one side is stored by columns, the transpose is a plain copy.
    turns: bool,
    kernel: &'static Kernel,
}

impl Transpose {
    pub fn new(machine: &Machine, operands: [Operand; 2], turns: bool) -> Result<Self> {
        let tiling = Tiling::new(machine, &operands, &[turns, false])?;
        Ok(Self { machine: machine.clone(), tiling, turns, kernel: machine.mover(turns, operands[0].width) })
    }
}

impl Plan for Transpose {
    fn outline(&self) -> Outline {
        self.tiling.outline(self.kernel, EMULATED_SECONDS_PER_CELL)
    }

    fn steps(&self, emit: Emit) -> Result<()> {
        let mut link = Link::new(&self.machine, &self.tiling.operands, self.tiling.ring, emit);
        let (mut input_slots, mut output_slots) = (self.tiling.slots[0], self.tiling.slots[1]);
        self.tiling.tiles().try_for_each(|tile| {
            let input = link.fetch(0, tile.transposed_if(self.turns), &mut input_slots)?;
            link.produce(tile, &mut output_slots, |output| Step::map(self.kernel, input, output))
        })
    }
}

pub fn verify(input: View, output: View) -> Result<Verification> {
    fn bits<T: Element + Into<u64>>(view: View) -> Result<Vec<u64>> {
        Ok(view.to_vec_of_same_size::<T>()?.into_iter().map(Into::into).collect())
    }
    let read = [bits::<u8>, bits::<u16>, bits::<u32>, bits::<u64>][input.dtype().size().ilog2() as usize];
    sample::check_patches(output.shape(), 0.0, |patch| {
        let (found, expected) = (read(output.part(patch))?, read(input.t().part(patch))?);
        Ok(found.iter().zip(expected).map(|(&found, expected)| if found == expected { 0.0 } else { 1.0 }).collect())
    })
}
