//! `mma.sync`: a warp loads 16 lines and 8 lines into its registers, and multiplies them into 16 x 8 sums.
//!
//! The lanes form 8 groups of 4 members. A group takes the line at its number, and each member a quarter of that line.
//! Which depths a member gets does not matter, as long as they are the same on both sides.

use super::{Factor, Lines, Readers};
use crate::warp;

pub use crate::mma::{COLS, ROWS};

/// A lane's share of 16 lines of the left factor.
#[derive(Clone, Copy)]
pub struct Left(pub(super) [[u64; 2]; 2]);

impl Left {
    /// From the first 16 of these lines.
    #[inline(always)]
    #[track_caller]
    pub fn load(lines: Lines) -> Self {
        Self([quarter(lines), quarter(lines.skip(8))])
    }
}

/// A lane's share of 8 lines of the right factor.
#[derive(Clone, Copy)]
pub struct Right(pub(super) [u64; 2]);

impl Right {
    /// From the first 8 of these lines.
    #[inline(always)]
    #[track_caller]
    pub fn load(lines: Lines) -> Self {
        Self(quarter(lines))
    }
}

/// The members read cells 0, 1, 4 and 5, and then the others. With the swizzle, half a warp then fills the banks.
#[inline(always)]
#[track_caller]
fn quarter(lines: Lines) -> [u64; 2] {
    require!(lines.readers == Readers::Threads, "a refill could overtake a thread's read of this stage: use `stream`");
    let (group, member) = (warp::lane_id() as usize / 4, warp::lane_id() as usize % 4);
    let cell = member / 2 * 4 + member % 2;
    [lines.get(group, cell), lines.get(group, cell + 2)]
}

/// Adds `left` times `right` to this lane's sums, which lie at [`crate::mma::Sums::cells`]. The whole warp must come
/// to this call.
#[inline(always)]
#[track_caller]
pub fn add_product<F: Factor>(sums: &mut [F::Sum; 4], left: Left, right: Right) {
    F::add_product(sums, left, right);
}
