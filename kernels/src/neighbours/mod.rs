//! Exact nearest neighbours and close pairs, at the speed of an f16 GEMM.
//!
//! The GEMM of the *queries* and the *base* rows only **filters**. Its epilogue compares each product with a proven
//! bound, and stores one bit that says whether the pair could still matter. The few pairs whose bits are set are the
//! *candidates*. They are then **re-ranked** by their exact distances, in f64, from the rows as they were given. So
//! rounding to f16 costs time where rows crowd together, and never changes the answer.
//!
//! | Step | Kernels | What they compute |
//! |---|---|---|
//! | 1 | [`frame`] | a centre and a scale for all rows |
//! | 2 | [`rows`] | a shuffled order in which to visit the base |
//! | 3 | [`pack`], [`pack_bytes`] | each row's length, and its direction in f16 as a packed panel |
//! | 4 | [`bound`] | each query's *terms* of the bound |
//! | 5 | [`filter`] | the [`mask`], which has a bit for each pair |
//! | 6 | [`rerank`] | the nearest k, the pairs within a distance, or the groups that those pairs connect |
//!
//! For the nearest k, steps 4 to 6 go over the base range by range, and each range tightens the bound for the next. The
//! shuffle makes the early ranges a fair sample, even of rows that are sorted. The kernels in [`checks`] find the
//! results that cannot be trusted.

pub mod bound;
pub mod checks;
pub mod filter;
pub mod frame;
pub mod mask;
pub mod pack;
pub mod pack_bytes;
pub mod rerank;
pub mod rows;
mod warp_sums;

use simt::{partition::WARPS, thread, warp::WARP_SIZE};

/// How the distance between two rows is measured. A launch passes it as `metric as u64`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Metric {
    /// The Euclidean distance.
    L2,
    /// 1 minus the cosine.
    Cosine,
    /// The dot product. A larger product is nearer.
    Dot,
}

impl Metric {
    #[inline(always)]
    fn from_scalar(scalar: u64) -> Self {
        match scalar {
            _ if scalar == Self::L2 as u64 => Self::L2,
            _ if scalar == Self::Cosine as u64 => Self::Cosine,
            _ => Self::Dot,
        }
    }

    /// Turns a distance into a *key*, for which smaller is always nearer. It also turns a key back into its distance.
    #[inline(always)]
    pub fn key(self, distance: f64) -> f64 {
        if self == Self::Dot { -distance } else { distance }
    }
}

/// The tile of a kernel that gives each row a warp.
const ROW_PER_WARP: (usize, usize) = (WARPS, 1);

/// Which warp of its thread block this thread is in.
#[inline(always)]
fn warp_index() -> usize {
    thread::thread_idx_x() as usize / WARP_SIZE
}

/// This warp's row, in a kernel that gives each row a warp.
#[inline(always)]
fn row_of_warp() -> usize {
    thread::block_idx_x() as usize * WARPS + warp_index()
}
