//! The stored entries of a sparse matrix, as matrices whose rows are [lines](ENTRIES_PER_LINE) of entries.

use super::packed::{Bounds, ENTRIES_PER_LINE, lines_of};
use super::picks::{covering, spans};
use super::reshaped::read_in_runs;
use super::{DType, Indices, Packing, Picks, Source, Storage, View};
use crate::{Error, ErrorKind, Result};
use std::sync::Arc;

/// The indices or the values of `count` entries, in lines. Zeros fill the last line.
pub(super) struct Lines<'a> {
    /// The matrix that has the stored entries, in C order.
    stored: View<'a>,
    count: usize,
    shape: [usize; 2],
    content: Content,
}

/// What the lines hold of the stored entries.
#[derive(Clone)]
pub(super) enum Content {
    /// The first values, as they are.
    Values,
    /// The first indices. Each is checked against the length of its axis when it is read, and is narrowed to u32.
    Indices { axis_length: usize },
    /// The entries of some rows, one row after another. Each row has its bounds here, and its start among the stored entries.
    Rows { bounds: Arc<[Bounds]>, stored_starts: Arc<[usize]> },
}

/// Adjacent entries that are copied together.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Move {
    from: usize,
    count: usize,
    to: usize,
}

impl<'a> Lines<'a> {
    pub fn new(stored: View<'a>, count: usize, content: Content) -> Self {
        Self { stored, count, shape: [count.div_ceil(ENTRIES_PER_LINE), ENTRIES_PER_LINE], content }
    }

    fn read_indices(&self, first: usize, length: usize, run: &mut [u8]) -> Result<()> {
        // A negative index is a huge one if it is read as unsigned.
        let highest = if self.stored.dtype().size() == size_of::<u32>() {
            self.stored.read_run(first, run)?;
            let highest = run.as_chunks().0.iter().map(|&bytes| u32::from_ne_bytes(bytes)).fold(0, u32::max);
            if self.stored.dtype().is_unsigned() { highest.into() } else { i64::from(highest as i32) }
        } else {
            let mut wide = vec![0u64; run.len() / size_of::<u32>()];
            self.stored.read_run(first, bytemuck::cast_slice_mut(&mut wide))?;
            run.as_chunks_mut().0.iter_mut().zip(&wide).for_each(|(to, &index)| *to = (index as u32).to_ne_bytes());
            wide.into_iter().fold(0, u64::max) as i64
        };
        if run.is_empty() || (highest as usize) < length {
            return Ok(());
        }
        let name = self.name().unwrap_or("the sparse matrix".as_ref()).display();
        let message = format!("cannot read {name}: it stores the index {highest} for an axis of length {length}");
        Err(Error::new(ErrorKind::Input, message).with_help("the matrix is damaged, or its shape is wrong"))
    }

    fn gather_rows(&self, bounds: &[Bounds], stored_starts: &[usize], first: usize, run: &mut [u8]) -> Result<()> {
        let size = self.dtype().size();
        let (end, first_row) = (first + run.len() / size, bounds.partition_point(|&[_, end]| end <= first));
        let rows = bounds.iter().zip(stored_starts).skip(first_row).take_while(|(own, _)| own[0] < end);
        let move_of = |(&[row_start, row_end], stored_start): (&Bounds, &usize)| {
            let start = row_start.max(first);
            Move { from: stored_start + start - row_start, count: row_end.min(end) - start, to: start - first }
        };
        let mut moves: Vec<Move> = rows.map(move_of).filter(|it| it.count > 0).collect();
        moves.sort_unstable();

        let mut scratch = Vec::new();
        for (span, moves) in spans(&moves, self.stored.storage, size, |it| it.from..it.from + it.count) {
            scratch.resize(span.len() * size, 0);
            self.stored.read_run(span.start, &mut scratch)?;
            for &Move { from, count, to } in moves {
                run[to * size..][..count * size]
                    .copy_from_slice(&scratch[(from - span.start) * size..][..count * size]);
            }
        }
        Ok(())
    }
}

impl Source for Lines<'_> {
    fn shape(&self) -> &[usize] {
        &self.shape
    }

    fn dtype(&self) -> DType {
        if let Content::Indices { .. } = self.content { DType::U32 } else { self.stored.dtype() }
    }

    fn read(&self, block: &[Indices], buffer: &mut [u8]) -> Result<()> {
        read_in_runs(self, block, buffer, &mut |first, run| {
            let (run, padding) =
                run.split_at_mut(run.len().min(self.count.saturating_sub(first) * self.dtype().size()));
            padding.fill(0);
            match &self.content {
                Content::Values => self.stored.read_run(first, run),
                Content::Indices { axis_length } => self.read_indices(first, *axis_length, run),
                Content::Rows { bounds, stored_starts } => self.gather_rows(bounds, stored_starts, first, run),
            }
        })
    }

    fn underlying(&self) -> Option<Storage<'_>> {
        Some(self.stored.storage)
    }
}

/// Some rows of a sparse matrix, in the same packed form.
pub(super) struct SelectedRows<'a> {
    bounds: Arc<[Bounds]>,
    /// The indices, and the values.
    entries: Entries<'a>,
}

enum Entries<'a> {
    /// The bounds lead to the rows' entries among those of the other rows.
    InPlace([View<'a>; 2]),
    /// The host gathers the rows' entries, so that no others cross PCIe.
    Gathered([Lines<'a>; 2]),
}

impl<'a> SelectedRows<'a> {
    /// These `rows` of the matrix that has these bounds, indices and values.
    pub fn new(all_bounds: &[Bounds], parts @ [indices, _]: [View<'a>; 2], rows: &Picks) -> Self {
        let stored = || rows.iter().map(|row| all_bounds[row]);
        if matches!(rows, Picks::Adjacent(_)) || indices.can_serve(rows) {
            let lines = lines_of(covering(stored().map(|[start, end]| start..end)));
            let skipped = lines.start * ENTRIES_PER_LINE;
            let bounds = stored().map(|bounds| bounds.map(|entry| entry.saturating_sub(skipped))).collect();
            return Self { bounds, entries: Entries::InPlace(parts.map(|part| part.slice(lines.clone(), ..))) };
        }
        let mut count = 0;
        let next = |[start, end]: Bounds| {
            count += end - start;
            [count - (end - start), count]
        };
        let bounds: Arc<[Bounds]> = stored().map(next).collect();
        let rows = Content::Rows { bounds: bounds.clone(), stored_starts: stored().map(|[start, _]| start).collect() };
        Self { entries: Entries::Gathered(parts.map(|part| Lines::new(part, count, rows.clone()))), bounds }
    }

    pub fn packing(&self) -> Packing<'_> {
        let parts = match &self.entries {
            Entries::InPlace(parts) => *parts,
            Entries::Gathered(parts) => parts.each_ref().map(|part| View::of_source(part)),
        };
        Packing::sparse(&self.bounds, parts)
    }
}
