//! A complex GEMM as a real one with twice the K and twice the N, which any real kernel can run.
//!
//! ```text
//!                          | Re b   Im b |
//!   | Re a   Im a |   x    |             |   =   | Re ab   Im ab |
//!                          | -Im b  Re b |
//! ```
//!
//! That is the four real products that a complex one needs, and no more. The result's real and imaginary parts come out
//! side by side, as complex numbers are stored.

use crate::elementwise::steps::{Action, Steps};
use crate::elementwise::{Numbers, Stored};
use simt::{Float, Global, GlobalMut, kernel, thread};

/// A block's tile is a square, so that the block reads whole sectors whichever way the input is stored.
const EDGE: usize = 16;

/// Fills `real` from a real or complex panel, which it prepares as [`convert`](crate::elementwise::convert) does. K runs
/// down the rows of both matrices, and the grid covers the input.
///
/// If the panel `is_b`, each number becomes 2 x 2 real numbers. A number of A becomes 2 x 1.
#[kernel(block = (EDGE, EDGE), tile = (EDGE, EDGE), types = [f32, f64])]
pub fn embed_complex<T: Float>(
    #[group] stored: Stored,
    #[group] steps: Steps,
    real: GlobalMut<T>,
    is_b: bool,
    conjugates: bool,
) {
    let input = Numbers::new(stored.bytes, stored.format);
    let (rows, cols) = input.shape();
    let (block, across) = (thread::block_idx_x(), cols.div_ceil(EDGE) as u32);
    let k = (block / across) as usize * EDGE + thread::thread_idx_y() as usize;
    let col = (block % across) as usize * EDGE + thread::thread_idx_x() as usize;
    if k >= rows || col >= cols {
        return;
    }

    let re = steps.apply::<1>(stored, k, col)[0].unwrap_or(0.0);
    let mut im = input.imaginary(k, col);
    if input.format.is_complex() {
        // Every operand is real, so a shift leaves the imaginary part as it is.
        steps.for_each(k, col, |step| {
            if step.is(Action::Multiply) || step.is(Action::Divide) {
                im = step.shift_and_scale(im);
            }
        });
    }
    let im = if conjugates { -im } else { im };
    if is_b {
        real.set_adjacent_if_inside(2 * k, 2 * col, [re, im].map(T::from_f64));
        real.set_adjacent_if_inside(2 * k + 1, 2 * col, [-im, re].map(T::from_f64));
    } else {
        real.set(2 * k, col, T::from_f64(re));
        real.set(2 * k + 1, col, T::from_f64(im));
    }
}
