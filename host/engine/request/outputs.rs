//! Where results go, and files that take their names only when nothing else can fail.

use super::owned::{OwnedResult, zeros};
use super::{ArrayType, Operation, Request};
use crate::files::{PendingFile, list_tensors, would_stack};
use crate::matrix::Storage;
use crate::{DType, Element, Error, ErrorKind, MatrixFile, OutputFile, Report, Result, View, ViewMut};
use std::path::{Path, PathBuf};

pub enum Output<'a> {
    View(ViewMut<'a>),
    /// Memory that is resized once the size of the result is known.
    Vector(&'a mut (dyn Growing + 'static)),
    /// Memory that is allocated once the size of the result is known.
    Owned(Option<OwnedResult>),
    /// A file that has not been made yet. A dry run never makes it.
    Path(PathBuf),
    File {
        new: OutputFile,
        dtype: DType,
        /// The file that the new one will replace, if the old file's elements are a term of the result.
        old: Option<Box<MatrixFile>>,
    },
}

/// A vector of any type of element, which takes the size of a result.
pub trait Growing {
    /// The type of the elements.
    fn dtype(&self) -> DType;

    /// Resizes the memory to exactly a dense matrix of this shape, and returns that matrix.
    fn resized(&mut self, shape: (usize, usize)) -> Result<ViewMut<'_>>;
}

impl<T: Element> Growing for Vec<T> {
    fn dtype(&self) -> DType {
        T::DTYPE
    }

    fn resized(&mut self, (rows, cols): (usize, usize)) -> Result<ViewMut<'_>> {
        *self = zeros(rows * cols)?;
        ViewMut::new(self, rows, cols)
    }
}

impl Output<'_> {
    /// The output's element type, if it has one already. `is_read` says that its old elements are a term of the result.
    pub fn dtype(&self, is_read: bool, shape: &[usize]) -> Result<Option<DType>> {
        Ok(match self {
            Self::View(view) => Some(view.view().dtype()),
            Self::Vector(_) | Self::Owned(_) if is_read => {
                let message = "beta scales what the output holds, and a vector starts anew";
                return Err(Error::new(ErrorKind::Input, message));
            }
            Self::Owned(_) => None,
            Self::Vector(vector) => Some(vector.dtype()),
            Self::Path(path) => is_read.then(|| open_old(path, shape)).transpose()?.map(|old| old.dtype()),
            Self::File { dtype, .. } => Some(*dtype),
        })
    }

    pub fn take_owned(&mut self) -> Option<OwnedResult> {
        if let Self::Owned(result) = self { result.take() } else { None }
    }

    pub fn into_file(self) -> Option<OutputFile> {
        if let Self::File { new, .. } = self { Some(new) } else { None }
    }
}

/// Opens the C of `αAB + βC`. A bfloat16 result is written as two raw bytes, so such elements are read back as bfloat16.
pub fn open_old(path: &Path, shape: &[usize]) -> Result<MatrixFile> {
    let old = MatrixFile::open_with_bf16(path).map_err(|error| match error.kind() {
        ErrorKind::Io => error.with_help("unless beta is 0, the output is read too, and must be there"),
        _ if list_tensors(path).is_ok_and(|tensors| tensors.is_some_and(|tensors| tensors.len() > 1)) => {
            error.with_help("an output is one array: copy that tensor to a file of its own first")
        }
        _ => error,
    })?;
    if old.shape() != shape {
        let (path, found) = (path.display(), old.shape());
        return Err(Error::new(ErrorKind::Shape, format!("cannot add {path}: its shape is {found:?}, not {shape:?}")));
    }
    Ok(old)
}

/// The outputs of a request, which its operation opens once it knows the sizes of the results.
pub struct Outputs<'r, 'a> {
    pub(super) outputs: &'r mut [Output<'a>],
    pub(super) results: &'r mut [ArrayType],
    pub(super) is_dry: bool,
}

impl<'r> Outputs<'r, '_> {
    /// A view for each result, with that result's [`matrix_shape`](ArrayType::matrix_shape). In a dry run, the outputs that do
    /// not exist yet get stand-ins.
    pub fn views(self) -> Result<Vec<ViewMut<'r>>> {
        let mut outputs = self.outputs.iter_mut();
        let view = |result: &ArrayType| {
            let (dtype, shape) = (result.dtype(), result.matrix_shape());
            match outputs.next() {
                Some(Output::View(view)) => oriented(view.reborrow(), shape),
                Some(Output::File { new, .. }) => Ok(new.view_mut()),
                Some(Output::Vector(vector)) if !self.is_dry => vector.resized(shape),
                Some(Output::Owned(owned)) if !self.is_dry => {
                    Ok(owned.insert(OwnedResult::zeros(dtype, shape)?).view_mut())
                }
                Some(Output::Path(_)) => Ok(ViewMut::unwritten(dtype, shape)),
                // SAFETY: only a dry run lacks an output, and a dry run touches no element.
                _ => Ok(unsafe { ViewMut::exclusive(View::dense(Storage::Pageable(0), dtype, shape)) }),
            }
        };
        self.results.iter().map(view).collect()
    }

    /// The only output, as a matrix of this shape. The shape has as many elements as the result, in the same order.
    pub fn only(self, shape: (usize, usize)) -> Result<ViewMut<'r>> {
        reshaped(self.views()?.remove(0), shape)
    }

    /// The path of the first output, if that is a new file. Such a file starts as zeros.
    pub(crate) fn first_file(&self) -> Option<PathBuf> {
        match self.outputs.first() {
            Some(Output::File { new, .. }) => Some(new.target().into()),
            Some(Output::Path(path)) => Some(path.clone()),
            _ => None,
        }
    }

    /// The file that the first output will replace, if the operation [reads its output](Operation::reads_output).
    pub(crate) fn take_old_file(&mut self) -> Result<Option<MatrixFile>> {
        match self.outputs.first_mut() {
            Some(Output::File { old, .. }) => Ok(old.take().map(|old| *old)),
            Some(Output::Path(path)) => open_old(path, self.results[0].shape()).map(Some),
            _ => Ok(None),
        }
    }

    /// Fails unless [`Self::with_rows`] can succeed, which it cannot for an output that is a view.
    pub fn check_can_grow(&self) -> Result<()> {
        if self.outputs.iter().any(|output| matches!(output, Output::View(_))) {
            let message = "the size of this result is not known beforehand, so it cannot go into a view";
            return Err(Error::new(ErrorKind::Input, message).with_help("give a file or a vector"));
        }
        Ok(())
    }

    /// As [`Self::views`], for results whose first axis has turned out to have this length.
    pub fn with_rows(self, rows: usize) -> Result<Vec<ViewMut<'r>>> {
        for result in self.results.iter_mut() {
            *result = ArrayType::new(&[&[rows], &result.shape()[1..]].concat(), result.dtype());
        }
        for (output, result) in self.outputs.iter_mut().zip(&*self.results) {
            if let Output::File { new, .. } = output {
                *new = OutputFile::with_shape(new.path(), result.dtype(), result.shape(), result.matrix_shape())?;
            }
        }
        self.views()
    }
}

/// The output, if it has this shape. A row may stand for a column, and a column for a row.
fn oriented(output: ViewMut, (rows, cols): (usize, usize)) -> Result<ViewMut> {
    match output.view().shape() {
        own if own == (rows, cols) => Ok(output),
        own if own == (cols, rows) && (rows == 1 || cols == 1) => Ok(output.t()),
        _ => {
            let found = output.view().describe("the output");
            Err(Error::new(ErrorKind::Shape, format!("the result is {rows} x {cols}, and cannot be stored in {found}")))
        }
    }
}

/// The same output, in another shape that has as many elements.
pub fn reshaped(mut output: ViewMut, shape: (usize, usize)) -> Result<ViewMut> {
    if oriented(output.reborrow(), shape).is_ok() {
        return oriented(output, shape);
    }
    let message = "for an input of more than two dimensions, the output must be dense and in C order";
    output.reshaped(shape).ok_or_else(|| Error::new(ErrorKind::Input, message))
}

impl<O: Operation + 'static> Request<'_, O> {
    /// Makes the files, still without their names. If a name cannot be taken, the error comes now and not after the work.
    pub(crate) fn create_files(&mut self) -> Result<()> {
        let (results, is_read) = (self.results()?, self.operation.reads_output());
        for (output, result) in self.outputs.iter_mut().zip(results) {
            if let Output::Path(path) = output {
                let old = is_read.then(|| open_old(path, result.shape()).map(Box::new)).transpose()?;
                let new = OutputFile::with_shape(path, result.dtype(), result.shape(), result.matrix_shape())?;
                *output = Output::File { new, dtype: result.dtype(), old };
            }
        }
        let mut inputs: Vec<_> = self.arrays().flat_map(|array| array.storage().files()).collect();
        for output in &self.outputs {
            if let Output::File { old: Some(old), .. } = output {
                inputs.extend(old.identities());
            }
        }
        OutputFile::check_together(self.files(), &inputs)
    }

    /// A notice for each output that a later job would read as a part of an input.
    pub(super) fn outputs_among_shards(&self) -> Vec<String> {
        let paths = self.outputs.iter().filter_map(|output| match output {
            Output::Path(path) => Some(path.as_path()),
            Output::File { new, .. } => Some(new.path()),
            _ => None,
        });
        let notice = |path: &Path| {
            let mut names = self.arrays().filter_map(|array| array.storage().name());
            let name = names.find(|name| would_stack(name, path))?.display();
            Some(format!("{} lies among the shards of {name}, so a later job will read it as one", path.display()))
        };
        paths.filter_map(notice).collect()
    }

    /// The files that [`Self::create_files`] has made.
    pub(crate) fn files(&self) -> impl Iterator<Item = &OutputFile> + Clone {
        self.outputs.iter().filter_map(|output| if let Output::File { new, .. } = output { Some(new) } else { None })
    }
}

/// A request that has run, and whose files are whole but have no names yet. Dropping it leaves the old files standing.
///
/// A front end does whatever can still fail, such as printing, before it commits.
#[must_use]
pub struct Uncommitted {
    /// What the request did.
    pub report: Report,
    /// The shape and type of each result, as they turned out.
    pub results: Vec<ArrayType>,
    /// The results that [`Request::output_owned`] has asked for, in their order. A dry run has none.
    pub owned: Vec<OwnedResult>,
    pub(crate) files: Vec<OutputFile>,
}

impl Uncommitted {
    /// The descriptor of each new file, with the name that it will take.
    pub fn files(&self) -> impl Iterator<Item = (std::os::fd::RawFd, &Path)> {
        self.files.iter().map(|file| (file.descriptor(), file.target()))
    }

    /// Gives the files their names.
    pub fn commit(self) -> Result<Report> {
        self.commit_with(None)
    }

    /// Gives the files their names, together with one more file, such as a trace.
    pub(crate) fn commit_with(self, other: Option<PendingFile>) -> Result<Report> {
        PendingFile::commit_together(other.into_iter().chain(self.files.into_iter().map(OutputFile::into_pending)))?;
        Ok(self.report)
    }
}
