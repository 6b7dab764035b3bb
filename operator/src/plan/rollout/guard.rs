//! The label guard: which labels are wanted, and whether one has gone.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use nfd_operands::{Component, DEFAULT_PREFIX, Name};

use crate::plan::verdict::{Reason, Verdict};
use crate::plan::{Outcome, Scene, after};
use crate::state::{Baseline, Change, Group, Guarded, WantedBy};
use crate::text::some_of;
use crate::world::{Labels, Node, Survey, World};

/// The baseline is part of a ConfigMap, which holds 1 MiB.
const MOST_NAMED_PODS: usize = 300;
const MOST_GUARDED: usize = 2500;
const MOST_LISTED_LABELS: usize = 1000;
const SURVEY_RETRY: Duration = Duration::from_secs(10);

/// Which labels the cluster's pods select on, once the shell has looked.
pub fn survey<'a>(scene: Scene<'a>, outcome: &mut Outcome) -> Option<&'a Survey> {
    match &scene.world.survey {
        Some(Ok(survey)) => return Some(survey),
        Some(Err(error)) => {
            let message = format!(
                "cannot list pods to learn which labels are in use: {error}; the operator keeps trying"
            );
            outcome.verdicts.push(Verdict::degraded(Reason::WriteFailed, message));
            outcome.wake_at(after(scene.now, SURVEY_RETRY));
        }
        None => outcome.needs_survey = true,
    }
    None
}

/// The labels of a node that a pod selects on or the spec protects.
pub fn wanted(scene: Scene, survey: &Survey, name: &Name, node: &Node) -> Vec<Guarded> {
    let protected = node.labels.iter().filter(|(key, _)| scene.policy().protected_labels.matches(key));
    let protected = protected.map(|(key, value)| Guarded {
        key: key.into(),
        values: vec![value.into()],
        by: WantedBy::Spec,
    });
    survey.get(name).into_iter().flatten().cloned().chain(protected).collect()
}

/// `earlier` is the baseline of the change that is being replaced: what that has taken is still owed.
pub fn take_baseline(scene: Scene, earlier: Option<&Baseline>, outcome: &mut Outcome) -> Option<Baseline> {
    let survey = survey(scene, outcome)?;
    let owed: BTreeMap<_, _> = earlier
        .into_iter()
        .flat_map(|earlier| {
            members(scene.world, earlier)
                .filter(|(group, _, node)| is_short(group, node))
                .map(|(group, name, _)| (name, &group.guarded))
        })
        .collect();

    let mut groups: BTreeMap<(bool, Vec<Guarded>), Vec<Name>> = BTreeMap::new();
    let (mut examples, mut named, mut stored) = (BTreeMap::new(), 0, 0);
    for (name, node) in
        scene.world.nodes.iter().filter(|(name, node)| !node.labels.is_empty() || owed.contains_key(name))
    {
        let mut guarded = wanted(scene, survey, name, node);
        guarded.extend(
            owed.get(name).into_iter().copied().flatten().filter(|owed| !owed.is_in(&node.labels)).cloned(),
        );
        for label in &mut guarded {
            if let WantedBy::Pod(pod) = &label.by {
                let example = examples.entry(label.key.clone()).or_insert_with(|| pod.clone());
                named += 1;
                if named > MOST_NAMED_PODS {
                    label.by = WantedBy::PodLike(example.clone());
                }
            }
        }
        guarded.sort();
        let mut group = (owed.contains_key(name), guarded);
        if !groups.contains_key(&group) {
            stored += group.1.len();
            group.1.retain(|_| stored <= MOST_GUARDED);
        }
        groups.entry(group).or_default().push(name.clone());
    }
    Some(Baseline {
        taken: scene.now,
        groups: groups
            .into_iter()
            .map(|((is_owed, guarded), nodes)| Group { nodes, guarded, is_owed })
            .collect(),
        labels: Labels(all_labels(scene.world).into_iter().take(MOST_LISTED_LABELS).cloned().collect()),
    })
}

/// The baseline's nodes that are still there and up.
fn members<'a>(
    world: &'a World,
    baseline: &'a Baseline,
) -> impl Iterator<Item = (&'a Group, &'a Name, &'a Node)> {
    let named = baseline.groups.iter().flat_map(|group| group.nodes.iter().map(move |name| (group, name)));
    let nodes = named.filter_map(|(group, name)| Some((group, name, world.nodes.get(name)?)));
    nodes.filter(|(_, _, node)| node.is_ready && node.created <= baseline.taken)
}

fn is_short(group: &Group, node: &Node) -> bool {
    node.labels.is_empty() || group.guarded.iter().any(|label| !label.is_in(&node.labels))
}

/// The first wanted label that is missing. One that is owed counts only on a node where it `is_due`.
pub fn loss(scene: Scene, change: &Change, is_due: impl Fn(&Name) -> bool) -> Option<Verdict> {
    let may_go = |key: &str| scene.policy().allow_label_loss.matches(key);
    let has_workers = change.goal.revision.operands.contains_key(&Component::Worker);
    let mut nodes =
        members(scene.world, &change.baseline).filter(|(group, name, _)| !group.is_owed || is_due(name));
    let message = nodes.find_map(|(group, name, node)| {
        let lost = group.guarded.iter().find(|label| !label.is_in(&node.labels) && (label.by == WantedBy::Spec || !may_go(&label.key)));
        let is_bare = node.labels.is_empty() && has_workers && !may_go(DEFAULT_PREFIX);
        let bare = || format!("node {name} lost all its NFD labels; if that is meant, put \"*\" in spec.rollout.allowLabelLoss");
        lost.map(|label| format!("node {name} lost {}", explain(label))).or_else(|| is_bare.then(bare))
    })?;
    Some(Verdict::stalled(Reason::LabelLost, message))
}

/// Removing the workers before NFD 0.19 takes every label at once, which no rollback would undo in time.
pub fn certain_loss(scene: Scene, change: &Change) -> Option<Verdict> {
    let is_wanted =
        |label: &&Guarded| label.by == WantedBy::Spec || !scene.policy().allow_label_loss.matches(&label.key);
    let (name, label) = members(scene.world, &change.baseline)
        .find_map(|(group, name, _)| Some((name, group.guarded.iter().find(is_wanted)?)))?;
    Some(Verdict::stalled(
        Reason::LabelLost,
        format!("without workers, node {name} would lose {}", explain(label)),
    ))
}

fn explain(Guarded { key, by, .. }: &Guarded) -> String {
    let allow = "if that is meant, add it to spec.rollout.allowLabelLoss";
    match by {
        WantedBy::Spec => format!("label {key}, which spec.rollout.protectedLabels protects"),
        WantedBy::Pod(pod) => format!("label {key}, on which pod {pod} selects; {allow}"),
        WantedBy::PodLike(pod) => format!("label {key}, on which a pod like {pod} selects; {allow}"),
    }
}

/// Says which labels no node has any longer, or not with their old value.
pub fn unwanted_losses(world: &World, baseline: &Baseline) -> Option<String> {
    let now = all_labels(world);
    let gone: Vec<_> = baseline.labels.0.iter().filter(|label| !now.contains(label)).collect();
    (!gone.is_empty()).then(|| format!("these labels went during the last rollout: {}", some_of(gone)))
}

fn all_labels(world: &World) -> BTreeSet<&Name> {
    // Nodes with the same labels share them, so comparing addresses spares comparing texts.
    let distinct: BTreeMap<_, _> =
        world.nodes.values().map(|node| (node.labels.0.as_ptr(), &node.labels.0)).collect();
    distinct.into_values().flat_map(|labels| labels.iter()).collect()
}
