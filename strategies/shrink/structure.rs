//! Fewer modules, instances, moves, outputs and functions.

use itertools::Itertools;

use super::{Edits, Grain};
use crate::scenario::{
    CROWD, Command, Expression, Function, Move, Pick, Reference, Repeat, Resource, Role, Scenario,
    Step, Value, address,
};

pub(super) fn propose(scenario: &Scenario, edits: &mut Edits) {
    for block in scenario.resources().unique_by(|block| &block.name) {
        let name = block.name.clone();
        let stock = ["a", "b", "c", "d"].map(|leaf| address::inside(address::parent(&name), leaf));
        if let Some(short) = stock
            .into_iter()
            .find(|short| scenario.block_named(short).is_none() && short.len() < name.len())
        {
            let long = name.clone();
            edits.add(Grain::Fine, format!("{short} for {long}"), move |scenario| {
                edit_hops(scenario, &|at, key| {
                    Some(hop(if at == long { &short } else { at }, key))
                });
            });
        }
        match block.role {
            Role::Module => edits.add(Grain::Coarse, format!("flatten {name}"), move |scenario| {
                flatten(scenario, &name)
            }),
            Role::Data => edits.of_resource(Grain::Medium, (&name, None), "managed", |one| {
                one.role = Role::Managed
            }),
            Role::Managed | Role::Provider => {}
        }
    }
    for (index, step) in scenario.steps.iter().enumerate() {
        step.resources.iter().for_each(|block| repetition(step, index, block, edits));
        refactorings(step, index, edits);
    }
    outputs(scenario, edits);
    expressions(scenario, edits);
    edits.add(Grain::Sweeping, "no rewrite".into(), |scenario| scenario.rewrite = None);
    edits.add(Grain::Timing, "nothing slow".into(), |scenario| scenario.slow.clear());
    edits.add(Grain::Coarse, "one engine".into(), |scenario| {
        scenario.steps.iter_mut().for_each(|step| step.before_upgrade = false)
    });
}

/// Rewrites each part of every address. `edit` gets the part's declared name and its key, and
/// returns the new part, or `None` to drop it.
fn edit_hops(scenario: &mut Scenario, edit: &dyn Fn(&str, Option<&str>) -> Option<String>) {
    let edited = |address: &str| {
        let mut name = String::new();
        let each = address::hops(address).into_iter().filter_map(|(hop, key)| {
            name = address::inside(&name, hop);
            edit(&name, key)
        });
        each.collect_vec().join(".")
    };
    scenario.steps.iter_mut().for_each(|step| step.rename(&edited));
    scenario.slow = scenario.slow.iter().map(|name| edited(name)).collect();
}

fn hop(name: &str, key: Option<&str>) -> String {
    address::with_key(address::leaf(name), key)
}

/// Inlines a module: its blocks move to the parent module and inherit its `depends_on`.
pub(super) fn flatten(scenario: &mut Scenario, module: &str) {
    let blocks = scenario
        .resources()
        .filter(|one| address::parent(&one.name) == module && one.role != Role::Data);
    let blocks = blocks.map(|one| one.name.clone()).unique().collect_vec();
    for step in &mut scenario.steps {
        // What names the module names its blocks.
        for named in [&mut step.targets, &mut step.excludes]
            .into_iter()
            .filter(|named| named.contains(module))
        {
            named.extend(blocks.clone());
        }
        if let Some(how) = step.removed.remove(module) {
            step.removed.extend(blocks.iter().map(|name| (name.clone(), how)));
        }
        let Some(position) = step.resources.iter().position(|one| one.name == module) else {
            continue;
        };
        let call = step.resources.remove(position);
        let is_inner = |name: &str| address::parent(name) == module;
        let inner = step
            .resources
            .iter()
            .map(|one| one.name.clone())
            .filter(|name| is_inner(name))
            .collect_vec();
        for other in &mut step.resources {
            if other.depends_on.remove(module) {
                other.depends_on.extend(inner.clone());
            }
            if is_inner(&other.name) {
                other.depends_on.extend(call.depends_on.clone());
            }
        }
    }
    let before = scenario.clone();
    let is_taken = |name: &str| {
        before.block_named(&address::inside(address::parent(module), address::leaf(name))).is_some()
    };
    edit_hops(scenario, &|name, key| match () {
        () if name == module => None,
        () if address::parent(name) == module && is_taken(name) => {
            Some(hop(&name.replace('.', ""), key))
        }
        () => Some(hop(name, key)),
    });
}

pub(super) fn no_repetition(scenario: &mut Scenario) {
    scenario.resources_mut().for_each(|one| one.repeat = None);
    edit_hops(scenario, &|at, _| Some(hop(at, None)));
}

/// Takes `count` or `for_each` off one block.
pub(super) fn only_one(scenario: &mut Scenario, name: &str) {
    scenario.resources_mut().filter(|one| one.name == name).for_each(|one| one.repeat = None);
    edit_hops(scenario, &|at, key| Some(hop(at, key.filter(|_| at != name))));
}

fn repetition(step: &Step, index: usize, block: &Resource, edits: &mut Edits) {
    let (Some(repeat), Some(keys)) = (&block.repeat, step.keys(&block.name)) else { return };
    let name = block.name.clone();
    edits.add(Grain::Coarse, format!("one {name}"), move |scenario| only_one(scenario, &name));
    let smaller = match repeat {
        // A race shows less often with fewer instances, so a large count is not reduced one by one.
        Repeat::Count(count) if *count >= CROWD => [1, 2, 3].map(Repeat::Count).into(),
        Repeat::Count(count) => [1, count.saturating_sub(1), 0].map(Repeat::Count).into(),
        Repeat::ForEach(all) => {
            all.iter().map(|key| Repeat::ForEach(all - &[key.clone()].into())).collect()
        }
        Repeat::Like(model) => {
            step.resource(model).and_then(|model| model.repeat.clone()).into_iter().collect_vec()
        }
    };
    for new in smaller.into_iter().map(Some).chain([None]).unique() {
        let (old, everywhere, here) = (block.repeat.clone(), new.clone(), new.clone());
        edits.add(Grain::Medium, format!("{new:?} for {old:?}"), move |scenario| {
            scenario
                .resources_mut()
                .filter(|one| one.repeat == old)
                .for_each(|one| one.repeat.clone_from(&everywhere));
        });
        edits.of_resource(
            Grain::Fine,
            (&block.name, Some(index)),
            &format!("{new:?}"),
            move |one| one.repeat.clone_from(&here),
        );
    }
    let model = block.repeat.clone();
    edits.of_resource(Grain::Medium, (&block.name, None), &format!("repeat {index}"), move |one| {
        one.repeat.clone_from(&model)
    });
    if !step.is_counted(&block.name) {
        edits.add(Grain::Medium, format!("count for {keys:?}"), move |scenario| {
            for one in scenario.resources_mut() {
                if let Some(Repeat::ForEach(own)) = &one.repeat {
                    one.repeat = Some(Repeat::Count(own.len()));
                }
            }
            let number = |key: &str| {
                keys.iter().position(|own| own == key).map_or(key.to_owned(), |at| at.to_string())
            };
            edit_hops(scenario, &|at, key| Some(hop(at, key.map(number).as_deref())));
        });
    }
}

fn refactorings(step: &Step, index: usize, edits: &mut Edits) {
    for one in step.moved.clone() {
        let back = Move::new(&address::declared(&one.to), &address::declared(&one.from));
        edits.add(Grain::Coarse, format!("undo {one:?}"), move |scenario| {
            let undone = |name: &str| back.apply(name).unwrap_or_else(|| name.to_owned());
            scenario.steps.iter_mut().for_each(|step| step.rename(&undone));
        });
        for only in [None, Some(index)] {
            let one = one.clone();
            edits.of_steps(Grain::Medium, only, &format!("no {one:?}"), move |step| {
                step.moved.retain(|other| *other != one)
            });
        }
    }
    for name in step.removed.keys().cloned() {
        edits.of_steps(Grain::Coarse, Some(index), &format!("no removal of {name}"), move |step| {
            step.removed.retain(|other, _| *other != name)
        });
    }
    if step.command == Command::Taint {
        edits.add(Grain::Medium, format!("replace for taint in {index}"), move |scenario| {
            if let Some([taint, next]) = scenario.steps.get_mut(index..=index + 1) {
                next.replace.append(&mut taint.targets);
            }
        });
    }
}

fn outputs(scenario: &Scenario, edits: &mut Edits) {
    for (index, step) in scenario.steps.iter().enumerate() {
        for (name, value) in step.outputs.clone() {
            for only in [None, Some(index)] {
                let name = name.clone();
                edits.of_steps(Grain::Coarse, only, &format!("no output {name}"), move |step| {
                    drop(step.outputs.remove(&name))
                });
            }
            let parts = value.children().into_iter().map(|(_, part)| part.clone());
            for (only, new) in parts
                .chain(["x".into(), "y".into()])
                .map(|new| (Some(index), new))
                .chain([(None, value.clone())])
            {
                let name = name.clone();
                edits.of_steps(
                    Grain::Medium,
                    only,
                    &format!("{new} for output {name}"),
                    move |step| {
                        step.outputs
                            .get_mut(&name)
                            .into_iter()
                            .for_each(|output| output.clone_from(&new));
                    },
                );
            }
        }
    }
    // Try an output in place of each block, as the simplest place for its references and calls.
    for block in
        scenario.resources().unique_by(|block| (&block.name, &block.values, &block.precondition))
    {
        let written = block.values.parts().into_iter().chain(block.precondition.parts());
        for part in written.filter(|part| part.is_derived()) {
            let (name, part) = (block.name.clone(), part.clone());
            edits.add(Grain::Fine, format!("output {part} for {name}"), move |scenario| {
                for step in &mut scenario.steps {
                    let count = step.resources.len();
                    step.resources.retain(|one| one.name != name);
                    step.outputs.extend(
                        (step.resources.len() < count).then(|| ("result".to_owned(), part.clone())),
                    );
                }
            });
        }
    }
}

/// Replaces each reference or call, everywhere that it occurs, with a simpler one or a literal.
fn expressions(scenario: &Scenario, edits: &mut Edits) {
    let parts = scenario.steps.iter().flat_map(Step::values).flat_map(Value::parts);
    for old in parts.filter(|part| part.is_derived()).unique() {
        let plainer = match old {
            Value::Reference(to) => [
                Reference { whole: false, ..to.clone() },
                Reference { pick: Pick::First, ..to.clone() },
                Reference { attribute: crate::scenario::ID.into(), ..to.clone() },
            ]
            .map(Value::Reference)
            .into(),
            Value::Expression(call) if call.function.is_identity() => {
                let plainer = [
                    (call.function.is_marking(), Function::Sensitive),
                    (call.function.is_named_value(), Function::Local),
                ];
                let plainer = plainer.into_iter().filter(|(is_alike, _)| *is_alike);
                [
                    call.arguments.clone(),
                    plainer.map(|(_, one)| one.of(call.arguments.clone())).collect(),
                ]
                .concat()
            }
            Value::Expression(call) => {
                let worked_out = old.evaluate(&|to| Value::Reference(to.clone()), &mut true);
                let parts = old.parts().into_iter().skip(1).cloned();
                parts.chain([worked_out]).chain(with_less(call)).collect()
            }
            _ => Vec::new(),
        };
        let literals =
            ["w".into(), 4.into(), Value::Bool(true), Value::List(Vec::new()), Value::empty_map()];
        for new in plainer.into_iter().chain(literals) {
            let old = old.clone();
            edits.of_steps(Grain::Medium, None, &format!("{new} for {old}"), move |step| {
                let blocks = step.resources.iter_mut().flat_map(Resource::written_mut);
                for value in blocks.chain(step.outputs.values_mut()) {
                    *value = value.replace(&mut |part| (*part == old).then(|| new.clone()));
                }
            });
        }
    }
}

/// The call with one element or attribute taken out of an argument, in each way.
fn with_less(call: &Expression) -> Vec<Value> {
    let arguments = Value::List(call.arguments.clone());
    let without = |path| {
        let mut smaller = arguments.clone();
        smaller.remove(&path);
        call.function.of(smaller.items())
    };
    arguments.paths().into_iter().filter(|path| path.segments().len() > 1).map(without).collect()
}
