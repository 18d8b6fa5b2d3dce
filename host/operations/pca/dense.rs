//! The dense algebra between the passes of a PCA, which is always in f64.
//!
//! Large matrices stay on the device, and each operation on them is a small pass. Small matrices would not repay the launches, so
//! they stay on the host, where [`tall`] works on them. The eigensolver sees both kinds as views.

use super::columns::row;
use super::numbers::Numbers;
use super::tall;
use crate::engine::Sequence;
use crate::gemm::Product;
use crate::matrix::Storage;
use crate::operations::{copy::Copying, map::Mapping, random::Drawing};
use crate::pass::whole::OnWholeTiles;
use crate::pass::{Action, Pass, Prepared, PreparedTile, Task};
use crate::reduction::Reduction;
use crate::triangular::diagonal_of;
use crate::{DType, Operator, Per, Precision, ResidentMatrix, Result, Statistic, View, ViewMut};
use faer::Mat;
use fastrand::Rng;

/// A matrix whose columns are contiguous. It holds f64, unless it is an [operand](Dense::operand).
pub enum Matrix {
    OnHost(Mat<f64>),
    OperandOnHost(Numbers),
    /// The device holds the transpose, by rows.
    OnDevice(ResidentMatrix),
}

impl Matrix {
    pub fn view(&self) -> View<'_> {
        match self {
            Self::OnHost(matrix) => tall::view(matrix.as_ref()),
            Self::OperandOnHost(numbers) => numbers.view(),
            Self::OnDevice(transpose) => transpose.view().t(),
        }
    }

    pub fn view_mut(&mut self) -> ViewMut<'_> {
        match self {
            Self::OnHost(matrix) => tall::view_mut(matrix),
            Self::OperandOnHost(numbers) => numbers.view_mut(),
            Self::OnDevice(transpose) => transpose.view_mut().t(),
        }
    }
}

/// Runs a PCA's passes, both over the data and between those.
pub struct Dense<'a, 's> {
    pub sequence: &'a mut Sequence<'s>,
    /// Where the operations run. It must not change while a [`Matrix`] exists.
    pub is_on_device: bool,
    /// How often the data has been read.
    pub passes: usize,
    /// The progress so far.
    pub done: f64,
    /// The progress that the passes to come may reach.
    pub end: f64,
}

impl Dense<'_, '_> {
    /// Runs one pass over the data, which takes this share of the progress that is left.
    pub fn pass_over_data<'p>(
        &mut self,
        pass: impl Pass<'p> + 'p,
        outputs: impl IntoIterator<Item = ViewMut<'p>>,
        share: f64,
    ) -> Result<()> {
        (self.passes, self.done) = (self.passes + 1, self.done + share * (self.end - self.done));
        self.sequence.run_pass(&[], pass, outputs, self.done)
    }

    /// Runs a pass of the dense algebra, which never rounds as the request's precision would allow.
    pub fn run<'p>(&mut self, pass: impl Pass<'p> + 'p, outputs: impl IntoIterator<Item = ViewMut<'p>>) -> Result<()> {
        self.sequence.run(&[Task { precision: Some(Precision::Full), ..Task::new(pass, outputs) }], self.done)
    }

    /// A matrix whose elements are undefined. [`Self::free`] gives its part of the budget back.
    pub fn matrix(&mut self, (rows, cols): (usize, usize)) -> Result<Matrix> {
        match self.is_on_device {
            true => self.sequence.matrix_on_device(DType::F64, (cols, rows)).map(Matrix::OnDevice),
            false => Ok(Matrix::OnHost(tall::zeros(rows, cols))),
        }
    }

    /// A matrix for a pass over the data to read or to write, in the type of that pass's arithmetic. Several devices share
    /// such a matrix through the host.
    pub fn operand(&mut self, dtype: DType, (rows, cols): (usize, usize)) -> Result<Matrix> {
        match self.is_on_device && self.sequence.device_count() == 1 && !self.sequence.is_dry() {
            true => self.sequence.matrix_on_device(dtype, (cols, rows)).map(Matrix::OnDevice),
            false => Numbers::zeros(dtype, (rows, cols)).map(Matrix::OperandOnHost),
        }
    }

    pub fn free(&mut self, matrices: impl IntoIterator<Item = Matrix>) {
        for matrix in matrices {
            if let Matrix::OnDevice(matrix) = matrix {
                self.sequence.free_on_device(matrix);
            }
        }
    }

    /// Moves a matrix to the host, unless it is there already.
    pub fn move_to_host(&mut self, matrix: Matrix) -> Result<Mat<f64>> {
        if let Matrix::OnHost(matrix) = matrix {
            return Ok(matrix);
        }
        let copy = self.download(matrix.view());
        self.free([matrix]);
        copy
    }

    pub fn download(&mut self, matrix: View) -> Result<Mat<f64>> {
        let mut copy = tall::zeros(matrix.shape().0, matrix.shape().1);
        self.copy(matrix, tall::view_mut(&mut copy)).map(|()| copy)
    }

    pub fn copy(&mut self, from: View, to: ViewMut) -> Result<()> {
        self.scale(from, [None, None], to)
    }

    /// Copies a matrix, and multiplies each element by the factors of its row and of its column. A single factor serves all the
    /// rows or all the columns. Either matrix may be an [operand](Self::operand).
    pub fn scale(&mut self, from: View, [of_rows, of_cols]: [Option<&[f64]>; 2], to: ViewMut) -> Result<()> {
        if self.is_on_device && !self.sequence.is_dry() {
            let vectors = of_rows.map(|factors| row(factors).t()).into_iter().chain(of_cols.map(row));
            let scaled = vectors.fold(Prepared::from(from), |matrix, vector| matrix.then(Action::Multiply, [vector]));
            return self.run(Copying(scaled), [to]);
        }
        let ([of_rows, of_cols], from) = ([of_rows, of_cols].map(|it| it.unwrap_or(&[1.0])), tall::elements(from));
        let factor = |factors: &[f64], index: usize| factors[index.min(factors.len() - 1)];
        tall::fill(to, |i, j| from(i, j) * factor(of_rows, i) * factor(of_cols, j));
        Ok(())
    }

    /// Fills a matrix with random numbers whose mean is 0.
    pub fn randomize(&mut self, matrix: ViewMut, random: &mut Rng) -> Result<()> {
        let (seed, (_, cols)) = (random.u64(..), matrix.view().shape());
        if self.is_on_device {
            return self.run(Drawing { seed, first: 0, cols }, [matrix]);
        }
        tall::fill(matrix, |i, j| kernels::random::normal::normal(seed, (i * cols + j) as u64));
        Ok(())
    }

    /// The diagonal of a square matrix, which may be an [operand](Self::operand).
    pub fn diagonal(&mut self, square: View) -> Result<Vec<f64>> {
        let (order, _) = square.shape();
        if matches!(square.storage(), Storage::Pageable(_)) {
            let element = tall::elements(square);
            return Ok((0..order).map(|i| element(i, i)).collect());
        }
        let mut diagonal = vec![0.0; order];
        // SAFETY: the only step is the prologue, on separate tiles.
        let pass = unsafe {
            OnWholeTiles::new([square.into()], |program, inputs, outputs| {
                PreparedTile::from(diagonal_of(inputs[0].elements)).apply(program, outputs[0])
            })
        };
        self.run(pass, [ViewMut::new(&mut diagonal, order, 1)?]).map(|()| diagonal)
    }

    /// `target = images - vectors · diag(values)`, whose columns are the residuals of eigenpairs.
    pub fn set_residuals(&mut self, target: ViewMut, images: View, vectors: View, values: &[f64]) -> Result<()> {
        if self.is_on_device {
            let inputs = [images.into(), Prepared::from(vectors).then(Action::Multiply, [row(values)])];
            return self.run(Mapping { operator: Operator::Sub, inputs }, [target]);
        }
        let [images, vectors] = [images, vectors].map(tall::elements);
        tall::fill(target, |i, j| images(i, j) - vectors(i, j) * values[j]);
        Ok(())
    }

    /// `target = a · weights`.
    pub fn set_product(&mut self, target: ViewMut, a: View, weights: View) -> Result<()> {
        self.product(target, [a, weights], None)
    }

    /// `target -= a · weights`.
    pub fn subtract_product(&mut self, target: ViewMut, a: View, weights: View) -> Result<()> {
        self.product(target, [a, weights], Some(-1.0))
    }

    /// Adds `alpha` times the product to `target`. Without an `alpha`, the product replaces `target`.
    fn product(&mut self, target: ViewMut, factors: [View; 2], alpha: Option<f64>) -> Result<()> {
        if self.is_on_device {
            return self
                .run(Product { factors: factors.map(Into::into), blend: alpha.map(|alpha| (alpha, 1.0)) }, [target]);
        }
        let [a, weights] = factors.map(tall::on_host);
        tall::multiply(tall::on_host_mut(target), a, weights, alpha);
        self.sequence.poll()
    }

    /// `aᵀb`, which is small.
    pub fn inner_product(&mut self, a: View, b: View) -> Result<Mat<f64>> {
        if !self.is_on_device {
            return Ok(tall::inner_product(tall::on_host(a), tall::on_host(b)));
        }
        let mut product = Mat::zeros(a.shape().1, b.shape().1);
        self.set_product(tall::view_mut(&mut product), a.t(), b).map(|()| product)
    }

    /// Each column's Euclidean norm.
    pub fn norms(&mut self, a: View) -> Result<Vec<f64>> {
        if !self.is_on_device {
            return Ok(tall::norms(tall::on_host(a)));
        }
        let (_, cols) = a.shape();
        let mut norms = vec![0.0; cols];
        self.run(Reduction::new(a, Per::Column, vec![Statistic::Norm], 0), [ViewMut::new(&mut norms, 1, cols)?])?;
        Ok(norms)
    }
}
