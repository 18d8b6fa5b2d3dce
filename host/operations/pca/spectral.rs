//! The leading eigenpairs of a symmetric matrix. A large matrix is cut down on the device by *spectral divide and conquer*, which
//! takes only matrix products and Cholesky factorisations. `faer` decomposes the small blocks that remain.
//!
//! One split works like this, with a number σ that lies among the eigenvalues:
//!
//! 1. The *sign* of `A - σI` has the eigenvectors of A, and eigenvalues of ±1. The Newton-Schulz iteration finds it.
//! 2. `I + sign` and `I - sign` project onto the eigenvectors above σ and below σ. Random vectors that are projected and made
//!    orthonormal are a basis of each space.
//! 3. In those two bases, A is two smaller blocks on the diagonal, and each block is split in turn. A block that holds none of
//!    the wanted eigenvalues is never formed.
//!
//! That is dozens of times the arithmetic of the usual reduction to a tridiagonal matrix. But the reduction waits for memory
//! in half of its work, and takes a launch for every column.

use super::dense::{Dense, Matrix};
use super::tall;
use crate::base::{abandonable, on_all_cores};
use crate::gemm::{Multiply, multiply_lower};
use crate::matrix::{Rect, Storage};
use crate::operations::{copy::Copying, random::Drawing};
use crate::pass::operands::TypedTile;
use crate::pass::whole::OnWholeTiles;
use crate::pass::{Action, Prepared, PreparedTile};
use crate::plan::{OnDevice, Program};
use crate::triangular::{Substitution, Triangular, diagonal_of};
use crate::{DType, Error, ErrorKind, ResidentMatrix, Result, View, ViewMut};
use faer::{Mat, MatRef, Side};
use rayon::prelude::*;
use std::ops::Range;

/// The host decomposes blocks of up to this order faster than the device could split them, with a block on each core.
const LARGEST_LEAF: usize = 384;

/// The same where so few pairs are wanted that one core would work alone.
const LARGEST_LONE_LEAF: usize = 256;

/// The same for tests that make the emulator split small matrices.
const LARGEST_LEAF_IN_TESTS: usize = 8;

/// The device memory of one element of the matrix: three matrices that last, three more in a split, and the GEMM's scratch.
pub const DEVICE_BYTES_PER_ELEMENT: usize = 9 * size_of::<f64>();

/// σ lies this share of the eigenvalues' deviation above their mean, because a simple matrix often has an eigenvalue at the mean.
const OFFSET_FROM_THE_MEAN: f64 = 1.234e-3;

/// The eigenvalues are skewed if their deviation exceeds this share of their mean. Far more of them then lie below the mean than above.
const SKEWED_DEVIATION: f64 = 0.5;

/// A σ below the mean is at least this share of the mean, because the iteration takes longer the smaller σ is.
const SMALLEST_SHARE_OF_THE_MEAN: f64 = 1e-3;

/// A lower bound may be an eigenvalue itself, so σ is only this share of the bound.
const SHARE_OF_A_BOUND: f64 = 0.99;

/// A step of the iteration first multiplies by up to this. Nearer to √3, it would map the largest eigenvalues to nearly 0, and
/// so magnify their rounding errors.
const LARGEST_STRETCH: f64 = 1.69;

/// The iteration ends when the squares of the eigenvalues together lack only this much of 1 each. One more step follows.
const SIGN_TOLERANCE: f64 = 1e-8;

/// An eigenvalue that is nearer to σ than was expected takes further rounds, each of which makes up for this factor.
const GAP_OF_A_LATER_ROUND: f64 = 3e-3;
const MOST_ROUNDS: usize = 4;

/// The eigenvalues from the largest down, and their vectors as columns.
pub type Eigen = (Vec<f64>, Matrix);

/// The leading eigenpairs that a caller needs.
#[derive(Clone, Copy)]
pub struct Wanted {
    pub count: usize,
    /// A number that none of their eigenvalues is below, if one is known.
    pub lower_bound: Option<f64>,
}

/// Finds at least the `wanted` pairs of a symmetric matrix, of which both triangles must be given. The columns beyond
/// the last eigenvalue are undefined.
pub fn decompose(dense: &mut Dense, matrix: View, wanted: Wanted) -> Result<Eigen> {
    let largest_leaf = match wanted.count {
        _ if dense.sequence.overrides().dense_on_device => LARGEST_LEAF_IN_TESTS,
        ..=LARGEST_LONE_LEAF => LARGEST_LONE_LEAF,
        _ => LARGEST_LEAF,
    };
    if dense.is_on_device && matrix.shape().0 > largest_leaf {
        let shape = matrix.shape();
        let mut square = || dense.sequence.matrix_on_device(DType::F64, shape);
        let mut division = Division { blocks: square()?, bases: square()?, sign: square()?, wanted };
        let values = division.decompose(dense, matrix, largest_leaf)?;
        let vectors = Matrix::OnDevice(division.sign);
        dense.free([division.blocks, division.bases].map(Matrix::OnDevice));
        // An eigenvalue within rounding of σ, or a nearly singular draw of random vectors, leaves the matrix to the host.
        if let Some(values) = values {
            return Ok((values, vectors));
        }
        dense.free([vectors]);
    }
    let is_on_host = matches!(matrix.storage(), Storage::Pageable(_));
    let matrix = if is_on_host { tall::on_host::<f64>(matrix).to_owned() } else { dense.download(matrix)? };
    let (values, vectors) = match matrix.nrows() > LARGEST_LEAF {
        true => abandonable(move || on_host(matrix.as_ref()), || dense.sequence.poll())??,
        false => on_host(matrix.as_ref())?,
    };
    Ok((values, Matrix::OnHost(vectors)))
}

/// Decomposes a small matrix, of which it reads only the lower triangle.
fn on_host(matrix: MatRef<f64>) -> Result<(Vec<f64>, Mat<f64>)> {
    let unit = unit_for(matrix.norm_max());
    let matrix = Mat::from_fn(matrix.nrows(), matrix.ncols(), |i, j| matrix[(i, j)] / unit);
    let found = matrix.is_all_finite().then(|| matrix.self_adjoint_eigen(Side::Lower).ok()).flatten();
    let found = found.ok_or_else(|| Error::new(ErrorKind::Input, "the covariance is too large for its type"))?;
    let values = found.S().column_vector().iter().rev().map(|value| value * unit).collect();
    Ok((values, found.U().reverse_cols().to_owned()))
}

/// Both methods square the elements, so a power of two first brings them near 1.
fn unit_for(size: f64) -> f64 {
    size.max(f64::MIN_POSITIVE).log2().floor().exp2()
}

/// The state of the division, on the device. A *range* of the axes stands for a block on the diagonal.
struct Division {
    /// The blocks, in falling order of their eigenvalues. What lies between them is undefined.
    blocks: ResidentMatrix,
    /// For each block, the columns that are its basis in the original coordinates.
    bases: ResidentMatrix,
    /// The sign of the block that is being split. In the end, each row of this matrix is an eigenvector.
    sign: ResidentMatrix,
    /// Its bound is in the unit of the blocks, once those are filled.
    wanted: Wanted,
}

/// What came of an attempt to split a block.
enum Split {
    /// The number of eigenvalues that lie above σ.
    After(usize),
    /// All the eigenvalues are this number, to within rounding.
    Equal(f64),
    Failed,
}

/// A block that is not split any further.
enum Leaf {
    Small(Mat<f64>),
    /// The block is this multiple of the identity.
    Equal(f64),
}

impl Division {
    /// Gives the eigenvalues, unless a split fails.
    fn decompose(&mut self, dense: &mut Dense, matrix: View, largest_leaf: usize) -> Result<Option<Vec<f64>>> {
        let (order, _) = matrix.shape();
        let unit = [unit_for(tall::norm(&dense.norms(matrix)?))];
        let scaled = Prepared::from(matrix).then(Action::Divide, [View::new(&unit, 1, 1)?]);
        dense.run(Copying(scaled), [self.blocks.view_mut()])?;
        self.wanted.lower_bound = self.wanted.lower_bound.map(|bound| bound / unit[0]);

        let (mut unsplit, mut leaves) = (Vec::from_iter(Some(0..order)), Vec::new());
        while let Some(range) = unsplit.pop() {
            if range.len() <= largest_leaf {
                leaves.push((
                    range.clone(),
                    Leaf::Small(dense.download(self.blocks.view().slice(range.clone(), range))?),
                ));
                continue;
            }
            match self.find_sign(dense, &range)? {
                Split::After(count) => {
                    if !self.split(dense, &range, count)? {
                        return Ok(None);
                    }
                    let halves = [range.start + count..range.end, range.start..range.start + count];
                    unsplit.extend(halves.into_iter().filter(|half| half.start < self.wanted.count));
                }
                Split::Equal(value) if range.len() < order => leaves.push((range, Leaf::Equal(value))),
                Split::Equal(value) => {
                    let identity = Mat::<f64>::identity(order, order);
                    dense.copy(tall::view(identity.as_ref()), self.sign.view_mut())?;
                    return Ok(Some(vec![value * unit[0]; order]));
                }
                Split::Failed => return Ok(None),
            }
        }

        Ok(Some(self.join(dense, &leaves)?.iter().map(|value| value * unit[0]).collect()))
    }

    /// Decomposes the leaves on all the host's cores, and takes their eigenvectors back to the original coordinates.
    fn join(&mut self, dense: &mut Dense, leaves: &[(Range<usize>, Leaf)]) -> Result<Vec<f64>> {
        let of_leaf = |(range, leaf): &(Range<usize>, Leaf)| match leaf {
            Leaf::Small(block) => on_host(block.as_ref()).map(|(values, weights)| (values, Some(weights))),
            Leaf::Equal(value) => Ok((vec![*value; range.len()], None)),
        };
        let decomposed: Vec<_> = on_all_cores(|| leaves.par_iter().map(of_leaf).collect::<Result<_>>())?;
        let mut values = Vec::new();
        for ((range, _), (own, weights)) in leaves.iter().zip(decomposed) {
            let basis = self.bases.view().slice(.., range.clone());
            let target = self.sign.view_mut().t().slice(.., range.clone());
            match weights {
                Some(weights) => dense.set_product(target, basis, tall::view(weights.as_ref()))?,
                None => dense.copy(basis, target)?,
            }
            values.extend(own);
        }
        // Rounding may have put two neighbours of different blocks in the wrong order.
        values.sort_by(|a, b| b.total_cmp(a));
        Ok(values)
    }

    /// Chooses σ for a block whose eigenvalues have this mean and this deviation. The best σ has just the wanted eigenvalues
    /// above it, or else half of all the eigenvalues.
    fn choose_sigma(&mut self, dense: &mut Dense, range: &Range<usize>, mean: f64, deviation: f64) -> Result<f64> {
        let (near_mean, smallest) = (mean + OFFSET_FROM_THE_MEAN * deviation, SMALLEST_SHARE_OF_THE_MEAN * mean);
        let bound = self.wanted.lower_bound.take();
        if mean <= 0.0 || deviation <= SKEWED_DEVIATION * mean {
            return Ok(near_mean);
        }
        if let Some(bound) = bound.filter(|&bound| bound >= smallest) {
            return Ok(SHARE_OF_A_BOUND * bound);
        }
        if self.wanted.count - range.start < range.len() / 4 {
            return Ok(near_mean);
        }
        let block = self.blocks.view().slice(range.clone(), range.clone());
        Ok(geometric_mean(dense, block, smallest)?.unwrap_or(near_mean))
    }

    /// Fills the block's part of `self.sign`.
    fn find_sign(&mut self, dense: &mut Dense, range: &Range<usize>) -> Result<Split> {
        let (order, block) = (range.len() as f64, self.blocks.view().slice(range.clone(), range.clone()));
        let mean = trace(dense, block)? / order;
        // SAFETY: the steps are the prologue and the mirroring, on separate tiles.
        let centring = unsafe {
            OnWholeTiles::new([block.into()], move |program, inputs, outputs| {
                inputs[0].apply(program, outputs[0])?;
                program.symmetrize(outputs[0], -mean)
            })
        };
        dense.run(centring, [self.sign.view_mut().slice(range.clone(), range.clone())])?;
        let norm = tall::norm(&dense.norms(self.sign.view().slice(range.clone(), range.clone()))?);
        if norm <= order.sqrt() * f64::EPSILON {
            return Ok(Split::Equal(mean));
        }

        let deviation = norm / order.sqrt();
        let sigma = self.choose_sigma(dense, range, mean, deviation)?;
        let (mut shift, mut scale) = (mean - sigma, 1.0 / (norm + (mean - sigma).abs()));
        // Eigenvalues that are evenly spread lie about `deviation / order` apart. Skewed ones crowd together below their mean.
        let spacing = if sigma < mean { deviation.min(3.0 * sigma) } else { deviation } / order;
        let mut gap = 0.1 * spacing * scale;
        for _ in 0..MOST_ROUNDS {
            let stretches = stretches(gap);
            // SAFETY: the steps are the GEMM's and the mirroring, on separate tiles.
            let round = unsafe {
                OnWholeTiles::new([], move |program, _, outputs| {
                    program.symmetrize(outputs[0], shift)?;
                    iterate(program, outputs[0], scale, &stretches)
                })
            };
            dense.run(round, [self.sign.view_mut().slice(range.clone(), range.clone())])?;
            let sign = self.sign.view().slice(range.clone(), range.clone());
            if order - tall::norm(&dense.norms(sign)?).powi(2) < SIGN_TOLERANCE {
                let above = ((order + trace(dense, sign)?) / 2.0).round() as usize;
                return Ok(if (1..range.len()).contains(&above) { Split::After(above) } else { Split::Failed });
            }
            (shift, scale, gap) = (0.0, 1.0, GAP_OF_A_LATER_ROUND);
        }
        Ok(Split::Failed)
    }

    /// Replaces a block with two, of which the first has `count` rows. Returns whether that has worked.
    fn split(&mut self, dense: &mut Dense, range: &Range<usize>, count: usize) -> Result<bool> {
        let (mut failure, is_first) = ([0.0; 2], range.len() == self.bases.view().shape().0);
        let kept_cols = if range.start + count < self.wanted.count { range.len() } else { count };
        // SAFETY: the steps are the GEMM's, the prologue, the random numbers' and the triangular ones, on separate tiles.
        let pass = unsafe {
            OnWholeTiles::new([], move |program, _, outputs| {
                let &[sign, block, bases, failure] = outputs else { unreachable!("a split has four outputs") };
                program.with_scratch(|program| iterate(program, sign, 1.0, &[1.0]))?;
                let (order, _) = block.shape();
                let [vectors, images] = [(); 2].map(|()| scratch(program, (order, kept_cols)));
                let halves = [(0, count, 1.0), (count, kept_cols - count, -1.0)]
                    .into_iter()
                    .filter(|&(_, cols, _)| cols > 0)
                    .map(|(left, cols, side)| (Rect { top: 0, left, rows: order, cols }, side));
                Drawing { seed: 0, first: 0, cols: order }.fill(program, vectors, (0, 0))?;
                for (half, side) in halves.clone() {
                    find_basis(program, (sign, side), vectors.part(half), images.part(half), failure)?;
                }
                program.multiply(block, vectors, images, 1.0, 0.0)?;
                for (half, _) in halves {
                    let smaller = block.part(Rect { top: half.left, rows: half.cols, ..half });
                    multiply_lower(program, vectors.part(half).t(), images.part(half), smaller, 1.0)?;
                    program.symmetrize(smaller, 0.0)?;
                }
                let new_bases = bases.part(Rect::whole((bases.shape().0, kept_cols)));
                if is_first {
                    return PreparedTile::from(vectors).apply(program, new_bases);
                }
                let old = scratch(program, bases.shape());
                PreparedTile::from(bases).apply(program, old)?;
                program.multiply(old, vectors, new_bases, 1.0, 0.0).map(drop)
            })
        };
        let [sign, block] =
            [&mut self.sign, &mut self.blocks].map(|it| it.view_mut().slice(range.clone(), range.clone()));
        let bases = self.bases.view_mut().slice(.., range.clone());
        dense.run(pass, [sign, block, bases, ViewMut::new(&mut failure, 1, 2)?])?;
        Ok(failure[0] == 0.0)
    }
}

/// The geometric mean of the eigenvalues of `block + shift · I`, if they are all positive. For a spectrum that falls like a
/// power, that is near the median. The eigenvalues have the same product as the pivots of a Cholesky factorisation.
fn geometric_mean(dense: &mut Dense, block: View, shift: f64) -> Result<Option<f64>> {
    let (order, _) = block.shape();
    let (mut roots, mut failure) = (vec![0.0f64; order], [0.0; 2]);
    // SAFETY: the steps are the prologue and the triangular ones, on separate tiles.
    let pass = unsafe {
        OnWholeTiles::new([block.into()], move |program, inputs, outputs| {
            let &[roots, failure] = outputs else { unreachable!("there are two outputs") };
            let factor = scratch(program, (order, order));
            inputs[0].apply(program, factor)?;
            program.symmetrize(factor, shift)?;
            program.cholesky(factor, 0, failure.tile.in_space(OnDevice))?;
            PreparedTile::from(diagonal_of(factor)).apply(program, roots)
        })
    };
    dense.run(pass, [ViewMut::new(&mut roots, order, 1)?, ViewMut::new(&mut failure, 1, 2)?])?;
    Ok((failure[0] == 0.0).then(|| (roots.iter().map(|root| 2.0 * root.ln()).sum::<f64>() / order as f64).exp()))
}

/// What each step multiplies by, so that all the magnitudes from `gap` to 1 reach 1 in the fewest steps.
fn stretches(gap: f64) -> Vec<f64> {
    let (mut smallest, mut stretches) = (gap, Vec::new());
    while 1.0 - smallest > SIGN_TOLERANCE * 1e-4 {
        // The best stretch maps both ends of the range to the same number.
        let stretch = (3.0 / (1.0 + smallest + smallest * smallest)).sqrt().min(LARGEST_STRETCH);
        smallest = 0.5 * stretch * smallest * (3.0 - (stretch * smallest).powi(2));
        stretches.push(stretch);
    }
    stretches
}

/// Multiplies `x` by `scale`, and then takes the step `X = Y·(3I - Y²) / 2` with `Y = stretch · X`, for each stretch. All
/// the matrices are symmetric, so each product computes only a triangle.
fn iterate(program: &mut Program, x: TypedTile, mut scale: f64, stretches: &[f64]) -> Result<()> {
    let (factor, mut next, mut current) = (scratch(program, x.shape()), scratch(program, x.shape()), x);
    for stretch in stretches {
        let stretch = stretch * std::mem::replace(&mut scale, 1.0);
        multiply_lower(program, current, current, factor, -stretch * stretch)?;
        program.symmetrize(factor, 3.0)?;
        multiply_lower(program, current, factor, next, 0.5 * stretch)?;
        program.symmetrize(next, 0.0)?;
        std::mem::swap(&mut current, &mut next);
    }
    if stretches.len().is_multiple_of(2) { Ok(()) } else { PreparedTile::from(current).apply(program, x) }
}

/// Turns random `vectors` into an orthonormal basis of the eigenvectors whose sign is `side`, by Cholesky QR.
///
/// The projected vectors are far from orthogonal, so the first round magnifies rounding errors. The second round removes those.
fn find_basis(
    program: &mut Program,
    (sign, side): (TypedTile, f64),
    vectors: TypedTile,
    room: TypedTile,
    failure: TypedTile,
) -> Result<()> {
    let (_, count) = vectors.shape();
    let gram = room.part(Rect::whole((count, count)));
    (0..2).try_for_each(|_| {
        PreparedTile::from(vectors).apply(program, room)?;
        program.multiply(sign, room, vectors, side, 1.0)?;
        multiply_lower(program, vectors.t(), vectors, gram, 1.0)?;
        program.cholesky(gram, 0, failure.tile.in_space(OnDevice))?;
        program.substitute(gram, vectors, Substitution::Forward)
    })
}

fn scratch(program: &mut Program, shape: (usize, usize)) -> TypedTile {
    TypedTile::new(program.tile(shape, size_of::<f64>()), DType::F64)
}

fn trace(dense: &mut Dense, square: View) -> Result<f64> {
    Ok(dense.diagonal(square)?.iter().sum())
}
