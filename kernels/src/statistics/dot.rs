//! A vector times a matrix. Each cell is used once, so there is nothing to gain from packing it or from shared tiles.

use super::{summarise::own_part, summary::Summary};
use crate::numbers::Numbers;
use simt::{Global, GlobalMut, kernel, thread, walk::THREADS};

/// As [`summarise`](super::summarise), but keeps only the sum, and of each cell times its row's weight.
#[kernel(block = THREADS, tile = (THREADS, 1))]
pub fn dot(input: Global<u8>, format: u64, weights: Global<u8>, weights_format: u64, summaries: GlobalMut<u64>) {
    let (input, weights) = (Numbers::new(input, format), Numbers::new(weights, weights_format));
    if thread::index_1d() < summaries.rows() {
        let part = own_part(input, summaries.rows());
        let term = |i| input.value(part.row(i), part.col) * weights.value(part.row(i), 0);
        Summary::of_sum(part.count, (0..part.count).map(term).sum()).store(summaries, part.number);
    }
}
