//! Reads what a resource runs now, with a few requests that need no more than a viewer's rights.

use std::sync::Arc;

use nfd_crds::Spec;
use nfd_operands::{Context, Key, Kind, Object, Revision, Version};
use serde_json::Value;

use crate::shell::api::Api;
use crate::state::State;
use crate::world::{Subject, World};

/// What is in the cluster for one resource.
pub struct Installed {
    pub running: Revision,
    pub notes: Vec<String>,
    world: World,
    key: Key,
}

impl Installed {
    pub async fn read(api: &Api, key: &Key, new: &Spec) -> anyhow::Result<Self> {
        let mut world = World::default();
        let config_maps =
            Context::config_maps_of(new).map(|name| Key::new(Kind::ConfigMap, key.namespace.clone(), name));
        let own = [key.clone(), State::key(&key.namespace)].map(|key| (Subject::Kind, key));
        for (subject, key) in own.into_iter().chain(config_maps.map(|key| (Subject::UserConfig, key))) {
            world.observe(subject, &key, api.get(&key).await?.as_deref())?;
        }
        let stored = world.states.get(&key.namespace);
        let state = stored.and_then(|stored| stored.state.clone().ok()).unwrap_or_default();
        let mut notes = Vec::new();
        if stored.is_some_and(|stored| {
            stored.owner.as_ref() != world.resources.get(key).map(|resource| &resource.uid)
        }) {
            notes.push(
                "another resource runs NFD in this namespace, and this one would be in conflict with it"
                    .into(),
            );
        }
        if state.change.is_some() {
            notes.push("a rollout is under way; this is compared with its goal".into());
        }
        let mut running = state.current().map(|kept| Revision::clone(&kept.revision)).unwrap_or_default();
        add_long_configs(api, &mut running).await?;
        Ok(Self { running, notes, world, key: key.clone() })
    }

    /// Adds what the operator knows and a file does not, going by what it rendered last.
    pub fn complete(&self, context: &mut Context) {
        for (key, data) in &self.world.user_configs {
            context.config_maps.entry(key.name.to_string()).or_insert_with(|| data.clone());
        }
        let live = self.world.resources.get(&self.key).and_then(|resource| resource.spec.as_ref().ok());
        if let Some((live, operand)) =
            live.filter(|live| live.operand.image.is_empty()).zip(self.running.operands.values().next())
        {
            let image = operand.image();
            context.default_image =
                match Version::of_image(image).filter(|_| !live.operand.version.is_empty()) {
                    Some(_) => nfd_operands::retagged(image, &nfd_operands::release::NEWEST.to_string()),
                    None => image.into(),
                };
        }
        if let Some(updater) = self.running.operands.get(&nfd_operands::Component::TopologyUpdater) {
            context.old_kubelets =
                updater.needs.iter().any(|object| object.body["rules"].to_string().contains("nodes/proxy"));
        }
    }
}

/// The state keeps a long config by name alone.
async fn add_long_configs(api: &Api, revision: &mut Revision) -> anyhow::Result<()> {
    for object in revision.operands.values_mut().flat_map(|operand| &mut Arc::make_mut(operand).needs) {
        if object.key.kind == Kind::ConfigMap
            && object.body.get("data").is_none()
            && let Some(live) = api.get(&object.key).await?
        {
            let mut body = Value::clone(&object.body);
            body["data"] = serde_json::from_str::<Value>(&live)?["data"].take();
            *object = Object::try_from(body)?;
        }
    }
    Ok(())
}
