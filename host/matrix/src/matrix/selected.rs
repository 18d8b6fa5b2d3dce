//! Some rows and columns of a matrix, as a source.
//!
//! The host gathers a selection as it fills the staging buffers, so that only the selected elements cross PCIe. But if the
//! card holds the matrix, or if the matrix is packed, the selection is [packed](Packed) too, and a kernel gathers it.

use super::entries::SelectedRows;
use super::picking::Columns;
use super::picks::{Pick, spans};
use super::{DType, Indices, Packed, Packing, Picks, Rect, Source, Storage, Stores, View};
use crate::Result;
use std::{borrow::Cow, ops::Range};

/// A thread that makes at least this many reads from a file first [opens the file again](super::OpenFile::reopened).
const FEWEST_READS_TO_REOPEN: usize = 16;

/// A selection of rows and columns, in any order and with repeats.
pub struct Selected<'a> {
    /// The matrix that is selected from, with its rows along its storage. It is never itself a plain selection.
    base: View<'a>,
    rows: Picks,
    cols: Picks,
    shape: [usize; 2],
    is_transposed: bool,
    /// If the base is packed: the selected rows in that form, and the columns to take from them.
    packed: Option<(PackedRows<'a>, Picks)>,
}

enum PackedRows<'a> {
    TwoBits { bytes: Box<Selected<'a>>, values: [u8; 4] },
    Sparse(Box<SelectedRows<'a>>),
}

impl<'a> Selected<'a> {
    /// These rows and columns of a matrix. The indices must lie inside it.
    pub fn new(matrix: View<'a>, rows: Picks, cols: Picks) -> Self {
        let packed_if = |flip| Some((matrix.transposed_if(flip).packed().filter(|_| matrix.cached.is_none())?, flip));
        let packed = packed_if(false).or_else(|| packed_if(true));
        let is_transposed = packed.as_ref().map_or(matrix.as_stored().1, |&(_, flip)| flip);
        let base = matrix.transposed_if(is_transposed).with_plain_strides();
        let (rows, cols) = if is_transposed { (cols, rows) } else { (rows, cols) };
        let plain = Self { base, shape: [rows.count(), cols.count()], rows, cols, is_transposed, packed: None };
        let Some(((Packed { packing, columns }, (top, left)), _)) = packed else { return plain };

        // From here on, the indices are those of the whole packed source.
        let (height, width) = base.shape();
        let rows = Picks::Adjacent(top..top + height).then(&plain.rows);
        let cols = Picks::Adjacent(left..left + width).then(&plain.cols);
        let cols = columns.map_or(cols.clone(), |earlier| earlier.then(&cols));
        let rows = match packing {
            Packing::Gathered { matrix, rows: earlier } => {
                return Self { base: matrix, rows: earlier.then(&rows), cols, ..plain };
            }
            Packing::TwoBits { bytes, values } => PackedRows::TwoBits {
                bytes: Self::new(bytes, rows, Picks::Adjacent(0..bytes.shape().1)).into(),
                values,
            },
            Packing::Sparse { bounds, indices, values, .. } => {
                PackedRows::Sparse(SelectedRows::new(bounds, [indices, values], &rows).into())
            }
        };
        Self { packed: Some((rows, cols)), ..plain }
    }

    /// Whether the selection is the transpose of this source, whose rows run along the storage.
    pub fn is_transposed(&self) -> bool {
        self.is_transposed
    }

    /// The selection as a matrix.
    pub fn view(&self) -> View<'_> {
        let stored = match (&self.rows, &self.cols, &self.packed) {
            (Picks::Adjacent(rows), Picks::Adjacent(cols), None) => self.base.slice(rows.clone(), cols.clone()),
            _ => View::of_source(self),
        };
        stored.transposed_if(self.is_transposed)
    }

    /// Copies some `columns` of the `rows` of `matrix` into the buffer. The matrix is a range of the base's columns.
    fn read_rows(&self, matrix: View, rows: &[Pick], columns: Columns, buffer: &mut [u8]) -> Result<()> {
        let row_bytes = buffer.len() / rows.len();
        if matches!(matrix.storage, Storage::Pageable(_) | Storage::Pinned(_)) {
            matrix.pick(rows.iter().copied(), columns, buffer, row_bytes);
            return Ok(());
        }
        let (stored_row_bytes, mut scratch) = (matrix.shape().1 * self.dtype().size(), Vec::new());
        let spans: Vec<_> = spans(rows, matrix.storage, stored_row_bytes, place).collect();
        let own_file = match matrix.storage {
            Storage::File(file, start) if spans.len() >= FEWEST_READS_TO_REOPEN => {
                file.reopened().map(|it| (it, start))
            }
            _ => None,
        };
        let mut matrix = matrix;
        matrix.storage = own_file.as_ref().map_or(matrix.storage, |(file, start)| Storage::File(file, *start));
        for (span, rows) in spans {
            let part = matrix.part(Rect::whole(matrix.shape()).with_rows(span.clone()));
            let is_one_run = rows.windows(2).all(|pair| pair[0].map(|number| number + 1) == pair[1]);
            if is_one_run && matches!(columns, Columns::All) {
                let [_, position] = rows[0];
                part.read_into(&mut buffer[position * row_bytes..][..rows.len() * row_bytes], Stores::Cached)?;
                continue;
            }
            scratch.resize(span.len() * stored_row_bytes, 0);
            part.read_into(&mut scratch, Stores::Cached)?;
            // SAFETY: the scratch memory has just been filled with a matrix of this type and shape.
            let read = unsafe { View::dense(Storage::Pageable(scratch.as_ptr() as usize), self.dtype(), part.shape()) };
            read.pick(rows.iter().map(|&[row, position]| [row - span.start, position]), columns, buffer, row_bytes);
        }
        Ok(())
    }
}

fn place(&[index, _]: &Pick) -> Range<usize> {
    index..index + 1
}

impl Source for Selected<'_> {
    fn shape(&self) -> &[usize] {
        &self.shape
    }

    fn dtype(&self) -> DType {
        self.base.dtype()
    }

    fn read(&self, block: &[Indices], buffer: &mut [u8]) -> Result<()> {
        let (rows, wanted) = (self.rows.sorted_part(block[0]), block[1]);
        let cols = match &self.cols {
            Picks::Adjacent(all) if wanted.step == 1 => {
                let left = all.start + wanted.first;
                return self.read_rows(self.base.slice(.., left..left + wanted.count), &rows, Columns::All, buffer);
            }
            Picks::Listed(list) if wanted.count == self.cols.count() => Cow::Borrowed(list.by_index()),
            _ => Cow::Owned(self.cols.sorted_part(wanted)),
        };
        spans(&cols, self.base.storage, self.dtype().size(), place).try_for_each(|(span, picks)| {
            let columns = Columns::Listed { picks, left: span.start };
            self.read_rows(self.base.slice(.., span), &rows, columns, buffer)
        })
    }

    fn packed(&self) -> Option<Packed<'_>> {
        let (packing, columns) = match &self.packed {
            None => (Packing::Gathered { matrix: self.base, rows: &self.rows }, &self.cols),
            Some((PackedRows::TwoBits { bytes, values }, cols)) => {
                (Packing::TwoBits { bytes: bytes.view(), values: *values }, cols)
            }
            Some((PackedRows::Sparse(rows), cols)) => (rows.packing(), cols),
        };
        Some(Packed { packing, columns: Some(columns) })
    }

    fn underlying(&self) -> Option<Storage<'_>> {
        Some(self.base.storage)
    }
}
