//! `wgmma`: four warps multiply 64 lines of A by 128 or 256 of B, straight from shared memory. It needs `arch = Sm90a`.
//!
//! The instruction is asynchronous: the threads only start it. All four warps must come to each call.

use super::{Accumulator, Input, Kind, Lines};
use crate::{machine, thread, warp::WARP_SIZE};

/// The threads of a warpgroup.
pub const THREADS: usize = 4 * WARP_SIZE;

/// The rows of a warpgroup's accumulators.
pub const ROWS: usize = 64;

/// Which warpgroup of its block this thread is in.
#[inline(always)]
pub fn index() -> usize {
    machine::same_for_warp((thread::index_in_block() / THREADS) as u32) as usize
}

/// The row and column of this thread's `i`th accumulator, if its warpgroup's rows start at `top`.
#[inline(always)]
pub fn coordinates(top: usize, i: usize) -> (usize, usize) {
    let (warp, lane) = (thread::index_in_block() % THREADS / WARP_SIZE, thread::index_in_block() % WARP_SIZE);
    (top + warp * 16 + lane / 4 + i / 2 % 2 * 8, i / 4 * 8 + lane % 4 * 2 + i % 2)
}

/// A thread's `N` of its warpgroup's accumulators, which have `2 * N` columns. `N` is 64 or 128, and `T` is f32 or i32.
pub struct Accumulators<const N: usize, T = f32>([T; N]);

impl<const N: usize, T: Accumulator> Accumulators<N, T> {
    /// Accumulators that hold zeros.
    #[inline(always)]
    pub fn zero() -> Self {
        let mut zeros = [T::ZERO; N];
        machine::hold_registers(&mut zeros);
        Self(zeros)
    }

    /// Starts to add the product of each pair, in order. Returns when the products of the call *before* have ended.
    #[inline(always)]
    #[track_caller]
    pub fn add<I: Input<Accumulator = T>, const PAIRS: usize>(&mut self, pairs: [(Lines, Lines); PAIRS]) {
        self.add_or_set::<I, PAIRS>(pairs, true);
    }

    /// As [`Self::add`], but unless it `adds`, the accumulators start again from zero. That costs no instruction.
    #[inline(always)]
    #[track_caller]
    pub fn add_or_set<I: Input<Accumulator = T>, const PAIRS: usize>(
        &mut self,
        pairs: [(Lines, Lines); PAIRS],
        adds: bool,
    ) {
        self.start::<I, PAIRS>(pairs, adds);
        machine::wait_for_products::<1>();
    }

    /// Starts to replace the accumulators with the sum of these pairs' products.
    #[inline(always)]
    #[track_caller]
    pub fn set<I: Input<Accumulator = T>, const PAIRS: usize>(&mut self, pairs: [(Lines, Lines); PAIRS]) {
        self.start::<I, PAIRS>(pairs, false);
    }

    /// Waits for every product, and gives the accumulators.
    #[inline(always)]
    pub fn wait(&mut self) -> [T; N] {
        machine::wait_for_products::<0>();
        machine::hold_registers(&mut self.0);
        self.0
    }

    #[inline(always)]
    #[track_caller]
    fn start<I: Input, const PAIRS: usize>(&mut self, pairs: [(Lines, Lines); PAIRS], adds: bool) {
        const { assert!(N == 64 || N == 128) };
        const { assert!(!matches!(I::KIND, Kind::F64 | Kind::Int8([true, false] | [false, true]))) };
        machine::begin_products();
        for i in 0..PAIRS {
            // SAFETY: the launch promises that the lines are enough, and stay until the product has been waited for.
            // Nothing reads the accumulators before `wait`.
            unsafe { machine::wgmma(I::KIND, &mut self.0, pairs[i].0, pairs[i].1, adds || i > 0) };
        }
        machine::commit_products();
    }
}

/// Two sets of [`Accumulators`], for 128 lines of A. The upper set is finished first, so the threads can use it while the
/// tensor cores still work on the lower set.
pub struct StackedAccumulators<const N: usize, T = f32> {
    upper: Accumulators<N, T>,
    lower: Accumulators<N, T>,
}

impl<const N: usize, T: Accumulator> StackedAccumulators<N, T> {
    /// Accumulators that hold zeros.
    #[inline(always)]
    pub fn zero() -> Self {
        Self { upper: Accumulators::zero(), lower: Accumulators::zero() }
    }

    /// As [`Accumulators::add_or_set`], for both sets.
    #[inline(always)]
    #[track_caller]
    pub fn add_or_set<I: Input<Accumulator = T>, const PAIRS: usize>(
        &mut self,
        pairs: [(Lines, Lines); PAIRS],
        adds: bool,
    ) {
        self.upper.add_or_set::<I, PAIRS>(pairs, adds);
        self.lower.start::<I, PAIRS>(pairs.map(|(a, b)| (a.skip(ROWS), b)), adds);
    }

    /// Waits for the products of the upper 64 lines, and gives their accumulators.
    #[inline(always)]
    pub fn wait_for_upper(&mut self) -> [T; N] {
        machine::wait_for_products::<1>();
        machine::hold_registers(&mut self.upper.0);
        self.upper.0
    }

    /// Waits for every product, and gives the accumulators of the lower 64 lines.
    #[inline(always)]
    pub fn wait_for_lower(&mut self) -> [T; N] {
        self.lower.wait()
    }
}
