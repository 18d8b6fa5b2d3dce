//! A GPU, through cust.

mod bindings;
mod driver;
mod handles;
mod instruments;
mod modules;
mod rates;
mod search;
mod stream;
mod streams;
mod tensor_maps;

pub use modules::built_in_ptx;
pub use search::{Search, count, new_enough, open};

use super::{Device, DeviceAddress, Driver, Properties, RawStream, Streams};
use crate::{Error, ErrorKind, Result, base::size};
use cust::context::{Context, CurrentContext};
use cust::sys::{self, CUdevice_attribute as Attribute};
use driver::Checked;
use handles::Handles;
use modules::Modules;
use simt::launch::{Arch, Kernel};
use std::ops::Range;

/// The driver takes device memory in blocks of this size, even for one byte.
const GRANULARITY: usize = 2 << 20;

fn attribute(device: cust::device::Device, which: Attribute) -> Result<usize> {
    let mut value = 0;
    // SAFETY: the device exists, and the driver writes one integer. cust's own list lacks some attributes.
    unsafe { sys::cuDeviceGetAttribute(&mut value, which, device.as_raw()) }.or_cannot("query the GPU")?;
    Ok(value as usize)
}

/// The compute capability, as its major and its minor number.
fn capability(device: cust::device::Device) -> Result<(usize, usize)> {
    let major = attribute(device, Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
    Ok((major, attribute(device, Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?))
}

struct Cuda {
    device: cust::device::Device,
    modules: Modules,
    handles: Handles,
    constant_turns: bindings::ConstantTurns,
    context: Context,
    properties: Properties,
}

impl Cuda {
    fn new(number: u32, forced: Option<Arch>) -> Result<Self> {
        let device = cust::device::Device::get_device(number).or_cannot("find the GPU")?;
        let attribute = |which| attribute(device, which);
        let name = device.name().or_cannot("query the GPU")?;
        let capability = capability(device)?;
        let candidates = modules::candidates(&name, capability, forced)?;
        let context =
            Context::new(device).or_cannot("create a context on the GPU").map_err(search::explain_failed_start)?;
        let modules = Modules::first_that_loads(&candidates)?;

        let clock_hertz = attribute(Attribute::CU_DEVICE_ATTRIBUTE_CLOCK_RATE)? as f64 * 1e3;
        let properties = Properties {
            tensor_speedup: rates::tensor_speedup(capability, &name),
            name,
            id: format!("cuda:{number}"),
            emulated: false,
            integrated: attribute(Attribute::CU_DEVICE_ATTRIBUTE_INTEGRATED)? != 0,
            arch: modules.arch,
            memory_bytes: device.total_memory().or_cannot("query the GPU")?,
            granularity: GRANULARITY,
            shared_bytes_per_block: attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?,
            shared_bytes_per_multiprocessor: attribute(
                Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR,
            )?,
            multiprocessors: attribute(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
            multiprocessor_flops: rates::f32_flops_per_cycle(capability) * clock_hertz,
            f64_slowdown: attribute(Attribute::CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO)? as f64,
            pcie_bytes_per_second: rates::pcie_bytes_per_second(capability),
            longest_pitch: attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_PITCH)?,
        };
        Ok(Self {
            device,
            modules,
            handles: Handles::default(),
            constant_turns: Default::default(),
            context,
            properties,
        })
    }

    /// A context is current on one thread only, and any thread may call.
    fn make_current(&self) -> Result<()> {
        CurrentContext::set_current(&self.context).or_cannot("use the GPU")
    }
}

// SAFETY: each method is the driver's call of that meaning.
unsafe impl Device for Cuda {
    fn properties(&self) -> &Properties {
        &self.properties
    }

    fn free_bytes(&self) -> Result<usize> {
        // The driver counts the page cache as taken, though it gives way. Streaming a file soon fills it.
        if self.properties.integrated {
            return Ok(crate::base::available_host_bytes()?.min(self.properties.memory_bytes));
        }
        self.make_current()?;
        Ok(cust::memory::mem_get_info().or_cannot("query the GPU's memory")?.0)
    }

    fn allocate(&self, bytes: usize) -> Result<DeviceAddress> {
        self.make_current()?;
        let mut address = 0;
        // SAFETY: the driver writes one address.
        match unsafe { sys::cuMemAlloc_v2(&mut address, bytes) }.or_cannot("allocate device memory") {
            Err(_) if driver::last_code() == driver::OUT_OF_MEMORY => {
                Err(super::out_of_memory(bytes, self.free_bytes()?))
            }
            outcome => outcome.map(|()| DeviceAddress(address as usize)),
        }
    }

    unsafe fn free(&self, address: DeviceAddress) {
        // It fails only when the context is lost, and the memory with it.
        if self.make_current().is_ok() {
            // SAFETY: the caller promises that it is an allocation, and unused.
            unsafe { sys::cuMemFree_v2(address.0 as u64) };
        }
    }

    unsafe fn pin(&self, pages: Range<usize>) -> Result<usize> {
        self.make_current()?;
        let (start, mut mapped) = (pages.start as *mut _, 0);
        // Other contexts take only portable memory for pinned. With unified addressing, they map it at the same address.
        let flags = sys::CU_MEMHOSTREGISTER_DEVICEMAP | sys::CU_MEMHOSTREGISTER_PORTABLE;
        // SAFETY: the caller promises the pages, and the driver writes one address.
        unsafe {
            sys::cuMemHostRegister_v2(start, pages.len(), flags)
                .or_cannot(&format!("pin {} of host memory", size(pages.len())))?;
            let outcome = sys::cuMemHostGetDevicePointer_v2(&mut mapped, start, 0).or_cannot("map pinned memory");
            outcome.inspect_err(|_| self.unpin(pages.start))?;
        }
        Ok(mapped as usize)
    }

    unsafe fn unpin(&self, start: usize) {
        if self.make_current().is_ok() {
            // SAFETY: the caller promises that the pages are pinned, and unused.
            unsafe { sys::cuMemHostUnregister(start as *mut _) };
        }
    }

    fn mapped(&self, bytes: Range<usize>) -> Option<usize> {
        self.make_current().ok()?;
        let (mut mapped, mut first, mut length) = (0, 0, 0);
        // SAFETY: the driver only looks the addresses up, and writes three numbers. It refuses those that it does not know.
        unsafe {
            sys::cuMemHostGetDevicePointer_v2(&mut mapped, bytes.start as *mut _, 0).or_cannot("map").ok()?;
            sys::cuMemGetAddressRange_v2(&mut first, &mut length, mapped).or_cannot("map").ok()?;
        }
        (mapped as usize + bytes.len() <= first as usize + length).then_some(mapped as usize)
    }

    unsafe fn adopt(&self, address: DeviceAddress, stream: Option<usize>) -> Result<bool> {
        self.make_current()?;
        let (mut ordinal, which) = (-1i32, sys::CUpointer_attribute::CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL);
        // SAFETY: the driver only looks the address up, and writes one integer. It refuses one that it does not know.
        let outcome = unsafe { sys::cuPointerGetAttribute((&raw mut ordinal).cast(), which, address.0 as u64) };
        if outcome.or_cannot("find the array").is_err() || ordinal != self.device.as_raw() {
            return Ok(false);
        }
        let mut owner: sys::CUcontext = std::ptr::null_mut();
        let which = sys::CUpointer_attribute::CU_POINTER_ATTRIBUTE_CONTEXT;
        // SAFETY: as above, with one handle. Memory from a pool belongs to no context, and leaves the handle null.
        let _ = unsafe { sys::cuPointerGetAttribute((&raw mut owner).cast(), which, address.0 as u64) };
        if !owner.is_null() && owner != self.context.as_raw() {
            let error = Error::new(ErrorKind::Input, "the array belongs to another CUDA context");
            return Err(error.with_help("allocate it in the GPU's primary context, as PyTorch and CuPy do"));
        }
        if let Some(stream) = stream {
            // SAFETY: the caller promises the stream.
            unsafe { sys::cuStreamSynchronize(stream as sys::CUstream) }.or_cannot("wait for the array's stream")?;
        }
        // SAFETY: the call has no arguments. PyTorch and CuPy work in this same, primary, context.
        unsafe { sys::cuCtxSynchronize() }.or_cannot("wait for the array's context").map(|()| true)
    }

    unsafe fn load(&self, kernel: &'static Kernel) -> Result<()> {
        self.make_current()?;
        self.modules.function(kernel).map(drop)
    }

    unsafe fn load_from(&self, kernel: &'static Kernel, ptx: &str) -> Result<()> {
        self.make_current()?;
        // The driver reads up to a zero byte, which some compilers write at the end.
        self.modules.function_from(kernel, || ptx.split('\0').next().unwrap_or_default().into()).map(drop)
    }

    fn streams(&self) -> Result<Box<dyn Streams + '_>> {
        self.make_current()?;
        Ok(Box::new(streams::CudaStreams::new(self)?))
    }

    fn raw_stream(&self) -> Result<Box<dyn RawStream + '_>> {
        self.make_current()?;
        Ok(Box::new(stream::CudaStream::new(self, false)?))
    }

    fn driver(&self) -> Option<&dyn Driver> {
        Some(self)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_available_memory_is_a_part_of_what_the_system_has() {
        let system = rustix::system::sysinfo();
        assert!(
            (1 << 20..=system.totalram as usize * system.mem_unit as usize)
                .contains(&crate::base::available_host_bytes().unwrap())
        );
    }
}
