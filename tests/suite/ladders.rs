//! Every instance of every rung, launched directly on mapped pinned memory, on ragged shapes.

use crate::cases::{engine, on_a_gpu_or};
use crate::fixtures::noise;
use kernels::patterns::gemm;
use kernels::patterns::{copy, reduction, transpose, zero_copy};
use simt::launch::{Kernel, Parameter};
use tiled::Engine;
use tiled::internals::{Command, StreamRole, pinned_address};

const SHAPES: [(usize, usize); 6] = [(1, 1), (1, 300), (300, 1), (64, 128), (131, 197), (144, 528)];

/// The bytes before the first row, and what the pitch is a multiple of, beside the width of an element.
#[derive(Clone, Copy, Debug)]
struct Layout(usize, usize);

const ALIGNED: Layout = Layout(0, 16);
const LAYOUTS: [Layout; 3] = [ALIGNED, Layout(8, 16), Layout(0, 1)];

/// A pinned matrix of any width, with a gap after each row.
struct Matrix {
    bytes: tiled::PinnedMatrix<u8>,
    shape: (usize, usize),
    width: usize,
    offset: usize,
    pitch: usize,
}

impl Matrix {
    fn new(
        engine: &Engine,
        shape: (usize, usize),
        (width, Layout(offset, alignment)): (usize, Layout),
        cell: impl Fn(usize, usize) -> u64,
    ) -> Self {
        let pitch = (shape.1 * width + 1).next_multiple_of(alignment.max(width));
        let mut bytes = engine.pinned(1, offset + shape.0 * pitch).unwrap();
        let cells = bytes.as_mut_slice();
        cells.fill(0xff);
        for (row, col) in (0..shape.0).flat_map(|row| (0..shape.1).map(move |col| (row, col))) {
            cells[offset + row * pitch + col * width..][..width]
                .copy_from_slice(&cell(row, col).to_le_bytes()[..width]);
        }
        Self { bytes, shape, width, offset, pitch }
    }

    fn of_floats(
        engine: &Engine,
        shape: (usize, usize),
        form: (usize, Layout),
        cell: impl Fn(usize, usize) -> f64,
    ) -> Self {
        let bits = |value: f64| if form.0 == 4 { (value as f32).to_bits().into() } else { value.to_bits() };
        Self::new(engine, shape, form, |row, col| bits(cell(row, col)))
    }

    fn equals(&self, other: &Self) -> bool {
        self.bytes.as_slice() == other.bytes.as_slice()
    }

    fn words(&self) -> [u64; 4] {
        let address = pinned_address(self.bytes.view()).unwrap().mapped().unwrap() + self.offset;
        [address, self.shape.0, self.shape.1, self.pitch / self.width].map(|word| word as u64)
    }
}

/// The instances that this device can run, each with its width.
fn runnable(engine: &Engine, rungs: &[&'static [Kernel]]) -> Vec<(&'static Kernel, usize)> {
    let device = engine.device().properties();
    // Elements of 16 bytes are tested as complex numbers, through the command.
    let takes_words = |kernel: &Kernel| matches!(kernel.parameters[0], Parameter::Matrix { element_bytes: 16, .. });
    let kernels = rungs.iter().copied().flatten().filter(|kernel| !takes_words(kernel));
    let kernels =
        kernels.filter(|kernel| kernel.arch <= device.arch && kernel.shared_bytes <= device.shared_bytes_per_block);
    kernels
        .map(|kernel| match kernel.parameters[0] {
            Parameter::Matrix { element_bytes, .. } => (kernel, element_bytes),
            Parameter::Number => panic!("a rung starts with its input"),
        })
        .collect()
}

/// `blocks` of `None` covers the output.
fn launch(
    engine: &Engine,
    (kernel, blocks): (&'static Kernel, Option<usize>),
    inputs: &[&Matrix],
    output: &mut Matrix,
    numbers: &[u64],
) {
    let matrices = inputs.iter().flat_map(|input| input.words()).chain(output.words());
    let grid = [blocks.unwrap_or(kernel.blocks_to_cover(output.shape)), 1];
    let words = matrices.chain(numbers.iter().copied()).collect();
    let mut streams = engine.device().streams().unwrap();
    // SAFETY: the matrices are as the kernel asks, and stay borrowed until the streams are dropped.
    unsafe { streams.submit(Command::Launch { kernel, grid, words, has_priority: false }, [0; StreamRole::COUNT]) }
        .unwrap();
    while streams.retire(StreamRole::Compute).unwrap().is_none() {}
}

fn random_cell(row: usize, col: usize) -> u64 {
    fastrand::Rng::with_seed((row << 20 | col) as u64).u64(..)
}

fn check_movers(rungs: &[&'static [Kernel]], blocks: Option<usize>, turns: bool) {
    let engine = engine();
    let layouts = [(ALIGNED, ALIGNED), (LAYOUTS[1], ALIGNED), (ALIGNED, LAYOUTS[2])];
    for (kernel, width) in runnable(&engine, rungs) {
        for ((rows, cols), (from, to)) in SHAPES.into_iter().flat_map(|shape| layouts.map(|pair| (shape, pair))) {
            let shape = if turns { (cols, rows) } else { (rows, cols) };
            let moved = |i, j| if turns { random_cell(j, i) } else { random_cell(i, j) };
            let input = Matrix::new(&engine, (rows, cols), (width, from), random_cell);
            let mut output = Matrix::new(&engine, shape, (width, to), |_, _| 0);
            launch(&engine, (kernel, blocks), &[&input], &mut output, &[]);
            let expected = Matrix::new(&engine, shape, (width, to), moved);
            assert!(output.equals(&expected), "{} on {rows} x {cols}, {from:?} to {to:?}", kernel.name);
        }
    }
}

/// With rows of 32 in a grid's y, this would take 65,536 blocks there, which is one too many.
#[test]
fn a_thin_matrix_is_transposed_as_one_tile() {
    let (engine, long) = (engine(), on_a_gpu_or("a tile of 2,097,121 x 2", 2_097_121, 1025));
    for (kernel, width) in
        runnable(&engine, &[&transpose::padded::TRANSPOSE_PADDED, &transpose::swizzled::TRANSPOSE_SWIZZLED])
    {
        for (rows, cols) in [(long, 2), (2, long)] {
            let input = Matrix::new(&engine, (rows, cols), (width, ALIGNED), random_cell);
            let mut output = Matrix::new(&engine, (cols, rows), (width, ALIGNED), |_, _| 0);
            launch(&engine, (kernel, None), &[&input], &mut output, &[]);
            let expected = Matrix::new(&engine, (cols, rows), (width, ALIGNED), |i, j| random_cell(j, i));
            assert!(output.equals(&expected), "{} on {rows} x {cols}", kernel.name);
        }
    }
}

#[test]
fn copies() {
    use copy::*;
    let rungs: [&[Kernel]; 6] = [
        &strided::COPY_STRIDED,
        &coalesced::COPY_COALESCED,
        &words::COPY_WORDS,
        &through_shared::COPY_THROUGH_SHARED,
        &pipelined::COPY_PIPELINED,
        &bulk::COPY_BULK,
    ];
    check_movers(&rungs, None, false);
    check_movers(&[&zero_copy::host_to_host::HOST_TO_HOST], Some(3), false);
}

#[test]
fn transposes() {
    use transpose::*;
    let rungs: [&[Kernel]; 5] = [
        &naive::TRANSPOSE_NAIVE,
        &shared_tile::TRANSPOSE_SHARED_TILE,
        &padded::TRANSPOSE_PADDED,
        &swizzled::TRANSPOSE_SWIZZLED,
        &whole_sectors::TRANSPOSE_WHOLE_SECTORS,
    ];
    check_movers(&rungs, None, true);
}

#[test]
fn a_gather_repeats_rows_and_gives_zeros_for_one_that_is_not_there() {
    let (engine, kernel) = (engine(), zero_copy::gather_rows::GATHER_ROWS::<u32>::instance().kernel());
    for (count, cols) in SHAPES {
        let index = |i: usize| if i == 7 { u32::MAX as usize } else { random_cell(i, 0) as usize % 51 };
        let matrix = |shape, cell: &dyn Fn(usize, usize) -> u64| Matrix::new(&engine, shape, (4, LAYOUTS[2]), cell);
        let (table, indices) = (matrix((50, cols), &random_cell), matrix((1, count), &|_, i| index(i) as u64));
        let mut output = matrix((count, cols), &|_, _| 1);
        launch(&engine, (kernel, Some(3)), &[&table, &indices], &mut output, &[]);
        let expected = matrix((count, cols), &|i, j| if index(i) < 50 { random_cell(index(i), j) } else { 0 });
        assert!(output.equals(&expected), "{count} rows of {cols}");
    }
}

#[test]
fn products() {
    use {gemm::*, kernels::gemm::plain};
    let rungs: [&[Kernel]; 8] = [
        &naive::GEMM_NAIVE,
        &shared_tiles::GEMM_SHARED_TILES,
        &register_tiles::GEMM_REGISTER_TILES,
        &pipelined::GEMM_PIPELINED,
        &tensor_cores::GEMM_TENSOR_CORES,
        &plain::GEMM_PLAIN_SHARED_TILES,
        &plain::GEMM_PLAIN_PIPELINED,
        &plain::GEMM_PLAIN_TENSOR_CORES,
    ];
    // Small integers, so that the product is exact in any order.
    let (engine, numbers) = (engine(), noise(200 * 600, 1));
    let (a, b) = (
        |k: usize, i: usize| (9.0 * numbers[k * 600 + i]).round(),
        |k: usize, j: usize| (9.0 * numbers[k * 600 + 300 + j]).round(),
    );

    for (kernel, width) in runnable(&engine, &rungs) {
        let matrix =
            |shape, cell: &dyn Fn(usize, usize) -> f64| Matrix::of_floats(&engine, shape, (width, ALIGNED), cell);
        for (((m, n), depth), accumulate) in SHAPES.into_iter().zip([1, 200, 7, 64, 133]).zip([0, 1, 0, 1, 1]) {
            // Only the engine's kernels take a mode.
            let mode = &[accumulate][..kernel.parameters.len() - 3];
            let accumulate = mode.first().copied().unwrap_or(0);
            let expected =
                matrix((m, n), &|i, j| (0..depth).fold(5.0 * accumulate as f64, |sum, k| sum + a(k, i) * b(k, j)));
            let mut c = matrix((m, n), &|_, _| 5.0);
            launch(&engine, (kernel, None), &[&matrix((depth, m), &a), &matrix((depth, n), &b)], &mut c, mode);
            assert!(c.equals(&expected), "{} on {m} x {depth} x {n}", kernel.name);
        }
    }
}

/// `blocks` of `None` covers the input.
fn check_sums(rungs: &[&'static [Kernel]], blocks: Option<usize>, totals: usize) {
    // Positive integers, so that the sum is exact in any order, and no cell can be missed or counted twice.
    let (engine, cell) = (engine(), |row: usize, col: usize| (1 + (row * 31 + col * 17) % 101) as f64);
    for (kernel, width) in runnable(&engine, rungs) {
        for ((rows, cols), layout) in SHAPES.into_iter().flat_map(|shape| LAYOUTS.map(|layout| (shape, layout))) {
            let row_of = |value: f64| Matrix::of_floats(&engine, (1, totals), (width, layout), |_, _| value);
            let (mut total, sum) = (row_of(5.0), (0..rows * cols).map(|i| cell(i / cols, i % cols)).sum::<f64>());
            let input = Matrix::of_floats(&engine, (rows, cols), (width, layout), cell);
            let blocks = blocks.or(Some(kernel.blocks_to_cover((rows, cols))));
            launch(&engine, (kernel, blocks), &[&input], &mut total, &[]);
            assert!(total.equals(&row_of(5.0 + sum)), "{} on {rows} x {cols}, {layout:?}", kernel.name);
        }
    }
}

#[test]
fn reductions() {
    use reduction::*;
    let rungs: [&[Kernel]; 4] = [
        &global_atomics::SUM_GLOBAL_ATOMICS,
        &shared_tree::SUM_SHARED_TREE,
        &warp_shuffles::SUM_WARP_SHUFFLES,
        &wide_loads::SUM_WIDE_LOADS,
    ];
    check_sums(&rungs, None, 1);
    check_sums(&[&zero_copy::read_once::READ_ONCE], Some(3), 1);
    check_sums(&[&zero_copy::read_many::READ_MANY], Some(3), 4);
}

#[test]
fn the_loop_of_mma_does_as_many_products_as_it_says() {
    use kernels::probes::mma_loop::{LINES, MMA_LOOP, PRODUCTS_PER_ROUND};
    use simt::{partition::THREADS, tensor::LINE_ELEMENTS, warp::WARP_SIZE};
    const ROUNDS: usize = 3;

    // A cell of a packed panel that is all ones, and how many those are.
    let ones = [
        (1f64.to_bits(), 1),
        (0x3f80_3f80_3f80_3f80, 4),
        (0x3c00_3c00_3c00_3c00, 4),
        (0x3f80_0000_3f80_0000, 2),
        (0x0101_0101_0101_0101, 8),
    ];
    let engine = engine();
    for ((kernel, _), (cell, count)) in runnable(&engine, &[&MMA_LOOP]).into_iter().zip(ones) {
        let panel = Matrix::new(&engine, (1, LINES * LINE_ELEMENTS), (8, ALIGNED), |_, _| cell);
        let each = (ROUNDS * PRODUCTS_PER_ROUND * LINE_ELEMENTS * count / WARP_SIZE) as f64;
        let [mut found, expected] =
            [0.0, each].map(|sum| Matrix::of_floats(&engine, (1, 2 * THREADS), (8, ALIGNED), |_, _| sum));
        launch(&engine, (kernel, None), &[&panel; 2], &mut found, &[ROUNDS as u64]);
        assert!(found.equals(&expected), "{}", kernel.name);
    }
}
