//! An account, and the roles and bindings that give it exactly its grants.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::Owner;
use super::edit::put;
use crate::grants::{Grant, Scope};
use crate::{Kind, marks};

pub fn of(owner: Owner, grants: &[Grant], annotations: &BTreeMap<String, String>) -> Vec<Value> {
    let Owner { namespace, role } = owner;
    let account_name = format!("nfd-{role}");
    let mut account = owner.manifest(Kind::ServiceAccount, &account_name);
    put(&mut account["metadata"], "annotations", annotations);
    let mut manifests = vec![account];

    // No predecessor has a colon in its names, so these never collide with one's leftovers.
    let in_cluster = format!("{}:{namespace}:{role}", marks::OPERATOR);
    let in_namespace = format!("{}:{role}", marks::OPERATOR);
    for (scope, role_kind, binding_kind, name) in [
        (Scope::Cluster, Kind::ClusterRole, Kind::ClusterRoleBinding, in_cluster),
        (Scope::Namespace, Kind::Role, Kind::RoleBinding, in_namespace),
    ] {
        let rules: Vec<_> = grants.iter().filter(|grant| grant.scope == scope).map(Grant::rule).collect();
        if rules.is_empty() {
            continue;
        }
        let mut role = owner.manifest(role_kind, &name);
        role["rules"] = rules.into();
        let mut binding = owner.manifest(binding_kind, &name);
        binding["roleRef"] = json!({"apiGroup": role_kind.group(), "kind": role_kind.name(), "name": name});
        binding["subjects"] =
            json!([{"kind": "ServiceAccount", "name": account_name, "namespace": namespace}]);
        manifests.extend([role, binding]);
    }
    manifests
}
