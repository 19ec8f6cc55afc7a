//! Where the settings that only Terraform and OpenTofu have are valid.

use super::{Checked, Scope, ensure};
use crate::scenario::{
    Command, Configuration, ImportForm, Mistake, Place, Repeat, Resource, Scenario, Step, address,
};

const MAX_EXPRESSIONS: usize = 1000;

impl Scope<'_> {
    pub(crate) fn check_provider(&self, own: &Resource) -> Checked {
        let is_at_root = address::parent(&own.name).is_empty();
        let fits = match own.provider {
            Some(Configuration::PerKey) => {
                is_at_root && matches!(own.repeat, Some(Repeat::ForEach(_)))
            }
            Some(Configuration::Fork) => is_at_root && !own.is_module(),
            _ => true,
        };
        ensure(fits, || {
            "`per_key` is for a root block with `for_each`, and `fork` for a root resource; name another `provider`".into()
        })?;
        ensure(own.provider_token.is_null() || (is_at_root && own.provider.is_none()), || {
            "`provider_token` is for a root resource that names no `provider`; remove it".into()
        })
    }
}

impl Scenario {
    pub(crate) fn check_import_form(&self, index: usize, own: &Resource) -> Checked {
        let step = &self.steps[index];
        let has_identity = self.schemas.get(&own.kind).is_some_and(|schema| {
            schema.identity
                || schema.origin.as_ref().is_some_and(|origin| !origin.identity.is_empty())
        });
        ensure(has_identity || !own.imports_as(ImportForm::Identity), || {
            "its type has no identity to import it by; give the schema `identity`".into()
        })?;
        let is_generable = || {
            let Resource { name, kind, values, import, import_form, .. } = own.clone();
            let bare = Resource { values, import, import_form, ..Resource::new(&name, &kind) };
            let is_new = self.steps[..index].iter().all(|other| other.resource(&name).is_none());
            let is_needed = step
                .resources
                .iter()
                .any(|other| other.dependencies().contains(&*name))
                || step.values().flat_map(|value| value.references()).any(|to| to.resource == name);
            let is_plain =
                step.command == Command::Plan && step.is_whole() && step.replace.is_empty();
            bare == *own
                && !own.values.any(&mut |part| part.is_derived())
                && !name.contains('.')
                && step.moved.iter().all(|one| address::declared(&one.to) != name)
                && (is_new && is_plain && !is_needed)
        };
        ensure(!own.imports_as(ImportForm::Generated) || is_generable(), || {
            "config is generated in a plain `plan`, for a new root resource that has only literal values and that nothing needs; use another `import_form`".into()
        })
    }

    pub(super) fn check_step_settings(&self, step: &Step) -> Checked {
        step.mistake.iter().try_for_each(|mistake| check_mistake(step, mistake))?;
        ensure(step.expressions.is_empty() || self.can_evaluate(step), || {
            "`expressions` go with a `saved-plan` of everything, without faults, a mistake or `json_syntax`; move them to one".into()
        })?;
        ensure(step.expressions.len() <= MAX_EXPRESSIONS, || {
            format!("it has over {MAX_EXPRESSIONS} expressions; split the scenario")
        })?;
        ensure(!step.inspects || step.can_inspect(), || {
            "`inspects` goes with an apply of everything or a mistake, without `expressions`; remove it".into()
        })?;
        ensure(step.encryption.is_some() == self.steps[0].encryption.is_some(), || {
            "only some steps have `encryption`; give it to all or to none".into()
        })
    }

    pub(crate) fn can_evaluate(&self, step: &Step) -> bool {
        let is_calm = step.faults.is_empty() && !step.interrupted && step.mistake.is_none();
        step.command == Command::SavedPlan && step.is_whole() && is_calm && !self.json_syntax
    }
}

impl Step {
    pub(crate) fn can_inspect(&self) -> bool {
        let is_judged = self.command.applies() || self.mistake.is_some();
        is_judged && self.is_whole() && self.expressions.is_empty()
    }

    pub(crate) fn admits_mistake(&self, mistake: &Mistake) -> bool {
        check_mistake(self, mistake).is_ok()
    }
}

fn check_mistake(step: &Step, mistake: &Mistake) -> Checked {
    let Mistake { block, place, flaw, bare } = mistake;
    let host = step.resource(block).filter(|own| place.is_in(own.role, block));
    ensure(host.is_some() && !step.generates_config(), || {
        format!(
            "mistake: the config has no `{block}` with a place `{place}`; name a block that has"
        )
    })?;
    ensure(flaw.is_some() == place.takes_flaw(), || {
        let (verb, cure) =
            if place.takes_flaw() { ("needs a", "add") } else { ("has no", "remove") };
        format!("mistake: `{place}` {verb} `flaw`; {cure} it")
    })?;
    ensure(!bare || flaw.is_some_and(|flaw| flaw.is_convertible()), || {
        "mistake: this flaw is always bare; remove `bare`".into()
    })?;
    ensure(step.command.plans_config() && step.is_whole() && !step.interrupted, || {
        "mistake: it goes with a plan or an apply of everything; remove the options".into()
    })?;
    ensure(*place != Place::ChangedVariable || step.command == Command::SavedPlan, || {
        format!(
            "mistake: `{place}` is made between a plan and its apply; make the command `saved-plan`"
        )
    })?;
    let may_connect = *place == Place::ProvisionerSource && !mistake.must_be_refused(step);
    ensure(step.command == Command::Plan || !may_connect, || {
        format!("mistake: an apply of {mistake} would need a host; make the command `plan`")
    })
}
