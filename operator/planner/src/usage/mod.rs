//! Who uses a label. A label or extended resource is in use on a node if losing it would change what
//! may run there.

mod needs;
mod read;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::{Arc, LazyLock};

use nfd_operands::{DEFAULT_PREFIX, Key, Kind, Name};

pub use self::needs::{Needs, NodeView};
pub use self::read::USER_KINDS;
use crate::world::{Node, Taint};

/// NVIDIA's GPU operator marks a node with this while it has one of NFD's labels for its cards. Its
/// drivers select on labels that follow from the mark, and their image on the node's OS.
const NVIDIA_MARK: &str = "nvidia.com/gpu.present";
const NVIDIA_NEEDS: [&[(&str, Option<&str>)]; 3] = [
    &[
        ("pci-10de.present", Some("true")),
        ("pci-0302_10de.present", Some("true")),
        ("pci-0300_10de.present", Some("true")),
    ],
    &[("system-os_release.ID", None)],
    &[("system-os_release.VERSION_ID", None)],
];

static NVIDIA: LazyLock<[User; 3]> = LazyLock::new(|| {
    NVIDIA_NEEDS.map(|one_of| {
        let term = |(key, value): &(&str, Option<&str>)| {
            [
                (NVIDIA_MARK.to_owned(), Some("true".into())),
                (format!("{DEFAULT_PREFIX}{key}"), value.map(Into::into)),
            ]
        };
        let needs = Arc::new(Needs::any_of(one_of.iter().map(term)));
        User { name: "NVIDIA's GPU operator".into(), object: None, needs }
    })
});

/// Something that selects nodes by their labels, or requests extended resources.
#[derive(Clone, Debug, PartialEq)]
pub struct User {
    /// Such as `DaemonSet gpu/driver`. A pod goes by its workload's name.
    pub name: Name,
    /// The object itself, unless the user is known by a node's label alone.
    pub object: Option<Key>,
    /// What it asks of a node.
    pub needs: Arc<Needs>,
}

/// The users of labels in a cluster.
#[derive(Clone, Debug, Default)]
pub struct Usage {
    /// By the node that they are bound to. Templates and pending pods are under the empty name.
    users: BTreeMap<Name, Vec<User>>,
    nodes: HashMap<Key, Name>,
    /// The workloads that have a pod on each node, with the taints that they tolerate.
    running: BTreeMap<Name, Vec<Arc<read::Running>>>,
    shared_needs: HashSet<Arc<Needs>>,
    shared_running: HashSet<Arc<read::Running>>,
    names: HashSet<Name>,
}

impl Usage {
    /// Takes in one object of a list of one of [`USER_KINDS`].
    pub fn add(&mut self, kind: Kind, json: &str) -> serde_json::Result<()> {
        let Some(mut found) = read::object(kind, json)? else { return Ok(()) };
        if let Some(running) = found.running.take() {
            let (node, running) = (self.name(&found.node), shared(&mut self.shared_running, running));
            self.running.entry(node).or_default().push(running);
        }
        self.insert(found);
        Ok(())
    }

    fn insert(
        &mut self,
        read::Found { key, name, node, needs, .. }: read::Found,
    ) -> Option<(Name, Arc<Needs>)> {
        let needs = shared(&mut self.shared_needs, Some(needs).filter(Needs::may_concern_nfd)?);
        let (node, key) = (self.name(&node), Key { namespace: self.name(&key.namespace), ..key });
        let user = User { name: self.name(&name), object: Some(key.clone()), needs: needs.clone() };
        self.users.entry(node.clone()).or_default().push(user);
        self.nodes.insert(key, node.clone());
        Some((node, needs))
    }

    fn name(&mut self, text: &str) -> Name {
        crate::world::shared(&mut self.names, text)
    }

    /// The users that are bound to a node.
    pub(crate) fn bound_to(&self, node: &str) -> &[User] {
        self.users.get(node).map_or(&[], Vec::as_slice)
    }

    /// The users that may come to any node that suits them.
    pub(crate) fn unbound(&self) -> impl Iterator<Item = &User> {
        self.bound_to("").iter().chain(&*NVIDIA)
    }

    /// Everything that runs or may run on a node.
    pub fn candidates(&self, node: &str) -> impl Iterator<Item = &User> {
        self.bound_to(node).iter().chain(self.unbound())
    }

    /// The names of those that use a label or extended resource on a node. If the node lacks it, they are
    /// those that ask for it and for nothing else that the node lacks.
    pub fn users_of(&self, name: &str, node: &Node, key: &str) -> Vec<String> {
        let node = NodeView::of(name, node);
        let users = self.candidates(name).filter(|user| user.needs.would_use(node, key));
        BTreeSet::from_iter(users.map(|user| user.name.to_string())).into_iter().collect()
    }

    /// The names of the workloads whose pods a new NoExecute taint would evict from a node.
    pub fn evicted_by(&self, node: &str, taint: &Taint) -> Vec<String> {
        let evicted = self.running.get(node).into_iter().flatten().filter(|pod| !pod.outlasts(taint));
        BTreeSet::from_iter(evicted.map(|pod| pod.name.clone())).into_iter().collect()
    }
}

/// A workload's pods all need the same, so that is stored once.
fn shared<T: std::hash::Hash + Eq>(pool: &mut HashSet<Arc<T>>, value: T) -> Arc<T> {
    if pool.len() == pool.capacity() {
        pool.retain(|known| Arc::strong_count(known) > 1);
        pool.reserve(pool.len() / 4);
    }
    let value = pool.get(&value).cloned().unwrap_or_else(|| Arc::new(value));
    pool.insert(value.clone());
    value
}
