//! The engine's own staging ring, with no kernel behind it.

use super::{Lab, OnHost};
use crate::device::DeviceAddress;
use crate::matrix::{Rect, Storage};
use crate::plan::{Machine, OnDevice, Operand, Place, Recorded, Ring, Tile};
use crate::run::{self, Addresses, StagingThreads, Timeline};
use crate::streams::{Buffer, Device};
use crate::{Builder, Result, View, ViewMut, Writable};

/// A ring of pinned staging buffers, and the threads that fill them. As in an engine, both are set up once.
pub struct StagingRing<'a> {
    lab: &'a Lab<'a>,
    machine: Machine,
    threads: StagingThreads,
    slots: OnHost<'a, u8>,
}

impl Lab<'_> {
    /// A ring of the size that an engine takes by default.
    pub fn staging_ring(&self) -> Result<StagingRing<'_>> {
        let (_, machine) = Builder::default().machine(&**self.engine.device())?;
        let endless = [false, true].map(|is_output| staged((1, 1 << 40), 1 << 40, is_output));
        let slots = self.pinned((1, Ring::for_operands(&machine, &endless)?.bytes))?;
        Ok(StagingRing { lab: self, machine, threads: StagingThreads::new()?, slots })
    }
}

impl StagingRing<'_> {
    /// Packs the bytes of `source` into the start of `buffer`, and at the same time fills `target` from the end of `buffer`.
    /// Both go through the ring, even if they are pinned. The call returns when both are done.
    ///
    /// # Panics
    /// If `buffer` is too small for both, or belongs to another device.
    pub fn transfer(
        &mut self,
        buffer: &mut Buffer<u8, Device>,
        source: Option<View>,
        target: Option<ViewMut>,
    ) -> Result<()> {
        let (nothing, target) = (View::new::<u8>(&[], 0, 0)?, target.map(Writable::from));
        let views = [source.unwrap_or(nothing), target.map_or(nothing, |target| *target)];
        let operands @ [source_bytes, target_bytes] = [(views[0], false), (views[1], true)]
            .map(|(view, is_output)| staged(view.shape(), view.strides().0.unsigned_abs(), is_output));

        let (device, size) = (self.lab.engine.device(), Rect::whole(buffer.view().shape()).element_count());
        let (Storage::Resident(memory, start), Storage::Pinned(slots)) =
            (buffer.view().storage(), self.slots.view().storage())
        else {
            unreachable!("each buffer is in the space that its type names");
        };
        assert!(memory.device() == slots.device() && source_bytes.bytes() + target_bytes.bytes() <= size);

        // The runner reads far enough ahead for the downloads to start beside the uploads.
        let plan = Recorded::new(&self.machine, &operands, String::new(), |program| {
            let tile = |offset, operand: Operand| Tile::dense(OnDevice, offset, operand.shape, 1);
            program.load(0, Rect::whole(source_bytes.shape), tile(0, source_bytes))?;
            program.store(tile(size - target_bytes.bytes(), target_bytes), 1, Rect::whole(target_bytes.shape))
        })?;
        let addresses = Addresses {
            device: Some((DeviceAddress(start), size)),
            ring: Some((slots, self.slots.as_slice().len())),
            operands: &views,
            outputs: &[None, target],
            writes_a_mapping: false,
        };
        // SAFETY: the plan is for these operands, and launches no kernel. The buffer, the ring and the target are all
        // borrowed exclusively.
        unsafe { run::run(&**device, &self.threads, &addresses, &plan, None, &mut Timeline::new(false, &|_| Ok(()))) }
    }
}

/// A matrix of bytes that passes through the ring.
fn staged(shape: (usize, usize), pitch: usize, is_output: bool) -> Operand {
    let place = Place::Pageable;
    Operand { place, shape, pitch, element_size: 1, is_output, is_updated: false, is_aligned: false, cached: None }
}
