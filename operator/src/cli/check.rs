//! `nfd-operator check`: the operator's own validation, with no cluster.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, ValueEnum};
use nfd_config::yaml::{Node, Overwrite};
use nfd_operands::{Context, Diagnostic, Field, Severity};
use serde_json::json;

use super::Cluster;
use super::finding::{self, Finding};
use super::input::{Document, Input};
use crate::world::Desired;

/// More than this for one resource helps nobody.
const MOST_FINDINGS: usize = 200;

#[derive(Args)]
pub struct Flags {
    /// Files with resources and their ConfigMaps; - for standard input
    files: Vec<PathBuf>,
    /// Fail on warnings too
    #[arg(long)]
    strict: bool,
    /// How to print the findings
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Output,
}

#[derive(Clone, Copy, ValueEnum)]
enum Output {
    Text,
    Json,
}

pub fn run(flags: &Flags, cluster: &Cluster) -> anyhow::Result<ExitCode> {
    let input = Input::read(&flags.files)?;
    let findings = findings(&input, cluster.offline_namespace());
    let errors = findings.iter().filter(|finding| finding.diagnostic.is_error()).count();
    let (resources, warnings) = (input.resources().count(), findings.len() - errors);
    let passes = errors == 0 && (!flags.strict || warnings == 0);
    let mut out = std::io::stdout().lock();
    match flags.output {
        Output::Json => {
            let findings: Vec<_> = findings.iter().map(Finding::to_json).collect();
            let report = json!({"valid": passes, "resources": resources, "errors": errors, "warnings": warnings, "findings": findings});
            writeln!(out, "{report:#}")?;
        }
        Output::Text if resources == 0 && errors == 0 => writeln!(out, "no NodeFeatureDiscovery found")?,
        Output::Text => {
            finding::print(&findings)?;
            let counted = |count, noun| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
            writeln!(
                out,
                "{}: {}, {}",
                counted(resources, "resource"),
                counted(errors, "error"),
                counted(warnings, "warning")
            )?;
        }
    }
    Ok(if passes { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// All that is wrong with the input. A ConfigMap that is not in it may be in the cluster, so that is
/// only a warning.
pub fn findings(input: &Input, default_namespace: &str) -> Vec<Finding> {
    let mut findings = input.syntax_findings();
    for resource in input.resources() {
        let mut examined = examine(input, resource, default_namespace, |_| {});
        for Finding { diagnostic, .. } in &mut examined.findings {
            if diagnostic.reason == "ConfigMapMissing" && diagnostic.message.starts_with("there is no") {
                diagnostic.severity = Severity::Warning;
                diagnostic.message =
                    "this ConfigMap is not among the files, so its config is not checked; pass its file too"
                        .into();
            }
        }
        findings.append(&mut examined.findings);
    }
    findings
}

/// One resource, validated and rendered.
pub struct Examined {
    /// Has no revision if any of the findings is an error.
    pub desired: Desired,
    pub findings: Vec<Finding>,
}

/// `adjust` adds what is known of the cluster to what the files say.
pub fn examine(
    input: &Input,
    resource: &Document,
    default_namespace: &str,
    adjust: impl FnOnce(&mut Context),
) -> Examined {
    let (spec, mut diagnostics) = resource.spec();
    let mut context = input.context(resource, &spec, default_namespace);
    adjust(&mut context);
    let mut desired = Desired::of(&spec, &context);
    desired.revision.take_if(|_| !diagnostics.is_empty());
    diagnostics.extend(desired.diagnostics.iter().cloned());
    repeated_keys(&resource.root, &Field::default(), &mut diagnostics);
    diagnostics.truncate(MOST_FINDINGS);

    let place = |diagnostic: Diagnostic| {
        let config_map = diagnostic
            .config_map
            .as_ref()
            .and_then(|(name, _)| input.config_map(resource, &context.namespace, name));
        Finding::about(resource, config_map, diagnostic)
    };
    let mut findings: Vec<_> = diagnostics.into_iter().map(place).collect();
    findings
        .sort_by_key(|finding| (finding.source.name.clone(), finding.position.line, finding.position.column));
    Examined { desired, findings }
}

pub fn repeated_keys(node: &Node, field: &Field, found: &mut Vec<Diagnostic>) {
    for entry in node.entries() {
        let field = field.item(&entry.key);
        if let Some((Overwrite::Repeated, earlier)) = entry.overwrites {
            let message =
                format!("this replaces the whole of the same key on line {}; merge the two", earlier.line);
            found.push(Diagnostic::warning("DuplicateKey", field.clone(), message));
        }
        repeated_keys(&entry.value, &field, found);
    }
    for (index, item) in node.items().iter().enumerate() {
        repeated_keys(item, &field.item(index), found);
    }
}
