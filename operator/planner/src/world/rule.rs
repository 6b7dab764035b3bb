//! Which labels a NodeFeatureRule may make, so that an edit of a rule is not blamed on a rollout.

use std::collections::BTreeMap;

use nfd_operands::{Name, Patterns};
use serde::Deserialize;

use super::meta::Parts;

/// A NodeFeatureRule object.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rule {
    /// Its uid and generation.
    pub version: Name,
    /// The keys of the labels that it may make.
    pub labels: Patterns,
    /// Whether it depends on what other rules have matched.
    pub has_back_reference: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    rules: Vec<Entry>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Entry {
    labels: BTreeMap<String, String>,
    labels_template: String,
}

impl Rule {
    pub(super) fn read(json: &str) -> serde_json::Result<Self> {
        let Parts::<Spec> { metadata, spec, .. } = serde_json::from_str(json)?;
        let keys = |entry: Entry| entry.labels.into_keys().chain(keys_of_template(&entry.labels_template));
        Ok(Self {
            version: format!("{}/{}", metadata.uid, metadata.generation).into(),
            labels: Patterns(spec.rules.into_iter().flat_map(keys).collect()),
            has_back_reference: json.contains("rule.matched"),
        })
    }
}

/// The key of each `key=value` line, with a `*` for each action.
fn keys_of_template(template: &str) -> Vec<String> {
    let texts: Vec<_> =
        template.split("{{").map(|part| part.split_once("}}").map_or(part, |(_, text)| text)).collect();
    texts.join("*").lines().filter_map(|line| Some(line.split_once('=')?.0.replace(' ', ""))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_may_make_its_static_labels_and_what_its_template_spells() {
        let template = "{{ range .pci.device }}\n  vendor-{{ .vendor }}.present=true\n{{ end }}";
        let rules = serde_json::json!([{"labels": {"x.io/gpu": "true"}, "labelsTemplate": template}]);
        let rule = Rule::read(&format!(r#"{{"metadata": {{}}, "spec": {{"rules": {rules}}}}}"#)).unwrap();
        let keys = [
            "x.io/gpu",
            "feature.node.kubernetes.io/vendor-10de.present",
            "feature.node.kubernetes.io/pci-10de.present",
        ];
        assert_eq!(keys.map(|key| rule.labels.matches(key)), [true, true, false]);
    }
}
