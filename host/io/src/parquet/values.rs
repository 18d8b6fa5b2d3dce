//! Decodes a column's pages in small batches, and converts the values to the matrix's element type.

use super::guarded;
use crate::{DType, header::Refusal, matrix::MissingValue};
use ::parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use ::parquet::data_type::{DataType, FixedLenByteArray};
use ::parquet::errors::Result as ParquetResult;
use half::f16;

/// Parquet's two levels for each value of a batch. A column that has no lists or no nulls leaves that vector empty.
#[derive(Default)]
pub struct Levels {
    /// A repetition level of 0 starts a row.
    pub repetition: Vec<i16>,
    /// A definition level below the column's maximum marks a null or an empty list.
    pub definition: Vec<i16>,
}

/// How many values a batch has, with and without its nulls.
pub struct Batch {
    pub values: usize,
    pub present: usize,
}

type ReadBatch = Box<dyn FnMut(usize, &mut Levels, &mut Vec<u8>) -> ParquetResult<Batch>>;

/// A reader of any column of numbers.
pub struct Values {
    read_batch: ReadBatch,
    /// The levels of the latest batch.
    pub levels: Levels,
}

impl Values {
    /// Reads a column of the type `stored` as `wanted`, which is the same type, or i64 for integers, or f64.
    pub fn new(reader: ColumnReader, stored: DType, wanted: DType) -> Self {
        use {ColumnReader::*, DType::*};
        let half = |bytes: &FixedLenByteArray| f16::from_le_bytes([bytes.data()[0], bytes.data()[1]]);
        let read_batch = match (reader, stored, wanted) {
            (FixedLenByteArrayColumnReader(r), _, F16) => converting(r, move |value| half(value).to_ne_bytes()),
            (FixedLenByteArrayColumnReader(r), ..) => converting(r, move |value| half(value).to_f64().to_ne_bytes()),
            (FloatColumnReader(r), _, F32) => converting(r, |value| value.to_ne_bytes()),
            (FloatColumnReader(r), ..) => converting(r, |&value| f64::from(value).to_ne_bytes()),
            (DoubleColumnReader(r), ..) => converting(r, |value| value.to_ne_bytes()),
            (BoolColumnReader(r), ..) => converting_integers(r, wanted, |&value| value.into()),
            // Parquet keeps the bits of an unsigned integer in a signed one.
            (Int32ColumnReader(r), U32, _) => converting_integers(r, wanted, |value| value.cast_unsigned().into()),
            (Int32ColumnReader(r), ..) => converting_integers(r, wanted, |&value| value.into()),
            (Int64ColumnReader(r), U64, F64) => converting(r, |value| (value.cast_unsigned() as f64).to_ne_bytes()),
            (Int64ColumnReader(r), ..) => converting_integers(r, wanted, |&value| value),
            _ => unreachable!("the column holds numbers"),
        };
        Self { read_batch, levels: Levels::default() }
    }

    /// Reads up to so many rows, and appends the values that are not null to `elements`. The last batch has no values.
    pub fn read(&mut self, rows: usize, elements: &mut Vec<u8>) -> Result<Batch, Refusal> {
        self.levels.repetition.clear();
        self.levels.definition.clear();
        guarded(|| (self.read_batch)(rows, &mut self.levels, elements))
    }
}

fn converting<T: DataType, const SIZE: usize>(
    mut reader: ColumnReaderImpl<T>,
    convert: impl Fn(&T::T) -> [u8; SIZE] + 'static,
) -> ReadBatch {
    let mut stored = Vec::new();
    Box::new(move |rows, levels, elements| {
        stored.clear();
        let (_, present, values) =
            reader.read_records(rows, Some(&mut levels.definition), Some(&mut levels.repetition), &mut stored)?;
        let start = elements.len();
        elements.resize(start + stored.len() * SIZE, 0);
        elements[start..].as_chunks_mut().0.iter_mut().zip(&stored).for_each(|(to, from)| *to = convert(from));
        Ok(Batch { values, present })
    })
}

fn converting_integers<T: DataType>(
    reader: ColumnReaderImpl<T>,
    wanted: DType,
    widen: impl Fn(&T::T) -> i64 + 'static,
) -> ReadBatch {
    match wanted.size() {
        _ if wanted == DType::F64 => converting(reader, move |value| (widen(value) as f64).to_ne_bytes()),
        1 => converting(reader, move |value| (widen(value) as i8).to_ne_bytes()),
        2 => converting(reader, move |value| (widen(value) as i16).to_ne_bytes()),
        4 => converting(reader, move |value| (widen(value) as i32).to_ne_bytes()),
        _ => converting(reader, move |value| widen(value).to_ne_bytes()),
    }
}

/// Spreads the last `present` elements out, and puts a null wherever `is_null` says. The elements are f64.
pub fn insert_nulls(elements: &mut Vec<u8>, present: usize, is_null: impl Iterator<Item = bool>) {
    let null = MissingValue::NULL.to_ne_bytes();
    let floats = elements.split_off(elements.len() - present * null.len());
    let mut floats = floats.chunks_exact(null.len());
    is_null
        .for_each(|is_null| elements.extend_from_slice(if is_null { &null } else { floats.next().unwrap_or(&null) }));
}
