//! Operations that make each cell of the output from the same cell of each input, with broadcasting.

use super::operands::{Port, Typed};
use super::sample::{Precision, check_patches, values};
use super::tiling::Tiling;
use crate::matrix::Rect;
use crate::plan::{Emit, Link, Machine, Operand, Outline, Plan, Step};
use crate::{Result, Verification, View};
use simt::launch::Kernel;

/// On one core.
pub const EMULATED_SECONDS_PER_CELL: f64 = 40e-9;

pub struct Elementwise<F> {
    machine: Machine,
    tiling: Tiling,
    ports: Vec<Port>,
    kernel: &'static Kernel,
    launch: F,
}

impl<F: Fn(&[Typed], Typed) -> Step> Elementwise<F> {
    /// The last port is the output's, which is not turned. `launch` runs `kernel` on a tile of each input and of the output.
    pub fn new(
        machine: &Machine,
        operands: &[Operand],
        ports: Vec<Port>,
        kernel: &'static Kernel,
        launch: F,
    ) -> Result<Self> {
        Ok(Self { machine: machine.clone(), tiling: Tiling::new(machine, operands, &ports)?, ports, kernel, launch })
    }
}

impl<F: Fn(&[Typed], Typed) -> Step> Plan for Elementwise<F> {
    fn outline(&self) -> Outline {
        self.tiling.outline(self.kernel, EMULATED_SECONDS_PER_CELL)
    }

    fn steps(&self, emit: Emit) -> Result<()> {
        let mut link = Link::new(&self.machine, &self.tiling.operands, self.tiling.ring, emit);
        let ((output, inputs), mut slots) =
            (self.ports.split_last().expect("there is an output"), self.tiling.slots.clone());
        self.tiling.tiles().try_for_each(|tile| {
            let fetch =
                |port: &Port| Ok(port.typed(link.fetch(port.operand, port.stored(tile), &mut slots[port.operand])?));
            let inputs: Vec<Typed> = inputs.iter().map(fetch).collect::<Result<_>>()?;
            link.produce(output.operand, tile, &mut slots[output.operand], |to| {
                (self.launch)(&inputs, output.typed(to))
            })
        })
    }
}

/// That each cell of `output` is the nearest to the `expected` one.
pub fn verify(output: View, expected: impl Fn(Rect) -> Result<Vec<f64>> + Sync) -> Result<Verification> {
    let precision = Precision::of(output.dtype());
    check_patches(output.shape(), precision.rounding, |patch| {
        let pairs = values(output.part(patch))?.into_iter().zip(expected(patch)?);
        Ok(pairs.map(|(found, expected)| precision.error(found, expected, expected.abs())).collect())
    })
}
