//! `wgmma`: four warps multiply 64 lines by 128 or 256, straight from shared memory. It needs `arch = Sm90a`.
//!
//! The product runs beside the threads, which only start it. All four warps must come to each call.

use super::{Lines, Narrow};
use crate::{machine, thread, warp::WARP_SIZE};

/// The threads of a warpgroup.
pub const THREADS: usize = 4 * WARP_SIZE;

/// The rows of its sums.
pub const ROWS: usize = 64;

/// Which warpgroup of its block this thread is in.
#[inline(always)]
pub fn index() -> usize {
    machine::same_for_warp((thread::index_in_block() / THREADS) as u32) as usize
}

/// The row and column of this thread's `i`th sum, if its warpgroup's rows start at `top`.
#[inline(always)]
pub fn cell(top: usize, i: usize) -> (usize, usize) {
    let (warp, lane) = (thread::index_in_block() % THREADS / WARP_SIZE, thread::index_in_block() % WARP_SIZE);
    (top + warp * 16 + lane / 4 + i / 2 % 2 * 8, i / 4 * 8 + lane % 4 * 2 + i % 2)
}

/// A thread's `N` of its warpgroup's sums, which have `2 * N` columns. `N` is 64 or 128.
pub struct Sums<const N: usize>([f32; N]);

impl<const N: usize> Sums<N> {
    /// Nothing added yet.
    #[inline(always)]
    pub fn zero() -> Self {
        let mut zeros = [0.0; N];
        machine::hold_registers(&mut zeros);
        Self(zeros)
    }

    /// Starts to add the product of each pair, in order. Returns when the products of the call *before* have ended.
    #[inline(always)]
    #[track_caller]
    pub fn add<F: Narrow, const PAIRS: usize>(&mut self, pairs: [(Lines, Lines); PAIRS]) {
        self.start::<F, PAIRS>(pairs, true);
        machine::wait_for_products::<1>();
    }

    /// Starts to replace the sums with those of these products.
    #[inline(always)]
    #[track_caller]
    pub fn set<F: Narrow, const PAIRS: usize>(&mut self, pairs: [(Lines, Lines); PAIRS]) {
        self.start::<F, PAIRS>(pairs, false);
    }

    /// Waits for every product, and gives the sums.
    #[inline(always)]
    pub fn wait(&mut self) -> [f32; N] {
        machine::wait_for_products::<0>();
        machine::hold_registers(&mut self.0);
        self.0
    }

    #[inline(always)]
    #[track_caller]
    fn start<F: Narrow, const PAIRS: usize>(&mut self, pairs: [(Lines, Lines); PAIRS], adds: bool) {
        const { assert!(N == 64 || N == 128) };
        machine::begin_products();
        for i in 0..PAIRS {
            // SAFETY: the launch promises that the lines are enough, and stay until the product has been waited for.
            // Nothing reads the sums before `wait`.
            unsafe { machine::wgmma(F::KIND, &mut self.0, pairs[i].0, pairs[i].1, adds || i > 0) };
        }
        machine::commit_products();
    }
}
