//! Logs, on standard error.

use std::io::{self, IsTerminal};

use anyhow::{Context, Result};
use clap::{Args, ValueEnum};
use tracing_subscriber::EnvFilter;

#[derive(Args)]
#[group(id = "logging")]
#[command(next_help_heading = "Logging")]
pub struct Options {
    /// A level, or directives such as info,berth_controller=debug
    #[arg(long, env = "BERTH_LOG", default_value = "info")]
    log: String,

    /// Lines for people, or one JSON object a line
    #[arg(long, env = "BERTH_LOG_FORMAT", default_value = "text")]
    log_format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
}

impl Options {
    pub fn init(self) -> Result<()> {
        // A mistyped level reads as a module's name, and must not silence all others. Nor
        // may a level silence the accounting records.
        let filter = EnvFilter::try_new(format!("info,berth::accounting=info,{}", self.log))
            .context("cannot read --log")?;
        let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(io::stderr);
        match self.log_format {
            Format::Text => logs.with_ansi(io::stderr().is_terminal()).init(),
            Format::Json => logs.json().flatten_event(true).init(),
        }
        Ok(())
    }
}
