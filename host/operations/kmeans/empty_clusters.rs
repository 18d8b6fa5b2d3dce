//! Gives each empty cluster one of the rows that are farthest from their centres, as scikit-learn does.

use super::assignment::Assigned;
use super::fit::Fit;
use crate::base::try_filled;
use crate::pass::{Task, division::store_bytes};
use crate::reduction::Reduction;
use crate::{Input, Per, Result, Statistic, View, ViewMut, Writable};
use std::{cmp::Reverse, collections::BinaryHeap};

/// The host reads the distances in blocks of this many rows.
const ROWS_PER_BLOCK: usize = 512;

/// Makes a far row the mean of each empty cluster, and takes that row out of the mean of its own cluster. Returns the
/// clusters whose means have changed.
///
/// A cluster stays empty if every row lies on its centre, as when there are fewer distinct rows than clusters.
pub fn fill(fit: &mut Fit, assigned: Assigned) -> Result<Vec<usize>> {
    let (means, sizes) = assigned.clusters.expect("the pass has taken the means");
    let mut sizes: Vec<i64> = sizes.to_vec()?;
    let mut empty: Vec<usize> = (0..sizes.len()).rev().filter(|&cluster| sizes[cluster] == 0).collect();
    let (mut farthest, mut changed) = (Farthest::new(fit, *assigned.distances)?, Vec::new());

    while let Some(&taker) = empty.last()
        && let Some(row) = farthest.next(|distance| fit.rows.euclidean(distance) > 0.0)?
    {
        let giver = assigned.labels.slice(row..=row, ..).to_vec::<i64>()?[0] as usize;
        let elements = fit.rows.read(row)?;
        if sizes[giver] > 1 && fit.rows.can_be_centre(&elements) {
            sizes[giver] -= 1;
            let without_row = |(mean, element): (f64, &f64)| mean + (mean - element) / sizes[giver] as f64;
            let mean: Vec<f64> =
                means.slice(giver..=giver, ..).to_vec()?.into_iter().zip(&elements).map(without_row).collect();
            set_row(means, giver, &mean)?;
            set_row(means, taker, &elements)?;
            changed.extend([giver, taker]);
            empty.pop();
        }
    }
    Ok(changed)
}

/// Lists the rows from the farthest to the nearest. The device finds the largest distance in each block of rows, so the
/// host reads only the few blocks that hold the farthest rows.
struct Farthest<'a> {
    distances: View<'a>,
    /// Rows and unread blocks, each with the bits of its largest distance and its first row. Positive floats sort as
    /// their bits do.
    queue: BinaryHeap<(u64, Reverse<usize>, Queued)>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Queued {
    Row,
    Block,
}

impl<'a> Farthest<'a> {
    fn new(fit: &mut Fit, distances: View<'a>) -> Result<Self> {
        // The rows that are left over make one more block, which is read first.
        let blocks = fit.rows.count() / ROWS_PER_BLOCK;
        let mut largest = try_filled(f64::INFINITY, blocks + 1)?;
        if blocks > 0 {
            let in_blocks =
                Input::from(distances.slice(..blocks * ROWS_PER_BLOCK, ..)).reshape(&[blocks as isize, -1])?;
            let reduction = Reduction::new(in_blocks.view(), Per::Row, vec![Statistic::Max], 0);
            fit.run(Task::new(reduction, [ViewMut::new(&mut largest[..blocks], 1, blocks)?]), 0.0)?;
        }
        let queued =
            |(block, largest): (usize, f64)| (largest.to_bits(), Reverse(block * ROWS_PER_BLOCK), Queued::Block);
        Ok(Self { distances, queue: largest.into_iter().enumerate().map(queued).collect() })
    }

    /// The next row, as long as its distance `is_far_enough`.
    fn next(&mut self, is_far_enough: impl Fn(f64) -> bool) -> Result<Option<usize>> {
        while let Some((bits, Reverse(top), queued)) = self.queue.pop()
            && is_far_enough(f64::from_bits(bits))
        {
            if queued == Queued::Row {
                return Ok(Some(top));
            }
            let (rows, _) = self.distances.shape();
            let block: Vec<f64> = self.distances.slice(top..rows.min(top + ROWS_PER_BLOCK), ..).t().to_vec()?;
            self.queue
                .extend((top..).zip(block).map(|(row, distance)| (distance.to_bits(), Reverse(row), Queued::Row)));
        }
        Ok(None)
    }
}

fn set_row(matrix: Writable, row: usize, elements: &[f64]) -> Result<()> {
    // SAFETY: the matrix belongs to the fit, and no pass is running.
    unsafe { store_bytes(matrix.slice(row..=row, ..), bytemuck::cast_slice(elements)) }
}
