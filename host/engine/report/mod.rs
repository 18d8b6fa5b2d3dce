//! What a job did.

pub(super) mod estimate;
mod totals;

use crate::plan::PerLane;
use crate::{DType, Lane, OzakiPanel, Route, Span, Verification};
use serde::Serialize;

/// What a request did, in all its jobs. After a dry run it says what the request would do, and its measured times are 0.
/// It serialises to the command's `--json`.
///
/// With several devices, the tiles, the bytes, the budget, the device memory and the busy seconds are totals.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The GPU's name, or "emulator". If the devices differ, it lists their names with commas between them.
    pub device: String,
    /// Whether the kernels ran on the CPU. The times in the report then say nothing about any GPU.
    pub emulated: bool,
    /// The generation of PTX in use, such as "sm_80".
    pub ptx: String,
    /// Whether the job was only planned.
    pub dry_run: bool,
    /// The shape of the first result.
    pub shape: Vec<usize>,
    /// The element type of the first result.
    pub dtype: DType,
    /// The time for planning, allocating, loading kernels and running. Waiting for a turn and verifying are not counted.
    pub seconds: f64,
    /// The time that the plans were expected to take, which a dry run gives too.
    ///
    /// The estimate uses the card's published rates, and those of a host with 16 cores whose files are in the page cache.
    /// It leaves out the driver's start, decompression, and a disk that is slower than that. An operation that iterates
    /// guesses its number of passes in a dry run. On the emulator, this is the emulator's time.
    pub estimated_seconds: f64,
    /// The route that was taken, which is never [`Route::Auto`].
    pub route: Route,
    /// The number of tiles of the result. In a product, each tile counts once for every panel that adds to it.
    pub tiles: usize,
    /// The tiling, in words. The wording may change.
    pub plan: String,
    /// The bytes that crossed PCIe to the device, on either route.
    pub bytes_uploaded: usize,
    /// The bytes that crossed PCIe from the device, on either route.
    pub bytes_downloaded: usize,
    /// The bytes that a [`Cache`](crate::Cache) served from the device, and which therefore did not cross PCIe.
    pub bytes_from_cache: usize,
    /// The most device memory that the job was allowed.
    pub device_budget_bytes: usize,
    /// The device memory that the job held, rounded up as the driver rounds it.
    pub peak_device_bytes: usize,
    /// The host memory that the engine held pinned for staging.
    pub peak_pinned_bytes: usize,
    /// The time that each lane spent working.
    pub busy_seconds: BusySeconds,
    /// The busiest lane. After a dry run, it is the lane that is expected to be the busiest.
    pub limited_by: Lane,
    /// Each device that took part, in the engine's order.
    pub devices: Vec<DeviceReport>,
    /// What the engine had to do without, or found suspect, in words that may change.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<String>,
    /// With [`Precision::Ozaki`](crate::Precision::Ozaki), which way each panel went. A dry run cannot know.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ozaki: Vec<OzakiPanel>,
    /// The outcome of the check, if one was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verification: Option<Verification>,
    /// After a [solve](crate::Request::solve), the largest ‖b - Ax‖ / ‖b‖ of any right-hand side.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub residual: Option<f64>,
    /// What a least-squares fit adds to the report.
    #[serde(flatten)]
    pub least_squares: Option<LeastSquaresFit>,
    /// What a PCA adds to the report.
    #[serde(flatten)]
    pub convergence: Option<Convergence>,
    /// What k-means adds to the report.
    #[serde(flatten)]
    pub clustering: Option<Clustering>,
    /// Every step, if [`Builder::trace`](crate::Builder::trace) asked for them.
    #[serde(skip)]
    pub timeline: Vec<Span>,
}

/// One device's part of a request. The fields mean the same as those of a [`Report`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct DeviceReport {
    /// The device's place among the engine's devices, from 0.
    pub index: usize,
    /// "cuda:0", "emulator", or for one of several emulators "emulator 0".
    pub id: String,
    pub device: String,
    pub ptx: String,
    /// The time for which the device was allocating, loading kernels and running.
    pub seconds: f64,
    pub tiles: usize,
    pub plan: String,
    pub bytes_uploaded: usize,
    pub bytes_downloaded: usize,
    pub bytes_from_cache: usize,
    pub device_budget_bytes: usize,
    pub peak_device_bytes: usize,
    pub busy_seconds: BusySeconds,
    pub limited_by: Lane,
}

/// How a [PCA](crate::Pca) found its components, and how accurate they are.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Convergence {
    /// The method that the PCA began with: "gram" or "iterative".
    pub method: &'static str,
    /// The type that the components were computed in. It is f64 wherever f32 could not resolve the variances.
    pub arithmetic: DType,
    /// How often the matrix was read, from the host or from the cache. After a dry run, this is a guess.
    pub passes: usize,
    /// The smallest tolerance that all components meet: the largest ‖Cv - λv‖ / λ, with C the covariance. It is NaN after a
    /// dry run.
    pub residual: f64,
    /// This is false only after a dry run, because a PCA that does not converge is an error.
    pub converged: bool,
    /// The components' variances.
    pub variances: Vec<f64>,
    /// The sum of all the columns' variances, of which the components' variances are a share.
    pub total_variance: f64,
}

/// What a [least-squares fit](crate::Request::lstsq) has found beside its solutions.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct LeastSquaresFit {
    /// How often the matrix was read, from the host or from the cache. After a dry run, this is the fewest possible.
    pub passes: usize,
    /// The rank of the matrix, after centring if there is an intercept. It is found only if a ridge is 0.
    pub rank: Option<usize>,
    /// The norm of each target's residual, without the penalty: all the targets for the first ridge, and then for the next.
    pub residual_norms: Vec<f64>,
}

/// How well the clusters of [k-means](crate::KMeans) fit, and how they were found.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Clustering {
    /// The sum of the rows' squared distances from their centres, or the sum of their cosine distances. It is NaN after a
    /// dry run.
    pub inertia: f64,
    /// How often the centres were moved. After a dry run, this is a guess.
    pub iterations: usize,
    /// Whether the centres settled before the limit on the iterations.
    pub converged: bool,
    /// How often the matrix was read, from the host or from the cache. After a dry run, this is a guess.
    pub passes: usize,
    /// How often a row was not compared with the centres, because bounds proved that it keeps its label.
    pub rows_skipped: usize,
}

/// The seconds that each [`Lane`] spent working. The lanes overlap, so their sum may exceed the whole time.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct BusySeconds {
    pub read: f64,
    pub upload: f64,
    pub compute: f64,
    pub priority: f64,
    pub download: f64,
    pub write: f64,
}

impl BusySeconds {
    pub(crate) fn new(busy: PerLane<f64>) -> Self {
        let [read, upload, compute, priority, download, write] = Lane::ALL.map(|lane| busy[lane]);
        Self { read, upload, compute, priority, download, write }
    }

    pub(super) fn plus(&self, other: &Self) -> PerLane<f64> {
        let mut busy = PerLane::default();
        Lane::ALL.into_iter().for_each(|lane| busy[lane] = self.of(lane) + other.of(lane));
        busy
    }

    pub(crate) fn of(&self, lane: Lane) -> f64 {
        [self.read, self.upload, self.compute, self.priority, self.download, self.write][lane as usize]
    }
}
