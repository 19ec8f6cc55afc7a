use super::origin::are_equivalent;
use super::{Case, Symptom, Verdict};
use crate::scenario::Path;
use crate::scenario::origin::{View, data_source_of};

rule! {
    /// A data source reads the values that the resource of the same name has configured.
    ///
    /// It judges a real provider, at each refresh, in the attributes that both have. Where the object
    /// can be imported, only what an import reads counts. A value that is left unset is a minor
    /// finding.
    "data-source", Alone(check), needs: &[crate::trace::Evidence::ObservedObject]
}

fn check(case: &Case<'_>, verdict: &mut Verdict) {
    let Some(name) = case.scenario.tested().map(|own| own.name.as_str()) else { return };
    let Some(origin) = case.scenario.origin_of(name) else { return };
    for run in case.successes() {
        let read = run.record.after.get(&data_source_of(name));
        let Some((read, own)) =
            read.zip(run.step.resource(name)).filter(|_| run.step.command.only_refreshes())
        else {
            continue;
        };
        verdict.applies();
        for (attribute, actual) in read.values.entries() {
            let stored = run.stored(name).field(attribute);
            let is_imported = origin.view == Some(View::Import) && !origin.is_observed;
            let is_in_object = !is_imported || run.live(name).field(attribute) == stored;
            let is_configured = !own.values.field(attribute).without_zeros().is_null()
                && !stored.without_zeros().is_null();
            if is_configured && is_in_object && !are_equivalent(stored, actual) {
                let violation = match actual.without_zeros().is_null() {
                    true => run.violation(name, Symptom::DataSourceLeavesUnset).minor(),
                    false => run.violation(name, Symptom::DataSourceDisagrees),
                };
                verdict.violate(violation.at(&Path::attribute(attribute)).seeing(stored, actual));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::cloud::Object;
    use crate::oracle::fixture::{Fixture, note};
    use crate::scenario::Value;

    #[test]
    fn a_configured_value_must_be_read_as_it_is_stored() {
        let reading = |text: Value| {
            let config = json!([note("a", "x")]);
            let steps =
                json!([{"resources": config}, {"command": "refresh-only", "resources": config}]);
            let mut run = Fixture::run(steps).on_real_provider();
            let values = Value::map([("note", text), ("zone", "other".into())]);
            run.trace[1].after.insert(data_source_of("a"), Object { kind: "thing".into(), values });
            run
        };
        reading("X".into()).assert_passes(&RULE);
        reading("y".into()).assert_fails(&RULE, "its data source reads another value");
        reading(Value::Null).assert_fails(&RULE, "its data source leaves a value unset");
    }
}
