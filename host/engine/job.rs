//! One job on one device: its plan, its memory and its run. The caller of these functions holds the engine's turn.

use super::{DeviceBudget, kept::PinningLimit, report::estimate::Estimate};
use crate::base::{Advice, Setting, locked};
use crate::matrix::PinnedAddress;
use crate::pass::{CacheUse, Job, Operands, Piece, Task};
use crate::plan::{Machine, Outline};
use crate::run::{self, Addresses, Timeline};
use crate::{BusySeconds, DeviceReport, Engine, Error, ErrorKind, Report, Result, Route, Span};
use std::{sync::OnceLock, time::Instant};

/// The longest job that the emulator is given without being asked for by name.
const LONGEST_EMULATION_SECONDS: f64 = 60.0;

/// Which of the engine's devices a job runs on, and what it must share there.
#[derive(Clone, Copy, Default)]
pub struct DeviceShare {
    pub index: usize,
    /// How many other devices work at the same time. Each of them gets an equal part of the pinned budget.
    pub others: usize,
    /// The bytes of the device's budget that the request holds from pass to pass.
    pub held_bytes: usize,
}

/// A job that has passed every check that can be made without running it.
pub struct Planned<'a> {
    pub(super) share: DeviceShare,
    pub(super) job: Job<'a>,
    pub(super) caches: CacheUse<'a>,
    pub(super) outline: Outline,
    pub(super) forecast: Report,
    pub(super) estimate: Estimate,
    writes_a_mapping: bool,
    first_k: usize,
}

impl Planned<'_> {
    /// The bytes that cross PCIe, or that come from a cache instead. Progress is measured in these.
    pub fn traffic(&self) -> usize {
        (self.outline.bytes_uploaded + self.outline.bytes_downloaded + self.caches.bytes_served).max(1)
    }
}

impl Engine {
    /// Plans one piece of a pass for one device.
    pub(crate) fn plan<'a>(
        &self,
        pass: &Task<'a>,
        piece: &Piece<'a>,
        share: DeviceShare,
        poll: &dyn Fn() -> Result<()>,
    ) -> Result<Planned<'a>> {
        let (properties, limit) = (self.device_at(share.index).properties(), locked(&self.kept).limit.clone());
        let (mut device_budget_bytes, machine) = self.machine(&self.settings, share.index)?;
        let mut machine =
            Machine { precision: pass.precision.unwrap_or_default(), held_bytes: share.held_bytes, ..machine };
        match machine.free_bytes {
            // The memory that the request holds is no longer free, so the budget has already shrunk by it.
            Some(_) if !self.settings.dry_run => device_budget_bytes += share.held_bytes,
            _ => machine.device_budget = machine.device_budget.saturating_sub(share.held_bytes),
        }
        limit.iter().for_each(|limit| limit.apply(&mut machine));
        machine.pinned_budget = machine.pinned_budget / machine.host_page / (share.others + 1) * machine.host_page;
        let blank = Operands::new(&self.device_in_engine(share.index)).keeping(&pass.kept);
        let (job, caches) = Job::with_caches(&*piece.pass, &piece.outputs, (&machine, &blank), poll)?;
        let outline = job.plan.outline();
        self.refuse_long_emulation(outline.emulator_seconds, "about")?;

        let (rows, cols) = pass.output().shape();
        let own = DeviceReport {
            index: share.index,
            id: properties.id.clone(),
            device: properties.name.clone(),
            ptx: properties.arch.to_string(),
            seconds: 0.0,
            tiles: outline.tiles,
            plan: outline.summary.clone(),
            bytes_uploaded: outline.bytes_uploaded,
            bytes_downloaded: outline.bytes_downloaded,
            bytes_from_cache: caches.bytes_served,
            device_budget_bytes,
            peak_device_bytes: outline.device_bytes.next_multiple_of(machine.granularity) + share.held_bytes,
            busy_seconds: BusySeconds::default(),
            limited_by: outline.busy_seconds.busiest(),
        };
        let pinning_notice = limit.iter().filter(|_| outline.ring_bytes > 0).map(PinningLimit::notice);
        let forecast = Report {
            emulated: properties.emulated,
            dry_run: self.settings.dry_run,
            shape: vec![rows, cols],
            dtype: pass.output().dtype(),
            route: if machine.zero_copy { Route::ZeroCopy } else { Route::Copy },
            plan: own.plan.clone(),
            peak_pinned_bytes: outline.ring_bytes.next_multiple_of(machine.host_page),
            limited_by: own.limited_by,
            notices: pinning_notice.chain(outline.notice.clone()).collect(),
            ..Report::default()
        };
        let (forecast, writes_a_mapping) = (forecast.of_devices(vec![own]), pass.writes_a_mapping);
        let estimate = Estimate::of_job(&outline, properties, machine.zero_copy);
        Ok(Planned { share, job, caches, outline, forecast, estimate, writes_a_mapping, first_k: piece.first_k })
    }

    pub(super) fn refuse_long_emulation(&self, seconds_on_one_core: f64, roughly: &str) -> Result<()> {
        let Some(reason) = self.fallback.filter(|_| !self.settings.dry_run) else { return Ok(()) };
        let seconds = seconds_on_one_core / simt::launch::emulator_threads() as f64;
        if seconds <= LONGEST_EMULATION_SECONDS {
            return Ok(());
        }
        let message = format!("{reason}, and the emulator would take {roughly} {:.0} min for this job", seconds / 60.0);
        let advice = Advice::naming("to run it all the same, use ", Setting::Emulator, "");
        Err(Error::new(ErrorKind::Budget, message).with_help(advice))
    }

    /// `on_progress` is told the job's [traffic](Planned::traffic) so far, and stops the job by failing. The timeline's
    /// clock starts when `origin` is first set.
    ///
    /// # Safety
    /// `ring` has the bytes that the outline asks for, and nothing else uses them or the outputs meanwhile.
    pub(crate) unsafe fn run_job(
        &self,
        planned: &Planned,
        (ring, origin): (Option<PinnedAddress>, &OnceLock<Instant>),
        on_progress: &dyn Fn(usize) -> Result<()>,
    ) -> Result<Report> {
        let Planned { share, writes_a_mapping, ref job, ref outline, ref forecast, .. } = *planned;
        let (began, device, kept) = (Instant::now(), self.device_at(share.index), &self.members[share.index].memory);
        let free = (self.settings.device_budget == DeviceBudget::WhatIsFree).then_some(forecast.device_budget_bytes);
        let memory = kept.take(device, forecast.peak_device_bytes - share.held_bytes, free)?;
        let addresses = Addresses {
            device: memory.as_ref().map(|memory| (memory.start(), outline.device_bytes)),
            ring: ring.map(|start| (start, outline.ring_bytes)),
            operands: &job.operands.views,
            outputs: &job.operands.outputs,
            writes_a_mapping,
        };
        let (mut timeline, delay) =
            (Timeline::new(self.settings.trace, on_progress), origin.get_or_init(Instant::now).elapsed());
        // SAFETY: the job's plan was made for its operands, and the job holds the right to write its outputs. The device memory is
        // what the outline asks for, and outlives the call. The caller promises the ring.
        unsafe {
            run::run(
                &**device,
                &self.threads,
                &addresses,
                &*job.plan,
                self.settings.overrides.dropped_waits,
                &mut timeline,
            )
        }?;
        kept.keep(&**device, memory, free);

        let placed = |span: Span| span.delayed(delay.as_secs_f64()).on_device(share.index);
        let mut ozaki: Vec<_> = job.findings.iter().flat_map(|findings| findings.ozaki()).collect();
        ozaki.iter_mut().for_each(|panel| panel.k = planned.first_k + panel.k.start..planned.first_k + panel.k.end);
        let own = DeviceReport {
            seconds: began.elapsed().as_secs_f64(),
            bytes_uploaded: timeline.bytes_uploaded,
            bytes_downloaded: timeline.bytes_downloaded,
            bytes_from_cache: timeline.caches.served(),
            busy_seconds: BusySeconds::new(timeline.busy),
            limited_by: timeline.busy.busiest(),
            ..forecast.devices[0].clone()
        };
        let timeline = timeline.spans.into_iter().flatten().map(placed).collect();
        Ok(Report { ozaki, timeline, ..forecast.clone() }.of_devices(vec![own]))
    }
}
