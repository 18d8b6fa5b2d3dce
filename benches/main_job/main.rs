//! The main job beside its ceilings and peers, all measured in this run, on normal random data, with every result checked.
//!
//! `cargo bench --bench main_job -- [SECTION]...` runs the named sections, or all but `file`, which needs 96 GB in the
//! folder that `TILED_BENCH_DIR` names. Without a GPU, only `emulator` runs.

#[path = "../common/check.rs"]
mod check;
#[path = "../common/cublas.rs"]
mod cublas;
mod emulator;
mod file;
mod measure;
mod product;
mod streaming;
mod transpose;

use tiled::Engine;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;
type Section = fn(&Engine) -> Outcome;

const SECTIONS: [(&str, Section); 5] = [
    ("transpose", transpose::from_pinned_memory),
    ("product", product::from_pinned_memory),
    ("streaming", streaming::beside_the_link),
    ("file", file::larger_than_the_card),
    ("emulator", emulator::rates),
];

fn main() -> Outcome {
    let named: Vec<String> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let engine = Engine::builder().open()?;
    println!("{} ({})", engine.device_name(), engine.device().properties().arch);
    for (name, section) in SECTIONS {
        let wanted = if named.is_empty() { name != "file" } else { named.iter().any(|named| named == name) };
        match wanted {
            true if engine.is_emulated() && name != "emulator" => println!("{name}: skipped, because there is no GPU"),
            true => section(&engine)?,
            false => {}
        }
    }
    Ok(())
}
