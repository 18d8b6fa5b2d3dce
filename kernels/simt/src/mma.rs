//! The f64 tensor cores, from sm_80 on: a warp multiplies a 16 x 8 by an 8 x 8 matrix in one step.
//!
//! Each matrix is a *fragment*, spread over the registers of the warp's lanes. The lanes form 8 groups of 4 members:
//!
//! | Fragment | A lane holds |
//! |---|---|
//! | [`Left`], 16 x 8 | rows `group` and `group + 8`, at depths `member` and `member + 4` |
//! | [`Right`], 8 x 8 | column `group`, at depths `member` and `member + 4` |
//! | [`Sums`], 16 x 8 | rows `group` and `group + 8`, in columns `2 * member` and `2 * member + 1` |

use crate::{Shared, machine, warp};
use core::array::from_fn;

/// The rows of [`Left`] and [`Sums`].
pub const ROWS: usize = 16;
/// The columns of [`Right`] and [`Sums`].
pub const COLS: usize = 8;
/// The products that one step adds to each sum.
pub const DEPTH: usize = 8;

#[inline(always)]
fn group_and_member() -> (usize, usize) {
    let lane = warp::lane_id() as usize;
    (lane / 4, lane % 4)
}

/// A lane's share of the left factor.
#[derive(Clone, Copy)]
pub struct Left([f64; 4]);

impl Left {
    /// A factor that adds nothing.
    pub const ZERO: Self = Self([0.0; 4]);

    /// Loads from a tile that holds the factor transposed: its depth runs down the rows.
    #[inline(always)]
    #[track_caller]
    pub fn load<const R: usize, const C: usize>(tile: Shared<f64, R, C>, depth: usize, row: usize) -> Self {
        let (group, member) = group_and_member();
        let own = tile.shifted(member, group);
        Self([own.get(depth, row), own.get(depth, row + 8), own.get(depth + 4, row), own.get(depth + 4, row + 8)])
    }
}

/// A lane's share of the right factor.
#[derive(Clone, Copy)]
pub struct Right([f64; 2]);

impl Right {
    /// A factor that adds nothing.
    pub const ZERO: Self = Self([0.0; 2]);

    /// Loads from a tile whose depth runs down the rows.
    #[inline(always)]
    #[track_caller]
    pub fn load<const R: usize, const C: usize>(tile: Shared<f64, R, C>, depth: usize, col: usize) -> Self {
        let (group, member) = group_and_member();
        let own = tile.shifted(member, group);
        Self([own.get(depth, col), own.get(depth + 4, col)])
    }
}

/// A lane's share of the running sums, in the order of [`Sums::cells`].
#[derive(Clone, Copy)]
pub struct Sums(pub [f64; 4]);

impl Sums {
    /// Nothing added yet.
    pub const ZERO: Self = Self([0.0; 4]);

    /// Adds `left` times `right`. The whole warp must come to this call.
    #[inline(always)]
    #[track_caller]
    pub fn add_product(&mut self, left: Left, right: Right) {
        machine::mma_f64(&mut self.0, left.0, right.0);
    }

    /// The row and column of each of this lane's sums.
    #[inline(always)]
    pub fn cells() -> [(usize, usize); 4] {
        let (group, member) = group_and_member();
        from_fn(|i| (group + i / 2 * 8, 2 * member + i % 2))
    }
}
