//! Which nodes each Reservation has, and when.

use std::{
    cmp::Reverse,
    ops::{Index, Range},
    sync::Arc,
};

use berth_crds::{HostList, HpcJobSpec, ReservationSpec};
use berth_scheduler::{self as planner, NodeId, NodeSet, ReservationId, Time};
use itertools::Itertools;

use super::{Candidate, Inputs, NodeTable, Room, time};
use crate::model::reservation::Reservation;

/// How many windows of a recurring Reservation are planned around. No job on its nodes is started
/// or promised for beyond them: for a daily one, that is nearly three years.
const WINDOWS: usize = 1000;

/// The Reservations that have windows to come, in order of precedence.
pub struct Reserved<'a>(Vec<Allotment<'a>>);

pub struct Allotment<'a> {
    pub reservation: &'a Arc<Reservation>,
    pub spec: &'a ReservationSpec,
    pub nodes: NodeSet,
    /// In order, apart, and at least one.
    pub windows: Vec<Range<Time>>,
    known_until: Time,
}

impl<'a> Reserved<'a> {
    pub fn new(
        table: &NodeTable,
        room: &Room,
        candidates: &[Candidate],
        inputs: Inputs<'a>,
    ) -> Self {
        let valid =
            inputs.index.reservations.values().filter_map(|it| Some((it, it.spec.as_ref().ok()?)));
        let mut all: Vec<_> = valid
            .sorted_by_key(|(reservation, spec)| (!spec.maintenance, reservation.created))
            .filter_map(|(reservation, spec)| Allotment::new(reservation, spec, table, inputs))
            .collect();
        // Each is chosen around what all others have by now.
        for at in 0..all.len() {
            if let Some(count) = all[at].spec.count {
                all[at].nodes =
                    all[at].choose(count as usize, &all, table, room, candidates, inputs);
            }
        }
        Self(all)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Allotment<'a>> {
        self.0.iter()
    }

    /// The Reservation that a job names, if it still has a window.
    pub fn id_for(&self, job: &HpcJobSpec) -> Option<ReservationId> {
        let name = job.placement().reservation.as_ref()?;
        self.iter().position(|it| it.name() == name).map(ReservationId)
    }

    pub fn for_planner(&self) -> Vec<planner::Reservation> {
        let convert = |it: &Allotment| planner::Reservation {
            nodes: it.nodes.clone(),
            windows: it.windows.clone(),
            known_until: it.known_until,
        };
        self.iter().map(convert).collect()
    }
}

impl<'a> Index<ReservationId> for Reserved<'a> {
    type Output = Allotment<'a>;

    fn index(&self, id: ReservationId) -> &Self::Output {
        &self.0[id.0]
    }
}

impl<'a> Allotment<'a> {
    /// One with a count begins with the nodes that its status records.
    fn new(
        reservation: &'a Arc<Reservation>,
        spec: &'a ReservationSpec,
        table: &NodeTable,
        inputs: Inputs,
    ) -> Option<Self> {
        let mut coming = reservation.windows(inputs.now).map(|it| time(it.start)..time(it.end));
        let joined = coming
            .by_ref()
            .take(WINDOWS)
            .coalesce(|a, b| if b.start <= a.end { Ok(a.start..b.end) } else { Err((a, b)) });
        let windows = Some(joined.collect_vec()).filter(|windows| !windows.is_empty())?;
        let known_until = coming.next().map_or(Time::NEVER, |window| window.start);

        let recorded = || reservation.status.as_ref()?.nodes.parse::<HostList>().ok();
        let nodes = match (spec.named_nodes(), spec.count) {
            (Some(list), _) => table.named(list).0,
            (_, None) => pool(spec, table),
            (_, Some(_)) => recorded().map(|list| table.named(&list).0).unwrap_or_default(),
        };
        Some(Self { reservation, spec, nodes, windows, known_until })
    }

    pub fn name(&self) -> &'a str {
        &self.reservation.name
    }

    pub fn meets(&self, during: &Range<Time>) -> bool {
        let next = self.windows.get(self.windows.partition_point(|it| it.end <= during.start));
        next.is_some_and(|window| window.start < during.end)
    }

    /// Whether the two are different, and at some time both in force.
    pub fn coincides_with(&self, other: &Self) -> bool {
        self.name() != other.name() && other.windows.iter().any(|window| self.meets(window))
    }

    /// Whether a job that is not this Reservation's own is in its way, if it stays that long.
    pub fn is_hindered_by(&self, job: &HpcJobSpec, during: &Range<Time>) -> bool {
        !self.is_named_by(job) && self.meets(during)
    }

    fn is_named_by(&self, job: &HpcJobSpec) -> bool {
        job.placement().reservation.as_deref() == Some(self.name())
    }

    /// Keeps the nodes that it has while they serve, and adds those that disturb least.
    fn choose(
        &self,
        count: usize,
        all: &[Self],
        table: &NodeTable,
        room: &Room,
        candidates: &[Candidate],
        inputs: Inputs,
    ) -> NodeSet {
        let others = all.iter().filter(|other| self.coincides_with(other));
        let taken: NodeSet = others.flat_map(|other| other.nodes.ones()).collect();
        let now = time(inputs.now);
        let running =
            room.tenants().filter(|it| self.is_hindered_by(it.job.spec, &(now..it.tab.until)));
        let busy: NodeSet = running.flat_map(|it| it.held.keys()).map(|node| node.0).collect();
        let own = room.tenants().filter(|it| self.is_named_by(it.job.spec));
        let in_use: NodeSet = own.flat_map(|it| it.held.keys()).map(|node| node.0).collect();
        let promises =
            candidates.iter().filter_map(|it| Some((it.job.spec, it.standing.promise()?)));
        let in_the_way = promises.filter(|(spec, promise)| {
            let end = promise.kept_until.as_ref().map_or(Time::NEVER, |until| time(until.0));
            self.is_hindered_by(spec, &(time(promise.start_by.0)..end))
        });
        let promised: NodeSet = in_the_way
            .flat_map(|(_, promise)| &promise.allocation)
            .filter_map(|share| Some(table.id(&share.node)?.0))
            .collect();

        let drawbacks = |&node: &usize| {
            let is_kept = self.nodes.contains(node);
            // Maintenance is what takes a node down, and no reason to move to another.
            let is_down = !(room.nodes[node].up || (is_kept && self.spec.maintenance));
            let is_tainted =
                self.spec.node_class.is_none() && !table.node(NodeId(node)).taints.is_empty();
            let conflicts = [&taken, &busy, &promised].map(|set| set.contains(node));
            // From the last node down, as jobs fill from the first.
            (is_down, !is_kept, !in_use.contains(node), is_tainted, conflicts, Reverse(node))
        };
        pool(self.spec, table).ones().k_smallest_by_key(count, drawbacks).collect()
    }
}

/// The nodes of a Reservation's class, or else all.
fn pool(spec: &ReservationSpec, table: &NodeTable) -> NodeSet {
    let is_in = |&node: &usize| table.fleet.is_in_any(NodeId(node), spec.node_class.as_slice());
    (0..table.names().count()).filter(is_in).collect()
}
