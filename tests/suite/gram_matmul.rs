//! `Aᵀ(AQ)`, against two products on the CPU.

use crate::cases::{engine, engine_with_tile_memory, layout, length, on_a_gpu_or, seeded, settings};
use crate::fixtures::noise;
use ndarray::{Array2, Axis};
use proptest::prelude::*;
use tiled::{Element, Engine, ErrorKind, Input, Request, View};

fn matrix(shape: (usize, usize), seed: u64) -> Array2<f64> {
    Array2::from_shape_vec(shape, noise(shape.0 * shape.1, seed)).unwrap()
}

#[track_caller]
fn assert_near<T: Copy + Into<f64>>(found: &[T], a: &Array2<f64>, q: &Array2<f64>, tolerance: f64) {
    let (expected, scale) = (a.t().dot(&a.dot(q)), a.abs().t().dot(&a.abs().dot(&q.abs())));
    assert_eq!(found.len(), expected.len());
    for ((&found, expected), scale) in found.iter().zip(expected).zip(scale) {
        assert!((found.into() - expected).abs() <= tolerance * scale, "{} is not {expected}", found.into());
    }
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn any_layout_shift_and_cache_gives_the_two_products(
        (rows, cols, width) in (length(300), length(150), prop_oneof![Just(1), 0..5usize, 30..36usize]),
        layouts in [layout(), layout(), layout()],
        (of_bytes, adjustment, held) in (any::<bool>(), 0..4usize, prop::option::of(0.0..1.3)),
        settings in settings(),
    ) {
        let (cells, q) = (matrix((rows, cols), 1).mapv(|cell| (cell * 127.0).round()), matrix((cols, width), 2));
        let (engine, q) = (settings.open(), q.mapv(|cell| cell as f32));
        let bytes = layouts[0].input(&engine, (rows, cols), cells.mapv(|cell| cell as i8).as_slice().unwrap());
        let floats = layouts[0].input(&engine, (rows, cols), cells.mapv(|cell| cell as f32).as_slice().unwrap());
        let view = if of_bytes { bytes.view() } else { floats.view() };
        let cache = held.map(|share| engine.cache(view, Some((share * (rows * cols * view.dtype().size()) as f64) as usize)));
        let cache = cache.transpose().unwrap();
        let mut a = Input::from(cache.as_ref().map_or(view, |cache| cache.view()));

        let vector = matrix([(1, 1), (1, 1), (1, cols), (rows, 1)][adjustment], 3).mapv(|cell| cell as f32 + 2.0);
        let mut expected = cells;
        if adjustment > 0 {
            a = a.subtract(vector.view()).divide(vector.view());
            expected = (expected - vector.mapv(f64::from)) / vector.mapv(f64::from);
        }
        let stored_q = layouts[1].input(&engine, q.dim(), q.as_slice().unwrap());
        let mut output = layouts[2].output::<f32>(&engine, q.dim());
        match engine.gram_matmul(a, stored_q.view(), output.view_mut()) {
            // Q and the totals stay on the device.
            Err(error) => prop_assert!(error.kind() == ErrorKind::Budget && 24 * q.len() > 1 << 15, "{}", error),
            Ok(report) => {
                settings.assert_kept(&engine, &report);
                assert_near(&output.finish(), &expected, &q.mapv(f64::from), 1e-5);
            }
        }
    }
}

#[test]
fn a_budget_that_cuts_the_columns_of_q_gives_the_two_products() {
    let (a, q) = (matrix((131, 132), 1).mapv(|cell| cell as f32), matrix((132, 30), 2).mapv(|cell| cell as f32));
    for kibibytes in (150..200).step_by(4) {
        let mut z = q.clone();
        crate::cases::engine_with_tile_memory(kibibytes << 10).gram_matmul(a.view(), q.view(), z.view_mut()).unwrap();
        assert_near(z.as_slice().unwrap(), &a.mapv(f64::from), &q.mapv(f64::from), 1e-5);
    }
}

fn one_column<T: Element + Into<f64>>(engine: &Engine, cols: usize, narrow: fn(f64) -> T, tolerance: f64) {
    let (a, q) = (matrix((37, cols), 4).mapv(narrow), matrix((cols, 1), 5).mapv(narrow));
    let mut z = q.clone();
    let report = engine.gram_matmul(a.view(), q.view(), z.view_mut()).unwrap();
    assert!(crate::cases::launched(&report, "gram_gemv"), "{}", report.plan);
    assert_eq!(report.bytes_uploaded, (a.len() + report.devices.len() * q.len()) * size_of::<T>());
    assert_near(z.as_slice().unwrap(), &a.mapv(Into::into), &q.mapv(Into::into), tolerance);
}

#[test]
fn one_column_takes_the_fused_kernel_of_its_width() {
    let engine = Engine::builder().verify(true).trace(true).open().unwrap();
    [130, 1025, 4097].into_iter().for_each(|cols| one_column(&engine, cols, |cell| cell as f32, 1e-6));
    [1024, 1100].into_iter().for_each(|cols| one_column(&engine, cols, |cell| cell, 1e-14));
}

#[test]
fn a_few_columns_take_the_fused_kernel_on_the_tensor_cores() {
    let engine = Engine::builder().verify(true).trace(true).open().unwrap();
    let properties = engine.device().properties();
    let has_tensor_cores = properties.arch >= simt::launch::Arch::Sm80 && properties.f64_slowdown <= 4.0;
    let shapes =
        [(37, 128, 16), (1, 130, 2), (17, 512, 9), (23, 513, 8), (on_a_gpu_or("many rows", 9001, 150), 1024, 3)];
    for (rows, cols, width) in shapes {
        let (a, q) = (matrix((rows, cols), 4).mapv(|x| x as f32), matrix((cols, width), 5).mapv(|x| x as f32));
        let mut z = q.clone();
        let report = engine.gram_matmul(a.view(), q.view(), z.view_mut()).unwrap();
        assert_eq!(crate::cases::launched(&report, "gram_thin"), has_tensor_cores, "{}", report.plan);
        let tolerance = if has_tensor_cores { 2e-7 } else { 1e-5 };
        assert_near(z.as_slice().unwrap(), &a.mapv(Into::into), &q.mapv(Into::into), tolerance);
    }
}

/// The fused kernels pad the last rows with zeros, and zero times infinity is NaN.
#[test]
fn an_infinity_in_q_gives_infinities_and_no_nan() {
    for width in [1, 5] {
        let (a, mut q) = (Array2::<f32>::ones((5, 128)), Array2::<f32>::ones((128, width)));
        q[[7, 0]] = f32::INFINITY;
        let mut z = q.clone();
        engine().gram_matmul(a.view(), q.view(), z.view_mut()).unwrap();
        assert_eq!(z, Array2::from_shape_fn(q.dim(), |(_, col)| if col == 0 { f32::INFINITY } else { 640.0 }));
    }
}

#[test]
fn centring_and_standardising_hold_with_a_large_mean() {
    let (cells, q) = (matrix((200, 7), 6).mapv(|cell| (cell + 1e6) as f32), matrix((7, 3), 7).mapv(|cell| cell as f32));
    let spread = cells.mapv(|cell| f64::from(cell) - 1e6);
    let centred = &spread - spread.mean_axis(Axis(0)).unwrap();
    let (a, engine) = (Input::from(cells.view()), engine_with_tile_memory(16 << 10));
    for (request, expected) in [
        (Request::gram_matmul(a.clone(), q.view()).center(true), centred.clone()),
        (Request::gram_matmul(a.standardize(), q.view()), &centred / centred.std_axis(Axis(0), 0.0)),
    ] {
        let mut z = Array2::<f32>::zeros((7, 3));
        engine.run(request.output(z.view_mut())).unwrap();
        assert_near(z.as_slice().unwrap(), &expected, &q.mapv(f64::from), 1e-6);
    }
}

#[test]
fn shapes_that_do_not_fit_and_too_small_a_budget_are_errors_with_a_way_out() {
    let (a, q, mut z) = (matrix((9, 300), 8), matrix((300, 4), 9), Array2::<f64>::zeros((300, 4)));
    let error = engine().gram_matmul(a.t(), q.view(), z.view_mut()).unwrap_err();
    assert!(error.to_string().contains("9 columns against 300 rows"), "{error}");

    let error = engine_with_tile_memory(4096).gram_matmul(a.view(), View::from(q.view()), z.view_mut()).unwrap_err();
    let advised: String = error.help().unwrap().chars().filter(char::is_ascii_digit).collect();
    engine_with_tile_memory(advised.parse().unwrap()).gram_matmul(a.view(), q.view(), z.view_mut()).unwrap();
    assert_near(z.as_slice().unwrap(), &a, &q, 1e-14);
}
