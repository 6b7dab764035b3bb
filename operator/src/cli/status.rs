//! `nfd-operator status`.

use std::collections::BTreeMap;
use std::io::Write;
use std::process::ExitCode;

use anyhow::Context;
use clap::Args;
use futures::StreamExt;
use kube::runtime::watcher::{self, Event};
use nfd_operands::{Component, Key, Kind};

use super::Cluster;
use super::style::{BAD, GOOD, HEADING, NOTICE, PLAIN, paint};
use crate::shell::watches;
use crate::world::{Resource, Subject, Watch, World};

#[derive(Args)]
pub struct Flags {
    /// The resource [default: all in the namespace]
    name: Option<String>,
    /// Look in every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Keep running, and print again whenever something changes
    #[arg(short, long)]
    watch: bool,
}

pub async fn run(flags: &Flags, cluster: &Cluster) -> anyhow::Result<ExitCode> {
    let client = cluster.connect().await?;
    let namespace = if flags.all_namespaces { "" } else { client.default_namespace() };
    let scope = Key::new(Kind::NodeFeatureDiscovery, namespace, flags.name.as_deref().unwrap_or_default());
    let mut events =
        watches::stream::<false>(client.clone(), &Watch { subject: Subject::Kind, scope: scope.clone() });
    let (mut world, mut shown, mut has_listed) = (World::default(), BTreeMap::new(), false);

    while let Some(event) = events.next().await {
        let exists = !matches!(event, Ok(Event::Delete(_)));
        match event {
            Ok(Event::Init) => world.resources.clear(),
            Ok(Event::InitApply(raw) | Event::Apply(raw) | Event::Delete(raw)) => {
                let key = raw.key(scope.kind);
                world.observe(Subject::Kind, &key, exists.then(|| raw.json()))?;
                let text = world.resources.get(&key).map_or_else(|| format!("{key} is deleted\n"), describe);
                if shown.insert(key, text.clone()).as_ref() != Some(&text) {
                    writeln!(anstream::stdout(), "{text}")?;
                }
            }
            Ok(Event::InitDone) if flags.watch => has_listed = true,
            Ok(Event::InitDone) => break,
            Err(watcher::Error::InitialListFailed(error)) if !has_listed => {
                return Err(crate::shell::api::Failure::from(&error))
                    .context("cannot list NodeFeatureDiscoveries; is the operator installed?");
            }
            Err(error) => {
                writeln!(std::io::stderr(), "retrying: {error}")?;
                tokio::time::sleep(std::time::Duration::from_secs(2)).await;
            }
        }
    }
    let place = if flags.all_namespaces {
        "any namespace".into()
    } else {
        format!("namespace {namespace}; try -n or -A")
    };
    anyhow::ensure!(
        !shown.is_empty(),
        "no NodeFeatureDiscovery {}in {place}",
        flags.name.as_ref().map_or(String::new(), |name| format!("{name} "))
    );
    Ok(ExitCode::SUCCESS)
}

fn describe(resource: &Resource) -> String {
    let status = &resource.status;
    let holding = status.conditions.iter().filter(|condition| condition.status == "True");
    let holding: Vec<_> = holding.map(|condition| condition.type_.as_str()).collect();
    let mut lines = vec![paint(HEADING, &resource.key)];
    match status.condition("Ready") {
        None => lines.push("  The operator has not seen it yet. Is it running?".into()),
        Some(ready) => {
            let (style, word) = match () {
                () if holding.contains(&"Stalled") => (BAD, "Stalled"),
                () if holding.contains(&"Degraded") => (BAD, "Degraded"),
                () if holding.contains(&"Ready") => (GOOD, "Ready"),
                () => (NOTICE, "Reconciling"),
            };
            let reason = if ready.reason == word { String::new() } else { format!(" ({})", ready.reason) };
            lines.push(format!(
                "  {}: {}",
                paint(style, format_args!("{word}{reason}")),
                paint(PLAIN, &ready.message)
            ));
            lines.push(format!("  Conditions: {}", paint(PLAIN, holding.join(", "))));
            if status.observed_generation < resource.generation {
                lines.push(paint(NOTICE, "  The operator has not seen the latest edit yet."));
            }
        }
    }
    if let Some(rollout) = &status.rollout {
        let canaries = if rollout.canaries.is_empty() {
            String::new()
        } else {
            format!(", canaries {}", rollout.canaries.join(", "))
        };
        lines.extend(rollout.stage.iter().map(|stage| {
            paint(PLAIN, format_args!("  Rollout: revision {}, stage {stage}{canaries}", rollout.revision))
        }));
        lines.extend(rollout.history.first().map(|last| {
            let reason = last.reason.as_ref().map_or(String::new(), |reason| format!(" ({reason})"));
            paint(
                PLAIN,
                format_args!("  Last rollout: {} {}{reason} at {}", last.version, last.result, last.time),
            )
        }));
    }
    if !status.components.is_empty() {
        lines.push(format!(
            "\n  {}",
            paint(HEADING, "COMPONENT             VERSION   READY        UPDATED  CONFIG")
        ));
    }
    for component in Component::ALL {
        let Some(found) = status.components.get(component.field()) else { continue };
        let ready = format!("{}/{}", found.ready, found.desired);
        let config = found.config_hash.as_deref().unwrap_or("-");
        lines.push(paint(
            PLAIN,
            format_args!(
                "  {:<21} {:<9} {ready:<12} {:<8} {config}",
                component.name(),
                found.version,
                found.updated
            ),
        ));
    }
    if let Some((count, why)) =
        status.nodes.as_ref().and_then(|nodes| Some((nodes.without_worker, nodes.why.as_ref()?)))
    {
        lines.push(format!("\n  Linux nodes without a worker: {count}, such as {}", paint(PLAIN, why)));
    }
    for found in &status.topology {
        lines.push(paint(
            PLAIN,
            format_args!(
                "  Topology Manager: {} nodes with policy {}, scope {}",
                found.nodes, found.policy, found.scope
            ),
        ));
    }
    for (index, warning) in status.warnings.iter().enumerate() {
        let gap = if index == 0 { "\n" } else { "" };
        lines.push(format!(
            "{gap}  {} {}",
            paint(NOTICE, format_args!("warning[{}]:", warning.reason)),
            paint(PLAIN, &warning.message)
        ));
    }
    lines.join("\n") + "\n"
}
