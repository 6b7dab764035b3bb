//! Lays a component's settings over its skeleton.

use serde_json::{Value, json};

use super::config::ConfigMap;
use super::edit::{append, overlay, put};
use super::skeleton::Skeleton;
use super::{Owner, RenderError};
use crate::object::digest;
use crate::{Component, Kind, ValidComponent, ValidSpec, marks};

const CONFIG_DIR: &str = "/etc/kubernetes/node-feature-discovery";

/// A component's Deployment or DaemonSet.
pub fn of(
    spec: &ValidSpec,
    valid: &ValidComponent,
    config: Option<&ConfigMap>,
) -> Result<Value, RenderError> {
    let given = &valid.workload;
    let mut workload = start(Skeleton::of(valid.component), valid.component.role(), spec, valid)?;
    let annotations = &mut workload["metadata"]["annotations"];
    overlay(annotations, &given.workload_annotations);
    annotations[marks::VERSION] = valid.version.to_string().into();
    put(&mut workload["spec"], "revisionHistoryLimit", given.revision_history_limit);
    if valid.component.kind() == Kind::Deployment {
        workload["spec"]["replicas"] = valid.replicas().into();
        // A new pod is Ready before an old one goes, unless the two would fight over a host's port.
        let (surge, unavailable) = if given.host_network { (0, 1) } else { (1, 0) };
        let rolling = json!({"maxSurge": surge, "maxUnavailable": unavailable});
        workload["spec"]["strategy"] = json!({"type": "RollingUpdate", "rollingUpdate": rolling});
    }

    if let Some(identity) = &valid.identity {
        identity.stamp(&mut workload);
    }

    let template = &mut workload["spec"]["template"];
    let pod = &mut template["spec"];
    put(pod, "initContainers", &given.init_containers);
    put(&mut pod["containers"][0], "args", valid.args.words());
    add_probes(&mut pod["containers"][0], valid);
    add_volumes(pod, valid, config);
    if let Some(config) = config {
        template["metadata"]["annotations"][marks::CONFIG_HASH] = json!(config.hash);
    }
    template["metadata"]["annotations"][marks::TEMPLATE_HASH] = json!(digest(template));
    Ok(workload)
}

/// Runs where the master would, with its image. It gets no config: `noPublish` would stop it.
pub fn prune_job(spec: &ValidSpec, master: &ValidComponent) -> Result<Value, RenderError> {
    let mut job = start(Skeleton::PRUNE, marks::PRUNE, spec, master)?;
    let mut args = vec!["-prune".to_owned()];
    if !master.args.instance().is_empty() {
        // Not escaped again: a `$(NAME)` must expand as it does for the master.
        args.push(format!("-instance={}", master.args.instance()));
    }
    job["spec"]["template"]["spec"]["containers"][0]["args"] = args.into();
    Ok(job)
}

/// The skeleton, with the settings that every pod takes.
fn start(
    skeleton: Skeleton,
    role: &str,
    spec: &ValidSpec,
    valid: &ValidComponent,
) -> Result<Value, RenderError> {
    let (image, given) = (&spec.image, &valid.workload);
    let values =
        json!({"namespace": spec.namespace, "image": image.reference, "pullPolicy": image.pull_policy});
    let mut workload = skeleton.fill(&values)?;
    let labels = Owner { namespace: &spec.namespace, role }.labels();
    overlay(&mut workload["metadata"]["labels"], &labels);

    let template = &mut workload["spec"]["template"];
    overlay(&mut template["metadata"]["labels"], &labels);
    overlay(&mut template["metadata"]["labels"], &given.labels);
    put(&mut template["metadata"], "annotations", &given.annotations);

    let pod = &mut template["spec"];
    put(pod, "imagePullSecrets", &image.pull_secrets);
    put(pod, "priorityClassName", &given.priority_class_name);
    put(pod, "dnsPolicy", &given.dns_policy);
    put(pod, "hostNetwork", given.host_network.then_some(true));
    put(pod, "securityContext", &given.pod_security_context);
    overlay(
        pod,
        json!({"hostUsers": given.host_users, "affinity": given.affinity, "tolerations": given.tolerations}),
    );
    append(pod, "tolerations", &valid.added_tolerations);
    overlay(&mut pod["nodeSelector"], &given.node_selector);

    let container = &mut pod["containers"][0];
    overlay(container, json!({"resources": given.resources}));
    add_security_context(&mut container["securityContext"], valid);
    add_envs(container, valid);
    Ok(workload)
}

/// Drops those of our defaults that Kubernetes would refuse beside what the user asks for.
fn add_security_context(context: &mut Value, valid: &ValidComponent) {
    let (given, pod) = (json!(valid.workload.security_context), json!(valid.workload.pod_security_context));
    let adds_admin =
        given["capabilities"]["add"].as_array().is_some_and(|added| added.contains(&json!("CAP_SYS_ADMIN")));
    let is_root = given.get("runAsUser").unwrap_or(&pod["runAsUser"]) == 0;
    // SELinux lets only this type open the kubelet's socket. Other distributions may not have it.
    if valid.is_openshift && valid.component == Component::TopologyUpdater {
        context["seLinuxOptions"] = json!({"type": "container_runtime_t"});
    }
    if let Some(defaults) = context.as_object_mut() {
        defaults.retain(|field, _| match field.as_str() {
            "allowPrivilegeEscalation" => given["privileged"] != true && !adds_admin,
            "runAsNonRoot" if is_root => false,
            // The container's value would hide the pod's.
            field => pod[field].is_null(),
        });
    }
    overlay(context, given);
}

/// A later variable replaces an earlier one, since server-side apply refuses a repeated name.
fn add_envs(container: &mut Value, valid: &ValidComponent) {
    let mut envs = container["env"].as_array().cloned().unwrap_or_default();
    for env in &valid.workload.extra_envs {
        envs.retain(|earlier| earlier["name"] != env.name.as_str());
        envs.push(json!(env));
    }
    put(container, "env", envs);
}

fn add_probes(container: &mut Value, valid: &ValidComponent) {
    let ports = valid.ports;
    let declared = |name, port| json!({"name": name, "containerPort": port, "protocol": "TCP"});
    append(container, "ports", [declared("http", ports.http)]);
    append(container, "ports", ports.grpc.map(|port| declared("health", port)));

    let handler = match ports.grpc {
        Some(port) => json!({"grpc": {"port": port}}),
        None if valid.version.has_http_health() => json!({"httpGet": {"path": "/healthz", "port": "http"}}),
        // Before NFD 0.18, gc serves nothing else.
        None => json!({"httpGet": {"path": "/metrics", "port": "http"}}),
    };
    for (field, timing) in valid.workload.probes() {
        if timing.is_some() || container.get(field).is_some() {
            overlay(&mut container[field], timing);
            overlay(&mut container[field], &handler);
        }
    }
}

fn add_volumes(pod: &mut Value, valid: &ValidComponent, config: Option<&ConfigMap>) {
    if let Some(config) = config {
        mount(pod, "config", config.volume.clone(), CONFIG_DIR);
    }
    for host in &valid.host_mounts {
        mount(pod, host.volume, json!({"hostPath": {"path": host.on_host}}), host.in_pod);
    }
}

fn mount(pod: &mut Value, name: &str, mut volume: Value, path: &str) {
    volume["name"] = name.into();
    append(pod, "volumes", [volume]);
    let mount = json!({"name": name, "mountPath": path, "readOnly": true});
    append(&mut pod["containers"][0], "volumeMounts", [mount]);
}
