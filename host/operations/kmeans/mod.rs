//! k-means by Lloyd's algorithm, exactly.
//!
//! | File | Job |
//! |---|---|
//! | `start` | chooses the first centres |
//! | `assignment` | the pass that gives each row its nearest centre, and takes the mean of each cluster on the way |
//! | `empty_clusters` | gives a far row to each cluster that has none |
//! | `moving` | the pass that moves the centres to those means |
//! | `shortcuts` | keeps bounds and packed rows on the device, which spare the next iteration some of its work |
//! | `fit` | runs these until the centres have settled |

mod assignment;
mod empty_clusters;
mod fit;
mod moving;
mod rows;
mod seeding;
mod shortcuts;
mod start;
mod verify;

use crate::base::try_filled;
use crate::engine::{Call, Expected, Operation, Outputs, Sequence};
use crate::{DType, Engine, Error, ErrorKind, Input, Metric, Nearest, Report, Request, Result};
use ndarray::{Array1, Array2, Axis};

/// What k-means is to find, for [`Engine::kmeans`] or [`Request::kmeans`]. The matrix has a sample in each row.
#[derive(Clone, Debug)]
#[must_use]
pub struct KMeans {
    k: usize,
    init: KMeansInit,
    max_iterations: usize,
    tolerance: f64,
    seed: u64,
    metric: Metric,
    column_statistics: bool,
}

/// How k-means chooses its first centres, unless [`Request::starting_from`] gives them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum KMeansInit {
    /// Greedy k-means++, which prefers rows that are far from the centres so far. It takes a few passes.
    #[default]
    PlusPlus,
    /// Takes k different rows at random, without any pass.
    Random,
}

impl KMeansInit {
    pub(crate) const NAMED: &[(&str, Self)] = &[("k-means++", Self::PlusPlus), ("random", Self::Random)];
}

/// What [`Engine::kmeans`] found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Clusters {
    /// Each row is the centre of a cluster. Under the cosine, it has the length 1.
    pub centers: Array2<f64>,
    /// The nearest of those centres, for each row of the matrix.
    pub labels: Array1<i64>,
    /// The sum of the rows' squared distances from their centres, or the sum of their cosine distances.
    pub inertia: f64,
    /// How often the centres were moved.
    pub iterations: usize,
    /// Whether the centres settled before the limit on the iterations.
    pub converged: bool,
    /// What the passes did.
    pub report: Report,
    metric: Metric,
}

impl Clusters {
    /// The request for the nearest centre of other rows. Its result is one column of i64.
    pub fn predict<'a>(&'a self, rows: impl Into<Input<'a>>) -> Request<'a, Nearest> {
        Request::nearest(self.centers.view(), Some(rows.into()), Nearest::new(1).metric(self.metric).distances(false))
    }
}

impl KMeans {
    /// The default of [`Self::max_iterations`].
    pub const DEFAULT_MAX_ITERATIONS: usize = 300;

    /// The default of [`Self::tolerance`].
    pub const DEFAULT_TOLERANCE: f64 = 1e-4;

    /// Asks for `k` clusters by Euclidean distance.
    pub fn new(k: usize) -> Self {
        let (max_iterations, tolerance) = (Self::DEFAULT_MAX_ITERATIONS, Self::DEFAULT_TOLERANCE);
        Self {
            k,
            init: KMeansInit::default(),
            max_iterations,
            tolerance,
            seed: 0,
            metric: Metric::L2,
            column_statistics: false,
        }
    }

    /// Sets how the first centres are chosen.
    pub fn init(self, init: KMeansInit) -> Self {
        Self { init, ..self }
    }

    /// Sets how often the centres may be moved. Reaching this limit is no error.
    pub fn max_iterations(self, max_iterations: usize) -> Self {
        Self { max_iterations, ..self }
    }

    /// The centres have settled when the sum of their squared shifts is at most this share of the columns' mean variance,
    /// as in scikit-learn. With 0, they must not move at all, and the pass that measures the variance is saved.
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self { tolerance, ..self }
    }

    /// Sets the seed from which the first centres are chosen. The same seed gives the same bits.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// [`Metric::Cosine`] asks for spherical k-means, in which only the directions of the rows count.
    pub fn metric(self, metric: Metric) -> Self {
        Self { metric, ..self }
    }

    /// Gives a [request](Request::kmeans) a third result, with which other rows can be prepared as the matrix was. It has the
    /// statistics with which the matrix's columns were last standardised, or their missing values filled. Its three rows of
    /// f64 are the means, what rounding has left of the means, and the divisors.
    pub fn column_statistics(self, column_statistics: bool) -> Self {
        Self { column_statistics, ..self }
    }
}

impl<'a> Request<'a, KMeans> {
    /// The results are the centres in f64, and a vector of i64 with each row's label. The report's
    /// [`clustering`](Report::clustering) has the other figures.
    pub fn kmeans(a: impl Into<Input<'a>>, kmeans: KMeans) -> Self {
        Self::new(kmeans, [a.into()])
    }

    /// Starts from these centres, one in each row. The steps of the matrix are not applied to them.
    pub fn starting_from(mut self, centers: impl Into<Input<'a>>) -> Self {
        self.inputs.splice(1.., [centers.into()]);
        self
    }
}

impl Engine {
    /// Clusters the rows of a matrix of any size. [`Request::kmeans`] can start from given centres, and can write to files.
    ///
    /// ```
    /// let points = ndarray::array![[0.0, 0.0], [0.0, 2.0], [9.0, 0.0], [9.0, 2.0]];
    /// let fit = tiled::Engine::builder().open()?.kmeans(points.view(), tiled::KMeans::new(2))?;
    /// assert_eq!(fit.centers.row(fit.labels[3] as usize).to_vec(), [9.0, 1.0]);
    /// assert_eq!((fit.inertia, fit.converged), (4.0, true));
    /// # Ok::<(), tiled::Error>(())
    /// ```
    pub fn kmeans<'a>(&self, a: impl Into<Input<'a>>, kmeans: KMeans) -> Result<Clusters> {
        let (metric, request) = (kmeans.metric, Request::kmeans(a, kmeans.column_statistics(false)));
        let results = request.results()?;
        let (mut centers, mut labels) = (zeros(results[0].matrix_shape())?, zeros(results[1].matrix_shape())?);
        let report = self.run(request.output(centers.view_mut()).output(labels.view_mut()))?;
        let crate::Clustering { inertia, iterations, converged, .. } = report.clustering.expect("k-means has run");
        Ok(Clusters { centers, labels: labels.remove_axis(Axis(0)), inertia, iterations, converged, report, metric })
    }
}

/// A matrix of zeros, or an error if the host has no memory for it.
pub(crate) fn zeros<T: Clone + Default>((rows, cols): (usize, usize)) -> Result<Array2<T>> {
    let elements = try_filled(T::default(), rows.saturating_mul(cols))?;
    Ok(Array2::from_shape_vec((rows, cols), elements).expect("the elements have this shape"))
}

impl Operation for KMeans {
    fn iterates(&self) -> bool {
        true
    }

    fn results(&self, inputs: &[Input]) -> Result<Vec<Expected>> {
        let (a, k) = (inputs[0].marked_view()?, self.k);
        let ((rows, cols), name) = (a.shape(), inputs[0].describe("the matrix"));
        let refusal = |kind, cause: &str| Error::new(kind, format!("cannot find {k} clusters in {name}: {cause}"));
        if a.dtype().is_complex() {
            return Err(refusal(ErrorKind::Input, "it holds complex numbers"));
        }
        if inputs[0].axes() < 2 || rows == 0 || cols == 0 {
            let error = refusal(ErrorKind::Shape, "that needs a matrix with rows and columns");
            return Err(error.with_help("each row is one sample, so give single numbers as a column"));
        }
        if !(1..=rows.min(i32::MAX as usize)).contains(&k) {
            return Err(refusal(ErrorKind::Shape, &format!("k must be from 1 to {}", rows.min(i32::MAX as usize))));
        }
        if self.metric == Metric::Dot {
            return Err(refusal(ErrorKind::Input, "the dot product is not a distance").with_help("use l2 or cosine"));
        }
        if !(0.0..f64::INFINITY).contains(&self.tolerance) {
            return Err(refusal(ErrorKind::Input, &format!("the tolerance must be 0 or more, not {}", self.tolerance)));
        }
        if let Some(given) = inputs.get(1) {
            let centres = given.plain("the first centres")?;
            if centres.shape() != (k, cols) || centres.dtype().is_complex() {
                let cause = format!("{} must be {k} x {cols} real numbers", given.describe("the first centres"));
                return Err(refusal(ErrorKind::Shape, &cause));
            }
        }
        let mut results = vec![Expected::exactly(&[k, cols], DType::F64), Expected::row_numbers(&[rows])];
        results.extend(self.column_statistics.then(|| Expected::exactly(&[3, cols], DType::F64)));
        Ok(results)
    }

    fn run(&self, sequence: &mut Sequence, call: Call, outputs: Outputs) -> Result<()> {
        fit::run(self, sequence, call.inputs, outputs.views()?)
    }
}
