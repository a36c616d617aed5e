//! What records ask for, by each route that takes them.

use std::{collections::HashMap, sync::Arc};

use berth_controller::{
    Layout,
    policy::{self, Route, Stake},
};
use berth_crds::Walltime;
use berth_scheduler::{NodeSet, Quota, Shape, Wishes};
use itertools::Itertools;

use super::Skip;
use crate::{Cluster, cluster::Model};

pub struct Size {
    pub route: Arc<Route>,
    pub shape: Shape,
    pub wishes: Wishes,
    /// The least that it is charged for.
    pub rate: f64,
    pub is_capped: bool,
}

/// A model, cores, and kilobytes a core.
type Ask = (usize, u32, u32);

/// The sizes of the routes that take a job.
type Admitted = Result<Arc<[usize]>, Skip>;

pub struct Sizer<'a> {
    cluster: &'a Cluster,
    models: &'a [Model],
    accounts: &'a [String],
    /// For each model, its routes with the nodes that suit it there.
    routes: Vec<Vec<(&'a Arc<Route>, NodeSet)>>,
    sizes: Vec<Size>,
    /// For each route. `None` if it could never run there.
    by_ask: HashMap<Ask, Vec<Option<usize>>>,
    admitted: HashMap<(Ask, u32, bool), Admitted>,
    misses: Vec<String>,
}

impl<'a> Sizer<'a> {
    pub fn new(cluster: &'a Cluster, models: &'a [Model], accounts: &'a [String]) -> Self {
        // In a replay, a node that is down never returns.
        let up: NodeSet = cluster.nodes.iter().positions(|node| node.up).collect();
        let mut misses = Vec::new();
        let routes = models.iter().map(|Model { spec, .. }| {
            let routes = cluster.layout.routing(&spec.queue).into_iter().flat_map(|it| &it.routes);
            let with_nodes = routes.map(|route| {
                let (suitable, missing) = cluster.layout.suitable(route, spec.placement());
                misses.extend(missing);
                (route, &suitable & &up)
            });
            with_nodes.collect()
        });
        let (routes, (sizes, by_ask, admitted)) = (routes.collect(), Default::default());
        Self { cluster, models, accounts, routes, sizes, by_ask, admitted, misses }
    }

    pub fn sizes(&mut self, ask: Ask, walltime: u32, has_user: bool) -> Admitted {
        let key = (ask, walltime, has_user);
        if let Some(known) = self.admitted.get(&key) {
            return known.clone();
        }
        if !self.by_ask.contains_key(&ask) {
            let sizes = (0..self.routes[ask.0].len()).map(|route| self.add(ask, route)).collect();
            self.by_ask.insert(ask, sizes);
        }
        let verdicts = self.by_ask[&ask].iter().map(|&size| {
            let size = size.ok_or(Skip::TooLarge)?;
            self.objection(ask.0, &self.sizes[size], walltime, has_user).map_or(Ok(size), Err)
        });
        let (sizes, causes): (Vec<_>, Vec<_>) = verdicts.partition_result();
        let cause = causes.into_iter().min().unwrap_or(Skip::Refused);
        let sizes = if sizes.is_empty() { Err(cause) } else { Ok(sizes.into()) };
        self.admitted.insert(key, sizes.clone());
        sizes
    }

    /// The sizes, and a sentence for each name in a placement that leads nowhere.
    pub fn finish(self) -> (Vec<Size>, Vec<String>) {
        (self.sizes, self.misses.into_iter().unique().collect())
    }

    /// One task a core, spread over nodes as an MPI job's are. One that no class could hold spans
    /// several, as its owner would have it do.
    fn add(&mut self, (model, cores, kilobytes): Ask, route: usize) -> Option<usize> {
        let (Cluster { layout, nodes, .. }, (route, suitable)) =
            (self.cluster, &self.routes[model][route]);
        let placement = self.models[model].spec.placement();
        let asked = Some(u64::from(kilobytes) << 10).filter(|&bytes| bytes > 0);
        let has_seats = self.models.iter().any(|it| it.spec.placement().exclusive);
        let demand = Layout::demand(
            asked.or(route.default_memory(1000)).unwrap_or(0),
            has_seats.then_some(placement.exclusive),
        );
        let shape = Shape::new(cores, demand, suitable.clone());
        let wishes = layout.wishes(route, placement, suitable);
        let could_run = |wishes: &Wishes| layout.hardware().could_run(&shape, wishes, nodes);
        let wishes =
            [wishes.clone(), Wishes { pools: Vec::new(), ..wishes }].into_iter().find(could_run)?;
        let (rate, is_capped) =
            (layout.lowest_rate(route, &shape), !self.quotas(model, route).is_empty());
        self.sizes.push(Size { route: Arc::clone(route), shape, wishes, rate, is_capped });
        Some(self.sizes.len() - 1)
    }

    fn objection(&self, model: usize, size: &Size, walltime: u32, has_user: bool) -> Option<Skip> {
        let (Model { namespace, spec, .. }, Size { route, shape, rate, .. }) =
            (&self.models[model], size);
        let time = Walltime::from_seconds(walltime);
        if self
            .cluster
            .layout
            .refusal(route, namespace, has_user, shape, time, spec.priority)
            .is_some()
        {
            return Some(Skip::Refused);
        }
        let mut charge = shape.demand.of(shape.tasks);
        charge += &policy::once(&spec.licenses, policy::cost(*rate, Some(walltime)));
        let mut limits = self.quotas(model, route).into_iter().flat_map(|quota| quota.limits);
        limits.any(|(id, limit)| limit < charge.get(id)).then_some(Skip::OverCap)
    }

    fn quotas(&self, model: usize, route: &Route) -> Vec<Quota> {
        let (account, licenses) = (&self.accounts[model], &self.models[model].spec.licenses);
        let stake = Stake { user: "", account, queues: route.names().collect(), licenses };
        self.cluster.layout.caps(&stake).into_iter().map(|(_, quota, _)| quota).collect()
    }
}
