//! The product. A block of the result stays on the device while panels of both factors stream through it.
//!
//! ```text
//!             B: panels of depth x cols
//!                   +----+
//!                   |====|        1. a panel lands in a slot, as it is stored
//!                   |    |        2. a kernel packs it: depth down the rows, rows aligned
//!    +--+------+    +----+        3. the product kernel adds to the block
//!  A |||       |    |####| C      4. after the last panel the block goes home, while the next is computed
//!    +--+------+    +----+
//! ```
//!
//! A packed panel that will be needed again is kept, if there is room. Index 0 is always A's side, and 1 is B's.

mod blocking;
pub(super) mod kernel;
mod schedule;
mod search;
mod verify;

pub use blocking::Blend;
pub use verify::{Before, verify};

use super::feed::Feed;
use super::operands::Port;
use super::tiling::{EMULATED_SECONDS_PER_STEP, cells_covered};
use super::transpose;
use crate::plan::{Emit, Machine, Operand, Outline, Plan, Ring};
use crate::{Error, ErrorKind, Result, View};
use blocking::{Blocking, Problem};
use kernels::numbers::{blend::BLEND, convert::CONVERT};

/// The shape of `a · b`, if there is such a product.
pub fn product_shape(a: View, b: View) -> Result<(usize, usize)> {
    let ((m, a_cols), (b_rows, n)) = (a.shape(), b.shape());
    if a_cols != b_rows {
        let factors = format!("{} by {}", a.describe("A"), b.describe("B"));
        return Err(Error::new(
            ErrorKind::Shape,
            format!("cannot multiply {factors}: {a_cols} columns against {b_rows} rows"),
        ));
    }
    Ok((m, n))
}

pub struct Matmul {
    problem: Problem,
    blocking: Blocking,
    ring: Ring,
}

impl Matmul {
    /// Both factors are given with the depth down their rows. The output is not turned.
    pub fn new(
        machine: &Machine,
        operands: &[Operand],
        factors: [Feed; 2],
        output: Port,
        blend: Option<Blend>,
    ) -> Result<Self> {
        let ring = Ring::for_operands(machine, operands)?;
        let problem = Problem::new(machine, operands, factors, output, blend);
        Ok(Self { blocking: search::cheapest(&problem)?, problem, ring })
    }

    /// The most roundings that any one term goes through on its way into the result.
    pub fn roundings(&self) -> usize {
        let Blocking { depth, slices, .. } = self.blocking;
        depth.div_ceil(slices)
            + self.blocking.panels(&self.problem)
            + schedule::FIRST_PANEL_PARTS
            + slices
            + self.problem.factors.iter().map(Feed::roundings).sum::<usize>()
    }
}

impl Plan for Matmul {
    fn outline(&self) -> Outline {
        let Self { problem, blocking, .. } = self;
        if problem.is_empty() {
            return Outline { summary: "nothing to compute".into(), ..Default::default() };
        }
        let ([down, across], panels) = (blocking.counts(problem), blocking.panels(problem));
        let tiles = (down * across).saturating_mul(panels);
        let uploads = [0, 1].map(|side| {
            problem
                .operand(side)
                .link_bytes()
                .saturating_mul(blocking.uploads(problem, side))
                .saturating_add(problem.factors[side].vector_bytes(&problem.operands))
        });

        let old_result = problem.blend.and_then(|blend| blend.old).map_or(0, |_| problem.result().link_bytes());

        let movers = [0, 1].map(|side| problem.factors[side].packer(&problem.machine, problem.arithmetic));
        let mut kernels = [&movers[..], &[blocking.kernel.kernel]].concat();
        kernels.extend((blocking.slices > 1).then(|| problem.summer()));
        kernels.extend(problem.is_finished_apart().then_some(if problem.blend.is_some() {
            &BLEND[0]
        } else {
            &CONVERT[0]
        }));
        kernels.extend(problem.machine.link_kernels(&problem.operands));

        let cells_packed = [0, 1].map(|side| {
            let loads = blocking.counts(problem)[side] as f64 * blocking.uploads(problem, side) as f64 * panels as f64;
            loads * cells_covered(movers[side], (blocking.depth, blocking.edge[side]))
        });
        let per_tile = blocking.kernel.emulated_seconds(blocking.edge, blocking.depth, blocking.slices);
        Outline {
            tiles,
            summary: blocking.summary(problem),
            device_bytes: blocking.memory(problem).bytes,
            ring_bytes: self.ring.bytes,
            bytes_uploaded: uploads.into_iter().fold(old_result, usize::saturating_add),
            bytes_downloaded: problem.result().link_bytes(),
            kernels,
            bottleneck: search::estimate(problem, blocking).busy.busiest(),
            emulator_seconds: tiles as f64 * (per_tile + 7.0 * EMULATED_SECONDS_PER_STEP)
                + (cells_packed[0] + cells_packed[1]) * transpose::EMULATED_SECONDS_PER_CELL,
        }
    }

    fn steps(&self, emit: Emit) -> Result<()> {
        schedule::steps(&self.problem, &self.blocking, self.ring, emit)
    }
}
