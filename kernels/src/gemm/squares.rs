//! How the thin products, [`gemv`](super::gemv) and [`thin`](super::thin), read their large factor B.
//!
//! A thin product uses each element of B only a few times, so packing B would cost more than the product itself. These
//! kernels load B from global memory straight into registers. In each step, every thread takes a *square* of 4 x 4 elements.
//! Each stored row of a square is one vectorized load, and the thread has four such loads in flight.
//!
//! The 128 squares of a step cover 32 values of K and 64 columns. Adjacent threads take squares that are adjacent in
//! memory, so the loads are coalesced however B is stored:
//!
//! ```text
//!        K runs down the stored rows                 K runs along the stored rows (B is transposed)
//!
//!            columns ->                                       K ->
//!     K  |   0 |   1 | ... |  15 |                columns |   0 |   1 | ... |   7 |
//!     |  |  16 |  17 | ... |  31 |                   |    |   8 |   9 | ... |  15 |
//!     v    ...                                       v      ...
//!        | 112 | 113 | ... | 127 |                        | 120 | 121 | ... | 127 |
//! ```
//!
//! Either way, eight threads work on the same four columns. These threads are the columns' *sharers*, and their sums are
//! added up at the end.

use core::array::from_fn;
use simt::{Element, Global, thread};

/// The threads of a block. Three such blocks on a multiprocessor leave each thread 168 registers, which the thin GEMM needs.
pub const THREADS: usize = 128;

/// The height and the width of a square.
pub const EDGE: usize = 4;

/// The threads that share the sums of one column.
pub const SHARERS: usize = 8;

/// The values of K that one step covers.
pub const STEP_K: usize = SHARERS * EDGE;

/// The columns of B that one thread block covers.
pub const COLS: usize = THREADS / SHARERS * EDGE;

/// A thread asks L2 for its squares this many steps before it loads them.
const PREFETCH_STEPS: usize = 2;

pub(super) type Square<T> = [[T; EDGE]; EDGE];

/// One thread's squares of B.
#[derive(Clone, Copy)]
pub(super) struct Squares<T> {
    /// The stored part of B that starts with this thread's first square, and ends with the split.
    own: Global<T>,
    is_aligned: bool,
    transposed: bool,
    /// The thread block's first column.
    left: usize,
    /// The first value of K that belongs to the thread block's split.
    pub first_k: usize,
    /// The number of values of K in the split.
    pub k: usize,
    /// Which of its columns' sharers this thread is.
    pub sharer: usize,
    /// The first of this thread's columns, counted from the thread block's first column.
    pub col: usize,
}

impl<T: Element> Squares<T> {
    /// The squares of the thread block whose columns start at `left`, in the order of the diagram above.
    #[inline(always)]
    pub fn of_thread(b: Global<T>, transposed: bool, left: usize) -> Self {
        let (thread, across) = (thread::thread_idx_x() as usize, COLS / EDGE);
        let place = if transposed { (thread % SHARERS, thread / SHARERS) } else { (thread / across, thread % across) };
        Self::at(b, transposed, (left, COLS), place)
    }

    /// The squares of a thread block that covers `cols` columns from `left` on. This thread is one `sharer` of the block's
    /// `square`th four columns. The grid's y divides K among the splits.
    #[inline(always)]
    pub fn at(b: Global<T>, transposed: bool, (left, cols): (usize, usize), (sharer, square): (usize, usize)) -> Self {
        let whole_k = if transposed { b.cols() } else { b.rows() };
        let k_per_split = whole_k.div_ceil(thread::grid_dim_y() as usize).next_multiple_of(STEP_K);
        let first_k = thread::block_idx_y() as usize * k_per_split;
        let part = match transposed {
            true => b.window((left, first_k), (cols, k_per_split)),
            false => b.window((first_k, left), (k_per_split, cols)),
        };
        let (own_k, col) = (sharer * EDGE, square * EDGE);
        let (own, k) = match transposed {
            true => (part.window((col, own_k), (EDGE, k_per_split)), part.cols()),
            false => (part.window((own_k, col), (k_per_split, EDGE)), part.rows()),
        };
        Self { own, is_aligned: part.is_whole_words(), transposed, left, first_k, k, sharer, col }
    }

    /// The stored column of B at which this thread's square for `k` starts.
    #[inline(always)]
    pub fn stored_col(self, k: usize) -> usize {
        if self.transposed { self.first_k + self.sharer * EDGE + k } else { self.left + self.col }
    }

    /// This thread's square in the step that starts at `k` of the split. It is cut off where B or the split ends.
    #[inline(always)]
    pub fn stored(self, k: usize) -> Global<T> {
        self.own.window(if self.transposed { (0, k) } else { (k, 0) }, (EDGE, EDGE))
    }

    /// Loads that square as it is stored, with zeros past the edges. One vectorized load takes `PER_LOAD` elements.
    #[inline(always)]
    pub fn load<const PER_LOAD: usize>(self, k: usize) -> Square<T> {
        let own = self.stored(k);
        if !self.is_aligned {
            return from_fn(|i| from_fn(|j| own.get_or_zero(i, j)));
        }
        let mut square = [[T::ZERO; EDGE]; EDGE];
        for i in 0..EDGE {
            for load in 0..EDGE / PER_LOAD {
                let loaded = own.get_adjacent_or_zero::<PER_LOAD>(i, load * PER_LOAD);
                square[i][load * PER_LOAD..][..PER_LOAD].copy_from_slice(&loaded);
            }
        }
        square
    }

    /// Starts to bring the square that lies [`PREFETCH_STEPS`] steps after `k` into L2. The loads that fit in the registers are
    /// too few to keep the memory busy.
    ///
    /// One prefetch brings one stored row of four adjacent squares. So each of those squares' threads asks for a different row.
    #[inline(always)]
    pub fn prefetch_after(self, k: usize) {
        // Bytes take so much arithmetic that their loads are hidden already.
        if size_of::<T>() > 1 {
            let place_in_memory = if self.transposed { self.sharer } else { self.col / EDGE };
            self.stored(k + PREFETCH_STEPS * STEP_K).prefetch(place_in_memory % EDGE, 0);
        }
    }

    /// Turns a stored square so that K runs down its rows.
    #[inline(always)]
    pub fn with_k_down<U: Copy>(self, stored: Square<U>) -> Square<U> {
        if self.transposed { from_fn(|i| from_fn(|j| stored[j][i])) } else { stored }
    }
}
