//! Nodes that join, die, come back and leave.

use nfd_operands::{Component, Key, Kind, Name};
use nfd_planner::world::{Node, Taint};

use super::{Cluster, Fact, GPU, Program, RESOURCE};

/// After so long, a Deployment's pod is evicted from a node that is down.
const EVICTION: i64 = 30;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hardware {
    Plain,
    Gpu,
    Nic,
}

/// What is true of a node, whatever its labels say.
#[derive(Clone, Debug)]
pub struct Machine {
    pub hardware: Hardware,
    pub is_in_main_pool: bool,
    /// Whether it has a NoSchedule taint.
    pub is_dedicated: bool,
    /// While it is down: when its pods are evicted.
    pub evicts_at: Option<i64>,
    /// When any of this last changed.
    pub changed: i64,
}

impl Machine {
    pub fn new(hardware: Hardware) -> Self {
        Self { hardware, is_in_main_pool: true, is_dedicated: false, evicts_at: None, changed: 0 }
    }

    pub fn is_up(&self) -> bool {
        self.evicts_at.is_none()
    }

    /// What a sound worker finds on it.
    pub fn labels(&self) -> Vec<Name> {
        let device = match self.hardware {
            Hardware::Plain => None,
            Hardware::Gpu => Some(format!("{GPU}=true").into()),
            Hardware::Nic => Some("feature.node.kubernetes.io/nic=true".into()),
        };
        ["feature.node.kubernetes.io/cpu=true".into()].into_iter().chain(device).collect()
    }

    /// Whether a pod that is there may stay.
    pub fn keeps(&self, program: &Program) -> bool {
        self.is_in_main_pool || !program.needs_main_pool
    }

    /// Whether a new pod may come.
    pub fn takes(&self, program: &Program) -> bool {
        self.keeps(program) && (program.tolerates_taints || self.is_up() && !self.is_dedicated)
    }
}

impl Cluster {
    pub fn is_up(&self, node: &Name) -> bool {
        self.machines.get(node).is_some_and(Machine::is_up)
    }

    /// Adds a node, or changes one.
    pub fn set_machine(&mut self, name: &Name, machine: Machine) {
        let taint = |key: &str| Taint { key: key.into(), effect: "NoSchedule".into(), ..Taint::default() };
        let dedicated = machine.is_dedicated.then(|| taint("dedicated"));
        let unreachable = (!machine.is_up()).then(|| taint("node.kubernetes.io/unreachable"));
        let new = || Node { created: self.time(), is_linux: true, ..Node::default() };
        let node = Node {
            is_ready: machine.is_up(),
            taints: dedicated.into_iter().chain(unreachable).collect(),
            ..self.facts.nodes.get(name).cloned().unwrap_or_else(new)
        };
        self.machines.insert(name.clone(), Machine { changed: self.now, ..machine });
        self.put(&Key::global(Kind::Node, name.clone()), Some(Fact::Node(node)));
        self.after(1..=1);
    }

    pub fn set_up(&mut self, name: &Name, is_up: bool) {
        let Some(machine) = self.machines.get(name).cloned() else { return };
        let evicts_at = (!is_up).then(|| self.after(EVICTION..=EVICTION));
        self.set_machine(name, Machine { evicts_at, ..machine });
    }

    /// As when a device plugin registers.
    pub fn add_resource(&mut self, name: &Name) {
        let Some(node) = self.facts.nodes.get(name) else { return };
        let node = Node { resources: node.resources + 1, ..node.clone() };
        self.put(&Key::global(Kind::Node, name.clone()), Some(Fact::Node(node)));
    }

    /// Whether a node is meant to have a pod of this component.
    pub fn wants(&self, component: Component, node: &Name) -> bool {
        let mut programs = self.programs.iter().filter(|(key, _)| key.namespace == RESOURCE.namespace);
        let program = programs.find(|(_, program)| program.component == component);
        self.machines.get(node).zip(program).is_some_and(|(machine, (_, program))| machine.takes(program))
    }

    /// The nodes that are up and keep what a component has published, although its pod has left for good.
    pub fn orphans(&self, component: Component) -> Vec<&Name> {
        let has_object = |node: &Name| match component {
            Component::Worker => self.facts.features.keys().any(|key| key.name == *node),
            _ => self.facts.topologies.contains_key(node),
        };
        let has_pod = |node| self.pods_of(component).any(|(_, pod, _)| pod.node.as_ref() == Some(node));
        let left = self.machines.keys().filter(|node| !self.wants(component, node) && !has_pod(*node));
        left.filter(|node| self.is_up(node) && has_object(node)).collect()
    }

    pub fn has_driver(&self, node: &Name) -> bool {
        self.facts.nodes.get(node).is_some_and(|node| node.labels.get(GPU).is_some())
    }

    pub fn remove_node(&mut self, name: &Name) {
        self.machines.remove(name);
        self.put(&Key::global(Kind::Node, name.clone()), None);
        self.collect_at = self.after(0..=4);
    }
}
