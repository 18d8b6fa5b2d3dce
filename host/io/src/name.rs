//! Interprets an input's name: a file, a folder or a pattern, and perhaps a suffix after a colon.

use super::header::Refusal;
use crate::matrix::FileIdentity;
use crate::{Error, Result};
use glob::{Pattern, PatternError};
use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

/// The first of the private-use characters that stand for bytes that are not UTF-8 while a name is matched.
const FIRST_STAND_IN: u32 = 0x10_ff00;

pub enum Named<'a> {
    File(&'a Path),
    Shards(Listing),
}

/// A folder or a pattern, whose files can be listed again at any time.
pub struct Listing {
    /// The folder from which relative paths start, even if the process moves to another folder.
    pub working_folder: PathBuf,
    components: Vec<Component>,
}

/// The part of a pattern between two slashes.
enum Component {
    Literal(OsString),
    Wildcard(Pattern),
    /// `**`, which stands for any number of nested folders.
    AnyFolders,
    /// Every entry of a folder, even a hidden one.
    Everything,
}

/// Returns the file or the files that `name` stands for, and the suffix after the colon.
///
/// Both a path and a tensor's name may contain colons and stars. So the longest path that exists wins. Only if no path
/// exists does the longest pattern that matches any file win.
pub fn resolve(name: &Path) -> Result<(Named<'_>, Option<&str>)> {
    let listing = |components| Listing { working_folder: std::env::current_dir().unwrap_or_default(), components };
    if let Some((path, suffix)) = splits(name).find(|(path, _)| path.exists()) {
        let folder = || listing(vec![Component::Literal(path.into()), Component::Everything]);
        return Ok((if path.is_dir() { Named::Shards(folder()) } else { Named::File(path) }, suffix));
    }
    let mut outcome = Ok((Named::File(name), None));
    for (pattern, suffix) in splits(name).filter(|(path, _)| has_wildcards(path.as_os_str())) {
        outcome = Err(match pattern.iter().map(Component::parse).collect::<std::result::Result<_, _>>().map(listing) {
            Ok(listing) if !listing.paths()?.is_empty() => return Ok((Named::Shards(listing), suffix)),
            Ok(_) => Error::io("read", name, io::Error::new(io::ErrorKind::NotFound, "no file matches")),
            Err(malformed) => {
                let cause = format!("no file has that name, and it is not a valid pattern: {}", malformed.msg);
                Refusal::new(cause, "a pattern may have *, ?, [0-9] and **/").of_path(name)
            }
        });
    }
    outcome
}

/// Whether the input `name` would take `path` for one of its shards, if there were a file at `path`.
pub fn would_stack(name: &Path, path: &Path) -> bool {
    let (Ok((Named::Shards(listing), _)), Some(file_name)) = (resolve(name), path.file_name()) else { return false };
    let real_path = |folder: &Path| listing.working_folder.join(folder).canonicalize().ok();
    let own_folder = path.parent().and_then(real_path);
    let folders = listing.expand(&listing.components[..listing.components.len() - 1]).unwrap_or_default();
    !is_hidden(file_name)
        && listing.matches_file_name(file_name)
        && folders.iter().any(|folder| real_path(folder) == own_folder)
}

/// Each way to split a name into a path and a suffix, with the longest path first.
fn splits(name: &Path) -> impl Iterator<Item = (&Path, Option<&str>)> {
    let bytes = name.as_os_str().as_bytes();
    let split = |colon: usize| {
        Some((Path::new(OsStr::from_bytes(&bytes[..colon])), Some(str::from_utf8(&bytes[colon + 1..]).ok()?)))
    };
    [(name, None)].into_iter().chain((0..bytes.len()).rev().filter(|&at| bytes[at] == b':').filter_map(split))
}

fn has_wildcards(text: &OsStr) -> bool {
    text.as_bytes().iter().any(|byte| b"*?[".contains(byte))
}

fn is_hidden(name: &OsStr) -> bool {
    name.as_bytes().starts_with(b".")
}

/// A name as text. Each byte that is not UTF-8 becomes a character of its own, so that different names stay different.
pub fn as_text(name: &OsStr) -> String {
    let stand_in = |&byte: &u8| char::from_u32(FIRST_STAND_IN + u32::from(byte));
    let chunks = name.as_bytes().utf8_chunks();
    chunks.flat_map(|chunk| chunk.valid().chars().chain(chunk.invalid().iter().filter_map(stand_in))).collect()
}

impl Component {
    fn parse(text: &OsStr) -> std::result::Result<Self, PatternError> {
        Ok(match text {
            _ if text == "**" => Self::AnyFolders,
            _ if has_wildcards(text) => Self::Wildcard(Pattern::new(&as_text(text))?),
            _ => Self::Literal(text.into()),
        })
    }

    /// As in a shell, only a pattern that starts with a dot matches a hidden name.
    fn matches(&self, name: &OsStr) -> bool {
        match self {
            Self::Literal(literal) => literal == name,
            Self::Wildcard(pattern) => {
                (!is_hidden(name) || pattern.as_str().starts_with('.')) && pattern.matches(&as_text(name))
            }
            Self::AnyFolders => !is_hidden(name),
            Self::Everything => true,
        }
    }
}

impl Listing {
    /// The paths that match now, in no particular order.
    pub fn paths(&self) -> Result<Vec<PathBuf>> {
        self.expand(&self.components)
    }

    /// Whether a file of this name would be listed, if it lay beside a file that is listed.
    pub fn matches_file_name(&self, name: &OsStr) -> bool {
        self.components.last().is_some_and(|component| component.matches(name))
    }

    /// The paths that match these components. The `glob` crate's own search would skip names that are not UTF-8.
    fn expand(&self, components: &[Component]) -> Result<Vec<PathBuf>> {
        let mut paths = vec![PathBuf::new()];
        for component in components {
            let mut matches = Vec::new();
            for path in paths {
                match component {
                    Component::Literal(name) => matches.extend(
                        Some(path.join(name)).filter(|path| self.working_folder.join(path).symlink_metadata().is_ok()),
                    ),
                    Component::AnyFolders => matches.extend(self.nested_folders(path)?),
                    _ => matches.extend(self.entries(&path, component)?),
                }
            }
            paths = matches;
        }
        Ok(paths)
    }

    /// The entries of `folder` that match. Anything that is not a folder has no entries.
    fn entries(&self, folder: &Path, component: &Component) -> Result<Vec<PathBuf>> {
        let absolute = self.working_folder.join(folder);
        if !absolute.is_dir() {
            return Ok(Vec::new());
        }
        let names = fs::read_dir(absolute).and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect());
        let mut names: Vec<OsString> = names.map_err(|cause| Error::io("read", folder, cause))?;
        names.retain(|name| component.matches(name));
        names.sort();
        Ok(names.iter().map(|name| folder.join(name)).collect())
    }

    /// `top` and all the folders below it. Each folder appears once, even if symbolic links lead to it again.
    fn nested_folders(&self, top: PathBuf) -> Result<Vec<PathBuf>> {
        let (mut folders, mut seen) = (Vec::new(), HashSet::new());
        let mut waiting = std::collections::VecDeque::from([top]);
        while let Some(path) = waiting.pop_front() {
            let metadata = self.working_folder.join(&path).metadata();
            if metadata.is_ok_and(|metadata| metadata.is_dir() && seen.insert(FileIdentity::from(&metadata))) {
                waiting.extend(self.entries(&path, &Component::AnyFolders)?);
                folders.push(path);
            }
        }
        Ok(folders)
    }
}
