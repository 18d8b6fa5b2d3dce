//! The filter on Hopper for many queries and short rows, in which the base rows stay and the queries pass by.
//!
//! With short rows, [the other kernel](super::wgmma) spends more time on fetching than on multiplying. For each tile it
//! loads both panels from L2, and the terms of all its base rows from shared memory. Here a thread block keeps 256 base
//! rows in shared memory, and each lane keeps the terms of its own base rows in registers. The grid's x counts the tiles
//! of the base, and its y counts the sweeps among which the queries are divided.
//!
//! Each warpgroup takes 128 of the base rows, which were [dealt out](super::index_at) so that each lane of a quad holds 32
//! adjacent rows. A lane thus makes one word of the mask for each of its four queries:
//!
//! ```text
//!                    warpgroup 0                         warpgroup 1
//!   base rows        0..32    32..64   64..96   96..128  128..256
//!   query q        | lane 0 | lane 1 | lane 2 | lane 3 | ...          upper accumulators
//!   query q + 8    | lane 0 | lane 1 | lane 2 | lane 3 | ...
//!   query q + 64   | lane 0 | lane 1 | lane 2 | lane 3 | ...          lower accumulators
//!   query q + 72   | lane 0 | lane 1 | lane 2 | lane 3 | ...
//! ```
//!
//! A warpgroup tests its upper accumulators while the tensor cores still work on its lower ones.

use super::super::bound::{QueryTerms, RowTerms, TERMS_PER_ROW};
use super::super::mask::{MaskWriter, WORD_BITS};
use super::wgmma::{LANE_QUERIES, accumulator_index};
use super::{QUAD, as_product, load_in_pairs, mask_bits};
use crate::gemm::STEP_ROWS;
use crate::patterns::gemm::wgmma::{COLS, LAG, ROWS, STAGES};
use core::array::from_fn;
use simt::tensor::warpgroup::{self, StackedAccumulators};
use simt::tensor::{Accumulator, F16, Input, LINE_ELEMENTS, S8, SharedPanel, SharedPipeline, U8};
use simt::{Global, GlobalMut, kernel, thread, warp};

/// The base rows over which a quad's accumulators are spread. They are one warpgroup's.
pub const SPAN: usize = QUAD * WORD_BITS;

/// The most lines that a packed row may have. They hold 256 numbers of f16, or 512 bytes.
pub const MOST_LINES: usize = 8;

const LANE_PRODUCTS: usize = LANE_QUERIES * WORD_BITS;

/// Fills the mask, as [the module above](super) describes.
#[kernel(block = 2 * warpgroup::THREADS, tile = (1, COLS), arch = Sm90a, types = [F16, U8, S8])]
#[allow(clippy::too_many_arguments)]
pub fn filter_short_rows<I: Input>(
    queries: Global<u64>,
    base: Global<u64>,
    query_terms: Global<f32>,
    base_terms: Global<f32>,
    mask: GlobalMut<u8>,
    summary: GlobalMut<u32>,
    base_tile: SharedPanel<COLS, MOST_LINES>,
    pipeline: SharedPipeline<0, ROWS, STEP_ROWS, STAGES>,
) {
    let tiles = (queries.cols() / LINE_ELEMENTS / ROWS) as u32;
    let sweep_length = tiles.div_ceil(thread::grid_dim_y()) as usize * ROWS;
    let (top, left) = (thread::block_idx_y() as usize * sweep_length, thread::block_idx_x() as usize * COLS);
    let queries = queries.window((0, top * LINE_ELEMENTS), (queries.rows(), sweep_length * LINE_ELEMENTS));
    let mut sweep = pipeline.sweep_to_warpgroups(queries.window((0, 0), (queries.rows(), 0)), queries);

    let warpgroup_left = warpgroup::index() * SPAN;
    let lane_left = left + warpgroup_left + warp::lane_id() as usize % QUAD * WORD_BITS;
    let base_terms = load_in_pairs(|row| base_terms.get_adjacent_or_zero(0, TERMS_PER_ROW * (lane_left + row)));
    base_tile.load(base.window((0, left * LINE_ELEMENTS), (base.rows(), COLS * LINE_ELEMENTS)));

    let (lane_top, _) = warpgroup::coordinates(top, 0);
    let (mask, own_word) = (MaskWriter { bytes: mask, summary }, lane_left / WORD_BITS);
    let mut accumulators = StackedAccumulators::<LANE_PRODUCTS, I::Accumulator>::zero();
    let mut next_terms = load_terms(query_terms, lane_top);

    for first_query in (lane_top..top + queries.cols() / LINE_ELEMENTS).step_by(ROWS) {
        let [upper_terms, lower_terms] = next_terms;
        sweep.next_tile::<LAG>(|stage, step| {
            let of_base = |row: usize| base_tile.row(step as usize * STEP_ROWS + row).skip(warpgroup_left);
            accumulators.add_or_set::<I, STEP_ROWS>(from_fn(|row| (stage.b(row), of_base(row))), step > 0);
        });
        next_terms = load_terms(query_terms, first_query + ROWS);

        store(mask, (first_query, own_word), words(accumulators.wait_for_upper(), upper_terms, &base_terms));
        let first_lower = first_query + warpgroup::ROWS;
        store(mask, (first_lower, own_word), words(accumulators.wait_for_lower(), lower_terms, &base_terms));
    }
}

/// Stores the `words` of a lane's queries in one half of a tile.
///
/// Most lanes have no candidate, so one branch skips both stores. The branch also keeps the assembler from waiting for the
/// lower accumulators before the upper ones have been tested.
#[inline(always)]
fn store(mask: MaskWriter, (first_query, word): (usize, usize), words: [u32; LANE_QUERIES]) {
    if words[0] | words[1] != 0 {
        for query in 0..LANE_QUERIES {
            mask.store(first_query + offset_of(0, query), word, words[query]);
        }
    }
}

/// How far one of a lane's queries lies below its first. `half` is 0 for the upper accumulators, and 1 for the lower.
#[inline(always)]
fn offset_of(half: usize, query: usize) -> usize {
    half * warpgroup::ROWS + query * simt::mma::ROWS / LANE_QUERIES
}

/// Loads the terms of a lane's queries in one tile.
#[inline(always)]
fn load_terms(terms: Global<f32>, first_query: usize) -> [[QueryTerms; LANE_QUERIES]; 2] {
    let terms = terms.window((first_query, 0), (ROWS, terms.cols()));
    from_fn(|half| from_fn(|query| QueryTerms::load(terms, offset_of(half, query))))
}

/// Tests one half of a lane's products, and returns a word of the mask for each of their queries.
#[inline(always)]
fn words(
    products: [impl Accumulator; LANE_PRODUCTS],
    queries: [QueryTerms; LANE_QUERIES],
    base: &[RowTerms; WORD_BITS],
) -> [u32; LANE_QUERIES] {
    let mut words = [0; LANE_QUERIES];
    for query in 0..LANE_QUERIES {
        words[query] = mask_bits(queries[query], base, |row| as_product(products[accumulator_index(query, row)]));
    }
    words
}
