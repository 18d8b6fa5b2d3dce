//! The shared parts of element-wise passes, which make each element of the output from the same element of each input.

use super::operands::TypedTile;
use super::sample::{FloatLimits, check_patches, patches, values};
use super::{Check, Division, Pass, Piece, PreparedTile, Shares};
use crate::matrix::Rect;
use crate::plan::{OnDevice, Program, Step, Tile};
use crate::{DType, Result, View, Writable};

/// The time that the emulator takes for one element, on one core.
pub const EMULATED_SECONDS_PER_CELL: f64 = 40e-9;

/// The launch that rounds `from` to the float type of `to`, which is not transposed. Past the edges of `from`, it writes 0.
pub fn convert(from: TypedTile, to: TypedTile) -> Step {
    PreparedTile::from(from).prologue(0.0, to)
}

/// Sets every element of a tile of 4-byte or 8-byte elements to zero. It converts an empty matrix, which reads as zeros.
pub fn fill_with_zeros(program: &mut Program, tile: Tile<OnDevice>) -> Result<()> {
    let dtype = if tile.element_size == size_of::<f32>() { DType::F32 } else { DType::F64 };
    program.emit(convert(TypedTile::absent(), TypedTile::new(tile, dtype)))
}

/// Gives each device a panel of the output. `on_part` is the same pass, for only that part of the output.
pub fn divide<'a, P: Pass<'a> + 'a>(
    output: Writable<'a>,
    inputs: &[View],
    shares: &Shares,
    on_part: impl Fn(Rect) -> P,
) -> Result<Option<Division<'a>>> {
    let piece = |(device, part)| (device, Piece::new(on_part(part), [output.part(part)]));
    Ok(Some(Division::new("panels of the result", shares.panels(*output, inputs).into_iter().map(piece))))
}

/// The check that each sampled element of `output` is the nearest one to the `expected` value.
pub fn check_rounded<'a>(output: View<'a>, expected: impl Fn(Rect) -> Result<Vec<f64>>) -> Result<Check<'a>> {
    let limits = FloatLimits::of(output.dtype());
    let error = move |found: f64, expected: f64| limits.error(found, expected, expected.abs());
    check_elements(output, limits.rounding, values, expected, error)
}

/// The check that compares each sampled element of `output`, as `read` gives it, with the `expected` one.
///
/// The expected elements are computed now, because the pass may write its output over one of its inputs.
pub fn check_elements<'a, T: Copy + Sync + 'a>(
    output: View<'a>,
    bound: f64,
    read: fn(View) -> Result<Vec<T>>,
    expected: impl Fn(Rect) -> Result<Vec<T>>,
    error: impl Fn(T, T) -> f64 + Sync + 'a,
) -> Result<Check<'a>> {
    let sampled = patches(output.shape()).into_iter().map(|patch| Ok((patch, expected(patch)?)));
    let sampled: Vec<(Rect, Vec<T>)> = sampled.collect::<Result<_>>()?;
    Ok(Box::new(move |_| {
        check_patches(output.shape(), bound, |patch| {
            let (_, expected) = sampled.iter().find(|(own, _)| *own == patch).expect("the patches are always the same");
            Ok(read(output.part(patch))?
                .into_iter()
                .zip(expected)
                .map(|(found, &expected)| error(found, expected))
                .collect())
        })
    }))
}
