//! The product kernels against cuBLAS's, with all three matrices in device memory. The two take turns, so that both meet
//! the same heat and power limit.

use crate::measure::{Rates, compare};
use crate::square::{Factors, Real, typical_error};
use crate::{Outcome, cublas::Cublas};
use half::{bf16, f16};
use tiled::internals::device_address;
use tiled::{DType, Engine, Precision, ResidentMatrix};

const N: usize = 16_384;

pub fn against_cublas(engine: &Engine) -> Outcome {
    kernel::<f64, f64>(engine, "f64", Precision::Full, typical_error(DType::F64))?;
    kernel::<f32, f32>(engine, "f32", Precision::Full, typical_error(DType::F32))?;
    kernel::<f32, f32>(engine, "tf32", Precision::Tf32, 1e-3)?;
    kernel::<bf16, f32>(engine, "bf16", Precision::Full, 3e-5)?;
    kernel::<f16, f32>(engine, "f16", Precision::Full, 3e-5)
}

fn kernel<T: Real, Sum: Real>(engine: &Engine, name: &str, precision: Precision, error: f64) -> Outcome {
    let (factors, mut result) = (Factors::<T>::normal(engine, N)?, engine.pinned::<Sum>(N, N)?);
    let [a, b, theirs, ours] =
        [factors.a.view(), factors.b.view(), result.view(), result.view()].map(|it| engine.resident(it));
    let (a, b, theirs, mut ours) = (a?, b?, theirs?, ours?);
    let (tracing, cublas) = (Engine::builder().precision(precision).trace(true).open()?, Cublas::new()?);

    let mut seconds = [vec![], vec![], vec![]];
    for _ in 0..if size_of::<T>() == 2 || precision != Precision::Full { 22 } else { 6 } {
        let report = tracing.matmul(a.view(), b.view(), ours.view_mut())?;
        let products = report.timeline.iter().filter(|span| span.name.contains("warp"));
        seconds[0].push(products.map(|span| span.seconds.end - span.seconds.start).sum());
        seconds[1].push(report.seconds);
        seconds[2].push(cublas_product(&cublas, [&a, &b, &theirs], precision)?);
    }
    let check = factors.check([false; 2]);
    for found in [ours, theirs] {
        engine.copy(found.view(), result.view_mut())?;
        check.rows(result.as_mut_slice(), error)?;
    }
    let [kernel, call, peer] = seconds.map(|seconds| Rates::from_seconds(factors.teraflops(), seconds));
    compare(&format!("kernel, n = {N}, {name}"), &kernel, "cuBLAS", &peer, "TFLOP/s");
    compare("  the whole call, with allocating and packing", &call, "cuBLAS", &peer, "TFLOP/s");
    Ok(())
}

/// The seconds for `c = a · b`.
pub fn cublas_product(cublas: &Cublas, matrices: [&ResidentMatrix; 3], precision: Precision) -> Outcome<f64> {
    let [a, b, c] = matrices.map(ResidentMatrix::view);
    let ((m, k), n) = (a.shape(), b.shape().1);
    assert!(b.shape().0 == k && c.shape() == (m, n) && a.dtype() == b.dtype());
    let addresses = [a, b, c].map(|view| device_address(view).expect("it is resident"));
    // SAFETY: the matrices have these shapes and types, and nothing else runs meanwhile.
    unsafe { cublas.product(addresses, [m, k, n], [a.dtype(), c.dtype()], precision) }
}
