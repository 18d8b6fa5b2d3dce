//! `cargo ptx`: refreshes or checks the PTX in `kernels/ptx`.

use anyhow::{Result, bail};
use simt_build::KernelCrate;
use std::path::Path;

fn main() -> Result<()> {
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize()?;
    let (kernels, scratch) = (KernelCrate::at(workspace.join("kernels")), workspace.join("target/ptx"));
    match std::env::args().nth(1).as_deref() {
        None => kernels.refresh(&scratch),
        Some("check") => kernels.check(&scratch),
        Some("clippy") => kernels.clippy(&scratch),
        Some(_) => bail!("usage: cargo ptx [check | clippy]"),
    }
}
