//! What makes one of a step's `expressions` valid. The engine may still refuse it: types are its affair.

use super::{Checked, Scope, ensure};
use crate::scenario::library::{self, ECHO, EXPANDED};
use crate::scenario::{Expression, Function, ID, Reference, Value, is_identifier};

impl Scope<'_> {
    pub(crate) fn check_free_expression(&self, expression: &Value) -> Checked {
        expression.parts().into_iter().try_for_each(|part| match part {
            Value::Reference(to) => self.check_any_attribute(to),
            Value::Expression(Expression { function, arguments }) => {
                match (part.as_call(), function, &arguments[..]) {
                    (Some((name, arguments)), ..) => check_call(name, arguments),
                    (_, Function::Sensitive, [_]) => Ok(()),
                    (_, Function::Late, [only]) if only.is_constant() => Ok(()),
                    _ => Err(format!(
                        "{part} has no place here; use `call` with a name, `sensitive`, or `late` with a literal"
                    )),
                }
            }
            Value::Unknown => Err("write an unknown value as `late`, with its final value".into()),
            _ => Ok(()),
        })
    }

    pub(crate) fn check_any_attribute(&self, to: &Reference) -> Checked {
        let source = self.find(&to.resource)?;
        self.check_pick(to)?;
        let is_known =
            to.attribute == ID || self.attributes_of(source).any(|(name, _)| *name == to.attribute);
        ensure(is_known && !source.is_module() && !to.whole, || {
            format!("cannot use {to}; refer to an attribute of a resource or a data source")
        })
    }
}

fn check_call(name: &str, arguments: &[Value]) -> Checked {
    if let Some((_, count)) = library::syntax(name) {
        return ensure(arguments.len() == count, || format!("give `{name}` {count} arguments"));
    }
    let bare = library::bare(name);
    ensure(is_identifier(bare) || bare == ECHO, || {
        format!("{name:?} is no function and no syntax; see docs/scenarios.md for the names")
    })?;
    ensure(!name.ends_with(EXPANDED) || !arguments.is_empty(), || {
        format!("`{name}` has nothing to expand; give it an argument")
    })?;
    ensure(!library::is_impure(name), || {
        format!("`{name}` gives another result each time or on each machine; leave it out")
    })?;
    let leaves_folder = &mut |part: &Value| match part {
        Value::String(path) => path.starts_with(['/', '~']) || path.contains(".."),
        Value::Reference(_) => true,
        _ => part.as_call().is_some() && !part.is_constant(),
    };
    let mut paths = arguments.iter().take(if bare == "fileset" { 2 } else { 1 });
    ensure(!library::reads_files(name) || !paths.any(|path| path.any(leaves_folder)), || {
        format!("`{name}` may leave the working folder; give it a literal, relative path")
    })
}
