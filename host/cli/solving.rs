//! `tiled cholesky`, `tiled solve` and `tiled lstsq`.

use super::arguments::{Options, Output, Rounding};
use super::commands::{Command, Outcome};
use super::inputs::{Source, StepsOfB};
use super::job;
use crate::Request;
use clap::{ArgAction, Args};
use std::path::PathBuf;

/// Write the lower triangular L for which L·Lᵀ = A; only the lower triangle of A is used
#[derive(Args)]
pub struct Cholesky {
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    rounding: Rounding,
    #[command(flatten)]
    output: Output,
}

impl Command for Cholesky {
    fn run(&self, options: &Options) -> Outcome {
        let a = self.source.open()?;
        self.output.write(Request::cholesky(a.input()?).precision(self.rounding.precision), options)
    }
}

/// Write the X for which (A + S·I)·X = B, where A is symmetric and positive definite
#[derive(Args)]
pub struct Solve {
    #[command(flatten)]
    source: Source,
    /// A vector, or a matrix with a right-hand side in each column; named as A is
    b: PathBuf,
    #[command(flatten)]
    steps_of_b: StepsOfB,
    /// Add this to the diagonal of A
    #[arg(long, default_value_t = 0.0, allow_hyphen_values = true, value_name = "S")]
    shift: f64,
    #[command(flatten)]
    rounding: Rounding,
    #[command(flatten)]
    output: Output,
}

impl Command for Solve {
    fn run(&self, options: &Options) -> Outcome {
        let (a, b) = (self.source.open()?, self.source.open_b(&self.b, &self.steps_of_b)?);
        let request = Request::solve(a.input()?, b.input()?).shift(self.shift);
        self.output.write(request.precision(self.rounding.precision), options)
    }
}

/// Write the X that makes ‖A·X - B‖ least, for each column of B
#[derive(Args)]
pub struct Lstsq {
    #[command(flatten)]
    source: Source,
    /// A vector, or a matrix with a target in each column; named as A is
    b: PathBuf,
    #[command(flatten)]
    steps_of_b: StepsOfB,
    /// Add ALPHA·‖X‖² to what is made least. Several ridges, with commas between them, give X a first axis
    #[arg(long, default_value = "0", value_name = "ALPHA", value_delimiter = ',', allow_hyphen_values = true)]
    #[arg(action = ArgAction::Set)]
    ridge: Vec<f64>,
    /// Also fit a constant for each target, which no ridge penalises, and write those constants here
    #[arg(long, value_name = "FILE")]
    intercept: Option<PathBuf>,
    #[command(flatten)]
    rounding: Rounding,
    #[command(flatten)]
    output: Output,
}

impl Command for Lstsq {
    fn run(&self, options: &Options) -> Outcome {
        let (a, b) = (self.source.open()?, self.source.open_b(&self.b, &self.steps_of_b)?);
        let request = Request::lstsq(a.input()?, b.input()?).intercept(self.intercept.is_some());
        let request = match self.ridge[..] {
            [ridge] => request.ridge(ridge),
            _ => request.ridges(self.ridge.clone()),
        };
        let paths = self.output.paths(&self.intercept);
        job::write(request.precision(self.rounding.precision), &paths, &self.output.run, options)
    }
}
