//! An array that lies in one file as a grid of chunks, as a dataset of HDF5 does. The format's own library
//! says where the chunks are, and all the staging threads can then read them.

use super::chunk_filters::{ChunkDecoder, ChunkFilters};
use super::decoded::{DecodedFile, LARGEST_BLOCK};
use super::header::{Header, Refusal};
use crate::matrix::{CheckedReader, DType, FileStamp, Indices, OpenFile, Source, Storage};
use crate::{Error, Result};
use ndarray::{ArrayViewMutD, Dimension, Ix2, IxDyn, Slice};
use std::{fs::File, os::fd::RawFd, path::PathBuf, sync::Arc};

/// Where an array's chunks are. Each chunk is whole and in C order, even at the array's edges.
pub struct ChunkGrid {
    /// The type of the elements.
    pub dtype: DType,
    /// Whether the file has the most significant byte of each number first.
    pub big_endian: bool,
    /// The length of each axis of the array.
    pub shape: Vec<usize>,
    /// The length of each axis of a chunk.
    pub chunk_shape: Vec<usize>,
    /// The offset of each chunk in the file, with the chunks in C order.
    pub offsets: Vec<usize>,
    /// How the chunks are encoded, unless the file has their elements as they are.
    pub filters: Option<ChunkFilters>,
}

/// A [`Source`] that reads the array of a [`ChunkGrid`] from its file.
pub struct Chunks {
    file: OpenFile,
    /// Chunks that have filters are read from a file of decoded chunks, to which the offsets then refer.
    grid: ChunkGrid,
    has_filters: bool,
}

/// The indices of a block along one axis that fall into one chunk.
struct Overlap {
    chunk: usize,
    in_chunk: Indices,
    /// How many of the block's indices fall into earlier chunks.
    before: usize,
}

impl Chunks {
    /// Opens the descriptor's file anew, so that the descriptor's owner may close it and give up its locks. Messages call
    /// the array `name`.
    ///
    /// If the file `has_a_writer`, other arrays in the file may be written meanwhile, so a change is not an error.
    ///
    /// Fails unless the grid has an offset for each chunk, and the file holds every chunk.
    pub fn open(descriptor: RawFd, name: PathBuf, mut grid: ChunkGrid, has_a_writer: bool) -> Result<Self> {
        let failed = |cause| Error::io("read", &name, cause);
        if !grid.is_consistent() {
            return Err(Refusal::malformed("its chunks do not tile its shape").of_path(&name));
        }
        let link = format!("/proc/self/fd/{descriptor}");
        let (file, path) = (File::open(&link).map_err(failed)?, std::fs::read_link(&link).map_err(failed)?);
        let metadata = file.metadata().map_err(failed)?;
        let stamp = (!has_a_writer).then(|| FileStamp::new(&path, &metadata)).transpose().map_err(failed)?;
        let (file_bytes, has_filters) = (metadata.len() as usize, grid.filters.is_some());
        let header = match grid.filters.take() {
            Some(filters) => grid
                .decoder(filters, file_bytes)
                .map(|reader| Header { checked_reader: Some(reader), ..grid.header(0) }),
            None => grid.header(grid.offsets.iter().copied().max().unwrap_or(0)).checked(file_bytes),
        };
        let header = header.map_err(|refusal| refusal.of_path(&name))?;
        Ok(Self { file: header.reader(file, name, stamp.into_iter().collect()), grid, has_filters })
    }
}

impl ChunkGrid {
    fn is_consistent(&self) -> bool {
        let (shape, chunk_shape) = (&self.shape, &self.chunk_shape);
        let has_axes = !shape.is_empty() && shape.len() == chunk_shape.len() && !chunk_shape.contains(&0);
        let has_sizes = self.filters.as_ref().is_none_or(|filters| filters.stored_bytes.len() == self.offsets.len());
        has_axes
            && has_sizes
            && self.dtype.bytes_of(shape).is_some()
            && self.chunk_counts().product::<usize>() == self.offsets.len()
    }

    /// Makes a reader that undoes the filters, and points the grid's offsets at the decoded chunks.
    fn decoder(
        &mut self,
        filters: ChunkFilters,
        file_bytes: usize,
    ) -> std::result::Result<Arc<dyn CheckedReader>, Refusal> {
        let ends =
            self.offsets.iter().zip(&filters.stored_bytes).map(|(&offset, &bytes)| offset as u128 + bytes as u128);
        if let Some(needed) = ends.max().filter(|&needed| needed > file_bytes as u128) {
            return Err(Refusal::cut_short(file_bytes, needed));
        }
        let too_large =
            || Refusal::new("its compressed chunks are larger than 2 GiB", "write it again with smaller chunks");
        let chunk_bytes =
            self.dtype.bytes_of(&self.chunk_shape).filter(|&bytes| bytes <= LARGEST_BLOCK).ok_or_else(too_large)?;
        let decoded_offsets = (0..self.offsets.len()).map(|number| number * chunk_bytes).collect();
        let decoder = ChunkDecoder {
            filters,
            offsets: std::mem::replace(&mut self.offsets, decoded_offsets),
            element_size: self.dtype.size(),
            chunk_bytes,
            chunks_side_by_side: self.chunk_counts().skip(1).product(),
        };
        Ok(Arc::new(DecodedFile { decoder, cache: Arc::default(), number: 0 }))
    }

    /// The number of chunks along each axis.
    fn chunk_counts(&self) -> impl Iterator<Item = usize> {
        self.shape.iter().zip(&self.chunk_shape).map(|(&length, &chunk)| length.div_ceil(chunk))
    }

    fn header(&self, offset: usize) -> Header {
        Header { big_endian: self.big_endian, ..Header::dense(self.dtype, self.chunk_shape.clone(), offset) }
    }

    fn offset(&self, chunk: &[&Overlap]) -> usize {
        self.offsets
            [chunk.iter().zip(self.chunk_counts()).fold(0, |number, (along, count)| number * count + along.chunk)]
    }
}

impl Source for Chunks {
    fn shape(&self) -> &[usize] {
        &self.grid.shape
    }

    fn dtype(&self) -> DType {
        self.grid.dtype
    }

    fn read(&self, block: &[Indices], buffer: &mut [u8]) -> Result<()> {
        let along: Vec<_> =
            block.iter().zip(&self.grid.chunk_shape).map(|(&own, &chunk)| overlaps(own, chunk)).collect();
        // The buffer is viewed as an array of bytes, so its last axis is longer by the size of an element.
        let size = |axis: usize| if axis + 1 == block.len() { self.dtype().size() } else { 1 };
        let shape: Vec<usize> = (0..block.len()).map(|axis| block[axis].count * size(axis)).collect();
        let mut whole = ArrayViewMutD::from_shape(shape, buffer).expect("the buffer has the block's size");
        let mut scratch = Vec::new();

        for position in ndarray::indices(IxDyn(&along.iter().map(Vec::len).collect::<Vec<_>>())) {
            let chunk: Vec<&Overlap> = along.iter().zip(position.slice()).map(|(axis, &at)| &axis[at]).collect();
            let in_chunk: Vec<Indices> = chunk.iter().map(|overlap| overlap.in_chunk).collect();
            let elements = self.grid.header(self.grid.offset(&chunk)).array(&self.file).block(&in_chunk);
            let mut place = whole.slice_each_axis_mut(|axis| {
                let (Overlap { before, in_chunk, .. }, size) = (chunk[axis.axis.index()], size(axis.axis.index()));
                Slice::from(before * size..(before + in_chunk.count) * size)
            });
            if let Some(adjacent) = place.as_slice_mut() {
                elements.read_into(adjacent)?;
            } else {
                scratch.resize(place.len(), 0);
                elements.read_into(&mut scratch)?;
                scatter(&scratch, place);
            }
        }
        Ok(())
    }

    /// Chunks that lie side by side are read in runs as long as the block is tall. Decoded chunks lie in memory, where
    /// short runs cost little, and small reads let more threads decode.
    fn prefers_large_reads(&self) -> bool {
        !self.has_filters
            && self.grid.shape.iter().zip(&self.grid.chunk_shape).skip(1).any(|(length, chunk)| chunk < length)
    }

    fn underlying(&self) -> Option<Storage<'_>> {
        Some(Storage::File(&self.file, 0))
    }
}

/// Copies dense bytes into `place`, which has at least two axes, and whose last axis is contiguous.
fn scatter(dense: &[u8], mut place: ArrayViewMutD<u8>) {
    let parts = dense.chunks_exact(dense.len() / place.shape()[0]);
    // With a fixed number of axes, a step from row to row is several times quicker.
    match place.view_mut().into_dimensionality::<Ix2>() {
        Ok(mut matrix) => (matrix.outer_iter_mut().zip(parts))
            .for_each(|(row, run)| row.into_slice().expect("the last axis is adjacent").copy_from_slice(run)),
        Err(_) => place.outer_iter_mut().zip(parts).for_each(|(inner, part)| scatter(part, inner)),
    }
}

/// Cuts the indices where one chunk ends and the next begins.
fn overlaps(indices: Indices, chunk_length: usize) -> Vec<Overlap> {
    let (mut before, mut overlaps) = (0, Vec::new());
    while before < indices.count {
        let index = indices.first + before * indices.step;
        let (chunk, first) = (index / chunk_length, index % chunk_length);
        let count = (chunk_length - first).div_ceil(indices.step).min(indices.count - before);
        overlaps.push(Overlap { chunk, in_chunk: Indices { first, count, ..indices }, before });
        before += count;
    }
    overlaps
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::os::fd::AsRawFd;

    #[test]
    fn a_grid_must_have_one_offset_in_the_file_for_each_chunk() {
        let file = tempfile::tempfile().unwrap();
        file.set_len(8).unwrap();
        let opens = |chunk_shape: &[usize], offsets: &[usize]| {
            let (chunk_shape, offsets) = (chunk_shape.into(), offsets.into());
            let grid = ChunkGrid {
                dtype: DType::U8,
                big_endian: false,
                shape: vec![3, 2],
                chunk_shape,
                offsets,
                filters: None,
            };
            Chunks::open(file.as_raw_fd(), "x".into(), grid, false).is_ok()
        };
        assert!(opens(&[2, 2], &[0, 4]));
        assert!(!opens(&[2, 2], &[0]) && !opens(&[2, 2], &[0, 5]) && !opens(&[2], &[0, 4]) && !opens(&[0, 2], &[]));
    }
}
