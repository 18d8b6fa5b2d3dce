//! The *prologue*: it widens or narrows a matrix, and applies the [steps](super::steps) that prepare it on the way.
//!
//! Each thread works on a batch of elements of one column at a time. Their loads are then in flight together, and they
//! share the work of decoding each step.

use super::{NumbersMut, Stored, steps::Steps};
use simt::{Global, GlobalMut, group, kernel};

const THREADS: usize = 128;

/// Four blocks leave each thread 128 registers, which a batch needs.
const RESIDENT_BLOCKS: usize = 4;

const TILE: (usize, usize) = (128, 64);

/// The elements in a thread's batch.
const BATCH: usize = 8;

/// Where the prepared values go.
#[group]
#[derive(Clone, Copy)]
pub struct Target {
    /// A matrix of real floats that is not transposed.
    pub bytes: GlobalMut<u8>,
    /// The [`Format`](super::Format) of those floats.
    pub format: u64,
    /// What a value becomes that is still missing after the steps.
    pub unfilled: f64,
}

/// Takes each element of `input` through the `steps` in f64, and rounds it once to the output's type.
#[kernel(block = THREADS, tile = TILE, resident_blocks = RESIDENT_BLOCKS)]
pub fn convert(#[group] input: Stored, #[group] steps: Steps, #[group] output: Target) {
    NumbersMut::new(output.bytes, output.format).fill_in_batches::<BATCH>(
        TILE,
        #[inline(always)]
        |top, col| steps.apply(input, top, col).map(|value| value.unwrap_or(output.unfilled)),
    );
}
