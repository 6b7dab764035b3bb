//! `nfd-operator plan`: what applying a file would do. It only reads.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::Args;
use nfd_operands::{Key, Kind, Revision};

use super::examine::{Examined, add_config_maps, examine};
use super::input::{Document, Input};
use super::installed::Installed;
use super::style::{HEADING, NOTICE, paint};
use super::{Cluster, finding, preview, schema};
use crate::controller::api::Api;
use crate::world::Desired;

#[derive(Args)]
pub struct Flags {
    /// Files with resources and their ConfigMaps; - for standard input
    files: Vec<PathBuf>,
    /// Compare with this file instead of the cluster; repeat it for ConfigMaps in other files
    #[arg(long, value_name = "OLD-FILE")]
    from: Vec<PathBuf>,
}

/// What the file is compared with.
enum Baseline {
    Files(Input),
    Cluster(Api),
}

/// One resource, before and after.
struct Comparison {
    old: Revision,
    new: Desired,
    notes: Vec<String>,
}

pub async fn run(flags: &Flags, cluster: &Cluster) -> anyhow::Result<ExitCode> {
    let input = Input::read(&flags.files)?;
    let (baseline, namespace) = if flags.from.is_empty() {
        let client = cluster.connect().await.context("to compare with a file instead, pass --from")?;
        let namespace = client.default_namespace().to_owned();
        (Baseline::Cluster(Api::new(client)), namespace)
    } else {
        (Baseline::Files(Input::read(&flags.from)?), cluster.offline_namespace().to_owned())
    };
    let mut unreadable = finding::syntax_errors(&input);
    if let Baseline::Files(old) = &baseline {
        unreadable.extend(finding::syntax_errors(old));
    }
    finding::print(&unreadable)?;
    anyhow::ensure!(unreadable.is_empty(), "a file cannot be read");
    input.ensure_resource()?;

    let mut is_valid = true;
    for resource in input.resources() {
        let namespace = resource.namespace.as_deref().unwrap_or(&namespace);
        let key = Key::new(Kind::NodeFeatureDiscovery, namespace, &*resource.name);
        let comparison = match &baseline {
            Baseline::Files(old) => against_files(&input, resource, &key, old)?,
            Baseline::Cluster(api) => against_cluster(&input, resource, &key, api).await?,
        };
        is_valid &= comparison.new.revision.is_some();
        print(&key, &comparison)?;
    }
    Ok(if is_valid { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn against_files(input: &Input, resource: &Document, key: &Key, old: &Input) -> anyhow::Result<Comparison> {
    let is_same = |old: &&Document| {
        *old.name == *key.name && old.namespace.as_deref().is_none_or(|own| *own == *key.namespace)
    };
    let only = old.resources().next().filter(|_| old.resources().count() == 1);
    // A ConfigMap that only one side has is assumed not to change.
    let (spec, _) = schema::decode(resource);
    let before = old.resources().find(is_same).or(only).map(|earlier| {
        examine(old, earlier, &key.namespace, |context| {
            add_config_maps(context, input, resource, &spec, &key.namespace);
            context.namespace = key.namespace.to_string();
        })
    });
    let after = examine(input, resource, &key.namespace, |context| {
        add_config_maps(context, old, resource, &spec, &key.namespace)
    });
    finding::print(&after.findings)?;
    let (revision, notes) = match before {
        Some(Examined { desired: Desired { revision: Some(rendered), .. }, .. }) => {
            (Revision::clone(&rendered.revision), Vec::new())
        }
        Some(Examined { findings, .. }) => {
            finding::print(&findings)?;
            anyhow::bail!(
                "the file given with --from is invalid, so it does not tell what runs; plan against \
                 the cluster"
            );
        }
        None => (Revision::default(), vec!["the old file does not have this resource".into()]),
    };
    Ok(Comparison { old: revision, new: after.desired, notes })
}

async fn against_cluster(
    input: &Input,
    resource: &Document,
    key: &Key,
    api: &Api,
) -> anyhow::Result<Comparison> {
    let mut installed =
        Installed::read(api, key, &schema::decode(resource).0).await.context("cannot read the cluster")?;
    let after = examine(input, resource, &key.namespace, |context| installed.complete(context));
    finding::print(&after.findings)?;
    if let Some(new) = &after.desired.revision {
        installed.read_crds(api, &new.revision.crds).await.context("cannot read the cluster")?;
    }
    Ok(Comparison { old: installed.running, new: after.desired, notes: installed.notes })
}

fn print(key: &Key, Comparison { old, new, notes }: &Comparison) -> std::io::Result<()> {
    let mut lines = vec![paint(HEADING, key)];
    lines.extend(notes.iter().map(|note| format!("  {} {note}", paint(NOTICE, "note:"))));
    match &new.revision {
        Some(new) => lines.extend(preview::describe(old, &new.revision)),
        None => lines.push("  is invalid: it would be Stalled, and what runs would keep running".into()),
    }
    writeln!(anstream::stdout(), "{}", lines.join("\n"))
}
