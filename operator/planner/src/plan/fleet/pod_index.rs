//! A namespace's pods by workload. A plan asks about them many times, and looks up their nodes once.

use std::collections::BTreeMap;

use nfd_operands::{Key, Name};

use crate::world::{Pod, World};

pub struct PodIndex<'a>(BTreeMap<&'a str, Vec<Entry<'a>>>);

#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub key: &'a Key,
    pub pod: &'a Pod,
    /// Whether its node is down or gone.
    pub is_stranded: bool,
}

impl<'a> PodIndex<'a> {
    pub fn of(world: &'a World, namespace: &'a Name) -> Self {
        let mut workloads: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (key, pod) in world.pods_in(namespace) {
            let entry = Entry { key, pod, is_stranded: world.is_stranded(pod) };
            workloads.entry(&*pod.workload).or_default().push(entry);
        }
        Self(workloads)
    }

    /// The pods of the Deployment, DaemonSet or Job with this name.
    pub fn pods_of(&self, workload: &str) -> &[Entry<'a>] {
        self.0.get(workload).map_or(&[], Vec::as_slice)
    }
}
