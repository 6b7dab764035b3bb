//! Builds the objects of a valid spec.
//!
//! Templates hold the constant skeletons. Whatever the user wrote is added as JSON values after a
//! template has been parsed, so it cannot change the shape of a manifest.

mod access;
mod config;
mod edit;
mod policies;
mod skeleton;
mod workload;

use std::collections::BTreeSet;
use std::sync::Arc;

use nfd_crds::definitions::NfdCrd;
use serde_json::{Value, json};

use crate::{Component, Kind, Object, Operand, Revision, ValidComponent, ValidSpec, grants, marks};

/// A fault of the operator's own, or of a stored object: no valid spec causes one.
#[derive(Debug, thiserror::Error)]
pub enum RenderError {
    /// A template does not yield YAML.
    #[error("template {0} is broken: {1}")]
    Template(&'static str, String),
    /// A manifest is not one.
    #[error("an object lacks its kind or name, or is malformed")]
    Nameless,
}

/// Everything that the operator applies for a spec.
pub fn render(spec: &ValidSpec) -> Result<Revision, RenderError> {
    let operands = spec.components.iter().map(|valid| Ok((valid.component, Arc::new(operand(spec, valid)?))));
    Ok(Revision {
        operands: operands.collect::<Result<_, _>>()?,
        crds: crds(spec),
        monitor: policies::pod_monitor(spec).map(Object::try_from).transpose()?,
        prune: if spec.prune { prune(spec)? } else { Vec::new() },
    })
}

fn operand(spec: &ValidSpec, valid: &ValidComponent) -> Result<Operand, RenderError> {
    let owner = Owner { namespace: &spec.namespace, role: valid.component.role() };
    let config = config::of(owner, valid);
    let workload = workload::of(spec, valid, config.as_ref())?;
    let policies = policies::of(owner, valid, &workload["spec"]["selector"]);
    let mut needs = access::of(owner, &grants::needed_by(valid), &valid.workload.service_account_annotations);
    needs.extend(config.map(|config| config.manifest));
    Ok(Operand { workload: workload.try_into()?, needs: objects(needs)?, policies: objects(policies)? })
}

fn prune(spec: &ValidSpec) -> Result<Vec<Object>, RenderError> {
    let Some(master) = spec.component(Component::Master) else { return Ok(Vec::new()) };
    let owner = Owner { namespace: &spec.namespace, role: marks::PRUNE };
    let mut manifests = access::of(owner, &grants::needed_by_prune(master), &Default::default());
    manifests.push(workload::prune_job(spec, master)?);
    objects(manifests)
}

fn crds(spec: &ValidSpec) -> BTreeSet<NfdCrd> {
    let groups = spec.component(Component::Master).is_some_and(ValidComponent::uses_groups);
    let topology = spec.component(Component::TopologyUpdater).is_some();
    let is_needed = |crd: &NfdCrd| match crd {
        NfdCrd::NodeFeature | NfdCrd::NodeFeatureRule => true,
        NfdCrd::NodeFeatureGroup => groups,
        NfdCrd::NodeResourceTopology => topology,
    };
    NfdCrd::ALL.into_iter().filter(is_needed).collect()
}

fn objects(manifests: Vec<Value>) -> Result<Vec<Object>, RenderError> {
    manifests.into_iter().map(Object::try_from).collect()
}

/// Whose objects are being built.
#[derive(Clone, Copy)]
struct Owner<'a> {
    namespace: &'a str,
    role: &'a str,
}

impl Owner<'_> {
    /// Has no `app.kubernetes.io/instance`, by which Argo CD would claim and prune an ownerless object.
    fn labels(self) -> Value {
        json!({
            "app.kubernetes.io/name": "node-feature-discovery",
            marks::MANAGED_BY: marks::OPERATOR,
            marks::COMPONENT: self.role,
        })
    }

    fn manifest(self, kind: Kind, name: &str) -> Value {
        let mut metadata = json!({"name": name, "labels": self.labels()});
        match kind {
            Kind::ClusterRole | Kind::ClusterRoleBinding => {
                metadata["labels"][marks::NAMESPACE] = self.namespace.into()
            }
            _ => metadata["namespace"] = self.namespace.into(),
        }
        json!({"apiVersion": kind.api_version(), "kind": kind.name(), "metadata": metadata})
    }
}
