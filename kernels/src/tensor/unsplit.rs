//! The plain f32 product of split factors, for a tile that has a sum [out of range](super::parts::is_in_range).
//!
//! NaN, infinities, overflow and underflow then come out as IEEE 754 has them. It is the product's third rung, with the
//! parts joined on their way into shared memory.

use super::parts::{PARTS, join};
use crate::product::register_tiles::{EDGE, multiply_tiles, store_sums, thread_corner};
use crate::product::share::Share;
use core::array::from_fn;
use simt::tensor::word_column;
use simt::{Shared, thread};

/// A step is half a line: two words.
pub const DEPTH: usize = 16;
const PER_WORD: usize = 8;

#[inline(always)]
pub fn multiply(
    share: &Share<f32, u64>,
    accumulate: u64,
    a_tile: Shared<f32, DEPTH, EDGE>,
    b_tile: Shared<f32, DEPTH, EDGE>,
) {
    // Half of the threads bring each factor, one position each.
    let own = thread::thread_idx_x() as usize;
    let ((lines, tile), position) = (if own < EDGE { (share.a, a_tile) } else { (share.b, b_tile) }, own % EDGE);
    let fetch = |step: usize| -> [[[u64; 2]; PARTS]; 2] {
        let column = |word| word_column(position, step % 2 * 2 + word);
        from_fn(|word| from_fn(|part| lines.get_adjacent_or_zero(step / 2 * PARTS + part, column(word))))
    };
    let (top, left) = thread_corner();

    let (mut sums, mut words) = ([[0.0; 8]; 8], fetch(0));
    for step in 0..lines.rows() / PARTS * 2 {
        for depth in 0..DEPTH {
            let parts = words[depth / PER_WORD].map(|word| (word[depth / 4 % 2] >> (depth % 4 * 16)) as u16);
            tile.set(depth, position, join(parts));
        }
        thread::sync_threads(); // Each thread reads cells that others wrote.
        words = fetch(step + 1);
        multiply_tiles::<f32, 4, DEPTH>(&mut sums, a_tile.shifted(0, top), b_tile.shifted(0, left));
        thread::sync_threads(); // The next step overwrites cells that others are still reading.
    }
    store_sums(share, sums, accumulate, (top, left));
}
