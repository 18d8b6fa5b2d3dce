//! Everything that the command prints.

use super::{arguments::Options, job::Paths};
use crate::base::{Setting, size};
use crate::{ArrayType, Clustering, Convergence, DType, DeviceReport, Engine, Error, LeastSquaresFit};
use crate::{Report, Result, Uncommitted};
use indicatif::{ProgressFinish, ProgressStyle};
use serde_json::json;
use std::io::{self, Write};
use std::path::Path;

/// Writes lines to standard output. A reader that has left, as `head` does, is no error.
pub fn out(text: &str) -> Result<()> {
    match writeln!(io::stdout(), "{text}") {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::io("write", Path::new("the report"), cause))
        }
        _ => Ok(()),
    }
}

pub fn notice(label: &str, text: &str) {
    // If standard error is gone, there is nowhere left to say so.
    writeln!(io::stderr(), "{label}: {}", plain(text)).ok();
}

/// Whether this is a control character, or a character that reorders the text around it.
pub fn steers_terminal(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Escapes the characters that could steer the terminal. Names and headers come from users, and may have such characters.
pub fn plain(text: &str) -> String {
    text.chars().map(|c| if steers_terminal(c) { c.escape_default().to_string() } else { c.into() }).collect()
}

pub fn usage_plainly(text: &str) {
    text.lines().try_for_each(|line| writeln!(io::stderr(), "{}", plain(line))).ok();
}

pub fn error(error: &Error) {
    notice("error", &error.to_string());
    error.advice().inspect(|advice| notice("help", &advice.worded(as_flag)));
}

fn as_flag(setting: Setting) -> String {
    match setting {
        Setting::Emulator => "--device emulator".into(),
        Setting::DeviceMemory(None) => "--device-memory".into(),
        Setting::DeviceMemory(Some(bytes)) => format!("--device-memory {}KiB", bytes.div_ceil(1024)),
        Setting::PinnedMemory(bytes) => format!("--pinned-memory {}KiB", bytes.div_ceil(1024)),
        Setting::RawIsBf16 => "--input-dtype bf16".into(),
        Setting::Standardize => "--standardize".into(),
        Setting::MissingNan => "--missing nan".into(),
        Setting::MaxPairs => "--max-pairs".into(),
        Setting::KeepDims => "reduce --keepdims".into(),
        Setting::ComplexResult(is_wide) => format!("--dtype {}", if is_wide { "c128" } else { "c64" }),
        Setting::Rotation { first, rank } => format!("transpose --axes {}", Setting::axes(first, rank, ",")),
        Setting::MultiplyElements => "map mul".into(),
        Setting::Transposes(changes) => Setting::each_factor(changes, |factor, transposes| {
            format!("{} --transpose-{factor}", if transposes { "add" } else { "drop" })
        }),
    }
}

pub fn fallback_notice(engine: &Engine) {
    if let Some(reason) = engine.fallback() {
        notice("note", &format!("{reason}, so the kernels run on the CPU, in the emulator"));
    }
}

/// A progress bar that draws itself only on a terminal, and clears itself when it is dropped.
pub struct ProgressBar(indicatif::ProgressBar);

impl ProgressBar {
    const LENGTH: u64 = 1000;

    pub fn new() -> Self {
        let style =
            ProgressStyle::with_template("{wide_bar} {percent:>3}%  {eta} left").expect("the template is valid");
        Self(indicatif::ProgressBar::new(Self::LENGTH).with_style(style).with_finish(ProgressFinish::AndClear))
    }

    pub fn set(&self, share: f64) {
        self.0.set_position((share * Self::LENGTH as f64) as u64);
    }
}

/// Describes an array in one line, such as "a.npy: 1797 x 64, f64, 898.5 KiB".
pub fn headline(path: &Path, shape: &[usize], dtype: DType) -> String {
    let bytes = size(shape.iter().product::<usize>() * dtype.size());
    format!("{}: {}, {dtype}, {bytes}", plain(&path.to_string_lossy()), shape_in_words(shape))
}

pub fn shape_in_words(shape: &[usize]) -> String {
    match shape {
        [] => "a single number".into(),
        [length] => format!("a vector of {length}"),
        _ => shape.iter().map(usize::to_string).collect::<Vec<_>>().join(" x "),
    }
}

/// Prints the report, after a line for each result that has a path. If `paths` is empty, every result gets a line.
pub fn report(Uncommitted { report, results, .. }: &Uncommitted, paths: &Paths, options: &Options) -> Result<()> {
    if options.json {
        return out(&json!(report).to_string());
    } else if options.quiet && !report.dry_run {
        return Ok(());
    }
    let outcome = if report.dry_run { " (dry run: not written)" } else { "" };
    let line = |(number, result): (usize, &ArrayType)| {
        let path = paths.get(number).map_or(Some(Path::new("result")), |path| path.map(AsRef::as_ref))?;
        Some(format!("{}{outcome}\n", headline(path, result.shape(), result.dtype())))
    };
    let results: String = results.iter().enumerate().filter_map(line).collect();
    out(&format!("{results}{}{}", devices(report), details(report)))
}

/// A line for each device that took part.
fn devices(report: &Report) -> String {
    let line = |own: &DeviceReport| {
        let name = if report.emulated { own.id.clone() } else { format!("{}, {}", own.id, own.device) };
        let [up, down, held] = [own.bytes_uploaded, own.bytes_downloaded, own.peak_device_bytes].map(size);
        let time = if report.dry_run { String::new() } else { format!(", {:.3} s", own.seconds) };
        format!("  device   {name} ({}): {up} up, {down} down, {held} held{time}\n", own.ptx)
    };
    match &report.devices[..] {
        [_] => format!("  device   {} ({})\n", report.device, report.ptx),
        several => several.iter().map(line).collect(),
    }
}

/// An estimated time, with no more digits than it deserves.
fn roughly(seconds: f64) -> String {
    let (amount, unit) = match seconds {
        ..1.0 => (seconds * 1e3, "ms"),
        ..100.0 => (seconds, "s"),
        ..6000.0 => (seconds / 60.0, "min"),
        _ => (seconds / 3600.0, "h"),
    };
    format!("{amount:.*} {unit}", usize::from(amount < 10.0))
}

/// The indented lines of a report, from the tiles on.
pub fn details(report: &Report) -> String {
    let [up, down, held, budget, pinned] = [
        report.bytes_uploaded,
        report.bytes_downloaded,
        report.peak_device_bytes,
        report.device_budget_bytes,
        report.peak_pinned_bytes,
    ]
    .map(size);
    let served = if report.bytes_from_cache > 0 {
        format!(", {} from the cache", size(report.bytes_from_cache))
    } else {
        String::new()
    };
    let devices = if report.devices.len() > 1 { "devices" } else { "device" };
    let mut lines = vec![
        format!("  tiles    {}: {}", report.tiles, report.plan),
        format!("  traffic  {up} up, {down} down{served}"),
        format!("  memory   {held} of a budget of {budget} on the {devices}, {pinned} pinned for staging"),
    ];
    let whose = if report.emulated { " on the CPU, which says nothing about a GPU" } else { "" };
    if report.dry_run {
        lines.push(format!(
            "  time     about {}{whose}; limited by {}",
            roughly(report.estimated_seconds),
            report.limited_by
        ));
    } else {
        let all_seconds = report.seconds * report.devices.len() as f64;
        let busy =
            report.lanes().map(|lane| format!("{lane} {:.0}%", 100.0 * report.busy_seconds.of(lane) / all_seconds));
        let busy: Vec<String> = busy.collect();
        lines.push(format!("  time     {:.3} s{whose}", report.seconds));
        lines.push(format!("  busy     {}; limited by {}", busy.join(", "), report.limited_by));
    }
    if !report.ozaki.is_empty() {
        let tiles = report.ozaki.iter().map(|panel| (panel.tiles_by_residues, panel.tiles_native));
        let (by_residues, native) = tiles.fold((0, 0), |all, own| (all.0 + own.0, all.1 + own.1));
        lines.push(format!("  ozaki    {by_residues} tiles by residues, {native} native"));
    }
    lines.extend(report.verification.map(|check| match check.bound {
        0.0 => format!("  checked  {} entries equal the CPU's", check.entries),
        bound => format!(
            "  checked  {} entries: largest error {:.1e}, bound {bound:.1e}",
            check.entries, check.largest_error
        ),
    }));
    if !report.dry_run {
        lines.extend(report.residual.map(|residual| format!("  residual {residual:.1e} of the norm of B")));
        lines.extend(report.convergence.as_ref().map(fit_of_components));
        lines.extend(report.clustering.map(fit_of_clusters));
        lines.extend(report.least_squares.as_ref().map(fit_of_least_squares));
    }
    lines.join("\n")
}

fn fit_of_components(found @ Convergence { residual, passes, variances, .. }: &Convergence) -> String {
    let explained = percent_of_total(found, variances.iter().sum());
    format!("  fit      {explained:.1}% of the variance, to a residual of {residual:.1e}; passes: {passes}")
}

pub fn percent_of_total(found: &Convergence, variance: f64) -> f64 {
    if variance > 0.0 { 100.0 * variance / found.total_variance } else { 0.0 }
}

fn fit_of_clusters(Clustering { inertia, iterations, converged, .. }: Clustering) -> String {
    let outcome = if converged { "converged" } else { "not yet converged" };
    format!("  fit      inertia {inertia:.6e}, {outcome}; iterations: {iterations}")
}

fn fit_of_least_squares(LeastSquaresFit { passes, rank, residual_norms }: &LeastSquaresFit) -> String {
    /// `--json` has all of the norms.
    const MOST_NORMS: usize = 6;
    let norms: String = residual_norms.iter().take(MOST_NORMS).map(|norm| format!(" {norm:.4e}")).collect();
    let more = if residual_norms.len() > MOST_NORMS { " ..." } else { "" };
    let rank = rank.map_or(String::new(), |rank| format!("; rank: {rank}"));
    format!("  fit      residual norms:{norms}{more}{rank}; passes: {passes}")
}
