//! Takes the baseline of a change: which labels each node must keep. It is part of a ConfigMap, which
//! holds 1 MiB, so nodes that are guarded alike share a group.

use std::collections::BTreeMap;

use nfd_crds::Warning;
use nfd_operands::Name;

use super::exposure::Exposure;
use super::guard::{self, all_labels, members};
use crate::plan::{PlanContext, WarningReason};
use crate::state::{Baseline, Group, Guarded, WantedBy};
use crate::text::some_of;
use crate::world::{Labels, Node, Survey};

/// In all groups together.
const MAX_GUARDED: usize = 2500;
const MAX_NAMED_NODES: usize = 300;
const MAX_LISTED_LABELS: usize = 1000;

#[derive(Default)]
pub struct NewBaseline {
    pub baseline: Baseline,
    /// Names the nodes for whose labels there was no room.
    pub warning: Option<Warning>,
}

/// `earlier` is the baseline of the change that is being replaced. What that has taken is still owed,
/// and so is what it may yet take from a node that is exposed to its pods.
pub fn take(
    ctx: PlanContext,
    survey: &Survey,
    earlier: Option<&Baseline>,
    exposure: &Exposure,
) -> NewBaseline {
    let earlier = earlier.into_iter().flat_map(|earlier| members(ctx.world, earlier));
    let owed = earlier.filter(|(group, name, node)| is_short(ctx, group, node) || exposure.covers(name));
    let wants = Wants { ctx, survey, owed: owed.map(|(group, name, _)| (name, group)).collect() };

    let (mut groups, room, unguarded) = group_nodes(&wants);
    name_pods(&wants, &mut groups, room);
    let labels = Labels(all_labels(ctx.world).into_iter().take(MAX_LISTED_LABELS).cloned().collect());
    let warning = (!unguarded.is_empty()).then(|| {
        WarningReason::LabelsUnguarded.about(format!(
            "there are too many different labels to guard, so {} are guarded only against losing all; narrow spec.rollout.protectedLabels",
            some_of(unguarded)
        ))
    });
    NewBaseline { baseline: Baseline { taken: ctx.now, groups, labels }, warning }
}

fn is_short(ctx: PlanContext, group: &Group, node: &Node) -> bool {
    let is_missed = |label: &Guarded| !label.is_in(&node.labels) && guard::must_stay(ctx, label);
    node.labels.is_empty() || group.guarded.iter().any(is_missed)
}

/// Who wants which label where.
struct Wants<'a> {
    ctx: PlanContext<'a>,
    survey: &'a Survey,
    owed: BTreeMap<&'a Name, &'a Group>,
}

impl Wants<'_> {
    fn on(&self, name: &Name) -> Vec<Guarded> {
        let node = self.ctx.world.nodes.get(name);
        let mut wanted =
            node.map(|node| guard::wanted(self.ctx, self.survey, name, node)).unwrap_or_default();
        for owed in self.owed.get(name).into_iter().flat_map(|group| &group.guarded) {
            if !wanted.iter().any(|label| label.is_like(owed)) {
                wanted.push(owed.clone());
            }
        }
        wanted.sort();
        wanted
    }
}

/// One pod stands for all that select on a label. Also returns for how many more labels there is room,
/// and the nodes for which there was none.
fn group_nodes<'a>(wants: &Wants<'a>) -> (Vec<Group>, usize, Vec<&'a Name>) {
    let mut groups: BTreeMap<(bool, Vec<Guarded>), Vec<Name>> = BTreeMap::new();
    let (mut examples, mut room, mut unguarded) = (BTreeMap::new(), MAX_GUARDED, Vec::new());
    let nodes = wants.ctx.world.nodes.iter();
    for (name, _) in nodes.filter(|(name, node)| !node.labels.is_empty() || wants.owed.contains_key(name)) {
        let mut guarded = wants.on(name);
        for label in &mut guarded {
            if let WantedBy::Pod(pod) | WantedBy::PodLike(pod) = &label.by {
                label.by =
                    WantedBy::PodLike(examples.entry(label.key.clone()).or_insert(pod.clone()).clone());
            }
        }
        let mut alike = (wants.owed.contains_key(name), guarded);
        if !groups.contains_key(&alike) {
            match room.checked_sub(alike.1.len()) {
                Some(left) => room = left,
                None => {
                    alike.1.clear();
                    unguarded.push(name);
                }
            }
        }
        groups.entry(alike).or_default().push(name.clone());
    }
    let groups = groups.into_iter().map(|((is_owed, guarded), nodes)| Group { nodes, guarded, is_owed });
    (groups.collect(), room, unguarded)
}

/// With the room that is left, nodes get groups of their own that name their very pods.
fn name_pods(wants: &Wants, groups: &mut Vec<Group>, mut room: usize) {
    let mut named = Vec::new();
    let has_pods = |group: &&mut Group| group.guarded.iter().any(|label| label.by != WantedBy::Spec);
    for group in groups.iter_mut().filter(has_pods) {
        let fitting = (room / group.guarded.len()).min(MAX_NAMED_NODES - named.len()).min(group.nodes.len());
        room -= fitting * group.guarded.len();
        let own_group =
            |node: Name| Group { guarded: wants.on(&node), nodes: vec![node], is_owed: group.is_owed };
        named.extend(group.nodes.drain(..fitting).map(own_group));
    }
    groups.retain(|group| !group.nodes.is_empty());
    groups.extend(named);
}
