//! The files that are generated from the API types. `make generate` rewrites them.

use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

use serde_json::{Value, json};
use zabra_operator::api;

fn check(path: &str, expected: &str) {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path);
    if env::var_os("ZABRA_GENERATE").is_some() {
        fs::write(&file, expected).unwrap();
    }
    assert!(fs::read_to_string(file).unwrap() == expected, "{path} is stale: run `make generate`");
}

#[test]
fn the_crds_match_the_types() {
    for crd in api::definitions() {
        check(&format!("crds/{}.yaml", crd.spec.names.plural), &api::to_yaml(&crd).unwrap());
    }
}

#[test]
fn the_reference_matches_the_types() {
    let mut page = String::from(
        "# CRD reference\n\n\
         <!-- Generated from operator/src/api by `make generate`. -->\n\n\
         All resources are namespaced, in `zabra.dev/v1alpha1`. Durations are written like `90s`, \
         `10m` or `1h30m`, and sizes like `512Mi` or `20Gi`. [The operator](operator.md) explains \
         how they are acted on.\n",
    );
    for crd in api::definitions() {
        let version = json!(crd.spec.versions[0]);
        let schema = &version["schema"]["openAPIV3Schema"];
        write!(page, "\n## {}\n\n{}\n\n", crd.spec.names.kind, description(schema)).unwrap();
        page.push_str("| Field | Type | Default | Meaning |\n|---|---|---|---|\n");
        rows(&mut page, "spec", &schema["properties"]["spec"]);
        page.push_str("\n| Field | Type | Meaning |\n|---|---|---|\n");
        rows(&mut page, "status", &schema["properties"]["status"]);
    }
    check("docs/crd-reference.md", &page);
}

fn rows(page: &mut String, path: &str, schema: &Value) {
    // Kubernetes documents the first two, and the last repeats the spec.
    if ["spec.resources", "status.conditions[]", "status.accepted"].contains(&path) {
        return;
    }
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let is_required = schema["required"].as_array().is_some_and(|r| r.contains(&json!(name)));
        let default = match &field["default"] {
            _ if path.starts_with("status") => String::new(),
            _ if is_required => " required |".to_owned(),
            Value::String(text) => format!(" `{text}` |"),
            Value::Null | Value::Object(_) => " |".to_owned(),
            value => format!(" `{value}` |"),
        };
        let (kind, meaning) = (type_of(field), description(field));
        writeln!(page, "| `{path}.{name}` | {kind} |{default} {meaning} |").unwrap();
        rows(page, &format!("{path}.{name}"), field);
        rows(page, &format!("{path}.{name}[]"), &field["items"]);
    }
}

fn type_of(schema: &Value) -> String {
    if let Some(values) = schema["enum"].as_array() {
        let values: Vec<_> =
            values.iter().flat_map(Value::as_str).map(|v| format!("`{v}`")).collect();
        return values.join(", ");
    }
    match schema["type"].as_str().unwrap() {
        "array" => format!("list of {}", type_of(&schema["items"])),
        _ if schema["additionalProperties"].is_object() => "map of string".to_owned(),
        other => other.to_owned(),
    }
}

fn description(schema: &Value) -> String {
    schema["description"].as_str().expect("every field is documented").replace('\n', " ")
}
