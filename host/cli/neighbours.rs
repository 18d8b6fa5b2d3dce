//! `tiled nearest`, `tiled pairs` and `tiled duplicates`.

use super::arguments::{Options, Output, one_of};
use super::commands::{Command, Outcome};
use super::inputs::Source;
use super::job;
use crate::{Duplicates, Input, MatrixFile, Metric, Nearest, Pairs, Request};
use clap::Args;
use std::path::PathBuf;

/// Find the rows of A that are nearest to each query, exactly
#[derive(Args)]
pub struct NearestArguments {
    #[command(flatten)]
    files: Files,
    /// How many neighbours of each query, at most 16384
    #[arg(short, long = "count", value_name = "K", default_value_t = 10)]
    k: usize,
    /// l2 is the Euclidean distance, and cosine is 1 minus the cosine; with dot, larger is nearer
    #[arg(long, default_value = "l2", value_parser = one_of(Metric::NAMED))]
    metric: Metric,
    /// Without QUERIES: leave each row out of its own neighbours, but not its duplicates
    #[arg(long)]
    exclude_self: bool,
}

/// Find all pairs of rows within a distance, exactly
#[derive(Args)]
pub struct PairsArguments {
    #[command(flatten)]
    files: Files,
    /// The largest distance of a pair
    #[arg(long, value_name = "D", allow_hyphen_values = true)]
    within: f64,
    /// l2 is the Euclidean distance, and cosine is 1 minus the cosine
    #[arg(long, default_value = "l2", value_parser = one_of(Metric::DISTANCES))]
    metric: Metric,
    /// With more pairs than this, stop early and write nothing
    #[arg(long, value_name = "N", default_value_t = Pairs::DEFAULT_MAX_PAIRS)]
    max_pairs: usize,
}

/// Give each row its group: the lowest row that a chain of close pairs connects it to
#[derive(Args)]
pub struct DuplicatesArguments {
    #[command(flatten)]
    a: Source,
    /// The largest distance between two rows that count as duplicates
    #[arg(long, value_name = "D", allow_hyphen_values = true)]
    within: f64,
    /// l2 is the Euclidean distance, and cosine is 1 minus the cosine
    #[arg(long, default_value = "l2", value_parser = one_of(Metric::DISTANCES))]
    metric: Metric,
    /// A file with an integer label for each row. Only rows with the same label are compared, and a negative label leaves
    /// its row alone
    #[arg(long, value_name = "LABELS")]
    by: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
}

#[derive(Args)]
struct Files {
    #[command(flatten)]
    base: Source,
    /// The rows to search for, named as A is [default: those of A]
    queries: Option<PathBuf>,
    /// Also write the distances, here
    #[arg(long, value_name = "FILE")]
    distances: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
}

impl Command for NearestArguments {
    fn run(&self, options: &Options) -> Outcome {
        let nearest = Nearest::new(self.k).metric(self.metric).exclude_self(self.exclude_self);
        let nearest = nearest.distances(self.files.distances.is_some());
        self.files.run(options, |base, queries| Request::nearest(base, queries, nearest).boxed())
    }
}

impl Command for PairsArguments {
    fn run(&self, options: &Options) -> Outcome {
        let pairs = Pairs::within(self.within).metric(self.metric).max_pairs(self.max_pairs);
        let pairs = pairs.distances(self.files.distances.is_some());
        self.files.run(options, |base, queries| Request::pairs(base, queries, pairs).boxed())
    }
}

impl Command for DuplicatesArguments {
    fn run(&self, options: &Options) -> Outcome {
        let (a, labels) = (self.a.open()?, self.by.as_ref().map(MatrixFile::open).transpose()?);
        let duplicates = Duplicates::within(self.within).metric(self.metric);
        self.output.write(Request::duplicates(a.input()?, labels.as_ref().map(Input::from), duplicates), options)
    }
}

impl Files {
    fn run(
        &self,
        options: &Options,
        request: impl for<'a> FnOnce(Input<'a>, Option<Input<'a>>) -> Request<'a>,
    ) -> Outcome {
        let base = self.base.open()?;
        let queries = self.queries.as_ref().map(|path| self.base.open_queries(path)).transpose()?;
        let queries = queries.as_ref().map(|queries| queries.input()).transpose()?;
        job::write(request(base.input()?, queries), &self.output.paths(&self.distances), &self.output.run, options)
    }
}
