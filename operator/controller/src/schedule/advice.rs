//! What Berth tells kube-scheduler about the nodes that it considers for an ordinary pod.

use std::{collections::HashMap, time::Duration};

use berth_scheduler::{NodeId, NodeSet, Outlook, Resources, Span};
use k8s_openapi::jiff::Timestamp;

use super::{NodeTable, time};
use crate::{
    index::Index,
    model::{Key, resource},
};

/// kube-scheduler binds a pod within this long of choosing its node, unless volumes hold it up.
const BINDING: Duration = Duration::from_secs(3);

/// The most pods that are taken to be on their way.
const MAX_PASSED: usize = 1024;

/// By the extender protocol.
const TOP_SCORE: usize = 10;

pub struct Visitor {
    pub key: Key,
    pub requests: Resources,
    pub runtime: Span,
    /// It must run where it is meant to, whatever Berth has planned there.
    pub is_exempt: bool,
}

#[derive(Default)]
pub struct Advisor {
    /// That of the latest pass.
    pub(super) outlook: Option<Outlook>,
    /// The pods that were let onto a promised node, and that the outlook may not show. Berth
    /// does not learn in time which node each took.
    passed: HashMap<Key, (Resources, Timestamp)>,
}

impl Advisor {
    pub(super) fn renew(&mut self, outlook: Option<Outlook>, index: &Index) {
        self.outlook = outlook;
        self.passed.retain(|pod, _| index.pods.get(pod).is_none_or(|it| !it.is_bound));
    }

    /// For each node, why the pod should keep off it. `None` before the first pass.
    pub(super) fn objections(
        &mut self,
        visitor: &Visitor,
        nodes: &[String],
        table: &NodeTable,
        index: &Index,
    ) -> Option<Vec<Option<&'static str>>> {
        let (outlook, now) = (self.outlook.as_ref()?, Timestamp::now());
        self.passed.retain(|pod, (_, until)| now < *until && *pod != visitor.key);
        let on_their_way: Resources = self.passed.values().flat_map(|(it, _)| it.iter()).collect();
        let (end, seat) = (visitor.runtime.from(time(now)).end, resource::seats(false));
        let nominated = index.pods.get(&visitor.key).and_then(|pod| pod.node.as_ref());
        let mut may_take_promised = false;
        let objections = nodes.iter().map(|name| {
            let node = table.id(name).filter(|_| !visitor.is_exempt && Some(name) != nominated)?;
            let others = on_their_way.iter().filter(|_| outlook.is_promised(node));
            // kube-scheduler has checked the rest, such as host ports.
            let listed = |&(id, _): &_| {
                table.node(node).allocatable.get(id) > 0 && visitor.requests.get(id) > 0
            };
            let more = visitor.requests.iter().chain(others).filter(listed).chain([seat]).collect();
            let shortage = outlook.shortage(node, end, &more);
            may_take_promised |= shortage.is_none() && outlook.is_promised(node);
            Some(match shortage? {
                (at, _) if outlook.snapshot().now < at => "node is promised to a batch job",
                (_, short) if short == seat.0 => "node is held by an exclusive batch job",
                _ => "node is taken by a batch job that is starting",
            })
        });
        let objections = objections.collect();
        if may_take_promised && self.passed.len() < MAX_PASSED {
            self.passed.insert(visitor.key.clone(), (visitor.requests.clone(), now + BINDING));
        }
        Some(objections)
    }
}

/// From the top for the nodes that a job would take first, down to 0.
pub fn scores(visitor: &Visitor, nodes: &[String], table: &NodeTable) -> Vec<usize> {
    let ids: Vec<_> = nodes.iter().map(|name| table.id(name)).collect();
    let known: NodeSet = ids.iter().flatten().map(|node| node.0).collect();
    let tiers = table.fleet.hardware.scarcity.ranking(&visitor.requests, &known);
    let score = |node: NodeId| {
        let below = tiers.iter().rev().position(|tier| tier.contains(node.0))?;
        (below * TOP_SCORE).checked_div(tiers.len() - 1)
    };
    ids.into_iter().map(|node| node.and_then(score).unwrap_or(0)).collect()
}
