//! Values that a config computes: references, function calls, locals, variables and outputs.

use std::fmt;

use bigdecimal::BigDecimal;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::value::show_number;
use super::{Feature, Type, Value};

/// Used as a reference's attribute (`a.*`) to mean the resource itself, not one of its attributes.
pub(crate) const OBJECTS: &str = "*";
/// The one value that fails a generated precondition or variable validation.
pub(crate) const FORBIDDEN: &str = "never";
/// `choose` takes its first branch when its selector is this.
pub(crate) const CHOSEN: &str = "x";
/// The prefix of generated secrets, such as `hunter2`. The `secrecy` oracle looks for them in what
/// the engine prints.
pub(crate) const SECRET: &str = "hunter";

/// An attribute of another resource, in any module.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(try_from = "Spelt", into = "Spelt")]
pub struct Reference {
    pub(crate) resource: String,
    pub(crate) attribute: String,
    pub(crate) pick: Pick,
    /// The whole object is passed along, and the attribute taken from it at the end.
    pub(crate) whole: bool,
}

/// Which instances a reference means, wherever the way to them is repeated.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Pick {
    #[default]
    First,
    Last,
    /// The one with the key of the instance that refers to it.
    Own,
    /// All of them, as a list.
    All,
}

#[derive(Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
struct Spelt {
    #[serde(rename = "$ref")]
    target: String,
    #[serde(default, skip_serializing_if = "super::is_default")]
    pick: Pick,
    #[serde(default, skip_serializing_if = "super::is_default")]
    whole: bool,
}

impl TryFrom<Spelt> for Reference {
    type Error = &'static str;

    fn try_from(Spelt { target, pick, whole }: Spelt) -> Result<Self, Self::Error> {
        let cure = r#"write a reference as {"$ref": "resource.attribute"}"#;
        let (resource, attribute) = target.rsplit_once('.').ok_or(cure)?;
        Ok(Self { pick, whole, ..Self::to(resource, attribute) })
    }
}

impl From<Reference> for Spelt {
    fn from(Reference { resource, attribute, pick, whole }: Reference) -> Self {
        Self { target: format!("{resource}.{attribute}"), pick, whole }
    }
}

impl Reference {
    pub(crate) fn to(resource: &str, attribute: &str) -> Self {
        Self { resource: resource.into(), attribute: attribute.into(), ..Self::default() }
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pick =
            if self.pick == Pick::First { String::new() } else { format!("[{}]", self.pick) };
        match (self.attribute.as_str(), self.whole) {
            (OBJECTS, _) => write!(f, "{}{pick}", self.resource),
            (attribute, true) => write!(f, "({}){pick}.{attribute}", self.resource),
            (attribute, false) => write!(f, "{}{pick}.{attribute}", self.resource),
        }
    }
}

/// A function call with its arguments.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Expression {
    pub(crate) function: Function,
    pub(crate) arguments: Vec<Value>,
}

impl fmt::Display for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.function, &self.arguments[..]) {
            (Function::Call, [Value::String(name), rest @ ..]) => {
                write!(f, "{}({})", name.escape_debug(), rest.iter().format(", "))
            }
            (function, all) => write!(f, "{function}({})", all.iter().format(", ")),
        }
    }
}

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    strum::Display,
    strum::EnumString,
    strum::EnumIter,
    strum::VariantNames,
)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum Function {
    /// The instance key of the enclosing block: `count.index` or `each.key`, as a string.
    Key,
    /// Two strings joined with a dash.
    Concat,
    /// A list of strings joined with commas.
    Join,
    /// How many instances a resource or a module has.
    Length,
    /// A number, as text.
    Text,
    /// The second argument if the first is [`CHOSEN`], or else the third.
    Choose,
    /// The first argument, written as `[a, b][0]`. The second adds a dependency but not a value.
    First,
    Try,
    Add,
    Multiply,
    Third,
    /// A list of texts without its repeats. One unknown element makes the whole list unknown.
    Distinct,
    /// A `dynamic` block: for each text in the first argument, the second as a nested block.
    Blocks,
    /// In the content of `blocks`, the text that this block is for.
    Each,
    /// In a step's `expressions`, the function or the syntax that its first argument names.
    Call,
    /// In those too, a literal that is unknown until the apply.
    Late,
    // The rest return their argument unchanged, each through a different language construct.
    Sensitive,
    Local,
    Variable,
    ValidatedVariable,
    SensitiveVariable,
    Output,
    SensitiveOutput,
    /// A variable with a type constraint, in which an object's attributes are `optional()`.
    TypedVariable,
    /// A variable that is not nullable, is given null, and has the argument as its default.
    DefaultedVariable,
    FlagVariable,
    FileVariable,
    EnvironmentVariable,
    TypedOutput,
    DeprecatedOutput,
    /// A function of the provider.
    Echo,
    /// An ephemeral resource that is given the argument, and returns it.
    Ephemeral,
    EphemeralVariable,
    EphemeralOutput,
}

impl Function {
    pub(crate) fn of(self, arguments: impl Into<Vec<Value>>) -> Value {
        Value::Expression(Expression { function: self, arguments: arguments.into() })
    }

    pub(crate) fn feature(self) -> Feature {
        match self {
            Self::Key => Feature::OwnKey,
            Self::Length => Feature::Length,
            Self::Distinct => Feature::Distinct,
            Self::Blocks | Self::Each => Feature::DynamicBlock,
            Self::Add | Self::Multiply | Self::Third => Feature::Arithmetic,
            Self::Sensitive => Feature::SensitiveFunction,
            Self::Local => Feature::Local,
            Self::Variable => Feature::Variable,
            Self::ValidatedVariable => Feature::Validation,
            Self::SensitiveVariable => Feature::SensitiveVariable,
            Self::Output => Feature::ModuleOutput,
            Self::SensitiveOutput => Feature::SensitiveOutput,
            Self::TypedVariable => Feature::TypedVariable,
            Self::DefaultedVariable => Feature::DefaultedVariable,
            Self::FlagVariable | Self::FileVariable => Feature::InputVariable,
            Self::EnvironmentVariable => Feature::EnvironmentVariable,
            Self::TypedOutput => Feature::TypedOutput,
            Self::DeprecatedOutput => Feature::DeprecatedOutput,
            Self::Echo => Feature::ProviderFunction,
            Self::Ephemeral => Feature::EphemeralResource,
            Self::EphemeralVariable | Self::EphemeralOutput => Feature::EphemeralValue,
            Self::Call | Self::Late => Feature::Expression,
            _ => Feature::Function,
        }
    }

    pub(crate) fn is_marking(self) -> bool {
        matches!(self, Self::Sensitive | Self::SensitiveVariable | Self::SensitiveOutput)
    }

    /// Whether this is a local, a variable or an output. Its argument is written outside the
    /// resource block, so it cannot use `count.index` or `each.key`.
    pub(crate) fn is_named_value(self) -> bool {
        self.is_identity() && !matches!(self, Self::Sensitive | Self::Echo)
    }

    /// Whether its result may stand only where nothing is stored.
    pub(crate) fn is_ephemeral(self) -> bool {
        matches!(self, Self::Ephemeral | Self::EphemeralVariable | Self::EphemeralOutput)
    }

    /// Whether its argument is given from outside the config.
    pub(crate) fn is_input(self) -> bool {
        matches!(self, Self::FlagVariable | Self::FileVariable | Self::EnvironmentVariable)
    }

    /// Whether the function returns its argument unchanged, apart from marking it sensitive.
    pub(crate) fn is_identity(self) -> bool {
        use Function::*;
        self.is_marking()
            || self.is_ephemeral()
            || self.is_input()
            || matches!(
                self,
                Local | Variable | ValidatedVariable | TypedVariable | DefaultedVariable
            )
            || matches!(self, Output | TypedOutput | DeprecatedOutput | Echo)
    }

    /// The argument types with which the function returns `result`, or `None` if it cannot return
    /// that type. `length` takes a block and not a value, so its argument is given as `Dynamic`.
    pub(crate) fn parameters(self, result: &Type) -> Option<Vec<Type>> {
        let (text, number) = (|| Type::String, || Type::Number);
        match (self, result) {
            (Self::Key | Self::Each, Type::String) => Some(vec![]),
            (Self::Distinct, Type::List(of)) if **of == Type::String => Some(vec![result.clone()]),
            (Self::Blocks, Type::List(of) | Type::Set(of)) if of.is_block() => {
                Some(vec![Type::List(text().into()), Type::clone(of)])
            }
            (Self::Concat, Type::String) => Some(vec![text(), text()]),
            (Self::Join, Type::String) => Some(vec![Type::List(text().into())]),
            (Self::Text, Type::String) | (Self::Third, Type::Number) => Some(vec![number()]),
            (Self::Length, Type::Number) => Some(vec![Type::Dynamic]),
            (Self::Add | Self::Multiply, Type::Number) => Some(vec![number(), number()]),
            (Self::Choose, _) if result.is_scalar() => {
                Some(vec![text(), result.clone(), result.clone()])
            }
            (Self::First, _) if result.is_scalar() => Some(vec![result.clone(), text()]),
            (Self::Try | Self::Echo, _) => result.is_scalar().then(|| vec![result.clone()]),
            _ if self.is_ephemeral() => (*result == Type::String).then(|| vec![text()]),
            _ if self.is_identity() && !result.is_block() => Some(vec![result.clone()]),
            _ => None,
        }
    }

    /// The result of the call. `None` where engines may differ: in rounding, and in how much they
    /// can infer from an unknown argument.
    pub(crate) fn apply(self, arguments: &[Value]) -> Option<Value> {
        let integer = |value: &Value| match value {
            Value::Number(number) if number.is_integer() && number.abs() < exact_below() => {
                Some(number.clone())
            }
            _ => None,
        };
        match (self, arguments) {
            (Self::Choose, [Value::Unknown, ..]) | (Self::Third, _) => None,
            (Self::Choose, [selector, yes, no]) => {
                Some(if selector.as_str() == Some(CHOSEN) { yes } else { no }.clone())
            }
            (Self::First | Self::Try, [first, ..]) => Some(first.clone()),
            (_, [only]) if self.is_identity() => Some(only.clone()),
            _ if !arguments.iter().all(Value::is_known) => Some(Value::Unknown),
            (Self::Distinct, [list]) => {
                Some(Value::List(list.items().iter().unique().cloned().collect()))
            }
            (Self::Concat, _) => Some(joined(arguments, "-")),
            (Self::Join, [list]) => Some(joined(list.items(), ",")),
            (Self::Text, [Value::Number(number)]) => Some(Value::String(show_number(number))),
            (Self::Add, [a, b]) => Some(Value::Number(integer(a)? + integer(b)?)),
            (Self::Multiply, [a, b]) => Some(Value::Number(integer(a)? * integer(b)?)),
            _ => None,
        }
    }
}

/// 10^70. The product of two smaller integers still fits the 512 bits that HCL computes with.
fn exact_below() -> BigDecimal {
    BigDecimal::new(1.into(), -70)
}

fn joined(texts: &[Value], separator: &str) -> Value {
    Value::String(texts.iter().filter_map(Value::as_str).join(separator))
}

impl Expression {
    /// Each argument with the type that it must have for the call to return `result`.
    pub(crate) fn typed_arguments(&self, result: &Type) -> impl Iterator<Item = (Type, &Value)> {
        let kinds = self.function.parameters(result).into_iter().flatten();
        kinds.chain(std::iter::repeat(Type::Dynamic)).zip(&self.arguments)
    }

    /// Reads `{"$name": [arguments]}`.
    pub(super) fn parse(name: &str, arguments: Json) -> Result<Self, String> {
        let function = name.parse().map_err(|_| {
            let known = <Function as strum::VariantNames>::VARIANTS.iter().copied();
            let cure = crate::error::suggest(name, known);
            format!(
                "there is no function `{name}`; {cure} (a map key `${name}` is written `$${name}`)"
            )
        })?;
        match Value::try_from(arguments)? {
            Value::List(arguments) => Ok(Self { function, arguments }),
            _ => Err(format!("write the arguments of `${name}` as a list")),
        }
    }
}

impl Value {
    /// Whether this is itself a reference or a function's result.
    pub(crate) fn is_derived(&self) -> bool {
        matches!(self, Self::Reference(_) | Self::Expression(_))
    }

    /// The content of a `dynamic` block for one `item`. A `dynamic` block inside it has its own items.
    pub(crate) fn with_each(&self, item: &Self) -> Self {
        self.replace(&mut |part| match part {
            Self::Expression(call) => match (call.function, &call.arguments[..]) {
                (Function::Each, _) => Some(item.clone()),
                (Function::Blocks, [collection, content]) => {
                    Some(Function::Blocks.of([collection.with_each(item), content.clone()]))
                }
                _ => None,
            },
            _ => None,
        })
    }

    /// Whether this is a `dynamic` block whose collection may be sensitive as a whole. A list that is
    /// written out is not, whatever its elements are.
    pub(crate) fn has_sensitive_for_each(&self) -> bool {
        let may_be_marked = &mut |part: &Self| match part {
            Self::Reference(to) => to.attribute != super::ID,
            Self::Expression(call) => call.function.is_marking() || call.function == Function::Each,
            _ => false,
        };
        matches!(self, Self::Expression(Expression { function: Function::Blocks, arguments })
            if arguments.first().is_some_and(|all| all.is_derived() && all.any(may_be_marked)))
    }

    pub(crate) fn functions(&self) -> impl Iterator<Item = Function> {
        self.parts().into_iter().filter_map(|part| match part {
            Self::Expression(expression) => Some(expression.function),
            _ => None,
        })
    }

    /// Resolves references and calls. A call whose result depends on the engine becomes unknown,
    /// and sets `is_exact` to false.
    pub(crate) fn evaluate(
        &self,
        look_up: &dyn Fn(&Reference) -> Value,
        is_exact: &mut bool,
    ) -> Value {
        self.replace(&mut |part| match part {
            Self::Reference(reference) => Some(look_up(reference)),
            Self::Expression(Expression { function: Function::Blocks, arguments }) => {
                let [collection, content] = &arguments[..] else { return None };
                // Engines differ in what they plan for an unknown number of blocks.
                let Self::List(items) = collection.evaluate(look_up, is_exact) else {
                    *is_exact = false;
                    return Some(Self::Unknown);
                };
                let blocks =
                    items.iter().map(|item| content.with_each(item).evaluate(look_up, is_exact));
                Some(Self::List(blocks.collect()))
            }
            Self::Expression(Expression { function, arguments }) => {
                let arguments = arguments.iter().map(|one| one.evaluate(look_up, is_exact));
                let result = function.apply(&arguments.collect_vec());
                *is_exact &= result.is_some();
                Some(result.unwrap_or(Self::Unknown))
            }
            _ => None,
        })
    }
}
