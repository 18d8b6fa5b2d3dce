//! Tests of programs that read back what they have written to a matrix, wherever that matrix is stored.

use super::{Job, Operands};
use crate::device::{DeviceInEngine, DeviceMemory, PinnedMemory, identity};
use crate::matrix::Rect;
use crate::plan::{Machine, Step, Waits};
use crate::run::{self, Addresses, StagingThreads, Timeline};
use crate::{DType, DeviceChoice, Engine, Lane, OutputFile, Result, ViewMut, Writable};

const SHAPE: (usize, usize) = (24, 20);

/// A block of the matrix, and the block that it is copied to.
type Move = (Rect, Rect);

fn emulator() -> Engine {
    Engine::builder().device(DeviceChoice::Emulator).open().unwrap()
}

fn machine(engine: &Engine, zero_copy: bool) -> Machine {
    Machine { zero_copy, ..engine.settings().machine(&**engine.device()).unwrap().1 }
}

/// Each move has a tile of its own, so that only the matrix orders the moves. With `source_corner`, the blocks are read through
/// a second operand, which is the part of the matrix from that corner on.
fn moving<'a>(
    (engine, machine): (&Engine, &Machine),
    matrix: Writable<'a>,
    source_corner: Option<(usize, usize)>,
    moves: &'a [Move],
) -> Job<'a> {
    let mut operands = Operands::new(&DeviceInEngine { devices: vec![identity(engine.device())], index: 0 });
    let (top, left) = source_corner.unwrap_or_default();
    let [source, target] = match source_corner {
        Some(_) => [operands.input(*matrix.slice(top.., left..)), operands.output(matrix)],
        None => [operands.updated(matrix); 2],
    };
    Job::new(machine, operands, String::new(), move |program| {
        moves.iter().try_for_each(|&(from, to)| {
            let from = source.stored(Rect { top: from.top - top, left: from.left - left, ..from });
            let tile = program.tile(from.shape(), size_of::<u32>());
            program.load(source.operand, from, tile)?;
            program.store(tile, target.operand, target.stored(to))
        })
    })
    .unwrap()
}

fn run(engine: &Engine, Job { plan, operands, .. }: &Job, dropped_waits: Option<(Lane, Lane)>) -> Result<()> {
    let (device, outline) = (engine.device(), plan.outline());
    let (memory, ring) =
        (DeviceMemory::new(device, outline.device_bytes)?, PinnedMemory::new(device, outline.ring_bytes)?);
    let addresses = Addresses {
        device: Some((memory.start(), memory.bytes())),
        ring: Some((ring.start(), ring.bytes())),
        operands: &operands.views,
        outputs: &operands.outputs,
        writes_a_mapping: false,
    };
    let mut timeline = Timeline::new(false, &|_| Ok(()));
    // SAFETY: the plan is for these operands and this memory, and launches only the engine's copy kernels.
    unsafe { run::run(&**device, &StagingThreads::new()?, &addresses, &**plan, dropped_waits, &mut timeline) }
}

/// Moves of random blocks, which are read from row 2 and column 3 on.
fn random_moves(random: &mut fastrand::Rng, count: usize) -> Vec<Move> {
    let draw = |_| {
        let (rows, cols) = (random.usize(1..8), random.usize(1..8));
        let mut block = |top, left| Rect {
            top: random.usize(top..=SHAPE.0 - rows),
            left: random.usize(left..=SHAPE.1 - cols),
            rows,
            cols,
        };
        (block(2, 3), block(0, 0))
    };
    (0..count).map(draw).collect()
}

/// Calls `test` with a matrix in each kind of storage. Each matrix holds the numbers from 0 on, row by row.
fn in_every_storage(engine: &Engine, mut test: impl FnMut(&str, Writable)) {
    let (folder, (rows, cols)) = (tempfile::tempdir().unwrap(), SHAPE);
    let numbers: Vec<u32> = (0..(rows * cols) as u32).collect();
    let (mut by_rows, mut by_columns, mut backwards) = (numbers.clone(), numbers.clone(), numbers.clone());
    let mut backwards = ndarray::ArrayViewMut2::from_shape(SHAPE, &mut backwards).unwrap();
    backwards.invert_axis(ndarray::Axis(0));
    let mut pinned = engine.pinned::<u32>(rows, cols).unwrap();
    let mut resident = crate::internals::undefined_resident(engine, DType::U32, SHAPE).unwrap();
    let mut file = OutputFile::create(folder.path().join("matrix.npy"), DType::U32, rows, cols).unwrap();
    for (storage, matrix) in [
        ("pageable", ViewMut::new(&mut by_rows, rows, cols).unwrap()),
        ("by columns", ViewMut::new(&mut by_columns, cols, rows).unwrap().t()),
        ("backwards", backwards.into()),
        ("file", file.view_mut()),
        ("pinned", pinned.view_mut()),
        ("resident", resident.view_mut()),
    ] {
        let matrix = Writable::from(matrix);
        // SAFETY: nothing else uses the matrix.
        unsafe { matrix.write_from(bytemuck::cast_slice(&numbers)) }.unwrap();
        test(storage, matrix);
    }
}

#[test]
fn blocks_move_within_a_matrix_as_if_one_after_another() {
    let (engine, mut random) = (emulator(), fastrand::Rng::with_seed(1));
    for (zero_copy, source_corner) in [(false, None), (false, Some((2, 3))), (true, None), (true, Some((2, 3)))] {
        in_every_storage(&engine, |storage, matrix| {
            let (moves, mut expected) = (random_moves(&mut random, 40), matrix.to_vec::<u32>().unwrap());
            for (from, to) in &moves {
                let block: Vec<u32> = from.positions().map(|(row, col)| expected[row * SHAPE.1 + col]).collect();
                to.positions().zip(block).for_each(|((row, col), number)| expected[row * SHAPE.1 + col] = number);
            }
            run(&engine, &moving((&engine, &machine(&engine, zero_copy)), matrix, source_corner, &moves), None)
                .unwrap();
            assert_eq!(matrix.to_vec::<u32>().unwrap(), expected, "{storage}, {zero_copy}, {source_corner:?}");
        });
    }
}

#[test]
fn a_read_waits_for_the_last_write_of_its_own_elements_and_no_later_one() {
    let (engine, mut random) = (emulator(), fastrand::Rng::with_seed(2));
    let mut elements = [0u32; SHAPE.0 * SHAPE.1];
    let matrix = ViewMut::new(&mut elements, SHAPE.0, SHAPE.1).unwrap().into();
    let moves = random_moves(&mut random, 300);
    let job = moving((&engine, &machine(&engine, false)), matrix, Some((2, 3)), &moves);

    let (mut waits, mut found) = (Waits::new(&job.operands.views, &job.operands.outputs), Vec::new());
    let mut note_wait = |step: Step| {
        let after = waits.before(&step);
        found.extend((step.lane() == Lane::Read).then_some(after[Lane::Write]));
        Ok(())
    };
    job.plan.steps(&mut note_wait).unwrap();

    let mut last_write = [[0; SHAPE.1]; SHAPE.0];
    for (((from, to), found), number) in moves.iter().zip(found).zip(1..) {
        assert_eq!(Some(found), from.positions().map(|(row, col)| last_write[row][col]).max(), "move {number}");
        to.positions().for_each(|(row, col)| last_write[row][col] = number);
    }
}

#[test]
fn without_a_wait_the_emulator_names_both_steps_of_the_race() {
    use Lane::*;
    let [a, b, c] = [0, 4, 8].map(|left| Rect { top: 0, left, rows: 4, cols: 4 });
    let (read_after_write, write_after_write) = ([(a, b), (b, c)], [(a, c), (b, c)]);
    let engine = emulator();
    in_every_storage(&engine, |storage, matrix| {
        let cases: &[(&[Move], _, _)] = match storage {
            "resident" => &[],
            "pinned" => &[
                (&read_after_write, (Upload, Download), ["step 2 (download) writes", "step 3 (upload) reads"]),
                (&read_after_write, (Download, Upload), ["step 1 (upload) writes", "step 2 (download) reads"]),
            ],
            _ => &[
                (&read_after_write, (Read, Write), ["step 4 (write) writes", "step 5 (read) reads"]),
                (&write_after_write, (Write, Write), ["step 4 (write) writes", "step 8 (write) writes"]),
                (&read_after_write, (Upload, Read), ["step 1 (read) writes", "step 2 (upload) reads"]),
            ],
        };
        for &(moves, dropped, steps) in cases {
            let job = moving((&engine, &machine(&engine, false)), matrix, None, moves);
            let message = run(&engine, &job, Some(dropped)).unwrap_err().to_string();
            assert!(steps.iter().all(|step| message.contains(step)), "{storage}: {message}");
        }
    });
}
