//! A second way to write to a file that lives in memory, as in /dev/shm.
//!
//! The system lets one thread at a time write to a file, and that thread is slower than the GPU. Through a mapping,
//! another can work beside it. On a disk that would risk a bus fault when the disk fills; here a page, once it has been
//! granted, cannot fail.

use std::fs::File;
use std::io;
use std::sync::Mutex;

/// A shorter run is not worth a mapping.
const SHORTEST_MAPPED_RUN: usize = 1 << 20;

#[derive(Debug)]
pub struct MemoryFile {
    /// The lock that a thread holds while it is in an ordinary write.
    turn: Mutex<()>,
}

impl MemoryFile {
    /// Returns `None` unless the file is on a file system in memory. Nobody else may be able to shorten the file.
    pub fn of(file: &File) -> Option<Self> {
        const TMPFS_MAGIC: i128 = 0x0102_1994;
        let is_in_memory = rustix::fs::fstatfs(file).is_ok_and(|system| i128::from(system.f_type) == TMPFS_MAGIC);
        is_in_memory.then(|| Self { turn: Mutex::new(()) })
    }

    /// Calls `ordinary_write`, unless another thread is in one and a mapping can do the work instead.
    pub fn write(
        &self,
        file: &File,
        offset: usize,
        buffer: &[u8],
        ordinary_write: impl FnOnce() -> io::Result<()>,
    ) -> io::Result<()> {
        let turn = self.turn.try_lock();
        if turn.is_err() && buffer.len() >= SHORTEST_MAPPED_RUN && write_mapped(file, offset, buffer).is_ok() {
            return Ok(());
        }
        // If there was no room for the mapping's pages, this says so in the usual words.
        ordinary_write()
    }
}

fn write_mapped(file: &File, offset: usize, buffer: &[u8]) -> io::Result<()> {
    // SAFETY: the file has no name yet, so nobody shortens it, and no other thread writes these bytes.
    let mut pages = unsafe { memmap2::MmapOptions::new().offset(offset as u64).len(buffer.len()).map_mut(file) }?;
    pages.advise(memmap2::Advice::PopulateWrite)?;
    pages.copy_from_slice(buffer);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::os::unix::fs::FileExt;

    #[test]
    fn a_second_writer_goes_through_a_mapping_unless_its_pages_are_refused() {
        let file = tempfile::tempfile_in("/dev/shm").unwrap();
        file.set_len(2 << 20).unwrap();
        let (memory, run) = (MemoryFile::of(&file).unwrap(), vec![7; SHORTEST_MAPPED_RUN]);
        let ordinary = || Err(io::Error::other("ordinary"));

        assert!(memory.write(&file, 129, &run, ordinary).is_err());
        let _first_writer = memory.turn.lock();
        assert!(memory.write(&file, 129, &run, ordinary).is_ok());
        // Past the end, touching a page would be a bus fault, as it would be with no room left.
        assert_eq!(memory.write(&file, 3 << 19, &run, ordinary).unwrap_err().to_string(), "ordinary");

        let mut contents = vec![1; run.len() + 2];
        file.read_exact_at(&mut contents, 128).unwrap();
        assert!(contents == [&[0], &run[..], &[0]].concat());
    }
}
