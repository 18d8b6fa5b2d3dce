//! One entry for each operation. An entry parses its own arguments, and says how they make a request.

use crate::errors::{parse, raise};
use crate::{inputs::Input, request::Request};
use pyo3::prelude::*;
use tiled::{KMeans, Nearest, Pairs, Pca, Request as Tiled, Statistic, TileArgument, TileKernel};

#[pyfunction]
pub fn copy(a: Input) -> Request {
    Request::new(move |call| call.run(Tiled::copy(call.input(&a)?)))
}

#[pyfunction]
pub fn transpose(a: Input, axes: Option<Vec<isize>>) -> Request {
    Request::new(move |call| {
        call.run(axes.iter().cloned().fold(Tiled::transpose(call.input(&a)?), |request, axes| request.axes(axes)))
    })
}

#[pyfunction]
pub fn map(operator: &str, a: Input, b: Input) -> PyResult<Request> {
    let operator = parse(operator)?;
    Ok(Request::new(move |call| call.run(Tiled::map(operator, call.input(&a)?, call.input(&b)?))))
}

#[pyfunction]
pub fn random(shape: Vec<usize>, seed: u64) -> Request {
    Request::new(move |call| call.run(Tiled::random(&shape, seed)))
}

#[pyfunction]
pub fn matmul(a: Input, b: Input, alpha: f64, beta: f64) -> Request {
    Request::new(move |call| call.run(Tiled::gemm(alpha, call.input(&a)?, call.input(&b)?, beta)))
}

#[pyfunction]
pub fn gram(a: Input, center: bool, outer: bool, precision: &str) -> PyResult<Request> {
    let precision = parse(precision)?;
    Ok(Request::new(move |call| {
        call.run(Tiled::gram(call.input(&a)?).center(center).outer(outer).precision(precision))
    }))
}

#[pyfunction]
pub fn gram_matmul(a: Input, q: Input, center: bool, precision: &str) -> PyResult<Request> {
    let precision = parse(precision)?;
    Ok(Request::new(move |call| {
        call.run(Tiled::gram_matmul(call.input(&a)?, call.input(&q)?).center(center).precision(precision))
    }))
}

#[pyfunction]
pub fn reduce(
    a: Input,
    statistics: Vec<String>,
    axes: Option<Vec<isize>>,
    keepdims: bool,
    ddof: usize,
    by: Option<Input>,
) -> PyResult<Request> {
    let statistics: Vec<Statistic> = statistics.iter().map(|name| parse(name)).collect::<PyResult<_>>()?;
    Ok(Request::new(move |call| {
        let request = Tiled::reduce(call.input(&a)?, statistics.clone()).keepdims(keepdims).ddof(ddof);
        let request = call.optional_input(&by)?.into_iter().fold(request, Tiled::by);
        call.run(axes.iter().cloned().fold(request, |request, axes| request.axes(axes)))
    }))
}

#[pyfunction]
#[expect(clippy::too_many_arguments, reason = "these are the keywords of `tiled_gpu.pca`")]
pub fn pca(
    a: Input,
    k: usize,
    center: bool,
    standardize: bool,
    scores: bool,
    whiten: bool,
    method: &str,
    tolerance: Option<f64>,
    seed: u64,
    precision: &str,
) -> PyResult<Request> {
    let pca = Pca::new(k).center(center).standardize(standardize).scores(scores).whiten(whiten).column_means(true);
    let pca = pca.method(parse(method)?).seed(seed);
    let (pca, precision) = (tolerance.into_iter().fold(pca, Pca::tolerance), parse(precision)?);
    Ok(Request::new(move |call| call.run(Tiled::pca(call.input(&a)?, pca.clone()).precision(precision))))
}

#[pyfunction]
pub fn cholesky(a: Input, precision: &str) -> PyResult<Request> {
    let precision = parse(precision)?;
    Ok(Request::new(move |call| call.run(Tiled::cholesky(call.input(&a)?).precision(precision))))
}

#[pyfunction]
pub fn solve(a: Input, b: Input, shift: f64, precision: &str) -> PyResult<Request> {
    let precision = parse(precision)?;
    Ok(Request::new(move |call| {
        call.run(Tiled::solve(call.input(&a)?, call.input(&b)?).shift(shift).precision(precision))
    }))
}

/// The ridges of a fit. A list gives the results a first axis.
#[derive(FromPyObject)]
pub enum Ridges {
    One(f64),
    List(Vec<f64>),
}

#[pyfunction]
pub fn lstsq(a: Input, b: Input, ridges: Ridges, intercept: bool, precision: &str) -> PyResult<Request> {
    let precision = parse(precision)?;
    Ok(Request::new(move |call| {
        let request = Tiled::lstsq(call.input(&a)?, call.input(&b)?).intercept(intercept).precision(precision);
        call.run(match &ridges {
            Ridges::One(ridge) => request.ridge(*ridge),
            Ridges::List(ridges) => request.ridges(ridges.clone()),
        })
    }))
}

#[pyfunction]
#[expect(clippy::too_many_arguments, reason = "these are the keywords of `tiled_gpu.kmeans`")]
pub fn kmeans(
    a: Input,
    k: usize,
    init: &str,
    first_centers: Option<Input>,
    max_iterations: usize,
    tolerance: f64,
    seed: u64,
    metric: &str,
    column_statistics: bool,
) -> PyResult<Request> {
    let kmeans = KMeans::new(k).init(parse(init)?).seed(seed).metric(parse(metric)?);
    let kmeans = kmeans.max_iterations(max_iterations).tolerance(tolerance).column_statistics(column_statistics);
    Ok(Request::new(move |call| {
        let request = Tiled::kmeans(call.input(&a)?, kmeans.clone());
        call.run(call.optional_input(&first_centers)?.into_iter().fold(request, Tiled::starting_from))
    }))
}

#[pyfunction]
pub fn nearest(base: Input, queries: Option<Input>, k: usize, metric: &str, exclude_self: bool) -> PyResult<Request> {
    let nearest = Nearest::new(k).metric(parse(metric)?).exclude_self(exclude_self);
    Ok(Request::new(move |call| {
        call.run(Tiled::nearest(call.input(&base)?, call.optional_input(&queries)?, nearest.clone()))
    }))
}

#[pyfunction]
pub fn pairs(base: Input, queries: Option<Input>, within: f64, metric: &str, max_pairs: usize) -> PyResult<Request> {
    let pairs = Pairs::within(within).metric(parse(metric)?).max_pairs(max_pairs);
    Ok(Request::new(move |call| {
        call.run(Tiled::pairs(call.input(&base)?, call.optional_input(&queries)?, pairs.clone()))
    }))
}

#[pyfunction]
pub fn duplicates(a: Input, by: Option<Input>, within: f64, metric: &str) -> PyResult<Request> {
    let duplicates = tiled::Duplicates::within(within).metric(parse(metric)?);
    Ok(Request::new(move |call| call.run(Tiled::duplicates(call.input(&a)?, call.optional_input(&by)?, duplicates))))
}

/// A kernel of the user's own, given as PTX.
#[pyclass(frozen)]
pub struct Kernel(TileKernel);

#[pymethods]
impl Kernel {
    #[new]
    fn new(
        ptx: String,
        entry: &str,
        block: (usize, usize),
        tile: (usize, usize),
        shared_bytes: usize,
        halo: Option<usize>,
        whole_rows: bool,
    ) -> PyResult<Self> {
        let kernel = TileKernel::from_ptx_entry(ptx, entry, block, tile, shared_bytes).map_err(raise)?;
        let kernel = halo.into_iter().fold(kernel, TileKernel::with_halo);
        Ok(Self(if whole_rows { kernel.with_whole_rows() } else { kernel }))
    }
}

/// One argument of a [`Kernel`].
#[derive(FromPyObject)]
pub enum KernelArgument {
    Integer(u64),
    Float(f64),
    /// An input, and whether the kernel sees all of it with every tile.
    Read(Input, bool),
    /// A result's shape and type, and whether the result is an accumulator.
    Written(Vec<usize>, String, bool),
}

#[pyfunction]
pub fn for_each_tile(kernel: &Kernel, arguments: Vec<KernelArgument>) -> Request {
    let kernel = kernel.0;
    Request::new(move |call| {
        let arguments = arguments.iter().map(|argument| {
            Ok(match argument {
                KernelArgument::Integer(integer) => (*integer).into(),
                KernelArgument::Float(float) => (*float).into(),
                KernelArgument::Read(input, false) => TileArgument::input(call.input(input)?),
                KernelArgument::Read(input, true) => TileArgument::whole(call.input(input)?),
                KernelArgument::Written(shape, dtype, accumulates) => {
                    TileArgument::declared(shape, dtype.parse()?, *accumulates)
                }
            })
        });
        // SAFETY: whoever gives PTX answers for what it does, as the help of `tiled_gpu.for_each_tile` says.
        call.run(unsafe { Tiled::for_each_tile(kernel, arguments.collect::<tiled::Result<Vec<_>>>()?) })
    })
}
