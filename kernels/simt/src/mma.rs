//! The f64 tensor cores, from sm_80 on: with one `mma.sync`, a warp multiplies a 16 x 8 matrix by an 8 x 8 one.
//!
//! Each matrix is a *fragment*, spread over the registers of the warp's lanes. The lanes form 8 groups of 4 members:
//!
//! | Fragment | A lane holds |
//! |---|---|
//! | [`FragmentA`], 16 x 8 | rows `group` and `group + 8`, at k = `member` and `member + 4` |
//! | [`FragmentB`], 8 x 8 | column `group`, at k = `member` and `member + 4` |
//! | [`Accumulators`], 16 x 8 | rows `group` and `group + 8`, in columns `2 * member` and `2 * member + 1` |

use crate::{Shared, machine, warp};
use core::array::from_fn;

/// The instruction's M: the rows of [`FragmentA`] and [`Accumulators`].
pub const ROWS: usize = 16;
/// The instruction's N: the columns of [`FragmentB`] and [`Accumulators`].
pub const COLS: usize = 8;
/// The instruction's K: the products that it adds to each accumulator.
pub const K: usize = 8;

/// This lane's group, and which of the group's members it is.
#[inline(always)]
pub fn group_and_member() -> (usize, usize) {
    let lane = warp::lane_id() as usize;
    (lane / 4, lane % 4)
}

/// A lane's registers of A.
#[derive(Clone, Copy)]
pub struct FragmentA([f64; 4]);

impl FragmentA {
    /// A fragment of zeros.
    pub const ZERO: Self = Self([0.0; 4]);

    /// Takes this lane's two numbers of its `upper` row, and of its `lower` row, from registers.
    #[inline(always)]
    pub fn from_rows(upper: [f64; 2], lower: [f64; 2]) -> Self {
        Self([upper[0], lower[0], upper[1], lower[1]])
    }

    /// Loads from a tile that holds A transposed, with K down its rows.
    #[inline(always)]
    #[track_caller]
    pub fn load<const R: usize, const C: usize>(tile: Shared<f64, R, C>, k: usize, row: usize) -> Self {
        let (group, member) = group_and_member();
        let own = tile.shifted(member, group);
        Self([own.get(k, row), own.get(k, row + 8), own.get(k + 4, row), own.get(k + 4, row + 8)])
    }

    /// Makes the result of one product the left factor of the next, without moving it between lanes. A lane then holds
    /// k = `2 * member` and `2 * member + 1`, so the right factor must come from [`FragmentB::load_adjacent`].
    #[inline(always)]
    pub fn from_accumulators(Accumulators([upper, next_upper, lower, next_lower]): Accumulators) -> Self {
        Self([upper, lower, next_upper, next_lower])
    }
}

/// A lane's registers of B.
#[derive(Clone, Copy)]
pub struct FragmentB([f64; 2]);

impl FragmentB {
    /// A fragment of zeros.
    pub const ZERO: Self = Self([0.0; 2]);

    /// Takes this lane's two numbers of its column from registers.
    #[inline(always)]
    pub fn from_column(numbers: [f64; 2]) -> Self {
        Self(numbers)
    }

    /// Loads from a tile with K down its rows.
    #[inline(always)]
    #[track_caller]
    pub fn load<const R: usize, const C: usize>(tile: Shared<f64, R, C>, k: usize, col: usize) -> Self {
        let (group, member) = group_and_member();
        let own = tile.shifted(member, group);
        Self([own.get(k, col), own.get(k + 4, col)])
    }

    /// Loads from a tile that holds B transposed, with K along its rows. A lane gets k = `2 * member` and `2 * member + 1` with
    /// one instruction, so the left factor must come from [`FragmentA::from_accumulators`].
    #[inline(always)]
    #[track_caller]
    pub fn load_adjacent<const R: usize, const C: usize>(tile: Shared<f64, R, C>, col: usize, k: usize) -> Self {
        let (group, member) = group_and_member();
        Self(tile.shifted(group, 2 * member).get_adjacent(col, k))
    }
}

/// A lane's accumulators, in the order of [`Accumulators::coordinates`].
#[derive(Clone, Copy)]
pub struct Accumulators(pub [f64; 4]);

impl Accumulators {
    /// Accumulators that hold zeros.
    pub const ZERO: Self = Self([0.0; 4]);

    /// Adds `a` times `b`. The whole warp must come to this call.
    #[inline(always)]
    #[track_caller]
    pub fn add_product(&mut self, a: FragmentA, b: FragmentB) {
        machine::mma_f64(&mut self.0, a.0, b.0);
    }

    /// The row and column of each of this lane's accumulators.
    #[inline(always)]
    pub fn coordinates() -> [(usize, usize); 4] {
        let (group, member) = group_and_member();
        from_fn(|i| (group + i / 2 * 8, 2 * member + i % 2))
    }
}
