//! Nearest neighbours and close pairs, against a stable sort of distances in f64. python/tests compares them with NumPy's.

use crate::cases::{
    devices, engine, engine_with_tile_memory, engines_of, launched, layout, length, on_a_gpu_or, on_one_device, seeded,
    settings, tile_memory,
};
use crate::fixtures::{Sandbox, header, load, noise, npy, save};
use ndarray::{Array2, Array3, ArrayView1, ArrayView2, Axis, array, s};
use proptest::prelude::*;
use simt::launch::Arch;
use std::ops::ControlFlow;
use tiled::{Engine, ErrorKind, Input, Metric, Nearest, Neighbours, Pairs, Request};

const METRICS: [Metric; 3] = [Metric::L2, Metric::Cosine, Metric::Dot];

fn matrix((rows, cols): (usize, usize), seed: u64) -> Array2<f64> {
    Array2::from_shape_vec((rows, cols), noise(rows * cols, seed)).unwrap()
}

/// Small integers, whose sums are exact in any order, and whose distances often tie.
fn lattice(shape: (usize, usize), seed: u64) -> Array2<f64> {
    matrix(shape, seed).mapv(|cell| (3.0 * cell).round())
}

fn distance(x: ArrayView1<f64>, y: ArrayView1<f64>, metric: Metric) -> f64 {
    match (metric, (x.dot(&x) * y.dot(&y)).sqrt()) {
        (Metric::L2, _) => x.iter().zip(y).map(|(x, y)| (x - y).powi(2)).sum::<f64>().sqrt(),
        (Metric::Dot, _) => x.dot(&y),
        (_, 0.0) => 1.0,
        (_, lengths) => (1.0 - x.dot(&y) / lengths).max(0.0),
    }
}

fn all_distances(base: ArrayView2<f64>, queries: ArrayView2<f64>, metric: Metric) -> Array2<f64> {
    Array2::from_shape_fn((queries.nrows(), base.nrows()), |(i, j)| distance(queries.row(i), base.row(j), metric))
}

fn sorted(all: &Array2<f64>, metric: Metric, k: usize, excludes_self: bool) -> (Array2<i64>, Array2<f64>) {
    let (sign, mut indices) = (if metric == Metric::Dot { -1.0 } else { 1.0 }, Array2::zeros((all.nrows(), k)));
    for (query, own) in all.rows().into_iter().enumerate() {
        let mut rows: Vec<usize> = (0..own.len()).filter(|&row| !excludes_self || row != query).collect();
        rows.sort_by(|&i, &j| (sign * own[i]).partial_cmp(&(sign * own[j])).unwrap());
        indices.row_mut(query).iter_mut().zip(rows).for_each(|(index, row)| *index = row as i64);
    }
    let distances = Array2::from_shape_fn(indices.dim(), |(i, j)| all[[i, indices[[i, j]] as usize]]);
    (indices, distances)
}

fn close(all: &Array2<f64>, within: f64, is_triangle: bool) -> (Vec<i64>, Vec<f64>) {
    let kept = all.indexed_iter().filter(|&((i, j), &distance)| distance <= within && (!is_triangle || i < j));
    let (pairs, distances): (Vec<[i64; 2]>, _) = kept.map(|((i, j), &it)| ([i as i64, j as i64], it)).unzip();
    (pairs.concat(), distances)
}

#[track_caller]
fn assert_nearest(engine: &Engine, base: &Array2<f64>, queries: &Array2<f64>, metric: Metric, k: usize) -> Neighbours {
    let found = engine.nearest(base.view(), Some(queries.view().into()), Nearest::new(k).metric(metric)).unwrap();
    let (indices, distances) = sorted(&all_distances(base.view(), queries.view(), metric), metric, k, false);
    assert_eq!(found.indices, indices, "{metric:?}");
    let floor = if metric == Metric::L2 { 0.0 } else { 1.0 };
    assert!(found.distances.iter().zip(distances).all(|(x, y)| (x - y).abs() <= 1e-13 * (y.abs() + floor)));
    found
}

fn in_f32(base: Array2<f32>, queries: Array2<f32>, k: usize) -> (Vec<i64>, Vec<f32>) {
    let (mut indices, mut distances) = (Vec::new(), Vec::new());
    let request = Request::nearest(base.view(), Some(queries.view().into()), Nearest::new(k));
    engine().run(request.output_vec(&mut indices).output_vec(&mut distances)).unwrap();
    (indices, distances)
}

#[test]
fn inputs_on_which_the_expansion_of_the_square_fails() {
    let far = array![[9.0, 0.0], [1.0, 2.0], [0.0, 0.0]] + 1e6;
    assert_eq!(in_f32(far, array![[1e6, 1e6]], 3), (vec![2, 1, 0], vec![0.0, 5f32.sqrt(), 9.0]));
    assert_eq!(in_f32(array![[4097.0]], array![[4097.25], [4097.0]], 1), (vec![0, 0], vec![0.25, 0.0]));
    assert_eq!(in_f32(array![[1.0], [-1.0], [1.0], [0.0]], array![[0.0]], 3).0, [3, 0, 1]);
    let falling = Array2::from_shape_fn((3000, 1), |(row, _)| (2999 - row) as f32);
    assert!(in_f32(falling, array![[0.0]], 2049).0.into_iter().eq((951..3000).rev()));
}

#[test]
fn k_reaches_its_limit() {
    let (k, base) = (Nearest::LARGEST_K, lattice((Nearest::LARGEST_K + 300, 3), 1));
    assert_nearest(&engine(), &base, &lattice((1, 3), 2), Metric::L2, on_a_gpu_or("the largest k", k, 4096));
    let error = engine().nearest(base.view(), None, Nearest::new(k + 1)).unwrap_err();
    assert!(error.to_string().contains("k can be at most 16384"), "{error}");
}

#[test]
fn every_filter_gives_the_same_bits() {
    // Hopper has a filter of its own for many queries and short rows, which the next test covers.
    let ((queries, rows, cols), small_budget) =
        on_a_gpu_or("neighbours at a realistic size", ((700, 9000, 300), 4 << 20), ((131, 530, 70), 400 << 10));
    let (base, queries) = (matrix((rows, cols), 1) + 0.2, matrix((queries, cols), 2));
    for metric in METRICS {
        let expected = assert_nearest(&engine_with_tile_memory(small_budget), &base, &queries, metric, 3);
        for engine in engines_of(&Arch::ALL) {
            let found =
                engine.nearest(base.view(), Some(queries.view().into()), Nearest::new(3).metric(metric)).unwrap();
            assert!(found.indices == expected.indices && found.distances == expected.distances);
            let kernel = ["filter_plain", "filter_mma", "filter_wgmma"][engine.device().properties().arch as usize];
            assert!(launched(&found.report, kernel));
        }
    }
}

#[test]
fn many_queries_pass_by_short_rows() {
    let (count, rows) = on_a_gpu_or("short rows at a realistic size", (5000, 9000), (390, 300));
    let engine = &engines_of(&[Arch::Sm90a])[0];
    let is_hopper = engine.device().properties().arch == Arch::Sm90a;
    // The longer rows take two steps of the main loop.
    for (cols, metric) in [(5, Metric::Dot), (70, Metric::L2)] {
        let found = assert_nearest(engine, &matrix((rows, cols), 1), &matrix((count, cols), 2), metric, 3);
        assert_eq!(launched(&found.report, "filter_short_rows"), is_hopper);
    }
    let [base, queries] = [(rows, 1), (count, 2)].map(|(rows, seed)| lattice((rows, 20), seed));
    assert_same_as_in_f64(engine, (&base.mapv(|x| x as i8), &queries.mapv(|x| x as i8)), Metric::L2);
    assert_same_as_in_f64(
        engine,
        (&base.mapv(|x| (x + 200.0) as u8), &queries.mapv(|x| (x + 200.0) as u8)),
        Metric::L2,
    );
}

/// On Hopper, the second 64 queries of a long sweep test their first tile twice.
#[test]
fn a_long_sweep_marks_each_candidate_once() {
    let engine = &engines_of(&[Arch::Sm90a])[0];
    let rows = 3 * 256 * engine.device().properties().multiprocessors;
    let (base, queries) = (lattice((rows, 3), 1), lattice((70, 3), 2));
    let found = engine.pairs(base.view(), Some(queries.view().into()), Pairs::within(0.5)).unwrap();
    assert!(found.pairs.into_iter().eq(close(&all_distances(base.view(), queries.view(), Metric::L2), 0.5, false).0));
}

/// A warp loads the summary of 32,768 base rows at once, and deals out 32 candidates at once.
#[test]
fn candidates_may_be_crowded_or_far_apart() {
    let is_close = |row: usize| (1000..1100).contains(&row) || row.is_multiple_of(777) || row >= 33_990;
    let base = Array2::from_shape_fn((34_000, 1), |(row, _)| if is_close(row) { 0.0 } else { 9.0 });
    let found = engine().pairs(base.view(), Some(array![[0.0]].view().into()), Pairs::within(1.0)).unwrap();
    assert!(found.pairs.column(1).iter().map(|&row| row as usize).eq((0..34_000).filter(|&row| is_close(row))));
}

#[test]
fn the_one_nearest_row_is_the_first_of_the_nearest_two() {
    let ((count, rows, cols), small_budget) =
        on_a_gpu_or("the nearest centre at a realistic size", ((5000, 9000, 200), 4 << 20), ((40, 530, 70), 300 << 10));
    let (mut base, mut queries) = (matrix((rows, cols), 1) + 100.0, matrix((count, cols), 2) + 100.0);
    // There are duplicates in other groups, a crowd that f16 cannot tell apart, and rows that are too long to filter.
    let (twin, crowd) = (base.row(3).to_owned(), matrix((90, cols), 3) * 1e-9 + base.row(5));
    [70, 71, 300].into_iter().for_each(|row| base.row_mut(row).assign(&twin));
    base.slice_mut(s![200..290, ..]).assign(&crowd);
    base.row_mut(400).fill(1e30);
    queries.slice_mut(s![..4, ..]).assign(&base.select(Axis(0), &[300, 250, 400, 5]));
    queries.row_mut(3).mapv_inplace(|element| element + 1e-3);
    queries.row_mut(4).fill(0.0);
    for engine in engines_of(&Arch::ALL).into_iter().chain([engine_with_tile_memory(small_budget)]) {
        for metric in [Metric::L2, Metric::Cosine] {
            let nearest = |k| engine.nearest(base.view(), Some(queries.view().into()), Nearest::new(k).metric(metric));
            let (one, two) = (nearest(1).unwrap(), nearest(2).unwrap());
            assert_eq!(one.indices.column(0), two.indices.column(0), "{metric:?}");
            assert_eq!(one.distances.column(0), two.distances.column(0), "{metric:?}");
            assert_eq!(one.indices[[0, 0]], 3);
        }
    }
}

/// Searches rows of a narrow type, and the same rows in f64. Returns the report of the narrow search.
#[track_caller]
fn assert_same_as_in_f64<T: tiled::Element + Into<f64>>(
    engine: &Engine,
    (base, queries): (&Array2<T>, &Array2<T>),
    metric: Metric,
) -> tiled::Report {
    let (wide_base, wide_queries, nearest) =
        (base.mapv(T::into), queries.mapv(T::into), Nearest::new(3).metric(metric));
    let found = engine.nearest(base.view(), Some(queries.view().into()), nearest.clone()).unwrap();
    let expected = engine.nearest(wide_base.view(), Some(wide_queries.view().into()), nearest).unwrap();
    assert_eq!((found.indices, found.distances), (expected.indices, expected.distances), "{metric:?}");
    found.report
}

#[test]
fn bytes_are_filtered_as_bytes() {
    let (count, rows, cols) = on_a_gpu_or("bytes at a realistic size", (300, 9000, 208), (9, 300, 144));
    let bytes = |rows, seed| matrix((rows, cols), seed).mapv(|element| (128.0 + 128.0 * element) as u8);
    let (mut base, mut queries) = (bytes(rows, 1), bytes(count, 2));
    for (row, value) in [(0, 0), (1, 255), (2, 1)] {
        base.row_mut(100 + row).fill(value);
        queries.row_mut(row).fill(value);
    }
    let signed = [&base, &queries].map(|matrix| matrix.mapv(u8::cast_signed));
    for (turn, engine) in engines_of(&[Arch::Sm80, Arch::Sm90a]).iter().enumerate() {
        for (number, metric) in METRICS.into_iter().enumerate() {
            let report = match (turn + number) % 2 {
                0 => assert_same_as_in_f64(engine, (&base, &queries), metric),
                _ => assert_same_as_in_f64(engine, (&signed[0], &signed[1]), metric),
            };
            assert_eq!(report.timeline.iter().any(|span| span.name.ends_with('8')), has_tensor_cores(engine));
        }
    }
    // These rows are not whole words, and then these queries are stored by columns.
    let [base, queries] = [base, queries].map(|matrix| matrix.slice(s![.., ..37]).as_standard_layout().into_owned());
    for queries in [queries.clone(), queries.t().as_standard_layout().into_owned().reversed_axes()] {
        assert_same_as_in_f64(&engines_of(&[Arch::Sm80])[0], (&base, &queries), Metric::L2);
    }
}

fn has_tensor_cores(engine: &Engine) -> bool {
    engine.device().properties().arch >= Arch::Sm80
}

#[test]
fn a_few_queries_read_the_base_directly() {
    let (rows, engine) = (on_a_gpu_or("few queries at a realistic size", 600_000, 400), &engines_of(&[Arch::Sm80])[0]);
    for (count, cols, size) in [(1, 37, 1.0), (35, 8, 1e-25), (4, 68, 1e25), (64, 164, 1.0)] {
        let narrow = |rows, seed| matrix((rows, cols), seed).mapv(|element| (element + 0.5) as f32 * size);
        let (mut base, queries) = (narrow(rows, 1), narrow(count, 2));
        // These rows point the same way as a query, but their squares leave the range of f32.
        for (row, length) in [(10, 0.0), (20, 1e-41), (30, 1e-24), (40, 1e24), (50, 2e38)] {
            base.row_mut(row).assign(&queries.row(0).mapv(|element| element / size * length));
        }
        for metric in METRICS {
            let report = assert_same_as_in_f64(engine, (&base, &queries), metric);
            assert_eq!(launched(&report, "filter_direct"), has_tensor_cores(engine));
        }
        base[[300, 2]] = f32::INFINITY;
        let error = engine.nearest(base.view(), Some(queries.view().into()), Nearest::new(2)).unwrap_err();
        assert!(error.to_string().starts_with("row 300 of the base"), "{error}");
    }
}

/// The search guesses its limit from the rows that it visits first. Here those are the nearest of all, so the guess is wrong.
#[test]
fn a_wrong_guess_at_the_limit_is_noticed() {
    let (rows, k, engine) = (3000, 200, on_one_device().open().unwrap());
    let row_at = |index: usize| kernels::neighbours::rows::shuffled(index as u32, rows as u32) as usize;
    let (mut unlucky, ordinary) = (Array2::zeros((rows, 1)), Array2::from_shape_fn((rows, 1), |(row, _)| row as f64));
    (0..rows).for_each(|index| unlucky[[row_at(index), 0]] = index as f64);
    let [twice, once] = [unlucky, ordinary].map(|base| assert_nearest(&engine, &base, &array![[0.0]], Metric::L2, k));
    assert_eq!(twice.report.tiles, 2 * once.report.tiles);
}

/// All numbers of such a row round to f16 in the same direction, so its product with itself is off by nearly the whole bound.
#[test]
fn the_bound_holds_where_all_roundings_agree() {
    let cols = on_a_gpu_or("the filter's bound on long rows", 3000, 100);
    let once = Array2::from_shape_fn((cols, cols), |(row, col)| f32::from(col <= row));
    let both_signs = ndarray::concatenate![Axis(0), once, -&once];
    for engine in engines_of(&Arch::ALL) {
        for metric in [Metric::L2, Metric::Cosine] {
            let found =
                engine.pairs(both_signs.view(), Some(once.view().into()), Pairs::within(0.0).metric(metric)).unwrap();
            assert_eq!(found.pairs, Array2::from_shape_fn((cols, 2), |(row, _)| row as i64), "{metric:?}");
        }
    }
}

#[test]
fn crowds_duplicates_and_zero_rows_stay_right() {
    let mut base = matrix((300, 20), 1) * 1e-7 + matrix((1, 20), 2);
    base.slice_mut(s![150.., ..]).mapv_inplace(|cell| -cell);
    let repeated = base.row(7).to_owned();
    base.slice_mut(s![40..140, ..]).assign(&repeated);
    base.slice_mut(s![290..293, ..]).fill(0.0);
    let (queries, engine) = (base.select(Axis(0), &[3, 7, 100, 200, 291]), engine());
    assert_nearest(&engine, &base, &queries, Metric::Dot, 5);
    let found = assert_nearest(&engine, &base, &queries, Metric::L2, 5);
    assert_eq!((found.indices.row(2), found.distances.row(2).sum()), (array![7, 40, 41, 42, 43].view(), 0.0));

    let base = base.select(Axis(0), &[200, 291, 7, 7, 292]);
    let found = engine.nearest(base.view(), None, Nearest::new(2).metric(Metric::Cosine).exclude_self(true)).unwrap();
    assert_eq!(found.indices, array![[1, 4], [0, 2], [3, 1], [2, 1], [0, 1]]);
    assert_eq!(found.distances, array![[1.0, 1.0], [1.0, 1.0], [0.0, 1.0], [0.0, 1.0], [1.0, 1.0]]);
}

#[test]
fn a_power_of_two_scales_the_distances_exactly() {
    let (base, queries, engine) = (matrix((200, 9), 1), matrix((6, 9), 2), engine());
    for (metric, degree, exponents) in
        [(Metric::L2, 1, [-900, 1000]), (Metric::Cosine, 0, [-900, 1000]), (Metric::Dot, 2, [-450, 500])]
    {
        let plain = assert_nearest(&engine, &base, &queries, metric, 4);
        for factor in exponents.into_iter().chain([-70, 70]).map(|exponent| 2f64.powi(exponent)) {
            let (base, queries) = (&base * factor, &queries * factor);
            let checked = Engine::builder().verify(true).open().unwrap();
            let found =
                checked.nearest(base.view(), Some(queries.view().into()), Nearest::new(4).metric(metric)).unwrap();
            assert_eq!(
                (found.indices, found.distances),
                (plain.indices.clone(), &plain.distances * factor.powi(degree))
            );
        }
    }
}

#[test]
fn rows_of_any_length_meet_in_one_matrix() {
    let lengths =
        |rows: usize| Array2::from_shape_fn((rows, 1), |(row, _)| 10f64.powi([0, 0, 0, 8, -8, 30, -30][row % 7]));
    let (base, queries) = (matrix((300, 2), 1) * lengths(300), matrix((14, 2), 2) * lengths(14));
    for metric in METRICS {
        let found = engine().nearest(base.view(), Some(queries.view().into()), Nearest::new(5).metric(metric)).unwrap();
        let expected = sorted(&all_distances(base.view(), queries.view(), metric), metric, 5, false);
        assert_eq!(found.indices, expected.0, "{metric:?}");
    }
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn the_result_depends_on_no_budget_layout_or_type(
        (rows, count, cols) in (length(400), length(140), 1..=70usize),
        (settings, layouts) in (settings(), [layout(), layout(), layout(), layout()]),
        (metric, k, is_self, excludes_self) in (0..3usize, 1..=9usize, any::<bool>(), any::<bool>()),
    ) {
        let (engine, metric, excludes_self) = (settings.open(), METRICS[metric], is_self && excludes_self);
        let (base, queries) = (lattice((if is_self { count } else { rows } + 2, cols), 1), lattice((count, cols), 2));
        let stored_base = layouts[0].input(&engine, base.dim(), base.mapv(|cell| cell as f32).as_slice().unwrap());
        let stored_queries = layouts[1].input(&engine, queries.dim(), queries.mapv(|cell| cell as i8).as_slice().unwrap());
        let second = || (!is_self).then(|| stored_queries.view().into());
        let all = all_distances(base.view(), if is_self { base.view() } else { queries.view() }, metric);

        let shape = (all.nrows(), k.min(base.nrows() - 1));
        let (mut indices, mut distances) = (layouts[2].output::<i64>(&engine, shape), layouts[3].output::<f64>(&engine, shape));
        let request = Request::nearest(stored_base.view(), second(), Nearest::new(shape.1).metric(metric).exclude_self(excludes_self));
        let report = match engine.run(request.output(indices.view_mut()).output(distances.view_mut())) {
            Err(error) if error.kind() == ErrorKind::Budget && !settings.is_ample() => return Ok(()),
            outcome => outcome.unwrap(),
        };
        settings.assert_kept(&engine, &report);
        let expected = sorted(&all, metric, shape.1, excludes_self);
        prop_assert!(expected.0.iter().eq(&indices.finish()) && expected.1.iter().eq(&distances.finish()));

        if metric != Metric::Dot && settings.is_ample() {
            let within = expected.1.last().copied().unwrap_or(1.0);
            let found = engine.pairs(stored_base.view(), second(), Pairs::within(within).metric(metric)).unwrap();
            prop_assert_eq!((found.pairs.into_iter().collect(), found.distances.to_vec()), close(&all, within, is_self));
        }
    }
}

#[test]
fn pairs_that_overflow_their_room_are_found_in_parts() {
    let engine = engine_with_tile_memory(96 << 10);
    // The device has room for 1,024 pairs, which is fewer than one query has in the second case.
    for (rows, count) in [(90, None), (1500, Some(2))] {
        let (base, queries) = (lattice((rows, 2), 1), lattice((count.unwrap_or(rows), 2), 1));
        let found = engine.pairs(base.view(), count.map(|_| queries.view().into()), Pairs::within(7.0)).unwrap();
        let expected = close(&all_distances(base.view(), queries.view(), Metric::L2), 7.0, count.is_none());
        assert!(expected.1.len() > 2048);
        assert_eq!((found.pairs.into_iter().collect(), found.distances.to_vec()), expected);
    }
}

fn emulator() -> Engine {
    Engine::builder().device("emulator".parse::<tiled::DeviceChoice>().unwrap()).open().unwrap()
}

#[test]
fn too_many_pairs_stop_the_search_at_its_start() {
    let (equal_rows, done) = (Array2::<f32>::ones((100_000, 8)), std::cell::Cell::new(0.0));
    let request = Request::pairs(equal_rows.view(), None, Pairs::within(0.0).max_pairs(10).distances(false));
    let mut pairs = Vec::<i64>::new();
    let error = emulator().run(request.output_vec(&mut pairs).progress(|share| {
        done.set(share);
        ControlFlow::Continue(())
    }));
    assert_eq!(error.unwrap_err().kind(), ErrorKind::Budget);
    assert!(done.get() < 0.01, "{}", done.get());
}

/// Rows this long make the emulator's jobs about 350 rows square.
#[test]
fn pairs_are_sorted_across_the_jobs_that_found_them() {
    let points = Array2::from_shape_fn((400, 4096), |(row, col)| if col == row % 50 { 1i8 } else { 0 });
    let found = emulator().pairs(points.view(), None, Pairs::within(0.5)).unwrap();
    let expected = (0..400).flat_map(|query| (query + 50..400).step_by(50).flat_map(move |row| [query, row]));
    assert!(found.report.tiles >= 3 && found.pairs.into_iter().eq(expected));
}

#[test]
fn a_row_that_is_too_long_for_the_host_is_an_error() {
    let (sandbox, start) = (Sandbox::new(), npy(1, &header("|u1", "False", "(2, 1000000000)"), &[]));
    std::fs::write(sandbox.path("wide.npy"), &start).unwrap();
    let file = std::fs::File::options().write(true).open(sandbox.path("wide.npy")).unwrap();
    file.set_len(start.len() as u64 + 2_000_000_000).unwrap();
    for line in ["nearest -k 1 --dry-run", "pairs --within 1 --dry-run", "nearest -k 1 --metric dot"] {
        let mut command = assert_cmd::Command::new("sh");
        let script = format!("ulimit -v 3500000; exec \"$0\" {line} wide.npy -o found.npy --device emulator");
        command.current_dir(sandbox.path("")).args(["-c", &script, env!("CARGO_BIN_EXE_tiled")]);
        sandbox.refuses_command(&mut command, &[]);
    }
}

#[test]
fn queries_take_the_means_and_scales_of_the_base() {
    let units = array![1.0, 1e3, 1e-3, 50.0];
    let (mut base, mut queries) = (matrix((700, 4), 1) * &units + 7.0, matrix((9, 4), 2) * &units * 0.3 + 7.001);
    // This row holds the means, so leaving out its element changes no mean.
    let mean = base.slice(s![1.., ..]).mean_axis(Axis(0)).unwrap();
    base.row_mut(0).assign(&mean);
    queries[[3, 1]] = mean[1];
    let deviation = base.std_axis(Axis(0), 0.0);
    let all =
        all_distances(((&base - &mean) / &deviation).view(), ((&queries - &mean) / &deviation).view(), Metric::L2);
    let filled = all_distances(base.view(), queries.view(), Metric::L2);

    let mut holed = (base.clone(), queries.clone());
    (holed.0[[0, 2]], holed.1[[3, 1]]) = (f64::NAN, f64::NAN);
    let holed = [holed.0.view(), holed.1.view()];
    let [marked_base, marked_queries] = holed.map(|matrix| move || Input::from(matrix).missing(f64::NAN));
    let checking = || Engine::builder().verify(true);
    for engine in
        [checking().overrides(tile_memory(96 << 10)), checking().device(devices(3))].map(|it| it.open().unwrap())
    {
        let standardized = || Input::from(base.view()).standardize();
        let found = engine.nearest(standardized(), Some(marked_queries()), Nearest::new(3)).unwrap();
        let (indices, distances) = sorted(&all, Metric::L2, 3, false);
        assert!(found.indices == indices && (found.distances - distances).iter().all(|error| error.abs() < 1e-9));

        let found = engine.pairs(standardized(), Some(queries.view().into()), Pairs::within(0.7)).unwrap();
        assert!(found.pairs.nrows() > 9 && found.pairs.into_iter().eq(close(&all, 0.7, false).0));

        let found = engine.nearest(marked_base(), Some(marked_queries()), Nearest::new(3)).unwrap();
        assert_eq!(found.indices, sorted(&filled, Metric::L2, 3, false).0);
    }
}

#[test]
fn a_matrix_with_a_scale_for_each_row_is_searched_for_itself() {
    let (points, divisors) = (lattice((1100, 3), 1), lattice((1100, 1), 2).mapv(f64::exp2));
    let (stored, scaled) = (points.mapv(|element| element as i8), &points / &divisors);
    let input = Input::from(stored.view()).divide(divisors.view());
    let found = engine_with_tile_memory(200 << 10).pairs(input, None, Pairs::within(0.2)).unwrap();
    let expected = close(&all_distances(scaled.view(), scaled.view(), Metric::L2), 0.2, true);
    assert_eq!((found.pairs.into_iter().collect(), found.distances.to_vec()), expected);
}

#[test]
fn the_command_standardizes_and_skips_a_large_marker() {
    let sandbox = Sandbox::new();
    save(&sandbox.path("base.npy"), &[3, 2], &[0i64, 0, 2, 1000, i64::MIN, 500]);
    save(&sandbox.path("q.npy"), &[2], &[2i64, 700]);
    sandbox.run(&format!("nearest base.npy q.npy -k 3 --standardize --missing={} -o i.npy --verify", i64::MIN));
    assert_eq!(load::<i64>(&sandbox.path("i.npy")).1, [1, 2, 0]);
    sandbox.refuses("nearest a.npy --divide 0 -k 1 -o new.npy --device emulator", &["row 0", "inf, after its steps"]);
}

#[test]
fn three_devices_give_the_bits_of_one() {
    let (one, three) = (on_one_device().open().unwrap(), Engine::builder().device(devices(3)).open().unwrap());
    let (mut many, few) = (lattice((200, 5), 1), lattice((9, 5), 2));
    for (base, queries) in [(&many, Some(&few)), (&few, Some(&many)), (&many, None)] {
        let second = || queries.map(|queries| queries.view().into());
        for metric in METRICS {
            let nearest = Nearest::new(6).metric(metric).exclude_self(queries.is_none());
            let [alone, shared] =
                [&one, &three].map(|engine| engine.nearest(base.view(), second(), nearest.clone()).unwrap());
            assert!(alone.indices == shared.indices && alone.distances == shared.distances);
            assert_eq!(shared.report.devices.len(), 3);
        }
        let [alone, shared] =
            [&one, &three].map(|engine| engine.pairs(base.view(), second(), Pairs::within(4.0)).unwrap());
        assert!(alone.pairs.nrows() > 50 && alone.pairs == shared.pairs && alone.distances == shared.distances);
        assert_eq!(shared.report.devices.len(), 3);
    }
    (many[[100, 0]], many[[190, 0]]) = (f64::NAN, f64::NAN);
    assert!(
        three
            .nearest(many.view(), Some(few.view().into()), Nearest::new(1))
            .unwrap_err()
            .to_string()
            .starts_with("row 100 ")
    );
}

#[test]
fn pairs_of_one_matrix_take_a_triangle_of_the_work() {
    let (points, engine) =
        (Array2::<f32>::zeros((20_000, 64)), on_one_device().device_memory(2 << 20).dry_run(true).open().unwrap());
    let tiles = |queries| engine.run(Request::pairs(points.view(), queries, Pairs::within(0.1))).unwrap().tiles as f64;
    let share = tiles(None) / tiles(Some(points.view().into()));
    assert!((0.5..0.6).contains(&share), "{share}");
}

#[test]
fn a_cached_base_is_uploaded_once() {
    let (base, queries, engine) = (matrix((400, 8), 1), matrix((3, 8), 2), engine());
    let held = engine.cache(base.view(), None).unwrap();
    let search = || engine.nearest(held.view(), Some(queries.view().into()), Nearest::new(2)).unwrap();
    let (first, second) = (search(), search());
    assert_eq!(first.report.bytes_uploaded - second.report.bytes_uploaded, base.len() * 8);
    assert_eq!(second.indices, assert_nearest(&engine, &base, &queries, Metric::L2, 2).indices);
}

#[test]
fn a_base_that_is_searched_for_itself_is_uploaded_once() {
    let points = matrix((1100, 30), 1);
    let found = on_one_device().open().unwrap().pairs(points.view(), None, Pairs::within(2.7)).unwrap();
    let expected = close(&all_distances(points.view(), points.view(), Metric::L2), 2.7, true).0;
    assert!(!expected.is_empty() && found.pairs.iter().eq(&expected));
    assert!(found.report.bytes_uploaded < points.len() * 8 * 3 / 2, "{:?}", found.report);
}

#[test]
fn a_row_that_is_not_finite_is_named() {
    let engine = engine_with_tile_memory(128 << 10);
    for (bad, metric) in [f64::NAN, f64::INFINITY, f64::NEG_INFINITY].into_iter().zip(METRICS) {
        let (clean, mut spoilt) = (matrix((5, 3), 1), matrix((1200, 3), 2));
        (spoilt[[1100, 2]], spoilt[[1150, 0]]) = (bad, bad);
        let nearest = || Nearest::new(2).metric(metric);
        let of_base = engine.nearest(spoilt.view(), Some(clean.view().into()), nearest()).unwrap_err();
        let of_queries = engine.nearest(clean.view(), Some(spoilt.view().into()), nearest()).unwrap_err();
        let of_pairs = engine.pairs(spoilt.view(), Some(clean.view().into()), Pairs::within(0.1)).unwrap_err();
        for (error, name) in [(of_base, "the base"), (of_queries, "the queries"), (of_pairs, "the base")] {
            assert_eq!(
                error.to_string(),
                format!("row 1100 of {name} (1200 x 3) has no distance: it holds {bad} in column 2")
            );
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn row_numbers_go_past_32_bits() {
    let (mut base, far) = (Array2::<i8>::zeros(((1 << 31) + 1000, 1)), (1 << 31) + 5);
    // Every device's part needs rows that beat the zeros, or all of those would tie and be re-ranked one by one.
    base.slice_mut(ndarray::s![..;1 << 14, ..]).fill(90);
    (base[[0, 0]], base[[1, 0]], base[[far, 0]]) = (98, 99, 100);
    let found = engine().nearest(base.view(), Some(array![[100i8]].view().into()), Nearest::new(2)).unwrap();
    assert_eq!(found.indices, array![[far as i64, 1]]);
}

#[test]
fn outputs_must_suit_the_results_and_progress_can_cancel() {
    let (points, engine) = (matrix((5, 2), 1), engine());
    let nearest = || Request::nearest(points.view(), None, Nearest::new(2).distances(false));
    let refusal = |request| engine.run(request).unwrap_err().to_string();
    assert!(refusal(nearest().output(Array2::<i32>::zeros((5, 2)).view_mut())).contains("row numbers are i64"));
    let refusal = |request| engine.run(request).unwrap_err().to_string();
    assert!(refusal(nearest().output(Array2::<i64>::zeros((4, 2)).view_mut())).contains("the result is 5 x 2"));
    let pairs = Request::pairs(points.view(), None, Pairs::within(1.0).distances(false));
    let error = engine.run(pairs.output(Array2::<i64>::zeros((9, 2)).view_mut())).unwrap_err();
    assert!(error.to_string().contains("not known beforehand"));
    let error =
        engine.run(nearest().output_vec(&mut Vec::<i64>::new()).progress(|_| ControlFlow::Break(()))).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Cancelled);
}

#[test]
fn the_commands_write_what_they_find() {
    let sandbox = Sandbox::new();
    let frames = Array3::from_shape_fn((4, 2, 2), |(frame, _, _)| [0u8, 10, 1, 10][frame]);
    save(&sandbox.path("frames.npy"), frames.shape(), frames.as_slice().unwrap());
    save(&sandbox.path("q.npy"), &[4], &[9i32; 4]);

    let report = sandbox.json("nearest frames.npy -k 1 --exclude-self -o i.npy --distances d.npy --verify");
    assert_eq!((&report["shape"], &report["verification"]["entries"].is_u64()), (&serde_json::json!([4, 1]), &true));
    assert_eq!(
        (load::<i64>(&sandbox.path("i.npy")).1, load::<f32>(&sandbox.path("d.npy")).1),
        (vec![2, 3, 0, 1], vec![2.0, 0.0, 2.0, 0.0])
    );
    sandbox.run("nearest frames.npy q.npy -k 2 --metric dot -o i.npy --distances d.npy");
    assert_eq!(
        (load::<i64>(&sandbox.path("i.npy")).1, load::<f64>(&sandbox.path("d.npy")).1),
        (vec![1, 3], vec![360.0; 2])
    );

    let text = sandbox.run("pairs frames.npy --within 2 -o p.npy --distances d.npy --max-pairs 2 --verify");
    assert!(text.starts_with("p.npy: 2 x 2, i64") && text.contains("d.npy: a vector of 2, f32"), "{text}");
    assert_eq!(
        (load::<i64>(&sandbox.path("p.npy")).1, load::<f32>(&sandbox.path("d.npy")).1),
        (vec![0, 2, 1, 3], vec![2.0, 0.0])
    );
    assert_eq!(sandbox.json("pairs frames.npy q.npy --within 1 -o p.npy")["shape"], serde_json::json!([0, 2]));
    assert!(load::<i64>(&sandbox.path("p.npy")).0.contains("(0, 2)"));

    sandbox.refuses(
        "pairs frames.npy --within 2 -o new.npy --max-pairs 1 --device emulator",
        &["stopped early", "more than 1 pairs", "--max-pairs"],
    );
    sandbox.refuses("pairs frames.npy --within -1 -o new.npy", &["0 or more"]);
    sandbox.refuses("nearest frames.npy q.npy -k 1 --exclude-self -o new.npy", &["excluded", "leave out the queries"]);
    sandbox.refuses("nearest frames.npy -k 4 --exclude-self -o new.npy", &["only 3 other rows"]);
    sandbox.refuses("nearest frames.npy -k 0 -o new.npy", &["1 or more"]);
    sandbox.refuses("nearest frames.npy a.npy -k 1 -o new.npy", &["a.npy (2 x 3)", "3 columns against 4"]);
    let before = sandbox.names();
    assert_eq!(
        sandbox.json("pairs frames.npy --within 2 -o new.npy --dry-run")["tiles"].as_u64().map(|tiles| tiles > 0),
        Some(true)
    );
    assert_eq!(sandbox.names(), before);
}
