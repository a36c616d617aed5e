//! The objects of one kind, as last seen by a watch or returned by a write.

use std::{collections::BTreeMap, sync::Arc};

use kube::{Resource, runtime::watcher};

use crate::model::{Key, View};

pub enum Change<V> {
    ListBegan,
    Put {
        key: Key,
        version: u64,
        view: Box<V>,
    },
    Listed {
        key: Key,
        version: u64,
        view: Box<V>,
    },
    Remove(Key),
    ListEnded,
    /// The cluster does not serve the kind.
    Unserved,
}

impl<V: View> Change<V> {
    pub fn put(object: V::Object) -> Self {
        let key = V::key(object.meta());
        // The versions of one kind of object are increasing integers.
        let version = object.meta().resource_version.as_ref().and_then(|it| it.parse().ok());
        match V::of(object) {
            Some(view) => Self::Put { key, version: version.unwrap_or(0), view: Box::new(view) },
            None => Self::Remove(key),
        }
    }

    pub fn from_watch(event: watcher::Event<V::Object>) -> Self {
        match event {
            watcher::Event::Init => Self::ListBegan,
            watcher::Event::InitApply(object) => match Self::put(object) {
                Self::Put { key, version, view } => Self::Listed { key, version, view },
                other => other,
            },
            watcher::Event::Apply(object) => Self::put(object),
            watcher::Event::Delete(object) => Self::Remove(V::key(object.meta())),
            watcher::Event::InitDone => Self::ListEnded,
        }
    }
}

/// One object before and after a change.
pub struct Delta<V> {
    pub key: Key,
    pub old: Option<Arc<V>>,
    pub new: Option<Arc<V>>,
}

pub struct Store<V> {
    items: BTreeMap<Key, (u64, Arc<V>)>,
    /// During a list, the versions known when it began, of the objects that it has not shown yet.
    /// A list sends no deletions: what is left at its end is gone.
    unlisted: Option<BTreeMap<Key, u64>>,
    pub is_served: bool,
}

impl<V> Default for Store<V> {
    fn default() -> Self {
        Self { items: BTreeMap::new(), unlisted: Some(BTreeMap::new()), is_served: true }
    }
}

impl<V: View> Store<V> {
    pub fn is_synced(&self) -> bool {
        self.unlisted.is_none()
    }

    pub fn get(&self, key: &Key) -> Option<&Arc<V>> {
        self.items.get(key).map(|(_, view)| view)
    }

    /// An object of a cluster-scoped kind.
    pub fn named(&self, name: &str) -> Option<&Arc<V>> {
        self.get(&Key::new("", name))
    }

    pub fn values(&self) -> impl Iterator<Item = &Arc<V>> {
        self.items.values().map(|(_, view)| view)
    }

    pub fn in_namespace(&self, namespace: &str) -> impl Iterator<Item = (&Key, &Arc<V>)> {
        let from_first = self.items.range(Key::new(namespace, "")..);
        from_first
            .take_while(move |(key, _)| key.namespace == namespace)
            .map(|(key, (_, view))| (key, view))
    }

    pub fn apply(&mut self, change: Change<V>) -> Vec<Delta<V>> {
        match change {
            Change::ListBegan => {
                self.unlisted = Some(
                    self.items.iter().map(|(key, (version, _))| (key.clone(), *version)).collect(),
                );
                Vec::new()
            }
            Change::Put { key, version, view } => {
                self.put(key, version, *view).into_iter().collect()
            }
            Change::Listed { key, version, view } => {
                // A list outranks all that came before it, even if etcd was restored meanwhile.
                let before = self.unlisted.as_mut().and_then(|unlisted| unlisted.remove(&key));
                if let Some((known, _)) = self.items.get_mut(&key).filter(|it| Some(it.0) == before)
                {
                    *known = 0;
                }
                self.put(key, version, *view).into_iter().collect()
            }
            Change::Remove(key) => self.remove(key).into_iter().collect(),
            Change::Unserved => {
                self.apply(Change::ListBegan);
                let deltas = self.apply(Change::ListEnded);
                self.is_served = false;
                deltas
            }
            Change::ListEnded => {
                self.is_served = true;
                let deleted = self.unlisted.take().into_iter().flatten();
                deleted.filter_map(|(key, _)| self.remove(key)).collect()
            }
        }
    }

    fn put(&mut self, key: Key, version: u64, mut view: V) -> Option<Delta<V>> {
        if let Some((known, previous)) = self.items.get(&key) {
            if version <= *known {
                return None;
            }
            view.inherit(previous);
        }
        let new = Arc::new(view);
        let old = self.items.insert(key.clone(), (version, new.clone())).map(|(_, old)| old);
        Some(Delta { key, old, new: Some(new) })
    }

    fn remove(&mut self, key: Key) -> Option<Delta<V>> {
        let (_, old) = self.items.remove(&key)?;
        Some(Delta { key, old: Some(old), new: None })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::{from_json, node::Node};

    fn object(name: &str, version: u64) -> <Node as View>::Object {
        let version = version.to_string();
        from_json(
            json!({"metadata": {"name": name, "resourceVersion": version, "labels": {"v": version}}}),
        )
    }

    fn node(name: &str, version: u64) -> Change<Node> {
        Change::put(object(name, version))
    }

    fn listed(name: &str, version: u64) -> Change<Node> {
        Change::from_watch(watcher::Event::InitApply(object(name, version)))
    }

    fn contents(changes: Vec<Change<Node>>) -> Vec<String> {
        let mut store = Store::default();
        for change in [Change::ListBegan, Change::ListEnded].into_iter().chain(changes) {
            store.apply(change);
        }
        store.values().map(|node| format!("{}@{}", node.name, node.labels["v"])).collect()
    }

    #[test]
    fn a_late_watch_event_does_not_undo_a_write() {
        assert_eq!(contents(vec![node("a", 10), node("a", 9)]), ["a@10"]);
    }

    #[test]
    fn a_list_drops_what_it_lacks_but_keeps_what_was_written_meanwhile() {
        let before = [node("gone", 1), node("restored", 5), node("edited", 3), Change::ListBegan];
        let written = [node("gone", 7), node("edited", 8), node("new", 9)];
        let list = [listed("restored", 2), listed("edited", 3), Change::ListEnded];
        let changes = before.into_iter().chain(written).chain(list).collect();
        assert_eq!(contents(changes), ["edited@8", "new@9", "restored@2"]);
    }
}
