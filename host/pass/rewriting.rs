//! Adds steps to a job's plan without the operation's knowing, as unpacking and the filling of caches do.

use super::Job;
use crate::Result;
use crate::plan::{Machine, Operand, Outline, Plan, Program, Recorded, Ring, Step};

/// Counting this many steps takes about a millisecond.
const STEPS_PER_POLL: usize = 4096;

impl<'a> Job<'a> {
    /// The same job with another program, which `write` makes from the present plan.
    ///
    /// The `added` operands pass through a ring of their own, because on the zero-copy route the operation's staging buffers
    /// wait for their kernel. The present plan must leave half of the pinned budget for that ring.
    ///
    /// The new traffic depends on every tile, so it is counted step by step, which takes far less time than the job. Each step
    /// is shown to `inspect` then, and `poll` is asked now and then whether to go on.
    pub(super) fn rewritten(
        self,
        (machine, added, device_bytes): (&Machine, &[Operand], usize),
        write: impl Fn(&mut Program, &dyn Plan) -> Result<()> + Sync + 'a,
        mut inspect: impl FnMut(&Step),
        poll: &dyn Fn() -> Result<()>,
    ) -> Result<Self> {
        let (old, operation) = (self.plan.outline(), self.plan);
        let ring = Ring::for_operands(&Machine { pinned_budget: machine.pinned_budget / 2, ..machine.clone() }, added)?;
        let ring = Ring { inward: ring.inward.after(old.ring_bytes), ..ring };
        let (mut bytes_uploaded, mut steps, operands) = (0, 0usize, self.operands.described.clone());
        let mut count = |step: Step| {
            inspect(&step);
            (bytes_uploaded, steps) = (bytes_uploaded + step.pcie_bytes(false), steps + 1);
            if steps.is_multiple_of(STEPS_PER_POLL) { poll() } else { Ok(()) }
        };
        write(&mut Program::new(machine, &operands, ring, &mut count), &*operation)?;

        let outline = Outline { device_bytes, ring_bytes: old.ring_bytes + ring.bytes, bytes_uploaded, ..old };
        let write = move |program: &mut Program| write(program, &*operation);
        Ok(Self { plan: Box::new(Recorded { machine: machine.clone(), operands, ring, outline, write }), ..self })
    }
}
