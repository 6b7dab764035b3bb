//! A rendered object, its identity and its digest.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{Kind, RenderError, marks};

/// Text that is cheap to clone and to share.
pub type Name = Arc<str>;

/// Which object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
pub struct Key {
    /// Its kind.
    pub kind: Kind,
    /// Its namespace; empty if it is cluster-scoped.
    pub namespace: Name,
    /// Its name.
    pub name: Name,
}

impl Key {
    /// The key of a namespaced object.
    pub fn new(kind: Kind, namespace: impl Into<Name>, name: impl Into<Name>) -> Self {
        Self { kind, namespace: namespace.into(), name: name.into() }
    }

    /// The key of a cluster-scoped object.
    pub fn global(kind: Kind, name: impl Into<Name>) -> Self {
        Self::new(kind, Name::default(), name)
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &*self.namespace {
            "" => write!(f, "{} {}", self.kind, self.name),
            namespace => write!(f, "{} {namespace}/{}", self.kind, self.name),
        }
    }
}

/// How a DaemonSet replaces its pods. It changes during a rollout, so it is no part of an [`Object`].
#[derive(Clone, Debug, PartialEq)]
pub enum Pace {
    /// Only pods that someone deletes.
    OnDelete,
    /// All pods, this many at a time.
    Rolling(IntOrString),
}

/// An object as the operator wants it. It names no owner, so it outlives a restore with new uids.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Value")]
pub struct Object {
    /// Which object.
    pub key: Key,
    /// Changes whenever the body does.
    pub digest: Name,
    /// The manifest, without the digest.
    pub body: Arc<Value>,
}

impl Object {
    /// The manifest to apply. `pace` counts only for a DaemonSet.
    pub fn manifest(&self, pace: &Pace) -> Value {
        let mut manifest = Value::clone(&self.body);
        manifest["metadata"]["annotations"][marks::DIGEST] = json!(self.digest);
        if self.key.kind == Kind::DaemonSet {
            manifest["spec"]["updateStrategy"] = match pace {
                Pace::OnDelete => json!({"type": "OnDelete"}),
                Pace::Rolling(most) => {
                    json!({"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": most}})
                }
            };
        }
        manifest
    }

    /// Whether it belongs to the prune Job, which must outlive the resource's other objects.
    pub fn is_for_prune(&self) -> bool {
        self.body["metadata"]["labels"][marks::COMPONENT] == marks::PRUNE
    }
}

impl TryFrom<Value> for Object {
    type Error = RenderError;

    fn try_from(body: Value) -> Result<Self, RenderError> {
        let metadata = &body["metadata"];
        let (Some(kind), Some(name)) =
            (body["kind"].as_str().and_then(Kind::named), metadata["name"].as_str())
        else {
            return Err(RenderError::Nameless);
        };
        let is_map = |value: &Value| value.is_object() || value.is_null();
        if !is_map(&metadata["annotations"]) || !is_map(&body["spec"]) {
            return Err(RenderError::Nameless);
        }
        let key = Key::new(kind, metadata["namespace"].as_str().unwrap_or_default(), name);
        // A ConfigMap is named after what its text means, and keeps the first text that meant it.
        let digest = digest(if kind == Kind::ConfigMap { metadata } else { &body });
        Ok(Self { key, digest, body: Arc::new(body) })
    }
}

/// As it is kept in the operator's state, which holds 1 MiB. A long config is kept by name alone: it can
/// be restored after a deletion only while the spec still has it.
impl Serialize for Object {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        const LONGEST_DATA: usize = 16 * 1024;
        let is_kept =
            |(field, value): &(&String, &Value)| *field != "data" || value.to_string().len() <= LONGEST_DATA;
        serializer.collect_map(self.body.as_object().into_iter().flatten().filter(is_kept))
    }
}

impl PartialEq for Object {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest
    }
}

/// 64 bits of SHA-256 over a value, whatever the order of its keys.
pub(crate) fn digest(value: &Value) -> Name {
    let text = serde_json::to_vec(&Sorted(value)).unwrap_or_default();
    Sha256::digest(text).iter().take(8).map(|byte| format!("{byte:02x}")).collect::<String>().into()
}

/// Any crate in the build can make serde_json keep keys in the order in which they came.
struct Sorted<'a>(&'a Value);

impl Serialize for Sorted<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Object(fields) => {
                BTreeMap::from_iter(fields.iter().map(|(name, value)| (name, Sorted(value))))
                    .serialize(serializer)
            }
            Value::Array(items) => serializer.collect_seq(items.iter().map(Sorted)),
            scalar => scalar.serialize(serializer),
        }
    }
}
