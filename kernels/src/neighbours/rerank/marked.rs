//! Reads a query's row of [the mask](super::super::mask), and deals its candidates out to the lanes of a warp.

use super::super::mask::WORD_BITS;
use super::super::rows::{Rows, Stored};
use super::super::warp_sums::prefetch_row;
use super::candidates::{Batch, nth_set_bit};
use core::ops::Range;
use simt::warp::{self, WARP_SIZE};
use simt::{Global, misc::opaque};

const LANES: u32 = WARP_SIZE as u32;

/// A warp's cursor in one row of the mask. The summary's set bits give the words to load, and those words' set bits give
/// the candidates.
pub struct Marked {
    mask: Global<u32>,
    summary: Global<u32>,
    query: usize,
    indices: Range<u32>,
    /// The next word of the summary that lane 0 will load.
    next_in_summary: u32,
    words: SetBits,
    candidates: SetBits,
}

impl Marked {
    /// Starts to read one query's candidates among these indices.
    #[inline(always)]
    pub fn new(mask: Global<u32>, summary: Global<u32>, query: usize, indices: Range<usize>) -> Self {
        prefetch_row(summary.window((query, 0), (1, summary.cols())));
        let next_in_summary = (indices.start / WORD_BITS.pow(2)) as u32;
        let indices = indices.start as u32..indices.end as u32;
        Self { mask, summary, query, indices, next_in_summary, words: SetBits::NONE, candidates: SetBits::NONE }
    }

    /// Collects the next candidates, if any are left. All lanes of the warp must call this together.
    #[inline(always)]
    pub fn next_batch<T: Stored>(&mut self, base: Rows<T>) -> Option<Batch> {
        let mut dealt = Dealt::NONE;
        while !self.candidates.deal(&mut dealt) {
            let words = self.next_words();
            if words.count == 0 {
                break;
            }
            let first = words.number * u32::BITS;
            let bits_from = |index: u32| u32::MAX.checked_shl(index.saturating_sub(first)).unwrap_or(0);
            let bits =
                if warp::lane_id() < words.count { self.mask.get(self.query(), words.number as usize) } else { 0 };
            self.candidates = SetBits::of(first, bits & bits_from(self.indices.start) & !bits_from(self.indices.end));
        }
        let Dealt { count, number: index } = dealt;
        (count > 0).then(|| Batch { count, index, row: base.row(index as usize) as u32 })
    }

    /// Before Hopper, the re-ranking has no registers to keep the addresses of the query's rows. So there, each load works
    /// its address out again.
    #[inline(always)]
    fn query(&self) -> usize {
        if cfg!(target_feature = "sm_90") { self.query } else { opaque(self.query as u32) as usize }
    }

    /// The numbers of the next words of the mask that hold a candidate.
    #[inline(always)]
    fn next_words(&mut self) -> Dealt {
        let mut dealt = Dealt::NONE;
        while !self.words.deal(&mut dealt) && self.next_in_summary * u32::BITS.pow(2) < self.indices.end {
            let own = self.next_in_summary + warp::lane_id();
            self.words = SetBits::of(own * u32::BITS, self.summary.get_or_zero(self.query(), own as usize));
            self.next_in_summary += LANES;
        }
        dealt
    }
}

/// Up to 32 numbers. Each of the first `count` lanes holds one.
#[derive(Clone, Copy)]
struct Dealt {
    count: u32,
    number: u32,
}

impl Dealt {
    const NONE: Self = Self { count: 0, number: 0 };
}

/// The set bits of 32 words, of which each lane holds one. A *prefix sum* of their counts lets every lane find a set bit
/// of its own at once, whether the bits are crowded into one word or spread over all.
#[derive(Clone, Copy)]
struct SetBits {
    /// The number that the lowest bit of this lane's word stands for.
    first: u32,
    bits: u32,
    /// The set bits of this lane and of the lanes below it, less all those that have been dealt out.
    end: i32,
}

impl SetBits {
    const NONE: Self = Self { first: 0, bits: 0, end: 0 };

    #[inline(always)]
    fn of(first: u32, bits: u32) -> Self {
        let (lane, mut end) = (warp::lane_id(), bits.count_ones() as i32);
        if warp::warp_ballot(bits != 0) != 0 {
            for level in 0..LANES.ilog2() {
                let below = warp::warp_shuffle(end, lane.saturating_sub(1 << level));
                end += if lane >= 1 << level { below } else { 0 };
            }
        }
        Self { first, bits, end }
    }

    /// Gives the next set bits to the lanes that have no number yet. Returns whether all lanes then have one.
    #[inline(always)]
    fn deal(&mut self, dealt: &mut Dealt) -> bool {
        let count = (warp::warp_shuffle(self.end, LANES - 1) as u32).min(LANES - dealt.count);
        if count > 0 {
            // A binary search finds the first lane whose bits end after the one that this lane wants.
            let (wanted, mut holder) = (warp::lane_id() as i32 - dealt.count as i32, 0);
            for level in 1..=LANES.ilog2() {
                let further = holder + (LANES >> level);
                holder = if warp::warp_shuffle(self.end, further - 1) <= wanted { further } else { holder };
            }
            let (first, bits) = (warp::warp_shuffle(self.first, holder), warp::warp_shuffle(self.bits, holder));
            let start = warp::warp_shuffle(self.end, holder) - bits.count_ones() as i32;
            if (0..count as i32).contains(&wanted) {
                dealt.number = first + nth_set_bit(bits, (wanted - start) as u32);
            }
            (dealt.count, self.end) = (dealt.count + count, self.end - count as i32);
        }
        dealt.count == LANES
    }
}
