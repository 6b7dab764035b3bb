//! Shares what thousands of nodes and pods have in common, so that it is stored once.

use std::borrow::Borrow;
use std::collections::HashSet;
use std::hash::Hash;
use std::sync::Arc;

use nfd_operands::Name;

use super::HeldLabels;
use crate::evaluation::Findings;

#[derive(Clone, Debug, Default)]
pub struct Interner {
    texts: HashSet<Name>,
    lists: HashSet<Arc<[Name]>>,
    pub held: Pool<HeldLabels>,
    pub findings: Pool<Findings>,
}

/// Values of which equal ones are stored once.
#[derive(Clone, Debug)]
pub struct Pool<T>(HashSet<Arc<T>>);

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self(HashSet::new())
    }
}

impl<T: Hash + Eq> Pool<T> {
    pub fn share(&mut self, value: impl Into<Arc<T>>) -> Arc<T> {
        let value: Arc<T> = value.into();
        self.0.get(&value).cloned().unwrap_or_else(|| insert(&mut self.0, value))
    }
}

impl Interner {
    pub fn text(&mut self, text: &str) -> Name {
        shared(&mut self.texts, text)
    }

    /// The texts, sorted and without repeats.
    pub fn set(&mut self, texts: impl IntoIterator<Item = impl Borrow<str>>) -> Arc<[Name]> {
        let mut list: Vec<_> = texts.into_iter().map(|text| self.text(text.borrow())).collect();
        list.sort_unstable();
        list.dedup();
        shared(&mut self.lists, list.as_slice())
    }
}

pub fn shared<T: Hash + Eq + ?Sized>(pool: &mut HashSet<Arc<T>>, value: &T) -> Arc<T>
where
    Arc<T>: for<'a> From<&'a T>,
{
    pool.get(value).cloned().unwrap_or_else(|| insert(pool, Arc::from(value)))
}

fn insert<T: Hash + Eq + ?Sized>(pool: &mut HashSet<Arc<T>>, new: Arc<T>) -> Arc<T> {
    // Before the pool grows, it forgets what nothing else holds.
    if pool.len() == pool.capacity() {
        pool.retain(|known| Arc::strong_count(known) > 1);
        pool.reserve(pool.len() / 4);
    }
    pool.insert(new.clone());
    new
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_sets_are_stored_once_and_unused_ones_are_forgotten() {
        let mut names = Interner::default();
        let kept = names.set(["b", "a"]);
        for unused in 0..10_000 {
            names.set([unused.to_string()]);
        }
        assert!(Arc::ptr_eq(&kept, &names.set(["a", "b", "a"])));
        assert!(names.texts.len() < 100 && names.lists.len() < 100);
    }
}
