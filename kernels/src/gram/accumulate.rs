//! Adds one panel's product to the total, in f64. No sum in f32 is then longer than one slice of one panel.

use simt::{Float, Global, GlobalMut, kernel, thread};

const TILE: (usize, usize) = (8, 32);

/// Adds up the matrices that are stacked in `partials`, on top of `total` if `accumulate` is not 0.
///
/// If `mirror` is not 0, only their upper triangles are read. The total is then symmetric to the last bit.
#[kernel(block = (TILE.1, TILE.0), tile = TILE, types = [f32, f64])]
pub fn accumulate_slices<T: Float + Into<f64>>(
    partials: Global<T>,
    total: GlobalMut<f64>,
    accumulate: u64,
    mirror: u64,
) {
    let (top, left) = total.block_corner(TILE);
    let (row, col) = (top + thread::thread_idx_y() as usize, left + thread::thread_idx_x() as usize);
    if total.contains(row, col) {
        let (first, from_col) = if mirror != 0 && row > col { (col, row) } else { (row, col) };
        let slices = (first..partials.rows()).step_by(total.rows());
        let sum = slices.fold(0.0, |sum, from_row| sum + partials.get(from_row, from_col).into());
        total.set(row, col, if accumulate != 0 { total.get(row, col) + sum } else { sum });
    }
}
