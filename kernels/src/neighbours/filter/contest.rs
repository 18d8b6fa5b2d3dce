//! The epilogue for k = 1, which needs no earlier range to give it a bound.
//!
//! The best score in a group of rows [rules out](super::super::bound) the rest of that group, all but a few near ties.
//! Each group stores those *contenders* together with its best score. The [re-ranking](super::super::rerank::best) then
//! drops whole groups in the same way, which usually leaves a single row.
//!
//! The scores that a group stores are bounds on the *true score* of a row, which is the u of the row's exact distance.

use super::super::bound::{QueryTerms, RowTerms};
use simt::{Word, warp};

/// The bits of an f32 that are dropped when it is stored as a bf16.
const DROPPED_BITS: u32 = 16;

/// The rows of a group of up to 64 that could be a query's nearest. They are stored as one [`Word`].
#[derive(Clone, Copy)]
pub struct Contenders {
    /// A bit for each row of the group.
    pub bits: u64,
    /// No row of the group has a higher true score than this.
    pub best_score: f32,
    /// A true score that the query's nearest row is sure to reach, in whichever group it is.
    pub sure_score: f32,
    /// No row of the group that has been ruled out has a higher true score than this.
    pub losing_score: f32,
}

impl Contenders {
    /// The contenders among `N` adjacent base rows, which start at this place in their group.
    #[inline(always)]
    pub(super) fn among<const N: usize>(
        query: QueryTerms,
        base: &[RowTerms; N],
        product: impl Fn(usize) -> f32,
        place: usize,
    ) -> Self {
        let (mut highest, mut longest) = (f32::NEG_INFINITY, 0f32);
        for j in 0..N {
            let [length, _] = base[j];
            (highest, longest) = (highest.max(query.score(product(j), base[j])), longest.max(length));
        }
        let (gain, sure_score) = (query.gain(longest), query.sure_score(highest, longest));
        let lowest_true_score = sure_score.max(query.lowest_score());
        let query = query.with_lowest_score(lowest_true_score + gain);

        let (mut ruled_out, mut narrowest_loss) = (u32::MAX, f32::NEG_INFINITY.to_bits().cast_signed());
        for j in (0..N).map(|from_last| N - 1 - from_last) {
            let margin = query.margin(product(j), base[j]).to_bits();
            ruled_out = ruled_out << 1 | margin >> (u32::BITS - 1);
            // As an i32, a negative float is the lower the nearer it is to 0, and a positive float is above them all.
            narrowest_loss = narrowest_loss.min(margin.cast_signed());
        }
        let losing_score = lowest_true_score + f32::from_bits(narrowest_loss.cast_unsigned());
        Self { bits: u64::from(!ruled_out) << place, best_score: highest - gain, sure_score, losing_score }
    }

    /// The contenders of two parts of a group together.
    #[inline(always)]
    pub(super) fn with(self, other: Self) -> Self {
        let sure_score = self.sure_score.max(other.sure_score);
        let (first, second) = (self.reaching(sure_score), other.reaching(sure_score));
        Self {
            bits: first.bits | second.bits,
            best_score: first.best_score.max(second.best_score),
            sure_score,
            losing_score: first.losing_score.max(second.losing_score),
        }
    }

    /// The contenders of this lane and of another lane together.
    #[inline(always)]
    pub(super) fn with_lane(self, lane: u32) -> Self {
        self.with(Self {
            bits: warp::warp_shuffle(self.bits, lane),
            best_score: warp::warp_shuffle(self.best_score, lane),
            sure_score: warp::warp_shuffle(self.sure_score, lane),
            losing_score: warp::warp_shuffle(self.losing_score, lane),
        })
    }

    /// Rules out the whole group if even its best row falls short of this score.
    #[inline(always)]
    pub fn reaching(self, score: f32) -> Self {
        if self.best_score >= score { self } else { Self { bits: 0, losing_score: self.best_score, ..self } }
    }

    /// The word has room for only one score in f32. The other two are stored as their distances below the best score, in
    /// bf16. Each distance is rounded in the direction that loosens its bound.
    #[inline(always)]
    pub(super) fn to_word(self) -> Word {
        let [to_sure, to_losing] = [self.sure_score, self.losing_score].map(|it| (self.best_score - it).to_bits());
        let (rounded_up, rounded_down) = (to_sure.div_ceil(1 << DROPPED_BITS), to_losing >> DROPPED_BITS);
        let distances = rounded_up << DROPPED_BITS | rounded_down;
        let scores = u64::from(self.best_score.to_bits()) | u64::from(distances) << u32::BITS;
        Word::from(self.bits) | Word::from(scores) << u64::BITS
    }

    /// Reads what the filter has stored for one group.
    #[inline(always)]
    pub fn from_word(word: Word) -> Self {
        let scores = (word >> u64::BITS) as u64;
        let (best_score, distances) = (f32::from_bits(scores as u32), (scores >> u32::BITS) as u32);
        let [to_sure, to_losing] = [distances >> DROPPED_BITS, distances].map(|it| f32::from_bits(it << DROPPED_BITS));
        // An infinite best score makes both differences NaN, which `max` and `min` replace with the loosest bounds.
        let (sure_score, losing_score) =
            ((best_score - to_sure).max(f32::NEG_INFINITY), (best_score - to_losing).min(best_score));
        Self { bits: word as u64, best_score, sure_score, losing_score }
    }
}
