//! PCA of matrices whose components are known. python/tests compares it with scikit-learn's.

use crate::cases::{devices, engine, engine_with_tile_memory, launched, on_one_device};
use crate::fixtures::{Sandbox, header, load, noise, npy, save};
use ndarray::{Array1, Array2, Axis, s};
use std::ops::ControlFlow;
use tiled::internals::Overrides;
use tiled::{Components, DType, Engine, ErrorKind, Input, Pca, PcaMethod, Request};

const METHODS: [PcaMethod; 2] = [PcaMethod::Gram, PcaMethod::Iterative];

/// Multiples of 2⁻¹⁰, whose columns shrink from left to right.
fn samples((rows, cols): (usize, usize)) -> Array2<f64> {
    let elements = noise(rows * cols, 5);
    Array2::from_shape_fn((rows, cols), |(i, j)| (elements[i * cols + j] * 4096.0 / (j + 1) as f64).round() / 1024.0)
}

/// Asserts that the components are orthonormal eigenvectors of the covariance of `x`, in order, with their scores.
#[track_caller]
fn assert_fits(fit: &Components, x: &Array2<f64>, tolerance: f64) {
    let (v, largest) = (&fit.components, fit.variances[0]);
    let is_small = |errors: Array2<f64>, scale: f64| errors.iter().all(|error| error.abs() <= tolerance * scale);
    let scores = x.dot(&v.t());
    assert!(is_small(v.dot(&v.t()) - Array2::<f64>::eye(v.nrows()), 1.0));
    assert!(is_small(x.t().dot(&scores) / (x.nrows() - 1) as f64 - &v.t() * &fit.variances, largest));
    assert!(is_small(fit.scores.as_ref().unwrap() - &scores, largest.sqrt()));
    assert!(fit.variances.windows(2).into_iter().all(|pair| pair[0] >= pair[1]));
    assert!(
        v.rows().into_iter().all(|row| row.fold(0.0, |most, &element| element.max(most))
            >= -row.fold(0.0, |least, &element| element.min(least)))
    );

    let found = fit.report.convergence.as_ref().unwrap();
    let total = x.pow2().sum() / (x.nrows() - 1) as f64;
    assert!(found.converged && (found.total_variance - total).abs() <= tolerance * total, "{found:?}");
    if v.nrows() == x.nrows().min(x.ncols()) {
        assert!((fit.variances.sum() - total).abs() <= tolerance * total);
    }
}

/// Noise about 0, with its first columns multiplied by these factors.
fn noise_with_factors((rows, cols): (usize, usize), factors: &[f64]) -> Array2<f64> {
    let elements = noise(rows * cols, 7);
    Array2::from_shape_fn((rows, cols), |(i, j)| elements[i * cols + j] * factors.get(j).unwrap_or(&1.0))
}

/// Reflects each row, so that no column of `x` is along an axis any more.
fn off_the_axes(x: Array2<f64>) -> Array2<f64> {
    let normal = Array2::from_shape_vec((x.ncols(), 1), noise(x.ncols(), 3)).unwrap() + 1.0;
    &x - x.dot(&normal).dot(&normal.t()) * (2.0 / normal.pow2().sum())
}

/// The variances of all components, by the one-sided Jacobi method, whose accuracy does not depend on the columns' scales.
fn variances_by_jacobi(x: &Array2<f64>) -> Vec<f64> {
    let centred = x - x.mean_axis(Axis(0)).unwrap();
    let mut columns: Vec<Array1<f64>> = centred.columns().into_iter().map(|column| column.to_owned()).collect();
    for _sweep in 0..10 {
        for (i, j) in (0..x.ncols()).flat_map(|j| (0..j).map(move |i| (i, j))) {
            let (a, b) = (&columns[i], &columns[j]);
            let (sin, cos) = (0.5 * (2.0 * a.dot(b) / (a.dot(a) - b.dot(b))).atan()).sin_cos();
            if sin.is_finite() {
                (columns[i], columns[j]) = (a * cos + b * sin, b * cos - a * sin);
            }
        }
    }
    let mut variances: Vec<f64> = columns.iter().map(|column| column.dot(column) / (x.nrows() - 1) as f64).collect();
    variances.sort_by(|a, b| b.total_cmp(a));
    variances
}

/// Asserts that both methods find each of `count` variances to 0.1% of itself, with `x` stored in `dtype`, and that the
/// scores have those variances too.
#[track_caller]
fn assert_resolves(x: &Array2<f64>, dtype: DType, count: usize) {
    let (narrow, engine) = (x.mapv(|element| element as f32), engine());
    let expected = variances_by_jacobi(&if dtype == DType::F32 { narrow.mapv(f64::from) } else { x.clone() });
    for method in METHODS {
        let a = if dtype == DType::F32 { Input::from(narrow.view()) } else { x.view().into() };
        let fit = engine.pca(a, Pca::new(count).method(method).scores(true)).unwrap();
        let of_scores = fit.scores.unwrap().var_axis(Axis(0), 1.0);
        for (found, expected) in [&fit.variances, &of_scores].into_iter().flat_map(|found| found.iter().zip(&expected))
        {
            assert!((found / expected - 1.0).abs() < 1e-3, "{method:?}: {found:e} is not {expected:e}");
        }
    }
}

#[test]
fn each_variance_is_right_beside_columns_in_other_units() {
    for (dtype, big) in [(DType::F32, 1e4), (DType::F32, 1e30), (DType::F64, 1e6), (DType::F64, 1e150)] {
        assert_resolves(&noise_with_factors((44, 40), &[big, 5.0, 3.0]), dtype, 3);
        assert_resolves(&noise_with_factors((12, 36), &[big, 5.0, 0.7 * big, 3.0, big.sqrt()]), dtype, 5);
    }
}

#[test]
fn each_variance_is_right_beside_a_large_direction_off_the_axes() {
    for (dtype, big) in [(DType::F32, 1e5), (DType::F64, 1e11)] {
        for shape in [(44, 40), (12, 36)] {
            assert_resolves(&off_the_axes(noise_with_factors(shape, &[big, 5.0, 3.0])), dtype, 3);
        }
    }
}

#[test]
fn a_variance_between_two_large_and_nearly_equal_columns_is_not_overlooked() {
    for big in [1e5, 2e5, 3e5, 4e5] {
        let mut x = noise_with_factors((30, 6), &[big, 9.0, 3.0]);
        let sum = &x.column(0) + &x.column(1);
        x.column_mut(1).assign(&sum);
        assert_resolves(&x, DType::F32, 2);
    }
}

#[test]
fn ordinary_data_stays_in_f32_and_its_gram_matrix_takes_one_pass() {
    let slowly_falling: Vec<f64> = (1..=48).map(|i| f64::from(i).recip()).collect();
    for (factors, count) in [(&slowly_falling[..], 10), (&[], 48), (&[1e4], 3)] {
        let x = noise_with_factors((200, 48), factors);
        let x = if factors.len() > 1 { off_the_axes(x) } else { x }.mapv(|element| element as f32);
        for (method, most_passes) in METHODS.into_iter().zip([1, 5]) {
            let found = engine().pca(x.view(), Pca::new(count).method(method)).unwrap().report.convergence.unwrap();
            assert!(found.arithmetic == DType::F32 && found.passes <= most_passes, "{found:?}");
        }
    }
}

#[test]
fn components_beyond_the_rank_are_no_error_but_a_lost_column_is() {
    let (x, engine) = (noise_with_factors((40, 36), &[]), engine());
    let of_rank_two = x.slice(s![.., ..2]).dot(&x.slice(s![..2, ..])) + 100.0;
    let mut with_twins = noise_with_factors((20, 4), &[1e40]);
    let twin = with_twins.column(0).to_owned();
    with_twins.column_mut(1).assign(&twin);
    for method in METHODS {
        let (pca, narrow) = (Pca::new(4).method(method), of_rank_two.mapv(|element| element as f32));
        for a in [Input::from(of_rank_two.view()), narrow.view().into()] {
            let variances = engine.pca(a, pca.clone()).unwrap().variances;
            assert!(variances[2] < 1e-9 * variances[1], "{variances}");
        }
        let error = engine.pca(with_twins.view(), pca).unwrap_err();
        assert!(error.kind() == ErrorKind::Convergence && error.help().unwrap().contains("standardize"), "{error}");
    }
}

#[test]
fn a_missed_tolerance_is_an_error_that_writes_nothing_and_names_a_tolerance_within_reach() {
    let sandbox = Sandbox::new();
    save(&sandbox.path("x.npy"), &[20, 5], samples((20, 5)).as_slice().unwrap());
    sandbox.refuses("pca x.npy -k 2 --tolerance 1e-30 --components c.npy --device emulator", &["did not converge"]);

    let fit = |tolerance: f64| engine().pca(samples((20, 5)).view(), Pca::new(2).tolerance(tolerance));
    let message = fit(1e-30).unwrap_err().to_string();
    let reached: f64 = message.split("tolerance of ").nth(1).unwrap().split(',').next().unwrap().parse().unwrap();
    assert!(reached < 1e-12 && fit(reached).is_ok(), "{message}");
}

#[test]
fn both_methods_hold_with_large_means_constant_columns_and_a_rank_below_k() {
    let engine = engine_with_tile_memory(192 << 10);
    for (shape, count) in [((90, 40), 3), ((30, 6), 6), ((7, 50), 7)] {
        let mut spread = samples(shape);
        spread.column_mut(1).fill(0.0);
        let centred = &spread - spread.mean_axis(Axis(0)).unwrap();
        let deviations = centred.std_axis(Axis(0), 0.0).mapv(|deviation| if deviation > 0.0 { deviation } else { 1.0 });
        let elements = &spread + 1e9;
        for method in METHODS {
            let pca = Pca::new(count).scores(true).method(method);
            let fit = engine.pca(elements.view(), pca.clone()).unwrap();
            assert_fits(&fit, &centred, 1e-8);
            assert!((fit.mean - 1e9 - spread.mean_axis(Axis(0)).unwrap()).iter().all(|error| error.abs() < 2e-7));
            assert_fits(
                &engine.pca(elements.view(), pca.clone().standardize(true)).unwrap(),
                &(&centred / &deviations),
                1e-8,
            );
            assert_fits(&engine.pca(spread.view(), pca.center(false)).unwrap(), &spread, 1e-8);
        }
    }
}

#[test]
fn a_missing_value_takes_its_columns_mean() {
    let (mut elements, engine) = (samples((40, 5)).mapv(|element| element as f32), engine());
    let mut filled = elements.mapv(f64::from);
    filled[[0, 1]] = filled.column(1).iter().skip(1).sum::<f64>() / 39.0;
    filled.column_mut(4).fill(0.0);
    elements[[0, 1]] = -127.0;
    elements.column_mut(4).fill(-127.0);
    for method in METHODS {
        let (a, pca) = (Input::from(elements.view()).missing(-127.0), Pca::new(2).scores(true).method(method));
        assert_fits(
            &engine.pca(a.clone(), pca.clone()).unwrap(),
            &(&filled - filled.mean_axis(Axis(0)).unwrap()),
            1e-4,
        );
        assert_fits(&engine.pca(a, pca.center(false)).unwrap(), &filled, 1e-4);
    }
}

#[test]
fn f32_holds_where_its_squares_would_not() {
    let (spread, engine) = (samples((50, 9)), engine());
    for (method, factor) in
        METHODS.into_iter().flat_map(|method| [1.0, 2f64.powi(80), 2f64.powi(-80)].map(|it| (method, it)))
    {
        let fit = engine
            .pca(spread.mapv(|element| (element * factor) as f32).view(), Pca::new(2).scores(true).method(method));
        assert_fits(&fit.unwrap(), &((&spread - spread.mean_axis(Axis(0)).unwrap()) * factor), 1e-4);
    }
}

#[test]
fn the_gram_matrix_takes_one_pass_even_standardised_and_in_several_blocks() {
    let (elements, pca) = (samples((100, 70)), Pca::new(2).standardize(true).method(PcaMethod::Gram));
    for engine in [engine(), engine_with_tile_memory(64 << 10)] {
        let fit = engine.pca(elements.view(), pca.clone()).unwrap();
        assert_eq!(fit.report.convergence.unwrap().passes, 1);
        assert!((fit.mean - elements.mean_axis(Axis(0)).unwrap()).iter().all(|error| error.abs() < 1e-15));
        assert!((fit.scale - elements.std_axis(Axis(0), 0.0)).iter().all(|error| error.abs() < 1e-14));
    }
}

#[test]
fn iterating_uploads_the_matrix_once_under_one_progress_and_repeats_its_bits() {
    let (elements, engine, pca) = (
        samples((2000, 40)).mapv(|element| element as f32),
        on_one_device().open().unwrap(),
        Pca::new(2).method(PcaMethod::Iterative),
    );
    let request = Request::pca(elements.view(), pca.clone());
    let mut outputs: Vec<Array2<f64>> =
        request.results().unwrap().iter().map(|it| Array2::zeros(it.matrix_shape())).collect();
    let mut shares = Vec::new();
    let request = outputs.iter_mut().map(|output| output.view_mut()).fold(request, Request::output);
    let report = engine
        .run(request.progress(|share| {
            shares.push(share);
            ControlFlow::Continue(())
        }))
        .unwrap();

    let (bytes, passes) = (4 * elements.len(), report.convergence.unwrap().passes);
    assert!(report.bytes_uploaded < bytes + bytes / 10 && report.bytes_from_cache == (passes - 1) * bytes);
    assert!(passes > 2 && shares.is_sorted() && shares.last() == Some(&1.0));
    assert_eq!(engine.pca(elements.view(), pca).unwrap().components, outputs[0]);
}

#[test]
fn bad_input_is_an_error() {
    let (mut elements, engine) = (samples((20, 5)), engine());
    for count in [0, 6] {
        let error = engine.pca(elements.view(), Pca::new(count)).unwrap_err();
        assert!(error.kind() == ErrorKind::Shape && error.to_string().contains("from 1 to 5"), "{error}");
    }
    elements[[11, 3]] = f64::NAN;
    for (method, center) in METHODS.into_iter().flat_map(|method| [(method, true), (method, false)]) {
        let error = engine.pca(elements.view(), Pca::new(1).method(method).center(center)).unwrap_err();
        assert!(error.to_string().contains("column 3 holds NaN"), "{error}");
        assert!(error.help().unwrap().contains("missing(f64::NAN)"));
    }
}

#[test]
fn the_command_writes_what_it_is_asked_for_and_a_dry_run_says_which_method_and_why() {
    let sandbox = Sandbox::new();
    save(&sandbox.path("x.npy"), &[3, 2], &[1i8, 7, 3, 7, 5, 7]);
    let printed = sandbox.run("pca x.npy -k 2 --quiet");
    let variances: Vec<f64> = printed.lines().map(|line| line.split(' ').nth(2).unwrap().parse().unwrap()).collect();
    assert!(variances.len() == 2 && (variances[0] - 4.0).abs() < 1e-6 && variances[1] == 0.0, "{printed}");
    let report = sandbox.json("pca x.npy -k 1 --components c.npy --scores s.npy --verify");
    assert!(report["passes"] == 2 && report["converged"] == true && report["residual"].as_f64().unwrap() < 1e-4);
    assert_eq!(load::<f32>(&sandbox.path("c.npy")).1, [1.0, 0.0]);
    assert_eq!(load::<f32>(&sandbox.path("s.npy")).1, [-2.0, 0.0, 2.0]);

    let names = sandbox.names();
    assert!(
        sandbox.run("pca x.npy -k 1 --variances v.npy --dry-run").contains("gram method, because the shorter side")
    );
    assert!(sandbox.run("pca x.npy -k 1 --method iterative --dry-run").contains("because it was asked for"));
    assert_eq!(sandbox.names(), names);
    sandbox.refuses("pca x.npy -k 3 --components d.npy", &["x.npy", "from 1 to 2"]);
}

#[test]
fn tiny_and_huge_columns_count_as_much_as_others_once_standardised() {
    fn check<T: tiled::Element>(shape: (usize, usize), exponent: i32, store: fn(f64) -> T) {
        let (spread, factor) = (samples(shape), 2f64.powi(exponent));
        let centred = &spread - spread.mean_axis(Axis(0)).unwrap();
        let mut elements = spread.clone();
        elements.column_mut(2).map_inplace(|element| *element *= factor);
        for method in METHODS {
            let pca = Pca::new(2).scores(true).method(method);
            let fit = engine().pca(elements.mapv(store).view(), pca.clone().standardize(true)).unwrap();
            assert_fits(&fit, &(&centred / &centred.std_axis(Axis(0), 0.0)), 1e-4);

            let [scaled, plain] = [factor, 1.0]
                .map(|it| engine().pca(spread.mapv(|element| store(element * it)).view(), pca.clone()).unwrap());
            assert!((scaled.components - plain.components).iter().all(|error| error.abs() < 1e-3), "{method:?}");
        }
    }
    for shape in [(50, 6), (6, 20)] {
        // The last are subnormal.
        [-80, -135].into_iter().for_each(|exponent| check(shape, exponent, |element| element as f32));
        [-560, 560].into_iter().for_each(|exponent| check(shape, exponent, |element| element));
    }
}

#[test]
fn auto_refuses_at_once_what_would_take_the_emulator_many_passes() {
    let bench = crate::cards::Bench::new();
    bench.zeros("x.npy", "<f4", (50_000 * simt::launch::emulator_threads(), 2048));
    let mut command = bench.command("1080", "pca x.npy -k 10 --method iterative", &[]);
    let output = command.timeout(std::time::Duration::from_secs(20)).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("the emulator would take"), "{output:?}");
}

#[test]
fn a_column_whose_mean_is_zero_is_standardised_whatever_its_scale() {
    for (method, size) in METHODS.into_iter().flat_map(|method| [1e-30f32, 3e38, 1e-40].map(|size| (method, size))) {
        let x = ndarray::array![[1.0, size], [2.0, -size], [3.0, size], [4.0, -size]];
        let fit = engine().pca(x.view(), Pca::new(2).standardize(true).method(method)).unwrap();
        // The two columns have a correlation of -1/√5.
        let expected = [1.0, -1.0].map(|sign| (1.0 + sign / 5f64.sqrt()) * 4.0 / 3.0);
        assert!(fit.variances.iter().zip(expected).all(|(found, expected)| (found - expected).abs() < 1e-5), "{fit:?}");
        assert!((fit.scale[1] / f64::from(size) - 1.0).abs() < 1e-6);
    }
}

#[test]
fn a_column_that_varies_only_by_rounding_is_constant_once_standardised() {
    let x = ndarray::array![[1.0, 0.3], [2.0, 0.1 + 0.2], [3.0, 0.3]];
    for method in METHODS {
        let fit = engine().pca(x.view(), Pca::new(2).standardize(true).method(method)).unwrap();
        assert!((fit.variances[0] - 1.5).abs() < 1e-12 && fit.variances[1] == 0.0 && fit.scale[1] == 1.0, "{fit:?}");
    }
}

#[test]
fn the_steps_of_the_input_come_before_the_pca() {
    for (method, shape) in METHODS.into_iter().flat_map(|method| [(method, (30, 5)), (method, (5, 9))]) {
        let (x, pca) = (samples(shape), Pca::new(2).scores(true).method(method));
        let (shift, scale) = (x.slice(s![..1, ..]), x.column(0).abs().insert_axis(Axis(1)) + 1.0);
        let (a, prepared) = (Input::from(x.view()).subtract(shift).divide(scale.view()), (&x - &shift) / &scale);
        let centred = &prepared - prepared.mean_axis(Axis(0)).unwrap();
        assert_fits(&engine().pca(a.clone(), pca.clone()).unwrap(), &centred, 1e-8);
        assert_fits(&engine().pca(a.clone(), pca.clone().center(false)).unwrap(), &prepared, 1e-8);
        let fit = engine().pca(a.clone().standardize(), pca.clone()).unwrap();
        assert_fits(&fit, &(&centred / &centred.std_axis(Axis(0), 0.0)), 1e-8);
        if method == PcaMethod::Gram && shape == (30, 5) {
            // The step's statistics, the Gram matrix and the scores take a pass each.
            assert_eq!(fit.report.convergence.unwrap().passes, 3);
        }
        // Rows that are selected after the step have means of their own.
        let some = (&centred / &centred.std_axis(Axis(0), 0.0)).slice_move(s![1.., ..]);
        let fit = engine().pca(a.standardize().slice(0, 1..shape.0).unwrap(), pca).unwrap();
        assert_fits(&fit, &(&some - some.mean_axis(Axis(0)).unwrap()), 1e-8);
    }
}

#[test]
fn a_shape_that_outgrows_the_hosts_memory_is_an_error() {
    let sandbox = Sandbox::new();
    for (name, rows, cols) in [("long.npy", 2, 1_000_000_000), ("wide.npy", 40, 2_000_000)] {
        let start = npy(1, &header("|i1", "False", &format!("({rows}, {cols})")), &[]);
        std::fs::write(sandbox.path(name), &start).unwrap();
        let file = std::fs::File::options().write(true).open(sandbox.path(name)).unwrap();
        file.set_len(start.len() as u64 + rows * cols).unwrap();
    }
    for line in ["long.npy", "long.npy --method iterative", "wide.npy --method iterative"] {
        let script = format!("ulimit -v 3500000; exec \"$0\" pca {line} -k 2 --dry-run --device emulator");
        let mut shell = assert_cmd::Command::new("sh");
        shell.args(["-c", &script, env!("CARGO_BIN_EXE_tiled")]).current_dir(sandbox.path(""));
        sandbox.refuses_command(&mut shell, &["the host's memory"]);
    }
}

#[test]
fn verifying_accepts_small_pcas_on_three_devices() {
    let engine = Engine::builder().device(devices(3)).verify(true).open().unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    for method in METHODS.repeat(10) {
        let (rows, cols) = (random.usize(2..12), random.usize(1..12));
        let x = noise_with_factors((rows, cols), &[10f64.powi(random.i32(0..6))]).mapv(|element| element as f32);
        let pca = Pca::new(random.usize(1..=rows.min(cols))).method(method).center(random.bool()).scores(true);
        let verification = engine.pca(x.view(), pca).unwrap().report.verification.unwrap();
        assert!(verification.largest_error <= verification.bound && verification.bound <= 1.01e-3);
    }
}

#[test]
fn a_value_that_was_marked_before_a_transpose_takes_the_mean_of_its_original_column() {
    let mut x = samples((6, 9));
    let mut filled = x.clone();
    (x[[0, 1]], filled[[0, 1]]) = (f64::NAN, x.slice(s![1.., 1]).mean().unwrap());
    let fit = engine().pca(Input::from(x.view()).missing(f64::NAN).t(), Pca::new(2).scores(true)).unwrap();
    assert_fits(&fit, &(&filled.t() - &filled.mean_axis(Axis(1)).unwrap()), 1e-8);
}

#[test]
fn the_score_of_a_sample_near_the_mean_is_accurate_on_several_devices() {
    // Each device finds the mean of its own rows, so the second term of the merged mean is as large as the spread.
    let engine = Engine::builder().device(devices(3)).verify(true).open().unwrap();
    for (seed, mean) in (0..).zip([0.0, 1.0, 10.0, 1000.0]) {
        let mut x = Array2::from_shape_vec((52, 1), noise(52, seed)).unwrap() + mean;
        x[[2, 0]] = (x.sum() - x[[2, 0]]) / 51.0 + 1e-5;
        let x = x.mapv(|element| element as f32);
        let request = Request::pca(x.view(), Pca::new(1).standardize(true).scores(true));
        let mut results: Vec<Array2<f32>> =
            request.results().unwrap().iter().map(|result| Array2::zeros(result.matrix_shape())).collect();
        engine.run(results.iter_mut().map(|result| result.view_mut()).fold(request, Request::output)).unwrap();

        let exact = x.mapv(f64::from);
        let expected = (exact[[2, 0]] - exact.mean().unwrap()) / exact.std(0.0);
        assert!((f64::from(results[4][[2, 0]]) / expected - 1.0).abs() < 2e-6, "with a mean of {mean}");
    }
}

#[test]
fn new_rows_get_the_fits_own_means_and_scales_and_whitened_scores_have_a_variance_of_one() {
    let (x, engine) = (samples((30, 5)) + 3.0, engine());
    let mut new = x.slice(s![..2, ..]).to_owned();
    new[[1, 0]] = f64::NAN;
    let mut filled = new.clone();
    filled[[1, 0]] = x.column(0).mean().unwrap();
    for method in METHODS {
        for pca in [Pca::new(3).standardize(true), Pca::new(3).center(false)] {
            let fit = engine.pca(x.view(), pca.clone().method(method)).unwrap();
            let mut scores = Array2::<f64>::zeros((2, 3));
            engine.run(fit.transform(Input::from(new.view()).missing(f64::NAN)).output(scores.view_mut())).unwrap();
            let expected = ((&filled - &fit.mean) / &fit.scale).dot(&fit.components.t());
            assert!((scores - expected).iter().all(|error| error.abs() < 1e-12));

            let fit = engine.pca(x.view(), pca.method(method).whiten(true).scores(true)).unwrap();
            let (own, mut again) = (fit.scores.as_ref().unwrap(), Array2::<f64>::zeros((30, 3)));
            assert!((own.t().dot(own) / 29.0 - Array2::<f64>::eye(3)).iter().all(|error| error.abs() < 1e-8));
            engine.run(fit.transform(x.view()).output(again.view_mut())).unwrap();
            assert!((again - own).iter().all(|error| error.abs() < 1e-12));
        }
    }
}

/// An engine that keeps the basis on the device and splits the eigenproblems there, however small they are.
fn with_dense_algebra_on_the_device() -> Engine {
    let overrides = Overrides { dense_on_device: true, ..Default::default() };
    on_one_device().trace(true).verify(true).overrides(overrides).open().unwrap()
}

#[test]
fn any_budget_suffices_on_a_device_that_rounds_each_allocation_up() {
    const GRANULARITY: usize = 2 << 20;
    let x = samples((120, 12));
    let centred = &x - x.mean_axis(Axis(0)).unwrap();
    for (method, dense_on_device) in METHODS.into_iter().flat_map(|method| [(method, false), (method, true)]) {
        for allocations in [1, 2, 3, 4, 6, 10, 16, 24, 32, 48] {
            let overrides = Overrides { granularity: Some(GRANULARITY), dense_on_device, ..Default::default() };
            let engine = on_one_device().device_memory(allocations * GRANULARITY).overrides(overrides).open().unwrap();
            let fit = engine.pca(x.view(), Pca::new(3).scores(true).method(method));
            let fit = fit.unwrap_or_else(|error| panic!("{method:?} in {allocations} allocations: {error}"));
            assert_fits(&fit, &centred, 1e-7);
            assert!(fit.report.peak_device_bytes <= allocations * GRANULARITY);
        }
    }
}

#[test]
fn the_device_finds_all_components_by_splitting_the_spectrum() {
    let falling: Vec<f64> = (1..=30).map(|i| f64::from(i).recip()).collect();
    // Each column of these signs is orthogonal to the others, so two groups of variances are exactly equal.
    let signs = Array2::from_shape_fn((32, 24), |(i, j)| {
        (1.0 - f64::from((i & (j + 1)).count_ones() % 2) * 2.0) * (1 + j / 12) as f64
    });
    for x in [
        off_the_axes(noise_with_factors((60, 30), &falling)),
        off_the_axes(signs),
        noise_with_factors((40, 14), &[1e6, 5.0]),
    ] {
        let pca = Pca::new(x.ncols()).scores(true).method(PcaMethod::Gram);
        let fit = with_dense_algebra_on_the_device().pca(x.view(), pca).unwrap();
        assert!(launched(&fit.report, "cholesky_") && fit.report.convergence.as_ref().unwrap().passes == 2);
        assert_fits(&fit, &(&x - x.mean_axis(Axis(0)).unwrap()), 1e-13);
        assert!(
            fit.variances
                .iter()
                .zip(variances_by_jacobi(&x))
                .all(|(found, expected)| (found / expected - 1.0).abs() < 1e-10)
        );
    }
}

#[test]
fn the_device_splits_only_the_part_of_the_spectrum_that_is_wanted() {
    let x = off_the_axes(noise_with_factors((60, 30), &[4.0, 3.0]));
    let launches = [2, 12, 30].map(|count| {
        let pca = Pca::new(count).scores(true).method(PcaMethod::Gram);
        let fit = with_dense_algebra_on_the_device().pca(x.view(), pca).unwrap();
        assert_fits(&fit, &(&x - x.mean_axis(Axis(0)).unwrap()), 1e-13);
        let errors = fit.variances.iter().zip(variances_by_jacobi(&x)).map(|(found, expected)| found / expected - 1.0);
        assert!(errors.map(f64::abs).all(|error| error < 1e-10));
        fit.report.timeline.len()
    });
    assert!(launches[0] < launches[1] && launches[1] < launches[2], "{launches:?}");
}

#[test]
fn the_device_keeps_the_basis_of_an_iteration() {
    // The iteration has fewer vectors in a block than the matrix has columns, and deflates the first component.
    let x = noise_with_factors((5, 23), &[1e7, 5.0, 3.0]);
    let pca = Pca::new(2).scores(true).method(PcaMethod::Iterative);
    let fit = with_dense_algebra_on_the_device().pca(x.view(), pca).unwrap();
    assert_fits(&fit, &(&x - x.mean_axis(Axis(0)).unwrap()), 1e-12);
    assert!((fit.variances[1] / variances_by_jacobi(&x)[1] - 1.0).abs() < 1e-8 && launched(&fit.report, "cholesky_"));
}
