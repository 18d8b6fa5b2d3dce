use crate::cases::{engine, layout, length, seeded, settings};
use approx::assert_abs_diff_eq;
use proptest::prelude::*;
use tiled::{DeviceChoice, Engine, ViewMut};

fn random(engine: &Engine, seed: u64, (rows, cols): (usize, usize)) -> Vec<f64> {
    let mut cells = vec![f64::NAN; rows * cols];
    engine.random(seed, ViewMut::new(&mut cells, rows, cols).unwrap()).unwrap();
    cells
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn any_layout_budget_and_device_gives_the_same_bits(
        shape in (length(300), length(300)), layout in layout(), settings in settings(), seed in any::<u64>(),
    ) {
        let emulator = Engine::builder().device(DeviceChoice::Emulator).open().unwrap();
        let expected: Vec<f32> = random(&emulator, seed, shape).into_iter().map(|cell| cell as f32).collect();
        let engine = settings.open();
        let mut output = layout.output::<f32>(&engine, shape);

        let report = engine.random(seed, output.view_mut()).unwrap();

        assert!(output.finish() == expected);
        settings.assert_kept(&engine, &report);
    }
}

#[test]
fn the_numbers_are_standard_normal_and_independent() {
    let (cells, other_seed) = (random(&engine(), 0, (1000, 1000)), random(&engine(), 1, (1000, 1000)));
    let mean = |term: &dyn Fn(usize) -> f64| (0..999_000).map(term).sum::<f64>() / 999_000.0;
    // Each tolerance is five standard errors.
    for (power, moment, variance) in [(1, 0.0, 1.0), (2, 1.0, 2.0), (3, 0.0, 15.0), (4, 3.0, 96.0f64)] {
        assert_abs_diff_eq!(mean(&|i| cells[i].powi(power)), moment, epsilon = 5e-3 * variance.sqrt());
    }
    assert_abs_diff_eq!(mean(&|i| f64::from(cells[i].abs() < 1.0)), 0.682_689, epsilon = 2.4e-3);
    for neighbour in [&cells[1..], &cells[1000..], &other_seed[..]] {
        assert_abs_diff_eq!(mean(&|i| cells[i] * neighbour[i]), 0.0, epsilon = 5e-3);
    }
}
