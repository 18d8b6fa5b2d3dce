//! The chosen columns of one Parquet file, as a matrix whose blocks can be decoded in any order.
//!
//! Every list must have the same length. A value's position in its column then tells its row, and the levels only have
//! to confirm that. If they do not, a slower search finds the row that is to blame.

use super::columns::Field;
use super::pages::{Block, Chunk};
use super::values::{Values, insert_nulls};
use crate::decoded::{Decoder, LARGEST_BLOCK};
use crate::{DType, base::size, header::Refusal};
use ::parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, RowGroupMetaData};
use std::sync::{Arc, OnceLock};
use std::{fs::File, ops::Range};

/// A batch of this many values stays in one core's own cache, together with its levels.
const VALUES_IN_BATCH: usize = 8192;

#[derive(Debug)]
pub struct Table {
    pub columns: Vec<Column>,
    /// The length of every list, if the table is one column of lists.
    pub list_length: Option<usize>,
    /// The first row of each row group, and then the number of rows.
    group_starts: Vec<usize>,
    /// The result of [`Self::find_odd_row`], which several threads may need at once.
    odd_row: OnceLock<Refusal>,
}

#[derive(Debug)]
pub struct Column {
    pub name: String,
    dtype: DType,
    /// Whether this is a plain column whose statistics do not rule nulls out.
    pub may_have_nulls: bool,
    /// The column's part of each row group.
    chunks: Vec<Chunk>,
}

impl Column {
    fn new(field: &Field, groups: &[&RowGroupMetaData], pages_end: usize) -> Result<Self, Refusal> {
        let chunks = || groups.iter().map(|group| group.column(field.leaf));
        let may_have_nulls = |chunk: &ColumnChunkMetaData| {
            let nulls = chunk.statistics().and_then(|statistics| statistics.null_count_opt());
            chunk.column_descr().max_def_level() > 0 && nulls != Some(0)
        };
        Ok(Self {
            name: field.name.clone(),
            dtype: field.dtype.expect("a chosen column holds numbers"),
            may_have_nulls: !field.is_list && chunks().any(may_have_nulls),
            chunks: chunks().map(|chunk| Chunk::new(chunk, pages_end)).collect::<Result<_, _>>()?,
        })
    }

    /// A type that holds the column's values and its nulls. Only an f64 can tell a null from a NaN.
    pub fn dtype_with_nulls(&self) -> DType {
        if self.may_have_nulls { DType::F64 } else { self.dtype }
    }
}

impl Table {
    /// Fails unless the footer's counts of rows and of values agree.
    pub fn new(file: &File, metadata: &ParquetMetaData, fields: &[Field], pages_end: usize) -> Result<Self, Refusal> {
        let miscounted = || Refusal::damaged("its counts of rows and values do not agree");
        let groups: Vec<_> = metadata.row_groups().iter().filter(|group| group.num_rows() != 0).collect();
        let mut group_starts = vec![0usize];
        for (number, group) in groups.iter().enumerate() {
            let end = usize::try_from(group.num_rows()).ok().and_then(|rows| group_starts[number].checked_add(rows));
            group_starts.push(end.ok_or_else(miscounted)?);
        }
        let columns = fields.iter().map(|field| Column::new(field, &groups, pages_end)).collect::<Result<_, _>>()?;
        let mut table = Self { columns, list_length: None, group_starts, odd_row: OnceLock::new() };
        let first_length = table.columns[0].chunks.first().map(|chunk| chunk.values / table.rows_of(0).len());
        table.list_length = fields[0].is_list.then(|| first_length.unwrap_or(1).max(1));

        let is_uneven = |&group: &usize| {
            let values = table.rows_of(group).len().checked_mul(table.values_per_row());
            table.columns.iter().any(|column| Some(column.chunks[group].values) != values)
        };
        match (0..groups.len()).find(is_uneven) {
            Some(group) if fields[0].is_list => Err(table.blame_row(file, group)),
            Some(_) => Err(miscounted()),
            None => Ok(table),
        }
    }

    pub fn rows(&self) -> usize {
        self.group_starts[self.group_starts.len() - 1]
    }

    fn rows_of(&self, group: usize) -> Range<usize> {
        self.group_starts[group]..self.group_starts[group + 1]
    }

    /// The number of values that each column has in each row.
    fn values_per_row(&self) -> usize {
        self.list_length.unwrap_or(1)
    }

    /// Explains why the lists of this row group do not all have the expected length.
    fn blame_row(&self, file: &File, suspect_group: usize) -> Refusal {
        let search = || match self.find_odd_row(file, suspect_group) {
            Ok(Some(cause)) => Refusal::new(
                format!("{cause} in the column '{}'", self.columns[0].name),
                "every row needs a list of the same length, with no nulls; filter the other rows out, or fill them",
            ),
            Ok(None) => Refusal::damaged("its lists do not add up to its counts of rows and values"),
            Err(damage) => damage,
        };
        self.odd_row.get_or_init(search).clone()
    }

    /// Describes a row that is null, has a null, or differs in length from the first row.
    fn find_odd_row(&self, file: &File, suspect_group: usize) -> Result<Option<String>, Refusal> {
        let (column, mut first_length, mut elements) = (&self.columns[0], None, Vec::new());
        let whole_groups = [suspect_group].into_iter().chain(0..column.chunks.len());
        for (group, rows) in [(0, 0..1)].into_iter().chain(whole_groups.map(|group| (group, self.rows_of(group)))) {
            let chunk = &column.chunks[group];
            let mut values = Values::new(chunk.reader(file, chunk.bytes.clone())?, column.dtype, column.dtype);
            let level_of_empty_list = chunk.descriptor().repeated_ancestor_def_level() - 1;
            for row in rows {
                elements.clear();
                let list = values.read(1, &mut elements)?;
                let (length, expected) = (list.values, *first_length.get_or_insert(list.values));
                return Ok(Some(match values.levels.definition.first() {
                    None => return Ok(None),
                    Some(&level) if level < level_of_empty_list => format!("row {row} is null"),
                    Some(&level) if level == level_of_empty_list => format!("row {row} has an empty list"),
                    _ if list.present < length => format!("row {row} has a null among its elements"),
                    _ if length != expected => format!("row {row} has {length} elements, but row 0 has {expected}"),
                    _ => continue,
                }));
            }
        }
        Ok(None)
    }
}

/// Decodes a table as elements of one type, with one column after the other.
#[derive(Debug)]
pub struct TableDecoder {
    pub table: Arc<Table>,
    pub dtype: DType,
}

/// A block of pages, and its place in the table.
struct PlacedBlock<'a> {
    column: &'a Column,
    group: usize,
    block: Block,
    /// The extent of the block among the decoded bytes of the whole table.
    extent: Range<usize>,
}

impl TableDecoder {
    fn place(&self, file: &File, offset: usize) -> Result<PlacedBlock<'_>, Refusal> {
        let (table, element_size, per_row) = (&self.table, self.dtype.size(), self.table.values_per_row());
        let (element, per_column) = (offset / element_size, table.rows() * per_row);
        let (column, in_column) = (&table.columns[element / per_column], element % per_column);
        let group = table.group_starts.partition_point(|&start| start <= in_column / per_row) - 1;
        let in_chunk = in_column - table.group_starts[group] * per_row;
        let block = column.chunks[group].block_at(file, in_chunk)?;
        let [start, end] = [block.values.start, block.values.end].map(|at| (element - in_chunk + at) * element_size);
        if end - start > LARGEST_BLOCK {
            let cause = format!("it has a page of {}, and the limit is {}", size(end - start), size(LARGEST_BLOCK));
            return Err(Refusal::new(cause, "write it again with smaller pages or row groups"));
        }
        Ok(PlacedBlock { column, group, block, extent: start..end })
    }
}

impl Decoder for TableDecoder {
    /// A job that reads some rows of one plain column needs the same rows of the next column first.
    fn next_offset(&self, offset: usize, block_end: usize) -> Option<usize> {
        let (columns, column_bytes) =
            (self.table.columns.len(), self.table.rows() * self.table.values_per_row() * self.dtype.size());
        let next = if columns > 1 { offset + column_bytes } else { block_end };
        (next < columns * column_bytes).then_some(next)
    }

    fn blocks_side_by_side(&self) -> usize {
        self.table.columns.len()
    }

    fn block_at(&self, file: &File, offset: usize) -> Result<Range<usize>, Refusal> {
        self.place(file, offset).map(|placed| placed.extent)
    }

    fn decode(&self, file: &File, offset: usize, decoded: &mut Vec<u8>) -> Result<(), Refusal> {
        let PlacedBlock { column, group, block, .. } = self.place(file, offset)?;
        let (chunk, mut position) = (&column.chunks[group], block.values.start);
        let mut values = Values::new(chunk.reader(file, block.bytes)?, column.dtype, self.dtype);
        let level_of_value = chunk.descriptor().max_def_level();
        loop {
            let batch = values.read(VALUES_IN_BATCH.div_ceil(self.table.values_per_row()), decoded)?;
            let has_nulls = batch.present < batch.values;
            match self.table.list_length {
                _ if batch.values == 0 => return Ok(()),
                Some(length) if has_nulls || !rows_are_even(&values.levels.repetition, position, length) => {
                    return Err(self.table.blame_row(file, group));
                }
                None if has_nulls && !column.may_have_nulls => {
                    return Err(Refusal::damaged("a column has nulls, although its statistics count none"));
                }
                None if has_nulls => {
                    let is_null = values.levels.definition.iter().map(|&level| level != level_of_value);
                    insert_nulls(decoded, batch.present, is_null);
                }
                _ => {}
            }
            position += batch.values;
        }
    }
}

/// Whether rows start at every multiple of `length` and nowhere else. The first level is that of the value at `position`.
fn rows_are_even(repetition_levels: &[i16], position: usize, length: usize) -> bool {
    let to_first_start = position.next_multiple_of(length) - position;
    let mut expected_starts = repetition_levels.iter().skip(to_first_start).step_by(length);
    // A narrow sum lets the compiler count many levels with each instruction.
    let count_starts = |levels: &[i16]| usize::from(levels.iter().map(|&level| u16::from(level == 0)).sum::<u16>());
    let starts: usize = repetition_levels.chunks(VALUES_IN_BATCH).map(count_starts).sum();
    starts == expected_starts.len() && expected_starts.all(|&level| level == 0)
}
