//! The fragments of a single `mma.sync`, which takes half of each line: 32 bytes of K.
//!
//! They fill half the registers of a [whole line's](super::warp), so a kernel has room to load one set while it multiplies
//! another.

use super::warp::{self, Pair, joined, require_readable};
use super::{Input, Kind, Lines};
use crate::machine;
use core::marker::PhantomData;

/// A lane's registers of half of 16 lines of A.
#[derive(Clone, Copy)]
pub struct HalfA<I>([Pair; 2], PhantomData<I>);

impl<I: Input> HalfA<I> {
    /// Adds nothing to any finite product.
    pub const ZERO: Self = Self([[0; 2]; 2], PhantomData);

    /// Loads half 0 or 1 of the first 16 of these lines. The whole warp must come to this call.
    #[inline(always)]
    #[track_caller]
    pub fn load(lines: Lines, half: usize) -> Self {
        require_readable(lines);
        Self(warp::half_of_a(lines, half), PhantomData)
    }
}

/// A lane's registers of half of 8 lines of B.
#[derive(Clone, Copy)]
pub struct HalfB<I>(Pair, PhantomData<I>);

impl<I: Input> HalfB<I> {
    /// Adds nothing to any finite product.
    pub const ZERO: Self = Self([0; 2], PhantomData);

    /// Loads half 0 or 1 of the first 16 of these lines, since one `ldmatrix` fills two fragments. The whole warp must
    /// come to this call.
    #[inline(always)]
    #[track_caller]
    pub fn load_two(lines: Lines, half: usize) -> [Self; 2] {
        require_readable(lines);
        let [a, b, c, d] = lines.load_matrices(|matrix| (matrix / 2 * warp::COLS, 2 * half + matrix % 2));
        [Self([a, b], PhantomData), Self([c, d], PhantomData)]
    }
}

/// As [`warp::mma`], for any input but f64.
#[inline(always)]
#[track_caller]
pub fn mma<I: Input>(accumulators: &mut [I::Accumulator; 4], a: HalfA<I>, b: HalfB<I>) {
    const { assert!(!matches!(I::KIND, Kind::F64)) };
    machine::mma_narrow(I::KIND, accumulators, a.0.map(|pair| [joined(pair)]), [joined(b.0)]);
}
