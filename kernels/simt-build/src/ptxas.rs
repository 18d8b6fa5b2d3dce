//! Assembles PTX with NVIDIA's `ptxas`, which shows registers and spills without a GPU.

use crate::Target;
use anyhow::{Context, Result, bail, ensure};
use std::{fs, path::Path, process::Command};

/// Gives each kernel's registers, or fails if one spills or uses local memory.
pub fn assemble(ptx: &str, target: Target, scratch: &Path) -> Result<String> {
    fs::create_dir_all(scratch)?;
    let source = target.file_in(scratch);
    fs::write(&source, ptx)?;
    let output = Command::new("ptxas")
        .args(["--verbose", "--warn-on-spills", "--warn-on-local-memory-usage", "--warning-as-error"])
        .args(["--gpu-name", target.arch, "--output-file"])
        .args([source.with_extension("cubin"), source])
        .output()
        .context("cannot run ptxas\nhelp: put it on the PATH; `pip install 'nvidia-cuda-nvcc==13.0.*'` brings one")?;
    let log = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "ptxas refuses the {} PTX:\n{log}", target.arch);
    // Only a note, and not a warning, says that a kernel's `wgmma` instructions cannot overlap.
    if let Some(note) = log.lines().find(|line| line.contains("Performance Loss")) {
        bail!("{note}");
    }

    let names = log.lines().filter_map(|line| line.split_once("Function properties for ")).map(|(_, name)| name);
    let usage = log.lines().filter_map(|line| line.split_once("Used ")?.1.split(',').next());
    let rows: Vec<String> = names.zip(usage).map(|(name, used)| format!("{:7}{name:36}{used}", target.arch)).collect();
    Ok(rows.join("\n"))
}
