//! What a step's `expressions` may call: the engine's functions, and HCL's own syntax.

use super::{Expression, Function, Type, Value};

/// A function or a piece of syntax, as far as a generator has to know it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Signature {
    pub(crate) name: String,
    pub(crate) parameters: Vec<(String, Type)>,
    /// Its last parameter takes any number of arguments.
    pub(crate) is_variadic: bool,
    pub(crate) result: Type,
}

/// The function of our own provider. It returns its argument.
pub(crate) const ECHO: &str = "provider::sim::echo";

/// After a function's name, it spreads the last argument over the parameters.
pub(crate) const EXPANDED: &str = "...";

/// The file that the file functions can read, and its content.
pub(crate) const TEMPLATE: (&str, &str) = ("files/greeting.tftpl", "Hello, ${k}!\n");

/// Each row is a name, the HCL with `#1` for the first argument, and the types of the arguments and
/// of the result: `n`umber, `s`tring, `b`ool, `l`ist, `m`ap or `a`ny.
const SYNTAX: [(&str, &str, &str); 31] = [
    ("add", "#1 + #2", "nnn"),
    ("subtract", "#1 - #2", "nnn"),
    ("multiply", "#1 * #2", "nnn"),
    ("divide", "#1 / #2", "nnn"),
    ("modulo", "#1 % #2", "nnn"),
    ("negate", "-#1", "nn"),
    ("less", "#1 < #2", "nnb"),
    ("at-least", "#1 >= #2", "nnb"),
    ("equal", "#1 == #2", "aab"),
    ("unequal", "#1 != #2", "aab"),
    ("and", "#1 && #2", "bbb"),
    ("or", "#1 || #2", "bbb"),
    ("not", "!#1", "bb"),
    ("if", "#1 ? #2 : #3", "baaa"),
    ("at", "#1[#2]", "lna"),
    ("at-key", "#1[#2]", "msa"),
    ("attribute", "#1.k", "ma"),
    ("splat", "#1[*]", "aa"),
    ("splat-attribute", "#1[*].k", "la"),
    ("legacy-splat", "#1.*.k", "la"),
    ("for", "[for v in #1 : [v, #2]]", "laa"),
    ("for-keys", "[for k, v in #1 : k]", "aa"),
    ("for-if", "[for v in #1 : v if #2]", "lba"),
    ("for-object", "{ for k, v in #1 : k => v if #2 }", "mba"),
    ("for-group", "{ for v in #1 : #2 => v... }", "lsa"),
    ("for-by-value", "{ for k, v in #1 : v => k }", "la"),
    ("object", "{ (#1) = #2 }", "saa"),
    ("template", "\"a${#1}${#2}\"", "sss"),
    ("template-alone", "\"${#1}\"", "aa"),
    ("template-if", "\"%{if #1}${#2}%{else}no%{endif}\"", "bss"),
    ("template-for", "\"%{for v in #1}${v},%{endfor}\"", "ls"),
];

/// Their results depend on the time, on chance or on the machine.
const IMPURE: [&str; 6] = ["abspath", "bcrypt", "pathexpand", "plantimestamp", "timestamp", "uuid"];

/// These may leave an argument unevaluated, as may every `for`.
const LAZY: [&str; 5] = ["and", "if", "or", "template-for", "template-if"];

/// These give a literal its type.
const CONVERSIONS: [&str; 6] = ["tobool", "tolist", "tomap", "tonumber", "toset", "tostring"];

impl Signature {
    pub(crate) fn of_syntax() -> impl Iterator<Item = Self> {
        let typed = |letter| match letter {
            'n' => ("num", Type::Number),
            's' => ("str", Type::String),
            'b' => ("condition", Type::Bool),
            'l' => ("list", Type::Dynamic),
            'm' => ("map", Type::Dynamic),
            _ => ("value", Type::Dynamic),
        };
        SYNTAX.into_iter().map(move |(name, _, types)| {
            let mut parameters: Vec<_> =
                types.chars().map(typed).map(|(name, kind)| (name.to_owned(), kind)).collect();
            let result = parameters.pop().unwrap_or_default().1;
            Self { name: name.into(), parameters, is_variadic: false, result }
        })
    }

    pub(crate) fn of_echo() -> Self {
        let parameters = vec![("value".into(), Type::Dynamic)];
        Self { name: ECHO.into(), parameters, is_variadic: false, result: Type::Dynamic }
    }
}

/// The HCL of a piece of syntax, and how many arguments it takes. `None` for a function.
pub(crate) fn syntax(name: &str) -> Option<(&'static str, usize)> {
    SYNTAX.iter().find(|row| row.0 == name).map(|(_, hcl, types)| (*hcl, types.len() - 1))
}

/// A function's name without its namespace and its `...`.
pub(crate) fn bare(name: &str) -> &str {
    name.trim_end_matches(EXPANDED).trim_start_matches("core::")
}

pub(crate) fn is_impure(name: &str) -> bool {
    IMPURE.contains(&bare(name))
}

pub(crate) fn reads_files(name: &str) -> bool {
    bare(name).starts_with("file") || bare(name) == "templatefile"
}

impl Value {
    pub(crate) fn call(name: &str, arguments: impl IntoIterator<Item = Self>) -> Self {
        Function::Call.of([name.into()].into_iter().chain(arguments).collect::<Vec<_>>())
    }

    /// `self`, converted to the type of `sample`. It is how HCL spells a typed null.
    pub(crate) fn typed_like(self, sample: Self) -> Self {
        Self::call("if", [Self::Bool(true), self, sample])
    }

    /// The name and the arguments of a `call`.
    pub(crate) fn as_call(&self) -> Option<(&str, &[Self])> {
        let Self::Expression(Expression { function: Function::Call, arguments }) = self else {
            return None;
        };
        let (name, rest) = arguments.split_first()?;
        Some((name.as_str()?, rest))
    }

    pub(crate) fn calls_any(&self, names: &[&str]) -> bool {
        self.any(&mut |part| part.as_call().is_some_and(|(name, _)| names.contains(&bare(name))))
    }

    /// Whether it is a call that hides the errors of an argument that it does not need.
    pub(crate) fn is_lazy(&self) -> bool {
        self.as_call().is_some_and(|(name, _)| {
            LAZY.contains(&name) || (name.starts_with("for") && syntax(name).is_some())
        })
    }

    /// Whether it is a literal, perhaps with a type given to it.
    pub(crate) fn is_constant(&self) -> bool {
        !self.any(&mut |part| match part.as_call() {
            Some(("if", [Self::Bool(true), literal, _])) => literal.is_derived(),
            Some((name, _)) => !CONVERSIONS.contains(&name),
            None => part.is_derived(),
        })
    }
}
