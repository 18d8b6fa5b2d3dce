//! A device that passes every call on to the emulator, but spoils one of them, and keeps account of its memory.

use crate::device::{self, Command, Device, DeviceAddress, Properties, RawStream, StreamRole, Streams};
use crate::{DeviceChoice, Error, ErrorKind, Result};
use simt::launch::Kernel;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

pub const CAUSE: &str = "CUDA error 719 (injected)";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    None,
    FailsCall(usize),
    PanicsInCall(usize),
    PinsAtMost(usize),
    HasFree(usize),
}

pub struct Faulty {
    inner: Arc<dyn Device>,
    fault: Fault,
    pub calls: AtomicUsize,
    /// The number of allocations and pinned ranges that have not been released.
    pub held: AtomicUsize,
    pub open_streams: AtomicUsize,
    pub freed_while_in_use: AtomicBool,
}

impl Faulty {
    pub fn new(fault: Fault) -> Arc<Self> {
        Self::several(&[fault]).remove(0)
    }

    /// One device for each fault. They share their pinned memory, as the devices of one engine do.
    pub fn several(faults: &[Fault]) -> Vec<Arc<Self>> {
        let emulators = device::open(DeviceChoice::Emulators(faults.len() as u32), None, 1).unwrap().devices;
        let spoilt = |(inner, &fault)| {
            let [calls, held, open_streams] = Default::default();
            Arc::new(Self { inner, fault, calls, held, open_streams, freed_while_in_use: false.into() })
        };
        emulators.into_iter().zip(faults).map(spoilt).collect()
    }

    fn call(&self) -> Result<()> {
        let number = self.calls.fetch_add(1, SeqCst);
        if self.fault == Fault::PanicsInCall(number) {
            // Unlike `panic!`, this prints nothing.
            std::panic::resume_unwind(Box::new(CAUSE));
        }
        if self.fault == Fault::FailsCall(number) { Err(Error::new(ErrorKind::Device, CAUSE)) } else { Ok(()) }
    }

    fn release(&self) {
        self.held.fetch_sub(1, SeqCst);
        self.freed_while_in_use.fetch_or(self.open_streams.load(SeqCst) > 0, SeqCst);
    }
}

// SAFETY: each call either fails or is passed on to the emulator.
unsafe impl Device for Faulty {
    fn properties(&self) -> &Properties {
        self.inner.properties()
    }

    fn free_bytes(&self) -> Result<usize> {
        self.call()?;
        if let Fault::HasFree(bytes) = self.fault { Ok(bytes) } else { self.inner.free_bytes() }
    }

    fn allocate(&self, bytes: usize) -> Result<DeviceAddress> {
        self.call()?;
        self.inner.allocate(bytes).inspect(|_| _ = self.held.fetch_add(1, SeqCst))
    }

    unsafe fn free(&self, address: DeviceAddress) {
        self.release();
        // SAFETY: the caller's promise is the same.
        unsafe { self.inner.free(address) }
    }

    unsafe fn pin(&self, pages: Range<usize>) -> Result<usize> {
        self.call()?;
        if matches!(self.fault, Fault::PinsAtMost(bytes) if pages.len() > bytes) {
            return Err(Error::new(ErrorKind::Device, CAUSE));
        }
        self.held.fetch_add(1, SeqCst);
        // SAFETY: the caller's promise is the same.
        unsafe { self.inner.pin(pages) }
    }

    unsafe fn unpin(&self, start: usize) {
        self.release();
        // SAFETY: the caller's promise is the same.
        unsafe { self.inner.unpin(start) }
    }

    unsafe fn load(&self, kernel: &'static Kernel) -> Result<()> {
        // SAFETY: the caller's promise is the same.
        self.call().and_then(|()| unsafe { self.inner.load(kernel) })
    }

    fn streams(&self) -> Result<Box<dyn Streams + '_>> {
        self.call()?;
        self.open_streams.fetch_add(1, SeqCst);
        Ok(Box::new(FaultyStreams { device: self, inner: self.inner.streams()? }))
    }

    fn raw_stream(&self) -> Result<Box<dyn RawStream + '_>> {
        self.call().and_then(|()| self.inner.raw_stream())
    }
}

struct FaultyStreams<'a> {
    device: &'a Faulty,
    inner: Box<dyn Streams + 'a>,
}

impl Streams for FaultyStreams<'_> {
    unsafe fn submit(&mut self, command: Command, after: [u64; StreamRole::COUNT]) -> Result<()> {
        self.device.call()?;
        // SAFETY: the caller's promise is the same.
        unsafe { self.inner.submit(command, after) }
    }

    /// Only a poll that finds something counts, so that a job makes the same number of calls every time.
    fn retire(&mut self, stream: StreamRole) -> Result<Option<Range<f64>>> {
        self.inner.retire(stream)?.map(|seconds| self.device.call().map(|()| seconds)).transpose()
    }
}

impl Drop for FaultyStreams<'_> {
    fn drop(&mut self) {
        self.device.open_streams.fetch_sub(1, SeqCst);
    }
}
