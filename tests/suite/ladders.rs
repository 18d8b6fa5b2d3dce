//! Every instance of every rung, launched directly on mapped pinned memory, on ragged shapes.

use crate::cases::engine;
use crate::fixtures::noise;
use kernels::{copy, product, reduction, transpose};
use simt::launch::{Kernel, Parameter};
use tiled::Engine;
use tiled::internals::{Command, Stream, pinned_address};

const SHAPES: [(usize, usize); 5] = [(1, 1), (1, 300), (300, 1), (64, 128), (131, 197)];

/// A pinned matrix of any width. Its rows are aligned to 16 bytes, and have a gap after them.
struct Matrix {
    bytes: tiled::PinnedMatrix<u8>,
    shape: (usize, usize),
    width: usize,
}

impl Matrix {
    fn new(engine: &Engine, shape: (usize, usize), width: usize, cell: impl Fn(usize, usize) -> Vec<u8>) -> Self {
        let pitch = (shape.1 * width + 1).next_multiple_of(16);
        let mut bytes = engine.pinned(shape.0, pitch).unwrap();
        bytes.as_mut_slice().fill(0xff);
        for (row, col) in (0..shape.0).flat_map(|row| (0..shape.1).map(move |col| (row, col))) {
            bytes.as_mut_slice()[row * pitch + col * width..][..width].copy_from_slice(&cell(row, col)[..width]);
        }
        Self { bytes, shape, width }
    }

    fn of_floats(engine: &Engine, shape: (usize, usize), width: usize, cell: impl Fn(usize, usize) -> f64) -> Self {
        let bytes =
            |value: f64| if width == 4 { (value as f32).to_le_bytes().into() } else { value.to_le_bytes().into() };
        Self::new(engine, shape, width, |row, col| bytes(cell(row, col)))
    }

    fn words(&self) -> [u64; 4] {
        let (address, pitch) = (pinned_address(self.bytes.view()).unwrap().mapped(), self.bytes.view().shape().1);
        [address, self.shape.0, self.shape.1, pitch / self.width].map(|word| word as u64)
    }
}

/// The instances that this device can run, each with its width.
fn runnable(engine: &Engine, rungs: &[&'static [Kernel]]) -> Vec<(&'static Kernel, usize)> {
    let device = engine.device().properties();
    let kernels = rungs.iter().copied().flatten();
    let kernels =
        kernels.filter(|kernel| kernel.arch <= device.arch && kernel.shared_bytes <= device.shared_bytes_per_block);
    kernels
        .map(|kernel| match kernel.parameters[0] {
            Parameter::Matrix { element_bytes, .. } => (kernel, element_bytes),
            Parameter::Number => panic!("a rung starts with its input"),
        })
        .collect()
}

/// The grid covers the output, unless that is the one cell of a reduction.
fn launch(engine: &Engine, kernel: &'static Kernel, inputs: &[&Matrix], output: &mut Matrix, numbers: &[u64]) {
    let matrices = inputs.iter().flat_map(|input| input.words()).chain(output.words());
    let covered = if output.shape == (1, 1) && inputs.len() == 1 { inputs[0].shape } else { output.shape };
    let (grid, words) = ([kernel.blocks_to_cover(covered), 1], matrices.chain(numbers.iter().copied()).collect());
    let mut streams = engine.device().streams().unwrap();
    // SAFETY: the matrices are as the kernel asks, and stay borrowed until the streams are dropped.
    unsafe { streams.submit(Command::Launch { kernel, grid, words }, [0; 3]) }.unwrap();
    while streams.retire(Stream::Compute).unwrap().is_none() {}
}

fn check_movers(rungs: &[&'static [Kernel]], turns: bool) {
    let engine = engine();
    let cell =
        |row: usize, col: usize| fastrand::Rng::with_seed((row << 20 | col) as u64).u64(..).to_le_bytes().to_vec();
    for ((kernel, width), (rows, cols)) in
        runnable(&engine, rungs).into_iter().flat_map(|kernel| SHAPES.map(|shape| (kernel, shape)))
    {
        let shape = if turns { (cols, rows) } else { (rows, cols) };
        let expected = Matrix::new(&engine, shape, width, |i, j| if turns { cell(j, i) } else { cell(i, j) });
        let mut output = Matrix::new(&engine, shape, width, |_, _| vec![0; 8]);
        launch(&engine, kernel, &[&Matrix::new(&engine, (rows, cols), width, cell)], &mut output, &[]);
        assert!(output.bytes.as_slice() == expected.bytes.as_slice(), "{} on {rows} x {cols}", kernel.name);
    }
}

#[test]
fn copies() {
    check_movers(&[&copy::strided::COPY_STRIDED, &copy::coalesced::COPY_COALESCED], false);
}

#[test]
fn transposes() {
    use transpose::*;
    check_movers(&[&naive::TRANSPOSE_NAIVE, &shared_tile::TRANSPOSE_SHARED_TILE, &padded::TRANSPOSE_PADDED], true);
}

#[test]
fn products() {
    use product::*;
    let rungs: [&[Kernel]; 5] = [
        &naive::PRODUCT_NAIVE,
        &shared_tiles::PRODUCT_SHARED_TILES,
        &register_tiles::PRODUCT_REGISTER_TILES,
        &pipelined::PRODUCT_PIPELINED,
        &tensor_cores::PRODUCT_TENSOR_CORES,
    ];
    // Small integers, so that the product is exact in any order.
    let (engine, numbers) = (engine(), noise(200 * 600, 1));
    let (a, b) = (
        |k: usize, i: usize| (9.0 * numbers[k * 600 + i]).round(),
        |k: usize, j: usize| (9.0 * numbers[k * 600 + 300 + j]).round(),
    );

    for (kernel, width) in runnable(&engine, &rungs) {
        let matrix = |shape, cell: &dyn Fn(usize, usize) -> f64| Matrix::of_floats(&engine, shape, width, cell);
        for (((m, n), depth), accumulate) in SHAPES.into_iter().zip([1, 200, 7, 64, 133]).zip([0, 1, 0, 1, 1]) {
            let expected =
                matrix((m, n), &|i, j| (0..depth).fold(5.0 * accumulate as f64, |sum, k| sum + a(k, i) * b(k, j)));
            let mut c = matrix((m, n), &|_, _| 5.0);
            launch(&engine, kernel, &[&matrix((depth, m), &a), &matrix((depth, n), &b)], &mut c, &[accumulate]);
            assert!(c.bytes.as_slice() == expected.bytes.as_slice(), "{} on {m} x {depth} x {n}", kernel.name);
        }
    }
}

#[test]
fn reductions() {
    use reduction::*;
    let rungs: [&[Kernel]; 3] =
        [&global_atomics::SUM_GLOBAL_ATOMICS, &shared_tree::SUM_SHARED_TREE, &warp_shuffles::SUM_WARP_SHUFFLES];
    // Positive integers, so that the sum is exact in any order, and no cell can be missed or counted twice.
    let (engine, cell) = (engine(), |row: usize, col: usize| (1 + (row * 31 + col * 17) % 101) as f64);
    for (kernel, width) in runnable(&engine, &rungs) {
        for (rows, cols) in SHAPES {
            let number = |value: f64| Matrix::of_floats(&engine, (1, 1), width, |_, _| value);
            let (mut total, sum) = (number(5.0), (0..rows * cols).map(|i| cell(i / cols, i % cols)).sum::<f64>());
            launch(&engine, kernel, &[&Matrix::of_floats(&engine, (rows, cols), width, cell)], &mut total, &[]);
            assert_eq!(
                total.bytes.as_slice(),
                number(5.0 + sum).bytes.as_slice(),
                "{} on {rows} x {cols}",
                kernel.name
            );
        }
    }
}
