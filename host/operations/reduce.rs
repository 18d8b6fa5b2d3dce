//! Statistics of an array: of all its elements, or along some of its axes.

use super::folding;
use crate::base::{Advice, Setting};
use crate::engine::{Call, Expected, Operation, Outputs, Sequence, arithmetic_of, reshaped};
use crate::input::{Measured, Missing};
use crate::reduction::{Labels, Reduction};
use crate::{Engine, Error, ErrorKind, Input, Per, Report, Request, Result, Statistic, ViewMut};
use std::sync::OnceLock;

/// The operation of [`Request::reduce`].
#[derive(Clone, Debug)]
pub struct Reduce {
    statistics: Vec<Statistic>,
    axes: Option<Vec<isize>>,
    keeps_axes: bool,
    ddof: usize,
    /// The number of groups, once the labels have been read. The labels are the second input.
    groups: OnceLock<usize>,
}

impl<'a> Request<'a, Reduce> {
    /// A result for each statistic, in one pass: of all the elements, or along [`Self::axes`].
    pub fn reduce(a: impl Into<Input<'a>>, statistics: impl IntoIterator<Item = Statistic>) -> Self {
        Self::new(
            Reduce {
                statistics: statistics.into_iter().collect(),
                axes: None,
                keeps_axes: false,
                ddof: 0,
                groups: OnceLock::new(),
            },
            [a.into()],
        )
    }

    /// The axes to reduce. 0 gives a result for each column, and negative axes count from the last. Of an array with more
    /// than two axes, they must be the first ones or the last ones.
    pub fn axes(mut self, axes: impl IntoIterator<Item = isize>) -> Self {
        self.operation.axes = Some(axes.into_iter().collect());
        self
    }

    /// Keeps the reduced axes in the results, with length 1.
    pub fn keepdims(mut self, keeps_axes: bool) -> Self {
        self.operation.keeps_axes = keeps_axes;
        self
    }

    /// A variance and a deviation divide by the count less this number, as in NumPy.
    pub fn ddof(mut self, ddof: usize) -> Self {
        self.operation.ddof = ddof;
        self
    }

    /// Reduces each group separately. `labels` has an integer for each index of the reduced axis, which is the first axis
    /// unless [`Self::axes`] names the last. In the results, that axis has an entry for each label from 0 to the largest.
    ///
    /// A negative label leaves its row out. A label without rows gives the results of a column in which all values are
    /// missing. The shape of the results depends on the labels, so even [`Self::results`] reads them.
    ///
    /// ```
    /// use ndarray::{Array2, array};
    /// use tiled::{Engine, Request, Statistic};
    ///
    /// let (a, labels) = (array![[1.0, 10.0], [2.0, 20.0], [3.0, 30.0]], array![[1i64, 0, 1]]);
    /// let mut sums = Array2::<f64>::zeros((2, 2));
    /// let request = Request::reduce(a.view(), [Statistic::Sum]).by(labels.view());
    /// Engine::builder().open()?.run(request.output(sums.view_mut()))?;
    /// assert_eq!(sums, array![[2.0, 20.0], [4.0, 40.0]]);
    /// # Ok::<(), tiled::Error>(())
    /// ```
    pub fn by(mut self, labels: impl Into<Input<'a>>) -> Self {
        self.inputs.splice(1.., [labels.into()]);
        self.operation.axes.get_or_insert(vec![0]);
        self.operation.groups = OnceLock::new();
        self
    }
}

impl Engine {
    /// Several statistics in one pass. Each output is a row or a column, with an element for each result.
    ///
    /// An output may be of any float type. For a minimum or a maximum it may also have the input's type; and for a sum
    /// of integers i64, or u64 if they are unsigned. Those are exact.
    ///
    /// ```
    /// use tiled::{Engine, Per, Statistic, View, ViewMut};
    ///
    /// let (samples, mut means, mut highs) = ([1i8, 10, 2, 30], [0.0; 2], [0i8; 2]);
    /// let outputs = [(Statistic::Mean, ViewMut::new(&mut means, 1, 2)?), (Statistic::Max, ViewMut::new(&mut highs, 1, 2)?)];
    /// Engine::builder().open()?.reduce(View::new(&samples, 2, 2)?, Per::Column, outputs)?;
    /// assert_eq!((means, highs), ([1.5, 20.0], [2, 30]));
    /// # Ok::<(), tiled::Error>(())
    /// ```
    pub fn reduce<'a>(
        &self,
        input: impl Into<Input<'a>>,
        per: Per,
        outputs: impl IntoIterator<Item = (Statistic, ViewMut<'a>)>,
    ) -> Result<Report> {
        let (statistics, outputs): (Vec<_>, Vec<_>) = outputs.into_iter().unzip();
        let axes = match per {
            Per::Matrix => 0..2,
            Per::Column => 0..1,
            Per::Row => 1..2,
        };
        self.run(outputs.into_iter().fold(Request::reduce(input, statistics).axes(axes), Request::output))
    }
}

impl Operation for Reduce {
    /// The split has the reduced axes on one side, and the kept axes on the other.
    fn arrange<'a>(&self, inputs: &[Input<'a>]) -> Result<Vec<Input<'a>>> {
        let (a, is_reduced) = (&inputs[0], self.reduced_axes(&inputs[0])?);
        let changes: Vec<usize> = (1..a.axes()).filter(|&axis| is_reduced[axis] != is_reduced[axis - 1]).collect();
        let with_labels = |folded: Vec<Input<'a>>| [&folded, &inputs[1..]].concat();
        match changes[..] {
            [] => folding::fold(&inputs[..1], 1..a.axes().max(2), Missing::Kept).map(with_labels),
            [split] => folding::fold(&inputs[..1], [split], Missing::Kept).map(with_labels),
            _ => {
                let (array, axes) = (a.describe("A"), self.axes.as_deref().unwrap_or_default());
                let message = format!(
                    "cannot reduce {array} along {axes:?}: only its first axes, its last ones or all can be reduced"
                );
                let first = *changes.iter().find(|&&axis| is_reduced[axis]).expect("some change is to a reduced axis");
                let rotation = Setting::Rotation { first, rank: a.axes() };
                Err(Error::new(ErrorKind::Shape, message).with_help(Advice::naming(
                    "rotate that axis to the front first, with ",
                    rotation,
                    "",
                )))
            }
        }
    }

    fn results(&self, inputs: &[Input]) -> Result<Vec<Expected>> {
        let a = &inputs[0];
        let reduced = self.labels(inputs)?.map(|labels| labels.groups).or(self.keeps_axes.then_some(1));
        let kept = |(length, is_reduced)| if is_reduced { reduced } else { Some(length) };
        let shape: Vec<usize> = a.shape().into_iter().zip(self.reduced_axes(a)?).filter_map(kept).collect();
        let elements = if Measured::new(a, Missing::Kept, true)?.prepared().has_steps() {
            arithmetic_of(&inputs[..1])
        } else {
            a.dtype()
        };
        Ok(self.statistics.iter().map(|statistic| Expected::new(&shape, statistic.natural_dtype(elements))).collect())
    }

    fn run(&self, sequence: &mut Sequence, call: Call, outputs: Outputs) -> Result<()> {
        let labels = self.labels(call.inputs)?;
        let per = match self.reduced_axes(&call.inputs[0])?[..] {
            [true, .., false] => Per::Column,
            [false, .., true] => Per::Row,
            // A vector is one row.
            _ if labels.is_some() => Per::Row,
            _ => Per::Matrix,
        };
        let a = sequence.measure(&call.inputs[0], Missing::Kept)?;
        let (groups, results) = (labels.map_or(1, |labels| labels.groups), per.count(a.prepared().shape()));
        let row_per_group = |output| match per {
            Per::Row if labels.is_some() => reshaped(output, (results, groups)).map(ViewMut::t),
            _ => reshaped(output, (groups, results)),
        };
        let outputs: Vec<ViewMut> = outputs.views()?.into_iter().map(row_per_group).collect::<Result<_>>()?;
        let reduction = Reduction::new(a.prepared(), per, self.statistics.clone(), self.ddof).by(labels);
        sequence.run_pass(&[&a], reduction, outputs, 1.0)
    }
}

impl Reduce {
    /// The labels, if the request has any.
    fn labels<'i>(&self, inputs: &'i [Input]) -> Result<Option<Labels<'i>>> {
        let [a, labels] = inputs else { return Ok(None) };
        let lengths = a.shape().into_iter().zip(self.reduced_axes(a)?).filter(|&(_, is_reduced)| is_reduced);
        let [(length, _)] = lengths.collect::<Vec<_>>()[..] else {
            let message = format!("cannot group {} along several axes", a.describe("A"));
            return Err(Error::new(ErrorKind::Shape, message).with_help("name the one axis that the labels belong to"));
        };
        let column = labels.as_labels(length, &format!("entries along the reduced axis of {}", a.describe("A")))?;
        let groups = self.groups.get().map_or_else(|| Labels::count_groups(column), |&groups| Ok(groups))?;
        Ok(Some(Labels { column, groups: *self.groups.get_or_init(|| groups) }))
    }

    /// For each axis of `a`, whether it is reduced. If no axes are named, all are reduced.
    fn reduced_axes(&self, a: &Input) -> Result<Vec<bool>> {
        let axes = self.axes.as_deref();
        let (count, mut is_reduced) = (a.axes() as isize, vec![axes.is_none(); a.axes()]);
        let refuse = |message: String| Err(Error::new(ErrorKind::Shape, message));
        if axes.is_some_and(<[isize]>::is_empty) {
            return refuse("there is no axis to reduce".into());
        }
        for &axis in axes.unwrap_or_default() {
            if !(-count..count).contains(&axis) {
                let what = ["a single number", "a vector", "a matrix", "an array"][a.axes().min(3)];
                return refuse(format!("{} is {what}, and has no axis {axis}", a.describe("A")));
            }
            if std::mem::replace(&mut is_reduced[axis.rem_euclid(count) as usize], true) {
                return refuse(format!(
                    "no axis can be reduced twice, and axis {} is named twice",
                    axis.rem_euclid(count)
                ));
            }
        }
        Ok(is_reduced)
    }
}
