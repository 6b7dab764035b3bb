//! The flags of NFD's master and worker that override a key of their config file.

/// Each flag with its key. `-no-publish` has one key in the master's file and another in the worker's.
pub const OVERRIDES: &[(&str, &str)] = &[
    ("extra-label-ns", "extraLabelNs"),
    ("deny-label-ns", "denyLabelNs"),
    ("label-whitelist", "labelWhiteList"),
    ("enable-taints", "enableTaints"),
    ("resource-labels", "resourceLabels"),
    ("resync-period", "resyncPeriod"),
    ("nfd-api-parallelism", "nfdApiParallelism"),
    ("feature-sources", "core.featureSources"),
    ("label-sources", "core.labelSources"),
    ("no-publish-features", "core.noPublishFeatures"),
    ("owner-refs", "core.ownerRefs"),
    ("no-publish", "noPublish"),
    ("no-publish", "core.noPublish"),
];

/// The JSON pointer of a key in the effective config.
pub fn pointer(key: &str) -> String {
    format!("/{}", key.replace('.', "/"))
}
