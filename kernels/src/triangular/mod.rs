//! The parts of a Cholesky factorisation and of a triangular solve that are not matrix products.
//!
//! Both algorithms halve their matrix again and again, and the GEMM does all the work between the halves. These kernels
//! are the *leaves* of that recursion: they take a triangle of at most [`LEAF`] rows. Each column of a leaf depends on the
//! column before it, so what limits a leaf is the latency of one column, and not the arithmetic.
//!
//! | Kernel | Computes |
//! |---|---|
//! | [`cholesky`] | the factor `L` of one block on the diagonal, `A = L·Lᵀ` |
//! | [`substitute`] | `X·L⁻ᵀ` or `X·L⁻¹`, for any number of rows of `X` |
//! | [`tensor_cores`] | the factor and `X·L⁻ᵀ` for triangles that are four times as wide, on a data centre card |
//! | [`upper`] | the upper triangle of a block: zeros, or the mirror image of the lower triangle |

pub mod cholesky;
pub mod substitute;
pub mod tensor_cores;
pub mod upper;

use simt::{Float, GlobalMut};

/// The most rows of a leaf's triangle. It is the edge of a GEMM kernel's tile, so the products between leaves waste nothing.
pub const LEAF: usize = 128;

#[inline(always)]
fn is_valid_pivot(pivot: f64) -> bool {
    pivot > 0.0 && pivot < f64::INFINITY
}

/// Records a pivot that is not valid, and its row counted from 1, unless an earlier pivot has failed already.
#[inline(always)]
fn note_failure(failure: GlobalMut<f64>, row: usize, pivot: f64) {
    if failure.get(0, 0) == 0.0 {
        failure.set(0, 0, row as f64);
        failure.set(0, 1, pivot);
    }
}

/// `dividend / divisor`, from a reciprocal that many quotients share. A true division is a long sequence with a branch.
///
/// The correction makes the quotient of two equal numbers exactly 1, so that a repeated row leaves a pivot of exactly 0.
#[inline(always)]
fn quotient<T: Float>(dividend: T, divisor: T, reciprocal: T) -> T {
    let rough = dividend * reciprocal;
    (-rough).fma(divisor, dividend).fma(reciprocal, rough)
}
