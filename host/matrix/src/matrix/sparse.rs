//! A sparse matrix in the CSR format, as a source. A matrix in the CSC format is the transpose of one.

use super::entries::{Content, Lines};
use super::packed::Bounds;
use super::picks::spans;
use super::{DType, Indices, Packed, Packing, Source, Storage, View};
use crate::base::try_filled;
use crate::{Error, ErrorKind, Result};

/// Indices cross PCIe as u32, so the axis that they count along can be no longer than this.
const LONGEST_INDEXED_AXIS: usize = u32::MAX as usize;

/// The three vectors of a matrix in the CSR or the CSC format, under SciPy's names.
#[derive(Clone, Copy, Debug)]
pub struct SparseVectors<V> {
    /// The number of the first entry of each row, or in CSC of each column, and then the number of all the entries.
    pub indptr: V,
    /// The column of each entry, or in CSC its row. The indices need not be sorted, and entries in one place add up.
    pub indices: V,
    /// The value of each entry.
    pub data: V,
}

/// A matrix in the CSR format. Only its stored entries cross PCIe.
pub struct Sparse<'a> {
    shape: [usize; 2],
    bounds: Vec<Bounds>,
    indices: Lines<'a>,
    values: Lines<'a>,
}

impl<'a> Sparse<'a> {
    /// The matrix of this shape. Each vector is one row. This reads `indptr`, and the other vectors are read as jobs need them.
    pub fn new(shape @ [rows, cols]: [usize; 2], vectors: SparseVectors<View<'a>>) -> Result<Self> {
        let SparseVectors { indptr, indices, data } = vectors;
        let refuse = |cause: String| {
            let name = data.storage.name().unwrap_or("the sparse matrix".as_ref()).display();
            let help = "a sparse matrix must be as SciPy makes it; check this one with its method check_format";
            Err(Error::new(ErrorKind::Input, format!("cannot read {name}: {cause}")).with_help(help))
        };
        let is_index = |view: View| matches!(view.dtype(), DType::I32 | DType::U32 | DType::I64 | DType::U64);
        if !is_index(indptr) || !is_index(indices) {
            return refuse(format!(
                "its indices are {} and {}, not integers of 32 or 64 bits",
                indptr.dtype(),
                indices.dtype()
            ));
        }
        if data.dtype().is_float() && data.dtype().size() < size_of::<f32>() {
            return refuse(format!("its values are {}, which no sparse matrix of SciPy's holds", data.dtype()));
        }
        if cols > LONGEST_INDEXED_AXIS || data.dtype().bytes_of(&shape).is_none() {
            return refuse(format!(
                "its indices may count to {LONGEST_INDEXED_AXIS}, and its dense form may take 2^62 bytes"
            ));
        }
        if indptr.shape() != (1, rows.saturating_add(1)) {
            return refuse(format!(
                "indptr has {} elements, and its shape calls for one more than {rows}",
                indptr.shape().1
            ));
        }
        let mut bounds = try_filled([0; 2], rows)?;
        let starts = read_offsets(indptr)?;
        if starts[0] != 0 || !starts.is_sorted() {
            return refuse("indptr must start at 0, and never fall".into());
        }
        let count = starts[rows];
        if let Some(short) = [indices, data].into_iter().find(|it| it.shape().0 != 1 || it.shape().1 < count) {
            return refuse(format!(
                "it is cut short: it has {} entries, and indptr calls for {count}",
                short.shape().1
            ));
        }
        bounds.iter_mut().zip(starts.windows(2)).for_each(|(bounds, pair)| *bounds = [pair[0], pair[1]]);
        Ok(Self {
            shape,
            bounds,
            indices: Lines::new(indices, count, Content::Indices { axis_length: cols }),
            values: Lines::new(data, count, Content::Values),
        })
    }

    fn parts(&self) -> [View<'_>; 2] {
        [View::of_source(&self.indices), View::of_source(&self.values)]
    }
}

/// Reads a vector of integers. A negative integer becomes a huge one.
fn read_offsets(vector: View) -> Result<Vec<usize>> {
    if vector.dtype().size() == size_of::<usize>() {
        return vector.to_vec_of_same_size();
    }
    let (narrow, mut wide) = (vector.to_vec_of_same_size::<u32>()?, try_filled(0, vector.shape().1)?);
    let widen = |bits: u32| if vector.dtype().is_unsigned() { bits as usize } else { bits as i32 as usize };
    wide.iter_mut().zip(narrow).for_each(|(to, from)| *to = widen(from));
    Ok(wide)
}

impl Source for Sparse<'_> {
    fn shape(&self) -> &[usize] {
        &self.shape
    }

    fn dtype(&self) -> DType {
        self.values.dtype()
    }

    fn read(&self, block: &[Indices], buffer: &mut [u8]) -> Result<()> {
        let (cols, size, [all_indices, all_values]) = (block[1], self.dtype().size(), self.parts());
        let position_of = |col: u32| {
            let distance = (col as usize).checked_sub(cols.first).filter(|it| it.is_multiple_of(cols.step))?;
            Some(distance / cols.step).filter(|&position| position < cols.count)
        };
        buffer.fill(0);
        let bounds: Vec<Bounds> = block[0].iter().map(|row| self.bounds[row]).collect();
        let mut dense_rows = buffer.chunks_exact_mut(cols.count * size);
        let (mut indices, mut values) = (Vec::<u32>::new(), Vec::new());
        for (span, bounds) in spans(&bounds, all_values.storage, size, |&[start, end]| start..end) {
            indices.resize(span.len(), 0);
            values.resize(span.len() * size, 0);
            all_indices.read_run(span.start, bytemuck::cast_slice_mut(&mut indices))?;
            all_values.read_run(span.start, &mut values)?;
            for (&[start, end], dense) in bounds.iter().zip(&mut dense_rows) {
                for entry in start - span.start..end - span.start {
                    if let Some(position) = position_of(indices[entry]) {
                        add(self.dtype(), &mut dense[position * size..][..size], &values[entry * size..][..size]);
                    }
                }
            }
        }
        Ok(())
    }

    /// The kernel adds no complex numbers, so the host expands such a matrix.
    fn packed(&self) -> Option<Packed<'_>> {
        (!self.dtype().is_complex()).then(|| Packing::sparse(&self.bounds, self.parts()).into())
    }

    fn underlying(&self) -> Option<Storage<'_>> {
        self.values.underlying()
    }

    fn may_run_requests(&self) -> bool {
        self.indices.may_run_requests() || self.values.may_run_requests()
    }

    fn check_unchanged(&self) -> Result<()> {
        self.indices.check_unchanged().and_then(|()| self.values.check_unchanged())
    }
}

/// Adds the bytes of one element to those of another, as NumPy would.
fn add(dtype: DType, sum: &mut [u8], term: &[u8]) {
    let size = dtype.real_part().size();
    for (sum, term) in sum.chunks_exact_mut(size).zip(term.chunks_exact(size)) {
        let [a, b] = [&*sum, term].map(|bytes| bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte)));
        let bits = match dtype.real_part() {
            _ if a == 0 => b,
            DType::F64 => (f64::from_bits(a) + f64::from_bits(b)).to_bits(),
            DType::F32 => (f32::from_bits(a as u32) + f32::from_bits(b as u32)).to_bits().into(),
            DType::Bool => a | b,
            _ => a.wrapping_add(b),
        };
        sum.copy_from_slice(&bits.to_le_bytes()[..size]);
    }
}
