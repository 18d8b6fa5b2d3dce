//! A pass is divided among devices into *pieces*, which are passes over parts of its matrices.
//!
//! | An operation cuts | With | And merges |
//! |---|---|---|
//! | the rows of its result | [`Shares::panels`] | nothing |
//! | its result in two dimensions | [`Shares::blocks`] | nothing |
//! | the rows of its input | [`Shares::rows`] | partial results in [`Scratch`], in the devices' order |
//!
//! The whole pass is planned first, and its check covers the final result. So a piece needs no check of its own, and may take
//! its shapes for granted.

mod scratch;
mod shares;
mod store;
mod sums;

pub use scratch::Scratch;
pub use shares::Shares;
pub use store::{store_bytes, store_rounded};
pub use sums::PartialSums;

use super::Pass;
use crate::{Result, Writable};
use std::sync::Arc;

/// A pass with its outputs, for one device.
#[derive(Clone)]
pub struct Piece<'a> {
    pub(crate) pass: Arc<dyn Pass<'a> + 'a>,
    pub(crate) outputs: Vec<Writable<'a>>,
    /// Where a product's K starts in the whole operation's.
    pub(crate) first_k: usize,
}

impl<'a> Piece<'a> {
    /// The piece in which `pass` writes these outputs.
    pub fn new(pass: impl Pass<'a> + 'a, outputs: impl IntoIterator<Item = Writable<'a>>) -> Self {
        Self { pass: Arc::new(pass), outputs: outputs.into_iter().collect(), first_k: 0 }
    }
}

/// What makes the outputs once every piece has run.
pub enum Merge<'a> {
    /// The pieces have written the outputs themselves.
    Nothing,
    /// A function that writes the outputs on the host.
    OnHost(Box<dyn Fn() -> Result<()> + Send + Sync + 'a>),
    /// One more job, on the first of the devices.
    OnDevice(Box<Piece<'a>>),
}

/// A pass that has been divided among devices.
pub struct Division<'a> {
    /// Each piece, with the index of its device. A device runs its own pieces in this order.
    pub(crate) pieces: Vec<(usize, Piece<'a>)>,
    pub(crate) merge: Merge<'a>,
    /// What is divided, in words.
    pub(crate) summary: &'static str,
    /// The partial results, to which views in the pieces and in the merge refer.
    pub(crate) _scratch: Vec<Scratch>,
}

impl<'a> Division<'a> {
    /// A division whose pieces write the outputs themselves. Each piece comes with the index of its device, and `summary` says
    /// in words what is divided.
    pub fn new(summary: &'static str, pieces: impl IntoIterator<Item = (usize, Piece<'a>)>) -> Self {
        Self { pieces: pieces.into_iter().collect(), merge: Merge::Nothing, summary, _scratch: Vec::new() }
    }

    /// The same division, with a merge of the partial results that its pieces leave in `scratch`.
    pub(crate) fn merged(self, merge: Merge<'a>, scratch: impl IntoIterator<Item = Scratch>) -> Self {
        Self { merge, _scratch: scratch.into_iter().collect(), ..self }
    }
}
