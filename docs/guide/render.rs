//! `cargo guide` rewrites the guide's answers, tables and plots from the JSON in `measured`. With `check`, it only
//! fails if they are out of date.
//!
//! A page asks for a finding by putting its id in a comment, and ends the place with `<!-- end -->`.

use regex::{Captures, Regex};
use std::{collections::BTreeMap, error::Error, fs, path::Path};
use tiled::internals::{Finding, Findings};

const PAGES: [&str; 2] = ["machine.md", "patterns.md"];
const MEASUREMENTS: [&str; 3] = ["probe.json", "lab.json", "peers.json"];

fn main() -> Result<(), Box<dyn Error>> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/guide");
    let mut findings = BTreeMap::new();
    for name in MEASUREMENTS {
        let report: Findings = serde_json::from_slice(&fs::read(folder.join("measured").join(name))?)?;
        findings.extend(report.findings.into_iter().map(|finding| (finding.id.clone(), finding)));
    }

    let (place, mut files) = (Regex::new(r"(?s)<!-- (\w+\.\w+) -->.*?<!-- end -->")?, BTreeMap::new());
    for name in PAGES {
        let old = fs::read_to_string(folder.join(name))?;
        let new = place.replace_all(&old, |found: &Captures| {
            let finding = findings.get(&found[1]).unwrap_or_else(|| panic!("nothing has measured {}", &found[1]));
            format!("<!-- {} -->\n{}\n<!-- end -->", finding.id, markdown(finding, &mut files))
        });
        files.insert(name.into(), new.into_owned());
    }

    fs::create_dir_all(folder.join("plots"))?;
    let only_checks = std::env::args().any(|argument| argument == "check");
    for (name, text) in files {
        if !only_checks {
            fs::write(folder.join(name), text)?;
        } else if fs::read_to_string(folder.join(&name))? != text {
            return Err(format!("{name} is out of date: run `cargo guide`").into());
        }
    }
    Ok(())
}

/// Adds the finding's plots to `files`. A table that has a plot is folded away, and so are the emulator's counts.
fn markdown(finding: &Finding, files: &mut BTreeMap<String, String>) -> String {
    let folded = |summary: &str, text: String| format!("<details><summary>{summary}</summary>\n\n{text}\n\n</details>");
    if finding.id.ends_with(".counts") {
        return folded(&finding.answer, finding.tables[0].to_string());
    }
    let mut parts = vec![textwrap::fill(&format!("**{}** {}", finding.question, finding.sentence()), 120)];
    for (number, table) in finding.tables.iter().enumerate() {
        let Some(plot) = table.svg() else {
            parts.push(table.to_string());
            continue;
        };
        let name = format!("plots/{}-{}.svg", finding.id.replace('.', "-"), number + 1);
        parts.extend([format!("![A plot of the table below]({name})"), folded("The numbers", table.to_string())]);
        files.insert(name, plot);
    }
    parts.join("\n\n")
}
