//! The kinds of object that the operator reads or writes, and where the API serves them.

use serde::{Deserialize, Serialize};
use strum::Display;

macro_rules! kinds {
    ($($kind:ident $(as $name:literal)?: $api_version:literal, $plural:literal;)*) => {
        /// A kind of object. Those that are rendered come first, in the order in which they are applied.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Display, Deserialize, Serialize)]
        pub enum Kind {
            $(#[doc = concat!("`", $plural, "`")] $kind,)*
        }

        impl Kind {
            /// The kind with this name.
            pub fn named(name: &str) -> Option<Self> {
                [$(Self::$kind,)*].into_iter().find(|kind| kind.name() == name)
            }

            /// Its `kind`.
            pub fn name(self) -> &'static str {
                match self { $(Self::$kind => [$($name,)? stringify!($kind)][0],)* }
            }

            /// Its `apiVersion`.
            pub fn api_version(self) -> &'static str {
                match self { $(Self::$kind => $api_version,)* }
            }

            /// Its name in paths and in RBAC rules.
            pub fn plural(self) -> &'static str {
                match self { $(Self::$kind => $plural,)* }
            }
        }
    };
}

kinds! {
    CustomResourceDefinition: "apiextensions.k8s.io/v1", "customresourcedefinitions";
    ServiceAccount: "v1", "serviceaccounts";
    ClusterRole: "rbac.authorization.k8s.io/v1", "clusterroles";
    Role: "rbac.authorization.k8s.io/v1", "roles";
    ClusterRoleBinding: "rbac.authorization.k8s.io/v1", "clusterrolebindings";
    RoleBinding: "rbac.authorization.k8s.io/v1", "rolebindings";
    ConfigMap: "v1", "configmaps";
    Deployment: "apps/v1", "deployments";
    DaemonSet: "apps/v1", "daemonsets";
    Job: "batch/v1", "jobs";
    NetworkPolicy: "networking.k8s.io/v1", "networkpolicies";
    PodDisruptionBudget: "policy/v1", "poddisruptionbudgets";
    PodMonitor: "monitoring.coreos.com/v1", "podmonitors";
    NodeFeatureDiscovery: "nfd.kubernetes.io/v1", "nodefeaturediscoveries";
    NodeFeature: "nfd.k8s-sigs.io/v1alpha1", "nodefeatures";
    NodeResourceTopology: "topology.node.k8s.io/v1alpha2", "noderesourcetopologies";
    Service: "v1", "services";
    Namespace: "v1", "namespaces";
    Node: "v1", "nodes";
    Pod: "v1", "pods";
    Event: "v1", "events";
    Lease: "coordination.k8s.io/v1", "leases";
    NodeFeatureRule: "nfd.k8s-sigs.io/v1alpha1", "nodefeaturerules";
    StatefulSet: "apps/v1", "statefulsets";
    CronJob: "batch/v1", "cronjobs";
    RuntimeClass: "node.k8s.io/v1", "runtimeclasses";
    Module: "kmm.sigs.x-k8s.io/v1beta1", "modules";
    SriovNetworkNodePolicy: "sriovnetwork.openshift.io/v1", "sriovnetworknodepolicies";
    ResourceFlavor: "kueue.x-k8s.io/v1beta2", "resourceflavors";
    ResourceFlavorV1beta1 as "ResourceFlavor": "kueue.x-k8s.io/v1beta1", "resourceflavors";
}

impl Kind {
    /// Its API group; empty for the core group.
    pub fn group(self) -> &'static str {
        self.api_version().split_once('/').map_or("", |(group, _)| group)
    }

    /// Whether a pod needs an object of this kind before it can start.
    pub fn is_needed_by_pods(self) -> bool {
        self <= Self::ConfigMap
    }

    /// Whether objects of this kind run a component.
    pub fn is_workload(self) -> bool {
        matches!(self, Self::Deployment | Self::DaemonSet)
    }
}
