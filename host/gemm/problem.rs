//! What a GEMM is to compute, and on which device.

use super::matrix::{Factor, Matrix};
use super::region::Region;
use crate::pass::operands::Port;
use crate::plan::{Machine, Operand};
use crate::{DType, Precision};
use simt::launch::Arch;

/// The side of the left factor, whose positions are the rows of the result.
pub const A: usize = 0;

/// The side of the right factor, whose positions are the columns of the result.
pub const B: usize = 1;

pub const SIDES: [usize; 2] = [A, B];

#[derive(Clone, PartialEq)]
pub struct Problem {
    /// The number of positions on each side, which are M and N.
    pub length: [usize; 2],
    pub k: usize,
    /// The factors A and B, both with K down their rows.
    pub factors: [Factor; 2],
    /// The result. A vector may be stored transposed. So may a real matrix, if the region is all of it and there is no blend.
    pub output: Matrix,
    pub region: Region,
    pub blend: Option<Blend>,
    /// Whether the result is wanted only on and below its diagonal. The elements above it become undefined.
    pub skips_upper: bool,
    /// Whether each column of the factors has its mean subtracted.
    pub centers: bool,
    /// The output for the columns' means, if they are wanted. Each mean is stored as two terms, in two rows.
    pub means: Option<Port>,
    /// The output for what the format reports about its work, if a report is wanted.
    pub report: Option<Port>,
    /// The least precision that a format must work in, unless the format is exact. This is f32 or f64.
    pub arithmetic: DType,
    /// Whether a factor is complex. The output may be complex even if both factors are real.
    pub is_complex: bool,
    pub machine: Machine,
    /// The program's operands. This may be empty if all the matrices are tiles.
    pub operands: Vec<Operand>,
}

/// The terms of `C = αAB + βC`.
#[derive(Clone, Copy, PartialEq)]
pub struct Blend {
    pub alpha: f64,
    pub beta: f64,
    /// C as an input, unless β is 0.
    pub old: Option<Matrix>,
}

impl Problem {
    /// The whole product of two factors, which overwrites the output.
    pub fn new(machine: &Machine, factors: [Factor; 2], output: Matrix, arithmetic: DType) -> Self {
        let rounds = matches!(machine.precision, Precision::Tf32 | Precision::Bf16) && machine.arch >= Arch::Sm80;
        let (k, _) = factors[A].elements.shape;
        Self {
            length: output.shape.into(),
            k,
            factors,
            output,
            region: Region::All,
            blend: None,
            skips_upper: false,
            centers: false,
            means: None,
            report: None,
            arithmetic: if rounds { DType::F32 } else { arithmetic.real_part() },
            is_complex: factors.iter().any(|factor| factor.elements.dtype.is_complex()),
            machine: machine.clone(),
            operands: Vec::new(),
        }
    }

    /// The problem that fills the same output, by computing its transpose. This problem must not have a blend.
    pub fn transposed(&self) -> Self {
        let Self { length: [m, n], factors: [a, b], output, .. } = *self;
        let output = Matrix { shape: (n, m), transposed: !output.transposed, ..output };
        Self { length: [n, m], factors: [b, a], output, ..self.clone() }
    }

    pub fn is_empty(&self) -> bool {
        self.length.contains(&0)
    }

    /// Whether the epilogue must transpose each block. A vector has the same layout either way.
    pub fn transposes_result(&self) -> bool {
        self.output.transposed && !self.length.contains(&1)
    }

    /// How the elements of a factor are stored.
    pub fn storage(&self, side: usize) -> Operand {
        self.factors[side].elements.storage(&self.operands)
    }

    pub fn output_storage(&self) -> Operand {
        self.output.storage(&self.operands)
    }

    /// The type of a factor's elements, if they are multiplied just as they are stored.
    pub fn untouched_dtype(&self, side: usize) -> Option<DType> {
        let Factor { elements, chain, .. } = &self.factors[side];
        let is_prepared = !chain.is_empty() || elements.has_missing_values || self.centers || self.is_complex;
        (!is_prepared).then_some(elements.dtype)
    }

    /// Whether one packed panel serves as both A and B.
    pub fn shares_panels(&self) -> bool {
        self.region == Region::Triangle && !self.is_complex
    }

    /// The K that a kernel sees in a panel of this many rows. Complex numbers double K, and centring adds a row.
    pub fn kernel_k(&self, rows: usize) -> usize {
        (rows << u8::from(self.is_complex)) + usize::from(self.centers)
    }

    /// The M or N that a kernel sees in this many positions. Complex numbers double N.
    pub fn kernel_length(&self, side: usize, positions: usize) -> usize {
        positions << u8::from(self.is_complex && side == B)
    }
}
