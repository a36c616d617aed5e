//! What it costs a program that its output passes through the agent.

use std::time::Instant;

use anyhow::Result;
use tokio::process::Command;

use super::summary;
use crate::host::scratch::Scratch;
use crate::{Program, Run};

const RUNS: usize = 5;

pub async fn time() -> Result<()> {
    let (agent, scratch) = (Program::Agent.build().await?, Scratch::new()?);
    println!(
        "\n| Milliseconds | To the log, with no agent | Through the agent | Also to a file | With `tee` |\n|---|---|---|---|---|"
    );
    for (name, bytes) in [("1 KB", 1000), ("1 GB", 1_000_000_000)] {
        let print = format!("yes 'step 1000 of 5000, residual 0.000123' | head -c {bytes}");
        let ways = [
            format!("sh -c \"{print}\""),
            format!("\"$0\" run -- sh -c \"{print}\""),
            format!("\"$0\" run --output=\"$PWD/out\" -- sh -c \"{print}\""),
            format!("sh -c \"{print}\" | tee out"),
        ];
        let mut times = ways.each_ref().map(|_| Vec::new());
        for _ in 0..RUNS {
            for (way, times) in ways.iter().zip(&mut times) {
                scratch.write("out", "")?;
                let mut shell = Command::new("bash");
                // A pod's log is a pipe too.
                shell.args(["-o", "pipefail", "-c", &format!("{way} | cat >/dev/null")]).arg(agent);
                let start = Instant::now();
                shell.current_dir(scratch.path()).run().await?;
                times.push(start.elapsed().as_secs_f64() * 1e3);
            }
        }
        println!("| {name} | {} |", times.map(|times| summary(times, 0).to_string()).join(" | "));
    }
    Ok(())
}
