//! Exact nearest neighbours, close pairs and groups of duplicates.

mod collector;
mod comparison;
mod duplicates;
mod nearest;
mod pairs;
mod search;
pub(crate) mod searches;
pub(crate) mod verify;

pub use comparison::{NearestCentre, PackedRows, Winners};
pub use duplicates::{DuplicateGroups, Duplicates};
pub use nearest::{Nearest, Neighbours};
pub use pairs::{ClosePairs, Pairs};

use crate::{Error, ErrorKind, Input, Result, View};
use std::ops::Range;

/// How the distance between two rows is measured. Every distance is computed in f64.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[repr(u64)]
pub enum Metric {
    /// The Euclidean distance, not its square.
    #[default]
    L2 = kernels::neighbours::Metric::L2 as u64,
    /// 1 minus the cosine. A row of zeros is at distance 1 from every row.
    Cosine = kernels::neighbours::Metric::Cosine as u64,
    /// The dot product. A larger product is nearer. Only [`Nearest`] takes it.
    Dot = kernels::neighbours::Metric::Dot as u64,
}

impl Metric {
    pub(crate) const NAMED: &[(&str, Self)] = &[("l2", Self::L2), ("cosine", Self::Cosine), ("dot", Self::Dot)];

    /// The metrics for which smaller is nearer.
    pub(crate) const DISTANCES: &[(&str, Self)] = Self::NAMED.split_at(2).0;
}

const BASE: &str = "the base";
const QUERIES: &str = "the queries";

/// Checks that the rows of the base can be compared with the queries, or with each other if there are no queries.
/// Returns the stored elements of both.
fn checked<'a>(inputs: &'a [Input]) -> Result<(View<'a>, Option<View<'a>>)> {
    let (base, queries) = (inputs[0].marked_view()?, inputs.get(1).map(Input::marked_view).transpose()?);
    for (view, name) in [(Some(base), BASE), (queries, QUERIES)] {
        let Some(view) = view else { continue };
        let (kind, cause) = match view.shape() {
            _ if view.dtype().is_complex() => (ErrorKind::Input, "they hold complex numbers"),
            (_, 0) => (ErrorKind::Shape, "they have no columns"),
            _ => continue,
        };
        return Err(Error::new(kind, format!("cannot compare the rows of {}: {cause}", view.describe(name))));
    }
    let (rows_to_compare, (_, base_cols)) = (queries.unwrap_or(base), base.shape());
    let (_, query_cols) = rows_to_compare.shape();
    if query_cols == base_cols {
        return Ok((base, queries));
    }
    let (queries, base) = (rows_to_compare.describe(QUERIES), base.describe(BASE));
    let message = format!("cannot compare {queries} with {base}: {query_cols} columns against {base_cols}");
    Err(Error::new(ErrorKind::Shape, message).with_help("each row is one vector, and a single vector is one row"))
}

/// Checks that pairs of rows can be within this distance of each other.
fn check_within(within: f64, metric: Metric) -> Result<()> {
    if metric == Metric::Dot {
        let error = Error::new(ErrorKind::Input, "close rows are found by their distance, and the dot product is none");
        return Err(error.with_help("use l2 or cosine"));
    }
    if within.is_nan() || within < 0.0 {
        return Err(Error::new(ErrorKind::Input, format!("the distance must be 0 or more, not {within}")));
    }
    Ok(())
}

/// The `number`th piece of this length in a range.
fn nth_piece(range: &Range<usize>, length: usize, number: usize) -> Range<usize> {
    range.start + number * length..range.end.min(range.start + (number + 1) * length)
}

/// Cuts a range into pieces of this length. The last piece may be shorter.
fn pieces(range: Range<usize>, length: usize) -> impl Iterator<Item = Range<usize>> + Clone {
    range.clone().step_by(length).map(move |start| start..range.end.min(start.saturating_add(length)))
}
