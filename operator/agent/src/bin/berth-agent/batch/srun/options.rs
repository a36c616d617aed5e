//! The options of Slurm's `srun` that have a meaning within an allocation.

use std::ffi::OsString;
use std::num::{NonZeroU32, ParseIntError};
use std::path::PathBuf;

use berth_crds::HostList;
use berth_scripts::gres;
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches, Parser};

/// Runs tasks on this job's nodes
#[derive(Parser)]
#[command(name = super::NAME, infer_long_args = true, args_override_self = true)]
pub struct Options {
    /// How many tasks [default: the job's]
    #[arg(long, short = 'n')]
    pub ntasks: Option<NonZeroU32>,

    /// On how many nodes. Of a range, the least
    #[arg(long, short = 'N', value_parser = least)]
    pub nodes: Option<NonZeroU32>,

    /// The most tasks on a node
    #[arg(long, alias = "tasks-per-node")]
    pub ntasks_per_node: Option<NonZeroU32>,

    /// The cores of each task
    #[arg(long, short)]
    pub cpus_per_task: Option<NonZeroU32>,

    /// Use only these nodes
    #[arg(long, short = 'w')]
    pub nodelist: Option<HostList>,

    /// Use none of these
    #[arg(long, short = 'x')]
    pub exclude: Option<HostList>,

    /// Skip this many of the job's nodes
    #[arg(long, short, default_value_t = 0)]
    pub relative: usize,

    /// Share cores with other steps, instead of waiting for them
    #[arg(long, alias = "oversubscribe", short = 's')]
    pub overlap: bool,

    /// Allow more tasks than cores
    #[arg(long, short = 'O')]
    pub overcommit: bool,

    /// Put the task's number before each line
    #[arg(long, short)]
    pub label: bool,

    /// Add the output to this file. %j, %x, %A, %a, %t, %n, %N and %u are replaced
    #[arg(long, short)]
    pub output: Option<String>,

    /// Add the standard error to this one
    #[arg(long, short)]
    pub error: Option<String>,

    /// Run in this directory
    #[arg(long, short = 'D')]
    pub chdir: Option<PathBuf>,

    /// Variables to set, as in ALL,NAME=VALUE. The script's own always go along
    #[arg(long, value_delimiter = ',')]
    export: Vec<String>,

    /// With none, start the tasks without mpirun
    #[arg(long)]
    pub mpi: Option<String>,

    /// Stop all tasks when one fails. Under mpirun, that always happens
    #[arg(long, short = 'K', num_args = 0..=1, require_equals = true, default_missing_value = "1")]
    pub kill_on_bad_exit: Option<u8>,

    /// Give each task this many of its node's GPUs
    #[arg(long, env = "SLURM_GPUS_PER_TASK")]
    pub gpus_per_task: Option<u32>,

    /// The GPUs of a step of one task, as in 2 or a100:2. A larger step sees all
    #[arg(long, short = 'G', alias = "gpus-per-node", value_parser = gpu_count)]
    gpus: Option<u32>,

    /// The same, as in gpu:2
    #[arg(long, value_parser = gpus_among)]
    gres: Option<u32>,

    #[command(flatten)]
    unused: Unused,

    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    pub words: Vec<OsString>,
}

/// What every step does anyway, or what changes only Slurm's own messages.
const MOOT: [(&str, Option<char>); 5] = [
    ("exclusive", None),
    ("exact", None),
    ("unbuffered", Some('u')),
    ("quiet", Some('Q')),
    ("verbose", Some('v')),
];

/// These take a value, and would bind tasks, divide what those of a pod share, or repeat the job's.
const UNUSED: [(&str, Option<char>); 20] = [
    ("cpu-bind", None),
    ("cpu_bind", None),
    ("mem-bind", None),
    ("gpu-bind", None),
    ("hint", None),
    ("distribution", Some('m')),
    ("threads-per-core", None),
    ("ntasks-per-core", None),
    ("ntasks-per-socket", None),
    ("mem", None),
    ("mem-per-cpu", None),
    ("mem-per-gpu", None),
    ("time", Some('t')),
    ("partition", Some('p')),
    ("account", Some('A')),
    ("qos", Some('q')),
    ("jobid", None),
    ("open-mode", None),
    ("job-name", Some('J')),
    ("wait", Some('W')),
];

/// Those of [`UNUSED`] that were given.
struct Unused(Vec<&'static str>);

impl Options {
    /// To getopt, `-K1` gives an optional value. To clap, it would be two options.
    pub fn of(words: impl Iterator<Item = OsString>) -> Result<Self, clap::Error> {
        let words: Vec<_> = words.collect();
        let mended = words.iter().map(|word| match word.to_str() {
            Some(flag @ ("-K0" | "-K1")) => flag.replace('K', "K=").into(),
            _ => word.clone(),
        });
        let mut options = Self::try_parse_from(mended)?;
        options.words = words[words.len() - options.words.len()..].into();
        Ok(options)
    }

    pub fn gpus(&self) -> Option<u32> {
        self.gpus.or(self.gres)
    }

    pub fn warn_of_the_unused(&self) {
        let withholds = self.export.iter().any(|it| it.eq_ignore_ascii_case("none"));
        for name in self.unused.0.iter().chain(withholds.then_some(&"export=NONE")) {
            eprintln!("srun: warning: --{name} has no effect in Berth");
        }
    }

    pub fn exported(&self) -> impl Iterator<Item = (&str, &str)> {
        self.export.iter().filter_map(|variable| variable.split_once('='))
    }
}

impl Args for Unused {
    fn augment_args(command: Command) -> Command {
        let hidden =
            |(name, short): (&'static str, _)| Arg::new(name).long(name).short(short).hide(true);
        let propagate = hidden(("propagate", None)).num_args(0..=1).require_equals(true);
        command
            .arg(propagate)
            .args(MOOT.map(|it| hidden(it).action(ArgAction::SetTrue)))
            .args(UNUSED.map(hidden))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Unused {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self(UNUSED.iter().map(|it| it.0).filter(|name| matches.contains_id(name)).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|unused| *self = unused)
    }
}

fn least(range: &str) -> Result<NonZeroU32, ParseIntError> {
    range.split_once('-').map_or(range, |(least, _)| least).parse()
}

/// As in `2`, `a100` or `a100:2`.
fn gpu_count(text: &str) -> Result<u32, ParseIntError> {
    gres::model_and_count(text).1.parse()
}

/// As in `gpu` or `tmp:1G,gpu:a100:2`.
fn gpus_among(resources: &str) -> Result<u32, ParseIntError> {
    let named = resources.split(',').map(gres::name_and_rest).find(|(name, _)| gres::is_gpu(name));
    named.map_or(Ok(0), |(_, gpus)| gpu_count(gpus))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gpus_are_counted_with_or_without_their_type_and_never_guessed() {
        let gpus = |flag| Options::of(["srun", flag, "a"].map(OsString::from).into_iter());
        for (flag, count) in [
            ("-G2", 2),
            ("--gpus=a100:2", 2),
            ("--gres=gpu:2080ti", 1),
            ("--gres=tmp:3,gpu:a100:2", 2),
            ("--gres=gres/gpu:2", 2),
            ("--gres=gpu", 1),
            ("--gres=tmp:3", 0),
        ] {
            assert_eq!(gpus(flag).unwrap().gpus(), Some(count), "{flag}");
        }
        assert!(gpus("--gpus=99999999999").is_err() && gpus("--gres=gpu:99999999999").is_err());
    }
}
