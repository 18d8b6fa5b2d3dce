//! Which part of a product a block computes.

use core::array::from_fn;
use simt::tensor::LINE_CELLS;
use simt::{Element, Float, Global, GlobalMut, Shared, shared, thread};

/// Blocks that run at the same time cover a patch this many tiles high, not one long row of tiles. They then read the
/// same parts of both factors, and find them in the L2 cache.
const PATCH_HEIGHT: u32 = 16;

/// The pairs of sums whose old values are on their way at once.
const PAIRS_IN_FLIGHT: usize = 16;

/// One block's tile of `c`, and the columns of `a` and `b` that make it.
pub struct Share<T, Factor = T> {
    pub a: Global<Factor>,
    pub b: Global<Factor>,
    c: GlobalMut<T>,
}

impl<T: Float> Share<T> {
    #[inline(always)]
    pub fn of_block(a: Global<T>, b: Global<T>, c: GlobalMut<T>, (rows, cols): (usize, usize)) -> Self {
        let (top, left) = block_tile(a, b, (rows, cols));

        let slice = thread::block_idx_y() as usize;
        let depth = a.rows().div_ceil(thread::grid_dim_y() as usize);
        let partial = c.window((slice * a.cols(), 0), (a.cols(), b.cols()));
        Self {
            a: a.window((slice * depth, top), (depth, rows)),
            b: b.window((slice * depth, left), (depth, cols)),
            c: partial.window((top, left), (rows, cols)),
        }
    }

    /// How many steps of this depth cover the factors.
    #[inline(always)]
    pub fn steps(&self, depth: usize) -> usize {
        self.a.rows().div_ceil(depth)
    }

    /// Starts to copy this step's rows of both factors into their tiles, as one group.
    #[inline(always)]
    pub fn fetch<const EDGE: usize, const THREADS: usize, const DEPTH: usize, const PITCH: usize>(
        &self,
        step: usize,
        a_tile: Shared<T, DEPTH, PITCH>,
        b_tile: Shared<T, DEPTH, PITCH>,
    ) {
        a_tile.copy_async::<EDGE, THREADS>(self.a.window((step * DEPTH, 0), (DEPTH, EDGE)));
        b_tile.copy_async::<EDGE, THREADS>(self.b.window((step * DEPTH, 0), (DEPTH, EDGE)));
        shared::commit_copies();
    }
}

impl<T: Float> Share<T, u64> {
    /// For factors in [lines](simt::tensor), which are whole tiles wide. A slice is whole steps of so many rows.
    #[inline(always)]
    pub fn of_lines(a: Global<u64>, b: Global<u64>, c: GlobalMut<T>, tile: (usize, usize), step_rows: usize) -> Self {
        let (a_cells, b_cells) = (tile.0 * LINE_CELLS, tile.1 * LINE_CELLS);
        let (a_left, b_left) = block_tile(a, b, (a_cells, b_cells));

        let (slice, slices) = (thread::block_idx_y() as usize, thread::grid_dim_y() as usize);
        let (depth, height) = ((a.rows() / step_rows).div_ceil(slices) * step_rows, c.rows() / slices);
        let partial = c.window((slice * height, 0), (height, c.cols()));
        Self {
            a: a.window((slice * depth, a_left), (depth, a_cells)),
            b: b.window((slice * depth, b_left), (depth, b_cells)),
            c: partial.window((a_left / LINE_CELLS, b_left / LINE_CELLS), tile),
        }
    }

    /// As [`Self::store`], for sums that lie in adjacent pairs. Where `c` is aligned, a pair takes one instruction.
    #[inline(always)]
    pub fn store_pairs(&self, sums: &[T], accumulate: u64, cell: impl Fn(usize) -> (usize, usize)) {
        for batch in 0..sums.len() / (2 * PAIRS_IN_FLIGHT) {
            let first = batch * 2 * PAIRS_IN_FLIGHT;
            if self.c.is_whole_words() {
                let pairs: [[T; 2]; PAIRS_IN_FLIGHT] = from_fn(|i| [sums[first + 2 * i], sums[first + 2 * i + 1]]);
                self.store_runs(pairs, accumulate, |i| cell(first + 2 * i));
            } else {
                self.store::<{ 2 * PAIRS_IN_FLIGHT }>(from_fn(|i| sums[first + i]), accumulate, |i| cell(first + i));
            }
        }
    }
}

impl<T: Float, Factor> Share<T, Factor> {
    /// Writes sums to their cells of the tile, on top of what is there if `accumulate` is not 0.
    #[inline(always)]
    pub fn store<const N: usize>(&self, sums: [T; N], accumulate: u64, cell: impl Fn(usize) -> (usize, usize)) {
        self.store_runs(sums.map(|sum| [sum]), accumulate, cell);
    }

    #[inline(always)]
    fn store_runs<const N: usize, const RUN: usize>(
        &self,
        mut runs: [[T; RUN]; N],
        accumulate: u64,
        start: impl Fn(usize) -> (usize, usize),
    ) {
        // All loads come before the first store, so that they are in flight together.
        if accumulate != 0 {
            for i in 0..N {
                let (row, col) = start(i);
                let old = self.c.get_adjacent_or_zero::<RUN>(row, col);
                runs[i] = from_fn(|j| runs[i][j] + old[j]);
            }
        }
        for i in 0..N {
            let (row, col) = start(i);
            self.c.set_adjacent_if_inside(row, col, runs[i]);
        }
    }
}

/// The corner of this block's tile of `c`.
#[inline(always)]
pub fn block_tile<T: Element>(a: Global<T>, b: Global<T>, (rows, cols): (usize, usize)) -> (usize, usize) {
    let (down, across) = (a.cols().div_ceil(rows) as u32, b.cols().div_ceil(cols) as u32);
    let (tile_row, tile_col) = tile_in_patch_order(thread::block_idx_x(), down, across);
    (tile_row as usize * rows, tile_col as usize * cols)
}

/// Counts tiles down each column of a band that is `PATCH_HEIGHT` high, then along the band, then band by band.
#[inline(always)]
fn tile_in_patch_order(number: u32, down: u32, across: u32) -> (u32, u32) {
    let band_top = number / (PATCH_HEIGHT * across) * PATCH_HEIGHT;
    let (in_band, height) = (number - band_top * across, PATCH_HEIGHT.min(down - band_top));
    (band_top + in_band % height, in_band / height)
}
