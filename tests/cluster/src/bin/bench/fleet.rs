//! A large cluster as it is once NFD has labelled it: NodeFeatures of real size, rules, and labelled nodes.
//!
//! Nothing runs in it. The objects are written directly, which is far quicker than through simulated workers.

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use kube::config::{KubeConfigOptions, Kubeconfig};
use nfd_labels::{Master, NodeFeature, NodeFeatureRule, Worker};
use nfd_test_cluster::{Cluster, Operator, repository};
use serde::Deserialize;
use serde_json::{Value, json};

pub const NAMESPACE: &str = Operator::NAMESPACE;
pub const RULES: usize = 100;
pub const NFD_API: &str = "/apis/nfd.k8s-sigs.io/v1alpha1";
const MINOR: u32 = 19;
/// Nodes are of so many models, each with its own card and kernel.
const MODELS: usize = 10;
/// With the `managedFields` that name them all, these make a NodeFeature weigh over 100 KB.
const KERNEL_OPTIONS: usize = 2000;
const KERNEL_MODULES: usize = 200;
const CONCURRENCY: usize = 8;
/// Stands for the node's name in a model's objects.
const NODE: &str = "node-name-goes-here";

pub struct Fleet {
    pub cluster: Cluster,
    /// The administrator's. It moves text, since decoding in this unoptimised program would dominate.
    pub client: kube::Client,
}

impl Fleet {
    /// The nodes are `node-0`, `node-1` and so on.
    pub async fn start(nodes: usize) -> Result<Self> {
        let cluster = Cluster::start_lifelike(1).await?;
        let kubeconfig = Kubeconfig::read_from(cluster.kubeconfig())?;
        let config = kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
        let fleet = Self { cluster, client: config.try_into()? };
        fleet.install().await?;

        let blank = fleet.cluster.get("/api/v1/nodes/node-0").await?.context("there is no node")?;
        fleet.cluster.delete("/api/v1/nodes/node-0").await?;
        let rules = (0..RULES).map(|index| NodeFeatureRule::deserialize(rule(index)));
        let rules = rules.collect::<Result<Vec<_>, _>>()?;
        let models = (0..MODELS).map(|index| model(index, &blank, &rules)).collect::<Result<Vec<_>>>()?;
        let named = |text: &str, index| text.replace(NODE, &format!("node-{index}"));
        fleet
            .create_all("/api/v1/nodes", (0..nodes).map(|index| named(&models[index % MODELS].0, index)))
            .await?;
        let features = (0..nodes).map(|index| named(&models[index % MODELS].1, index));
        fleet.create_all(&format!("{NFD_API}/namespaces/{NAMESPACE}/nodefeatures"), features).await?;
        // Third parties publish for one node in fifty, both before and after the workers in a list.
        for namespace in ["default", NAMESPACE] {
            let features =
                (0..nodes).step_by(50).map(|index| named(&third_party_feature().to_string(), index));
            fleet.create_all(&format!("{NFD_API}/namespaces/{namespace}/nodefeatures"), features).await?;
        }
        Ok(fleet)
    }

    /// The CRDs, the rules, a resource, and a workload that uses the first rule's label.
    async fn install(&self) -> Result<()> {
        let path = |path: &str| repository().join(path).to_string_lossy().into_owned();
        self.cluster.kubectl(&["apply", "--server-side", "-k", &path("config/default")]).await?;
        for name in ["nodefeatures.nfd.k8s-sigs.io", "nodefeaturerules.nfd.k8s-sigs.io"] {
            self.cluster
                .kubectl(&["apply", "--server-side", "-f", &path(&format!("crds/nfd/{name}.yaml"))])
                .await?;
            self.cluster.await_crd(name).await?;
        }
        self.cluster.await_crd("nodefeaturediscoveries.nfd.kubernetes.io").await?;
        self.cluster.apply(&resource().to_string()).await?;
        let rules = (0..RULES).map(|index| rule(index).to_string());
        self.create_all(&format!("{NFD_API}/nodefeaturerules"), rules).await?;
        let labels = json!({"app": "trainer"});
        let pod = json!({"nodeSelector": {"example.com/rule-0": "true"}, "containers": [{"name": "a", "image": "a"}]});
        let trainer = json!({
            "metadata": {"name": "trainer"},
            "spec": {"replicas": 0, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
        });
        self.cluster.create("/apis/apps/v1/namespaces/default/deployments", trainer).await.map(drop)
    }

    /// Creates objects from their JSON, several at a time.
    pub async fn create_all(&self, collection: &str, objects: impl Iterator<Item = String>) -> Result<()> {
        let create = async |object: String| {
            // A table spares the server from sending the object back.
            let request =
                http::Request::post(format!("{collection}?includeObject=None&fieldValidation=Ignore"))
                    .header("Content-Type", "application/json")
                    .header("Accept", "application/json;as=Table;g=meta.k8s.io;v=v1")
                    .body(object.into_bytes())?;
            self.client.request_text(request).await.map(drop).with_context(|| format!("POST {collection}"))
        };
        stream::iter(objects).map(create).buffer_unordered(CONCURRENCY).try_collect().await
    }
}

pub fn resource() -> Value {
    json!({
        "apiVersion": "nfd.kubernetes.io/v1",
        "kind": "NodeFeatureDiscovery",
        "metadata": {"name": "nfd", "namespace": NAMESPACE},
        "spec": {"operand": {"version": format!("v0.{MINOR}.0")}},
    })
}

/// Rules come in five shapes, and most match one model in ten.
pub fn rule(index: usize) -> Value {
    let model = index / 5 % MODELS;
    let is = |value: &str| json!({"op": "In", "value": [value]});
    let term =
        |feature: &str, expressions: Value| json!({"feature": feature, "matchExpressions": expressions});
    let card = term("pci.device", json!({"vendor": is("10de"), "device": is(&card_of(model))}));
    let mut rule = match index % 5 {
        0 => json!({"matchFeatures": [card]}),
        1 => json!({"matchFeatures": [
            term("kernel.config", json!({option(index): is("y")})),
            term("kernel.version", json!({"minor": {"op": "Gt", "value": [model.to_string()]}})),
        ]}),
        2 => json!({"matchAny": [
            {"matchFeatures": [term("kernel.loadedmodule", json!({"absent": {"op": "Exists"}}))]},
            {"matchFeatures": [card]},
        ]}),
        3 => json!({"matchFeatures": [
            {"feature": "kernel.loadedmodule", "matchName": {"op": "InRegexp", "value": [format!("^driver_{model}$")]}},
        ]}),
        _ => json!({
            "matchFeatures": [card],
            "labelsTemplate": format!("{{{{ range .pci.device }}}}example.com/card-{index}-{{{{ .device }}}}=true\n{{{{ end }}}}"),
        }),
    };
    rule["name"] = format!("rule-{index}").into();
    rule["labels"] = json!({format!("example.com/rule-{index}"): "true"});
    json!({
        "apiVersion": "nfd.k8s-sigs.io/v1alpha1",
        "kind": "NodeFeatureRule",
        "metadata": {"name": format!("rule-{index}")},
        "spec": {"rules": [rule]},
    })
}

fn third_party_feature() -> Value {
    json!({
        "apiVersion": "nfd.k8s-sigs.io/v1alpha1",
        "kind": "NodeFeature",
        "metadata": {"name": format!("vendor-{NODE}"), "labels": {"nfd.node.kubernetes.io/node-name": NODE}},
        "spec": {"features": {"attributes": {"vendor.card": {"elements": {"firmware": "1.2"}}}}},
    })
}

fn card_of(model: usize) -> String {
    format!("20b{model}")
}

fn option(index: usize) -> String {
    format!("KERNEL_OPTION_{index:04}")
}

/// The JSON of a model's Node and NodeFeature, with the labels that NFD would give them.
fn model(index: usize, blank: &Value, rules: &[NodeFeatureRule]) -> Result<(String, String)> {
    let mut feature = json!({
        "apiVersion": "nfd.k8s-sigs.io/v1alpha1",
        "kind": "NodeFeature",
        "metadata": {
            "name": NODE,
            "namespace": NAMESPACE,
            "labels": {"nfd.node.kubernetes.io/node-name": NODE},
            "annotations": {"nfd.node.kubernetes.io/worker.version": format!("v0.{MINOR}.0")},
        },
        "spec": {"features": features(index)},
    });
    let worker = Worker::new(MINOR, "", "", &[]);
    let published =
        worker.publish(&NodeFeature::deserialize(&feature)?, None).context("nothing is published")?;
    let labels = |rules| -> serde_json::Map<_, _> {
        let master = Master::new(MINOR, NAMESPACE, "", &[], rules, &Default::default());
        master
            .label(&[&published])
            .labels
            .into_iter()
            .map(|(key, output)| (key, output.value.into()))
            .collect()
    };
    feature["spec"]["labels"] = labels(&[]).into();

    let mut labels = labels(rules);
    let tracked =
        Vec::from_iter(labels.keys().map(|key| key.trim_start_matches("feature.node.kubernetes.io/")));
    let annotations = json!({"nfd.node.kubernetes.io/feature-labels": tracked.join(",")});
    labels.extend([
        ("kubernetes.io/os".into(), "linux".into()),
        ("kubernetes.io/hostname".into(), NODE.into()),
    ]);
    let node = json!({"metadata": {"name": NODE, "labels": labels, "annotations": annotations}, "status": blank["status"]});
    Ok((node.to_string(), feature.to_string()))
}

fn features(model: usize) -> Value {
    let flags = |names: Vec<String>| json!({"elements": Value::from_iter(names.into_iter().map(|name| (name, json!({}))))});
    let modules =
        (0..KERNEL_MODULES).map(|index| format!("module_{index}")).chain([format!("driver_{model}")]);
    let options = (0..KERNEL_OPTIONS).map(|index| (option(index), if index % 3 == 0 { "m" } else { "y" }));
    let device = |class: &str, vendor: &str, device: &str| {
        json!({"attributes": {
            "class": class, "vendor": vendor, "device": device, "subsystem_vendor": vendor, "subsystem_device": device,
        }})
    };
    let bridges = (0..40).map(|index| device("0604", "8086", &format!("{index:04x}")));
    let devices = Vec::from_iter(bridges.chain([device("0302", "10de", &card_of(model))]));
    json!({
        "flags": {
            "cpu.cpuid": flags((0..50).map(|index| format!("FLAG{index}")).collect()),
            "kernel.loadedmodule": flags(modules.clone().collect()),
            "kernel.enabledmodule": flags(modules.collect()),
        },
        "attributes": {
            "kernel.config": {"elements": Value::from_iter(options)},
            "kernel.version": {"elements": {"full": format!("6.{model}.0"), "major": "6", "minor": model.to_string(), "revision": "0"}},
            "system.name": {"elements": {"nodename": NODE}},
            "system.osrelease": {"elements": {"ID": "ubuntu", "VERSION_ID": "24.04"}},
        },
        "instances": {"pci.device": {"elements": devices}},
    })
}
