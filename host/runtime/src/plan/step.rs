//! The steps of a plan, and what each reads and writes.

use super::{InCache, OnDevice, Pinned, Reachable, Tile};
use crate::matrix::Rect;
use simt::launch::{Arguments, Instance, Kernel, Parameter, Value};
use std::fmt;
use std::ops::{Index, IndexMut};

/// One of the stages that data passes through. They all work at once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize), serde(rename_all = "lowercase"))]
pub enum Lane {
    /// Host threads copy from a file or pageable memory into the pinned ring.
    Read,
    /// A stream copies from pinned to device memory.
    Upload,
    /// A stream runs kernels.
    #[default]
    Compute,
    /// A second stream runs the kernels that a program has [given priority](super::Program::with_priority).
    Priority,
    /// A stream copies from device to pinned memory.
    Download,
    /// Host threads copy from the pinned ring to a file or pageable memory.
    Write,
}

impl Lane {
    /// The lanes, in the order in which data passes through them.
    pub const ALL: [Self; 6] = [Self::Read, Self::Upload, Self::Compute, Self::Priority, Self::Download, Self::Write];

    fn name(self) -> &'static str {
        ["read", "upload", "compute", "priority", "download", "write"][self as usize]
    }

    /// Whether the lane is a stream, which runs its steps one after another. The host's threads take several steps at
    /// once.
    pub(crate) fn is_stream(self) -> bool {
        !matches!(self, Self::Read | Self::Write)
    }
}

impl fmt::Display for Lane {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.name())
    }
}

/// One value for each lane.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PerLane<T>([T; Lane::ALL.len()]);

impl<T> Index<Lane> for PerLane<T> {
    type Output = T;

    fn index(&self, lane: Lane) -> &T {
        &self.0[lane as usize]
    }
}

impl<T> IndexMut<Lane> for PerLane<T> {
    fn index_mut(&mut self, lane: Lane) -> &mut T {
        &mut self.0[lane as usize]
    }
}

impl PerLane<u64> {
    /// Raises each lane's count to the other's, where that is higher.
    pub(crate) fn raise(&mut self, other: Self) {
        Lane::ALL.into_iter().for_each(|lane| self[lane] = self[lane].max(other[lane]));
    }
}

impl PerLane<f64> {
    /// The sum over all the lanes.
    pub fn total(&self) -> f64 {
        self.0.iter().sum()
    }

    /// The lane with the largest value. A tie goes to the compute lane.
    pub fn busiest(&self) -> Lane {
        Lane::ALL.into_iter().fold(Lane::Compute, |best, lane| if self[lane] > self[best] { lane } else { best })
    }
}

/// One argument of a launch.
#[derive(Clone, Copy, Debug)]
pub enum StepArgument {
    /// A tile that the kernel only reads.
    Reads(Tile<Reachable>),
    /// A tile that the kernel writes, and may read too.
    Writes(Tile<Reachable>),
    /// The bits of a scalar.
    Scalar(u64),
}

impl StepArgument {
    fn parameter(self) -> Parameter {
        match self {
            Self::Reads(tile) => Parameter::Matrix { element_bytes: tile.element_size, writable: false },
            Self::Writes(tile) => Parameter::Matrix { element_bytes: tile.element_size, writable: true },
            Self::Scalar(_) => Parameter::Number,
        }
    }
}

/// The struct `S` of a kernel's named arguments, with a [`Tile`] for each matrix.
pub trait Tiles<S>: Arguments<S, Tile<Reachable>, Tile<Reachable>> {}

impl<S, A: Arguments<S, Tile<Reachable>, Tile<Reachable>>> Tiles<S> for A {}

/// One copy or one launch. `part` is a rectangle of the operand with the number `operand`, as that is stored.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "each variant's description covers its fields")]
pub enum Step {
    /// The host's threads copy a part of an operand `to` a slot of the ring.
    Read { operand: usize, part: Rect, to: Tile<Pinned> },
    /// A copy engine moves a tile `from` pinned memory `to` the job's device memory.
    Upload { from: Tile<Pinned>, to: Tile<OnDevice> },
    /// A copy engine moves a tile `from` pinned memory `to` a cache.
    Fill { from: Tile<Pinned>, to: Tile<InCache> },
    /// A part of a packed operand comes `to` the job's device memory. Before a plan runs, this step is replaced with the
    /// steps that upload the packed bytes and unpack them.
    Unpack { operand: usize, part: Rect, to: Tile<OnDevice> },
    /// A `kernel` runs with these `arguments`, on a `grid` of thread blocks along x and y. If it `has_priority`, it runs in
    /// the lane [`Lane::Priority`].
    Launch { kernel: &'static Kernel, grid: [usize; 2], arguments: Vec<StepArgument>, has_priority: bool },
    /// A copy engine moves a tile `from` the job's device memory `to` pinned memory.
    Download { from: Tile<OnDevice>, to: Tile<Pinned> },
    /// The host's threads copy `from` a slot of the ring to a part of an operand.
    Write { from: Tile<Pinned>, operand: usize, part: Rect },
}

impl Step {
    /// A launch with one thread block for each of the kernel's tiles in `result`, and `splits` layers of those along y.
    pub fn of_instance<S>(
        kernel: Instance<S>,
        result: (usize, usize),
        splits: usize,
        arguments: impl Tiles<S>,
    ) -> Self {
        let arguments = kernel.bind(arguments).into_iter().map(|value| match value {
            Value::Read(tile) => StepArgument::Reads(tile),
            Value::Write(tile) => StepArgument::Writes(tile),
            Value::Scalar(word) => StepArgument::Scalar(word),
        });
        let arguments: Vec<StepArgument> = arguments.collect();
        let signature = arguments.iter().map(|argument| argument.parameter());
        assert!(signature.eq(kernel.parameters.iter().copied()), "wrong arguments for {}", kernel.name);
        let grid = [kernel.blocks_to_cover(result), splits];
        Self::Launch { kernel: kernel.kernel(), grid, arguments, has_priority: false }
    }

    /// The lane that carries the step out.
    pub fn lane(&self) -> Lane {
        match self {
            Self::Read { .. } => Lane::Read,
            Self::Upload { .. } | Self::Fill { .. } => Lane::Upload,
            Self::Launch { has_priority: true, .. } => Lane::Priority,
            Self::Launch { .. } | Self::Unpack { .. } => Lane::Compute,
            Self::Download { .. } => Lane::Download,
            Self::Write { .. } => Lane::Write,
        }
    }

    /// The kernel's name, or else the lane's.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Launch { kernel, .. } => kernel.name,
            _ => self.lane().name(),
        }
    }

    /// Every tile that the step touches, each with whether the step writes it.
    pub fn tiles(&self) -> Vec<(Tile<Reachable>, bool)> {
        match self {
            Self::Read { to, .. } => vec![(to.reachable(), true)],
            Self::Unpack { to, .. } => vec![(to.reachable(), true)],
            Self::Upload { from, to } => vec![(from.reachable(), false), (to.reachable(), true)],
            Self::Fill { from, to } => vec![(from.reachable(), false), (to.reachable(), true)],
            Self::Download { from, to } => vec![(from.reachable(), false), (to.reachable(), true)],
            Self::Write { from, .. } => vec![(from.reachable(), false)],
            Self::Launch { arguments, .. } => (arguments.iter())
                .filter_map(|argument| match *argument {
                    StepArgument::Reads(tile) => Some((tile, false)),
                    StepArgument::Writes(tile) => Some((tile, true)),
                    StepArgument::Scalar(_) => None,
                })
                .collect(),
        }
    }

    /// The bytes that cross PCIe to the device, or from it, whether a copy engine or a kernel moves them.
    pub fn pcie_bytes(&self, from_device: bool) -> usize {
        let crosses = |(tile, writes): &(Tile<Reachable>, bool)| {
            matches!(tile.space, Reachable::Mapped(_)) && *writes == from_device
        };
        let tiles = if self.lane().is_stream() { self.tiles() } else { Vec::new() };
        tiles.into_iter().filter(crosses).map(|(tile, _)| tile.bytes()).sum()
    }
}
