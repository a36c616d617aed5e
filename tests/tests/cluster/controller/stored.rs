//! What any version stored opens whole, and today's operator carries on from it.
//!
//! `tests/stored` has a set for each version. Its walltimes are decades, so it does not age.

use std::{collections::BTreeMap, fs, path::PathBuf};

use anyhow::{Context, Result};
use berth_crds::{
    Account, AccountStatus, HpcJob, License, NodeClass, Phase, Queue, Reason, Reservation,
};
use berth_lab::{Signal, repository};
use kube::ResourceExt;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::{Site, plain_nodes};

const KINDS: &str = "queues.berth.dev,nodeclasses,accounts.berth.dev,licenses.berth.dev,reservations.berth.dev,hpcjobs,pods,secrets";
const DECADES: &str = "walltime: 9000d";

fn folder() -> PathBuf {
    repository().join("tests/stored")
}

#[tokio::test]
async fn the_operator_carries_on_from_what_each_version_stored() -> Result<()> {
    assert!(
        folder().join(concat!(env!("CARGO_PKG_VERSION"), ".json")).exists(),
        "this version has no set: see docs/lab.md"
    );
    for file in fs::read_dir(folder())? {
        let path = file?.path();
        let objects: Vec<Value> = serde_json::from_slice(&fs::read(&path)?)?;
        carry_on(&objects).await.with_context(|| path.display().to_string())?;
    }
    Ok(())
}

#[tokio::test]
async fn the_operator_carries_on_from_what_it_stores_now() -> Result<()> {
    let objects = store().await?;
    if std::env::var_os("BERTH_KEEP_STORED").is_some() {
        let file = folder().join(concat!(env!("CARGO_PKG_VERSION"), ".json"));
        fs::write(file, serde_json::to_string_pretty(&objects)? + "\n")?;
    }
    carry_on(&objects).await
}

/// Fills two nodes, with jobs in every phase, and returns all that is stored.
async fn store() -> Result<Vec<Value>> {
    let site = Site::new(3).await?;
    site.set_up("NodeClass", "all", "features: [rome]").await?;
    site.set_up("License", "solver", "count: 2").await?;
    site.set_up("Account", "physics", "namespaces: [default]").await?;
    site.set_up("Queue", "default", "maxPriority: 1").await?;
    site.set_up("Queue", "routed", "routeTo: [default]").await?;
    let window =
        "nodes: n3, start: '2020-01-01T00:00:00Z', end: '2200-01-01T00:00:00Z', maintenance: true";
    site.set_up("Reservation", "repairs", window).await?;

    site.finish_all(&site.run("succeeded", "").await?, 0).await?;
    site.finish_all(&site.run("failed", "").await?, 3).await?;
    site.submit("cancelled", "cancel: true").await?;
    site.submit("sweep", &format!("array: {{indices: 1-4, parallelism: 2}}, {DECADES}")).await?;
    let [first, _] = site.indices("sweep", [1, 2]).await?;
    site.finish_all(&first, 0).await?;
    site.indices("sweep", [2, 3]).await?;
    site.finish_all(&site.run("retried", &format!("retries: 1, {DECADES}")).await?, 1).await?;
    site.running("retried", 2).await?;
    let mpi = "launch: MPI, command: [mpirun, solve], tasks: 2, tasksPerNode: 1, queue: routed, licenses: {solver: 2}";
    site.run("mpi", &format!("{mpi}, {DECADES}")).await?;
    site.promise("promised", "tasks: 8, priority: 1, walltime: 1h").await?;
    site.held("waiting", "licenses: {solver: 1}, walltime: 1h", Reason::Licenses).await?;
    site.held("suspended", "suspend: true", Reason::Suspended).await?;
    site.held("dependent", "after: [{job: succeeded}, {job: mpi}]", Reason::Dependency).await?;
    charged(&site, 4).await?;
    site.operator.signal(Signal::TERM)?;
    site.operator.wait().await?;

    let mut objects = objects(&site).await?;
    // Only kubelets read the keys, and none belongs in a repository.
    objects.iter_mut().for_each(|it| _ = it.as_object_mut().unwrap().remove("data"));
    Ok(objects)
}

async fn carry_on(stored: &[Value]) -> Result<()> {
    let mut site = Site::with(plain_nodes(3), &["--create-default-queue=false"]).await?;
    site.operator.signal(Signal::TERM)?;
    site.operator.wait().await?;
    for object in stored {
        site.plane.store(&key(object), &object.to_string()).await?;
        assert_types_lose_nothing(object);
    }
    let by_key = |objects: &[Value]| {
        objects.iter().map(|it| (key(it), it.clone())).collect::<BTreeMap<_, _>>()
    };
    let (before, served) = (by_key(stored), by_key(&objects(&site).await?));
    before.iter().for_each(|(key, object)| assert_within(object, &served[key], key));

    site.start_operator().await?;
    site.held("witness", "tasks: 99", Reason::Unschedulable).await?;
    let status = |job: &str| before[&format!("berth.dev/hpcjobs/default/{job}")]["status"].clone();
    assert_eq!(
        serde_json::json!(site.status("promised").await?.reservation),
        status("promised")["reservation"]
    );

    let (mpi, retried) = (site.running("mpi", 1).await?, site.running("retried", 2).await?);
    let [second, third] = site.indices("sweep", [2, 3]).await?;
    let running = [mpi, retried, second, third].concat();
    for pod in &running {
        assert_eq!(
            before[&format!("pods/default/{}", pod.name_any())]["metadata"]["uid"],
            pod.uid().unwrap()
        );
    }
    site.edit("suspended", "suspend: false").await?;
    site.nodes.finish_pods_after(std::time::Duration::from_secs(1));
    for (job, attempts) in [
        ("mpi", 1),
        ("retried", 2),
        ("promised", 1),
        ("waiting", 1),
        ("suspended", 1),
        ("dependent", 1),
    ] {
        assert_eq!(site.reaches(job, Phase::Succeeded).await?.attempts, attempts, "{job}");
    }
    assert_eq!(site.reaches("sweep", Phase::Succeeded).await?.array.unwrap().succeeded, 4);
    assert_eq!(site.released("sweep").await?.len(), 4);
    for job in ["succeeded", "failed", "cancelled"] {
        assert_within(&status(job), &serde_json::json!(site.status(job).await?), job);
    }
    // The four from before, three more indices and six other jobs.
    assert_eq!(charged(&site, 13).await?, 13);
    assert_eq!(site.secrets().await?, []);
    Ok(())
}

async fn charged(site: &Site, least: u64) -> Result<u64> {
    let is_done = |it: &AccountStatus| {
        it.ledger.as_ref().is_some_and(|it| it.attempts >= least && it.settling.is_empty())
    };
    Ok(site.reports("account/physics", is_done).await?.ledger.unwrap().attempts)
}

async fn objects(site: &Site) -> Result<Vec<Value>> {
    let mut list: Value =
        serde_json::from_str(&site.kubectl(&format!("get {KINDS} --output=json")).await?)?;
    let mut objects: Vec<Value> = serde_json::from_value(list["items"].take())?;
    objects
        .iter_mut()
        .for_each(|it| _ = it["metadata"].as_object_mut().unwrap().remove("resourceVersion"));
    Ok(objects)
}

/// Where etcd keeps it.
fn key(object: &Value) -> String {
    let (kind, meta) = (object["kind"].as_str().unwrap().to_lowercase(), &object["metadata"]);
    let plural = if kind.ends_with('s') { kind + "es" } else { kind + "s" };
    let group = object["apiVersion"].as_str().unwrap().split_once('/').map(|(group, _)| group);
    let parts = [group, Some(&plural), meta["namespace"].as_str(), meta["name"].as_str()];
    parts.into_iter().flatten().collect::<Vec<_>>().join("/")
}

/// The operator rewrites a status whole, so a field that its types drop would be lost.
fn assert_types_lose_nothing(object: &Value) {
    fn through<K: DeserializeOwned + Serialize>(object: &Value) -> Value {
        serde_json::json!(K::deserialize(object).unwrap())
    }
    let read = match object["kind"].as_str().unwrap() {
        "HpcJob" => through::<HpcJob>(object),
        "Queue" => through::<Queue>(object),
        "NodeClass" => through::<NodeClass>(object),
        "Account" => through::<Account>(object),
        "License" => through::<License>(object),
        "Reservation" => through::<Reservation>(object),
        _ => return,
    };
    assert_within(&object["status"], &read["status"], &key(object));
}

/// Later versions may add fields.
#[track_caller]
fn assert_within(old: &Value, new: &Value, path: &str) {
    match old {
        Value::Object(fields) => fields
            .iter()
            .for_each(|(name, it)| assert_within(it, &new[name], &format!("{path}.{name}"))),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .for_each(|(at, it)| assert_within(it, &new[at], &format!("{path}[{at}]"))),
        Value::Number(number) => assert_eq!(number.as_f64(), new.as_f64(), "{path}"),
        _ => assert_eq!(old, new, "{path}"),
    }
}
