//! What it means to go from one revision to another.

use nfd_config::Meaning;
use nfd_crds::Warning;
use serde_json::Value;

use crate::release::{NEWEST, OLDEST, PREFIX_GATE, RELEASES};
use crate::{Component, Kind, Object, Operand, Revision, Version};

/// Flags that decide which labels reach a node.
const LABEL_FILTERS: [&str; 4] = ["label-whitelist", "deny-label-ns", "label-sources", "feature-sources"];

/// What old and new pods need while both run: every object of both, and in a role the rules of both.
pub fn needs_of_both<'a>(old: impl IntoIterator<Item = &'a Object>, new: &Revision) -> Vec<Object> {
    let mut needs: Vec<Object> =
        new.operands.values().flat_map(|operand| operand.needs.iter().cloned()).collect();
    for old in old {
        match needs.iter_mut().find(|new| new.key == old.key) {
            Some(new) => *new = with_rules_of(old, new).unwrap_or_else(|| new.clone()),
            None => needs.push(old.clone()),
        }
    }
    needs
}

fn with_rules_of(old: &Object, new: &Object) -> Option<Object> {
    let (old_rules, new_rules) =
        (old.body["rules"].as_array().filter(|_| old != new)?, new.body["rules"].as_array()?);
    let mut body = Value::clone(&new.body);
    body["rules"] =
        new_rules.iter().chain(old_rules.iter().filter(|rule| !new_rules.contains(rule))).cloned().collect();
    Object::try_from(body).ok()
}

/// What the change does to labels, or lets lapse, that its author may not expect.
pub fn warnings(old: &Revision, new: &Revision) -> Vec<Warning> {
    let mut warnings = Vec::new();
    let mut warn = |reason: &str, message: String| warnings.push(Warning { reason: reason.into(), message });
    let both = |component| Some((old.operands.get(&component)?, new.operands.get(&component)?));

    if let Some((was, is)) =
        both(Component::Master).filter(|(old, new)| old != new).map(|(old, new)| (old.args(), new.args()))
    {
        if was.instance() != is.instance() {
            let (was, is) = (was.instance(), is.instance());
            let message = format!(
                "spec.instance went from {was:?} to {is:?}, so labels made under the old name are never removed; change it back, or remove them by hand"
            );
            warn("LabelsAbandoned", message);
        }
        if was.gate_is_on(PREFIX_GATE) != is.gate_is_on(PREFIX_GATE) {
            let message = format!(
                "spec.featureGates.{PREFIX_GATE} changed, which renames every label that a rule gives no prefix; check what selects on them"
            );
            warn("LabelsRenamed", message);
        }
    }
    if old.operands.contains_key(&Component::Worker) && !new.operands.contains_key(&Component::Worker) {
        warn("LabelsAtRisk", "the workers are switched off: before NFD 0.19 their labels go with them, and from 0.19 they go stale".into());
    }
    for component in [Component::Master, Component::Worker] {
        if let Some((was, is)) =
            both(component).filter(|(old, new)| old != new).map(|(old, new)| (old.args(), new.args()))
        {
            for flag in LABEL_FILTERS.into_iter().filter(|flag| was.get(flag) != is.get(flag)) {
                let (was, is) = (was.get(flag).unwrap_or_default(), is.get(flag).unwrap_or_default());
                warn(
                    "LabelsRenamed",
                    format!(
                        "{component}: -{flag} goes from {was:?} to {is:?}, which changes which labels are published"
                    ),
                );
            }
        }
        let changed = both(component).filter(|(old, new)| old.config_hash() != new.config_hash());
        if let Some((was, is)) =
            changed.and_then(|(old, new)| meaning(component, old).zip(meaning(component, new)))
        {
            nfd_config::label_renames(&was, &is)
                .into_iter()
                .for_each(|message| warn("LabelsRenamed", format!("{component}: {message}")));
        }
    }
    let version = |revision: &Revision| revision.version().and_then(Version::of_tag);
    if let Some((was, is)) = version(old).zip(version(new)) {
        for release in
            RELEASES.iter().filter(|release| (is.minor + 1..=was.minor).contains(&release.latest.minor))
        {
            warn("Downgrade", format!("going from {was} to {is}, these lapse: {}", release.brought));
        }
    }
    warnings
}

/// What a component's config file means to the release that it runs.
pub fn meaning(component: Component, operand: &Operand) -> Option<Meaning> {
    let text = config_text(operand, &component.config_name())?;
    let minor = Version::of_tag(operand.version()).unwrap_or(NEWEST).minor.clamp(OLDEST.minor, NEWEST.minor);
    nfd_config::read(component.config_file()?, minor, text).meaning
}

/// The text of one of a component's config files.
pub fn config_text<'a>(operand: &'a Operand, file: &str) -> Option<&'a str> {
    operand.needs.iter().find(|object| object.key.kind == Kind::ConfigMap)?.body["data"][file].as_str()
}
