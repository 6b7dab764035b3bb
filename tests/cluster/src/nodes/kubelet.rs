//! The life of one pod on its node.

use std::convert::Infallible;
use std::future::pending;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::World;
use super::container::{Container, Files};
use super::status::{self, CRASH_WORD, Exit, Reporter, State};
use crate::json::Json;
use crate::nfd;

/// How often a failed container tries again. Far more often than a real one, so that tests need not wait.
const RETRY: Duration = Duration::from_secs(1);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(300);
const SMALLEST_LIMIT: f64 = 16.0 * 1024.0 * 1024.0;

/// Looks after a pod from its binding until it is gone.
pub async fn run_pod(world: Rc<World>, pod: Rc<Value>) {
    let gone = |now: Option<&Value>| now.is_none_or(|now| now.uid() != pod.uid());
    tokio::select! {
        () = world.pods.until(pod.namespace(), pod.name(), gone) => {}
        _ = follow_node(&world, &pod) => {}
    }
}

/// Works on the pod whenever its node is up.
async fn follow_node(world: &World, pod: &Value) -> Infallible {
    let node = pod["spec"]["nodeName"].text();
    let up = |node: Option<&Value>| node.is_some_and(|node| node.is("Ready"));
    let mut reporter = Reporter::new(world, pod);
    loop {
        world.nodes.until("", node, up).await;
        tokio::select! {
            () = world.nodes.until("", node, |node| !up(node)) => {}
            _ = run_and_remove(world, pod, &mut reporter) => {}
        }
        reporter.node_lost().await;
    }
}

async fn run_and_remove(world: &World, pod: &Value, reporter: &mut Reporter<'_>) -> Infallible {
    let deleting =
        |pod: Option<&Value>| pod.is_none_or(|pod| pod["metadata"]["deletionTimestamp"].is_string());
    tokio::select! {
        biased;
        () = world.pods.until(pod.namespace(), pod.name(), deleting) => {}
        _ = run(world, Container::of(pod), reporter) => {}
    }
    while !matches!(remove(world, pod, reporter).await, Ok(true)) {
        sleep(RETRY).await;
    }
    pending().await
}

/// Finishes a graceful deletion, unless the node is down.
async fn remove(world: &World, pod: &Value, reporter: &mut Reporter<'_>) -> Result<bool> {
    // The mirror of nodes may lag behind that of pods.
    let node = world.api.get(&format!("/api/v1/nodes/{}", pod["spec"]["nodeName"].text())).await?;
    if !node.is_some_and(|node| node.is("Ready")) {
        return Ok(false);
    }
    if !matches!(reporter.state(), Some(State::Ended(_))) {
        reporter.set(State::Ended(Exit::new(143, ""))).await;
    }
    let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": pod.uid()}});
    world.api.delete(&status::path(pod), Some(&options)).await?;
    Ok(true)
}

/// Starts the container, and again as its restart policy says.
async fn run(world: &World, container: Container<'_>, reporter: &mut Reporter<'_>) -> Infallible {
    let policy = container.pod["spec"]["restartPolicy"].text();
    let (mut back_off, mut next_report) = (RETRY, Instant::now());
    while !matches!(reporter.state(), Some(State::Ended(_))) {
        let Some(files) = container.files(&world.config_maps) else {
            reporter.set(State::Creating).await;
            container.edited_files(&world.config_maps, None).await;
            continue;
        };
        if container.image().contains("missing") {
            reporter.set(State::CannotPull).await;
            break;
        }
        let exit = execute(world, container, files, reporter).await;
        let logged = format!("exit {}: {}", exit.code, exit.message);
        if policy == "Never" || (policy == "OnFailure" && exit.code == 0) {
            world.log(container.pod, &logged);
            reporter.set(State::Ended(exit)).await;
            break;
        }
        // The same failure is reported ever more rarely, so that many failing pods stay cheap.
        let state = State::BackingOff(exit);
        if reporter.state() != Some(&state) || Instant::now() >= next_report {
            world.log(container.pod, &logged);
            reporter.report(state).await;
            back_off = (back_off * 2).min(LONGEST_BACK_OFF);
            next_report = Instant::now() + back_off;
        }
        sleep(RETRY).await;
    }
    pending().await
}

/// One run of the container's process.
async fn execute(world: &World, container: Container<'_>, files: Files, reporter: &mut Reporter<'_>) -> Exit {
    if container.memory_limit().is_some_and(|limit| limit < SMALLEST_LIMIT) {
        return Exit::new(Exit::OUT_OF_MEMORY, "");
    }
    let argv = container.argv();
    if container.image().contains("crash") || argv.iter().any(|word| word.contains(CRASH_WORD)) {
        return Exit::crash();
    }
    if let Some(component) = argv.first().and_then(|command| nfd::contract::Component::of(command)) {
        return nfd::run(world, component, container, files, reporter).await;
    }
    if files.values().any(|text| text.contains(CRASH_WORD)) {
        return Exit::crash();
    }
    if container.pod["metadata"]["ownerReferences"].items().iter().any(|owner| owner["kind"] == "Job") {
        return Exit::new(0, "");
    }
    reporter.set(State::Running { ready: true }).await;
    pending().await
}
