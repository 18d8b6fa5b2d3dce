//! The filter: a GEMM of directions, whose epilogue keeps one bit of each product.
//!
//! Each kernel takes the packed queries, the packed base rows, the [terms](super::bound) of both, and
//! [the mask](super::mask) with its summary. The base's terms come as one long row. For k = 1, the mask's row holds each
//! group's [contenders](contest) instead, and the summary is empty.
//!
//! | Kernel | Generation | [Span](index_at) |
//! |---|---|---|
//! | [`wgmma`] | Hopper | 256 |
//! | [`short_rows`] | Hopper | 128 |
//! | [`mma`] | Ampere and later | 32 |
//! | [`plain`] | Turing | 8 |
//!
//! For a few queries, [`direct`] does without the packed base.

pub mod contest;
pub mod direct;
pub mod mma;
pub mod plain;
pub mod short_rows;
pub mod wgmma;

use super::bound::{QueryTerms, RowTerms, TERMS_PER_ROW};
use super::mask::{MaskWriter, WORD_BITS};
use contest::Contenders;
use core::array::from_fn;
use simt::tensor::Accumulator;
use simt::{Global, GlobalMut, Word, misc::f16_to_f32, warp};

/// What a filter stores for each query.
pub trait Epilogue {
    /// Whether it stores contenders.
    const IS_CONTEST: bool;
}

/// The epilogue that stores a bit for each pair.
pub struct Mask;

/// The epilogue that stores [contenders](contest) for the nearest row.
pub struct Contest;

impl Epilogue for Mask {
    const IS_CONTEST: bool = false;
}

impl Epilogue for Contest {
    const IS_CONTEST: bool = true;
}

/// In [`mma`] and [`plain`], a lane holds a *strip* of this many adjacent base rows for each of its queries.
const STRIP: usize = u8::BITS as usize;

/// The base rows that the strips of a quad span together.
pub const QUAD_STRIPS: usize = QUAD * STRIP;

/// A *quad* is the four adjacent lanes that share one row of a tensor core's accumulators.
const QUAD: usize = 4;

/// One vectorized load of 16 bytes fetches the terms of two rows.
const TERMS_PER_LOAD: usize = 2 * TERMS_PER_ROW;

/// The span for which [`index_at`] leaves every row in its place.
pub const IN_ORDER: usize = 2 * QUAD;

/// The index of the base row that is packed at this position.
///
/// A tensor core deals its columns out to the lanes of a quad, two at a time. Packing deals the base rows out the
/// opposite way, within each *span* of positions. Each lane then holds adjacent rows, and makes its part of the mask
/// alone.
///
/// | Positions, in a span of 16 | 0 1 | 2 3 | 4 5 | 6 7 | 8 9 | 10 11 | 12 13 | 14 15 |
/// |---|---|---|---|---|---|---|---|---|
/// | Lane | 0 | 1 | 2 | 3 | 0 | 1 | 2 | 3 |
/// | Rows | 0 1 | 4 5 | 8 9 | 12 13 | 2 3 | 6 7 | 10 11 | 14 15 |
#[inline(always)]
pub fn index_at(position: u32, span: u32) -> u32 {
    let (in_span, lanes) = (position % span, QUAD as u32);
    let (pair, in_pair) = (in_span / 2, position % 2);
    let (lane, round) = (pair % lanes, pair / lanes);
    position - in_span + lane * (span / lanes) + 2 * round + in_pair
}

/// Returns the mask's bits for one query and `N` adjacent base rows. `product` returns the accumulator for a base row.
#[inline(always)]
fn mask_bits<const N: usize>(query: QueryTerms, base: &[RowTerms; N], product: impl Fn(usize) -> f32) -> u32 {
    let mut ruled_out = u32::MAX;
    for from_last in 0..N {
        let j = N - 1 - from_last;
        // The test ends in a sign bit, so this is one funnel shift, with no comparison.
        ruled_out = ruled_out << 1 | query.rules_out(product(j), base[j]);
    }
    !ruled_out
}

/// One lane's strip of base rows. The lanes of a quad hold adjacent strips.
struct Strip {
    first: usize,
    terms: [RowTerms; STRIP],
}

impl Strip {
    #[inline(always)]
    fn load(base_terms: Global<f32>, first: usize) -> Self {
        Self { first, terms: load_in_pairs(|j| base_terms.get_adjacent_or_zero(0, TERMS_PER_ROW * (first + j))) }
    }

    /// Tests a query's products with the strip. A quad makes one word of the mask, or one group of contenders.
    #[inline(always)]
    fn store<E: Epilogue>(&self, mask: MaskWriter, query: usize, terms: QueryTerms, product: impl Fn(usize) -> f32) {
        if !E::IS_CONTEST {
            return store_strips(mask, query, self.first, mask_bits(terms, &self.terms, product));
        }
        let (lane, place) = (warp::lane_id(), self.first % QUAD_STRIPS);
        let of_quad = Contenders::among(terms, &self.terms, product, place).with_lane(lane ^ 1).with_lane(lane ^ 2);
        if place == 0 {
            store_contenders(mask.bytes, query, self.first / QUAD_STRIPS, of_quad);
        }
    }
}

/// Joins the `bits` of a quad's strips, and stores them as one word of the mask. This lane's strip starts at the index
/// `first`. The whole warp must come to this call.
#[inline(always)]
fn store_strips(mask: MaskWriter, query: usize, first: usize, bits: u32) {
    if warp::warp_ballot(bits != 0) != 0 {
        let own = bits << (first % WORD_BITS);
        let of_pair = own | warp::warp_shuffle(own, warp::lane_id() ^ 1);
        let of_quad = of_pair | warp::warp_shuffle(of_pair, warp::lane_id() ^ 2);
        if first.is_multiple_of(WORD_BITS) {
            mask.store(query, first / WORD_BITS, of_quad);
        }
    }
}

#[inline(always)]
fn store_contenders(mask: GlobalMut<u8>, query: usize, group: usize, contenders: Contenders) {
    mask.set_adjacent_if_inside(query, group * size_of::<Word>(), contenders.to_word().to_le_bytes());
}

/// Collects the terms of `N` rows. `load` returns the terms of one row and of the next, from one vectorized load.
#[inline(always)]
fn load_in_pairs<const N: usize>(load: impl Fn(usize) -> [f32; TERMS_PER_LOAD]) -> [RowTerms; N] {
    let mut terms = [[0.0; TERMS_PER_ROW]; N];
    for pair in 0..N / 2 {
        let [n, r, next_n, next_r] = load(2 * pair);
        (terms[2 * pair], terms[2 * pair + 1]) = ([n, r], [next_n, next_r]);
    }
    terms
}

/// An accumulator of f16 or of bytes, as the test takes it.
#[inline(always)]
fn as_product(accumulator: impl Accumulator) -> f32 {
    accumulator.into() as f32
}

/// The f16 numbers in one word of a packed line.
const HALVES_PER_WORD: usize = size_of::<Word>() / size_of::<u16>();

/// The numbers in one word of a packed line.
#[inline(always)]
fn widen_halves(bits: [u64; 2]) -> [f32; HALVES_PER_WORD] {
    const HALVES_PER_U64: usize = size_of::<u64>() / size_of::<u16>();
    from_fn(|i| f16_to_f32((bits[i / HALVES_PER_U64] >> (i % HALVES_PER_U64 * u16::BITS as usize)) as u16))
}
