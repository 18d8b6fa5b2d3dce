//! The formats that pack each panel with one kernel, and multiply two packed panels with another on the tensor cores.

use super::interface::{Error, Format, Launch, Multiplier, Rated};
use super::plain::{GemmKernel, Plain};
use crate::gemm::packing::{Packing, Swizzled};
use crate::gemm::problem::{Problem, SIDES};
use crate::pass::operands::TypedTile;
use crate::plan::{Program, Reachable, Tile};
use crate::{DType, Precision, Result};
use kernels::gemm::pack::{BF16_PRECISION, PACK, PackArguments, Same, TF32_PRECISION, Truth};
use kernels::gemm::plain::GemmPlainPipelinedArguments;
use kernels::gemm::wgmma::{GEMM_WGMMA, GEMM_WGMMA_ROUNDING, GemmWgmmaRoundingArguments};
use kernels::gemm::{mma::GEMM_MMA, mma_wide::GEMM_MMA_WIDE};
use simt::launch::Instance;
use simt::tensor::{Bf16, F16, Tf32};

/// Each instruction on 16-bit floats or on tf32 rounds its sum towards zero.
const TOWARDS_ZERO: Error = Error::Roundings { per_term: 2, fixed: 2 };

pub type Candidate = Rated<GemmPlainPipelinedArguments>;

pub fn rated(kernel: GemmKernel, speed: f64, emulated_seconds_per_term: f64) -> Candidate {
    Rated { kernel, speed, emulated_seconds_per_term }
}

/// The three GEMM kernels for one type of input, with their speeds, from the fastest to the slowest. The emulator takes
/// `slowdown` times as long for this type as for bf16.
macro_rules! ranked {
    ($input:ty, [$wgmma:expr, $wide:expr, $mma:expr], $slowdown:expr) => {
        vec![
            rated(GEMM_WGMMA::<$input>::instance().into_family(), $wgmma, 0.5e-9 * $slowdown),
            rated(GEMM_MMA_WIDE::<$input>::instance().into_family(), $wide, 3e-9 * $slowdown),
            rated(GEMM_MMA::<$input, 3>::instance().into_family(), $mma, 3e-9 * $slowdown),
        ]
    };
}
pub(super) use ranked;

/// A packing kernel, and the layout that it makes.
#[derive(Clone, Copy)]
pub struct Packer {
    kernel: Instance<PackArguments>,
    layout: Swizzled,
}

impl Packer {
    /// The packer that keeps the bits of each number. It writes a boolean as 0 or 1.
    pub fn exact(dtype: DType) -> Self {
        let kernel = match dtype {
            DType::F64 => PACK::<u64, Same, 2>::instance(),
            DType::F16 | DType::BF16 => PACK::<u16, Same, 8>::instance(),
            DType::Bool => PACK::<u8, Truth, 16>::instance(),
            _ => PACK::<u8, Same, 16>::instance(),
        };
        Self { kernel, layout: Swizzled::of(dtype) }
    }

    /// The packer that rounds f32 numbers to `precision` bits, and gives each as much room as a number of type `stored_as`.
    fn rounding(kernel: Instance<PackArguments>, precision: u32, stored_as: DType) -> Self {
        let rounding = 1.0 / f64::from(1 << precision);
        Self { kernel, layout: Swizzled { from: DType::F32, rounding, ..Swizzled::of(stored_as) } }
    }
}

#[derive(Clone, Copy)]
struct Packed {
    packers: [Packer; 2],
    gemm: Plain,
    /// The kernel that takes the place of `gemm` for a result of 16-bit floats.
    rounding: Option<Instance<GemmWgmmaRoundingArguments>>,
}

impl Multiplier for Packed {
    fn pack(&self, program: &mut Program, side: usize, panel: TypedTile, packed: Tile<Reachable>) -> Result<()> {
        let arguments = PackArguments { panel: panel.tile, transposed: panel.transposed, packed };
        program.launch(self.packers[side].kernel, packed.shape(), arguments)
    }

    fn multiply(&self, program: &mut Program, launch @ Launch { a, b, accumulators: c, .. }: Launch) -> Result<()> {
        match self.rounding.filter(|_| c.element_size == size_of::<u16>()) {
            Some(kernel) => {
                program.launch(kernel, c.shape(), GemmWgmmaRoundingArguments { a: a.tile, b: b.elements.tile, c })
            }
            None => self.gemm.multiply(program, launch),
        }
    }
}

/// The format in which the tensor cores multiply numbers of the type that is called `name`.
pub fn format(name: &'static str, packers: [Packer; 2], gemm: Candidate, accumulator: DType) -> Format {
    Format {
        on_tensor_cores: Some(name),
        // Narrower types may get the kernel with wide tiles, which cannot subtract.
        can_subtract: accumulator == DType::F64,
        packing: packers.map(|packer| Packing::Swizzled(packer.layout)),
        ..Format::new(Packed { packers, gemm: Plain(gemm.kernel), rounding: None }, gemm, accumulator)
    }
}

/// f64 on the tensor cores of a data centre card.
pub fn double(problem: &Problem) -> Option<Format> {
    let machine = &problem.machine;
    if problem.arithmetic != DType::F64 || !machine.has_f64_tensor_cores() {
        return None;
    }
    let ranked = [(GEMM_MMA::<f64, 6>::instance(), 1.65), (GEMM_MMA::<f64, 3>::instance(), 1.6)];
    let (kernel, speed) = ranked.into_iter().find(|(kernel, _)| machine.can_run(kernel))?;
    let gemm = rated(kernel.into_family(), speed / machine.f64_slowdown, 2.8e-9);
    Some(format("f64", [Packer::exact(DType::F64); 2], gemm, DType::F64))
}

/// f16, bf16 or tf32, for factors that have such a type or that may be rounded to one.
pub fn narrow(problem: &Problem) -> Option<Format> {
    let is = |side: usize, dtype: DType| problem.untouched_dtype(side) == Some(dtype);
    let both_are = |dtype: DType| SIDES.into_iter().all(|side| is(side, dtype));
    let precision = problem.machine.precision;

    let (name, packers, ranked, share_of_bf16) = if problem.arithmetic != DType::F32 {
        return None;
    } else if both_are(DType::F16) {
        ("f16", [Packer::exact(DType::F16); 2], ranked!(F16, [10.0, 7.0, 4.0], 1.0), 1.0)
    } else if both_are(DType::BF16) || precision == Precision::Bf16 {
        let rounding = Packer::rounding(PACK::<f32, Bf16, 8>::instance(), BF16_PRECISION, DType::BF16);
        let packers = SIDES.map(|side| if is(side, DType::BF16) { Packer::exact(DType::BF16) } else { rounding });
        ("bf16", packers, ranked!(Bf16, [10.5, 7.0, 4.0], 1.0), 1.0)
    } else if precision == Precision::Tf32 {
        let rounding = Packer::rounding(PACK::<f32, Tf32, 4>::instance(), TF32_PRECISION, DType::F32);
        ("tf32", [rounding; 2], ranked!(Tf32, [5.2, 3.5, 2.0], 2.0), 0.5)
    } else {
        return None;
    };
    let gemm = Rated::on_tensor_cores(&problem.machine, ranked, share_of_bf16)?;
    let rounding = match problem.output.dtype {
        DType::F16 if both_are(DType::F16) => Some(GEMM_WGMMA_ROUNDING::<F16>::instance()),
        DType::BF16 if both_are(DType::BF16) => Some(GEMM_WGMMA_ROUNDING::<Bf16>::instance()),
        _ => None,
    };
    let rounding = rounding.filter(|kernel| problem.machine.can_run(kernel));
    Some(Format {
        method: Box::new(Packed { packers, gemm: Plain(gemm.kernel), rounding }),
        rounds_to: rounding.map(|_| problem.output.dtype),
        error: TOWARDS_ZERO,
        ..format(name, packers, gemm, DType::F32)
    })
}
