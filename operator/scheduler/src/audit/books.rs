//! The auditor's sums: a plain list of who uses what, where and when.

use std::{collections::BTreeMap, ops::Range};

use super::{Violation, shape_at};
use crate::{
    Demand, Extension, Hold, NodeId, QuotaId, ReservationId, ResourceId, Resources, Shape, Share,
    Snapshot, Terms, Time, Victim,
};

type Totals = BTreeMap<ResourceId, i128>;

#[derive(Clone, Copy, PartialEq)]
pub enum Owner {
    /// Work that ran before the plan, which is not to blame for it.
    Hold,
    Start(usize),
    Promise(usize),
    Extension,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Node(NodeId, Option<ReservationId>),
    Quota(QuotaId),
}

struct Entry {
    owner: Owner,
    place: Place,
    amounts: Totals,
    during: Range<Time>,
}

pub struct Books<'a> {
    snapshot: &'a Snapshot,
    entries: Vec<Entry>,
}

impl<'a> Books<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let entry = |place, hold: &Hold| Entry {
            owner: Owner::Hold,
            place,
            amounts: widen(&hold.resources),
            during: snapshot.now..hold.until.max(Time(snapshot.now.0 + 1)),
        };
        let mut entries = Vec::new();
        for (id, node) in snapshot.nodes.iter().enumerate() {
            entries.extend(node.holds.iter().map(|it| entry(Place::Node(NodeId(id), None), it)));
        }
        for (id, quota) in snapshot.quotas.iter().enumerate() {
            entries.extend(quota.holds.iter().map(|it| entry(Place::Quota(QuotaId(id)), it)));
        }
        Self { snapshot, entries }
    }

    /// A job with no walltime ends eventually, once it has started.
    pub fn enter_start(&mut self, job: usize, shares: &[Share]) {
        let first = self.entries.len();
        self.enter(Owner::Start(job), shares, self.snapshot.now);
        for entry in &mut self.entries[first..] {
            entry.during.end = entry.during.end.min(Time::EVENTUALLY);
        }
    }

    pub fn enter(&mut self, owner: Owner, shares: &[Share], start: Time) {
        let (Owner::Start(job) | Owner::Promise(job)) = owner else { return };
        let (shape, during) = (self.shape(job), self.window(job, start));
        for &Share { node, tasks } in shares {
            let on_node = (Place::Node(node, shape.reservation), totals(&shape.demand, tasks));
            let in_quotas =
                shape.quotas.iter().map(|&id| (Place::Quota(id), totals(&shape.charge, tasks)));
            let spills = shape.terms.spills.iter().filter(|spill| spill.nodes.contains(node.0));
            let spills = spills.map(|it| (Place::Quota(it.quota), totals(&it.charge, tasks)));
            let entry = |(place, amounts)| Entry { owner, place, amounts, during: during.clone() };
            self.entries.extend(in_quotas.chain(spills).chain([on_node]).map(entry));
        }
        self.entries.extend(shape.quotas.iter().map(|&quota| Entry {
            owner,
            place: Place::Quota(quota),
            amounts: widen(&shape.once),
            during: during.clone(),
        }));
    }

    pub fn enter_extension(
        &mut self,
        Extension { held, charged, reservation, during }: &Extension,
    ) {
        let on_nodes = held.iter().map(|(node, it)| (Place::Node(*node, *reservation), it));
        let in_quotas = charged.iter().map(|(quota, it)| (Place::Quota(*quota), it));
        self.entries.extend(on_nodes.chain(in_quotas).map(|(place, amounts)| Entry {
            owner: Owner::Extension,
            place,
            amounts: widen(amounts),
            during: during.clone(),
        }));
    }

    pub fn enter_departure(&mut self, Victim { held, charged, freed, .. }: &Victim) {
        let on_nodes = held.iter().map(|(node, it)| (Place::Node(*node, None), it));
        let in_quotas = charged.iter().map(|(quota, it)| (Place::Quota(*quota), it));
        self.entries.extend(on_nodes.chain(in_quotas).map(|(place, amounts)| Entry {
            owner: Owner::Hold,
            place,
            amounts: widen(amounts).into_iter().map(|(id, amount)| (id, -amount)).collect(),
            during: freed.clone(),
        }));
    }

    /// Whether all that the plan adds has room, and keeps to the reservations.
    pub fn check(&self) -> Result<(), Violation> {
        for Entry { owner, place, amounts, during } in &self.entries {
            match (*owner, *place) {
                // A standing promise outlasts a tightened quota, until its time comes.
                (Owner::Hold, _) | (Owner::Promise(_), Place::Quota(_)) => {}
                _ => {
                    let nothing_more = amounts.keys().map(|&id| (id, 0)).collect();
                    self.check_place(*place, &nothing_more, during, None)?;
                }
            }
        }
        Ok(())
    }

    /// Whether there is room for a job at an instant, its own promise aside.
    pub fn check_room(&self, job: usize, shares: &[Share], at: Time) -> Result<(), Violation> {
        shares.iter().try_for_each(|it| self.check_share(job, *it, &(at..Time(at.0 + 1))))
    }

    /// Whether a job could start at a time on some nodes, its own promise and quotas aside.
    pub fn fits(&self, job: usize, start: Time) -> bool {
        let (shape, window) = (shape_at(self.snapshot, job, start), self.window(job, start));
        let most = shape.tasks_per_node.unwrap_or(shape.tasks.min(shape.max_per_node));
        let room = |node| {
            let fits = |&tasks: &u32| self.check_share(job, Share { node, tasks }, &window).is_ok();
            (1..=most).take_while(fits).count() as u32
        };
        let nodes = shape.suitable.ones().filter(|&node| self.snapshot.nodes[node].up);
        let mut cells = BTreeMap::<_, Vec<u32>>::new();
        for node in nodes.map(NodeId) {
            let Terms { pools, within, .. } = &shape.terms;
            let domain = within.map(|level| self.snapshot.topology.domain(node, level));
            let is_in = |&pool: &usize| pools.get(pool).is_none_or(|it| it.contains(node.0));
            for pool in (0..pools.len().max(1)).filter(is_in) {
                cells.entry((domain, pool)).or_default().push(room(node));
            }
        }
        cells.into_values().any(|mut rooms| {
            rooms.sort_by(|a, b| b.cmp(a));
            rooms.truncate(shape.terms.max_nodes.unwrap_or(u32::MAX) as usize);
            let with_room = |tasks| rooms.iter().filter(|&&room| room >= tasks).count() as u32;
            match shape.tasks_per_node {
                None => rooms.iter().sum::<u32>() >= shape.tasks,
                Some(each) => {
                    let (full, rest) = (shape.tasks / each, shape.tasks % each);
                    with_room(each) >= full && (rest == 0 || with_room(rest) > full)
                }
            }
        })
    }

    /// Every time to come at which something ends, or a window opens.
    pub fn ends(&self) -> impl Iterator<Item = Time> {
        let windows = self.snapshot.reservations.iter().flat_map(|it| &it.windows);
        let turns = windows.flat_map(|window| [window.start, window.end]);
        let ends = self.entries.iter().map(|entry| entry.during.end).chain(turns);
        ends.filter(|&end| self.snapshot.now < end && end < Time::NEVER)
    }

    fn check_share(&self, job: usize, share: Share, during: &Range<Time>) -> Result<(), Violation> {
        let shape = self.shape(job);
        let place = Place::Node(share.node, shape.reservation);
        self.check_place(
            place,
            &totals(&shape.demand, share.tasks),
            during,
            Some(Owner::Promise(job)),
        )
    }

    fn check_place(
        &self,
        place: Place,
        more: &Totals,
        during: &Range<Time>,
        aside: Option<Owner>,
    ) -> Result<(), Violation> {
        let is_here = |entry: &&Entry| match (entry.place, place) {
            (Place::Node(a, _), Place::Node(b, _)) => a == b,
            (a, b) => a == b,
        };
        let here = || self.entries.iter().filter(is_here).filter(|it| Some(it.owner) != aside);
        // Use rises only where an entry begins.
        let rises = here().map(|entry| entry.during.start).filter(|it| during.contains(it));
        for at in rises.chain([during.start]) {
            for (&resource, amount) in more {
                let present = here().filter(|entry| entry.during.contains(&at));
                let used =
                    amount + present.filter_map(|it| it.amounts.get(&resource)).sum::<i128>();
                self.check_amount(place, resource, used, at)?;
            }
        }
        match place {
            Place::Node(node, own) => self.check_reservations(node, own, during),
            Place::Quota(_) => Ok(()),
        }
    }

    fn check_amount(
        &self,
        place: Place,
        resource: ResourceId,
        used: i128,
        at: Time,
    ) -> Result<(), Violation> {
        match place {
            Place::Node(id, _)
                if used > self.snapshot.nodes[id.0].capacity.get(resource).into() =>
            {
                Err(Violation::Overfull(id, resource, at))
            }
            Place::Quota(id)
                if (self.snapshot.quotas[id.0].limits.iter())
                    .any(|&(of, limit)| of == resource && used > limit.into()) =>
            {
                Err(Violation::OverQuota(id, resource))
            }
            _ => Ok(()),
        }
    }

    fn check_reservations(
        &self,
        node: NodeId,
        own: Option<ReservationId>,
        during: &Range<Time>,
    ) -> Result<(), Violation> {
        for (id, reservation) in self.snapshot.reservations.iter().enumerate() {
            let (has_node, mut windows) =
                (reservation.nodes.contains(node.0), reservation.windows.iter());
            let is_kept = if own == Some(ReservationId(id)) {
                has_node && windows.any(|it| it.start <= during.start && during.end <= it.end)
            } else {
                own.is_some_and(|own| own.0 < id)
                    || !has_node
                    || (during.end <= reservation.known_until
                        && windows.all(|it| it.end <= during.start || during.end <= it.start))
            };
            if !is_kept {
                return Err(Violation::Trespass(node, ReservationId(id)));
            }
        }
        Ok(())
    }

    fn shape(&self, job: usize) -> &'a Shape {
        &self.snapshot.shapes[self.snapshot.jobs[job].shape.0]
    }

    fn window(&self, job: usize, start: Time) -> Range<Time> {
        let seconds = self.snapshot.jobs[job].runtime.seconds();
        start..seconds.map_or(Time::NEVER, |seconds| Time(start.0.saturating_add(seconds.into())))
    }
}

fn widen(resources: &Resources) -> Totals {
    resources.iter().map(|(id, amount)| (id, amount.into())).collect()
}

fn totals(demand: &Demand, tasks: u32) -> Totals {
    let named = demand.per_task.iter().chain(demand.per_node.iter()).chain(demand.floor.iter());
    named
        .map(|(id, _)| {
            let running = i128::from(demand.per_task.get(id)) * i128::from(tasks)
                + i128::from(demand.per_node.get(id));
            (id, running.max(demand.floor.get(id).into()))
        })
        .collect()
}
