//! A plan that is nothing but its program. The outline comes from a rehearsal of that program.

use super::{Emit, Machine, Operand, Outline, Plan, Program, Ring};
use crate::Result;

/// The plan of the program that `write` writes. It must write the same steps each time that it is called.
pub struct Recorded<F> {
    /// The device that the program is written for.
    pub machine: Machine,
    /// The matrices that the program reads and writes.
    pub operands: Vec<Operand>,
    /// The ring through which the program stages its operands.
    pub ring: Ring,
    /// What the program needs and does in all.
    pub outline: Outline,
    /// Writes the program's steps.
    pub write: F,
}

impl<F: Fn(&mut Program) -> Result<()> + Sync> Recorded<F> {
    /// Rehearses the program, and fails if it takes more than the budgets. `summary` says in words how it cuts its matrices.
    pub fn new(machine: &Machine, operands: &[Operand], summary: String, write: F) -> Result<Self> {
        let ring = Ring::for_operands(machine, operands)?;
        let outline = Outline { summary, ..Program::rehearse(machine, operands, ring, &write)? };
        if outline.device_bytes > machine.device_budget {
            return Err(machine.budget_too_small(outline.device_bytes));
        }
        Ok(Self { machine: machine.clone(), operands: operands.into(), ring, outline, write })
    }
}

impl<F: Fn(&mut Program) -> Result<()> + Sync> Plan for Recorded<F> {
    fn outline(&self) -> Outline {
        self.outline.clone()
    }

    fn steps(&self, emit: Emit) -> Result<()> {
        (self.write)(&mut Program::new(&self.machine, &self.operands, self.ring, emit))
    }
}
