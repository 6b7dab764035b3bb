//! Kubernetes' rules for the names of objects and labels.

/// Whether this can be the name of an object.
pub fn is_subdomain(name: &str) -> bool {
    let is_part = |part: &str| is_word(part, "-") && !part.contains(char::is_uppercase);
    name.len() <= 253 && name.split('.').all(is_part)
}

/// Whether this can be the key of a label.
pub fn is_label_key(key: &str) -> bool {
    match key.split_once('/') {
        Some((prefix, name)) => is_subdomain(prefix) && is_label_name(name),
        None => is_label_name(key),
    }
}

/// Whether this can be the value of a label.
pub fn is_label_value(value: &str) -> bool {
    value.is_empty() || is_label_name(value)
}

fn is_label_name(name: &str) -> bool {
    name.len() <= 63 && is_word(name, "-_.")
}

fn is_word(word: &str, inside: &str) -> bool {
    let is_edge = |c: char| c.is_ascii_alphanumeric();
    word.starts_with(is_edge)
        && word.ends_with(is_edge)
        && word.chars().all(|c| is_edge(c) || inside.contains(c))
}
