//! The largest eigenvalue of a matrix that stays on the device. Only one number crosses PCIe in each round.
//!
//! `cargo run --example power_iteration`

use ndarray::Array2;
use tiled::{Engine, Operator, Per, Statistic, View, ViewMut};

const N: usize = 300;

fn main() -> tiled::Result<()> {
    let engine = Engine::builder().open()?;
    let a = engine.resident(Array2::from_shape_fn((N, N), |(i, j)| (i.min(j) + 1) as f64).view())?;
    let mut x = engine.resident(View::new(&[1.0; N], N, 1)?)?;
    let (mut y, mut norm) = (engine.resident(x.view())?, [0.0]);

    for _ in 0..20 {
        engine.matmul(a.view(), x.view(), y.view_mut())?;
        engine.reduce(y.view(), Per::Matrix, [(Statistic::Norm, ViewMut::new(&mut norm, 1, 1)?)])?;
        engine.map(Operator::Div, y.view(), View::new(&norm, 1, 1)?, x.view_mut())?;
    }

    let known = 0.25 / (std::f64::consts::PI / (4 * N + 2) as f64).sin().powi(2);
    println!("The largest eigenvalue is {:.6}, and the formula for this matrix gives {known:.6}.", norm[0]);
    assert!((norm[0] / known - 1.0).abs() < 1e-10);
    Ok(())
}
