//! Translates values between a scenario and a real provider. Outward, names get a unique prefix and
//! each `${env.NAME}` gets its value. Inward, both are undone, and sensitive values are hidden.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use itertools::Itertools;

use super::RealProvider;
use super::settings::{self, Settings};
use crate::credentials::{self, HIDDEN};
use crate::scenario::origin::STEM;
use crate::scenario::{ID, Type, Value};
use crate::strategies::real_provider::MADE_UP_ENDINGS;

/// Copies of a sensitive value in other text are hidden only from this length, since a shorter
/// match may be chance.
const MIN_COPY: usize = 8;
/// Variables with these endings, such as `PGHOST`, locate a server or account. They are not hidden
/// unless they also hold a credential.
const HARMLESS: [&str; 9] =
    ["HOST", "PORT", "USER", "REGION", "HOME", "PATH", "MODE", "DATABASE", "PROFILE"];

/// Salts the digests of sensitive values, so that they cannot be reversed by guessing. Within a
/// run, equal values still have equal digests.
static SALT: LazyLock<RandomState> = LazyLock::new(RandomState::new);

#[derive(Default)]
pub(super) struct Secrets {
    /// Each placeholder, and its variable's value.
    variables: Vec<(String, String)>,
    /// Each secret, and what is shown in its place. The longest comes first.
    hidden: Vec<(String, String)>,
}

/// Whether a variable's value may be shown. Hiding a value such as `postgres` would garble the
/// provider's messages.
fn is_harmless(name: &str, value: &str) -> bool {
    HARMLESS.iter().any(|ending| name.ends_with(ending)) && !credentials::is_credential(name, value)
}

fn each_text(value: &Value, edit: &dyn Fn(&str) -> String) -> Value {
    value.replace(&mut |part| part.as_str().map(|text| Value::String(edit(text))))
}

fn texts(value: &Value) -> impl Iterator<Item = String> {
    value.parts().into_iter().filter_map(Value::as_str).map(str::to_owned)
}

/// The strings in the attributes that the schema marks as sensitive.
pub(super) fn sensitive_texts(block: &Type, values: &Value) -> Vec<String> {
    let mut found = Vec::new();
    block.rebuild(values, &mut |attribute, value| {
        found.extend(texts(&value).filter(|_| attribute.sensitive));
        value
    });
    found
}

impl Secrets {
    /// Registers private values to be hidden in process output. Called before the provider first
    /// starts.
    pub(super) fn remember(private: &BTreeMap<String, String>) {
        for (name, value) in private {
            credentials::remember_embedded(value);
            if !is_harmless(name, value) {
                credentials::remember(value);
            }
        }
    }

    /// Collects what to hide: the values in `private`, which is a subset of `variables`, and the
    /// credentials in the provider's config.
    pub(super) fn gather(
        settings: &Settings,
        provider: &Type,
        variables: &BTreeMap<String, String>,
        private: &BTreeMap<String, String>,
    ) -> Self {
        let config = settings::table(&settings.config);
        let of_variables = private
            .iter()
            .filter(|(name, value)| !is_harmless(name, value))
            .map(|(name, value)| (value.clone(), settings::placeholder(name)));
        let written = texts(&config).chain(variables.values().cloned());
        let embedded = written.flat_map(|text| {
            credentials::embedded_in(&text).into_iter().map(str::to_owned).collect_vec()
        });
        // Providers do not always mark credentials as sensitive, so go by attribute name too.
        let unmarked = config
            .paths()
            .into_iter()
            .filter(|path| credentials::is_credential_name(&path.to_string()));
        let literal = unmarked
            .flat_map(|path| config.get(&path).into_iter().flat_map(texts).collect_vec())
            .chain(sensitive_texts(provider, &super::declaration::coerce(provider, &config)))
            .chain(embedded)
            .filter(|text| !text.starts_with("${"))
            .inspect(|text| credentials::remember(text));
        let hidden = of_variables
            .chain(literal.map(|text| (text, HIDDEN.to_owned())))
            .filter(|(secret, _)| !secret.is_empty())
            .sorted_by_key(|(secret, _)| std::cmp::Reverse(secret.len()))
            .collect();
        let variables =
            variables.iter().map(|(name, value)| (settings::placeholder(name), value.clone()));
        Self { variables: variables.collect(), hidden }
    }

    pub(super) fn reveal(&self, value: &Value) -> Value {
        each_text(value, &|text| {
            self.variables
                .iter()
                .fold(text.to_owned(), |text, (name, value)| text.replace(name, value))
        })
    }

    pub(super) fn hide(&self, text: &str) -> String {
        self.hidden.iter().fold(text.to_owned(), |text, (secret, shown)| {
            if secret.len() >= credentials::MIN_LENGTH || text == *secret {
                text.replace(secret, shown)
            } else {
                text
            }
        })
    }
}

/// The substitutions for one run of one scenario.
pub(super) struct Substitutions<'a> {
    secrets: &'a Secrets,
    /// The unique prefix that replaces `samestate` in the names of this run's real objects.
    pub owner: String,
    /// Sensitive strings seen so far. They may reappear in unmarked attributes or in messages.
    copies: Vec<String>,
    /// The ids of prerequisites, which differ from run to run, and what stands for each.
    aliases: Vec<(String, String)>,
}

impl<'a> Substitutions<'a> {
    pub(super) fn of(provider: &'a RealProvider, owner: Option<String>) -> Self {
        let fresh = || {
            let random = RandomState::new().hash_one(0).to_le_bytes();
            let letters = random[..7].iter().map(|byte| char::from(b'a' + byte % 26));
            provider.settings.prefix.as_deref().unwrap_or(STEM).chars().chain(letters).collect()
        };
        let (copies, aliases) = Default::default();
        Self { secrets: &provider.secrets, owner: owner.unwrap_or_else(fresh), copies, aliases }
    }

    pub(super) fn outward(&self, values: &Value) -> Value {
        self.secrets.reveal(&each_text(values, &|text| text.replace(STEM, &self.owner)))
    }

    /// Remembers an object's sensitive values. Call it before translating the object, or any
    /// message about it, inward.
    pub(super) fn note_sensitive(&mut self, block: &Type, values: &Value) {
        let found = sensitive_texts(block, values).into_iter();
        let found = found.filter(|text| text.len() >= MIN_COPY && !text.contains(&self.owner));
        // A message may quote a key line by line.
        let found = found.collect_vec();
        let lines = found.iter().flat_map(|text| text.lines()).filter(|line| line.len() >= 32);
        self.copies.extend(found.iter().map(String::as_str).chain(lines).map(str::to_owned));
    }

    /// From now on, the values of a prerequisite that the server chose read `(name.attribute)`, so
    /// that two runs can be compared.
    pub(super) fn note_prerequisite<'n>(
        &mut self,
        name: &str,
        values: &'n Value,
        referred: impl Iterator<Item = &'n str>,
    ) {
        for attribute in [ID, "arn"].into_iter().chain(referred) {
            let text = values.field(attribute).as_str().unwrap_or_default();
            if text.len() >= MIN_COPY && !text.contains(&self.owner) {
                self.aliases.push((text.to_owned(), format!("({name}.{attribute})")));
            }
        }
        self.aliases.sort_by_key(|(text, _)| std::cmp::Reverse(text.len()));
    }

    pub(super) fn text_inward(&self, text: &str) -> String {
        let text =
            self.aliases.iter().fold(text.to_owned(), |text, (id, alias)| text.replace(id, alias));
        let text = self.copies.iter().fold(text, |text, copy| {
            if text.contains(copy) {
                text.replace(copy, &digest(&copy.as_str().into()))
            } else {
                text
            }
        });
        text.split(&self.owner).map(|piece| self.secrets.hide(piece)).join(STEM)
    }

    pub(super) fn inward(&self, block: &Type, values: &Value) -> Value {
        block.rebuild(
            &each_text(values, &|text| self.text_inward(text)),
            &mut |attribute, value| {
                let is_telling = value.is_known() && !value.is_null() && !value.is_zero();
                if attribute.sensitive && is_telling && !value.as_str().is_some_and(is_made_up) {
                    Value::String(digest(&value))
                } else {
                    value
                }
            },
        )
    }
}

/// Whether a text is one of the generator's, and so no secret.
fn is_made_up(text: &str) -> bool {
    text.strip_prefix(STEM).is_some_and(|ending| MADE_UP_ENDINGS.contains(&ending))
}

fn digest(value: &Value) -> String {
    format!("(sensitive {:08x})", SALT.hash_one(value) >> 32)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scenario::Attribute;

    #[test]
    fn what_comes_back_has_plain_names_and_no_secret() {
        let secrets = Secrets {
            variables: vec![("${env.TOKEN}".into(), "swordfish".into())],
            hidden: vec![("swordfish".into(), "${env.TOKEN}".into())],
        };
        let mut substitutions = Substitutions {
            secrets: &secrets,
            owner: "ciabc".into(),
            copies: Vec::new(),
            aliases: Vec::new(),
        };
        let written = Value::map([("name", "samestate_a ${env.TOKEN}".into())]);
        let mut real = substitutions.outward(&written);
        assert_eq!(real.field("name").as_str(), Some("ciabc_a swordfish"));

        real.insert("key", "open sesame".into());
        real.insert("url", "user:open sesame@host".into());
        let field = |name: &str| {
            (name.to_owned(), Attribute { sensitive: name == "key", ..Attribute::default() })
        };
        let block = Type::Block(["name", "key", "url"].map(field).into());
        substitutions.note_sensitive(&block, &real);
        let back = substitutions.inward(&block, &real);
        assert_eq!(back.field("name"), written.field("name"));
        assert!(!back.to_string().contains("sesame"), "{back}");
        assert_eq!(back, substitutions.inward(&block, &real));
    }
}
