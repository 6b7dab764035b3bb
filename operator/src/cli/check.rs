//! `nfd-operator check`: the operator's own validation, with no cluster.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, ValueEnum};
use serde_json::json;

use super::finding::{self, Finding};
use super::input::Input;
use super::{Cluster, examine};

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
    let findings = examine::all_findings(&input, cluster.offline_namespace());
    let errors = findings.iter().filter(|finding| finding.diagnostic.is_error()).count();
    let (resources, warnings) = (input.resources().count(), findings.len() - errors);
    let passes = errors == 0 && (!flags.strict || warnings == 0);
    let mut out = std::io::stdout().lock();
    match flags.output {
        Output::Json => {
            let findings: Vec<_> = findings.iter().map(Finding::to_json).collect();
            let report = json!({
                "valid": passes,
                "resources": resources,
                "rules": input.rules().count(),
                "errors": errors,
                "warnings": warnings,
                "findings": findings,
                "skipped": input.skipped,
            });
            writeln!(out, "{report:#}")?;
        }
        Output::Text if resources == 0 && errors == 0 => writeln!(out, "no NodeFeatureDiscovery found")?,
        Output::Text => {
            finding::print(&findings)?;
            let (errors, warnings) = (counted(errors, "error"), counted(warnings, "warning"));
            writeln!(out, "{}: {errors}, {warnings}", counted(resources, "resource"))?;
        }
    }
    Ok(if passes { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
