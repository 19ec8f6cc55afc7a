//! The published JSON Schemas are made from the types that read the files.

use std::path::Path;

use schemars::{Schema, schema_for};

fn assert_published(name: &str, schema: &Schema) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("schemas").join(name);
    let text = serde_json::to_string_pretty(schema).unwrap() + "\n";
    if std::env::var_os("UPDATE_SCHEMAS").is_some() {
        std::fs::write(&path, &text).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).unwrap() == text,
        "run `UPDATE_SCHEMAS=1 cargo test --lib schemas`"
    );
}

#[test]
fn the_published_schemas_are_current() {
    assert_published("scenario.json", &schema_for!(crate::Scenario));
    assert_published("settings.json", &schema_for!(super::config::Config));
}
