//! Fills caches as part of whichever job first reads them.
//!
//! An operation is planned as if its caches were full, so its first pass gives the same bits as any other. Before a step
//! reads rows that are still empty, the steps that upload them are put in, and the waits follow as for any other tile.

use super::{Job, Operands, Pass};
use crate::base::locked;
use crate::matrix::{CachedRows, Rect, Stripes};
use crate::plan::{CacheTraffic, InCache, Machine, Operand, Plan, Program, Reachable, Step, Tile};
use crate::{Result, Writable};
use rangemap::RangeSet;
use std::ops::Range;

/// What a job does with its caches.
#[derive(Default)]
pub struct CacheUse<'a> {
    pub bytes_served: usize,
    /// Each cache, with the rows that are full after the job.
    filled: Vec<(&'a CachedRows<'a>, RangeSet<usize>)>,
}

impl CacheUse<'_> {
    /// Records that the rows are now full. A job that was only planned does this only for the cache of a dry run.
    pub fn mark_filled(&self, has_run: bool) {
        for (cache, rows) in self.filled.iter().filter(|(cache, _)| has_run || cache.address.is_none()) {
            locked(&cache.filled).extend(rows.iter().cloned());
        }
    }
}

impl<'a> Job<'a> {
    /// Plans a pass whose operands may be views of caches. That can take long, so `poll` is asked now and then whether to go on.
    pub(crate) fn with_caches(
        pass: &dyn Pass<'a>,
        outputs: &[Writable<'a>],
        (machine, blank): (&Machine, &Operands<'a>),
        poll: &dyn Fn() -> Result<()>,
    ) -> Result<(Self, CacheUse<'a>)> {
        let mut job = Self::with_unpacking(pass, outputs, (machine, blank), poll)?;
        job.operands.views.iter().filter_map(|view| view.cached()).try_for_each(|part| part.rows.check_unchanged())?;
        let mut names: Vec<usize> = job.operands.described.iter().filter_map(|it| Some(it.cached?.cache.0)).collect();
        names.sort();
        names.dedup();
        if names.is_empty() {
            return Ok((job, CacheUse::default()));
        }
        let rows: Vec<_> = names.iter().filter_map(|&name| Some(job.operands.views[name].cached()?.rows)).collect();
        let mut filled: Vec<_> = rows.iter().map(|rows| locked(&rows.filled).clone()).collect();
        let is_full = |n: usize| filled[n].gaps(&(0..rows[n].stripes.held())).next().is_none();

        // The rows that fill a cache pass through a ring of their own.
        let half = Machine { pinned_budget: machine.pinned_budget / 2, ..machine.clone() };
        if !(0..rows.len()).all(is_full) && job.plan.outline().ring_bytes > half.pinned_budget {
            job = Self::with_unpacking(pass, outputs, (&half, blank), poll)?;
        }
        let mut caches = Vec::new();
        for (n, &name) in names.iter().enumerate() {
            let source = job.operands.input_unpacked_by_host(rows[n].source).operand;
            caches.push(Cache { name: InCache(name), source, stripes: rows[n].stripes, filled: filled[n].clone() });
        }
        let operands = &job.operands.described;
        let sources: Vec<_> = (0..rows.len()).filter(|&n| !is_full(n)).map(|n| operands[caches[n].source]).collect();

        let mut traffic = CacheTraffic::default();
        let note = |step: &Step| {
            traffic.count(step);
            if let Step::Fill { to, .. } = *step {
                filled[names.binary_search(&to.space.0).expect("each cache has been named")].insert(rows_of(to));
            }
        };
        let write = move |program: &mut Program, operation: &dyn Plan| {
            let mut caches = caches.clone();
            operation.steps(&mut |step| {
                for (tile, _) in step.tiles().into_iter().filter(|(tile, _)| tile.bytes() > 0) {
                    if let Some(cache) = caches.iter_mut().find(|cache| tile.space == cache.name.into()) {
                        cache.fill(program, tile)?;
                    }
                }
                program.emit(step)
            })
        };
        let device_bytes = job.plan.outline().device_bytes;
        let job = job.rewritten((machine, &sources, device_bytes), write, note, poll)?;
        Ok((job, CacheUse { bytes_served: traffic.served(), filled: rows.into_iter().zip(filled).collect() }))
    }
}

#[derive(Clone)]
struct Cache {
    name: InCache,
    /// The operand that is the whole cached matrix.
    source: usize,
    stripes: Stripes,
    filled: RangeSet<usize>,
}

impl Cache {
    /// Fills the rows of this tile that are empty. They are filled whole, even if the tile has only some columns.
    fn fill(&mut self, program: &mut Program, tile: Tile<Reachable>) -> Result<()> {
        let Operand { shape: (_, cols), element_size, .. } = program.operands()[self.source];
        let top = tile.offset / (cols * element_size);
        let all = Tile::dense(self.name, 0, (self.stripes.held(), cols), element_size);
        for gap in self.filled.gaps(&(top..top + tile.rows)) {
            let place = Rect { top: gap.start, left: 0, rows: gap.len(), cols };
            program.fill(self.source, Rect { top: self.stripes.row_at(gap.start), ..place }, all.part(place))?;
        }
        self.filled.insert(top..top + tile.rows);
        Ok(())
    }
}

/// The rows of a cache that an upload to this tile fills, as a whole or in part.
fn rows_of(tile: Tile<InCache>) -> Range<usize> {
    let top = tile.offset / (tile.pitch * tile.element_size);
    top..top + tile.rows
}
