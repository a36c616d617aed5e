//! The objects of one kind, as last seen by a watch or returned by a write.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use kube::{Resource, runtime::watcher};

use crate::model::{Key, View};

pub enum Change<V> {
    ListBegan,
    Put { key: Key, version: u64, view: Box<V> },
    Remove(Key),
    ListEnded,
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
            watcher::Event::InitApply(object) | watcher::Event::Apply(object) => Self::put(object),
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
    /// During a list, what it has not shown yet. A list sends no deletions: these are they.
    unlisted: Option<BTreeSet<Key>>,
}

impl<V> Default for Store<V> {
    fn default() -> Self {
        Self { items: BTreeMap::new(), unlisted: Some(BTreeSet::new()) }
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
                self.unlisted = Some(self.items.keys().cloned().collect());
                Vec::new()
            }
            Change::Put { key, version, view } => {
                self.put(key, version, *view).into_iter().collect()
            }
            Change::Remove(key) => self.remove(key).into_iter().collect(),
            Change::ListEnded => {
                let deleted = self.unlisted.take().into_iter().flatten();
                deleted.filter_map(|key| self.remove(key)).collect()
            }
        }
    }

    fn put(&mut self, key: Key, version: u64, mut view: V) -> Option<Delta<V>> {
        // A list is believed even if it is older, as it is after etcd has been restored.
        let relisted = self.unlisted.as_mut().is_some_and(|unlisted| unlisted.remove(&key));
        if let Some((known, previous)) = self.items.get(&key) {
            if version <= *known && !relisted {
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

    fn node(name: &str, version: u64) -> Change<Node> {
        let version = version.to_string();
        let metadata = json!({"name": name, "resourceVersion": version, "labels": {"v": version}});
        Change::put(from_json(json!({"metadata": metadata})))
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
        let (before, written, listed) = (node("gone", 1), node("new", 9), node("kept", 2));
        let changes =
            vec![before, node("kept", 5), Change::ListBegan, written, listed, Change::ListEnded];
        assert_eq!(contents(changes), ["kept@2", "new@9"]);
    }
}
