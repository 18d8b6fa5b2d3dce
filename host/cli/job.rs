//! Runs a request, with its progress bar and its trace. The request's files take their names last of all.

use super::arguments::{Options, Output, Run};
use super::{commands::Outcome, print, signals};
use crate::{Engine, Operation, Request, Result, Uncommitted};
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// The path for each of a request's results. A result without a path goes into memory.
pub type Paths<'a> = [Option<&'a PathBuf>];

impl Output {
    /// Runs a request that has one result, and prints its report.
    pub fn write(&self, request: Request<impl Operation + 'static>, options: &Options) -> Outcome {
        write(request, &[Some(&self.path)], &self.run, options)
    }

    /// The output's path, and the path of a second result that is computed only if it has one.
    pub fn paths<'a>(&'a self, second: &'a Option<PathBuf>) -> Vec<Option<&'a PathBuf>> {
        [&self.path].into_iter().chain(second).map(Some).collect()
    }
}

/// Runs a request, and prints its report.
pub fn write(request: Request<impl Operation + 'static>, paths: &Paths, run: &Run, options: &Options) -> Outcome {
    write_and_show(request.boxed(), paths, run, options, |done| print::report(done, paths, options))
}

/// Runs a request, prints its notices, and writes its trace if the user has asked for one.
///
/// `show` prints the outcome before the files take their names. Printing can fail too, and a command that fails must leave
/// the old files standing.
pub fn write_and_show(
    request: Request,
    paths: &Paths,
    run: &Run,
    options: &Options,
    show: impl FnOnce(&mut Uncommitted) -> Result<()>,
) -> Outcome {
    let mut request = run.dtype.into_iter().fold(request, Request::dtype);
    for path in paths {
        request = if let Some(path) = path { request.output_file(path) } else { request.output_owned() };
    }
    let trace = run.trace.as_ref().filter(|_| !run.dry_run);
    // A request that can have no results is refused before the device is opened.
    request.results()?;
    if !run.dry_run {
        request.create_files()?;
    }
    let trace_file = trace.map(|trace| trace.create(&request)).transpose()?;
    let engine = open_engine(&request, run, options)?;

    let (bar, first_call) = ((!options.quiet).then(print::ProgressBar::new), Once::new());
    let outcome = engine.run_uncommitted(request.progress(|share| {
        // By now the request has been planned, so the notice does not come before a refusal.
        first_call.call_once(|| print::fallback_notice(&engine));
        bar.iter().for_each(|bar| bar.set(share));
        ControlFlow::Continue(())
    }));
    drop(bar);

    let mut done = outcome?;
    done.report.shape = done.results[0].shape().into();
    done.report.notices.iter().for_each(|text| print::notice("note", text));
    trace.zip(trace_file.as_ref()).map_or(Ok(()), |(trace, file)| trace.write(&done.report, file))?;
    show(&mut done)?;
    Ok(signals::finish_with(|| done.commit_with(trace_file).map(drop))?)
}

/// Opens the engine. Starting the driver takes a few tenths of a second, so the outputs reserve their disk space meanwhile.
fn open_engine(request: &Request, run: &Run, options: &Options) -> Result<Engine> {
    let is_open = &AtomicBool::new(false);
    std::thread::scope(|scope| {
        for file in request.files() {
            scope.spawn(|| file.reserve_while(|| !is_open.load(Relaxed)));
        }
        let engine = options.settings().dry_run(run.dry_run).verify(run.verify).trace(run.trace.is_some()).open();
        is_open.store(true, Relaxed);
        engine
    })
}
