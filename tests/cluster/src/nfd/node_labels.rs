//! How the master turns NodeFeatures into a node's labels, and keeps track of them.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::program::Program;
use crate::json::Json;

pub type Labels = BTreeMap<String, String>;

pub const PREFIX: &str = "feature.node.kubernetes.io/";
const ANNOTATIONS: &str = "nfd.node.kubernetes.io";

/// A node's labels that are in NFD's namespaces or that any instance tracks.
pub fn of(node: &Value) -> Labels {
    let annotations = node["metadata"]["annotations"].strings();
    let lists = annotations.iter().filter(|(key, _)| key.ends_with("nfd.node.kubernetes.io/feature-labels"));
    let tracked: Vec<_> = lists.flat_map(|(_, list)| list.split(',')).collect();
    let mut labels = node["metadata"]["labels"].strings();
    labels.retain(|name, _| is_own_namespace(split(name).0) || tracked.contains(&name.as_str()));
    labels
}

/// The whitelist sees a name without its namespace.
pub fn is_whitelisted(program: &Program, label: &str) -> bool {
    program.whitelist.as_ref().is_none_or(|pattern| pattern.is_match(split(label).1))
}

/// The labels that a master makes of one node's NodeFeatures.
pub fn merge(program: &Program, mut features: Vec<&Value>) -> Labels {
    let home = program.container.pod.namespace();
    features.sort_by_key(|feature| (feature.namespace() != home, feature.name(), feature.namespace()));
    let keeps_bare_names = program.flags.gate("DisableAutoPrefix") == Some(true)
        || (program.version < (18, 0) && program.config.boolean("autoDefaultNs") == Some(false));
    let denied = program.list("deny-label-ns", "denyLabelNs").unwrap_or_default();
    let extra = program.list("extra-label-ns", "extraLabelNs").unwrap_or_default();
    let allowed = |namespace: &str| {
        let reserved = is_within(namespace, "kubernetes.io") && !is_own_namespace(namespace);
        let matches = |entry: &String| {
            entry.strip_prefix('*').map_or(entry == namespace, |end| namespace.ends_with(end))
        };
        extra.iter().any(|entry| entry == namespace) || !(reserved || denied.iter().any(matches))
    };
    features
        .iter()
        .flat_map(|feature| feature["spec"]["labels"].strings())
        .map(|(name, value)| (if keeps_bare_names { name } else { qualified(&name) }, value))
        .filter(|(name, _)| allowed(split(name).0) && is_whitelisted(program, name))
        .collect()
}

/// The merge patch that makes `wanted` the tracked labels of `node`, unless they already are.
pub fn patch(program: &Program, node: &Value, wanted: &Labels) -> Option<Value> {
    let key = format!("{}/feature-labels", annotation_prefix(program));
    let (present, tracked) = (&node["metadata"]["labels"], node["metadata"]["annotations"][&key].text());
    let stale = tracked.split(',').filter(|name| !name.is_empty()).map(|name| (qualified(name), Value::Null));
    let mut labels: BTreeMap<_, _> = stale.collect();
    labels.extend(wanted.iter().map(|(name, value)| (name.clone(), json!(value))));
    labels.retain(|name, value| present[name] != *value);

    let mut names: Vec<_> = wanted.keys().map(|name| name.strip_prefix(PREFIX).unwrap_or(name)).collect();
    names.sort_unstable();
    let list = names.join(",");
    (!labels.is_empty() || list != tracked).then(
        || json!({"metadata": {"labels": labels, "annotations": {key: (!list.is_empty()).then_some(&list)}}}),
    )
}

/// The start of every annotation key of this master's instance.
pub fn annotation_prefix(program: &Program) -> String {
    match program.flags.get("instance") {
        None | Some("") => ANNOTATIONS.to_owned(),
        Some(instance) => format!("{instance}.{ANNOTATIONS}"),
    }
}

fn qualified(name: &str) -> String {
    if name.contains('/') { name.to_owned() } else { format!("{PREFIX}{name}") }
}

fn split(label: &str) -> (&str, &str) {
    label.split_once('/').unwrap_or(("", label))
}

fn is_own_namespace(namespace: &str) -> bool {
    is_within(namespace, "feature.node.kubernetes.io") || is_within(namespace, "profile.node.kubernetes.io")
}

fn is_within(namespace: &str, domain: &str) -> bool {
    namespace.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}
