//! `samestate merge`.

use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::Exit;
use super::config::Config;
use crate::error::{Error, Result};
use crate::files;
use crate::finding::{Status, Store, folder};
use crate::report::{self, OutFolder, REPORT_FILE, Report};

pub(super) fn merge(
    config: &Config,
    shards: &[PathBuf],
    out: &Path,
    regressions: Option<&Path>,
) -> Result<Exit> {
    let out = &config.out(Some(out));
    // A shard whose CI job died has no report. That makes the result incomplete, but is not a usage
    // error.
    let (present, absent): (Vec<&PathBuf>, Vec<_>) =
        shards.iter().partition(|shard| shard.join(REPORT_FILE).exists());
    if present.is_empty() {
        return Err(Error::Input(format!(
            "there is no {REPORT_FILE} in {}; name the --out folders of the shards",
            absent.iter().map(|shard| shard.display()).join(" or ")
        )));
    }
    let parts: Vec<_> = present
        .iter()
        .map(|shard| Report::load(shard).map(|report| (shard.display().to_string(), report)))
        .try_collect()?;
    let mut whole = report::merge(&parts);
    whole.gaps.extend(absent.iter().map(|shard| format!("{} has no report", shard.display())));
    whole.complete = whole.gaps.is_empty();

    let open = match present.iter().any(|shard| files::resolve(shard) == files::resolve(out)) {
        true => OutFolder::open_to_add,
        false => OutFolder::open,
    };
    let out = open(out, &config.regressions(regressions))?;
    let mut store = regressions.map(|folder| config.store(Some(folder))).transpose()?;
    for entry in &whole.findings {
        let holders = present
            .iter()
            .zip(&parts)
            .filter(|(_, (_, part))| part.findings.iter().any(|own| own.id == entry.id));
        for source in holders.map(|(shard, _)| shard.join(&entry.dir)) {
            let contents = folder::read(&source)?;
            out.add_finding(&entry.id, &contents)?;
            if let Some(store) =
                store.as_mut().filter(|_| entry.status == Status::New && !entry.replayed)
            {
                let found = Some(Store::read(&source)?).filter(|found| found.id == entry.id);
                found.iter().try_for_each(|found| store.adopt(found, &contents))?;
            }
        }
    }
    for (store, replayed) in store.iter_mut().map(|store| (store, &whole.regressions)) {
        replayed.iter().try_for_each(|one| store.learn(one))?;
    }
    whole.save(&out)?;
    whole.announce(out.path(), true);
    Ok(match () {
        () if whole.fails() => Exit::Finding,
        () if !whole.complete || whole.scenarios == 0 => Exit::Inconclusive,
        () => Exit::NothingNew,
    })
}
