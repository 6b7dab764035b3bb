//! What a change does to one node.

use std::collections::{BTreeMap, BTreeSet};

use nfd_labels::{NodeFeature, NodeLabels, Output, Published, RuleFailure};
use nfd_operands::Name;
use serde::Serialize;
use strum::Display;

use super::install::Workers;
use super::{Forecast, Install, POOLS, is_hold, pools};
use crate::usage::{Needs, NodeView, Usage};
use crate::world::{Labels, Node, Taint};

/// So many users are named for one change.
const MAX_USERS: usize = 10;
/// Stands among the users of a label that the spec protects.
pub const PROTECTED: &str = "spec.rollout.protectedLabels";

/// Why a label is lost with its hold.
pub const ONLY_HELD: &str = "only the hold keeps it";

/// What happens to one label, extended resource or taint.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Change {
    /// What happens.
    pub effect: Effect,
    /// To what.
    pub item: Item,
    /// Its key.
    pub key: String,
    /// Its value now. A taint's is `value:effect`.
    pub old: Option<String>,
    /// Its value afterwards.
    pub new: Option<String>,
    /// What makes it afterwards, or else now.
    pub origin: Option<String>,
    /// Who uses it now; for a new taint, whose pods it evicts.
    pub used_by: Vec<String>,
    /// Whether one of those would be harmed, and `allowLabelLoss` does not name the key.
    pub is_refused: bool,
    /// Why it is unknown or stale, lost although no setting of NFD's drops it, or lost over and over.
    pub why: Option<String>,
    #[serde(skip)]
    pub(super) is_the_masters: bool,
    /// If it is refused, the node's worker pool before and after.
    #[serde(skip)]
    pub(super) pools: [Option<Name>; 2],
    /// Whether a user would be harmed, even if that is allowed.
    #[serde(skip)]
    pub(crate) is_harmful: bool,
}

/// What NFD puts on a node, besides annotations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Item {
    /// A label.
    #[strum(to_string = "label")]
    Label,
    /// An extended resource.
    #[strum(to_string = "extended resource")]
    ExtendedResource,
    /// A taint.
    #[strum(to_string = "taint")]
    Taint,
}

/// What happens to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, Serialize)]
#[serde(rename_all = "camelCase")]
#[strum(serialize_all = "lowercase")]
pub enum Effect {
    /// It goes.
    Lost,
    /// It gets another value.
    Changed,
    /// It stays, and nothing keeps it true any longer.
    Stale,
    /// The engine cannot tell, so it is left to the canaries and the guard.
    Unknown,
    /// It is new.
    Gained,
}

pub fn of_node(
    forecast: &Forecast,
    name: &str,
    node: Option<&Node>,
    features: &[NodeFeature],
    usage: &Usage,
    failures: &mut Vec<RuleFailure>,
) -> Vec<Change> {
    // A label that only a hold would keep counts as lost.
    let (holds, features): (Vec<_>, Vec<_>) = features.iter().cloned().partition(is_hold);
    let Forecast { before, after, .. } = forecast;
    let was_published = before.published(before, name, node, &features);
    let was = label(before, &was_published);
    let computed;
    let now = match (node, &was) {
        (Some(node), _) => node,
        (None, was) => {
            computed = node_with(was.as_ref());
            &computed
        }
    };
    let mut swing = None;
    let mut changes = match outlook(forecast, name, node, &features) {
        Outlook::Unchanged => Vec::new(),
        Outlook::Each(effect, why) => each_item(now, &before.instance, effect, why),
        Outlook::Labelled(published) => {
            let Some(mut will) = label(after, &published) else { return Vec::new() };
            failures.append(&mut will.failed_rules);
            let changes_under = |workers: Option<&Workers>, will: &NodeLabels| {
                let pools = [before.workers_on(name, node), workers].map(|it| it?.id.pool.clone());
                let changes = differences(now, after, was.as_ref(), will).into_iter();
                Vec::from_iter(changes.map(|change| Change { pools: pools.clone(), ..change }))
            };
            let mut changes = changes_under(after.workers_on(name, node), &will);
            swing = node.and_then(|known| {
                pools::follow(after, NodeView::of(name, known), &mut changes, |workers| {
                    let published = after.published_by(Some(workers), before, name, node, &features);
                    label(after, &published)
                        .map(|will| changes_under(Some(workers), &will))
                        .unwrap_or_default()
                })
            });
            // What the new master does to today's NodeFeatures tells its doing from the workers'.
            let by_master = changes.iter().any(|it| it.effect != Effect::Gained || it.item == Item::Taint);
            if let Some(by_master) = by_master.then(|| label(after, &was_published)).flatten() {
                changes.iter_mut().for_each(|it| {
                    it.is_the_masters =
                        values(&by_master, it.item).get(&it.key).map(|it| &it.value) != it.old.as_ref()
                });
            }
            changes
        }
    };
    for lost in filtered_holds(forecast, now, &holds, &was_published) {
        if !changes.iter().any(|it| (it.item, it.effect, &it.key) == (lost.item, lost.effect, &lost.key)) {
            changes.retain(|it| (it.item, &it.key) != (lost.item, &lost.key));
            changes.push(lost);
        }
    }
    add_users(forecast, name, now, usage, &mut changes);
    if let Some(swing) = swing {
        changes.retain(|it| (it.item, &it.key) != (swing.item, &swing.key));
        changes.push(swing);
    }
    // Nodes that change alike form one group, whatever their pools.
    changes.iter_mut().filter(|it| !it.is_refused).for_each(|it| it.pools = Default::default());
    changes.sort();
    changes
}

/// The held labels that the new master drops or the policy lets go. A hold passes the master's filters like
/// any NodeFeature, and its label may be one that nothing else makes at the moment.
fn filtered_holds(
    Forecast { after, policy, releases_holds, .. }: &Forecast,
    node: &Node,
    holds: &[NodeFeature],
    others: &[Published],
) -> Vec<Change> {
    let Some(master) = after.master().filter(|master| master.publishes() && !holds.is_empty()) else {
        return Vec::new();
    };
    let is_released =
        |key: &str| *releases_holds && (policy.label_hold.is_none() || policy.allow_label_loss.matches(key));
    let kept = holds.iter().cloned().map(|mut hold| {
        hold.spec.labels.retain(|key, _| hold.namespace != after.namespace || !is_released(key));
        Published::from(hold)
    });
    let published: Vec<_> = kept.collect();
    let will = master.label(&Vec::from_iter(published.iter().chain(others)));
    let held =
        holds.iter().filter(|hold| hold.namespace == after.namespace).flat_map(|hold| &hold.spec.labels);
    held.filter(|(key, value)| node.labels.get(key) == Some(value))
        .filter(|(key, _)| !will.labels.contains_key(*key) && will.why_unknown(key).is_none())
        .map(|(key, value)| Change {
            is_the_masters: true,
            why: is_released(key).then(|| ONLY_HELD.into()),
            ..Change::new(Effect::Lost, Item::Label, key, Some(value))
        })
        .collect()
}

/// What becomes of a node as a whole.
enum Outlook {
    Unchanged,
    /// The same happens to all that NFD has put on it.
    Each(Effect, Option<&'static str>),
    /// The master labels it from these.
    Labelled(Vec<Published>),
}

fn outlook(
    Forecast { before, after, policy, .. }: &Forecast,
    name: &str,
    node: Option<&Node>,
    features: &[NodeFeature],
) -> Outlook {
    let publishes = |install: &Install| install.master().is_some_and(|master| master.publishes());
    if after.is_pruned {
        return Outlook::Each(Effect::Lost, None);
    }
    if !publishes(after) {
        let why = "no master updates the node any longer";
        return if publishes(before) { Outlook::Each(Effect::Stale, Some(why)) } else { Outlook::Unchanged };
    }
    let [had_worker, has_worker] = [before, after].map(|install| install.workers_on(name, node).is_some());
    let has_report = features.iter().any(|feature| feature.worker_version.is_some());
    match (had_worker, has_worker) {
        _ if node.is_none() && before.has_other_pools_than(after) => {
            Outlook::Each(Effect::Unknown, Some("without the Node object, its worker pool is not known"))
        }
        (_, true) if !has_report => {
            Outlook::Each(Effect::Unknown, Some("no worker has published the node's features"))
        }
        (true, false) if !after.has_workers() && !before.features_outlive_workers() => Outlook::Labelled(
            features.iter().filter(|it| !before.owns(it)).cloned().map(Published::from).collect(),
        ),
        (true, false) if policy.orphans.deletes => Outlook::Each(
            Effect::Stale,
            Some(
                "the worker leaves the node; unless a label is in use, all are removed after spec.orphans.gracePeriod",
            ),
        ),
        (true, false) => Outlook::Each(Effect::Stale, Some("the worker leaves the node")),
        (true, true)
            if !after.publishes_on(before, name, node, features)
                && before.publishes_on(before, name, node, features) =>
        {
            Outlook::Each(Effect::Stale, Some("the worker no longer publishes"))
        }
        _ => Outlook::Labelled(after.published(before, name, node, features)),
    }
}

fn label(install: &Install, published: &[Published]) -> Option<NodeLabels> {
    Some(install.master()?.label(&Vec::from_iter(published)))
}

/// A node that has nothing but what NFD puts on it.
pub fn node_with(labels: Option<&NodeLabels>) -> Node {
    let of = |item| {
        let all = labels.into_iter().flat_map(|labels| values(labels, item));
        Labels(
            BTreeSet::from_iter(all.map(|(key, output)| format!("{key}={}", output.value).into()))
                .into_iter()
                .collect(),
        )
    };
    let taints = labels.iter().flat_map(|labels| &labels.taints).map(|(taint, _)| Taint {
        key: taint.key.as_str().into(),
        value: taint.value.as_str().into(),
        effect: taint.effect.as_str().into(),
        is_nfds: true,
    });
    Node {
        labels: of(Item::Label),
        extended_resources: of(Item::ExtendedResource),
        taints: taints.collect(),
        ..Node::default()
    }
}

fn values(labels: &NodeLabels, item: Item) -> BTreeMap<String, Output> {
    match item {
        Item::Label => labels.labels.clone(),
        Item::ExtendedResource => labels.extended_resources.clone(),
        Item::Taint => {
            let output = |(taint, origin): &(nfd_labels::Taint, nfd_labels::Origin)| {
                (
                    taint.key.clone(),
                    Output { value: format!("{}:{}", taint.value, taint.effect), origin: origin.clone() },
                )
            };
            // Of several effects for one key, NoExecute is the one that matters.
            let (evicting, others): (Vec<_>, Vec<_>) =
                labels.taints.iter().partition(|(it, _)| it.effect == "NoExecute");
            others.into_iter().chain(evicting).map(output).collect()
        }
    }
}

/// What the master of an instance has put on a node, and so may remove.
fn on_node(node: &Node, instance: &str, item: Item) -> BTreeMap<String, String> {
    let owned = |labels: &Labels| labels.iter().map(|(key, value)| (key.into(), value.into())).collect();
    match item {
        // A node that was only computed has no annotations to say whose its labels are.
        Item::Label if node.other_labels.is_empty() && node.instances.is_empty() => owned(&node.labels),
        Item::Label => node.labels_of(instance).map(owned).unwrap_or_default(),
        Item::ExtendedResource => owned(&node.extended_resources),
        Item::Taint => {
            let taints = node.taints.iter().filter(|taint| taint.is_nfds);
            let (evicting, others): (Vec<_>, Vec<_>) =
                taints.partition(|taint| &*taint.effect == "NoExecute");
            others
                .into_iter()
                .chain(evicting)
                .map(|it| (it.key.to_string(), format!("{}:{}", it.value, it.effect)))
                .collect()
        }
    }
}

const ITEMS: [Item; 3] = [Item::Label, Item::ExtendedResource, Item::Taint];

impl Change {
    pub(super) fn new(effect: Effect, item: Item, key: &str, old: Option<&String>) -> Self {
        let (key, old, used_by) = (key.into(), old.cloned(), Vec::new());
        Self {
            effect,
            item,
            key,
            old,
            new: None,
            origin: None,
            used_by,
            is_refused: false,
            why: None,
            is_the_masters: false,
            pools: Default::default(),
            is_harmful: false,
        }
    }
}

fn each_item(node: &Node, instance: &str, effect: Effect, why: Option<&str>) -> Vec<Change> {
    let all = ITEMS
        .into_iter()
        .flat_map(|item| on_node(node, instance, item).into_iter().map(move |it| (item, it)));
    all.map(|(item, (key, old))| Change {
        why: why.map(Into::into),
        ..Change::new(effect, item, &key, Some(&old))
    })
    .collect()
}

/// `was` is what the engine makes of the running install. Where that is not what the node has, the engine
/// has missed something, and so does not know what a change would do either.
fn differences(node: &Node, after: &Install, was: Option<&NodeLabels>, will: &NodeLabels) -> Vec<Change> {
    let mut changes = Vec::new();
    for item in ITEMS {
        let (now, new) = (on_node(node, &after.instance, item), values(will, item));
        let computed = was.map(|was| values(was, item));
        for key in BTreeSet::from_iter(now.keys().chain(new.keys())) {
            let made = computed.as_ref().map(|computed| computed.get(key));
            let (old, new) = (now.get(key), new.get(key));
            let [is, becomes] = [made.flatten(), new].map(|output| output.map(|output| &output.value));
            let is_same = |a: Option<&String>, b: Option<&String>| {
                a == b
                    || item == Item::ExtendedResource
                        && a.zip(b)
                            .is_some_and(|(a, b)| !Needs::is_less(a, Some(b)) && !Needs::is_less(b, Some(a)))
            };
            let (why_unknown, was_unknown) =
                (will.why_unknown(key), was.is_some_and(|was| was.why_unknown(key).is_some()));
            let is_unaffected =
                made.is_some() && is_same(is, becomes) && (why_unknown.is_none() || was_unknown);
            let is_anothers =
                item == Item::Label && old.is_none() && becomes.is_some_and(|it| node.label(key) == Some(it));
            if is_unaffected || is_anothers || is_same(old, becomes) && why_unknown.is_none() {
                continue;
            }
            let is_reproduced = made.is_none() || old.is_none() || is_same(old, is);
            let why = why_unknown.or((!is_reproduced)
                .then_some("the node does not have what its features and the rules give today"));
            let effect = match (old, new) {
                _ if why.is_some() => Effect::Unknown,
                (None, _) => Effect::Gained,
                (_, None) => Effect::Lost,
                _ => Effect::Changed,
            };
            changes.push(Change {
                new: becomes.cloned(),
                origin: new.or(made.flatten()).map(|output| output.origin.to_string()),
                why: why.map(Into::into),
                ..Change::new(effect, item, key, old)
            });
        }
    }
    changes
}

fn add_users(
    Forecast { policy, after: install, .. }: &Forecast,
    name: &str,
    node: &Node,
    usage: &Usage,
    changes: &mut [Change],
) {
    if changes.is_empty() {
        return;
    }
    let unchanged = changes.to_vec();
    let labels = pools::new_labels(&unchanged);
    let (before, after) = (NodeView::of(name, node), NodeView::of(name, node).with(&labels));
    // By item and key, each user and whether the node's new labels still suit it.
    let mut users: BTreeMap<_, BTreeMap<&str, bool>> = BTreeMap::new();
    for user in usage.candidates(name) {
        for (key, _) in user.needs.labels_used(before) {
            *users.entry((Item::Label, key)).or_default().entry(&user.name).or_default() |=
                !user.needs.fits(after);
        }
        for key in user.needs.resources_used(before) {
            users.entry((Item::ExtendedResource, key)).or_default().insert(&user.name, true);
        }
    }
    if let Some(pool) = install.workers_for(before).filter(|workers| workers.id.pool.is_some()) {
        for key in pool.nodes().keys_needed_by(|key| before.label(key)) {
            users.entry((Item::Label, key)).or_default().insert(POOLS, !after.is_in(pool.nodes()));
        }
    }
    for change in changes {
        let mut found: Vec<_> = users.get(&(change.item, &change.key)).into_iter().flatten().collect();
        found.sort_by_key(|(_, is_harmed)| !**is_harmed);
        let is_taken = match (change.item, change.effect, &change.old) {
            (Item::ExtendedResource, Effect::Lost | Effect::Changed, Some(old)) => {
                Needs::is_less(old, change.new.as_deref())
            }
            (item, effect, _) => item == Item::Label && matches!(effect, Effect::Lost | Effect::Changed),
        };
        let mut is_harmful = is_taken && found.iter().any(|(_, is_harmed)| **is_harmed);
        change.used_by = found.into_iter().take(MAX_USERS).map(|(name, _)| name.to_string()).collect();
        if change.item == Item::Taint
            && change.effect != Effect::Unknown
            && let Some(value) = change.new.as_ref().and_then(|new| new.strip_suffix(":NoExecute"))
        {
            let taint = Taint { key: change.key.as_str().into(), value: value.into(), ..Taint::default() };
            change.used_by = usage.evicted_by(name, &taint).into_iter().take(MAX_USERS).collect();
            is_harmful = !change.used_by.is_empty();
        }
        if change.item != Item::Taint && change.old.is_some() && policy.protected_labels.matches(&change.key)
        {
            change.used_by.push(PROTECTED.into());
            is_harmful |= is_taken;
        }
        change.is_harmful = is_harmful;
        change.is_refused = is_harmful && !policy.allow_label_loss.matches(&change.key);
    }
}
