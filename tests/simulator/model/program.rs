//! What a workload's pods will do, read from its manifest.

use nfd_operands::{Args, Component, Name, marks};
use serde_json::Value;

use super::labels::GPU;
use crate::specs::Flaw;

#[derive(Debug, PartialEq)]
pub struct Program {
    pub component: Component,
    pub template: Name,
    pub config_map: Option<Name>,
    pub flaw: Option<Flaw>,
    pub needs_main_pool: bool,
    pub tolerates_taints: bool,
    pub elects_leader: bool,
    pub is_owned_by_node: bool,
    /// As workers were before NFD 0.16.2.
    pub is_owned_by_pod_alone: bool,
    /// How fast a master visits the nodes.
    pub nodes_per_second: usize,
    /// The seconds until an updater's first scan.
    pub scan_interval: i64,
}

impl Program {
    pub fn of(workload: &Value) -> Option<Self> {
        let template = &workload["spec"]["template"];
        let (pod, container) = (&template["spec"], &template["spec"]["containers"][0]);
        let (args, image) = (Args::of_workload(workload), container["image"].as_str()?);
        let flaw = items(&container["env"])
            .find(|variable| variable["name"] == "FLAW")
            .and_then(|variable| Flaw::ALL.into_iter().find(|flaw| variable["value"] == format!("{flaw:?}")));
        Some(Self {
            component: Component::of_command(container["command"][0].as_str()?)?,
            template: template["metadata"]["annotations"][marks::TEMPLATE_HASH].as_str().unwrap_or("").into(),
            config_map: items(&pod["volumes"])
                .find_map(|volume| volume["configMap"]["name"].as_str())
                .map(Name::from),
            flaw: if image.contains("unpullable") { Some(Flaw::Unpullable) } else { flaw },
            needs_main_pool: pod["nodeSelector"]["pool"] == "main",
            tolerates_taints: items(&pod["tolerations"])
                .any(|toleration| toleration["key"].is_null() && toleration["operator"] == "Exists"),
            elects_leader: args.is_on("enable-leader-election"),
            is_owned_by_node: args.get("owner-refs").is_some_and(|owners| owners.contains("node")),
            is_owned_by_pod_alone: image.ends_with("v0.16.1"),
            nodes_per_second: 5 * args
                .get("nfd-api-parallelism")
                .and_then(|it| it.parse::<usize>().ok())
                .unwrap_or(10),
            scan_interval: args
                .get("sleep-interval")
                .and_then(|it| it.strip_suffix('s')?.parse().ok())
                .unwrap_or(60),
        })
    }

    /// The labels that it passes on, of those that it is given.
    pub fn filter(&self, labels: &[Name]) -> Vec<Name> {
        let stays = |label: &&Name| match self.flaw {
            Some(Flaw::WorkerDropsAll) => false,
            Some(Flaw::WorkerDropsGpu | Flaw::MasterDropsGpu) => !label.starts_with(GPU),
            _ => true,
        };
        labels.iter().filter(stays).cloned().collect()
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
