//! Adds up the reports of jobs that ran one after another, or side by side.

use super::{BusySeconds, DeviceReport, Report};
use crate::OzakiPanel;
use crate::plan::PerLane;

impl Report {
    /// The same report, whose totals are those of these devices.
    pub(in crate::engine) fn of_devices(self, devices: Vec<DeviceReport>) -> Self {
        let total = |figure: fn(&DeviceReport) -> usize| devices.iter().map(figure).fold(0, usize::saturating_add);
        let busy = devices.iter().fold(PerLane::default(), |busy, own| own.busy_seconds.plus(&BusySeconds::new(busy)));
        Self {
            device: listed(devices.iter().map(|own| &*own.device)),
            ptx: listed(devices.iter().map(|own| &*own.ptx)),
            tiles: total(|own| own.tiles),
            bytes_uploaded: total(|own| own.bytes_uploaded),
            bytes_downloaded: total(|own| own.bytes_downloaded),
            bytes_from_cache: total(|own| own.bytes_from_cache),
            device_budget_bytes: total(|own| own.device_budget_bytes),
            peak_device_bytes: total(|own| own.peak_device_bytes),
            busy_seconds: BusySeconds::new(busy),
            limited_by: if self.dry_run { self.limited_by } else { busy.busiest() },
            devices,
            ..self
        }
    }

    /// Adds this job's report to that of the earlier jobs of its request. The result and its verification are this job's.
    pub(in crate::engine) fn after(mut self, mut earlier: Self) -> Self {
        self.ozaki.splice(..0, std::mem::take(&mut earlier.ozaki));
        self.timeline = self.timeline.into_iter().map(|span| span.delayed(earlier.seconds)).collect();
        self.seconds += earlier.seconds;
        self.estimated_seconds += earlier.estimated_seconds;
        self.plan = format!("{}; then {}", earlier.plan, self.plan);
        self.added_to(earlier)
    }

    /// Adds the reports of two pieces of one pass, whose timelines have one clock. The plan and the limit are those of `self`.
    pub(in crate::engine) fn beside(mut self, mut later: Self) -> Self {
        for panel in std::mem::take(&mut later.ozaki) {
            add_panel(&mut self.ozaki, panel);
        }
        (later.ozaki, later.plan, later.limited_by) =
            (std::mem::take(&mut self.ozaki), self.plan.clone(), self.limited_by);
        later.added_to(self)
    }

    fn added_to(self, earlier: Self) -> Self {
        let mut devices = earlier.devices;
        for own in self.devices {
            match devices.binary_search_by_key(&own.index, |device| device.index) {
                Ok(place) => devices[place] = own.after(&devices[place], self.dry_run),
                Err(place) => devices.insert(place, own),
            }
        }
        let mut notices = earlier.notices;
        notices.retain(|notice| !self.notices.contains(notice));
        notices.extend(self.notices);
        let peak_pinned_bytes = self.peak_pinned_bytes.max(earlier.peak_pinned_bytes);
        let timeline = earlier.timeline.into_iter().chain(self.timeline).collect();
        Self { peak_pinned_bytes, notices, timeline, devices: Vec::new(), ..self }.of_devices(devices)
    }
}

impl DeviceReport {
    fn after(self, earlier: &Self, is_dry: bool) -> Self {
        let busy = self.busy_seconds.plus(&earlier.busy_seconds);
        // An iteration repeats its plan.
        let is_repeated = earlier.plan.ends_with(&self.plan);
        Self {
            seconds: self.seconds + earlier.seconds,
            tiles: self.tiles + earlier.tiles,
            plan: if is_repeated { earlier.plan.clone() } else { format!("{}; then {}", earlier.plan, self.plan) },
            bytes_uploaded: self.bytes_uploaded + earlier.bytes_uploaded,
            bytes_downloaded: self.bytes_downloaded + earlier.bytes_downloaded,
            bytes_from_cache: self.bytes_from_cache + earlier.bytes_from_cache,
            peak_device_bytes: self.peak_device_bytes.max(earlier.peak_device_bytes),
            busy_seconds: BusySeconds::new(busy),
            limited_by: if is_dry { self.limited_by } else { busy.busiest() },
            ..self
        }
    }
}

/// Blocks of one result often have the same panels, and each such panel is listed once.
fn add_panel(panels: &mut Vec<OzakiPanel>, panel: OzakiPanel) {
    match panels.iter_mut().find(|known| (&known.k, known.moduli) == (&panel.k, panel.moduli)) {
        Some(known) => {
            known.tiles_by_residues += panel.tiles_by_residues;
            known.tiles_native += panel.tiles_native;
        }
        None => panels.push(panel),
    }
}

/// Lists each of the names once, with commas between them.
fn listed<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let mut distinct = Vec::new();
    for name in names {
        if !distinct.contains(&name) {
            distinct.push(name);
        }
    }
    distinct.join(", ")
}
