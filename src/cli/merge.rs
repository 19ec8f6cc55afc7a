//! `samestate merge`.

use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::config::Config;
use super::{Exit, run};
use crate::error::{Error, Result};
use crate::files;
use crate::finding::{RECORD_FILE, Regression};
use crate::finding::{Status, Store, folder};
use crate::report::console;
use crate::report::{self, OutFolder, REPORT_FILE, Report};

pub(super) fn merge(
    config: &Config,
    shards: &[PathBuf],
    out: &Path,
    regressions: Option<&Path>,
    corpus: Option<&Path>,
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
    let holders = |id: &str| {
        present
            .iter()
            .zip(&parts)
            .filter(|(_, (_, part))| part.findings.iter().any(|own| own.ids().contains(&id)))
            .map(|(shard, _)| shard.join(report::folder_of(id)))
            .collect_vec()
    };
    group_by_cause(&mut whole, |id| {
        holders(id).first().and_then(|folder| Store::read(folder).ok())
    });
    for (entry, id) in
        whole.findings.iter().flat_map(|entry| entry.ids().map(move |id| (entry, id)))
    {
        for source in holders(id) {
            let mut contents = folder::read(&source)?;
            let is_news = entry.status == Status::New && !entry.replayed;
            let mut found =
                is_news.then(|| Store::read(&source)).transpose()?.filter(|found| found.id == id);
            if let Some(variant) = found.as_mut().filter(|_| id != entry.id) {
                variant.same_as = Some(entry.id.clone());
                contents.insert(RECORD_FILE, variant.to_json().into());
            }
            out.add_finding(id, &contents)?;
            store
                .iter_mut()
                .zip(found)
                .try_for_each(|(store, found)| store.adopt(&found, &contents))?;
        }
    }
    for (shard, one) in present
        .iter()
        .zip(&parts)
        .flat_map(|(shard, (_, part))| part.violations.iter().map(move |one| (shard, one)))
    {
        out.add_file(one.file.as_ref(), files::read_text(&shard.join(&one.file))?.as_bytes())?;
    }
    for file in whole.changes().map(|change| change.file()) {
        let has_it =
            |(_, (_, part)): &(_, &(_, Report))| part.changes().any(|own| own.file() == file);
        if let Some((shard, _)) = present.iter().zip(&parts).find(has_it) {
            out.add_file(file.as_ref(), files::read_text(&shard.join(&file))?.as_bytes())?;
        }
    }
    for (store, replayed) in store.iter_mut().map(|store| (store, &whole.regressions)) {
        replayed.iter().try_for_each(|one| store.learn(one))?;
    }
    whole.save(&out)?;
    if let Some(folder) = corpus.map(files::expand_home) {
        run::stored_corpus(present.iter().copied().chain([&folder]))?.save(&folder)?;
    }
    whole.announce(out.path(), true, false);
    whole.doubts().iter().for_each(|doubt| console::warn(&format!("Incomplete: {doubt}.")));
    Ok(match () {
        () if whole.fails() => Exit::Finding,
        () if !whole.doubts().is_empty() || whole.scenarios == 0 => Exit::Inconclusive,
        () => Exit::NothingNew,
    })
}

/// Shards do not talk to each other, so each may have filed another form of one new bug.
fn group_by_cause(whole: &mut Report, record_of: impl Fn(&str) -> Option<Regression>) {
    let new = whole
        .findings
        .iter()
        .filter(|entry| entry.status == Status::New && !entry.replayed && !entry.returned);
    let new =
        new.filter_map(|entry| Some((record_of(&entry.id)?, entry.grid.clone()))).collect_vec();
    let mut heads: Vec<&(Regression, _)> = Vec::new();
    for candidate @ (record, grid) in &new {
        let is_same = |(head, its_grid): &&&(Regression, _)| {
            let mut pairs = record.fingerprints.iter().cartesian_product(&head.fingerprints);
            grid == its_grid && pairs.any(|(own, other)| own.may_be_variant_of(other))
        };
        match heads.iter().find(is_same) {
            Some((head, _)) => whole.group(&record.id, &head.id),
            None => heads.push(candidate),
        }
    }
}
