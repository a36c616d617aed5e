//! Which nodes a step's tasks go to.

use std::collections::HashSet;
use std::env;
use std::num::NonZeroU32;

use anyhow::{Result, ensure};
use berth_crds::{HostList, hostlist, limits};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::Options;
use super::task::STEP_VARIABLE;
use crate::allocation::Allocation;

const MAX_TASKS: u32 = limits::TASKS;

/// Each task is a process and each GPU is listed, whatever `--overcommit` or a variable says.
const MAX_ON_A_NODE: u32 = 4096;

/// Of a node, if no variable says.
const MAX_GPUS: u32 = 64;

pub struct Wish {
    pub tasks: u32,
    pub task_cores: u32,
    /// With 0, its tasks see all of their nodes' GPUs.
    pub task_gpus: u32,
    /// Exactly this many, if the step says.
    nodes: Option<u32>,
    per_node: u32,
    /// By node, the cores that the step could use if no other ran.
    cores: Vec<u32>,
    /// By node.
    gpus: Vec<u32>,
    /// The job's own tasks by node, if the step has as many.
    usual: Option<Vec<u32>>,
}

/// What steps hold of one node.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Held {
    pub cores: u32,
    pub gpus: Vec<u32>,
}

impl Wish {
    pub fn new(
        options: &Options,
        Allocation { gang, task_cores, .. }: &Allocation,
    ) -> Result<Self> {
        let names =
            |list: &Option<HostList>| list.as_ref().map(|it| it.names().collect::<HashSet<_>>());
        let (included, excluded) = (names(&options.nodelist), names(&options.exclude));
        let hosts: HashSet<_> = gang.members().iter().map(|member| &member.host).collect();
        let strangers = included.iter().flatten().filter(|name| !hosts.contains(name));
        let strangers = hostlist::abridge(strangers.map(String::as_str));
        ensure!(strangers.is_empty(), "this job has no node named {strangers}");
        let cores = gang.members().iter().enumerate().map(|(nth, member)| {
            let is_open = nth >= options.relative
                && included.as_ref().is_none_or(|it| it.contains(&member.host))
                && excluded.as_ref().is_none_or(|it| !it.contains(&member.host));
            match is_open {
                false => 0,
                true if options.overcommit => u32::MAX,
                true => member.cores,
            }
        });
        let cores = cores.collect_vec();

        let (all, open) =
            (cores.len() as u32, cores.iter().filter(|&&cores| cores > 0).count() as u32);
        let nodes = options.nodes.map(NonZeroU32::get);
        let inherited = |name| env::var(name).ok()?.parse::<u32>().ok();
        let span = nodes.unwrap_or(open);
        let tasks = match (options.ntasks, options.ntasks_per_node) {
            (Some(tasks), _) => tasks.get(),
            (None, Some(each)) => span.saturating_mul(each.get()),
            _ if span < all => span.saturating_mul(inherited("SLURM_NTASKS_PER_NODE").unwrap_or(1)),
            _ => inherited("SLURM_NTASKS")
                .unwrap_or_else(|| gang.members().iter().map(|it| it.slots.get()).sum()),
        };
        ensure!(tasks <= MAX_TASKS, "a step has {MAX_TASKS} tasks at most");
        ensure!(
            span == 0 || tasks.div_ceil(span) <= MAX_ON_A_NODE,
            "a step has {MAX_ON_A_NODE} tasks on a node at most"
        );
        let exported =
            ["SRUN_CPUS_PER_TASK", "SLURM_CPUS_PER_TASK"].into_iter().find_map(inherited);
        let slots = gang.members().iter().map(|it| it.slots.get()).collect_vec();
        let gpus = |&slots: &u32| {
            inherited("SLURM_GPUS_PER_TASK")
                .map(|each| each.saturating_mul(slots))
                .or(inherited("SLURM_GPUS_ON_NODE"))
        };
        // A step within a step keeps its parent's GPUs.
        let task_gpus = options
            .gpus()
            .filter(|_| tasks == 1)
            .or(options.gpus_per_task)
            .filter(|_| env::var_os(STEP_VARIABLE).is_none());
        let wish = Self {
            tasks,
            task_cores: options
                .cpus_per_task
                .or(exported.and_then(NonZeroU32::new))
                .unwrap_or(*task_cores)
                .get(),
            task_gpus: task_gpus.unwrap_or(0),
            gpus: slots.iter().map(|it| gpus(it).unwrap_or(MAX_GPUS).min(MAX_ON_A_NODE)).collect(),
            usual: Some(slots).filter(|it| {
                it.iter().sum::<u32>() == tasks && nodes.is_none_or(|nodes| nodes == all)
            }),
            nodes: nodes.map(|nodes| nodes.min(tasks)),
            per_node: options.ntasks_per_node.map_or(u32::MAX, NonZeroU32::get),
            cores,
        };
        ensure!(
            tasks > 0 && wish.place(&[]).is_some(),
            "{tasks} tasks of {} cores and {} GPUs do not fit on {span} of this job's {all} nodes, which have {} cores in all",
            wish.task_cores,
            wish.task_gpus,
            gang.members().iter().map(|it| it.cores).sum::<u32>(),
        );
        Ok(wish)
    }

    /// What this many tasks would hold of a node, beside what is `taken`.
    pub fn hold(&self, tasks: u32, taken: Option<&Held>) -> Held {
        let free = (0..).filter(|gpu| taken.is_none_or(|it| !it.gpus.contains(gpu)));
        Held {
            cores: tasks.saturating_mul(self.task_cores),
            gpus: free.take((tasks * self.task_gpus) as usize).collect(),
        }
    }

    /// The tasks on each node, as the job has them or else spread evenly, if they fit.
    pub fn place(&self, taken: &[Held]) -> Option<Vec<u32>> {
        let room = |node: usize| {
            let (cores, gpus) =
                taken.get(node).map_or((0, 0), |it| (it.cores, it.gpus.len() as u32));
            let by_cores = self.cores[node].saturating_sub(cores) / self.task_cores;
            let by_gpus = self.gpus[node].saturating_sub(gpus).checked_div(self.task_gpus);
            by_cores.min(by_gpus.unwrap_or(u32::MAX)).min(self.per_node)
        };
        let fits =
            |usual: &&Vec<u32>| usual.iter().enumerate().all(|(node, &tasks)| tasks <= room(node));
        if let Some(usual) = self.usual.as_ref().filter(fits) {
            return Some(usual.clone());
        }
        let roomiest = (0..self.cores.len())
            .filter(|&it| room(it) > 0)
            .sorted_by_key(|&it| u32::MAX - room(it));
        let chosen = roomiest.take(self.nodes.unwrap_or(self.tasks) as usize).collect_vec();
        let (mut tasks, mut left) = (vec![0; self.cores.len()], self.tasks);
        // The tightest first, so that what it cannot take falls to the others.
        for (others, &node) in chosen.iter().enumerate().rev() {
            tasks[node] = room(node).min(left / (others as u32 + 1));
            left -= tasks[node];
        }
        (left == 0 && self.nodes.is_none_or(|nodes| nodes as usize == chosen.len()))
            .then_some(tasks)
    }
}

#[cfg(test)]
mod tests {
    use berth_fuzz::Fuzz;

    use super::*;

    fn place(tasks: u32, nodes: Option<u32>, taken: &[u32]) -> Option<Vec<u32>> {
        let taken = taken.iter().map(|&cores| Held { cores, gpus: Vec::new() }).collect_vec();
        let (cores, gpus) = (vec![8, 8, 2], vec![0; 3]);
        Wish {
            tasks,
            task_cores: 2,
            task_gpus: 0,
            nodes,
            per_node: u32::MAX,
            cores,
            gpus,
            usual: None,
        }
        .place(&taken)
    }

    #[test]
    fn tasks_spread_evenly_over_the_cores_that_are_free() {
        assert_eq!(place(9, None, &[]), Some(vec![4, 4, 1]));
        assert_eq!(place(4, None, &[]), Some(vec![2, 1, 1]));
        assert_eq!(place(4, Some(1), &[2]), Some(vec![0, 4, 0]));
        assert_eq!(place(1, None, &[8, 8]), Some(vec![0, 0, 1]));
        assert_eq!(place(2, Some(2), &[8, 8]), None);
        assert_eq!(place(10, None, &[]), None);
    }

    #[test]
    fn fuzz_a_step_gets_its_tasks_within_the_job() {
        let gang = "10.0.0.1 4 n1 8\n10.0.0.2 4 n2 8\n10.0.0.3 1 n3 2".parse().unwrap();
        let allocation =
            Allocation::new(gang, [10, 0, 0, 1].into(), NonZeroU32::MIN, &Default::default());
        let samples = &[
            "srun -n4 -N2-3 -c 2 -l -K1 --mpi=none ./solver -K1 -n 5",
            "srun --ntasks-per-node=2 -w n[1-2] -x n3 --gpus-per-task 2 --export=ALL,A=1 -- a -- b",
            "srun -n 1 -r 1 --gres=tmp:1G,gpu:a100:2 --cpu-bind=cores -o out-%3t a",
            "srun -O -n 100 -c 3 a",
        ];
        let tokens = "- -- -n -N -c -O -G -K0 = , : [ ] gpu";
        Fuzz { cases: 1000, samples, tokens }.text(|text| {
            let Ok(options) = Options::of(text.split(' ').map(Into::into)) else { return false };
            assert!(text.ends_with(options.words.join(" ".as_ref()).to_str().unwrap()));
            let Ok(wish) = Wish::new(&options, &allocation) else { return false };
            let placed = wish.place(&[]).unwrap();
            assert_eq!(placed.iter().sum::<u32>(), options.ntasks.map_or(wish.tasks, Into::into));
            for (&tasks, member) in placed.iter().zip(allocation.gang.members()) {
                let held = wish.hold(tasks, None);
                assert!(options.overcommit || held.cores <= member.cores);
                assert!(held.gpus.len() <= MAX_GPUS as usize);
            }
            true
        });
    }
}
