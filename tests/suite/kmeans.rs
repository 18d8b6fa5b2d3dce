//! k-means, against Lloyd's algorithm in plain f64.

use crate::cases::{engine, layout, on_a_gpu_or, on_one_device, seeded, settings};
use crate::fixtures::{Sandbox, load, noise, save};
use ndarray::{Array2, ArrayView1, ArrayView2, Axis, array};
use proptest::prelude::*;
use std::collections::HashSet;
use std::ops::ControlFlow;
use tiled::internals::Overrides;
use tiled::{Engine, ErrorKind, Input, KMeans, KMeansInit, Metric, Report, Request, Result};

fn random(shape: (usize, usize), seed: u64) -> Array2<f64> {
    Array2::from_shape_vec(shape, noise(shape.0 * shape.1, seed)).unwrap()
}

fn at_length_1(mut rows: Array2<f64>) -> Array2<f64> {
    rows.rows_mut().into_iter().for_each(|mut row| row /= row.dot(&row).sqrt());
    rows
}

/// The labels and the inertia.
fn assign(rows: &Array2<f64>, centres: &Array2<f64>) -> (Vec<i64>, f64) {
    let nearest = |row: ArrayView1<f64>| {
        let squares = centres.rows().into_iter().map(|centre| (&row - &centre).pow2().sum());
        (0..).zip(squares).min_by(|a, b| a.1.total_cmp(&b.1)).unwrap()
    };
    let (labels, squares): (Vec<i64>, Vec<f64>) = rows.rows().into_iter().map(nearest).unzip();
    (labels, squares.iter().sum())
}

/// The centres after some iterations, unless a cluster becomes empty.
fn lloyd(rows: &Array2<f64>, mut centres: Array2<f64>, iterations: usize, metric: Metric) -> Option<Array2<f64>> {
    for _ in 0..iterations {
        let (labels, _) = assign(rows, &centres);
        for (cluster, mut centre) in (0..).zip(centres.rows_mut()) {
            let members: Vec<usize> = (0..labels.len()).filter(|&row| labels[row] == cluster).collect();
            centre.assign(&rows.select(Axis(0), &members).mean_axis(Axis(0))?);
        }
        centres = if metric == Metric::Cosine { at_length_1(centres) } else { centres };
    }
    Some(centres)
}

fn run_from(
    engine: &Engine,
    a: Input,
    first: ArrayView2<f64>,
    kmeans: KMeans,
) -> Result<(Array2<f64>, Vec<i64>, Report)> {
    let (mut centres, mut labels) = (Array2::zeros(first.dim()), Array2::zeros((1, a.shape()[0])));
    let request = Request::kmeans(a, kmeans).starting_from(first).output(centres.view_mut()).output(labels.view_mut());
    let report = engine.run(request)?;
    Ok((centres, labels.into_iter().collect(), report))
}

fn verifying() -> Engine {
    Engine::builder().verify(true).open().unwrap()
}

proptest! {
    #![proptest_config(seeded(12))]

    #[test]
    fn it_follows_lloyds_algorithm(
        (rows, cols, k) in (30..300usize, 2..40usize, 1..8usize),
        metric in prop_oneof![Just(Metric::L2), Just(Metric::Cosine)],
        (has_step, seed) in any::<(bool, u64)>(),
        (layout, settings) in (layout(), settings()),
    ) {
        let (is_ample, settings) = (settings.is_ample(), settings.with_room_for_allocations(8));
        let (engine, elements) = (settings.open(), random((rows, cols), seed).mapv(|element| element as f32));
        let stored = layout.input(&engine, (rows, cols), elements.as_slice().unwrap());
        let (input, shift) = if has_step { (Input::from(stored.view()).subtract(0.1), 0.1) } else { (stored.view().into(), 0.0) };
        let values = elements.mapv(|element| f64::from(element) - shift);
        let first = values.slice(ndarray::s![..k, ..]).to_owned();
        let kmeans = KMeans::new(k).metric(metric).max_iterations(3).tolerance(0.0);
        let (centres, labels, report) = match run_from(&engine, input, first.view(), kmeans) {
            Err(error) if error.kind() == ErrorKind::Budget && !is_ample => return Ok(()),
            outcome => outcome.unwrap(),
        };
        settings.assert_kept(&engine, &report);

        let [values, first] = [values, first].map(|it| if metric == Metric::Cosine { at_length_1(it) } else { it });
        let Some(expected) = lloyd(&values, first, 3, metric) else { return Ok(()) };
        let (expected_labels, squares) = assign(&values, &expected);
        let inertia = report.clustering.unwrap().inertia * if metric == Metric::Cosine { 2.0 } else { 1.0 };
        prop_assert_eq!(labels, expected_labels);
        prop_assert!((centres - expected).abs().iter().all(|&error| error < 1e-13));
        prop_assert!((inertia / squares - 1.0).abs() < 1e-12);
    }
}

/// A device that is small, or one of several, keeps less from one iteration to the next.
#[test]
fn skipping_rows_and_keeping_them_packed_changes_no_label() {
    // The first six centres wander about a small cloud of rows. Each other centre has a tight cluster of its own.
    let (anchors, mut rows, iterations) = (random((265, 6), 9), random((1100, 6), 6), 9);
    for (number, mut row) in rows.rows_mut().into_iter().enumerate() {
        let (anchor, radius) = if (6..900).contains(&number) { (number % 264, 1e-4) } else { (264, 0.05) };
        row.zip_mut_with(&anchors.row(anchor), |element, anchor| *element = *element * radius + anchor);
    }
    let elements = rows.mapv(|element| element as f32);
    let k = 270;
    for (metric, budget) in [(Metric::L2, None), (Metric::Cosine, None), (Metric::L2, Some(1 << 20))] {
        let values = elements.mapv(f64::from);
        let values = if metric == Metric::Cosine { at_length_1(values) } else { values };
        let first = values.slice(ndarray::s![..k, ..]).to_owned();
        let expected = lloyd(&values, first.clone(), iterations, metric).unwrap();
        let (expected_labels, squares) = assign(&values, &expected);

        let budget = budget.map(|bytes| on_a_gpu_or("larger allocations", 64 * bytes, bytes));
        let engine = budget.into_iter().fold(on_one_device(), |it, bytes| it.device_memory(bytes)).open().unwrap();
        let kmeans = KMeans::new(k).metric(metric).max_iterations(iterations).tolerance(0.0);
        let (centres, labels, report) = run_from(&engine, elements.view().into(), first.view(), kmeans).unwrap();
        let clustering = report.clustering.unwrap();
        assert_eq!(labels, expected_labels);
        assert!((centres - expected).abs().iter().all(|&error| error < 1e-13));
        let inertia = clustering.inertia * if metric == Metric::Cosine { 2.0 } else { 1.0 };
        assert!((inertia / squares - 1.0).abs() < 1e-10);
        assert!(clustering.rows_skipped > elements.nrows() / 2, "{metric:?}: {clustering:?}");
    }
}

#[test]
fn any_budget_suffices_on_a_device_that_rounds_each_allocation_up() {
    const GRANULARITY: usize = 2 << 20;
    let (rows, kmeans) = (random((100, 3), 7), KMeans::new(4).max_iterations(2).tolerance(0.0));
    let first = rows.slice(ndarray::s![..4, ..]);
    let (expected, _) = assign(&rows, &lloyd(&rows, first.to_owned(), 2, Metric::L2).unwrap());
    for allocations in [1, 2, 4, 6, 8, 24, 25, 32] {
        let overrides = Overrides { granularity: Some(GRANULARITY), ..Default::default() };
        let engine = on_one_device().device_memory(allocations * GRANULARITY).overrides(overrides).open().unwrap();
        let (_, labels, report) = run_from(&engine, rows.view().into(), first, kmeans.clone()).unwrap();
        assert_eq!(labels, expected);
        assert!(report.peak_device_bytes <= allocations * GRANULARITY);
    }
}

#[test]
fn first_centres_that_lie_far_from_all_rows_change_no_label() {
    let rows = random((400, 2), 7);
    let first = array![[1e4, 0.0], [-1e4, 1.0], [0.0, 1e4], [2.0, -1e4]] + 0.1;
    let kmeans = KMeans::new(4).max_iterations(5).tolerance(0.0);
    let (_, labels, _) = run_from(&on_one_device().open().unwrap(), rows.view().into(), first.view(), kmeans).unwrap();
    assert_eq!(labels, assign(&rows, &lloyd(&rows, first, 5, Metric::L2).unwrap()).0);
}

#[test]
fn empty_clusters_take_the_farthest_rows_of_many() {
    let mut rows = random((1300, 1), 8);
    (rows[(3, 0)], rows[(700, 0)], rows[(1299, 0)]) = (30.0, 40.0, -20.0);
    let first = array![[0.0], [900.0], [800.0], [700.0]];
    let (centres, ..) =
        run_from(&engine(), rows.view().into(), first.view(), KMeans::new(4).max_iterations(1)).unwrap();
    assert_eq!(centres.column(0).to_vec()[1..], [40.0, 30.0, -20.0]);
}

#[test]
fn the_default_start_finds_small_clusters_that_lie_far_away() {
    let mut rows = random((3012, 4), 1);
    (0..12).for_each(|number| rows[(251 * number, number / 3)] += 200.0);
    for seed in 0..2 {
        let fit = engine().kmeans(rows.view(), KMeans::new(5).seed(seed)).unwrap();
        let mut sizes = [0; 5];
        fit.labels.iter().for_each(|&label| sizes[label as usize] += 1);
        sizes.sort();
        assert_eq!((sizes, fit.converged), ([3, 3, 3, 3, 3000], true));
    }
}

#[test]
fn a_large_mean_and_an_extreme_scale_change_no_label() {
    let rows = random((200, 3), 2).mapv(|element| (element * 1024.0).round() / 1024.0);
    let fit = |rows: Array2<f64>| verifying().kmeans(rows.view(), KMeans::new(4).max_iterations(4)).unwrap().labels;
    let plain = fit(rows.clone());
    assert_eq!(fit(&rows + 1e6), plain);
    assert_eq!(fit(&rows * 2f64.powi(-600)), plain);
}

#[test]
fn k_may_be_one_or_the_rows_or_more_than_the_distinct_rows() {
    let rows = random((40, 3), 3);
    let one = verifying().kmeans(rows.view(), KMeans::new(1)).unwrap();
    assert!((one.centers - rows.mean_axis(Axis(0)).unwrap()).abs().sum() < 1e-14);
    let repeated = Array2::from_shape_fn((40, 3), |(row, col)| rows[(row % 3, col)]);
    for (init, metric) in
        [(KMeansInit::PlusPlus, Metric::L2), (KMeansInit::Random, Metric::L2), (KMeansInit::PlusPlus, Metric::Cosine)]
    {
        for (rows, k, distinct) in [(&rows, 40, 40), (&repeated, 6, 3)] {
            let fit = verifying().kmeans(rows.view(), KMeans::new(k).init(init).metric(metric)).unwrap();
            assert!(fit.converged && fit.inertia < 1e-13 && fit.centers.iter().all(|element| element.is_finite()));
            assert_eq!(fit.labels.iter().collect::<HashSet<_>>().len(), distinct, "{init:?} {metric:?}");
        }
    }
}

#[test]
fn an_empty_cluster_takes_the_farthest_row() {
    let (rows, first) = (array![[0.0], [1.0], [2.0], [10.0]], array![[1.0], [-50.0]]);
    let (centres, labels, report) =
        run_from(&verifying(), rows.view().into(), first.view(), KMeans::new(2).max_iterations(1)).unwrap();
    assert_eq!((centres, labels), (array![[1.0], [10.0]], vec![0, 0, 0, 1]));
    assert!(!report.clustering.unwrap().converged);
}

#[test]
fn a_row_of_zeros_is_no_spherical_centre() {
    let rows = Array2::from_shape_fn((30, 2), |(row, col)| if row == col { 3.0 } else { 0.0 });
    let fit = verifying().kmeans(rows.view(), KMeans::new(2).metric(Metric::Cosine)).unwrap();
    assert_eq!((fit.centers.sum_axis(Axis(0)), fit.inertia), (array![1.0, 1.0], 28.0));
}

#[test]
fn the_matrix_is_uploaded_once_and_the_labels_are_downloaded_once() {
    let (rows, engine) = (random((1500, 8), 4), on_one_device().open().unwrap());
    let (mut centres, mut labels) = (Array2::<f64>::zeros((3, 8)), Array2::<i64>::zeros((1, 1500)));
    let mut shares = Vec::new();
    let request = Request::kmeans(rows.view(), KMeans::new(3).init(KMeansInit::Random).max_iterations(3));
    let request = request.output(centres.view_mut()).output(labels.view_mut()).progress(|share| {
        shares.push(share);
        ControlFlow::Continue(())
    });
    let report = engine.run(request).unwrap();
    assert_eq!(report.clustering.unwrap().passes, 5);
    assert!(report.bytes_uploaded < 8 * (rows.len() + 100), "{}", report.bytes_uploaded);
    assert!(report.bytes_downloaded < 8 * (labels.len() + 100), "{}", report.bytes_downloaded);
    assert!(shares.is_sorted() && shares.iter().any(|share| (0.2..0.8).contains(share)));
}

#[test]
fn bad_input_is_refused() {
    let mut rows = random((50, 3), 5);
    let refusal = |rows: &Array2<f64>, kmeans| engine().kmeans(rows.view(), kmeans).unwrap_err().to_string();
    assert!(refusal(&rows, KMeans::new(51)).contains("k must be from 1 to 50"));
    assert!(refusal(&rows, KMeans::new(2).tolerance(-1.0)).contains("tolerance"));
    rows[(37, 1)] = f64::NAN;
    for init in [KMeansInit::PlusPlus, KMeansInit::Random] {
        assert!(refusal(&rows, KMeans::new(2).init(init)).contains("row 37 "));
    }
}

#[test]
fn the_command_writes_labels_that_reduce_can_group_by() {
    let sandbox = Sandbox::new();
    save(&sandbox.path("points.npy"), &[4, 2], &[0u8, 0, 9, 0, 0, 2, 9, 2]);
    save(&sandbox.path("first.npy"), &[2, 2], &[8.0f32, 0.0, 1.0, 0.0]);
    let report =
        sandbox.json("kmeans points.npy -k 2 --init first.npy --labels labels.npy --centers centers.npy --verify");
    assert_eq!((report["inertia"].as_f64(), report["iterations"].as_u64()), (Some(4.0), Some(2)));
    assert_eq!(report["converged"], true);
    assert_eq!(load::<i64>(&sandbox.path("labels.npy")).1, [1, 0, 1, 0]);
    assert_eq!(load::<f64>(&sandbox.path("centers.npy")).1, [9.0, 1.0, 0.0, 1.0]);
    assert_eq!(sandbox.run("reduce mean points.npy --axis 0 --by labels.npy"), "9.0 1.0\n0.0 1.0\n");
    assert!(sandbox.run("kmeans points.npy -k 4").contains("inertia 0.000000e0, converged"));
    sandbox.refuses("kmeans points.npy -k 3 --init first.npy --labels new.npy", &["first.npy", "3 x 2"]);
}
