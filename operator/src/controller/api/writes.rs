//! The requests that carry out a plan.

use http::Method;
use nfd_operands::{Key, Kind, Name, marks};
use serde_json::{Value, json};

use super::reset::Claims;
use super::{APPLY, Api, Failure, JSON, MERGE_PATCH, collection, now, path};
use crate::plan::{Action, Cause, Event, Owner, Report};
use crate::text::clipped;

impl Api {
    /// Makes a write, and returns the object as it then is; None if it is gone.
    pub async fn perform(&self, action: &Action) -> Result<Option<String>, Failure> {
        let key = action.key();
        let object = match action {
            Action::SetFinalizers { version, finalizers, .. } => {
                let patch = json!({"metadata": {"resourceVersion": version, "finalizers": finalizers}});
                self.write(Method::PATCH, &path(&key), MERGE_PATCH, &patch).await?
            }
            Action::CreateCrd(crd) => {
                self.write(Method::POST, &collection(&key), JSON, &crd.definition()).await?
            }
            Action::WidenCrd(_, patch) => self.write(Method::PATCH, &path(&key), MERGE_PATCH, patch).await?,
            Action::Store { namespace, state, owner, over } => {
                let mut manifest = owned(state.manifest(namespace), Some(owner));
                manifest["metadata"]["resourceVersion"] = json!(over);
                match over {
                    Some(_) => self.write(Method::PUT, &path(&key), JSON, &manifest).await?,
                    None => self.write(Method::POST, &collection(&key), JSON, &manifest).await?,
                }
            }
            Action::Apply { object, pace, owner, over, cause: Cause::TakeOver } => {
                let mut manifest = owned(object.manifest(pace), owner.as_ref());
                manifest["metadata"]["uid"] = json!(over);
                self.reset(&key, &manifest, Claims::DropAll).await?
            }
            Action::Apply { object, pace, owner, over, .. } => {
                self.apply(&key, owned(object.manifest(pace), owner.as_ref()), over.as_ref()).await?
            }
            Action::Delete { uid, .. } => {
                let options = json!({"propagationPolicy": "Background", "preconditions": {"uid": uid}});
                let answer = self.send(Method::DELETE, &path(&key), JSON, Some(&options)).await?;
                let lingers = serde_json::from_str::<Value>(&answer)
                    .is_ok_and(|object| object["metadata"]["deletionTimestamp"].is_string());
                return Ok(lingers.then_some(answer));
            }
        };
        Ok(Some(object))
    }

    async fn apply(&self, key: &Key, mut manifest: Value, over: Option<&Name>) -> Result<String, Failure> {
        match over {
            Some(uid) => manifest["metadata"]["uid"] = json!(uid),
            // Apply has no "create only". No object that exists has this version, and a create ignores it.
            None => manifest["metadata"]["resourceVersion"] = "1".into(),
        }
        if let (Kind::ConfigMap, Some(_), Some(fields)) = (key.kind, over, manifest.as_object_mut()) {
            // Its text is immutable, and an apply that left it out would remove it.
            fields.remove("data");
            return self.write(Method::PATCH, &path(key), MERGE_PATCH, &manifest).await;
        }
        match self.force_apply(key, &manifest).await {
            Err(failure) if failure.is_invalid() && over.is_some() && manifest.get("spec").is_some() => {
                self.reset(key, &manifest, Claims::Keep).await
            }
            answer => answer,
        }
    }

    pub(super) async fn force_apply(&self, key: &Key, manifest: &Value) -> Result<String, Failure> {
        let url = format!("{}?fieldManager={}&force=true", path(key), marks::OPERATOR);
        self.send(Method::PATCH, &url, APPLY, Some(manifest)).await
    }

    /// Replaces a resource's status, and returns the resource.
    pub async fn report(&self, report: &Report) -> Result<String, Failure> {
        let Report { key, uid, version, status, .. } = report;
        let metadata = json!({"name": key.name, "uid": uid, "resourceVersion": version});
        let resource = json!({
            "apiVersion": key.kind.api_version(),
            "kind": key.kind.name(),
            "metadata": metadata,
            "status": status,
        });
        self.write(Method::PUT, &format!("{}/status", path(&report.key)), JSON, &resource).await
    }

    /// Records an event about a resource.
    pub async fn announce(&self, resource: &Key, uid: &Name, event: &Event) -> Result<(), Failure> {
        let now = now();
        let Key { kind, namespace, name } = resource;
        let manifest = json!({
            "metadata": {"generateName": format!("{name}-")},
            "involvedObject": {
                "apiVersion": kind.api_version(),
                "kind": kind.name(),
                "namespace": namespace,
                "name": name,
                "uid": uid,
            },
            "type": if event.is_warning { "Warning" } else { "Normal" },
            "reason": event.reason,
            "message": clipped(&event.message, 1024),
            "source": {"component": marks::OPERATOR},
            "reportingComponent": marks::OPERATOR,
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        });
        let events = collection(&Key::new(Kind::Event, namespace.clone(), ""));
        self.write(Method::POST, &events, JSON, &manifest).await.map(drop)
    }
}

fn owned(mut manifest: Value, owner: Option<&Owner>) -> Value {
    if let Some(Owner { name, uid }) = owner {
        let kind = Kind::NodeFeatureDiscovery;
        manifest["metadata"]["ownerReferences"] = json!([{
            "apiVersion": kind.api_version(), "kind": kind.name(), "name": name, "uid": uid,
            "controller": true, "blockOwnerDeletion": true,
        }]);
    }
    manifest
}
