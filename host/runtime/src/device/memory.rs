//! Owners of device memory and of pinned memory.

use super::{Device, DeviceAddress, RemoteDevice, emulator::POISON};
use crate::base::{on_all_cores, size};
use crate::matrix::{PinnedAddress, Storage};
use crate::{Error, ErrorKind, Result};
use memmap2::MmapMut;
use rayon::prelude::*;
use std::sync::Arc;

const HUGE_PAGE: usize = 2 << 20;

/// A number that tells a device from all others, for as long as the device or any memory that it has pinned lives.
pub fn identity(device: &Arc<dyn Device>) -> usize {
    Arc::as_ptr(device).addr()
}

/// Tells which memory one of an engine's devices can use in place.
#[derive(Clone, Default)]
pub struct DeviceInEngine {
    /// The [`identity`] of each of the engine's devices.
    pub devices: Vec<usize>,
    /// The position of this device among the engine's devices.
    pub index: usize,
}

impl DeviceInEngine {
    /// The identity of this device.
    pub fn own(&self) -> usize {
        self.devices[self.index]
    }

    /// Whether one of the engine's devices has pinned this memory, so that all of them can reach it.
    pub fn can_use(&self, pinned: PinnedAddress) -> bool {
        self.devices.contains(&pinned.device())
    }
}

/// One allocation on the device.
pub struct DeviceMemory {
    device: RemoteDevice,
    start: DeviceAddress,
    bytes: usize,
}

impl DeviceMemory {
    /// Allocates memory whose contents are undefined.
    pub fn new(device: &Arc<dyn Device>, bytes: usize) -> Result<Self> {
        Ok(Self { device: RemoteDevice(device.clone()), start: device.allocate(bytes)?, bytes })
    }

    /// On the emulator, fills the first `bytes` bytes with NaN, so that no job can pass with what an earlier one left there.
    pub fn poison(&mut self, bytes: usize) {
        if self.device.0.properties().emulated {
            // SAFETY: the emulator's device memory is host memory. Whoever submits a command keeps its memory borrowed.
            unsafe { (self.start.0 as *mut u8).write_bytes(POISON, bytes.min(self.bytes)) };
        }
    }

    /// The size that was asked for.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The address of the first byte.
    pub fn start(&self) -> DeviceAddress {
        self.start
    }

    /// The first byte, as a view refers to it.
    pub(crate) fn storage(&self) -> Storage<'_> {
        Storage::Resident(&self.device, self.start.0)
    }
}

impl Drop for DeviceMemory {
    fn drop(&mut self) {
        // SAFETY: this device allocated it, and whoever submits a command promises that its memory outlives it.
        unsafe { self.device.0.free(self.start) }
    }
}

/// Host pages that the operating system may not move, so that the device can reach them on its own.
pub struct PinnedMemory {
    device: Arc<dyn Device>,
    pages: MmapMut,
    start: PinnedAddress,
}

impl PinnedMemory {
    /// Pins memory that holds zeros.
    ///
    /// The pages are mapped and touched here and then registered. That is several times faster than having the driver
    /// allocate them, and it takes whole pages instead of the driver's larger blocks.
    pub fn new(device: &Arc<dyn Device>, bytes: usize) -> Result<Self> {
        let mut memory = Self::unpinned(device, bytes)?;
        let on_host = memory.start.on_host();
        // SAFETY: the pages are writable, and `drop` unpins them before they are unmapped.
        memory.start = unsafe {
            PinnedAddress::new(on_host, Some(device.pin(on_host..on_host + memory.bytes())?), identity(device))
        };
        Ok(memory)
    }

    /// Ordinary memory, which serves as the ring where nothing can be pinned. Copies to and from it may block.
    pub fn unpinned(device: &Arc<dyn Device>, bytes: usize) -> Result<Self> {
        let page = rustix::param::page_size();
        let mut pages = MmapMut::map_anon(bytes.max(1).next_multiple_of(page)).map_err(|cause| {
            Error::new(ErrorKind::Io, format!("cannot get {} of host memory: {cause}", size(bytes)))
        })?;
        // Only a hint: where it is refused, small pages do the same more slowly.
        pages.advise(memmap2::Advice::HugePage).ok();
        let touch = |chunk: &mut [u8]| chunk.iter_mut().step_by(page).for_each(|byte| *byte = 0);
        on_all_cores(|| pages.par_chunks_mut(HUGE_PAGE).for_each(touch));

        // SAFETY: an address that is not mapped claims nothing about pinning.
        let start = unsafe { PinnedAddress::new(pages.as_mut_ptr() as usize, None, identity(device)) };
        Ok(Self { device: device.clone(), pages, start })
    }

    /// The address of the first byte.
    pub fn start(&self) -> PinnedAddress {
        self.start
    }

    /// On the emulator, fills the first `bytes` bytes with NaN, as [`DeviceMemory::poison`] does.
    pub fn poison(&mut self, bytes: usize) {
        if self.device.properties().emulated {
            self.pages[..bytes].fill(POISON);
        }
    }

    /// The size, which is a whole number of pages.
    pub fn bytes(&self) -> usize {
        self.pages.len()
    }
}

impl Drop for PinnedMemory {
    fn drop(&mut self) {
        if self.start.mapped().is_some() {
            // SAFETY: this device pinned it, and whoever submits a command promises that its memory outlives it.
            unsafe { self.device.unpin(self.start.on_host()) }
        }
    }
}
