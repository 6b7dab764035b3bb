//! Reads a Flux HelmRelease, with the sources and ConfigMaps that stand beside it.

use nfd_config::yaml::{self, Limits, Node};
use nfd_operands::release::RELEASES;
use nfd_operands::{Diagnostic, Field, Version};
use serde_json::json;

use super::release::{CHART, Layer, Release, exact_version, locate};
use super::{dropped, tree};
use crate::cli::finding::Finding;
use crate::cli::input::{Document, Input};

/// The HelmReleases that install NFD, be it as a subchart.
pub fn releases(input: &Input) -> anyhow::Result<Vec<Release>> {
    let documents = input.documents.iter().filter(|document| document.text("kind") == "HelmRelease");
    documents.filter_map(|document| read(input, document).transpose()).collect()
}

fn read(input: &Input, document: &Document) -> anyhow::Result<Option<Release>> {
    let text = |path| Some(document.text(path)).filter(|text| !text.is_empty());
    let (name, target) = (document.text("metadata.name"), text("spec.targetNamespace"));
    let default_name = target.map_or(name.into(), |target| format!("{target}-{name}"));
    let mut release = Release {
        name: Some(text("spec.releaseName").map_or(default_name, String::from)),
        namespace: target.or(document.namespace()).map(String::from),
        ..Release::default()
    };
    add_layers(&mut release, input, document);
    if document.get("spec.postRenderers").is_some() {
        let why = "the operator renders the workloads itself; look for the patched fields in spec.components";
        release.notes.push(Finding::about(document, None, dropped("spec.postRenderers", why)));
    }

    let source = beside(input, document.text("spec.chartRef.kind"), document.text("spec.chartRef.name"));
    let first_of = |paths: &[&str]| {
        let places =
            [document].into_iter().chain(source).flat_map(|from| paths.iter().map(|path| from.get(path)));
        places.flatten().find_map(Node::as_scalar).map(|scalar| scalar.text.to_string())
    };
    let chart = first_of(&["spec.chart.spec.chart", "spec.url", "spec.chart"]);
    let chart = chart.unwrap_or_else(|| format!("{name} {}", document.text("spec.chartRef.name")));
    let last_step = chart.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
    if last_step.contains(CHART) || last_step.contains("nfd") {
        let wanted =
            first_of(&["spec.chart.spec.version", "spec.ref.semver", "spec.ref.tag", "spec.version"]);
        release.chart_version = wanted.as_deref().and_then(resolve_version);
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
fn add_layers(release: &mut Release, input: &Input, document: &Document) {
    let mut targeted = Vec::new();
    let references = document.get("spec.valuesFrom").map(Node::items).unwrap_or_default();
    for (index, reference) in references.iter().enumerate() {
        match referenced(input, reference) {
            Ok(layer) if reference.get("targetPath").is_some() => targeted.push(layer),
            Ok(layer) => release.layers.push(layer),
            Err(why) => {
                let is_optional = reference.to_json()["optional"] == true;
                let diagnostic = if is_optional { Diagnostic::warning } else { Diagnostic::error };
                let missing = diagnostic("ValuesMissing", Field::spec("valuesFrom").item(index), why);
                release.notes.push(Finding::about(document, None, missing));
            }
        }
    }
    let inline = document.get("spec.values").map(Node::to_json).filter(|values| !values.is_null());
    let values = inline.unwrap_or(json!({}));
    release.layers.push(Layer { document: document.clone(), at: Field::spec("values"), values });
    release.layers.extend(targeted);
}

fn referenced(input: &Input, reference: &Node) -> Result<Layer, String> {
    let field = |name| reference.get(name).and_then(Node::as_str);
    let (kind, name) = (field("kind").unwrap_or_default(), field("name").unwrap_or_default());
    let key = field("valuesKey").unwrap_or("values.yaml");
    let section = if kind == "Secret" { "stringData" } else { "data" };
    let found =
        beside(input, kind, name).and_then(|from| Some((from, from.get(section)?.get(key)?.as_str()?)));
    let (document, text) = found.ok_or_else(|| {
        format!(
            "the result lacks these values; pass a file that has {kind} {name}, with {key} under {section}"
        )
    })?;
    let mut values = json!({});
    match field("targetPath") {
        Some(path) if path.contains(['[', '\\']) => {
            return Err(format!("the result lacks {path}, which is no plain path; move it to spec.values"));
        }
        Some(path) if path.split('.').count() > Limits::MANIFEST.depth => {
            return Err("the result lacks this value, whose targetPath nests too deep; shorten it".into());
        }
        Some(path) => tree::put(&mut values, path, tree::unquoted(text.into())),
        None => {
            let roots = yaml::documents(text, Limits::MANIFEST).map_err(|error| {
                format!("{key} of {kind} {name} is no YAML: line {}: {error}", error.position.line)
            })?;
            let layers = roots.iter().filter(|root| !root.is_null());
            layers.for_each(|root| tree::merge(&mut values, root.to_json()));
        }
    }
    Ok(Layer { document: document.clone(), at: Field(vec![section.into(), key.into()]), values })
}

fn beside<'a>(input: &'a Input, kind: &str, name: &str) -> Option<&'a Document> {
    input.documents.iter().rfind(|document| !name.is_empty() && document.is(kind, name))
}
