//! `nfd-operator render`: what the operator would apply, less the owner references.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;

use super::input::{Examined, Input};
use super::{Cluster, finding};

#[derive(Args)]
pub struct Flags {
    /// Files with resources and their ConfigMaps; - for standard input
    files: Vec<PathBuf>,
}

pub fn run(flags: &Flags, cluster: &Cluster) -> anyhow::Result<ExitCode> {
    let input = Input::read(&flags.files)?;
    let mut findings = input.syntax_findings();
    let (mut crds, mut manifests) = (BTreeSet::new(), Vec::new());
    for resource in input.resources() {
        let Examined { desired, findings: found } =
            input.examine(resource, cluster.offline_namespace(), |_| {});
        findings.extend(found);
        if let Some(kept) = &desired.revision {
            let pace = desired.policy.max_unavailable.pace();
            crds.extend(kept.revision.crds.iter().copied());
            manifests.extend(kept.revision.objects().iter().map(|object| object.manifest(&pace)));
        }
    }
    finding::print(&findings)?;
    if finding::has_errors(&findings) {
        return Ok(ExitCode::FAILURE);
    }
    input.ensure_resource()?;
    let mut out = std::io::stdout().lock();
    for manifest in crds.into_iter().map(|crd| crd.definition()).chain(manifests) {
        write!(out, "---\n{}", nfd_operands::yaml::to_string(&manifest))?;
    }
    Ok(ExitCode::SUCCESS)
}
