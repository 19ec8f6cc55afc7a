//! Fewer and plainer attributes. Values and ignored paths follow their schema.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::values::rewrite;
use super::{Edits, Grain};
use crate::scenario::{Attribute, Fields, KEY, Mode, Path, Scenario, Segment, Type, Value};
use crate::strategies::repair::{plain, put};

/// Identifies an attribute by its resource type and its path of names, such as `["rule", "size"]`.
#[derive(Clone, Debug)]
struct Place {
    kind: String,
    names: Vec<String>,
}

type Change = Box<dyn Fn(&Place, &mut Scenario)>;
type Reset = fn(&mut Attribute);

pub(super) const SETTINGS: [(&str, Reset); 8] = [
    ("optional", |attribute| attribute.mode = Mode::Optional),
    ("no default", |attribute| attribute.default = Value::Null),
    ("in place", |attribute| attribute.force_new = false),
    ("public", |attribute| attribute.sensitive = false),
    ("no quirk", |attribute| attribute.quirk = None),
    ("declared plainly", |attribute| attribute.declared.clear()),
    ("without its first declaration", |attribute| _ = attribute.declared.pop_first()),
    ("without its last declaration", |attribute| _ = attribute.declared.pop_last()),
];

pub(super) fn propose(scenario: &Scenario, edits: &mut Edits) {
    for (kind, schema) in scenario.schemas_at(scenario.steps.len()) {
        // Inner attributes first, so that editing one does not move the next.
        for (names, attribute) in schema.all_attributes().into_iter().rev() {
            propose_for(&Place { kind: kind.clone(), names }, attribute, edits);
        }
    }
    edits.add(Grain::Coarse, "blocks".into(), |scenario| {
        scenario.all_schemas_mut().for_each(|(_, schema)| schema.nested_attributes = false);
    });
    edits.add(Grain::Medium, "no versions".into(), |scenario| {
        scenario.all_schemas_mut().for_each(|(_, schema)| schema.version = 0);
    });
}

/// Removes all top-level attributes but `kept`. References in them become `depends_on` entries.
pub(super) fn keep_only(scenario: &mut Scenario, kept: &[&str]) {
    let is_kept = |name: &String| kept.contains(&name.as_str());
    scenario
        .all_schemas_mut()
        .for_each(|(_, schema)| schema.attributes.retain(|name, _| is_kept(name)));
    for one in scenario.resources_mut() {
        let referred = one
            .values
            .entries()
            .filter(|(name, _)| !is_kept(name))
            .flat_map(|(_, value)| value.references());
        one.depends_on.extend(referred.map(|to| to.resource.clone()).collect_vec());
        one.values = Value::map(
            one.values
                .entries()
                .filter(|(name, _)| is_kept(name))
                .map(|(name, value)| (name, value.clone())),
        );
    }
}

fn propose_for(place: &Place, attribute: &Attribute, edits: &mut Edits) {
    let mut add = |grain, what: &str, change: Change| {
        let place = place.clone();
        edits.add(grain, format!("{what} {place:?}"), move |scenario| change(&place, scenario));
    };
    add(
        if place.names.len() == 1 { Grain::Coarse } else { Grain::Medium },
        "remove",
        Box::new(Place::remove),
    );
    for (what, change) in SETTINGS {
        add(Grain::Medium, what, Box::new(move |place, scenario| place.edit(scenario, &change)));
    }
    add(Grain::Medium, "text", Box::new(Place::make_text));
    for kind in [Type::Number, Type::String, Type::Bool]
        .into_iter()
        .filter(|_| attribute.kind == Type::Dynamic)
    {
        add(
            Grain::Medium,
            &format!("{kind:?}"),
            Box::new(move |place, scenario| {
                place.edit(scenario, &|attribute| attribute.kind = kind.clone())
            }),
        );
    }
    if matches!(attribute.kind, Type::Set(_)) {
        add(
            Grain::Fine,
            "list",
            Box::new(|place, scenario| {
                place.inside(KEY).remove(scenario);
                place.edit(scenario, &|attribute| {
                    attribute.kind =
                        Type::List(attribute.kind.element().cloned().unwrap_or_default().into());
                    attribute.quirk.take_if(|quirk| *quirk == crate::scenario::Quirk::Reorders);
                });
            }),
        );
    }
    if let Type::Object(fields) = &attribute.kind {
        let fields = fields.clone();
        add(
            Grain::Fine,
            "list",
            Box::new(move |place, scenario| place.make_list(scenario, &fields)),
        );
    }
    let parts: Vec<Part> = match attribute.kind.fields() {
        Some(fields) => fields.keys().cloned().map(Part::Field).collect(),
        None if attribute.kind.is_scalar() => Vec::new(),
        None => vec![Part::First, Part::Last, Part::FirstOrZero],
    };
    for part in parts {
        add(
            Grain::Medium,
            &format!("{part:?}"),
            Box::new(move |place, scenario| place.unwrap(scenario, &part)),
        );
    }
}

/// What is kept of a collection or a block that is unwrapped.
#[derive(Debug)]
enum Part {
    Field(String),
    First,
    Last,
    FirstOrZero,
}

impl Place {
    fn inside(&self, name: &str) -> Self {
        Self { kind: self.kind.clone(), names: [&self.names[..], &[name.to_owned()]].concat() }
    }

    fn with_siblings(&self, scenario: &mut Scenario, edit: &dyn Fn(&mut Fields, &str)) {
        let Some((name, parents)) = self.names.split_last() else { return };
        for (_, schema) in scenario.all_schemas_mut().filter(|(kind, _)| **kind == self.kind) {
            let fields = parents.iter().try_fold(&mut schema.attributes, |fields, parent| {
                fields.get_mut(parent)?.kind.inner_fields_mut()
            });
            fields.into_iter().for_each(|fields| edit(fields, name));
        }
    }

    fn edit(&self, scenario: &mut Scenario, edit: &dyn Fn(&mut Attribute)) {
        self.with_siblings(scenario, &|fields, name| {
            fields.get_mut(name).into_iter().for_each(edit)
        });
    }

    /// The prefix of `path` that ends at this attribute, if `path` passes through it.
    fn reached_by(&self, block: &Type, path: &Path) -> Option<Path> {
        let along = block.attributes_along(path);
        let name = |(at, _): &(Path, &Attribute)| at.segments().last().cloned();
        let expected = self.names.iter().map(|name| Some(Segment::Key(name.clone())));
        let passes = along.iter().take(self.names.len()).map(name).eq(expected);
        passes.then(|| along[self.names.len() - 1].0.clone())
    }

    /// Converts its values and defaults; `None` removes one. Call before editing its type.
    fn convert(&self, scenario: &mut Scenario, convert: &dyn Fn(&Value) -> Option<Value>) {
        let block = self.block(scenario);
        let owners: BTreeMap<String, String> =
            scenario.resources().map(|r| (r.name.clone(), r.kind.clone())).collect();
        let in_values = |place: &Self, block: &Type, values: &mut Value| {
            for path in values
                .paths()
                .into_iter()
                .filter(|path| place.reached_by(block, path).as_ref() == Some(path))
            {
                match values.get(&path).and_then(convert) {
                    Some(value) => put(values, &path, value),
                    None => drop(values.remove(&path)),
                }
            }
        };
        rewrite(scenario, &|owner, values| {
            if owners.get(owner) == Some(&self.kind) {
                in_values(self, &block, values);
            }
        });
        // Its values may also lie inside the default of an attribute around it.
        for depth in 1..=self.names.len() {
            let outer = Self { kind: self.kind.clone(), names: self.names[..depth].to_vec() };
            let inner = Self { kind: self.kind.clone(), names: self.names[depth - 1..].to_vec() };
            outer.with_siblings(scenario, &|fields, name| {
                let block = Type::Block(fields.clone());
                let Some(attribute) = fields.get_mut(name).filter(|a| !a.default.is_null()) else {
                    return;
                };
                let mut values = Value::map([(name, std::mem::take(&mut attribute.default))]);
                in_values(&inner, &block, &mut values);
                attribute.default = values.field(name).clone();
            });
        }
    }

    fn block(&self, scenario: &Scenario) -> Type {
        scenario.schemas_at(scenario.steps.len()).remove(&self.kind).unwrap_or_default().block()
    }

    fn kind(&self, scenario: &Scenario) -> Option<Type> {
        let inside = |kind: Type, name: &String| Some(kind.inner_fields()?.get(name)?.kind.clone());
        self.names.iter().try_fold(self.block(scenario), inside)
    }

    fn remove(&self, scenario: &mut Scenario) {
        self.convert(scenario, &|_| None);
        self.with_siblings(scenario, &|fields, name| drop(fields.remove(name)));
    }

    /// Turns numbers and bools into text, keeping zero apart from the rest.
    fn make_text(&self, scenario: &mut Scenario) {
        fn textual(kind: &mut Type) {
            match kind {
                Type::Number | Type::Bool => *kind = Type::String,
                Type::List(of) | Type::Set(of) | Type::Map(of) => textual(of),
                _ => {}
            }
        }
        if self.kind(scenario).is_none_or(|kind| kind.inner_fields().is_some()) {
            return;
        }
        self.convert(scenario, &|value| {
            Some(value.replace(&mut |part| match part {
                Value::Number(_) | Value::Bool(_) if part.is_zero() => Some("".into()),
                Value::Number(_) | Value::Bool(_) => {
                    Some(Value::String(format!("n{part}").replace(['-', '.'], "_")))
                }
                _ => None,
            }))
        });
        self.edit(scenario, &|attribute| textual(&mut attribute.kind));
    }

    /// Turns an object whose fields are of one type into a list of them.
    fn make_list(&self, scenario: &mut Scenario, fields: &Fields) {
        let Ok(element) = fields.values().map(|field| &field.kind).all_equal_value() else {
            return;
        };
        self.convert(scenario, &|object| {
            let filled = |name: &String| {
                Some(object.field(name).clone())
                    .filter(|field| !field.is_null())
                    .unwrap_or_else(|| plain(element))
            };
            Some(if object.is_null() {
                Value::Null
            } else {
                Value::List(fields.keys().map(filled).collect())
            })
        });
        self.edit_paths(scenario, &|segment| {
            fields
                .keys()
                .position(|name| *segment == Segment::Key(name.clone()))
                .map(Segment::Index)
        });
        self.edit(scenario, &|attribute| attribute.kind = Type::List(element.clone().into()));
    }

    /// Replaces or drops the segment by which each ignored path enters this attribute.
    fn edit_paths(&self, scenario: &mut Scenario, edit: &dyn Fn(&Segment) -> Option<Segment>) {
        let block = self.block(scenario);
        let edited = |path: &Path| {
            let entry = self.reached_by(&block, path).map(|start| start.segments().len());
            let segments = path.segments().iter().enumerate();
            Path::new(segments.filter_map(|(at, segment)| {
                if Some(at) == entry { edit(segment) } else { Some(segment.clone()) }
            }))
        };
        for resource in scenario.resources_mut().filter(|resource| resource.kind == self.kind) {
            resource.ignore_changes = resource.ignore_changes.iter().map(edited).collect();
        }
    }

    /// Replaces a collection, an object or a block with one of its elements or fields.
    fn unwrap(&self, scenario: &mut Scenario, part: &Part) {
        if self.kind(scenario).is_some_and(|kind| kind.is_keyed_set()) {
            self.inside(KEY).remove(scenario);
        }
        let zero = self.kind(scenario).and_then(|kind| kind.element().map(Type::zero));
        self.convert(scenario, &|value| {
            if let Value::Expression(call) = value
                && let [only] = call.arguments.as_slice()
            {
                let inner = only.children().into_iter().next().map(|(_, first)| first.clone());
                return inner.map(|inner| call.function.of([inner]));
            }
            let mut elements = value.children().into_iter().map(|(_, element)| element.clone());
            match part {
                Part::Field(name) => value.child(&Segment::Key(name.clone())).cloned(),
                Part::First => elements.next(),
                Part::Last => elements.next_back(),
                Part::FirstOrZero => elements.next().or(zero.clone().filter(|_| !value.is_null())),
            }
        });
        self.edit_paths(scenario, &|_| None);
        self.edit(scenario, &|attribute| {
            let field = |name| attribute.kind.fields().and_then(|fields| fields.get(name)).cloned();
            match (part, attribute.kind.is_block()) {
                (Part::Field(name), true) => *attribute = field(name).unwrap_or_default(),
                (Part::Field(name), false) => attribute.kind = field(name).unwrap_or_default().kind,
                _ => {
                    (attribute.kind, attribute.quirk) =
                        (attribute.kind.element().cloned().unwrap_or_default(), None)
                }
            }
            if attribute.mode == Mode::Required {
                attribute.mode = Mode::Optional;
            }
        });
    }
}
