//! The machine to replay on.

mod manifests;

use berth_controller::Layout;
use berth_crds::{Delay, HostList, Queue, QueueSpec, hpc_job::Placement, queue};
use berth_scheduler::{Node, NodeSet};
use itertools::Itertools;
use kube::ResourceExt;
use serde_json::json;

use self::manifests::Manifests;
pub use self::manifests::read_placement;

pub struct Cluster {
    pub(crate) layout: Layout,
    /// Those that the queue cannot use are down.
    pub(crate) nodes: Vec<Node>,
    /// For each node, how many times longer jobs take there.
    pub(crate) slowdowns: Vec<f64>,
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
    #[error("it has no Node named {0}")]
    NoNode(String),
}

impl Cluster {
    pub fn flat(cores: u32) -> Self {
        let node = json!({"kind": "Node", "metadata": {"name": "pool"}, "status": {"allocatable": {"cpu": cores}}});
        let pool = Self::from_manifests(&node.to_string(), None).expect("this is a valid Node");
        Self { has_memory: false, description: format!("one pool of {cores} cores"), ..pool }
    }

    /// Makes every job with a task on one of some nodes take that many times as long.
    pub fn slow_down(&mut self, nodes: &HostList, factor: f64) -> Result<(), ClusterError> {
        let (nodes, unknown) = self.layout.named(nodes);
        nodes.ones().for_each(|node| self.slowdowns[node] = factor);
        unknown.into_iter().next().map_or(Ok(()), |name| Err(ClusterError::NoNode(name)))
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
        let (mut nodes, (suitable, _)) = (layout.nodes(), layout.suitable(&Placement::default()));
        nodes.iter_mut().enumerate().for_each(|(id, node)| node.up &= suitable.contains(id));
        let usable: NodeSet = nodes.iter().positions(|node| node.up).collect();
        let cpu = layout.hardware().scarcity.cores();
        let cores =
            usable.ones().map(|it| nodes[it].capacity.get(cpu) / 1000).fold(0, u64::saturating_add);
        if cores == 0 {
            return Err(ClusterError::NoNodes(listed));
        }
        let description = format!(
            "{cores} cores on {} of {listed} nodes, in queue {}",
            usable.count_ones(..),
            queue.name_any()
        );
        let slowdowns = vec![1.0; nodes.len()];
        Ok(Self {
            layout,
            nodes,
            slowdowns,
            queue: queue.spec,
            cores,
            has_memory: true,
            description,
        })
    }
}
