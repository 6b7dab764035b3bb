//! The requests that carry out a plan. Objects stay JSON text, to be read once, as facts.

use std::rc::Rc;
use std::time::Duration;

use http::Method;
use jiff::Timestamp;
use kube::Client;
use nfd_operands::{Key, Kind, Name, marks};
use serde_json::{Value, json};

use super::lease::Leadership;
use super::reset::Claims;
use crate::plan::{Action, Cause, Event, Owner, Report};
use crate::text::clipped;

/// kube has no read timeout of its own. An admission webhook may take ten seconds by default.
const TIMEOUT: Duration = Duration::from_secs(15);
pub(super) const JSON: &str = "application/json";
pub(super) const MERGE_PATCH: &str = "application/merge-patch+json";
const APPLY: &str = "application/apply-patch+yaml";

/// A request that did not succeed.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    /// The HTTP status, or 0 if there was no answer.
    pub code: u16,
    /// The API server's words.
    pub message: String,
}

impl Failure {
    pub(super) fn unanswered(within: Duration) -> Self {
        Self { code: 0, message: format!("the API server did not answer within {within:?}") }
    }
}

impl From<&kube::Error> for Failure {
    fn from(error: &kube::Error) -> Self {
        let (code, message) = match error {
            kube::Error::Api(status) => (status.code, status.message.clone()),
            // The innermost cause is the one that says something, such as "connection refused".
            other => (0, anyhow::Chain::new(other).last().map(ToString::to_string).unwrap_or_default()),
        };
        Self { code, message: clipped(&message, 1000) }
    }
}

/// The API server.
#[derive(Clone)]
pub struct Api {
    pub(super) client: Client,
    leadership: Rc<Leadership>,
}

impl Api {
    /// Wraps a client.
    pub fn new(client: Client) -> Self {
        Self::fenced(client, Rc::default())
    }

    /// One that writes only while this process leads.
    pub(super) fn fenced(client: Client, leadership: Rc<Leadership>) -> Self {
        Self { client, leadership }
    }

    /// An object as it is now, or None if there is none.
    pub async fn get(&self, key: &Key) -> Result<Option<String>, Failure> {
        self.get_path(&path(key)).await
    }

    /// Whatever is at a path, or None if there is nothing.
    pub async fn get_path(&self, path: &str) -> Result<Option<String>, Failure> {
        match self.send(Method::GET, path, JSON, None).await {
            Err(Failure { code: 404, .. }) => Ok(None),
            answer => answer.map(Some),
        }
    }

    /// Whether the cluster has security context constraints.
    pub async fn is_openshift(&self) -> Result<bool, Failure> {
        Ok(self.get_path("/apis/security.openshift.io/v1").await?.is_some())
    }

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
        let resource = json!({"apiVersion": key.kind.api_version(), "kind": key.kind.name(), "metadata": metadata, "status": status});
        self.write(Method::PUT, &format!("{}/status", path(&report.key)), JSON, &resource).await
    }

    /// Records an event about a resource.
    pub async fn announce(&self, resource: &Key, uid: &Name, event: &Event) -> Result<(), Failure> {
        let now = Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
        let Key { kind, namespace, name } = resource;
        let manifest = json!({
            "metadata": {"generateName": format!("{name}-")},
            "involvedObject": {"apiVersion": kind.api_version(), "kind": kind.name(), "namespace": namespace, "name": name, "uid": uid},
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

    pub(super) async fn write(
        &self,
        method: Method,
        path: &str,
        type_: &str,
        body: &Value,
    ) -> Result<String, Failure> {
        self.send(method, &format!("{path}?fieldManager={}", marks::OPERATOR), type_, Some(body)).await
    }

    pub(super) async fn send(
        &self,
        method: Method,
        url: &str,
        type_: &str,
        body: Option<&Value>,
    ) -> Result<String, Failure> {
        let unsent = |message: String| Failure { code: 0, message };
        if method != Method::GET && !self.leadership.is_held() {
            return Err(unsent("this process no longer leads".into()));
        }
        // The server gives up too, so that a slow write cannot land once another process leads.
        let url = match self.leadership.time_left().filter(|_| method != Method::GET) {
            Some(left) => format!(
                "{url}{}timeout={}s",
                if url.contains('?') { '&' } else { '?' },
                left.as_secs().max(1)
            ),
            None => url.to_owned(),
        };
        let body = body.map(Value::to_string).unwrap_or_default();
        let body = if type_ == APPLY { escape_for_yaml(&body) } else { body };
        let request = http::Request::builder()
            .method(method)
            .uri(url)
            .header(http::header::CONTENT_TYPE, type_)
            .body(body.into_bytes());
        let request = request.map_err(|error| unsent(error.to_string()))?;
        match tokio::time::timeout(TIMEOUT, self.client.request_text(request)).await {
            Ok(answer) => answer.map_err(|error| Failure::from(&error)),
            Err(_) => Err(Failure::unanswered(TIMEOUT)),
        }
    }
}

/// The server reads an applied body as YAML, which refuses or folds these although JSON allows them.
fn escape_for_yaml(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for character in json.chars() {
        match character {
            '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
                escaped.push_str(&format!("\\u{:04x}", u32::from(character)));
            }
            _ => escaped.push(character),
        }
    }
    escaped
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

/// The path of the collection that holds an object.
pub fn collection(Key { kind, namespace, .. }: &Key) -> String {
    let root = if kind.group().is_empty() { "api" } else { "apis" };
    let scope = if namespace.is_empty() { String::new() } else { format!("namespaces/{namespace}/") };
    format!("/{root}/{}/{scope}{}", kind.api_version(), kind.plural())
}

pub(super) fn path(key: &Key) -> String {
    format!("{}/{}", collection(key), key.name)
}
