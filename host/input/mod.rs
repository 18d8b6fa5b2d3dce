//! The one kind of input: a source of elements, followed by steps.
//!
//! | File | Job |
//! |---|---|
//! | `steps` | the steps that a user can write |
//! | `reshaping`, `reshape` | transposes, folds and new shapes, which the steps so far follow |
//! | `selection`, `selecting` | slices, masks and lists of indices, which the steps follow too |
//! | `owned` | the sources that an input makes for itself: selections and sparse matrices |
//! | `measured` | turns an input into the [`Prepared`](crate::pass::Prepared) matrix that a pass reads |
//! | `huge_integers` | keeps the low bits of integers beyond 2^53 through a shift |
//! | `columns` | the means and deviations of columns, in the host's memory |

mod columns;
mod huge_integers;
mod labels;
mod measured;
mod owned;
mod reshape;
mod reshaping;
mod selecting;
mod selection;
mod slice;
mod steps;

pub use columns::{divisor, safe_range};
pub use huge_integers::starts_with_huge_integers;
pub use measured::{Measured, Missing};
pub use selection::{Selection, true_indices};
pub use slice::Slice;
pub use steps::Function;

use crate::matrix::{Array, Axis, Folded, Storage};
use crate::{DType, Element, Error, ErrorKind, MatrixFile, Result, View};
use owned::Owned;
use std::sync::Arc;
use steps::Step;

/// What an operation reads: an array with any number of axes, and the steps that prepare it.
///
/// | Made from | The input is |
/// |---|---|
/// | a [`View`] or an `ndarray` view | a matrix |
/// | a `&`[`MatrixFile`] | the file's array, with the file's own axes |
/// | [`Self::with_axes`] | a vector or a single number in memory |
/// | [`Self::from_array`] | an `ndarray` view with any number of axes |
/// | [`Self::csr`], [`Self::csc`] | a sparse matrix |
/// | an `f64` | a literal, which like a Python number never widens a result's type |
///
/// The steps take effect in the order in which they are written. Writing one reads nothing. The card applies them in f64
/// as the tiles pass, and rounds once at the end. An input takes up to [`Self::MOST_STEPS`] of them, and any number of
/// transposes and selections.
///
/// ```
/// use ndarray::{Array2, array};
/// use tiled::{Engine, Function, Input};
///
/// let (counts, totals) = (array![[3u8, 0], [0, 15]], array![[3f32], [5.0]]);
/// let input = Input::from(counts.view()).divide(totals.view()).add(1.0).apply(Function::Square).clip(0.0, 10.0);
/// let mut prepared = Array2::<f32>::zeros((2, 2));
/// Engine::builder().open()?.copy(input, prepared.view_mut())?;
/// assert_eq!(prepared, array![[4.0, 1.0], [1.0, 10.0]]);
/// # Ok::<(), tiled::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Input<'a> {
    elements: Elements<'a>,
    axes: usize,
    /// The steps' vectors and axes follow every transpose and slice, so they always refer to `elements` as it is now.
    steps: Vec<Step<'a>>,
    /// Whether [`Self::t`] has turned the input, so that advice can say to leave the transpose out.
    is_transposed: bool,
    /// The sources that `elements` refers to, and that nobody else keeps.
    owned: Vec<Arc<Owned<'a>>>,
}

#[derive(Clone, Debug)]
enum Elements<'a> {
    /// An array of at most two axes. A vector is one row.
    Matrix(View<'a>),
    /// An array whose first `split` axes count the rows of a matrix. The split is 1 until a request chooses another.
    Folded {
        matrix: Arc<Folded<'a>>,
        split: usize,
    },
    Literal(f64),
}

impl<'a> From<View<'a>> for Input<'a> {
    fn from(matrix: View<'a>) -> Self {
        Self::new(Elements::Matrix(matrix), 2)
    }
}

impl<'a, T: Element> From<ndarray::ArrayView2<'a, T>> for Input<'a> {
    fn from(matrix: ndarray::ArrayView2<'a, T>) -> Self {
        View::from(matrix).into()
    }
}

impl<'a> From<&'a MatrixFile> for Input<'a> {
    fn from(file: &'a MatrixFile) -> Self {
        file.missing_value().into_iter().fold(Self::of_array(file.array()), Self::missing)
    }
}

impl From<f64> for Input<'_> {
    fn from(number: f64) -> Self {
        Self::new(Elements::Literal(number), 0)
    }
}

impl<'a> Input<'a> {
    fn new(elements: Elements<'a>, axes: usize) -> Self {
        Self { elements, axes, steps: Vec::new(), is_transposed: false, owned: Vec::new() }
    }

    /// An array with any number of axes, in any order.
    pub fn from_array<T: Element, D: ndarray::Dimension>(array: ndarray::ArrayView<'a, T, D>) -> Self {
        let axes = array.shape().iter().zip(array.strides()).map(|(&length, &stride)| Axis { length, stride });
        // SAFETY: `ndarray` promises that its view reaches only valid elements, which nothing writes during `'a`.
        Self::of_array(unsafe { Array::strided(Storage::Pageable(array.as_ptr() as usize), T::DTYPE, axes.collect()) })
    }

    pub(crate) fn of_array(array: Array<'a>) -> Self {
        let (axes, matrix) = (array.rank(), Folded::new(array.padded(2), 1));
        let plain = matrix.plain_view().filter(|_| axes <= 2);
        Self::new(plain.map_or_else(|| Elements::Folded { matrix: matrix.into(), split: 1 }, Elements::Matrix), axes)
    }

    /// The view as an array with this number of axes. It must be one row for 1 axis, and one element for 0 axes.
    pub fn with_axes(view: impl Into<View<'a>>, axes: usize) -> Result<Self> {
        let view = view.into();
        match (axes, view.shape()) {
            (2, _) | (1, (1, _)) | (0, (1, 1)) => Ok(Self::new(Elements::Matrix(view), axes)),
            _ => Err(Error::new(ErrorKind::Shape, format!("{} cannot have {axes} axes", view.describe("the view")))),
        }
    }

    /// The stored elements, if the input is a matrix without steps.
    pub fn as_view(&self) -> Option<View<'_>> {
        self.stored().filter(|_| !self.has_steps())
    }

    /// The elements before any step, if the input is a matrix. Selections and transposes have been applied to them.
    pub fn stored(&self) -> Option<View<'_>> {
        (self.axes == 2).then(|| self.view())
    }

    /// The same steps, on another matrix of the shape and type of the [stored](Self::stored) one. That is how an input with
    /// steps reads through a [cache](crate::Engine::cache) of its elements.
    pub fn with_stored(self, elements: View<'a>) -> Result<Self> {
        if self.stored().is_none_or(|own| (own.shape(), own.dtype()) != (elements.shape(), elements.dtype())) {
            let (own, other) = (self.describe("the input"), elements.describe("a matrix"));
            let message = format!("{other} of {} cannot take the place of {own} of {}", elements.dtype(), self.dtype());
            return Err(Error::new(ErrorKind::Shape, message));
        }
        Ok(Self { elements: Elements::Matrix(elements), ..self })
    }

    /// The length of each axis, as NumPy has it.
    pub fn shape(&self) -> Vec<usize> {
        if let Elements::Folded { matrix, .. } = &self.elements {
            return matrix.array().shape();
        }
        let (rows, cols) = self.view().shape();
        [rows, cols][2 - self.axes..].into()
    }

    /// The number of axes.
    pub fn axes(&self) -> usize {
        self.axes
    }

    /// The type of the stored elements.
    pub fn dtype(&self) -> DType {
        self.view().dtype()
    }

    /// Whether the input has any step but transposes and slices.
    pub fn has_steps(&self) -> bool {
        !self.steps.is_empty()
    }

    pub(crate) fn is_transposed(&self) -> bool {
        self.is_transposed
    }

    /// For messages: the file's name, or else `name`, and the shape.
    pub(crate) fn describe(&self, name: &str) -> String {
        if self.axes <= 2 {
            return self.view().describe(name);
        }
        let lengths: Vec<String> = self.shape().iter().map(usize::to_string).collect();
        format!("{} ({})", self.view().storage().name().unwrap_or(name.as_ref()).display(), lengths.join(" x "))
    }

    /// The input itself, and then the operands of its steps.
    pub(crate) fn parts(&self) -> impl Iterator<Item = &Self> {
        [self].into_iter().chain(self.steps.iter().flat_map(Step::operands))
    }

    /// The stored elements of each of the [parts](Self::parts) that is not a literal.
    pub(crate) fn arrays(&self) -> Vec<View<'_>> {
        self.parts().filter(|part| !part.is_literal()).map(Self::view).collect()
    }

    fn is_literal(&self) -> bool {
        matches!(self.elements, Elements::Literal(_))
    }

    pub(crate) fn round_literals_to_f32(&mut self) {
        if let Elements::Literal(number) = &mut self.elements {
            *number = f64::from(*number as f32);
        }
        self.steps.iter_mut().flat_map(Step::inputs_mut).for_each(Self::round_literals_to_f32);
    }

    /// The stored elements as a matrix, without the steps.
    pub(crate) fn view(&self) -> View<'_> {
        match &self.elements {
            Elements::Matrix(view) => *view,
            Elements::Folded { matrix, .. } => matrix.view(),
            Elements::Literal(number) => number_view(number),
        }
    }

    /// The stored elements, for a `role` that takes no steps.
    pub(crate) fn plain(&self, role: &str) -> Result<View<'_>> {
        let refuse =
            || Error::new(ErrorKind::Input, format!("{role} cannot be shifted or scaled, or have any other step"));
        if self.has_steps() { Err(refuse().with_help("apply the steps with a copy first")) } else { Ok(self.view()) }
    }
}

fn number_view(number: &f64) -> View<'_> {
    View::new(std::slice::from_ref(number), 1, 1).expect("one number is a 1 x 1 matrix")
}
