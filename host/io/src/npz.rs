//! NumPy's .npz: a zip archive of .npy files. A member that is not compressed is read where it lies. The name of a
//! member is never used as a path.

use super::header::{FETCH_AGAIN, Header, Refusal};
use super::tensors::{self, Tensor, TensorSummary};
use super::{checksum::Checksum, container::read_start, inflate::Deflated, npy};
use flate2::read::DeflateDecoder;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::{cell::Cell, fs::File, sync::Arc};
use zip::{CompressionMethod, ZipArchive, read::ZipFile};

/// The most bytes that are read to find and load an archive's directory, which leaves room for some 100,000 members.
const LONGEST_DIRECTORY: usize = 8 << 20;

/// Deflate needs at least two bits to repeat 258 bytes.
const HIGHEST_COMPRESSION_RATIO: usize = 1032;

/// Whether these bytes begin with the header of a zip archive's first member, or with the end of an empty archive.
pub fn has_magic(start: &[u8]) -> bool {
    matches!(start, [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..])
}

/// Reads the header of each array, or only of the array that is named. As for NumPy, a name may end in .npy or not.
pub fn read_tensors(file: &File, name: Option<&str>) -> Result<Vec<Tensor>, Refusal> {
    let allowance = Cell::new(LONGEST_DIRECTORY);
    let archive = ZipArchive::new(Limited { reader: BufReader::new(file), allowance: &allowance });
    // If the directory is lost, the search may find the directory of another archive that is stored inside this one.
    let mut archive = archive.ok().filter(|archive| archive.offset() == 0).ok_or_else(|| {
        let cause =
            format!("it is cut short: this zip archive has no valid directory in its last {LONGEST_DIRECTORY} bytes");
        Refusal::new(cause, FETCH_AGAIN)
    })?;
    allowance.set(usize::MAX);

    let members = archive.file_names().enumerate();
    let mut arrays: Vec<(String, usize)> =
        members.filter_map(|(index, member)| Some((member.ok()?.strip_suffix(".npy")?.into(), index))).collect();
    if arrays.is_empty() {
        let cause = "it is a zip archive with no .npy file in it, such as PyTorch's .pt or Excel's .xlsx";
        return Err(Refusal::new(cause, "save arrays with numpy.savez, and tensors with safetensors"));
    }
    if let Some(name) = name {
        let names: Vec<&str> = arrays.iter().map(|(own, _)| &own[..]).collect();
        let chosen = tensors::position(&names, Some(name))
            .or_else(|refusal| tensors::position(&names, Some(name.strip_suffix(".npy").ok_or(refusal)?)))?;
        arrays = vec![(name.into(), arrays[chosen].1)];
    }
    let members_end = archive.central_directory_start() as usize;
    let tensors = arrays.into_iter().map(|(name, index)| {
        let header = archive
            .by_index_raw(index)
            .map_err(Refusal::malformed)
            .and_then(|member| member_header(member, members_end));
        let summary = header.as_ref().ok().map(|header| TensorSummary {
            shape: header.shape.clone(),
            type_name: header.dtype.to_string(),
            bytes: header.bytes(),
        });
        Tensor { name, summary, header, file: None }
    });
    Ok(tensors.collect())
}

/// `members_end` is the offset of the archive's directory, which follows the last member.
fn member_header(member: ZipFile<impl Read>, members_end: usize) -> Result<Header, Refusal> {
    let is_deflated = member.compression() == CompressionMethod::DEFLATE;
    if member.encrypted() || !(is_deflated || member.compression() == CompressionMethod::Stored) {
        let cause = "the array is encrypted, or compressed by a method that NumPy does not use";
        return Err(Refusal::new(cause, "unzip it, and use the .npy file"));
    }
    let offset = member.data_start().ok_or_else(|| Refusal::malformed("a member has no place"))? as usize;
    let (place, crc) = (offset..offset.saturating_add(member.compressed_size() as usize), member.crc32());
    let bytes = if is_deflated { member.size() as usize } else { place.len() };
    if place.end > members_end || bytes / HIGHEST_COMPRESSION_RATIO > place.len() {
        return Err(Refusal::malformed("a member is larger than the archive has room for"));
    }
    let start = read_member_start(member)?;
    if !npy::has_magic(&start) {
        return Err(Refusal::malformed("the member is not a .npy file"));
    }
    // The array must end within its member, or it would run on into the next member.
    let header = npy::read_header(&start, bytes)?.checked(bytes)?;
    Ok(if is_deflated {
        Header { deflated: Some(Deflated { compressed: place, inflated_bytes: bytes, crc }), ..header }
    } else {
        let checksum = Checksum::new(place, header.bytes(), crc);
        Header { data_start: offset + header.data_start, checked_reader: Some(Arc::new(checksum)), ..header }
    })
}

/// The first bytes of a member, inflated if they are compressed.
pub fn read_member_start(member: ZipFile<impl Read>) -> Result<Vec<u8>, Refusal> {
    match member.compression() == CompressionMethod::DEFLATE {
        true => read_start(DeflateDecoder::new(member)).map_err(Refusal::malformed),
        false => Ok(read_start(member)?),
    }
}

/// A reader that fails once it has used up an allowance of bytes. It bounds the work that a damaged directory can cause.
struct Limited<'a, R> {
    reader: R,
    allowance: &'a Cell<usize>,
}

impl<R: Read> Read for Limited<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let bytes = self.reader.read(buffer)?;
        self.allowance.set(self.allowance.get().checked_sub(bytes).ok_or(io::ErrorKind::FileTooLarge)?);
        Ok(bytes)
    }
}

impl<R: Seek> Seek for Limited<'_, R> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.reader.seek(to)
    }

    fn stream_position(&mut self) -> io::Result<u64> {
        self.reader.stream_position()
    }
}
