//! A Reservation's status: its nodes, its next window and what stands in its way.
//!
//! Every user can read it, so it counts jobs and names none.

use std::sync::Arc;

use berth_crds::{
    ReservationStatus, hostlist,
    reservation::{Conflict, ConflictReason, ReservationPhase},
};
use berth_scheduler::NodeSet;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::{Inputs, NodeTable, Reserved, Room, count, reservations::Allotment, time, timestamp};
use crate::model::reservation::Reservation;

pub fn outdated_statuses(
    reserved: &Reserved,
    table: &NodeTable,
    room: &Room,
    inputs: Inputs,
) -> Vec<(Arc<Reservation>, ReservationStatus)> {
    let status = |reservation: &Arc<Reservation>| {
        let mut status = ReservationStatus {
            phase: ReservationPhase::Ended,
            start: None,
            end: None,
            nodes: String::new(),
            conflicts: Vec::new(),
            observed_generation: reservation.generation,
        };
        if let Err(error) = &reservation.spec {
            status.phase = ReservationPhase::Invalid;
            let message = format!("It reserves nothing until it is edited: {error}.");
            status.conflicts.push(Conflict { reason: ConflictReason::Invalid, message });
        } else if let Some(allotment) = reserved.iter().find(|it| it.name() == reservation.name) {
            let window = &allotment.windows[0];
            let is_open = window.start <= time(inputs.now);
            status.phase =
                if is_open { ReservationPhase::Active } else { ReservationPhase::Scheduled };
            [status.start, status.end] =
                [window.start, window.end].map(|at| timestamp(at).map(Time));
            status.nodes = hostlist::compress(table.names_of(&allotment.nodes));
            status.conflicts = Survey { allotment, table, room, inputs }.conflicts(reserved);
        }
        (reservation.status.as_ref() != Some(&status)).then(|| (reservation.clone(), status))
    };
    inputs.index.reservations.values().filter_map(status).collect()
}

struct Survey<'a> {
    allotment: &'a Allotment<'a>,
    table: &'a NodeTable,
    room: &'a Room<'a>,
    inputs: Inputs<'a>,
}

impl Survey<'_> {
    fn conflicts(&self, reserved: &Reserved) -> Vec<Conflict> {
        let singles = [
            (ConflictReason::NodesMissing, self.missing_nodes()),
            (ConflictReason::NodesUnavailable, self.down_nodes()),
            (ConflictReason::RunningJobs, self.running_jobs()),
        ];
        let own_place = reserved.iter().position(|it| it.name() == self.allotment.name());
        let overlaps = reserved.iter().enumerate().map(|(place, other)| {
            (ConflictReason::Overlap, self.overlap(other, Some(place) < own_place))
        });
        let found = singles.into_iter().chain(overlaps);
        found.filter_map(|(reason, message)| Some(Conflict { reason, message: message? })).collect()
    }

    fn missing_nodes(&self) -> Option<String> {
        let (spec, found) = (self.allotment.spec, self.allotment.nodes.count_ones(..));
        let unknown = spec.named_nodes().map(|list| self.table.named(list).1).unwrap_or_default();
        let wanted = spec.count.unwrap_or(1) as usize;
        match &spec.node_class {
            Some(class) if self.inputs.index.classes.named(class).is_none() => {
                Some(format!("There is no NodeClass named {class}."))
            }
            _ if !unknown.is_empty() => Some(format!(
                "No node is named {}.",
                hostlist::abridge(unknown.iter().map(String::as_str))
            )),
            _ => (found < wanted)
                .then(|| format!("It needs {}, and finds {found}.", count(wanted, "node"))),
        }
    }

    fn down_nodes(&self) -> Option<String> {
        let down = self.allotment.nodes.ones().filter(|&node| !self.room.nodes[node].up);
        let list = self.list(&down.collect()).filter(|_| !self.allotment.spec.maintenance)?;
        Some(format!("Cordoned, not ready or under pressure: {list}."))
    }

    fn running_jobs(&self) -> Option<String> {
        let Self { allotment, room, inputs, .. } = self;
        let (mut nodes, mut ends) = (NodeSet::new(), Vec::new());
        let now = time(inputs.now);
        for tenant in
            room.tenants().filter(|it| allotment.is_hindered_by(it.job.spec, &(now..it.tab.until)))
        {
            let held = tenant.held.keys().map(|node| node.0);
            let mut within = held.filter(|&node| allotment.nodes.contains(node)).peekable();
            ends.extend(within.peek().map(|_| tenant.tab.until));
            nodes.extend(within);
        }
        let until = timestamp(*ends.iter().max()?)
            .map_or("with no walltime".into(), |end| format!("until {end}"));
        Some(format!(
            "{} on {} may run into it, {until}.",
            count(ends.len(), "job"),
            self.list(&nodes)?
        ))
    }

    fn overlap(&self, other: &Allotment, other_prevails: bool) -> Option<String> {
        let shared = self.list(&(&self.allotment.nodes & &other.nodes));
        let shared = shared.filter(|_| self.allotment.coincides_with(other))?;
        let outcome = if other_prevails { "prevails" } else { "gives way" };
        Some(format!("Reservation {} also has {shared} at times, and {outcome}.", other.name()))
    }

    fn list(&self, nodes: &NodeSet) -> Option<String> {
        (!nodes.is_clear()).then(|| hostlist::abridge(self.table.names_of(nodes)))
    }
}
