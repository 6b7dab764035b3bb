//! The one type in which kube's watcher delivers every kind.

use std::borrow::Cow;

use kube::api::ObjectMeta;
use kube::core::DynamicResourceScope;
use nfd_operands::{Key, Kind};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::identity::identity;

/// An object of any kind, still as text. One that cannot be decoded thus never fails a whole list.
#[derive(Clone, Debug)]
pub struct Raw<const METADATA_ONLY: bool> {
    meta: ObjectMeta,
    json: Box<RawValue>,
}

impl<const METADATA_ONLY: bool> Raw<METADATA_ONLY> {
    pub fn key(&self, kind: Kind) -> Key {
        let ObjectMeta { namespace, name, .. } = &self.meta;
        Key::new(kind, namespace.as_deref().unwrap_or_default(), name.as_deref().unwrap_or_default())
    }

    pub fn version(&self) -> Option<&str> {
        self.meta.resource_version.as_deref()
    }

    pub fn json(&self) -> &str {
        self.json.get()
    }
}

impl<'de, const METADATA_ONLY: bool> Deserialize<'de> for Raw<METADATA_ONLY> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = Box::<RawValue>::deserialize(deserializer)?;
        Ok(Self { meta: identity(json.get()), json })
    }
}

impl<const METADATA_ONLY: bool> kube::Resource for Raw<METADATA_ONLY> {
    type DynamicType = Kind;
    type Scope = DynamicResourceScope;

    fn kind(kind: &Kind) -> Cow<'_, str> {
        kind.name().into()
    }

    fn group(kind: &Kind) -> Cow<'_, str> {
        kind.group().into()
    }

    fn version(kind: &Kind) -> Cow<'_, str> {
        kind.api_version().rsplit('/').next().unwrap_or_default().into()
    }

    fn plural(kind: &Kind) -> Cow<'_, str> {
        kind.plural().into()
    }

    fn metadata_api() -> bool {
        METADATA_ONLY
    }

    fn meta(&self) -> &ObjectMeta {
        &self.meta
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.meta
    }
}
