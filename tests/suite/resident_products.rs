//! Products whose factors are on the device already, and which are therefore multiplied without packing.

use crate::cases::{engines_of, launched, on_a_gpu_or, on_one_device};
use crate::fixtures::{noise, say_skipped};
use ndarray::{Array2, array, s};
use simt::launch::Arch;
use tiled::{Engine, Input, Operation, Request, ResidentMatrix, View};

const LAYOUTS: [[bool; 2]; 4] = [[false, false], [false, true], [true, false], [true, true]];

fn engine() -> Engine {
    on_one_device().trace(true).open().unwrap()
}

/// On the emulator, one engine for the plain thin GEMM, and one for the thin GEMM on the tensor cores.
fn thin_engines() -> Vec<Engine> {
    engines_of(&[Arch::Sm75, Arch::Sm90a])
}

/// A matrix of small integers, whose products and sums are exact in f32.
fn integers(rows: usize, cols: usize, seed: u64) -> Array2<f32> {
    Array2::from_shape_vec((rows, cols), noise(rows * cols, seed)).unwrap().mapv(|x| (9.0 * x).round() as f32)
}

struct OnDevice {
    stored: ResidentMatrix,
    is_by_columns: bool,
}

impl OnDevice {
    fn new(engine: &Engine, matrix: &Array2<f32>, is_by_columns: bool) -> Self {
        let stored = if is_by_columns { matrix.t() } else { matrix.view() };
        Self { stored: engine.resident(stored.as_standard_layout().view()).unwrap(), is_by_columns }
    }

    fn view(&self) -> View<'_> {
        if self.is_by_columns { self.stored.view().t() } else { self.stored.view() }
    }
}

/// Runs a request into a matrix on the device, and checks that it has launched this kernel and has packed nothing.
#[track_caller]
fn result_of(engine: &Engine, request: Request<impl Operation + 'static>, kernel: &str) -> Array2<f32> {
    let shape = request.results().unwrap()[0].matrix_shape();
    let mut output = engine.resident(Array2::from_elem(shape, -7f32).view()).unwrap();
    let report = engine.run(request.boxed().output(output.view_mut())).unwrap();
    if !kernel.contains("unpacked") || engine.device().properties().arch == Arch::Sm90a {
        assert!(launched(&report, kernel) && !launched(&report, "pack"), "no {kernel} in {}", report.plan);
    }
    Array2::from_shape_vec(shape, output.view().to_vec().unwrap()).unwrap()
}

#[test]
fn thin_products_are_exact_in_every_layout_whether_or_not_their_rows_are_aligned() {
    for engine in thin_engines() {
        for (m, k, n, kernel) in [
            (1, 72, 132, "gemv"),
            (1, 67, 65, "gemv"),
            (16, 72, 132, "gemm_thin"),
            (19, 67, 65, "gemm_thin"),
            (41, 300, 260, "gemm_thin"),
            (260, 75, 19, "gemm_thin"),
        ] {
            let (a, b) = (integers(m, k, 1), integers(k, n, 2));
            for [a_by_columns, b_by_columns] in LAYOUTS {
                let [on_a, on_b] =
                    [(&a, a_by_columns), (&b, b_by_columns)].map(|(x, by)| OnDevice::new(&engine, x, by));
                assert_eq!(result_of(&engine, Request::matmul(on_a.view(), on_b.view()), kernel), a.dot(&b));
            }
        }
    }
}

#[test]
fn a_result_of_few_columns_is_computed_as_rows_and_stored_as_columns() {
    let (a, b, shifts) = (integers(3001, 9, 1), integers(9, 7, 2), integers(1, 9, 3));
    let expected = (&a - &shifts).dot(&b);
    for budget in [None, Some(on_a_gpu_or("larger allocations", 16 << 20, 64 << 10))] {
        let engine = budget.into_iter().fold(on_one_device().trace(true), |it, bytes| it.device_memory(bytes));
        let engine = engine.verify(true).open().unwrap();
        let (on_device, mut wider) = (OnDevice::new(&engine, &a, false), Array2::from_elem((3001, 10), -7f32));
        let shifted = Input::from(on_device.view()).subtract(shifts.view());
        let report = engine.matmul(shifted, b.view(), wider.slice_mut(s![.., 1..8])).unwrap();
        assert!(launched(&report, "gemm_thin"), "{}", report.plan);
        assert_eq!(wider.slice(s![.., 1..8]), expected);
        assert!([0, 8, 9].iter().all(|&col| wider.column(col).iter().all(|&element| element == -7.0)));
    }
}

#[test]
fn a_thin_product_shifts_and_scales_columns_of_any_magnitude() {
    for engine in thin_engines() {
        let a = integers(3, 5, 1);
        let tiny = f32::from_bits(64);
        let (shifts, scales) =
            (array![[0.0, 2f32.powi(127), 64.0 * tiny, 1e6]], array![[1.0, 2f32.powi(123), tiny, 0.5]]);
        let plain = integers(5, 4, 2);
        let on_device = OnDevice::new(&engine, &(&plain * &scales + &shifts), false);
        let prepared = || Input::from(on_device.view()).subtract(shifts.view()).divide(scales.view());
        assert_eq!(result_of(&engine, Request::matmul(a.view(), prepared()), "gemm_thin"), a.dot(&plain));

        let q = integers(4, 3, 3);
        let expected = plain.t().dot(&plain.dot(&q));
        assert_eq!(result_of(&engine, Request::gram_matmul(prepared(), q.view()), "gemm_thin"), expected);
    }
}

#[test]
fn a_thin_product_fills_missing_values_before_or_after_its_shift() {
    for engine in thin_engines() {
        let a = integers(3, 3, 1);
        let (floats, bytes) = (array![[1.0, f32::NAN], [f32::NAN, 4.0], [5.0, 2.0]], array![[1i8, 0], [0, 4], [5, 2]]);
        let (floats, bytes) = (engine.resident(floats.view()).unwrap(), engine.resident(bytes.view()).unwrap());
        for b in [Input::from(floats.view()).missing(f64::NAN), Input::from(bytes.view()).missing(0)] {
            let cases = [
                (b.clone(), array![[1.0, 3.0], [3.0, 4.0], [5.0, 2.0]]),
                (b.clone().fill(9.0).subtract(1.0).divide(2.0), array![[0.0, 4.0], [4.0, 1.5], [2.0, 0.5]]),
                (b.clone().subtract(1.0).fill(9.0), array![[0.0, 9.0], [9.0, 3.0], [4.0, 1.0]]),
            ];
            for (b, expected) in cases {
                assert_eq!(result_of(&engine, Request::matmul(a.view(), b), "affine_table"), a.dot(&expected));
            }
        }
    }
}

#[test]
fn the_tensor_cores_add_up_a_thin_product_in_f64() {
    let engine = engine();
    if engine.device().properties().f64_slowdown > 2.0 || engine.device().properties().arch == Arch::Sm75 {
        return say_skipped("the thin GEMM on the f64 tensor cores");
    }
    // In f32, the ones would vanish beside 2³⁰.
    let (a, mut b) = (Array2::ones((2, 40)), Array2::ones((40, 8)));
    b.row_mut(0).fill(2f32.powi(30));
    b.row_mut(39).fill(-2f32.powi(30));
    let [a, b] = [a, b].map(|matrix| OnDevice::new(&engine, &matrix, false));
    assert_eq!(
        result_of(&engine, Request::matmul(a.view(), b.view()), "gemm_thin_mma"),
        Array2::from_elem((2, 8), 38.0)
    );
}

/// A size at which the planner wants the tensor cores.
fn edge(engine: &Engine) -> usize {
    if engine.is_emulated() { 125 } else { 1403 }
}

#[test]
fn unpacked_products_are_exact_in_every_layout() {
    let engine = engine();
    let (m, n) = (edge(&engine), edge(&engine) + 3);
    for ([a_by_columns, b_by_columns], k) in LAYOUTS.into_iter().zip([531, 532, 531, 540]) {
        let (a, b) = (integers(m, k, 1), integers(k, n, 2));
        let [on_a, on_b] = [(&a, a_by_columns), (&b, b_by_columns)].map(|(x, by)| OnDevice::new(&engine, x, by));
        assert!(result_of(&engine, Request::matmul(on_a.view(), on_b.view()), "gemm_bf16x3_unpacked") == a.dot(&b));
    }
    let tall = integers(700, 2 * m, 3);
    let gram = result_of(&engine, Request::gram(OnDevice::new(&engine, &tall, false).view()), "gemm_bf16x3_unpacked");
    assert!(gram == tall.t().dot(&tall));
}

#[test]
fn unpacked_products_keep_nan_infinities_and_the_largest_numbers() {
    let engine = engine();
    let (n, k) = (edge(&engine), 520);
    for special in [f32::NAN, f32::NEG_INFINITY, f32::MAX, 1e-44] {
        let (mut a, b) = (integers(n, k, 1), Array2::from_shape_fn((k, n), |(i, j)| f32::from(i == j || j == 0)));
        a.row_mut(3).fill(0.0);
        a[(3, 7)] = special;
        let [on_a, on_b] = [&a, &b].map(|x| OnDevice::new(&engine, x, false));
        let found = result_of(&engine, Request::matmul(on_a.view(), on_b.view()), "gemm_bf16x3_unpacked");
        let is_same = |(x, y): (&f32, &f32)| x == y || (x.is_nan() && y.is_nan());
        assert!(found.iter().zip(&a.dot(&b)).all(is_same), "{special}");
    }
}
