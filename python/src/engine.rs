//! An open engine, its jobs and their reports.

use crate::errors::{parse, raise};
use crate::memory::Memory;
use crate::objects::Question;
use crate::request::{Call, Outcome, Output, Request, ResultType, types_of};
use crate::worker::{self, DroppedOnThread, Worker};
use pyo3::prelude::*;
use serde_json::json;
use std::{os::fd::RawFd, path::PathBuf, sync::Arc};
use tiled::{Builder, Uncommitted};

/// The native side of `_engine.Settings`.
#[derive(FromPyObject)]
pub struct Settings {
    device: String,
    device_memory: Option<String>,
    pinned_memory: Option<String>,
    route: String,
    precision: String,
    dry_run: bool,
    verify: bool,
    trace: bool,
}

#[pyclass(frozen)]
pub struct Engine(pub Arc<DroppedOnThread<tiled::Engine>>);

#[pymethods]
impl Engine {
    /// With `beside`, the new engine shares the devices of the engine `beside`.
    #[new]
    fn new(py: Python, settings: Settings, beside: Option<&Self>) -> PyResult<Self> {
        let device_budget = settings.device_memory.as_deref().map(parse).transpose()?.unwrap_or_default();
        let pinned_bytes = settings.pinned_memory.as_deref().map(tiled::parse_size).transpose().map_err(raise)?;
        let builder = pinned_bytes.into_iter().fold(Builder::default(), Builder::pinned_memory);
        let builder = builder.device(parse(&settings.device)?).device_budget(device_budget).trace(settings.trace);
        let builder = builder.route(parse(&settings.route)?).precision(parse(&settings.precision)?);
        let builder = builder.dry_run(settings.dry_run).verify(settings.verify);
        let beside = beside.map(|engine| engine.0.clone());
        let open = move |_: &_| if let Some(other) = beside { other.with_settings(builder) } else { builder.open() };
        worker::run(py, open).map(|engine| Self(Arc::new(engine.into())))
    }

    #[getter]
    fn fallback(&self) -> Option<&str> {
        self.0.fallback()
    }

    #[getter]
    fn is_emulated(&self) -> bool {
        self.0.is_emulated()
    }

    fn start(
        &self,
        request: &Request,
        dtype: Option<&str>,
        outputs: Vec<Option<Output>>,
        writes_a_mapping: bool,
    ) -> PyResult<Job> {
        let (engine, build, dtype) = (self.0.clone(), request.0.clone(), dtype.map(parse).transpose()?);
        let worker = Worker::start(move |caller| {
            let (engine, caller) = (Some(&**engine), Some(caller));
            build(&Call { engine, caller, dtype, outputs: &outputs, writes_a_mapping, ..Call::default() })
        })?;
        Ok(Job { worker: Some(worker), done: None })
    }

    fn pinned(&self, py: Python, bytes: usize) -> PyResult<Memory> {
        let engine = self.0.clone();
        let mut pinned = worker::run(py, move |_| engine.pinned::<u8>(1, bytes))?;
        // SAFETY: a pinned matrix owns its bytes, and moving it does not move them.
        Ok(unsafe { Memory::new(pinned.as_mut_slice(), DroppedOnThread::from(pinned)) })
    }

    fn probe(&self, py: Python, sections: Vec<String>) -> PyResult<String> {
        let engine = self.0.clone();
        worker::run(py, move |caller| Ok(engine.probe(&sections, || caller.tell(0.0))?.to_string()))
    }
}

/// A request that is running. Python polls the job, so that no Python code runs above one of Rust's stack frames. At
/// exit, the interpreter ends a daemon thread by unwinding its stack, and Rust would then abort.
#[pyclass]
pub struct Job {
    worker: Option<Worker<Outcome>>,
    done: Option<Uncommitted>,
}

/// A new file's descriptor, and the name that the file will take.
type NewFile = (RawFd, PathBuf);

/// A job's report, its results' types as they turned out, its new files, and the new memory of the results that had no output.
type Finished = (Report, Vec<ResultType>, Vec<NewFile>, Vec<Memory>);

#[pymethods]
impl Job {
    /// Waits a moment, and gives `None` once the job has ended. Until then it gives the share that is done, and perhaps a
    /// block that the job wants. That block must be answered before the next wait.
    fn wait(&mut self, py: Python) -> Option<(f64, Option<Question>)> {
        let worker = self.worker.as_mut()?;
        Some((worker.wait(py)?, worker.wanted.as_ref().map(|wanted| wanted.question(py))))
    }

    fn answer(&mut self, block: Bound<PyAny>) -> PyResult<()> {
        self.worker.as_mut().and_then(|worker| worker.wanted.take()).expect("a block was wanted").answer(block)
    }

    /// Raises the job's error, if it has one.
    fn finish(&mut self) -> PyResult<Finished> {
        let outcome = self.worker.take().expect("a job is finished once").join()?;
        let Outcome::Done(done) = outcome else { unreachable!("the request had an engine") };
        let done = self.done.insert(*done);
        let files = done.files().map(|(descriptor, name)| (descriptor, name.into())).collect();
        // SAFETY: a result owns its bytes, and moving it does not move them.
        let memory = done.owned.drain(..).map(|mut result| unsafe { Memory::new(result.bytes_mut(), result) });
        Ok((Report(done.report.clone()), types_of(&done.results), files, memory.collect()))
    }

    /// Gives the new files their names.
    fn commit(&mut self, py: Python) -> PyResult<()> {
        let done = self.done.take().expect("a job is committed once, after it is finished");
        py.detach(|| done.commit()).map(drop).map_err(raise)
    }

    /// Cancels the job if it still runs, and drops any files that were not committed.
    fn close(&mut self, py: Python) {
        py.detach(|| (self.worker, self.done) = (None, None));
    }
}

#[pyclass(frozen)]
pub struct Report(tiled::Report);

#[pymethods]
impl Report {
    fn notices(&self) -> Vec<String> {
        self.0.notices.clone()
    }

    fn json(&self) -> String {
        json!(self.0).to_string()
    }

    fn svg(&self) -> Option<String> {
        (!self.0.timeline.is_empty()).then(|| self.0.timeline_svg())
    }
}
