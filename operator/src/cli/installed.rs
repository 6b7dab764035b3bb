//! Reads what a resource runs now, with a few requests that need no more than a viewer's rights.

use std::collections::BTreeMap;
use std::sync::Arc;

use nfd_crds::Spec;
use nfd_operands::{Args, Component, Context, Identity, Key, Kind, Object, Revision, Version, changes};
use serde_json::{Value, json};

use crate::plan::{second_master, takeover};
use crate::shell::api::{Api, collection};
use crate::state::State;
use crate::world::{Resource, Subject, World};

/// What is in the cluster for one resource.
pub struct Installed {
    pub running: Revision,
    pub notes: Vec<String>,
    identities: BTreeMap<Component, Identity>,
    world: World,
    key: Key,
}

impl Installed {
    pub async fn read(api: &Api, key: &Key, new: &Spec) -> anyhow::Result<Self> {
        let mut world = World::default();
        world.settings.is_openshift = api.is_openshift().await?;
        for kind in [Kind::Deployment, Kind::DaemonSet] {
            let list = api.get_path(&collection(&Key::new(kind, key.namespace.clone(), ""))).await?;
            for item in serde_json::from_str::<Value>(list.as_deref().unwrap_or("{}"))?["items"]
                .as_array()
                .into_iter()
                .flatten()
            {
                let key = Key::new(
                    kind,
                    key.namespace.clone(),
                    item["metadata"]["name"].as_str().unwrap_or_default(),
                );
                world.observe(Subject::Kind, &key, Some(&item.to_string()))?;
            }
        }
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
        // The resource as it would be once the file is applied.
        let resource = Resource {
            spec: Ok(Arc::new(new.clone())),
            ..world.resources.get(key).cloned().unwrap_or_else(|| Resource::named(key))
        };
        if state.current().is_none() {
            running = takeover::running(&world, &resource, &Revision::default());
            let taken = running.operands.values().map(|operand| &operand.workload.key);
            notes
                .extend(taken.map(|key| {
                    format!("{key} is taken over in place, and keeps its uid, name and selector")
                }));
        }
        if !running.operands.contains_key(&Component::Master) && !new.allow_second_master {
            let rivals = world.workloads().filter(|(_, live, component)| {
                *component == Component::Master
                    && live.progress.desired > 0
                    && Args::of_workload(&live.body).instance() == new.instance
            });
            notes.extend(
                rivals.map(|(key, live, _)| format!("it would be Stalled: {}", second_master(key, live))),
            );
        }
        if running.operands.get(&Component::Worker).is_some_and(|worker| worker.loses_labels_with_its_pod()) {
            notes.push("these workers are so old that the master is stopped while they are replaced".into());
        }
        add_configs(api, &mut running).await?;
        Ok(Self { running, notes, identities: world.context(&resource).identities, world, key: key.clone() })
    }

    /// Adds what the operator knows and a file does not, going by what it rendered last.
    pub fn complete(&self, context: &mut Context) {
        context.is_openshift = self.world.settings.is_openshift;
        context.identities = self.identities.clone();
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
        if let Some(updater) = self.running.operands.get(&Component::TopologyUpdater) {
            context.old_kubelets =
                updater.needs.iter().any(|object| object.body["rules"].to_string().contains("nodes/proxy"));
        }
    }
}

/// Reads the configs that a revision has by name alone: a long one, and a predecessor's.
async fn add_configs(api: &Api, revision: &mut Revision) -> anyhow::Result<()> {
    for (component, operand) in &mut revision.operands {
        let file = component.config_name();
        let volumes = operand.template()["spec"]["volumes"].as_array().into_iter().flatten();
        let mounted = volumes.map(|volume| &volume["configMap"]).find(|source| source["name"].is_string());
        let Some(source) = mounted.filter(|_| changes::config_text(operand, &file).is_none()).cloned() else {
            continue;
        };
        let key = Key::new(
            Kind::ConfigMap,
            operand.workload.key.namespace.clone(),
            source["name"].as_str().unwrap_or_default(),
        );
        let Some(live) = api.get(&key).await? else { continue };
        let mut data = serde_json::from_str::<Value>(&live)?["data"].take();
        let item =
            source["items"].as_array().into_iter().flatten().find(|item| item["path"] == file.as_str());
        if let Some(renamed) = item.and_then(|item| item["key"].as_str()) {
            data[&file] = data[renamed].clone();
        }
        let needs = &mut Arc::make_mut(operand).needs;
        let stored = needs
            .iter()
            .position(|object| object.key == key)
            .map(|index| Value::clone(&needs.remove(index).body));
        let mut body = stored.unwrap_or_else(
            || json!({"kind": "ConfigMap", "metadata": {"namespace": key.namespace, "name": key.name}}),
        );
        body["data"] = data;
        needs.push(Object::try_from(body)?);
    }
    Ok(())
}
