//! Reads a stepped, reversed or narrow view of a file. A call to the system for each of its short runs would take hundreds
//! of times as long as the whole file, so this reads long spans, gaps and all, and picks the elements from them.

use super::{Axis, DType, OpenFile, Rect, Storage, View};
use crate::Result;

/// Copying an unwanted gap of this size takes about as long as one more call, and the disk gives whole pages anyway.
pub const LONGEST_SKIPPED_BYTES: usize = 4096;

/// A span stays in the core's own cache until its elements are picked.
const LONGEST_SPAN_BYTES: usize = 256 << 10;

/// Evenly spaced items in a file.
#[derive(Clone, Copy)]
struct Spacing {
    count: usize,
    /// The distance from one item to the next, in bytes.
    step: isize,
}

impl Spacing {
    /// The number of bytes from the start of the lowest item to the end of the highest.
    fn span(self, item_bytes: usize) -> usize {
        (self.count - 1) * self.step.unsigned_abs() + item_bytes
    }

    /// The number of bytes by which the first item lies above the lowest.
    fn first(self) -> usize {
        if self.step < 0 { self.span(0) } else { 0 }
    }

    /// The same spacing, shortened to the items that one read should take.
    fn in_one_span(self, item_bytes: usize) -> Self {
        let step = self.step.unsigned_abs().max(1);
        let is_near = step <= item_bytes + LONGEST_SKIPPED_BYTES;
        let more = if is_near { LONGEST_SPAN_BYTES.saturating_sub(item_bytes) / step } else { 0 };
        Self { count: self.count.min(1 + more), ..self }
    }
}

/// A view seen as lines of runs. A run is a stretch of adjacent bytes.
pub(super) struct Gather {
    lines: Spacing,
    runs: Spacing,
    run_bytes: usize,
    dtype: DType,
    /// How many lines one read takes, and how many runs of each line.
    span_shape: (usize, usize),
}

impl Gather {
    /// Plans how to gather a view. The result is `None` if the runs are long or far apart, and so are best read one by
    /// one.
    pub fn of(view: View) -> Option<Self> {
        let ((rows, cols), size) = (view.shape(), view.dtype().size());
        let axis = |count, stride: isize| Spacing { count, step: stride * size as isize };
        let (down, across) = (axis(rows, view.strides.0), axis(cols, view.strides.1));
        let (lines, runs, run_bytes) = match view.strides {
            _ if rows * cols == 0 => return None,
            (stride, 1) if stride == cols as isize => return None,
            (_, 1) => (axis(1, 0), down, cols * size),
            _ => (down, across, size),
        };
        let runs_at_once = runs.in_one_span(run_bytes).count;
        let lines_at_once = if runs_at_once == runs.count { lines.in_one_span(runs.span(run_bytes)).count } else { 1 };
        let is_worthwhile = run_bytes < LONGEST_SKIPPED_BYTES && lines_at_once * runs_at_once > 1;
        is_worthwhile.then_some(Self {
            lines,
            runs,
            run_bytes,
            dtype: view.dtype(),
            span_shape: (lines_at_once, runs_at_once),
        })
    }

    /// Fills `buffer` with the view's elements. `start` is the offset of the first element in the file.
    pub fn read(&self, file: &OpenFile, start: usize, mut buffer: &mut [u8]) -> Result<()> {
        let spans = || {
            Rect::whole((self.lines.count, self.runs.count)).tiles(self.span_shape).map(|part| {
                let (lines, runs) =
                    (Spacing { count: part.rows, ..self.lines }, Spacing { count: part.cols, ..self.runs });
                let first = start.wrapping_add_signed(part.top as isize * lines.step + part.left as isize * runs.step);
                (first - lines.first() - runs.first(), lines.span(runs.span(self.run_bytes)), lines, runs)
            })
        };
        // The system's own read-ahead only looks forwards.
        if self.lines.step < 0 || self.runs.step < 0 {
            spans().for_each(|(offset, bytes, ..)| file.read_ahead(offset, bytes));
        }
        let mut span = Vec::new();
        for (offset, bytes, lines, runs) in spans() {
            span.resize(bytes, 0);
            file.read(offset, &mut span)?;
            let picked =
                buffer.split_off_mut(..lines.count * runs.count * self.run_bytes).expect("it has the view's size");
            // With a constant length, each copy is one move instead of a call.
            match self.run_bytes {
                size if size == self.dtype.size() => {
                    let first = Storage::Pageable(span.as_ptr() as usize + lines.first() + runs.first());
                    let in_elements = |axis: Spacing| Axis { length: axis.count, stride: axis.step / size as isize };
                    // SAFETY: the span reaches from the lowest of these elements to the end of the highest.
                    unsafe { View::strided(first, self.dtype, in_elements(lines), in_elements(runs)) }
                        .read_strided(picked)
                }
                2 => pick(&span, lines, runs, 2, picked),
                3 => pick(&span, lines, runs, 3, picked),
                4 => pick(&span, lines, runs, 4, picked),
                8 => pick(&span, lines, runs, 8, picked),
                run_bytes => pick(&span, lines, runs, run_bytes, picked),
            }
        }
        Ok(())
    }
}

#[inline(always)]
fn pick(span: &[u8], lines: Spacing, runs: Spacing, run_bytes: usize, picked: &mut [u8]) {
    let (mut line_start, mut filled) = (lines.first() + runs.first(), 0);
    for _ in 0..lines.count {
        let mut from = line_start;
        for _ in 0..runs.count {
            picked[filled..filled + run_bytes].copy_from_slice(&span[from..from + run_bytes]);
            (from, filled) = (from.wrapping_add_signed(runs.step), filled + run_bytes);
        }
        line_start = line_start.wrapping_add_signed(lines.step);
    }
}
