//! `nfd-operator convert`: our resource, from a predecessor's resource or from Helm values.
//!
//! `resource` translates a resource. `flux` and `release` find the values of a Helm release, which
//! `chart` and `component` translate while `values` keeps track of what they have read.

mod chart;
mod component;
mod defaults;
mod flux;
mod release;
mod resource;
mod tree;
mod values;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use nfd_operands::{Diagnostic, DiagnosticReason as Reason, Field, Kind, Version, yaml};
use serde_json::{Value, json};

use self::release::Release;
use super::finding::{self, Finding};
use super::input::{Document, Input, Source};
use super::{Cluster, UsageError, examine};

#[derive(Args)]
pub struct Flags {
    /// An OpenShift or older resource, Helm values (later files win) or a Flux HelmRelease; - for
    /// standard input
    files: Vec<PathBuf>,
    /// The version of NFD's chart that the values are for [default: the HelmRelease's, the image tag's,
    /// then the newest]
    #[arg(long, value_name = "VERSION", value_parser = parse_chart_version)]
    chart_version: Option<Version>,
    /// The name of the result [default: the input's, or nfd]
    #[arg(long)]
    name: Option<String>,
    /// The Helm release whose workloads the operator is to take over
    #[arg(long, value_name = "NAME")]
    helm_release: Option<String>,
}

/// One resource, and the findings about the input that it came from.
struct Converted {
    metadata: Value,
    spec: Value,
    notes: Vec<Finding>,
}

pub fn run(flags: &Flags, cluster: &Cluster) -> anyhow::Result<ExitCode> {
    let input = Input::read(&flags.files)?;
    if !input.unreadable.is_empty() {
        finding::print(&finding::syntax_errors(&input))?;
        return Ok(ExitCode::FAILURE);
    }
    let converted = convert(&input, flags)?;
    if converted.len() > 1 && (flags.name.is_some() || flags.helm_release.is_some()) {
        let message = format!("the input yields {} resources; convert them one by one", converted.len());
        return Err(UsageError(message).into());
    }
    let manifests = converted.iter().map(|one| yaml::to_string(&manifest(one, flags, cluster)));
    let text = manifests.collect::<Vec<_>>().join("---\n");
    std::io::stdout().write_all(text.as_bytes())?;

    let mut findings: Vec<_> = converted.into_iter().flat_map(|one| one.notes).collect();
    findings.extend(input.documents.iter().filter_map(openshift_rule_warning));
    findings.sort_by_key(|found| (found.source.name.clone(), found.position.line));
    // The input's ConfigMaps are kept, because the result may refer to them.
    let mut result = Input { documents: input.documents, ..Input::default() };
    result.documents.retain(|document| document.kind == "ConfigMap");
    result.add(Source { name: "<result>".into(), text });
    findings.extend(examine::all_findings(&result, cluster.offline_namespace()));
    finding::print(&findings)?;
    Ok(if finding::has_errors(&findings) { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn convert(input: &Input, flags: &Flags) -> anyhow::Result<Vec<Converted>> {
    let mut converted: Vec<_> = input.resources().map(resource::convert).collect();
    let mut releases = flux::releases(input)?;
    releases.extend(Release::of_values_files(input)?);
    converted.extend(releases.into_iter().map(|release| release.convert(flags.chart_version)));
    anyhow::ensure!(
        !converted.is_empty(),
        "the input holds no NodeFeatureDiscovery, no HelmRelease of NFD and no values of its chart"
    );
    Ok(converted)
}

fn manifest(converted: &Converted, flags: &Flags, cluster: &Cluster) -> Value {
    let (mut metadata, mut spec) = (converted.metadata.clone(), converted.spec.clone());
    if flags.name.is_some() || metadata["name"].is_null() {
        tree::put(&mut metadata, "name", flags.name.as_deref().unwrap_or("nfd"));
    }
    if let Some(namespace) = cluster.namespace.as_deref().filter(|_| metadata["namespace"].is_null()) {
        tree::put(&mut metadata, "namespace", namespace);
    }
    if let Some(release) = &flags.helm_release {
        tree::put(&mut spec, "adopt.helmRelease", release.as_str());
    }
    let kind = Kind::NodeFeatureDiscovery;
    json!({"apiVersion": kind.api_version(), "kind": kind.name(), "metadata": metadata, "spec": spec})
}

/// Rules in OpenShift's own API group stop making labels, and nothing else would say so.
fn openshift_rule_warning(document: &Document) -> Option<Finding> {
    let is_rule = document.kind == "NodeFeatureRule";
    (is_rule && document.is_in_openshift_group()).then(|| {
        let why = "NFD does not read rules of this group; apply a copy as nfd.k8s-sigs.io/v1alpha1";
        Finding::about(document, None, dropped("apiVersion", why))
    })
}

/// A warning that the setting at this dotted path is not in the result.
fn dropped(path: &str, why: &str) -> Diagnostic {
    Diagnostic::warning(Reason::DroppedKey, Field::of(path), format!("not carried over: {why}"))
}

fn parse_chart_version(text: &str) -> Result<Version, String> {
    release::exact_version(text).ok_or_else(|| "write all three numbers, like 0.18.3".into())
}
