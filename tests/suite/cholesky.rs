//! `cholesky` and `solve`. python/tests compares their errors with LAPACK's.

use crate::cases::{devices, engine, engines_of, launched, on_one_device, one_device, tile_memory};
use crate::fixtures::{Sandbox, load, noise, save};
use ndarray::{Array2, ShapeBuilder, s};
use simt::launch::Arch;
use tiled::internals::Overrides;
use tiled::{DType, Engine, ErrorKind, Input, Lane, Precision, Request, Route};

/// A budget that cuts a matrix of about 100 rows into many blocks, of which it holds only a few.
const TIGHT: usize = 52 << 10;

/// A lower triangle of small integers, whose product with its transpose is exact and well conditioned.
fn factor(order: usize) -> Array2<f64> {
    let elements = noise(order * order, 3);
    Array2::from_shape_fn((order, order), |(row, col)| match row.cmp(&col) {
        std::cmp::Ordering::Less => 0.0,
        std::cmp::Ordering::Equal => (order + row) as f64,
        std::cmp::Ordering::Greater => (3.0 * elements[row * order + col]).round(),
    })
}

fn product(l: &Array2<f64>) -> Array2<f64> {
    l.dot(&l.t())
}

fn verifying(bytes: usize) -> Engine {
    on_one_device().verify(true).trace(true).overrides(tile_memory(bytes)).open().unwrap()
}

#[track_caller]
fn assert_near(found: &Array2<f64>, expected: &Array2<f64>, tolerance: f64) {
    let error = (found - expected)
        .iter()
        .fold(0.0, |largest: f64, error| if error.abs() <= largest { largest } else { error.abs() });
    assert!(error <= tolerance, "off by {error:e}");
}

#[test]
fn the_factor_is_right_at_sizes_that_no_block_divides_and_only_the_lower_triangle_is_read() {
    for (order, bytes) in
        [(0, TIGHT), (1, TIGHT), (17, TIGHT), (101, TIGHT), (129, 4 << 20), (277, 4 << 20), (277, 400 << 10)]
    {
        let expected = factor(order);
        let mut a = product(&expected);
        a.indexed_iter_mut().filter(|((row, col), _)| col > row).for_each(|(_, entry)| *entry = f64::NAN);
        let mut l = Array2::from_elem((order, order), f64::NAN);
        let report = verifying(bytes).cholesky(a.view(), l.view_mut()).unwrap();
        assert_near(&l, &expected, 1e-12);
        assert!(report.verification.is_some());

        verifying(bytes).cholesky_in_place(a.view_mut()).unwrap();
        assert_eq!(a, l);
    }
}

#[test]
fn each_kind_of_leaf_factors_several_panels_and_looks_ahead() {
    for engine in engines_of(&[Arch::Sm75, Arch::Sm80]) {
        let has_wide_leaves = {
            let (a, mut l) = (product(&factor(2)), Array2::<f64>::zeros((2, 2)));
            launched(&engine.cholesky(a.view(), l.view_mut()).unwrap(), "cholesky_wide")
        };
        // There are two whole leaves and a ragged one. Only an even order lets the kernels load pairs of elements.
        let order = if has_wide_leaves { 1046 } else { 277 };
        let (expected, mut l) = (factor(order), Array2::<f64>::zeros((order, order)));
        let report = engine.cholesky(product(&expected).view(), l.view_mut()).unwrap();
        assert_near(&l, &expected, 1e-11);
        let with_priority = report.timeline.iter().filter(|span| span.lane == Lane::Priority);
        assert_eq!(with_priority.filter(|span| span.name.starts_with("cholesky_")).count(), 1);
    }
}

#[test]
fn the_blocks_on_the_diagonal_are_factored_beside_the_updates() {
    let (a, mut l) = (product(&factor(101)), Array2::<f64>::zeros((101, 101)));
    let report = verifying(TIGHT).cholesky(a.view(), l.view_mut()).unwrap();
    let factorisations = report.timeline.iter().filter(|span| span.name.starts_with("cholesky_"));
    let (hidden, exposed): (Vec<_>, Vec<_>) = factorisations.partition(|span| span.lane == Lane::Priority);
    // Nothing can run beside the first block or the last one.
    assert!(hidden.len() > 3 && exposed.len() == 2, "{} hidden, {} exposed", hidden.len(), exposed.len());
    assert!(report.busy_seconds.priority > 0.0 && report.timeline_svg().contains("priority"));
}

#[test]
fn any_layout_type_and_route_gives_the_factor() {
    let expected = factor(75);
    let (a, scaled) = (product(&expected), product(&expected).mapv(|entry| (4.0 * entry) as i32));
    for route in [Route::Copy, Route::ZeroCopy] {
        let engine = on_one_device().route(route).verify(true).overrides(tile_memory(TIGHT)).open().unwrap();
        let (mut by_columns, mut narrow) = (Array2::from_elem((75, 75).f(), 9.0), Array2::from_elem((75, 75), 9f32));
        engine.cholesky(a.t(), by_columns.view_mut()).unwrap();
        assert_near(&by_columns, &expected, 1e-12);
        // The blocks that leave the device keep their f64, although the output is narrower.
        engine.cholesky(Input::from(scaled.view()).divide(4.0), narrow.view_mut()).unwrap();
        assert_near(&narrow.mapv(f64::from), &expected, 1e-12);
        engine.cholesky(a.mapv(|entry| entry as f32).view(), narrow.view_mut()).unwrap();
        assert_near(&narrow.mapv(f64::from), &expected, 1e-4);

        let mut resident = engine.resident(a.view()).unwrap();
        assert_eq!(engine.cholesky_in_place(resident.view_mut()).unwrap().bytes_uploaded, 0);
        engine.copy(resident.view(), by_columns.view_mut()).unwrap();
        assert_near(&by_columns, &expected, 1e-12);
    }
}

#[test]
fn a_triangle_that_fits_crosses_pcie_once_and_a_quarter_of_the_matrix_takes_less_than_its_size() {
    let (order, bytes) = (65_536, 65_536 * 65_536 * 8);
    let a = ndarray::arr0(0.0);
    let a = Input::from(a.broadcast((order, order)).unwrap());
    for (budget, most_uploaded) in [(bytes * 7 / 10, 0.57), (bytes / 4, 1.1)] {
        let engine = on_one_device().dry_run(true).overrides(tile_memory(budget)).open().unwrap();
        let report = engine.run(Request::cholesky(a.clone())).unwrap();
        assert!(report.bytes_uploaded as f64 <= most_uploaded * bytes as f64, "{report:?}");
        assert!(
            report.bytes_downloaded as f64 <= 0.6 * bytes as f64 && report.peak_device_bytes <= budget,
            "{report:?}"
        );
    }
}

#[test]
fn a_matrix_that_is_not_positive_definite_or_holds_a_nan_names_its_row() {
    for (order, bytes, row) in [(101, TIGHT, 70), (150, 4 << 20, 131), (5, TIGHT, 0)] {
        for (col, value, cause) in
            [(row, -1.0, "not positive definite"), (row / 2, f64::NAN, "NaN"), (row, f64::INFINITY, "NaN")]
        {
            let (mut a, mut l) = (product(&factor(order)), Array2::<f64>::zeros((order, order)));
            a[[row, col]] = value;
            let error = verifying(bytes).cholesky(a.view(), l.view_mut()).unwrap_err();
            let text = error.to_string();
            assert!(
                error.kind() == ErrorKind::Input && text.contains(&format!("row {row} ")) && text.contains(cause),
                "{text}"
            );
        }
    }
    let (repeated, mut l) = (Array2::from_elem((2, 2), 49.0), Array2::<f64>::zeros((2, 2)));
    assert!(engine().cholesky(repeated.view(), l.view_mut()).unwrap_err().to_string().contains("row 1 is 0"));
}

#[test]
fn solve_takes_any_number_of_right_hand_sides_and_a_shift() {
    for (order, sides, bytes) in
        [(101, 1, 64 << 10), (70, 45, 80 << 10), (150, 3, 4 << 20), (3, 900, 64 << 10), (9, 0, TIGHT), (0, 2, TIGHT)]
    {
        let a = product(&factor(order));
        let expected = Array2::from_shape_vec((order, sides), noise(order * sides, 1)).unwrap();
        let (b, mut x) = (a.dot(&expected) + 2.5 * &expected, Array2::<f64>::zeros((order, sides)));
        let report = verifying(bytes).run(Request::solve(a.view(), b.view()).shift(2.5).output(x.view_mut())).unwrap();
        assert_near(&x, &expected, 1e-13);
        let residual = report.residual.unwrap();
        assert!(residual < 1e-14 && (residual > 0.0) == (order * sides > 0), "{residual}");
    }
}

#[test]
fn the_residual_of_a_nearly_singular_system_is_large_and_gets_a_notice() {
    let a = Array2::from_shape_fn((6, 6), |(row, col)| ((row + col + 1) as f32).recip());
    let (b, mut x) = (Array2::from_shape_fn((6, 1), |(row, _)| (row % 2) as f32), Array2::<f32>::zeros((6, 1)));
    let report = verifying(TIGHT).solve(a.view(), b.view(), x.view_mut()).unwrap();
    assert!(report.residual.unwrap() > 1e-3 && report.notices.concat().contains("nearly singular"), "{report:?}");
}

#[test]
fn a_factor_that_fits_neither_the_device_nor_the_memory_goes_to_a_file_without_a_name() {
    let (sandbox, a) = (Sandbox::new(), product(&factor(90)));
    let overrides = Overrides { available_host_bytes: Some(4096), ..tile_memory(64 << 10) };
    let engine = on_one_device().verify(true).overrides(overrides).open().unwrap();
    let report =
        engine.run(Request::solve(a.view(), Input::from_array(a.row(4))).output_file(sandbox.path("x.npy"))).unwrap();
    assert!(report.notices.concat().contains("temporary file"));
    let (header, x) = load::<f64>(&sandbox.path("x.npy"));
    assert!(header.contains("(90,)") && x.iter().enumerate().all(|(row, x)| (x - f64::from(row == 4)).abs() < 1e-14));
    assert_eq!(sandbox.names(), ["a.npy", "x.npy"]);
}

#[test]
fn residues_update_the_blocks_if_they_are_asked_for() {
    let (expected, mut l) = (factor(200), Array2::<f64>::zeros((200, 200)));
    let (a, engine) = (product(&expected), verifying(1500 << 10));
    let report = engine.run(Request::cholesky(a.view()).precision(Precision::Ozaki).output(l.view_mut())).unwrap();
    assert_near(&l, &expected, 1e-12);
    assert!(launched(&report, "gemm_residues") || report.notices.concat().contains("residues"), "{report:?}");
}

#[test]
fn with_several_devices_one_does_the_work_and_the_report_says_so() {
    let (a, mut l) = (product(&factor(20)), Array2::<f64>::zeros((20, 20)));
    let report = Engine::builder().device(devices(2)).open().unwrap().cholesky(a.view(), l.view_mut()).unwrap();
    assert_near(&l, &factor(20), 1e-13);
    assert!(report.devices.len() == 1 && report.notices.concat().contains("one of the 2 devices"));
}

#[test]
fn the_commands_write_their_results_and_refuse_bad_input() {
    let (sandbox, a) = (Sandbox::new(), product(&factor(40)));
    let saved = |name: &str, matrix: &Array2<f64>| {
        save(&sandbox.path(name), matrix.shape(), matrix.as_standard_layout().as_slice().unwrap())
    };
    saved("k.npy", &a);
    saved("b.npy", &a.slice(s![.., ..2]).to_owned());
    assert!(sandbox.run("solve k.npy b.npy -o x.npy --verify").contains("residual"));
    assert!(sandbox.json("solve k.npy b.npy -o x.npy --shift 0.5 --dtype f32")["residual"].as_f64().unwrap() < 1e-14);
    assert_eq!(sandbox.json("cholesky k.npy -o l.npy --dry-run")["dtype"], DType::F64.to_string());

    let on_the_device = |line: &str| format!("{line} --device {}", one_device());
    let mut skewed = a.clone();
    skewed[[3, 30]] += 50.0;
    saved("skewed.npy", &skewed);
    sandbox.refuses("solve skewed.npy b.npy -o y.npy", &["skewed.npy", "not symmetric", "(3, 30)"]);
    sandbox.refuses(&on_the_device("solve k.npy b.npy -o x.npy --shift -1e9"), &["not positive definite", "row 0"]);
    sandbox.refuses("solve k.npy a.npy -o x.npy", &["40 rows"]);
    sandbox.refuses("cholesky a.npy -o l.npy", &["not a square matrix"]);
    sandbox.refuses("cholesky k.npy -o l.npy --precision bf16", &["bf16"]);
    let before = std::fs::read(sandbox.path("k.npy")).unwrap();
    sandbox.refuses(&on_the_device("cholesky k.npy -o k.npy --subtract 1e9"), &["row 0"]);
    assert_eq!(std::fs::read(sandbox.path("k.npy")).unwrap(), before);

    sandbox.run("cholesky k.npy -o k.npy --verify");
    assert_near(&Array2::from_shape_vec((40, 40), load(&sandbox.path("k.npy")).1).unwrap(), &factor(40), 1e-13);
}
