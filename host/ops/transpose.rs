//! The transpose: each tile goes up, is turned in shared memory, and comes down in its mirrored place.

use super::{operands::Port, sample, tiling::Tiling};
use crate::plan::{Emit, Link, Machine, Operand, Outline, Plan, Step};
use crate::{Result, Verification, View};
use simt::launch::Kernel;

/// On one core.
pub const EMULATED_SECONDS_PER_CELL: f64 = 35e-9;

pub struct Transpose {
    machine: Machine,
    tiling: Tiling,
    /// If not, it is a plain copy.
    turns: bool,
    kernel: &'static Kernel,
}

impl Transpose {
    /// The input is given in the output's shape, so it is its port that says whether to turn it.
    pub fn new(machine: &Machine, operands: &[Operand], ports: [Port; 2]) -> Result<Self> {
        let (tiling, turns) = (Tiling::new(machine, operands, &ports)?, ports[0].turned);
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
            link.produce(1, tile, &mut output_slots, |output| Step::map(self.kernel, input, output))
        })
    }
}

/// That `output` has the bits of `input`.
pub fn verify(input: View, output: View) -> Result<Verification> {
    sample::check_patches(output.shape(), 0.0, |patch| {
        let (found, expected) = (sample::bits(output.part(patch))?, sample::bits(input.part(patch))?);
        Ok(found.iter().zip(expected).map(|(&found, expected)| if found == expected { 0.0 } else { 1.0 }).collect())
    })
}
