//! Reads a compressed member of an .npz archive.
//!
//! Tiles are read out of order, and a deflate stream can only be read from its start. So the member is inflated into an
//! unnamed temporary file, as far as any read has needed so far, and the reads are served from that file.

use super::header::Refusal;
use crate::base::locked;
use crate::matrix::CheckedReader;
use flate2::{CrcReader, read::DeflateDecoder};
use std::io::{self, Read, Seek, SeekFrom, Take};
use std::sync::{Arc, Mutex};
use std::{fs::File, ops::Range, os::unix::fs::FileExt};

/// The member is inflated in steps of at least this many bytes, so that short reads do not each cost a write.
const STEP_BYTES: usize = 1 << 20;

/// What an archive's directory says about a compressed member.
#[derive(Clone, Debug)]
pub struct Deflated {
    /// Where the compressed bytes lie in the archive.
    pub compressed: Range<usize>,
    pub inflated_bytes: usize,
    pub crc: u32,
}

/// Serves reads at offsets in the inflated member. The temporary file lasts as long as this value.
#[derive(Debug)]
pub struct Inflater {
    member: Deflated,
    /// The offset at which the member's elements end. A read that reaches it has the checksum verified.
    array_end: usize,
    /// The first read starts the stream.
    stream: Mutex<Option<Stream>>,
}

#[derive(Debug)]
struct Stream {
    decoder: CrcReader<DeflateDecoder<Take<File>>>,
    temporary: Arc<File>,
    written_bytes: usize,
    is_damaged: bool,
}

impl Inflater {
    pub fn new(member: Deflated, array_end: usize) -> Self {
        Self { member, array_end, stream: Mutex::default() }
    }

    /// Returns the temporary file, once it has the member's bytes up to `end`.
    fn inflated_up_to(&self, archive: &File, end: usize) -> io::Result<Arc<File>> {
        let mut kept = locked(&self.stream);
        // A failure that is not damage, such as a full disk, drops the stream. The next read then starts afresh.
        let mut stream = kept.take().map_or_else(|| self.start(archive), Ok)?;
        stream.is_damaged = stream.is_damaged || !self.advance(&mut stream, end)?;
        let stream = kept.insert(stream);
        if stream.is_damaged {
            return Err(Refusal::damaged("the array does not inflate to its length and checksum").into());
        }
        Ok(stream.temporary.clone())
    }

    fn start(&self, archive: &File) -> io::Result<Stream> {
        let mut archive = archive.try_clone()?;
        archive.seek(SeekFrom::Start(self.member.compressed.start as u64))?;
        let decoder = CrcReader::new(DeflateDecoder::new(archive.take(self.member.compressed.len() as u64)));
        let temporary = tempfile::tempfile().map_err(no_room)?.into();
        Ok(Stream { decoder, temporary, written_bytes: 0, is_damaged: false })
    }

    /// Inflates at least up to `end`. Returns whether the member is intact, as far as that can be known yet.
    fn advance(&self, stream: &mut Stream, end: usize) -> io::Result<bool> {
        let end = if end < self.array_end { end } else { self.member.inflated_bytes };
        let mut step = Vec::new();
        while stream.written_bytes < end {
            step.resize(STEP_BYTES.min(self.member.inflated_bytes - stream.written_bytes), 0);
            match stream.decoder.read_exact(&mut step) {
                // Only an error that the system has reported has a code. Any other error comes from the decoder.
                Err(cause) if cause.raw_os_error().is_none() => return Ok(false),
                outcome => outcome?,
            }
            stream.temporary.write_all_at(&step, stream.written_bytes as u64).map_err(no_room)?;
            stream.written_bytes += step.len();
        }
        Ok(stream.written_bytes < self.member.inflated_bytes || stream.decoder.crc().sum() == self.member.crc)
    }
}

impl CheckedReader for Inflater {
    fn read(&self, archive: &File, offset: usize, buffer: &mut [u8]) -> io::Result<()> {
        self.inflated_up_to(archive, offset + buffer.len())?.read_exact_at(buffer, offset as u64)
    }

    fn keeps_offsets(&self) -> bool {
        false
    }
}

fn no_room(cause: io::Error) -> io::Error {
    let folder = std::env::temp_dir();
    io::Error::new(
        cause.kind(),
        format!("it cannot be inflated into {}, which TMPDIR names: {cause}", folder.display()),
    )
}
