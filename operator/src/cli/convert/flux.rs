//! Reads a Flux HelmRelease, with the sources and ConfigMaps in the same input.

use nfd_config::yaml::{self, Limits};
use nfd_operands::release::RELEASES;
use nfd_operands::{Diagnostic, DiagnosticReason as Reason, Field, Version};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

use super::release::{CHART, Layer, Release, exact_version, locate};
use super::{dropped, tree};
use crate::cli::finding::Finding;
use crate::cli::input::{Document, Input};

/// The fields of a HelmRelease's spec that we need, except for the chart's name and version.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct HelmReleaseSpec {
    release_name: Lenient<String>,
    target_namespace: Lenient<String>,
    chart_ref: Lenient<Reference>,
    values_from: Lenient<Vec<Lenient<Reference>>>,
    values: Option<Value>,
}

/// A `chartRef`, or an item of `valuesFrom`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Reference {
    kind: Lenient<String>,
    name: Lenient<String>,
    values_key: Lenient<Option<String>>,
    target_path: Lenient<Option<String>>,
    optional: Lenient<bool>,
}

/// A value of the wrong type, such as a variable that Flux has yet to substitute, counts as absent.
#[derive(Default)]
struct Lenient<T>(T);

impl<'de, T: DeserializeOwned + Default> Deserialize<'de> for Lenient<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(T::deserialize(Value::deserialize(deserializer)?).unwrap_or_default()))
    }
}

/// The HelmReleases that install NFD, directly or as a subchart.
pub fn releases(input: &Input) -> anyhow::Result<Vec<Release>> {
    let documents = input.documents.iter().filter(|document| document.kind == "HelmRelease");
    documents.filter_map(|document| read(input, document).transpose()).collect()
}

fn read(input: &Input, document: &Document) -> anyhow::Result<Option<Release>> {
    let spec = HelmReleaseSpec::deserialize(document.json("spec").unwrap_or_default()).unwrap_or_default();
    let non_empty = |Lenient(text): &Lenient<String>| Some(text.clone()).filter(|text| !text.is_empty());
    let (name, target) = (&document.name, non_empty(&spec.target_namespace));
    let default_name = target.as_ref().map_or(name.clone(), |target| format!("{target}-{name}"));
    let mut release = Release {
        name: non_empty(&spec.release_name).or(Some(default_name)),
        namespace: target.or(document.namespace.clone()),
        ..Release::default()
    };
    add_layers(&mut release, input, document, &spec);
    if document.json("spec.postRenderers").is_some() {
        let why = "the operator renders the workloads itself; look for the patched fields in spec.components";
        release.notes.push(Finding::about(document, None, dropped("spec.postRenderers", why)));
    }

    let documents = [Some(document), find(input, &spec.chart_ref.0)].into_iter().flatten();
    let first_of = |paths: &[&str]| {
        documents.clone().find_map(|document| paths.iter().find_map(|path| document.verbatim(path)))
    };
    let chart = first_of(&["spec.chart.spec.chart", "spec.url", "spec.chart"]);
    let chart = chart.map_or_else(|| format!("{name} {}", spec.chart_ref.0.name.0), String::from);
    let last_step = chart.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
    if last_step.contains(CHART) || last_step.contains("nfd") {
        let wanted =
            first_of(&["spec.chart.spec.version", "spec.ref.semver", "spec.ref.tag", "spec.version"]);
        release.chart_version = wanted.and_then(resolve_version);
        return Ok(Some(release));
    }
    // Another chart's version says nothing about NFD's, and its own top-level keys are not NFD's.
    let subchart = locate(&release.values())?.filter(|path| !path.is_empty());
    Ok(subchart.map(|subchart| Release { subchart, ..release }))
}

/// Flux takes the last patch for a range within one minor, such as `0.17.x` or `~0.17.1`.
fn resolve_version(wanted: &str) -> Option<Version> {
    exact_version(wanted).or_else(|| {
        let range = Some(wanted).filter(|range| !range.contains([' ', '|']))?;
        let minor =
            range.trim_start_matches(['~', '^', 'v']).strip_prefix("0.")?.split('.').next()?.parse().ok()?;
        let known = RELEASES.iter().map(|release| release.latest).find(|latest| latest.minor == minor);
        Some(known.unwrap_or(Version { minor, patch: 0 }))
    })
}

/// In Flux's order: `valuesFrom`, then `values`, then the references that have a `targetPath`.
fn add_layers(release: &mut Release, input: &Input, document: &Document, spec: &HelmReleaseSpec) {
    let mut targeted = Vec::new();
    for (index, Lenient(reference)) in spec.values_from.0.iter().enumerate() {
        match referenced(input, reference) {
            Ok(layer) if reference.target_path.0.is_some() => targeted.push(layer),
            Ok(layer) => release.layers.push(layer),
            Err(why) => {
                let diagnostic = if reference.optional.0 { Diagnostic::warning } else { Diagnostic::error };
                let missing = diagnostic(Reason::ValuesMissing, Field::spec("valuesFrom").item(index), why);
                release.notes.push(Finding::about(document, None, missing));
            }
        }
    }
    let values = spec.values.clone().unwrap_or(json!({}));
    release.layers.push(Layer { document: document.clone(), at: Field::spec("values"), values });
    release.layers.extend(targeted);
}

fn referenced(input: &Input, reference: &Reference) -> Result<Layer, String> {
    let (kind, name) = (&reference.kind.0, &reference.name.0);
    let key = reference.values_key.0.as_deref().unwrap_or("values.yaml");
    let section = if kind == "Secret" { "stringData" } else { "data" };
    let found = find(input, reference).and_then(|from| Some((from, from.strings(section).remove(key)?)));
    let (document, text) = found.ok_or_else(|| {
        format!(
            "the result lacks these values; pass a file that has {kind} {name}, with {key} under {section}"
        )
    })?;
    let mut values = json!({});
    match &reference.target_path.0 {
        Some(path) if path.contains(['[', '\\']) => {
            return Err(format!("the result lacks {path}, which is no plain path; move it to spec.values"));
        }
        Some(path) if path.split('.').count() > Limits::MANIFEST.depth => {
            return Err("the result lacks this value, whose targetPath nests too deep; shorten it".into());
        }
        Some(path) => tree::put(&mut values, path, tree::unquoted(text.into())),
        None => {
            let roots = yaml::documents(&text, Limits::MANIFEST).map_err(|error| {
                format!("{key} of {kind} {name} is no YAML: line {}: {error}", error.position.line)
            })?;
            let layers = roots.iter().filter(|root| !root.is_null());
            layers.for_each(|root| tree::merge(&mut values, root.to_json()));
        }
    }
    Ok(Layer { document: document.clone(), at: Field(vec![section.into(), key.into()]), values })
}

fn find<'a>(input: &'a Input, Reference { kind, name, .. }: &Reference) -> Option<&'a Document> {
    input.named(&kind.0, &name.0).next().filter(|_| !name.0.is_empty())
}
