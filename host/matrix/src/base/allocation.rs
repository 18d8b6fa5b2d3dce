//! Asks before a large allocation, whose failure would otherwise end the process.

use super::{Error, ErrorKind, Result, size};
use rustix::mm::{Advice, madvise};

/// Whether the allocator grants this many bytes. They are given back untouched.
pub fn can_allocate(bytes: usize) -> bool {
    let mut trial = Vec::<u8>::new();
    let is_granted = trial.try_reserve_exact(bytes).is_ok();
    // The optimiser would take an allocation that is never used as granted.
    std::hint::black_box(trial);
    is_granted
}

/// A vector of `length` copies of `value`, or an error if the host cannot allocate it.
pub fn try_filled<T: Clone>(value: T, length: usize) -> Result<Vec<T>> {
    let bytes = length.saturating_mul(size_of::<T>());
    if !can_allocate(bytes) {
        let message =
            format!("the job needs an array of {} in the host's memory, which cannot be allocated", size(bytes));
        return Err(Error::new(ErrorKind::Budget, message));
    }
    Ok(filled(value, length))
}

/// A vector of `length` copies of `value`. A large vector of zeros asks for huge pages, as NumPy's arrays do. With small pages,
/// the page faults take several times as long as the first loop that writes the vector.
pub fn filled<T: Clone>(value: T, length: usize) -> Vec<T> {
    const SMALLEST_IN_HUGE_PAGES: usize = 4 << 20;
    // Unlike filling reserved room, `vec!` leaves the pages of a vector of zeros untouched.
    let mut vector = vec![value; length];
    let (start, bytes) = (vector.as_mut_ptr().cast::<u8>(), size_of_val(vector.as_slice()));
    if bytes >= SMALLEST_IN_HUGE_PAGES {
        let skipped = start.align_offset(rustix::param::page_size());
        // SAFETY: the range lies in the vector, and this advice changes no contents. It is only a hint, and may be refused.
        unsafe { madvise(start.add(skipped).cast(), bytes - skipped, Advice::LinuxHugepage) }.ok();
    }
    vector
}

/// What the host can give without swapping, cached files included.
pub fn available_host_bytes() -> Result<usize> {
    let text = std::fs::read_to_string("/proc/meminfo").unwrap_or_default();
    let field = |name| text.lines().find_map(|line| line.strip_prefix(name)?.trim().strip_suffix(" kB")?.parse().ok());
    let kibibytes: Option<usize> = field("MemAvailable:").or_else(|| field("MemFree:"));
    Ok(1024 * kibibytes.ok_or_else(|| Error::new(ErrorKind::Io, "cannot read how much memory the host has"))?)
}
