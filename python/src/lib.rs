//! The native half of `tiled_gpu`. It translates Python's calls into requests of the `tiled` library's public API.
//!
//! `_native.pyi` gives the types of everything that this module exports.

mod cache;
mod engine;
mod errors;
mod inputs;
mod memory;
mod objects;
mod operations;
mod request;
mod worker;

#[pyo3::pymodule]
mod _native {
    use pyo3::prelude::*;
    use std::ffi::OsString;

    #[pymodule_export]
    use crate::engine::{Engine, Job, Report};
    #[pymodule_export]
    use crate::inputs::{Chunks, File, FileStamp};
    #[pymodule_export]
    use crate::operations::{
        Kernel, cholesky, copy, duplicates, for_each_tile, gram, gram_matmul, kmeans, lstsq, map, matmul, nearest,
        pairs, pca, random, reduce, solve, transpose,
    };
    #[pymodule_export]
    use crate::{cache::Cache, memory::Memory, request::Request};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_export]
    const DEFAULT_MAX_PAIRS: usize = tiled::Pairs::DEFAULT_MAX_PAIRS;
    #[pymodule_export]
    const NULL: f64 = tiled::MissingValue::NULL;

    /// Runs the `tiled` command, and gives its exit status.
    #[pyfunction]
    fn main(py: Python) -> PyResult<u8> {
        let arguments: Vec<OsString> = py.import("sys")?.getattr("argv")?.extract()?;
        Ok(py.detach(|| tiled::run_command(arguments)))
    }

    #[pyfunction]
    fn devices(py: Python) -> PyResult<String> {
        crate::worker::run(py, |_| Ok(serde_json::json!(tiled::devices()?).to_string()))
    }
}
