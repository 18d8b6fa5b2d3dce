//! Turns a panel, stored either way, into [lines](simt::tensor).
//!
//! A thread makes one 16-byte word of a line, and a warp 8 whole lines. So the writes are one run, and the reads use
//! whole sectors in both orientations, with no tile in shared memory.

use super::STEP_ROWS;
use super::parts::{PARTS, split};
use simt::tensor::{Bf16, LINE_CELLS, LINE_WORDS, Tf32, word_column};
use simt::walk::THREADS;
use simt::{Element, Global, GlobalMut, Word, kernel, thread};

/// The positions that a block packs.
const POSITIONS: usize = THREADS / LINE_WORDS;

/// What a cell of type `T` becomes in its lines.
pub trait Packing<T> {
    /// The bits that it takes in a line.
    const BITS: usize;
    /// The lines that it is spread over.
    const PARTS: usize = 1;
    /// The rows of lines in one step of its product.
    const ROWS: usize = STEP_ROWS;

    /// Its bits in one of those lines.
    fn part(cell: T, part: usize) -> u64;
}

/// Leaves the bits as they are.
pub struct Same;

/// Into [three parts](super::parts).
pub struct Split;

impl<T: Into<u64>> Packing<T> for Same {
    const BITS: usize = 8 * size_of::<T>();

    #[inline(always)]
    fn part(cell: T, _: usize) -> u64 {
        cell.into()
    }
}

impl Packing<f32> for Bf16 {
    const BITS: usize = 16;

    #[inline(always)]
    fn part(cell: f32, _: usize) -> u64 {
        (round_bits(cell, 16).to_bits() >> 16).into()
    }
}

impl Packing<f32> for Tf32 {
    const BITS: usize = 32;

    #[inline(always)]
    fn part(cell: f32, _: usize) -> u64 {
        round_bits(cell, 13).to_bits().into()
    }
}

impl Packing<f32> for Split {
    const BITS: usize = 16;
    const PARTS: usize = PARTS;
    const ROWS: usize = PARTS;

    #[inline(always)]
    fn part(cell: f32, part: usize) -> u64 {
        split(cell)[part].into()
    }
}

/// Fills `lines`, which is whole tiles, with zeros past the edges of `panel`. That has the depth down its rows, or along
/// them if `turned` is not 0.
#[kernel(
    block = THREADS,
    tile = (<P as Packing<T>>::ROWS, POSITIONS * LINE_CELLS),
    types = [(u64, Same), (u16, Same), (f32, Bf16), (f32, Tf32), (f32, Split)],
)]
pub fn pack_lines<T: Element, P: Packing<T>>(panel: Global<T>, turned: u64, lines: GlobalMut<u64>) {
    let (steps, strips) = ((lines.rows() / P::ROWS) as u32, (lines.cols() / LINE_CELLS / POSITIONS) as u32);
    // Blocks that run together read along the stored rows.
    let (block, own) = (thread::block_idx_x(), thread::thread_idx_x() as usize);
    let (step, strip) = if turned != 0 { (block % steps, block / steps) } else { (block / strips, block % strips) };
    let (position, word) = (strip as usize * POSITIONS + own / LINE_WORDS, own % LINE_WORDS);
    let cell = |depth| if turned != 0 { (position, depth) } else { (depth, position) };

    let per_word = Word::BITS as usize / P::BITS;
    for line in 0..P::ROWS / P::PARTS {
        let line = step as usize * P::ROWS / P::PARTS + line;
        let mut words = [[0; 2]; PARTS];
        for i in 0..per_word {
            let ((row, col), bit) = (cell((line * LINE_WORDS + word) * per_word + i), i * P::BITS);
            let value = panel.get_or_zero(row, col);
            for part in 0..P::PARTS {
                words[part][bit / 64] |= P::part(value, part) << (bit % 64);
            }
        }
        for part in 0..P::PARTS {
            lines.set_adjacent_if_inside(line * P::PARTS + part, word_column(position, word), words[part]);
        }
    }
}

/// The nearest number whose last so many bits are zero, and the even one of two.
#[inline(always)]
pub(super) fn round_bits(value: f32, dropped: u32) -> f32 {
    let (bits, mask) = (value.to_bits(), (1 << dropped) - 1);
    if value.is_nan() { f32::NAN } else { f32::from_bits((bits + mask / 2 + (bits >> dropped & 1)) & !mask) }
}
