//! Bytes in global memory, read and written as numbers.

use super::Format;
use core::array::from_fn;
use simt::{Global, GlobalView, group, thread};

/// A matrix that the kernel only reads.
pub type Numbers = NumberView<false>;

/// A matrix that the kernel writes.
pub type NumbersMut = NumberView<true>;

/// The size of a complex number of two f64.
const LARGEST_ELEMENT_BYTES: usize = 2 * size_of::<f64>();

/// A matrix as it is stored, which a kernel takes as one parameter.
#[group]
#[derive(Clone, Copy)]
pub struct Stored {
    /// The bytes of the elements.
    pub bytes: Global<u8>,
    /// The code of the elements' [`Format`].
    pub format: u64,
    /// The bits that mark a missing value, if the format has missing values.
    pub marker: u64,
}

/// A matrix whose element type is known only at run time. Its indices are the same whether or not it is stored transposed.
#[derive(Clone, Copy)]
pub struct NumberView<const WRITABLE: bool> {
    bytes: GlobalView<u8, WRITABLE>,
    pub format: Format,
}

impl<const WRITABLE: bool> NumberView<WRITABLE> {
    #[inline(always)]
    pub fn new(bytes: GlobalView<u8, WRITABLE>, format: u64) -> Self {
        Self { bytes, format: Format(format) }
    }

    #[inline(always)]
    pub fn shape(self) -> (usize, usize) {
        self.as_stored(self.bytes.rows(), self.bytes.cols() >> self.element_size_log())
    }

    /// The bits of an element, or of its real part if it is complex. Past the edge they are 0.
    #[inline(always)]
    pub fn bits(self, row: usize, col: usize) -> u64 {
        self.bits_at(self.place(row, col))
    }

    /// The [`bits`](Self::bits) of `N` elements of one column, from the row `top` down.
    #[inline(always)]
    pub fn column_bits<const N: usize>(self, top: usize, col: usize) -> [u64; N] {
        let bytes = self.bytes.window(self.place(top, col), (N, N * LARGEST_ELEMENT_BYTES));
        // The branches on the format lie outside the loop, so that all the loads are in flight together.
        match self.format.size_log() {
            0 => self.first_column::<u8, N>(bytes),
            1 => self.first_column::<u16, N>(bytes),
            2 => self.first_column::<u32, N>(bytes),
            _ => self.first_column::<u64, N>(bytes),
        }
    }

    /// The first `N` elements of the first column of `bytes`, whose real elements have the size of `T`.
    #[inline(always)]
    fn first_column<T, const N: usize>(self, bytes: GlobalView<u8, WRITABLE>) -> [u64; N] {
        let own = Self { bytes, format: Format::of_elements::<T>(self.format.0) };
        // Each arm's offsets are constants. Offsets that depended on the format would each take two registers.
        match (own.format.is_transposed(), own.format.is_complex()) {
            (true, false) => from_fn(|i| own.bits_at((0, i * size_of::<T>()))),
            (true, true) => from_fn(|i| own.bits_at((0, i * size_of::<[T; 2]>()))),
            (false, _) => from_fn(|i| own.bits_at((i, 0))),
        }
    }

    /// An element's imaginary part, which is 0 in a real matrix.
    #[inline(always)]
    pub fn imaginary(self, row: usize, col: usize) -> f64 {
        let (row, byte) = self.place(row, col);
        let second_part = (row, byte + (1 << self.format.size_log()));
        if self.format.is_complex() { self.format.value(self.bits_at(second_part)) } else { 0.0 }
    }

    #[inline(always)]
    fn bits_at(self, (row, byte): (usize, usize)) -> u64 {
        match self.format.size_log() {
            0 => self.bytes.get_or_zero(row, byte).into(),
            1 => u16::from_le_bytes(self.bytes.get_adjacent_or_zero(row, byte)).into(),
            2 => u32::from_le_bytes(self.bytes.get_adjacent_or_zero(row, byte)).into(),
            _ => u64::from_le_bytes(self.bytes.get_adjacent_or_zero(row, byte)),
        }
    }

    /// An element's value. An axis of length 1 is *broadcast*: it has that one element at every index.
    #[inline(always)]
    pub fn value(self, row: usize, col: usize) -> f64 {
        let (rows, cols) = self.shape();
        self.format.value(self.bits(if rows == 1 { 0 } else { row }, if cols == 1 { 0 } else { col }))
    }

    #[inline(always)]
    fn as_stored(self, row: usize, col: usize) -> (usize, usize) {
        if self.format.is_transposed() { (col, row) } else { (row, col) }
    }

    /// The stored row that holds an element, and the element's first byte in that row.
    #[inline(always)]
    fn place(self, row: usize, col: usize) -> (usize, usize) {
        let (row, col) = self.as_stored(row, col);
        (row, col << self.element_size_log())
    }

    #[inline(always)]
    fn element_size_log(self) -> u32 {
        self.format.size_log() + u32::from(self.format.is_complex())
    }
}

impl NumbersMut {
    /// Writes as many of the bits as an element has, or does nothing past the edge.
    #[inline(always)]
    pub fn set_bits(self, row: usize, col: usize, bits: u64) {
        self.set_bits_at(self.place(row, col), bits);
    }

    #[inline(always)]
    fn set_bits_at(self, (row, byte): (usize, usize), bits: u64) {
        match self.format.size_log() {
            0 => self.bytes.set_if_inside(row, byte, bits as u8),
            1 => self.bytes.set_adjacent_if_inside(row, byte, (bits as u16).to_le_bytes()),
            2 => self.bytes.set_adjacent_if_inside(row, byte, (bits as u32).to_le_bytes()),
            _ => self.bytes.set_adjacent_if_inside(row, byte, bits.to_le_bytes()),
        }
    }

    /// Sets each element of a matrix of real floats that is not transposed. The grid covers it with tiles of this shape.
    #[inline(always)]
    pub fn fill(self, tile: (usize, usize), value: impl Fn(usize, usize) -> f64) {
        self.fill_in_batches(tile, |row, col| [value(row, col)]);
    }

    /// As [`Self::fill`], where `values` gives `N` elements of one column, from a given row down. Some of those may lie
    /// past the edge. The rows of a tile are a multiple of `N`.
    ///
    /// The threads of a block lie over as many whole rows of its tile as they can fill, so that a thin matrix keeps a warp as
    /// busy as a wide one. A tile is at most as wide as the block has threads.
    #[inline(always)]
    pub fn fill_in_batches<const N: usize>(self, tile: (usize, usize), values: impl Fn(usize, usize) -> [f64; N]) {
        let (top, left_byte) = self.bytes.block_corner((tile.0, tile.1 << self.format.size_log()));
        let (left, (rows, cols)) = (left_byte >> self.format.size_log(), self.shape());
        let (bottom, width) = (rows.min(top + tile.0), tile.1.min(cols - left) as u32);
        let (rows_at_once, own_row) =
            ((thread::block_dim_x() / width) as usize, (thread::thread_idx_x() / width) as usize);
        let col = left + (thread::thread_idx_x() % width) as usize;

        let mut first = if own_row < rows_at_once { top + N * own_row } else { bottom };
        while first < bottom {
            let values = values(first, col);
            let bytes = self.bytes.window((first, col << self.format.size_log()), (N, LARGEST_ELEMENT_BYTES));
            self.format.specialised(
                #[inline(always)]
                |format| (0..N).for_each(|i| Self { bytes, format }.set_bits_at((i, 0), format.rounded(values[i]))),
            );
            first += N * rows_at_once;
        }
    }
}
