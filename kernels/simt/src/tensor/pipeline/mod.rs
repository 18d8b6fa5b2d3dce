//! Streams two packed panels through a ring of stages in shared memory: the multistage pipeline of a GEMM's main loop.
//!
//! On Hopper, bulk copies (TMA) fill a stage and an `mbarrier` says when it is full. The last warp that is done with a stage
//! starts its next copy, so no warp ever waits for another. Older chips and the emulator use `cp.async`, and one barrier
//! for each step.

#[cfg(target_feature = "sm_90")]
mod bulk;
mod cp_async;
mod roles;

pub use roles::{Consumer, Producer, Role, THREADS_WITH_PRODUCER};

use super::{LINE_BYTES, LINE_ELEMENTS, Lines};
use crate::{Global, machine};

/// The threads of a block that uses a pipeline.
const THREADS: usize = crate::partition::THREADS;

/// The swizzle repeats after this many bytes.
const SWIZZLE_BYTES: usize = 8 * LINE_BYTES;

/// Each stage's two barriers, and its count of the warps that are done with it.
const CONTROL_BYTES: usize = 32;

/// `wgmma` reads shared memory by the same path as bulk copies write it. Threads do not, so a fence must order the two.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Readers {
    Threads,
    Warpgroups,
}

/// `STAGES` stages, each with `ROWS` rows of `A` lines of the left panel and `B` of the right.
///
/// A kernel gets one by naming it as its first shared parameter. Its block has 256 threads, or 288 with a producer warp.
/// If one panel stays in a [`SharedPanel`](super::SharedPanel), that parameter comes first, and `A` is 0.
pub struct SharedPipeline<const A: usize, const B: usize, const ROWS: usize, const STAGES: usize> {
    start: u32,
    readers: Readers,
}

/// A stage that has arrived.
#[derive(Clone, Copy)]
pub struct Stage<const A: usize, const B: usize> {
    start: u32,
    readers: Readers,
}

impl<const A: usize, const B: usize> Stage<A, B> {
    const ROW_BYTES: usize = (A + B) * LINE_BYTES;

    /// A row of A's panel.
    #[inline(always)]
    pub fn a(self, row: usize) -> Lines {
        Lines { start: self.start + (row * Self::ROW_BYTES) as u32, positions: A, readers: self.readers }
    }

    /// A row of B's panel.
    #[inline(always)]
    pub fn b(self, row: usize) -> Lines {
        Lines { start: self.a(row).start + (A * LINE_BYTES) as u32, positions: B, readers: self.readers }
    }

    /// Gives `copy` each run of bytes that fills this stage for a step.
    #[inline(always)]
    fn runs<const ROWS: usize, const SWEEPS: bool>(
        self,
        feed: Feed<SWEEPS>,
        step: u32,
        mut copy: impl FnMut(Lines, *const u64),
    ) {
        let (tile, along_k) =
            if SWEEPS { (step / feed.steps_per_tile.max(1), step % feed.steps_per_tile.max(1)) } else { (0, step) };
        for row in 0..ROWS {
            let packed_row = along_k as usize * ROWS + row;
            if A > 0 {
                copy(self.a(row), feed.a.address(packed_row, 0));
            }
            copy(self.b(row), feed.b.address(packed_row, tile as usize * B * LINE_ELEMENTS));
        }
    }
}

impl<const A: usize, const B: usize, const ROWS: usize, const STAGES: usize> SharedPipeline<A, B, ROWS, STAGES> {
    const STAGE_BYTES: usize = ROWS * Stage::<A, B>::ROW_BYTES;

    #[doc(hidden)]
    pub const BYTES: usize = STAGES * (Self::STAGE_BYTES + CONTROL_BYTES);

    /// # Safety
    /// As for [`Shared::at_offset`](crate::Shared::at_offset).
    #[doc(hidden)]
    #[inline(always)]
    pub unsafe fn at_offset(offset: usize) -> Self {
        let is_aligned = offset.is_multiple_of(SWIZZLE_BYTES);
        require!(is_aligned, "a pipeline must be the first shared parameter, because its swizzle needs alignment");
        Self { start: machine::shared_start() + offset as u32, readers: Readers::Threads }
    }

    /// Calls `work` on each `ROWS` rows of the panels, in order. They have exactly `A` and `B` lines in a row, and a
    /// multiple of `ROWS` rows. The whole block must come to this call.
    ///
    /// A stage stays until its own call has returned, and `LAG` more: time for a product that runs beside the threads.
    #[inline(always)]
    #[track_caller]
    pub fn stream<const LAG: usize>(self, a: Global<u64>, b: Global<u64>, mut work: impl FnMut(Stage<A, B>)) {
        let feed = Self::feed::<false>(a, b);
        self.begin(feed);
        for step in 0..feed.steps {
            self.advance::<LAG, false>(feed, step, &mut work);
        }
    }

    /// As [`stream`](Self::stream), but with `cp.async` on Hopper too, and no lag. It shows what the TMA gains.
    #[inline(always)]
    #[track_caller]
    pub fn stream_without_tma(self, a: Global<u64>, b: Global<u64>, mut work: impl FnMut(Stage<A, B>)) {
        let feed = Self::feed::<false>(a, b);
        self.begin_cp_async(feed);
        for step in 0..feed.steps {
            self.advance_cp_async(feed, step, &mut work);
        }
    }

    /// As [`stream_without_tma`](Self::stream_without_tma), but calls `work` for each of a step's `SLICES`, and starts a
    /// few copies after each. Copies and reads of shared memory wait in one queue, so a step's copies, all at once,
    /// would leave the tensor cores idle unless another thread block had work for them.
    #[inline(always)]
    #[track_caller]
    pub fn stream_in_slices<const SLICES: usize>(
        self,
        a: Global<u64>,
        b: Global<u64>,
        mut work: impl FnMut(Stage<A, B>, usize),
    ) {
        let feed = Self::feed::<false>(a, b);
        self.begin_cp_async(feed);
        for step in 0..feed.steps {
            self.advance_in_slices::<SLICES>(feed, step, &mut work);
        }
        crate::shared::wait_for_copies::<0>();
    }

    /// As [`stream_in_slices`](Self::stream_in_slices), for a *software-pipelined* main loop: `work` loads a slice into
    /// registers, and multiplies the slice before it. So it is called once more at the end, for a slice that it will not
    /// need.
    #[inline(always)]
    #[track_caller]
    pub fn stream_one_slice_ahead<const SLICES: usize>(
        self,
        a: Global<u64>,
        b: Global<u64>,
        work: impl FnMut(Stage<A, B>, usize),
    ) {
        const { assert!(SLICES >= 2) };
        self.loop_one_slice_ahead::<SLICES>(Self::feed::<false>(a, b), work);
    }

    /// As [`stream`](Self::stream), but quicker, for `work` in which only a warpgroup's products read the stage.
    #[inline(always)]
    #[track_caller]
    pub fn stream_to_warpgroups<const LAG: usize>(self, a: Global<u64>, b: Global<u64>, work: impl FnMut(Stage<A, B>)) {
        Self { readers: Readers::Warpgroups, ..self }.stream::<LAG>(a, b, work);
    }

    /// The stage of this step, for a kernel that [fills the stages itself](Lines::set_word) and has its own barriers.
    #[inline(always)]
    pub fn stage_for_threads(&self, step: usize) -> Stage<A, B> {
        self.stage(step as u32)
    }

    /// Starts a [`Sweep`], in which only a warpgroup's products read the stages. `b` has any multiple of `B` lines in a
    /// row. The whole block must come to this call.
    #[inline(always)]
    #[track_caller]
    pub fn sweep_to_warpgroups(self, a: Global<u64>, b: Global<u64>) -> Sweep<A, B, ROWS, STAGES> {
        let (pipeline, feed) = (Self { readers: Readers::Warpgroups, ..self }, Self::feed::<true>(a, b));
        pipeline.begin(feed);
        Sweep { pipeline, feed, step: 0 }
    }

    #[inline(always)]
    #[track_caller]
    fn feed<const SWEEPS: bool>(a: Global<u64>, b: Global<u64>) -> Feed<SWEEPS> {
        const { assert!(STAGES >= 3) };
        let tiles = if SWEEPS { b.cols() / (B * LINE_ELEMENTS) } else { 1 };
        let is_whole = [a.cols(), b.cols()] == [A, tiles * B].map(|lines| lines * LINE_ELEMENTS);
        require!(is_whole && a.rows() == b.rows() && a.rows().is_multiple_of(ROWS), "the panels are not whole stages");
        let steps_per_tile = (a.rows() / ROWS) as u32;
        Feed { a, b, steps_per_tile, steps: tiles as u32 * steps_per_tile }
    }

    #[inline(always)]
    fn stage(&self, step: u32) -> Stage<A, B> {
        Stage { start: self.start + step % STAGES as u32 * Self::STAGE_BYTES as u32, readers: self.readers }
    }

    /// A stage's barriers go through one phase for each turn of the ring.
    #[inline(always)]
    fn phase(&self, step: u32) -> u32 {
        step / STAGES as u32 % 2
    }

    #[inline(always)]
    fn full(&self, step: u32) -> u32 {
        self.start + (STAGES * Self::STAGE_BYTES) as u32 + step % STAGES as u32 * CONTROL_BYTES as u32
    }

    #[inline(always)]
    fn empty(&self, step: u32) -> u32 {
        self.full(step) + size_of::<u64>() as u32
    }

    /// The prologue: starts to fill the first stages.
    #[inline(always)]
    fn begin<const SWEEPS: bool>(&self, feed: Feed<SWEEPS>) {
        #[cfg(target_feature = "sm_90")]
        self.begin_bulk(feed);
        #[cfg(not(target_feature = "sm_90"))]
        self.begin_cp_async(feed);
    }

    /// One step of the main loop: waits for its stage, works on it, and starts to refill a stage that is free.
    #[inline(always)]
    fn advance<const LAG: usize, const SWEEPS: bool>(
        &self,
        feed: Feed<SWEEPS>,
        step: u32,
        work: impl FnOnce(Stage<A, B>),
    ) {
        const { assert!(LAG <= 1) };
        #[cfg(target_feature = "sm_90")]
        self.advance_bulk(feed, step, LAG as u32, work);
        #[cfg(not(target_feature = "sm_90"))]
        self.advance_cp_async(feed, step, work);
    }
}

/// The panels, and how many steps they make. In a sweep, A's come again for each tile of B.
#[derive(Clone, Copy)]
struct Feed<const SWEEPS: bool> {
    a: Global<u64>,
    b: Global<u64>,
    steps_per_tile: u32,
    steps: u32,
}

/// One tile of A against a row of B's tiles, as in a *persistent* kernel: the ring keeps turning from each tile to the
/// next, so the next one's first stages arrive during this one's epilogue. That counts where K is short.
pub struct Sweep<const A: usize, const B: usize, const ROWS: usize, const STAGES: usize> {
    pipeline: SharedPipeline<A, B, ROWS, STAGES>,
    feed: Feed<true>,
    step: u32,
}

impl<const A: usize, const B: usize, const ROWS: usize, const STAGES: usize> Sweep<A, B, ROWS, STAGES> {
    /// As [`SharedPipeline::stream`], for the next tile. `work` is also told which of the tile's steps this is. The whole
    /// block must come to this call, once for each tile.
    #[inline(always)]
    #[track_caller]
    pub fn next_tile<const LAG: usize>(&mut self, mut work: impl FnMut(Stage<A, B>, u32)) {
        require!(self.step < self.feed.steps, "the sweep has no more tiles");
        for along_k in 0..self.feed.steps_per_tile {
            self.pipeline.advance::<LAG, true>(self.feed, self.step, |stage| work(stage, along_k));
            self.step += 1;
        }
    }
}
