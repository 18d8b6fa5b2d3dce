//! A matrix as a pass reads it: its stored elements, and the steps that the card applies to each tile of them.
//!
//! | Type | Stands for |
//! |---|---|
//! | [`Prepared`] | the whole matrix and its steps' vectors, as views |
//! | [`PreparedPort`](super::PreparedPort) | the same as operands of a job |
//! | [`PreparedTile`](super::PreparedTile) | a part of the matrix on the card, with the same part of each vector |

use super::{Chain, checks};
use crate::matrix::Rect;
use crate::{DType, Error, ErrorKind, Result, View};
pub use kernels::elementwise::steps::Action;
use kernels::elementwise::steps::{MOST_STEPS, Table};

/// A matrix with the steps that prepare it. They are worked out in f64 as its tiles pass, and the result is never stored.
///
/// A value that is still missing after the last step is read as 0, except by a reduction, which skips it.
#[derive(Clone, Debug)]
pub struct Prepared<'a> {
    /// The matrix as it is stored.
    pub elements: View<'a>,
    pub(crate) steps: Vec<PreparedStep<'a>>,
}

/// One step of a [`Prepared`] matrix.
#[derive(Clone, Debug)]
pub struct PreparedStep<'a> {
    pub action: Action,
    /// The action's operands. They have one shape, which is a row, a column or a single number.
    pub vectors: Vec<View<'a>>,
    /// Whether the vectors' types count for the type of the arithmetic. Those of literals and of measured means do not.
    pub widens: bool,
}

impl PreparedStep<'_> {
    fn table(&self) -> Table {
        match self.vectors.first().map(View::shape) {
            None | Some((1, 1)) => Table::Scalars,
            Some((1, _)) => Table::PerColumn,
            Some(_) => Table::PerRow,
        }
    }

    pub fn shifts(&self) -> bool {
        matches!(self.action, Action::Add | Action::Subtract)
    }

    pub fn scales(&self) -> bool {
        matches!(self.action, Action::Multiply | Action::Divide)
    }

    /// Whether the step does the same to every element of a column.
    pub fn is_same_for_all_rows(&self) -> bool {
        self.table() != Table::PerRow
    }
}

impl<'a, V: Into<View<'a>>> From<V> for Prepared<'a> {
    fn from(elements: V) -> Self {
        Self { elements: elements.into(), steps: Vec::new() }
    }
}

impl<'a> Prepared<'a> {
    /// The same matrix with one more step. The types of its vectors do not widen the arithmetic.
    #[must_use]
    pub fn then(mut self, action: Action, vectors: impl Into<Vec<View<'a>>>) -> Self {
        self.steps.push(PreparedStep { action, vectors: vectors.into(), widens: false });
        self
    }

    /// The rows and the columns.
    pub fn shape(&self) -> (usize, usize) {
        self.elements.shape()
    }

    /// Whether the card computes anything from the stored elements.
    pub fn has_steps(&self) -> bool {
        !self.steps.is_empty()
    }

    /// Whether a value can still be missing after the last step.
    pub fn may_be_missing(&self) -> bool {
        let last = self.steps.iter().rfind(|step| matches!(step.action, Action::Mark | Action::Fill));
        last.map_or(self.elements.missing.is_some(), |step| step.action == Action::Mark)
    }

    /// Whether every element is read just as it is stored.
    pub fn is_plain(&self) -> bool {
        !self.has_steps() && self.elements.missing.is_none()
    }

    /// The transpose of the prepared matrix. Nothing is moved.
    #[must_use]
    pub fn t(&self) -> Self {
        self.map_views(View::t)
    }

    /// The transpose if `flip` is set, and else the same matrix.
    #[must_use]
    pub fn transposed_if(&self, flip: bool) -> Self {
        self.map_views(|view| view.transposed_if(flip))
    }

    /// This part of the matrix, with the same part of each vector.
    #[must_use]
    pub fn part(&self, part: Rect) -> Self {
        Self { elements: self.elements.part(part), ..self.broadcast_part(part) }
    }

    /// The elements that stand for this part of a larger matrix, to which this matrix is broadcast.
    #[must_use]
    pub fn broadcast_part(&self, part: Rect) -> Self {
        self.map_views(|view| view.broadcast_part(part))
    }

    fn map_views(&self, change: impl Fn(View<'a>) -> View<'a>) -> Self {
        let mut changed = Self { elements: change(self.elements), steps: self.steps.clone() };
        changed.steps.iter_mut().flat_map(|step| &mut step.vectors).for_each(|vector| *vector = change(*vector));
        changed
    }

    /// The vectors of all steps, in order.
    pub(crate) fn vectors(&self) -> impl Iterator<Item = View<'a>> {
        self.steps.iter().flat_map(|step| &step.vectors).copied()
    }

    /// The types that decide the type of the arithmetic.
    pub fn dtypes(&self) -> impl Iterator<Item = DType> {
        let counted = self.steps.iter().filter(|step| step.widens).flat_map(|step| &step.vectors);
        counted.chain([&self.elements]).map(View::dtype)
    }

    /// The type that holds the prepared values exactly. Steps are worked out in f64.
    pub fn value_dtype(&self) -> DType {
        if self.has_steps() { DType::F64 } else { self.elements.dtype() }
    }

    /// The type whose rounding errors the prepared values carry: the stored type, or after steps that of the arithmetic.
    pub fn noise_dtype(&self) -> DType {
        if self.has_steps() { DType::arithmetic(self.dtypes()) } else { self.elements.dtype() }
    }

    pub(super) fn chain(&self) -> Chain {
        Chain::new(self.steps.iter().map(|step| (step.action, step.table())))
    }

    /// Whether the steps have the [form](Chain::shifts_then_scales_columns) that the thin GEMM applies by itself.
    pub(crate) fn only_shifts_and_scales_stored_columns(&self) -> bool {
        self.chain().transposed_if(self.elements.as_stored().1).shifts_then_scales_columns()
    }

    /// Checks that the vectors are real and fit the matrix, and that a complex matrix is only shifted and scaled.
    pub fn check(&self) -> Result<()> {
        checks::real(self.vectors())?;
        let (rows, cols) = self.shape();
        for step in &self.steps {
            checks::real((!step.shifts() && !step.scales()).then_some(self.elements))?;
            let (verb, noun) = match step.action {
                Action::Fill => ("fill", "the values"),
                _ if step.scales() => ("scale", "the scale"),
                _ => ("shift", "the shift"),
            };
            if let Some(odd) = step.vectors.iter().find(|it| ![(1, 1), (1, cols), (rows, 1)].contains(&it.shape())) {
                let (matrix, vector) = (self.elements.describe("the matrix"), odd.describe(noun));
                let cause = format!("that takes a row of {cols}, a column of {rows} or one number");
                return Err(Error::new(ErrorKind::Shape, format!("cannot {verb} {matrix} by {vector}: {cause}")));
            }
        }
        if self.steps.len() > MOST_STEPS {
            return Err(
                Error::new(ErrorKind::Input, "the input has too many steps").with_help("copy it after some of them")
            );
        }
        Ok(())
    }

    /// The matrix without the shifts that centring its columns would undo, if all that remains is one division by a row
    /// or a number. A Gram matrix can centre such a matrix in its one pass. Any other needs its means beforehand.
    pub fn without_shifts(&self) -> Option<Self> {
        let steps: Vec<_> = self.steps.iter().filter(|step| !step.shifts()).cloned().collect();
        let only_divides = matches!(steps[..], [] | [PreparedStep { action: Action::Divide, .. }]);
        let treats_rows_alike = self.steps.iter().all(PreparedStep::is_same_for_all_rows);
        (only_divides && treats_rows_alike && !self.may_be_missing()).then_some(Self { steps, elements: self.elements })
    }

    /// The same matrix, whose measured means count for the type of the arithmetic, and so make it f64.
    #[must_use]
    pub fn with_wide_means(mut self) -> Self {
        self.steps.iter_mut().for_each(|step| step.widens |= step.action == Action::Center);
        self
    }

    /// The same matrix, where each row first loses the first row as it is stored.
    pub(crate) fn less_first_row(&self) -> Self {
        let mut shifted = Self::from(self.elements).then(Action::Subtract, [self.elements.slice(..1, ..)]);
        shifted.steps.extend(self.steps.iter().cloned());
        shifted
    }
}
