//! The leaves of the reduction tree. This is the only kernel of a reduction that reads the input.
//!
//! Each thread summarises a *part* of one column, a batch of elements at a time. The parts interleave, so that
//! adjacent threads read adjacent memory however the input is stored:
//!
//! ```text
//! stored by rows       a thread takes every nth element of its column, and a warp reads 32 adjacent columns at once
//! stored by columns    a thread takes every nth batch of its column, and reads the batch in 16-byte words
//! ```

use super::batch::{Batch, Task};
use super::running::RunningSummary;
use super::summary::WORDS;
use super::value::Value;
use core::array::from_fn;
use simt::warp::{self, WARP_SIZE};
use simt::{CacheHint, Element, Global, GlobalMut, Shared, kernel, partition::THREADS, thread};

/// The size of the values of a batch.
pub const BATCH_BYTES: usize = 128;

/// Cuts each column of `input` into parts, and stores the summary of each part in a column of `summaries`.
///
/// The first part of every column comes first, then the second part of every column, and so on. Elements that equal
/// `marker` are missing values, and are skipped. For `argmin` and `argmax`, an element's position is
/// `first + row · per_row + col · per_col`.
///
/// `input` has at most 2^31 rows and columns. Elements are loaded as `T`, and held as `V`. A batch has `N` elements, and `WORD` elements make 16 bytes.
#[kernel(block = THREADS, tile = (THREADS, 1), resident_blocks = super::resident_blocks::<T>(), types = [
    (u8, i32, 32, 16), (u16, i32, 32, 8), (u32, i64, 16, 4), (u64, i64, 16, 2), (u64, u64, 16, 2),
    (u8, f32, 32, 16), (u16, f32, 32, 8), (u32, f32, 32, 4), (u64, f64, 16, 2),
])]
#[allow(clippy::too_many_arguments)]
pub fn summarise<T: Element + Into<u64>, V: Value, const N: usize, const WORD: usize>(
    input: Global<T>,
    format: u64,
    marker: u64,
    wanted: u64,
    summaries: GlobalMut<u64>,
    first: usize,
    per_row: usize,
    per_col: usize,
    columns: Shared<u64, WORDS, THREADS>,
) {
    if thread::index_1d() >= summaries.cols() {
        return;
    }
    let task = Task::for_elements::<T>(format, marker, wanted, per_row);
    let part = Part::<T, N, WORD>::of_thread(input, task.format.is_transposed(), summaries.cols() as u32);
    let running = RunningSummary::new(columns, task.wanted);
    for (top, length) in (0..part.batches).map(|number| part.rows_of_batch(number)) {
        // Each arm decodes its own batch, so that the compiler can widen narrow elements as it loads them.
        let batch: Batch<V, N> = match (length == N as u32, part.is_transposed) {
            (true, true) => Batch::decode(part.load_words(top), N as u32, task),
            (true, false) => {
                let elements = part.load_elements(top, N as u32);
                part.prefetch_batch_after(top);
                Batch::decode(elements, N as u32, task)
            }
            (false, _) => Batch::decode(part.load_elements(top, length), length, task),
        };
        batch.add_to(running, task, |index| top + index * part.row_step());
    }
    let place = part.number * part.cols + part.col;
    running.take().numbered(first + part.col as usize * per_col, per_row).store(summaries, place as usize, task.wanted);
}

/// One thread's share of a column.
struct Part<T, const N: usize, const WORD: usize> {
    input: Global<T>,
    is_transposed: bool,
    cols: u32,
    col: u32,
    /// Which of the column's `parts` this is.
    number: u32,
    parts: u32,
    batches: u32,
    /// In a matrix that is stored by rows, the number of the part's elements.
    length: u32,
    /// In a matrix that is stored by columns, how many elements the column's first batch lacks. That makes all later
    /// batches start on a word.
    lead: u32,
}

impl<T: Element, const N: usize, const WORD: usize> Part<T, N, WORD> {
    const BATCH: u32 = N as u32;

    #[inline(always)]
    fn of_thread(input: Global<T>, is_transposed: bool, threads: u32) -> Self {
        let (rows, cols) = (input.rows() as u32, input.cols() as u32);
        let (rows, cols) = if is_transposed { (cols, rows) } else { (rows, cols) };
        let (index, parts) = (thread::index_1d() as u32, threads / cols);
        let (number, col) = if is_transposed { (index % parts, index / parts) } else { (index / cols, index % cols) };
        let share_of = |count: u32| count.saturating_sub(number).div_ceil(parts);
        let past_word = input.address_of(col as usize, 0) as usize / size_of::<T>() % WORD;
        let (length, lead) = (share_of(rows), if past_word == 0 { 0 } else { (N - WORD + past_word) as u32 });
        let batches = match is_transposed {
            true => share_of((lead + rows).div_ceil(Self::BATCH)),
            false => length.div_ceil(Self::BATCH),
        };
        Self { input, is_transposed, cols, col, number, parts, batches, length, lead }
    }

    /// The distance between the rows of two elements that follow each other in a batch.
    #[inline(always)]
    fn row_step(&self) -> u32 {
        if self.is_transposed { 1 } else { self.parts }
    }

    /// The first row of one of the part's batches, and the number of the batch's elements.
    #[inline(always)]
    fn rows_of_batch(&self, batch: u32) -> (u32, u32) {
        if !self.is_transposed {
            let done = batch * Self::BATCH;
            return (self.number + done * self.parts, Self::BATCH.min(self.length - done));
        }
        let start = (self.number + batch * self.parts) * Self::BATCH;
        let top = start.saturating_sub(self.lead);
        (top, (start + Self::BATCH - self.lead).min(self.input.cols() as u32) - top)
    }

    /// Starts to bring a warp's next batches into L2. The loads of a batch of narrow elements are too few bytes to keep the
    /// memory busy. The lanes read adjacent columns, so each lane asks for another row.
    #[inline(always)]
    fn prefetch_batch_after(&self, top: u32) {
        // One prefetch brings 64 bytes of a row, and a warp reads only 32 bytes if its elements are bytes. So two such warps
        // share the work: one asks for the even rows, and the other asks for the odd rows.
        let has_turn = size_of::<T>() > 1 || (warp::lane_id() ^ (self.col / WARP_SIZE as u32)).is_multiple_of(2);
        if size_of::<T>() < size_of::<u32>() && has_turn {
            let row = top as usize + (Self::BATCH + warp::lane_id()) as usize * self.parts as usize;
            self.input.prefetch(row, self.col as usize);
        }
    }

    /// Reads a batch that has all its elements, if the matrix is stored by columns.
    #[inline(always)]
    fn load_words(&self, top: u32) -> [T; N] {
        let (batch, mut elements) = (self.input.window((self.col as usize, top as usize), (1, N)), [T::ZERO; N]);
        for left in (0..N / WORD).map(|word| word * WORD) {
            let word = batch.get_with_hint::<WORD>(0, left, CacheHint::PrefetchLine);
            (0..WORD).for_each(|i| elements[left + i] = word[i]);
        }
        elements
    }

    /// Reads a batch element by element. The elements past its `length` are meaningless.
    #[inline(always)]
    fn load_elements(&self, top: u32, length: u32) -> [T; N] {
        let (top, col) = (top as usize, self.col as usize);
        if self.is_transposed {
            let batch = self.input.window((col, top), (1, length as usize));
            return from_fn(|i| batch.get_or_zero(0, i));
        }
        // Moving a window down costs one addition for each address, where indexing would multiply.
        let mut rest = self.input.window((top, col), (usize::MAX, 1));
        from_fn(|i| {
            let (element, step) = (rest.get(0, 0), if i as u32 + 1 < length { self.parts } else { 0 });
            rest = rest.window((step as usize, 0), (usize::MAX, 1));
            element
        })
    }
}
