//! Test helpers for the parsers of engine output: a batch to parse into, and corrupted inputs.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::{Value as Json, json};

use super::{Batch, Member, Tuning};
use crate::plugin::Catalogue;
use crate::scenario::Scenario;
use crate::trace::{Observation, Traits};

/// What `read` makes of one member, whose one resource is `sim_thing.a`.
pub(super) fn observe(read: impl FnOnce(&Catalogue, &mut Batch<'_>)) -> Observation {
    let file = json!({
        "format": 1,
        "schemas": {"thing": {"attributes": {"tags": {"type": {"set": "string"}}}}},
        "steps": [{"resources": [{"name": "a", "type": "thing"}]}],
    });
    let scenario = &Scenario::parse("fixture", &file.to_string()).unwrap();
    let member = Member {
        prefix: String::new(),
        scenario,
        index: 0,
        schemas: scenario.schemas.clone(),
        layouts: &Traits::default().layouts(scenario),
        cloud: Default::default(),
        prior: Default::default(),
        saved: Json::Null,
        said: Observation::default(),
    };
    let invocation = member.step().invocation();
    let mut batch = Batch {
        invocation,
        tuning: Tuning::Plain,
        members: vec![member],
        spared: false,
        is_patient: true,
    };
    read(&batch.catalogue(), &mut batch);
    batch.members.swap_remove(0).said
}

fn pointers(json: &Json, at: String, found: &mut Vec<String>) {
    let keys = json.as_object().into_iter().flatten().map(|(key, inner)| (key.clone(), inner));
    let indices = json
        .as_array()
        .into_iter()
        .flatten()
        .zip(0..)
        .map(|(inner, index): (_, u8)| (index.to_string(), inner));
    keys.chain(indices).for_each(|(step, inner)| pointers(inner, format!("{at}/{step}"), found));
    found.push(at);
}

/// The valid document `sound`, with up to three parts replaced by junk or by other parts of it.
pub(super) fn damaged(sound: Json) -> impl Strategy<Value = Json> {
    let mut places = Vec::new();
    pointers(&sound, String::new(), &mut places);
    let mut stock: Vec<Json> = places.iter().filter_map(|at| sound.pointer(at).cloned()).collect();
    stock.extend([
        Json::Null,
        json!(true),
        json!(-1),
        json!(1e300),
        json!([]),
        json!({}),
        json!([[]]),
    ]);
    let junk = prop_oneof![3 => select(stock), 1 => r#"(sim_thing|module|data|::|[a0é.$\[\]"\\]){0,8}"#.prop_map(Json::from)];
    prop::collection::vec((any::<Index>(), junk), 1..=3).prop_map(move |edits| {
        let mut json = sound.clone();
        for (place, junk) in edits {
            json.pointer_mut(place.get::<String>(&places))
                .into_iter()
                .for_each(|part| *part = junk.clone());
        }
        json
    })
}

/// The items of an array, one to a line.
pub(super) fn lines(json: &Json) -> String {
    itertools::join(json.as_array().into_iter().flatten(), "\n")
}
