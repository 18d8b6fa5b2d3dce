//! The loops with which the host picks single elements from memory.
//!
//! Each loop is compiled for every size of element, so that copying an element is one move and not a call.

use super::picks::Pick;
use super::{Stores, View};

/// A row of fewer adjacent elements is copied sooner one by one than by a call of `memcpy`.
const FEWEST_ELEMENTS_FOR_A_CALL: usize = 5;

/// The columns to take from each row.
#[derive(Clone, Copy)]
pub(super) enum Columns<'a> {
    All,
    /// These columns. The indices are counted from `left` columns before the view's first.
    Listed {
        picks: &'a [Pick],
        left: usize,
    },
}

impl View<'_> {
    /// Fills `buffer` with all the elements of a view of memory, row by row.
    pub(super) fn read_strided(self, buffer: &mut [u8]) {
        let row_bytes = self.shape().1 * self.dtype().size();
        let rows = (0..self.shape().0).map(|row| [row, row]);
        self.pick(rows, Columns::All, buffer, row_bytes);
    }

    /// Copies some elements of a view of memory to their positions in `buffer`, whose rows have `row_bytes` bytes.
    pub(super) fn pick(self, rows: impl Iterator<Item = Pick>, columns: Columns, buffer: &mut [u8], row_bytes: usize) {
        let ((height, width), (down, across), size) = (self.shape(), self.strides, self.dtype().size());
        let (first, target, buffer_bytes) = (self.address(), buffer.as_mut_ptr(), buffer.len());
        let is_inside = match columns {
            Columns::All => width * size <= row_bytes,
            Columns::Listed { picks, left } => {
                picks.iter().all(|&[col, position]| col.wrapping_sub(left) < width && position * size < row_bytes)
            }
        };
        assert!(is_inside && row_bytes.is_multiple_of(size));
        let rows = rows.map(|[row, position]| {
            assert!(row < height && (position + 1) * row_bytes <= buffer_bytes);
            let from = first.wrapping_offset(row as isize * down * size as isize).cast_const();
            (from, target.wrapping_add(position * row_bytes))
        });
        // SAFETY: the assertions keep each row and column inside the view, whose borrow keeps its elements alive and
        // unchanged. They also keep each position inside the buffer, which is borrowed exclusively.
        unsafe {
            match (columns, size) {
                (Columns::All, _) if across == 1 && width >= FEWEST_ELEMENTS_FOR_A_CALL => {
                    Stores::Cached.copy(rows, width * size)
                }
                (_, 1) => pick_elements::<1>(rows, columns, width, across),
                (_, 2) => pick_elements::<2>(rows, columns, width, across),
                (_, 4) => pick_elements::<4>(rows, columns, width, across),
                (_, 8) => pick_elements::<8>(rows, columns, width, across),
                _ => pick_elements::<16>(rows, columns, width, across),
            }
        }
    }
}

/// Copies elements of `SIZE` bytes, which lie `stride` elements apart in a row of `width`.
///
/// # Safety
/// Each of the `rows` is the start of a row that can be read, and of another that can be written and has room for the
/// columns.
unsafe fn pick_elements<const SIZE: usize>(
    rows: impl Iterator<Item = (*const u8, *mut u8)>,
    columns: Columns,
    width: usize,
    stride: isize,
) {
    for (from, to) in rows.map(|(from, to)| (from.cast::<[u8; SIZE]>(), to.cast::<[u8; SIZE]>())) {
        // SAFETY: the caller promises both rows. An array of bytes needs no alignment.
        let copy = |element: isize, position: usize| unsafe { to.add(position).write(from.offset(element).read()) };
        match columns {
            // The compiler vectorizes a loop whose stride is a constant.
            Columns::All if stride == 2 => (0..width).for_each(|col| copy(col as isize * 2, col)),
            Columns::All => (0..width).for_each(|col| copy(col as isize * stride, col)),
            Columns::Listed { picks, left } => {
                picks.iter().for_each(|&[col, position]| copy((col - left) as isize * stride, position))
            }
        }
    }
}
