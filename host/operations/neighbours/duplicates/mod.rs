//! Groups of rows that chains of close pairs connect.

mod linking;
mod rounds;
mod verify;

use super::searches::{SHARE_OF_MEASURING, refuse_bad_rows};
use super::{Metric, check_within, checked, search::Tally};
use crate::base::{on_all_cores, try_filled};
use crate::engine::{Call, Expected, Operation, Outputs, Sequence};
use crate::input::{Measured, Missing};
use crate::pass::{Prepared, Task};
use crate::reduction::Labels;
use crate::{Engine, Input, Report, Request, Result, Selection, View, ViewMut, operations::copy::Copying};
use linking::Linking;
use ndarray::Array1;
use rayon::prelude::*;
use rounds::{Bands, Rounds};

/// The share of the progress that is left for writing the groups.
const SHARE_OF_WRITING: f64 = 0.02;

const MATRIX: &str = "A";

/// What counts as a duplicate, for [`Engine::duplicates`] or [`Request::duplicates`].
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Duplicates {
    within: f64,
    metric: Metric,
}

/// What [`Engine::duplicates`] found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DuplicateGroups {
    /// The group of each row, which is the lowest row that a chain of close pairs connects it to.
    pub groups: Array1<i64>,
    /// What the request did.
    pub report: Report,
}

impl Duplicates {
    /// Counts two rows as duplicates if their Euclidean distance is this or less.
    pub fn within(distance: f64) -> Self {
        Self { within: distance, metric: Metric::L2 }
    }

    /// Sets how the distance between two rows is measured: [`Metric::L2`] or [`Metric::Cosine`].
    pub fn metric(self, metric: Metric) -> Self {
        Self { metric, ..self }
    }
}

impl<'a> Request<'a, Duplicates> {
    /// Gives each row of `a` its group, which is the lowest row that a chain of close pairs connects it to. The pairs are
    /// those of [`Request::pairs`], but they are never listed, so the memory grows only with the rows.
    ///
    /// `by` is a vector with an integer label for each row. Only rows with the same label are then compared, and a row
    /// with a negative label is compared with no other.
    ///
    /// The result is a vector of i64. The rows that are their own group are those to keep.
    pub fn duplicates(a: impl Into<Input<'a>>, by: Option<Input<'a>>, duplicates: Duplicates) -> Self {
        Self::new(duplicates, [a.into()].into_iter().chain(by))
    }
}

impl Engine {
    /// The groups of duplicates, among rows of any number. [`Request::duplicates`] can write them to a file.
    ///
    /// ```
    /// use ndarray::array;
    ///
    /// let (engine, points) = (tiled::Engine::builder().open()?, array![[0.0], [9.0], [2.0], [1.0]]);
    /// let found = engine.duplicates(points.view(), None, tiled::Duplicates::within(1.0))?;
    /// assert_eq!(found.groups, array![0, 1, 0, 0]);
    /// # Ok::<(), tiled::Error>(())
    /// ```
    pub fn duplicates<'a>(
        &self,
        a: impl Into<Input<'a>>,
        by: Option<Input<'a>>,
        duplicates: Duplicates,
    ) -> Result<DuplicateGroups> {
        let mut groups = Vec::new();
        let report = self.run(Request::duplicates(a, by, duplicates).output_vec(&mut groups))?;
        Ok(DuplicateGroups { groups: groups.into(), report })
    }
}

impl Operation for Duplicates {
    fn iterates(&self) -> bool {
        true
    }

    fn results(&self, inputs: &[Input]) -> Result<Vec<Expected>> {
        let (rows, _) = checked(&inputs[..1])?.0.shape();
        check_within(self.within, self.metric)?;
        label_column(inputs, rows)?;
        Ok(vec![Expected::row_numbers(&[rows])])
    }

    fn run(&self, sequence: &mut Sequence, call: Call, outputs: Outputs) -> Result<()> {
        let measured = sequence.measure(&call.inputs[0], Missing::Filled)?;
        let start = if measured.passes().is_empty() { 0.0 } else { SHARE_OF_MEASURING };
        sequence.run(&measured.passes(), start)?;
        let until = |share: f64| start + (1.0 - SHARE_OF_WRITING - start) * share;

        let (matrix, (rows, _)) = (measured.prepared(), measured.prepared().shape());
        let labels = label_column(call.inputs, rows)?.map(Labels::read).transpose()?;
        let groups = match &labels {
            None => self.link(sequence, &matrix, &matrix, None, until(1.0))?,
            Some(labels) => self.link_by_labels(sequence, (&call.inputs[0], &measured), labels, until)?,
        };

        let copy = Copying(View::new(&groups, 1, rows)?.into());
        sequence.run(&[Task::new(copy, [outputs.only((1, rows))?])], 1.0)?;
        sequence.report().shape = vec![rows];
        sequence.verify(|| verify::check(&matrix, labels.as_deref(), *self, &groups))
    }
}

impl Duplicates {
    /// Returns the group of each row. `until` turns a share of the rows into the request's progress.
    fn link_by_labels(
        &self,
        sequence: &mut Sequence,
        (input, measured): (&Input, &Measured),
        labels: &[i64],
        until: impl Fn(f64) -> f64,
    ) -> Result<Vec<i64>> {
        let (matrix, mut groups) = (measured.prepared(), own_numbers(labels.len())?);
        let (most_rows, mut rows_done) = (Linking::most_rows_in_bands(&sequence.machine()?, &matrix), 0);
        for (earlier_rounds, round) in Rounds::new(labels)?.of_at_most(most_rows).enumerate() {
            sequence.poll()?;
            let rows = round.rows()?;
            let (bands, selection) = on_all_cores(|| rayon::join(|| round.bands(&rows), || Selection::from(&rows[..])));
            let (bands, selected) = (bands?, input.clone().select(0, selection)?);
            let part = measured.prepare_likewise(&selected)?;
            rows_done += rows.len();
            let until = until(rows_done as f64 / labels.len() as f64);
            let roots = self.link(sequence, &matrix, &part.prepared(), bands.as_ref(), until)?;
            if earlier_rounds > 0 {
                // The report would otherwise string together the plans of all the rounds.
                sequence.report().plan =
                    format!("{} rounds of about {most_rows} rows, label by label", earlier_rounds + 1);
            }

            let row_at = |index: usize| rows[bands.as_ref().map_or(index, |bands| bands.order[index] as usize)];
            for (index, &root) in roots.iter().enumerate().filter(|&(index, &root)| root as usize != index) {
                groups[row_at(index)] = row_at(root as usize) as i64;
            }
        }
        Ok(groups)
    }

    /// Runs the pass on some rows of the `whole` matrix, and returns the lowest index of each index's group.
    fn link(
        &self,
        sequence: &mut Sequence,
        whole: &Prepared,
        part: &Prepared,
        bands: Option<&Bands>,
        until: f64,
    ) -> Result<Vec<i64>> {
        let ((rows, _), mut tally) = (part.shape(), Tally::default());
        let mut parents = own_numbers(rows)?;
        let pass = Linking { matrix: part.clone(), bands, duplicates: *self };
        sequence.run(&[Task::new(pass, [ViewMut::new(&mut parents, rows, 1)?, tally.as_output()])], until)?;
        if tally.bad_rows.times_raised > 0 {
            // A row of the part lies at least as far down in the whole matrix.
            refuse_bad_rows(sequence, whole, MATRIX, tally.bad_rows.first_row as usize)?;
        }
        // A parent comes before its children, so it has found its root before they look.
        for index in 0..rows {
            parents[index] = parents[parents[index] as usize];
        }
        Ok(parents)
    }
}

/// A vector in which each element is its own index.
fn own_numbers(length: usize) -> Result<Vec<i64>> {
    let mut numbers = try_filled(0, length)?;
    on_all_cores(|| numbers.par_iter_mut().enumerate().for_each(|(index, number)| *number = index as i64));
    Ok(numbers)
}

/// The labels, if the request has any.
fn label_column<'a>(inputs: &'a [Input], rows: usize) -> Result<Option<View<'a>>> {
    let things = format!("rows in {}", inputs[0].describe(MATRIX));
    inputs.get(1).map(|labels| labels.as_labels(rows, &things)).transpose()
}
