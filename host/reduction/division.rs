//! Divides a reduction among devices.
//!
//! If each device gets whole columns, it writes its own results. Otherwise each device stores the summaries of its
//! rows, and one more job merges them in the devices' order.

use super::{Per, Reduction, Statistic};
use crate::matrix::Rect;
use crate::pass::division::{Division, Merge, Piece, Scratch, Shares};
use crate::{DType, Result, Writable};

/// The input must be this many times larger than the devices' summaries. Otherwise each device takes whole columns.
const INPUT_PER_SUMMARIES: usize = 8;

/// Each output has a row for each group.
pub fn divide<'a>(reduction: &Reduction<'a>, outputs: &[Writable<'a>], shares: &Shares) -> Result<Division<'a>> {
    let (columns, results) = (reduction.columns(), reduction.per.count(reduction.input.shape()));
    let (matrix, whole) = (columns.matrix.elements, Rect::whole(columns.matrix.shape()));
    let mut parts = shares.panels(matrix, &[matrix]);

    let words_per_column =
        reduction.groups() * Statistic::wanted_for(&reduction.statistics, Some(columns.matrix.value_dtype())).words();
    let summary_bytes = results.saturating_mul(words_per_column * size_of::<u64>());
    let summaries_are_small = || {
        summary_bytes.saturating_mul(parts.len() * INPUT_PER_SUMMARIES) <= whole.element_count() * matrix.dtype().size()
    };
    let may_cut_columns =
        summary_bytes <= Scratch::LARGEST_PART_BYTES && (summaries_are_small() || shares.cached_rows(matrix).is_some());
    let cuts_columns = |parts: &[(usize, Rect)]| parts.iter().any(|(_, part)| part.rows < whole.rows);
    if cuts_columns(&parts) && !may_cut_columns && results >= parts.len() {
        let panels = shares.cut(whole.cols).into_iter();
        parts = panels.map(|(device, cols)| (device, Rect { left: cols.start, cols: cols.len(), ..whole })).collect();
    }

    if !columns.is_whole && !cuts_columns(&parts) {
        let piece = |(device, part): (usize, Rect)| {
            let of_panel = Reduction { input: columns.matrix.part(part), per: Per::Column, ..reduction.clone() };
            (
                device,
                Piece::new(of_panel, outputs.iter().map(|row| row.part(Rect { rows: reduction.groups(), ..part }))),
            )
        };
        return Ok(Division::new("panels of the results", parts.into_iter().map(piece)));
    }
    let scratch = Scratch::new(parts.len(), DType::U64, (words_per_column, results))?;
    // SAFETY: the division keeps the scratch. One piece writes each part, and only the merge reads it.
    let (summaries, stacked) = unsafe { (scratch.parts(), scratch.stacked()) };
    let pieces =
        parts.into_iter().zip(summaries).map(|((device, part), own)| (device, Piece::new(columns.part(part), [own])));
    let finish = Reduction { partial_summaries: Some(*stacked), ..reduction.clone() };
    let merge = Merge::OnDevice(Piece::new(finish, outputs.iter().copied()).into());
    Ok(Division::new("panels of the input", pieces).merged(merge, [scratch]))
}
