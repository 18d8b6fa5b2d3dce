//! An open engine, and its reports.

use crate::apart::{self, DroppedApart};
use crate::matrices::{Matrix, Pinned};
use pyo3::prelude::*;
use serde_json::json;
use tiled::internals::{bindings, timeline_svg};
use tiled::{Input, Result};

/// `_engine.Settings`.
#[derive(FromPyObject)]
pub struct Settings {
    device: String,
    device_memory: Option<String>,
    pinned_memory: Option<String>,
    route: String,
    precision: String,
    verify: bool,
    trace: bool,
}

/// An input's cells, its shift and its scale.
type Operand = (Matrix, Option<Matrix>, Option<Matrix>);

#[pyclass(frozen)]
pub struct Engine(DroppedApart<tiled::Engine>);

#[pymethods]
impl Engine {
    #[new]
    fn new(py: Python, settings: Settings) -> PyResult<Self> {
        apart::run(py, None, |_| {
            let budgets = [settings.device_memory.as_deref(), settings.pinned_memory.as_deref()];
            let builder = bindings::settings(&settings.device, budgets, &settings.route, &settings.precision)?;
            Ok(Self(builder.verify(settings.verify).trace(settings.trace).open()?.into()))
        })
    }

    #[getter]
    fn fallback(&self) -> Option<&str> {
        bindings::fallback(&self.0)
    }

    fn run(
        &self,
        py: Python,
        words: Vec<String>,
        operands: Vec<Operand>,
        results: Vec<Matrix>,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<Report> {
        apart::run(py, progress.as_ref(), |watch| {
            let mut files = results.iter().map(Matrix::create_file).collect::<Result<Vec<_>>>()?;
            bindings::check_names_differ(&files)?;
            // SAFETY: the Python half describes arrays that it holds until this returns, and has checked that the
            // results can be written and overlap nothing.
            let (inputs, outputs) = unsafe {
                let inputs = operands.iter().map(|operand| input(&self.0, operand)).collect::<Result<Vec<_>>>()?;
                let outputs = results.iter().zip(&mut files).map(|(result, file)| result.view_mut(&self.0, file));
                (inputs, outputs.collect::<Result<_>>()?)
            };
            let operation = bindings::operation(&words.iter().map(String::as_str).collect::<Vec<_>>(), &inputs)?;
            let report = bindings::perform(&self.0, operation, outputs, &|share| watch.goes_on(share))?;
            bindings::commit(files)?;
            Ok(Report(report))
        })
    }

    fn pinned(&self, py: Python, bytes: usize) -> PyResult<Pinned> {
        apart::run(py, None, |_| Ok(self.0.pinned(1, bytes)?.into()))
    }

    fn probe(&self, py: Python, sections: Vec<String>) -> PyResult<String> {
        apart::run(
            py,
            None,
            |watch| Ok(json!(bindings::probe(&self.0, &sections, &|| watch.goes_on(0.0))?).to_string()),
        )
    }
}

/// # Safety
/// As for [`Matrix::view`].
unsafe fn input<'a>(engine: &tiled::Engine, (cells, shift, scale): &'a Operand) -> Result<Input<'a>> {
    // SAFETY: the caller's promise is the same.
    let view = |matrix: &'a Matrix| unsafe { matrix.view(engine) };
    let input = Input::from(view(cells)?);
    let input = shift.as_ref().map(view).transpose()?.map_or(input, |shift| input.subtract(shift));
    Ok(scale.as_ref().map(view).transpose()?.map_or(input, |scale| input.divide(scale)))
}

#[pyclass(frozen)]
pub struct Report(tiled::Report);

#[pymethods]
impl Report {
    fn json(&self) -> String {
        json!(self.0).to_string()
    }

    fn svg(&self) -> Option<String> {
        (!self.0.timeline.is_empty()).then(|| timeline_svg(&self.0))
    }
}
