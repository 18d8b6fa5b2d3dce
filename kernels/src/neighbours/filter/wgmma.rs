//! The filter on Hopper: [the `wgmma` GEMM](crate::gemm::wgmma), as a [sweep](simt::tensor::Sweep) along the base.
//!
//! Rows of a few hundred numbers make a main loop of only a few steps. A thread block that computed one tile would
//! spend a third of its life waiting for its first stage. So each thread block keeps its 128 queries for many tiles in
//! a row. The grid's x counts the tiles of queries, and its y counts the sweeps among which the base is divided.
//!
//! In a tile, each *quad* of four adjacent lanes holds the products of two queries with all 256 base rows. The base was
//! [dealt out](super::index_at) so that each lane's 64 base rows are adjacent. A lane thus makes whole words of the mask:
//!
//! ```text
//!   base rows      0..64     64..128   128..192   192..256
//!   query q      | lane 0  | lane 1  | lane 2   | lane 3   |     each box is two words of the mask
//!   query q + 8  | lane 0  | lane 1  | lane 2   | lane 3   |
//! ```
//!
//! A lane needs the terms of its 64 base rows, and has no registers left for them. So each warp keeps a copy of the
//! tile's terms in shared memory, in one row for each lane of a quad. No warp then has to wait for another.
//!
//! Two warpgroups that started together would reach their epilogues together, and leave the tensor cores idle. So the
//! second warpgroup runs its first epilogue twice, which lets one of them multiply while the other tests.

use super::super::bound::{QueryTerms, RowTerms, TERMS_PER_ROW};
use super::super::{mask::MaskWriter, warp_index};
use super::contest::Contenders;
use super::{Contest, Epilogue, Mask, QUAD, TERMS_PER_LOAD, as_product, load_in_pairs, mask_bits, store_contenders};
use crate::gemm::STEP_ROWS;
use crate::patterns::gemm::wgmma::{COLS, LAG, ROWS, STAGES, coordinates};
use core::array::from_fn;
use simt::partition::WARPS;
use simt::tensor::warpgroup::{self, Accumulators};
use simt::tensor::{Accumulator, F16, Input, LINE_ELEMENTS, S8, SharedPipeline, U8};
use simt::{Global, GlobalMut, Shared, kernel, misc::opaque, thread, warp};

/// The base rows over which a quad's accumulators are spread.
pub const SPAN: usize = COLS;

/// The base rows of a tile whose products one lane holds. They make two words of the mask, or one group of contenders.
pub const LANE_BASE_ROWS: usize = COLS / QUAD;

/// A lane's base rows pass through its registers in two halves.
const HALF: usize = LANE_BASE_ROWS / 2;

/// In a shorter sweep, holding one warpgroup back would cost more than it saves.
const SHORTEST_STAGGERED_SWEEP: usize = 3 * COLS;

/// This query lies outside every mask, so nothing is stored for it.
const NO_QUERY: usize = u32::MAX as usize;

pub(super) const LANE_QUERIES: usize = 2;
const LANE_PRODUCTS: usize = LANE_QUERIES * LANE_BASE_ROWS;

/// The numbers that the terms of one lane's base rows take. A warp loads that many with one instruction.
const LANE_TERMS: usize = TERMS_PER_ROW * LANE_BASE_ROWS;

/// The four lanes of a quad read their rows of terms at the same time. The padding puts those reads in different banks.
const TERMS_PITCH: usize = LANE_TERMS + TERMS_PER_LOAD;

/// The copies of one tile's base terms. Each warp has [`QUAD`] rows.
const TERM_ROWS: usize = WARPS * QUAD;

/// Fills the mask, as [the module above](super) describes.
#[kernel(
    block = 2 * warpgroup::THREADS,
    tile = (ROWS, 1),
    arch = Sm90a,
    types = [(Mask, F16), (Contest, F16), (Mask, U8), (Mask, S8)],
)]
#[allow(clippy::too_many_arguments)]
pub fn filter_wgmma<E: Epilogue, I: Input>(
    queries: Global<u64>,
    base: Global<u64>,
    query_terms: Global<f32>,
    base_terms: Global<f32>,
    mask: GlobalMut<u8>,
    summary: GlobalMut<u32>,
    pipeline: SharedPipeline<ROWS, COLS, STEP_ROWS, STAGES>,
    shared_terms: Shared<f32, TERM_ROWS, TERMS_PITCH>,
) {
    let tiles = (base.cols() / LINE_ELEMENTS / COLS) as u32;
    let sweep_length = tiles.div_ceil(thread::grid_dim_y()) as usize * COLS;
    let (top, left) = (thread::block_idx_x() as usize * ROWS, thread::block_idx_y() as usize * sweep_length);
    let queries = queries.window((0, top * LINE_ELEMENTS), (queries.rows(), ROWS * LINE_ELEMENTS));
    let base = base.window((0, left * LINE_ELEMENTS), (base.rows(), sweep_length * LINE_ELEMENTS));
    let mut sweep = pipeline.sweep_to_warpgroups(queries, base);

    let (lane, warpgroup_top) = (warp::lane_id() as usize, warpgroup::index() * warpgroup::ROWS);
    let lane_queries: [usize; LANE_QUERIES] = from_fn(|query| {
        let (row_in_tile, _) = coordinates(accumulator_index(query, 0));
        top + row_in_tile
    });
    let query_terms = lane_queries.map(|query| QueryTerms::load(query_terms, query));
    let (warp_terms, lane_in_quad) = (shared_terms.shifted(warp_index() * QUAD, 0), lane % QUAD);
    let mut accumulators = Accumulators::<LANE_PRODUCTS, I::Accumulator>::zero();

    for tile_left in (left..left + base.cols() / LINE_ELEMENTS).step_by(COLS) {
        // The warp starts to load the tile's terms. They arrive while the main loop runs.
        let terms_col = TERMS_PER_LOAD * lane;
        let loaded: [[f32; TERMS_PER_LOAD]; QUAD] =
            from_fn(|row| base_terms.get_adjacent_or_zero(0, TERMS_PER_ROW * tile_left + row * LANE_TERMS + terms_col));

        sweep.next_tile::<LAG>(|stage, step| {
            let lines = from_fn(|row| (stage.a(row).skip(warpgroup_top), stage.b(row)));
            // The first step of a tile overwrites the products of the tile before.
            accumulators.add_or_set::<I, STEP_ROWS>(lines, step > 0);
        });

        for row in 0..QUAD {
            warp_terms.set_adjacent(row, terms_col, loaded[row]);
        }
        warp::sync_warp(); // The warp's copy of the terms is complete.

        let is_held_back = tile_left == left && warpgroup::index() == 1 && sweep_length >= SHORTEST_STAGGERED_SWEEP;
        for repeat in 0..1 + u32::from(is_held_back) {
            let base_terms = warp_terms.shifted(lane_in_quad, 0);
            let share = LaneShare { products: accumulators.wait(), query_terms, base_terms };
            // Each word of the mask may be stored only once. `opaque` keeps the compiler from copying the test.
            let queries = if E::IS_CONTEST || opaque(repeat) == 0 { lane_queries } else { [NO_QUERY; LANE_QUERIES] };
            share.store::<E>(MaskWriter { bytes: mask, summary }, queries, tile_left / LANE_BASE_ROWS + lane_in_quad);
            warp::sync_warp(); // No lane still reads the terms, so the next tile may replace them.
        }
    }
}

/// Which of a lane's accumulators holds the product of one of its queries and one of its base rows.
///
/// The accumulators come in fours: two base rows for the first query, and then the same two for the second query.
#[inline(always)]
pub(super) fn accumulator_index(query: usize, base_row: usize) -> usize {
    (base_row / 2 * LANE_QUERIES + query) * 2 + base_row % 2
}

/// What one lane tests of a tile. A method that takes `first` tests the half of the lane's base rows that starts there.
struct LaneShare<T> {
    products: [T; LANE_PRODUCTS],
    query_terms: [QueryTerms; LANE_QUERIES],
    /// The terms of the lane's base rows are the first row of this tile.
    base_terms: Shared<f32, TERM_ROWS, TERMS_PITCH>,
}

impl<T: Accumulator> LaneShare<T> {
    /// Tests all the products, and stores this `group` of base rows in the mask's row of each of the lane's `queries`.
    #[inline(always)]
    fn store<E: Epilogue>(&self, mask: MaskWriter, queries: [usize; LANE_QUERIES], group: usize) {
        if E::IS_CONTEST {
            let [lower, upper] = [self.contenders(0), self.contenders(HALF)];
            for query in 0..LANE_QUERIES {
                store_contenders(mask.bytes, queries[query], group, lower[query].with(upper[query]));
            }
        } else {
            let [lower, upper] = [self.mask_bits(0), self.mask_bits(HALF)];
            for query in 0..LANE_QUERIES {
                mask.store(queries[query], 2 * group, lower[query]);
                mask.store(queries[query], 2 * group + 1, upper[query]);
            }
        }
    }

    #[inline(always)]
    fn mask_bits(&self, first: usize) -> [u32; LANE_QUERIES] {
        let (terms, mut bits) = (self.load_terms(first), [0; LANE_QUERIES]);
        for query in 0..LANE_QUERIES {
            bits[query] = mask_bits(self.query_terms[query], &terms, |row| self.product(query, first + row));
        }
        bits
    }

    #[inline(always)]
    fn contenders(&self, first: usize) -> [Contenders; LANE_QUERIES] {
        let terms = self.load_terms(first);
        [
            Contenders::among(self.query_terms[0], &terms, |row| self.product(0, first + row), first),
            Contenders::among(self.query_terms[1], &terms, |row| self.product(1, first + row), first),
        ]
    }

    #[inline(always)]
    fn load_terms(&self, first: usize) -> [RowTerms; HALF] {
        load_in_pairs(|row| self.base_terms.get_adjacent(0, TERMS_PER_ROW * (first + row)))
    }

    #[inline(always)]
    fn product(&self, query: usize, base_row: usize) -> f32 {
        as_product(self.products[accumulator_index(query, base_row)])
    }
}
