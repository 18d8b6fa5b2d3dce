//! The library's errors as Python's.

use pyo3::PyErr;
use pyo3::exceptions::{PyArithmeticError, PyMemoryError, PyRuntimeError, PyValueError};
use std::io;
use tiled::{Error, ErrorKind};

pub fn raise(error: Error) -> PyErr {
    let message = error.help().map_or(error.to_string(), |help| format!("{error}\nhelp: {help}"));
    match error.kind() {
        ErrorKind::Input | ErrorKind::Shape => PyValueError::new_err(message),
        ErrorKind::Budget => PyMemoryError::new_err(message),
        // This becomes FileNotFoundError, PermissionError and so on.
        ErrorKind::Io => io::Error::new(error.io_kind(), message).into(),
        ErrorKind::Verification => PyArithmeticError::new_err(message),
        _ => PyRuntimeError::new_err(message),
    }
}
