//! Open MPI through the agent: not as root, with no sshd, under the `restricted` level.

use anyhow::Result;
use berth_crds::{Phase, Reason};
use berth_lab::OPENMPI_IMAGE;

use super::{Site, script};
use crate::jobs::assert_mentions;

const RESTRICTED: &str = "template: {spec: {\
    securityContext: {runAsNonRoot: true, runAsUser: 4321, seccompProfile: {type: RuntimeDefault}}, \
    containers: [{name: main, securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}]}}";

/// Five ranks: two on each of two nodes, and one on a third.
fn five_ranks(rest: &str) -> String {
    format!(
        "launch: MPI, image: {OPENMPI_IMAGE}, tasks: 5, tasksPerNode: 2, resources: {{cpu: 100m}}, {RESTRICTED}, {rest}"
    )
}

#[tokio::test]
async fn plain_mpirun_runs_a_gang() -> Result<()> {
    let Some(site) = Site::new(3, &[]).await? else { return Ok(()) };
    site.kubectl("label namespace default pod-security.kubernetes.io/enforce=restricted").await?;

    ranks_run_where_they_were_placed(&site).await?;
    slots_that_berth_chose_reach_the_host_file(&site).await?;
    input_output_and_exit_codes_pass_through(&site).await?;
    every_rank_gets_sigterm_and_time_to_use_it(&site).await?;
    a_rank_that_runs_out_of_memory_is_named(&site).await?;
    another_jobs_key_is_refused(&site).await?;
    assert_eq!(site.secrets().await?, []);
    Ok(())
}

async fn ranks_run_where_they_were_placed(site: &Site) -> Result<()> {
    let spec =
        five_ranks("command: [mpirun, sh, -c, 'echo $OMPI_COMM_WORLD_RANK $BERTH_NODE $(id -u)']");
    let (status, output) = site.outcome("ranks", &spec, Phase::Succeeded).await?;
    let by_rank =
        status.allocation.iter().flat_map(|share| vec![&share.node; share.tasks as usize]);
    let expected: Vec<_> =
        by_rank.enumerate().map(|(rank, node)| format!("{rank} {node} 4321")).collect();
    assert_eq!((status.nodes.as_deref(), output), (Some("node[1-3]"), expected));

    // The workers ended with the command, and did not have to be stopped.
    let phases =
        site.kubectl("get pods -l berth.dev/job=ranks --output=jsonpath={..phase}").await?;
    assert_eq!(phases, "Succeeded Succeeded Succeeded");
    Ok(())
}

async fn slots_that_berth_chose_reach_the_host_file(site: &Site) -> Result<()> {
    for (node, cards) in [("node1", 1), ("node2", 3)] {
        let capacity = format!(
            r#"{{"status":{{"capacity":{{"example.com/card":{cards}}},"allocatable":{{"example.com/card":{cards}}}}}}}"#
        );
        site.kubectl(&format!(
            "patch node {node} --subresource=status --type=merge --patch={capacity}"
        ))
        .await?;
    }
    let spec = format!(
        "launch: MPI, image: {OPENMPI_IMAGE}, tasks: 4, resources: {{cpu: 100m, example.com/card: 1}}, \
         {RESTRICTED}, command: [mpirun, sh, -c, 'echo $OMPI_COMM_WORLD_RANK $BERTH_NODE']"
    );
    let (_, output) = site.outcome("uneven", &spec, Phase::Succeeded).await?;
    assert_eq!(output, ["0 node1", "1 node2", "2 node2", "3 node2"]);
    Ok(())
}

async fn input_output_and_exit_codes_pass_through(site: &Site) -> Result<()> {
    let last_rank_fails = script(
        "echo mesh | mpirun --stdin 4 sh -c \
         'if [ $OMPI_COMM_WORLD_RANK = 4 ]; then read input; echo bad $input >&2; sleep 1; exit 42; fi'",
    );
    let (status, output) =
        site.outcome("fails", &five_ranks(&last_rank_fails), Phase::Failed).await?;
    assert_eq!((status.reason, status.exit_code), (Some(Reason::Error), Some(42)));
    assert!(output.contains(&"bad mesh".into()), "{output:#?}");
    Ok(())
}

async fn every_rank_gets_sigterm_and_time_to_use_it(site: &Site) -> Result<()> {
    let rank =
        "trap \"sleep 4; echo saved; exit 0\" TERM; echo up; while :; do sleep 1 & wait; done";
    site.run("saves", &five_ranks(&format!("command: [mpirun, sh, -c, '{rank}']"))).await?;
    site.prints("saves", "up", 5).await?;
    site.edit("saves", "cancel: true").await?;
    site.reaches("saves", Phase::Cancelled).await?;
    assert_eq!(site.output("saves").await?.iter().filter(|line| *line == "saved").count(), 5);
    Ok(())
}

async fn a_rank_that_runs_out_of_memory_is_named(site: &Site) -> Result<()> {
    let greedy = "command: [mpirun, sh, -c, 'test $OMPI_COMM_WORLD_RANK != 4 || tail /dev/zero']";
    let spec = five_ranks(greedy).replace("cpu: 100m", "cpu: 100m, memory: 64Mi");
    let (status, _) = site.outcome("greedy", &spec, Phase::Failed).await?;
    assert_eq!(status.reason, Some(Reason::OutOfMemory));
    assert_mentions(&status.message, &format!("on node {}", status.allocation[2].node));
    Ok(())
}

async fn another_jobs_key_is_refused(site: &Site) -> Result<()> {
    let pods = site.run("target", &five_ranks("command: [sleep, 1d]")).await?;
    let address = pods[1].status.clone().unwrap().pod_ip.unwrap();
    let call = script(&format!("$OMPI_MCA_plm_rsh_agent {address} echo let in"));
    let (_, output) = site.outcome("stranger", &five_ranks(&call), Phase::Failed).await?;
    assert_mentions(&output.join("\n"), "certificate");
    assert!(!output.contains(&"let in".into()));

    site.edit("target", "cancel: true").await?;
    assert_eq!(site.reaches("target", Phase::Cancelled).await?.attempts, 1);
    Ok(())
}
