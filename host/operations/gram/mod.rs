//! The Gram matrix of a matrix's columns, or of its rows.

mod standardized;

use super::folding;
use crate::engine::{Call, Expected, Operation, Outputs, Sequence};
use crate::gemm::Syrk;
use crate::input::{Measured, Missing, starts_with_huge_integers};
use crate::pass::Task;
use crate::{Engine, Input, Report, Request, Result, ViewMut, Writable};

/// The operation of [`Request::gram`].
#[derive(Clone, Debug, Default)]
pub struct Gram {
    centers: bool,
    is_outer: bool,
}

impl<'a> Request<'a, Gram> {
    /// `aᵀ · a`, exactly symmetric. Of complex numbers, it is `aᴴ · a`. A vector is one column. Of more than two axes, the
    /// first counts the rows.
    pub fn gram(a: impl Into<Input<'a>>) -> Self {
        Self::new(Gram::default(), [a.into()])
    }

    /// Subtracts each column's mean first. With [`Self::outer`], the means take a pass of their own.
    pub fn center(mut self, centers: bool) -> Self {
        self.operation.centers = centers;
        self
    }

    /// Gives `a · aᵀ`, or `a · aᴴ`, instead.
    pub fn outer(mut self, is_outer: bool) -> Self {
        self.operation.is_outer = is_outer;
        self
    }
}

impl Engine {
    /// `output = aᵀ · a`, exactly symmetric; of complex numbers, `aᴴ · a`. The types are as for [`Self::matmul`], but long
    /// sums are kept in f64. For `a · aᵀ`, see [`Request::outer`].
    ///
    /// ```
    /// use ndarray::{Array2, array};
    ///
    /// let (samples, mut gram) = (array![[1u8, 2], [3, 4]], Array2::<f32>::zeros((2, 2)));
    /// tiled::Engine::builder().open()?.gram(samples.view(), gram.view_mut())?;
    /// assert_eq!(gram, array![[10.0, 14.0], [14.0, 20.0]]);
    /// # Ok::<(), tiled::Error>(())
    /// ```
    pub fn gram<'a>(&self, a: impl Into<Input<'a>>, output: impl Into<ViewMut<'a>>) -> Result<Report> {
        self.run(Request::gram(a).output(output))
    }

    /// As [`Self::gram`], with each column's mean subtracted, in the same one pass: the covariance, times the rows.
    ///
    /// ```
    /// use ndarray::{Array2, array};
    ///
    /// let (samples, mut gram) = (array![[1e9, 2.0], [1e9 + 2.0, 6.0]], Array2::<f64>::zeros((2, 2)));
    /// tiled::Engine::builder().open()?.centered_gram(samples.view(), gram.view_mut())?;
    /// assert_eq!(gram, array![[2.0, 4.0], [4.0, 8.0]]);
    /// # Ok::<(), tiled::Error>(())
    /// ```
    pub fn centered_gram<'a>(&self, a: impl Into<Input<'a>>, output: impl Into<ViewMut<'a>>) -> Result<Report> {
        self.run(Request::gram(a).center(true).output(output))
    }
}

impl Operation for Gram {
    fn arrange<'a>(&self, inputs: &[Input<'a>]) -> Result<Vec<Input<'a>>> {
        folding::fold(inputs, [1], Missing::Filled)
    }

    fn results(&self, inputs: &[Input]) -> Result<Vec<Expected>> {
        let shape = match (inputs[0].shape().as_slice(), self.is_outer) {
            (&[edge, ..], true) => vec![edge; 2],
            (&[_, _, ..], false) => vec![inputs[0].view().shape().1; 2],
            (_, true) => vec![1; 2],
            (_, false) => Vec::new(),
        };
        Ok(vec![Expected::product(&shape, inputs)])
    }

    fn run(&self, sequence: &mut Sequence, call: Call, outputs: Outputs) -> Result<()> {
        let (input, is_vector) = (&call.inputs[0], call.inputs[0].axes() == 1);
        let mut output = Writable::from(outputs.views()?.remove(0));
        if let Some(raw) = input.before_standardizing().filter(|_| !self.is_outer) {
            let raw = Measured::new(&raw, Missing::Kept, true)?;
            let columns = raw.prepared().transposed_if(is_vector);
            if standardized::in_one_pass(sequence, columns, call.arithmetic, output)? {
                return Ok(());
            }
        }
        // The pass that multiplies can also centre the columns, unless they have steps or are needed whole beforehand.
        let unmeasured = Measured::new(input, Missing::Kept, true)?;
        let columns = unmeasured.prepared().transposed_if(is_vector);
        let suits_one_pass = self.centers && !self.is_outer && columns.without_shifts().is_some();
        let centers = suits_one_pass && !starts_with_huge_integers(columns.elements, sequence.is_dry())?;
        let input = if self.centers && !centers { input.clone().center() } else { input.clone() };
        let measured = sequence.measure(&input, Missing::Filled)?;
        let mut a = measured.prepared().transposed_if(is_vector);
        if self.is_outer {
            // The Gram matrix of Aᵀ is conj(A)·Aᵀ, whose transpose is A·Aᴴ.
            a = if self.centers && a.elements.missing.is_none() { a.with_wide_means() } else { a }.t();
            output = output.t();
        }
        sequence.run_after_measuring(&[&measured], [Task::writing(Syrk { a, centers }, vec![output])], 1.0)
    }
}
