//! What becomes of a block's accumulators.
//!
//! ```text
//! accumulators --reduce--> totals in f64 --blend, mirror or transpose--> the output's elements --> download
//! ```
//!
//! The totals are left out if the accumulators can hold the whole sums. The *finishing* kernel is left out if the sums
//! already are the output's elements. If the output is on the device, the last of these kernels writes it directly.

pub mod mirror;
mod totals;

mod buffers;

mod block;

pub use block::Block;
pub use buffers::{Buffers, bytes_touched_at_end, total_dtype, waits_for_downloads, writes_output};
pub use totals::bytes_touched_per_panel;
