//! Memory that Rust allocates, and that NumPy then makes an array of.

use pyo3::{ffi, prelude::*};
use std::ffi::c_int;

/// Bytes that Python can read and write through the buffer protocol.
#[pyclass(frozen)]
pub struct Memory {
    address: usize,
    bytes: usize,
    _owner: Box<dyn Send + Sync>,
}

impl Memory {
    /// Hands the `bytes` of an `owner` over to Python.
    ///
    /// # Safety
    /// The bytes stay where they are when the owner is moved, and live as long as the owner does.
    pub unsafe fn new(bytes: *mut [u8], owner: impl Send + Sync + 'static) -> Self {
        Self { address: bytes.expose_provenance(), bytes: bytes.len(), _owner: Box::new(owner) }
    }
}

#[pymethods]
impl Memory {
    unsafe fn __getbuffer__(this: Bound<Self>, view: *mut ffi::Py_buffer, flags: c_int) -> PyResult<()> {
        let (&Self { address, bytes, .. }, is_read_only) = (this.get(), 0);
        // SAFETY: Python passes a view to fill. The view keeps this object alive, and with it the bytes.
        let status =
            unsafe { ffi::PyBuffer_FillInfo(view, this.as_ptr(), address as _, bytes as _, is_read_only, flags) };
        if status == 0 { Ok(()) } else { Err(PyErr::fetch(this.py())) }
    }
}
