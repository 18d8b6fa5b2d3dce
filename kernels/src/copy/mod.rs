//! Copies. They move bytes, so there is one instance for each width of element.
//!
//! The rungs are [`strided`] and [`coalesced`].

pub mod coalesced;
pub mod strided;

use crate::walk::WARPS;
use simt::warp::WARP_SIZE;

const TILE: (usize, usize) = (32, 128);
const CELLS_PER_THREAD: usize = TILE.0 * TILE.1 / (WARP_SIZE * WARPS);
