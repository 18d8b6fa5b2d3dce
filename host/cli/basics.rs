//! The commands that write one result to one file.

use super::arguments::{Options, Output, Rounding, one_of};
use super::commands::{Command, Failure, Outcome};
use super::inputs::{Source, StepsOfB};
use super::sizes;
use crate::{Input, Operator, Request};
use clap::{ArgAction, Args};
use std::path::PathBuf;

/// Write the transpose of A
#[derive(Args)]
pub struct Transpose {
    #[command(flatten)]
    source: Source,
    /// For more than two dimensions: a rotation of the axes, such as 1,2,0
    #[arg(long, value_delimiter = ',', allow_hyphen_values = true, action = ArgAction::Set)]
    axes: Option<Vec<isize>>,
    #[command(flatten)]
    output: Output,
}

impl Command for Transpose {
    fn run(&self, options: &Options) -> Outcome {
        let a = self.source.open()?;
        let Some(axes) = &self.axes else { return self.output.write(Request::transpose(a.input()?), options) };
        Request::transpose(a.for_checking_axes()?).axes(axes.clone()).results().map_err(Failure::Usage)?;
        self.output.write(Request::transpose(a.input()?).axes(axes.clone()), options)
    }
}

/// Write the product A·B, or alpha·A·B + beta·OUT
#[derive(Args)]
pub struct Matmul {
    #[command(flatten)]
    source: Source,
    /// The second factor, named as A is
    b: PathBuf,
    #[command(flatten)]
    steps_of_b: StepsOfB,
    /// Use the transpose of A
    #[arg(long)]
    transpose_a: bool,
    /// Use the transpose of B
    #[arg(long)]
    transpose_b: bool,
    /// Multiply the product by this
    #[arg(long, default_value_t = 1.0, allow_hyphen_values = true, value_name = "NUMBER")]
    alpha: f64,
    /// Add this many times what OUT holds now; unless it is 0, OUT must exist, and keeps its type
    #[arg(long, default_value_t = 0.0, allow_hyphen_values = true, value_name = "NUMBER")]
    beta: f64,
    #[command(flatten)]
    rounding: Rounding,
    #[command(flatten)]
    output: Output,
}

impl Command for Matmul {
    fn run(&self, options: &Options) -> Outcome {
        let (a, b) = (self.source.open()?, self.source.open_b(&self.b, &self.steps_of_b)?);
        let [a, b] = [(a.input()?, self.transpose_a), (b.input()?, self.transpose_b)]
            .map(|(factor, transposes)| if transposes { Input::t(factor) } else { factor });
        self.output.write(Request::gemm(self.alpha, a, b, self.beta).precision(self.rounding.precision), options)
    }
}

/// Write Aᵀ·A (Aᴴ·A, if A is complex), which is not divided by the number of rows
#[derive(Args)]
pub struct Gram {
    #[command(flatten)]
    source: Source,
    /// Subtract each column's mean first
    #[arg(long)]
    center: bool,
    /// Write A·Aᵀ instead
    #[arg(long)]
    outer: bool,
    #[command(flatten)]
    rounding: Rounding,
    #[command(flatten)]
    output: Output,
}

impl Command for Gram {
    fn run(&self, options: &Options) -> Outcome {
        let a = self.source.open()?;
        let request = Request::gram(a.input()?).center(self.center).outer(self.outer);
        self.output.write(request.precision(self.rounding.precision), options)
    }
}

/// Combine A and B element by element, broadcast as in NumPy
#[derive(Args)]
pub struct Map {
    #[arg(value_parser = one_of(Operator::NAMED))]
    operator: Operator,
    #[command(flatten)]
    source: Source,
    /// A .npy file with a matrix, a row or a column; or a number
    #[arg(allow_hyphen_values = true)]
    b: PathBuf,
    #[command(flatten)]
    steps_of_b: StepsOfB,
    #[command(flatten)]
    output: Output,
}

impl Command for Map {
    fn run(&self, options: &Options) -> Outcome {
        let (a, b) = (self.source.open()?, self.source.open_b(&self.b, &self.steps_of_b)?);
        self.output.write(Request::map(self.operator, a.input()?, b.input()?), options)
    }
}

/// Write A again: a part of it, in another type, or shifted and scaled
#[derive(Args)]
pub struct Copy {
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    output: Output,
}

impl Command for Copy {
    fn run(&self, options: &Options) -> Outcome {
        self.output.write(Request::copy(self.source.open()?.input()?), options)
    }
}

/// Write a matrix of standard normal numbers, the same for any budget and device
#[derive(Args)]
pub struct Random {
    /// Rows and columns, as in 50000x4096; one number makes a vector
    #[arg(value_parser = sizes::shape)]
    shape: sizes::Shape,
    /// The same seed and shape give the same numbers
    #[arg(long, default_value_t = 0)]
    seed: u64,
    #[command(flatten)]
    output: Output,
}

impl Command for Random {
    fn run(&self, options: &Options) -> Outcome {
        self.output.write(Request::random(&self.shape.0, self.seed), options)
    }
}
