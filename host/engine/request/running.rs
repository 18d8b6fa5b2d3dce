//! Runs a request: checks its outputs, makes its files, and lets its operation run passes on a sequence.

use super::outputs::{Output, Outputs};
use super::{ArrayType, Operation, Request, Uncommitted, arithmetic_of};
use crate::engine::{Builder, Call, Sequence, budget::with_sufficient_budget, sequence::Progress};
use crate::{DType, Engine, Error, ErrorKind, Input, OutputFile, Report, Result};
use std::ops::ControlFlow;

impl Engine {
    /// Runs the request, which has an output for each result. A dry run needs none.
    ///
    /// Files take their names last, so after any error the old ones stand. An output in memory may be partly written.
    pub fn run(&self, request: Request<impl Operation + 'static>) -> Result<Report> {
        self.run_uncommitted(request)?.commit()
    }

    /// Runs the request, but does not yet give its files their names. The caller can first do whatever else may fail.
    pub fn run_uncommitted(&self, request: Request<impl Operation + 'static>) -> Result<Uncommitted> {
        self.run_boxed(request.boxed())
    }

    fn run_boxed(&self, mut request: Request) -> Result<Uncommitted> {
        let (mut results, is_dry) = (request.results()?, self.settings.dry_run);
        request.check_outputs(&results, is_dry)?;
        if !is_dry {
            request.create_files()?;
        }
        let notices = request.outputs_among_shards();
        let may_lend = request.arrays().any(|array| array.storage().may_run_requests());
        // An operation that declares its own types also does its own arithmetic.
        if !request.expected()?[0].is_declared() {
            request.round_scalars(results[0].dtype());
        }

        let Request { operation, inputs, dtype, precision, mut outputs, writes_a_mapping, mut progress } = request;
        let inputs = operation.arrange(&inputs)?;
        let call =
            Call { inputs: &inputs, arithmetic: DType::arithmetic(dtype.into_iter().chain([arithmetic_of(&inputs)])) };
        let declared = results.clone();
        let rehearse = |settings: Builder, progress: Progress| {
            let dry = self.with_settings(settings.dry_run(true))?;
            let mut rehearsal = Sequence::begin(&dry, may_lend, progress)?.reading(&inputs).rehearsing_for(self);
            rehearsal.precision = precision;
            operation.run(
                &mut rehearsal,
                call,
                Outputs { outputs: &mut [], results: &mut declared.clone(), is_dry: true },
            )
        };
        let with_tried_advice = |error| {
            let fits =
                |bytes| rehearse(self.settings.clone().device_memory(bytes), Box::new(|_| ControlFlow::Continue(())));
            with_sufficient_budget(error, fits)
        };
        if operation.iterates() && self.fallback.is_some() && !is_dry {
            rehearse(self.settings.clone(), Box::new(|_| progress(0.0))).map_err(with_tried_advice)?;
        }

        let mut sequence = Sequence::begin(self, may_lend, progress)?.reading(&inputs);
        (sequence.precision, sequence.writes_a_mapping) = (precision, writes_a_mapping);
        if let Err(error) =
            operation.run(&mut sequence, call, Outputs { outputs: &mut outputs, results: &mut results, is_dry })
        {
            drop(sequence);
            return Err(with_tried_advice(error));
        }
        // Each pass checks its own operands, but the host reads inputs too: for example, to verify a result.
        inputs.iter().flat_map(Input::arrays).try_for_each(|array| array.storage().check_unchanged())?;
        let owned = outputs.iter_mut().filter_map(Output::take_owned).collect();
        let files: Vec<OutputFile> = outputs.into_iter().filter_map(Output::into_file).collect();
        let mut report = sequence.finish(&files)?;
        report.notices.extend(notices);
        report.dtype = results[0].dtype();
        if results[0].shape().len() >= 2 {
            report.shape = <[usize; 2]>::from(results[0].matrix_shape()).into();
        }
        Ok(Uncommitted { report, results, owned, files })
    }
}

impl Request<'_> {
    fn check_outputs(&self, results: &[ArrayType], is_dry: bool) -> Result<()> {
        for (output, result) in self.outputs.iter().zip(results) {
            if let Output::Path(path) = output {
                OutputFile::check_format(path, result.dtype())?;
            }
        }
        let (given, results) = (self.outputs.len(), results.len());
        let message = match results {
            0 => "no result was asked for".into(),
            _ if given == 0 && self.operation.reads_output() => {
                "beta scales what the output holds, and there is none".into()
            }
            _ if given == results || (given == 0 && is_dry) => return Ok(()),
            _ => format!("each result takes one output: there are {results} results, and {given} outputs"),
        };
        Err(Error::new(ErrorKind::Input, message))
    }

    /// Beside floats that f32 can hold, a scalar is rounded to f32, so that the result has NumPy's bits. Beside an integer
    /// the scalar is not rounded: 30001 - 30000.999 would lose all its digits.
    fn round_scalars(&mut self, result: DType) {
        let has_integers = self.arrays().any(|array| !array.dtype().real_part().is_float());
        if !has_integers && DType::arithmetic([arithmetic_of(&self.inputs), result]).real_part() == DType::F32 {
            self.inputs.iter_mut().for_each(Input::round_literals_to_f32);
        }
    }
}
