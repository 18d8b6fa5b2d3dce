//! `tiled pca` prints the variances, and can write any of its results to a file.

use super::arguments::{Options, Rounding, Run, one_of};
use super::commands::{Command, Outcome};
use super::inputs::Source;
use super::{job, print};
use crate::{Convergence, DType, Pca, PcaMethod, Request, Result};
use clap::Args;
use std::path::PathBuf;

/// Find A's principal components, with a sample in each row
#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    source: Source,
    /// How many components
    #[arg(short, long = "count", value_name = "K")]
    k: usize,
    /// Write the components here, one in each row
    #[arg(long, value_name = "FILE")]
    components: Option<PathBuf>,
    /// Write the components' variances here (divisor n - 1)
    #[arg(long, value_name = "FILE")]
    variances: Option<PathBuf>,
    /// Write what was subtracted from each column here
    #[arg(long, value_name = "FILE")]
    mean: Option<PathBuf>,
    /// Write what each column was then divided by here
    #[arg(long, value_name = "FILE")]
    scale: Option<PathBuf>,
    /// Write each row's coordinate along each component here, which takes one more pass
    #[arg(long, value_name = "FILE")]
    scores: Option<PathBuf>,
    /// Write each column's mean here, which missing values take; it differs from --mean only with --no-center
    #[arg(long, value_name = "FILE")]
    column_means: Option<PathBuf>,
    /// Divide the scores along each component by that component's deviation
    #[arg(long, requires = "scores")]
    whiten: bool,
    /// Do not subtract the columns' means: a truncated SVD
    #[arg(long, conflicts_with = "standardize")]
    no_center: bool,
    /// The largest ‖Cv - λv‖ to allow for a component, over its own variance λ [default: 1e-4 in f32, 1e-8 in f64]
    #[arg(long, value_name = "T")]
    tolerance: Option<f64>,
    /// The seed of the iteration's first vectors; the same seed gives the same bits
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Whether to decompose the Gram matrix or to iterate; auto takes the faster method, and --dry-run says why
    #[arg(long, default_value = "auto", value_parser = one_of(PcaMethod::NAMED))]
    method: PcaMethod,
    #[command(flatten)]
    rounding: Rounding,
    #[command(flatten)]
    run: Run,
}

impl Command for Arguments {
    fn run(&self, options: &Options) -> Outcome {
        let pca = Pca::new(self.k).center(!self.no_center).whiten(self.whiten).seed(self.seed).method(self.method);
        let pca = pca.scores(self.scores.is_some()).column_means(self.column_means.is_some());
        let mut a = self.source.open()?;
        // The PCA standardises by itself, because the scales are one of its results.
        let pca = self.tolerance.into_iter().fold(pca, Pca::tolerance).standardize(a.take_final_standardize());
        let request = Request::pca(a.input()?, pca).precision(self.rounding.precision);

        // The first four results are always computed, and the last two only if they have paths.
        let mut paths = [&self.components, &self.variances, &self.mean, &self.scale].map(Option::as_ref).to_vec();
        paths.extend(self.scores.iter().chain(&self.column_means).map(Some));
        let prints_variances = self.variances.is_none() && !options.json && !self.run.dry_run;
        job::write_and_show(request.boxed(), &paths, &self.run, options, |done| {
            print::report(done, &paths, options)?;
            let found = done.report.convergence.as_ref().filter(|_| prints_variances);
            found.map_or(Ok(()), |found| print_variances(found, done.report.dtype))
        })
    }
}

/// Prints each variance, with the digits that the results' type has.
fn print_variances(found: &Convergence, dtype: DType) -> Result<()> {
    (1..).zip(&found.variances).try_for_each(|(number, &variance)| {
        let digits = if dtype == DType::F64 { format!("{variance:e}") } else { format!("{variance:.6e}") };
        print::out(&format!("variance {number} {digits} ({:.2}%)", print::percent_of_total(found, variance)))
    })
}
