//! The machine to replay on.

mod manifests;
mod model;

use berth_controller::{Layout, policy::HALF_LIFE};
use berth_crds::{
    Delay, HostList, Queue, QueueSpec, Walltime, hpc_job::Placement, limits::excerpt, queue,
};
use berth_scheduler::{Node, NodeSet};
use itertools::Itertools;
use kube::ResourceExt;
use serde_json::json;

pub use self::{manifests::read_placement, model::Model};

pub struct Cluster {
    pub(crate) layout: Layout,
    /// Those that no job's queue can use are down.
    pub(crate) nodes: Vec<Node>,
    /// For each node, how many times longer jobs take there.
    pub(crate) slowdowns: Vec<f64>,
    /// The queue of the records that no model matches.
    pub(crate) queue: String,
    pub(crate) models: Vec<Model>,
    pub(crate) reserve_after: Option<Delay>,
    /// In seconds.
    pub(crate) half_life: u32,
    pub(crate) cores: u64,
    /// A flat pool has only cores.
    pub(crate) has_memory: bool,
    pub(crate) description: String,
}

#[derive(Debug, thiserror::Error)]
pub enum ClusterError {
    #[error("{}", excerpt(.0, 400))]
    Syntax(String),
    #[error(
        "{} is not a Node, Namespace, NodeClass, Queue, Account, License or HpcJob manifest",
        excerpt(.0, 200)
    )]
    Kind(String),
    #[error("{}: {}", excerpt(.object, 200), excerpt(.error, 400))]
    Object { object: String, error: String },
    #[error("it has no Queue named {wanted}: name one with --queue. It has: {found}")]
    NoQueue { wanted: String, found: String },
    #[error(
        "none of its {0} Nodes has cores that the queue can use: see their allocatable cpu, labels, taints and readiness"
    )]
    NoNodes(usize),
    #[error("it has no Nodes")]
    Empty,
    #[error("it has more than {0} objects of kind {1}")]
    TooMany(usize, String),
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
        self.reserve_after = wait;
        self
    }

    #[must_use]
    pub fn with_half_life(self, half_life: Walltime) -> Self {
        Self { half_life: half_life.seconds(), ..self }
    }

    /// Records that no model matches go to the queue named, or else `default`, or else the only one
    /// that no other routes to.
    pub fn from_manifests(yaml: &str, queue: Option<&str>) -> Result<Self, ClusterError> {
        let (mut manifests, models) = manifests::parse(yaml)?;
        if manifests.nodes.is_empty() {
            return Err(ClusterError::Empty);
        }
        let wanted = queue.unwrap_or(queue::DEFAULT);
        if manifests.queues.is_empty() && queue.is_none() {
            manifests.queues.push(Queue::new(wanted, QueueSpec::default()));
        }
        let names = manifests.queues.iter().map(Queue::name_any).collect_vec();
        let is_entrance =
            |name: &&String| manifests.queues.iter().all(|it| !it.spec.route_to.contains(name));
        let only = names.iter().filter(is_entrance).exactly_one().ok().filter(|_| queue.is_none());
        let of_models = models.iter().find(|it| it.matches_all()).map(|it| &it.spec.queue);
        let Some(queue) = names.iter().find(|&name| name == wanted).or(only).or(of_models).cloned()
        else {
            return Err(ClusterError::NoQueue { wanted: wanted.into(), found: names.join(", ") });
        };
        let licenses = manifests.licenses.iter().map(|it| it.name_any()).collect_vec();
        let accounts = manifests.accounts.iter().map(|it| it.name_any()).collect_vec();
        let (listed, layout) = (manifests.nodes.len(), Layout::new(manifests));
        check(&layout, &queue, &models, &licenses, &accounts)?;

        let entrances =
            models.iter().map(|it| &it.spec.queue).chain([&queue]).unique().collect_vec();
        let routes = entrances.iter().filter_map(|it| layout.routing(it)).flat_map(|it| &it.routes);
        let suitable = routes.map(|route| layout.suitable(route, &Placement::default()).0);
        let (mut nodes, suitable) =
            (layout.nodes(), suitable.fold(NodeSet::new(), |all, it| &all | &it));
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
            entrances.iter().join(" and ")
        );
        Ok(Self {
            slowdowns: vec![1.0; nodes.len()],
            layout,
            nodes,
            queue,
            models,
            reserve_after: None,
            half_life: HALF_LIFE.parse().map(Walltime::seconds).expect("this is a valid time"),
            cores,
            has_memory: true,
            description,
        })
    }
}

/// What a status would report in a real cluster is an error here.
fn check(
    layout: &Layout,
    queue: &str,
    models: &[Model],
    licenses: &[String],
    accounts: &[String],
) -> Result<(), ClusterError> {
    let of_queue = |name: &str| match layout.routing(name) {
        Some(routing) => {
            let misses =
                routing.routes.iter().flat_map(|it| layout.suitable(it, &Placement::default()).1);
            routing.problems.iter().cloned().chain(misses).next()
        }
        None => Some(format!("There is no Queue named {name}.")),
    };
    let of_model = |Model { namespace, spec, .. }: &Model| {
        let unknown = spec.licenses.keys().find(|name| !licenses.contains(name));
        (of_queue(&spec.queue).or(unknown.map(|name| format!("There is no License named {name}."))))
            .or_else(|| layout.family().payer(namespace, spec.account.as_deref()).err())
    };
    let mut problems = (models.iter().map(|it| ("HpcJob", &*it.name, of_model(it))))
        .chain([("Queue", queue, of_queue(queue))])
        .chain(accounts.iter().map(|it| ("Account", &**it, layout.family().problem(it).cloned())));
    let first = problems.find_map(|(kind, name, error)| Some((format!("{kind} {name}"), error?)));
    first.map_or(Ok(()), |(object, error)| Err(ClusterError::Object { object, error }))
}
