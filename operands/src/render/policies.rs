//! The optional objects around the pods: NetworkPolicy, PodDisruptionBudget and PodMonitor.

use serde_json::{Value, json};

use super::Owner;
use super::edit::{overlay, put};
use crate::{Component, Kind, ValidComponent, ValidSpec, marks};

pub fn of(owner: Owner, valid: &ValidComponent, selector: &Value) -> Vec<Value> {
    network_policy(owner, valid, selector)
        .into_iter()
        .chain(disruption_budget(owner, valid, selector))
        .collect()
}

fn network_policy(owner: Owner, valid: &ValidComponent, selector: &Value) -> Option<Value> {
    let given = Some(&valid.workload.network_policy).filter(|policy| policy.enabled)?;
    let kubelet = (valid.component == Component::TopologyUpdater).then_some(10250);
    let tcp =
        [80, 443, 6443, 53].into_iter().chain(kubelet).map(|port| json!({"protocol": "TCP", "port": port}));
    let egress = json!([{"ports": tcp.chain([json!({"protocol": "UDP", "port": 53})]).collect::<Value>()}]);
    let ingress = json!([{"ports": [{"protocol": "TCP", "port": "http"}]}]);

    let mut policy = owner.manifest(Kind::NetworkPolicy, valid.component.name());
    policy["spec"] = json!({"podSelector": selector, "policyTypes": ["Ingress", "Egress"]});
    put(&mut policy["spec"], "ingress", given.ingress.as_ref().map_or(ingress, |rules| json!(rules)));
    put(&mut policy["spec"], "egress", given.egress.as_ref().map_or(egress, |rules| json!(rules)));
    Some(policy)
}

fn disruption_budget(owner: Owner, valid: &ValidComponent, selector: &Value) -> Option<Value> {
    let given = Some(&valid.scale.as_ref()?.pod_disruption_budget).filter(|budget| budget.enabled)?;
    let mut budget = owner.manifest(Kind::PodDisruptionBudget, valid.component.name());
    let eviction = given.unhealthy_pod_eviction_policy.as_deref().unwrap_or("AlwaysAllow");
    budget["spec"] = json!({"selector": selector, "unhealthyPodEvictionPolicy": eviction});
    match &given.max_unavailable {
        Some(most) => budget["spec"]["maxUnavailable"] = json!(most),
        None => {
            budget["spec"]["minAvailable"] =
                given.min_available.as_ref().map_or(json!(1), |least| json!(least))
        }
    }
    Some(budget)
}

pub fn pod_monitor(spec: &ValidSpec) -> Option<Value> {
    let given = Some(&spec.pod_monitor).filter(|monitor| monitor.enabled)?;
    let mut monitor = Owner { namespace: &spec.namespace, role: "monitor" }.manifest(Kind::PodMonitor, "nfd");
    overlay(&mut monitor["metadata"]["labels"], &given.labels);
    monitor["spec"] = json!({
        "selector": {"matchLabels": {marks::MANAGED_BY: marks::OPERATOR}},
        "podMetricsEndpoints": [{
            "port": "http",
            "path": "/metrics",
            "honorLabels": true,
            "interval": given.interval.as_deref().unwrap_or("10s"),
        }],
    });
    Some(monitor)
}
