//! The product of two matrices.

use super::along_k::{AlongK, bytes, columns_of, partial_dtype, rows_of};
use super::job::{self, checked_arithmetic, is_transposed, product_shape};
use super::verify::{Blended, Reference};
use crate::gemm::formats;
use crate::gemm::problem::{A, B, Blend, Problem};
use crate::matrix::Rect;
use crate::pass::{Check, Division, Job, Operands, Pass, Piece, Prepared, PreparedPort, Shares};
use crate::plan::Machine;
use crate::{DType, Result, Writable};

/// The pass `output = a · b`.
#[derive(Clone)]
pub struct Product<'a> {
    pub factors: [Prepared<'a>; 2],
    /// The α and β of `output = α · a · b + β · output`, if the product is blended with the old output.
    pub blend: Option<(f64, f64)>,
}

// SAFETY: the schedule gives each kernel the padded tiles that its format asks for, and the pieces write separate blocks.
unsafe impl<'a> Pass<'a> for Product<'a> {
    fn plan(&self, machine: &Machine, mut operands: Operands<'a>, outputs: &[Writable<'a>]) -> Result<Job<'a>> {
        let ([a, b], output) = (&self.factors, outputs[0]);
        let arithmetic = checked_arithmetic(&[a, b], *output, product_shape(a.elements, b.elements)?)?;
        let (flip, a_transposed) = (is_transposed(*output), a.t());
        let factors = if flip { [b, &a_transposed] } else { [&a_transposed, b] };
        let factors = factors.map(|factor| PreparedPort::new(&mut operands, factor).into());

        let result = output.transposed_if(flip);
        let problem = Problem::new(machine, factors, operands.output(result).into(), arithmetic);
        let blend = self.blend.map(|(alpha, beta)| {
            let old = (beta != 0.0).then(|| operands.input(*result).into());
            Blend { alpha, beta, old }
        });
        let problem = Problem { blend, ..problem };
        job::plan(as_thin_transpose(&problem, &operands).unwrap_or(problem), operands)
    }

    fn divide(&self, outputs: &[Writable<'a>], shares: &Shares) -> Result<Option<Division<'a>>> {
        let (Self { factors: [a, b], blend }, output) = (self, outputs[0]);
        let ((m, n), (k, _)) = (output.shape(), b.shape());
        let uploads = |block: Rect| bytes(a.elements, (block.rows, k)) + bytes(b.elements, (k, block.cols));

        // If the larger factor is cached, the devices divide the work as they have divided the cache.
        let b_is_larger = bytes(b.elements, (k, n)) > bytes(a.elements, (m, k));
        let larger = if b_is_larger { b.elements } else { a.elements.t() };
        let (cached_along_k, cached_along_result) = (shares.cached_rows(larger), shares.cached_rows(larger.t()));
        let panel = |range| Rect::whole((m, n)).transposed_if(b_is_larger).with_rows(range).transposed_if(b_is_larger);
        let blocks: Vec<_> = match cached_along_result.clone().filter(|_| m * n > 0) {
            Some(cuts) => cuts.into_iter().map(|(device, range)| (device, panel(range))).collect(),
            None => shares.blocks((m, n), uploads),
        };

        // A GEMV adds in f64 whatever its types are.
        let (dtype, follows_cache) = (partial_dtype(&[a, b], *output, m == 1 || n == 1), cached_along_k.is_some());
        let along_k = AlongK { cuts: cached_along_k.unwrap_or_else(|| shares.cut(k)), output, dtype };
        let pays = || along_k.pays(uploads(Rect::whole((m, n))), blocks.iter().map(|&(_, it)| uploads(it)).collect());
        if (follows_cache || (cached_along_result.is_none() && pays())) && along_k.has_room() {
            let on_rows = |rows: &_| Self { factors: [columns_of(a, rows), rows_of(b, rows)], blend: None };
            return along_k.divide(on_rows, *blend, || Ok(Vec::new())).map(Some);
        }
        let piece = |(device, block): (usize, Rect)| {
            let factors = [a.part(Rect { left: 0, cols: k, ..block }), b.part(Rect { top: 0, rows: k, ..block })];
            (device, Piece::new(Self { factors, blend: *blend }, [output.part(block)]))
        };
        Ok(Some(Division::new("blocks of the result", blocks.into_iter().map(piece))))
    }

    fn check(&self, outputs: &[Writable<'a>]) -> Result<Check<'a>> {
        let ([a, b], output) = (&self.factors, *outputs[0]);
        let blended = self.blend.map(|(alpha, beta)| Blended::read(output, alpha, beta)).transpose()?;
        let reference = Reference { factors: [a.t(), b.clone()], is_gram: false, centers: false, blended };
        Ok(Box::new(move |tolerance| reference.check(output, tolerance)))
    }
}

/// The problem that computes the transpose of the result, if only that problem suits the thin GEMM. For a result of few columns,
/// the thin GEMM saves more time than the epilogue needs to transpose the result back.
fn as_thin_transpose(problem: &Problem, operands: &Operands) -> Option<Problem> {
    let is_narrow = problem.length[A] > problem.length[B] && problem.length[B] > 1;
    if !(is_narrow && problem.blend.is_none() && problem.output.dtype == DType::F32) {
        return None;
    }
    let problem = Problem { operands: operands.described.clone(), ..problem.clone() };
    (!formats::is_thin(&problem)).then(|| problem.transposed()).filter(formats::is_thin)
}
