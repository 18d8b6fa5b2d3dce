//! Recognises the format of one file, and finds the array in it that a name selects.

use super::header::{Header, Refusal};
use super::{OutputFile, Tensor, checkpoint, formats, npy, npz, parquet, raw, safetensors, tensors, vectors};
use crate::base::{Advice, Setting};
use crate::matrix::{FileStamp, OpenFile};
use crate::{Error, Result};
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

pub enum Contents {
    Array(Header),
    /// The named arrays of the file, in the order of their names.
    Tensors(Vec<Tensor>),
}

/// An open file whose format has been recognised.
pub struct Container<'a> {
    file: File,
    stamp: FileStamp,
    path: &'a Path,
    /// The text that followed the colon in the input's name.
    suffix: Option<&'a str>,
    pub contents: Contents,
}

/// An array, and the file that it lies in.
pub struct Located {
    pub file: OpenFile,
    /// The stamp of `file`, and then the stamp of the checkpoint's index if one led to that file.
    pub stamps: Vec<FileStamp>,
    pub header: Header,
}

/// The input's name as the user gave it.
fn with_suffix(path: &Path, suffix: Option<&str>) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    suffix.inspect(|suffix| name.push(format!(":{suffix}")));
    name.into()
}

impl<'a> Container<'a> {
    pub fn open(path: &'a Path, suffix: Option<&'a str>) -> Result<Self> {
        let name = with_suffix(path, suffix);
        if path.is_dir() {
            let help =
                "name the files with a pattern, such as 'FOLDER/*.npy', 'FOLDER/**/*.npy' or 'FOLDER/**/*.parquet'";
            return Err(Refusal::new("it is a folder among the shards", help).of_path(&name));
        }
        let (file, stamp, length) = open_regular(path, &name)?;
        let contents = recognise(&file, length, path, suffix);
        Ok(Self { contents: contents.map_err(|refusal| refusal.of_path(&name))?, file, stamp, path, suffix })
    }

    /// Selects the array that the suffix names, and checks that its file holds all of it.
    pub fn locate(self, raw_is_bf16: bool) -> Result<Located> {
        let name = with_suffix(self.path, self.suffix);
        let (refuse, failed) = (|refusal: Refusal| refusal.of_path(&name), |cause| Error::io("read", &name, cause));
        let (header, other_file) = match self.contents {
            Contents::Array(header) => (header, None),
            Contents::Tensors(tensors) => {
                let tensor = tensors::choose(tensors, self.suffix).map_err(refuse)?;
                (tensor.header.map_err(refuse)?, tensor.file)
            }
        };
        if header.is_two_raw_bytes && !raw_is_bf16 {
            return Err(refuse(Refusal::new(
                "its elements are 2 raw bytes (V2), and the file does not say what they mean",
                Advice::naming("if they are bfloat16, use ", Setting::RawIsBf16, ""),
            )));
        }
        let file = other_file.as_ref().map_or(Ok(self.file), |stamp| File::open(stamp.path())).map_err(failed)?;
        let header = header.checked(file.metadata().map_err(failed)?.len() as usize).map_err(refuse)?;
        let stamps: Vec<FileStamp> = other_file.into_iter().chain([self.stamp]).collect();
        Ok(Located { file: header.reader(file, name, stamps.clone()), stamps, header })
    }
}

/// Opens a file, and returns it with its stamp and its length. Messages call the file `name`.
pub fn open_regular(path: &Path, name: &Path) -> Result<(File, FileStamp, usize)> {
    let failed = |cause| Error::io("read", name, cause);
    // The kind of file is checked first, because opening a pipe would wait for its writer.
    let metadata = fs::metadata(path).map_err(failed)?;
    if !metadata.is_file() {
        let cause = "it is a pipe or a device, and tiles are read out of order";
        return Err(Refusal::new(cause, "write the data to a file first").of_path(name));
    }
    let stamp = FileStamp::new(path, &metadata).map_err(failed)?;
    Ok((File::open(path).map_err(failed)?, stamp, metadata.len() as usize))
}

/// Reads as many bytes as it takes to recognise a format, or to parse a .npy header.
pub fn read_start(file: impl Read) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    file.take(npy::LONGEST_START as u64).read_to_end(&mut start).map(|_| start)
}

/// Reads the file's header or headers. A magic number tells the format, whatever the name ends in. The suffix and the
/// extension count only for a file without a magic number.
fn recognise(file: &File, length: usize, path: &Path, suffix: Option<&str>) -> std::result::Result<Contents, Refusal> {
    let start = read_start(file)?;
    let whole = || start.as_slice().chain(file);
    let by_name = || match (suffix, vectors::format_of(path)) {
        (Some(description), _) if description.contains(':') => Some(raw::read_header(description, length)),
        (None, Some(format)) if length > 0 => Some(vectors::read_header(format, file, length)),
        _ => None,
    };

    if npy::has_magic(&start) && !suffix.is_some_and(raw::skips_a_header) {
        if suffix.is_some() {
            return Err(Refusal::new("a .npy file has no named tensors", "leave out the colon and what follows"));
        }
        return npy::read_header(&start, length).map(Contents::Array);
    }
    if parquet::has_magic(&start) {
        // Plain numbers can happen to start with this magic number.
        let header = parquet::read_header(file, length, suffix);
        return header.or_else(|refusal| by_name().and_then(|header| header.ok()).ok_or(refusal)).map(Contents::Array);
    }
    let tensors = if npz::has_magic(&start) {
        npz::read_tensors(file, suffix)
    } else if safetensors::is_recognised(&start) {
        safetensors::read_tensors(whole(), length)
    } else if checkpoint::is_recognised(&start, path) {
        checkpoint::read_tensors(whole(), length, path, suffix)
    } else {
        return match by_name() {
            Some(Ok(header)) => Ok(Contents::Array(header)),
            Some(Err(refusal)) if !formats::has_foreign_magic(&start) => Err(refusal),
            _ => Err(formats::refuse_input(&start, path, "an array that can be read")),
        };
    };
    match tensors {
        Ok(mut tensors) => {
            tensors.sort_by(|a, b| a.name.cmp(&b.name));
            Ok(Contents::Tensors(tensors))
        }
        // Numbers can happen to look like the start of a zip archive or of JSON. So if the name says that the file holds
        // plain numbers, only a valid container overrules the name.
        Err(refusal) => {
            let is_container = || {
                let is_named_as_one = OutputFile::is_safetensors(path) || formats::extension(path) == "npz";
                is_named_as_one || checkpoint::is_recognised(&start, path) || npz::read_tensors(file, None).is_ok()
            };
            match by_name() {
                Some(Ok(header)) if raw::skips_a_header(suffix.unwrap_or_default()) => Ok(Contents::Array(header)),
                Some(header) if !is_container() => header.map(Contents::Array),
                _ => Err(refusal),
            }
        }
    }
}
