//! The forms in which the tensor cores take their factors, and which of them serves a product.

use super::blocking::Problem;
use crate::{DType, Precision};
use kernels::tensor::{STEP_ROWS, pack::PACK_LINES, parts::PARTS};
use simt::launch::{Arch, Kernel};
use simt::tensor::LINE_BYTES;

/// Over a shorter depth, plain arithmetic makes so few roundings that splitting would be less accurate.
const SHALLOWEST_SPLIT: usize = 512;

/// What the [lines](simt::tensor) of a packed panel hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lines {
    F64,
    /// f32, as three bf16 parts.
    Split,
    Tf32,
    Bf16,
    F16,
}

impl Lines {
    pub fn for_problem(problem: &Problem) -> Option<Self> {
        let both_are = |dtype| problem.factors.iter().all(|factor| factor.dtypes() == [dtype]);
        match (problem.arithmetic, problem.machine.precision) {
            _ if problem.machine.arch < Arch::Sm80 || problem.depth == 0 => None,
            (DType::F64, _) => problem.machine.has_f64_tensor_cores().then_some(Self::F64),
            _ if both_are(DType::BF16) => Some(Self::Bf16),
            _ if both_are(DType::F16) => Some(Self::F16),
            (_, Precision::Tf32) => Some(Self::Tf32),
            (_, Precision::Bf16) => Some(Self::Bf16),
            (_, Precision::Full) => (problem.depth >= SHALLOWEST_SPLIT).then_some(Self::Split),
        }
    }

    /// The depth of one step of the product, and the rows of lines that it takes.
    pub fn step(self) -> (usize, usize) {
        match self {
            Self::Split => (LINE_BYTES / 2, PARTS),
            Self::F64 => (STEP_ROWS * LINE_BYTES / 8, STEP_ROWS),
            Self::Tf32 => (STEP_ROWS * LINE_BYTES / 4, STEP_ROWS),
            Self::Bf16 | Self::F16 => (STEP_ROWS * LINE_BYTES / 2, STEP_ROWS),
        }
    }

    /// The kernel that makes them from cells of this type, if there is one.
    pub fn packer(self, dtype: DType) -> Option<&'static Kernel> {
        let [same_f64, same_short, to_bf16, to_tf32, to_parts] = &PACK_LINES;
        match (dtype, self) {
            (DType::F64, Self::F64) => Some(same_f64),
            (DType::BF16, Self::Bf16) | (DType::F16, Self::F16) => Some(same_short),
            (DType::F32, Self::Bf16) => Some(to_bf16),
            (DType::F32, Self::Tf32) => Some(to_tf32),
            (DType::F32, Self::Split) => Some(to_parts),
            _ => None,
        }
    }

    /// What rounding a cell of this type costs, in half-units of f32's last place.
    pub fn roundings(self, dtype: DType) -> usize {
        match (dtype, self) {
            (DType::F32, Self::Bf16) => 1 << 16,
            (DType::F32, Self::Tf32) => 1 << 13,
            _ => 0,
        }
    }

    pub fn name(self) -> &'static str {
        ["f64", "three bf16 parts", "tf32", "bf16", "f16"][self as usize]
    }
}
