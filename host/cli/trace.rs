//! Renders a job's timeline for Perfetto, as a picture, or as text for the terminal.

use crate::files::PendingFile;
use crate::{DeviceReport, Error, ErrorKind, Lane, Report, Request, Result, Span};
use plotters::prelude::*;
use serde_json::json;
use std::io::Write;
use std::path::PathBuf;

impl Report {
    /// Draws the [timeline](Self::timeline) as an SVG picture, as `--trace FILE.svg` does.
    pub fn timeline_svg(&self) -> String {
        svg(self)
    }

    /// The lanes that are shown. Few jobs give priority to any kernel, and the other jobs leave that lane out.
    pub(super) fn lanes(&self) -> impl Iterator<Item = Lane> {
        Lane::ALL.into_iter().filter(|&lane| lane != Lane::Priority || self.busy_seconds.priority > 0.0)
    }
}

/// The file that `--trace` names. Its extension chooses the format.
#[derive(Clone)]
pub struct TraceFile {
    pub path: PathBuf,
    render: fn(&Report) -> String,
}

impl TraceFile {
    pub fn named(path: PathBuf) -> std::result::Result<Self, &'static str> {
        match path.extension().map(|ending| ending.to_ascii_lowercase()) {
            Some(ending) if ending == "json" => Ok(Self { path, render: perfetto }),
            Some(ending) if ending == "svg" => Ok(Self { path, render: svg }),
            _ => Err("expected a name that ends in .json or .svg"),
        }
    }

    /// Makes the file, still without its name. Fails if the trace would replace an input or an output of the request,
    /// under any name or link.
    pub fn create(&self, request: &Request) -> Result<PendingFile> {
        let pending = PendingFile::create(&self.path)?;
        let role = if request.arrays().any(|input| pending.replaces_any(&input.storage().files())) {
            "an input"
        } else if request.files().any(|output| output.target() == pending.target()) {
            "the output"
        } else {
            return Ok(pending);
        };
        let message = format!("{} is both {role} and the trace", self.path.display());
        Err(Error::new(ErrorKind::Input, message).with_help("give the trace a name of its own"))
    }

    pub fn write(&self, report: &Report, file: &PendingFile) -> Result<()> {
        file.file().write_all((self.render)(report).as_bytes()).map_err(|cause| Error::io("write", &self.path, cause))
    }
}

fn title(report: &Report) -> String {
    if report.emulated { "emulator: times on a CPU, not a GPU's".into() } else { report.device.clone() }
}

/// One lane of one device.
struct Row<'a> {
    lane: Lane,
    label: String,
    spans: Vec<&'a Span>,
}

fn rows_of<'a>(report: &'a Report, device: &'a DeviceReport) -> impl Iterator<Item = Row<'a>> {
    report.lanes().map(|lane| Row {
        lane,
        label: if report.devices.len() > 1 { format!("{} {lane}", device.id) } else { lane.to_string() },
        spans: report.timeline.iter().filter(|span| (span.device, span.lane) == (device.index, lane)).collect(),
    })
}

fn rows(report: &Report) -> Vec<Row<'_>> {
    report.devices.iter().flat_map(|device| rows_of(report, device)).collect()
}

/// The length of the timeline in seconds, which is never zero.
fn duration(report: &Report) -> f64 {
    report.timeline.iter().map(|span| span.seconds.end).fold(1e-6, f64::max)
}

/// Renders the timeline in the Trace Event format. Times are in microseconds, and each device appears as a process.
fn perfetto(report: &Report) -> String {
    let events: Vec<_> = report.devices.iter().flat_map(|device| events(report, device)).collect();
    json!({"traceEvents": events}).to_string()
}

/// The events of one device. Steps on one track may not overlap, so each lane gets as many tracks as it needs.
fn events(report: &Report, device: &DeviceReport) -> Vec<serde_json::Value> {
    const TRACKS_PER_LANE: usize = 1000;
    let name = if report.emulated { title(report) } else { device.device.clone() };
    let (pid, name) =
        (device.index + 1, if report.devices.len() > 1 { format!("{} ({name})", device.id) } else { name });
    let mut events = vec![json!({"ph": "M", "name": "process_name", "pid": pid, "args": {"name": name}})];
    for Row { lane, spans, .. } in rows_of(report, device) {
        let mut free_from: Vec<f64> = Vec::new();
        for span in spans {
            let (start, end) = (span.seconds.start * 1e6, span.seconds.end * 1e6);
            let track = free_from.iter().position(|&free| free <= start).unwrap_or(free_from.len());
            let id = TRACKS_PER_LANE * (lane as usize + 1) + track;
            if track == free_from.len() {
                free_from.push(end);
                events.push(json!({"ph": "M", "name": "thread_name", "pid": pid, "tid": id, "args": {"name": lane}}));
            }
            free_from[track] = end;
            events.push(json!({
                "ph": "X", "name": span.name, "cat": lane, "pid": pid, "tid": id, "ts": start, "dur": end - start,
                "args": {"bytes": span.bytes},
            }));
        }
    }
    events
}

/// A picture with a row for each lane of each device.
fn svg(report: &Report) -> String {
    const WIDTH: u32 = 1000;
    const HEIGHT_OF_MARGINS: u32 = 150;
    const HEIGHT_PER_DEVICE: u32 = 150;
    let mut text = String::new();
    let height = HEIGHT_OF_MARGINS + HEIGHT_PER_DEVICE * report.devices.len() as u32;
    draw(SVGBackend::with_string(&mut text, (WIDTH, height)), report).expect("drawing into a string cannot fail");
    text
}

fn draw(backend: SVGBackend, report: &Report) -> std::result::Result<(), Box<dyn std::error::Error>> {
    const COLOURS: [RGBColor; Lane::ALL.len()] = [
        RGBColor(86, 180, 233),
        RGBColor(0, 114, 178),
        RGBColor(0, 158, 115),
        RGBColor(204, 121, 167),
        RGBColor(213, 94, 0),
        RGBColor(230, 159, 0),
    ];
    let rows: Vec<(f64, Row)> = (0..).map(f64::from).zip(rows(report).into_iter().rev()).collect();
    let label_at =
        |height: &f64| rows.iter().find(|(own, _)| own == height).map_or(String::new(), |(_, row)| row.label.clone());
    let label_width = if report.devices.len() > 1 { 160 } else { 80 };

    let area = backend.into_drawing_area();
    area.fill(&WHITE)?;
    let mut layout = ChartBuilder::on(&area);
    layout.caption(title(report), ("sans-serif", 20)).margin(12).x_label_area_size(40).y_label_area_size(label_width);
    let mut chart = layout.build_cartesian_2d(0.0..duration(report), -0.5..rows.len() as f64 - 0.5)?;
    let mut mesh = chart.configure_mesh();
    mesh.disable_mesh()
        .label_style(("sans-serif", 16))
        .x_desc("seconds")
        .y_labels(rows.len())
        .y_label_formatter(&label_at)
        .draw()?;

    // The time that one pixel stands for. A shorter step is widened, or it would not be drawn at all.
    let pixel = duration(report) / f64::from(chart.plotting_area().dim_in_pixel().0 - 1);
    // Every other step of a lane is paler, so that steps with no gap between them can be told apart.
    for &(height, Row { lane, ref spans, .. }) in rows.iter().rev() {
        // One step for each pixel is enough, however long the job.
        let mut spans = spans.clone();
        spans.dedup_by_key(|span| (span.seconds.end / pixel) as usize);
        let spans = spans.into_iter().enumerate();
        chart.draw_series(spans.map(|(number, span)| {
            let end = span.seconds.end.max(span.seconds.start + pixel);
            let corners = [(span.seconds.start, height + 0.35), (end, height - 0.35)];
            Rectangle::new(corners, COLOURS[lane as usize].mix(if number % 2 == 0 { 1.0 } else { 0.7 }).filled())
        }))?;
    }
    Ok(area.present()?)
}

/// Draws one line of text for each lane that did any work. The line is darker where the lane was busier.
pub fn in_terminal(report: &Report) -> String {
    const COLUMNS: usize = 64;
    const SHADES: [char; 5] = [' ', '░', '▒', '▓', '█'];
    const DARKEST: usize = SHADES.len() - 1;
    let column = duration(report) / COLUMNS as f64;
    let rows = rows(report);
    let width = 1 + rows.iter().map(|row| row.label.len()).max().unwrap_or(0);
    let line = |row: &Row| {
        let shade = |i: usize| {
            let (from, to) = (i as f64 * column, (i + 1) as f64 * column);
            let spans = row.spans.iter();
            let busy: f64 = spans.map(|span| (span.seconds.end.min(to) - span.seconds.start.max(from)).max(0.0)).sum();
            SHADES[((busy / column * DARKEST as f64).ceil() as usize).min(DARKEST)]
        };
        format!("  {:width$}|{}|", row.label, (0..COLUMNS).map(shade).collect::<String>())
    };
    rows.iter().filter(|row| !row.spans.is_empty()).map(line).collect::<Vec<_>>().join("\n")
}
