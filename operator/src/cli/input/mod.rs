//! Reads users' files as they really save them: several documents, a `List`, CRLF, a byte order mark.

mod document;
mod examine;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{IsTerminal, Read};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use nfd_config::yaml::{self, Limits, Node, SyntaxError};
use nfd_crds::Spec;
use nfd_operands::{Context, Kind};

pub use self::document::Document;
pub use self::examine::Examined;
use super::WrongCall;
use super::finding::Finding;

/// One file's text.
pub struct Source {
    pub name: String,
    pub text: String,
}

/// The documents of all files, and the files that are no YAML.
#[derive(Default)]
pub struct Input {
    pub documents: Vec<Document>,
    pub unreadable: Vec<(Rc<Source>, SyntaxError)>,
}

impl Input {
    /// Reads files; `-`, or none at all, stands for standard input.
    pub fn read(paths: &[PathBuf]) -> Result<Self, WrongCall> {
        let standard_input = [PathBuf::from("-")];
        if paths.is_empty() && std::io::stdin().is_terminal() {
            return Err(WrongCall("name a file, or - for standard input".into()));
        }
        let mut input = Self::default();
        for path in if paths.is_empty() { &standard_input } else { paths } {
            input.add(Source::read(path)?);
        }
        Ok(input)
    }

    pub fn add(&mut self, mut source: Source) {
        // This is how `helm get values -o yaml` says that all values are the defaults.
        if source.text.trim() == "null" {
            source.text = "{}".into();
        }
        let source = Rc::new(source);
        match yaml::documents(&source.text, Limits::MANIFEST) {
            Ok(roots) => roots.iter().for_each(|root| self.add_document(&source, root)),
            Err(error) => self.unreadable.push((source, error)),
        }
    }

    fn add_document(&mut self, source: &Rc<Source>, root: &Node) {
        let document = Document { source: source.clone(), root: root.clone() };
        match root.get("items").filter(|_| document.text("kind").ends_with("List")) {
            Some(list) => list.items().iter().for_each(|item| self.add_document(source, item)),
            None if root.is_null() => {}
            None => self.documents.push(document),
        }
    }

    /// The documents that are meant as a NodeFeatureDiscovery, even if kind or group is wrong.
    pub fn resources(&self) -> impl Iterator<Item = &Document> {
        let kind = Kind::NodeFeatureDiscovery;
        self.documents.iter().filter(move |document| {
            let found = document.text("kind");
            nfd_config::did_you_mean(found, [kind.name()]).is_some()
                || found.is_empty() && document.text("apiVersion") == kind.api_version()
        })
    }

    pub fn ensure_resource(&self) -> anyhow::Result<()> {
        anyhow::ensure!(self.resources().next().is_some(), "the input holds no NodeFeatureDiscovery");
        Ok(())
    }

    pub fn syntax_findings(&self) -> Vec<Finding> {
        self.unreadable.iter().map(|(source, error)| Finding::unreadable(source, error)).collect()
    }

    /// The ConfigMap of this name that stands beside a resource in this namespace. The last one wins.
    /// Where either names no namespace, kustomize or `-n` will give both the same.
    pub fn config_map(&self, resource: &Document, namespace: &str, name: &str) -> Option<&Document> {
        let mut named = self.documents.iter().filter(|found| found.is("ConfigMap", name));
        let beside = named.clone().rfind(|found| found.namespace().is_none_or(|own| own == namespace));
        beside.or_else(|| named.next_back().filter(|_| resource.namespace().is_none()))
    }

    /// The context of a resource, with the ConfigMaps that stand beside it.
    pub fn context(&self, resource: &Document, spec: &Spec, default_namespace: &str) -> Context {
        let namespace = resource.namespace().unwrap_or(default_namespace);
        let data = |name: &str| {
            let found = self.config_map(resource, namespace, name)?;
            let entries = found.root.get("data").map(Node::entries).unwrap_or_default().iter();
            let texts =
                entries.filter_map(|entry| Some((entry.key.to_string(), entry.value.as_str()?.to_owned())));
            Some((name.to_owned(), texts.collect::<BTreeMap<_, _>>()))
        };
        Context {
            config_maps: Context::config_maps_of(spec).filter_map(data).collect(),
            ..super::offline_context(namespace)
        }
    }
}

impl Source {
    fn read(path: &Path) -> Result<Self, WrongCall> {
        let is_standard_input = path == Path::new("-");
        let name = if is_standard_input { "<stdin>".into() } else { path.display().to_string() };
        // UTF-16 may take two bytes for one. The parser refuses what is still too long.
        let most = 2 * Limits::MANIFEST.bytes as u64 + 4;
        let mut bytes = Vec::new();
        let read = if is_standard_input {
            std::io::stdin().take(most).read_to_end(&mut bytes)
        } else {
            File::open(path).and_then(|file| file.take(most).read_to_end(&mut bytes))
        };
        read.map_err(|error| WrongCall(format!("cannot read {name}: {error}")))?;
        Ok(Self { name, text: encoding_rs::UTF_8.decode(&bytes).0.into_owned() })
    }
}
