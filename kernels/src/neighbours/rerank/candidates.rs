//! Turns a query's row of the mask into batches of base rows.

use super::super::rows::{Rows, Stored};
use core::ops::Range;
use simt::Word;
use simt::warp::{self, WARP_SIZE};

/// Up to 32 candidates. Each of the first `count` lanes holds one.
#[derive(Clone, Copy)]
pub struct Batch {
    pub count: u32,
    /// The index of this lane's candidate.
    pub index: u32,
    /// The row of this lane's candidate.
    pub row: u32,
}

impl Batch {
    #[inline(always)]
    pub fn lane_has_one(self) -> bool {
        warp::lane_id() < self.count
    }
}

/// A warp's cursor in one row of the mask. The warp reads 32 adjacent words at a time, one for each lane.
pub struct Candidates<Load> {
    /// Returns the bits of the word that has this number.
    load_word: Load,
    rows_per_word: u32,
    indices: Range<u32>,
    /// The number of lane 0's word.
    first_word: u32,
    /// The bits of this lane's word that have not been handed out yet.
    bits: Word,
}

impl<Load: Fn(usize) -> Word> Candidates<Load> {
    /// Starts to read one query's candidates among these indices.
    #[inline(always)]
    pub fn new(load_word: Load, rows_per_word: u32, indices: Range<usize>) -> Self {
        let indices = indices.start as u32..indices.end as u32;
        let first_word = indices.start / rows_per_word;
        let mut candidates = Self { load_word, rows_per_word, indices, first_word, bits: 0 };
        candidates.load();
        candidates
    }

    /// Collects the next candidates, if any are left. All lanes of the warp must call this together.
    #[inline(always)]
    pub fn next_batch<T: Stored>(&mut self, base: Rows<T>) -> Option<Batch> {
        let (lane, mut count, mut index) = (warp::lane_id(), 0, 0);
        while count < WARP_SIZE as u32 && self.first_word * self.rows_per_word < self.indices.end {
            let holders = warp::warp_ballot(self.bits != 0);
            if holders == 0 {
                self.first_word += WARP_SIZE as u32;
                self.load();
                continue;
            }
            // Each lane that has a bit left offers its lowest bit, and the free lanes take the offers in order.
            let (offered, room) = (self.lane_first() + self.bits.trailing_zeros(), WARP_SIZE as u32 - count);
            let taken = warp::warp_shuffle(offered, nth_set_bit(holders, lane.saturating_sub(count)));
            if lane >= count {
                index = taken;
            }
            if count_below(holders, lane) < room {
                self.bits &= self.bits.wrapping_sub(1);
            }
            count += holders.count_ones().min(room);
        }
        (count > 0).then(|| Batch { count, index, row: base.row(index as usize) as u32 })
    }

    /// The index that the lowest bit of this lane's word stands for.
    #[inline(always)]
    fn lane_first(&self) -> u32 {
        (self.first_word + warp::lane_id()) * self.rows_per_word
    }

    /// Loads this lane's word, without the bits of indices that are outside the range.
    #[inline(always)]
    fn load(&mut self) {
        self.bits = (self.load_word)((self.first_word + warp::lane_id()) as usize);
        if self.bits != 0 {
            let lane_first = self.lane_first();
            let bits_from = |index: u32| Word::MAX.checked_shl(index.saturating_sub(lane_first)).unwrap_or(0);
            self.bits &= bits_from(self.indices.start) & !bits_from(self.indices.end);
        }
    }
}

/// The number of set bits below this place.
#[inline(always)]
pub fn count_below(bits: u32, place: u32) -> u32 {
    (bits & ((1 << place) - 1)).count_ones()
}

/// The place of the set bit that has `n` set bits below it, found by binary search.
#[inline(always)]
pub fn nth_set_bit(bits: u32, n: u32) -> u32 {
    let mut place = 0;
    for level in 1..=u32::BITS.ilog2() {
        let further = place + (u32::BITS >> level);
        if count_below(bits, further) <= n {
            place = further;
        }
    }
    place
}
