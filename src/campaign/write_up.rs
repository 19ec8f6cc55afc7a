//! Makes the files of a finding's folder, with the engine calls that they take.

use std::path::Path;

use super::executor::Trial;
use super::investigate::Investigator;
use super::{Campaign, provide};
use crate::error::Result;
use crate::finding::folder::Contents;
use crate::finding::{self, Finding, Occasion, Ran};
use crate::oracle;
use crate::scenario::{Role, Scenario};

impl<'a> Campaign<'a> {
    /// With no engine call.
    pub(super) fn files_in_brief(&self, id: &str, finding: &Finding) -> Result<Contents> {
        let record = &self.store().record(id)?.clone();
        finding::write_up(finding, &Occasion { record, baseline: None, run: None, plainer: None })
    }

    pub(super) fn files_in_full(
        &self,
        investigator: &mut Investigator<'_, 'a>,
        id: &str,
        finding: &Finding,
    ) -> Result<Contents> {
        let subject = &self.subjects[investigator.pair.subject];
        let run = |scenario: &Scenario, step, folder: &Path, args: &[String]| {
            let provided = provide::provide(subject, scenario, step, folder, args)?;
            Ok(Ran { printed: provided.transcript(), succeeded: provided.succeeded })
        };
        let plainer = with_pulumis_defaults(investigator, finding)?;
        let occasion = Occasion {
            record: &self.store().record(id)?.clone(),
            baseline: subject.baseline.as_ref().map(|baseline| baseline.identity()),
            run: Some(&run),
            plainer: plainer.as_ref(),
        };
        finding::write_up(finding, &occasion)
    }
}

/// A scenario deletes before it replaces, as Terraform does. In a Pulumi program that takes an
/// option, which would read as a part of the trigger. So this tries the finding without it.
fn with_pulumis_defaults(
    investigator: &mut Investigator<'_, '_>,
    finding: &Finding,
) -> Result<Option<Finding>> {
    let without_option = |roles: &[Role]| {
        let mut scenario = finding.scenario.clone();
        let resources = scenario.resources_mut().filter(|own| roles.contains(&own.role));
        resources.for_each(|own| own.create_before_destroy = true);
        scenario.check().is_ok().then_some(scenario)
    };
    let is_worth_it = finding.subject.is_pulumi()
        && finding.recipe.provider.is_none()
        && !finding.violation.takes_time_limit();
    let scenario = without_option(&[Role::Managed, Role::Provider])
        .or_else(|| without_option(&[Role::Managed]));
    let Some(scenario) = scenario.filter(|own| is_worth_it && *own != finding.scenario) else {
        return Ok(None);
    };
    let trial = Trial { scenario: &scenario, oracles: oracle::all() };
    let judged = investigator.executor.judge_alone(investigator.pair, trial)?;
    let Some(violation) = judged.find(&finding.violation).cloned() else { return Ok(None) };
    let plainer = investigator.finding(scenario, judged, violation);
    Ok(Some(Finding { reproduces: finding.reproduces, ..plainer }))
}
