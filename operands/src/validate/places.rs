//! Where the spec keeps each component's settings.

use k8s_openapi::api::core::v1::{EnvVar, Toleration};
use nfd_crds::{ConfigSource, Scale, Spec, Workload};

use crate::Component::{self, Gc, Master, TopologyUpdater, Worker};
use crate::Field;

/// `spec.components.<component>`.
pub fn field_of(component: Component) -> Field {
    Field::spec("components").child(component.field())
}

pub fn workload(spec: &Spec, component: Component) -> &Workload {
    match component {
        Master => &spec.components.master.workload,
        Worker => &spec.components.worker.workload,
        TopologyUpdater => &spec.components.topology_updater.workload,
        Gc => &spec.components.gc.workload,
    }
}

pub fn config(spec: &Spec, component: Component) -> Option<&ConfigSource> {
    match component {
        Master => Some(&spec.components.master.config),
        Worker => Some(&spec.components.worker.config),
        TopologyUpdater => Some(&spec.components.topology_updater.config),
        Gc => None,
    }
}

pub fn scale(spec: &Spec, component: Component) -> Option<&Scale> {
    match component {
        Master => Some(&spec.components.master.scale),
        Gc => Some(&spec.components.gc.scale),
        Worker | TopologyUpdater => None,
    }
}

/// What the Go operator's fields under `spec.operand` add to a component.
pub fn additions(spec: &Spec, component: Component) -> (&[EnvVar], &[Toleration]) {
    match component {
        Master => (&spec.operand.master_envs, &spec.operand.master_tolerations),
        Worker => (&spec.operand.worker_envs, &spec.operand.worker_tolerations),
        TopologyUpdater | Gc => (&[], &[]),
    }
}

/// `spec.topologyUpdater`, in either spelling.
pub fn updater_switch(spec: &Spec) -> Option<bool> {
    spec.topology_updater.or(spec.topology_updater_old_spelling)
}

pub fn is_enabled(spec: &Spec, component: Component) -> bool {
    let by_default = component != TopologyUpdater || updater_switch(spec) == Some(true);
    workload(spec, component).enabled.unwrap_or(by_default)
}
