//! The products on the tensor cores: rounded factors, and f32 in three parts.

use crate::cases::{Layout, Settings, engine, launched, layout, length, on_one_device, one_device, seeded, settings};
use crate::fixtures::{Sandbox, load, noise, save};
use half::{bf16, f16};
use ndarray::{Array2, array};
use proptest::prelude::*;
use simt::launch::Arch;
use tiled::internals::Overrides;
use tiled::{Element, Engine, Input, Precision, Report, View};

/// On a GPU, the PTX in use. On the emulator, each that has tensor cores.
fn engines(precision: Precision) -> Vec<Engine> {
    engines_like(Engine::builder().precision(precision))
}

fn engines_like(builder: tiled::Builder) -> Vec<Engine> {
    let archs = if engine().is_emulated() { vec![Some(Arch::Sm80), Some(Arch::Sm90a)] } else { vec![None] };
    let builder = builder.trace(true).verify(true);
    let open = |ptx| builder.clone().overrides(Overrides { ptx, ..Default::default() }).open().unwrap();
    archs.into_iter().map(open).filter(|engine| engine.device().properties().arch >= Arch::Sm80).collect()
}

/// Large enough that the planner wants the tensor cores, and ragged.
fn edge() -> usize {
    if engine().is_emulated() { 251 } else { 1403 }
}

fn matrix(rows: usize, cols: usize, seed: u64, cell: impl Fn(f64) -> f64) -> Array2<f32> {
    Array2::from_shape_vec((rows, cols), noise(rows * cols, seed)).unwrap().mapv(|x| cell(x) as f32)
}

fn wide<T: Copy + Into<f64>>(matrix: &Array2<T>) -> Array2<f64> {
    matrix.mapv(Into::into)
}

#[track_caller]
fn assert_ran(engine: &Engine, report: &Report, family: &str) {
    let form = if engine.device().properties().arch == Arch::Sm90a { "wgmma" } else { "mma" };
    let kernel = family.replace('*', form);
    let ran = report.timeline.iter().any(|span| span.name.replace("_wide", "").starts_with(&kernel));
    assert!(ran, "no {kernel} in {}", report.plan);
}

#[track_caller]
fn product<T: Element>(engine: &Engine, a: &Array2<T>, b: &Array2<T>, family: &str) -> Array2<f32> {
    let mut c = Array2::from_elem((a.nrows(), b.ncols()), -7.0);
    assert_ran(engine, &engine.matmul(a.view(), b.view(), c.view_mut()).unwrap(), family);
    c
}

#[test]
fn every_kernel_is_exact_on_small_integers() {
    let [a, b] = [(edge(), 531, 1), (531, edge() + 1, 2)].map(|(m, n, seed)| matrix(m, n, seed, |x| (9.0 * x).round()));
    let exact = wide(&a).dot(&wide(&b));
    for (precision, family) in
        [(Precision::Full, "gemm_bf16x3_*"), (Precision::Tf32, "gemm_*_Tf32"), (Precision::Bf16, "gemm_*_Bf16")]
    {
        engines(precision).iter().for_each(|engine| assert_eq!(wide(&product(engine, &a, &b, family)), exact));
    }
    for engine in &engines(Precision::Full) {
        assert_eq!(wide(&product(engine, &a.mapv(bf16::from_f32), &b.mapv(bf16::from_f32), "gemm_*_Bf16")), exact);
        assert_eq!(wide(&product(engine, &a.mapv(f16::from_f32), &b.mapv(f16::from_f32), "gemm_*_F16")), exact);
    }
}

/// On Hopper too, which gets none of these kernels unless it is asked.
#[test]
fn a_result_of_16_bit_floats_is_rounded_once_from_the_sums() {
    fn check<T: Element + Into<f64> + Default>(engine: &Engine, width: usize, nearest: fn(f32) -> T) {
        // The sums are exact in f32. Most need more bits than 16-bit floats have, and some are too large for f16.
        let [a, b] =
            [(edge(), 131, 1), (131, width, 2)].map(|(m, n, seed)| matrix(m, n, seed, |x| (150.0 * x).round()));
        let (on_a, on_b) = (engine.resident(a.mapv(nearest).view()), engine.resident(b.mapv(nearest).view()));
        let mut c = Array2::<T>::default((edge(), width));
        let report = engine.matmul(on_a.unwrap().view(), on_b.unwrap().view(), c.view_mut()).unwrap();
        let rounds_in_the_gemm = engine.device().properties().arch == Arch::Sm90a;
        assert_eq!(launched(&report, "gemm_wgmma_rounding"), rounds_in_the_gemm, "{}", report.plan);
        assert_eq!(launched(&report, "blend"), !rounds_in_the_gemm);
        assert!(wide(&c) == wide(&a.dot(&b).mapv(nearest)));
    }
    for engine in engines_like(on_one_device()) {
        // Only rows of whole words take the stores of pairs.
        for width in [edge(), edge().next_multiple_of(8)] {
            check(&engine, width, bf16::from_f32);
            check(&engine, width, f16::from_f32);
        }
    }
}

#[test]
fn the_kernels_of_an_rtx_card_and_of_an_a100_are_exact() {
    fn check<T: Element + Copy + Into<f64>>(builder: tiled::Builder, cell: fn(f32) -> T, kernel: &str) {
        let [a, b] = [(edge(), 531, 1), (531, edge() + 1, 2)]
            .map(|(m, n, seed)| matrix(m, n, seed, |x| (9.0 * x).round()).mapv(cell));
        let mut c = Array2::from_elem((a.nrows(), b.ncols()), -7f32);
        let report = builder.open().unwrap().matmul(a.view(), b.view(), c.view_mut()).unwrap();
        assert!(report.timeline.iter().any(|span| span.name.starts_with(kernel)), "no {kernel} in {}", report.plan);
        assert!(wide(&c) == wide(&a).dot(&wide(&b)), "{kernel}");
    }
    let of_this_card = engine().device().properties().shared_bytes_per_block;
    let families = [(99 << 10, "gemm_mma"), (163 << 10, "gemm_mma_wide")].into_iter();
    for (shared_bytes, family) in families.filter(|(bytes, _)| *bytes <= of_this_card) {
        let (ptx, shared_bytes_per_block) = (Some(Arch::Sm80), Some(shared_bytes));
        let builder =
            || on_one_device().trace(true).overrides(Overrides { ptx, shared_bytes_per_block, ..Default::default() });
        check(builder(), bf16::from_f32, &format!("{family}_Bf16"));
        check(builder(), f16::from_f32, &format!("{family}_F16"));
        check(builder().precision(Precision::Tf32), |x| x, &format!("{family}_Tf32"));
        check(builder(), |x| x as i8, &format!("{family}_S8"));
        check(builder(), |x| x as i8 as u8 / 2, &format!("{family}_U8"));
    }
}

/// The emulator fills stages another way, and a GPU would only rarely show the lack.
#[test]
fn on_hopper_a_fence_keeps_a_refill_behind_the_reads_of_threads() {
    for instance in kernels::gemm::mma::GEMM_MMA::instances() {
        let entry = tiled::internals::built_in_ptx(&instance)[Arch::Sm90a as usize];
        let after_the_count = entry.split_once("atom.acq_rel").unwrap().1;
        let before_the_refill = after_the_count.split_once("cp.async.bulk").unwrap().0;
        assert!(before_the_refill.contains("fence.proxy.async"), "{instance:?}");
    }
}

#[test]
fn split_factors_are_as_accurate_as_plain_arithmetic() {
    let data: [fn(f64) -> f64; 3] = [|x| x, f64::abs, |x| 10f64.powf(30.0 * x) * (1e6 * x).sin().signum()];
    for (number, cell) in data.into_iter().enumerate() {
        let (a, b) = (matrix(edge(), 600, 1, cell), matrix(600, edge(), 2, data[number % 2]));
        let first_rows = a.slice(ndarray::s![..64, ..]).to_owned();
        let exact = wide(&first_rows).dot(&wide(&b));
        let error =
            |c: &Array2<f32>| exact.indexed_iter().map(|(at, x)| (x - f64::from(c[at])).powi(2)).sum::<f64>().sqrt();
        let plain = Array2::from_shape_fn(exact.dim(), |(i, j)| {
            a.row(i).iter().zip(b.column(j)).fold(0.0, |sum, (x, &y)| x.mul_add(y, sum))
        });
        for engine in &engines(Precision::Full) {
            let ratio = error(&product(engine, &a, &b, "gemm_bf16x3_*")) / error(&plain);
            assert!(ratio < 1.5, "data {number}: {ratio}");
        }
    }
}

#[test]
fn the_identity_keeps_every_bit_of_split_factors() {
    let n = edge().max(520);
    let mut a = matrix(edge(), n, 1, |x| 10f64.powf(30.0 * x) * (1e6 * x).sin().signum());
    // The first tile's rows cannot be split, and the others' can.
    for (col, value) in [f32::MAX, f32::MIN_POSITIVE.next_up(), 1e-44, -1.2345678e-36].into_iter().enumerate() {
        a[(col, 100 * col)] = value;
    }
    a[(200, 0)] = 2f32.next_down();
    for engine in &engines(Precision::Full) {
        assert!(product(engine, &a, &Array2::eye(n), "gemm_bf16x3_*") == a);
    }
}

#[test]
fn nan_infinities_and_overflow_land_where_ieee_puts_them() {
    let (n, third) = (edge(), 1.0 / 3.0);
    let (mut a, mut b) = (Array2::from_elem((n, 520), third), Array2::from_elem((520, n), third));
    (a[(3, 519)], b[(7, 5)], a[(9, 7)], a[(10, 7)]) = (f32::NAN, f32::INFINITY, 0.0, -1.0);
    // Both can be split, but their parts' products overflow, with either sign.
    (a[(200, 40)], b[(40, 200)]) = (1.2345678e30, -3.456789e30);
    let class = |x: f32| if x.is_finite() { "finite".into() } else { x.to_string() };
    let expected = wide(&a).dot(&wide(&b)).mapv(|x| class(x as f32));
    assert_eq!([(9, 5), (10, 5), (11, 5), (200, 200)].map(|at| &expected[at]), ["NaN", "-inf", "inf", "-inf"]);

    for (precision, family) in
        [(Precision::Full, "gemm_bf16x3_*"), (Precision::Tf32, "gemm_*"), (Precision::Bf16, "gemm_*")]
    {
        engines(precision).iter().for_each(|engine| assert!(product(engine, &a, &b, family).mapv(class) == expected));
    }
}

/// The fallback adds in another order, so equal bits show that a tile has stayed on the tensor cores.
#[test]
fn nan_infinities_and_tiny_numbers_leave_the_rest_of_their_tile_alone() {
    let (mut a, mut b) = (matrix(edge(), 520, 1, |x| x), matrix(520, edge(), 2, |x| x));
    (b[(7, 1)], b[(7, 2)], b[(7, 3)], b[(7, 4)]) = (0.0, 1e-45, -0.3, f32::NEG_INFINITY);
    let clean = a.clone();
    (a[(3, 519)], a[(4, 7)]) = (f32::NAN, f32::INFINITY);
    a.row_mut(5).mapv_inplace(|x| x * 1e-38);
    let class = |x: f64| if x.is_finite() { "finite".into() } else { x.to_string() };
    let exact = wide(&a).dot(&wide(&b));
    assert_eq!([1, 2, 3, 4].map(|col| class(exact[(4, col)])), ["NaN", "inf", "-inf", "-inf"]);

    for engine in &engines(Precision::Full) {
        let [found, without] = [&a, &clean].map(|a| product(engine, a, &b, "gemm_bf16x3_*"));
        assert!(wide(&found).mapv(class) == exact.mapv(class));
        assert!(found.slice(ndarray::s![6.., ..]) == without.slice(ndarray::s![6.., ..]));
        assert!((5..edge()).all(|col| (f64::from(found[(5, col)]) - exact[(5, col)]).abs() < 1e-43));
    }
}

#[test]
fn a_gram_matrix_runs_on_every_format() {
    fn check<T: Element + Copy>(engine: &Engine, a: &Array2<T>, exact: &Array2<f64>, family: &str) {
        let mut c = Array2::from_elem(exact.dim(), -7f32);
        let report = engine.gram(a.view(), c.view_mut()).unwrap();
        assert_ran(engine, &report, family);
        assert!(wide(&c) == exact, "{}", report.plan);
    }
    let a = matrix(531, edge() + 130, 1, |x| (9.0 * x).round());
    let exact = wide(&a).t().dot(&wide(&a));
    for engine in &engines_like(on_one_device()) {
        check(engine, &a, &exact, "gemm_bf16x3_*");
        check(engine, &a.mapv(f16::from_f32), &exact, "gemm_*_F16");
        check(engine, &a.mapv(bf16::from_f32), &exact, "gemm_*_Bf16");
        check(engine, &wide(&a), &exact, "gemm_mma_f64");
    }
}

#[test]
fn factors_are_rounded_to_the_nearest_after_their_shift() {
    // A tie that goes down to the even number, one that goes up to it, and a number just past a tie.
    for (precision, step) in [(Precision::Bf16, 2f64.powi(-7)), (Precision::Tf32, 2f64.powi(-10))] {
        let a = array![[0.5], [1.5], [0.51]].mapv(|steps| 101.0 + steps * step);
        let shifted = Input::from(a.view()).subtract(View::new(&[100u8], 1, 1).unwrap());
        // A device with one row of this would take it for a GEMV, which does not round.
        for engine in &engines_like(on_one_device().precision(precision)) {
            let mut c = Array2::<f64>::zeros((3, 2));
            engine.matmul(shifted.clone(), array![[1.0, -2.0]].view(), c.view_mut()).unwrap();
            assert_eq!(c, array![[0.0], [2.0], [1.0]].mapv(|steps| 1.0 + steps * step).dot(&array![[1.0, -2.0]]));
        }
    }
}

#[test]
fn the_command_rounds_only_when_it_is_asked_to() {
    let sandbox = Sandbox::new();
    let given = 1.0 + 1.0 / 512.0 + 1.0 / 8192.0;
    save(&sandbox.path("x.npy"), &[2, 2], &[given, 0.0, 0.0, 1.0f32]);
    save(&sandbox.path("i.npy"), &[2, 2], &[1.0, 0.0, 0.0, 1.0f32]);
    let rounds = engine().device().properties().arch >= Arch::Sm80;
    for (precision, lost) in [("full", 0.0), ("tf32", 1.0 / 8192.0), ("bf16", 1.0 / 512.0 + 1.0 / 8192.0)] {
        sandbox.run(&format!("matmul x.npy i.npy -o c.npy --verify --precision {precision} --device {}", one_device()));
        let found = load::<f32>(&sandbox.path("c.npy")).1[0];
        assert_eq!(given - found, if rounds { lost } else { 0.0 });
    }
}

fn check<T: Element>(
    [m, k, n]: [usize; 3],
    layouts: [Layout; 3],
    (settings, precision): (&Settings, Precision),
    convert: fn(f32) -> T,
) {
    let (engine, a, b) =
        (settings.open_with(precision), matrix(m, k, 1, |x| (9.0 * x).round()), matrix(k, n, 2, |x| (9.0 * x).round()));
    let [left, right] =
        [(0, &a), (1, &b)].map(|(i, it)| layouts[i].input(&engine, it.dim(), it.mapv(convert).as_slice().unwrap()));
    let mut c = layouts[2].output::<f32>(&engine, (m, n));
    let report = engine.matmul(left.view(), right.view(), c.view_mut()).unwrap();
    assert_eq!(Array2::from_shape_vec((m, n), c.finish()).unwrap(), a.dot(&b), "{}", report.plan);
    settings.assert_kept(&engine, &report);
}

proptest! {
    #![proptest_config(seeded(120))]

    #[test]
    fn any_shape_type_layout_and_budget(
        sizes in [length(400), length(700), length(400)],
        layouts in [layout(), layout(), layout()],
        settings in settings(),
        precision in prop_oneof![Just(Precision::Full), Just(Precision::Tf32), Just(Precision::Bf16)],
        dtype in 0..5,
    ) {
        let how = (&settings, precision);
        match dtype {
            0 => check(sizes, layouts, how, bf16::from_f32),
            1 => check(sizes, layouts, how, f16::from_f32),
            2 => check(sizes, layouts, how, |x| x as i8),
            3 => check(sizes, layouts, how, f64::from),
            _ => check(sizes, layouts, how, |x| x),
        }
    }
}
