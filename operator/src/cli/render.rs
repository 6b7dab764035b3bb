//! `nfd-operator render`.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;

use super::input::Input;
use super::{Cluster, DEFAULT_NAMESPACE};
use crate::world::Desired;

#[derive(Args)]
pub struct Flags {
    /// Files with resources and their ConfigMaps; - or none for standard input
    files: Vec<PathBuf>,
}

pub fn run(flags: &Flags, cluster: &Cluster) -> anyhow::Result<ExitCode> {
    let input = Input::read(&flags.files)?;
    if let Some((source, error)) = input.unreadable.first() {
        anyhow::bail!("{}:{}:{}: {error}", source.name, error.position.line, error.position.column);
    }
    let mut manifests = Vec::new();
    for resource in input.resources() {
        let (spec, errors) = resource.spec();
        let desired = Desired::of(
            &spec,
            &input.context(resource, &spec, cluster.namespace.as_deref().unwrap_or(DEFAULT_NAMESPACE)),
        );
        for diagnostic in errors.iter().chain(&desired.diagnostics) {
            writeln!(std::io::stderr(), "{}: {diagnostic}", resource.source.name)?;
        }
        let Some(kept) = desired.revision.filter(|_| errors.is_empty()) else { return Ok(ExitCode::FAILURE) };
        manifests.extend(kept.revision.crds.iter().map(|crd| crd.definition()));
        manifests.extend(
            kept.revision
                .objects()
                .iter()
                .map(|object| object.manifest(&desired.policy.max_unavailable.pace())),
        );
    }
    anyhow::ensure!(!manifests.is_empty(), "the input holds no NodeFeatureDiscovery");
    let mut out = std::io::stdout().lock();
    for manifest in manifests {
        write!(out, "---\n{}", serde_saphyr::to_string(&manifest)?)?;
    }
    Ok(ExitCode::SUCCESS)
}
