//! The ConfigMap that holds a component's config files.

use serde_json::{Value, json};

use super::Owner;
use crate::{Config, Kind, Name, ValidComponent, object};

pub struct ConfigMap {
    /// The hash of what all of its files mean.
    pub hash: Name,
    pub manifest: Value,
    /// The pod's volume for it, without a name.
    pub volume: Value,
}

/// Immutable, and named after its meaning. With one shared ConfigMap, NFD 0.16 would reload a bad
/// file on every node at once, and later releases at any restart of a container.
pub fn of(owner: Owner, valid: &ValidComponent) -> Option<ConfigMap> {
    let hash = match valid.configs.as_slice() {
        [] => return None,
        [only] => only.meaning.hash.as_str().into(),
        several => object::digest(&several.iter().map(|config| config.meaning.hash.as_str()).collect()),
    };
    let name = format!("{}-0.{}-{hash}", valid.component, valid.version.minor);
    let mut manifest = owner.manifest(Kind::ConfigMap, &name);
    manifest["immutable"] = true.into();
    manifest["data"] = valid.configs.iter().map(|config| (key(config), config.text.as_str())).collect();
    let items: Value =
        valid.configs.iter().map(|config| json!({"key": key(config), "path": config.path})).collect();
    Some(ConfigMap { hash, manifest, volume: json!({"configMap": {"name": name, "items": items}}) })
}

/// A key cannot hold a directory.
fn key(config: &Config) -> &str {
    config.path.rsplit('/').next().unwrap_or(&config.path)
}
