//! Memory of every kind, without an element type.

use super::raw_region::{Label, RawRegion};
use crate::Result;
use crate::device::{Device, DeviceMemory, PinnedMemory, identity};
use crate::matrix::{PinnedAddress, Storage};
use std::{ops::Range, sync::Arc};

/// How a buffer is allocated.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Method {
    /// The memory is the card's own.
    OnDevice,
    /// The driver allocates pinned memory (`cudaHostAlloc`).
    ByDriver,
    /// The driver allocates pinned memory that the CPU does not cache.
    WriteCombined,
    /// Huge pages are mapped, touched and then registered (`cudaHostRegister`).
    InHugePages,
}

/// Frees or unpins its memory when it is dropped.
pub struct Allocation {
    owner: Owner,
    /// The first byte: a host address for host memory, and a device address for the card's.
    address: usize,
    /// The first byte as kernels address it.
    mapped: usize,
    label: Label,
}

enum Owner {
    Device(DeviceMemory),
    Pages {
        _memory: PinnedMemory,
    },
    Driver(Arc<dyn Device>),
    Registration(Arc<dyn Device>),
    /// No bytes were registered.
    Nobody,
}

impl Allocation {
    /// Host memory is filled with zeros, and device memory may hold anything. Messages call the buffer by its `kind`.
    #[track_caller]
    pub fn new(device: &Arc<dyn Device>, method: Method, bytes: usize, kind: &'static str) -> Result<Self> {
        // The driver refuses to allocate nothing.
        let bytes = bytes.max(1);
        let (address, mapped, owner) = match (method, device.driver()) {
            (Method::OnDevice, _) => {
                let memory = DeviceMemory::new(device, bytes)?;
                (memory.start().0, memory.start().0, Owner::Device(memory))
            }
            (Method::ByDriver | Method::WriteCombined, Some(driver)) => {
                let (on_host, mapped) = driver.allocate_pinned(bytes, method == Method::WriteCombined)?;
                // SAFETY: the memory is new, and has this many bytes.
                unsafe { (on_host as *mut u8).write_bytes(0, bytes) };
                (on_host, mapped, Owner::Driver(device.clone()))
            }
            (Method::InHugePages, _) | (_, None) => {
                let memory = PinnedMemory::new(device, bytes)?;
                let mapped = memory.start().mapped().expect("the memory has been pinned");
                (memory.start().on_host(), mapped, Owner::Pages { _memory: memory })
            }
        };
        Ok(Self { owner, address, mapped, label: Label::here(kind, Some(identity(device))) })
    }

    /// Pins and maps host memory that another value owns.
    ///
    /// # Safety
    /// The bytes are writable, and stay valid until the allocation is dropped.
    #[track_caller]
    pub unsafe fn register(device: &Arc<dyn Device>, bytes: Range<usize>) -> Result<Self> {
        let (mapped, owner) = match bytes.is_empty() {
            true => (bytes.start, Owner::Nobody),
            // SAFETY: the caller promises the bytes, and `drop` unpins them.
            false => (unsafe { device.pin(bytes.clone()) }?, Owner::Registration(device.clone())),
        };
        Ok(Self { owner, address: bytes.start, mapped, label: Label::here("registered", Some(identity(device))) })
    }

    /// The memory as `rows` dense rows.
    pub fn region(&self, rows: usize, row_bytes: usize) -> RawRegion {
        let on_host = !matches!(self.owner, Owner::Device(_));
        RawRegion::dense(self.address, on_host, self.mapped, (rows, row_bytes), self.label)
    }

    /// Where the memory starts, as an engine's operations need to know it.
    pub fn storage(&self) -> Storage<'_> {
        let device = self.label.device.expect("an allocation belongs to a device");
        match &self.owner {
            Owner::Device(memory) => memory.storage(),
            // SAFETY: this device has pinned the memory, and has mapped it at that address.
            _ => Storage::Pinned(unsafe { PinnedAddress::new(self.address, Some(self.mapped), device) }),
        }
    }

    /// The first byte, which must be on the host.
    pub fn on_host(&self) -> *mut u8 {
        assert!(!matches!(self.owner, Owner::Device(_)), "the host cannot read device memory");
        self.address as *mut u8
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        match &self.owner {
            Owner::Driver(device) => {
                // SAFETY: this driver allocated the memory, and work in flight would still borrow it.
                device.driver().iter().for_each(|driver| unsafe { driver.free_pinned(self.address) })
            }
            // SAFETY: this device pinned the memory, and work in flight would still borrow it.
            Owner::Registration(device) => unsafe { device.unpin(self.address) },
            _ => {}
        }
    }
}
