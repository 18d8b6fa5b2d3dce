//! All use of the driver is on threads of its own.
//!
//! Python's thread stays free to hear Ctrl-C. It also keeps its current CUDA context, which is how PyTorch and CuPy know
//! their GPU.

use crate::errors::raise;
use pyo3::{exceptions::PyRuntimeError, prelude::*};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{OnceLock, mpsc};
use std::{ops::Deref, panic, process, thread, time::Duration};

const BETWEEN_CHECKS: Duration = Duration::from_millis(50);

const FORKED: &str = "this process was forked after tiled_gpu had started, and neither CUDA nor threads survive a fork\n\
    help: start workers with multiprocessing.get_context(\"spawn\"), or use tiled_gpu only in them";

fn is_forked() -> bool {
    static STARTED_IN: OnceLock<u32> = OnceLock::new();
    *STARTED_IN.get_or_init(process::id) != process::id()
}

/// How work on another thread tells of its progress.
#[derive(Default)]
pub struct Watch {
    share: AtomicU64,
    must_stop: AtomicBool,
}

impl Watch {
    pub fn goes_on(&self, share: f64) -> bool {
        self.share.store(share.to_bits(), Relaxed);
        !self.must_stop.load(Relaxed)
    }
}

/// Returns when `work` has ended. A signal's exception, or one from `progress`, asks it to end early.
pub fn run<R: Send>(
    py: Python,
    progress: Option<&Py<PyAny>>,
    work: impl FnOnce(&Watch) -> tiled::Result<R> + Send,
) -> PyResult<R> {
    if is_forked() {
        return Err(PyRuntimeError::new_err(FORKED));
    }
    let watch = &Watch::default();
    let check = |py: Python| {
        py.check_signals()?;
        progress.map_or(Ok(()), |tell| tell.call1(py, (f64::from_bits(watch.share.load(Relaxed)),)).map(drop))
    };
    py.detach(|| {
        thread::scope(|scope| {
            let (is_running, ended) = mpsc::channel::<()>();
            let worker = scope.spawn(move || {
                let _until_it_ends = is_running;
                work(watch)
            });
            let mut interruption = Ok(());
            while interruption.is_ok() && ended.recv_timeout(BETWEEN_CHECKS) == Err(mpsc::RecvTimeoutError::Timeout) {
                interruption = Python::attach(check);
            }
            watch.must_stop.store(true, Relaxed);
            let outcome = worker.join().unwrap_or_else(|cause| panic::resume_unwind(cause));
            interruption.and_then(|()| outcome.map_err(raise))
        })
    })
}

/// A value that calls the driver when it is dropped.
pub struct DroppedApart<T: Send>(Option<T>);

impl<T: Send> From<T> for DroppedApart<T> {
    fn from(value: T) -> Self {
        Self(Some(value))
    }
}

impl<T: Send> Deref for DroppedApart<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("it is there until it is dropped")
    }
}

impl<T: Send> Drop for DroppedApart<T> {
    fn drop(&mut self) {
        let value = self.0.take();
        if is_forked() {
            // What it holds is the parent's.
            return std::mem::forget(value);
        }
        thread::scope(|scope| drop(scope.spawn(move || drop(value))));
    }
}
