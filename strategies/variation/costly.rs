//! The variations that take much engine time: a crowd, and a command that needs a call of its own.

use super::Place;
use crate::scenario::{CROWD, Command, Repeat, Resource, Scenario, Step, address, block_of};
use crate::strategies::repair;
use crate::strategies::shrink::{GeneratedTypes, slice};

/// The block that an import is for.
const ADOPTED: &str = "i";

/// The history that leads to `place`, with dozens of instances of its block. What was asked of one,
/// or failed for one, then holds for all.
pub(crate) fn in_a_crowd(parent: &Scenario, place: &Place) -> Option<Scenario> {
    let mut scenario = slice(&GeneratedTypes, &parent.through(place.step), &place.address);
    (scenario.rewrite, scenario.slow) = Default::default();
    // In a module, the crowd could be multiplied.
    let block = scenario.block_named(&place.address).filter(|one| !one.name.contains('.'))?;
    // Data sources are cheap.
    let (name, count) = (block.name.clone(), if block.is_managed() { 3 } else { 5 } * CROWD);
    for step in &mut scenario.steps {
        let is_declared =
            step.resource_mut(&name).map(|one| one.repeat = Some(Repeat::Count(count))).is_some();
        let is_named = |mention: &str| address::declared(mention) == name;
        let is_replaced = is_declared && step.replace.iter().any(|one| is_named(one));
        step.edit_mentions(&|one| if is_named(one) { format!("{name}[0]") } else { one.into() });
        for fault in step.faults.iter_mut().filter(|one| is_named(&one.resource)) {
            fault.resource.clone_from(&name);
        }
        if is_replaced {
            step.replace.extend(step.instances(&name));
        }
    }
    repair::scenario(&mut scenario);
    scenario.check().is_ok().then_some(scenario)
}

/// The first step of `parent`, after the import command has adopted an object for one more block.
/// That command has to evaluate the rest of the config, of which nothing exists yet.
pub(crate) fn with_import_first(parent: &Scenario) -> Option<Scenario> {
    let mut scenario = parent.through(0);
    (scenario.rewrite, scenario.slow) = Default::default();
    let first = scenario.steps.first_mut().filter(|step| !step.command.edits_state())?;
    let model = first.resources.iter().find(|one| one.is_managed())?;
    let values =
        repair::literal(&block_of(&scenario.schemas, &model.kind), &model.values, &|_| false);
    first.resources.insert(0, Resource { values, ..Resource::new(ADOPTED, &model.kind) });
    let (targets, before_upgrade) = ([ADOPTED.to_owned()].into(), first.before_upgrade);
    let import = Step { command: Command::Import, targets, before_upgrade, ..first.config() };
    scenario.steps.insert(0, import);
    scenario.check().is_ok().then_some(scenario)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn scenario(steps: &serde_json::Value) -> Scenario {
        let whole = json!({"format": 1, "schemas": {"thing": {}}, "steps": steps});
        Scenario::parse("", &whole.to_string()).unwrap()
    }

    #[test]
    fn a_whole_crowd_is_replaced_and_fails_as_one_instance_did() {
        let config = json!([{"name": "a", "type": "thing", "repeat": {"for_each": ["x", "y"]}}]);
        let faults = json!([{"resource": "a[y]", "operation": "delete"}]);
        let parent = scenario(&json!([
            {"resources": config},
            {"replace": ["a[y]"], "faults": faults, "resources": config},
        ]));
        let crowd = in_a_crowd(&parent, &Place { step: 1, address: "a[y]".into() }).unwrap();
        let last = &crowd.steps[1];
        assert_eq!((last.replace.len(), last.faults[0].resource.as_str()), (3 * CROWD, "a"));
    }

    #[test]
    fn an_import_comes_before_anything_else_exists() {
        let config = json!([{"name": "a", "type": "thing"}, {"name": "b", "type": "thing", "depends_on": ["a"]}]);
        let steps = with_import_first(&scenario(&json!([{"resources": config}]))).unwrap().steps;
        let outline = |step: &Step| (step.command, step.targets.len(), step.resources.len());
        assert_eq!(
            [&steps[0], &steps[1]].map(outline),
            [(Command::Import, 1, 3), (Command::Apply, 0, 3)]
        );
    }
}
