//! GEMM on the tensor cores, from sm_80 on, of *packed panels*: K-major, in 64-byte swizzled rows.
//!
//! Such a row is called a *line* here. It is 64 bytes along K from one row of A, or from one column of B: 64 integers, 32
//! floats of 16 bits, 16 of tf32, or 8 of f64. A packed panel is a matrix of `u64`. Each of its rows holds one line for
//! each *position* along M or N, and the next row goes on along K.
//!
//! Global memory holds the lines exactly as shared memory wants them. So a [`SharedPipeline`] copies whole runs of
//! bytes, with no tensor map and no check of an edge. A [`warp`] or a [`warpgroup`] then multiplies them.

pub mod half_line;
mod input;
mod panel;
mod pipeline;
pub mod warp;
pub mod warpgroup;

pub(crate) use input::Kind;
pub use input::{Accumulator, Bf16, F16, Input, S8, S8U8, Tf32, U8, U8S8};
pub use panel::SharedPanel;
use pipeline::Readers;
pub use pipeline::{Consumer, Producer, Role, SharedPipeline, Stage, Sweep, THREADS_WITH_PRODUCER};

/// The bytes of a line.
pub const LINE_BYTES: usize = 64;

/// The `u64` elements of a line.
pub const LINE_ELEMENTS: usize = LINE_BYTES / size_of::<u64>();

/// The 16-byte words of a line.
pub const LINE_WORDS: usize = LINE_BYTES / size_of::<crate::Word>();

/// The column of a packed panel at which this word of this position's line starts.
///
/// The tensor cores read one word from each of 8 lines at once. Two lines span the banks, so the words of each further
/// pair are permuted, and there is no bank conflict. This is Hopper's *64-byte swizzle*.
///
/// | Positions | Words, as they are stored |
/// |---|---|
/// | 0, 1 | 0 1 2 3 |
/// | 2, 3 | 1 0 3 2 |
/// | 4, 5 | 2 3 0 1 |
/// | 6, 7 | 3 2 1 0 |
#[inline(always)]
pub fn word_column(position: usize, word: usize) -> usize {
    position * LINE_ELEMENTS + (word ^ (position / 2 % LINE_WORDS)) * 2
}

/// Rounds two numbers to the nearest bf16 with one instruction. The first goes into the lower half of the result.
#[inline(always)]
pub fn to_bf16_pair(pair: [f32; 2]) -> u32 {
    crate::machine::to_bf16_pair(pair)
}

/// Rounds a number to the nearest f16 with one instruction.
#[inline(always)]
pub fn to_f16(number: f32) -> u16 {
    crate::machine::to_f16(number)
}

/// Makes this thread's writes to shared memory visible to `wgmma`, which reads by another path than threads do.
#[inline(always)]
pub fn fence_before_wgmma() {
    #[cfg(target_feature = "sm_90")]
    crate::machine::fence_bulk_copies();
}

/// One row of a packed panel, in shared memory.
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

    /// Writes one word of one position's line. A [`fence_before_wgmma`] and a barrier must follow before a `wgmma` reads it.
    #[inline(always)]
    #[track_caller]
    pub fn set_word(self, position: usize, word: usize, [a, b, c, d]: [u32; 4]) {
        require!(position < self.positions && word < LINE_WORDS, "write to word {word} of line {position}");
        let offset = word_column(position, word) * size_of::<u64>();
        // SAFETY: the launch promises that the kernel stays inside its lines, without races.
        unsafe { crate::machine::store_shared(self.start + offset as u32, [[a, b], [c, d]].map(warp::joined)) }
    }

    /// Reads one of a line's elements, counted along K.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn get(self, position: usize, element: usize) -> u64 {
        require!(position < self.positions, "read of line {position} of {}", self.positions);
        let column = word_column(position, element / 2) + element % 2;
        // SAFETY: the launch promises that the kernel stays inside its lines, and the pipeline has waited for them.
        unsafe { crate::machine::load_shared::<u64, 1>(self.start + (column * size_of::<u64>()) as u32)[0] }
    }

    /// `ldmatrix`: reads four *matrices*, each one word of 8 lines. `corner` gives a matrix's first line and its word.
    /// Of each, a lane gets its member's quarter of its group's word.
    #[inline(always)]
    #[track_caller]
    fn load_matrices(self, corner: impl Fn(usize) -> (usize, usize)) -> [u32; 4] {
        require!(corner(3).0 + 8 <= self.positions, "read of line {} of {}", corner(3).0 + 7, self.positions);
        let address = |matrix: usize, row: usize| {
            let (first, word) = corner(matrix);
            self.start + (word_column(first + row, word) * size_of::<u64>()) as u32
        };
        // SAFETY: the launch promises that the kernel stays inside its lines, and the pipeline has waited for them.
        unsafe { crate::machine::load_matrices(address) }
    }
}
