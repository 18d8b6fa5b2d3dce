//! `tiled` with no command: three patterns, on a matrix that does not fit its budget.

use super::{arguments::Options, print, trace};
use crate::engine::DeviceBudget;
use crate::{Error, ErrorKind, PinnedMatrix, Report, Result, Route, base::size};
use serde_json::json;

const WHAT_NEXT: &str = "\
What to try next (from the checkout, `tiled` is `cargo run --release --`):
  tiled random 2000x500 -o a.npy
  tiled transpose a.npy -o at.npy --device-memory 4MiB --trace timeline.svg
  tiled matmul a.npy a.npy --transpose-a -o gram.npy --verify
  tiled --help
The kernels are in kernels/src; patterns/transpose/padded.rs is the place to start.";

pub fn run(options: &Options) -> Result<()> {
    let first = options.settings().open()?;
    print::fallback_notice(&first);
    let (edge, budget) = if first.is_emulated() { (1024, 1 << 20) } else { (6144, 32 << 20) };
    let mut settings = options.settings().trace(true).verify(true);
    if settings.device_budget == DeviceBudget::WhatIsFree {
        settings = settings.device_memory(budget);
    }
    let say = |text: &str| if options.json { Ok(()) } else { print::out(text) };
    let show = |report: &Report| say(&format!("{}\n{}\n", print::details(report), trace::in_terminal(report)));

    let engine = first.with_settings(settings.clone())?;
    let mut matrix = engine.pinned::<f32>(edge, edge)?;
    let made = engine.random(0, matrix.view_mut())?;
    let (bytes, budget) = (size(edge * edge * 4), size(made.device_budget_bytes));
    say(&format!("Device: {} ({})", made.device, made.ptx))?;
    say(&format!(
        "A is {edge} x {edge} random f32 numbers: {bytes} of pinned memory, and the device may hold {budget}.\n"
    ))?;

    say("1. A tiled transpose. Tiles go up, are transposed in shared memory, and come down, on three streams.")?;
    let mut transposed = engine.pinned::<f32>(edge, edge)?;
    let mut transpose = engine.transpose(matrix.view(), transposed.view_mut())?;
    check_every_element(&mut transpose, &matrix, &transposed, |row, col| col * edge + row)?;
    show(&transpose)?;

    say("2. A zero-copy read. The kernel reads A where it lies, over PCIe, and writes a copy on the host.")?;
    let mut zero_copy =
        first.with_settings(settings.route(Route::ZeroCopy))?.transpose(matrix.view().t(), transposed.view_mut())?;
    check_every_element(&mut zero_copy, &matrix, &transposed, |row, col| row * edge + col)?;
    show(&zero_copy)?;

    let cols = edge / if engine.is_emulated() { 8 } else { 1 };
    say(&format!(
        "3. A block-wise product, A times {cols} of its columns. A block of the result stays while panels pass."
    ))?;
    let product =
        engine.matmul(matrix.view(), matrix.view().slice(.., ..cols), transposed.view_mut().slice(.., ..cols))?;
    show(&product)?;

    match options.json {
        true => print::out(&json!({"transpose": transpose, "zero_copy": zero_copy, "matmul": product}).to_string()),
        false => print::out(WHAT_NEXT),
    }
}

/// Fails unless each element of `result` is the element of `source` at the index that `origin` gives for it.
fn check_every_element(
    report: &mut Report,
    source: &PinnedMatrix<f32>,
    result: &PinnedMatrix<f32>,
    origin: impl Fn(usize, usize) -> usize,
) -> Result<()> {
    let (cols, source, result) = (result.view().shape().1, source.as_slice(), result.as_slice());
    let is_right = |(row, elements): (usize, &[f32])| {
        elements.iter().enumerate().all(|(col, &element)| element == source[origin(row, col)])
    };
    if !result.chunks(cols).enumerate().all(is_right) {
        return Err(Error::new(ErrorKind::Verification, "the result differs from its source"));
    }
    report.verification = Some(crate::Verification { entries: result.len(), ..Default::default() });
    Ok(())
}
