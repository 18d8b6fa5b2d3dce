//! Divides labelled rows into *rounds*, each of which has all the rows of some labels.
//!
//! A round reads its rows in rising order, so it is a single pass over a file, and holds them all on the device. There they
//! are visited label by label. The pairs to compare then form a *band* of blocks along the diagonal.

use crate::Result;
use crate::base::{on_all_cores, try_filled};
use crate::input::true_indices;
use crate::pass::sample::collected;
use rayon::prelude::*;
use std::borrow::Cow;

/// The labels of all rows, with the number of rows that each label has.
pub struct Rounds<'a> {
    /// Each label that is not negative is an index into `sizes`.
    labels: Cow<'a, [i64]>,
    sizes: Vec<usize>,
}

/// The rows of a range of labels.
pub struct Round<'a> {
    /// The label of every row of the matrix.
    labels: &'a [i64],
    first_label: i64,
    /// The number of rows of each of the round's own labels. The first number is not 0.
    sizes: &'a [usize],
}

/// The order in which a round's rows are visited. A row is named by its place among those rows.
pub struct Bands {
    /// The row of each index. The rows of one label are adjacent, and in rising order.
    pub order: Vec<u32>,
    /// For each index, the end of the indices that have its label.
    pub ends: Vec<u32>,
}

impl<'a> Rounds<'a> {
    pub fn new(labels: &'a [i64]) -> Result<Self> {
        let largest = on_all_cores(|| labels.par_iter().copied().reduce(|| 0, i64::max)) as usize;
        let (labels, count) = if largest < labels.len() { (labels.into(), largest + 1) } else { renumbered(labels)? };
        let mut sizes = try_filled(0, count)?;
        labels.iter().filter(|&&label| label >= 0).for_each(|&label| sizes[label as usize] += 1);
        Ok(Self { labels, sizes })
    }

    /// Rounds of at most so many rows. A label that has more rows is a round by itself. Negative labels are in no round.
    pub fn of_at_most(&self, most_rows: usize) -> impl Iterator<Item = Round<'_>> {
        let mut end = 0;
        std::iter::from_fn(move || {
            let first = (end..self.sizes.len()).find(|&label| self.sizes[label] > 0)?;
            let mut rows = self.sizes[first];
            let does_not_fit = |&label: &usize| {
                rows += self.sizes[label];
                rows > most_rows
            };
            end = (first + 1..self.sizes.len()).find(does_not_fit).unwrap_or(self.sizes.len());
            Some(Round { labels: &self.labels, first_label: first as i64, sizes: &self.sizes[first..end] })
        })
    }
}

/// Numbers the labels from 0 without gaps, in their own order. Returns the new labels, and the number of different ones.
fn renumbered(labels: &[i64]) -> Result<(Cow<'static, [i64]>, usize)> {
    let (mut different, mut numbers) = (collected(labels.len(), labels.iter().copied())?, try_filled(0, labels.len())?);
    on_all_cores(|| {
        different.par_sort_unstable();
        different.dedup();
        let number_of =
            |&label: &i64| if label < 0 { label } else { different.partition_point(|&it| it < label) as i64 };
        numbers.par_iter_mut().zip(labels).for_each(|(number, label)| *number = number_of(label));
    });
    Ok((numbers.into(), different.len()))
}

impl Round<'_> {
    /// The round's rows, in rising order.
    pub fn rows(&self) -> Result<Vec<usize>> {
        let are_members = self.labels.iter().map(|&label| self.place_of(label) < self.sizes.len());
        Ok(true_indices(are_members, try_filled(0, self.sizes.iter().sum::<usize>() + 1)?))
    }

    /// The bands of the round's [rows](Self::rows), unless they all have the same label. This is a counting sort.
    pub fn bands(&self, rows: &[usize]) -> Result<Option<Bands>> {
        if self.sizes[0] == rows.len() {
            return Ok(None);
        }
        let (mut order, mut ends) = (try_filled(0, rows.len())?, try_filled(0, rows.len())?);
        let (mut next_indices, mut start) = (try_filled(0, self.sizes.len())?, 0);
        for (next_index, size) in next_indices.iter_mut().zip(self.sizes) {
            ends[start..start + size].fill((start + size) as u32);
            (*next_index, start) = (start, start + size);
        }
        for (place, &row) in rows.iter().enumerate() {
            let next_index = &mut next_indices[self.place_of(self.labels[row])];
            order[*next_index] = place as u32;
            *next_index += 1;
        }
        Ok(Some(Bands { order, ends }))
    }

    /// The index of a label in `sizes`. A label that does not belong to this round gets an index past the end of `sizes`.
    fn place_of(&self, label: i64) -> usize {
        label.wrapping_sub(self.first_label) as usize
    }
}
