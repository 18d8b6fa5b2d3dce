//! The statistics of each column of a matrix, all in one pass.
//!
//! [`summarise`] gives each thread a part of one column, [`merge`] joins the parts, and [`finish`] reads a statistic off
//! the result. Unlike the ladder of sums, this uses no atomics: the order is fixed, and so is every bit.

pub mod dot;
pub mod finish;
pub mod merge;
pub mod summarise;

mod summary;

pub use summary::WORDS;
