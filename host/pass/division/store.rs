//! Writes what the host has merged to an output, wherever that lies.

use crate::pass::operands::TypedTile;
use crate::run::mapping;
use crate::{Result, Writable};

/// Fills `elements` row by row, with one rounding. A complex element takes two numbers.
///
/// # Safety
/// As for [`store_bytes`].
pub unsafe fn store_rounded(elements: Writable, numbers: &[f64]) -> Result<()> {
    let dtype = elements.dtype().real_part();
    let (format, mut bytes) =
        (TypedTile { dtype, ..TypedTile::absent() }.element_format(), vec![0; numbers.len() * dtype.size()]);
    for (element, &number) in bytes.chunks_exact_mut(dtype.size()).zip(numbers) {
        element.copy_from_slice(&format.rounded(number).to_le_bytes()[..dtype.size()]);
    }
    // SAFETY: the caller's promise is the same.
    unsafe { store_bytes(elements, &bytes) }
}

/// Fills `elements` row by row.
///
/// # Safety
/// Nothing else uses the elements meanwhile.
pub unsafe fn store_bytes(elements: Writable, bytes: &[u8]) -> Result<()> {
    mapping::populate(*elements, true)?;
    // SAFETY: the caller's promise is the same.
    unsafe { elements.write_from(bytes) }
}
