//! What differs between NFD releases, as data. A new release that changes nothing is one row of
//! [`RELEASES`]; everything else here is open-ended and carries over.

use std::ops::Range;

use crate::Component::{self, Gc, Master, TopologyUpdater, Worker};
use crate::version::{Version, v0};

/// The public repository of NFD's images.
pub const REPOSITORY: &str = "registry.k8s.io/nfd/node-feature-discovery";

/// Before it the pod alone owns a NodeFeature, so every restart of a worker drops its node's labels.
pub const OLDEST: Version = v0(16, 2);

/// One minor release.
pub struct Release {
    /// Its last patch.
    pub latest: Version,
    /// What stops working on a downgrade to an earlier minor.
    pub brought: &'static str,
}

/// The supported minors, oldest first.
pub const RELEASES: &[Release] = &[
    Release { latest: v0(16, 9), brought: "" },
    Release { latest: v0(17, 4), brought: "the master's restrictions.* and the worker's core.noOwnerRefs" },
    Release {
        latest: v0(18, 3),
        brought: "rules that use Ge, Le, GeLe, type or Sprig functions (their labels are removed)",
    },
    Release {
        latest: v0(19, 0),
        brought: "core.ownerRefs, core.noPublishFeatures, and labels that outlive the worker DaemonSet",
    },
];

/// The default, and what an unknown release is taken for.
pub const NEWEST: Version = RELEASES[RELEASES.len() - 1].latest;

/// The image for a spec that names none, unless the operator is told otherwise.
pub fn default_image() -> String {
    format!("{REPOSITORY}:{NEWEST}")
}

type Span = Range<Version>;

const fn since(first: Version) -> Span {
    first..v0(u32::MAX, 0)
}

const fn before(end: Version) -> Span {
    v0(0, 0)..end
}

const ALWAYS: Span = since(v0(0, 0));

impl Version {
    /// Whether one HTTP port serves health and metrics. Before, health is gRPC on a port of its own.
    pub fn has_http_health(self) -> bool {
        self >= v0(18, 0)
    }

    /// Whether the Node can own its NodeFeature.
    pub fn has_node_owner(self) -> bool {
        self >= v0(19, 0)
    }

    /// Whether workers report over gRPC unless told otherwise. It matters only for a take-over.
    pub fn defaults_to_grpc(self) -> bool {
        self < v0(14, 0)
    }

    /// Whether the worker runs hooks from `source.d`.
    pub fn has_hooks(self) -> bool {
        self < v0(17, 0)
    }

    /// Whether the topology updater keeps a cache of pods, and waits for its CRD.
    pub fn updater_watches_pods(self) -> bool {
        self >= v0(19, 0)
    }

    /// Whether the master hangs without NodeFeatureGroups, although their gate is off.
    pub fn always_watches_groups(self) -> bool {
        self < v0(16, 8) || (v0(17, 0)..v0(17, 3)).contains(&self)
    }

    /// Whether the worker's owner references block the deletion of its DaemonSet.
    pub fn blocks_owner_deletion(self) -> bool {
        self < v0(16, 7) || self == v0(17, 0)
    }
}

/// A feature gate, and the releases in which it cannot be switched off.
pub struct Gate {
    /// Its name.
    pub name: &'static str,
    /// Why it must stay on, if it must.
    pub locked_on: Option<&'static str>,
}

/// The gate that brings NodeFeatureGroups.
pub const GROUP_GATE: &str = "NodeFeatureGroupAPI";
/// The gate that stops the master from prefixing bare label names.
pub const PREFIX_GATE: &str = "DisableAutoPrefix";

/// Every gate. All supported releases have all of them.
pub const GATES: &[Gate] = &[
    Gate { name: PREFIX_GATE, locked_on: None },
    Gate { name: GROUP_GATE, locked_on: None },
    Gate {
        name: "NodeFeatureAPI",
        locked_on: Some("NFD locks it on from 0.17, and this operator does not run 0.16 over gRPC"),
    },
];

/// What a flag's value must be.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Takes {
    /// Nothing, or a boolean after `=`.
    Bool,
    /// A whole number.
    Int,
    /// A Go duration.
    Duration,
    /// A Go regular expression.
    Regexp,
    /// Anything.
    Text,
}

/// A command-line flag: its name, its value, who takes it, and in which releases.
pub struct Flag(pub &'static str, pub Takes, &'static [Component], Span);

const EVERY: &[Component] = &Component::ALL;
const GRPC_ERA: Span = before(v0(17, 0));

const FLAGS: &[Flag] = {
    use Takes::{Bool, Duration, Int, Regexp, Text};
    &[
        Flag("kubeconfig", Text, EVERY, ALWAYS),
        Flag("version", Bool, EVERY, ALWAYS),
        Flag("port", Int, EVERY, since(v0(18, 0))),
        Flag("metrics", Int, EVERY, before(v0(18, 0))),
        Flag("grpc-health", Int, &[Master, Worker, TopologyUpdater], v0(16, 5)..v0(18, 0)),
        Flag("config", Text, &[Master, Worker, TopologyUpdater], ALWAYS),
        Flag("no-publish", Bool, &[Master, Worker, TopologyUpdater], ALWAYS),
        Flag("feature-gates", Text, &[Master, Worker], ALWAYS),
        Flag("options", Text, &[Master, Worker], ALWAYS),
        Flag("oneshot", Bool, &[Worker, TopologyUpdater], ALWAYS),
        Flag("deny-label-ns", Text, &[Master], ALWAYS),
        Flag("enable-leader-election", Bool, &[Master], ALWAYS),
        Flag("enable-taints", Bool, &[Master], ALWAYS),
        Flag("extra-label-ns", Text, &[Master], ALWAYS),
        Flag("informer-page-size", Int, &[Master], since(v0(18, 0))),
        Flag("instance", Text, &[Master], ALWAYS),
        Flag("label-whitelist", Regexp, &[Master], ALWAYS),
        Flag("nfd-api-parallelism", Int, &[Master], ALWAYS),
        Flag("prune", Bool, &[Master], ALWAYS),
        Flag("resync-period", Duration, &[Master], ALWAYS),
        Flag("feature-sources", Text, &[Worker], ALWAYS),
        Flag("label-sources", Text, &[Worker], ALWAYS),
        Flag("no-owner-refs", Bool, &[Worker], since(v0(17, 0))),
        Flag("no-publish-features", Text, &[Worker], since(v0(19, 0))),
        Flag("owner-refs", Text, &[Worker], since(v0(19, 0))),
        Flag("api-auth-token-file", Text, &[TopologyUpdater], ALWAYS),
        Flag("kubelet-config-uri", Text, &[TopologyUpdater], ALWAYS),
        Flag("kubelet-state-dir", Text, &[TopologyUpdater], ALWAYS),
        Flag("podresources-socket", Text, &[TopologyUpdater], ALWAYS),
        Flag("pods-fingerprint", Bool, &[TopologyUpdater], ALWAYS),
        Flag("sleep-interval", Duration, &[TopologyUpdater], ALWAYS),
        Flag("watch-namespace", Text, &[TopologyUpdater], ALWAYS),
        Flag("gc-interval", Duration, &[Gc], ALWAYS),
        Flag("list-size", Int, &[Gc], since(v0(18, 0))),
        Flag("ca-file", Text, &[Master, Worker], GRPC_ERA),
        Flag("cert-file", Text, &[Master, Worker], GRPC_ERA),
        Flag("key-file", Text, &[Master, Worker], GRPC_ERA),
        Flag("enable-nodefeature-api", Bool, &[Master, Worker], GRPC_ERA),
        Flag("crd-controller", Bool, &[Master], GRPC_ERA),
        Flag("featurerules-controller", Bool, &[Master], GRPC_ERA),
        Flag("port", Int, &[Master], GRPC_ERA),
        Flag("resource-labels", Text, &[Master], GRPC_ERA),
        Flag("verify-node-name", Bool, &[Master], GRPC_ERA),
        Flag("server", Text, &[Worker], GRPC_ERA),
        Flag("server-name-override", Text, &[Worker], GRPC_ERA),
        // klog's.
        Flag("add_dir_header", Bool, EVERY, ALWAYS),
        Flag("alsologtostderr", Bool, EVERY, ALWAYS),
        Flag("alsologtostderrthreshold", Text, EVERY, since(v0(19, 0))),
        Flag("legacy_stderr_threshold_behavior", Bool, EVERY, since(v0(19, 0))),
        Flag("log_backtrace_at", Text, EVERY, ALWAYS),
        Flag("log_dir", Text, EVERY, ALWAYS),
        Flag("log_file", Text, EVERY, ALWAYS),
        Flag("log_file_max_size", Int, EVERY, ALWAYS),
        Flag("logtostderr", Bool, EVERY, ALWAYS),
        Flag("one_output", Bool, EVERY, ALWAYS),
        Flag("skip_headers", Bool, EVERY, ALWAYS),
        Flag("skip_log_headers", Bool, EVERY, ALWAYS),
        Flag("stderrthreshold", Text, EVERY, ALWAYS),
        Flag("v", Int, EVERY, ALWAYS),
        Flag("vmodule", Text, EVERY, ALWAYS),
    ]
};

/// The flags that a component takes in a release. It exits on any other.
pub fn flags(component: Component, version: Version) -> impl Iterator<Item = &'static Flag> {
    FLAGS.iter().filter(move |Flag(_, _, who, when)| who.contains(&component) && when.contains(&version))
}

/// Whether a component takes this flag in a release.
pub fn has_flag(component: Component, version: Version, name: &str) -> bool {
    flags(component, version).any(|flag| flag.0 == name)
}

/// What a flag takes, in whichever release or component has it.
pub fn flag_takes(name: &str) -> Option<Takes> {
    FLAGS.iter().find(|flag| flag.0 == name).map(|flag| flag.1)
}
