//! Parquet: one column of lists, or several plain columns of numbers.
//!
//! A column of lists is read as a matrix in C order, and plain columns as a matrix in Fortran order, because that is how
//! the file stores them. The `parquet` crate parses the footer and decodes the pages. This module finds the pages that
//! hold an element, so that many threads can work on one row group.

mod columns;
mod nesting;
mod pages;
mod table;
mod values;

use super::decoded::{BlockCache, DecodedFile};
use super::header::{FETCH_AGAIN, Header, Refusal};
use crate::{DType, matrix::CheckedReader};
use ::parquet::errors::ParquetError;
use ::parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use std::panic::{self, AssertUnwindSafe};
use std::{fs::File, os::unix::fs::FileExt, path::Path, sync::Arc};
use table::{Table, TableDecoder};

const MAGIC: &[u8; 4] = b"PAR1";

const ENCRYPTED_MAGIC: &[u8; 4] = b"PARE";

/// The most bytes that a footer may have, which leaves room for about two million column chunks.
const LONGEST_FOOTER: usize = 256 << 20;

/// The columns of a Parquet file that an input's name selects.
#[derive(Clone, Debug)]
pub struct Selection {
    table: Arc<Table>,
    /// Whether the user has named the columns.
    is_named: bool,
    cache: Arc<BlockCache>,
    /// The file's position among the shards that share the cache.
    shard: usize,
}

impl Selection {
    /// A reader of the elements as `dtype`.
    pub fn reader(&self, dtype: DType) -> Arc<dyn CheckedReader> {
        let decoder = TableDecoder { table: self.table.clone(), dtype };
        Arc::new(DecodedFile { decoder, cache: self.cache.clone(), number: self.shard })
    }

    /// Whether plain columns may have nulls.
    pub fn has_nulls(&self) -> bool {
        self.table.columns.iter().any(|column| column.may_have_nulls)
    }

    fn names(&self) -> Vec<&str> {
        self.table.columns.iter().map(|column| &column.name[..]).collect()
    }
}

pub fn has_magic(start: &[u8]) -> bool {
    start.starts_with(MAGIC) || start.starts_with(ENCRYPTED_MAGIC)
}

/// Reads the footer, and describes the matrix that the columns of these comma-separated `names` make up.
pub fn read_header(file: &File, file_bytes: usize, names: Option<&str>) -> Result<Header, Refusal> {
    let (metadata, footer_start) = read_footer(file, file_bytes)?;
    let table = Table::new(file, &metadata, &columns::choose(metadata.file_metadata(), names)?, footer_start)?;
    let shape = match table.list_length {
        // Without a row, the length of the lists is not known.
        Some(_) if table.rows() == 0 => vec![0],
        length => vec![table.rows(), length.unwrap_or(table.columns.len())],
    };
    let dtype = columns::common_type(table.columns.iter().map(table::Column::dtype_with_nulls));
    Ok(Header {
        fortran_order: table.columns.len() > 1,
        parquet: Some(Selection { table: table.into(), is_named: names.is_some(), cache: Arc::default(), shard: 0 }),
        ..Header::dense(dtype, shape, 0)
    })
}

/// Returns the file's metadata, and the offset at which the pages end.
fn read_footer(file: &File, file_bytes: usize) -> Result<(ParquetMetaData, usize), Refusal> {
    let cut_short = || Refusal::new("it is cut short: this Parquet file does not end with its footer", FETCH_AGAIN);
    // The file ends with the footer, the footer's length and the magic number.
    let mut tail = [[0; 4]; 2];
    let tail_start = file_bytes.checked_sub(size_of_val(&tail)).ok_or_else(cut_short)?;
    file.read_exact_at(tail.as_flattened_mut(), tail_start as u64)?;
    let footer_bytes = match tail {
        [length, magic] if &magic == MAGIC => u32::from_le_bytes(length) as usize,
        [_, magic] if &magic == ENCRYPTED_MAGIC => {
            return Err(Refusal::new("it is an encrypted Parquet file", "write it again without encryption"));
        }
        _ => return Err(cut_short()),
    };
    if footer_bytes > LONGEST_FOOTER {
        return Err(Refusal::header_too_long(footer_bytes as u64, LONGEST_FOOTER));
    }
    let footer_start = tail_start.checked_sub(footer_bytes).ok_or_else(cut_short)?;
    let mut footer = vec![0; footer_bytes];
    file.read_exact_at(&mut footer, footer_start as u64)?;
    nesting::check(&footer)?;
    Ok((guarded(|| ParquetMetaDataReader::decode_metadata(&footer))?, footer_start))
}

/// Lets the Parquet files among these shards share one cache, and gives their plain columns one element type. The types
/// can differ because a column becomes f64 only in the files that have nulls.
///
/// If the columns are not named, fails unless all the files have the same columns in the same order.
pub fn align_shards<'a>(shards: impl Iterator<Item = (&'a Path, &'a mut Header)>) -> Result<(), Refusal> {
    let mut tables: Vec<_> =
        shards.filter_map(|(path, header)| Some((path, &mut header.dtype, header.parquet.as_mut()?))).collect();
    let Some((first_path, _, first)) = tables.first() else { return Ok(()) };
    if let Some((path, _, odd)) = tables.iter().find(|(.., own)| !own.is_named && own.names() != first.names()) {
        let [odd, first] = [(path, odd), (first_path, first)]
            .map(|(path, own)| format!("{} ({})", path.display(), super::tensors::listed(&own.names())));
        let cause = format!("its shards have different columns: {odd} is not like {first}");
        return Err(Refusal::new(cause, "name the columns after a colon, as in 'FOLDER/*.parquet:a,b,c'"));
    }
    let (cache, dtype) = (first.cache.clone(), columns::common_type(tables.iter().map(|(_, dtype, _)| **dtype)));
    for (shard, (_, own_dtype, selection)) in tables.iter_mut().enumerate() {
        (selection.cache, selection.shard) = (cache.clone(), shard);
        if selection.table.list_length.is_none() {
            **own_dtype = dtype;
        }
    }
    Ok(())
}

/// Calls the `parquet` crate, which reports most damage with an error and some damage with a panic.
fn guarded<T>(call: impl FnOnce() -> Result<T, ParquetError>) -> Result<T, Refusal> {
    match panic::catch_unwind(AssertUnwindSafe(call)) {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(ParquetError::General(cause) | ParquetError::EOF(cause))) => Err(Refusal::damaged(cause)),
        Ok(Err(ParquetError::External(cause))) => Err(Refusal::damaged(cause)),
        Ok(Err(other)) => Err(Refusal::damaged(other)),
        Err(_) => Err(Refusal::damaged("its Parquet structures contradict each other")),
    }
}
