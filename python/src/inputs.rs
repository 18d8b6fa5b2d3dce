//! The inputs that the Python half describes: a source, followed by steps.

use crate::errors::{parse, raise};
use crate::{cache::Cache, objects::Object, worker::Caller};
use pyo3::{intern, prelude::*, types::PyByteArray};
use std::{os::fd::RawFd, path::PathBuf};
use tiled::{ChunkFilters, ChunkGrid, Indices, Source as _};
use tiled::{DType, Location, MatrixFile, MissingValue, RawArray, Selection, Slice};

/// The native side of `_call.Input`.
#[derive(FromPyObject)]
pub struct Input(pub Source, #[pyo3(from_py_with = Step::list)] pub Vec<Step>);

/// The variants are tried in this order, so the commonest comes first.
#[derive(FromPyObject)]
pub enum Source {
    InMemory(#[pyo3(from_py_with = InMemory::new)] InMemory),
    Cache(Py<Cache>),
    File(Py<File>),
    Chunks(Py<Chunks>),
    Literal(f64),
    /// The shape, whether the format is CSC, and the vectors `indptr`, `indices` and `data`.
    Sparse((usize, usize), bool, Vec<Input>),
    Object(#[pyo3(from_py_with = Object::new)] Object),
}

/// One step of an input, as the function that adds it.
pub enum Step {
    /// A step that takes a number, a row or a column. That operand is an input too, which each call must translate.
    Arithmetic(Arithmetic, Input),
    Other(Box<dyn Fn(tiled::Input) -> tiled::Result<tiled::Input> + Send + Sync>),
}

type Arithmetic = for<'a> fn(tiled::Input<'a>, tiled::Input<'a>) -> tiled::Input<'a>;

impl Source {
    /// Lets `caller` read the blocks of the Python objects that this source is made of.
    pub fn connect(&self, caller: &Caller) {
        match self {
            Self::Object(object) => object.connect(caller),
            Self::Sparse(_, _, vectors) => vectors.iter().for_each(|Input(source, _)| source.connect(caller)),
            _ => {}
        }
    }
}

impl Step {
    fn list(steps: &Bound<PyAny>) -> PyResult<Vec<Self>> {
        steps
            .extract::<Vec<(String, Bound<PyAny>)>>()?
            .iter()
            .map(|(name, argument)| Self::new(name, argument))
            .collect()
    }

    fn new(name: &str, argument: &Bound<PyAny>) -> PyResult<Self> {
        Ok(match name {
            "add" => Self::Arithmetic(|input, shift| input.add(shift), argument.extract()?),
            "subtract" => Self::Arithmetic(|input, shift| input.subtract(shift), argument.extract()?),
            "multiply" => Self::Arithmetic(|input, factor| input.multiply(factor), argument.extract()?),
            "divide" => Self::Arithmetic(|input, divisor| input.divide(divisor), argument.extract()?),
            "fill" => Self::Arithmetic(|input, values| input.fill(values), argument.extract()?),
            "standardize" => Self::Other(Box::new(|input| Ok(input.standardize()))),
            "fill_with_means" => Self::Other(Box::new(|input| Ok(input.fill_with_means()))),
            "apply" => Self::with(parse(&argument.extract::<String>()?)?, |input, &function| Ok(input.apply(function))),
            "clip" => Self::with(argument.extract()?, |input, &(low, high)| Ok(input.clip(low, high))),
            "reshape" => Self::with(argument.extract()?, |input, shape: &Vec<isize>| input.reshape(shape)),
            "permute" => Self::with(argument.extract()?, |input, axes: &Vec<usize>| input.permuted(axes)),
            "slice" => Self::with(argument.extract()?, |input, &(axis, start, stop, step)| {
                input.slice(axis, Slice::new(start, stop, step))
            }),
            "select" => {
                let (axis, indices) = argument.extract()?;
                let indices = InMemory::new(&indices)?;
                // SAFETY: the Python half describes a NumPy array of its own, which `indices` keeps alive.
                let selection = unsafe { indices.array.input(None) }.and_then(Selection::read).map_err(raise)?;
                Self::Other(Box::new(move |input| input.select(axis, selection.clone())))
            }
            "missing" => {
                // An integer must not pass through a float, which would round it.
                let exact = argument.extract::<i128>().map(MissingValue::from);
                let value = exact.or_else(|_| argument.extract::<f64>().map(MissingValue::from))?;
                Self::Other(Box::new(move |input| Ok(input.missing(value))))
            }
            _ => unreachable!("{name} is no step"),
        })
    }

    /// The step that `add` adds to an input, given this argument.
    fn with<A: Send + Sync + 'static>(argument: A, add: AddStep<A>) -> Self {
        Self::Other(Box::new(move |input| add(input, &argument)))
    }
}

type AddStep<A> = for<'a> fn(tiled::Input<'a>, &A) -> tiled::Result<tiled::Input<'a>>;

/// The native side of `_memory.InMemory`.
pub struct InMemory {
    pub array: RawArray,
    /// Keeps the array's address valid.
    _layout: Py<PyAny>,
}

impl InMemory {
    pub fn new(described: &Bound<PyAny>) -> PyResult<Self> {
        let (py, layout) = (described.py(), described.getattr(intern!(described.py(), "layout"))?);
        let mut array = raw_array(&layout, parse(&described.getattr(intern!(py, "dtype"))?.extract::<String>()?)?)?;
        if described.getattr(intern!(py, "is_on_card"))?.extract()? {
            array.location = Location::Gpu { stream: described.getattr(intern!(py, "stream"))?.extract()? };
        }
        Ok(Self { array, _layout: layout.unbind() })
    }
}

/// Where the elements of a NumPy array lie.
pub fn raw_array(array: &Bound<PyAny>, dtype: DType) -> PyResult<RawArray> {
    let py = array.py();
    let address = array.getattr(intern!(py, "ctypes"))?.getattr(intern!(py, "data"))?.extract()?;
    let shape = array.getattr(intern!(py, "shape"))?.extract()?;
    let itemsize: isize = array.getattr(intern!(py, "itemsize"))?.extract()?;
    let strides = array.getattr(intern!(py, "strides"))?.extract::<Vec<isize>>()?;
    let strides = strides.into_iter().map(|bytes| bytes / itemsize).collect();
    Ok(RawArray { address, dtype, shape, strides, location: Location::Host })
}

/// A file, or several, that the command could take as an input.
#[pyclass(frozen, module = "tiled_gpu._native")]
pub struct File {
    pub file: MatrixFile,
    /// The arguments that the file was opened with.
    opened_as: (Names, bool),
    #[pyo3(get)]
    shape: Vec<usize>,
    #[pyo3(get)]
    dtype: String,
    /// The device and the inode of each file.
    #[pyo3(get)]
    identities: Vec<(u64, u64)>,
}

#[derive(Clone, FromPyObject, IntoPyObject)]
enum Names {
    One(PathBuf),
    List(Vec<PathBuf>),
}

#[pymethods]
impl File {
    #[new]
    fn new(py: Python, names: Names, raw_is_bf16: bool) -> PyResult<Self> {
        let open = || match &names {
            Names::One(name) if raw_is_bf16 => MatrixFile::open_with_bf16(name),
            Names::One(name) => MatrixFile::open(name),
            Names::List(names) => MatrixFile::open_list_as(names, raw_is_bf16),
        };
        let file = py.detach(open).map_err(raise)?;
        let identities = file.identities().into_iter().map(|file| (file.device, file.inode)).collect();
        Ok(Self {
            shape: file.shape().into(),
            dtype: file.dtype().to_string(),
            identities,
            file,
            opened_as: (names, raw_is_bf16),
        })
    }

    /// A pickle holds the names, and opens the files again.
    fn __getnewargs__(&self) -> (Names, bool) {
        self.opened_as.clone()
    }
}

/// Records a file that Python reads by other means, such as a memmap.
#[pyclass(frozen)]
pub struct FileStamp(tiled::FileStamp);

#[pymethods]
impl FileStamp {
    #[new]
    fn new(py: Python, path: PathBuf) -> PyResult<Self> {
        py.detach(|| tiled::FileStamp::of_path(path)).map(Self).map_err(raise)
    }

    fn has_changed(&self) -> bool {
        self.0.check().is_err()
    }

    fn is_same_file(&self, other: &Self) -> bool {
        self.0.identity() == other.0.identity()
    }
}

/// A dataset of HDF5, as `_hdf5.chunks_of` has found it in its file.
#[pyclass(frozen)]
pub struct Chunks(pub tiled::Chunks);

/// The native side of `_hdf5.ChunkGrid`.
#[derive(FromPyObject)]
struct Grid(String, bool, Vec<usize>, Vec<usize>, Vec<usize>, Option<(bool, bool, Vec<usize>)>);

#[pymethods]
impl Chunks {
    #[new]
    fn new(descriptor: RawFd, name: PathBuf, grid: Grid, has_a_writer: bool) -> PyResult<Self> {
        let Grid(dtype, big_endian, shape, chunk_shape, offsets, filters) = grid;
        let filters = filters.map(|(is_shuffled, is_deflated, stored_bytes)| ChunkFilters {
            is_shuffled,
            is_deflated,
            stored_bytes,
        });
        let grid = ChunkGrid { dtype: parse(&dtype)?, big_endian, shape, chunk_shape, offsets, filters };
        tiled::Chunks::open(descriptor, name, grid, has_a_writer).map(Self).map_err(raise)
    }

    /// Takes each axis's first index, count and step, and gives the block's bytes in C order. Other threads run meanwhile.
    fn read<'py>(&self, py: Python<'py>, block: Vec<(usize, usize, usize)>) -> PyResult<Bound<'py, PyByteArray>> {
        let block: Vec<_> = block.into_iter().map(|(first, count, step)| Indices { first, count, step }).collect();
        let length = block.iter().map(|indices| indices.count).product::<usize>() * self.0.dtype().size();
        PyByteArray::new_with(py, length, |bytes| match length {
            0 => Ok(()),
            _ => py.detach(|| self.0.read(&block, bytes)).map_err(raise),
        })
    }
}
