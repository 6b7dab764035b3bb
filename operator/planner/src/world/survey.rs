//! Which NFD labels the cluster's pods select on. It takes a list of all pods, so it is made only
//! when a decision needs it.

use std::collections::BTreeMap;

use nfd_config::names::is_label_value;
use nfd_operands::Name;
use serde::Deserialize;

use super::World;
use super::affinity::Affinity;
use crate::state::{Guarded, WantedBy};

/// Any tenant can write a pod, so what is kept of its selectors is bounded. Past either limit, only the
/// value that the node has now will do.
const MAX_VALUES: usize = 8;
const MAX_SELECTORS_PER_LABEL: usize = 4;

/// By node, each NFD label that a pod there selects on, with the first such pod.
pub type Survey = BTreeMap<Name, Vec<Guarded>>;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Page {
    metadata: Continuation,
    items: Vec<Pod>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Continuation {
    r#continue: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Pod {
    metadata: Identity,
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Identity {
    namespace: String,
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    node_name: String,
    node_selector: BTreeMap<String, String>,
    affinity: Affinity,
}

impl World {
    /// Adds one page of a list of pods. Returns the token for the next page, if there is one.
    pub fn survey_page(&mut self, survey: &mut Survey, json: &str) -> serde_json::Result<Option<String>> {
        let page: Page = serde_json::from_str(json)?;
        for Pod { metadata, spec } in &page.items {
            let node = spec.affinity.node(&spec.node_name).and_then(|name| self.nodes.get_key_value(name));
            let Some((name, node)) = node else { continue };
            let by = WantedBy::Pod(format!("{}/{}", metadata.namespace, metadata.name).into());
            for (key, values) in spec.requirements(&node.labels) {
                let will_do = |value: &&str| values.is_empty() || values.contains(value);
                let Some(current) = node.labels.get(key).filter(will_do) else { continue };
                let known = survey.entry(name.clone()).or_default();
                let is_too_much = values.len() > MAX_VALUES
                    || known.iter().filter(|known| *known.key == *key).count() >= MAX_SELECTORS_PER_LABEL;
                let values = if is_too_much { vec![current] } else { values };
                let values = values.into_iter().filter(|value| is_label_value(value));
                let values = values.map(|value| self.names.text(value)).collect();
                let wanted = Guarded { key: self.names.text(key), values, by: by.clone() };
                if !known.iter().any(|known| known.is_like(&wanted)) {
                    known.push(wanted);
                }
            }
        }
        Ok(Some(page.metadata.r#continue).filter(|token| !token.is_empty()))
    }
}

impl Spec {
    /// Each label that it needs, with the values that will do.
    fn requirements<'a>(
        &'a self,
        labels: &'a super::Labels,
    ) -> impl Iterator<Item = (&'a str, Vec<&'a str>)> {
        let selected = self.node_selector.iter().map(|(key, value)| (key.as_str(), vec![value.as_str()]));
        let required = self.affinity.requirements().filter_map(|required| {
            let values = match required.operator.as_str() {
                "Exists" => Vec::new(),
                "In" => required.values.iter().map(String::as_str).collect(),
                "Gt" | "Lt" => vec![labels.get(&required.key)?],
                _ => return None,
            };
            Some((required.key.as_str(), values))
        });
        selected.chain(required)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::world::{Labels, Node};

    #[test]
    fn selectors_and_required_affinities_count_and_preferences_do_not() {
        let mut world = World::default();
        let labels = Labels(["a=1", "b=2", "c=3", "d=4"].map(Name::from).into());
        world.nodes.insert("gpu".into(), Node { labels, ..Node::default() });
        let term = |key, operator| json!({"matchExpressions": [{"key": key, "operator": operator, "values": ["2", "5"]}]});
        let page = json!({"items": [{"metadata": {"namespace": "gpu", "name": "driver"}, "spec": {
            "nodeName": "gpu",
            "nodeSelector": {"a": "1", "not-nfds": "x"},
            "affinity": {"nodeAffinity": {
                "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term("b", "In"), term("c", "NotIn")]},
                "preferredDuringSchedulingIgnoredDuringExecution": [{"preference": term("d", "Exists")}],
            }},
        }}]});
        let mut survey = Survey::new();
        assert_eq!(world.survey_page(&mut survey, &page.to_string()).unwrap(), None);
        let found: Vec<_> = survey["gpu"].iter().map(|wanted| (&*wanted.key, wanted.values.len())).collect();
        assert_eq!(found, [("a", 1), ("b", 2)]);
    }
}
