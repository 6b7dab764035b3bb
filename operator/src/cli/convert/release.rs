//! A Helm release: its values in layers, and where among them the values of NFD's chart are.

use nfd_operands::{Diagnostic, Field, Version};
use serde_json::{Value, json};

use super::{Converted, chart, dropped, tree};
use crate::cli::finding::Finding;
use crate::cli::input::{Document, Input};

pub const CHART: &str = "node-feature-discovery";

const COMPONENT_KEYS: &[&str] = &["master", "worker", "topologyUpdater", "gc"];
const OTHER_KEYS: &[&str] = &[
    "checksumValuesOnly",
    "enableNodeFeatureApi",
    "featureGates",
    "fullnameOverride",
    "image",
    "imagePullSecrets",
    "nameOverride",
    "namespaceOverride",
    "postDeleteCleanup",
    "priorityClassName",
    "prometheus",
    "tls",
];

/// The values of one file, or of one place in it.
pub struct Layer {
    pub document: Document,
    /// Where in the document they are.
    pub at: Field,
    pub values: Value,
}

/// What is known of a release besides its values.
#[derive(Default)]
pub struct Release {
    /// Later layers win.
    pub layers: Vec<Layer>,
    /// The path to NFD's values; empty unless it is a subchart.
    pub subchart: Vec<String>,
    pub name: Option<String>,
    pub namespace: Option<String>,
    pub chart_version: Option<Version>,
    pub notes: Vec<Finding>,
}

impl Release {
    /// The documents that are not Kubernetes objects, read as `helm -f` reads them.
    pub fn of_values_files(input: &Input) -> anyhow::Result<Option<Self>> {
        let is_values =
            |document: &&Document| !document.keys().any(|key| key == "kind" || key == "apiVersion");
        let layer = |document: &Document| {
            let mut values = document.json("")?;
            // The first line of `helm get values`.
            tree::take(&mut values, "USER-SUPPLIED VALUES");
            tree::take(&mut values, "COMPUTED VALUES");
            values.is_object().then(|| Layer { document: document.clone(), at: Field::default(), values })
        };
        let layers: Vec<_> = input.documents.iter().filter(is_values).filter_map(layer).collect();
        let release = Self { layers, ..Self::default() };
        let values = release.values();
        let all_defaults = (!release.layers.is_empty() && tree::is_blank(&values)).then(Vec::new);
        Ok(locate(&values)?.or(all_defaults).map(|subchart| Self { subchart, ..release }))
    }

    /// All layers, merged.
    pub fn values(&self) -> Value {
        let mut values = json!({});
        self.layers.iter().for_each(|layer| tree::merge(&mut values, layer.values.clone()));
        values
    }

    pub fn convert(mut self, chart_version: Option<Version>) -> Converted {
        let all = self.values();
        let mut own = descend(&all, &self.subchart).cloned().unwrap_or_default();
        if let Some(first) = self.subchart.first() {
            // Helm hands the parent's globals down.
            if let Some(secrets) = tree::get(&all, "global.imagePullSecrets") {
                tree::put(&mut own, "global.imagePullSecrets", secrets.clone());
            }
            let keys = all.as_object().into_iter().flatten().map(|(key, _)| key.as_str());
            let others: Vec<_> = keys.filter(|key| key != first && *key != "global").collect();
            if let Some(other) = others.first() {
                let why = format!("what belongs to other charts ({})", others.join(", "));
                self.note(dropped(other, &crate::text::clipped(&why, 200)));
            }
        }
        let translation = chart::translate(own, chart_version.or(self.chart_version));
        for note in translation.notes {
            self.note(Diagnostic { field: Field(self.subchart.clone()).join(&note.field.0), ..note });
        }
        for Layer { document, .. } in &self.layers {
            let repeated = document.repeated_keys();
            self.notes.extend(repeated.into_iter().map(|note| Finding::about(document, None, note)));
        }

        let (mut metadata, mut spec) = (json!({}), translation.spec);
        if let Some(namespace) = translation.namespace.or(self.namespace) {
            metadata["namespace"] = namespace.into();
        }
        if let Some(name) = &self.name {
            tree::put(&mut spec, "adopt.helmRelease", name.as_str());
        }
        Converted { metadata, spec, notes: self.notes }
    }

    /// Locates a note about a value in the last layer that sets it.
    fn note(&mut self, note: Diagnostic) {
        let sets_it = |layer: &&Layer| descend(&layer.values, &note.field.0).is_some();
        if let Some(layer) = self.layers.iter().rfind(sets_it).or(self.layers.last()) {
            let field = layer.at.join(&note.field.0);
            self.notes.push(Finding::about(&layer.document, None, Diagnostic { field, ..note }));
        }
    }
}

/// Reads `0.18.3` or `v0.18.3`. The chart's version is that of the NFD that it installs.
pub fn exact_version(text: &str) -> Option<Version> {
    Version::of_text(text.trim_start_matches(['=', 'v'])).filter(|_| !text.contains(' '))
}

fn descend<'a>(tree: &'a Value, path: &[String]) -> Option<&'a Value> {
    path.iter().try_fold(tree, |node, step| node.get(step))
}

/// Why a mapping is assumed to be NFD's values, weakest reason first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Evidence {
    OnlyChartKeys,
    SomeChartKeysAtTheTop,
    Components,
    NamedNfd,
    NamedAsTheChart,
}

/// The path to NFD's values, which a parent chart may keep under any alias.
pub fn locate(values: &Value) -> anyhow::Result<Option<Vec<String>>> {
    let mut candidates = Vec::new();
    collect(values, &[], &mut candidates);
    let best = candidates.iter().map(|(evidence, _)| *evidence).max();
    candidates.retain(|(evidence, _)| Some(*evidence) == best);
    anyhow::ensure!(
        candidates.len() < 2,
        "NFD's values could be under {}; pass only the right ones",
        candidates.iter().map(|(_, path)| path.join(".")).collect::<Vec<_>>().join(" or ")
    );
    Ok(candidates.pop().map(|(_, path)| path))
}

fn collect(tree: &Value, path: &[String], found: &mut Vec<(Evidence, Vec<String>)>) {
    let Some(fields) = tree.as_object() else { return };
    let count = |keys: &[&str]| keys.iter().filter(|key| fields.contains_key(**key)).count();
    let (components, known) = (count(COMPONENT_KEYS), count(COMPONENT_KEYS) + count(OTHER_KEYS));
    let unknown = fields.len() - known - count(&["enabled", "global"]);
    let evidence = match path.last().map(String::as_str) {
        Some(CHART) => Some(Evidence::NamedAsTheChart),
        _ if known == 0 => None,
        Some(alias) if alias.to_lowercase().contains("nfd") => Some(Evidence::NamedNfd),
        None if components > 0 => Some(Evidence::Components),
        None => Some(Evidence::SomeChartKeysAtTheTop),
        Some(_) if components > 0 && unknown <= known => Some(Evidence::Components),
        Some(_) => (unknown == 0).then_some(Evidence::OnlyChartKeys),
    };
    found.extend(evidence.map(|evidence| (evidence, path.to_vec())));
    for (key, child) in fields {
        if key != "global" && !COMPONENT_KEYS.contains(&key.as_str()) {
            collect(child, &[path, std::slice::from_ref(key)].concat(), found);
        }
    }
}
