//! Reading what people saved, and writing so that a crash never leaves half a file.

use std::fs;
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Context, Error, Result, suggest};

/// A thousand times the size of a generated scenario.
const MAX_MEBIBYTES: u64 = 16;
const SCRATCH: &str = "samestate-";
/// A socket's whole path must fit in about a hundred bytes.
const MAX_SOCKET_FOLDER: usize = 60;

/// What the name of a file or folder starts with until it is whole.
pub(crate) const DRAFT: &str = ".samestate-draft";

/// Reads UTF-8, or UTF-16 that has a byte-order mark.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    read_text_up_to(path, MAX_MEBIBYTES)
}

pub(crate) fn read_text_up_to(path: &Path, mebibytes: u64) -> Result<String> {
    let refuse = |why: String| Error::Input(format!("{}: {why}", path.display()));
    let mut bytes = Vec::new();
    fs::File::open(path)
        .and_then(|file| file.take((mebibytes << 20) + 1).read_to_end(&mut bytes))
        .map_err(|cause| refuse(format!("{cause}; check the path")))?;
    if bytes.len() as u64 > mebibytes << 20 {
        return Err(refuse(format!("larger than the limit of {mebibytes} MiB; split it")));
    }
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    if malformed || text.contains('\0') {
        return Err(refuse("not UTF-8 text; save it as UTF-8".into()));
    }
    Ok(text.into_owned())
}

/// Refuses a file whose `format` this release cannot read.
pub(crate) fn check_format(origin: &str, found: Option<u64>, newest: u32) -> Result<()> {
    match found {
        Some(format) if format > newest.into() => Err(Error::Input(format!(
            "{origin}: format {format} is newer than this samestate, which reads up to {newest}; \
             upgrade samestate"
        ))),
        None | Some(0) => Err(Error::Input(format!(
            "{origin}: `format` must be a version number at the top level; set it to {newest}"
        ))),
        Some(_) => Ok(()),
    }
}

/// Parses stored JSON. The version is read first, since a newer file may have any shape.
pub(crate) fn parse_json<T: DeserializeOwned>(origin: &str, text: &str, newest: u32) -> Result<T> {
    let refuse = |cause: serde_json::Error| {
        let place = format!(" at line {} column {}", cause.line(), cause.column());
        let problem = cause.to_string().replace(&place, "");
        let cure = if cause.is_data() { "" } else { "; correct the JSON there" };
        Error::Input(format!(
            "{origin}:{}:{}: {}{cure}",
            cause.line(),
            cause.column(),
            with_suggestion(&problem)
        ))
    };
    let loose: serde_json::Value = serde_json::from_str(text).map_err(refuse)?;
    check_format(origin, loose["format"].as_u64(), newest)?;
    serde_json::from_str(text).map_err(refuse)
}

/// Turns serde's "unknown field `x`, expected one of ..." into a suggestion.
pub(crate) fn with_suggestion(problem: &str) -> String {
    match problem.split_once(", expected ") {
        Some((complaint, choices)) if complaint.starts_with("unknown ") => {
            let wrong = complaint.split('`').nth(1).unwrap_or_default();
            let known = choices.split('`').skip(1).step_by(2);
            format!("{complaint}; {}", suggest(wrong, known))
        }
        _ => problem.to_owned(),
    }
}

/// Replaces `path` in one step, making its folder if need be.
pub(crate) fn write(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    replace(path, content.as_ref(), 0o644)
}

pub(crate) fn write_executable(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    replace(path, content.as_ref(), 0o755)
}

pub(crate) fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    write(path, serde_json::to_string_pretty(value).at(path)? + "\n")
}

fn replace(path: &Path, content: &[u8], mode: u32) -> Result<()> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
    let folder = folder.unwrap_or(Path::new("."));
    fs::create_dir_all(folder).at(folder)?;
    let mut draft = tempfile::Builder::new().prefix(DRAFT).tempfile_in(folder).at(folder)?;
    draft.write_all(content).at(path)?;
    draft.as_file().set_permissions(fs::Permissions::from_mode(mode)).at(path)?;
    draft.persist(path).at(path).map(drop)
}

/// Removes the drafts that a killed run left in `folder` and its folders. Nobody may be writing there.
pub(crate) fn sweep_drafts(folder: &Path) {
    let entries = walkdir::WalkDir::new(folder).min_depth(1).max_depth(2).into_iter().flatten();
    for draft in entries
        .filter(|entry| entry.file_name().to_string_lossy().starts_with(DRAFT))
        .collect::<Vec<_>>()
    {
        let _ = fs::remove_dir_all(draft.path()).or_else(|_| fs::remove_file(draft.path()));
    }
}

/// A private folder that is removed when dropped.
pub(crate) fn scratch() -> Result<tempfile::TempDir> {
    scratch_in(&std::env::temp_dir())
}

/// One whose path leaves room for a socket's name.
pub(crate) fn socket_scratch() -> Result<tempfile::TempDir> {
    let usual = std::path::absolute(std::env::temp_dir()).unwrap_or_default();
    scratch_in(if usual.as_os_str().len() <= MAX_SOCKET_FOLDER {
        &usual
    } else {
        Path::new("/tmp")
    })
}

fn scratch_in(folder: &Path) -> Result<tempfile::TempDir> {
    tempfile::Builder::new()
        .prefix(SCRATCH)
        .permissions(fs::Permissions::from_mode(0o700))
        .tempdir_in(folder)
        .while_trying_to("make a temporary folder (check TMPDIR)")
}

pub(crate) fn is_scratch(folder: &Path) -> bool {
    folder.file_name().is_some_and(|name| name.to_string_lossy().starts_with(SCRATCH))
}
