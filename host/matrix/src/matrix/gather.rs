//! Reads a stepped, reversed or narrow view of a file. A call to the system for each of its short runs would take hundreds
//! of times as long as the whole file, so this reads long spans, gaps and all, and picks the elements from them.

use super::{OpenFile, Rect, Storage, View};
use crate::Result;

/// Copying an unwanted gap of this size takes about as long as one more call, and the disk gives whole pages anyway.
pub const LONGEST_SKIPPED_BYTES: usize = 4096;

/// A span stays in the core's own cache until its elements are picked.
pub(super) const LONGEST_SPAN_BYTES: usize = 256 << 10;

impl View<'_> {
    /// How many rows and columns one read of the file should take. The result is `None` if the view's runs of adjacent
    /// elements are long or far apart, and so are best read one by one.
    pub(super) fn span_shape(self) -> Option<(usize, usize)> {
        let ((rows, cols), size, is_row_a_run) = (self.shape(), self.dtype().size(), self.strides.1 == 1);
        let has_long_runs = is_row_a_run && (self.strides.0 == cols as isize || cols * size >= LONGEST_SKIPPED_BYTES);
        if has_long_runs || rows * cols == 0 {
            return None;
        }
        let [down, across] = [self.strides.0, self.strides.1].map(|stride| stride.unsigned_abs() * size);
        let cols_at_once = in_one_span(cols, across, size);
        let rows_at_once = if cols_at_once == cols { in_one_span(rows, down, (cols - 1) * across + size) } else { 1 };
        (rows_at_once > 1 || (cols_at_once > 1 && !is_row_a_run)).then_some((rows_at_once, cols_at_once))
    }

    /// Fills `buffer` with the elements of this view of `file`, with one read for each part of the shape `span_shape`.
    pub(super) fn gather(self, file: &OpenFile, span_shape: (usize, usize), mut buffer: &mut [u8]) -> Result<()> {
        let parts = || Rect::whole(self.shape()).tiles(span_shape).map(|rect| self.part(rect));
        let extent_of = |part: View| part.footprint().expect("the part has elements in a file").extent();
        // The system's own read-ahead only looks forwards.
        if self.strides.0 < 0 || self.strides.1 < 0 {
            parts().map(extent_of).for_each(|extent| file.read_ahead(extent.start, extent.len()));
        }
        let mut span = Vec::new();
        for mut part in parts() {
            let (extent, Storage::File(_, first)) = (extent_of(part), part.storage) else {
                unreachable!("it is a file")
            };
            span.resize(extent.len(), 0);
            file.read(extent.start, &mut span)?;

            // The span reaches from the part's lowest element to the end of its highest, so the part can be read there.
            part.storage = Storage::Pageable(span.as_ptr() as usize + (first - extent.start));
            let picked = buffer.split_off_mut(..part.bytes()).expect("the buffer has the view's size");
            // One column has the same order as one row, and a row is picked in a single loop.
            part.transposed_if(span_shape.1 == 1).read_strided(picked);
        }
        Ok(())
    }
}

/// How many of `count` items one read should take, if each has `item_bytes` bytes and they start `step` bytes apart.
fn in_one_span(count: usize, step: usize, item_bytes: usize) -> usize {
    let is_near = step <= item_bytes + LONGEST_SKIPPED_BYTES;
    count.min(1 + if is_near { LONGEST_SPAN_BYTES.saturating_sub(item_bytes) / step.max(1) } else { 0 })
}
