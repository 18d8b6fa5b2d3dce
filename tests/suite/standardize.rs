//! Standardising, against the same arithmetic on the CPU.

use crate::cases::engine_with_tile_memory;
use crate::fixtures::{Sandbox, load, noise, save};
use ndarray::{Array2, Axis};
use tiled::{Engine, Input, Request};

fn result(engine: &Engine, request: Request) -> Array2<f64> {
    let mut output = Array2::zeros(request.results().unwrap()[0].matrix_shape());
    engine.run(request.output(output.view_mut())).unwrap();
    output
}

#[track_caller]
fn assert_near(found: Array2<f64>, expected: Array2<f64>) {
    assert_eq!(found.dim(), expected.dim());
    assert!((&found - &expected).iter().all(|error| error.abs() < 1e-11), "{found}\n{expected}");
}

#[test]
fn every_operation_sees_the_same_columns_however_large_their_means() {
    // Multiples of 1/64, which a mean of 2⁴⁰ does not round.
    let mut spread = Array2::from_shape_vec((75, 6), noise(450, 1)).unwrap().mapv(|cell| (cell * 64.0).round() / 64.0);
    let mut expected = (&spread - spread.mean_axis(Axis(0)).unwrap()) / spread.std_axis(Axis(0), 0.0);
    spread.column_mut(2).fill(0.1);
    expected.column_mut(2).fill(0.0);
    let (cells, engine) = (spread + 2f64.powi(40), engine_with_tile_memory(32 << 10));
    let (a, b) = (|| Input::from(cells.view()).standardize(), expected.slice(ndarray::s![..6, ..4]));

    assert_near(result(&engine, Request::copy(a()).boxed()), expected.clone());
    assert_near(result(&engine, Request::transpose(a()).boxed()), expected.t().to_owned());
    assert_near(result(&engine, Request::matmul(a(), b).boxed()), expected.dot(&b));
    assert_near(result(&engine, Request::matmul(a().t(), a()).boxed()), expected.t().dot(&expected));
    assert_near(result(&engine, Request::gram(a()).center(true).boxed()), expected.t().dot(&expected));
    assert_near(result(&engine, Request::gram(a()).outer(true).boxed()), expected.dot(&expected.t()));
}

#[test]
fn the_command_standardises_the_part_that_it_was_given() {
    let sandbox = Sandbox::new();
    save(&sandbox.path("x.npy"), &[3, 2], &[1i8, 7, 3, 7, 100, 0]);
    let report = sandbox.json("copy x.npy --rows :2 --standardize --verify -o z.npy");
    assert_eq!(load::<f32>(&sandbox.path("z.npy")).1, [-1.0, 0.0, 1.0, 0.0]);
    assert!(report.get("notices").is_none(), "{report}");

    save(&sandbox.path("v.npy"), &[2], &[1.0f64, 5.0]);
    sandbox.run("gram v.npy --standardize --verify -o g.npy");
    assert_eq!(load::<f64>(&sandbox.path("g.npy")).1, [2.0]);
}

/// The Gram matrix of the standardised columns in f32, and the number of times that the matrix was read.
fn gram_and_passes(elements: &Array2<f32>) -> (Array2<f32>, usize) {
    let (engine, mut gram) = (Engine::builder().verify(true).open().unwrap(), Array2::zeros([elements.ncols(); 2]));
    let report = engine.gram(Input::from(elements.view()).standardize(), gram.view_mut()).unwrap();
    assert_eq!(gram, gram.t());
    (gram, (report.bytes_uploaded + report.bytes_from_cache) / (elements.len() * size_of::<f32>()))
}

#[test]
fn the_standardised_gram_matrix_of_a_tall_matrix_takes_one_pass_if_its_squares_are_in_range() {
    const ROWS: usize = 3000;
    let mut unit = Array2::from_shape_vec((ROWS, 4), noise(4 * ROWS, 2)).unwrap().mapv(|element| element as f32);
    let related = &unit.column(1) + &unit.column(0);
    unit.column_mut(0).assign(&related);
    let check = |elements: Array2<f32>, constant: Option<usize>, takes_one_pass: bool| {
        let wide = elements.mapv(f64::from);
        let mut columns = (&wide - wide.mean_axis(Axis(0)).unwrap()) / wide.std_axis(Axis(0), 0.0);
        constant.into_iter().for_each(|col| columns.column_mut(col).fill(0.0));
        let (gram, passes) = gram_and_passes(&elements);
        let errors = (gram.mapv(f64::from) - columns.t().dot(&columns)) / ROWS as f64;
        assert!(errors.iter().all(|error| error.abs() < 1e-5), "{errors}");
        assert_eq!(passes == 1, takes_one_pass, "{passes} passes");
    };
    let with_last_column = |change: &dyn Fn(usize, f32) -> f32| {
        Array2::from_shape_fn(
            unit.dim(),
            |(row, col)| if col == 3 { change(row, unit[(row, col)]) } else { unit[(row, col)] },
        )
    };
    check(with_last_column(&|_, element| 1e4 + element), None, true);
    check(with_last_column(&|_, element| 1e9 * element), None, true);
    check(with_last_column(&|row, _| if row % 2 == 0 { 5.0 } else { 5f32.next_up() }), Some(3), true);
    check(with_last_column(&|_, _| 0.0), Some(3), false);
    check(with_last_column(&|_, element| 1e-30 * element), None, false);
    check(with_last_column(&|row, element| if row == ROWS - 1 { 3e38 } else { element }), None, false);
}
