//! The one pass over the data.

use super::summary::Summary;
use crate::numbers::Numbers;
use crate::walk::THREADS;
use simt::{Global, GlobalMut, kernel, thread};

/// Cuts each column into parts, and gives each part a thread and a row of `summaries`: first every column's first part,
/// then their second, and so on. There are no more parts than a column has cells.
#[kernel(block = THREADS, tile = (THREADS, 1))]
pub fn summarise(input: Global<u8>, format: u64, summaries: GlobalMut<u64>) {
    let (input, own) = (Numbers::new(input, format), thread::index_1d());
    if own >= summaries.rows() {
        return;
    }
    let (rows, cols) = input.shape();
    let parts = summaries.rows() / cols;

    // The parts interleave, and are dealt out so that adjacent threads read adjacent cells, however those are stored.
    let (part, col) = if input.format.is_turned() { (own % parts, own / parts) } else { (own / cols, own % cols) };
    let count = (rows - part).div_ceil(parts) as u32;
    Summary::of(input.format, count, |i| input.bits(part + i as usize * parts, col))
        .store(summaries, part * cols + col);
}
