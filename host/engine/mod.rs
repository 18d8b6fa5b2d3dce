//! The public API: an engine, its settings, the requests that it runs, and their reports.

mod budget;
mod cache;
mod devices;
mod job;
mod keeping;
mod kept;
mod operation;
mod raw_array;
mod report;
mod request;
mod sequence;
mod settings;
mod side_by_side;
mod speeds;
mod spread;
mod turn;
mod workspace;

pub use cache::Cache;
pub use devices::{DeviceInfo, devices};
pub use operation::{Call, Operation};
pub use raw_array::{Location, RawArray};
pub use report::{BusySeconds, Clustering, Convergence, DeviceReport, LeastSquaresFit, Report};
pub use request::{ArrayType, Expected, Outputs, OwnedResult, Request, Uncommitted};
pub(crate) use request::{arithmetic_of, reshaped};
pub use sequence::Sequence;
pub use settings::{Builder, DeviceBudget, Overrides};
pub(crate) use workspace::Workspace;

use crate::device::{self, Device, DeviceInEngine, Opened, RemoteDevice};
use crate::run::StagingThreads;
use crate::streams::{Buffer, Context, Mapped};
use crate::{Element, Result};
use kept::{Kept, KeptMemory};
use std::sync::{Arc, Mutex, OnceLock};

/// A matrix in pinned host memory, from [`Engine::pinned`]. The device reads and writes it directly, with no staging.
pub type PinnedMatrix<T> = Buffer<T, Mapped>;

/// A device or several, their budgets, and the threads and pinned memory that feed them.
///
/// Calls return when the result is whole. Several threads may share an engine; their requests take turns, so that the
/// budgets hold. All the engines on one GPU that have no [`Builder::device_memory`] take turns with each other too, because each
/// of them may use all the free memory. After an error, an output in memory may be partly written.
pub struct Engine {
    settings: Builder,
    /// The first device, as [`streams`](crate::streams) takes it.
    context: Context,
    /// The engine's devices, of which there is at least one. A GPU may be in the list twice.
    members: Vec<Member>,
    fallback: Option<&'static str>,
    threads: StagingThreads,
    kept: Mutex<Kept>,
    /// Runs the requests that borrow this engine's turn.
    spare: OnceLock<Box<Self>>,
}

/// One of an engine's devices.
struct Member {
    device: RemoteDevice,
    memory: KeptMemory,
}

impl Engine {
    /// The default settings, to change and [`open`](Builder::open).
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// Another engine on the same devices, whatever device `settings` names. It can use this engine's caches, and its pinned
    /// and resident matrices.
    pub fn with_settings(&self, settings: Builder) -> Result<Self> {
        let settings = settings.device(self.settings.device);
        Self::on(Opened { devices: self.devices().cloned().collect(), fallback: self.fallback }, settings)
    }

    pub(crate) fn on(Opened { devices, fallback }: Opened, settings: Builder) -> Result<Self> {
        let context = Context::on(&devices[0]);
        let member = |device| Member { device: RemoteDevice(device), memory: KeptMemory::default() };
        let members = devices.into_iter().map(member).collect();
        Ok(Self {
            settings,
            context,
            members,
            fallback,
            threads: StagingThreads::new()?,
            kept: Mutex::default(),
            spare: OnceLock::new(),
        })
    }

    /// The GPU's name, or "emulator". With several devices, it is the name of the first.
    pub fn device_name(&self) -> &str {
        &self.device().properties().name
    }

    /// Whether kernels run on the CPU.
    pub fn is_emulated(&self) -> bool {
        self.device().properties().emulated
    }

    /// A matrix of zeros in pinned memory. It is the caller's, and does not count towards the pinned budget.
    pub fn pinned<T: Element>(&self, rows: usize, cols: usize) -> Result<PinnedMatrix<T>> {
        Buffer::mapped_in_huge_pages(self, rows, cols)
    }

    #[doc(hidden)]
    pub fn device(&self) -> &Arc<dyn Device> {
        self.device_at(0)
    }

    #[doc(hidden)]
    pub fn devices(&self) -> impl ExactSizeIterator<Item = &Arc<dyn Device>> + Clone {
        self.members.iter().map(|member| &member.device.0)
    }

    fn device_at(&self, index: usize) -> &Arc<dyn Device> {
        &self.members[index].device.0
    }

    fn device_in_engine(&self, index: usize) -> DeviceInEngine {
        DeviceInEngine { devices: self.devices().map(device::identity).collect(), index }
    }

    /// How many times this device is among the engine's devices.
    fn sharers(&self, index: usize) -> usize {
        self.devices().filter(|other| Arc::ptr_eq(other, self.device_at(index))).count()
    }

    /// Where there are several devices, an error names the one that it came from.
    fn on_device<T>(&self, index: usize, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let id = &self.device_at(index).properties().id;
        work().map_err(|error| if self.members.len() > 1 { error.on_device(id) } else { error })
    }

    fn on_each_device<T>(&self, work: impl Fn(usize) -> Result<T>) -> Result<Vec<T>> {
        (0..self.members.len()).map(|index| self.on_device(index, || work(index))).collect()
    }

    pub(crate) fn settings(&self) -> &Builder {
        &self.settings
    }

    /// Why the emulator is standing in for a GPU, if it is.
    pub fn fallback(&self) -> Option<&'static str> {
        self.fallback
    }
}

/// An engine serves as the context of its first device, for buffers and streams by hand.
impl std::ops::Deref for Engine {
    type Target = Context;

    fn deref(&self) -> &Context {
        &self.context
    }
}

impl std::fmt::Debug for Engine {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Engine").field("device", &self.device_name()).field("settings", &self.settings).finish()
    }
}
