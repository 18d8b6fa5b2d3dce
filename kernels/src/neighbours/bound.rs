//! The filter's test, and the proof that it drops no row that matters.
//!
//! Let x be a query and y a base row, both centred and scaled. Let m and n be their lengths, raised to a floor if they
//! are very short. The GEMM multiplies x/m by y/n, which are no longer than 1, and its result is c. Then
//! `x·y ≤ mn(c + ε)`, where ε is the [`product_error`]. Since `2mn ≤ m² + n²`,
//!
//! ```text
//! |x - y|² = |x|² + |y|² - 2 x·y  ≥  (|x|² - εm²) + (|y|² - εn²) - 2mnc
//! ```
//!
//! So y can be within the distance D of x only if its *score* `nc - vr` is at least u. The *terms* u and v depend only
//! on the query, and n and r only on the base row. That leaves the epilogue two multiply-adds for each pair. The other
//! metrics fit the same test:
//!
//! | Metric | u | v | n | r | Slack |
//! |---|---|---|---|---|---|
//! | L2 | (\|x\|² - εm² - D²) / 2m | 1 / 2m | n | \|y\|² - εn² | εm + εn² / m |
//! | cosine | 1 - D | 1 | 1 | -ε | 2ε |
//! | dot | D / m | 1 | n | -εn | not used |
//!
//! The same steps with `x·y ≥ mn(c - ε)` bound the distance from above. They show that the u of a row's own distance is
//! at least the row's score minus the *slack*. So a row with a high score rules out other rows before any distance is
//! known.
//!
//! Some filters do not divide a row by its length. Their product is then a multiple of c, and the terms make up for that
//! factor. Rows of bytes are multiplied in this way, exactly, so their ε is only [`OTHER_ROUNDINGS`].
//!
//! The terms are f32, and the test must not overflow. So a row that is longer than [`LONGEST`] is not filtered at all:
//! its terms pass every test. The terms of padding fail every test. So do those of a row that is not finite, since its
//! job will end in an error.

use super::{Metric, rows::Norm};
use crate::reduce::power_of_two;
use simt::partition::THREADS;
use simt::{Float, Global, GlobalMut, kernel, math::sqrt, thread};

/// The number of terms that each base row has.
pub const TERMS_PER_ROW: usize = 2;

/// The number of terms that each query has.
pub const TERMS_PER_QUERY: usize = 4;

/// A base row's `[n, r]`.
pub type RowTerms = [f32; TERMS_PER_ROW];

/// The longest scaled row that is filtered. Its inverse is the floor of m and n.
pub const LONGEST: f64 = power_of_two(30);

/// The floor of m and n under the cosine. Each row has its own scale there, so only a row of zeros is this short.
const COSINE_FLOOR: f64 = power_of_two(-500);

/// The limit of u. It outweighs the score of any filtered row, and still fits in an f32.
const LARGEST_U: f64 = power_of_two(96);

/// The share by which u is lowered. It is more than rounding to f32 can add to u.
const ROUNDING_OF_U: f64 = power_of_two(-20);

/// The part of ε that covers the roundings to f32, in packing and in the test, and those of the lengths and the exact
/// distances in f64.
pub const OTHER_ROUNDINGS: f64 = power_of_two(-19);

/// Returns ε: how far the GEMM's c can be from the true product of two rows of `cols` elements, each no longer than 1.
#[inline(always)]
pub fn product_error(cols: usize) -> f64 {
    // Rounding to f16 moves a number by 2^-11 of itself, or by 2^-25 if it is subnormal.
    let of_a_row = power_of_two(-11) + sqrt(cols as f64) * power_of_two(-25);
    // The tensor cores truncate each product, and each instruction's sum, to at least 23 bits below the largest term.
    // NVIDIA does not document that; Fasi and others (PeerJ CS 7:e330) and arXiv 2512.07004 measured it on each chip.
    let of_the_sum = (cols + 16) as f64 * power_of_two(-22);
    of_a_row * (2.0 + of_a_row) + of_the_sum + OTHER_ROUNDINGS
}

/// The scale that all rows take, which is 1 if its tile is empty.
#[inline(always)]
pub fn common_scale(scale: Global<f64>) -> f64 {
    if scale.contains(0, 0) { scale.get(0, 0) } else { 1.0 }
}

/// The factor by which a row of bytes enlarges its products, because it is not divided by its [`length`]. Only a row of
/// zeros is shorter than 1, and any factor suits that row.
#[inline(always)]
pub fn factor_of_bytes(length: Option<f64>) -> f64 {
    length.unwrap_or(1.0).max(1.0)
}

/// Returns m or n: the number that a row is divided by before it is rounded to f16. A row that is not filtered has
/// none.
#[inline(always)]
pub fn length(norm: Norm, metric: Metric) -> Option<f64> {
    let (floor, longest) = if metric == Metric::Cosine { (COSINE_FLOOR, f64::MAX) } else { (1.0 / LONGEST, LONGEST) };
    let length = sqrt(norm.squares);
    (length <= longest).then(|| length.max(floor))
}

/// The terms of a base row that has this norm and this [`length`], and whose products are `factor` times c. `error` is ε.
#[inline(always)]
pub fn row_terms(norm: Norm, length: Option<f64>, factor: f64, metric: Metric, error: f64) -> RowTerms {
    let (n, r) = match (length, metric) {
        (None, _) => (0.0, if norm.squares.is_nan() { f64::INFINITY } else { f64::NEG_INFINITY }),
        (Some(n), Metric::L2) => (n, norm.squares - error * n * n),
        (Some(_), Metric::Cosine) => (1.0, -error),
        (Some(n), Metric::Dot) => (n, -error * n),
    };
    [n as f32 / factor as f32, r as f32]
}

/// A query's terms.
#[derive(Clone, Copy)]
pub struct QueryTerms {
    u: f32,
    v: f32,
    /// The slack is `fixed_slack + slack_per_square · n²`.
    fixed_slack: f32,
    slack_per_square: f32,
}

impl QueryTerms {
    /// Reads the terms that [`query_terms`] has stored for this query.
    #[inline(always)]
    pub fn load(terms: Global<f32>, query: usize) -> Self {
        let [u, v, fixed_slack, slack_per_square] = terms.get_adjacent_or_zero(query, 0);
        Self { u, v, fixed_slack, slack_per_square }
    }

    /// Returns `nc - vr - u`, which is negative if the pair is ruled out.
    #[inline(always)]
    pub fn margin(self, product: f32, [n, r]: RowTerms) -> f32 {
        n.fma(product, (-self.v).fma(r, -self.u))
    }

    /// Tests one pair by the sign of its margin. Returns 1 if the pair is ruled out, and 0 if it is a candidate.
    #[inline(always)]
    pub fn rules_out(self, product: f32, row: RowTerms) -> u32 {
        self.margin(product, row).to_bits() >> (u32::BITS - 1)
    }

    /// The score of a base row. Nearer rows have higher scores.
    #[inline(always)]
    pub fn score(self, product: f32, [n, r]: RowTerms) -> f32 {
        n.fma(product, -self.v * r)
    }

    /// How much tighter both bounds are for base rows whose n is at most `longest`.
    ///
    /// The step `2mn ≤ m² + n²` puts εm/2 in the place of εn. That is wasteful where the base rows are much shorter than
    /// the query, as the centres of k-means often are. A little of the difference is left to cover the roundings.
    #[inline(always)]
    pub fn gain(self, longest: f32) -> f32 {
        const NEARLY_HALF: f32 = 0.5 - 1.0 / 512.0;
        let share = (-2.0 * self.v).fma(longest, NEARLY_HALF).max(0.0);
        if self.fixed_slack < f32::INFINITY { self.fixed_slack * share } else { 0.0 }
    }

    /// The least that the u of a row's own distance can be, if the row has this score and an n of at most `longest`.
    #[inline(always)]
    pub fn sure_score(self, score: f32, longest: f32) -> f32 {
        let slack = (self.slack_per_square * longest).fma(longest, self.fixed_slack) - self.gain(longest);
        // A row that is not filtered has an infinite score, which says nothing about its distance.
        if score < f32::INFINITY { score - slack } else { f32::NEG_INFINITY }
    }

    /// The same terms, for a test that passes the scores from `u` upwards.
    #[inline(always)]
    pub fn with_lowest_score(self, u: f32) -> Self {
        Self { u, ..self }
    }

    /// The lowest score that passes the test.
    #[inline(always)]
    pub fn lowest_score(self) -> f32 {
        self.u
    }
}

/// The distance D that has this `u`, under L2 or the cosine. It is 0 for a query that is not filtered.
#[inline(always)]
pub fn distance_at(u: f32, query: Norm, metric: Metric, error: f64) -> f64 {
    match (length(query, metric), metric) {
        (Some(m), Metric::L2) => sqrt((query.squares - error * m * m - 2.0 * m * f64::from(u)).max(0.0)) / query.scale,
        (Some(_), _) => (1.0 - f64::from(u)).max(0.0),
        (None, _) => 0.0,
    }
}

/// Fills `terms` with each query's [`QueryTerms`]. `error` is ε, and `as_bytes` says how the rows were packed.
///
/// The column `limits` keeps each query's distance D from launch to launch. If the column `to_beat` is empty, D starts as
/// `within`. Otherwise D tightens to the query's element of `to_beat`. A D that is NaN lets every row pass.
#[kernel(block = THREADS, tile = (THREADS, 1))]
#[allow(clippy::too_many_arguments)]
pub fn query_terms(
    norms: Global<f64>,
    metric: u64,
    error: f64,
    as_bytes: bool,
    to_beat: Global<f64>,
    within: f64,
    limits: GlobalMut<f64>,
    terms: GlobalMut<f32>,
) {
    let (query, metric) = (thread::index_1d(), Metric::from_scalar(metric));
    let distance = match to_beat.contains(query, 0) {
        true => metric.key(metric.key(to_beat.get(query, 0)).min(metric.key(limits.get(query, 0)))),
        false => within,
    };
    limits.set_if_inside(query, 0, distance);

    let norm = Norm::load(norms, query);
    let (scaled, never_tightens) = (distance * norm.scale, [f64::INFINITY, 0.0]);
    let (u, v, [fixed_slack, slack_per_square]) = match (length(norm, metric), metric) {
        _ if norm.squares.is_nan() => (LARGEST_U, 1.0, never_tightens),
        (Some(m), Metric::L2) => {
            ((norm.squares - error * m * m - scaled * scaled) / (2.0 * m), 0.5 / m, [error * m, error / m])
        }
        (Some(_), Metric::Cosine) => (1.0 - distance, 1.0, [2.0 * error, 0.0]),
        (Some(m), Metric::Dot) => (scaled * norm.scale / m, 1.0, never_tightens),
        (None, _) => (-LARGEST_U, 1.0, never_tightens),
    };
    let u = if u.is_nan() { -LARGEST_U } else { u.clamp(-LARGEST_U, LARGEST_U) };
    let factor = if as_bytes { factor_of_bytes(length(norm, metric)) } else { 1.0 };
    let (u, v) = ((u - u.abs() * ROUNDING_OF_U) * factor, v * factor);
    terms.set_adjacent_if_inside(query, 0, [u, v, fixed_slack, slack_per_square].map(|term| term as f32));
}
