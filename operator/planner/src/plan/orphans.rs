//! What NFD published for a node that its pod has since left. nfd-gc collects only for deleted nodes,
//! so such labels and topology data would go stale for ever.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use nfd_operands::{Component, Key, Kind, Name};

use super::coverage::Coverage;
use super::rollout::guard;
use super::{Action, Concern, DELETIONS_A_PASS, Outcome, Scene, after, whole_seconds};
use crate::state::State;
use crate::text::some_of;
use crate::world::{CONFIRM_ANNOTATION, NodeFeature, Survey};

/// How long a survey's word holds that an orphan's labels are in use. A survey lists all pods.
const SHORTEST_RECHECK: Duration = Duration::from_secs(10);
/// Bounds the state. The others have their turn when these are gone.
const MOST_TIMED: usize = 2500;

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
        let coverage = Coverage::of(scene, state, component);
        let mut orphans = find(scene, component, &coverage, earlier.get(&component));
        if orphans.is_empty() {
            continue;
        }
        outcome.orphans.insert(component, orphans.len());
        outcome.basis.extend(state.operand(component).map(|operand| operand.workload.key.clone()));
        orphans.truncate(MOST_TIMED);
        let mark = |orphan: &Orphan| (orphan.key.name.clone(), orphan.since.as_second());
        marks.insert(component, orphans.iter().map(mark).collect());

        let (due, spared) = judge(scene, component, &coverage, orphans, outcome);
        for (reprieve, orphans) in spared.iter().filter(|(_, orphans)| !orphans.is_empty()) {
            warn(scene, component, reprieve, orphans, outcome);
        }
        let due = due.into_iter().filter(|_| coverage.is_settled).take(DELETIONS_A_PASS);
        deletions.extend(due.map(|orphan| Action::Delete { key: orphan.key, uid: orphan.uid.clone() }));
    }
    state.orphans = marks;
    deletions
}

/// While pods come and go, only those that are `known` count.
fn find<'a>(
    scene: Scene<'a>,
    component: Component,
    coverage: &Coverage,
    known: Option<&BTreeMap<Name, i64>>,
) -> Vec<Orphan<'a>> {
    let is_left =
        |node: &Name| coverage.lacks(node) && scene.world.nodes.get(node).is_some_and(|node| node.is_ready);
    let orphan = |(key, uid): (Key, &'a Name)| {
        let since = known.and_then(|known| Timestamp::from_second(*known.get(&key.name)?).ok());
        Some(Orphan { since: since.or(coverage.is_settled.then(|| whole_seconds(scene.now)))?, key, uid })
    };
    published(scene, component).filter(|(key, _)| is_left(&key.name)).filter_map(orphan).collect()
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

/// Why an orphan is not removed now.
enum Reprieve {
    Policy,
    InvalidSpec,
    /// Nobody has confirmed the orphans that were found until then.
    TooMany(Timestamp),
    NfdsOwnDoing,
    GracePeriod,
    InUse,
}

impl Reprieve {
    fn explain(&self, Key { namespace, name, .. }: &Key) -> String {
        match self {
            Self::Policy => "spec.orphans.policy says to keep them".into(),
            Self::InvalidSpec => "they are kept while the spec is invalid".into(),
            Self::TooMany(until) => format!(
                "that is over a tenth of the nodes, so none is removed. Check the selector, or run `kubectl -n {namespace} annotate --overwrite nfd {name} {CONFIRM_ANNOTATION}={until}`"
            ),
            Self::NfdsOwnDoing => {
                "they are kept, since NFD's own taint or label keeps the worker away and would only come back"
                    .into()
            }
            Self::GracePeriod => "they are removed after spec.orphans.gracePeriod".into(),
            Self::InUse => {
                "they are kept while a pod selects on them or spec.rollout.protectedLabels names them".into()
            }
        }
    }
}

/// What spares all of a component's orphans at once.
fn general_reprieve(scene: Scene, is_meant: bool, orphans: &[Orphan]) -> Option<Reprieve> {
    if !scene.policy().orphans.deletes {
        return Some(Reprieve::Policy);
    }
    // What is invalid may be the very setting that would keep them.
    if scene.resource.desired.revision.is_none() {
        return Some(Reprieve::InvalidSpec);
    }
    // A typo in a selector must not strip a fleet.
    let is_many = orphans.len() > 1 && orphans.len() * 10 > scene.world.nodes.len();
    let newest = orphans.iter().map(|orphan| orphan.since).max()?;
    (is_many && !is_meant && scene.resource.confirmed_until < Some(newest))
        .then_some(Reprieve::TooMany(newest))
}

/// The orphans whose time has come, and why the others are spared.
fn judge<'a>(
    scene: Scene<'a>,
    component: Component,
    coverage: &Coverage<'a>,
    orphans: Vec<Orphan<'a>>,
    outcome: &mut Outcome,
) -> (Vec<Orphan<'a>>, Vec<(Reprieve, Vec<Orphan<'a>>)>) {
    let is_labels = component == Component::Worker;
    // Switching the updater off is no typo.
    if let Some(reprieve) = general_reprieve(scene, !is_labels && coverage.is_switched_off(), &orphans) {
        return (Vec::new(), vec![(reprieve, orphans)]);
    }
    let is_nfds_doing = |orphan: &Orphan| {
        is_labels && scene.world.nodes.get(&orphan.key.name).is_some_and(|node| coverage.is_nfds_doing(node))
    };
    let (own_doing, orphans): (Vec<_>, Vec<_>) = orphans.into_iter().partition(is_nfds_doing);
    // `since` is cut to whole seconds.
    let grace = scene.policy().orphans.grace_period + Duration::from_secs(1);
    let (due, waiting): (Vec<_>, Vec<_>) =
        orphans.into_iter().partition(|orphan| outcome.has_passed(scene, orphan.since, grace));
    let (due, in_use) =
        if is_labels && !due.is_empty() { split_by_use(scene, due, outcome) } else { (due, Vec::new()) };
    (
        due,
        vec![
            (Reprieve::NfdsOwnDoing, own_doing),
            (Reprieve::GracePeriod, waiting),
            (Reprieve::InUse, in_use),
        ],
    )
}

fn warn(scene: Scene, component: Component, reprieve: &Reprieve, orphans: &[Orphan], outcome: &mut Outcome) {
    let (concern, what) = match component {
        Component::Worker => (Concern::OrphanedNodes, "labels"),
        _ => (Concern::OrphanedTopology, "topology objects"),
    };
    let (nodes, fate) =
        (some_of(orphans.iter().map(|orphan| &orphan.key.name)), reprieve.explain(&scene.resource.key));
    outcome.warn(concern, format!("{component} no longer runs on {nodes}, so their {what} go stale; {fate}"));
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
            !wanted.iter().any(|label| guard::must_stay(scene, label))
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
