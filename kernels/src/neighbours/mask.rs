//! The mask, which has a bit for each pair of a query and a base row. The bit is set if the pair is a candidate.
//!
//! Unlike a list of candidates, a mask cannot overflow. But it is nearly all zeros, and with short rows, writing and
//! reading those zeros would take as long as the products do. So a filter stores only the words that hold a candidate,
//! and marks each of them with a bit in the *summary*. The summary is cleared before each launch.
//!
//! ```text
//!   a query's summary      0       1       0       0       1     ...    one bit for each word
//!   its row of the mask    ?    00100000   ?       ?    01000010 ...    one word for each 32 base rows
//! ```

use simt::partition::THREADS;
use simt::{GlobalMut, kernel, misc::opaque, thread};

/// The base rows that one word of the mask stands for. A word of the summary stands for as many words of the mask.
pub const WORD_BITS: usize = u32::BITS as usize;

const CLEARED_PER_THREAD: usize = 4;

/// The mask, as a filter writes it. Both matrices have a row for each query.
#[derive(Clone, Copy)]
pub struct MaskWriter {
    /// The mask itself. It is in bytes because a [contest](super::filter::contest) keeps wider words in the same place.
    pub bytes: GlobalMut<u8>,
    /// The bits that say which words of the mask have been stored.
    pub summary: GlobalMut<u32>,
}

impl MaskWriter {
    /// Stores the `bits` of a query's word that has this number, unless they are all zero. A launch may store each
    /// word only once.
    #[inline(always)]
    pub fn store(self, query: usize, word: usize, bits: u32) {
        if bits == 0 {
            return;
        }
        // A filter has no registers to keep the addresses of this rare store from one tile to the next.
        let query = opaque(query as u32) as usize;
        if query < self.bytes.rows() {
            self.bytes.set_adjacent_if_inside(query, word * size_of::<u32>(), bits.to_le_bytes());
            // Each bit is added once, so the sum never carries.
            self.summary.atomic_add(query, word / WORD_BITS, 1 << (word % WORD_BITS));
        }
    }
}

/// Clears a summary, which comes as one long row.
#[kernel(block = THREADS, tile = (1, THREADS * CLEARED_PER_THREAD))]
pub fn clear_summary(summary: GlobalMut<u64>) {
    let first = thread::block_idx_x() as usize * THREADS * CLEARED_PER_THREAD + thread::index_in_block();
    for pass in 0..CLEARED_PER_THREAD {
        summary.set_if_inside(0, first + pass * THREADS, 0);
    }
}
