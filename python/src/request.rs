//! What the requests of all operations share: translating inputs, and either asking for the results' types or running.
//!
//! A `tiled::Request` borrows its inputs, and cannot move to another thread. So Python holds a function that builds the
//! request. It calls that function once for the results' types, and once more on the worker's thread.

use crate::cache::Held;
use crate::errors::{parse, raise};
use crate::inputs::{InMemory, Input, Source, Step};
use crate::worker::Caller;
use pyo3::prelude::*;
use std::{cell::RefCell, path::PathBuf, sync::Arc};
use tiled::{ArrayType, DType, Engine, Result, SparseVectors, Uncommitted};

type Build = dyn Fn(&Call) -> Result<Outcome> + Send + Sync;

#[pyclass(frozen)]
pub struct Request(pub Arc<Build>);

impl Request {
    /// `build` makes a request from the call's inputs, and hands it to [`Call::run`].
    pub fn new(build: impl Fn(&Call) -> Result<Outcome> + Send + Sync + 'static) -> Self {
        Self(Arc::new(build))
    }
}

#[pymethods]
impl Request {
    /// The shape and the type of each result. This reads no elements, and needs no device.
    fn results(&self, dtype: Option<&str>) -> PyResult<Vec<ResultType>> {
        let call = Call { dtype: dtype.map(parse).transpose()?, ..Call::default() };
        let Outcome::Types(results) = self.0(&call).map_err(raise)? else { unreachable!("the call has no engine") };
        Ok(types_of(&results))
    }
}

/// The shape of a result, and the name of its element type.
pub type ResultType = (Vec<usize>, String);

pub fn types_of(results: &[ArrayType]) -> Vec<ResultType> {
    results.iter().map(|result| (result.shape().into(), result.dtype().to_string())).collect()
}

/// Where a result goes. Where a call has `None` instead, the result goes into new memory that takes its size.
#[derive(FromPyObject)]
pub enum Output {
    Array(#[pyo3(from_py_with = InMemory::new)] InMemory),
    Path(PathBuf),
}

/// Where a request runs, and where its results go.
#[derive(Default)]
pub struct Call<'c> {
    /// Without an engine, the request only gives its results' types.
    pub engine: Option<&'c Engine>,
    pub caller: Option<&'c Caller>,
    pub dtype: Option<DType>,
    pub outputs: &'c [Option<Output>],
    pub writes_a_mapping: bool,
    /// The caches that the request reads. They stay on the device until the call ends, even if Python closes them.
    pub caches: RefCell<Vec<Arc<Held>>>,
}

/// What became of a request.
pub enum Outcome {
    /// The call had no engine, so only the results' types are known.
    Types(Vec<ArrayType>),
    Done(Box<Uncommitted>),
}

impl Call<'_> {
    /// Translates a source and its steps into the library's input.
    pub fn input<'a>(&'a self, Input(source, steps): &'a Input) -> Result<tiled::Input<'a>> {
        let whole = match source {
            Source::Literal(number) => (*number).into(),
            // SAFETY: the Python half describes an array that exists, and `InMemory` keeps that array alive. The array of
            // a dry run may not exist, but is only an output, or is given without an engine.
            Source::InMemory(described) => unsafe { described.array.input(self.engine) }?,
            Source::File(file) => (&file.get().file).into(),
            Source::Chunks(chunks) => tiled::Input::from_source(&chunks.get().0)?,
            Source::Object(object) => {
                self.caller.inspect(|caller| object.connect(caller));
                tiled::Input::from_source(object)?
            }
            Source::Sparse(shape, is_by_columns, vectors) => {
                let [indptr, indices, data] = [0, 1, 2].map(|number| self.input(&vectors[number]));
                let vectors = SparseVectors { indptr: indptr?, indices: indices?, data: data? };
                if *is_by_columns { tiled::Input::csc(*shape, vectors) } else { tiled::Input::csr(*shape, vectors) }?
            }
            Source::Cache(cache) => {
                let shared = cache.get().held()?;
                // SAFETY: the call keeps this `Arc` until the call is dropped, which cannot happen during `'a`.
                let held = unsafe { &*Arc::as_ptr(&shared) };
                self.caches.borrow_mut().push(shared);
                self.caller.inspect(|caller| held.input.0.connect(caller));
                held.translated.clone().with_stored(held.cache.view())?
            }
        };
        steps.iter().try_fold(whole, |input, step| match step {
            Step::Arithmetic(add, operand) => Ok(add(input, self.input(operand)?)),
            Step::Other(add) => add(input),
        })
    }

    /// Translates an input that may be left out, such as the queries of a search.
    pub fn optional_input<'a>(&'a self, input: &'a Option<Input>) -> Result<Option<tiled::Input<'a>>> {
        input.as_ref().map(|input| self.input(input)).transpose()
    }

    pub fn run(&self, request: tiled::Request<impl tiled::Operation + 'static>) -> Result<Outcome> {
        let mut request = self.dtype.into_iter().fold(request, tiled::Request::dtype);
        let (Some(engine), Some(caller)) = (self.engine, self.caller) else {
            return Ok(Outcome::Types(request.results()?));
        };
        for output in self.outputs {
            request = match output {
                // SAFETY: the Python half has checked that the array can be written, and that it overlaps nothing but an
                // input whose elements are each read before they are written. `InMemory` keeps the array alive.
                Some(Output::Array(described)) => request.output(unsafe { described.array.view_mut(self.engine) }?),
                Some(Output::Path(path)) => request.output_file(path),
                None => request.output_owned(),
            };
        }
        let request = request.writes_a_mapping(self.writes_a_mapping).progress(|share| caller.tell(share));
        Ok(Outcome::Done(engine.run_uncommitted(request)?.into()))
    }
}
