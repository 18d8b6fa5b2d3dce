//! The statistics of each column of a matrix, all in one pass.
//!
//! This is a tree reduction over several launches. Each node of the tree is a *summary* of some elements, which holds
//! enough for the statistics that are [`Wanted`].
//!
//! | Kernel | What one thread does |
//! |---|---|
//! | [`summarise`] | reads a part of one column, and stores its summary |
//! | [`merge`] | joins several summaries of one column |
//! | [`finish`] | computes a statistic from the summary of a whole column |
//! | [`audit`] | checks that the summary of a whole column has a result |
//!
//! To give each group of rows its own statistics, [`sort`] puts the rows' numbers in the order of their labels. The
//! kernels of [`groups`] then take the place of the first two.
//!
//! Unlike the [ladder of sums](crate::patterns::reduction), these kernels add no floats atomically. The order of the
//! additions is fixed, so the result has the same bits in every run.

pub mod audit;
pub mod finish;
pub mod groups;
pub mod merge;
pub mod sort;
pub mod summarise;

mod batch;
mod compensated;
mod extreme;
mod moments;
mod running;
mod scale;
mod sum;
mod summary;
mod value;

pub(crate) use compensated::{Compensated, integer_halves};
pub(crate) use scale::{Scale, power_of_two};
pub use summary::Wanted;

/// The thread blocks that must fit on a multiprocessor, for a kernel that reads elements of this type.
///
/// Two blocks leave each thread 128 registers. Blackwell runs the code that is built for Ampere, and needs a few more than that
/// for elements of 4 or 8 bytes. So in the code for Ampere, the kernels for those elements ask for only one block, and spill nothing.
const fn resident_blocks<T>() -> usize {
    let may_run_on_blackwell = cfg!(target_feature = "sm_80") && !cfg!(target_feature = "sm_90");
    if may_run_on_blackwell && size_of::<T>() >= 4 { 1 } else { 2 }
}
