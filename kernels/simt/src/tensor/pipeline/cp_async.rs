//! Ampere's way to turn the ring: each thread copies some words with `cp.async`, and each step has one barrier.
//!
//! Nothing runs beside the threads here, so a stage is free as soon as the work on it has returned.

use super::{Feed, SharedPipeline, Stage, THREADS};
use crate::shared::{WORD_BYTES, commit_copies, wait_for_copies};
use crate::{machine, tensor::LINE_WORDS, thread};

impl<const A: usize, const B: usize, const ROWS: usize, const STAGES: usize> SharedPipeline<A, B, ROWS, STAGES> {
    const WORDS_PER_THREAD: usize = Self::STAGE_BYTES / WORD_BYTES / THREADS;

    #[inline(always)]
    pub(super) fn begin_cp_async<const SWEEPS: bool>(&self, feed: Feed<SWEEPS>) {
        (0..STAGES as u32 - 1).for_each(|step| self.fill_cp_async(feed, step));
    }

    #[inline(always)]
    pub(super) fn advance_cp_async<const SWEEPS: bool>(
        &self,
        feed: Feed<SWEEPS>,
        step: u32,
        work: impl FnOnce(Stage<A, B>),
    ) {
        wait_for_copies::<1>();
        thread::sync_threads(); // Everyone's part of this step has arrived, and nobody still reads the last step.
        self.fill_cp_async(feed, step + STAGES as u32 - 1);
        work(self.stage(step));
    }

    /// As [`Self::advance_cp_async`], but each slice of the work is followed by a share of the copies.
    #[inline(always)]
    pub(super) fn advance_in_slices<const SLICES: usize>(
        &self,
        feed: Feed<false>,
        step: u32,
        mut work: impl FnMut(Stage<A, B>, usize),
    ) {
        wait_for_copies::<1>();
        thread::sync_threads(); // Everyone's part of this step has arrived, and nobody still reads the last step.

        // Past the last step, that one is copied again. A branch would keep `ptxas` from mixing copies and arithmetic.
        let free = step + STAGES as u32 - 1;
        let (stage, next) = (self.stage(free), free.min(feed.steps - 1));
        for slice in 0..SLICES {
            work(self.stage(step), slice);
            Self::copy_words(stage, feed, next, Self::in_share(slice, SLICES));
        }
        commit_copies();
    }

    /// The whole main loop of [`Self::stream_one_slice_ahead`]. Its barrier comes before a step's last call, not at the loop's
    /// top, because `ptxas` mixes a wait with arithmetic only inside one pass of a loop.
    #[inline(always)]
    pub(super) fn loop_one_slice_ahead<const SLICES: usize>(
        &self,
        feed: Feed<false>,
        mut work: impl FnMut(Stage<A, B>, usize),
    ) {
        let Some(last_step) = feed.steps.checked_sub(1) else { return };
        // Past the last step, that one is copied again, so that the final call of `work` has a stage to read.
        let copy_share = |step: u32, share: usize, shares: usize| {
            Self::copy_words(self.stage(step), feed, step.min(last_step), Self::in_share(share, shares));
        };
        for step in 0..STAGES as u32 - 1 {
            copy_share(step, 0, 1);
            commit_copies();
        }
        wait_for_copies::<1>();
        thread::sync_threads(); // Everyone's part of the first step has arrived.
        work(self.stage(0), 0);

        for step in 0..feed.steps {
            for slice in 1..SLICES {
                copy_share(step + STAGES as u32 - 1, slice - 1, SLICES - 1);
                work(self.stage(step), slice);
            }
            commit_copies();
            wait_for_copies::<1>();
            thread::sync_threads(); // Everyone's part of the next step has arrived, and nobody still reads this one.
            work(self.stage(step + 1), 0);
        }
        wait_for_copies::<0>();
    }

    /// Past the last step, the group of copies is empty.
    #[inline(always)]
    fn fill_cp_async<const SWEEPS: bool>(&self, feed: Feed<SWEEPS>, step: u32) {
        if step < feed.steps {
            Self::copy_words(self.stage(step), feed, step, |_| true);
        }
        commit_copies();
    }

    /// Picks one of so many nearly equal shares of a thread's words.
    #[inline(always)]
    fn in_share(share: usize, shares: usize) -> impl Fn(usize) -> bool {
        move |word| word * shares / Self::WORDS_PER_THREAD == share
    }

    /// Starts to copy those of this thread's words of a step that are wanted, by their number.
    #[inline(always)]
    fn copy_words<const SWEEPS: bool>(
        stage: Stage<A, B>,
        feed: Feed<SWEEPS>,
        step: u32,
        is_wanted: impl Fn(usize) -> bool,
    ) {
        const { assert!((A * LINE_WORDS).is_multiple_of(THREADS) && (B * LINE_WORDS).is_multiple_of(THREADS)) };
        let mut word = 0;
        stage.runs::<ROWS, SWEEPS>(feed, step, |to, from| {
            for pass in 0..to.positions * LINE_WORDS / THREADS {
                let byte = (pass * THREADS + thread::index_in_block()) * WORD_BYTES;
                let (to, from) = (to.start + byte as u32, from.wrapping_byte_add(byte));
                if is_wanted(word) {
                    // SAFETY: the word is inside its run, on both sides. The launch promises the panels.
                    unsafe { machine::copy_word_async(to, from, WORD_BYTES as u32) };
                }
                word += 1;
            }
        });
    }
}
