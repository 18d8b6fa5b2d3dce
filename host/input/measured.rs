//! Turns an input into the matrix that a pass reads. This is the one place where columns are measured for a step.
//!
//! Nothing runs here. Each step that needs statistics gets room for them and a pass that measures them, so an operation can
//! plan all its passes before the first one starts.

use super::columns::Columns;
use super::huge_integers::{FIRST_INEXACT_INTEGER, split, starts_with_huge_integers};
use super::reshaping::{ACROSS, DOWN};
use super::steps::{AxisFromLast, Step};
use super::{Input, number_view};
use crate::pass::Task;
use crate::pass::{Action, Prepared, PreparedStep};
use crate::{Error, ErrorKind, Result, View};

/// What becomes of the values that are still missing after an input's last step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Missing {
    /// Each takes the mean of its column.
    Filled,
    /// They stay missing, for an operation that skips them.
    Kept,
    /// They stay missing, for an operation that fills them from their columns itself. But a value that was marked before a
    /// transpose takes the mean of its original column.
    KeptInColumns,
}

/// An input that passes can read, once the passes that measure its columns have run.
pub struct Measured<'a> {
    input: &'a Input<'a>,
    matrix: Prepared<'a>,
    missing: Missing,
    is_dry: bool,
    /// What is measured for this input, in the order in which the passes must run. `matrix` has views of it.
    columns: Vec<Columns<'a>>,
    /// The shifts that had to be split into two terms. `matrix` has views of them.
    split_shifts: Vec<[Vec<f64>; 2]>,
    /// The rough means that huge integers lose before their columns are measured in earnest.
    rough_means: Option<PreparedStep<'a>>,
    /// The statistics that the input's own steps use, in order.
    used: Vec<Statistics<'a>>,
    /// The axis along which a missing value's column runs, if a value may be missing after the steps so far.
    missing_axis: Option<AxisFromLast>,
    /// The input that this input is prepared like, if any, with those of its statistics that have yet to be taken.
    inherited: Option<(&'a Measured<'a>, Vec<Statistics<'a>>)>,
}

/// The statistics that one step uses.
#[derive(Clone)]
struct Statistics<'a> {
    action: Action,
    axis: AxisFromLast,
    /// The means, their remainders and any divisors, each as one row.
    rows: Vec<View<'a>>,
    /// How many steps the matrix has up to and with this step.
    end: usize,
    /// Whether they are the statistics of the very rows that the step is applied to.
    are_own: bool,
}

impl<'a> Measured<'a> {
    /// Works out the input's steps. In a dry run, nothing is ever measured.
    pub fn new(input: &'a Input<'a>, missing: Missing, is_dry: bool) -> Result<Self> {
        Self::unresolved(input, missing, is_dry)?.resolved()
    }

    /// Prepares a second input, such as the queries of a search. Where its steps centre, standardise or fill its columns,
    /// they take this input's means and deviations. If it lacks such a step that this input has, the step is added.
    pub fn prepare_likewise<'b>(&'b self, other: &'b Input<'b>) -> Result<Measured<'b>> {
        let of_columns = self.used.iter().filter(|used| used.axis == DOWN).cloned().collect();
        let inherited = Some((self, of_columns));
        Measured { inherited, ..Measured::unresolved(other, self.missing, self.is_dry)? }.resolved()
    }

    /// The matrix that passes read.
    pub fn prepared(&self) -> Prepared<'_> {
        self.matrix.clone()
    }

    /// The passes that measure the columns. They must run, in this order, before any pass reads [`Self::prepared`].
    pub(crate) fn passes(&self) -> Vec<Task<'_>> {
        self.columns.iter().map(Columns::task).collect()
    }

    /// The means, their remainders and the divisors of the last step that has measured the columns, one after the other. A
    /// column that is not measured, or has no known value, has the mean 0 and an infinite divisor.
    pub(crate) fn last_column_statistics(&self) -> Result<Vec<f64>> {
        let (_, cols) = self.matrix.shape();
        let mut table = crate::base::try_filled(f64::NAN, 3 * cols)?;
        let last = self.used.last().filter(|last| last.axis == DOWN && !self.is_dry);
        for (line, row) in table.chunks_mut(cols).zip(last.iter().flat_map(|last| &last.rows)) {
            line.copy_from_slice(&row.to_vec()?);
        }
        let (terms, divisors) = table.split_at_mut(2 * cols);
        // The first step that measures huge integers sees them without their rough means.
        if let Some(rough) = self.rough_means.as_ref().filter(|_| last.is_some() && self.used.len() == 1) {
            let (rough_means, rough_remainders) = (rough.vectors[0].to_vec()?, rough.vectors[1].to_vec::<f64>()?);
            (0..cols).for_each(|col| terms[cols + col] += terms[col] + rough_remainders[col]);
            terms[..cols].copy_from_slice(&rough_means);
        }
        terms.iter_mut().filter(|term| term.is_nan()).for_each(|term| *term = 0.0);
        divisors.iter_mut().filter(|divisor| divisor.is_nan()).for_each(|divisor| *divisor = f64::INFINITY);
        Ok(table)
    }

    /// Whether the input's own steps leave each column with a mean of 0.
    pub(crate) fn is_centred(&self) -> bool {
        let last = self.last_statistics(DOWN, PreparedStep::scales);
        last.is_some_and(|last| last.are_own && last.action != Action::FillIfKnown)
    }

    /// What the report should say about the input's steps.
    pub fn notices(&self) -> Result<Vec<String>> {
        self.input.notices()
    }

    fn unresolved(input: &'a Input<'a>, missing: Missing, is_dry: bool) -> Result<Self> {
        let (matrix, columns, used) = (input.marked_view()?.into(), Vec::new(), Vec::new());
        let (split_shifts, rough_means) = (Vec::new(), None);
        Ok(Self {
            input,
            matrix,
            missing,
            is_dry,
            columns,
            split_shifts,
            rough_means,
            used,
            missing_axis: None,
            inherited: None,
        })
    }

    fn resolved(mut self) -> Result<Self> {
        let input = self.input;
        for (number, step) in input.steps.iter().enumerate() {
            match *step {
                Step::Given { action, ref operands } => self.add_given(action, operands)?,
                Step::Missing { axis, .. } if number == 0 => {
                    self.missing_axis = self.matrix.elements.missing.map(|_| self.axis_of_matrix(axis))
                }
                Step::Missing { value, ref rounded, axis } => {
                    if self.matrix.steps.iter().all(|step| step.action == Action::Mark) {
                        self.matrix.elements.with_missing(value)?;
                        check_is_exact(rounded.view(), self.matrix.elements)?;
                    }
                    self.add_given(Action::Mark, std::slice::from_ref(rounded))?;
                    self.missing_axis = Some(self.axis_of_matrix(axis));
                }
                Step::Measuring { action: Action::FillIfKnown, ref population, .. } => {
                    self.fill_with_means(population.as_deref())?
                }
                Step::Measuring { action, axis, ref population } => {
                    self.center(action, self.axis_of_matrix(axis), population.as_deref())?
                }
            }
        }
        let left_over = self.inherited.iter().flat_map(|(_, statistics)| statistics).map(|left| left.action);
        for action in left_over.filter(|&action| action != Action::FillIfKnown).collect::<Vec<_>>() {
            self.center(action, DOWN, None)?;
        }
        // A missing value is read as 0, which is the mean of a centred column, even after scaling.
        let is_centred = |axis| self.last_statistics(axis, PreparedStep::scales).is_some();
        let must_fill = |axis| match self.missing {
            Missing::Filled => !is_centred(axis),
            Missing::Kept => false,
            Missing::KeptInColumns => axis != DOWN,
        };
        if self.missing_axis.is_some_and(must_fill) {
            self.fill_with_means(None)?;
        }
        self.matrix.check().map(|()| self)
    }

    /// A vector is one column. But a vector that is prepared like a matrix is one more row of that matrix.
    fn axis_of_matrix(&self, axis: AxisFromLast) -> AxisFromLast {
        if self.inherited.is_some() && self.input.axes == 1 { DOWN } else { self.input.axis_of_matrix(axis) }
    }

    fn add_given(&mut self, action: Action, operands: &'a [Input<'a>]) -> Result<()> {
        let vectors = operands.iter().map(|operand| operand.plain("the operand of a step")).collect::<Result<_>>()?;
        let mut step = PreparedStep { action, vectors, widens: !operands.iter().all(Input::is_literal) };
        if step.shifts()
            && let Some(terms) = split(step.vectors[0], if action == Action::Add { -1 } else { 1 })?
        {
            let (rows, cols) = step.vectors[0].shape();
            // SAFETY: `self` keeps the vectors unchanged, and lends out views of them only for as long as it is borrowed.
            let view = |term: &Vec<f64>| View::new(unsafe { &*std::ptr::from_ref(term.as_slice()) }, rows, cols);
            (step.action, step.vectors) = (Action::Center, terms.iter().map(view).collect::<Result<_>>()?);
            self.split_shifts.push(terms);
        }
        self.matrix.steps.push(step);
        self.missing_axis = self.missing_axis.filter(|_| action != Action::Fill);
        Ok(())
    }

    /// Centres or standardises the columns that run along `axis`.
    fn center(&mut self, action: Action, axis: AxisFromLast, population: Option<&'a Input<'a>>) -> Result<()> {
        if action == Action::Center && self.missing_axis.is_some_and(|own| own != axis) {
            self.fill_with_means(None)?;
        }
        self.missing_axis = self.missing_axis.map(|_| axis);
        if action == Action::Standardize || population.is_some() {
            return self.add_measured(action, axis, population);
        }
        // Centring undoes a shift, and may come before a scaling. So the stored elements can often be measured as they are.
        let last = self.last_statistics(axis, is_affine).filter(|last| last.are_own).cloned();
        let mut later = self.take_affine_steps(axis)?;
        later.retain(PreparedStep::scales);
        match last {
            None => self.add_measured(action, axis, None)?,
            Some(Statistics { action: Action::FillIfKnown, rows, .. }) => {
                self.matrix.steps.pop();
                self.add_statistics(action, axis, rows, true);
                self.fill_with_zeros();
            }
            Some(_) => {}
        }
        self.matrix.steps.extend(later);
        Ok(())
    }

    /// The mean of a shifted and scaled column is the shifted and scaled mean, so the filling comes before such steps.
    fn fill_with_means(&mut self, population: Option<&'a Input<'a>>) -> Result<()> {
        let Some(axis) = self.missing_axis.take() else { return Ok(()) };
        if population.is_some() {
            return self.add_measured(Action::FillIfKnown, axis, population);
        }
        let is_centred = self.last_statistics(axis, is_affine).is_some();
        let later = self.take_affine_steps(axis)?;
        match is_centred {
            true => self.fill_with_zeros(),
            false => self.add_measured(Action::FillIfKnown, axis, None)?,
        }
        self.matrix.steps.extend(later);
        Ok(())
    }

    fn fill_with_zeros(&mut self) {
        self.matrix = self.matrix.clone().then(Action::Fill, [number_view(&0.0)]);
    }

    /// How many steps remain without the last ones that `passes` accepts and that treat all of a column alike.
    fn steps_before(&self, axis: AxisFromLast, passes: fn(&PreparedStep<'a>) -> bool) -> usize {
        let steps = self.matrix.transposed_if(axis == ACROSS).steps;
        steps.iter().rposition(|step| !(passes(step) && step.is_same_for_all_rows())).map_or(0, |last| last + 1)
    }

    /// The statistics of the last measuring step, if it is along this axis, and only steps that `passes` accepts follow it.
    fn last_statistics(&self, axis: AxisFromLast, passes: fn(&PreparedStep<'a>) -> bool) -> Option<&Statistics<'a>> {
        self.used.last().filter(|last| last.axis == axis && last.end == self.steps_before(axis, passes))
    }

    /// Removes the last steps that shift or scale whole columns, and returns them.
    fn take_affine_steps(&mut self, axis: AxisFromLast) -> Result<Vec<PreparedStep<'a>>> {
        self.matrix.check()?;
        Ok(self.matrix.steps.split_off(self.steps_before(axis, is_affine)))
    }

    /// Adds a step whose operands are the statistics of the matrix as it is now, or of the population.
    fn add_measured(&mut self, action: Action, axis: AxisFromLast, population: Option<&'a Input<'a>>) -> Result<()> {
        let (rows, cols) = self.matrix.shape();
        if rows == 0 || cols == 0 {
            return Ok(());
        }
        if axis > DOWN {
            let message =
                format!("cannot measure the columns of {}: its axes have been moved", self.input.describe("A"));
            return Err(
                Error::new(ErrorKind::Shape, message).with_help("move them first, and then standardise or fill it")
            );
        }
        if action != Action::FillIfKnown && population.is_none() && self.rough_means.is_none() {
            self.subtract_rough_means(axis)?;
        }
        let measured = match (self.inherited.as_mut().filter(|_| axis == DOWN), population) {
            (Some((first, statistics)), _) => match statistics.iter().position(|own| own.action == action) {
                Some(place) => {
                    let rows = statistics.remove(place).rows;
                    self.add_statistics(action, axis, rows, false);
                    return Ok(());
                }
                None if action == Action::FillIfKnown => first.prepared(),
                None => {
                    let message =
                        "the second input takes the means of the first, which is not centred or standardised alike";
                    return Err(Error::new(ErrorKind::Input, message).with_help("give both inputs the same steps"));
                }
            },
            (None, Some(population)) => {
                let Self { matrix, columns, split_shifts, .. } = Self::new(population, Missing::Kept, self.is_dry)?;
                self.split_shifts.extend(split_shifts);
                self.columns.extend(columns);
                matrix
            }
            (None, None) => self.matrix.clone(),
        };
        let columns = Columns::new(measured.transposed_if(axis == ACROSS), action == Action::Standardize, self.is_dry)?;
        // SAFETY: `self` keeps the columns, and lends out views of them only for as long as it is borrowed itself. Passes
        // run one at a time, and the measuring pass runs before any pass that reads the views.
        self.add_statistics(action, axis, unsafe { columns.rows() }, population.is_none() && self.inherited.is_none());
        self.columns.push(columns);
        Ok(())
    }

    /// A reduction rounds huge integers to f64. So they first lose the means of their rounded values, which leaves numbers
    /// that f64 holds exactly.
    fn subtract_rough_means(&mut self, axis: AxisFromLast) -> Result<()> {
        let stored = self.matrix.transposed_if(axis == ACROSS);
        if let Some((first, _)) = self.inherited {
            self.rough_means = first.rough_means.clone().filter(|step| axis == DOWN && step.is_same_for_all_rows());
        } else if !stored.has_steps() && starts_with_huge_integers(stored.elements, self.is_dry)? {
            let columns = Columns::new(stored, false, self.is_dry)?;
            // SAFETY: `self` keeps the columns, and their pass runs before any pass that reads the views.
            let vectors = unsafe { columns.rows() }.iter().map(|row| row.transposed_if(axis == ACROSS)).collect();
            self.rough_means = Some(PreparedStep { action: Action::Center, vectors, widens: false });
            self.columns.push(columns);
        } else {
            return Ok(());
        }
        self.matrix.steps.extend(self.rough_means.clone());
        Ok(())
    }

    fn add_statistics(&mut self, action: Action, axis: AxisFromLast, rows: Vec<View<'a>>, are_own: bool) {
        let vectors = rows[..action.operands()].iter().map(|row| row.transposed_if(axis == ACROSS)).collect();
        self.matrix.steps.push(PreparedStep { action, vectors, widens: false });
        self.used.push(Statistics { action, axis, rows, end: self.matrix.steps.len(), are_own });
    }
}

fn is_affine(step: &PreparedStep) -> bool {
    step.shifts() || step.scales()
}

/// Only the first missing value is compared with the stored bits. Any other is compared in f64.
fn check_is_exact(value: View, elements: View) -> Result<()> {
    if !elements.dtype().is_float() && value.to_vec::<f64>()?[0].abs() >= FIRST_INEXACT_INTEGER as f64 {
        return Err(Error::new(ErrorKind::Input, "only an input's first missing value can be an integer beyond 2^53"));
    }
    Ok(())
}
