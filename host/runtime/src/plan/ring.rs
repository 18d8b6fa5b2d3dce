//! The pinned ring, through which files and pageable memory are staged.

use super::{Layout, Machine, Operand, Place, Slots, slots::SLOT_ALIGNMENT};
use crate::base::{Advice, Setting};
use crate::{Error, ErrorKind, Result, base::size};

/// The usual size of a slot. Between two copies, a copy engine pauses for about a tenth of the time that such a slot
/// takes.
const USUAL_SLOT: usize = 4 << 20;

/// In a job that stages at least this many bytes, slots of twice the usual size can gain more than their pinning and
/// their slower start cost.
const LONG_JOB_BYTES: usize = 1 << 30;

/// A ring has at least this many slots each way, so that some can fill while others drain.
const FEWEST_SLOTS: usize = 4;

/// More slots buy no more overlap, take longer to pin, and no longer fit in the CPU's last cache.
const MOST_SLOTS: usize = 8;

/// The slots of pinned memory that one job stages its copies in.
#[derive(Clone, Copy, Debug)]
pub struct Ring {
    /// The slots on the way to the device.
    pub inward: Slots,
    /// The slots on the way from the device.
    pub outward: Slots,
    /// The size of all the slots together.
    pub bytes: usize,
}

impl Ring {
    /// A ring for whichever of these operands are staged.
    pub fn for_operands(machine: &Machine, operands: &[Operand]) -> Result<Self> {
        let staged = |outward| operands.iter().filter(move |it| it.is_staged() && it.moves(outward));
        let traffic = [false, true].map(|outward| staged(outward).map(Operand::bytes).sum::<usize>());
        let directions = traffic.iter().filter(|&&bytes| bytes > 0).count().max(1);
        let share = machine.pinned_budget / directions;
        let best = best_slot(traffic, operands.iter().any(|it| it.place == Place::File));
        // A zero-copy kernel holds a slot for each of its staged operands at once.
        let held_at_once = |outward| staged(outward).filter(|it| it.bytes() > 0).count();
        let fewest_slots = FEWEST_SLOTS.max(held_at_once(false)).max(held_at_once(true));
        let largest = (share / fewest_slots).min(best) / SLOT_ALIGNMENT * SLOT_ALIGNMENT;
        if largest == 0 && traffic != [0, 0] {
            let page = size(machine.host_page);
            let message =
                format!("the pinned memory budget is too small: files and pageable memory need a page, {page}");
            return Err(Error::new(ErrorKind::Budget, message).with_help(Advice::naming(
                "give ",
                Setting::PinnedMemory(1 << 20),
                " or more",
            )));
        }

        let mut layout = Layout::default();
        let [inward, outward] = [false, true].map(|outward| {
            let bytes = traffic[usize::from(outward)];
            let slot = bytes.next_multiple_of(SLOT_ALIGNMENT).min(largest).max(SLOT_ALIGNMENT);
            let wanted = (2 * bytes.div_ceil(slot)).min(MOST_SLOTS).max(held_at_once(outward));
            layout.slots(wanted.min(share / slot), slot)
        });
        Ok(Self { inward, outward, bytes: layout.bytes })
    }

    /// The most elements of an operand that can be in pinned memory in one piece.
    pub fn most_elements(&self, operands: &[Operand], operand: usize) -> usize {
        let operand = &operands[operand];
        let slots = [(false, self.inward), (true, self.outward)].into_iter();
        let used = slots.filter(|&(outward, _)| operand.is_staged() && operand.moves(outward));
        used.map(|(_, slots)| slots.bytes_each / operand.element_size).min().unwrap_or(usize::MAX)
    }
}

/// The best size of a slot for this many bytes each way. Traffic that is heavy in both directions is slower through a
/// large ring. Files keep the small ring too, because reading them counts on its staying in the CPU's cache.
fn best_slot([inward, outward]: [usize; 2], has_a_file: bool) -> usize {
    let is_mostly_one_way = inward.max(outward) / 2 >= inward.min(outward);
    let is_long = inward.saturating_add(outward) >= LONG_JOB_BYTES;
    if is_long && is_mostly_one_way && !has_a_file { 2 * USUAL_SLOT } else { USUAL_SLOT }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_long_job_in_memory_that_goes_mostly_one_way_has_large_slots() {
        let mebibytes = |traffic: [usize; 2], has_a_file| best_slot(traffic.map(|it| it << 20), has_a_file) >> 20;
        assert_eq!([[4000, 0], [2000, 1000], [10, 4000]].map(|traffic| mebibytes(traffic, false)), [8; 3]);
        assert_eq!([[900, 0], [4000, 4000], [3000, 2000]].map(|traffic| mebibytes(traffic, false)), [4; 3]);
        assert_eq!(mebibytes([4000, 0], true), 4);
    }
}
