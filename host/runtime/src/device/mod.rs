//! The two devices, CUDA and the emulator, behind one trait.

mod choice;
mod cuda;
mod emulator;
mod instruments;
mod memory;
mod resident;

pub use choice::{DeviceChoice, Opened, open, ptx_from_environment};
pub use cuda::{built_in_ptx, count as gpu_count};
pub use instruments::{Driver, Features, RawCopy, RawEvent, RawStream, Side};
pub use memory::{DeviceInEngine, DeviceMemory, PinnedMemory, identity};
pub use resident::{RemoteDevice, ResidentMatrix};

use crate::base::{Advice, Setting};
use crate::{Error, ErrorKind, Result, base::size, matrix::PinnedAddress};
use simt::launch::{Arch, Binding, Kernel, Parameter, tensor_map_obstacle};
use std::ops::Range;

/// The most thread blocks that a grid may have, along x and y.
pub(crate) const LARGEST_GRID: [usize; 2] = [i32::MAX as usize, 65_535];

/// The attributes of a device, which are read once when it is opened.
#[derive(Clone, Debug)]
pub struct Properties {
    /// The GPU's name, or "emulator".
    pub name: String,
    /// What messages call the device: "cuda:0", "emulator", or for one of several emulators "emulator 0".
    pub id: String,
    /// Whether kernels run on the CPU.
    pub emulated: bool,
    /// Whether the device's memory is the host's, as on a Jetson.
    pub integrated: bool,
    /// The generation of PTX that the device is given.
    pub arch: Arch,
    /// The size of global memory.
    pub memory_bytes: usize,
    /// Every allocation takes a multiple of this many bytes.
    pub granularity: usize,
    /// The most shared memory that one thread block can ask for.
    pub shared_bytes_per_block: usize,
    /// The shared memory that all the thread blocks on one multiprocessor divide among themselves.
    pub shared_bytes_per_multiprocessor: usize,
    /// The number of streaming multiprocessors.
    pub multiprocessors: usize,
    /// The peak f32 rate of one multiprocessor, in operations a second.
    pub multiprocessor_flops: f64,
    /// How many times slower f64 is than f32, without the tensor cores.
    pub f64_slowdown: f64,
    /// The published dense bf16 rate of the tensor cores, with f32 accumulators, divided by the plain f32 rate. It is 1
    /// for a chip without bf16.
    pub tensor_speedup: f64,
    /// What the device's generation of PCIe carries in one direction.
    pub pcie_bytes_per_second: f64,
    /// The longest pitch that a 2D copy may have, in bytes.
    pub longest_pitch: usize,
}

/// Something that holds memory, and runs copies and kernels on streams.
///
/// # Safety
/// Every method does what its description says, and so do the streams and the driver that the device returns. In particular,
/// a device that says it is emulated allocates memory that the host can read and write.
pub unsafe trait Device: Send + Sync {
    /// What the device is, and its limits.
    fn properties(&self) -> &Properties;

    /// The device memory that nobody holds just now.
    fn free_bytes(&self) -> Result<usize>;

    /// Allocates device memory, whose contents are undefined. [`DeviceMemory`] owns such an allocation.
    fn allocate(&self, bytes: usize) -> Result<DeviceAddress>;

    /// Frees an allocation.
    ///
    /// # Safety
    /// This device allocated it, and no command in flight uses it.
    unsafe fn free(&self, address: DeviceAddress);

    /// Locks host pages in place, and gives the address at which kernels see them, here and on every device that was
    /// opened with this one. [`PinnedMemory`] owns such pages.
    ///
    /// # Safety
    /// The pages are writable, and stay mapped until they are unpinned.
    unsafe fn pin(&self, pages: Range<usize>) -> Result<usize>;

    /// Lets the operating system move pinned pages again.
    ///
    /// # Safety
    /// This device pinned pages that start here, and no command in flight uses them.
    unsafe fn unpin(&self, start: usize);

    /// The address at which kernels see these bytes, if they lie in one range that anyone has pinned.
    fn mapped(&self, _bytes: Range<usize>) -> Option<usize> {
        None
    }

    /// Whether another library has allocated this address on this device. If so, waits for `stream`, and for all the work
    /// of the device's context. Memory of another context on the same GPU is an error.
    ///
    /// # Safety
    /// `stream` is the handle of a CUDA stream that exists.
    unsafe fn adopt(&self, _address: DeviceAddress, _stream: Option<usize>) -> Result<bool> {
        Ok(false)
    }

    /// Compiles a kernel now, so that its first launch does not hold up the others.
    ///
    /// # Safety
    /// The kernel is one of the engine's, or has been given to [`Self::load_from`]. The PTX of any other kernel would be
    /// looked up by its name alone.
    unsafe fn load(&self, kernel: &'static Kernel) -> Result<()>;

    /// Compiles a kernel from the PTX that holds it. Every later launch of `kernel` on this device runs that code.
    ///
    /// # Safety
    /// Whoever launches `kernel` means this PTX. So `kernel` is not the engine's own description of one of its kernels.
    unsafe fn load_from(&self, kernel: &'static Kernel, _ptx: &str) -> Result<()> {
        // SAFETY: a device that keeps this default runs no PTX, so it cannot pick the wrong one.
        unsafe { self.load(kernel) }
    }

    /// Three idle streams, whose clock starts now.
    fn streams(&self) -> Result<Box<dyn Streams + '_>>;

    /// One idle stream, with no events around its commands.
    fn raw_stream(&self) -> Result<Box<dyn RawStream + '_>>;

    /// The driver's own answers and allocations, which only a GPU has.
    fn driver(&self) -> Option<&dyn Driver> {
        None
    }
}

/// Commands in one stream run in order; different streams overlap. Once this is dropped, nothing is in flight.
pub trait Streams {
    /// Queues a command on its stream. It starts when, in addition, each stream has finished its first `after[stream]`
    /// commands, all of which have been submitted.
    ///
    /// # Safety
    /// Its memory is valid, and nothing unordered writes what it reads or touches what it writes, until it is retired
    /// or the streams are dropped. A kernel stays inside its matrices, and is free of races.
    unsafe fn submit(&mut self, command: Command, after: [u64; StreamRole::COUNT]) -> Result<()>;

    /// If the stream's oldest command has finished, forgets it and says when it ran, in seconds.
    fn retire(&mut self, stream: StreamRole) -> Result<Option<Range<f64>>>;
}

/// Which of a job's streams a command goes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StreamRole {
    /// The stream that copies to the device.
    Upload,
    /// The stream that runs kernels.
    Compute,
    /// The stream that copies to the host.
    Download,
    /// A second stream that runs kernels. Its thread blocks start before those that wait in the compute stream.
    Priority,
}

impl StreamRole {
    /// The number of roles.
    pub const COUNT: usize = 4;
}

/// An address in device memory, which the host cannot read.
#[derive(Clone, Copy, Debug)]
pub struct DeviceAddress(pub usize);

impl DeviceAddress {
    /// The address that lies `bytes` further on.
    pub fn plus(self, bytes: usize) -> Self {
        Self(self.0 + bytes)
    }
}

/// One side of a copy.
#[derive(Clone, Copy, Debug)]
pub struct Rows<Address> {
    /// The address of the first row.
    pub start: Address,
    /// The distance from one row to the next, in bytes.
    pub pitch: usize,
}

/// A copy of `rows` x `row_bytes` between pinned and device memory.
#[derive(Clone, Copy, Debug)]
pub struct Copy2d {
    /// The rows in pinned memory.
    pub host: Rows<PinnedAddress>,
    /// The rows in device memory.
    pub device: Rows<DeviceAddress>,
    /// The number of rows.
    pub rows: usize,
    /// The bytes that are copied of each row.
    pub row_bytes: usize,
}

impl Copy2d {
    fn raw(&self, to_device: bool) -> RawCopy {
        let host = Side { address: self.host.start.on_host(), pitch: self.host.pitch, on_host: true };
        let device = Side { address: self.device.start.0, pitch: self.device.pitch, on_host: false };
        let (from, to) = if to_device { (host, device) } else { (device, host) };
        RawCopy { from, to, rows: self.rows, row_bytes: self.row_bytes }
    }
}

/// What a stream can do.
#[derive(Clone, Debug)]
pub enum Command {
    /// A copy to the device.
    Upload(Copy2d),
    /// A copy to the host.
    Download(Copy2d),
    /// A launch of a kernel.
    Launch {
        /// The kernel to launch.
        kernel: &'static Kernel,
        /// The number of thread blocks along x and y.
        grid: [usize; 2],
        /// The arguments, as [`simt::launch::Parameter`] describes them.
        words: Vec<u64>,
        /// Whether the launch goes to the stream [`StreamRole::Priority`].
        has_priority: bool,
    },
}

impl Command {
    fn stream(&self) -> StreamRole {
        match self {
            Self::Upload(_) => StreamRole::Upload,
            Self::Launch { has_priority: true, .. } => StreamRole::Priority,
            Self::Launch { .. } => StreamRole::Compute,
            Self::Download(_) => StreamRole::Download,
        }
    }

    /// # Safety
    /// As for [`Streams::submit`].
    unsafe fn enqueue(&self, stream: &dyn RawStream) -> Result<()> {
        // SAFETY: the caller's promise is the same.
        unsafe {
            match self {
                Self::Upload(copy) => stream.copy(&copy.raw(true)),
                Self::Download(copy) => stream.copy(&copy.raw(false)),
                Self::Launch { kernel, grid, words, .. } => stream.launch(kernel, *grid, words),
            }
        }
    }
}

/// Pairs each of a kernel's parameters with the words of its argument.
pub(crate) fn arguments<'a>(
    kernel: &Kernel,
    mut words: &'a [u64],
) -> impl Iterator<Item = (simt::launch::Parameter, &'a [u64])> {
    let expected: usize = kernel.parameters.iter().map(|parameter| parameter.words()).sum();
    assert_eq!(words.len(), expected, "wrong arguments for {}", kernel.name);
    kernel.parameters.iter().map(move |&parameter| (parameter, words.split_off(..parameter.words()).expect("counted")))
}

/// Fails if the kernel takes a tensor map of a matrix that cannot have one.
fn check_tensor_maps(kernel: &Kernel, words: &[u64]) -> Result<()> {
    for (((parameter, words), binding), name) in
        arguments(kernel, words).zip(kernel.bindings).zip(kernel.names.parameters)
    {
        if let (Parameter::Matrix { element_bytes, writable }, Some(Binding::TensorMap(..))) = (parameter, binding)
            && let Some(obstacle) = tensor_map_obstacle(std::array::from_fn(|i| words[i]), element_bytes, writable)
        {
            let message = format!("cannot pass `{name}` to {}: {obstacle}", kernel.name);
            let help = "pad each row to a multiple of 16 bytes, or use a kernel that takes a `Global` or a `GlobalMut`";
            return Err(Error::new(ErrorKind::Input, message).with_help(help));
        }
    }
    Ok(())
}

/// Adds to `advice` that the emulator needs no GPU.
fn or_the_emulator(advice: &str) -> Advice {
    Advice::naming(format!("{advice}; "), Setting::Emulator, " runs on the CPU")
}

fn out_of_memory(needed: usize, free: usize) -> Error {
    Error::new(
        ErrorKind::Budget,
        format!("the job needs {} of device memory, and {} is free", size(needed), size(free)),
    )
    .with_help(Advice::naming(
        "give a smaller ",
        Setting::DeviceMemory(None),
        ", or none; nvidia-smi shows what other processes hold",
    ))
}
