//! Unpacks [packed sources](Packed) on the card, as part of whichever job reads them.
//!
//! An operation is planned as if a packed operand were dense. Wherever it loads a part of one, its plan has a
//! [`Step::Unpack`]. That step is replaced here with the steps that bring the packed bytes, and with the kernel that unpacks
//! them into the operation's own tile. The packed bytes are operands like any other, so a cache can hold them.

mod gathered;
mod sparse;
mod two_bits;

use super::{Job, Operands, Pass};
use crate::matrix::{Packed, Packing, Picks, Rect};
use crate::plan::{Layout, Machine, OnDevice, Place, Plan, Program, Reachable, SLOT_ALIGNMENT, Slots, Step, Tile};
use crate::{Result, View, Writable};
use std::ops::Range;

/// One staging buffer fills, a kernel reads another, and a third absorbs the jitter between those two.
const BUFFERS: usize = 3;

/// A staging buffer for packed bytes takes at most one part in so many of the budget.
const PARTS_OF_THE_BUDGET: usize = 32;

/// A larger staging buffer would save no time.
const LARGEST_BUFFER_BYTES: usize = 64 << 20;

/// A staging buffer for lists of indices is this many times smaller than one for packed bytes.
const LIST_BUFFER_DIVISOR: usize = 8;

impl<'a> Job<'a> {
    /// Plans a pass whose operands may be packed. `blank` has no operands yet. `poll` is asked now and then whether to go on.
    pub(super) fn with_unpacking(
        pass: &dyn Pass<'a>,
        outputs: &[Writable<'a>],
        (machine, blank): (&Machine, &Operands<'a>),
        poll: &dyn Fn() -> Result<()>,
    ) -> Result<Self> {
        let buffer_bytes = (machine.device_budget / PARTS_OF_THE_BUDGET).min(LARGEST_BUFFER_BYTES);
        let plan = |machine: &Machine| {
            // On the zero-copy route, kernels read their tiles in the host's memory, so the host unpacks them.
            let mut job = pass.plan(machine, Operands { unpacks: !machine.zero_copy, ..blank.clone() }, outputs)?;
            let (outline, own_operands) = (job.plan.outline(), job.operands.views.len());
            let memory = Layout { bytes: outline.device_bytes.next_multiple_of(SLOT_ALIGNMENT) };
            let mut setup = Setup { operands: &mut job.operands, memory, buffer_bytes };
            let unpackers: Vec<_> = (0..own_operands).map(|operand| setup.unpacker(operand)).collect();
            let device_bytes = setup.memory.bytes;
            Ok((job, outline, unpackers, device_bytes))
        };
        let (mut job, outline, mut unpackers, mut device_bytes) = plan(machine)?;
        if unpackers.iter().all(Option::is_none) {
            return Ok(job);
        }

        // The packed bytes have staging buffers and a ring of their own, for which the operation must leave room.
        let own_bytes = (device_bytes - outline.device_bytes).next_multiple_of(SLOT_ALIGNMENT);
        let rest = Machine {
            device_budget: machine.device_budget.saturating_sub(own_bytes),
            held_bytes: machine.held_bytes + own_bytes,
            pinned_budget: machine.pinned_budget / 2,
            ..machine.clone()
        };
        if device_bytes > machine.device_budget || outline.ring_bytes > rest.pinned_budget {
            (job, _, unpackers, device_bytes) = plan(&rest)?;
        }
        if device_bytes > machine.device_budget {
            return Err(machine.budget_too_small(device_bytes));
        }
        let added = job.operands.described[unpackers.len()..].to_vec();
        let write = move |program: &mut Program, operation: &dyn Plan| {
            let mut unpackers = unpackers.clone();
            operation.steps(&mut |step| match step {
                Step::Unpack { operand, part, to } => {
                    unpackers[operand].as_mut().expect("the operand is packed").unpack(program, part, to)
                }
                other => program.emit(other),
            })
        };
        let mut staged_bytes = vec![0; job.operands.views.len()];
        let count_staged = |step: &Step| {
            if let Step::Read { operand, to, .. } = *step {
                staged_bytes[operand] += to.bytes();
            }
        };
        let job = job.rewritten((machine, &added, device_bytes), write, count_staged, poll)?;
        Ok(Self { staged_bytes, ..job })
    }
}

/// Writes the steps that unpack parts of one operand.
#[derive(Clone)]
struct Unpacker<'a> {
    /// Where the operand starts in its packed source.
    corner: (usize, usize),
    kernel: Kernel<'a>,
}

#[derive(Clone)]
enum Kernel<'a> {
    Gathered(Box<gathered::Gathered<'a>>),
    TwoBits(Box<two_bits::TwoBits<'a>>),
    Sparse(Box<sparse::SparseRows<'a>>),
}

impl Unpacker<'_> {
    fn unpack(&mut self, program: &mut Program, part: Rect, to: Tile<OnDevice>) -> Result<()> {
        let (top, left) = self.corner;
        let in_source = Rect { top: top + part.top, left: left + part.left, ..part };
        match &mut self.kernel {
            _ if part.element_count() == 0 => Ok(()),
            Kernel::Gathered(kernel) => kernel.unpack(program, in_source, to),
            Kernel::TwoBits(kernel) => kernel.unpack(program, in_source, to),
            Kernel::Sparse(kernel) => kernel.unpack(program, in_source, to),
        }
    }
}

/// Adds the operands and reserves the memory that unpacking takes.
struct Setup<'s, 'a> {
    operands: &'s mut Operands<'a>,
    memory: Layout,
    buffer_bytes: usize,
}

impl<'a> Setup<'_, 'a> {
    fn unpacker(&mut self, operand: usize) -> Option<Unpacker<'a>> {
        let (view, Place::Packed { .. }) = (self.operands.views[operand], self.operands.described[operand].place)
        else {
            return None;
        };
        let (Packed { packing, columns }, corner) = view.packed()?;
        let kernel = match packing {
            Packing::Gathered { matrix, rows } => {
                Kernel::Gathered(gathered::Gathered::new(self, (view, corner), matrix, [Some(rows), columns]).into())
            }
            Packing::TwoBits { bytes, values } => {
                Kernel::TwoBits(two_bits::TwoBits::new(self, bytes, values, columns).into())
            }
            Packing::Sparse { bounds, bounds_view, indices, values } => {
                Kernel::Sparse(sparse::SparseRows::new(self, bounds, [bounds_view, indices, values], columns).into())
            }
        };
        Some(Unpacker { corner, kernel })
    }

    /// Adds a matrix of packed bytes, whose staging buffers each hold at least `fewest_rows`.
    fn staged(&mut self, matrix: View<'a>, fewest_rows: usize) -> Staged<'a> {
        let ((rows, cols), size) = (matrix.shape(), matrix.dtype().size());
        let rows = (self.buffer_bytes / (cols * size).max(1)).max(fewest_rows).min(rows);
        self.with_buffers(matrix, rows * cols, BUFFERS)
    }

    /// Adds a matrix with `count` staging buffers for so many elements each.
    fn with_buffers(&mut self, matrix: View<'a>, elements: usize, count: usize) -> Staged<'a> {
        let operand = self.operands.input_by_rows(matrix).operand;
        let described = self.operands.described[operand];
        let slots = self.memory.slots(described.slots(count), elements * described.element_size);
        let capacity = if described.place == Place::Resident { usize::MAX } else { elements };
        Staged { operand, slots, capacity, unpacker: self.unpacker(operand) }
    }

    /// Adds the indices that a selection takes from one axis. Without any `picks`, it takes the whole axis.
    fn axis(&mut self, picks: Option<&'a Picks>) -> SelectedAxis<'a> {
        let list = match picks {
            Some(Picks::Listed(list)) => Some(list.indices()),
            _ => None,
        };
        let most = (self.buffer_bytes / LIST_BUFFER_DIVISOR / size_of::<u64>()).max(SLOT_ALIGNMENT / size_of::<u64>());
        let list = list.map(|list| self.with_buffers(row_of(list), most.min(list.len()), BUFFERS));
        SelectedAxis { picks: picks.cloned().unwrap_or(Picks::Adjacent(0..usize::MAX)), list }
    }
}

fn row_of(numbers: &[usize]) -> View<'_> {
    View::new::<u64>(bytemuck::cast_slice(numbers), 1, numbers.len()).expect("the numbers are one row")
}

/// The argument for a list that is not given.
fn no_list() -> Tile<Reachable> {
    Tile::dense(Reachable::Device, 0, (0, 0), size_of::<u64>())
}

/// An operand that an unpacking kernel reads, with its staging buffers.
#[derive(Clone)]
struct Staged<'a> {
    operand: usize,
    slots: Slots,
    /// The most elements that can be fetched at once.
    capacity: usize,
    /// The packed bytes may themselves have to be gathered from a cache.
    unpacker: Option<Unpacker<'a>>,
}

impl Staged<'_> {
    fn fetch(&mut self, program: &mut Program, part: Rect) -> Result<Tile<Reachable>> {
        let element_size = program.operands()[self.operand].element_size;
        match &mut self.unpacker {
            _ if part.element_count() == 0 => Ok(Tile::dense(Reachable::Device, 0, (0, 0), element_size)),
            None => program.fetch_to_device(self.operand, part, &mut self.slots),
            Some(unpacker) => {
                let slot = Tile::dense(OnDevice, self.slots.rotate(), part.shape(), element_size);
                unpacker.unpack(program, part, slot).map(|()| slot.reachable())
            }
        }
    }
}

/// The indices that a selection takes from one axis, with their list as an operand unless they are adjacent.
#[derive(Clone)]
struct SelectedAxis<'a> {
    picks: Picks,
    list: Option<Staged<'a>>,
}

impl SelectedAxis<'_> {
    /// The most positions that one launch can take.
    fn capacity(&self) -> usize {
        self.list.as_ref().map_or(usize::MAX, |list| list.capacity)
    }

    /// Brings the indices at these positions to the card, unless they are adjacent.
    fn fetch(&mut self, program: &mut Program, positions: Range<usize>) -> Result<Option<Tile<Reachable>>> {
        let part = Rect { top: 0, left: positions.start, rows: 1, cols: positions.len() };
        self.list.as_mut().map(|list| list.fetch(program, part)).transpose()
    }
}
