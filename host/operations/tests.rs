//! Tests of the plans themselves, which need no matrices and so can be of any size.

use super::{copy::Copying, map::Mapping, random::Drawing};
use crate::device::{DeviceAddress, DeviceInEngine};
use crate::gemm::{Product, Syrk};
use crate::matrix::{PinnedAddress, Remote, Storage};
use crate::pass::{Job, Operands, Pass, Prepared, Tolerance, operands::TypedTile};
use crate::plan::{After, Machine, Operand, Pinned, Place, Program, Reachable, Ring, Step, Waits};
use crate::reduction::Reduction;
use crate::run::{Addresses, RaceCheck};
use crate::triangular::Triangular;
use crate::{DType, ErrorKind, Lane, Operator, Per, Precision, Result, Statistic, View, ViewMut, Writable};
use simt::launch::Arch;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

fn h100(device_budget: usize) -> Machine {
    Machine {
        arch: Arch::Sm90a,
        shared_bytes_per_block: 227 << 10,
        shared_bytes_per_multiprocessor: 228 << 10,
        multiprocessors: 132,
        multiprocessor_flops: 0.5e12,
        f64_slowdown: 2.0,
        tensor_speedup: 15.0,
        longest_pitch: i32::MAX as usize,
        granularity: 2 << 20,
        host_page: 4096,
        device_budget,
        pinned_budget: 256 << 20,
        free_bytes: None,
        card_bytes: 79 << 30,
        sharers: 1,
        held_bytes: 0,
        zero_copy: false,
        chooses_routes: true,
        precision: Precision::Full,
    }
}

/// Device memory that is never read.
struct Nowhere;

impl Remote for Nowhere {
    fn device(&self) -> usize {
        0
    }

    unsafe fn copy_runs(&self, _: &mut dyn Iterator<Item = (usize, *mut u8)>, _: usize, _: bool) -> Result<()> {
        unreachable!("these tests only plan")
    }
}

/// An address that is far from every other that this has returned.
fn unused_address() -> usize {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    NEXT.fetch_add(1 << 44, Relaxed)
}

fn pinned_at(address: usize) -> PinnedAddress {
    // SAFETY: these tests only plan, so nothing uses the address.
    unsafe { PinnedAddress::new(address, Some(address), 0) }
}

/// A matrix that does not exist, and can only be planned for.
fn imaginary(place: Place, dtype: DType, shape: (usize, usize)) -> Writable<'static> {
    let storage = match place {
        Place::Resident => Storage::Resident(&Nowhere, unused_address()),
        Place::Pinned => Storage::Pinned(pinned_at(unused_address())),
        Place::Pageable => Storage::Pageable(unused_address()),
        Place::File | Place::Packed { .. } => Storage::Unwritten,
    };
    // SAFETY: planning touches no element, and these jobs are never run.
    unsafe { ViewMut::exclusive(View::dense(storage, dtype, shape)) }.into()
}

fn matrix(place: Place, shape: (usize, usize)) -> Writable<'static> {
    imaginary(place, DType::F32, shape)
}

/// The matrix, less a row if it `shifts`.
fn factor(place: Place, shape: (usize, usize), shifts: bool) -> Prepared<'static> {
    let factor = Prepared::from(*matrix(place, shape));
    if shifts { factor.then(crate::pass::Action::Subtract, [*matrix(place, (1, shape.1))]) } else { factor }
}

fn planned(machine: &Machine, pass: impl Pass<'static>, outputs: &[Writable<'static>]) -> Job<'static> {
    pass.plan(machine, Operands::new(&DeviceInEngine { devices: vec![0], index: 0 }), outputs).unwrap()
}

fn product(machine: &Machine, places: [Place; 3], [m, k, n]: [usize; 3], shifts: bool) -> Job<'static> {
    let factors = [factor(places[0], (m, k), shifts), factor(places[1], (k, n), false)];
    planned(machine, Product { factors, blend: None }, &[matrix(places[2], (m, n))])
}

fn transpose(machine: &Machine, places: [Place; 2], (rows, cols): (usize, usize)) -> Job<'static> {
    planned(machine, Copying(factor(places[0], (rows, cols), false).t()), &[matrix(places[1], (cols, rows))])
}

fn map_with_a_row(machine: &Machine, places: [Place; 3], shape: (usize, usize)) -> Job<'static> {
    let inputs = [*matrix(places[0], shape), *matrix(places[1], (1, shape.1))];
    planned(
        machine,
        Mapping { operator: Operator::Add, inputs: inputs.map(Prepared::from) },
        &[matrix(places[2], shape)],
    )
}

fn reduction(machine: &Machine, places: [Place; 3], shape: (usize, usize), per: Per) -> Job<'static> {
    let outputs = [places[1], places[2]].map(|place| matrix(place, (1, per.count(shape))));
    planned(machine, Reduction::new(*matrix(places[0], shape), per, vec![Statistic::Var; 2], 0), &outputs)
}

fn gram(machine: &Machine, places: [Place; 2], shape: (usize, usize), centers: bool) -> Job<'static> {
    planned(machine, Syrk { a: factor(places[0], shape, !centers), centers }, &[matrix(places[1], (shape.1, shape.1))])
}

fn launches(job: &Job, machine: &Machine, kernel: &str) -> bool {
    checked_steps(job, machine).iter().any(|(step, _)| step.name().starts_with(kernel))
}

/// The steps with their waits, after checking them against the outline, the budgets and the driver's limits.
fn checked_steps(Job { plan, operands, .. }: &Job, machine: &Machine) -> Vec<(Step, After)> {
    let (outline, mut waits, mut steps) = (plan.outline(), Waits::new(&operands.views, &operands.outputs), Vec::new());
    let mut waits_without_operands = Waits::default();
    plan.steps(&mut |step| {
        let after = waits.before(&step);
        assert_eq!(after, waits_without_operands.before(&step), "only reading an output back needs a wait for it");
        steps.push((step, after));
        Ok(())
    })
    .unwrap();

    assert!(outline.device_bytes <= machine.device_budget && outline.ring_bytes <= machine.pinned_budget);
    let traffic = [false, true].map(|down| steps.iter().map(|(step, _)| step.pcie_bytes(down)).sum::<usize>());
    assert_eq!(traffic, [outline.bytes_uploaded, outline.bytes_downloaded], "{}", outline.summary);
    for (step, _) in &steps {
        for (tile, _) in step.tiles() {
            match tile.space {
                Reachable::Device => assert!(tile.extent().end <= outline.device_bytes || tile.bytes() == 0),
                Reachable::Mapped(Pinned::Ring) => assert!(tile.extent().end <= outline.ring_bytes),
                _ => {}
            }
        }
        match step {
            Step::Launch { grid, .. } => {
                assert!((1..1 << 31).contains(&grid[0]) && (1..1 << 16).contains(&grid[1]));
            }
            Step::Upload { from: host, .. } | Step::Download { to: host, .. } => {
                assert!(host.rows == 1 || host.pitch * host.element_size <= machine.longest_pitch);
            }
            _ => {}
        }
    }
    steps
}

/// The position of the first step that the emulator would refuse.
fn first_race(Job { plan, operands, .. }: &Job, steps: &[(Step, After)]) -> Option<usize> {
    let addresses = Addresses {
        device: Some((DeviceAddress(unused_address()), plan.outline().device_bytes)),
        ring: Some((pinned_at(unused_address()), plan.outline().ring_bytes)),
        operands: &operands.views,
        outputs: &operands.outputs,
        writes_a_mapping: false,
    };
    let mut check = RaceCheck::default();
    steps.iter().position(|(step, after)| check.add(&addresses, step, *after).is_err())
}

#[test]
fn derived_waits_leave_no_hazard() {
    let mut random = fastrand::Rng::with_seed(1);
    for case in 0..240 {
        let (pinned_budget, zero_copy) = (4096 << random.usize(5..10), random.u8(..4) == 0);
        let precision = [Precision::Full, Precision::Tf32, Precision::Bf16][random.usize(..3)];
        let machine = Machine { pinned_budget, zero_copy, precision, ..h100(4096 << random.usize(5..10)) };
        let places =
            [(); 3].map(|()| [Place::Pinned, Place::Pageable, Place::File, Place::Resident][random.usize(..4)]);
        let sizes = [(); 3].map(|()| random.usize(1..500));
        let (two, shape) = ([places[0], places[1]], (sizes[0], sizes[1]));
        let plan = match case % 6 {
            0 => &transpose(&machine, two, shape),
            1 => &map_with_a_row(&machine, places, shape),
            2 => &reduction(&machine, places, shape, [Per::Matrix, Per::Column, Per::Row][random.usize(..3)]),
            3 => &gram(&machine, two, (shape.0, shape.1 / 2), random.bool()),
            _ => &product(&machine, places, sizes, random.bool()),
        };
        let steps = checked_steps(plan, &machine);
        assert_eq!(first_race(plan, &steps), None, "case {case}");
    }
}

#[test]
fn matrices_far_beyond_32_bits_are_planned_within_their_budgets() {
    for (place, budget) in [(Place::File, 70 << 30), (Place::Pinned, 1 << 30)] {
        let machine = h100(budget);
        for sizes in [[22_000_000, 1024, 64], [65_537, 1, 65_536], [3, 5_000_000_000, 2], [32_768; 3]] {
            let steps = checked_steps(&product(&machine, [place; 3], sizes, false), &machine);
            assert!(steps.len() < 200_000, "{sizes:?} takes {} steps", steps.len());
        }
        for shape in [(2, 5_000_000_000), (2_097_121, 2), (100_000, 100_000)] {
            checked_steps(&transpose(&machine, [place; 2], shape), &machine);
            checked_steps(&map_with_a_row(&machine, [place; 3], shape), &machine);
            checked_steps(&reduction(&machine, [place; 3], shape, Per::Column), &machine);
        }
        for shape in [(22_000_000, 1024), (5_000_000_000, 2), (1000, 100_000)] {
            checked_steps(&gram(&machine, [place; 2], shape, true), &machine);
        }
    }
}

#[test]
fn a_slow_write_is_no_reason_for_the_slow_kernel() {
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..20 {
        // Neither factor fits, so nothing forces thin blocks.
        let (sizes, budget) = ([(); 3].map(|()| random.usize(4000..9000)), random.usize(12..32) << 21);
        let job = product(&h100(budget), [Place::File; 3], sizes, false);
        assert!(!launches(&job, &h100(budget), "gemm_plain_shared_tiles"), "{sizes:?} in {budget}");
    }
}

#[test]
fn a_square_that_pcie_limits_leaves_in_thin_row_panels() {
    for edge in [16_384, 24_000, 32_768] {
        let (machine, factor) = (h100(70 << 30), Prepared::from(*imaginary(Place::Pageable, DType::F16, (edge, edge))));
        let job = planned(
            &machine,
            Product { factors: [factor.clone(), factor], blend: None },
            &[matrix(Place::Pageable, (edge, edge))],
        );
        let steps = checked_steps(&job, &machine);
        let writes_whole_rows = |step: &Step| !matches!(step, Step::Write { part, .. } if part.cols < edge);
        assert!(steps.iter().all(|(step, _)| writes_whole_rows(step)) && job.plan.outline().tiles > 16, "{edge}");
    }
}

#[test]
fn in_a_tight_budget_one_large_block_leaves_in_strips_and_short_rows_take_the_ring() {
    let machine = h100(512 << 20);
    let plan = |machine: &Machine| product(machine, [Place::Pinned; 3], [32_768; 3], false);
    let (outline, steps) = (plan(&machine).plan.outline(), checked_steps(&plan(&machine), &machine));
    assert!(outline.bytes_uploaded <= 7 * (4 << 30), "{}", outline.summary);
    let read = |wanted| steps.iter().any(|(step, _)| matches!(step, Step::Read { operand, .. } if *operand == wanted));
    assert!(read(0) && !read(1), "{}", outline.summary);
    assert_eq!(plan(&Machine { chooses_routes: false, ..machine }).plan.outline().ring_bytes, 0);

    let machine = h100(3 << 30);
    let job = plan(&machine);
    let steps = checked_steps(&job, &machine);
    assert!(steps.iter().filter(|(step, _)| step.lane() == Lane::Download).count() > 16);
    assert_eq!(first_race(&job, &steps), None);
}

#[test]
fn residues_keep_large_blocks_where_only_one_length_of_k_fits_beside_them() {
    let machine = Machine { precision: Precision::Ozaki, ..h100(3 << 30) };
    let job = product(&machine, [Place::Pinned; 3], [32_768; 3], false);
    let outline = job.plan.outline();
    assert!(!job.findings.unwrap().ozaki().is_empty(), "{}", outline.summary);
    assert_eq!(outline.bytes_uploaded, 2 * 2 * (4 << 30), "{}", outline.summary);
}

#[test]
fn a_sum_whose_terms_overflow_is_verified_by_whether_they_cancel() {
    let passes = |a: &[f64], b: &[f64], found: f64| {
        let factors = [a, b].map(|column| Prepared::from(View::new(column, column.len(), 1).unwrap()));
        let tolerance = Tolerance { relative: f64::EPSILON, sums: DType::F64, totals: DType::F64 };
        let (product, mut found) = (Product { factors: [factors[0].t(), factors[1].clone()], blend: None }, [found]);
        product.check(&[ViewMut::new(&mut found, 1, 1).unwrap().into()]).unwrap()(tolerance).is_ok()
    };
    assert!(passes(&[1e300, 1e300], &[1e300, -1e300], 0.0));
    assert!(passes(&[1e308, 1e308, -1e308], &[1.0; 3], 1e308));
    // These are added up in several pieces, each of which overflows.
    assert!(passes(&[1e300; 1 << 14], &[[1e300; 1 << 13], [-1e300; 1 << 13]].concat(), 0.0));
    for b in [[1e300, 1e300], [f64::INFINITY, 0.0], [f64::NAN, 0.0]] {
        assert!(!passes(&[1e300, 1e300], &b, 0.0), "{b:?}");
    }
}

#[test]
fn the_race_check_misses_no_wait_of_a_transpose() {
    let machine = h100(24 << 10);
    let job = transpose(&machine, [Place::Pinned; 2], (128, 128));
    let steps = checked_steps(&job, &machine);
    let waits: Vec<_> = (0..steps.len())
        .flat_map(|i| Lane::ALL.map(|lane| (i, lane)))
        .filter(|&(i, lane)| steps[i].1[lane] > 0)
        .collect();
    assert!(waits.len() > 50);
    for (step, lane) in waits {
        let mut faulty = steps.clone();
        faulty[step].1[lane] = 0;
        assert_eq!(first_race(&job, &faulty), Some(step));
    }
}

/// How many entries the check of a pass compares, if its output holds these numbers.
fn verdict<'a>(pass: impl Pass<'a>, found: &'a mut [f32], edge: usize) -> std::result::Result<usize, ErrorKind> {
    let tolerance = Tolerance { relative: f32::EPSILON.into(), sums: DType::F32, totals: DType::F32 };
    let check = pass.check(&[ViewMut::new(found, edge, edge).unwrap().into()]).unwrap();
    check(tolerance).map(|passed| passed.entries).map_err(|error| error.kind())
}

#[test]
fn verification_fails_on_one_wrong_entry() {
    const WRONG: std::result::Result<usize, ErrorKind> = Err(ErrorKind::Verification);
    let elements = [0.5f32, 1.5, -2.0, 3.0];
    let a = View::new(&elements, 2, 2).unwrap();
    for (last, expected) in [(6.0, Ok(4)), (6.0001, WRONG), (f32::NAN, WRONG), (f32::INFINITY, WRONG)] {
        assert_eq!(
            verdict(Product { factors: [a.into(), a.into()], blend: None }, &mut [-2.75, 5.25, -7.0, last], 2),
            expected
        );
    }
    for (found, expected) in [(3.0, Ok(1)), (3.001, WRONG), (f32::NAN, WRONG)] {
        assert_eq!(verdict(Reduction::new(a, Per::Matrix, vec![Statistic::Max], 0), &mut [found], 1), expected);
    }
    assert_eq!(verdict(Copying(a.into()), &mut elements.clone(), 2), Ok(4));
    assert_eq!(verdict(Copying(a.t().into()), &mut elements.clone(), 2), WRONG);
    assert_eq!(
        verdict(Mapping { operator: Operator::Mul, inputs: [a; 2].map(Prepared::from) }, &mut elements.clone(), 2),
        WRONG
    );
    assert_eq!(verdict(Drawing { seed: 0, first: 0, cols: 2 }, &mut elements.clone(), 2), WRONG);
}

#[test]
fn a_job_that_needs_more_than_its_share_of_a_card_is_told_to_name_the_card_once() {
    let shared = Machine { sharers: 2, ..h100(8 << 30) };
    let help = |needed: usize| shared.budget_too_small(needed).help().unwrap().to_owned();
    assert!(help(50 << 30).contains("only once") && help(30 << 30).contains(&(30usize << 30).to_string()));
}

#[test]
fn a_factorisation_updates_only_triangles_and_does_not_wait_for_its_look_ahead() {
    const ORDER: usize = 16_384;
    let (machine, mut waits, mut steps) = (h100(8 << 30), Waits::default(), Vec::new());
    let mut emit = |step| {
        steps.push((waits.before(&step), step));
        Ok(())
    };
    let mut program = Program::new(&machine, &[], Ring::for_operands(&machine, &[]).unwrap(), &mut emit);
    let [square, failure] = [(ORDER, ORDER), (1, 2)].map(|shape| program.tile(shape, size_of::<f64>()));
    program.cholesky(TypedTile::new(square, DType::F64), 0, failure).unwrap();

    // If the search cut an update into blocks, those blocks would also compute the upper triangle.
    let products = steps.iter().filter(|(_, step)| step.name().starts_with("gemm"));
    let mut results = products.flat_map(|(_, step)| step.tiles()).filter(|&(_, is_written)| is_written);
    assert!(results.all(|(result, _)| result.cols <= ORDER / 8 || result.rows == result.cols));

    // After each look-ahead comes a large update. Only the triangular solve after that update needs the look-ahead's factor.
    let is_look_ahead = |(_, step): &(_, Step)| step.lane() == Lane::Priority;
    let between_look_aheads: Vec<_> = steps.split(is_look_ahead).skip(1).filter(|run| !run.is_empty()).collect();
    assert!(between_look_aheads.len() > 16);
    for run in between_look_aheads {
        let update: Vec<_> = run.iter().take_while(|(_, step)| !step.name().starts_with("substitute")).collect();
        assert!(update.iter().any(|(_, step)| step.name().starts_with("gemm")));
        assert!(update.iter().all(|(after, _)| after[Lane::Priority] == 0));
    }
}

#[test]
fn operands_on_the_device_do_not_enlarge_the_ring() {
    const EDGE: usize = 1 << 15;
    let input = |place| Operand {
        place,
        shape: (EDGE, EDGE),
        pitch: EDGE,
        element_size: 1,
        is_output: false,
        is_updated: false,
        is_aligned: false,
        cached: None,
    };
    let mebibytes = |staged: usize, resident: usize| {
        let operands = [vec![input(Place::Pageable); staged], vec![input(Place::Resident); resident]].concat();
        Ring::for_operands(&h100(8 << 30), &operands).unwrap().bytes >> 20
    };
    // A larger ring no longer stays in the CPU's cache. But a zero-copy kernel needs a slot for each input that is staged.
    assert_eq!([mebibytes(1, 0), mebibytes(1, 40), mebibytes(12, 0)], [64, 64, 96]);
}
