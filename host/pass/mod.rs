//! A *pass* is one run of a program over some matrices. This folder has the trait, and the parts that passes are built from.

pub mod checks;
pub mod division;
pub mod elementwise;
mod filling;
mod job;
pub mod operands;
mod prepared;
mod prologue;
#[cfg(test)]
mod read_back_tests;
mod reference;
mod rewriting;
pub mod sample;
mod task;
pub mod tiling;
mod unpacking;
pub mod whole;

pub use division::{Division, Merge, Piece, Shares};
pub use filling::CacheUse;
pub use job::{Findings, Job, OzakiPanel, Tolerance};
pub use operands::Operands;
pub use prepared::{Action, Prepared, PreparedStep};
pub use prologue::{Chain, PreparedPort, PreparedSlots, PreparedTile};
pub use sample::{FloatLimits, Verification, integers, values};
pub use task::Task;

use crate::plan::Machine;
use crate::{Result, Writable};

/// Checks the result of a pass that has run. It is told what the arithmetic of the chosen plan may have done to an entry.
pub type Check<'a> = Box<dyn Fn(Tolerance) -> Result<Verification> + Sync + 'a>;

/// One run of a program over some matrices: the views that it reads, and its options.
///
/// Every method is given the same `outputs`, which are the matrices that the pass writes.
///
/// # Safety
/// The program launches only kernels of the engine, and instances that `Sequence::load_kernel` has returned.
///
/// Each kernel that the program launches stays inside the tiles that it is given, and is free of races. No two pieces of a
/// division write the same element, and no piece reads what a piece on another device writes. While a job runs, the
/// pass's own code does not read the outputs, and neither does a source among its inputs.
pub unsafe trait Pass<'a>: Send + Sync {
    /// Plans the pass for one device. It adds its matrices to `operands`, and refuses shapes and types that do not suit it.
    fn plan(&self, machine: &Machine, operands: Operands<'a>, outputs: &[Writable<'a>]) -> Result<Job<'a>>;

    /// Divides the pass among several devices, after [`Self::plan`] has accepted it. By default, one device does it all.
    fn divide(&self, _outputs: &[Writable<'a>], _shares: &Shares) -> Result<Option<Division<'a>>> {
        Ok(None)
    }

    /// Prepares the check for `--verify`, which recomputes sampled entries on the CPU. This is called before the pass runs,
    /// so it can still read what the pass will overwrite. By default, no entries are checked.
    fn check(&self, _outputs: &[Writable<'a>]) -> Result<Check<'a>> {
        Ok(Box::new(|_| Ok(Verification::default())))
    }
}
