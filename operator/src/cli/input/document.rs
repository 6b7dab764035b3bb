//! One document of a file, and what the API server would make of it as a resource.

use std::rc::Rc;

use nfd_config::did_you_mean;
use nfd_config::yaml::{Node, Overwrite};
use nfd_crds::Spec;
use nfd_operands::{Diagnostic, Field, Kind, is_subdomain};

use super::Source;
use crate::cli::schema;
use crate::world::decode_spec;

const TOP_LEVEL_FIELDS: [&str; 5] = ["apiVersion", "kind", "metadata", "spec", "status"];

/// One object, or one other YAML document, of a file.
#[derive(Clone)]
pub struct Document {
    pub source: Rc<Source>,
    pub root: Node,
}

impl Document {
    /// The node at a dotted path.
    pub fn get(&self, dotted: &str) -> Option<&Node> {
        dotted.split('.').try_fold(&self.root, |node, step| node.get(step))
    }

    /// The string at a dotted path, or an empty one.
    pub fn text(&self, dotted: &str) -> &str {
        self.get(dotted).and_then(Node::as_str).unwrap_or_default()
    }

    pub fn is(&self, kind: &str, name: &str) -> bool {
        self.text("kind") == kind && self.text("metadata.name") == name
    }

    pub fn is_of_openshifts_group(&self) -> bool {
        self.text("apiVersion").starts_with("nfd.openshift.io/")
    }

    pub fn namespace(&self) -> Option<&str> {
        Some(self.text("metadata.namespace")).filter(|namespace| !namespace.is_empty())
    }

    /// A warning for each key that is written twice.
    pub fn repeated_keys(&self) -> Vec<Diagnostic> {
        let mut found = Vec::new();
        find_repeated_keys(&self.root, &Field::default(), &mut found);
        found
    }

    /// As much of the spec as fits the CRD, and all that the API server would refuse or drop.
    pub fn spec(&self) -> (Spec, Vec<Diagnostic>) {
        let mut errors = self.check_envelope();
        errors.extend(self.stray_fields());
        let mut spec = self.root.get("spec").map(Node::to_json).unwrap_or_default();
        let fits = spec.is_null() || schema::conform_spec(&mut spec, &mut errors);
        let spec = decode_spec(&spec).unwrap_or_else(|error| {
            errors.extend(fits.then_some(*error));
            Spec::default()
        });
        (spec, errors)
    }

    fn check_envelope(&self) -> Vec<Diagnostic> {
        let kind = Kind::NodeFeatureDiscovery;
        let mut errors = Vec::new();
        let mut invalid =
            |field, message: &str| errors.push(Diagnostic::error("InvalidValue", Field::of(field), message));
        let (api_version, found_kind) = (self.text("apiVersion"), self.text("kind"));
        if self.is_of_openshifts_group() {
            invalid(
                "apiVersion",
                "this is the OpenShift operator's API; `nfd-operator convert` translates it",
            );
        } else if api_version != kind.api_version() {
            invalid("apiVersion", &format!("found {api_version:?}; write {}", kind.api_version()));
        }
        if found_kind != kind.name() {
            invalid("kind", &format!("found {found_kind:?}; write {kind}"));
        }
        if self.text("metadata.name").is_empty() && self.text("metadata.generateName").is_empty() {
            invalid("metadata.name", "a resource needs a name; add one");
        }
        for field in ["metadata.name", "metadata.namespace"] {
            let name = self.text(field);
            if !name.is_empty() && !is_subdomain(name) {
                invalid(field, &format!("{name:?} is no object name; use lower-case letters, digits and -"));
            }
        }
        errors
    }

    fn stray_fields(&self) -> impl Iterator<Item = Diagnostic> {
        let names = self.root.entries().iter().map(|entry| &*entry.key);
        names.filter(|name| !TOP_LEVEL_FIELDS.contains(name)).map(|name| {
            let way_out = match did_you_mean(name, TOP_LEVEL_FIELDS) {
                Some(meant) => format!("did you mean {meant}?"),
                None => "does it belong under spec?".into(),
            };
            schema::unknown_field(Field::default().item(name), &way_out)
        })
    }
}

fn find_repeated_keys(node: &Node, field: &Field, found: &mut Vec<Diagnostic>) {
    for entry in node.entries() {
        let field = field.item(&entry.key);
        if let Some((Overwrite::Repeated, earlier)) = entry.overwrites {
            let message =
                format!("this replaces the whole of the same key on line {}; merge the two", earlier.line);
            found.push(Diagnostic::warning("DuplicateKey", field.clone(), message));
        }
        find_repeated_keys(&entry.value, &field, found);
    }
    for (index, item) in node.items().iter().enumerate() {
        find_repeated_keys(item, &field.item(index), found);
    }
}
