//! A simulated resource type's schema as the Go code that declares it, for the SDKs' trackers.

use itertools::Itertools;

use crate::engine::Layer;
use crate::scenario::{Attribute, Fields, Mode, Quirk, Schemas, Type, Value};

/// `None` for the native layer, which has no SDK.
pub(super) fn go(schemas: &Schemas, layer: Layer) -> Option<String> {
    let each = schemas.iter().map(|(kind, schema)| {
        let code = match layer {
            Layer::Native => return None,
            Layer::Sdkv2 => sdkv2_resource(&schema.attributes),
            _ => framework_object("schema.Schema", &schema.attributes, schema.nested_attributes),
        };
        Some(format!("// sim_{kind}, besides id and label\n{code}"))
    });
    Some(each.collect::<Option<Vec<_>>>()?.join("\n\n")).filter(|code| !code.is_empty())
}

/// A composite literal with one field on each line.
fn literal(head: &str, fields: impl IntoIterator<Item = String>) -> String {
    let lines = fields.into_iter().map(|field| {
        let comma = if field.starts_with("//") { "" } else { "," };
        format!("\t{}{comma}\n", field.replace('\n', "\n\t"))
    });
    format!("{head}{{\n{}}}", lines.format(""))
}

fn set(flags: &[(bool, &str)]) -> Vec<String> {
    flags.iter().filter(|(is_on, _)| *is_on).map(|(_, name)| format!("{name}: true")).collect()
}

fn modes(own: &Attribute) -> Vec<String> {
    set(&[
        (own.mode == Mode::Required, "Required"),
        (matches!(own.mode, Mode::Optional | Mode::OptionalComputed), "Optional"),
        (own.is_computed(), "Computed"),
        (own.sensitive, "Sensitive"),
    ])
}

/// What takes a function in Go, and so is only named.
fn remarks(own: &Attribute) -> impl Iterator<Item = String> {
    let quirk = own.quirk.map(|quirk| match quirk {
        Quirk::UpperCases => format!("// The API {quirk}, and the provider suppresses that diff."),
        _ => format!("// The API {quirk}."),
    });
    quirk.into_iter().chain(own.declared.iter().map(|one| format!("// Declared with {one}.")))
}

fn scalar(kind: &Type) -> &'static str {
    match kind {
        Type::Number => "Number",
        Type::Bool => "Bool",
        Type::Dynamic => "Dynamic",
        Type::List(_) => "List",
        Type::Set(_) => "Set",
        Type::Map(_) => "Map",
        Type::Object(_) | Type::Block(_) => "Single",
        Type::String => "String",
    }
}

fn sdkv2_resource(fields: &Fields) -> String {
    let attribute = |(name, own): (&String, &Attribute)| {
        let default = (own.default != Value::Null).then(|| format!("Default: {}", own.default));
        let settings = itertools::chain!(
            modes(own),
            set(&[(own.force_new, "ForceNew")]),
            default,
            remarks(own)
        );
        literal(&format!("{name:?}: "), sdkv2_type(&own.kind).into_iter().chain(settings))
    };
    let schema = literal("Schema: map[string]*schema.Schema", fields.iter().map(attribute));
    literal("&schema.Resource", [schema])
}

fn sdkv2_type(kind: &Type) -> Vec<String> {
    let element = |of: &Type| match of.fields() {
        Some(fields) => format!("Elem: {}", sdkv2_resource(fields)),
        None => literal("Elem: &schema.Schema", sdkv2_type(of)),
    };
    let named = |name: &str| format!("Type: schema.Type{name}");
    match (kind, kind.element()) {
        (Type::Object(_) | Type::Block(_), _) => {
            vec![named("List"), "MaxItems: 1".to_owned(), element(kind)]
        }
        (_, Some(of)) => vec![named(scalar(kind)), element(of)],
        (Type::Number, _) => vec![named("Float")],
        _ => vec![named(scalar(kind))],
    }
}

fn framework_object(head: &str, fields: &Fields, are_nested: bool) -> String {
    literal(head, framework_members(fields, are_nested))
}

fn framework_members(fields: &Fields, are_nested: bool) -> Vec<String> {
    let (blocks, attributes): (Vec<_>, Vec<_>) =
        fields.iter().partition(|(_, own)| own.kind.is_block() && !are_nested);
    let group = |sort: &str, all: Vec<(&String, &Attribute)>| {
        let each = all
            .iter()
            .map(|(name, own)| format!("{name:?}: {}", framework_member(sort, own, are_nested)));
        (!all.is_empty()).then(|| literal(&format!("{sort}s: map[string]schema.{sort}"), each))
    };
    group("Attribute", attributes).into_iter().chain(group("Block", blocks)).collect()
}

/// `sort` is `Attribute` or `Block`.
fn framework_member(sort: &str, own: &Attribute, are_nested: bool) -> String {
    let (name, is_block) = (scalar(&own.kind), sort == "Block");
    let are_nested = are_nested || !is_block;
    let (nesting, content) = match (own.kind.fields(), own.kind.element()) {
        (Some(fields), _) => ("Nested", framework_members(fields, are_nested)),
        (_, Some(of)) => match of.fields() {
            Some(fields) => {
                let head = format!("NestedObject: schema.Nested{sort}Object");
                ("Nested", vec![framework_object(&head, fields, are_nested)])
            }
            None => ("", vec![format!("ElementType: {}", framework_type(of))]),
        },
        _ => ("", Vec::new()),
    };
    let default = (own.default != Value::Null)
        .then(|| format!("// Computed, with the default {}.", own.default));
    let replaces = own.force_new.then(|| "// With the plan modifier RequiresReplace.".to_owned());
    let modes = if is_block { Vec::new() } else { modes(own) };
    literal(
        &format!("schema.{name}{nesting}{sort}"),
        itertools::chain!(content, modes, default, replaces, remarks(own)),
    )
}

fn framework_type(kind: &Type) -> String {
    match (kind.fields(), kind.element()) {
        (Some(fields), _) => {
            let each =
                fields.iter().map(|(name, own)| format!("{name:?}: {}", framework_type(&own.kind)));
            format!("types.ObjectType{{AttrTypes: map[string]attr.Type{{{}}}}}", each.format(", "))
        }
        (_, Some(of)) => format!("types.{}Type{{ElemType: {}}}", scalar(kind), framework_type(of)),
        _ => format!("types.{}Type", scalar(kind)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_set_of_blocks_is_declared_in_each_sdks_own_way() {
        let rule = serde_json::json!({"type": {"set": {"block": {"note": {"type": "string", "force_new": true}}}}});
        let schemas =
            serde_json::from_value(serde_json::json!({"thing": {"attributes": {"rule": rule}}}))
                .unwrap();
        let code = |layer| crate::unwrapped(&go(&schemas, layer).unwrap());
        let note = r#""note": { Type: schema.TypeString, Optional: true, ForceNew: true, }"#;
        assert!(
            code(Layer::Sdkv2)
                .contains(r#""rule": { Type: schema.TypeSet, Elem: &schema.Resource{"#)
        );
        assert!(code(Layer::Sdkv2).contains(note));
        assert!(
            code(Layer::Framework).contains(
                r#""rule": schema.SetNestedBlock{ NestedObject: schema.NestedBlockObject{"#
            )
        );
        assert_eq!(go(&schemas, Layer::Native), None);
    }
}
