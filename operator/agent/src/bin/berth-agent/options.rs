//! The command line. Defaults are the contract's; the overrides let a gang run outside a cluster.

use std::ffi::OsString;
use std::net::IpAddr;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::process::Command;

use berth_agent::contract;
use berth_crds::Dialect;
use clap::{Args, Parser, Subcommand};
use rustix::process::Signal;

use crate::launch::STAND_IN;

pub const HOME_VARIABLE: &str = "BERTH_AGENT_HOME";
const KEYS_VARIABLE: &str = "BERTH_AGENT_KEYS";
// Not BERTH_AGENT_PORT, which the kubelet would set for a Service named berth-agent.
const PORT_VARIABLE: &str = "BERTH_AGENT_TCP_PORT";

/// Supervises a job's command and launches MPI ranks without ssh
#[derive(Parser)]
#[command(version)]
pub struct Agent {
    #[command(subcommand)]
    pub role: Role,

    /// Where to record a failure of the agent itself
    #[arg(long, global = true, env = "BERTH_AGENT_TERMINATION_LOG")]
    #[arg(default_value = contract::TERMINATION_LOG)]
    pub termination_log: PathBuf,

    #[command(flatten)]
    pub deadline: Deadline,

    #[command(flatten)]
    pub warning: Warning,
}

#[derive(Args)]
pub struct Warning {
    /// A signal to send ahead of the deadline, such as USR1
    #[arg(long, global = true, value_name = "NAME", value_parser = crate::warning::signal_named)]
    pub signal: Option<Signal>,

    /// How long ahead
    #[arg(long, global = true, value_name = "SECONDS", default_value_t = 60)]
    pub before: u64,
}

#[derive(Args)]
pub struct Deadline {
    /// A file that says when to stop, in seconds since 1970
    #[arg(long, global = true, default_value = contract::DEADLINE_FILE)]
    pub deadline_file: PathBuf,

    /// How long programs may then take to stop
    #[arg(long, global = true, value_name = "SECONDS", default_value_t = 30)]
    pub grace: u64,
}

#[derive(Subcommand)]
pub enum Role {
    /// Copy this program to where a job's container can run it
    Install {
        /// The copy's path
        #[arg(long, default_value = contract::INSTALLED)]
        to: PathBuf,
    },
    /// Run a command, as a container's first process
    Run(First),
    /// Wait for the whole gang, then run a command that can start MPI ranks on it
    Lead(Lead),
    /// Start ranks for the gang's leader, until its command ends
    Work(Pod),
    /// Wait for the leader's call, then run a command
    Follow {
        #[command(flatten)]
        pod: Pod,
        #[command(flatten)]
        command: UserCommand,
    },
    /// Wait for a user to enter, and end as that user's program does
    Host {
        /// How long to wait for the user
        #[arg(long, value_name = "SECONDS", default_value_t = 120)]
        timeout: u64,
    },
    /// End the visit once standard input closes or falls silent
    Tether,
    /// Run a program, or else a shell, in the environment of a waiting host
    Enter {
        #[arg(last = true, value_name = "COMMAND")]
        words: Vec<OsString>,
    },
}

#[derive(Args)]
pub struct Lead {
    /// How long the gang may take to answer
    #[arg(long, value_name = "SECONDS")]
    pub timeout: u64,

    #[command(flatten)]
    pub first: First,
}

/// What a pod needs to run the job's command.
#[derive(Args)]
pub struct First {
    /// One "ADDRESS SLOTS" line a pod, this one first
    #[arg(long, env = "BERTH_AGENT_GANG", default_value = contract::GANG_FILE)]
    pub gang: PathBuf,

    #[command(flatten)]
    pub pod: Pod,

    #[command(flatten)]
    pub command: UserCommand,
}

/// What every pod of a gang needs.
#[derive(Args)]
pub struct Pod {
    /// A writable folder for host files
    #[arg(long, env = HOME_VARIABLE, default_value = contract::HOME_DIR)]
    pub home: PathBuf,

    /// The address to listen on [default: all, IPv4 and IPv6]
    #[arg(long, env = "BERTH_AGENT_LISTEN")]
    pub listen: Option<IpAddr>,

    /// Prepare for torchrun, with this many processes, and not for mpirun
    #[arg(long, value_name = "PROCESSES")]
    pub torch: Option<u64>,

    /// The batch system whose variables and commands the job expects
    #[arg(long)]
    pub dialect: Option<Dialect>,

    /// The queue to tell such a job
    #[arg(long, default_value = "default")]
    pub queue: String,

    /// The cores of each of its tasks
    #[arg(long, default_value = "1")]
    pub task_cores: NonZeroU32,

    #[command(flatten)]
    pub access: Access,
}

/// What it takes to call another agent.
#[derive(Args)]
pub struct Access {
    /// The folder that holds the gang's keys
    #[arg(long, env = KEYS_VARIABLE, default_value = contract::KEYS_DIR)]
    pub keys: PathBuf,

    /// The port of every agent in the gang
    #[arg(long, env = PORT_VARIABLE, default_value_t = contract::PORT)]
    pub port: u16,
}

impl Access {
    /// The same settings for the stand-in, whose command line is mpirun's to write.
    pub fn variables(&self) -> [(&'static str, OsString); 2] {
        [(KEYS_VARIABLE, self.keys.clone().into()), (PORT_VARIABLE, self.port.to_string().into())]
    }
}

#[derive(Args)]
pub struct UserCommand {
    /// Also add what it prints to this file
    #[arg(long, value_name = "FILE")]
    pub output: Option<PathBuf>,

    /// Add its standard error to this one instead
    #[arg(long, value_name = "FILE")]
    pub error: Option<PathBuf>,

    /// The program and its arguments
    #[arg(last = true, required = true, value_name = "COMMAND")]
    words: Vec<OsString>,
}

impl From<UserCommand> for Command {
    fn from(UserCommand { words, .. }: UserCommand) -> Self {
        let (program, arguments) = words.split_first().expect("clap requires a first word");
        let mut command = Command::new(program);
        command.args(arguments);
        command
    }
}

/// Runs a shell command in another pod of the gang, as ssh would
#[derive(Parser)]
#[command(name = STAND_IN)]
pub struct StandIn {
    #[command(flatten)]
    pub access: Access,

    /// A pod's address or host name, then the command. Flags meant for ssh may come first, and are ignored
    #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
    pub words: Vec<OsString>,
}

/// The agent's folder, as the programs that it stands in for find it.
pub fn home() -> PathBuf {
    std::env::var_os(HOME_VARIABLE).map_or(contract::HOME_DIR.into(), PathBuf::from)
}
