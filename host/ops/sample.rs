//! Which entries `--verify` looks at.

use crate::matrix::Rect;
use crate::{DType, Error, ErrorKind, Result, Verification, View};
use rayon::prelude::*;

/// Adjacent entries share the reads of their rows and columns, which in a file are the cost.
const PATCH_EDGE: usize = 8;

/// The patches that are placed at random, beside those in the four corners.
const INNER_PATCHES: usize = 4;

/// Fails unless `errors`, which gives one for each cell of a patch, row by row, stays within `bound` on every patch.
pub fn check_patches(
    shape: (usize, usize),
    bound: f64,
    errors: impl Fn(Rect) -> Result<Vec<f64>> + Sync,
) -> Result<Verification> {
    let patches = patches(shape);
    let errors: Vec<Vec<f64>> = patches.par_iter().map(|&patch| errors(patch)).collect::<Result<_>>()?;
    let cells = patches.iter().flat_map(|patch| patch.positions());

    let mut verification = Verification { bound, ..Default::default() };
    for ((row, col), error) in cells.zip(errors.concat()) {
        if error > bound || error.is_nan() {
            let message =
                format!("entry ({row}, {col}) of the result is wrong: off by {error:.1e}, with {bound:.1e} allowed");
            return Err(Error::new(ErrorKind::Verification, message));
        }
        verification.entries += 1;
        verification.largest_error = verification.largest_error.max(error);
    }
    Ok(verification)
}

/// No two overlap, and they are the same for every run.
fn patches((rows, cols): (usize, usize)) -> Vec<Rect> {
    let (down, across) = (rows.div_ceil(PATCH_EDGE), cols.div_ceil(PATCH_EDGE));
    if down * across == 0 {
        return Vec::new();
    }
    let mut random = fastrand::Rng::with_seed(0);
    let mut places = vec![(0, 0), (0, across - 1), (down - 1, 0), (down - 1, across - 1)];
    places.extend((0..INNER_PATCHES).map(|_| (random.usize(..down), random.usize(..across))));
    places.sort();
    places.dedup();
    let corners = places.into_iter().map(|(i, j)| (i * PATCH_EDGE, j * PATCH_EDGE));
    corners
        .map(|(top, left)| Rect { top, left, rows: PATCH_EDGE.min(rows - top), cols: PATCH_EDGE.min(cols - left) })
        .collect()
}

/// The cells of an f32 or f64 matrix, row by row.
pub fn floats(view: View) -> Result<Vec<f64>> {
    match view.dtype() {
        DType::F32 => Ok(view.to_vec::<f32>()?.into_iter().map(f64::from).collect()),
        _ => view.to_vec(),
    }
}
