//! Half the arithmetic: `aᵀa` is symmetric, so a block whose tile lies below the diagonal does nothing.
//!
//! The others run the product's top rungs, unchanged. `a` and `b` are the same matrix.

use crate::product::pipelined::{self, product_pipelined};
use crate::product::register_tiles::{EDGE, THREADS};
use crate::product::share::block_tile;
use crate::product::tensor_cores::{self, PITCH, product_tensor_cores};
use simt::{Float, Global, GlobalMut, SharedStages, kernel};

/// As [`product_pipelined`], on and above the diagonal.
#[kernel(
    block = THREADS,
    tile = (EDGE, EDGE),
    resident_blocks = 8 / size_of::<T>(),
    barriers = 1,
    types = [(f32, 4, 16), (f64, 2, 8)],
)]
pub fn upper_pipelined<T: Float, const WORD: usize, const DEPTH: usize>(
    a: Global<T>,
    b: Global<T>,
    c: GlobalMut<T>,
    accumulate: u64,
    a_tiles: SharedStages<T, DEPTH, EDGE, { pipelined::STAGES }>,
    b_tiles: SharedStages<T, DEPTH, EDGE, { pipelined::STAGES }>,
) {
    let (top, left) = block_tile(a, b, (EDGE, EDGE));
    if top <= left {
        product_pipelined::<T, WORD, DEPTH>(a, b, c, accumulate, a_tiles, b_tiles);
    }
}

/// As [`product_tensor_cores`], on and above the diagonal.
#[kernel(block = THREADS, tile = (EDGE, EDGE), arch = Sm80, barriers = 1, types = [16])]
pub fn upper_tensor_cores<const DEPTH: usize>(
    a: Global<f64>,
    b: Global<f64>,
    c: GlobalMut<f64>,
    accumulate: u64,
    a_tiles: SharedStages<f64, DEPTH, PITCH, { tensor_cores::STAGES }>,
    b_tiles: SharedStages<f64, DEPTH, PITCH, { tensor_cores::STAGES }>,
) {
    let (top, left) = block_tile(a, b, (EDGE, EDGE));
    if top <= left {
        product_tensor_cores::<DEPTH>(a, b, c, accumulate, a_tiles, b_tiles);
    }
}
