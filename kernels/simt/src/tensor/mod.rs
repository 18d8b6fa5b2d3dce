//! Products on the tensor cores, from sm_80 on, of factors that have been packed into *lines*.
//!
//! A line is 64 bytes of depth from one row of the left factor, or from one column of the right: 32 numbers of 16 bits,
//! 16 of tf32, or 8 of f64. A packed factor is a matrix of `u64`. Each of its rows holds one line for each *position*
//! along the result's edge, and the next row goes on in depth.
//!
//! Global memory holds the lines exactly as shared memory wants them. So a [`SharedPipeline`] copies whole runs of
//! bytes, with no tensor map and no check of an edge. A [`warp`] or a [`warpgroup`] then multiplies them.

mod factor;
mod pipeline;
pub mod warp;
pub mod warpgroup;

pub(crate) use factor::Kind;
pub use factor::{Bf16, F16, Factor, Narrow, Tf32};
use pipeline::Readers;
pub use pipeline::{SharedPipeline, Stage};

/// The bytes of a line.
pub const LINE_BYTES: usize = 64;

/// The `u64` cells of a line.
pub const LINE_CELLS: usize = LINE_BYTES / size_of::<u64>();

/// The 16-byte words of a line.
pub const LINE_WORDS: usize = LINE_BYTES / size_of::<crate::Word>();

/// The column of a packed factor at which this word of this position's line starts.
///
/// The tensor cores read one word from each of 8 lines at once. Two lines span the banks, so the words of each further
/// pair are permuted, and no two meet in a bank. This is Hopper's *64-byte swizzle*.
///
/// | Positions | Words, as they are stored |
/// |---|---|
/// | 0, 1 | 0 1 2 3 |
/// | 2, 3 | 1 0 3 2 |
/// | 4, 5 | 2 3 0 1 |
/// | 6, 7 | 3 2 1 0 |
#[inline(always)]
pub fn word_column(position: usize, word: usize) -> usize {
    position * LINE_CELLS + (word ^ (position / 2 % LINE_WORDS)) * 2
}

/// One row of a packed factor, in shared memory.
#[derive(Clone, Copy)]
pub struct Lines {
    pub(crate) start: u32,
    // Only the emulator's checks read these two.
    positions: usize,
    readers: Readers,
}

impl Lines {
    /// The lines from this position on, which is a multiple of 8.
    #[inline(always)]
    #[track_caller]
    pub fn skip(self, position: usize) -> Self {
        require!(position.is_multiple_of(8), "lines are skipped in eights, and {position} would break their swizzle");
        let start = self.start + (position * LINE_BYTES) as u32;
        Self { start, positions: self.positions.saturating_sub(position), ..self }
    }

    /// Reads one of a line's cells, counted in the order of depth.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn get(self, position: usize, cell: usize) -> u64 {
        require!(position < self.positions, "read of line {position} of {}", self.positions);
        let column = word_column(position, cell / 2) + cell % 2;
        // SAFETY: the launch promises that the kernel stays inside its lines, and the pipeline has waited for them.
        unsafe { crate::machine::load_shared::<u64, 1>(self.start + (column * size_of::<u64>()) as u32)[0] }
    }
}
