//! Provider requirements and configurations, and how they reach the blocks that name them.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::syntax::{Block, Expr, call, text, word};
use super::{Draft, Writer};
use crate::plugin::PROVIDER;
use crate::scenario::{Configuration, Repeat, Resource, Type, Value, address};

/// No registry has these, so nothing can be fetched in our provider's place.
pub(crate) const PROVIDER_SOURCE: &str = "samestate.test/samestate/sim";
pub(crate) const FORK_SOURCE: &str = "samestate.test/fork/sim";

pub(super) fn requirements(aliases: &[String], has_fork: bool) -> Block {
    let source = |source| ("source".to_owned(), text(source));
    let listed = Expr::Tuple(aliases.iter().map(word).collect());
    let listed = (!aliases.is_empty()).then(|| ("configuration_aliases".to_owned(), listed));
    let own = Expr::Object([source(PROVIDER_SOURCE)].into_iter().chain(listed).collect());
    let fork = has_fork
        .then(|| (Configuration::Fork.to_string(), Expr::Object(vec![source(FORK_SOURCE)])));
    Block::new("required_providers", &[])
        .arguments([(PROVIDER.to_owned(), own)].into_iter().chain(fork))
}

pub(super) fn fork() -> Block {
    let name = Configuration::Fork.to_string();
    Block::new("provider", &[&name]).arguments([("region", text(&name))])
}

impl Writer<'_> {
    fn alias(&self, configuration: &str) -> String {
        format!("{PROVIDER}.{}", self.local_name("", configuration))
    }

    /// How a block names its configuration, if that is not the default one.
    pub(super) fn provider_of(&self, block: &Resource) -> Option<String> {
        let name = block.configuration()?;
        Some(match block.provider {
            Some(Configuration::Fork) => name,
            Some(Configuration::PerKey) => format!("{}[each.key]", self.alias(&name)),
            _ => self.alias(&name),
        })
    }

    /// The aliases that the blocks inside a module name, which its caller has to pass.
    pub(super) fn aliases_in(&self, module: &str) -> Vec<String> {
        let inside = self
            .step()
            .resources
            .iter()
            .filter(|one| address::ancestors(&one.name).contains(&module));
        inside.filter_map(|one| self.provider_of(one)).unique().collect()
    }

    /// The `providers` argument of a module call. With one, nothing is inherited.
    pub(super) fn providers_for(&self, module: &Resource) -> Option<(&'static str, Expr)> {
        let (own, aliases) = (self.provider_of(module), self.aliases_in(&module.name));
        (own.is_some() || !aliases.is_empty()).then(|| {
            let default = (PROVIDER.to_owned(), own.unwrap_or(PROVIDER.into()));
            let passed = aliases.into_iter().map(|alias| (alias.clone(), alias));
            ("providers", Expr::Pairs([default].into_iter().chain(passed).collect()))
        })
    }

    /// Every block so far. An object needs its configuration until it is deleted.
    fn blocks_so_far(&self) -> impl Iterator<Item = &Resource> {
        self.scenario.steps[..=self.index].iter().flat_map(|step| &step.resources)
    }
}

impl Draft<'_> {
    /// Each has its own name as its `region`, by which the provider knows it.
    pub(super) fn configurations(&mut self) {
        let writer = self.writer;
        let named = writer.blocks_so_far().filter(|one| one.provider != Some(Configuration::Fork));
        for name in named.filter_map(Resource::configuration).unique() {
            let alias = ("alias", text(writer.local_name("", &name)));
            let mut arguments = vec![alias, ("region", text(&name))];
            let per_key =
                writer.blocks_so_far().filter(|one| one.provider == Some(Configuration::PerKey));
            if name == Configuration::PerKey.to_string() {
                let keys = per_key.flat_map(|one| match &one.repeat {
                    Some(Repeat::ForEach(keys)) => keys.clone(),
                    _ => BTreeSet::new(),
                });
                // The spare key keeps it from being the resource's own `for_each`, which engines warn of.
                let keys = keys.chain(["spare".into()]).unique().map(text).collect();
                arguments[1].1 =
                    Expr::Template(vec![text(format!("{name}[")), word("each.key"), text("]")]);
                arguments.insert(1, ("for_each", call("toset", [Expr::Tuple(keys)])));
            }
            let user = writer
                .step()
                .resources
                .iter()
                .find(|one| one.configuration().as_ref() == Some(&name));
            if let Some(user) = user.filter(|user| user.provider_token != Value::Null) {
                arguments.push((
                    "token",
                    self.expression(&user.name, &Type::String, &user.provider_token),
                ));
            }
            self.module("").blocks.push(Block::new("provider", &[PROVIDER]).arguments(arguments));
        }
    }
}
