//! Assembles PTX with NVIDIA's `ptxas`, which shows registers and spills without a GPU.

use crate::finish;
use anyhow::{Context, Result, bail, ensure};
use std::{fs, path::Path, process::Command};

/// Gives each kernel's registers, or fails if one spills or uses local memory without leave.
pub fn assemble(ptx: &str, chip: &str, scratch: &Path) -> Result<String> {
    fs::create_dir_all(scratch)?;
    let source = scratch.join(format!("{chip}.ptx"));
    fs::write(&source, ptx)?;
    let output = Command::new("ptxas")
        .args(["--verbose", "--warn-on-spills", "--warning-as-error"])
        .args(["--gpu-name", chip, "--output-file"])
        .args([source.with_extension("cubin"), source])
        .output()
        .context("cannot run ptxas\nhelp: put it on the PATH; `pip install 'nvidia-cuda-nvcc==13.0.*'` brings one")?;
    let log = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "ptxas refuses the PTX for {chip}:\n{log}");
    // Only a note, and not a warning, says that a kernel's `wgmma` instructions cannot overlap.
    if let Some(note) = log.lines().find(|line| line.contains("Performance Loss")) {
        bail!("{note}");
    }

    let (allowed, mut rows) = (finish::allowed_local_memory(ptx), Vec::new());
    for report in log.split("Function properties for ").skip(1) {
        let name = report.lines().next().unwrap_or_default();
        let has_no_stack = report.contains(" 0 bytes stack frame");
        ensure!(has_no_stack || allowed.contains(&name), "{name} uses local memory on {chip}");
        let used = report.split_once("Used ").and_then(|(_, usage)| usage.split([',', '\n']).next());
        rows.push(format!("{chip:7}{name:43} {}", used.unwrap_or_default()));
    }
    Ok(rows.join("\n"))
}
