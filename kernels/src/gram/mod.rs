//! What turns the product's kernels into a Gram matrix, `aᵀa`, over any number of rows.

pub mod accumulate;
pub mod recentre;
pub mod upper;
