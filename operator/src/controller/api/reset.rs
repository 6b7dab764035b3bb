//! Replaces a whole spec, for a take-over, or where an apply cannot be merged with someone's edit.
//!
//! An apply keeps what others have set. If they gave a probe another handler or a port another
//! number, theirs and ours together are invalid, and no retry helps.

use http::Method;
use nfd_operands::{Key, marks};
use serde_json::{Value, json};

use super::{Api, Failure, MERGE_PATCH, path};

/// Tells the reset's claims on fields from those of the apply.
const MANAGER: &str = "nfd-operator-reset";

/// What becomes of others' claims on the object's fields.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Claims {
    Keep,
    /// They are a predecessor's. Once only we claim a field, our next apply can remove it.
    DropAll,
}

impl Api {
    /// Replaces the whole spec by the manifest's, which must have the object's uid, and applies it.
    pub(super) async fn reset(&self, key: &Key, manifest: &Value, others: Claims) -> Result<String, Failure> {
        let uid = &manifest["metadata"]["uid"];
        let replaced: &[_] = match others {
            Claims::Keep => &["/spec"],
            // By its labels and annotations, Helm, Flux or Argo CD would still count the object as its own.
            Claims::DropAll => &["/spec", "/metadata/labels", "/metadata/annotations"],
        };
        let set = |path: &&str| json!({"op": "add", "path": path, "value": manifest.pointer(path)});
        let test = json!({"op": "test", "path": "/metadata/uid", "value": uid});
        let patch: Value = [test].into_iter().chain(replaced.iter().map(set)).collect();
        let url = format!("{}?fieldManager={MANAGER}", path(key));
        self.send(Method::PATCH, &url, "application/json-patch+json", Some(&patch)).await?;
        let applied = self.force_apply(key, manifest).await?;

        // While the reset has a claim on a field, no later apply can remove that field.
        let object: Value = serde_json::from_str(&applied).unwrap_or_default();
        let claims = object["metadata"]["managedFields"].as_array().into_iter().flatten();
        let stays = |claim: &&Value| match others {
            Claims::Keep => claim["manager"] != MANAGER,
            Claims::DropAll => claim["manager"] == marks::OPERATOR || claim["subresource"] == "status",
        };
        let release =
            json!({"metadata": {"uid": uid, "managedFields": Vec::from_iter(claims.filter(stays))}});
        self.send(Method::PATCH, &url, MERGE_PATCH, Some(&release)).await
    }
}
