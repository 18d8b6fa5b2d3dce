//! `tiled reduce`: its results go to files, or are printed.

use super::arguments::{Options, Run, one_of};
use super::commands::{Command, Failure, Outcome};
use super::inputs::Source;
use super::{job, print};
use crate::pass::{integers, values};
use crate::{DType, Error, ErrorKind, MatrixFile, OutputFile, OwnedResult, Report, Request, Result, Statistic};
use crate::{Uncommitted, View};
use clap::{ArgAction, Args};
use serde_json::{Map, Value, json};
use std::path::PathBuf;

/// The most numbers of one result that are printed.
const MOST_PRINTED_NUMBERS: usize = 1 << 20;

/// Print or write statistics of A, of its columns or of its rows
#[derive(Args)]
pub struct Reduce {
    /// One statistic, or several with commas between them
    #[arg(required = true, action = ArgAction::Set, num_args = 1, value_delimiter = ',')]
    #[arg(value_parser = one_of(Statistic::NAMED))]
    statistics: Vec<Statistic>,
    #[command(flatten)]
    source: Source,
    /// 0 for a result for each column, 1 for one for each row; of more dimensions, the first or last ones, as in 1,2
    /// [default: one result for all]
    #[arg(long, value_delimiter = ',', allow_hyphen_values = true, action = ArgAction::Set)]
    axis: Option<Vec<isize>>,
    /// A file with an integer label for each row. Each label from 0 to the largest gets a row of results, and a negative
    /// label leaves its row out
    #[arg(long, value_name = "LABELS")]
    by: Option<PathBuf>,
    /// var and std divide by the count less this
    #[arg(long, default_value_t = 0, value_name = "N")]
    ddof: usize,
    /// Keep the reduced axes, with length 1
    #[arg(long)]
    keepdims: bool,
    /// A .npy file for each statistic, in their order [default: print them]
    #[arg(short = 'o', long = "output", value_name = "OUT")]
    outputs: Vec<PathBuf>,
    #[command(flatten)]
    run: Run,
}

impl Command for Reduce {
    fn run(&self, options: &Options) -> Outcome {
        if ![0, self.statistics.len()].contains(&self.outputs.len()) {
            let message = format!("give one -o for each of the {} statistics, or none", self.statistics.len());
            return Err(Failure::Usage(Error::new(ErrorKind::Input, message)));
        }
        let a = self.source.open()?;
        let along_axes = |input| {
            let request = Request::reduce(input, self.statistics.clone());
            self.axis.iter().fold(request, |request, axes| request.axes(axes.clone()))
        };
        along_axes(a.for_checking_axes()?).results().map_err(Failure::Usage)?;
        let labels = self.by.as_ref().map(MatrixFile::open).transpose()?;
        let request = labels.iter().fold(along_axes(a.input_with_missing_values()?), Request::by).ddof(self.ddof);

        let shape = request.results()?[0].shape().to_vec();
        let count: usize = shape.iter().product();
        if self.outputs.is_empty() && !self.run.dry_run && count > MOST_PRINTED_NUMBERS {
            let error = Error::new(ErrorKind::Input, format!("a result of {count} numbers is too large to print"));
            return Err(error.with_help("name a file for it with -o").into());
        }
        let paths: Vec<_> = (0..self.statistics.len()).map(|number| self.outputs.get(number)).collect();
        let show = |done: &mut Uncommitted| self.show(done, shape.is_empty(), options);
        job::write_and_show(request.keepdims(self.keepdims).boxed(), &paths, &self.run, options, show)
    }
}

impl Reduce {
    /// Prints the results that have no files. A result that `is_one_number` is shown even if it goes to a file.
    fn show(&self, done: &mut Uncommitted, is_one_number: bool, options: &Options) -> Result<()> {
        let shows_files = is_one_number && (options.json || !options.quiet);
        let files = done.files.iter_mut().filter(|_| shows_files).map(OutputFile::view_mut);
        let results = done.owned.iter_mut().map(OwnedResult::view_mut).chain(files);
        let mut shown = Map::new();
        for (statistic, result) in self.statistics.iter().zip(results) {
            let mut list = numbers(result.view())?;
            if self.by.is_some() && done.results[0].shape().len() > 1 {
                let (_, cols) = result.view().shape();
                list = list.chunks(cols.max(1)).map(Value::from).collect();
            }
            shown.insert(statistic.name().into(), if is_one_number { list.swap_remove(0) } else { list.into() });
        }
        if options.json {
            return print::out(&as_json(&done.report, shown, is_one_number).to_string());
        }
        if !self.outputs.is_empty() || self.run.dry_run {
            print::report(done, &self.outputs.iter().map(Some).collect::<Vec<_>>(), options)?;
        }
        shown.iter().try_for_each(|(name, value)| {
            let label = if self.statistics.len() > 1 { format!("{name} ") } else { String::new() };
            // Results by group are a list of rows, and each row gets a line.
            let rows = value.to_string().replace("],[", &format!("\n{label}"));
            print::out(&format!("{label}{}", rows.replace(['"', '[', ']'], "").replace(',', " ")))
        })
    }
}

fn as_json(report: &Report, shown: Map<String, Value>, is_one_number: bool) -> Value {
    let mut object = json!(report);
    if let Some(first) = shown.values().next().cloned() {
        object["values"] = shown.into();
        if is_one_number {
            object["value"] = first;
        }
    }
    object
}

/// The elements as JSON values, in which integers stay exact. JSON has only finite numbers, so the others become "nan", "inf" and "-inf".
fn numbers(view: View) -> Result<Vec<Value>> {
    let float = |value: f64| if value.is_finite() { value.into() } else { value.to_string().to_lowercase().into() };
    Ok(match view.dtype() {
        dtype if dtype.is_float() => values(view)?.into_iter().map(float).collect(),
        DType::Bool => integers(view)?.into_iter().map(|integer| json!(integer != 0)).collect(),
        _ => integers(view)?.into_iter().map(|integer| json!(integer)).collect(),
    })
}
