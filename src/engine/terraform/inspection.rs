//! The commands around an apply that must change nothing: `validate`, `show`, and a stale plan.

use serde::Deserialize;
use serde_json::Value as Json;

use super::hcl::address;
use super::language::PLAN_FILE;
use super::session::Session;
use super::stream::Diagnostic;
use crate::engine::{Batch, outcome};
use crate::error::Result;
use crate::scenario::Value;
use crate::trace::Failure;

impl Session<'_> {
    /// An error is no failure of the step, since the apply may have the same. But it ends a step with
    /// a mistake: only if those are gone does `validate` say anything about the other members.
    pub(super) fn validate(&self, batch: &mut Batch<'_>) -> Result<Option<Failure>> {
        let output = self.call(["validate", "-json"])?;
        let report: Json = serde_json::from_str(&output.stdout).unwrap_or_default();
        let has_mistakes = batch.members.iter().all(|member| member.step().mistake.is_some());
        let mut stray = outcome::abnormal(&output, self.launcher.time_limit);
        for diagnostic in report["diagnostics"].as_array().into_iter().flatten() {
            let error = Diagnostic::deserialize(diagnostic).ok().and_then(|one| one.error());
            let (Some(error), text) = (error, diagnostic.to_string()) else { continue };
            if has_mistakes {
                stray = stray.or(batch.blame(error, &text));
                continue;
            }
            for member in batch.concerned_by(&text) {
                member.said.rejection.get_or_insert(error.clone());
            }
        }
        batch.members.iter_mut().for_each(|member| member.said.is_valid = output.succeeded());
        Ok(stray)
    }

    /// Applies the saved plan a second time, if the first has changed state and so made it stale.
    pub(super) fn apply_again(&self, batch: &mut Batch<'_>) -> Result<Option<Failure>> {
        if batch.members.iter().all(|member| member.said.events.is_empty()) {
            return Ok(None);
        }
        let output = self.call(["apply", "-no-color", PLAN_FILE])?;
        for member in batch.members.iter_mut().filter(|member| !member.said.events.is_empty()) {
            member.said.accepts_stale_plan = output.succeeded();
        }
        Ok(outcome::abnormal(&output, self.launcher.time_limit))
    }

    pub(super) fn show_state(&self, batch: &mut Batch<'_>) -> Result<Option<Failure>> {
        let [text, json] =
            [self.call(["show", "-no-color"])?, self.call(["show", "-json", "-no-color"])?];
        if let Some(failure) = self.plain_failure(&text).or_else(|| self.plain_failure(&json)) {
            return Ok(Some(failure));
        }
        batch.note_printed(&text.stdout);
        batch
            .members
            .iter_mut()
            .for_each(|member| member.said.shown_state = Some(Default::default()));
        let state: Json = serde_json::from_str(&json.stdout).unwrap_or_default();
        let mut modules = vec![&state["values"]["root_module"]];
        while let Some(module) = modules.pop() {
            modules.extend(module["child_modules"].as_array().into_iter().flatten());
            for resource in module["resources"].as_array().into_iter().flatten() {
                let written = resource["address"].as_str().unwrap_or_default();
                let is_current = resource["deposed_key"].is_null()
                    && text.stdout.contains(&format!("# {written}:"));
                let Some(parsed) =
                    address::parse(written).filter(|parsed| is_current && !parsed.is_data)
                else {
                    continue;
                };
                let Some(served) = self.catalogue.get(parsed.type_name) else { continue };
                let values = served.block.conform(&Value::from_plain(&resource["values"]));
                let shown = batch.members[served.member].said.shown_state.get_or_insert_default();
                shown.insert(parsed.ours(&served.tag), values);
            }
        }
        Ok(None)
    }
}
