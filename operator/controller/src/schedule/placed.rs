//! Why a job got its nodes.

use berth_crds::hpc_job::{Domains, Placed};
use berth_scheduler::{Level, NodeId, Shape, Share, Step};
use itertools::Itertools;

use super::{Candidate, count, explain::Words};
use crate::model::resource;

/// The most domains of one level that a status names.
const NAMED_DOMAINS: usize = 32;

impl Words<'_> {
    pub fn placed(&self, job: usize, candidate: &Candidate, shares: &[Share]) -> Placed {
        let (shape, fleet) = (self.snapshot.shape_of(job), &self.table.fleet);
        let nodes = || shares.iter().map(|share| share.node);
        let spilled = nodes().filter(|&node| shape.terms.scarcer.contains(node.0));
        let classes = spilled.flat_map(|node| fleet.classes_of(node));
        let levels = self.snapshot.topology.levels();
        let domains = levels.filter_map(|level| self.domains(level, shares)).collect_vec();

        let spans = domains.iter().map(|it| count(it.count as usize, &it.level));
        let spans = spans.chain([count(shares.len(), "node")]).join(", ");
        let mut sentences = vec![
            self.why_these(shape, shares),
            format!("Among them it took the fewest and fullest that had room: {spans}."),
        ];
        let asked = candidate.job.spec.placement().topology.as_ref().map(|it| &it.within);
        let has_relaxed = |name: &&String| fleet.level(name) != shape.terms.within;
        sentences.extend(
            asked
                .filter(has_relaxed)
                .map(|it| format!("It no longer had to keep within one {it}.")),
        );

        let eligibility = self.table.eligibility(candidate);
        let suspects = &self.suspects(candidate) & &eligibility.suitable;
        let (used, avoided): (Vec<_>, Vec<_>) =
            suspects.ones().map(NodeId).partition(|&node| nodes().contains(&node));
        let list = |nodes: &[NodeId]| self.table.host_list(nodes.iter().copied());
        if !avoided.is_empty() {
            sentences.push(format!("It avoided {}, suspected of being slow.", list(&avoided)));
        }
        if !used.is_empty() {
            sentences
                .push(format!("It could not do without {}, suspected of being slow.", list(&used)));
        }
        Placed {
            message: sentences.iter().chain(&eligibility.misses).join(" "),
            domains,
            spilled_onto: classes.map(|class| &class.name).unique().cloned().collect(),
        }
    }

    fn why_these(&self, shape: &Shape, shares: &[Share]) -> String {
        let fleet = &self.table.fleet;
        let classes = shares.iter().filter_map(|share| fleet.own_class(share.node));
        let these = match classes.map(|class| &class.name).unique().join(" and ") {
            names if names.is_empty() => "these nodes".into(),
            names => format!("these nodes of NodeClass {names}"),
        };
        if shares.iter().any(|share| !shape.home().contains(share.node.0)) {
            return format!("Its first choice had no room, so it spilled onto {these}.");
        } else if shape.terms.tiers.is_empty() {
            return "All its suitable nodes are equally scarce.".into();
        }
        let taken = shape.demand.of(shares[0].tasks);
        let [memory, cores] = [resource::memory(), resource::cpu()].map(|id| taken.get(id) as f64);
        let a_core = memory / cores.max(1.0) * 1000.0 / f64::from(1 << 30);
        let its_memory = if a_core < 0.05 {
            String::new()
        } else {
            format!(" at {a_core:.1} GiB of memory a core")
        };
        let mut suitable = fleet.classes.iter().filter(|it| !it.nodes.is_disjoint(&shape.suitable));
        let weight = if suitable.any(|it| it.spec.weight.is_some()) {
            "have the lowest weight and then "
        } else {
            ""
        };
        format!("Of all that could hold it{its_memory}, {these} {weight}are the least scarce.")
    }

    /// `None` if none of the nodes has the level.
    fn domains(&self, level: Level, shares: &[Share]) -> Option<Domains> {
        let (fleet, topology) = (&self.table.fleet, &self.snapshot.topology);
        let firsts =
            shares.iter().map(|it| it.node).unique_by(|&node| topology.domain(node, level));
        let steps = firsts.map(|node| fleet.step(node, level)).collect_vec();
        let names = steps.iter().filter_map(|step| match step {
            Step::In(name) => Some(name.clone()),
            Step::Unknown | Step::Skipped => None,
        });
        steps.iter().any(|&step| *step != Step::Skipped).then(|| Domains {
            level: fleet.levels[level.0].clone(),
            count: steps.len() as u32,
            names: names.take(NAMED_DOMAINS).collect(),
        })
    }
}
