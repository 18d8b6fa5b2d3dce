//! The filter without tensor cores. In each step, a thread block widens one packed line of each row to f32 in shared
//! memory. Each thread then multiplies a register tile of 8 queries by 8 base rows.

use super::super::{bound::QueryTerms, mask::MaskWriter};
use super::{Contest, Epilogue, HALVES_PER_WORD, Mask, STRIP, Strip, widen_halves};
use crate::gemm::block_tile::block_corner;
use core::array::from_fn;
use simt::partition::THREADS;
use simt::tensor::{LINE_BYTES, LINE_ELEMENTS, LINE_WORDS, word_column};
use simt::{Float, Global, GlobalMut, Shared, kernel, thread};

const EDGE: usize = 128;

/// The edge of a thread's register tile. Each row of that tile is a strip.
const THREAD_EDGE: usize = STRIP;

/// The f16 numbers in one packed line.
const STEP_K: usize = LINE_BYTES / size_of::<u16>();

/// Fills the mask, as [the module above](super) describes.
#[kernel(block = THREADS, tile = (EDGE, EDGE), types = [Mask, Contest])]
#[allow(clippy::too_many_arguments)]
pub fn filter_plain<E: Epilogue>(
    queries: Global<u64>,
    base: Global<u64>,
    query_terms: Global<f32>,
    base_terms: Global<f32>,
    mask: GlobalMut<u8>,
    summary: GlobalMut<u32>,
    query_tile: Shared<f32, STEP_K, EDGE>,
    base_tile: Shared<f32, STEP_K, EDGE>,
) {
    let (top, left) = block_corner((mask.rows(), base.cols() / LINE_ELEMENTS), (EDGE, EDGE));
    let tid = thread::thread_idx_x() as usize;
    let (thread_top, thread_left) =
        (tid / (EDGE / THREAD_EDGE) * THREAD_EDGE, tid % (EDGE / THREAD_EDGE) * THREAD_EDGE);

    let mut products = [[0.0; THREAD_EDGE]; THREAD_EDGE];
    for line in 0..base.rows() {
        widen_lines(queries, line, top, query_tile);
        widen_lines(base, line, left, base_tile);
        thread::sync_threads(); // Both tiles are full.
        for k in 0..STEP_K {
            let (of_queries, of_base) = (load_strip(query_tile, k, thread_top), load_strip(base_tile, k, thread_left));
            for i in 0..THREAD_EDGE {
                products[i] = from_fn(|j| of_queries[i].fma(of_base[j], products[i][j]));
            }
        }
        thread::sync_threads(); // No thread still reads the tiles.
    }

    let strip = Strip::load(base_terms, left + thread_left);
    for i in 0..THREAD_EDGE {
        let query = top + thread_top + i;
        strip.store::<E>(MaskWriter { bytes: mask, summary }, query, QueryTerms::load(query_terms, query), |j| {
            products[i][j]
        });
    }
}

/// Widens one line of each packed row, starting at the position `first`, into a column of `tile`.
#[inline(always)]
fn widen_lines(packed: Global<u64>, line: usize, first: usize, tile: Shared<f32, STEP_K, EDGE>) {
    for pass in 0..EDGE * LINE_WORDS / THREADS {
        let index = pass * THREADS + thread::thread_idx_x() as usize;
        let (word, position) = (index / EDGE, index % EDGE);
        let numbers = widen_halves(packed.get_adjacent_or_zero(line, word_column(first + position, word)));
        for i in 0..HALVES_PER_WORD {
            tile.set(word * HALVES_PER_WORD + i, position, numbers[i]);
        }
    }
}

/// Loads a thread's part of row `k` of a tile, with two vectorized loads.
#[inline(always)]
fn load_strip(tile: Shared<f32, STEP_K, EDGE>, k: usize, first: usize) -> [f32; THREAD_EDGE] {
    let halves = [tile.get_adjacent::<{ THREAD_EDGE / 2 }>(k, first), tile.get_adjacent(k, first + THREAD_EDGE / 2)];
    from_fn(|i| halves[i / (THREAD_EDGE / 2)][i % (THREAD_EDGE / 2)])
}
