//! The bits of a GEMM kernel's `mode`.

/// With none of the bits, a kernel computes all of `c`, and overwrites it.
pub const OVERWRITE: u64 = 0;

/// Adds to `c`.
pub const ACCUMULATE: u64 = 1;

/// SYRK: `c` is symmetric, so a tile that lies wholly below the diagonal is left as it is. That halves the arithmetic.
pub const UPPER: u64 = 2;

/// As [`UPPER`], where two columns of `c` make one complex number.
pub const UPPER_COMPLEX: u64 = 4;

/// Only the lower triangle of `c` is wanted, so a tile that lies wholly above the diagonal is left as it is.
pub const LOWER: u64 = 8;

/// Together with [`ACCUMULATE`], subtracts from `c`, as a factorisation does.
pub const SUBTRACT: u64 = 16;

/// Whether this mode leaves out a tile whose first row is `top`, and whose columns end before `right`.
#[inline(always)]
pub fn skips(mode: u64, top: usize, right: usize) -> bool {
    right <= first_column(mode, top)
}

/// Whether this mode leaves out the tile with this corner and this shape, on either side of the diagonal.
#[inline(always)]
pub fn skips_tile(mode: u64, (top, left): (usize, usize), (rows, cols): (usize, usize)) -> bool {
    skips(mode, top, left + cols) || (mode & LOWER != 0 && top + rows <= left)
}

/// The first column of this row that the mode asks for.
#[inline(always)]
pub fn first_column(mode: u64, row: usize) -> usize {
    let columns_per_row = ((mode & (UPPER | UPPER_COMPLEX)) / UPPER) as usize;
    row * columns_per_row
}
