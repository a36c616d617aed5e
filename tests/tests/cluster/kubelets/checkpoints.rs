//! Signals, chains, preemption and the output of arrays, with real programs.

use anyhow::Result;
use berth_crds::Phase;
use berth_lab::OPENMPI_IMAGE;

use super::{Site, script};

/// All jobs run on one node, so that they share this folder.
const VOLUME: &str = "template: {spec: {nodeSelector: {kubernetes.io/hostname: node1}, \
    volumes: [{name: data, hostPath: {path: /var/lib/kubelet/lab-data, type: DirectoryOrCreate}}], \
    containers: [{name: main, volumeMounts: [{name: data, mountPath: /data}]}]}}";

/// It ends at once if it finds a checkpoint, and else writes one when warned.
const SOLVER: &str = "test -e /data/$BERTH_JOB && echo resumed && exit
trap 'touch /data/$BERTH_JOB; echo saved; exit 85' USR1
echo up
sleep 1d & wait";

#[tokio::test]
async fn programs_are_warned_go_on_from_their_checkpoints_and_keep_their_output() -> Result<()> {
    let Some(site) = Site::new(2, &[]).await? else { return Ok(()) };
    let queue = |name, spec| {
        format!(
            "{{apiVersion: berth.dev/v1alpha1, kind: Queue, metadata: {{name: {name}}}, spec: {{{spec}}}}}"
        )
    };
    site.cluster.apply(&queue("spare", "priority: -1, preemptible: {}")).await?;
    let solver =
        format!("{}, {VOLUME}, resources: {{cpu: 2}}, output: /data/logs/%j.out", script(SOLVER));

    let chain = "walltime: 1h, signal: {name: USR1, before: 59m55s}, requeueOn: {exitCodes: [85]}";
    let (status, _) =
        site.outcome("chain", &format!("{solver}, {chain}"), Phase::Succeeded).await?;
    assert_eq!((status.attempts, status.requeues), (2, 1));

    site.run("victim", &format!("{solver}, queue: spare, signal: {{before: 5m}}")).await?;
    site.prints("victim", "up", 1).await?;
    let sweep = format!(
        "{VOLUME}, array: {{indices: 1-2}}, resources: {{cpu: 3}}, \
         output: /data/logs/%j-%a.out, command: [sh, -c, 'echo case $BERTH_ARRAY_INDEX >&2']"
    );
    site.submit("sweep", &sweep).await?;
    assert_eq!(site.reaches("victim", Phase::Succeeded).await?.preemptions, 1);
    site.reaches("sweep", Phase::Succeeded).await?;

    let reader = format!(
        "{VOLUME}, {}",
        script("cd /data/logs; for file in *; do echo $file $(cat $file); done")
    );
    let (_, files) = site.outcome("reader", &reader, Phase::Succeeded).await?;
    assert_eq!(
        files,
        [
            "chain.out up saved resumed",
            "sweep-1.out case 1",
            "sweep-2.out case 2",
            "victim.out up saved resumed"
        ]
    );

    let ranks = format!(
        "launch: MPI, image: {OPENMPI_IMAGE}, tasks: 2, tasksPerNode: 1, resources: {{cpu: 100m}}, walltime: 1h, \
         signal: {{name: USR2, before: 59m59s}}, template: {{spec: {{securityContext: {{runAsUser: 4321}}}}}}, \
         command: [mpirun, sh, -c, 'trap \"echo warned $OMPI_COMM_WORLD_RANK; exit\" USR2; while :; do sleep 0.1; done']"
    );
    assert_eq!(site.outcome("ranks", &ranks, Phase::Succeeded).await?.1, ["warned 0", "warned 1"]);
    Ok(())
}
