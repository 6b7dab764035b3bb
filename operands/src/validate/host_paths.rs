//! What the worker and the topology updater mount from their node. All of it is read-only.

use nfd_crds::{Spec, TopologyHostPaths};

use super::{Report, field_of};
use crate::{Args, Component, Version};

const FEATURES_DIR: &str = "/etc/kubernetes/node-feature-discovery/features.d";
const HOOKS_DIR: &str = "/etc/kubernetes/node-feature-discovery/source.d";
const SOCKET: &str = "/var/lib/kubelet/pod-resources/kubelet.sock";
const SOCKET_DIR_IN_POD: &str = "/host-pod-resources";
const KUBELET_CONFIG_IN_POD: &str = "/host-kubelet-config";

#[derive(Clone, Debug)]
pub struct HostMount {
    pub volume: &'static str,
    pub on_host: String,
    pub in_pod: &'static str,
}

pub fn resolve(spec: &Spec, component: Component, version: Version, report: &mut Report) -> Vec<HostMount> {
    let (worker, updater) =
        (&spec.components.worker.host_paths, &spec.components.topology_updater.host_paths);
    let at = field_of(component).child("hostPaths");
    let (hooks, no_hooks) = (&worker.hooks_dir, &Some(String::new()));
    // A kubelet that restarts makes a new socket, which a mount of the old file would never see.
    let socket_dir = &Some(split_socket(updater).0.to_owned());
    // Field, volume, what the user gave, the default, and where NFD looks.
    let rows: &[(&str, &str, &Option<String>, &str, &str)] = match component {
        Component::Worker => &[
            ("boot", "host-boot", &worker.boot, "/boot", "/host-boot"),
            ("osRelease", "host-os-release", &worker.os_release, "/etc/os-release", "/host-etc/os-release"),
            ("sys", "host-sys", &worker.sys, "/sys", "/host-sys"),
            ("usrLib", "host-usr-lib", &worker.usr_lib, "/usr/lib", "/host-usr/lib"),
            ("lib", "host-lib", &worker.lib, "/lib", "/host-lib"),
            ("usrSrc", "host-usr-src", &worker.usr_src, "", "/host-usr/src"),
            ("procSwaps", "host-proc-swaps", &worker.proc_swaps, "/proc/swaps", "/host-proc/swaps"),
            ("featuresDir", "features-d", &worker.features_dir, FEATURES_DIR, FEATURES_DIR),
            (
                "hooksDir",
                "source-d",
                if version.has_hooks() { hooks } else { no_hooks },
                HOOKS_DIR,
                HOOKS_DIR,
            ),
        ],
        Component::TopologyUpdater => &[
            ("sys", "host-sys", &updater.sys, "/sys", "/host-sys"),
            ("podResourcesSocket", "pod-resources", socket_dir, "", SOCKET_DIR_IN_POD),
            (
                "kubeletStateDir",
                "kubelet-state",
                &updater.kubelet_state_dir,
                "/var/lib/kubelet",
                "/host-var/lib/kubelet",
            ),
            ("kubeletConfig", "kubelet-config", &updater.kubelet_config, "", KUBELET_CONFIG_IN_POD),
        ],
        Component::Master | Component::Gc => &[],
    };
    let mut mounts = Vec::new();
    for &(field, volume, given, default, in_pod) in rows {
        let path = given.as_deref().unwrap_or(default);
        let is_required =
            component == Component::TopologyUpdater && matches!(field, "sys" | "podResourcesSocket");
        if path.is_empty() && !is_required {
            continue;
        }
        if !path.starts_with('/') || path.split('/').any(|step| step == "..") {
            report.invalid(
                at.child(field),
                format!("{component} cannot mount {path:?}; use an absolute path without .."),
            );
        }
        mounts.push(HostMount { volume, on_host: path.into(), in_pod });
    }
    if component == Component::TopologyUpdater
        && updater.pod_resources_socket.as_ref().is_some_and(|path| path.ends_with('/'))
    {
        report.invalid(
            at.child("podResourcesSocket"),
            format!("this is a directory; name the socket, as in {SOCKET}"),
        );
    }
    if mounts.iter().any(|mount| mount.in_pod == KUBELET_CONFIG_IN_POD) {
        let message = "a file shows neither the kubelet's flags nor its drop-ins, so policy and scope may be wrong; remove this to use the live config";
        report.warn("SuspiciousValue", at.child("kubeletConfig"), message);
    }
    mounts
}

/// Sets the topology updater's flags that name what [`resolve`] mounts.
pub fn point_at_kubelet(args: &mut Args, paths: &TopologyHostPaths) {
    args.set("podresources-socket", format_args!("{SOCKET_DIR_IN_POD}/{}", split_socket(paths).1));
    if paths.kubelet_state_dir.as_deref() == Some("") {
        args.set("kubelet-state-dir", "");
    }
    if paths.kubelet_config.as_deref().is_some_and(|path| !path.is_empty()) {
        args.set("kubelet-config-uri", format_args!("file://{KUBELET_CONFIG_IN_POD}"));
    }
}

fn split_socket(paths: &TopologyHostPaths) -> (&str, &str) {
    let socket = paths.pod_resources_socket.as_deref().unwrap_or(SOCKET);
    socket.rsplit_once('/').unwrap_or((socket, ""))
}
