//! A packed panel that stays in shared memory, while a [pipeline](super::SharedPipeline) streams the other panel past it.

use super::{LINE_BYTES, LINE_ELEMENTS, LINE_WORDS, Lines, Readers, fence_before_wgmma};
use crate::shared::{WORD_BYTES, commit_copies, wait_for_copies};
use crate::{Global, machine, partition::THREADS, thread};

/// Room for up to `ROWS` rows of a packed panel, each of `POSITIONS` lines.
///
/// A kernel gets one by naming it as a shared parameter, before any other. Its block has 256 threads.
#[derive(Clone, Copy)]
pub struct SharedPanel<const POSITIONS: usize, const ROWS: usize> {
    start: u32,
}

impl<const POSITIONS: usize, const ROWS: usize> SharedPanel<POSITIONS, ROWS> {
    const ROW_BYTES: usize = POSITIONS * LINE_BYTES;

    #[doc(hidden)]
    pub const BYTES: usize = ROWS * Self::ROW_BYTES;

    /// # Safety
    /// As for [`Shared::at_offset`](crate::Shared::at_offset).
    #[doc(hidden)]
    #[inline(always)]
    pub unsafe fn at_offset(offset: usize) -> Self {
        require!(offset == 0, "a panel must be the first shared parameter, because its swizzle needs alignment");
        Self { start: machine::shared_start() }
    }

    /// Copies a packed panel from global memory, and waits for it. The whole block must come to this call.
    #[inline(always)]
    #[track_caller]
    pub fn load(self, panel: Global<u64>) {
        const { assert!((POSITIONS * LINE_WORDS).is_multiple_of(THREADS)) };
        require!(panel.rows() <= ROWS && panel.cols() == POSITIONS * LINE_ELEMENTS, "the panel does not fit its room");
        for row in 0..panel.rows() {
            for pass in 0..POSITIONS * LINE_WORDS / THREADS {
                let byte = (pass * THREADS + thread::index_in_block()) * WORD_BYTES;
                let (to, from) = (self.row(row).start + byte as u32, panel.address(row, 0).wrapping_byte_add(byte));
                // SAFETY: the word is inside its row, on both sides. The launch promises the panel.
                unsafe { machine::copy_word_async(to, from, WORD_BYTES as u32) };
            }
        }
        commit_copies();
        wait_for_copies::<0>();
        fence_before_wgmma();
        thread::sync_threads(); // Every thread's words have arrived.
    }

    /// One row of the panel.
    #[inline(always)]
    #[track_caller]
    pub fn row(self, row: usize) -> Lines {
        require!(row < ROWS, "row {row} of a panel of {ROWS} rows");
        Lines { start: self.start + (row * Self::ROW_BYTES) as u32, positions: POSITIONS, readers: Readers::Threads }
    }
}
