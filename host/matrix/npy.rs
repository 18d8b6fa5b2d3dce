//! The header of NumPy's .npy format: a magic string, a version, a length, and a Python dictionary.

use super::DType;
use py_literal::Value;
use std::io::Read;

const MAGIC: &[u8] = b"\x93NUMPY";

/// NumPy's own default limit. A matrix's header takes about a hundred bytes.
const LONGEST_HEADER: usize = 10_000;

/// NumPy aligns the data to this.
const ALIGNMENT: usize = 64;

#[derive(Debug, PartialEq)]
pub struct Header {
    pub dtype: DType,
    pub big_endian: bool,
    pub fortran_order: bool,
    pub shape: Vec<usize>,
    pub data_start: usize,
}

/// The error is the cause alone, without the file's name.
pub fn read_header(file: impl Read) -> Result<Header, String> {
    let mut bytes = Vec::new();
    file.take((12 + LONGEST_HEADER) as u64).read_to_end(&mut bytes).map_err(|cause| cause.to_string())?;
    let (text_start, length) = match *bytes.strip_prefix(MAGIC).ok_or_else(|| foreign(&bytes))? {
        [1, _, a, b, ..] => (10, u16::from_le_bytes([a, b]).into()),
        [2 | 3, _, a, b, c, d, ..] => (12, u32::from_le_bytes([a, b, c, d]) as usize),
        [major @ (0 | 4..), ..] => return Err(format!("it has version {major} of the .npy format; 1 to 3 are known")),
        _ => return Err("it is cut short, inside its header".into()),
    };
    if length > LONGEST_HEADER {
        return Err(format!("its header claims {length} bytes, and the limit is {LONGEST_HEADER}"));
    }
    let text = bytes.get(text_start..text_start + length).ok_or("it is cut short, inside its header")?;
    parse(&String::from_utf8_lossy(text), text_start + length)
}

fn foreign(start: &[u8]) -> &'static str {
    match start {
        [] => "it is empty",
        [b'P', b'K', 3, 4, ..] => "it is a zip archive, such as .npz, not a .npy file; unzip it first",
        [0x89, b'H', b'D', b'F', ..] => "it is an HDF5 file, not a .npy file",
        _ if start.starts_with(b"version https://git-lfs") => "it is a Git LFS pointer; run `git lfs pull`",
        _ if MAGIC.starts_with(start) => "it is cut short, inside its header",
        _ => "it is not a .npy file, as numpy.save writes them",
    }
}

fn parse(text: &str, data_start: usize) -> Result<Header, String> {
    const MALFORMED: &str = "its header is malformed";
    // A plain array has one dictionary and one tuple. The parser's time grows exponentially with deeper nesting.
    if text.matches(['{', '(', '[']).count() > 2 {
        return Err("its elements are not plain numbers: it holds a structured array, or dates".into());
    }
    // Python 2 wrote a shape as (2L, 3L).
    let text = text.replace("L,", ",").replace("L)", ")");
    let dictionary = text.trim().parse::<Value>().map_err(|_| MALFORMED)?;
    let field = |name: &str| {
        let entry = dictionary.as_dict()?.iter().find(|(key, _)| key.as_string().is_some_and(|key| key == name));
        entry.map(|(_, value)| value)
    };

    let descr = field("descr").and_then(Value::as_string).ok_or(MALFORMED)?;
    let code = descr.trim_start_matches(['<', '>', '|', '=']);
    let dtype = DType::from_numpy_code(code).ok_or_else(|| {
        let kind = match code.chars().next() {
            Some('U' | 'S') => "strings",
            Some('O') => "Python objects",
            _ => "of a type that is not supported",
        };
        format!("its elements are {kind} ({descr:?}); floats, complex numbers, integers and booleans can be read")
    })?;
    let fortran_order = field("fortran_order").and_then(Value::as_boolean).ok_or(MALFORMED)?;
    let lengths = field("shape").and_then(Value::as_tuple).ok_or(MALFORMED)?;
    let shape: Option<Vec<usize>> = lengths.iter().map(|length| length.as_integer()?.try_into().ok()).collect();
    Ok(Header { dtype, big_endian: descr.starts_with('>'), fortran_order, shape: shape.ok_or(MALFORMED)?, data_start })
}

/// The version 1 header of a little-endian array in C order.
pub fn write_header(dtype: DType, shape: &[usize]) -> Vec<u8> {
    let order = if dtype.size() == 1 { '|' } else { '<' };
    let shape = Value::Tuple(shape.iter().map(|&length| Value::Integer(length.into())).collect());
    let text = format!("{{'descr': '{order}{}', 'fortran_order': False, 'shape': {shape}, }}", dtype.numpy_code());
    let length = (10 + text.len() + 1).next_multiple_of(ALIGNMENT) - 10;
    [MAGIC, &[1, 0], &(length as u16).to_le_bytes(), format!("{text:0$}\n", length - 1).as_bytes()].concat()
}
