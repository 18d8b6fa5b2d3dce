//! Hopper's GEMM: the ladder's [`wgmma`](crate::patterns::gemm::wgmma) rung for every input type, with a
//! [`mode`], a split-K grid, and an epilogue that stores pairs.

use super::block_tile::BlockTile;
use super::{STEP_ROWS, mode};
use crate::patterns::gemm::wgmma::{COLS, ROWS, STAGES, coordinates, main_loop};
use simt::tensor::{self, Bf16, F16, Input, S8, SharedPipeline, Tf32, U8, warpgroup};
use simt::{Global, GlobalMut, kernel};

/// Computes `c = aᵀb` from packed panels.
#[kernel(block = 2 * warpgroup::THREADS, tile = (ROWS, COLS), arch = Sm90a, types = [Bf16, F16, Tf32, S8, U8])]
pub fn gemm_wgmma<I: Input>(
    a: Global<u64>,
    b: Global<u64>,
    c: GlobalMut<<I as Input>::Accumulator>,
    mode: u64,
    pipeline: SharedPipeline<ROWS, COLS, STEP_ROWS, STAGES>,
) {
    let Some(tile) = BlockTile::of_packed(a, b, c, mode, (ROWS, COLS), STEP_ROWS) else { return };
    tile.store_pairs(&main_loop::<I>(tile.a, tile.b, pipeline), coordinates);
}

/// Computes `c = aᵀb` for all of K, and rounds each sum to the type of the factors. `c` gets the bits of the rounded sums.
///
/// This epilogue writes 2 bytes for each element. Storing the sums for [`blend`](super::blend) to round would move 10.
#[kernel(block = 2 * warpgroup::THREADS, tile = (ROWS, COLS), arch = Sm90a, types = [Bf16, F16])]
pub fn gemm_wgmma_rounding<I: HalfPrecision>(
    a: Global<u64>,
    b: Global<u64>,
    c: GlobalMut<i16>,
    pipeline: SharedPipeline<ROWS, COLS, STEP_ROWS, STAGES>,
) {
    let Some(tile) = BlockTile::of_packed(a, b, c, mode::OVERWRITE, (ROWS, COLS), STEP_ROWS) else { return };
    let sums = main_loop::<I>(tile.a, tile.b, pipeline);
    let mut rounded = [0; COLS / 2];
    for i in 0..COLS / 2 {
        rounded[i] = I::nearest(sums[i]);
    }
    tile.store_pairs(&rounded, coordinates);
}

/// A float of 16 bits.
pub trait HalfPrecision: Input<Accumulator = f32> {
    /// The bits of the float that is nearest to `number`.
    fn nearest(number: f32) -> i16;
}

impl HalfPrecision for Bf16 {
    #[inline(always)]
    fn nearest(number: f32) -> i16 {
        tensor::to_bf16_pair([number, 0.0]) as i16
    }
}

impl HalfPrecision for F16 {
    #[inline(always)]
    fn nearest(number: f32) -> i16 {
        tensor::to_f16(number) as i16
    }
}
