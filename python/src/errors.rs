//! Turns the library's errors into Python's exceptions, with their advice in Python's words.

use pyo3::exceptions::{PyArithmeticError, PyMemoryError, PyOSError, PyRuntimeError, PyValueError};
use pyo3::{PyErr, PyResult};
use tiled::{Error, ErrorKind, Setting};

fn as_keyword(setting: Setting) -> String {
    match setting {
        Setting::Emulator => "device=\"emulator\"".into(),
        Setting::DeviceMemory(None) => "device_memory".into(),
        Setting::DeviceMemory(Some(bytes)) => format!("device_memory={bytes}"),
        Setting::PinnedMemory(bytes) => format!("pinned_memory={bytes}"),
        Setting::RawIsBf16 => "input_dtype=\"bf16\"".into(),
        Setting::Standardize => "standardize=True".into(),
        Setting::MissingNan => "missing=np.nan".into(),
        Setting::MaxPairs => "max_pairs".into(),
        Setting::KeepDims => "keepdims=True".into(),
        Setting::ComplexResult(is_wide) => format!("dtype=\"complex{}\"", if is_wide { 128 } else { 64 }),
        Setting::Rotation { first, rank } => format!("transpose(a, axes=({}))", Setting::axes(first, rank, ", ")),
        Setting::MultiplyElements => "tiled_gpu.multiply".into(),
        // NumPy transposes before the call, so there is never a transpose to leave out.
        Setting::Transposes(changes) => Setting::each_factor(changes, |factor, _| format!("pass {factor}.T")),
    }
}

pub fn raise(error: Error) -> PyErr {
    let message =
        error.advice().map_or(error.to_string(), |advice| format!("{error}\nhelp: {}", advice.worded(as_keyword)));
    match error.kind() {
        ErrorKind::Input | ErrorKind::Shape => PyValueError::new_err(message),
        ErrorKind::Budget => PyMemoryError::new_err(message),
        // This becomes FileNotFoundError, PermissionError and so on.
        ErrorKind::Io => PyOSError::new_err((error.errno(), message)),
        ErrorKind::Verification => PyArithmeticError::new_err(message),
        _ => PyRuntimeError::new_err(message),
    }
}

/// Parses a name or a size as the command spells it.
pub fn parse<T: std::str::FromStr<Err = Error>>(text: &str) -> PyResult<T> {
    text.parse().map_err(|expected| PyValueError::new_err(format!("invalid value {text:?}: {expected}")))
}
