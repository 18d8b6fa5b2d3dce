//! Products at the limits of their types: real factors into a complex result, and what `--verify` makes of overflow and
//! underflow.

use crate::cases::{devices, engine_with_tile_memory};
use crate::fixtures::noise;
use ndarray::{Array2, ShapeBuilder, array};
use num_complex::Complex32;
use tiled::{Engine, ErrorKind, Input, Precision, Request};

fn verifying() -> Engine {
    Engine::builder().verify(true).open().unwrap()
}

fn matrix(shape: (usize, usize), seed: u64) -> Array2<f64> {
    Array2::from_shape_vec(shape, noise(shape.0 * shape.1, seed)).unwrap()
}

#[test]
fn bytes_into_a_complex_result_are_rounded_once() {
    // In f32, sums of these products stop being exact after about 260 terms.
    let (a, b) =
        (Array2::from_shape_fn((2, 5001), |(i, k)| 255 - ((i + k) % 7) as u8), Array2::from_elem((5001, 3), 253u8));
    let exact = a.mapv(f64::from).dot(&b.mapv(f64::from));
    let several = Engine::builder().device(devices(3)).verify(true).open().unwrap();
    for engine in [verifying(), several] {
        let mut c = Array2::<Complex32>::zeros((2, 3));
        engine.matmul(a.view(), b.view(), c.view_mut()).unwrap();
        assert_eq!(c, exact.mapv(|sum| Complex32::from(sum as f32)));
    }
}

#[test]
fn every_real_product_into_a_complex_result_has_the_bits_of_the_real_result() {
    let (a, b) = (matrix((70, 45), 1).mapv(|x| x as f32), matrix((45, 50), 2).mapv(|x| x as f32));
    let engine = verifying();
    for (rows, cols, by_columns) in [(70, 50, false), (70, 50, true), (1, 50, false), (70, 1, false)] {
        let (a, b) = (a.slice(ndarray::s![..rows, ..]), b.slice(ndarray::s![.., ..cols]));
        let shape = (rows, cols).set_f(by_columns);
        let (mut real, mut complex) = (Array2::<f32>::ones(shape), Array2::from_elem(shape, Complex32::new(1.0, 3.0)));
        engine.gemm(0.5, a, b, 2.0, real.view_mut()).unwrap();
        engine.gemm(0.5, a, b, 2.0, complex.view_mut()).unwrap();
        assert_eq!(complex, real.mapv(|re| Complex32::new(re, 6.0)));
    }
    // A small budget cuts the Gram matrix into blocks, of which some are mirrored.
    let bytes = b.mapv(|x| (x * 127.0) as i8);
    let mut gram = Array2::<Complex32>::zeros((50, 50));
    engine_with_tile_memory(16 << 10).gram(bytes.view(), gram.view_mut()).unwrap();
    assert_eq!(gram, bytes.t().mapv(f32::from).dot(&bytes.mapv(f32::from)).mapv(Complex32::from));
}

#[test]
fn an_infinite_real_factor_leaves_the_imaginary_parts_zero() {
    let (a, mut c) = (array![[f32::INFINITY, 1.0], [2.0, 1.0]], Array2::<Complex32>::zeros((2, 2)));
    verifying().matmul(a.view(), Array2::<f32>::ones((2, 2)).view(), c.view_mut()).unwrap();
    assert_eq!(c, array![[f32::INFINITY; 2], [3.0; 2]].mapv(Complex32::from));
}

#[test]
fn verification_fails_where_the_terms_overflow_and_the_true_value_does_not() {
    // Several devices would take one row each, and a product with a single row is computed in f64.
    let (engine, mut c) = (crate::cases::on_one_device().verify(true).open().unwrap(), Array2::<f32>::zeros((2, 2)));
    let (a, cancelling) = (Array2::from_elem((2, 2), 1e20f32), array![[1e20f32, 1e20], [-1e20, -1e20]]);
    let error = engine.matmul(a.view(), cancelling.view(), c.view_mut()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Verification, "{error}");
    // A thinner product may be added up in f64, where nothing overflows.
    let (wide, mut z) =
        (Array2::from_shape_fn((2, 65), |(row, _)| cancelling[(row, 0)]), Array2::<f32>::zeros((2, 65)));
    let error = engine.gram_matmul(a.view(), wide.view(), z.view_mut()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Verification, "{error}");

    // Infinity is the right f32 for a true value of 2e40.
    let report = engine.matmul(a.view(), a.view(), c.view_mut()).unwrap();
    assert_eq!((report.verification.unwrap().largest_error, c[(1, 1)]), (0.0, f32::INFINITY));
}

#[test]
fn a_centred_gram_matrix_with_a_tiny_column_is_verified() {
    // The check reads this many rows in two pieces.
    let ordinary = matrix((4200, 3), 3);
    let (a, mut gram) = (&ordinary * &array![1.0, 1e-200, 1.0], Array2::<f64>::zeros((3, 3)));
    let check =
        verifying().run(Request::gram(a.view()).center(true).output(gram.view_mut())).unwrap().verification.unwrap();
    assert!(check.entries == 9 && check.largest_error < 1e-15, "{check:?}");
    let centred = &ordinary - ordinary.mean_axis(ndarray::Axis(0)).unwrap();
    assert!((gram[(0, 1)] * 1e200 - centred.column(0).dot(&centred.column(1))).abs() < 1e-10);
}

#[test]
fn gram_matmul_says_that_it_does_not_use_residues() {
    let (a, q, engine) = (matrix((40, 20), 4), matrix((20, 3), 5), verifying());
    let [(full, without), (asked, with)] = [Precision::Full, Precision::Ozaki].map(|precision| {
        let mut z = Array2::<f64>::zeros((20, 3));
        let report =
            engine.run(Request::gram_matmul(a.view(), q.view()).precision(precision).output(z.view_mut())).unwrap();
        (z, report.notices.iter().filter(|notice| notice.contains("not computed by residues")).count())
    });
    assert_eq!((asked, without, with), (full, 0, 1));
}

#[test]
fn gram_matmul_prepares_q_too() {
    // A single column takes the fused kernel.
    for width in [1, 3] {
        let (a, q, shift) = (matrix((9, 130), 6), matrix((130, width), 7), matrix((130, 1), 8));
        let (mut z, prepared) =
            (Array2::<f64>::zeros((130, width)), Input::from(q.view()).subtract(shift.view()).divide(2.0));
        verifying().gram_matmul(a.view(), prepared, z.view_mut()).unwrap();
        let expected = a.t().dot(&a.dot(&((&q - &shift) / 2.0)));
        assert!((z - expected).iter().all(|difference| difference.abs() < 1e-12));
    }
}
