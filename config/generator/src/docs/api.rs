//! The API reference, from the CRD's schema.

use nfd_crds::definitions::node_feature_discovery;
use serde_json::Value;

use super::table;
use crate::files::NOTICE;

/// Kubernetes' own types, by the fields that hold them. The schema has lost their names.
const EMBEDDED: &[(&str, &[&str])] = &[
    ("Affinity", &["affinity"]),
    ("Condition", &["conditions"]),
    ("Container", &["initContainers"]),
    ("EnvVar", &["extraEnvs", "masterEnvs", "workerEnvs"]),
    ("LocalObjectReference", &["imagePullSecrets"]),
    ("NetworkPolicyEgressRule", &["egress"]),
    ("NetworkPolicyIngressRule", &["ingress"]),
    ("PodSecurityContext", &["podSecurityContext"]),
    ("ResourceRequirements", &["resources"]),
    ("SecurityContext", &["securityContext"]),
    ("Toleration", &["tolerations", "masterTolerations", "workerTolerations"]),
];

/// A field's path, type and description.
type Row = [String; 3];

pub fn page() -> String {
    let crd = node_feature_discovery();
    let root = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
    let (spec, status) = (&root["properties"]["spec"], &root["properties"]["status"]);
    let components: Vec<_> = fields(&spec["properties"]["components"]).collect();
    let is_common = |row: &Row| components.iter().all(|(_, schema)| rows("", schema).contains(row));

    let mut page = format!(
        "<!-- {NOTICE} -->\n# API reference\n\n\
         `NodeFeatureDiscovery` in `nfd.kubernetes.io/v1`, short name `nfd`. {}\n\n\
         Capitalised types are Kubernetes' own. `kubectl explain nfd.spec` shows the same text.\n",
        description(root)
    );
    let mut section = |title: &str, text: &str, rows: Vec<Row>| {
        page += &format!("\n## {title}\n\n{text}\n\n{}", table(["Field", "Type", "Meaning"], rows));
    };
    let general = rows("", spec).into_iter().filter(|[path, ..]| !path.starts_with("`components."));
    section("spec", description(spec), general.collect());
    let common = components.iter().take(1).flat_map(|(_, schema)| rows("", schema)).filter(is_common);
    section("spec.components.*", "Every component has these.", common.collect());
    for (name, schema) in &components {
        let own = rows("", schema).into_iter().filter(|row| !is_common(row));
        section(&format!("spec.components.{name}"), description(schema), own.collect());
    }
    section("status", description(status), rows("", status));
    page
}

/// Every field below `schema`. A field that is shaped like an earlier sibling only refers to it.
fn rows(prefix: &str, schema: &Value) -> Vec<Row> {
    let mut all = Vec::new();
    for (name, field) in fields(schema) {
        let embedded = EMBEDDED.iter().find(|(_, fields)| fields.contains(&name.as_str())).map(|row| row.0);
        let twin = fields(schema).take_while(|(other, _)| *other != name).find(|(_, other)| {
            field.get("properties").is_some_and(|properties| *properties == other["properties"])
        });
        let type_ = twin.map_or_else(|| type_of(field, embedded), |(twin, _)| format!("as `{twin}`"));
        let words = description(field).replace('*', "\\*").replace('<', "\\<");
        all.push([format!("`{prefix}{name}`"), type_, words]);
        if embedded.is_none() && twin.is_none() {
            all.extend(rows(&format!("{prefix}{name}."), field));
            all.extend(rows(&format!("{prefix}{name}[]."), &field["items"]));
            all.extend(rows(&format!("{prefix}{name}.*."), &field["additionalProperties"]));
        }
    }
    all
}

fn type_of(schema: &Value, embedded: Option<&str>) -> String {
    match (schema.get("items"), schema.get("additionalProperties"), embedded) {
        (Some(item), ..) => format!("list of {}", type_of(item, embedded)),
        (_, _, Some(name)) => name.into(),
        (_, Some(value), _) => format!("map of {}", type_of(value, None)),
        _ => schema["type"].as_str().unwrap_or("integer or string").into(),
    }
}

fn fields(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    schema["properties"].as_object().into_iter().flatten()
}

fn description(schema: &Value) -> &str {
    schema["description"].as_str().unwrap_or_default()
}
