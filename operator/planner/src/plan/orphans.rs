//! What NFD published for a node that its pod has since left. nfd-gc collects only for deleted nodes,
//! so such labels and topology data would go stale for ever.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use nfd_operands::{Component, Key, Kind, Name};

use super::coverage::Coverage;
use super::rollout::guard;
use super::{Action, DELETIONS_A_PASS, Outcome, Scene, after, whole_seconds};
use crate::state::{State, WantedBy};
use crate::text::some_of;
use crate::world::{CONFIRM_ANNOTATION, NodeFeature, Survey};

/// How long a survey's word holds that an orphan's labels are in use. A survey lists all pods.
const SHORTEST_RECHECK: Duration = Duration::from_secs(10);

/// A NodeFeature or topology object whose node has no pod to keep it true.
struct Orphan<'a> {
    key: Key,
    uid: &'a Name,
    since: Timestamp,
}

/// Names the orphans, and returns the deletions that are due.
pub fn tend(scene: Scene, state: &mut State, outcome: &mut Outcome) -> Vec<Action> {
    let mut deletions = Vec::new();
    let earlier = std::mem::take(&mut state.orphans);
    if state.good.is_none() || state.change.is_some() {
        return deletions;
    }
    let mut marks = BTreeMap::new();
    for component in [Component::Worker, Component::TopologyUpdater] {
        let mut objects = published(scene, component).peekable();
        if objects.peek().is_none() {
            continue;
        }
        let coverage = Coverage::of(scene, state, component);
        let orphans: Vec<_> = objects
            .filter(|(key, _)| {
                coverage.lacks(&key.name)
                    && scene.world.nodes.get(&key.name).is_some_and(|node| node.is_ready)
            })
            .filter_map(|(key, uid)| {
                let known = earlier
                    .get(&component)
                    .and_then(|known| Timestamp::from_second(*known.get(&key.name)?).ok());
                Some(Orphan {
                    since: known.or(coverage.is_settled.then(|| whole_seconds(scene.now)))?,
                    key,
                    uid,
                })
            })
            .collect();
        if orphans.is_empty() {
            continue;
        }
        marks.insert(
            component,
            orphans.iter().map(|orphan| (orphan.key.name.clone(), orphan.since.as_second())).collect(),
        );
        outcome.basis.extend(state.operand(component).map(|operand| operand.workload.key.clone()));
        outcome.orphans.insert(component, orphans.len());
        let is_switched_off = state.operand(component).is_none();
        let due = judge(scene, component, is_switched_off, &coverage, orphans, outcome);
        let due = due.into_iter().filter(|_| coverage.is_settled).take(DELETIONS_A_PASS);
        deletions.extend(due.map(|orphan| Action::Delete { key: orphan.key, uid: orphan.uid.clone() }));
    }
    state.orphans = marks;
    deletions
}

/// What a component of this install has published. Third parties' objects are not among the facts.
pub fn published<'a>(scene: Scene<'a>, component: Component) -> impl Iterator<Item = (Key, &'a Name)> {
    let features = scene.world.features.iter().take_while(move |_| component == Component::Worker);
    let features = features
        .filter(move |(key, feature)| key.namespace == *scene.namespace() && !is_anothers(scene, feature))
        .map(|(key, feature)| (key.clone(), &feature.uid));
    let topologies =
        scene.world.topologies.iter().take_while(move |_| component == Component::TopologyUpdater);
    let topologies = topologies.filter(move |(_, topology)| topology.namespace == *scene.namespace());
    features.chain(
        topologies
            .map(|(node, topology)| (Key::global(Kind::NodeResourceTopology, node.clone()), &topology.uid)),
    )
}

/// Whether the workers of another NFD in this namespace wrote it.
fn is_anothers(scene: Scene, feature: &NodeFeature) -> bool {
    let key = feature.workload.clone().map(|name| Key::new(Kind::DaemonSet, scene.namespace().clone(), name));
    let owner = key.as_ref().and_then(|key| scene.world.objects.get_key_value(key));
    owner.is_some_and(|(key, live)| !scene.world.is_for(scene.resource, key, live))
}

/// Says what becomes of the orphans, and returns those whose time has come.
fn judge<'a>(
    scene: Scene<'a>,
    component: Component,
    is_switched_off: bool,
    coverage: &Coverage<'a>,
    orphans: Vec<Orphan<'a>>,
    outcome: &mut Outcome,
) -> Vec<Orphan<'a>> {
    let (policy, is_labels) = (&scene.policy().orphans, component == Component::Worker);
    let (reason, what) =
        if is_labels { ("OrphanedNodes", "labels") } else { ("OrphanedTopology", "topology objects") };
    let say = |outcome: &mut Outcome, orphans: &[Orphan], fate: &str| {
        if !orphans.is_empty() {
            let nodes = some_of(orphans.iter().map(|orphan| &orphan.key.name));
            outcome.warn(
                reason,
                format!("{component} no longer runs on {nodes}, so their {what} go stale; {fate}"),
            );
        }
    };
    if !policy.deletes {
        say(outcome, &orphans, "spec.orphans.policy says to keep them");
        return Vec::new();
    }
    // What is invalid may be the very setting that would keep them.
    if scene.resource.desired.revision.is_none() {
        say(outcome, &orphans, "they are kept while the spec is invalid");
        return Vec::new();
    }
    // A typo in a selector must not strip a fleet. Switching the updater off is no typo.
    let is_many =
        orphans.len() > 1 && orphans.len() * 10 > scene.world.nodes.len() && (is_labels || !is_switched_off);
    let newest = orphans.iter().map(|orphan| orphan.since).max();
    if let Some(newest) = newest.filter(|newest| is_many && scene.resource.confirmed_until < Some(*newest)) {
        let Key { namespace, name, .. } = &scene.resource.key;
        let fate = format!(
            "that is over a tenth of the nodes, so none is removed. Check the selector, or run `kubectl -n {namespace} annotate --overwrite nfd {name} {CONFIRM_ANNOTATION}={newest}`"
        );
        say(outcome, &orphans, &fate);
        return Vec::new();
    }
    let is_nfds_doing = |orphan: &Orphan| {
        is_labels && scene.world.nodes.get(&orphan.key.name).is_some_and(|node| coverage.is_nfds_doing(node))
    };
    let (own_doing, orphans): (Vec<_>, Vec<_>) = orphans.into_iter().partition(is_nfds_doing);
    say(
        outcome,
        &own_doing,
        "they are kept, since NFD's own taint or label keeps the worker away and would only come back",
    );

    // `since` is cut to whole seconds.
    let grace = policy.grace_period + Duration::from_secs(1);
    let (due, waiting): (Vec<_>, Vec<_>) =
        orphans.into_iter().partition(|orphan| outcome.has_passed(scene, orphan.since, grace));
    say(outcome, &waiting, "they are removed after spec.orphans.gracePeriod");
    if !is_labels || due.is_empty() {
        return due;
    }
    let (free, in_use) = split_by_use(scene, due, outcome);
    say(
        outcome,
        &in_use,
        "they are kept while a pod selects on them or spec.rollout.protectedLabels names them",
    );
    free
}

/// Those whose labels nobody wants, and the others. Only a fresh survey can free one.
fn split_by_use<'a>(
    scene: Scene<'a>,
    due: Vec<Orphan<'a>>,
    outcome: &mut Outcome,
) -> (Vec<Orphan<'a>>, Vec<Orphan<'a>>) {
    let is_free = |survey: &Survey, orphan: &Orphan| {
        scene.world.nodes.get_key_value(&orphan.key.name).is_some_and(|(name, node)| {
            let wanted = guard::wanted(scene, survey, name, node);
            wanted.iter().all(|label| {
                label.by != WantedBy::Spec && scene.policy().allow_label_loss.matches(&label.key)
            })
        })
    };
    let recheck = scene.policy().orphans.grace_period.max(SHORTEST_RECHECK);
    if let Some((taken, survey)) = scene.world.last_survey.as_ref().filter(|_| scene.world.survey.is_none())
        && !due.iter().any(|orphan| is_free(survey, orphan))
        && !outcome.has_passed(scene, *taken, recheck)
    {
        return (Vec::new(), due);
    }
    outcome.wake_at(after(scene.now, recheck));
    match guard::survey(scene, outcome) {
        Some(survey) => due.into_iter().partition(|orphan| is_free(survey, orphan)),
        None => (Vec::new(), due),
    }
}
