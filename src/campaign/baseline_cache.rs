//! Keeps what a baseline did in each pack, so that the next run with the same seed need not run it
//! again. An entry only says where to look: each change that is reported has been run afresh.

use std::fs::{self, File};
use std::io::{BufReader, Write};
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::engine::Tuning;
use crate::error::{Context, Result};
use crate::files;
use crate::oracle::Behaviour;
use crate::scenario::Scenario;
use crate::target::Subject;

const FORMAT: u32 = 1;
const MAX_BYTES: u64 = 128 << 20;

#[derive(Serialize, Deserialize)]
struct Entry {
    format: u32,
    behaviours: Vec<Behaviour>,
}

pub(crate) struct BaselineCache {
    folder: PathBuf,
    /// For each subject whose baseline is a binary, a hash of all but the pack that decides a run.
    keys: Vec<Option<Sha256>>,
}

impl BaselineCache {
    pub(crate) fn open(folder: PathBuf, subjects: &[Subject]) -> Result<Self> {
        let samestate = std::env::current_exe().while_trying_to("find samestate's binary")?;
        let ours = Sha256::new_with_prefix(fs::read(&samestate).at(&samestate)?);
        let key = |(baseline, binary): (&Subject, &PathBuf)| {
            let named = ours.clone().chain_update(baseline.identity().to_string());
            Ok(named.chain_update(fs::read(binary).at(binary)?))
        };
        let keys = subjects.iter().map(|subject| {
            let baseline = subject.baseline.as_deref();
            baseline.zip(baseline.and_then(|one| one.binary.as_ref())).map(key).transpose()
        });
        prune(&folder, MAX_BYTES);
        Ok(Self { keys: keys.collect::<Result<_>>()?, folder })
    }

    pub(super) fn path(
        &self,
        subject: usize,
        pack: &[&Scenario],
        tuning: Tuning,
    ) -> Option<PathBuf> {
        let hash = self.keys[subject].clone()?.chain_update([tuning as u8]);
        let digest = hash.chain_update(serde_json::to_vec(pack).ok()?).finalize();
        Some(self.folder.join(format!("{:02x}.json.gz", digest[..16].iter().format(""))))
    }
}

/// A damaged entry counts as none, and is then written again.
pub(super) fn read(path: &Path) -> Option<Vec<Behaviour>> {
    let reader = BufReader::new(GzDecoder::new(File::open(path).ok()?));
    let entry: Entry = serde_json::from_reader(reader).ok()?;
    (entry.format == FORMAT).then_some(entry.behaviours)
}

pub(super) fn write(path: &Path, behaviours: &[Behaviour]) -> Result<()> {
    let entry = Entry { format: FORMAT, behaviours: behaviours.to_vec() };
    let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
    packed.write_all(&serde_json::to_vec(&entry).at(path)?).at(path)?;
    files::write(path, packed.finish().at(path)?)
}

/// Deletes the oldest entries, until the rest fit.
fn prune(folder: &Path, max_bytes: u64) {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten().filter_map(|entry| {
        let about = entry.metadata().ok()?;
        Some((about.modified().ok()?, about.len(), entry.path()))
    });
    let mut total = 0;
    for (_, bytes, path) in entries.sorted().rev() {
        total += bytes;
        if total > max_bytes {
            let _ = fs::remove_file(path);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, UNIX_EPOCH};

    use super::*;

    #[test]
    fn the_oldest_entries_go_first() {
        let folder = tempfile::tempdir().unwrap();
        let path = |day: u64| folder.path().join(day.to_string());
        for day in [2, 1, 3] {
            fs::write(path(day), "1234").unwrap();
            let time = UNIX_EPOCH + Duration::from_secs(day * 86_400);
            File::open(path(day)).unwrap().set_modified(time).unwrap();
        }
        prune(folder.path(), 10);
        assert_eq!([1, 2, 3].map(|day| path(day).exists()), [false, true, true]);
    }
}
