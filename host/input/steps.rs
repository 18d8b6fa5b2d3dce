//! The steps that a user can write on an input.

use super::reshaping::DOWN;
use super::{Input, number_view};
use crate::matrix::{Marker, Rect};
use crate::pass::{Action, values};
use crate::{Error, ErrorKind, MissingValue, Result, View};

/// How many elements of a divisor are read at once, in the search for zeros.
const ELEMENTS_PER_READ: usize = 1 << 16;

/// A function that [`Input::apply`] applies to each element. Outside its domain it gives NaN or an infinity, as in NumPy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Function {
    /// The absolute value.
    Abs,
    /// The square.
    Square,
    /// The square root.
    Sqrt,
    /// The natural logarithm.
    Log,
    /// The natural logarithm of 1 more than the element, which is accurate for tiny elements too.
    Log1p,
    /// The exponential.
    Exp,
}

impl Function {
    const NAMED: &[(&str, Self)] = &[
        ("abs", Self::Abs),
        ("square", Self::Square),
        ("sqrt", Self::Sqrt),
        ("log", Self::Log),
        ("log1p", Self::Log1p),
        ("exp", Self::Exp),
    ];
}

tiled_matrix::parse_by_name!(Function);

/// An axis, counted from the last one, so that it keeps its number when broadcasting adds axes in front.
pub(super) type AxisFromLast = usize;

#[derive(Clone, Debug)]
pub(super) enum Step<'a> {
    /// A step whose operands the user has given.
    Given { action: Action, operands: Vec<Input<'a>> },
    /// Marks a value as missing. Its column runs along `axis`.
    Missing {
        value: MissingValue,
        /// The value as a literal, rounded as the elements are that it is compared with.
        rounded: Box<Input<'a>>,
        axis: AxisFromLast,
    },
    /// A step whose operands are the statistics of the columns that run along `axis`. The action is `FillIfKnown`, `Center`
    /// or `Standardize`.
    Measuring {
        action: Action,
        axis: AxisFromLast,
        /// The input as it was before this step, if a later slice has removed some of the rows that are to be measured.
        population: Option<Box<Input<'a>>>,
    },
}

impl<'a> Step<'a> {
    pub fn operands(&self) -> &[Input<'a>] {
        if let Self::Given { operands, .. } = self { operands } else { &[] }
    }

    /// The inputs inside the step, which follow whatever is done to the outer input.
    pub fn inputs_mut(&mut self) -> &mut [Input<'a>] {
        match self {
            Self::Given { operands, .. } => operands,
            Self::Missing { rounded, .. } => std::slice::from_mut(rounded),
            Self::Measuring { population: Some(population), .. } => std::slice::from_mut(population),
            _ => &mut [],
        }
    }

    pub fn axis_mut(&mut self) -> Option<&mut AxisFromLast> {
        match self {
            Self::Given { .. } => None,
            Self::Missing { axis, .. } | Self::Measuring { axis, .. } => Some(axis),
        }
    }
}

impl<'a> Input<'a> {
    /// The most steps that an input can have. Transposes, selections and new shapes do not count.
    pub const MOST_STEPS: usize = 16;

    /// Subtracts a number, a row or a column, which is broadcast as in NumPy.
    #[must_use]
    pub fn subtract(self, shift: impl Into<Self>) -> Self {
        self.then(Action::Subtract, [shift.into()])
    }

    /// Adds a number, a row or a column.
    #[must_use]
    #[allow(clippy::should_implement_trait, reason = "it is one of a family of steps, of which most have no operator")]
    pub fn add(self, shift: impl Into<Self>) -> Self {
        self.then(Action::Add, [shift.into()])
    }

    /// Multiplies by a number, a row or a column.
    #[must_use]
    pub fn multiply(self, factor: impl Into<Self>) -> Self {
        self.then(Action::Multiply, [factor.into()])
    }

    /// Divides by a number, a row or a column. A zero in the divisor adds a notice to the report.
    #[must_use]
    pub fn divide(self, divisor: impl Into<Self>) -> Self {
        self.then(Action::Divide, [divisor.into()])
    }

    /// Limits each element to the range from `low` to `high`, of which either may be infinite. A NaN stays NaN.
    #[must_use]
    pub fn clip(self, low: f64, high: f64) -> Self {
        self.then(Action::Clip, [low.into(), high.into()])
    }

    /// Applies a function to each element.
    #[must_use]
    pub fn apply(self, function: Function) -> Self {
        let action = match function {
            Function::Abs => Action::Abs,
            Function::Square => Action::Square,
            Function::Sqrt => Action::Sqrt,
            Function::Log => Action::Log,
            Function::Log1p => Action::Log1p,
            Function::Exp => Action::Exp,
        };
        self.then(action, [])
    }

    /// Subtracts each column's mean. A vector is one column, and of more than two axes the first is the rows.
    ///
    /// The means take a pass of their own, which skips missing values. They do not widen the result's type.
    #[must_use]
    pub fn center(self) -> Self {
        self.measuring(Action::Center, None)
    }

    /// [Centres](Self::center) each column, and divides it by its standard deviation, whose divisor is n.
    ///
    /// A constant column becomes zeros. So does a column of floats that varies only by rounding, which is to say by at most
    /// two units in the last place of its mean.
    #[must_use]
    pub fn standardize(self) -> Self {
        self.measuring(Action::Standardize, None)
    }

    /// Marks the elements that have this value, after the steps so far, as missing. NaN stands for every NaN.
    ///
    /// A missing value stays missing through arithmetic. Reductions and [`Self::standardize`] skip it. Any other operation
    /// reads the mean of its column in its place, unless [`Self::fill`] has replaced it. That mean takes a pass of its own,
    /// and is 0 in a column that is centred or standardised. The column stays the same through a later transpose. A column
    /// without any known value becomes zeros, and the report has a notice.
    #[must_use]
    pub fn missing(mut self, value: impl Into<MissingValue>) -> Self {
        // Where nothing else lies between them, the value is marked first, so that the statistics skip it.
        let skips_it =
            |step: &&Step| matches!(step, Step::Measuring { action: Action::Standardize, population: None, .. });
        let place = self.steps.len() - self.steps.iter().rev().take_while(skips_it).count();
        let (value, is_as_stored) =
            (value.into(), self.steps[..place].iter().all(|step| matches!(step, Step::Missing { .. })));
        let rounded = Box::new(rounded_like(if is_as_stored { self.view() } else { number_view(&0.0) }, value).into());
        self.steps.insert(place, Step::Missing { value, rounded, axis: self.first_axis() });
        self
    }

    /// Replaces the missing values with a number, or with the entries of a row or a column.
    #[must_use]
    pub fn fill(self, values: impl Into<Self>) -> Self {
        self.then(Action::Fill, [values.into()])
    }

    /// Replaces each missing value with the mean of its column now, so that the later steps apply to that mean.
    #[must_use]
    pub fn fill_with_means(self) -> Self {
        let marked = |step: &Step| if let Step::Missing { axis, .. } = *step { Some(axis) } else { None };
        let axis = self.steps.iter().rev().find_map(marked);
        self.measuring(Action::FillIfKnown, axis)
    }

    /// The input without its step, if its only step standardises its own columns.
    pub(crate) fn before_standardizing(&self) -> Option<Self> {
        let [Step::Measuring { action: Action::Standardize, axis, population: None }] = self.steps[..] else {
            return None;
        };
        (self.axis_of_matrix(axis) == DOWN).then(|| Self { steps: Vec::new(), ..self.clone() })
    }

    fn then<const N: usize>(mut self, action: Action, operands: [Self; N]) -> Self {
        self.steps.push(Step::Given { action, operands: operands.into() });
        self
    }

    fn measuring(mut self, action: Action, axis: Option<AxisFromLast>) -> Self {
        self.steps.push(Step::Measuring { action, axis: axis.unwrap_or(self.first_axis()), population: None });
        self
    }

    pub(super) fn first_axis(&self) -> AxisFromLast {
        self.axes.saturating_sub(1)
    }

    /// Checks what needs no device: the number of steps, and that the stored type has the first missing value.
    pub(crate) fn check(&self) -> Result<()> {
        // A file may have marked its own missing values, which takes none of the kernel's room for steps.
        let count = self.steps.len() - usize::from(matches!(self.steps.first(), Some(Step::Missing { .. })));
        if count > Self::MOST_STEPS {
            let message = format!("an input takes at most {} steps, and has {count}", Self::MOST_STEPS);
            return Err(Error::new(ErrorKind::Input, message).with_help("apply the first steps with a copy"));
        }
        self.marked_view().map(drop)
    }

    /// The stored elements, in which the missing values are marked if that is the first step.
    pub(crate) fn marked_view(&self) -> Result<View<'_>> {
        match self.steps.first() {
            Some(&Step::Missing { value, .. }) => self.view().with_missing(value),
            _ => Ok(self.view()),
        }
    }

    /// A notice for each divisor that has zeros. A constant column has a deviation of zero, so this is a common accident.
    pub(crate) fn notices(&self) -> Result<Vec<String>> {
        let divides = |step: &&Step| matches!(step, Step::Given { action: Action::Divide, .. });
        let divisors = self.steps.iter().filter(divides).flat_map(Step::operands).map(Self::view);
        // The pass refuses a divisor that is not a real vector.
        let is_real_vector = |view: &View| !view.dtype().is_complex() && (view.shape().0 == 1 || view.shape().1 == 1);
        divisors.filter(is_real_vector).filter_map(|divisor| notice_of_zeros(divisor).transpose()).collect()
    }
}

/// The value as these elements would store it. It is NaN if they cannot, which the request then refuses.
fn rounded_like(elements: View, value: MissingValue) -> f64 {
    match elements.with_missing(value).ok().and_then(|marked| marked.missing) {
        Some(Marker(bits)) if elements.dtype().is_float() => f64::from_bits(bits),
        Some(Marker(bits)) if elements.dtype().is_unsigned() => bits as f64,
        Some(Marker(bits)) => bits as i64 as f64,
        None => f64::NAN,
    }
}

fn notice_of_zeros(divisor: View) -> Result<Option<String>> {
    let (mut count, mut first) = (0, None);
    for piece in Rect::whole(divisor.shape()).pieces(ELEMENTS_PER_READ) {
        for (index, _) in values(divisor.part(piece))?.into_iter().enumerate().filter(|&(_, value)| value == 0.0) {
            count += 1;
            first.get_or_insert(piece.top + piece.left + index);
        }
    }
    Ok(first.map(|first| {
        let which = match count {
            _ if divisor.shape() == (1, 1) => "is zero".into(),
            1 => format!("has a zero at index {first}"),
            _ => format!("has {count} zeros, the first at index {first}"),
        };
        format!("the divisor {which}, which gives infinities or NaN")
    }))
}
