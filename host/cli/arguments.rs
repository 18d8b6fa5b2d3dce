//! The command line's grammar.

use super::{sizes, trace::TraceFile};
use crate::settings::DeviceBudget;
use crate::{Builder, DType, DeviceChoice, Route};
use clap::builder::{PathBufValueParser, PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand};
use std::path::PathBuf;

/// Transposes and multiplies matrices that are larger than the GPU's memory.
///
/// With no command, gives a short tour.
#[derive(Parser)]
#[command(name = "tiled", version)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub options: Options,
}

#[derive(Subcommand)]
pub enum Command {
    /// Write the transpose of A
    Transpose {
        /// A .npy file
        a: PathBuf,
        #[command(flatten)]
        output: Output,
    },
    /// Write the product A·B, in f32 or f64
    Matmul {
        /// A .npy file
        a: PathBuf,
        /// A .npy file
        b: PathBuf,
        /// Use the transpose of A
        #[arg(long)]
        transpose_a: bool,
        /// Use the transpose of B
        #[arg(long)]
        transpose_b: bool,
        #[command(flatten)]
        output: Output,
    },
    /// Write a matrix of standard normal numbers, the same for any budget and device
    Random {
        /// Rows and columns, as in 50000x4096; one number makes a vector
        #[arg(value_parser = sizes::shape)]
        shape: sizes::Shape,
        /// The same seed and shape give the same numbers
        #[arg(long, default_value_t = 0)]
        seed: u64,
        /// The element type
        #[arg(long, default_value = "f32", value_parser = one_of(&[("f32", DType::F32), ("f64", DType::F64)]))]
        dtype: DType,
        #[command(flatten)]
        output: Output,
    },
    /// Show a file's shape, element type and size
    Info {
        /// A .npy file
        a: PathBuf,
    },
    /// Measure this machine's memory spaces and link, and say what each costs
    Probe {
        /// The sections to run [default: all]
        #[arg(value_name = "SECTION", value_parser = crate::probe::SECTIONS.map(|(name, _)| name))]
        sections: Vec<String>,
        /// Also write one web page, with plots
        #[arg(long, value_name = "FILE")]
        html: Option<PathBuf>,
    },
}

/// The options of the commands that write a result.
#[derive(Args)]
pub struct Output {
    /// The .npy file to write; it takes this name only when it is whole
    #[arg(short = 'o', long = "output", value_name = "OUT")]
    pub path: PathBuf,
    /// Print the result's size, the tiles, the traffic and the memory; write nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Recompute sampled entries on the CPU in f64, and fail if they are further off than rounding allows
    #[arg(long)]
    pub verify: bool,
    /// Write the timeline of every step: .json opens in Perfetto, .svg is a picture
    #[arg(long, value_name = "FILE", value_parser = PathBufValueParser::new().try_map(TraceFile::named))]
    pub trace: Option<TraceFile>,
}

#[derive(Args)]
#[command(next_help_heading = "Device and report")]
pub struct Options {
    /// auto, emulator or cuda:N; auto takes the first GPU, or the emulator where there is none
    #[arg(long, global = true, default_value = "auto")]
    device: DeviceChoice,
    /// The most device memory to hold: 512MiB, 1.5GB, 4g (4 GiB), or 50% of the card [default: what is free]
    #[arg(long, global = true, value_name = "SIZE", value_parser = sizes::device_budget)]
    device_memory: Option<DeviceBudget>,
    /// The most host memory to pin [default: 256MiB]
    #[arg(long, global = true, value_name = "SIZE", value_parser = sizes::bytes)]
    pinned_memory: Option<usize>,
    /// How tiles reach the kernel: through device memory, or in place from mapped pinned memory
    #[arg(long, global = true, default_value = "auto")]
    #[arg(value_parser = one_of(&[("auto", Route::Auto), ("copy", Route::Copy), ("zero-copy", Route::ZeroCopy)]))]
    route: Route,
    /// Print the report as one JSON object
    #[arg(long, global = true)]
    pub json: bool,
}

impl Options {
    pub fn settings(&self) -> Builder {
        Builder {
            device: self.device,
            device_budget: self.device_memory.unwrap_or_default(),
            pinned_budget: self.pinned_memory,
            route: self.route,
            ..Builder::default()
        }
    }
}

fn one_of<T: Copy + Send + Sync>(choices: &'static [(&str, T)]) -> impl TypedValueParser<Value = T> {
    let value_of = |given: String| choices.iter().find(|(name, _)| *name == given).expect("clap has checked it").1;
    PossibleValuesParser::new(choices.iter().map(|&(name, _)| name)).map(value_of)
}
