//! NFD's pods, and what keeps them from running.

use jiff::Timestamp;
use nfd_operands::{Component, Name, marks};
use serde::Deserialize;
use serde_json::Value;

use super::meta::{Condition, Parts, condition, holds};
use super::names::Names;
use crate::text::clipped;

/// A pod that runs NFD and has not ended.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pod {
    /// Its uid.
    pub uid: Name,
    /// The name of its DaemonSet, Deployment or Job.
    pub workload: Name,
    /// The node that it runs on, or for a DaemonSet's pod is meant for.
    pub node: Option<Name>,
    /// The hash of its template; empty for a predecessor's pod.
    pub template: Name,
    /// The ConfigMap that it mounts.
    pub config_map: Option<Name>,
    /// When it was created.
    pub created: Timestamp,
    /// When it last turned Ready or stopped being so.
    pub since: Timestamp,
    /// Whether it is Ready. A worker is Ready only once it has published.
    pub is_ready: bool,
    /// Whether it is being deleted.
    pub is_deleted: bool,
    /// How often its containers have restarted.
    pub restarts: u32,
    /// What keeps it from being Ready, if that is known.
    pub fault: Option<Box<PodFault>>,
}

/// What keeps a pod from being Ready, with Kubernetes' own words for it.
#[derive(Clone, Debug, PartialEq)]
pub enum PodFault {
    /// Its image cannot be pulled.
    ImagePull(String),
    /// It exits.
    Crash(String),
    /// It is killed for using too much memory.
    OutOfMemory,
    /// Its container cannot be created.
    CannotStart(String),
    /// No node takes it.
    Unschedulable(String),
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PodSpec {
    node_name: String,
    containers: Vec<Container>,
    volumes: Vec<Volume>,
    affinity: Option<Box<serde_json::value::RawValue>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Container {
    command: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Volume {
    config_map: Option<Named>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Named {
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: String,
    conditions: Vec<Condition>,
    init_container_statuses: Vec<ContainerStatus>,
    container_statuses: Vec<ContainerStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerStatus {
    ready: bool,
    restart_count: u32,
    state: ContainerState,
    last_state: ContainerState,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ContainerState {
    waiting: Option<Cause>,
    terminated: Option<Cause>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Cause {
    reason: String,
    message: String,
    exit_code: i64,
}

impl PodSpec {
    /// The NFD program that it runs, whoever made it.
    pub fn component(&self) -> Option<Component> {
        self.containers.iter().find_map(|container| Component::of_command(container.command.first()?))
    }

    /// Until a DaemonSet's pod is scheduled, only its affinity names its node.
    fn node(&self) -> Option<String> {
        const TARGET: &str = "/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms/0/matchFields/0/values/0";
        if !self.node_name.is_empty() {
            return Some(self.node_name.clone());
        }
        let affinity: Value = serde_json::from_str(self.affinity.as_ref()?.get()).ok()?;
        affinity.pointer(TARGET)?.as_str().map(Into::into)
    }
}

impl Pod {
    pub(super) fn read(
        json: &str,
        known: Option<&Self>,
        names: &mut Names,
    ) -> serde_json::Result<Option<Self>> {
        let Parts::<PodSpec, Status> { metadata, spec, status } = serde_json::from_str(json)?;
        let is_nfd = spec.component().is_some() || metadata.label(marks::MANAGED_BY) == Some(marks::OPERATOR);
        let has_ended = matches!(status.phase.as_str(), "Succeeded" | "Failed");
        let Some(owner) = metadata.controller().filter(|_| is_nfd && !has_ended) else { return Ok(None) };
        let earlier =
            known.filter(|known| known.uid == metadata.uid).and_then(|known| known.fault.as_deref());
        let is_ready = holds(&status.conditions, "Ready");
        let since = condition(&status.conditions, "Ready").and_then(|ready| ready.last_transition_time);
        Ok(Some(Self {
            workload: names.text(workload_of(&owner.kind, &owner.name)),
            node: spec.node().map(|node| names.text(&node)),
            template: names.text(metadata.annotation(marks::TEMPLATE_HASH).unwrap_or_default()),
            config_map: spec
                .volumes
                .iter()
                .find_map(|volume| Some(names.text(&volume.config_map.as_ref()?.name))),
            created: metadata.creation_timestamp,
            since: since.unwrap_or(metadata.creation_timestamp),
            is_ready,
            is_deleted: metadata.deletion_timestamp.is_some(),
            restarts: status
                .containers()
                .fold(0, |sum, container| sum.saturating_add(container.restart_count)),
            fault: PodFault::steadied(earlier, status.fault()).filter(|_| !is_ready).map(Box::new),
            uid: metadata.uid,
        }))
    }
}

impl PodFault {
    /// A failing pod goes round a cycle of states, and a log line has a time in it. Keeping the words
    /// of the first round spares status a write for every other.
    fn steadied(earlier: Option<&Self>, now: Option<Self>) -> Option<Self> {
        match (earlier, &now) {
            (Some(Self::Crash(_)), Some(Self::Crash(_)) | None) => earlier.cloned(),
            (Some(Self::ImagePull(cause)), Some(Self::ImagePull(_)))
                if cause.starts_with("ImagePullBackOff") =>
            {
                earlier.cloned()
            }
            _ => now,
        }
    }
}

/// A Deployment's pods belong to a ReplicaSet that has its name and a hash.
fn workload_of<'a>(owner_kind: &str, owner_name: &'a str) -> &'a str {
    owner_name
        .rsplit_once('-')
        .filter(|_| owner_kind == "ReplicaSet")
        .map_or(owner_name, |(deployment, _)| deployment)
}

impl Status {
    fn containers(&self) -> impl Iterator<Item = &ContainerStatus> {
        self.init_container_statuses.iter().chain(&self.container_statuses)
    }

    fn fault(&self) -> Option<PodFault> {
        let unscheduled =
            condition(&self.conditions, "PodScheduled").filter(|scheduled| scheduled.status == "False");
        let unscheduled =
            unscheduled.map(|scheduled| PodFault::Unschedulable(clipped(&scheduled.message, 400)));
        self.containers()
            .filter(|container| !container.ready)
            .find_map(ContainerStatus::fault)
            .or(unscheduled)
    }
}

impl ContainerStatus {
    fn fault(&self) -> Option<PodFault> {
        let waiting = self.state.waiting.as_ref();
        let quoted = || waiting.map(|cause| format!("{}: {}", cause.reason, clipped(&cause.message, 400)));
        let is_looping = match waiting.map(|cause| cause.reason.as_str()) {
            Some("ErrImagePull" | "ImagePullBackOff" | "InvalidImageName" | "ErrImageNeverPull") => {
                return quoted().map(PodFault::ImagePull);
            }
            Some("CreateContainerConfigError" | "CreateContainerError" | "RunContainerError") => {
                return quoted().map(PodFault::CannotStart);
            }
            reason => reason == Some("CrashLoopBackOff"),
        };
        let end = self.state.terminated.as_ref().or(self.last_state.terminated.as_ref());
        if end.is_some_and(|end| end.reason == "OOMKilled") {
            return Some(PodFault::OutOfMemory);
        }
        // One exit is no fault: a worker exits on any conflict, and a reboot restarts every container.
        let last_line = end.and_then(|end| end.message.lines().rfind(|line| !line.trim().is_empty()));
        let code = end.map_or(String::new(), |end| format!(", exit code {}", end.exit_code));
        let log = last_line.map_or(String::new(), |line| format!(": {}", clipped(line.trim(), 400)));
        is_looping.then(|| PodFault::Crash(format!("CrashLoopBackOff{code}{log}")))
    }
}

/// A `FailedCreate` event. It is all that a DaemonSet says of a refused pod.
#[derive(Clone, Debug, PartialEq)]
pub struct PodRefusal {
    /// The name of the DaemonSet, Deployment or Job.
    pub workload: Name,
    /// When it last happened.
    pub at: Timestamp,
    /// The API server's answer.
    pub message: String,
}

impl PodRefusal {
    pub(super) fn read(json: &str) -> serde_json::Result<Option<Self>> {
        let event: Value = serde_json::from_str(json)?;
        let text = |pointer: &str| event.pointer(pointer).and_then(Value::as_str);
        let name = text("/involvedObject/name").unwrap_or_default();
        let workload = workload_of(text("/involvedObject/kind").unwrap_or_default(), name);
        let times =
            ["/lastTimestamp", "/series/lastObservedTime", "/eventTime", "/metadata/creationTimestamp"];
        let at = times.into_iter().find_map(|pointer| text(pointer)?.parse().ok());
        // The pod's random name would make every repeat look like news.
        let message = text("/message").unwrap_or_default();
        let message = message.split_once("is forbidden: ").map_or(message, |(_, cause)| cause);
        Ok(at.map(|at| Self { workload: workload.into(), at, message: clipped(message, 700) }))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn fault(container: Value) -> Option<PodFault> {
        serde_json::from_value::<Status>(json!({"containerStatuses": [container]})).unwrap().fault()
    }

    #[test]
    fn a_crash_loop_quotes_the_last_log_line_and_keeps_its_words_through_each_round() {
        let backing_off = |log| {
            let end = json!({"terminated": {"exitCode": 2, "message": log}});
            fault(json!({"state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": end}))
        };
        let first = backing_off("starting\n10:00 no such flag\n\n");
        assert_eq!(first, Some(PodFault::Crash("CrashLoopBackOff, exit code 2: 10:00 no such flag".into())));
        for later in [fault(json!({"state": {"running": {}}})), backing_off("10:05 no such flag")] {
            assert_eq!(PodFault::steadied(first.as_ref(), later), first);
        }
    }

    #[test]
    fn a_restart_and_a_slow_start_are_no_faults() {
        assert_eq!(fault(json!({"restartCount": 5, "lastState": {"terminated": {"exitCode": 1}}})), None);
        assert_eq!(fault(json!({"state": {"waiting": {"reason": "ContainerCreating"}}})), None);
    }
}
