//! Turns a gang's pod affinity and spread constraints into terms that the planner knows.

use std::{cell::OnceCell, collections::HashMap};

use berth_crds::labels;
use berth_scheduler::{
    self as planner, Calendar, Demand, NodeId, NodeSet, ResourceId, Share, Time,
};
use indexmap::IndexSet;
use itertools::Itertools;

use super::{
    Candidate, Inputs, NodeTable, Reserved, Room,
    candidate::Kind,
    spread::{Hand, Tally, deal},
    time,
};
use crate::{
    gang::name_label,
    model::{
        neighbours::{Home, Neighbours, Term},
        pod::Pod,
        resource,
    },
};

/// What its neighbours leave a gang.
#[derive(Default)]
pub struct Fit {
    pub nodes: NodeSet,
    /// If there are any, all its nodes are in one of these.
    pub pools: Vec<NodeSet>,
    pub is_on_one_node: bool,
    pub has_one_task_a_node: bool,
    /// Each task takes one. Nodes have just as many as they were dealt tasks.
    pub places: Option<ResourceId>,
}

pub type Fits<'a> = HashMap<Kind<'a>, Fit>;

type Resident<'s> = (&'s Pod, Home<'s>, NodeId);

struct Survey<'s> {
    table: &'s NodeTable,
    nodes: &'s [planner::Node],
    calendar: &'s Calendar<'s>,
    reserved: &'s Reserved<'s>,
    inputs: Inputs<'s>,
    /// By their label for a job's name.
    pods: OnceCell<HashMap<&'s str, Vec<Resident<'s>>>>,
}

pub fn fits<'a>(
    kinds: &[Candidate<'a>],
    table: &NodeTable,
    room: &mut Room,
    (reserved, calendar): (&Reserved, &Calendar),
    inputs: Inputs,
) -> Fits<'a> {
    let survey =
        Survey { table, nodes: &room.nodes, calendar, reserved, inputs, pods: OnceCell::new() };
    let choosy = kinds.iter().filter_map(|it| Some((it, it.profile.neighbours.as_ref()?)));
    let found = choosy
        .filter_map(|(it, rules)| Some((it.kind(), survey.fit(it, rules, &room.demand_of(it))?)));
    let found = found.collect_vec().into_iter().enumerate();
    let enforce = |(nth, (kind, (mut fit, dealt))): (usize, (_, (Fit, Vec<Share>)))| {
        for Share { node, tasks } in dealt {
            let places = *fit.places.get_or_insert_with(|| resource::places(nth));
            room.nodes[node.0].capacity.extend([(places, tasks.into())]);
        }
        (kind, fit)
    };
    found.map(enforce).collect()
}

impl<'s> Survey<'s> {
    /// With the shares, if the gang had to be dealt. `None` if it is too large in any case.
    fn fit(
        &self,
        candidate: &Candidate,
        rules: &Neighbours,
        demand: &Demand,
    ) -> Option<(Fit, Vec<Share>)> {
        let (job, spec) = (candidate.job.job, candidate.job.spec);
        let mut suitable = self.table.eligibility(candidate).suitable.clone();
        self.reserved.id_for(spec).iter().for_each(|&id| suitable &= &self.reserved[id].nodes);
        let usable: NodeSet =
            self.offers(&suitable, demand, Time::NEVER).map(|it| it.node.0).collect();
        let room = self.offers(&usable, demand, Time::NEVER).map(|it| u64::from(it.tasks));
        if room.sum::<u64>() < spec.tasks.into() {
            return None;
        }

        let rules = rules.clone().of_job(&name_label(&job.name), job.key.uid());
        let is_own =
            |term: &Term| term.selects(self.home(&job.key.namespace), |key| rules.labels.get(key));
        let mut fit = Fit { nodes: usable.clone(), ..Fit::default() };
        self.keep_together(&rules.affinity, rules.affinity.iter().all(is_own), &mut fit);

        let (everywhere, mut own) = (self.everywhere(), Vec::new());
        for term in &rules.anti_affinity {
            let tally = self.tally(term, &everywhere, |pod, home| selects(term, pod, home));
            retain(&mut fit.nodes, |node| tally.skew(node, 0) == 0);
            let is_by_node = tally.domains.iter().flatten().count() == tally.counts.len();
            if is_own(term) && is_by_node && (spec.is_mpi() || spec.tasks_per_node.is_none()) {
                fit.has_one_task_a_node = !spec.is_mpi();
            } else if is_own(term) {
                own.push(tally);
            }
        }
        for spread in &rules.spreads {
            let (term, among) =
                (&spread.term, if spread.counts_all_nodes { &everywhere } else { &usable });
            let tally = self.tally(term, among, |pod, home| {
                pod.deleted_by.is_none() && selects(term, pod, home)
            });
            let is_absolute = tally.counts.len() < spread.min_domains;
            let tally = Tally { max_skew: spread.max_skew, is_absolute, ..tally };
            let (least, is_own) = (tally.least(), is_own(term));
            retain(&mut fit.nodes, |node| {
                tally.domains[node.0].is_some()
                    && (is_own || tally.skew(node, least) <= tally.max_skew)
            });
            own.extend(is_own.then_some(tally));
        }
        if own.is_empty() {
            return Some((fit, Vec::new()));
        }
        let dealt = self.deal(candidate, demand, &fit, &own).unwrap_or_default();
        Some((Fit { nodes: dealt.iter().map(|it| it.node.0).collect(), ..Fit::default() }, dealt))
    }

    /// As kube-scheduler does, it counts only the pods that meet all terms.
    fn keep_together(&self, terms: &[Term], is_own: bool, fit: &mut Fit) {
        let is_company = |pod: &Pod, home: Home| terms.iter().all(|term| selects(term, pod, home));
        let tallies =
            terms.iter().map(|term| self.tally(term, &self.everywhere(), is_company)).collect_vec();
        let is_first = is_own && tallies.iter().all(|it| it.counts.iter().all(|&count| count == 0));
        retain(&mut fit.nodes, |node| {
            tallies
                .iter()
                .all(|it| it.domains[node.0].is_some() && (is_first || it.skew(node, 0) > 0))
        });
        if is_first && !terms.is_empty() {
            let cell = |&node: &usize| tallies.iter().map(|it| it.domains[node]).collect_vec();
            let cells = fit.nodes.ones().into_group_map_by(cell);
            fit.is_on_one_node = cells.values().all(|nodes| nodes.len() == 1);
            if !fit.is_on_one_node {
                fit.pools = cells.into_values().sorted().map(NodeSet::from_iter).collect();
            }
        }
    }

    /// On the nodes that are free now, or else on those of its promise, or else on any.
    fn deal(
        &self,
        candidate: &Candidate,
        demand: &Demand,
        fit: &Fit,
        tallies: &[Tally],
    ) -> Option<Vec<Share>> {
        let (spec, now) = (candidate.job.spec, time(self.inputs.now));
        let together = fit.is_on_one_node || candidate.profile.on_one_node;
        let fixed = spec.tasks_per_node.or(together.then_some(spec.tasks));
        let hand = Hand {
            tasks: fixed.unwrap_or(if spec.is_mpi() { u32::MAX } else { 1 }),
            is_elastic: fixed.is_none() && spec.is_mpi(),
            is_one_pod: spec.is_mpi(),
            is_only: fixed.is_some() || spec.is_mpi() || fit.has_one_task_a_node,
        };
        let (own, stay) = (self.reserved.id_for(spec), candidate.runtime().from(now));
        let mut free = self.offers(&fit.nodes, demand, now).collect_vec();
        free.retain(|it| self.calendar.obstacle(it.node, own, &stay).is_none());
        let mut promised =
            candidate.standing.booking(self.table).map_or_else(Vec::new, |it| it.shares);
        promised.retain(|it| fit.nodes.contains(it.node.0));
        let in_the_end = self.offers(&fit.nodes, demand, Time::NEVER).collect_vec();

        let classes =
            self.table.fleet.wishes(spec.placement(), spec.is_mpi(), candidate.route, &fit.nodes);
        let mut pools = both(&fit.pools, &classes.pools);
        if pools.is_empty() {
            pools.push(fit.nodes.clone());
        }
        // Other free nodes may be promised to others, and then it would lose its own.
        let first = if promised.is_empty() { free } else { promised };
        let is_welcome = |it: &&Share| {
            !candidate.job.status.avoided_nodes.iter().any(|name| name == self.table.name(it.node))
        };
        let rounds = [first.iter().filter(is_welcome).copied().collect(), first, in_the_end];
        rounds.iter().cartesian_product(&pools).find_map(|(offers, pool)| {
            let offers = offers.iter().copied().filter(|it| pool.contains(it.node.0)).collect_vec();
            deal(spec.tasks, hand, &offers, tallies.to_vec())
        })
    }

    /// The tasks that each node has room for, beside the work that lasts until a time.
    fn offers(&self, nodes: &NodeSet, demand: &Demand, at: Time) -> impl Iterator<Item = Share> {
        let offer = move |id: usize| {
            let node = &self.nodes[id];
            let holds = || node.holds.iter().filter(|hold| at <= hold.until);
            let free = |it| {
                holds()
                    .map(|hold| hold.resources.get(it))
                    .fold(node.capacity.get(it), u64::saturating_sub)
            };
            Share { node: NodeId(id), tasks: if node.up { demand.tasks_in(free) } else { 0 } }
        };
        nodes.ones().map(offer).filter(|offer| offer.tasks > 0)
    }

    /// With one pod a domain at most. The nodes `among` make the domains.
    fn tally(
        &self,
        term: &Term,
        among: &NodeSet,
        is_counted: impl Fn(&Pod, Home) -> bool,
    ) -> Tally {
        let value = |node| self.table.node(NodeId(node)).label(&term.topology_key);
        let names: IndexSet<_> = among.ones().filter_map(value).collect();
        let domains =
            (0..self.nodes.len()).map(|node| names.get_index_of(value(node)?)).collect_vec();
        let mut counts = vec![0; names.len()];
        for &(pod, home, node) in self.pods(term).into_iter().flatten() {
            if let Some(domain) = domains[node.0].filter(|_| is_counted(pod, home)) {
                counts[domain] += 1;
            }
        }
        Tally { domains, counts, max_skew: 1, is_absolute: true }
    }

    /// Those that a term might select.
    fn pods(&self, term: &Term) -> Vec<&Vec<Resident<'s>>> {
        let located = |pod: &'s Pod| {
            Some((pod, self.home(&pod.key.namespace), self.table.id(pod.holding()?.0)?))
        };
        let all = self.pods.get_or_init(|| {
            let pods = self.inputs.index.pods.values().filter_map(|pod| located(pod));
            pods.into_group_map_by(|it| it.0.labels.get(labels::JOB).unwrap_or_default())
        });
        match term.jobs() {
            Some(jobs) => jobs.iter().unique().filter_map(|job| all.get(job.as_str())).collect(),
            None => all.values().collect(),
        }
    }

    fn home<'n>(&self, namespace: &'n str) -> Home<'n>
    where
        's: 'n,
    {
        (namespace, self.inputs.index.namespaces.named(namespace).map(|it| &it.labels))
    }

    fn everywhere(&self) -> NodeSet {
        (0..self.nodes.len()).collect()
    }
}

/// The pools that keep a gang within one of each list. An empty list confines nothing.
pub fn both(a: &[NodeSet], b: &[NodeSet]) -> Vec<NodeSet> {
    if a.is_empty() || b.is_empty() {
        return [a, b].concat();
    }
    a.iter().cartesian_product(b).map(|(a, b)| a & b).collect()
}

fn selects(term: &Term, pod: &Pod, home: Home) -> bool {
    term.selects(home, |key| pod.labels.get(key))
}

fn retain(nodes: &mut NodeSet, is_kept: impl Fn(NodeId) -> bool) {
    *nodes = nodes.ones().filter(|&node| is_kept(NodeId(node))).collect();
}
