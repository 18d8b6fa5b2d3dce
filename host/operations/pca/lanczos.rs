//! Block Lanczos with full orthogonalisation and thick restarts, for a symmetric matrix C that is known only by its
//! products. The approximate eigenpairs that a basis gives are called Ritz pairs.

use super::dense::{Dense, Matrix};
use super::spectral::{self, Wanted};
use super::tall::{self, view};
use crate::{Result, View, ViewMut};
use faer::linalg::triangular_solve::solve_upper_triangular_in_place;
use faer::{Mat, MatRef, Par, Side};
use fastrand::Rng;

/// A block is a whole number of the thin GEMM's tiles, which cost the same whether they are full or not.
pub const BLOCK_UNIT: usize = 32;

/// The basis grows to so many blocks, and then restarts from its better half.
const MOST_BLOCKS: usize = 6;

/// A basis of up to so many vectors gives its Ritz pairs in less time than a step with a stored C takes.
const LARGEST_CHEAP_BASIS: usize = 128;

/// Multiplies C by a block of column vectors, and writes the product to its last argument.
pub type Multiply<'a> = &'a mut dyn FnMut(&mut Dense, View, ViewMut) -> Result<()>;

/// The leading Ritz pairs, the largest first.
pub struct RitzPairs {
    pub values: Vec<f64>,
    /// ‖Cv - λv‖ for each pair.
    pub residuals: Vec<f64>,
    /// Orthonormal columns.
    pub vectors: Mat<f64>,
    /// The first columns are C times the vectors. Only a deflation needs them, so they stay where they were computed.
    pub images: Matrix,
}

/// How many vectors to multiply at once, to find `count` pairs. The spare vectors widen the gap between eigenvalues that
/// sets the speed of convergence.
pub fn block_width(order: usize, count: usize) -> usize {
    (count + (count / 4).max(8)).next_multiple_of(BLOCK_UNIT).min(order)
}

/// The most host memory that finding eigenpairs takes with blocks of this width, including `faer`'s own.
pub fn host_bytes(order: usize, width: usize) -> usize {
    /// The basis, its images, and then a restart's copy and the blocks on their way to and from the device.
    const BLOCKS: usize = 2 * MOST_BLOCKS + 12;
    /// A dense matrix, its scaled copy, the eigenvectors and their copy, and `faer`'s workspace.
    const SQUARES: usize = 8;
    let (blocks, edge) = if width == order { (0, order) } else { (BLOCKS, order.min(MOST_BLOCKS * width)) };
    let elements = (blocks * width) as f64 * order as f64 + SQUARES as f64 * (edge as f64).powi(2);
    (elements * size_of::<f64>() as f64) as usize
}

/// The most device memory that finding eigenpairs takes with blocks of this width.
pub fn device_bytes(order: usize, width: usize) -> usize {
    /// The basis and its images, the basis again as the GEMM packs it, a restart's copy, and the blocks in hand.
    const BLOCKS: usize = 3 * MOST_BLOCKS + 8;
    let (blocks, edge) = if width == order { (0, order) } else { (BLOCKS, order.min(MOST_BLOCKS * width)) };
    let of_blocks = (blocks * width * size_of::<f64>()) as f64 * order as f64;
    (of_blocks + spectral::DEVICE_BYTES_PER_ELEMENT as f64 * (edge as f64).powi(2)) as usize
}

/// Finds `count` pairs from the decomposition of the whole matrix.
pub fn directly(dense: &mut Dense, matrix: View, count: usize) -> Result<RitzPairs> {
    let (order, _) = matrix.shape();
    let (mut values, all_vectors) = spectral::decompose(dense, matrix, Wanted { count, lower_bound: None })?;
    values.truncate(count);
    let (mut images, mut differences) = (dense.matrix((order, count))?, dense.matrix((order, count))?);
    let leading = all_vectors.view().slice(.., ..count);
    dense.set_product(images.view_mut(), matrix, leading)?;
    dense.set_residuals(differences.view_mut(), images.view(), leading, &values)?;
    let (residuals, vectors) = (dense.norms(differences.view())?, dense.download(leading)?);
    dense.free([all_vectors, differences]);
    Ok(RitzPairs { values, residuals, vectors, images })
}

/// Iterates from the columns of `start` and as many random ones as make up the `width`, until `is_finished` accepts the Ritz values and their residuals.
///
/// The basis and its images under C are both kept, so the residuals cost no further product. The residuals are also the
/// next block. If C `is_stored`, a product costs less than the Ritz pairs of a large basis. The pairs are then found only once
/// the basis is full, and until then the next block is the last block's image, which extends the basis to the same space.
pub fn iterate(
    dense: &mut Dense,
    start: MatRef<f64>,
    width: usize,
    random: &mut Rng,
    (multiply, is_stored): (Multiply, bool),
    is_finished: &mut dyn FnMut(&[f64], &[f64]) -> bool,
) -> Result<RitzPairs> {
    let (order, given) = start.shape();
    let capacity = order.min(MOST_BLOCKS * width);
    let (mut basis, mut images) = (dense.matrix((order, capacity))?, dense.matrix((order, capacity))?);
    let (mut block, mut spare) = (dense.matrix((order, width))?, dense.matrix((order, width))?);
    dense.randomize(block.view_mut(), random)?;
    if given > 0 {
        dense.copy(view(start), block.view_mut().slice(.., ..given))?;
    }
    // This is C in the coordinates of the basis, so its order is the number of vectors in the basis.
    let mut projected = Mat::<f64>::new();
    // A Ritz value only rises as the basis grows, so the last wanted value of one step is a bound for the next step.
    let mut lower_bound = None;

    loop {
        let old = projected.nrows();
        let size = capacity.min(old + width);
        let (new, count) = (old..size, size - old);
        orthonormalize(dense, [&mut block, &mut spare], count, basis.view().slice(.., ..old), random)?;
        dense.copy(block.view().slice(.., ..count), basis.view_mut().slice(.., new.clone()))?;
        multiply(dense, block.view().slice(.., ..count), images.view_mut().slice(.., new.clone()))?;
        let (of_basis, of_images) = (basis.view().slice(.., ..size), images.view().slice(.., ..size));
        let new_rows = dense.inner_product(of_images.slice(.., new.clone()), of_basis)?;
        projected = Mat::from_fn(size, size, |i, j| match i.max(j).checked_sub(old) {
            Some(new) => new_rows[(new, i.min(j))],
            None => projected[(i, j)],
        });
        if is_stored && size > LARGEST_CHEAP_BASIS && size < capacity {
            dense.copy(of_images.slice(.., new), block.view_mut())?;
            continue;
        }

        let wanted = match size == capacity {
            true => Wanted { count: width.max(size / 2), lower_bound: None },
            false => Wanted { count: width, lower_bound },
        };
        let (mut values, weights) = spectral::decompose(dense, view(projected.as_ref()), wanted)?;
        let weights = dense.move_to_host(weights)?;
        lower_bound = Some(values[width - 1]);
        let leading = weights.subcols(0, width);
        dense.set_product(block.view_mut(), of_images, view(leading))?;
        dense.subtract_product(block.view_mut(), of_basis, view(scaled(leading, &values).as_ref()))?;
        let residuals = dense.norms(block.view())?;
        if is_finished(&values[..width], &residuals) || size == order {
            values.truncate(width);
            let mut vectors = tall::zeros(order, width);
            dense.set_product(tall::view_mut(&mut vectors), of_basis, view(leading))?;
            dense.set_product(block.view_mut(), of_images, view(leading))?;
            dense.free([basis, images, spare]);
            return Ok(RitzPairs { values, residuals, vectors, images: block });
        }
        if size == capacity {
            let mut kept = dense.matrix((order, size / 2))?;
            for matrix in [&mut basis, &mut images] {
                dense.set_product(kept.view_mut(), matrix.view(), view(weights.subcols(0, size / 2)))?;
                dense.copy(kept.view(), matrix.view_mut().slice(.., ..size / 2))?;
            }
            dense.free([kept]);
            projected = Mat::from_fn(size / 2, size / 2, |i, j| if i == j { values[i] } else { 0.0 });
        }
    }
}

/// Multiplies each column by its factor.
fn scaled(vectors: MatRef<f64>, factors: &[f64]) -> Mat<f64> {
    Mat::from_fn(vectors.nrows(), vectors.ncols(), |i, j| vectors[(i, j)] * factors[j])
}

/// Makes the first `count` columns of `block` orthonormal, and orthogonal to `basis`. Together with the basis they span what they
/// spanned before. Where their rank is too low, random directions make up for it.
///
/// Each round is a Cholesky QR: it whitens the block by the block's own small Gram matrix, which takes only matrix products.
fn orthonormalize(
    dense: &mut Dense,
    [block, spare]: [&mut Matrix; 2],
    count: usize,
    basis: View,
    random: &mut Rng,
) -> Result<()> {
    /// Columns that are still dependent after so many rounds are shaken apart by this much noise.
    const ROUNDS_BETWEEN_SHAKES: usize = 4;
    const SHAKE: f64 = 1e-6;
    /// A round magnifies no rounding errors if its Gram matrix is at most this far from the identity.
    const NEARLY_ORTHONORMAL: f64 = 0.5;

    let (mut block, mut unit_columns) = (block.view_mut().slice(.., ..count), spare.view_mut().slice(.., ..count));
    for round in 1.. {
        let norms = dense.norms(block.view())?;
        let shake = if round % ROUNDS_BETWEEN_SHAKES == 0 { SHAKE } else { 0.0 };
        if shake == 0.0 && norms.iter().all(|norm| norm.is_normal()) {
            let reciprocals = Mat::from_fn(count, count, |i, j| if i == j { norms[i].recip() } else { 0.0 });
            dense.set_product(unit_columns.reborrow(), block.view(), view(reciprocals.as_ref()))?;
        } else {
            let mut shaken = dense.download(block.view())?;
            for (j, norm) in norms.into_iter().enumerate() {
                shaken.col_as_slice_mut(j).iter_mut().for_each(|element| match norm.is_normal() {
                    true => *element = *element / norm + shake * (random.f64() - 0.5),
                    false => *element = random.f64() - 0.5,
                });
            }
            dense.copy(view(shaken.as_ref()), unit_columns.reborrow())?;
        }
        if basis.shape().1 > 0 {
            let overlaps = dense.inner_product(basis, unit_columns.view())?;
            dense.subtract_product(unit_columns.reborrow(), basis, view(overlaps.as_ref()))?;
        }
        let gram = dense.inner_product(unit_columns.view(), unit_columns.view())?;
        let is_last = (&gram - Mat::<f64>::identity(count, count)).norm_l2() <= NEARLY_ORTHONORMAL;
        dense.set_product(block.reborrow(), unit_columns.view(), view(whitening(gram).as_ref()))?;
        if is_last {
            break;
        }
    }
    Ok(())
}

/// `R⁻¹`, where `RᵀR` is the Gram matrix of some columns of at most unit length. If the columns depend on each other, the
/// diagonal is first raised until the factorisation succeeds.
fn whitening(mut gram: Mat<f64>) -> Mat<f64> {
    /// A smaller pivot is only rounding.
    const SMALLEST_PIVOT: f64 = 1e-14;

    let (count, mut shift) = (gram.nrows(), SMALLEST_PIVOT);
    loop {
        let is_sound = |lower: MatRef<f64>| (0..count).all(|i| lower[(i, i)].powi(2) >= SMALLEST_PIVOT);
        if let Some(factors) = gram.llt(Side::Lower).ok().filter(|factors| is_sound(factors.L())) {
            let mut inverse = Mat::identity(count, count);
            solve_upper_triangular_in_place(factors.L().transpose(), inverse.as_mut(), Par::Seq);
            return inverse;
        }
        shift *= 10.0;
        (0..count).for_each(|i| gram[(i, i)] += shift);
    }
}
