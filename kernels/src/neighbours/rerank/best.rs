//! Keeps each query's one nearest row, out of the filter's [contenders](super::super::filter::contest).
//!
//! Most queries have a single contender that beats all others by more than the filter's error. So a warp takes several
//! queries, and works in two phases:
//!
//! 1. A few lanes for each query go through the query's contenders, and find its `Ranking`.
//! 2. The whole warp measures exact distances, for one query after another.
//!
//! k-means needs only the nearest row, and not its distance. It skips the second phase for every query with a clear winner.

use super::super::filter::contest::Contenders;
use super::super::rows::{Norm, Rows, Stored};
use super::super::warp_sums::prefetch_row;
use super::super::{Metric, bound};
use super::candidates::{Batch, Candidates};
use super::{Cosine, Entry, FixedMetric, L2, distances::Distances};
use core::array::from_fn;
use simt::warp::{self, WARP_SIZE};
use simt::{Global, GlobalMut, Word, kernel, thread};

/// A thread block holds its registers until its slowest warp ends, and the warps meet different numbers of near ties. So the
/// blocks are small.
const THREADS: usize = 2 * WARP_SIZE;

/// The words that a lane loads before it uses any, to hide their latency.
const WORDS_AT_ONCE: usize = 4;

/// Stands for the winner of a query that has no clear winner.
const NO_WINNER: u32 = u32::MAX;

/// Replaces each query's element of the columns `distances` and `rows`, if a contender is nearer. The launch has
/// `lanes_per_query` threads for each query, which is a power of two up to 32.
///
/// | Parameter | Meaning |
/// |---|---|
/// | `contenders` | Each word stands for a group of `rows_per_word` base rows. Without any words, each query's only contender is its element of `rows`. |
/// | `is_first` | The old distances are not read. |
/// | `may_estimate` | A query with a clear winner gets an upper bound in place of its distance. This needs `is_first`. |
/// | `lower_bounds` | If this column is not empty, it gets a lower bound on each query's distance from all the other base rows. |
/// | `error` | The filter's ε. |
///
/// [The module above](super) describes the other parameters. The queries may be narrower than the base, as the rows of
/// k-means are narrower than its centres.
#[kernel(
    block = THREADS,
    tile = (THREADS, 1),
    resident_blocks = 8,
    types = [(f32, f32, L2), (f32, f64, L2), (f64, f64, L2), (f32, f32, Cosine), (f32, f64, Cosine), (f64, f64, Cosine)],
)]
#[allow(clippy::too_many_arguments)]
pub fn rerank_best<Q: Stored, T: Stored, M: FixedMetric>(
    queries: Global<Q>,
    query_order: Global<u32>,
    query_norms: Global<f64>,
    base: Global<T>,
    base_order: Global<u32>,
    base_norms: Global<f64>,
    contenders: Global<Word>,
    rows_per_word: usize,
    lanes_per_query: usize,
    first_row: usize,
    is_first: bool,
    may_estimate: bool,
    error: f64,
    distances: GlobalMut<f64>,
    lower_bounds: GlobalMut<f64>,
    rows: GlobalMut<u64>,
) {
    let (queries, base) = (Rows { elements: queries, order: query_order }, Rows { elements: base, order: base_order });
    let (lanes, rows_per_word) = (lanes_per_query as u32, rows_per_word as u32);
    let query_of = |lane: u32| (thread::index_1d() as u32 - warp::lane_id() + lane) as usize >> lanes.trailing_zeros();
    let distance_at =
        |query: usize, score: f32| bound::distance_at(score, Norm::load(query_norms, query), M::METRIC, error);

    let own_query = query_of(warp::lane_id());
    let ranking = Ranking::of_query(contenders.window((own_query, 0), (1, usize::MAX)), rows_per_word, lanes);
    let (mut winner, mut is_open) =
        (ranking.winner(), warp::lane_id() & (lanes - 1) == 0 && own_query < queries.count());
    if is_open && contenders.cols() == 0 {
        winner = rows.get(queries.row(own_query), 0) as u32;
    } else if is_open {
        let place = queries.row(own_query);
        let lower_bound = if winner == NO_WINNER { 0.0 } else { distance_at(own_query, ranking.second_score) };
        lower_bounds.set_if_inside(place, 0, lower_bound);
        if may_estimate && winner != NO_WINNER {
            distances.set(place, 0, distance_at(own_query, ranking.sure_score));
            rows.set(place, 0, (first_row + base.row(winner as usize)) as u64);
            is_open = false;
        }
    }

    let mut open_lanes = warp::warp_ballot(is_open);
    let prefetch_first_of = |lanes: u32| {
        if lanes != 0 {
            prefetch_row(queries.at(query_of(lanes.trailing_zeros())));
        }
    };
    prefetch_first_of(open_lanes);
    while open_lanes != 0 {
        let lane = open_lanes.trailing_zeros();
        open_lanes &= open_lanes - 1;
        prefetch_first_of(open_lanes);

        let (query, winner) = (query_of(lane), warp::warp_shuffle(winner, lane));
        let (place, sure_score) = (queries.row(query), warp::warp_shuffle(ranking.sure_score, lane));
        let mut best =
            if is_first { Entry::EMPTY } else { Entry { key: distances.get(place, 0), row: rows.get(place, 0) } };
        let (own_row, all_rows) = ((queries.at(query), query_norms, query), (base.elements, base_norms));
        if winner != NO_WINNER {
            let batch = Batch { count: 1, index: winner, row: base.row(winner as usize) as u32 };
            best =
                nearest_of(best, batch, first_row, M::METRIC, Distances::<Q, T, 1>::new(M::METRIC, own_row, all_rows));
        } else {
            // Most near ties are between two rows.
            let exact = Distances::<Q, T, 2>::new(M::METRIC, own_row, all_rows);
            let group = |word: usize| Contenders::from_word(contenders.get_or_zero(query, word)).reaching(sure_score);
            let mut candidates = Candidates::new(|word| group(word).bits.into(), rows_per_word, 0..base.count());
            while let Some(batch) = candidates.next_batch(base) {
                best = nearest_of(best, batch, first_row, M::METRIC, exact);
            }
        }
        warp::sync_warp(); // Every lane has read the old elements.
        if warp::lane_id() == lane {
            distances.set(place, 0, best.key);
            rows.set(place, 0, best.row);
        }
    }
}

/// What the filter's scores say about a query's nearest row, among some groups of the base.
#[derive(Clone, Copy)]
struct Ranking {
    /// The index of a row in the group that has the best score.
    leader: u32,
    best_score: f32,
    /// A true score that the nearest row is sure to reach.
    sure_score: f32,
    /// No row other than the leader has a higher true score than this.
    second_score: f32,
}

impl Ranking {
    const EMPTY: Self = Self {
        leader: NO_WINNER,
        best_score: f32::NEG_INFINITY,
        sure_score: f32::NEG_INFINITY,
        second_score: f32::NEG_INFINITY,
    };

    /// Goes through the one row of `words`. That many adjacent `lanes` share the work, and all get the result.
    #[inline(always)]
    fn of_query(words: Global<Word>, rows_per_word: u32, lanes: u32) -> Self {
        let mut ranking = Self::EMPTY;
        for first in (warp::lane_id() & (lanes - 1)..words.cols() as u32).step_by(WORDS_AT_ONCE * lanes as usize) {
            let number = |i: usize| first + i as u32 * lanes;
            let loaded: [Word; WORDS_AT_ONCE] = from_fn(|i| words.get_or_zero(0, number(i) as usize));
            for i in 0..WORDS_AT_ONCE {
                ranking = ranking.with(Self::of_group(Contenders::from_word(loaded[i]), number(i) * rows_per_word));
            }
        }
        (0..lanes.trailing_zeros()).fold(ranking, |it, level| it.with(it.of_lane(warp::lane_id() ^ 1 << level)))
    }

    #[inline(always)]
    fn of_group(Contenders { bits, best_score, sure_score, losing_score }: Contenders, first_index: u32) -> Self {
        let second_score = if bits.is_power_of_two() { losing_score } else { best_score };
        let ranking = Self { leader: first_index + bits.trailing_zeros(), best_score, sure_score, second_score };
        if bits == 0 { Self::EMPTY } else { ranking }
    }

    #[inline(always)]
    fn with(self, other: Self) -> Self {
        let (ahead, behind) = if other.best_score > self.best_score { (other, self) } else { (self, other) };
        let second_score = ahead.second_score.max(behind.best_score);
        Self { sure_score: self.sure_score.max(other.sure_score), second_score, ..ahead }
    }

    #[inline(always)]
    fn of_lane(self, lane: u32) -> Self {
        Self {
            leader: warp::warp_shuffle(self.leader, lane),
            best_score: warp::warp_shuffle(self.best_score, lane),
            sure_score: warp::warp_shuffle(self.sure_score, lane),
            second_score: warp::warp_shuffle(self.second_score, lane),
        }
    }

    /// The leader's index if no other row can be as near, and else [`NO_WINNER`].
    #[inline(always)]
    fn winner(self) -> u32 {
        if self.second_score < self.sure_score { self.leader } else { NO_WINNER }
    }
}

/// The nearest of `best` and a batch of candidates. All lanes of the warp call this together.
#[inline(always)]
fn nearest_of<Q: Stored, T: Stored, const GROUP: usize>(
    best: Entry,
    batch: Batch,
    first_row: usize,
    metric: Metric,
    exact: Distances<Q, T, GROUP>,
) -> Entry {
    let row = first_row + batch.row as usize;
    if warp::warp_ballot(batch.lane_has_one() && best.can_be_beaten_by(row, metric)) == 0 {
        return best;
    }
    let entry = Entry { key: exact.to(batch), row: row as u64 };
    (0..batch.count).map(|lane| entry.of_lane(lane)).fold(best, |best, it| if it.goes_before(best) { it } else { best })
}
