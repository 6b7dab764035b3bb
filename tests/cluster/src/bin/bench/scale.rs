//! An install, a rest, an upgrade and a re-list, on a cluster of one size.

use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;
use nfd_test_cluster::Cluster;
use serde_json::json;

use crate::Subject;
use crate::figures::{Figures, median};
use crate::run::{Run, image};

const INSTALL_PATIENCE: Duration = Duration::from_secs(1800);
const NUDGES: u32 = 5;

pub async fn measure(subject: &Subject, nodes: usize, figures: &mut Figures) -> Result<()> {
    let cluster = Cluster::start_lifelike(nodes).await?;
    let mut run = Run::prepare(&cluster, subject).await?;
    let mut add = |name: &str, value| figures.add(format!("{nodes} nodes: {name}"), value);

    // The control plane is still busy with the nodes and the CRDs.
    tokio::time::sleep(Duration::from_secs(5)).await;
    let started = Timestamp::now();
    run.operator.start().await?;
    add("start to first write, ms", 1000.0 * run.first_write(started, |_| true).await);
    run.await_release("v0.18.3", INSTALL_PATIENCE).await?;
    add("writes a pass when nothing changed", idle_writes(&run).await?);

    let (since, clock, cpu) = (Timestamp::now(), Instant::now(), run.operator.cpu_seconds()?);
    run.edit(json!({"image": image("v0.19.0")})).await?;
    let share = run.await_release("v0.19.0", subject.patience).await?;
    if share < 1.0 {
        add("upgrade, share done before extrapolating", share);
    }
    add("upgrade, s", clock.elapsed().as_secs_f64() / share);
    add("upgrade, CPU s", (run.operator.cpu_seconds()? - cpu) / share);
    add("upgrade, writes", (run.writes_since(since).await?.len() as f64 / share).round());
    add("edit to first workload write, ms", 1000.0 * reaction(&run).await?);

    // The restart expires the watches, so the operator lists everything again.
    cluster.restart_api_server().await?;
    add("API server's return to first write, s", run.repair_time(Timestamp::now()).await?);
    tokio::time::sleep(Duration::from_secs(10)).await;
    add("peak memory, MiB", run.peak_mib()?);
    add("memory that is not mapped from a file, MiB", run.operator.memory_mib("RssAnon")?);
    Ok(())
}

/// An annotation makes any operator look again. Its silence can only be shown by waiting.
async fn idle_writes(run: &Run<'_>) -> Result<f64> {
    tokio::time::sleep(Duration::from_secs(12)).await;
    let since = Timestamp::now();
    for nudge in 0..NUDGES {
        run.nfd.annotate("example.com/nudge", &nudge.to_string()).await?;
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    Ok(run.writes_since(since).await?.len() as f64 / f64::from(NUDGES))
}

async fn reaction(run: &Run<'_>) -> Result<f64> {
    let mut seconds = Vec::new();
    for edit in 0..7 {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let since = Timestamp::now();
        run.edit(json!({"masterEnvs": [{"name": "EDIT", "value": edit.to_string()}]})).await?;
        seconds.push(run.first_write(since, |write| write.name == "nfd-master").await);
    }
    Ok(median(seconds))
}
