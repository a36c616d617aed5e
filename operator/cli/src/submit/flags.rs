//! What a job asks for on the command line.

use std::path::PathBuf;

use anyhow::{Result, anyhow};
use berth_crds::{
    Delay, HostList, Launch, Walltime,
    hpc_job::{Array, Signal, Topology},
    quantity,
};
use berth_scripts::{File, Per, Request, Setting, Size, Units, object_name};
use clap::{Args, value_parser};
use itertools::Itertools;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

const SIZE: &str = "Size";
const PLACE: &str = "Placement";
const ORDER: &str = "Scheduling";
const RUN: &str = "Running";

#[derive(Args)]
pub struct Flags {
    /// The tasks, which all start together [default: 1]
    #[arg(long, alias = "ntasks", value_name = "N", value_parser = count(), help_heading = SIZE)]
    tasks: Option<u32>,

    /// The nodes [default: as few as can hold the tasks]
    #[arg(long, short = 'N', value_name = "N", value_parser = count(), help_heading = SIZE)]
    nodes: Option<u32>,

    /// The tasks on each node
    #[arg(long, alias = "ntasks-per-node", value_name = "N", value_parser = count(), help_heading = SIZE)]
    tasks_per_node: Option<u32>,

    /// The cores of each task, such as 4 or 0.5 [default: 1]
    #[arg(long, short, value_name = "CORES", value_parser = millicores, help_heading = SIZE)]
    cpus_per_task: Option<u64>,

    /// The memory of each task, such as 500M or 4G, in powers of 1,024
    #[arg(long, value_name = "SIZE", value_parser = memory, group = "memories", help_heading = SIZE)]
    memory: Option<u64>,

    /// The memory on each node
    #[arg(long, alias = "mem", value_name = "SIZE", value_parser = memory, group = "memories", help_heading = SIZE)]
    memory_per_node: Option<u64>,

    /// The memory for each core
    #[arg(long, alias = "mem-per-cpu", value_name = "SIZE", value_parser = memory, group = "memories", help_heading = SIZE)]
    memory_per_cpu: Option<u64>,

    /// The GPUs of the whole job
    #[arg(long, short = 'G', value_name = "N", group = "devices", help_heading = SIZE)]
    gpus: Option<u32>,

    /// The GPUs on each node
    #[arg(long, value_name = "N", group = "devices", help_heading = SIZE)]
    gpus_per_node: Option<u32>,

    /// The GPUs of each task
    #[arg(long, value_name = "N", group = "devices", help_heading = SIZE)]
    gpus_per_task: Option<u32>,

    /// Any other resource of each task, such as ephemeral-storage=10Gi
    #[arg(long, value_name = "NAME=AMOUNT", value_parser = resource, help_heading = SIZE)]
    resource: Vec<(String, u64)>,

    /// A License to hold
    #[arg(long, short = 'L', value_name = "NAME[:COUNT]", value_delimiter = ',', value_parser = license, help_heading = SIZE)]
    license: Vec<(String, u32)>,

    /// The longest that it may run, such as 2h30m or 02:30:00 [default: the queue's]
    #[arg(long, short = 't', alias = "time", value_name = "TIME", help_heading = SIZE)]
    walltime: Option<Walltime>,

    /// Run it for each of these indices, such as 1-100, or 1-100%10 for ten at a time
    #[arg(long, short, value_name = "INDICES", value_parser = berth_scripts::array, help_heading = SIZE)]
    array: Option<Array>,

    /// [default: default]
    #[arg(long, short, short_alias = 'p', alias = "partition", value_name = "NAME", value_parser = object_name, help_heading = ORDER)]
    pub queue: Option<String>,

    /// The Account to charge, if the namespace is in several
    #[arg(long, value_name = "NAME", value_parser = object_name, help_heading = ORDER)]
    account: Option<String>,

    /// Higher goes first, up to the queue's maxPriority
    #[arg(long, value_name = "N", allow_negative_numbers = true, help_heading = ORDER)]
    priority: Option<i32>,

    /// Start only once these jobs have succeeded
    #[arg(long, value_name = "JOB", value_delimiter = ',', help_heading = ORDER)]
    after: Vec<String>,

    /// Other dependencies, as in Slurm: afterany:JOB, afternotok:JOB, aftercorr:JOB, after:JOB or singleton
    #[arg(long, short, value_name = "LIST", help_heading = ORDER)]
    dependency: Vec<String>,

    /// Wait for `berth release`
    #[arg(long, help_heading = ORDER)]
    hold: bool,

    /// Share no node with another job
    #[arg(long, help_heading = PLACE)]
    exclusive: bool,

    /// Use only these NodeClasses
    #[arg(long, value_name = "NAME", value_delimiter = ',', help_heading = PLACE)]
    class: Vec<String>,

    /// Use only nodes with all these features
    #[arg(long, short = 'C', alias = "constraint", value_name = "NAME", value_delimiter = ',', help_heading = PLACE)]
    feature: Vec<String>,

    /// Use only these nodes, such as n[1-16]
    #[arg(long, value_name = "HOSTS", value_parser = berth_scripts::hosts, help_heading = PLACE)]
    include: Option<HostList>,

    /// Use none of these nodes
    #[arg(long, short = 'x', value_name = "HOSTS", value_parser = berth_scripts::hosts, help_heading = PLACE)]
    exclude: Option<HostList>,

    /// The most nodes to spread over
    #[arg(long, value_name = "N", value_parser = count(), help_heading = PLACE)]
    max_nodes: Option<u32>,

    /// Wait for the fewest nodes that could hold it
    #[arg(long, help_heading = PLACE)]
    compact: bool,

    /// Keep within one domain of this level of the topology, such as rack
    #[arg(long, value_name = "LEVEL", help_heading = PLACE)]
    within: Option<String>,

    /// Run in this Reservation
    #[arg(long, value_name = "NAME", value_parser = object_name, help_heading = PLACE)]
    reservation: Option<String>,

    /// The container image [default: the queue's]
    #[arg(long, help_heading = RUN)]
    image: Option<String>,

    /// What to call it, before its number [default: the script's or the command's name]
    #[arg(long, short = 'J', alias = "job-name", value_name = "TEXT", help_heading = RUN)]
    title: Option<String>,

    /// Its whole name, with no number
    #[arg(long, help_heading = RUN)]
    pub name: Option<String>,

    /// A variable for it. With no value, it gets yours
    #[arg(long, short, value_name = "NAME[=VALUE]", help_heading = RUN)]
    env: Vec<String>,

    /// Where it starts [default: here, if a volume has this folder]
    #[arg(long, short = 'D', value_name = "FOLDER", help_heading = RUN)]
    pub chdir: Option<String>,

    /// A file on a volume for its output, with %j for its name and %a for the index
    #[arg(long, value_name = "FILE", help_heading = RUN)]
    pub output_file: Option<String>,

    /// Such a file for its standard error
    #[arg(long, value_name = "FILE", help_heading = RUN)]
    pub error_file: Option<String>,

    /// Whether a command runs in each task, once as mpirun does, or in each as torchrun does
    #[arg(long, value_name = "each|mpi|pytorch", value_parser = launch, conflicts_with = "script", help_heading = RUN)]
    launch: Option<Launch>,

    /// How often to run it again if it fails
    #[arg(long, value_name = "N", help_heading = RUN)]
    retries: Option<u32>,

    /// A warning ahead of the walltime, such as USR1@120
    #[arg(long, value_name = "NAME[@SECONDS]", value_parser = berth_scripts::signal, help_heading = RUN)]
    signal: Option<Signal>,

    /// A file with a pod template, as in an HpcJob's spec.template
    #[arg(long, value_name = "FILE", help_heading = RUN)]
    pub template: Option<PathBuf>,

    /// How long it stays once it has finished, or "never" to keep it
    #[arg(long, value_name = "TIME", default_value = super::TTL, value_parser = expiry, help_heading = RUN)]
    expire: Expiry,
}

#[derive(Clone, Copy)]
struct Expiry(Option<Delay>);

impl Flags {
    pub fn replaced(&self) -> impl Iterator<Item = Setting> {
        let settings = [
            (Setting::Queue, self.queue.is_some()),
            (Setting::Account, self.account.is_some()),
            (Setting::Walltime, self.walltime.is_some()),
            (Setting::Features, !self.feature.is_empty()),
            (
                Setting::Memory,
                self.memory.or(self.memory_per_node).or(self.memory_per_cpu).is_some(),
            ),
            (Setting::Hosts, self.include.is_some()),
            (Setting::Dependencies, !self.after.is_empty() || !self.dependency.is_empty()),
        ];
        settings.into_iter().filter_map(|(setting, is_given)| is_given.then_some(setting))
    }

    pub fn lay_over(&self, request: &mut Request) -> Result<()> {
        self.lay_size_over(request)?;
        self.lay_placement_over(request);
        if !self.feature.is_empty() {
            request
                .constrain(&self.feature.join(","))
                .map_err(|text| anyhow!("--feature: {text}"))?;
        }

        let spec = &mut request.spec;
        set(&mut spec.image, &self.image);
        set(&mut spec.walltime, &self.walltime);
        set(&mut spec.array, &self.array);
        set(&mut spec.account, &self.account);
        set(&mut spec.signal, &self.signal);
        set(&mut spec.launch, &self.launch);
        spec.queue = self.queue.clone().unwrap_or(spec.queue.clone());
        spec.priority = self.priority.unwrap_or(spec.priority);
        spec.retries = self.retries.unwrap_or(spec.retries);
        spec.suspend |= self.hold;
        spec.ttl_after_finished = self.expire.0;
        let successes = self.after.iter().map(|job| format!("afterok:{job}"));
        let dependencies = successes.chain(self.dependency.iter().cloned()).join(",");
        if !dependencies.is_empty() {
            request.depend_on(&dependencies).map_err(|text| anyhow!("--dependency: {text}"))?;
        }

        let file = |pattern: &Option<String>| pattern.as_ref().map(|it| File::new(it, None, None));
        set(&mut request.output, &file(&self.output_file));
        set(&mut request.error, &file(&self.error_file));
        set(&mut request.directory, &self.chdir);
        set(&mut request.title, &self.title.clone().or(self.name.clone()));
        request
            .export(self.env.iter().cloned())
            .map_err(|text| anyhow!("--env: {text}. For a file, see --error-file"))
    }

    fn lay_size_over(&self, request: &mut Request) -> Result<()> {
        let nodes = self.nodes.map(|nodes| nodes..=nodes);
        request.resize(Size { nodes, tasks: self.tasks, tasks_per_node: self.tasks_per_node });
        let gpu = request.gpu.clone();
        let amounts = [
            ("cpu", self.cpus_per_task, Per::Task),
            ("memory", self.memory, Per::Task),
            ("memory", self.memory_per_node, Per::Node),
            ("memory", self.memory_per_cpu, Per::Cpu),
            (&gpu, self.gpus.map(u64::from), Per::Job),
            (&gpu, self.gpus_per_node.map(u64::from), Per::Node),
            (&gpu, self.gpus_per_task.map(u64::from), Per::Task),
        ];
        let others =
            self.resource.iter().map(|(name, amount)| (name.as_str(), Some(*amount), Per::Task));
        for (name, amount, per) in amounts.into_iter().chain(others) {
            amount.into_iter().for_each(|amount| request.need(name, amount, per));
        }
        if !self.license.is_empty() {
            request.drop_licenses();
        }
        let mut licenses = self.license.iter();
        licenses
            .try_for_each(|(name, count)| request.hold_license(name, *count, false))
            .map_err(|text| anyhow!("--license: {text}"))
    }

    fn lay_placement_over(&self, request: &mut Request) {
        let placement = request.placement();
        placement.exclusive |= self.exclusive;
        placement.compact |= self.compact;
        if !self.class.is_empty() {
            placement.node_classes.clone_from(&self.class);
        }
        set(&mut placement.include, &self.include);
        set(&mut placement.exclude, &self.exclude);
        set(&mut placement.max_nodes, &self.max_nodes);
        set(&mut placement.reservation, &self.reservation);
        set(
            &mut placement.topology,
            &self.within.clone().map(|within| Topology { within, relax_after: None }),
        );
    }
}

fn set<T: Clone>(field: &mut Option<T>, flag: &Option<T>) {
    *field = flag.clone().or(field.take());
}

fn count() -> clap::builder::RangedI64ValueParser<u32> {
    value_parser!(u32).range(1..=i64::from(berth_crds::limits::TASKS))
}

fn memory(text: &str) -> Result<u64, String> {
    berth_scripts::memory(text, Units::Slurm)
}

fn millicores(text: &str) -> Result<u64, &'static str> {
    quantity::amount("cpu", &Quantity(text.into()))
        .filter(|&it| it > 0)
        .ok_or("give cores, such as 4 or 0.5")
}

fn resource(text: &str) -> Result<(String, u64), &'static str> {
    if text.starts_with("cpu=") || text.starts_with("memory=") {
        return Err("use --cpus-per-task or --memory");
    }
    let (name, amount) = text
        .split_once('=')
        .filter(|(name, _)| quantity::is_resource(name))
        .ok_or("name a resource of a pod, as in example.com/fpga=1")?;
    quantity::check_name_length(name)?;
    Ok((
        name.into(),
        quantity::amount(name, &Quantity(amount.into()))
            .ok_or("give an amount, such as 2 or 10Gi")?,
    ))
}

fn license(text: &str) -> Result<(String, u32), std::num::ParseIntError> {
    let (name, count) = text.split_once([':', '=']).unwrap_or((text, "1"));
    Ok((name.into(), count.parse()?))
}

fn launch(text: &str) -> Result<Launch, &'static str> {
    match &*text.to_ascii_lowercase() {
        "each" => Ok(Launch::Each),
        "mpi" => Ok(Launch::Mpi),
        "pytorch" => Ok(Launch::PyTorch),
        _ => Err("choose each, mpi or pytorch"),
    }
}

fn expiry(text: &str) -> Result<Expiry> {
    Ok(Expiry(if text == "never" { None } else { Some(text.parse()?) }))
}

#[cfg(test)]
mod tests {
    use std::{cell::RefCell, collections::BTreeMap, path::Path};

    use berth_crds::HpcJobSpec;
    use berth_fuzz::Fuzz;
    use berth_scripts::{Script, Site, Submitter};
    use clap::{Arg, Command, FromArgMatches};

    use super::*;

    #[test]
    fn fuzz_flags_over_a_script() {
        let samples = &[
            "--tasks 8 -N 2 -c 1.5 --memory-per-cpu 2G -G 4 -t 1-12:00:00 -a 1-9:2%3 -L a:2,b",
            "--tasks-per-node 4 -N 3 --gpus-per-task 2 --mem 500M --resource example.com/fpga=1",
            "-N 1 --tasks 6 -c 2 --resource nvidia.com/gpu=2 --signal USR1@120 --expire 2d -e A=1",
            "--include n[1-4] -C a,b --max-nodes 2 --after 1 -d afterany:2 --output-file o/%j-%3a",
        ];
        let command = Command::new("submit").no_binary_name(true).arg(Arg::new("script"));
        let command = RefCell::new(Flags::augment_args(command));
        let scripts = ["#SBATCH -n 4 -G 2", "#PBS -l nodes=1:ppn=4"];
        let scripts = scripts.map(|it| Script::read(it.as_bytes(), None).unwrap());
        let submitter = Submitter {
            directory: Path::new("/work"),
            variables: &BTreeMap::new(),
            is_folder: |_| false,
            number: 1,
        };
        Fuzz { cases: 1500, samples, tokens: "-- -N -c -G = , : % E Ei m --exclusive" }.text(
            |text| {
                let Ok(matches) = command.borrow_mut().try_get_matches_from_mut(text.split(' '))
                else {
                    return false;
                };
                let flags = Flags::from_arg_matches(&matches).unwrap();
                let specs = scripts.iter().filter_map(|script| {
                    let mut request = script.request(&Site::default()).unwrap();
                    flags.lay_over(&mut request).ok()?;
                    request.spec(&submitter).ok()
                });
                let checked = specs.inspect(|spec| {
                    assert!(flags.tasks.is_none_or(|tasks| tasks == spec.tasks));
                    let read_back: HpcJobSpec =
                        serde_json::from_value(serde_json::json!(spec)).unwrap();
                    assert_eq!(&read_back, spec);
                });
                checked.count() > 0
            },
        );
    }
}
