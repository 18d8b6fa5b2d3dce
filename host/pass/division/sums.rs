//! Adds the devices' partial sums on the host: in f64, in the devices' order, and with one rounding to the result.

use super::store_rounded;
use crate::matrix::{Rect, Storage, Stores};
use crate::pass::values;
use crate::{Result, View, Writable};
use rayon::prelude::*;

/// The number of elements that one thread adds at once.
const ELEMENTS_PER_PIECE: usize = 1 << 15;

pub struct PartialSums<'a> {
    /// Each partial sum has the output's shape, and is complex if the output is.
    pub partials: Vec<Writable<'a>>,
    pub output: Writable<'a>,
    /// α and β of `output = α · sum + β · output`.
    pub blend: Option<(f64, f64)>,
}

impl PartialSums<'_> {
    /// Each of the `outer_products` is a vector v, and adds vvᵀ to a real sum.
    pub fn add(&self, outer_products: &[Vec<f64>]) -> Result<()> {
        let (output, flip) = self.output.as_stored();
        let pieces: Vec<Rect> = Rect::whole(output.shape()).pieces(ELEMENTS_PER_PIECE).collect();
        pieces.into_par_iter().try_for_each(|piece| {
            let of = |partial: &Writable| reals(*partial.transposed_if(flip).part(piece));
            let mut sums = of(&self.partials[0])?;
            for partial in &self.partials[1..] {
                sums.iter_mut().zip(of(partial)?).for_each(|(sum, term)| *sum += term);
            }
            for vector in outer_products {
                for (sums, left) in sums.chunks_mut(piece.cols).zip(&vector[piece.top..]) {
                    sums.iter_mut().zip(&vector[piece.left..]).for_each(|(sum, right)| *sum += left * right);
                }
            }
            self.store(sums, output.part(piece))
        })
    }

    /// As in BLAS, a term whose factor is 0 is left out.
    fn store(&self, mut sums: Vec<f64>, elements: Writable) -> Result<()> {
        if let Some((alpha, beta)) = self.blend {
            sums.iter_mut().for_each(|sum| *sum = if alpha == 0.0 { 0.0 } else { alpha * *sum });
            if beta != 0.0 {
                sums.iter_mut().zip(reals(*elements)?).for_each(|(sum, old)| *sum += beta * old);
            }
        }
        // SAFETY: no job is running, and no two pieces overlap.
        unsafe { store_rounded(elements, &sums) }
    }
}

/// The elements, row by row, with two numbers for each complex one.
fn reals(elements: View) -> Result<Vec<f64>> {
    if !elements.dtype().is_complex() {
        return values(elements);
    }
    let mut bytes = vec![0; Rect::whole(elements.shape()).element_count() * elements.dtype().size()];
    elements.read_into(&mut bytes, Stores::Cached)?;
    let (storage, dtype) = (Storage::Pageable(bytes.as_ptr() as usize), elements.dtype().real_part());
    // SAFETY: the buffer holds so many real numbers, and nothing writes it any more.
    values(unsafe { View::dense(storage, dtype, (1, bytes.len() / dtype.size())) })
}
