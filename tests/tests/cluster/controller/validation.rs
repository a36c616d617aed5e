//! What `kubectl apply` accepts, and what it says about the rest.

use anyhow::Result;
use berth_crds::{Phase, Reason};

use super::Site;
use crate::jobs::{assert_mentions, manifest};

/// A mistake in a spec, the field that the refusal names, and a part of its advice.
#[rustfmt::skip]
const MISTAKES: &[(&str, &str, &str)] = &[
    ("array: {indices: 1-100%5}", "spec.array.indices", "set parallelism"),
    ("array: {indices: 1-2000000}", "spec.array.indices", "up to 1000000"),
    ("array: {indices: 10-1}", "spec.array.indices", "runs backwards"),
    ("placement: {include: 'n[1-999999999]'}", "spec.placement.include", "more than 100000 nodes"),
    ("after: [{job: a, outcome: ok}]", "spec.after[0].outcome", "\"Succeeded\""),
    ("after: [{job: a, eachIndex: true}]", "spec.after", "needs spec.array"),
    ("licenses: {fluent: 0}", "spec.licenses.fluent", "greater than or equal to 1"),
    ("signal: {name: KILL}, script: a", "spec.signal.name", "\"USR1\""),
    ("signal: {}", "spec.command", "need a command or a script"),
    ("output: out.txt, script: a", "spec.output", "absolute"),
    ("output: /data/%x.out, script: a", "spec.output", "only before j, a"),
    ("requeueOn: {exitCodes: [0]}", "spec.requeueOn.exitCodes[0]", "greater than or equal to 1"),
    ("user: namespace/default", "spec.user", "have no user"),
    ("task: 4", "spec.task", "unknown field"),
    ("tasks: 0", "spec.tasks", "greater than or equal to 1"),
    ("tasks: 10001", "spec.tasks", "split the job"),
    ("tasks: 4294967297, launch: MPI, command: [a]", "spec.tasks", "less than or equal to"),
    ("launch: mpi", "spec.launch", "\"MPI\""),
    ("queue: Big Jobs", "spec.queue", "lower-case"),
    ("walltime: 90", "spec.walltime", "with its units"),
    ("walltime: '30:00'", "spec.walltime", "02:30:00"),
    ("walltime: 0s", "spec.walltime", "leave it out"),
    ("walltime: 99999999999d", "spec.walltime", "with its units"),
    ("resources: {cpu: banana}", "spec.resources[cpu]", "such as 2, 500m or 4Gi"),
    ("resources: {cpu: 0.5}", "spec.resources.cpu", "integer,string"),
    ("resources: {cpu: -1}", "spec.resources[cpu]", "negative"),
    ("resources: {memory: 4GB}", "spec.resources[memory]", "not 4GB"),
    ("resources: {memory: 500m}", "spec.resources", "write 500Mi"),
    ("resources: {memory: 4000}", "spec.resources", "counts bytes"),
    ("resources: {gpu: 1}", "spec.resources", "nvidia.com/gpu"),
    ("resourcesPerNode: {rdma/hca: '0.5'}", "spec.resourcesPerNode", "whole number"),
    ("placement: {include: 'n[1-'}", "spec.placement.include", "such as n[01-16,20],login"),
    ("tasks: 9, tasksPerNode: 4, placement: {maxNodes: 2}", "spec.placement.maxNodes", "too few"),
    ("placement: {features: ['a&b']}", "spec.placement.features[0]", "one word"),
    ("placement: {topology: {relaxAfter: 2h}}", "spec.placement.topology.within", "Required"),
    ("command: [a], script: b", "spec.script", "not both"),
    ("launch: MPI", "spec.command", "needs a command or a script"),
    ("workingDir: run", "spec.workingDir", "absolute"),
    ("tasks: 4, command: [mpirun, a]", "spec.launch", "set launch: MPI"),
    ("tasks: 4, launch: Each, command: [/usr/bin/mpiexec.hydra, a]", "spec.launch", "set launch: MPI"),
    ("tasks: 4, command: [sh, -c, 'cd /a && mpirun a']", "spec.launch", "set launch: MPI"),
    ("tasks: 4, script: \"cd /a\\n  mpirun a\"", "spec.launch", "set launch: MPI"),
    ("template: {metadata: {labels: {berth.dev/job: a}}}", "spec.template.metadata.labels", "another prefix"),
    ("template: {metadata: {finalizers: [a]}}", "spec.template.metadata.finalizers", "unknown field"),
    ("template: {spec: {nodeName: n1}}", "spec.template.spec.nodeName", "nodeSelector"),
    ("template: {spec: {restartPolicy: Always}}", "spec.template.spec.restartPolicy", "spec.retries"),
    ("template: {spec: {affinity: {podAntiAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{}]}}}}", "podAntiAffinity", "the required form"),
    ("template: {spec: {topologySpreadConstraints: [{maxSkew: 1, topologyKey: a, whenUnsatisfiable: ScheduleAnyway}]}}", "topologySpreadConstraints", "use DoNotSchedule"),
    ("template: {spec: {volumes: [{name: a, emptyDir: {sizeLimit: 10GB}}]}}", "emptyDir.sizeLimit", "should match"),
    ("template: {spec: {containers: [{name: solver}]}}", "containers[0]", "container main"),
    ("template: {spec: {containers: [{name: main, resources: {}}]}}", "containers[0]", "spec.resources"),
];

const ACCEPTED: &[&str] = &[
    "walltime: null, template: {}",
    "walltime: 1-12:00:00, resources: {cpu: '0.5', memory: 1.5Gi}",
    "walltime: 2h30m, resources: {cpu: 500m, memory: 1000000, hugepages-2Mi: 4Mi}",
    "placement: {include: 'r[1-2]n[01-16, 20].example, login', exclude: a}",
    "array: {indices: '1-100:2, 200', parallelism: 5}, signal: {name: USR1, before: 2m}, script: a",
    "command: [mpirun, a]",
    "tasks: 4, script: '# mpirun is not used'",
    "tasks: 4, launch: Each, script: mpirun -n 1 a",
];

#[tokio::test]
async fn a_bad_job_is_refused_with_the_field_and_the_fix() -> Result<()> {
    let site = Site::new(0).await?;
    for (spec, field, advice) in MISTAKES {
        let refusal = site.plane.apply(&manifest("bad", spec).to_string()).await.expect_err(spec);
        assert_mentions(&refusal.to_string(), field);
        assert_mentions(&refusal.to_string(), advice);
    }
    for (number, spec) in ACCEPTED.iter().enumerate() {
        let name = format!("good-{number}");
        site.plane.apply(&manifest(&name, spec).to_string()).await?;
        site.waits(&name, Reason::Unschedulable).await?;
    }

    for (kind, spec, advice) in [
        ("Queue", "defaults: {walltime: soon}", "with its units"),
        ("Queue", "reserveAfter: 0", "with its units"),
        ("Queue", "charge: {memoryPerCpu: 9GB}", "not 9GB"),
        ("Queue", "charge: {weights: {gpu: 8}}", "nvidia.com/gpu"),
        ("Queue", "defaults: {template: {spec: {nodeName: a}}}", "nodeSelector"),
        ("Account", "shares: 0", "greater than or equal to 1"),
        ("License", "count: -1", "greater than or equal to 0"),
        (
            "Reservation",
            "nodes: a, count: 1, start: 2030-01-01T00:00:00Z, duration: 1h, maintenance: true",
            "either name the nodes",
        ),
        (
            "Reservation",
            "nodes: a, start: 2030-01-01T00:00:00Z, maintenance: true",
            "either end or duration",
        ),
        (
            "Reservation",
            "nodes: a, start: 2030-01-01T00:00:00Z, end: 2029-01-01T00:00:00Z, maintenance: true",
            "later than start",
        ),
        ("Reservation", "nodes: a, start: 2030-01-01T00:00:00Z, duration: 1h", "maintenance: true"),
        ("NodeClass", "nodeSelector: {matchExpressions: [{key: a, operator: In}]}", "give values"),
        ("NodeClass", "tolerations: [{key: a, operator: Exists, value: b}]", "no value"),
        ("NodeClass", "tolerations: [{key: a b}]", "a taint's key"),
        ("NodeClass", "spill: {maxShare: 25}", "such as 25%"),
        ("NodeClass", "spill: {maxShare: 101%}", "such as 25%"),
        ("NodeClass", "topology: [{name: rack, label: a b}]", "a label's key"),
        (
            "NodeClass",
            "topology: [{name: rack, label: a}, {name: rack, label: b}]",
            "a name of its own",
        ),
    ] {
        assert_mentions(&site.define(kind, "bad", spec).await.expect_err(spec).to_string(), advice);
    }
    Ok(())
}

#[tokio::test]
async fn size_and_placement_can_be_edited_only_while_a_job_waits() -> Result<()> {
    let site = Site::new(1).await?;
    site.held("job", "tasks: 5", Reason::Unschedulable).await?;
    site.edit("job", "tasks: 2, resources: {cpu: 1}").await?;
    let pods = site.running("job", 1).await?;
    assert_eq!(pods.len(), 2);

    for (edit, field) in [
        ("tasks: 3", "spec.tasks"),
        ("resources: null", "spec.resources"),
        ("placement: {nodeClasses: [a]}", "spec.placement"),
        ("template: {spec: {nodeSelector: {a: b}}}", "spec.template"),
    ] {
        let refusal = site.edit("job", edit).await.expect_err(edit).to_string();
        assert_mentions(&refusal, field);
        assert_mentions(&refusal, "only while the job is Pending");
    }

    site.edit("job", "retries: 2, cancel: true").await?;
    site.reaches("job", Phase::Cancelled).await?;
    assert_mentions(
        &site.edit("job", "image: new").await.unwrap_err().to_string(),
        "create a new one",
    );
    Ok(())
}
