//! Centres a matrix in one pass, with no cancellation.
//!
//! Each panel is centred on its own means. What that leaves out, when `m` earlier rows are joined by `n` new ones, is
//! `m·n / (m + n) · δδᵀ`, where `δ` is the distance between their means. That is the product of one more row with itself.

use crate::numbers::{Numbers, NumbersMut};
use simt::walk::THREADS;
use simt::{Global, GlobalMut, kernel, misc, thread};

/// Writes that row, divided by `scale` if there is one, and moves the row `means` on to include the panel.
#[kernel(block = THREADS, tile = (1, THREADS))]
#[allow(clippy::too_many_arguments)]
pub fn recentre(
    panel_means: Global<f64>,
    means: GlobalMut<f64>,
    scale: Global<u8>,
    scale_format: u64,
    extra_row: GlobalMut<u8>,
    row_format: u64,
    earlier_rows: u64,
    new_rows: u64,
) {
    let (col, scale, extra_row) =
        (thread::index_1d(), Numbers::new(scale, scale_format), NumbersMut::new(extra_row, row_format));
    if col < means.cols() {
        let (m, n, panel_mean) = (earlier_rows as f64, new_rows as f64, panel_means.get(0, col));
        let mean = if earlier_rows == 0 { panel_mean } else { means.get(0, col) };
        let distance = panel_mean - mean;
        means.set(0, col, mean + distance * (n / (m + n)));

        let scaled = if scale.is_given() { distance / scale.value(0, col) } else { distance };
        extra_row.set_bits(0, col, extra_row.format.rounded(misc::sqrt(m * n / (m + n)) * scaled));
    }
}
