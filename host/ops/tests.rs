//! Tests of the plans themselves, which need no matrices and so can be of any size.

use super::{Operation, matmul::Matmul, transpose::Transpose};
use crate::plan::{After, Machine, Operand, Place, Plan, Reachable, Step, Waits, hazards};
use crate::settings::Overrides;
use crate::{DeviceChoice, Engine, ErrorKind, Lane, View};
use simt::launch::Arch;

fn h100(device_budget: usize) -> Machine {
    Machine {
        arch: Arch::Sm90a,
        shared_bytes_per_block: 227 << 10,
        multiprocessors: 132,
        multiprocessor_flops: 0.5e12,
        f64_slowdown: 2.0,
        longest_pitch: i32::MAX as usize,
        granularity: 2 << 20,
        host_page: 4096,
        device_budget,
        pinned_budget: 256 << 20,
        zero_copy: false,
    }
}

fn operand(place: Place, shape: (usize, usize)) -> Operand {
    Operand { place, shape, pitch: shape.1, width: 4 }
}

fn product(machine: &Machine, places: [Place; 3], [m, k, n]: [usize; 3]) -> Matmul {
    let operands = [operand(places[0], (m, k)), operand(places[1], (k, n)), operand(places[2], (m, n))];
    Matmul::new(machine, operands, [true, false]).unwrap()
}

fn transpose(machine: &Machine, places: [Place; 2], (rows, cols): (usize, usize)) -> Transpose {
    Transpose::new(machine, [operand(places[0], (rows, cols)), operand(places[1], (cols, rows))], true).unwrap()
}

/// The steps with their waits, after checking them against the outline, the budgets and the driver's limits.
fn checked_steps(plan: &dyn Plan, machine: &Machine) -> Vec<(Step, After)> {
    let (outline, mut waits, mut steps) = (plan.outline(), Waits::default(), Vec::new());
    plan.steps(&mut |step| {
        let after = waits.before(&step);
        steps.push((step, after));
        Ok(())
    })
    .unwrap();

    assert!(outline.device_bytes <= machine.device_budget && outline.ring_bytes <= machine.pinned_budget);
    let traffic = [false, true].map(|down| steps.iter().map(|(step, _)| step.link_bytes(down)).sum::<usize>());
    assert_eq!(traffic, [outline.bytes_uploaded, outline.bytes_downloaded], "{}", outline.summary);
    for (step, _) in &steps {
        for access in step.accesses() {
            assert!(
                access.bytes.end
                    <= if access.space == Reachable::Device { outline.device_bytes } else { outline.ring_bytes }
            );
        }
        match step {
            Step::Launch { kernel, grid, .. } => {
                assert!(outline.kernels.iter().any(|listed| listed.name == kernel.name));
                assert!((1..1 << 31).contains(&grid[0]) && (1..1 << 16).contains(&grid[1]));
            }
            Step::Upload { from: host, .. } | Step::Download { to: host, .. } => {
                assert!(host.rows == 1 || host.pitch * host.width <= machine.longest_pitch);
            }
            _ => {}
        }
    }
    steps
}

#[test]
fn derived_waits_leave_no_hazard() {
    let mut random = fastrand::Rng::with_seed(1);
    for case in 0..120 {
        let (pinned_budget, zero_copy) = (4096 << random.usize(5..10), random.u8(..4) == 0);
        let machine = Machine { pinned_budget, zero_copy, ..h100(4096 << random.usize(5..10)) };
        let places = [(); 3].map(|()| [Place::Pinned, Place::Pageable, Place::File][random.usize(..3)]);
        let sizes = [(); 3].map(|()| random.usize(1..500));
        let steps = match case % 3 {
            0 => checked_steps(&transpose(&machine, [places[0], places[1]], (sizes[0], sizes[1])), &machine),
            _ => checked_steps(&product(&machine, places, sizes), &machine),
        };
        assert_eq!(hazards::find(&steps), None, "case {case}");
    }
}

#[test]
fn matrices_far_beyond_32_bits_are_planned_within_their_budgets() {
    for (place, budget) in [(Place::File, 70 << 30), (Place::Pinned, 1 << 30)] {
        let machine = h100(budget);
        for sizes in [[22_000_000, 1024, 64], [65_537, 1, 65_536], [3, 5_000_000_000, 2], [32_768; 3]] {
            let steps = checked_steps(&product(&machine, [place; 3], sizes), &machine);
            assert!(steps.len() < 200_000, "{sizes:?} takes {} steps", steps.len());
        }
        for shape in [(2, 5_000_000_000), (2_097_121, 2), (100_000, 100_000)] {
            checked_steps(&transpose(&machine, [place; 2], shape), &machine);
        }
    }
}

#[test]
fn the_hazard_check_misses_no_wait_of_a_transpose() {
    let machine = h100(24 << 10);
    let steps = checked_steps(&transpose(&machine, [Place::Pinned; 2], (128, 128)), &machine);
    let waits: Vec<_> = (0..steps.len())
        .flat_map(|i| Lane::ALL.map(|lane| (i, lane)))
        .filter(|&(i, lane)| steps[i].1[lane] > 0)
        .collect();
    assert!(waits.len() > 50);
    for (step, lane) in waits {
        let mut faulty = steps.clone();
        faulty[step].1[lane] = 0;
        assert_eq!(hazards::find(&faulty).map(|(_, later)| later), Some(step));
    }
}

/// Whether a transpose is right on the emulator when the first wait of `lane` for `other` is left out.
fn survives_without(missing: Option<(Lane, Lane)>, seed: u64) -> bool {
    let overrides = Overrides { seed, tile_memory: Some(24 << 10), ..Default::default() };
    let engine = Engine::builder().device(DeviceChoice::Emulator).overrides(overrides).open().unwrap();
    let (mut input, mut output) = (engine.pinned::<u32>(96, 96).unwrap(), engine.pinned::<u32>(96, 96).unwrap());
    input.as_mut_slice().iter_mut().zip(0..).for_each(|(cell, number)| *cell = number);

    let mut missing = missing;
    let derive = |waits: &mut Waits, step: &Step| {
        let mut after = waits.before(step);
        if let Some((_, other)) = missing.take_if(|&mut (lane, other)| lane == step.lane() && after[other] > 0) {
            after[other] = 0;
        }
        after
    };
    let prepared = engine.prepare(Operation::Transpose(input.view()), output.view_mut()).unwrap();
    // SAFETY: both operands are pinned, so no host thread takes part, and the emulator runs one command at a time.
    unsafe { engine.run_with_waits(prepared, &|_| {}, derive) }.unwrap();
    output.as_slice().iter().zip(0..).all(|(&cell, i)| cell == i % 96 * 96 + i / 96)
}

#[test]
fn a_plan_without_one_of_its_waits_goes_wrong_on_the_emulator() {
    use Lane::*;
    assert!((0..16).all(|seed| survives_without(None, seed)));
    for wait in [(Compute, Upload), (Download, Compute), (Upload, Compute), (Compute, Download)] {
        assert!((0..16).any(|seed| !survives_without(Some(wait), seed)), "nothing noticed {wait:?}");
    }
}

#[test]
fn verification_fails_on_one_wrong_entry() {
    let (a, mut c) = ([0.5f32, 1.5, -2.0, 3.0], [-2.75f32, 5.25, -7.0, 6.0]);
    let verdict = |c: &[f32]| {
        let (a, c) = (View::new(&a, 2, 2).unwrap(), View::new(c, 2, 2).unwrap());
        super::matmul::verify(a, a, c, 2).map(|check| check.entries).map_err(|error| error.kind())
    };
    assert_eq!(verdict(&c), Ok(4));
    for wrong in [6.0001, f32::NAN, f32::INFINITY] {
        c[3] = wrong;
        assert_eq!(verdict(&c), Err(ErrorKind::Verification), "{wrong}");
    }
    let a = View::new(&a, 2, 2).unwrap();
    assert!(super::transpose::verify(a, a.t()).is_ok() && super::transpose::verify(a, a).is_err());
    assert!(super::random::verify(0, a).is_err());
}
