//! Tracks which paths of a config are marked sensitive.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::Situation;
use crate::scenario::{Command, Layout, Path, Resource, Segment, Step, Value, WRITE_ONLY};

impl Situation<'_> {
    /// Whether the marks in state may differ from the config's.
    pub(super) fn marks_may_change(&self, resource: &Resource) -> bool {
        let marks = |(layout, version): (&Layout, &Resource)| {
            let secrets = version.secrets.iter().map(|name| Path::attribute(name));
            let write_only = Value::map([(WRITE_ONLY, version.write_only.clone())]);
            let marks = [&version.values, &write_only].map(|values| self.marks(layout, values));
            marks.into_iter().flatten().chain(secrets).collect::<BTreeSet<_>>()
        };
        // An imported object has no sensitive marks, and a failed apply may not have stored them.
        let unmarks = |step: &Step| {
            step.command == Command::Import
                || !step.faults.is_empty()
                || step.resources.iter().any(|one| one.import)
        };
        let unmarked = self.scenario.steps[..=self.index].iter().any(unmarks).then(BTreeSet::new);
        !self.versions(resource).into_iter().map(marks).chain(unmarked).all_equal()
    }

    /// The sensitive paths in `value`. Engines differ in which arguments of a function make its
    /// result sensitive, so each argument gets a path of its own.
    fn marks(&self, layout: &Layout, value: &Value) -> Vec<Path> {
        let below = |segment: Segment, part: &Value| {
            let here = Path::new([segment]);
            self.marks(layout, part).iter().map(|rest| here.concat(rest)).collect_vec()
        };
        match value {
            Value::Reference(to) => {
                let Some(source) = layout.instance(&to.resource) else { return Vec::new() };
                let attribute = self
                    .scenario
                    .schemas
                    .get(&source.kind)
                    .and_then(|schema| schema.attributes.get(&to.attribute));
                let is_marked = attribute.is_some_and(|found| found.sensitive)
                    || source.secrets.contains(&to.attribute);
                let own = is_marked.then(Path::default);
                own.into_iter()
                    .chain(self.marks(layout, source.values.field(&to.attribute)))
                    .collect()
            }
            Value::Expression(call) if call.function.is_identity() => {
                let own = call.function.is_marking().then(Path::default);
                own.into_iter()
                    .chain(call.arguments.iter().flat_map(|only| self.marks(layout, only)))
                    .collect()
            }
            Value::Expression(call) => {
                let each = call.arguments.iter().enumerate();
                each.flat_map(|(at, one)| {
                    below(Segment::Key(format!("{}{at}", call.function)), one)
                })
                .collect()
            }
            _ if !value.any(&mut Value::is_derived) => Vec::new(),
            _ => value
                .children()
                .into_iter()
                .flat_map(|(segment, part)| below(segment, part))
                .collect(),
        }
    }
}
