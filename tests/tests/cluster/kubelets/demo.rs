//! The README's first command, with and without real nodes.

use anyhow::Result;
use berth_lab::{Cluster, Run, demo::Demo};
use tokio::process::Command;

use super::ONE_AT_A_TIME;
use crate::jobs::assert_mentions;

#[tokio::test]
async fn the_demo_prints_an_allreduce_over_three_nodes() -> Result<()> {
    if Cluster::is_skipped() {
        return Ok(());
    }
    let _turn = ONE_AT_A_TIME.lock().await;
    let output = Command::new(env!("CARGO_BIN_EXE_lab")).arg("demo").run().await?;
    for (rank, node) in [1, 1, 2, 2, 3, 3].into_iter().enumerate() {
        let line = output.lines().find(|line| line.starts_with(&format!("rank {rank} of 6")));
        assert_mentions(line.unwrap_or(&output), &format!("node node{node}"));
    }
    assert_mentions(&output, "the sum of 1 to 6 is 21");
    Ok(())
}

#[tokio::test]
async fn on_simulated_nodes_it_says_that_nothing_ran() -> Result<()> {
    let demo = Demo::simulated("no root".into()).await?;
    demo.submit().await?;
    assert!(demo.wait().await?);
    assert_mentions(&demo.output().await?, "No program really ran");
    Ok(())
}
