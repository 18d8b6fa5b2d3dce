//! The filter from Ampere on: [the `mma.sync` GEMM](crate::gemm::mma), with an epilogue in which each quad makes one
//! word of the mask for each of its queries.

use super::super::{bound::QueryTerms, mask::MaskWriter};
use super::{Contest, Epilogue, Mask, QUAD, STRIP, Strip, as_product};
use crate::gemm::STEP_ROWS;
use crate::gemm::block_tile::block_corner;
use crate::gemm::mma::{EDGE, FRAGMENTS, main_loop, warp_corner};
use simt::partition::THREADS;
use simt::tensor::{F16, Input, LINE_ELEMENTS, S8, SharedPipeline, U8, warp::COLS, warp::ROWS};
use simt::{Global, GlobalMut, kernel, warp};

/// The base rows over which a quad's accumulators are spread. This is the width of a warp's tile.
pub const SPAN: usize = FRAGMENTS * COLS;

const STAGES: usize = 3;

/// Fills the mask, as [the module above](super) describes.
#[kernel(
    block = THREADS,
    tile = (EDGE, EDGE),
    arch = Sm80,
    types = [(Mask, F16), (Contest, F16), (Mask, U8), (Mask, S8)],
)]
pub fn filter_mma<E: Epilogue, I: Input>(
    queries: Global<u64>,
    base: Global<u64>,
    query_terms: Global<f32>,
    base_terms: Global<f32>,
    mask: GlobalMut<u8>,
    summary: GlobalMut<u32>,
    pipeline: SharedPipeline<EDGE, EDGE, STEP_ROWS, STAGES>,
) {
    let (top, left) = block_corner((mask.rows(), base.cols() / LINE_ELEMENTS), (EDGE, EDGE));
    let tile = |panel: Global<u64>, first: usize| {
        panel.window((0, first * LINE_ELEMENTS), (panel.rows(), EDGE * LINE_ELEMENTS))
    };
    let products = main_loop::<I, STAGES>(tile(queries, top), tile(base, left), pipeline);

    let (lane, (warp_top, warp_left)) = (warp::lane_id() as usize, warp_corner::<FRAGMENTS>());
    let strip = Strip::load(base_terms, left + warp_left + lane % QUAD * STRIP);
    for i in 0..FRAGMENTS {
        // In each fragment, a lane holds two base rows of one query in the upper half, and of one in the lower half.
        for half in 0..2 {
            let query = top + warp_top + i * ROWS + half * ROWS / 2 + lane / QUAD;
            let product = |j: usize| as_product(products[i][j / 2][2 * half + j % 2]);
            strip.store::<E>(MaskWriter { bytes: mask, summary }, query, QueryTerms::load(query_terms, query), product);
        }
    }
}
