//! The jobs of one request: they share a turn, a report, a timeline and a progress.

use super::cache::{HeldRows, Room};
use super::{keeping::Keeping, spread::Spread, turn::Turn, workspace::Workspace};
use crate::base::{cancellable, cancelled};
use crate::device::Device;
use crate::input::{Measured, Missing};
use crate::pass::Task;
use crate::{
    DType, Engine, ErrorKind, Input, OutputFile, Precision, Report, ResidentMatrix, Result, Route, Verification, View,
    ViewMut,
};
use crate::{pass::Pass, plan::Machine};
use std::cell::{Cell, RefCell};
use std::{ops::ControlFlow, path::Path, rc::Rc};

/// A cache that the request makes by itself leaves at least a quarter of the budget to the passes, up to this size.
const ROOM_FOR_PASSES: usize = 1 << 30;

/// A function that is told the share of the work that is done, and that may cancel the work.
pub type Progress<'a> = Box<dyn FnMut(f64) -> ControlFlow<()> + 'a>;

/// Runs the passes of one request, one after another. They share one turn on the devices, one report and one progress.
pub struct Sequence<'a> {
    /// The precision that the request asks for.
    pub(crate) precision: Option<Precision>,
    pub(super) writes_a_mapping: bool,
    /// What the report will say about the inputs.
    notices: Vec<String>,
    engine: &'a Engine,
    /// The caches of the inputs. They must be freed before the turn ends.
    keeping: Keeping<'a>,
    turn: Rc<Turn>,
    progress: RefCell<Progress<'a>>,
    /// The share of the request that the jobs so far have done.
    done: f64,
    /// The report of the jobs so far.
    report: Option<Report>,
    /// For each device, the bytes of its budget that the request holds from pass to pass.
    held_bytes: Vec<usize>,
    /// If this is a dry run on behalf of another engine: that engine, and the seconds that the jobs so far would take on one
    /// core of the emulator.
    rehearsal: Option<(&'a Engine, f64)>,
}

impl<'a> Sequence<'a> {
    /// Waits for the engine's turn. Only then does a plan see all the memory that it may use.
    ///
    /// `may_lend` says that an input [may run requests](crate::Source::may_run_requests) while it is read.
    pub(crate) fn begin(engine: &'a Engine, may_lend: bool, mut progress: Progress<'a>) -> Result<Self> {
        let turn = Rc::new(Turn::take(engine, may_lend, || progress(0.0).continue_value().ok_or_else(cancelled))?);
        let (engine, progress) = (turn.engine(engine)?, RefCell::new(turn.watching(progress)));
        let held_bytes = vec![0; engine.members.len()];
        Ok(Self {
            precision: None,
            writes_a_mapping: false,
            notices: Vec::new(),
            engine,
            keeping: Keeping::default(),
            turn,
            progress,
            done: 0.0,
            report: None,
            held_bytes,
            rehearsal: None,
        })
    }

    /// Names the request's inputs, which the sequence may then keep on the devices.
    pub(super) fn reading(self, inputs: &'a [Input]) -> Self {
        Self { keeping: Keeping::new(inputs.iter().map(Input::view)), ..self }
    }

    /// Makes a dry sequence fail as soon as its jobs add up to more than `engine` would run on the emulator.
    pub(super) fn rehearsing_for(self, engine: &'a Engine) -> Self {
        Self { rehearsal: Some((engine, 0.0)), ..self }
    }

    /// Whether the passes are only planned. They then write nothing, so the operation must do without their results.
    pub fn is_dry(&self) -> bool {
        self.engine.settings.dry_run
    }

    /// Whether the kernels run on the CPU.
    pub fn is_emulated(&self) -> bool {
        self.engine.is_emulated()
    }

    /// The device with the smallest budget, as a pass will see it.
    pub fn machine(&self) -> Result<Machine> {
        let machines = self.engine.on_each_device(|index| Ok(self.engine.machine(&self.engine.settings, index)?.1))?;
        Ok(machines.into_iter().min_by_key(|machine| machine.device_budget).expect("there is a device"))
    }

    /// Lets the caller cancel, while the host is at work between two jobs.
    pub fn poll(&self) -> Result<()> {
        tell(&self.progress, self.done)
    }

    /// The report of the jobs so far. At least one job must have run.
    pub(crate) fn report(&mut self) -> &mut Report {
        self.report.as_mut().expect("a job has run")
    }

    /// Keeps an input on the devices for the rest of the request, as far as it fits. Returns the bytes that are kept.
    ///
    /// A sequence does this by itself for an input that it sees read twice. An operation that runs one pass at a time calls
    /// this beforehand, so that even its first pass fills the cache. `elements` are those of the input's
    /// [`Prepared`](crate::program::Prepared) matrix, and the passes go on naming that matrix. `room` is what the passes
    /// need of each device's budget, and their `arithmetic` decides how several devices divide the rows.
    pub fn keep(&mut self, elements: View, room: usize, arithmetic: DType) -> Result<usize> {
        self.keeping.position(elements).map_or(Ok(0), |input| self.keep_input(input, room, arithmetic))
    }

    fn keep_input(&mut self, input: usize, room: usize, arithmetic: DType) -> Result<usize> {
        if self.keeping.0[input].held.is_none() {
            let (weights, parts) = (self.engine.weights(arithmetic)?, &self.keeping.0[input].parts);
            let rooms = self.engine.on_each_device(|index| {
                let granularity = self.granularity(index);
                let units = self.unheld_bytes(index)?.saturating_sub(room) / granularity;
                // Each part is an allocation of its own, which is rounded up.
                Ok(Room { bytes: units.saturating_sub(parts.len() - 1) * granularity, weight: weights[index] })
            })?;
            let held = HeldRows::of_each(self.engine, parts, &rooms, !self.is_dry())?;
            self.count_as_held(&held, usize::saturating_add);
            self.keeping.0[input].held = Some(held);
        }
        Ok(self.keeping.0[input].held.iter().flatten().flat_map(HeldRows::bytes_on_each_device).sum())
    }

    /// The part of a device's budget that the request does not hold from pass to pass.
    pub(crate) fn unheld_bytes(&self, device: usize) -> Result<usize> {
        let machine = self.engine.machine(&self.engine.settings, device)?.1;
        // A budget of whatever is free has already shrunk by what is held.
        let held = if machine.free_bytes.is_some() && !self.is_dry() { 0 } else { self.held_bytes[device] };
        Ok(machine.device_budget.saturating_sub(held))
    }

    fn granularity(&self, device: usize) -> usize {
        self.engine.settings.granularity(&**self.engine.device_at(device))
    }

    fn count_as_held(&mut self, caches: &[HeldRows], change: fn(usize, usize) -> usize) {
        for (index, bytes) in caches.iter().flat_map(|cache| cache.bytes_on_each_device().enumerate()) {
            let granularity = self.granularity(index);
            self.held_bytes[index] = change(self.held_bytes[index], bytes.next_multiple_of(granularity));
        }
    }

    /// Frees the inputs' caches, because something that the request cannot do without has no room. Returns whether there
    /// were any.
    fn stop_keeping(&mut self) -> bool {
        let caches = self.keeping.take_all();
        self.count_as_held(&caches, usize::saturating_sub);
        !caches.is_empty()
    }

    /// A matrix that stays on the first device from pass to pass, with undefined elements. It counts towards that device's
    /// budget for the rest of the request. An iteration keeps its state in such matrices.
    pub fn matrix_on_device(&mut self, dtype: DType, shape: (usize, usize)) -> Result<ResidentMatrix> {
        let machine = self.engine.machine(&self.engine.settings, 0)?.1;
        let bytes = crate::matrix::result_bytes(dtype, shape)?.next_multiple_of(machine.granularity);
        // A budget of whatever is free has already shrunk by what is held.
        let needed = bytes + if machine.free_bytes.is_some() { 0 } else { self.held_bytes[0] };
        if needed > machine.device_budget {
            let error = machine.budget_too_small(needed);
            return if self.stop_keeping() { self.matrix_on_device(dtype, shape) } else { Err(error) };
        }
        self.held_bytes[0] += bytes;
        ResidentMatrix::new(self.engine.device(), dtype, shape)
    }

    /// Drops a [matrix on the device](Self::matrix_on_device), and gives its part of the budget back to the later passes.
    pub fn free_on_device(&mut self, matrix: ResidentMatrix) {
        let (view, granularity) = (matrix.view(), self.granularity(0));
        let bytes = (view.shape().0 * view.shape().1 * view.dtype().size()).next_multiple_of(granularity);
        self.held_bytes[0] = self.held_bytes[0].saturating_sub(bytes);
    }

    pub(crate) fn overrides(&self) -> &super::Overrides {
        &self.engine.settings.overrides
    }

    /// A matrix on the host, for passes to write and to read. If it is too large for the memory, it goes to a temporary file
    /// beside the file `output`.
    pub(crate) fn workspace(&self, dtype: DType, shape: (usize, usize), output: Option<&Path>) -> Result<Workspace> {
        Workspace::new((dtype, shape), output, self.engine.settings.overrides.available_host_bytes, self.is_dry())
    }

    pub(crate) fn device_count(&self) -> usize {
        self.engine.members.len()
    }

    /// Whether [`Self::verify`] will run its check.
    pub fn verifies(&self) -> bool {
        self.engine.settings.verify && !self.is_dry()
    }

    /// Calls `work` with each of the engine's devices.
    pub(crate) fn on_each_device(&self, work: impl Fn(&dyn Device) -> Result<()>) -> Result<()> {
        self.engine.on_each_device(|index| work(&**self.engine.device_at(index))).map(drop)
    }

    /// Lets the passes round as the engine's settings allow, unless the request has a precision of its own.
    pub(crate) fn inherit_precision(&mut self) {
        self.precision = self.precision.or(Some(self.engine.settings.precision));
    }

    /// Works out an input's steps. Give the result to the first [`Self::run_pass`] that reads the input.
    pub fn measure<'i>(&mut self, input: &'i Input<'i>, missing: Missing) -> Result<Measured<'i>> {
        let measured = Measured::new(input, missing, self.is_dry())?;
        self.notices.extend(measured.notices()?);
        Ok(measured)
    }

    /// Runs a pass, which takes the progress to `until`, from 0 to 1. Before the pass, this measures the columns that the
    /// steps of the `inputs` need. Nothing starts unless all of it can be planned.
    pub fn run_pass<'p>(
        &mut self,
        inputs: &[&'p Measured<'p>],
        pass: impl Pass<'p> + 'p,
        outputs: impl IntoIterator<Item = ViewMut<'p>>,
        until: f64,
    ) -> Result<()> {
        self.run_after_measuring(inputs, [Task::new(pass, outputs)], until)
    }

    /// As [`Self::run_pass`], for several passes.
    pub(crate) fn run_after_measuring<'p>(
        &mut self,
        inputs: &[&'p Measured<'p>],
        tasks: impl IntoIterator<Item = Task<'p>>,
        until: f64,
    ) -> Result<()> {
        self.run(&inputs.iter().flat_map(|input| input.passes()).chain(tasks).collect::<Vec<_>>(), until)
    }

    /// Runs the tasks in order. Together they take the progress to `until`, each by its share of their traffic.
    ///
    /// No task starts unless all of them can be planned. The host may use their outputs between two calls.
    pub(crate) fn run(&mut self, passes: &[Task], until: f64) -> Result<()> {
        self.turn.reclaim(|| self.poll())?;
        // SAFETY: no plan outlives this call, and `plan_all` keeps none while it frees the caches.
        let plans = unsafe { self.plan_all(passes) }?;
        let weights: Vec<f64> = plans.iter().map(|plan| plan.traffic() as f64).collect();
        let (share_per_byte, mut first) = ((until - self.done) / weights.iter().sum::<f64>(), plans.into_iter().next());

        for (pass, weight) in passes.iter().zip(weights) {
            // The job before this one may have filled a cache, so the plan that gave the weight is made again.
            // SAFETY: the plan ends with this iteration, in which no cache is freed.
            let planned = first.take().map_or_else(|| unsafe { self.plan(pass) }, Ok)?;
            if let Some((engine, seconds)) = &mut self.rehearsal {
                *seconds += planned.emulator_seconds();
                engine.refuse_long_emulation(*seconds, "at least")?;
            }
            let (start, share, told) = (self.done, weight * share_per_byte, Cell::new(self.done));
            let on_progress = |of_job: f64| {
                told.set(told.get().max(start + share * of_job).min(until));
                tell(&self.progress, told.get())
            };
            on_progress(0.0)?;
            let report = self.engine.run_spread(planned, &on_progress)?;
            (pass.afterwards)(pass.outputs())?;
            self.report = Some(match self.report.take() {
                Some(earlier) => report.after(earlier),
                None => report,
            });
            self.done = (start + share).min(until);
        }
        Ok(())
    }

    /// Plans the tasks, after keeping on the devices whichever inputs they read again.
    ///
    /// # Safety
    /// As for [`Self::plan`].
    unsafe fn plan_all<'p>(&mut self, tasks: &[Task<'p>]) -> Result<Vec<Spread<'p>>> {
        // SAFETY: the caller answers for the plans that are returned, and the others are dropped before a cache is freed.
        let try_all =
            |sequence: &Self| tasks.iter().map(|task| unsafe { sequence.plan(task) }).collect::<Result<Vec<_>>>();
        let with_room = |sequence: &mut Self| match try_all(sequence) {
            Err(error) if error.kind() == ErrorKind::Budget && sequence.stop_keeping() => try_all(sequence),
            outcome => outcome,
        };
        let plans = with_room(self)?;
        let read_again = self.keeping.count(&plans);
        if read_again.is_empty() || self.engine.settings.route == Route::ZeroCopy {
            return Ok(plans);
        }
        let (budget, wanted) = (self.machine()?.device_budget, plans.into_iter().map(|plan| plan.device_bytes()));
        let room = wanted.fold(0, usize::max).clamp(ROOM_FOR_PASSES.min(budget / 4), budget / 2);
        for input in read_again {
            self.keep_input(input, room, DType::F32)?;
        }
        with_room(self)
    }

    /// # Safety
    /// The plan refers to the inputs' caches, and must be dropped before they are freed.
    unsafe fn plan<'p>(&self, task: &Task<'p>) -> Result<Spread<'p>> {
        // SAFETY: the caller promises that the caches outlive the plan, which alone gets these views.
        let kept = unsafe { std::mem::transmute::<Vec<View>, Vec<View<'p>>>(self.keeping.views()) };
        let precision = task.precision.or(self.precision);
        let task = Task { precision, writes_a_mapping: self.writes_a_mapping, kept, ..task.clone() };
        self.engine.spread(&task, &self.held_bytes, &|| self.poll())
    }

    /// If the engine verifies, runs this check of all the jobs together, and reports it in place of the jobs' own checks.
    pub fn verify(&mut self, check: impl FnOnce() -> Result<Verification> + Send) -> Result<()> {
        if self.verifies() {
            self.report().verification = Some(cancellable(check, || self.poll())?);
        }
        Ok(())
    }

    /// Gives up the turn, waits until `files` can be committed quickly, and gives the report of all the jobs. This is the
    /// last moment to cancel.
    pub(crate) fn finish(self, files: &[OutputFile]) -> Result<Report> {
        let Self { keeping, turn, progress, report, notices, .. } = self;
        drop((keeping, turn));
        if !files.is_empty() {
            let sync = || files.iter().try_for_each(OutputFile::prepare_commit);
            cancellable(sync, || tell(&progress, 1.0))?;
        }
        tell(&progress, 1.0)?;
        let mut report = report.expect("an operation runs at least one pass");
        report.notices.extend(notices);
        Ok(report)
    }
}

fn tell(progress: &RefCell<Progress>, share: f64) -> Result<()> {
    if progress.borrow_mut()(share).is_break() { Err(cancelled()) } else { Ok(()) }
}
