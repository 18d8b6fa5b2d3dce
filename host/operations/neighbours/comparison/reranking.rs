//! What a comparison keeps of a block of queries and a panel of the base: the nearest k, the close pairs, or the groups
//! that those pairs connect.

use super::{BASE_TILE, Comparison, Filtered, Limit, Meeting, Method, Rows, Winners, ranges::Ranges, rows_of};
use crate::operations::neighbours::pieces;
use crate::plan::{OnDevice, Program, Reachable, Tile};
use crate::{Result, matrix::Rect};
use kernels::neighbours::checks::{CHECK_LIMITS, CheckLimitsArguments};
use kernels::neighbours::rerank::link::RerankLinkArguments;
use kernels::neighbours::rerank::nearest::RerankNearestArguments;
use kernels::neighbours::rerank::within::RerankWithinArguments;
use std::ops::Range;

/// The nearest k of each query of a block, so far.
#[derive(Clone, Copy)]
pub struct Lists {
    /// The numbers of the base rows, in 8-byte integers.
    pub rows: Tile<Reachable>,
    /// The distances, in f64.
    pub distances: Tile<Reachable>,
    /// Whether a query never takes the row that has its own number.
    pub excludes_self: bool,
    /// Whether the search may [guess](super::ranges) its limits. It must then end with [`Comparison::check_guesses`].
    pub may_guess: bool,
}

impl Lists {
    fn of_queries(self, queries: Range<usize>) -> Self {
        Self { rows: rows_of(self.rows, queries.clone()), distances: rows_of(self.distances, queries), ..self }
    }

    /// The distance of this entry of each list, counting from 1.
    fn entry(self, number: usize) -> Tile<Reachable> {
        self.distances.part(Rect { top: 0, left: number - 1, rows: self.distances.rows, cols: 1 })
    }
}

/// The list of close pairs, and which pairs belong in it.
#[derive(Clone, Copy)]
pub struct PairList {
    pub pairs: Tile<OnDevice>,
    /// The number of pairs so far, including those that the list had no room for.
    pub count: Tile<Reachable>,
    pub within: f64,
    /// Whether a query takes only rows whose numbers are higher than its own.
    pub is_triangle: bool,
    /// The count may stop once it has passed this.
    pub max_pairs: usize,
}

/// The [forest](kernels::neighbours::rerank::link) of a matrix's groups, and which pairs join two groups.
#[derive(Clone, Copy)]
pub struct Forest {
    pub parents: Tile<OnDevice>,
    /// For each query of the block, the end of the indices that it may take. This is empty if there is no such end.
    pub ends: Tile<OnDevice>,
    pub within: f64,
}

impl Comparison {
    /// Merges the nearest rows of `base` into the queries' lists. For the first panel, the lists may hold anything.
    pub fn find_nearest(
        &self,
        program: &mut Program,
        queries: Rows,
        base: Rows,
        lists: Lists,
        is_first_panel: bool,
    ) -> Result<()> {
        self.expect_work(program, queries, base, is_first_panel);
        let (k, rows, longest) = (self.question.k, base.count(), self.longest_range);
        let growing = Ranges { k, rows, longest, is_first_panel, may_guess: lists.may_guess };
        let ranges: Vec<_> = match self.question.method {
            Method::Contest => pieces(0..rows, longest).collect(),
            _ => growing.iter().collect(),
        };
        let compare = |program: &mut Program, meeting: Meeting| {
            let (seen, lists) = (meeting.start + meeting.skip, lists.of_queries(meeting.chunk.clone()));
            let (is_first, to_beat) = (is_first_panel && seen == 0, lists.entry(growing.entries_within_limit(seen)));
            let filtered =
                self.filter(program, &meeting, if is_first { Limit::None } else { Limit::ToBeat(to_beat) })?;
            self.merge_candidates(program, meeting, filtered, lists, is_first)
        };
        self.for_each_meeting(program, (queries, base), ranges.into_iter(), |_| 0, compare)
    }

    #[rustfmt::skip]
    fn merge_candidates(
        &self,
        program: &mut Program,
        Meeting { queries, base, skip, .. }: Meeting,
        Filtered { mask, summary }: Filtered,
        Lists { rows, distances, excludes_self, .. }: Lists,
        is_first: bool,
    ) -> Result<()> {
        match self.question.method {
            Method::Contest => self.rerank_contenders(program, (queries, base), mask, Winners::exact(rows, distances), is_first),
            _ => program.launch(self.question.rerank_nearest(), (queries.count(), 1), RerankNearestArguments {
                queries: queries.elements, query_norms: queries.norms, first_query: queries.first,
                base: base.elements, base_order: base.order, base_norms: base.norms, first_row: base.first,
                mask: mask.recast(size_of::<u32>()), summary, skip, excludes_self, is_first, distances, rows,
            }),
        }
    }

    /// Raises `flag` if a guessed limit may have cost one of these finished lists an entry.
    pub fn check_guesses(&self, program: &mut Program, lists: Lists, flag: Tile<Reachable>) -> Result<()> {
        let (last, metric) = (lists.entry(self.question.k), self.question.metric as u64);
        let arguments = CheckLimitsArguments { last, limits: rows_of(self.limits, 0..last.rows), metric, flag };
        program.launch(CHECK_LIMITS::instance(), last.shape(), arguments)
    }

    /// Appends the close pairs of these queries and these base rows to the list.
    #[rustfmt::skip]
    pub fn find_pairs(&self, program: &mut Program, queries: Rows, base: Rows, list: PairList) -> Result<()> {
        self.expect_work(program, queries, base, false);
        let PairList { pairs, count, within, is_triangle, max_pairs } = list;
        let first_wanted = |query: usize| if is_triangle { (queries.first + query).saturating_sub(base.first) } else { 0 };
        let ranges = pieces(0..base.count(), self.longest_range);
        self.for_each_meeting(program, (queries, base), ranges, first_wanted, |program, meeting| {
            let Filtered { mask, summary } = self.filter(program, &meeting, Limit::Within(within))?;
            let Meeting { queries, base, skip, .. } = meeting;
            program.launch(self.question.rerank_within(), (queries.count(), 1), RerankWithinArguments {
                queries: queries.elements, query_norms: queries.norms, first_query: queries.first,
                base: base.elements, base_order: base.order, base_norms: base.norms, first_row: base.first,
                mask: mask.recast(size_of::<u32>()), summary, skip, is_triangle, within, max_pairs, pairs, count,
            })
        })
    }

    /// Joins the group of each query with the groups of the later base rows that are close to it.
    ///
    /// The queries and the base are parts of one matrix, and the queries start at its index `first_query`. The base starts
    /// where `indices` start, and no query wants a row past their end.
    #[rustfmt::skip]
    pub fn link(
        &self,
        program: &mut Program,
        (first_query, queries): (usize, Rows),
        (indices, base): (Range<usize>, Rows),
        Forest { parents, ends, within }: Forest,
    ) -> Result<()> {
        let first_wanted = |query: usize| (first_query + query).saturating_sub(indices.start);
        let wanted = first_wanted(0) / BASE_TILE * BASE_TILE..indices.len();
        self.expect_work(program, queries, base.part(wanted.clone()), false);
        let ranges = pieces(wanted, self.longest_range);
        self.for_each_meeting(program, (queries, base), ranges, first_wanted, |program, meeting| {
            let Filtered { mask, summary } = self.filter(program, &meeting, Limit::Within(within))?;
            let Meeting { queries, base, chunk, start, .. } = meeting;
            program.launch(self.question.rerank_link(), (queries.count(), 1), RerankLinkArguments {
                queries: queries.elements, query_order: queries.order, query_norms: queries.norms,
                base: base.elements, base_order: base.order, base_norms: base.norms,
                first_query: first_query + chunk.start, first_index: indices.start + start,
                ends: if ends.rows == 0 { ends } else { rows_of(ends, chunk) },
                mask: mask.recast(size_of::<u32>()), summary, within, parents,
            })
        })
    }
}
