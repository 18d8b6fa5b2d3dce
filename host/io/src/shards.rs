//! Many files as one array, stacked along the first axis. Only a few of the files are open at a time.

use super::container::{Container, Located};
use super::header::{Header, Refusal};
use super::name::{self, Listing, Named};
use super::{parquet, shard_names, vectors};
use crate::base::locked;
use crate::matrix::{DType, FileIdentity, FileStamp, Indices, OpenFile, Source};
use crate::{Error, ErrorKind, Result};
use rayon::prelude::*;
use std::collections::{HashSet, VecDeque};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

/// The most files that are open at once. It is enough for every staging thread to read a shard of its own.
const MOST_OPEN: usize = 32;

const HEADERS_PER_THREAD: usize = 64;

const MOST_HEADER_THREADS: usize = 16;

pub struct Shards {
    name: PathBuf,
    /// Where the shards were found, unless they were given as a list.
    origin: Option<Origin>,
    shape: Vec<usize>,
    shards: Vec<Shard>,
    has_fortran_order: bool,
    /// The open files with their shards' numbers, in the order in which they were opened.
    open_files: Mutex<VecDeque<(usize, Arc<OpenFile>)>>,
}

/// A folder or a pattern, as it was when its shards were opened.
struct Origin {
    listing: Listing,
    /// The text after the colon in the name, which applies to each file.
    suffix: Option<String>,
    /// Every path that the listing had, including those of notes.
    listed: HashSet<PathBuf>,
}

struct Shard {
    path: PathBuf,
    header: Header,
    /// See [`Located::stamps`].
    stamps: Vec<FileStamp>,
    /// The number of rows in this shard and in all the shards before it.
    end_row: usize,
}

/// What one file of a folder turns out to be.
enum Entry {
    Shard(Shard),
    /// A file of no bytes, which is either a marker or a shard that was never written.
    Empty,
    Note,
}

impl Shards {
    /// Reads every header, so that a shard that does not fit is found before any work.
    pub fn open(name: &Path, listing: Listing, suffix: Option<&str>, raw_is_bf16: bool) -> Result<Self> {
        let refuse = |refusal: Refusal| refusal.of_path(name);
        let paths = listing.paths()?;
        paths.iter().try_for_each(|path| refuse_other_layouts(name, path))?;
        let entries = open_each(&paths, |path| Entry::open(path, suffix, raw_is_bf16))?;

        let (mut shards, mut empty_files) = (Vec::new(), Vec::new());
        for (path, entry) in paths.iter().zip(entries) {
            match entry {
                Entry::Shard(shard) => shards.push(shard),
                Entry::Empty => empty_files.push(path.as_path()),
                Entry::Note => {}
            }
        }
        shard_names::sort(&mut shards, |shard| &shard.path);
        let shard_paths: Vec<&Path> = shards.iter().map(|shard| shard.path.as_path()).collect();
        shard_names::check_empty_files(&shard_paths, &empty_files).map_err(refuse)?;
        shard_names::check_leftovers(&shard_paths).map_err(refuse)?;
        if describes_raw_rows(suffix) {
            shard_names::check_raw_extensions(&shard_paths).map_err(refuse)?;
        }
        shard_names::check_numbered_parts(&shard_paths, &listing).map_err(refuse)?;

        let origin = Origin { listing, suffix: suffix.map(Into::into), listed: paths.into_iter().collect() };
        Self::stacked(name, shards, Some(origin))
    }

    /// Stacks these files in the given order. Each name may have a suffix of its own.
    pub fn of_list(names: &[PathBuf], raw_is_bf16: bool) -> Result<Self> {
        let shards = open_each(names, |name| match name::resolve(name)? {
            (Named::File(path), suffix) => Shard::open(path, suffix, raw_is_bf16),
            (Named::Shards(_), _) => {
                let help = "name each file in the list, or pass the folder or the pattern without a list";
                Err(Refusal::new("it is a folder or a pattern in a list of files", help).of_path(name))
            }
        })?;
        Self::stacked(Path::new("the list of files"), shards, None)
    }

    fn stacked(name: &Path, mut shards: Vec<Shard>, origin: Option<Origin>) -> Result<Self> {
        let refuse = |refusal: Refusal| refusal.of_path(name);
        // A worker that had no rows may save `numpy.array([])`, which has neither the right columns nor the right type.
        shards.retain(|shard| shard.header.shape != [0]);
        parquet::align_shards(shards.iter_mut().map(|shard| (shard.path.as_path(), &mut shard.header)))
            .map_err(refuse)?;
        Ok(Self {
            name: name.into(),
            origin,
            shape: stack(&mut shards).map_err(refuse)?,
            has_fortran_order: shards.iter().any(|shard| shard.header.fortran_order),
            shards,
            open_files: Mutex::default(),
        })
    }

    pub fn headers(&self) -> impl Iterator<Item = &Header> {
        self.shards.iter().map(|shard| &shard.header)
    }

    /// The file of the shard with this number, which is opened again if it has been closed.
    fn open_file(&self, number: usize) -> Result<Arc<OpenFile>> {
        // The lock is held while a file opens, because the other threads usually want the same file.
        let mut open_files = locked(&self.open_files);
        if let Some((_, file)) = open_files.iter().rfind(|(own, _)| *own == number) {
            return Ok(file.clone());
        }
        let Shard { path, header, stamps, .. } = &self.shards[number];
        let file = File::open(stamps[0].path()).map_err(|cause| Error::io("read", path, cause))?;
        let file = Arc::new(header.reader(file, path.clone(), stamps.clone()));
        file.check_unchanged()?;
        if open_files.len() == MOST_OPEN {
            open_files.pop_front();
        }
        open_files.push_back((number, file.clone()));
        Ok(file)
    }
}

/// Calls `open` for each path, on several threads if there are many paths. Of several errors, the first path's is returned.
fn open_each<T: Send>(paths: &[PathBuf], open: impl Fn(&Path) -> Result<T> + Sync) -> Result<Vec<T>> {
    // Rayon's global pool would not survive a fork.
    let thread_count = paths.len().div_ceil(HEADERS_PER_THREAD).clamp(1, MOST_HEADER_THREADS);
    let threads = rayon::ThreadPoolBuilder::new().num_threads(thread_count).build();
    let threads = threads.map_err(|cause| Error::new(ErrorKind::Io, format!("cannot start threads: {cause}")))?;
    threads.install(|| paths.par_iter().map(|path| open(path)).collect::<Vec<_>>()).into_iter().collect()
}

/// Sets the row at which each shard ends, and returns the shape of the whole stack.
fn stack(shards: &mut [Shard]) -> std::result::Result<Vec<usize>, Refusal> {
    let no_shards =
        || Refusal::new("it has no shards", "name a folder of files such as .npy or .parquet, or a pattern");
    let first = shards.first().ok_or_else(no_shards)?;
    if let Some(odd) = shards.iter().find(|shard| shard.row_type() != first.row_type()) {
        let cause = format!("its shards do not stack: {} is not like {}", odd.describe(), first.describe());
        let help = "all need the same columns and element type; move it away, or name the others with a pattern";
        return Err(Refusal::new(cause, help));
    }
    let ((row_shape, dtype), mut rows) = (first.row_type(), 0usize);
    for shard in shards {
        rows = rows.saturating_add(shard.stacked_shape()[0]);
        shard.end_row = rows;
    }
    let shape = [vec![rows], row_shape].concat();
    dtype.bytes_of(&shape).map(|_| shape).ok_or_else(|| Refusal::malformed("the shards are larger than any file"))
}

/// Fails if this file shows that its folder is a Zarr store or a checkpoint, whose files must not be stacked by rows.
fn refuse_other_layouts(name: &Path, path: &Path) -> Result<()> {
    let refusal = match path.file_name().and_then(|own| own.to_str()) {
        Some("zarr.json" | ".zarray" | ".zgroup") => {
            Refusal::new("it is a Zarr store", "open it with zarr in Python, and pass the array to tiled_gpu")
        }
        Some(own) if own.ends_with(".safetensors.index.json") => Refusal::new(
            "it is a sharded checkpoint, whose files hold different tensors",
            format!("name one tensor, as in {}:NAME", path.display()),
        ),
        _ => return Ok(()),
    };
    Err(refusal.of_path(name))
}

impl Source for Shards {
    fn shape(&self) -> &[usize] {
        &self.shape
    }

    fn dtype(&self) -> DType {
        self.shards[0].header.dtype
    }

    fn read(&self, block: &[Indices], buffer: &mut [u8]) -> Result<()> {
        let (rows, mut part, mut done) = (block[0], block.to_vec(), 0);
        let row_bytes = buffer.len() / rows.count;
        while done < rows.count {
            let row = rows.first + done * rows.step;
            let number = self.shards.partition_point(|shard| shard.end_row <= row);
            let (shard, file) = (&self.shards[number], self.open_file(number)?);
            let array = shard.header.array(&file).padded(2);
            let count = (shard.end_row - row).div_ceil(rows.step).min(rows.count - done);
            part[0] = Indices { first: row - (shard.end_row - array.shape()[0]), count, ..rows };
            array.block(&part).read_into(&mut buffer[done * row_bytes..][..count * row_bytes])?;
            done += count;
        }
        Ok(())
    }

    /// A shard in Fortran order is read in runs as long as the block is tall.
    fn prefers_large_reads(&self) -> bool {
        self.has_fortran_order
    }

    fn may_run_requests(&self) -> bool {
        false
    }

    fn name(&self) -> Option<&Path> {
        Some(&self.name)
    }

    fn files(&self) -> Vec<FileIdentity> {
        self.shards.iter().flat_map(|shard| &shard.stamps).map(FileStamp::identity).collect()
    }

    /// Fails if a shard has changed or gone, or if the folder has gained a shard.
    fn check_unchanged(&self) -> Result<()> {
        for stamp in self.shards.iter().flat_map(|shard| &shard.stamps) {
            stamp.check_against(&fs::metadata(stamp.path()).map_err(|_| Error::changed(stamp.path()))?)?;
        }
        let Some(Origin { listing, suffix, listed }) = &self.origin else { return Ok(()) };
        let is_shard = |path: &PathBuf| {
            let entry = Entry::open(&listing.working_folder.join(path), suffix.as_deref(), true);
            matches!(entry, Ok(Entry::Shard(_)))
        };
        match listing.paths()?.into_iter().filter(|path| !listed.contains(path)).find(is_shard) {
            Some(new) => {
                Err(Error::changed(&self.name).with_help(format!("open it again, to read {} too", new.display())))
            }
            None => Ok(()),
        }
    }
}

fn describes_raw_rows(suffix: Option<&str>) -> bool {
    suffix.and_then(|suffix| suffix.split_once(':')).is_some_and(|(dtype, _)| DType::from_name(dtype).is_some())
}

impl Entry {
    /// A file that could be data is never taken for a note, so that no row is lost silently.
    fn open(path: &Path, suffix: Option<&str>, raw_is_bf16: bool) -> Result<Self> {
        let name = shard_names::lowercase_name(path);
        if name.starts_with('.') || name.ends_with(".index.json") {
            return Ok(Self::Note);
        }
        let needs_a_header =
            shard_names::is_named_as_data(path) && !matches!(vectors::format_of(path), Some(vectors::Format::Vecs(_)));
        if !needs_a_header && path.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.len() == 0) {
            return Ok(Self::Empty);
        }
        // Anything at all can be read as raw rows, so only a magic number can show that a note is really an array.
        if shard_names::is_named_as_note(path, describes_raw_rows(suffix)) && Container::open(path, None).is_err() {
            return Ok(Self::Note);
        }
        Shard::open(path, suffix, raw_is_bf16).map(Self::Shard)
    }
}

impl Shard {
    fn open(path: &Path, suffix: Option<&str>, raw_is_bf16: bool) -> Result<Self> {
        let Located { header, stamps, .. } = Container::open(path, suffix)?.locate(raw_is_bf16)?;
        Ok(Self { path: path.into(), header, stamps, end_row: 0 })
    }

    /// The shape with at least two axes. A vector is one row, as it is for `numpy.vstack`.
    fn stacked_shape(&self) -> Vec<usize> {
        [&[1, 1][self.header.shape.len().min(2)..], &self.header.shape].concat()
    }

    /// The shape and the element type of one row, in which all shards must agree.
    fn row_type(&self) -> (Vec<usize>, DType) {
        (self.stacked_shape().split_off(1), self.header.dtype)
    }

    fn describe(&self) -> String {
        let lengths: Vec<String> = self.stacked_shape().iter().map(usize::to_string).collect();
        format!("{} ({}, {})", self.path.display(), lengths.join(" x "), self.header.dtype)
    }
}
