//! Pairs of values that pass validation, and that the API then refuses together.

use itertools::Itertools;

use super::ValuePool;
use crate::scenario::origin::STEM;
use crate::scenario::{Path, Value};
use crate::trace::Complaint;

/// Two attributes, each with its value, or with `None` if any value will do.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Clash([(String, Option<Value>); 2]);

impl Clash {
    fn is_in(&self, config: &Value) -> bool {
        self.0.iter().all(|(name, value)| match value {
            Some(value) => config.field(name) == value,
            None => !config.field(name).is_null(),
        })
    }
}

impl ValuePool {
    /// Notes that the error `text` has refused `config` for these two attributes.
    pub(super) fn note_clash(&mut self, config: &Value, names: [&String; 2], text: &str) {
        let clash = Clash(names.map(|name| {
            let value = config.field(name);
            let is_arbitrary =
                value.as_str().is_some_and(|own| own.contains(STEM) && !text.contains(own));
            (name.clone(), (!is_arbitrary).then(|| value.clone()))
        }));
        if !self.learnt.proven.iter().any(|config| clash.is_in(config)) {
            self.clashes.insert(clash);
        }
    }

    pub(super) fn forget_clashes_in(&mut self, accepted: &Value) {
        self.clashes.retain(|clash| !clash.is_in(accepted));
    }

    /// What validation would say of `config`, if it knew what the API has refused.
    pub(super) fn clashes_in(&self, config: &Value) -> Vec<Complaint> {
        let complaint = |Clash([(one, _), (other, _)]): &Clash| Complaint {
            at: Path::attribute(one),
            text: format!("conflicts with `{other}`"),
        };
        self.clashes.iter().filter(|clash| clash.is_in(config)).map(complaint).collect_vec()
    }
}
