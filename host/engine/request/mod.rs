//! The one request under every front end. Rust, the command and Python all translate into it, so the rules for result
//! types and the committing of outputs are each written once.

mod outputs;
mod owned;
mod results;
mod running;

pub use outputs::{Outputs, Uncommitted};
pub use owned::OwnedResult;
pub use results::{ArrayType, Expected};
pub(crate) use {outputs::reshaped, results::arithmetic_of};

use super::{Operation, sequence::Progress};
use crate::{DType, Element, Input, Precision, View, ViewMut};
use outputs::Output;
use std::{fmt, ops::ControlFlow, path::Path};

/// An operation with its inputs, options and outputs. It knows its [`results`](Self::results) before it is
/// [run](crate::Engine::run), and their shapes follow NumPy's rules for vectors, broadcasting and axes.
///
/// ```
/// use ndarray::{Array2, array};
/// use std::ops::ControlFlow;
/// use tiled::{DType, Engine, Input, Request};
///
/// let pixels = array![[0u8, 2], [4, 6]];
/// let request = Request::gram(Input::from(pixels.view()).divide(2.0)).center(true);
/// let result = &request.results()?[0];
/// assert_eq!((result.shape(), result.dtype()), (&[2, 2][..], DType::F32));
///
/// let mut scatter = Array2::<f32>::zeros(result.matrix_shape());
/// let show = |share: f64| {
///     eprintln!("{:.0}%", 100.0 * share);
///     ControlFlow::Continue(())
/// };
/// Engine::builder().open()?.run(request.output(scatter.view_mut()).progress(show))?;
/// assert_eq!(scatter, array![[2.0, 2.0], [2.0, 2.0]]);
/// # Ok::<(), tiled::Error>(())
/// ```
///
/// `O` is the operation, and a request has only the options of its own operation:
///
/// ```compile_fail,E0599
/// let _ = tiled::Request::copy(1.0).ddof(1);
/// ```
///
/// Without `O`, the type is that of a request for any operation, which [`Self::boxed`] returns.
#[must_use]
pub struct Request<'a, O = Box<dyn Operation>> {
    pub(crate) operation: O,
    pub(crate) inputs: Vec<Input<'a>>,
    dtype: Option<DType>,
    precision: Option<Precision>,
    outputs: Vec<Output<'a>>,
    writes_a_mapping: bool,
    progress: Progress<'a>,
}

impl<'a, O: Operation + 'static> Request<'a, O> {
    /// The request to run `operation` on these inputs. Each of the library's own operations has a function that is shorter,
    /// such as [`Request::gram`].
    pub fn new(operation: O, inputs: impl IntoIterator<Item = Input<'a>>) -> Self {
        Self {
            operation,
            inputs: inputs.into_iter().collect(),
            dtype: None,
            precision: None,
            outputs: Vec::new(),
            writes_a_mapping: false,
            progress: Box::new(|_| ControlFlow::Continue(())),
        }
    }

    /// The same request, in a type that does not name its operation. Requests for different operations can then be kept in
    /// one list, or come from the arms of one `match`.
    pub fn boxed(self) -> Request<'a> {
        let Self { operation, inputs, dtype, precision, outputs, writes_a_mapping, progress } = self;
        Request { operation: Box::new(operation), inputs, dtype, precision, outputs, writes_a_mapping, progress }
    }

    /// The type of the results. If it is wider than the default, the arithmetic is done in it too.
    pub fn dtype(self, dtype: DType) -> Self {
        Self { dtype: Some(dtype), ..self }
    }

    /// How far the request's products may round their factors. Without this, [`Request::matmul`] and [`Request::gemm`] follow
    /// [`Builder::precision`](crate::Builder::precision), and no other operation rounds.
    pub fn precision(self, precision: Precision) -> Self {
        Self { precision: Some(precision), ..self }
    }

    /// Puts the next result here, in this view's type. A vector may go into a row or a column. With more than
    /// two axes, the view is dense, in C order, and has the [`ArrayType::matrix_shape`].
    pub fn output(mut self, output: impl Into<ViewMut<'a>>) -> Self {
        self.outputs.push(Output::View(output.into()));
        self
    }

    /// Puts the next result into this vector, in its type and in C order. The vector takes the result's size.
    pub fn output_vec<T: Element>(mut self, output: &'a mut Vec<T>) -> Self {
        self.outputs.push(Output::Vector(output));
        self
    }

    /// Puts the next result into new memory of the result's own type and size.
    /// [`Engine::run_uncommitted`](crate::Engine::run_uncommitted) hands that memory out in [`Uncommitted::owned`].
    pub fn output_owned(mut self) -> Self {
        self.outputs.push(Output::Owned(None));
        self
    }

    /// Puts the next result into a .npy or .safetensors file, with NumPy's shape. It takes this name only if the whole request
    /// succeeds, so the path may be an input's.
    pub fn output_file(mut self, path: impl AsRef<Path>) -> Self {
        self.outputs.push(Output::Path(path.as_ref().into()));
        self
    }

    /// Says that an output in memory is a mapped file. A full disk is then reported as an error, and does not end the
    /// process with a bus fault.
    pub fn writes_a_mapping(self, writes_a_mapping: bool) -> Self {
        Self { writes_a_mapping, ..self }
    }

    /// `progress` is told the share that is done, from 0 to 1, and cancels the request by breaking. The error's kind is
    /// then [`Cancelled`](crate::ErrorKind::Cancelled), and no file takes its name.
    ///
    /// It is called on the caller's thread: after each step, many times a second while the request waits for its turn,
    /// its verification or the disk, and with 1 at the end. It should be quick, and must not run another request on the same device.
    pub fn progress(self, progress: impl FnMut(f64) -> ControlFlow<()> + 'a) -> Self {
        Self { progress: Box::new(progress), ..self }
    }

    /// Every array that the request reads.
    pub(crate) fn arrays(&self) -> impl Iterator<Item = View<'_>> {
        self.inputs.iter().flat_map(Input::arrays)
    }
}

impl<O: fmt::Debug> fmt::Debug for Request<'_, O> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Request")
            .field("operation", &self.operation)
            .field("inputs", &self.inputs)
            .finish_non_exhaustive()
    }
}
