//! The product of two matrices.

use super::{copy::Copying, folding};
use crate::base::{Advice, Setting};
use crate::engine::{Call, Expected, Operation, Outputs, Sequence};
use crate::gemm::{Product, product_shape};
use crate::input::Missing;
use crate::pass::Task;
use crate::{Engine, Error, ErrorKind, Input, Report, Request, Result, ViewMut};

/// The operation of [`Request::matmul`] and [`Request::gemm`].
#[derive(Clone, Debug)]
pub struct Matmul {
    alpha: f64,
    beta: f64,
}

impl<'a> Request<'a, Matmul> {
    /// `a · b`. A vector is a row on the left and a column on the right, and its axis is not in the result.
    pub fn matmul(a: impl Into<Input<'a>>, b: impl Into<Input<'a>>) -> Self {
        Self::gemm(1.0, a, b, 0.0)
    }

    /// `alpha · a · b + beta · c`, where `c` is what the output holds: for a path, the file that is there. As in BLAS, a
    /// term whose factor is 0 is left out, even if that term holds NaN.
    pub fn gemm(alpha: f64, a: impl Into<Input<'a>>, b: impl Into<Input<'a>>, beta: f64) -> Self {
        Self::new(Matmul { alpha, beta }, [a.into(), b.into()])
    }
}

impl Engine {
    /// `output = a · b`, into any float type. To transpose a factor, pass its [`t`](crate::View::t).
    ///
    /// The arithmetic is in f64 if any of the matrices is f64 or an integer of 32 bits or more, and else in f32. If a factor
    /// is complex, so must the output be.
    ///
    /// ```no_run
    /// use tiled::{DType, Engine, MatrixFile, OutputFile};
    ///
    /// let gpu = Engine::builder().device_memory(4 << 30).open()?;
    /// let (samples, weights) = (MatrixFile::open("samples.npy")?, MatrixFile::open("weights.npy")?);
    /// let mut scores = OutputFile::create("scores.npy", DType::F32, samples.shape()[0], weights.shape()[0])?;
    /// gpu.matmul(samples.view(), weights.view().t(), scores.view_mut())?;
    /// scores.commit()?;
    /// # Ok::<(), tiled::Error>(())
    /// ```
    pub fn matmul<'a>(
        &self,
        a: impl Into<Input<'a>>,
        b: impl Into<Input<'a>>,
        output: impl Into<ViewMut<'a>>,
    ) -> Result<Report> {
        self.run(Request::matmul(a, b).output(output))
    }

    /// `c = alpha · a · b + beta · c`, with the types of [`Self::matmul`]. As in BLAS, a term whose factor is 0 is left
    /// out, NaN or not.
    ///
    /// ```
    /// use ndarray::array;
    ///
    /// let (a, mut c) = (array![[1.0, 2.0], [3.0, 4.0]], array![[1.0, 1.0], [1.0, 1.0]]);
    /// tiled::Engine::builder().open()?.gemm(2.0, a.view(), a.view(), -1.0, c.view_mut())?;
    /// assert_eq!(c, array![[13.0, 19.0], [29.0, 43.0]]);
    /// # Ok::<(), tiled::Error>(())
    /// ```
    pub fn gemm<'a>(
        &self,
        alpha: f64,
        a: impl Into<Input<'a>>,
        b: impl Into<Input<'a>>,
        beta: f64,
        c: impl Into<ViewMut<'a>>,
    ) -> Result<Report> {
        self.run(Request::gemm(alpha, a, b, beta).output(c))
    }
}

impl Operation for Matmul {
    fn arrange<'a>(&self, inputs: &[Input<'a>]) -> Result<Vec<Input<'a>>> {
        folding::refuse_stacks(inputs).map(|()| inputs.into())
    }

    fn results(&self, inputs: &[Input]) -> Result<Vec<Expected>> {
        Ok(vec![Expected::product(&matmul_shape([&inputs[0], &inputs[1]])?, inputs)])
    }

    fn run(&self, sequence: &mut Sequence, call: Call, mut outputs: Outputs) -> Result<()> {
        sequence.inherit_precision();
        let (a, b) =
            (sequence.measure(&call.inputs[0], Missing::Filled)?, sequence.measure(&call.inputs[1], Missing::Filled)?);
        let factors = [a.prepared(), b.prepared().transposed_if(call.inputs[1].axes() == 1)];
        let shape = (factors[0].shape().0, factors[1].shape().1);
        let product = Product { factors, blend: Some((self.alpha, self.beta)).filter(|&blend| blend != (1.0, 0.0)) };

        let old_file = if self.reads_output() { outputs.take_old_file()? } else { None };
        let output = outputs.only(shape)?;
        let Some(old) = old_file.as_ref().map(|file| file.view()) else {
            return sequence.run_pass(&[&a, &b], product, [output], 1.0);
        };
        // The old file must stand until the end, so the new one starts as its copy, and is then updated in place.
        let copy = Task::new(Copying(old.transposed_if(old.shape() != shape).into()), [output]);
        let update = copy.then(product);
        sequence.run_after_measuring(&[&a, &b], [copy, update], 1.0)
    }

    fn reads_output(&self) -> bool {
        self.beta != 0.0
    }
}

/// The shape of the product, by NumPy's rules. If there is no such product, the error says which transposes would give one.
pub(super) fn matmul_shape(factors: [&Input; 2]) -> Result<Vec<usize>> {
    if let Some((factor, name)) = factors.into_iter().zip(["A", "B"]).find(|(factor, _)| factor.axes() == 0) {
        let message = format!("cannot multiply {}: it is a single number, not a matrix", factor.describe(name));
        return Err(Error::new(ErrorKind::Shape, message).with_help(Advice::naming(
            "to scale a matrix, use ",
            Setting::MultiplyElements,
            "",
        )));
    }
    let (is_matrix, given) = (factors.map(|factor| factor.axes() == 2), factors.map(Input::is_transposed));
    let shape_of = |transposed: [bool; 2]| {
        let flip = |side: usize| if is_matrix[side] { transposed[side] != given[side] } else { side == 1 };
        product_shape(factors[0].view().transposed_if(flip(0)), factors[1].view().transposed_if(flip(1)))
    };
    let (rows, cols) = shape_of(given).map_err(|error| {
        let forms =
            [("A·B", [false, false]), ("A·Bᵀ", [false, true]), ("Aᵀ·B", [true, false]), ("Aᵀ·Bᵀ", [true, true])];
        let Some((form, wanted)) = forms.into_iter().find(|&(_, wanted)| shape_of(wanted).is_ok()) else {
            return error;
        };
        let changes = [0, 1].map(|side| (wanted[side] != given[side]).then_some(wanted[side]));
        error.with_help(Advice::naming(format!("for {form}, "), Setting::Transposes(changes), ""))
    })?;
    Ok([rows, cols].into_iter().zip(is_matrix).filter_map(|(length, is_kept)| is_kept.then_some(length)).collect())
}
