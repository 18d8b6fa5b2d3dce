//! Jobs of the shapes and types that people bring, each as a share of its floor.
//!
//! They run as a NumPy user's would: from pageable memory into pageable memory that has been touched, with the default
//! options and the default result type. A job's *floor* is the longest of four times: its inputs at PCIe's upload rate;
//! its outputs at the download rate; the smaller of the two at the two-way rate; and its arithmetic at an H100's rate.

mod arrays;
mod floor;
mod job;

pub use arrays::pageable;

use crate::{Outcome, measure::Rates, selection::Selection};
use arrays::Arrays;
use floor::Link;
use job::{Job, Kind, Values};
use std::{collections::HashMap, time::Instant};
use tiled::DType::{self, F16, F32, F64, I8};
use tiled::{Engine, Per, Report, Statistic};

type Named = (&'static str, Job);

const fn product(dtype: DType, m: usize, k: usize, n: usize) -> Job {
    Job { dtype, shape: (m, k), kind: Kind::Product { n }, values: Values::Clean }
}

const fn square(dtype: DType, n: usize) -> Job {
    product(dtype, n, n, n)
}

const fn of_one(dtype: DType, rows: usize, cols: usize, kind: Kind) -> Job {
    Job { dtype, shape: (rows, cols), kind, values: Values::Clean }
}

const CLEAN: Named = ("square:f32:32768", square(F32, 32_768));
const MEANS: Named = ("reduce:column-means", of_one(F16, 2_000_000, 4096, Kind::Reduce(Per::Column, Statistic::Mean)));

/// Each job with its name, and perhaps another job to compare its speed with. Jobs of one type are neighbours, so that
/// they can share their random numbers.
#[rustfmt::skip]
const JOBS: [(Named, Option<Named>); 23] = [
    (("square:f32:2048", square(F32, 2048)), None),
    (("square:f32:8192", square(F32, 8192)), None),
    (("square:f32:16384", square(F32, 16_384)), None),
    (CLEAN, None),
    (("square:nan", Job { values: Values::NanInOneColumn, ..CLEAN.1 }), Some(CLEAN)),
    (("square:nan-scattered", Job { values: Values::NanScattered, ..CLEAN.1 }), Some(CLEAN)),
    (("square:tiny", Job { values: Values::TinyColumns, ..CLEAN.1 }), Some(CLEAN)),
    (("project", product(F32, 4_000_000, 768, 64)), None),
    (("layer", product(F32, 500_000, 4096, 4096)), None),
    (("deep", product(F32, 1024, 2_000_000, 1024)), None),
    (("similar", product(F32, 65_536, 384, 65_536)), None),
    (("gram:f32:tall", of_one(F32, 1_000_000, 4096, Kind::Gram)), None),
    (("gram:f32:wide", of_one(F32, 200_000, 16_384, Kind::Gram)), None),
    (("reduce:row-means", of_one(F32, 200_000_000, 16, Kind::Reduce(Per::Row, Statistic::Mean))), None),
    (("square:f64", square(F64, 16_384)), None),
    (("gram:f64", of_one(F64, 100_000, 16_384, Kind::Gram)), None),
    (("square:f16", square(F16, 32_768)), None),
    (MEANS, None),
    (("gram:f16", Job { kind: Kind::Gram, ..MEANS.1 }), Some(MEANS)),
    (("square:int8", square(I8, 49_152)), None),
    (("gram:int8", of_one(I8, 20_000, 500_000, Kind::OuterGram)), None),
    (("reduce:column-deviations", of_one(I8, 400_000, 40_000, Kind::Reduce(Per::Column, Statistic::Std))), None),
    (("transpose", of_one(I8, 100_000, 80_000, Kind::Transpose)), None),
];

pub fn against_their_floors(engine: &Engine, selection: &mut Selection) {
    let mut field = None;
    for ((name, job), reference) in JOBS {
        selection.run(&format!("field:{name}"), || {
            let field = match &mut field {
                Some(field) => field,
                empty => empty.insert(Field::new(engine)?),
            };
            let reference = reference.map(|(name, job)| field.seconds_of(name, job).map(|seconds| (name, seconds)));
            field.measure(name, job, reference.transpose()?).map(drop)
        });
    }
}

/// What the jobs share.
struct Field<'a> {
    engine: &'a Engine,
    link: Link,
    arrays: Arrays,
    /// The median seconds of each job that has run.
    measured: HashMap<&'static str, f64>,
}

impl<'a> Field<'a> {
    fn new(engine: &'a Engine) -> Outcome<Self> {
        let largest = |bytes: fn(&Job) -> usize| JOBS.iter().map(|((_, job), _)| bytes(job)).max().unwrap_or(0);
        let arrays = Arrays::new(largest(Job::input_bytes), largest(Job::output_bytes))?;
        Ok(Self { engine, link: Link::measure(engine)?, arrays, measured: HashMap::new() })
    }

    fn seconds_of(&mut self, name: &'static str, job: Job) -> Outcome<f64> {
        self.measured.get(name).copied().map_or_else(|| self.measure(name, job, None), Ok)
    }

    /// Runs the job, checks it, prints its row, and gives its median seconds.
    fn measure(&mut self, name: &'static str, job: Job, reference: Option<(&str, f64)>) -> Outcome<f64> {
        let (input, output) = self.arrays.prepare(&job);
        let (seconds, report) = repeat(|| job.run(self.engine, input, output))?;
        let median = Rates::new(seconds.clone()).median();
        let ((amount, unit), (floor, bound)) = (job.amount(), self.link.floor(&job));
        let (rates, busy) = (Rates::from_seconds(amount, seconds), report.busy_seconds);
        let versus = reference.map(|(name, seconds)| format!("; {:.3} of the rate of {name}", seconds / median));
        let row = format!(
            "{:.3} of the floor ({bound}){}; {rates} {unit}; {job}\n  \
             {median:.4} s, limited by {}; read {:.3}, upload {:.3}, compute {:.3}, download {:.3}, write {:.3} s\n  {}",
            floor / median,
            versus.unwrap_or_default(),
            report.limited_by,
            busy.read,
            busy.upload,
            busy.compute,
            busy.download,
            busy.write,
            report.plan,
        );
        let error = job.check(input, output).map_err(|cause| format!("{cause}\n  the wrong result ran at {row}"))?;
        println!("field:{name}: {row}; largest error {error:.1e}");
        self.measured.insert(name, median);
        Ok(median)
    }
}

/// The seconds of a first call and of the later ones, and the last report. There are three later calls, but more of a
/// very short job and fewer of a very long one.
fn repeat(mut call: impl FnMut() -> tiled::Result<Report>) -> Outcome<(Vec<f64>, Report)> {
    let mut seconds = Vec::new();
    loop {
        let start = Instant::now();
        let report = call()?;
        seconds.push(start.elapsed().as_secs_f64());
        let later: f64 = seconds[1..].iter().sum();
        if (seconds.len() > 3 && later > 0.3) || later > 3.0 {
            return Ok((seconds, report));
        }
    }
}
