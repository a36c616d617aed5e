//! The machine to replay on.

mod manifests;

use berth_controller::Layout;
use berth_crds::{Delay, Queue, QueueSpec, queue};
use berth_scheduler::{Node, ResourceId, Resources};
use itertools::Itertools;
use kube::ResourceExt;

use self::manifests::Manifests;

/// In millicores.
pub const CPU: ResourceId = ResourceId(0);
/// In bytes.
pub const MEMORY: ResourceId = ResourceId(1);

pub struct Cluster {
    /// Those that the queue can use.
    pub(crate) nodes: Vec<Node>,
    pub(crate) queue: QueueSpec,
    pub(crate) cores: u64,
    /// A flat pool has only cores.
    pub(crate) has_memory: bool,
    pub(crate) description: String,
}

#[derive(Debug, thiserror::Error)]
pub enum ClusterError {
    #[error("it is not YAML: {0}")]
    Syntax(String),
    #[error("{0} is not a Node, NodeClass or Queue manifest")]
    Kind(String),
    #[error("{object}: {error}")]
    Object { object: String, error: String },
    #[error("it has no Queue named {wanted}: name one with --queue. It has: {found}")]
    NoQueue { wanted: String, found: String },
    #[error("Queue {queue} names NodeClass {class}, which it does not have")]
    NoClass { queue: String, class: String },
    #[error(
        "none of its {0} Nodes has cores that the queue can use: see their allocatable cpu, labels, taints and readiness"
    )]
    NoNodes(usize),
}

impl Cluster {
    pub fn flat(cores: u32) -> Self {
        let cores = u64::from(cores);
        Self {
            nodes: vec![node(cores * 1000, 0)],
            queue: QueueSpec::default(),
            cores,
            has_memory: false,
            description: format!("one pool of {cores} cores"),
        }
    }

    #[must_use]
    pub fn reserving_after(mut self, wait: Option<Delay>) -> Self {
        self.queue.reserve_after = wait.or(self.queue.reserve_after);
        self
    }

    /// All jobs go to one queue: the one named, or else `default`, or else the only one.
    pub fn from_manifests(yaml: &str, queue: Option<&str>) -> Result<Self, ClusterError> {
        let Manifests { nodes, classes, queues } = Manifests::parse(yaml)?;
        let wanted = queue.unwrap_or(queue::DEFAULT);
        let queue = match (queues.iter().find(|it| it.name_any() == wanted), queue, &queues[..]) {
            (Some(queue), ..) | (None, None, [queue]) => queue.clone(),
            (None, None, []) => Queue::new(wanted, QueueSpec::default()),
            _ => {
                let found = queues.iter().map(Queue::name_any).join(", ");
                return Err(ClusterError::NoQueue { wanted: wanted.into(), found });
            }
        };
        let is_missing = |name: &&String| classes.iter().all(|class| class.name_any() != **name);
        if let Some(class) = queue.spec.node_classes.iter().find(is_missing) {
            return Err(ClusterError::NoClass { queue: queue.name_any(), class: class.clone() });
        }

        let listed = nodes.len();
        let layout = Layout::new(nodes, classes, queue.clone());
        let usable = layout.usable_nodes().map(|amount| node(amount("cpu"), amount("memory")));
        let nodes = usable.collect_vec();
        let cores = nodes.iter().map(|it| it.capacity.get(CPU) / 1000).fold(0, u64::saturating_add);
        if cores == 0 {
            return Err(ClusterError::NoNodes(listed));
        }
        let description = format!(
            "{cores} cores on {} of {listed} nodes, in queue {}",
            nodes.len(),
            queue.name_any()
        );
        Ok(Self { nodes, queue: queue.spec, cores, has_memory: true, description })
    }
}

fn node(millicores: u64, bytes: u64) -> Node {
    let capacity = Resources::from_iter([(CPU, millicores), (MEMORY, bytes)]);
    Node { capacity, up: true, holds: Vec::new() }
}
