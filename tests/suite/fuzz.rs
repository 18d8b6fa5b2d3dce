//! Seeded mutations of whatever the product parses itself. `PROPTEST_CASES` makes a longer run.

use crate::cases::seeded;
use crate::fixtures::{header, npy};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use tiled::{ErrorKind, MatrixFile};

#[rustfmt::skip]
const TOKENS: &[&[u8]] = &[
    b"(", b")", b"[", b"]", b"{", b"}", b",", b":", b"'", b"\"", b"\\", b"-", b"+", b".", b"L", b"j", b"e999", b"0x", b"0",
    b"9", b"4294967296", b"18446744073709551616", b"True", b"None", b"b'", b"\\x", b"\\N{", b"\\U", b">", b"V2", b"c16",
    b"\xff", b"\0", b"\n", b" ", b"",
];

/// Where, how many bytes go, what comes instead, and how many times.
type Edit = (Index, usize, &'static [u8], usize);

fn edits() -> impl Strategy<Value = Vec<Edit>> {
    prop::collection::vec((any::<Index>(), 0..4usize, select(TOKENS), select(&[1, 1, 1, 1, 1, 2, 40, 3000][..])), 1..4)
}

fn edited(text: &[u8], edits: &[Edit]) -> Vec<u8> {
    edits.iter().fold(text.to_vec(), |text, (place, removed, token, times)| {
        let at = place.index(text.len());
        [&text[..at], &token.repeat(*times), &text[(at + removed).min(text.len())..]].concat()
    })
}

/// It is refused as bad input, with a way out; or else every cell that it claims is in the file.
fn check(contents: &[u8]) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, contents).unwrap();
    match MatrixFile::open_with_bf16(&file) {
        Ok(matrix) => assert!(matrix.shape().iter().product::<usize>() * matrix.dtype().size() <= 24),
        Err(error) => assert!(error.kind() == ErrorKind::Input && error.help().is_some(), "{error}"),
    }
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn npy_headers(edits in edits(), version in 1..=3u8) {
        let text = edited(header("<f4", "False", "(2, 3)").as_bytes(), &edits);
        let mut file = npy(version, &" ".repeat(text.len()), &[0; 24]);
        let start = file.len() - 25 - text.len();
        file[start..][..text.len()].copy_from_slice(&text);
        if text.len() < 60_000 {
            check(&file);
        }
    }

    #[test]
    fn safetensors_headers(edits in edits()) {
        let whole = crate::safetensors::file(&[("w", "F32", &[2, 3], &[0; 24])]);
        let text = edited(&whole[8..whole.len() - 24], &edits);
        check(&[&text.len().to_le_bytes()[..], &text, &[0; 24]].concat());
    }

    #[test]
    fn the_first_bytes(is_npy in any::<bool>(), at in 0..14usize, byte in any::<u8>(), length in 0..160usize) {
        let mut file = match is_npy {
            true => npy(1, &header("<f4", "False", "(2, 3)"), &[0; 24]),
            false => crate::safetensors::file(&[("w", "F32", &[2, 3], &[0; 24])]),
        };
        file[at] = byte;
        check(&file[..length.min(file.len())]);
    }
}
