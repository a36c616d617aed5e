//! Queues.

use berth_crds::{QueueSpec, QueueStatus};
use k8s_openapi::jiff::Timestamp;
use kube::core::{DeserializeGuard, Selector};

use super::{Version, View, readable};

#[derive(Debug)]
pub struct Queue {
    pub version: Version,
    pub spec: QueueSpec,
    pub namespaces: Selector,
    /// The second since which it has not been accepting jobs.
    pub closed_at: Option<Timestamp>,
    pub status: Option<QueueStatus>,
}

impl View for Queue {
    type Object = DeserializeGuard<berth_crds::Queue>;

    fn of(queue: Self::Object) -> Option<Self> {
        let berth_crds::Queue { metadata, spec, status } = readable(queue)?;
        let recorded = status.as_ref().and_then(|it| it.closed_at.as_ref()).map(|at| at.0);
        let now = Timestamp::from_second(Timestamp::now().as_second()).ok();
        Some(Self {
            version: Version::of(metadata)?,
            namespaces: spec.namespace_selector.clone().unwrap_or_default().try_into().ok()?,
            closed_at: recorded.or(now).filter(|_| spec.accepting == Some(false)),
            spec,
            status,
        })
    }

    fn inherit(&mut self, previous: &Self) {
        self.closed_at = self.closed_at.map(|at| previous.closed_at.unwrap_or(at));
    }
}

impl Queue {
    pub fn name(&self) -> &str {
        &self.version.name
    }
}
