//! Wide leaves, for cards whose tensor cores are fast in f64. The arithmetic is in f64 whatever the type of the elements.
//!
//! One launch of these kernels does the work of four narrow leaves and of all the small products between them. Each warp owns
//! 16 rows, and goes through them from left to right in square *strips*. Only the 16 columns inside a strip depend on each
//! other step by step. All the rest of the arithmetic is `mma.sync`.
//!
//! ```text
//!    solved       64 columns
//!   +---+---+    +---+---+---+---+
//!   | x | x | .. | x | ? | s | s |    x  solved, and back in global memory
//!   +---+---+    +---+---+---+---+    ?  the strip that is being solved
//!                                     s  registers hold the sum of what the solved strips contribute
//! ```
//!
//! A sum starts from zero, and is subtracted only when its strip's turn has come. Subtracting each term at once would round
//! hundreds of times at the size of the diagonal, which is often far larger than the terms.

pub mod cholesky;
mod strip;
pub mod substitute;

use simt::misc::opaque;
use simt::warp::WARP_SIZE;
use simt::{Float, GlobalView};

/// The most rows of a wide leaf's triangle.
pub const WIDE_LEAF: usize = 512;

/// The rows and the columns of a strip.
const STRIP: usize = simt::mma::ROWS;

/// A thread block has one warp for each of a multiprocessor's tensor cores.
const WARPS: usize = 4;
const THREADS: usize = WARPS * WARP_SIZE;

/// The rows that the warps of a thread block own together, and the columns whose sums they hold at a time.
const PANEL: usize = WARPS * STRIP;

/// The part of a `matrix` that starts at this element, and is at most as large as a strip.
///
/// The corner is opaque, because the compiler would otherwise keep a pointer to each element that a loop loads, and spill.
#[inline(always)]
fn part_at<T: Float, const W: bool>(matrix: GlobalView<T, W>, row: usize, col: usize) -> GlobalView<T, W> {
    matrix.window((opaque(row as u32) as usize, opaque(col as u32) as usize), (STRIP, STRIP))
}
