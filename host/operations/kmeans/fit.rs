//! The passes of k-means, and what the host does between them.
//!
//! Between two iterations the host reads only the inertia, and the size and the shift of each cluster.

use super::assignment::{Assigned, Assignment, ROWS_PER_STEP};
use super::rows::Rows;
use super::shortcuts::{self, Loosening, Shortcuts};
use super::{KMeans, empty_clusters, moving::Moving, start, verify};
use crate::base::{on_all_cores, size, try_filled};
use crate::engine::{Sequence, Workspace};
use crate::input::{Measured, Missing};
use crate::matrix::Storage;
use crate::operations::copy::Copying;
use crate::operations::neighbours::{NearestCentre, searches::refuse_bad_rows};
use crate::pass::{Prepared, Task, division::store_bytes, values};
use crate::plan::Machine;
use crate::reduction::Reduction;
use crate::{Clustering, DType, Error, ErrorKind, Input, Metric, Per, ResidentMatrix, Result, Statistic};
use crate::{View, ViewMut, Writable};
use kernels::kmeans::ROWS_PER_COUNT;
use rayon::prelude::*;

/// The passes keep a quarter of the budget for their panels, up to this size. The matrix is cached in the rest.
const ROOM_FOR_PANELS: usize = 3 << 30;

/// The device memory that a pass needs for one element of the centres: its sums, its mean, and copies of it.
const BYTES_PER_CENTRE_ELEMENT: usize = 64;

/// The device memory that a pass needs for one element of a panel, at most, if short rows count as this many elements.
const BYTES_PER_PANEL_ELEMENT: usize = 64;
const SHORTEST_ROW: usize = 128;

/// The state stays on the device if it takes at most this share of the budget.
const LARGEST_SHARE_FOR_STATE: f64 = 0.25;

/// The state is this many matrices, and the device rounds each one's memory up.
const MATRICES_OF_STATE: usize = 6;

/// The progress and a dry run count on this many more iterations, unless the limit comes sooner.
const EXPECTED_ITERATIONS: usize = 20;

/// The share of the remaining progress that a pass over the columns' statistics stands for.
const SHARE_OF_MEASURING: f64 = 0.05;

const MATRIX: &str = "the matrix";

pub fn run(kmeans: &KMeans, sequence: &mut Sequence, inputs: &[Input], outputs: Vec<ViewMut>) -> Result<()> {
    let input = sequence.measure(&inputs[0], Missing::Filled)?;
    let rows = Rows { matrix: input.prepared(), metric: kmeans.metric };
    let (k, count, cols) = (kmeans.k, rows.count(), rows.cols());
    let Machine { device_budget: budget, granularity, .. } = sequence.machine()?;

    // Several devices exchange their results through the host.
    let of_elements = 2 * (count + k * cols) * size_of::<f64>() + count * shortcuts::Memory::BYTES_PER_ROW;
    let state_bytes = of_elements + MATRICES_OF_STATE * granularity;
    let on_device = sequence.device_count() == 1 && state_bytes as f64 <= LARGEST_SHARE_FOR_STATE * budget as f64;
    let mut large = |dtype, shape| State::new(sequence, dtype, shape, on_device);
    let (mut labels, mut distances) = (large(DType::I64, (count, 1))?, large(DType::F64, (count, 1))?);
    let (mut centres, mut means) = (large(DType::F64, (k, cols))?, large(DType::F64, (k, cols))?);
    let (mut total, mut sizes, mut shifts) = ([0.0], try_filled(0i64, k)?, try_filled(0.0, k)?);
    let assigned = Assigned {
        labels: labels.matrix(),
        distances: distances.matrix(),
        total: ViewMut::new(&mut total, 1, 1)?.into(),
        clusters: Some((means.matrix(), ViewMut::new(&mut sizes, k, 1)?.into())),
    };
    let (centres, shifts) = (centres.matrix(), ViewMut::new(&mut shifts, k, 1)?.into());

    let has_shortcuts =
        on_device && kmeans.max_iterations > 0 && NearestCentre::can_give_bounds((k, cols)) && !sequence.is_dry();
    let mut memory = has_shortcuts.then(|| shortcuts::Memory::for_bounds(sequence, count)).transpose()?;
    let room = (k * cols * BYTES_PER_CENTRE_ELEMENT).saturating_add(ROOM_FOR_PANELS.min(budget / 4));
    let kept = sequence.keep(rows.matrix.elements, room, DType::F32)?;
    if let Some(memory) = &mut memory {
        let smallest_panel = ROWS_PER_STEP * (cols.max(SHORTEST_ROW) * BYTES_PER_PANEL_ELEMENT + k);
        memory.add_packed_rows(sequence, (count, cols), room.saturating_add(smallest_panel))?;
    }

    let is_uploaded_again = !stays_on_device(rows.matrix.elements, kept);
    let (shortcuts, passes, rows_skipped, done) = (None, 0, 0, 0.0);
    let source = (&inputs[0], &input);
    let mut fit = Fit { sequence, source, rows, assigned, centres, shifts, shortcuts, passes, rows_skipped, done };
    for task in input.passes() {
        fit.run_over_matrix(task, SHARE_OF_MEASURING)?;
    }
    let first_centres = start::first_centres(&mut fit, kmeans, inputs.get(1))?;
    fit.begin_at(&first_centres)?;
    // A centre without a direction is not on the sphere, where the bounds hold.
    let bounds_hold = first_centres.chunks(cols).all(|centre| fit.rows.can_be_centre(centre));
    fit.shortcuts = memory.as_mut().filter(|_| bounds_hold).map(shortcuts::Memory::shortcuts);
    drop(first_centres);
    // An empty cluster needs exact distances. Measuring them in every pass costs nothing beside an upload, and saves one.
    let may_estimate = fit.shortcuts.is_some() && !is_uploaded_again;
    let clustering = fit.iterate(kmeans, may_estimate)?;

    // The outputs may be anywhere, so passes write them too.
    let verification = fit.sequence.report().verification;
    let statistics = if kmeans.column_statistics { input.last_column_statistics()? } else { Vec::new() };
    let statistics = View::new(&statistics, statistics.len() / cols, cols)?;
    let copies = [*centres, *assigned.labels.t(), statistics].into_iter().zip(outputs);
    sequence
        .run(&copies.map(|(result, output)| Task::new(Copying(result.into()), [output])).collect::<Vec<_>>(), 1.0)?;
    let (is_dry, report) = (sequence.is_dry(), sequence.report());
    let guess = if is_dry { "perhaps " } else { "" };
    report.plan = format!("Lloyd's algorithm, in {guess}{} passes, with {} cached", clustering.passes, size(kept));
    (report.verification, report.clustering) = (verification, Some(clustering));
    Ok(())
}

/// Whether all of a matrix is on the device between two passes, if the request keeps this many bytes of it.
fn stays_on_device(matrix: View, kept: usize) -> bool {
    let parts = Some(matrix.packed_parts()).filter(|parts| !parts.is_empty()).unwrap_or(vec![matrix]);
    let is_held = |part: &View| match part.cached() {
        Some(cached) => cached.rows.bytes() >= cached.rows.source.bytes(),
        None => matches!(part.storage(), Storage::Resident(..)),
    };
    parts.iter().filter(|part| !is_held(part)).map(View::bytes).sum::<usize>() <= kept
}

/// A matrix that lasts from pass to pass.
enum State {
    OnDevice(ResidentMatrix),
    OnHost(Workspace),
}

impl State {
    fn new(sequence: &mut Sequence, dtype: DType, shape: (usize, usize), on_device: bool) -> Result<Self> {
        match on_device {
            true => sequence.matrix_on_device(dtype, shape).map(Self::OnDevice),
            false => sequence.workspace(dtype, shape, None).map(Self::OnHost),
        }
    }

    fn matrix(&mut self) -> Writable<'_> {
        match self {
            Self::OnDevice(matrix) => matrix.view_mut().into(),
            Self::OnHost(workspace) => workspace.matrix(),
        }
    }
}

pub struct Fit<'a, 's> {
    pub sequence: &'a mut Sequence<'s>,
    /// The input that the rows come from, and what has been measured of its columns.
    source: (&'a Input<'a>, &'a Measured<'a>),
    pub rows: Rows<'a>,
    /// What the last pass over the matrix has found.
    assigned: Assigned<'a>,
    centres: Writable<'a>,
    /// A column with the distance by which each centre has last moved.
    shifts: Writable<'a>,
    /// Only the iterations have shortcuts, and only if their state is on the device.
    shortcuts: Option<Shortcuts<Writable<'a>>>,
    /// How often the matrix has been read.
    passes: usize,
    rows_skipped: usize,
    /// The progress so far.
    done: f64,
}

impl<'a> Fit<'a, '_> {
    /// Runs a pass, which takes this share of the progress that is left.
    pub fn run(&mut self, task: Task, share: f64) -> Result<()> {
        self.done += share * (1.0 - self.done);
        self.sequence.run(&[task], self.done)?;
        // The report would otherwise string together the plans of hundreds of passes.
        self.sequence.report().plan.clear();
        Ok(())
    }

    fn run_over_matrix(&mut self, task: Task, share: f64) -> Result<()> {
        self.passes += 1;
        self.run(task, share)
    }

    /// Brings a matrix to the host in f64, row by row.
    fn download(&mut self, matrix: Prepared) -> Result<Vec<f64>> {
        let (rows, cols) = matrix.shape();
        let mut elements = try_filled(0.0, rows.saturating_mul(cols))?;
        self.run(Task::new(Copying(matrix), [ViewMut::new(&mut elements, rows, cols)?]), 0.0)?;
        Ok(elements)
    }

    /// Brings the rows with these numbers to the host, one after the other. Under the cosine, each is brought to the length 1.
    ///
    /// A pass gathers the rows, so those that the device holds need not be read from their file or decoded again.
    pub fn gather(&mut self, numbers: &[usize]) -> Result<Vec<f64>> {
        let (input, measured) = self.source;
        let selected = input.clone().select(0, numbers)?;
        let (mut elements, rows) = (self.download(measured.prepare_likewise(&selected)?.prepared())?, &self.rows);
        on_all_cores(|| elements.par_chunks_mut(rows.cols()).for_each(|row| rows.normalise(row)));
        Ok(elements)
    }

    /// As [`Self::gather`], for rows that must all be finite.
    pub fn gather_finite(&mut self, numbers: &[usize]) -> Result<Vec<f64>> {
        let elements = self.gather(numbers)?;
        if !elements.iter().all(|element| element.is_finite()) {
            refuse_bad_rows(self.sequence, &self.rows.matrix, MATRIX, 0)?;
        }
        Ok(elements)
    }

    /// Gives each row its nearest centre, and returns the inertia. With `may_estimate`, the distances and the inertia are only
    /// upper bounds.
    fn assign(&mut self, centres: View, takes_means: bool, may_estimate: bool, share: f64) -> Result<f64> {
        let Rows { matrix, metric } = self.rows.clone();
        let outputs = Assigned { clusters: self.assigned.clusters.filter(|_| takes_means), ..self.assigned };
        let assignment =
            Assignment { rows: matrix.clone(), centres, metric, shortcuts: self.shortcuts.clone(), may_estimate };
        self.run_over_matrix(Task::writing(assignment, outputs.list()), share)?;
        if let Some(shortcuts) = &mut self.shortcuts {
            // Until the centres move, every row keeps its label.
            shortcuts.are_filled = true;
            shortcuts.search_only(try_filled(0, self.rows.count().div_ceil(ROWS_PER_COUNT))?, centres.shape().0);
        }
        let total = values(*self.assigned.total)?[0];
        if may_estimate && !total.is_finite() {
            return self.measure(centres, 0.0);
        }
        if !total.is_finite() {
            let distances: Vec<f64> = self.assigned.distances.to_vec()?;
            if let Some(row) = distances.iter().position(|distance| distance.is_nan()) {
                refuse_bad_rows(self.sequence, &matrix, MATRIX, row)?;
            }
            let message = format!(
                "cannot cluster {}: the distances are beyond the range of f64",
                matrix.elements.describe(MATRIX)
            );
            return Err(Error::new(ErrorKind::Input, message)
                .with_help("divide it by a number that brings its elements nearer to 1"));
        }
        Ok(if metric == Metric::L2 { total * total } else { total })
    }

    /// Gives each row its nearest centre and its exact distance, and returns the inertia.
    pub fn measure(&mut self, centres: View, share: f64) -> Result<f64> {
        self.assign(centres, false, false, share)
    }

    /// The distance of each row from the nearest of these centres.
    pub fn distances_from(&mut self, centres: View, share: f64) -> Result<Vec<f64>> {
        self.measure(centres, share)?;
        self.download((*self.assigned.distances.t()).into())
    }

    fn means(&self) -> Writable<'a> {
        let (means, _) = self.assigned.clusters.expect("the fit has room for the means");
        means
    }

    fn begin_at(&mut self, centres: &[f64]) -> Result<()> {
        for matrix in [self.centres, self.means()].into_iter().filter(|_| !self.sequence.is_dry()) {
            // SAFETY: the matrix belongs to the fit, and no pass is running.
            unsafe { store_bytes(matrix, bytemuck::cast_slice(centres)) }?;
        }
        // Under the cosine, this brings the centres to the length 1.
        self.move_centres().map(drop)
    }

    /// Moves the centres to the means, and returns the norm of their shifts.
    fn move_centres(&mut self) -> Result<f64> {
        self.run(
            Task::writing(Moving { means: *self.means(), metric: self.rows.metric }, [self.centres, self.shifts]),
            0.0,
        )?;
        Ok(values(*self.shifts)?.into_iter().fold(0.0, f64::hypot))
    }

    /// Finds the rows that the next pass must search, now that the centres have moved away from this inertia.
    fn loosen_bounds(&mut self, inertia: f64) -> Result<()> {
        let Some(mut shortcuts) = self.shortcuts.take() else { return Ok(()) };
        let ((k, _), counts) = (self.centres.shape(), self.rows.count().div_ceil(ROWS_PER_COUNT));
        let (assigned, shifts, metric) = (self.assigned, *self.shifts.t(), self.rows.metric);
        let (loosening, mut unsettled) =
            (Loosening { assigned, shortcuts: shortcuts.clone(), shifts, metric }, try_filled(0u32, counts)?);
        self.run(Task::new(loosening, [ViewMut::new(&mut unsettled, 1, counts)?]), 0.0)?;
        shortcuts.check_frame(inertia);
        self.rows_skipped += shortcuts.search_only(unsettled, k);
        self.shortcuts = Some(shortcuts);
        Ok(())
    }

    /// Gives a far row to each empty cluster. Returns the clusters whose means have changed.
    fn fill_empty_clusters(&mut self, are_estimated: bool) -> Result<Vec<usize>> {
        let (_, sizes) = self.assigned.clusters.expect("the fit has room for the sizes");
        if self.sequence.is_dry() || !sizes.to_vec::<i64>()?.contains(&0) {
            return Ok(Vec::new());
        }
        if are_estimated {
            self.measure(*self.centres, 0.0)?;
        }
        let assigned = self.assigned;
        empty_clusters::fill(self, assigned)
    }

    /// The norm of the centres' shifts at which they have settled.
    fn settled_shift(&mut self, tolerance: f64) -> Result<f64> {
        let cols = self.rows.cols();
        // The variances of rows of length 1 add up to at most 1.
        let mut spread = 1.0;
        if tolerance > 0.0 && self.rows.metric == Metric::L2 {
            let mut deviations = try_filled(0.0, cols)?;
            let reduction = Reduction::new(self.rows.matrix.clone(), Per::Column, vec![Statistic::Std], 0);
            self.run_over_matrix(Task::new(reduction, [ViewMut::new(&mut deviations, 1, cols)?]), SHARE_OF_MEASURING)?;
            spread = deviations.into_iter().fold(0.0, f64::hypot);
        }
        Ok(spread * (tolerance / cols as f64).sqrt())
    }

    /// Iterates until the centres have settled, and leaves the labels that belong to the last centres.
    fn iterate(&mut self, kmeans: &KMeans, may_estimate: bool) -> Result<Clustering> {
        let (is_dry, centres) = (self.sequence.is_dry(), *self.centres);
        let limit = if is_dry { kmeans.max_iterations.min(EXPECTED_ITERATIONS) } else { kmeans.max_iterations };
        let settled = if limit > 0 { self.settled_shift(kmeans.tolerance)? } else { 0.0 };

        let (mut iterations, mut shift, mut inertia, mut refilled) = (0, f64::INFINITY, f64::NAN, Vec::new());
        while iterations < limit && (shift > settled || iterations == 0 || is_dry) {
            let passes_to_come = (limit - iterations).min(EXPECTED_ITERATIONS) + 1;
            inertia = self.assign(centres, true, may_estimate, 1.0 / passes_to_come as f64)?;
            refilled = self.fill_empty_clusters(may_estimate)?;
            (iterations, shift) = (iterations + 1, self.move_centres()?);
            if shift > 0.0 {
                self.loosen_bounds(inertia)?;
            }
        }
        let (rows, labels) = (self.rows.clone(), *self.assigned.labels);
        let checks_centres = iterations > 0;
        self.sequence.verify(|| {
            if checks_centres { verify::centres(&rows, centres, labels, &refilled) } else { Ok(Default::default()) }
        })?;
        let of_centres = self.sequence.report().verification.unwrap_or_default();

        if shift > 0.0 || may_estimate || is_dry {
            inertia = self.measure(centres, 0.9)?;
        }
        self.sequence.verify(|| verify::labels(&rows, centres, labels, of_centres))?;
        let (inertia, converged) =
            if is_dry { (f64::NAN, false) } else { (inertia, iterations > 0 && shift <= settled) };
        Ok(Clustering { inertia, iterations, converged, passes: self.passes, rows_skipped: self.rows_skipped })
    }
}
