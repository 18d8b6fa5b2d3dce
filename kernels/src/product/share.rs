//! Which part of a product a block computes.

use simt::{Float, Global, GlobalMut, Shared, shared, thread};

/// Blocks that run at the same time cover a patch this many tiles high, not one long row of tiles. They then read the
/// same parts of both factors, and find them in the L2 cache.
const PATCH_HEIGHT: u32 = 16;

/// One block's tile of `c`, and the columns of `a` and `b` that make it.
pub struct Share<T> {
    pub a: Global<T>,
    pub b: Global<T>,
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

    /// Writes sums to their cells of the tile, on top of what is there if `accumulate` is not 0.
    #[inline(always)]
    pub fn store<const N: usize>(&self, mut sums: [T; N], accumulate: u64, cell: impl Fn(usize) -> (usize, usize)) {
        // All loads come before the first store, so that they are in flight together.
        if accumulate != 0 {
            for i in 0..N {
                let (row, col) = cell(i);
                sums[i] += self.c.get_or_zero(row, col);
            }
        }
        for i in 0..N {
            let (row, col) = cell(i);
            self.c.set_if_inside(row, col, sums[i]);
        }
    }
}

/// The corner of this block's tile of `c`.
#[inline(always)]
pub fn block_tile<T: Float>(a: Global<T>, b: Global<T>, (rows, cols): (usize, usize)) -> (usize, usize) {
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
