//! Turns a plan's offsets into addresses.

use crate::device::{Command, Copy2d, DeviceAddress, Rows};
use crate::matrix::{PinnedAddress, Storage, View, Writable};
use crate::plan::{InCache, OnDevice, Pinned, Reachable, Step, StepArgument, Tile};

/// The memory of one job.
pub struct Addresses<'a> {
    /// The start and the size of the job's device memory, if it has any.
    pub device: Option<(DeviceAddress, usize)>,
    /// The start and the size of the job's part of the pinned ring, if it has any.
    pub ring: Option<(PinnedAddress, usize)>,
    /// The job's matrices, as they are stored.
    pub operands: &'a [View<'a>],
    /// For each operand, the right to write it, if it is an output.
    pub outputs: &'a [Option<Writable<'a>>],
    /// Whether an output in pageable memory is a mapped file. It may be an input too.
    pub writes_a_mapping: bool,
}

impl Addresses<'_> {
    /// The command that carries out a step on the device. A step of the host's threads has none.
    pub(crate) fn command(&self, step: &Step) -> Option<Command> {
        match *step {
            Step::Read { .. } | Step::Write { .. } => None,
            Step::Unpack { .. } => unreachable!("the steps that unpack have taken this step's place"),
            Step::Upload { from, to } => Some(Command::Upload(self.copy(from, to, self.on_device(to)))),
            Step::Fill { from, to } => Some(Command::Upload(self.copy(from, to, self.in_cache(to)))),
            Step::Download { from, to } => {
                self.check_writable(to.reachable());
                Some(Command::Download(self.copy(to, from, self.on_device(from))))
            }
            Step::Launch { kernel, grid, ref arguments, has_priority } => {
                let words = arguments.iter().flat_map(|argument| self.words(*argument)).collect();
                Some(Command::Launch { kernel, grid, words, has_priority })
            }
        }
    }

    pub(crate) fn pinned(&self, tile: Tile<Pinned>) -> PinnedAddress {
        match tile.space {
            Pinned::Ring => within(self.ring, tile).plus(tile.offset),
            Pinned::Operand(operand) => match self.storage_of(operand, tile) {
                Storage::Pinned(start) => start.plus(tile.offset),
                _ => unreachable!("the plan was told which operands are pinned"),
            },
        }
    }

    /// The operand's storage, once it is certain that the tile lies inside the operand.
    fn storage_of<Space: Copy>(&self, operand: usize, tile: Tile<Space>) -> Storage<'_> {
        let matrix = self.operands[operand];
        let bytes =
            matrix.footprint().filter(|_| matrix.strides().0 >= 0).map_or(0, |footprint| footprint.extent().len());
        assert!(tile.bytes() == 0 || tile.extent().end <= bytes, "a plan stays inside its operands");
        matrix.storage()
    }

    fn check_writable(&self, tile: Tile<Reachable>) {
        if let Reachable::Resident(operand) | Reachable::Mapped(Pinned::Operand(operand)) = tile.space {
            assert!(self.outputs[operand].is_some(), "a plan writes only to its outputs");
        }
    }

    fn on_device(&self, tile: Tile<OnDevice>) -> DeviceAddress {
        within(self.device, tile).plus(tile.offset)
    }

    fn in_cache(&self, tile: Tile<InCache>) -> DeviceAddress {
        let rows = self.operands[tile.space.0].cached().expect("the plan was told which operands are cached").rows;
        within(rows.address.map(|address| (DeviceAddress(address), rows.bytes())), tile).plus(tile.offset)
    }

    fn copy<Space: Copy>(&self, host: Tile<Pinned>, device: Tile<Space>, start: DeviceAddress) -> Copy2d {
        assert_eq!((host.shape(), host.element_size), (device.shape(), device.element_size));
        Copy2d {
            host: Rows { start: self.pinned(host), pitch: host.pitch * host.element_size },
            device: Rows { start, pitch: device.pitch * device.element_size },
            rows: host.rows,
            row_bytes: host.cols * host.element_size,
        }
    }

    fn words(&self, argument: StepArgument) -> Vec<u64> {
        if let StepArgument::Writes(tile) = argument {
            self.check_writable(tile);
        }
        match argument {
            StepArgument::Scalar(number) => vec![number],
            StepArgument::Reads(tile) | StepArgument::Writes(tile) => {
                let address = match tile.space {
                    // An empty tile takes the place of an argument that is not given, even in a job with no device memory.
                    _ if tile.shape() == (0, 0) => 0,
                    Reachable::Device => self.on_device(tile.in_space(OnDevice)).0,
                    Reachable::Resident(operand) => match self.storage_of(operand, tile) {
                        Storage::Resident(_, start) => start + tile.offset,
                        _ => unreachable!("the plan was told which operands are resident"),
                    },
                    Reachable::Cached(cache) => self.in_cache(tile.in_space(cache)).0,
                    Reachable::Mapped(memory) => {
                        self.pinned(tile.in_space(memory)).mapped().expect("kernels get no unpinned ring")
                    }
                };
                [address, tile.rows, tile.cols, tile.pitch].map(|word| word as u64).into()
            }
        }
    }
}

/// The start of the memory, once it is certain that the tile lies inside it.
fn within<Address, Space: Copy>(memory: Option<(Address, usize)>, tile: Tile<Space>) -> Address {
    memory.filter(|(_, bytes)| tile.extent().end <= *bytes).expect("a plan stays inside what its outline asks for").0
}
