//! The packages as users get them: the committed files, read by the real tools where there are any.

mod bundle;
mod chart;
mod common;
mod image;
mod kustomize;
