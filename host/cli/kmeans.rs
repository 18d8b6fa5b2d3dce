//! `tiled kmeans` prints how well the clusters fit, and can write the centres and the labels to files.

use super::arguments::{Options, Run, one_of};
use super::commands::{Command, Outcome};
use super::inputs::Source;
use super::job;
use crate::{KMeans, KMeansInit, MatrixFile, Metric, Request};
use clap::Args;
use std::path::PathBuf;

/// Cluster the rows of A by k-means, exactly
#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    source: Source,
    /// How many clusters
    #[arg(short, long = "count", value_name = "K")]
    k: usize,
    /// Write the centres here, one in each row, in f64
    #[arg(long, value_name = "FILE")]
    centers: Option<PathBuf>,
    /// Write the number of each row's nearest centre here, in i64
    #[arg(long, value_name = "FILE")]
    labels: Option<PathBuf>,
    /// How to choose the first centres: k-means++, random, or a file that holds them
    #[arg(long, default_value = "k-means++", value_name = "k-means++|random|FILE")]
    init: PathBuf,
    /// Move the centres at most this often; reaching the limit is no error
    #[arg(long, value_name = "N", default_value_t = KMeans::DEFAULT_MAX_ITERATIONS)]
    max_iterations: usize,
    /// Stop when the centres' squared shifts add up to at most this share of the columns' mean variance
    #[arg(long, value_name = "T", default_value_t = KMeans::DEFAULT_TOLERANCE, allow_hyphen_values = true)]
    tolerance: f64,
    /// The seed from which the first centres are chosen; the same seed gives the same bits
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// l2 is the Euclidean distance, and cosine asks for spherical k-means
    #[arg(long, default_value = "l2", value_parser = one_of(Metric::DISTANCES))]
    metric: Metric,
    #[command(flatten)]
    run: Run,
}

impl Command for Arguments {
    fn run(&self, options: &Options) -> Outcome {
        let a = self.source.open()?;
        let init: Option<KMeansInit> = self.init.to_str().and_then(|name| name.parse().ok());
        let given = init.is_none().then(|| MatrixFile::open(&self.init)).transpose();
        let help = "--init takes k-means++, random, or a file with the first centres";
        let given = given.map_err(|error| error.with_help(help))?;
        let kmeans = KMeans::new(self.k).init(init.unwrap_or_default()).seed(self.seed).metric(self.metric);
        let kmeans = kmeans.max_iterations(self.max_iterations).tolerance(self.tolerance);
        let request = given.iter().fold(Request::kmeans(a.input()?, kmeans), Request::starting_from);
        job::write(request, &[self.centers.as_ref(), self.labels.as_ref()], &self.run, options)
    }
}
