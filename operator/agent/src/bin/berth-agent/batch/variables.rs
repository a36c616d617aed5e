//! The variables that describe an allocation. `berth submit` sets those that a script's own
//! directives decide.

use std::net::IpAddr;
use std::{env, fs, io};

use berth_agent::contract::NUMBER_VARIABLE;
use berth_crds::hostlist;
use itertools::Itertools;

use crate::gang::{Gang, Member};
use crate::options::Pod;

/// One with no value is left unset.
type Variables = Vec<(&'static str, Option<String>)>;

pub struct Facts<'a> {
    pod: &'a Pod,
    members: &'a [Member],
    own: usize,
    /// The job's number or, if it has none, its name.
    id: Option<String>,
    name: Option<String>,
    index: Option<String>,
    restarts: u32,
    directory: String,
}

impl<'a> Facts<'a> {
    pub fn new(pod: &'a Pod, gang: &'a Gang, own_address: IpAddr) -> io::Result<Self> {
        let (members, name) = (gang.members(), variable("BERTH_JOB"));
        let attempt = variable("BERTH_ATTEMPT").and_then(|it| it.parse().ok());
        Ok(Self {
            pod,
            members,
            own: members.iter().position(|it| it.address == own_address).unwrap_or(0),
            id: variable(NUMBER_VARIABLE).or_else(|| name.clone()),
            name,
            index: variable("BERTH_ARRAY_INDEX"),
            restarts: attempt.unwrap_or(1u32).saturating_sub(1),
            directory: env::current_dir()?.display().to_string(),
        })
    }

    pub fn of_slurm(&self) -> Variables {
        let own = &self.members[self.own];
        // Each index is a job with a number of its own, and scripts name their scratch folders by it.
        let id = match (&self.id, &self.index) {
            (Some(id), Some(index)) => Some(match (id.parse::<u64>(), index.parse()) {
                (Ok(id), Ok(index)) => id.saturating_add(index).to_string(),
                _ => format!("{id}_{index}"),
            }),
            _ => self.id.clone(),
        };
        let nodes = Some(host_list(self.members.iter()));
        // Where the slots fill whole nodes, srun still starts one task on each.
        let tasks = variable("BERTH_TASKS").or(text(self.slots()));
        vec![
            ("SLURM_JOB_ID", id.clone()),
            ("SLURM_JOBID", id),
            ("SLURM_JOB_NAME", self.name.clone()),
            ("SLURM_JOB_PARTITION", text(&self.pod.queue)),
            ("SLURM_CLUSTER_NAME", text("berth")),
            ("SLURM_SUBMIT_DIR", text(&self.directory)),
            ("SLURM_JOB_NODELIST", nodes.clone()),
            ("SLURM_NODELIST", nodes),
            ("SLURM_JOB_NUM_NODES", text(self.members.len())),
            ("SLURM_NNODES", text(self.members.len())),
            ("SLURM_NTASKS", tasks.clone()),
            ("SLURM_NPROCS", tasks),
            (
                "SLURM_TASKS_PER_NODE",
                Some(run_lengths(self.members.iter().map(|it| it.slots.get()))),
            ),
            ("SLURM_JOB_CPUS_PER_NODE", Some(run_lengths(self.members.iter().map(|it| it.cores)))),
            ("SLURM_CPUS_ON_NODE", text(own.cores)),
            ("SLURMD_NODENAME", text(&own.host)),
            ("SLURM_NODEID", text(self.own)),
            ("SLURM_PROCID", text(0)),
            ("SLURM_LOCALID", text(0)),
            ("SLURM_ARRAY_JOB_ID", self.index.as_ref().and(self.id.clone())),
            ("SLURM_ARRAY_TASK_ID", self.index.clone()),
            ("SLURM_RESTART_COUNT", text(self.restarts).filter(|_| self.restarts > 0)),
            ("SLURM_JOB_END_TIME", variable("BERTH_DEADLINE")),
        ]
    }

    pub fn of_pbs(&self) -> io::Result<Variables> {
        let id = |index: &str| self.id.as_ref().map(|id| format!("{id}{index}.berth"));
        let lines =
            |member: &Member| format!("{}\n", member.host).repeat(member.slots.get() as usize);
        Ok(vec![
            ("PBS_JOBID", id(&self.index.as_ref().map_or(String::new(), |it| format!("[{it}]")))),
            ("PBS_JOBNAME", self.name.clone()),
            ("PBS_QUEUE", text(&self.pod.queue)),
            ("PBS_O_QUEUE", text(&self.pod.queue)),
            ("PBS_ENVIRONMENT", text("PBS_BATCH")),
            ("PBS_O_WORKDIR", text(&self.directory)),
            ("PBS_NODEFILE", Some(self.write("nodefile", lines)?)),
            ("PBS_NP", text(self.slots())),
            ("PBS_NUM_NODES", text(self.members.len())),
            ("PBS_NUM_PPN", text(self.members[0].slots)),
            ("PBS_NODENUM", text(self.own)),
            ("NCPUS", variable("OMP_NUM_THREADS").or(text(self.pod.task_cores))),
            ("PBS_ARRAY_ID", self.index.as_ref().and(id("[]"))),
            ("PBS_ARRAY_INDEX", self.index.clone()),
            ("PBS_ARRAYID", self.index.clone()),
        ])
    }

    pub fn of_grid_engine(&self) -> io::Result<Variables> {
        let queue = &self.pod.queue;
        let line = |Member { host, slots, .. }: &Member| {
            format!("{host} {slots} {queue}@{host} UNDEFINED\n")
        };
        Ok(vec![
            ("JOB_ID", self.id.clone()),
            ("JOB_NAME", self.name.clone()),
            ("QUEUE", text(queue)),
            ("ENVIRONMENT", text("BATCH")),
            ("SGE_O_WORKDIR", text(&self.directory)),
            ("SGE_CWD_PATH", text(&self.directory)),
            ("PE_HOSTFILE", Some(self.write("pe_hostfile", line)?)),
            ("NSLOTS", text(self.slots())),
            ("NHOSTS", text(self.members.len())),
            ("NQUEUES", text(self.members.len())),
            ("SGE_TASK_ID", self.index.clone().or(text("undefined"))),
            ("RESTARTED", text(self.restarts.min(1))),
        ])
    }

    fn slots(&self) -> u32 {
        self.members.iter().map(|member| member.slots.get()).sum()
    }

    /// Returns the file's path.
    fn write(&self, name: &str, lines: impl Fn(&Member) -> String) -> io::Result<String> {
        let path = self.pod.home.join(name);
        fs::write(&path, String::from_iter(self.members.iter().map(lines)))?;
        Ok(path.display().to_string())
    }
}

/// It expands in rank order, since scripts take its first name for their own node.
pub fn host_list<'a>(members: impl Iterator<Item = &'a Member>) -> String {
    let names = members.map(|member| member.host.as_str()).collect_vec();
    let sorted_runs =
        names.chunk_by(|a, b| hostlist::natural_order(a) < hostlist::natural_order(b));
    sorted_runs.map(|run| hostlist::compress(run.iter().copied())).join(",")
}

/// As in `2(x3),1`.
pub fn run_lengths(counts: impl Iterator<Item = u32>) -> String {
    let run =
        |(nodes, count)| if nodes == 1 { format!("{count}") } else { format!("{count}(x{nodes})") };
    counts.dedup_with_count().map(run).join(",")
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok()
}

fn text(value: impl ToString) -> Option<String> {
    Some(value.to_string())
}
