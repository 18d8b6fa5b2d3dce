//! Reads one statistic off each summary.

use super::summary::Summary;
use crate::numbers::{Format, NumbersMut};
use simt::walk::THREADS;
use simt::{Global, GlobalMut, kernel, misc, thread};

/// What [`finish`] can give.
#[allow(missing_docs)]
pub mod statistic {
    pub const SUM: u64 = 0;
    pub const MEAN: u64 = 1;
    pub const VAR: u64 = 2;
    pub const STD: u64 = 3;
    pub const MIN: u64 = 4;
    pub const MAX: u64 = 5;
    pub const NORM: u64 = 6;
}

/// Fills the row `output` with a [`statistic`] of cells that had `input_format`.
#[kernel(block = THREADS, tile = (THREADS, 1))]
pub fn finish(summaries: Global<u64>, input_format: u64, output: GlobalMut<u8>, output_format: u64, statistic: u64) {
    let (own, output) = (thread::index_1d(), NumbersMut::new(output, output_format));
    if own >= summaries.rows() {
        return;
    }
    let (all, from, to) = (Summary::load(summaries, own), Format(input_format), output.format);
    let bits = match statistic {
        statistic::SUM if !to.is_float() => all.integer_sum,
        statistic::SUM => to.rounded(all.sum()),
        statistic::MEAN => to.rounded(all.sum() / all.count),
        statistic::VAR => to.rounded(all.spread / all.count),
        statistic::STD => to.rounded(misc::sqrt(all.spread / all.count)),
        statistic::MIN => from.unranked(all.least, to),
        statistic::MAX => from.unranked(all.greatest, to),
        _ => to.rounded(misc::sqrt(all.squares)),
    };
    output.set_bits(0, own, bits);
}
