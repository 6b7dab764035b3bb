//! Validates and renders the resources of an input, and places what is wrong in its files.

use nfd_operands::{Context, Diagnostic, Severity};

use super::{Document, Input};
use crate::cli::finding::Finding;
use crate::world::Desired;

/// More than this for one resource helps nobody.
const MOST_FINDINGS: usize = 200;

/// One resource, validated and rendered.
pub struct Examined {
    /// Has no revision if any of the findings is an error.
    pub desired: Desired,
    pub findings: Vec<Finding>,
}

impl Input {
    /// All that is wrong with the input. A ConfigMap that is not in it may be in the cluster, so that is
    /// only a warning.
    pub fn findings(&self, default_namespace: &str) -> Vec<Finding> {
        let mut findings = self.syntax_findings();
        for resource in self.resources() {
            for mut finding in self.examine(resource, default_namespace, |_| {}).findings {
                let diagnostic = &mut finding.diagnostic;
                if self.is_about_absent_config_map(resource, default_namespace, diagnostic) {
                    diagnostic.severity = Severity::Warning;
                    diagnostic.message =
                        "this ConfigMap is not among the files, so its config is not checked; pass \
                         its file too"
                            .into();
                }
                findings.push(finding);
            }
        }
        findings
    }

    /// A ConfigMap that is there but lacks the key has the same reason.
    fn is_about_absent_config_map(
        &self,
        resource: &Document,
        default_namespace: &str,
        diagnostic: &Diagnostic,
    ) -> bool {
        let name = resource.text(&diagnostic.field.child("name").to_string());
        let namespace = resource.namespace().unwrap_or(default_namespace);
        diagnostic.reason == "ConfigMapMissing" && self.config_map(resource, namespace, name).is_none()
    }

    /// `adjust` adds what is known of the cluster to what the files say.
    pub fn examine(
        &self,
        resource: &Document,
        default_namespace: &str,
        adjust: impl FnOnce(&mut Context),
    ) -> Examined {
        let (spec, mut diagnostics) = resource.spec();
        let mut context = self.context(resource, &spec, default_namespace);
        adjust(&mut context);
        let mut desired = Desired::of(&spec, &context);
        if !diagnostics.is_empty() {
            desired.revision = None;
        }
        diagnostics.extend(desired.diagnostics.iter().cloned());
        diagnostics.extend(resource.repeated_keys());
        diagnostics.truncate(MOST_FINDINGS);

        let place = |diagnostic: Diagnostic| {
            let named = diagnostic.config_map.as_ref();
            let config_map = named.and_then(|(name, _)| self.config_map(resource, &context.namespace, name));
            Finding::about(resource, config_map, diagnostic)
        };
        let mut findings: Vec<_> = diagnostics.into_iter().map(place).collect();
        findings.sort_by_key(|finding| (finding.source.name.clone(), finding.position));
        Examined { desired, findings }
    }
}
