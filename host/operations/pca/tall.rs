//! Tall matrices on the host. Each thread takes a row panel of a product. The panels depend on the shape alone, so the
//! result's bits do not depend on the number of cores.

use crate::base::on_all_cores;
use crate::matrix::{Axis, Storage};
use crate::{DType, Element, View, ViewMut};
use faer::linalg::matmul::matmul;
use faer::{Accum, ColMut, ColRef, Mat, MatMut, MatRef, Par};
use rayon::iter::Either::{Left, Right};
use rayon::prelude::*;
use std::ptr::with_exposed_provenance_mut;

/// A shorter panel does not repay waking a thread.
const FEWEST_ROWS: usize = 256;

/// Each panel of an inner product needs memory for a partial result.
const MOST_PANELS: usize = 64;

fn panel_rows(rows: usize) -> usize {
    rows.div_ceil(MOST_PANELS).max(FEWEST_ROWS)
}

/// A matrix of zeros. Touching new pages takes longer than most of the arithmetic on them, so all the cores share that.
pub fn zeros(rows: usize, cols: usize) -> Mat<f64> {
    if rows * cols < FEWEST_ROWS * FEWEST_ROWS {
        return Mat::zeros(rows, cols);
    }
    let mut matrix = Mat::<f64>::with_capacity(rows, cols);
    let (start, stride) = (matrix.as_ptr_mut().expose_provenance(), matrix.col_stride() as usize);
    // SAFETY: the matrix has room for these columns, and each thread writes columns of its own.
    let clear =
        |col: usize| unsafe { with_exposed_provenance_mut::<f64>(start).add(col * stride).write_bytes(0, rows) };
    on_all_cores(|| (0..cols).into_par_iter().for_each(clear));
    // SAFETY: all the elements of this shape have just been written.
    unsafe { matrix.set_dims(rows, cols) };
    matrix
}

pub fn view(matrix: MatRef<'_, f64>) -> View<'_> {
    let rows = Axis { length: matrix.nrows(), stride: matrix.row_stride() };
    let cols = Axis { length: matrix.ncols(), stride: matrix.col_stride() };
    // SAFETY: the view borrows the same elements for the same time.
    unsafe { View::strided(Storage::Pageable(matrix.as_ptr() as usize), DType::F64, rows, cols) }
}

pub fn view_mut(matrix: &mut Mat<f64>) -> ViewMut<'_> {
    // SAFETY: the matrix is borrowed exclusively, and its elements lie in an allocation of their own.
    unsafe { ViewMut::exclusive(view(Mat::as_ref(matrix))) }
}

/// # Panics
/// Unless the view has elements of type `T` in the host's memory.
pub fn on_host<T: Element>(view: View<'_>) -> MatRef<'_, T> {
    let (Storage::Pageable(start), true) = (view.storage(), view.dtype() == T::DTYPE) else {
        panic!("{view:?} is not on the host, or is not of {}", T::DTYPE)
    };
    let ((rows, cols), (down, across)) = (view.shape(), view.strides());
    // SAFETY: the result borrows the same elements for the same time.
    unsafe { MatRef::from_raw_parts(start as *const T, rows, cols, down, across) }
}

pub fn on_host_mut<T: Element>(view: ViewMut<'_>) -> MatMut<'_, T> {
    // SAFETY: the view had the sole right to write these elements, and is consumed.
    unsafe { on_host(view.into_view()).const_cast() }
}

/// A function from a row and a column to that element of a matrix of f32 or f64.
pub fn elements(matrix: View<'_>) -> impl Fn(usize, usize) -> f64 + Sync {
    let typed = if matrix.dtype() == DType::F32 { Left(on_host::<f32>(matrix)) } else { Right(on_host::<f64>(matrix)) };
    move |row, col| typed.either(|narrow| narrow[(row, col)].into(), |wide| wide[(row, col)])
}

/// Sets each element of a matrix of f32 or f64, from its row and its column.
pub fn fill(matrix: ViewMut, element: impl Fn(usize, usize) -> f64 + Sync) {
    fn by_columns<T: Element>(matrix: ViewMut, element: impl Fn(usize, usize) -> T + Sync) {
        let columns: Vec<ColMut<T>> = on_host_mut(matrix).col_iter_mut().collect();
        let fill_column = |(col, column): (usize, ColMut<T>)| {
            column.iter_mut().enumerate().for_each(|(row, to)| *to = element(row, col))
        };
        on_all_cores(|| columns.into_par_iter().enumerate().for_each(fill_column));
    }
    match matrix.view().dtype() {
        DType::F32 => by_columns(matrix, |row, col| element(row, col) as f32),
        _ => by_columns(matrix, element),
    }
}

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    ColRef::from_slice(a).transpose() * ColRef::from_slice(b)
}

/// The Euclidean norm, which is right even where the squares would overflow or underflow.
pub fn norm(vector: &[f64]) -> f64 {
    ColRef::from_slice(vector).norm_l2()
}

/// Each column's Euclidean norm.
pub fn norms(a: MatRef<f64>) -> Vec<f64> {
    on_all_cores(|| (0..a.ncols()).into_par_iter().map(|j| a.col(j).norm_l2()).collect())
}

/// Gives `work` the number and the elements of each column.
pub fn for_each_column(a: &mut Mat<f64>, work: &(dyn Fn(usize, &mut [f64]) + Sync)) {
    let columns = a.col_iter_mut().map(|column| column.try_as_col_major_mut().expect("a Mat is stored by columns"));
    let columns: Vec<&mut [f64]> = columns.map(|column| column.as_slice_mut()).collect();
    on_all_cores(|| columns.into_par_iter().enumerate().for_each(|(number, column)| work(number, column)));
}

/// `aᵀb`.
pub fn inner_product(a: MatRef<f64>, b: MatRef<f64>) -> Mat<f64> {
    // With panels this high, the partial results together are no larger than the wider factor.
    let (rows, height) = (a.nrows(), panel_rows(a.nrows()).max(a.ncols().min(b.ncols())));
    let of_panel = |panel: usize| {
        let (top, count) = (panel * height, height.min(rows - panel * height));
        a.subrows(top, count).transpose() * b.subrows(top, count)
    };
    let parts: Vec<Mat<f64>> = on_all_cores(|| (0..rows.div_ceil(height)).into_par_iter().map(of_panel).collect());
    parts.iter().fold(Mat::zeros(a.ncols(), b.ncols()), |sum, part| sum + part)
}

/// Adds `alpha · a · weights` to `target`. Without an `alpha`, the product replaces `target`.
pub fn multiply(mut target: MatMut<f64>, mut a: MatRef<f64>, weights: MatRef<f64>, alpha: Option<f64>) {
    let (accumulation, alpha) = alpha.map_or((Accum::Replace, 1.0), |alpha| (Accum::Add, alpha));
    let (height, mut panels) = (panel_rows(a.nrows()), Vec::new());
    while a.nrows() > 0 {
        let count = height.min(a.nrows());
        let (of_target, of_a);
        ((of_target, target), (of_a, a)) = (target.split_at_row_mut(count), a.split_at_row(count));
        panels.push((of_target, of_a));
    }
    on_all_cores(|| {
        panels.into_par_iter().for_each(|(target, a)| matmul(target, accumulation, a, weights, alpha, Par::Seq))
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_matrix_of_zeros_is_whole() {
        assert_eq!(zeros(FEWEST_ROWS + 1, FEWEST_ROWS), Mat::<f64>::zeros(FEWEST_ROWS + 1, FEWEST_ROWS));
    }

    #[test]
    fn panels_give_the_whole_product() {
        for rows in [0, 5, 2 * FEWEST_ROWS, 2 * FEWEST_ROWS + 1] {
            let a = Mat::from_fn(rows, 3, |i, j| ((i * 7 + j) % 11) as f64);
            let weights = Mat::from_fn(3, 2, |i, j| (i + 3 * j) as f64);
            let mut found = zeros(rows, 2);
            multiply(found.as_mut(), a.as_ref(), weights.as_ref(), None);
            assert_eq!(found, &a * &weights);
            assert_eq!(inner_product(a.as_ref(), found.as_ref()), a.transpose() * &found);
            multiply(found.as_mut(), a.as_ref(), weights.as_ref(), Some(-1.0));
            assert_eq!(found, Mat::<f64>::zeros(rows, 2));
        }
    }
}
