//! Widens or narrows a matrix, and shifts and scales it on the way.

use super::{Numbers, NumbersMut};
use simt::walk::THREADS;
use simt::{Global, GlobalMut, kernel};

const TILE: (usize, usize) = (64, 64);

/// `output = (input - shift) / scale`, rounded once. `shift` and `scale` are broadcast, and each may be empty.
#[kernel(block = THREADS, tile = TILE)]
#[allow(clippy::too_many_arguments)]
pub fn convert(
    input: Global<u8>,
    input_format: u64,
    shift: Global<u8>,
    shift_format: u64,
    scale: Global<u8>,
    scale_format: u64,
    output: GlobalMut<u8>,
    output_format: u64,
) {
    let input = Numbers::new(input, input_format);
    let (shift, scale) = (Numbers::new(shift, shift_format), Numbers::new(scale, scale_format));

    NumbersMut::new(output, output_format).fill(TILE, |row, col| {
        let mut value = input.value(row, col);
        if shift.is_given() {
            value -= shift.value(row, col);
        }
        if scale.is_given() {
            value /= scale.value(row, col);
        }
        value
    });
}
