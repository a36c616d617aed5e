//! One manifest under each MPI, and PyTorch. Those with large images run only with `--ignored`.

use std::{collections::HashSet, fs, os::unix::fs::PermissionsExt};

use anyhow::Result;
use berth_crds::Phase;
use berth_lab::{OPENMPI_IMAGE, Stack};
use itertools::Itertools;
use serde_json::json;

use super::{Site, script};
use crate::{jobs::assert_mentions, terminal::Terminal};

/// A card for each task makes the slots uneven, in a way that only Berth's host file tells.
const CARDS: [u32; 4] = [1, 3, 2, 1];

/// Notes which node starts a daemon.
const SPY: &str =
    "#!/bin/sh\necho $BERTH_NODE >> /shared/callers\nexec /run/berth/agent/berth-rsh \"$@\"\n";

#[tokio::test]
async fn open_mpi_4() -> Result<()> {
    every_rank_runs_where_it_was_placed(None).await
}

#[tokio::test]
#[ignore = "its image is large"]
async fn open_mpi_5() -> Result<()> {
    every_rank_runs_where_it_was_placed(Some(Stack::OpenMpi5)).await
}

#[tokio::test]
#[ignore = "its image is large"]
async fn mpich() -> Result<()> {
    every_rank_runs_where_it_was_placed(Some(Stack::Mpich)).await
}

#[tokio::test]
#[ignore = "its image is large"]
async fn intel_mpi() -> Result<()> {
    every_rank_runs_where_it_was_placed(Some(Stack::IntelMpi)).await
}

#[tokio::test]
#[ignore = "its image is large"]
async fn plain_torchrun_trains_across_nodes() -> Result<()> {
    let Some(site) = site_with(2, Some(Stack::PyTorch)).await? else { return Ok(()) };
    site.cluster.apply(include_str!("../../../../examples/pytorch.yaml")).await?;
    let status = site.reaches("train", Phase::Succeeded).await;
    let output = site.output("train").await?.join("\n");
    for (rank, share) in
        status.inspect_err(|_| eprintln!("{output}"))?.allocation.iter().enumerate()
    {
        assert_mentions(&output, &format!("rank {rank} on {}: gradient 1.5", share.node));
    }
    Ok(())
}

async fn site_with(nodes: usize, stack: Option<Stack>) -> Result<Option<Site>> {
    let Some(site) = Site::new(nodes as u8, &[]).await? else { return Ok(None) };
    if let Some(stack) = stack {
        site.cluster.load_image(&stack.image().await?).await?;
    }
    Ok(Some(site))
}

async fn every_rank_runs_where_it_was_placed(stack: Option<Stack>) -> Result<()> {
    let Some(site) = site_with(CARDS.len(), stack).await? else { return Ok(()) };
    for (node, cards) in site.cluster.node_names().zip(CARDS) {
        let cards = json!({"example.com/card": cards});
        let patch = json!({"status": {"capacity": cards, "allocatable": cards}});
        site.kubectl(&format!(
            "patch node {node} --subresource=status --type=merge --patch={patch}"
        ))
        .await?;
    }
    let image = stack.map_or(OPENMPI_IMAGE, Stack::name);
    let solve = async |name: &str, rest: &str| {
        let spec = format!(
            "launch: MPI, image: '{image}', tasks: 7, resources: {{cpu: 100m, example.com/card: 1}}, {rest}"
        );
        let (status, output) = site.outcome(name, &spec, Phase::Succeeded).await?;
        let nodes =
            status.allocation.iter().flat_map(|share| vec![&share.node; share.tasks as usize]);
        let expected =
            nodes.enumerate().map(|(rank, node)| format!("rank {rank} node {node}")).collect_vec();
        let ranks = output.iter().filter_map(|line| {
            Some(format!("{} {}", line.split_once(" of 7: ")?.0, line.split_once(", ")?.1))
        });
        assert_eq!(ranks.collect_vec(), expected, "{name}: {output:#?}");
        assert_mentions(&output.join("\n"), "the sum of 1 to 7 is 28");
        anyhow::Ok(())
    };
    let plain = "command: [mpirun, /opt/solver/allreduce]";
    solve("plain", &format!("{plain}, template: {{spec: {{subdomain: solver, securityContext: {{runAsUser: 4321}}}}}}")).await?;
    // A lab node's address is on a bridge, which UCX would pass over.
    let bridged = "env: [{name: UCX_TCP_BRIDGE_ENABLE, value: 'y'}]";
    solve(
        "host-network",
        &format!("{plain}, {bridged}, template: {{spec: {{hostNetwork: true}}}}"),
    )
    .await?;
    let exports = script("export SOLVER=/opt/solver/allreduce; mpirun sh -c 'exec $SOLVER'");
    solve("exported", &exports).await?;
    solve("srun", &format!("dialect: Slurm, {}", script("srun /opt/solver/allreduce"))).await?;
    for dialect in ["PBS", "GridEngine"] {
        solve(
            &dialect.to_lowercase(),
            &format!("dialect: {dialect}, {}", script("mpirun /opt/solver/allreduce")),
        )
        .await?;
    }

    // MPICH starts every daemon from the first host.
    if stack != Some(Stack::Mpich) {
        let folder = Terminal::of_admin(&site.cluster).await?.folder;
        fs::write(folder.join("spy"), SPY)?;
        fs::set_permissions(folder.join("spy"), fs::Permissions::from_mode(0o755))?;
        let launchers =
            ["OMPI_MCA_plm_rsh_agent", "PRTE_MCA_plm_ssh_agent", "I_MPI_HYDRA_BOOTSTRAP_EXEC"]
                .map(|name| (name, "/shared/spy"));
        let fan_outs =
            ["OMPI_MCA_routed_radix", "PRTE_MCA_rml_base_radix", "I_MPI_HYDRA_BRANCH_COUNT"]
                .map(|name| (name, "2"));
        let env = json!(
            launchers
                .iter()
                .chain(&fan_outs)
                .map(|(name, value)| json!({"name": name, "value": value}))
                .collect_vec()
        );
        let main =
            json!({"name": "main", "volumeMounts": [{"name": "shared", "mountPath": "/shared"}]});
        let pod = json!({"containers": [main], "volumes": [{"name": "shared", "hostPath": {"path": folder}}]});
        solve("tree", &format!("{plain}, env: {env}, template: {{spec: {pod}}}")).await?;
        let callers = fs::read_to_string(folder.join("callers"))?;
        assert!(
            callers.lines().collect::<HashSet<_>>().len() > 1,
            "no worker started another: {callers}"
        );
    }
    Ok(())
}
