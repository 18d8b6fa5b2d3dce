//! The operations. Each checks its shapes, chooses tiles, names kernels, and knows how to check its result.

mod matmul;
mod random;
mod sample;
#[cfg(test)]
mod tests;
mod tiling;
mod transpose;

pub use matmul::product_of;

use crate::matrix::{Storage, View, ViewMut};
use crate::plan::{Machine, Operand, Place, Plan};
use crate::{DType, Error, ErrorKind, Result, Verification};

#[derive(Clone, Copy)]
pub enum Operation<'a> {
    Transpose(View<'a>),
    Matmul(View<'a>, View<'a>),
    Random { seed: u64 },
}

/// An operation, planned for its operands.
pub struct Job<'a> {
    pub plan: Box<dyn Plan>,
    /// As they are stored, with the output last.
    pub operands: Vec<View<'a>>,
    check: Box<dyn Fn() -> Result<Verification> + 'a>,
}

impl<'a> Job<'a> {
    /// `device` tells which pinned operands the device can reach.
    pub fn new(operation: Operation<'a>, output: ViewMut<'a>, machine: &Machine, device: usize) -> Result<Self> {
        let output = output.into_view();
        let describe = |view: &View| as_operand(view, device);
        let (stored_output, output_flipped) = output.as_stored();

        Ok(match operation {
            Operation::Transpose(input) => {
                check_output(output, (input.dtype(), input.t().shape()))?;
                let (stored, flipped) = input.as_stored();
                let operands = [stored, stored_output];
                let plan =
                    transpose::Transpose::new(machine, operands.each_ref().map(describe), flipped == output_flipped)?;
                Self::of(plan, &operands, move || transpose::verify(input, output))
            }
            Operation::Matmul(a, b) => {
                check_output(output, product_of(a, b)?)?;
                // The kernels want the depth down the rows of both factors, and Cᵀ = BᵀAᵀ.
                let factors = if output_flipped { [b, a.t()] } else { [a.t(), b] };
                let [(left, turn_left), (right, turn_right)] = factors.map(View::as_stored);
                let operands = [left, right, stored_output];
                let plan = matmul::Matmul::new(machine, operands.each_ref().map(describe), [turn_left, turn_right])?;
                let roundings = plan.roundings();
                Self::of(plan, &operands, move || matmul::verify(a, b, output, roundings))
            }
            Operation::Random { seed } => {
                let plan =
                    random::Random::new(machine, describe(&stored_output), output.dtype(), seed, output_flipped)?;
                Self::of(plan, &[stored_output], move || random::verify(seed, output))
            }
        })
    }

    fn of(plan: impl Plan + 'static, operands: &[View<'a>], check: impl Fn() -> Result<Verification> + 'a) -> Self {
        Self { plan: Box::new(plan), operands: operands.into(), check: Box::new(check) }
    }

    /// After the job has run: recomputes sampled entries on the CPU.
    pub fn verify(&self) -> Result<Verification> {
        (self.check)()
    }
}

fn check_output(output: View, (dtype, (rows, cols)): (DType, (usize, usize))) -> Result<()> {
    if (output.dtype(), output.shape()) == (dtype, (rows, cols)) {
        return Ok(());
    }
    let kind = if output.dtype() == dtype { ErrorKind::Shape } else { ErrorKind::Input };
    let found = format!("{} of {}", output.describe("the output"), output.dtype());
    Err(Error::new(kind, format!("the result is {rows} x {cols} of {dtype}, and cannot be stored in {found}")))
}

fn as_operand(stored: &View, device: usize) -> Operand {
    let place = match stored.storage {
        Storage::Pinned(address) if address.device == device => Place::Pinned,
        Storage::Pinned(_) | Storage::Pageable(_) => Place::Pageable,
        Storage::File(..) | Storage::Unwritten => Place::File,
    };
    Operand { place, shape: stored.shape(), pitch: stored.strides.0.unsigned_abs(), width: stored.dtype().size() }
}
