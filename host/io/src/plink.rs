//! PLINK 1 genotypes: a .bed file, whose .fam file has a line for each individual and whose .bim file one for each variant.
//!
//! After three bytes of header, each variant has a row of two bits for each individual, which is padded to whole bytes.

use super::container::open_regular;
use super::header::{FETCH_AGAIN, Refusal};
use crate::matrix::{Array, FileStamp, Indices, OpenFile, Packed, Source, Storage, View};
use crate::{DType, Error, Result};
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

const MAGIC: [u8; 2] = [0x6c, 0x1b];
const HEADER_BYTES: usize = 3;
const GENOTYPES_PER_BYTE: usize = 4;

/// The element that stands for a missing call, as in the bed-reader package.
pub const MISSING_CALL: i8 = -127;

/// How many copies of the first allele each code stands for.
const COUNTS: [u8; 4] = [2, MISSING_CALL as u8, 1, 0];

/// The largest .fam or .bim file whose lines are counted. It has room for some 400 million variants.
const LARGEST_LIST_BYTES: u64 = 16 << 30;

/// The genotypes as they are stored, which is nearly always with a row for each variant.
pub struct Genotypes {
    file: OpenFile,
    shape: [usize; 2],
    has_a_row_per_variant: bool,
}

impl Genotypes {
    pub fn open(path: &Path) -> Result<Self> {
        let (file, stamp, length) = open_regular(path, path)?;
        let mut header = Vec::new();
        (&file).take(HEADER_BYTES as u64).read_to_end(&mut header).map_err(|cause| Error::io("read", path, cause))?;
        let has_a_row_per_variant = match header[..] {
            [first, second, mode @ (0 | 1)] if [first, second] == MAGIC => mode == 1,
            _ if MAGIC.starts_with(&header) => {
                return Err(Refusal::cut_short(length, HEADER_BYTES as u128).of_path(path));
            }
            _ => {
                let help = "write it with plink --make-bed; a BED file of genomic intervals is another format";
                return Err(Refusal::new("it does not start as a PLINK 1 .bed file does", help).of_path(path));
            }
        };
        let ((individuals, fam), (variants, bim)) = (count_lines(path, "fam")?, count_lines(path, "bim")?);
        let shape @ [rows, cols] =
            if has_a_row_per_variant { [variants, individuals] } else { [individuals, variants] };
        let needed = HEADER_BYTES as u128 + rows as u128 * cols.div_ceil(GENOTYPES_PER_BYTE) as u128;
        if length as u128 != needed {
            let fault = if (length as u128) < needed { "it is cut short" } else { "it is too long" };
            let cause = format!(
                "{fault}: it has {length} bytes, and {individuals} individuals with {variants} variants take {needed}"
            );
            let help = format!("check that the .fam and .bim files belong to it; or else {FETCH_AGAIN}");
            return Err(Refusal::new(cause, help).of_path(path));
        }
        Ok(Self { file: OpenFile::new(file, path.into(), vec![stamp, fam, bim]), shape, has_a_row_per_variant })
    }

    /// The matrix, with a row for each individual.
    pub fn view(&self) -> View<'_> {
        View::of_source(self).transposed_if(self.has_a_row_per_variant)
    }

    fn bytes(&self) -> View<'_> {
        let [rows, cols] = self.shape;
        // SAFETY: the storage is not in memory.
        unsafe {
            View::dense(Storage::File(&self.file, HEADER_BYTES), DType::U8, (rows, cols.div_ceil(GENOTYPES_PER_BYTE)))
        }
    }
}

/// Counts the lines that are not blank in the file with this extension beside the .bed file.
fn count_lines(bed: &Path, extension: &str) -> Result<(usize, FileStamp)> {
    let path = bed.with_extension(extension);
    if !path.exists() {
        let cause = format!("there is no {} beside it, from which its shape is known", path.display());
        return Err(
            Refusal::new(cause, "put its .fam and .bim files in the same folder, under the same name").of_path(bed)
        );
    }
    let (file, stamp, length) = open_regular(&path, &path)?;
    if length as u64 > LARGEST_LIST_BYTES {
        let cause = format!("it has {length} bytes, and the limit is {LARGEST_LIST_BYTES}");
        return Err(Refusal::new(cause, "split the genotypes, for example by chromosome").of_path(&path));
    }
    Ok((lines_with_text(BufReader::new(file)).map_err(|cause| Error::io("read", &path, cause))?, stamp))
}

fn lines_with_text(mut reader: impl BufRead) -> io::Result<usize> {
    let mut lines = 0;
    // Each round skips white space, and then the rest of the line that follows it.
    while let rest @ [_, ..] = reader.fill_buf()? {
        let (blank, has_text) = (rest.len() - rest.trim_ascii_start().len(), !rest.trim_ascii_start().is_empty());
        reader.consume(blank);
        if has_text {
            lines += 1;
            reader.skip_until(b'\n')?;
        }
    }
    Ok(lines)
}

impl Source for Genotypes {
    fn shape(&self) -> &[usize] {
        &self.shape
    }

    fn dtype(&self) -> DType {
        DType::I8
    }

    fn read(&self, block: &[Indices], buffer: &mut [u8]) -> Result<()> {
        let (rows, cols) = (block[0], block[1]);
        let [first, last] = [cols.first, cols.first + (cols.count - 1) * cols.step].map(|col| col / GENOTYPES_PER_BYTE);
        let span = Indices::adjacent(first, last + 1 - first);
        let mut packed = vec![0; rows.count * span.count];
        Array::of_view(self.bytes(), 2).block(&[rows, span]).read_into(&mut packed)?;
        for (genotypes, bytes) in buffer.chunks_exact_mut(cols.count).zip(packed.chunks_exact(span.count)) {
            for (genotype, col) in genotypes.iter_mut().zip(cols.iter()) {
                let code = bytes[col / GENOTYPES_PER_BYTE - first] >> (col % GENOTYPES_PER_BYTE * 2) & 0b11;
                *genotype = COUNTS[usize::from(code)];
            }
        }
        Ok(())
    }

    fn packed(&self) -> Option<Packed<'_>> {
        Some(Packed::two_bits(self.bytes(), COUNTS))
    }

    fn underlying(&self) -> Option<Storage<'_>> {
        Some(self.bytes().storage())
    }
}
