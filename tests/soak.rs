//! A thousand random jobs, in a process of their own so that its memory can be watched. A GPU gets larger ones.

use ndarray::{Array2, Axis};
use procfs::process::Process;
use tiled::{Engine, Operator, Per, Route, Statistic};

/// Small integers make every result exact.
#[test]
fn many_random_jobs_on_one_engine_are_right_and_leave_memory_flat() {
    let engines = [Route::Auto, Route::ZeroCopy]
        .map(|route| Engine::builder().route(route).device_memory(4 << 20).open().unwrap());
    let longest = if engines[0].is_emulated() { 60 } else { 600 };
    let held = || {
        let device = engines[0].device();
        let host = Process::myself().unwrap().status().unwrap().vmrss.unwrap() as usize * 1024;
        [host, device.properties().memory_bytes - device.free_bytes().unwrap()]
    };
    let mut when_warm = [0; 2];
    let mut random = fastrand::Rng::with_seed(6);
    for job in 0..1000 {
        if job == 300 {
            when_warm = held();
        }
        let ([m, k, n], engine) = ([(); 3].map(|()| random.usize(1..longest)), &engines[job % 2]);
        let [a, b] = [(m, k), (k, n)].map(|shape| Array2::from_shape_simple_fn(shape, || f32::from(random.i8(-9..9))));
        let expected = match job % 5 {
            0 => a.t().to_owned(),
            1 => a.dot(&b),
            2 => a.t().dot(&a),
            3 => a.sum_axis(Axis(0)).insert_axis(Axis(0)),
            _ => &a * &b.column(0),
        };
        let mut found = Array2::from_elem(expected.dim(), f32::NAN);
        let report = match job % 5 {
            0 => engine.transpose(a.view(), found.view_mut()),
            1 => engine.matmul(a.view(), b.view(), found.view_mut()),
            2 => engine.gram(a.view(), found.view_mut()),
            3 => engine.reduce(a.view(), Per::Column, [(Statistic::Sum, found.view_mut().into())]),
            _ => engine.map(Operator::Mul, a.view(), b.column(0).insert_axis(Axis(0)), found.view_mut()),
        };
        assert!(report.is_ok() && found == expected, "job {job}: {report:?}");
    }
    // Each engine may keep one job's memory, and the allocator a few results.
    assert!(held().iter().zip(when_warm).all(|(now, then)| *now <= then + (16 << 20)), "{when_warm:?}, {:?}", held());
}
