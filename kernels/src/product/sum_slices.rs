//! Adds up the partial results of a product whose depth was cut into slices.
//!
//! Atomic additions would save this pass, but their order, and so their rounding, would change from run to run.

use simt::{Float, Global, GlobalMut, kernel, thread};

const TILE: (usize, usize) = (8, 32);

/// `output` = the sum of the matrices of its size that are stacked in `partials`, added in f64.
#[kernel(block = (TILE.1, TILE.0), tile = TILE, types = [f32, f64])]
pub fn sum_slices<T: Float>(partials: Global<T>, output: GlobalMut<T>) {
    let (top, left) = output.block_corner(TILE);
    let (row, col) = (top + thread::thread_idx_y() as usize, left + thread::thread_idx_x() as usize);
    if output.contains(row, col) {
        let mut sum = 0.0;
        for partial_row in (row..partials.rows()).step_by(output.rows()) {
            sum += partials.get(partial_row, col).into();
        }
        output.set(row, col, T::from_f64(sum));
    }
}
