//! Fewer resources, fewer settings, and fewer differences between steps.

use std::collections::BTreeSet;

use super::{Edits, Grain};
use crate::scenario::{Attribute, CROWD, Path, Resource, Scenario, Segment, Step, Type};

pub(super) fn names(scenario: &Scenario) -> BTreeSet<String> {
    scenario.resources().map(|resource| resource.name.clone()).collect()
}

/// Copies one setting from the second resource to the first.
type Setting = fn(&mut Resource, &Resource);

pub(super) const SETTINGS: [(&str, Setting); 31] = [
    ("order", |to, from| to.create_before_destroy = from.create_before_destroy),
    ("depends_on", |to, from| to.depends_on.clone_from(&from.depends_on)),
    ("ignore_changes", |to, from| to.ignore_changes.clone_from(&from.ignore_changes)),
    ("replace_on_changes", |to, from| to.replace_on_changes.clone_from(&from.replace_on_changes)),
    ("secrets", |to, from| to.secrets.clone_from(&from.secrets)),
    ("protect", |to, from| to.protect = from.protect),
    ("retain_on_delete", |to, from| to.retain_on_delete = from.retain_on_delete),
    ("deleted_with", |to, from| to.deleted_with.clone_from(&from.deleted_with)),
    ("spelling", |to, from| to.spelling = from.spelling),
    ("triggers", |to, from| to.replace_triggered_by.clone_from(&from.replace_triggered_by)),
    ("prevent_destroy", |to, from| to.prevent_destroy = from.prevent_destroy),
    ("precondition", |to, from| to.precondition.clone_from(&from.precondition)),
    ("postcondition", |to, from| to.postcondition = from.postcondition),
    ("create provisioner", |to, from| to.create_provisioner = from.create_provisioner),
    ("destroy provisioner", |to, from| to.destroy_provisioner = from.destroy_provisioner),
    ("write_only", |to, from| to.write_only.clone_from(&from.write_only)),
    ("provider", |to, from| to.provider = from.provider),
    ("provider_token", |to, from| to.provider_token.clone_from(&from.provider_token)),
    ("actions", |to, from| to.actions.clone_from(&from.actions)),
    ("import_form", |to, from| to.import_form = from.import_form),
    ("import", |to, from| to.import &= from.import),
    ("parent", |to, from| to.parent.clone_from(&from.parent)),
    ("served_by", |to, from| to.served_by.clone_from(&from.served_by)),
    ("region", |to, from| to.region.clone_from(&from.region)),
    ("provider_version", |to, from| to.provider_version = from.provider_version),
    ("other_package", |to, from| to.other_package = from.other_package),
    ("overrides_parent", |to, from| to.overrides_parent = from.overrides_parent),
    ("hooks", |to, from| to.hooks = from.hooks),
    ("transformed", |to, from| to.transformed = from.transformed),
    ("output_values", |to, from| to.output_values = from.output_values),
    ("timeouts", |to, from| to.timeouts = from.timeouts),
];

impl Edits {
    /// An edit of one resource, in one step or in all.
    pub(super) fn of_resource(
        &mut self,
        grain: Grain,
        (name, index): (&str, Option<usize>),
        what: &str,
        change: impl Fn(&mut Resource) + 'static,
    ) {
        let name = name.to_owned();
        self.of_steps(grain, index, &format!("{what} of {name}"), move |step| {
            step.resource_mut(&name).into_iter().for_each(&change)
        });
    }
}

/// Past this many, removing blocks one at a time takes too long.
const MANY_BLOCKS: usize = 12;

pub(super) fn propose(scenario: &Scenario, edits: &mut Edits) {
    let all: Vec<String> = names(scenario).into_iter().collect();
    // Remove halves first, then quarters and so on: a scenario merged from a whole pack is large.
    let sizes = std::iter::successors(Some(all.len() / 2), |size| Some(size / 2))
        .take_while(|size| *size > 1);
    for group in sizes.chain([1]).flat_map(|size| all.chunks(size)) {
        for passes_down in [false, true] {
            let group = group.to_vec();
            let is_likely = group.len() == 1 || all.len() > MANY_BLOCKS;
            let grain = if is_likely && !passes_down { Grain::Sweeping } else { Grain::Coarse };
            edits.add(grain, format!("no {group:?} {passes_down}"), move |scenario| {
                for step in &mut scenario.steps {
                    group.iter().for_each(|name| remove(step, name, passes_down));
                }
            });
        }
    }
    for name in &all {
        for (what, copy) in SETTINGS {
            edits.of_resource(Grain::Coarse, (name, None), what, move |r| {
                copy(r, &Resource::default())
            });
        }
        edits.of_resource(Grain::Coarse, (name, None), "first type name", |r| r.other_type = false);
        if let Some(kind) = scenario.schemas.keys().next_back().cloned() {
            edits.of_resource(Grain::Medium, (name, None), "one type", move |r| {
                r.kind.clone_from(&kind)
            });
        }
        edits.of_resource(Grain::Medium, (name, None), "wait instead", |r| {
            r.depends_on = r.dependencies().into_iter().map(str::to_owned).collect();
            r.depends_on.extend(r.deleted_with.take());
            (r.parent, r.served_by) = (None, None);
            (r.precondition, r.write_only, r.provider_token, r.replace_triggered_by) =
                Default::default();
        });
        let name = name.clone();
        edits.add(Grain::Medium, format!("a plain argument of {name}"), move |scenario| {
            make_arguments_plain(scenario, &name)
        });
    }
    for (index, step) in scenario.steps.iter().enumerate() {
        edits.add(
            Grain::Medium,
            format!("replace all on request in step {index}"),
            move |scenario| {
                scenario.all_schemas_mut().for_each(|(_, schema)| calm(&mut schema.attributes));
                if let Some(step) = scenario.steps.get_mut(index) {
                    step.replace = step
                        .resources
                        .iter()
                        .flat_map(|resource| step.instances(&resource.name))
                        .take(CROWD)
                        .collect();
                }
            },
        );
        step.resources.iter().for_each(|resource| in_one_step(scenario, index, resource, edits));
    }
}

/// Moves a block's write-only value, or its provider's argument, to an ordinary attribute.
fn make_arguments_plain(scenario: &mut Scenario, name: &str) {
    const ATTRIBUTE: &str = "argument";
    let mut kinds = BTreeSet::new();
    for one in scenario.resources_mut().filter(|one| one.name == name) {
        if let Some(text) =
            [&mut one.write_only, &mut one.provider_token].into_iter().find(|text| !text.is_null())
        {
            one.values.insert(ATTRIBUTE, std::mem::take(text));
            kinds.insert(one.kind.clone());
        }
    }
    for (_, schema) in scenario.all_schemas_mut().filter(|(kind, _)| kinds.contains(*kind)) {
        schema.attributes.insert(ATTRIBUTE.to_owned(), Attribute::of(Type::String));
    }
}

/// Removes a block. With `passes_down`, its dependents inherit its dependencies, and its
/// dependencies inherit its `create_before_destroy`.
pub(super) fn remove(step: &mut Step, label: &str, passes_down: bool) {
    let Some(position) = step.resources.iter().position(|resource| resource.name == label) else {
        return;
    };
    let removed = step.resources.remove(position);
    for other in step.resources.iter_mut().filter(|_| passes_down) {
        let is_needed = removed.dependencies().contains(other.name.as_str());
        other.create_before_destroy |= is_needed && removed.create_before_destroy;
        if other.dependencies().contains(removed.name.as_str()) {
            other.depends_on.extend(removed.dependencies().into_iter().map(str::to_owned));
        }
    }
}

fn in_one_step(scenario: &Scenario, index: usize, resource: &Resource, edits: &mut Edits) {
    let (name, here) = (resource.name.as_str(), (resource.name.as_str(), Some(index)));
    let label = name.to_owned();
    edits.add(Grain::Fine, format!("no {name} in step {index}"), move |scenario| {
        scenario.steps.get_mut(index).into_iter().for_each(|step| remove(step, &label, false));
    });
    for (what, copy) in SETTINGS {
        let model = resource.clone();
        edits.of_resource(Grain::Medium, (name, None), &format!("{what} {index}"), move |r| {
            copy(r, &model)
        });
        edits.of_resource(Grain::Fine, here, what, move |r| copy(r, &Resource::default()));
    }
    for neighbour in
        [index.wrapping_sub(1), index + 1].into_iter().filter(|at| *at < scenario.steps.len())
    {
        let model = resource.clone();
        edits.add(Grain::Fine, format!("{name} of step {index} in {neighbour}"), move |scenario| {
            let absent = |step: &&mut Step| step.resource(&model.name).is_none();
            scenario
                .steps
                .get_mut(neighbour)
                .filter(absent)
                .into_iter()
                .for_each(|step| step.resources.push(model.clone()));
        });
    }
    let replaced = resource.clone();
    edits.add(
        Grain::Medium,
        format!("replace {name} on request in step {index}"),
        move |scenario| {
            let schemas = scenario.all_schemas_mut().filter(|(kind, _)| **kind == replaced.kind);
            schemas.for_each(|(_, schema)| calm(&mut schema.attributes));
            scenario.resources_mut().for_each(|one| {
                (one.replace_on_changes, one.replace_triggered_by) = Default::default()
            });
            scenario.steps.get_mut(index).into_iter().for_each(|step| {
                step.replace.extend(step.instances(&replaced.name).into_iter().take(CROWD))
            });
        },
    );
    for needed in resource.depends_on.clone() {
        edits.of_resource(Grain::Fine, (name, None), &format!("not {needed}"), move |r| {
            r.depends_on.retain(|n| *n != needed)
        });
    }
    let block = scenario.schemas_at(index).remove(&resource.kind).unwrap_or_default().block();
    for path in &resource.ignore_changes {
        for plainer in plainer_paths(path, resource, &block).into_iter().map(Some).chain([None]) {
            let path = path.clone();
            edits.of_resource(
                Grain::Medium,
                (name, None),
                &format!("{plainer:?} for {path}"),
                move |r| {
                    if r.ignore_changes.remove(&path) {
                        r.ignore_changes.extend(plainer.clone());
                    }
                },
            );
        }
    }
}

fn calm(fields: &mut crate::scenario::Fields) {
    for attribute in fields.values_mut() {
        attribute.force_new = false;
        attribute.kind.inner_fields_mut().into_iter().for_each(calm);
    }
}

/// Simpler `ignore_changes` paths to try in place of `path`.
fn plainer_paths(path: &Path, resource: &Resource, block: &Type) -> Vec<Path> {
    if path.is_whole() {
        return block
            .fields()
            .into_iter()
            .flatten()
            .map(|(name, _)| Path::attribute(name))
            .collect();
    }
    let segments = path.segments();
    let shorter = (1..segments.len()).map(|length| path.prefix(length));
    let matches = |exact: &Path| exact.segments().len() == segments.len() && path.covers(exact);
    let exact = resource
        .values
        .paths()
        .into_iter()
        .filter(|exact| segments.contains(&Segment::Any) && matches(exact));
    shorter.chain(exact).collect()
}
