//! Re-ranks the filter's candidates by their distances in f64. Each query has a warp, which takes 32 candidates at a
//! time.
//!
//! The kernels differ in what they keep. They share most of their parameters:
//!
//! | Parameter | What it holds |
//! |---|---|
//! | `queries`, `base` | the rows as they were given, in a [type](super::rows::Stored) that holds them exactly |
//! | `base_order` | the [order](super::rows) in which the filter has seen the base |
//! | `query_norms`, `base_norms` | the [norm](super::rows::Norm) of each row |
//! | `mask`, `summary` | the filter's [bit for each pair](super::mask) |
//! | `skip` | how many indices at the start of the base to ignore; the filter works in whole tiles, but a range need not |
//! | `first_row`, `first_query` | the row numbers at which `base` and `queries` start in their whole matrices |

pub mod best;
mod candidates;
mod distances;
pub mod link;
mod marked;
pub mod nearest;
pub mod within;

use super::Metric;
use simt::warp;

pub(super) use distances::UNDERFLOWED;

/// The candidates that are read together where there are many. They share the query's loads, and hide each other's
/// latency.
const GROUP: usize = 4;

/// A base row, with the [key](Metric::key) of its distance.
#[derive(Clone, Copy)]
struct Entry {
    key: f64,
    row: u64,
}

impl Entry {
    const EMPTY: Self = Self { key: f64::NAN, row: 0 };

    /// Entries are sorted by key, and a tie goes to the lower row. Empty entries come last.
    #[inline(always)]
    fn goes_before(self, other: Self) -> bool {
        let wins_a_tie = (self.key == other.key) & (self.row < other.row);
        (self.key < other.key) | wins_a_tie | (other.key.is_nan() & !self.key.is_nan())
    }

    /// Whether this row might go before the entry. No distance is below 0, so only a lower row can beat a duplicate.
    #[inline(always)]
    fn can_be_beaten_by(self, row: usize, metric: Metric) -> bool {
        self.key != 0.0 || metric == Metric::Dot || (row as u64) < self.row
    }

    /// The entry that another lane holds.
    #[inline(always)]
    fn of_lane(self, lane: u32) -> Self {
        Self { key: warp::warp_shuffle(self.key, lane), row: warp::warp_shuffle(self.row, lane) }
    }
}

/// A [`Metric`] as a type. Each metric has its own instances, since one kernel for all three would spill registers.
pub trait FixedMetric {
    /// The same metric, as a value.
    const METRIC: Metric;
}

macro_rules! fixed_metrics {
    ($($name:ident),*) => {$(
        #[doc = concat!("[`Metric::", stringify!($name), "`].")]
        pub struct $name;

        impl FixedMetric for $name {
            const METRIC: Metric = Metric::$name;
        }
    )*};
}
fixed_metrics!(L2, Cosine, Dot);
