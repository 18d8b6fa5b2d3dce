//! Prepares rows that are stored as bytes for the filter, as [packing](super::pack) does for floats.
//!
//! Bytes need no centre, scale or rounding, and their squares add up exactly in integers. So a row is read only once.
//! Four lanes share a row, and each of them moves one word of every line.

use super::rows::{Norm, Rows, Stored};
use super::{Metric, bound, filter::index_at};
use crate::gemm::STEP_ROWS;
use core::array::from_fn;
use simt::partition::THREADS;
use simt::shared::WORD_BYTES;
use simt::tensor::{LINE_BYTES, LINE_WORDS, word_column};
use simt::{Global, GlobalMut, kernel, thread, warp};

/// Fills `norms`, `packed` and the base's `terms`. The parameters are those of [`pack_rows`](super::pack::pack_rows).
#[kernel(block = THREADS, tile = (THREADS / LINE_WORDS, 1), types = [u8, i8])]
pub fn pack_bytes<T: Stored + Into<i32>>(
    elements: Global<T>,
    order: Global<u32>,
    metric: u64,
    span: usize,
    norms: GlobalMut<f64>,
    terms: GlobalMut<f32>,
    packed: GlobalMut<T>,
) {
    let (position, word) = (thread::index_1d() / LINE_WORDS, thread::index_1d() % LINE_WORDS);
    let index = index_at(position as u32, span as u32) as usize;
    let row = Rows { elements, order }.at(index);

    let mut squares = 0;
    for first_line in (0..packed.rows()).step_by(STEP_ROWS) {
        let col = |line: usize| (first_line + line) * LINE_BYTES + word * WORD_BYTES;
        let words: [[T; WORD_BYTES]; STEP_ROWS] = match elements.is_whole_words() {
            true => from_fn(|line| row.get_adjacent_or_zero(0, col(line))),
            false => [load_one_by_one(row, col(0)), load_one_by_one(row, col(1))],
        };
        for line in 0..STEP_ROWS {
            packed.set_adjacent_if_inside(
                first_line + line,
                word_column(position, word) * size_of::<u64>(),
                words[line],
            );
            for byte in 0..WORD_BYTES {
                squares += Into::<i32>::into(words[line][byte]).pow(2);
            }
        }
    }
    for level in 0..LINE_WORDS.ilog2() {
        squares += warp::warp_shuffle(squares, warp::lane_id() ^ 1 << level);
    }

    if word == 0 {
        let (metric, is_padding) = (Metric::from_scalar(metric), row.rows() == 0);
        let norm = Norm { scale: 1.0, squares: if is_padding { f64::NAN } else { squares.into() } };
        let length = bound::length(norm, metric);
        let own_terms = bound::row_terms(norm, length, bound::factor_of_bytes(length), metric, bound::OTHER_ROUNDINGS);
        norms.set_adjacent_if_inside(index, 0, [norm.scale, norm.squares]);
        terms.set_adjacent_if_inside(index, 0, own_terms);
    }
}

/// Loads a word of a row that has any alignment, with zeros past its end.
#[inline(always)]
fn load_one_by_one<T: Stored>(row: Global<T>, col: usize) -> [T; WORD_BYTES] {
    let mut bytes = [T::ZERO; WORD_BYTES];
    for byte in 0..WORD_BYTES {
        bytes[byte] = row.get_or_zero(0, col + byte);
    }
    bytes
}
