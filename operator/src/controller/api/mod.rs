//! Requests to the API server. Objects stay JSON text, to be read once, as facts.

mod failure;
mod reset;
mod writes;

use std::rc::Rc;
use std::time::Duration;

use http::Method;
use jiff::Timestamp;
use kube::Client;
use nfd_operands::{Key, marks};
use serde_json::Value;

pub use self::failure::Failure;
use super::lease::Leadership;

/// kube has no read timeout of its own. An admission webhook may take ten seconds by default.
const TIMEOUT: Duration = Duration::from_secs(15);
pub(super) const JSON: &str = "application/json";
pub(super) const MERGE_PATCH: &str = "application/merge-patch+json";
const APPLY: &str = "application/apply-patch+yaml";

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

    pub(super) async fn write(
        &self,
        method: Method,
        path: &str,
        type_: &str,
        body: &Value,
    ) -> Result<String, Failure> {
        self.send(method, &format!("{path}?fieldManager={}", marks::OPERATOR), type_, Some(body)).await
    }

    async fn send(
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
        let url = with_timeout(url, self.leadership.time_left().filter(|_| method != Method::GET));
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

/// The server gives up too, so that a slow write cannot land once another process leads.
fn with_timeout(url: &str, time_left: Option<Duration>) -> String {
    let separator = if url.contains('?') { '&' } else { '?' };
    time_left.map_or_else(|| url.into(), |left| format!("{url}{separator}timeout={}s", left.as_secs().max(1)))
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

/// The time, as the API server writes it.
pub(super) fn now() -> String {
    Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string()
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
