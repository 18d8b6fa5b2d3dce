//! Each command: open the files, hand them to the engine, print the report.

use super::arguments::{Arguments, Command, Options, Output};
use super::{print, probe, tour};
use crate::matrix::{PendingFile, as_matrix, result_bytes};
use crate::ops::Operation;
use crate::{DType, Error, ErrorKind, MatrixFile, OutputFile, Result, View, ViewMut};

pub fn run(Arguments { command, options }: Arguments) -> Result<()> {
    match command {
        None => tour::run(&options),
        Some(Command::Info { a }) => print::info(&a, &MatrixFile::open(&a)?, options.json),
        Some(Command::Probe { sections, html }) => probe::run(&sections, html.as_deref(), &options),
        Some(Command::Transpose { a, output }) => {
            let a = MatrixFile::open(a)?;
            let numpy_shape = a.shape().iter().rev().copied().collect();
            let result = NewMatrix { dtype: a.dtype(), shape: a.view().t().shape(), numpy_shape };
            write(Operation::Transpose(a.view()), result, &output, &options)
        }
        Some(Command::Matmul { a, b, transpose_a, transpose_b, output }) => {
            let (a, b) = (MatrixFile::open(a)?, MatrixFile::open(b)?);
            let (operation, result) = product([&a, &b], [transpose_a, transpose_b])?;
            write(operation, result, &output, &options)
        }
        Some(Command::Random { shape, seed, dtype, output }) => {
            let result = NewMatrix { dtype, shape: as_matrix(&shape.0), numpy_shape: shape.0 };
            write(Operation::Random { seed }, result, &output, &options)
        }
    }
}

struct NewMatrix {
    dtype: DType,
    shape: (usize, usize),
    /// Without the lengths of 1 that stand in for a vector's missing axis.
    numpy_shape: Vec<usize>,
}

/// As in NumPy, a vector is a row on the left and a column on the right, and its axis is not in the result.
fn product(files: [&MatrixFile; 2], transposed: [bool; 2]) -> Result<(Operation<'_>, NewMatrix)> {
    let is_matrix = files.map(|file| file.shape().len() == 2);
    let factors = |transposed: [bool; 2]| -> [View; 2] {
        [0, 1].map(|side| files[side].view().transposed_if(if is_matrix[side] { transposed[side] } else { side == 1 }))
    };
    if let Some(file) = files.iter().find(|file| file.shape().is_empty()) {
        let message = format!("cannot multiply {}: it is a single number, not a matrix", file.view().describe(""));
        return Err(Error::new(ErrorKind::Shape, message));
    }

    let [a, b] = factors(transposed);
    let operation = Operation::Matmul(a, b);
    let (dtype, shape) = crate::ops::product_of(a, b).map_err(|error| {
        let fits = |wanted: &([bool; 2], _)| matches!(factors(wanted.0), [a, b] if a.shape().1 == b.shape().0);
        match FORMS.into_iter().find(fits) {
            Some((wanted, form)) if a.shape().1 != b.shape().0 => error.with_help(advice(form, transposed, wanted)),
            _ => error,
        }
    })?;
    let numpy_shape = [shape.0, shape.1].into_iter().zip(is_matrix).filter_map(|(length, kept)| kept.then_some(length));
    Ok((operation, NewMatrix { dtype, shape, numpy_shape: numpy_shape.collect() }))
}

const FORMS: [([bool; 2], &str); 4] =
    [([false, false], "A·B"), ([false, true], "A·Bᵀ"), ([true, false], "Aᵀ·B"), ([true, true], "Aᵀ·Bᵀ")];

fn advice(form: &str, given: [bool; 2], wanted: [bool; 2]) -> String {
    let change =
        |side: usize| format!("{} --transpose-{}", if wanted[side] { "add" } else { "drop" }, ["a", "b"][side]);
    let changes: Vec<String> = (0..2).filter(|&side| given[side] != wanted[side]).map(change).collect();
    format!("for {form}, {}", changes.join(" and "))
}

fn write(operation: Operation, result: NewMatrix, output: &Output, options: &Options) -> Result<()> {
    let NewMatrix { dtype, shape, numpy_shape } = result;
    result_bytes(dtype, shape)?;
    let wanted = !output.dry_run;
    let mut file = wanted.then(|| OutputFile::with_shape(&output.path, dtype, &numpy_shape, shape)).transpose()?;
    let trace = output.trace.as_ref().filter(|_| wanted);
    let trace_file = trace.map(|trace| PendingFile::create(&trace.path)).transpose()?;
    if file.as_ref().zip(trace_file.as_ref()).is_some_and(|(file, trace)| file.target() == trace.target()) {
        return Err(Error::new(
            ErrorKind::Input,
            format!("{} is both the output and the trace", output.path.display()),
        ));
    }

    let engine = options.settings().dry_run(output.dry_run).verify(output.verify).trace(trace.is_some()).open()?;
    let cells = file.as_mut().map_or(ViewMut::unwritten(dtype, shape), OutputFile::view_mut);
    let prepared = engine.prepare(operation, cells)?;
    print::fallback_notice(&engine);
    let mut report = print::with_progress_bar(|on_progress| engine.run(prepared, on_progress))?;
    report.shape = numpy_shape;

    file.map_or(Ok(()), OutputFile::commit)?;
    trace.zip(trace_file).map_or(Ok(()), |(trace, file)| trace.write(&report, file))?;
    print::report(&output.path, &report, options.json)
}
