//! An engine's settings.

use crate::{DeviceChoice, Engine, Lane, Precision, Result, Route, device};
use simt::launch::Arch;

/// How much of a device's memory may be used. It parses from a [size](crate::parse_size), or from a share such as `50%`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum DeviceBudget {
    /// What is free when the memory is taken.
    #[default]
    WhatIsFree,
    /// A fixed number of bytes.
    Bytes(usize),
    /// A share of the card's whole memory, from 0 to 1.
    ShareOfCard(f64),
}

/// Settings for tests.
#[derive(Clone, Copy, Debug, Default)]
pub struct Overrides {
    /// The generation of PTX to use, as `TILED_PTX` names it.
    pub ptx: Option<Arch>,
    /// The seed from which the emulator chooses the order of its steps.
    pub seed: u64,
    /// On the emulator, steps in the first lane do not wait for steps in the second. The job then fails with the race.
    pub dropped_waits: Option<(Lane, Lane)>,
    /// Plans for this much device memory, even below the device's granularity, so that small matrices have many tiles.
    pub tile_memory: Option<usize>,
    /// Stands in for the size to which the device rounds each allocation up.
    pub granularity: Option<usize>,
    /// Stands in for the device's limit on a copy's pitch.
    pub longest_pitch: Option<usize>,
    /// Stands in for the device's limit on a thread block's shared memory, to get a smaller card's kernels.
    pub shared_bytes_per_block: Option<usize>,
    /// Stands in for the memory that the host has available, so that a small workspace goes to a file.
    pub available_host_bytes: Option<usize>,
    /// Runs a PCA's dense algebra on the device, however small its matrices are.
    pub dense_on_device: bool,
}

/// The settings of an [`Engine`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Builder {
    pub(crate) device: DeviceChoice,
    pub(crate) device_budget: DeviceBudget,
    pub(crate) pinned_budget: Option<usize>,
    pub(crate) route: Route,
    pub(crate) precision: Precision,
    pub(crate) dry_run: bool,
    pub(crate) verify: bool,
    pub(crate) trace: bool,
    pub(crate) overrides: Overrides,
}

impl Builder {
    /// The device to use, or several. The default is [`DeviceChoice::Auto`], for which the environment variable
    /// `TILED_DEVICE` may name others.
    pub fn device(self, device: DeviceChoice) -> Self {
        Self { device, ..self }
    }

    /// The most device memory that a job may hold, on each device. By default, a job may use all the free memory.
    pub fn device_memory(self, bytes: usize) -> Self {
        self.device_budget(DeviceBudget::Bytes(bytes))
    }

    /// As [`Self::device_memory`], but the budget may also be a share of the card.
    pub fn device_budget(self, device_budget: DeviceBudget) -> Self {
        Self { device_budget, ..self }
    }

    /// The most host memory to pin for staging, for all devices together. The default is 256 MiB.
    pub fn pinned_memory(self, bytes: usize) -> Self {
        Self { pinned_budget: Some(bytes), ..self }
    }

    /// How tiles reach the kernels.
    pub fn route(self, route: Route) -> Self {
        Self { route, ..self }
    }

    /// How far [`Engine::matmul`] and [`Engine::gemm`] may round their factors. By default, they round nothing. A Gram matrix is
    /// rounded only by its own [`Request::precision`](crate::Request::precision).
    pub fn precision(self, precision: Precision) -> Self {
        Self { precision, ..self }
    }

    /// Whether operations are only planned. They then return the report that they expect, and write nothing.
    pub fn dry_run(self, dry_run: bool) -> Self {
        Self { dry_run, ..self }
    }

    /// Whether operations recompute sampled entries on the CPU, and fail if one is further off than rounding allows.
    pub fn verify(self, verify: bool) -> Self {
        Self { verify, ..self }
    }

    /// Whether reports carry a [`timeline`](crate::Report::timeline).
    pub fn trace(self, trace: bool) -> Self {
        Self { trace, ..self }
    }

    #[doc(hidden)]
    pub fn overrides(self, overrides: Overrides) -> Self {
        Self { overrides, ..self }
    }

    /// Finds the device, and starts the engine.
    pub fn open(self) -> Result<Engine> {
        let settings = Self { device: self.device.or_from_environment()?, ..self };
        Engine::on(device::open(settings.device, settings.forced_ptx()?, settings.overrides.seed)?, settings)
    }

    pub(crate) fn forced_ptx(&self) -> Result<Option<Arch>> {
        Ok(self.overrides.ptx.or(device::ptx_from_environment()?))
    }
}
