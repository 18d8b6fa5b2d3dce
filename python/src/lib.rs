//! The native half of `tiled_gpu`. It converts and delegates; `_native.pyi` describes it.

mod apart;
mod engine;
mod errors;
mod matrices;

#[pyo3::pymodule]
mod _native {
    use crate::errors::raise;
    use pyo3::prelude::*;
    use std::ffi::OsString;
    use tiled::internals::{bindings, run_command};

    #[pymodule_export]
    use crate::engine::{Engine, Report};
    #[pymodule_export]
    use crate::matrices::{File, Pinned};

    #[pyfunction]
    fn main(py: Python) -> PyResult<u8> {
        let arguments: Vec<OsString> = py.import("sys")?.getattr("argv")?.extract()?;
        Ok(py.detach(|| run_command(arguments)))
    }

    #[pyfunction]
    fn result_dtype(statistic: Option<&str>, inputs: Vec<String>) -> PyResult<String> {
        let inputs = inputs.iter().map(|name| bindings::dtype(name)).collect::<Result<_, _>>().map_err(raise)?;
        Ok(bindings::result_dtype(statistic, inputs).map_err(raise)?.to_string())
    }
}
