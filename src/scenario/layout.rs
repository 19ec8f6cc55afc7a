//! A config with its modules, `count` and `for_each` expanded: one entry for each instance.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use itertools::Itertools;

use super::{Function, Pick, Reference, Resource, Role, Step, Value, address};

type Needs = BTreeMap<String, BTreeSet<String>>;

#[derive(Debug, Clone, Default)]
pub(crate) struct Layout {
    /// Every instance, module instances included. Names and references are full addresses, and
    /// each has the settings that it inherits.
    pub instances: Vec<Resource>,
    pub outputs: BTreeMap<String, Value>,
    /// The direct and transitive dependencies of each block, by declared name.
    block_needs: Needs,
    needs: Needs,
    /// The index in `instances` of each address.
    places: HashMap<String, usize>,
    /// The index in `Step::resources` of each block.
    block_places: HashMap<String, usize>,
    /// The blocks that some block with `create_before_destroy` depends on.
    needed_by_create_first: BTreeSet<String>,
}

static NOTHING: BTreeSet<String> = BTreeSet::new();

impl Layout {
    /// Expands a step. With `through_empty`, dependencies stay transitive across a block that has
    /// no instances, as in Terraform: `c` depends on `a` through `b` even if `b` has `count = 0`.
    pub(crate) fn of(step: &Step, through_empty: bool) -> Self {
        let instances = step.resources.iter().flat_map(|block| {
            let all = step.instances_of(block);
            let count = all.len();
            let each = all.into_iter().enumerate();
            each.map(move |(at, name)| {
                instance(step, block, name, block.imports_instance(at, count))
            })
        });
        let instances = instances.collect_vec();
        let outputs =
            step.outputs.iter().map(|(name, value)| (name.clone(), ground(step, "", value)));
        let mut layout = Self {
            places: instances.iter().enumerate().map(|(at, one)| (one.name.clone(), at)).collect(),
            instances,
            block_places: step
                .resources
                .iter()
                .enumerate()
                .map(|(at, one)| (one.name.clone(), at))
                .collect(),
            outputs: outputs.collect(),
            block_needs: block_needs(step),
            ..Self::default()
        };
        (0..layout.instances.len()).for_each(|at| layout.inherit(at));
        let flagged = step.resources.iter().filter(|block| block.create_before_destroy);
        layout.needed_by_create_first =
            flagged.flat_map(|block| layout.block_needs(&block.name)).cloned().collect();
        let is_empty = |name: &&String| through_empty && step.instances(name).is_empty();
        for own in &layout.instances {
            let empty = layout.block_needs(&address::declared(&own.name)).iter().filter(is_empty);
            let beyond: BTreeSet<&String> =
                empty.flat_map(|name| layout.block_needs(name)).collect();
            let is_beyond = |other: &&str| {
                beyond.contains(&address::declared(other))
                    && address::share_module_instance(&own.name, other)
            };
            let others = if beyond.is_empty() { &[] } else { &layout.instances[..] };
            let passed_on = others.iter().map(|other| other.name.as_str()).filter(is_beyond);
            let needed = close(&layout.needs, own.dependencies().into_iter().chain(passed_on));
            layout.needs.insert(own.name.clone(), needed);
        }
        layout
    }

    /// Gives an instance what it inherits in Pulumi. Its parents come before it.
    fn inherit(&mut self, at: usize) {
        let own = &self.instances[at];
        let Some(parent) = self.instance(own.parent_or_module()) else { return };
        let is_of_package = |name: &&String| {
            self.instance(name).is_some_and(|provider| provider.other_package == own.other_package)
        };
        let offered =
            self.parents(own).filter_map(|one| one.served_by.as_ref()).find(is_of_package);
        let served_by = own.served_by.clone().or(offered.filter(|_| own.has_type()).cloned());
        let (protect, retain_on_delete, deleted_with) =
            (parent.protect, parent.retain_on_delete, parent.deleted_with.clone());
        let own = &mut self.instances[at];
        own.served_by = served_by;
        if own.role != Role::Data {
            own.protect |= protect && !own.overrides_parent;
            own.retain_on_delete |= retain_on_delete && !own.overrides_parent;
            own.deleted_with = own.deleted_with.take().or(deleted_with);
        }
    }

    /// The Pulumi parents of an instance, innermost first.
    pub(crate) fn parents<'l>(
        &'l self,
        own: &Resource,
    ) -> impl Iterator<Item = &'l Resource> + use<'l> {
        let parent = |one: &Resource| self.instance(one.parent_or_module());
        std::iter::successors(parent(own), move |one| parent(one))
    }

    pub(crate) fn managed(&self) -> impl Iterator<Item = &Resource> {
        self.instances.iter().filter(|instance| instance.is_managed())
    }

    pub(crate) fn instance(&self, address: &str) -> Option<&Resource> {
        self.places.get(address).map(|at| &self.instances[*at])
    }

    /// The block that declares an instance. `step` must be the step that this layout was made from.
    pub(crate) fn block<'s>(&self, step: &'s Step, address: &str) -> Option<&'s Resource> {
        step.resources.get(*self.block_places.get(&address::declared(address))?)
    }

    pub(crate) fn is_needed_by_create_before_destroy(&self, address: &str) -> bool {
        self.needed_by_create_first.contains(&address::declared(address))
    }

    pub(crate) fn has_dependencies(&self) -> bool {
        self.needs.values().any(|needed| !needed.is_empty())
    }

    /// The instances that `address` depends on, directly or transitively.
    pub(crate) fn needs(&self, address: &str) -> &BTreeSet<String> {
        self.needs.get(address).unwrap_or(&NOTHING)
    }

    /// The blocks that `name` depends on, directly or transitively, even those with no instances.
    pub(crate) fn block_needs(&self, name: &str) -> &BTreeSet<String> {
        self.block_needs.get(name).unwrap_or(&NOTHING)
    }
}

fn close<'a>(needs: &Needs, direct: impl IntoIterator<Item = &'a str>) -> BTreeSet<String> {
    let with_own = |name: &str| {
        needs.get(name).into_iter().flatten().cloned().chain([name.to_owned()]).collect_vec()
    };
    direct.into_iter().flat_map(with_own).collect()
}

fn block_needs(step: &Step) -> Needs {
    let mut needs = Needs::new();
    for block in &step.resources {
        // A splat over the instances of a repeated module depends on everything in that module.
        let in_full = block.references().filter(|to| to.pick == Pick::All).filter_map(|to| {
            let entered = address::ancestors(&to.resource)
                .filter(|module| !address::covers(module, &block.name));
            entered.filter(|module| step.keys(module).is_some()).last()
        });
        let named = block.dependencies().into_iter().chain(in_full).collect_vec();
        let is_named = |name: &&str| named.iter().any(|outer| address::covers(outer, name));
        let others = if named.is_empty() { &[] } else { &step.resources[..] };
        let direct = others.iter().map(|other| other.name.as_str()).filter(is_named);
        let own = close(&needs, direct.chain(address::ancestors(&block.name)));
        needs.insert(block.name.clone(), own);
    }
    needs
}

fn instance(step: &Step, block: &Resource, name: String, import: bool) -> Resource {
    let all = |other: &String| {
        step.resolve(&name, &Reference { pick: Pick::All, ..Reference::to(other, "") })
    };
    let modules = address::ancestors(&block.name).filter_map(|module| step.resource(module));
    let waits_for = modules.chain([block]).flat_map(|one| &one.depends_on).collect_vec();
    let others = if waits_for.is_empty() { &[] } else { &step.resources[..] };
    let inner = others.iter().filter(|other| {
        !other.is_module() && waits_for.iter().any(|outer| address::covers(outer, &other.name))
    });
    let triggers = block.replace_triggered_by.iter().flat_map(|to| {
        step.resolve(&name, to).into_iter().map(|source| Reference::to(&source, &to.attribute))
    });
    Resource {
        repeat: None,
        values: ground(step, &name, &block.values),
        precondition: ground(step, &name, &block.precondition),
        write_only: ground(step, &name, &block.write_only),
        provider_token: ground(step, &name, &block.provider_token),
        depends_on: inner.flat_map(|other| all(&other.name)).collect(),
        deleted_with: block.deleted_with.iter().flat_map(all).next(),
        parent: block.parent.iter().flat_map(all).next(),
        served_by: block.served_by.iter().flat_map(all).next(),
        region: ground(step, &name, &block.region),
        replace_triggered_by: triggers.collect(),
        import,
        name: name.clone(),
        ..block.clone()
    }
}

/// `value` as seen by the instance at address `site`: its own key and any `length` are filled in,
/// and each reference names one instance.
fn ground(step: &Step, site: &str, value: &Value) -> Value {
    value.replace(&mut |part| match part {
        Value::Reference(to) => {
            let sources = step.resolve(site, to).into_iter();
            let mut each =
                sources.map(|source| Value::Reference(Reference::to(&source, &to.attribute)));
            if to.pick == Pick::All { Some(Value::List(each.collect())) } else { each.next() }
        }
        Value::Expression(call) => match (call.function, call.arguments.as_slice()) {
            (Function::Key, _) => address::key(site).map(Value::from),
            (Function::Length, [Value::Reference(to)]) => {
                i64::try_from(step.resolve(site, to).len()).ok().map(Value::from)
            }
            _ => None,
        },
        _ => None,
    })
}

impl Step {
    /// The instance keys that the reference `to` selects in block `name`, which is its target or a
    /// module around the target. `own` is the referring instance's key. `None` if the block has no
    /// `count` or `for_each`.
    pub(crate) fn picked(
        &self,
        to: &Reference,
        name: &str,
        own: Option<&str>,
    ) -> Option<Vec<String>> {
        let mut keys = self.keys(name)?.into_iter();
        Some(match to.pick {
            Pick::All => keys.collect(),
            Pick::Own if name == to.resource => {
                keys.filter(|key| Some(key.as_str()) == own).collect()
            }
            Pick::Last => keys.next_back().into_iter().collect(),
            Pick::First | Pick::Own => keys.next().into_iter().collect(),
        })
    }

    /// The addresses that the reference `to` resolves to, when written in the instance `site`.
    pub(crate) fn resolve(&self, site: &str, to: &Reference) -> Vec<String> {
        let (around, mut name) = (address::hops(address::parent(site)), String::new());
        let (mut found, mut is_shared) = (vec![String::new()], true);
        for (depth, (hop, _)) in address::hops(&to.resource).into_iter().enumerate() {
            name = address::inside(&name, hop);
            is_shared &= around.get(depth).is_some_and(|own| own.0 == hop);
            let keys = match is_shared {
                true => around[depth].1.map(|key| vec![key.to_owned()]),
                false => self.picked(to, &name, address::key(site)),
            };
            let steps = keys.map_or(vec![hop.to_owned()], |keys| {
                keys.iter().map(|key| format!("{hop}[{key}]")).collect()
            });
            found = itertools::iproduct!(&found, &steps)
                .map(|(at, next)| address::inside(at, next))
                .collect();
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn layout(through_empty: bool) -> Layout {
        let step = json!({"resources": [
            {"name": "first", "type": "thing"},
            {"name": "gap", "type": "thing", "repeat": {"count": 0}, "depends_on": ["first"]},
            {"name": "m", "role": "module", "repeat": {"for_each": ["x", "y"]}, "depends_on": ["gap"]},
            {"name": "m.a", "type": "thing", "repeat": {"count": 2}},
            {"name": "m.b", "type": "thing", "repeat": {"like": "m.a"}, "values": {"note": {"$ref": "m.a.id", "pick": "own"}}},
            {"name": "last", "type": "thing", "values": {"items": {"$ref": "m.a.id", "pick": "all"}}},
        ]});
        Layout::of(&serde_json::from_value(step).unwrap(), through_empty)
    }

    #[test]
    fn references_stay_in_their_own_instance_of_a_module() {
        let values = |address| layout(true).instance(address).unwrap().values.to_string();
        assert_eq!(values("m[y].b[1]"), "{note = m[y].a[1].id}");
        assert_eq!(
            values("last"),
            "{items = [m[x].a[0].id, m[x].a[1].id, m[y].a[0].id, m[y].a[1].id]}"
        );
    }

    #[test]
    fn only_blocks_pass_a_dependency_through_one_that_has_no_instance() {
        let needs = |through_empty| {
            layout(through_empty)
                .needs("m[y].b[1]")
                .iter()
                .filter(|name| !name.ends_with("y]") && !name.ends_with("x]"))
                .join(" ")
        };
        assert_eq!(needs(true), "first m[y].a[1]");
        assert_eq!(needs(false), "m[y].a[1]");
    }
}
