//! The labels that a worker derives from its node's hardware and its config.

use serde_json::Value;

use super::node_labels::{Labels, PREFIX, is_whitelisted};
use super::program::Program;
use crate::Hardware;
use crate::json::Json;

pub fn labels(program: &Program, hardware: &Hardware) -> Labels {
    // The deprecated `core.sources` overrides its successor.
    let sources = program.list("label-sources", "core.sources").or(program.config.list("core.labelSources"));
    let enabled = |source: &str| {
        sources.as_ref().is_none_or(|sources| {
            let last_word =
                sources.iter().rfind(|entry| *entry == "all" || entry.trim_start_matches('-') == source);
            last_word.is_some_and(|entry| !entry.starts_with('-'))
        })
    };

    let mut labels = Labels::new();
    let mut add = |source: &str, name: &str, value: &str| {
        if enabled(source) {
            labels.insert(format!("{PREFIX}{source}-{name}"), value.to_owned());
        }
    };
    for flag in &hardware.cpu_flags {
        add("cpu", &format!("cpuid.{flag}"), "true");
    }
    add("kernel", "version.full", &hardware.kernel);
    for (part, number) in ["major", "minor"].into_iter().zip(hardware.kernel.split('.')) {
        add("kernel", &format!("version.{part}"), number);
    }
    for id in pci_ids(program, hardware) {
        add("pci", &format!("{id}.present"), "true");
    }
    if enabled("custom") {
        let rules = program.config.get("sources.custom").map_or(&[][..], Json::items);
        labels.extend(rule_labels(rules));
    }
    labels.retain(|name, _| is_whitelisted(program, name));
    labels
}

/// The labels of those rules that have no condition, and so match every node.
pub fn rule_labels(rules: &[Value]) -> Labels {
    rules.iter().filter(|rule| is_unconditional(rule)).flat_map(|rule| rule["labels"].strings()).collect()
}

fn is_unconditional(rule: &Value) -> bool {
    ["matchFeatures", "matchAny", "matchOn"].iter().all(|key| rule[key].items().is_empty())
}

fn pci_ids(program: &Program, hardware: &Hardware) -> Vec<String> {
    let classes = program.config.list("sources.pci.deviceClassWhitelist");
    let classes = classes.unwrap_or_else(|| vec!["03".into(), "0b40".into(), "12".into()]);
    let wanted = program.config.list("sources.pci.deviceLabelFields").unwrap_or_default();
    let devices =
        hardware.pci.iter().filter(|pci| classes.iter().any(|c| pci.class.starts_with(&c.to_lowercase())));
    devices
        .map(|pci| {
            // NFD keeps this order, whatever the config's is.
            let fields = [
                ("class", &pci.class),
                ("vendor", &pci.vendor),
                ("device", &pci.device),
                ("subsystem_vendor", &pci.vendor),
                ("subsystem_device", &pci.device),
            ];
            let chosen = fields.iter().filter(|(field, _)| wanted.iter().any(|name| name == field));
            let ids: Vec<_> = chosen.map(|(_, id)| id.as_str()).collect();
            if ids.is_empty() { format!("{}_{}", pci.class, pci.vendor) } else { ids.join("_") }
        })
        .collect()
}
