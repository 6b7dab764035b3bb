//! Reads an object's name, namespace and resourceVersion, and stops there.
//!
//! They come early, and even skipping the rest takes time.

use std::fmt;

use kube::api::ObjectMeta;
use serde::Deserializer;
use serde::de::{DeserializeSeed, IgnoredAny, MapAccess, Visitor};

/// Has only those three fields, and of them only what the text has.
pub fn identity(json: &str) -> ObjectMeta {
    let mut meta = ObjectMeta::default();
    // To serde_json, stopping early is an error.
    let _ = Reader::Object(&mut meta).deserialize(&mut serde_json::Deserializer::from_str(json));
    meta
}

enum Reader<'a> {
    Object(&'a mut ObjectMeta),
    Metadata(&'a mut ObjectMeta),
}

impl<'de> DeserializeSeed<'de> for Reader<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Reader<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<(), A::Error> {
        while let Some(field) = fields.next_key::<String>()? {
            match (&mut self, field.as_str()) {
                (Self::Object(meta), "metadata") => return fields.next_value_seed(Reader::Metadata(meta)),
                (Self::Metadata(meta), "name") => meta.name = fields.next_value()?,
                (Self::Metadata(meta), "namespace") => meta.namespace = fields.next_value()?,
                (Self::Metadata(meta), "resourceVersion") => meta.resource_version = fields.next_value()?,
                _ => fields.next_value::<IgnoredAny>().map(drop)?,
            }
            let (Self::Object(meta) | Self::Metadata(meta)) = &self;
            if meta.name.is_some() && meta.namespace.is_some() && meta.resource_version.is_some() {
                break;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_are_found_in_any_order_and_only_in_the_metadata() {
        let read = |json| {
            let meta = identity(json);
            [meta.namespace, meta.name, meta.resource_version].map(Option::unwrap_or_default)
        };
        let pod = r#"{"metadata": {"name": "a", "namespace": "b", "resourceVersion": "7", "uid": "u"}, "spec": {}}"#;
        assert_eq!(read(pod), ["b", "a", "7"]);
        let odd = r#"{"name": "x", "metadata": {"resourceVersion": "7", "labels": {"name": "y"}, "name": "a"}, "namespace": "z"}"#;
        assert_eq!(read(odd), ["", "a", "7"]);
        assert_eq!(read("[]"), ["", "", ""]);
    }
}
