//! Holds OLM's upgrade of the operator while a rollout is moving, and never merely because NFD is
//! unhealthy: the upgrade may be the cure.

use http::Method;
use serde_json::{Value, json};

use super::api::{Api, Failure, MERGE_PATCH, now};
use crate::world::World;

/// The OperatorCondition that OLM made for this operator.
pub struct OperatorCondition {
    path: String,
    /// What it is known to say.
    is_upgradeable: Option<bool>,
}

impl OperatorCondition {
    pub fn new(namespace: &str, name: &str) -> Self {
        let path = format!("/apis/operators.coreos.com/v2/namespaces/{namespace}/operatorconditions/{name}");
        Self { path, is_upgradeable: None }
    }

    /// Whether no resource's status says that a rollout is moving.
    pub fn may_upgrade(world: &World) -> bool {
        let resources = world.resources.values().filter(|resource| resource.deleted.is_none());
        resources
            .filter_map(|resource| resource.status.condition("Upgradeable"))
            .all(|condition| condition.status != "False")
    }

    /// The entry is never removed: OLM would keep its stale copy, and take that as a hold.
    pub async fn set(&mut self, api: &Api, is_upgradeable: bool) -> Result<(), Failure> {
        if self.is_upgradeable == Some(is_upgradeable) {
            return Ok(());
        }
        let (status, reason, message) = match is_upgradeable {
            true => ("True", "NoRollout", "No rollout of NFD is moving."),
            false => ("False", "RollingOut", "A rollout of NFD is moving."),
        };
        let live = api.get_path(&self.path).await?.and_then(|json| serde_json::from_str::<Value>(&json).ok());
        if live.is_none_or(|live| live["spec"]["conditions"][0]["status"] != status) {
            let condition = json!({
                "type": "Upgradeable",
                "status": status,
                "reason": reason,
                "message": message,
                "lastTransitionTime": now(),
            });
            api.write(Method::PATCH, &self.path, MERGE_PATCH, &json!({"spec": {"conditions": [condition]}}))
                .await?;
        }
        self.is_upgradeable = Some(is_upgradeable);
        Ok(())
    }
}
