//! Whether Berth is installed and at work.

use anyhow::Result;
use berth_crds::{Account, HpcJob, License, NodeClass, Queue, Reservation};
use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::{
    admissionregistration::v1::{ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding},
    authorization::v1::SubjectAccessReview,
    coordination::v1::Lease,
    core::v1::Pod,
};
use kube::{
    Api, Resource, ResourceExt,
    api::{ListParams, PostParams},
};
use serde_json::json;

use super::{
    Findings,
    Verdict::{Problem, Skipped, Warning},
};
use crate::{
    cluster::{Cluster, Scope, permitted},
    job::Job,
    print::{cell, span},
};

const OLDEST_MINOR: u32 = 33;

/// After this long, silence is not just a busy operator or a clock that is off.
const SILENCE: SignedDuration = SignedDuration::from_secs(30);

/// Returns whether all of Berth's kinds are there.
pub async fn check_api(cluster: &Cluster, findings: &mut Findings) -> Result<bool> {
    let version = cluster.client.apiserver_version().await?;
    let is_old =
        version.minor.trim_end_matches('+').parse().is_ok_and(|minor: u32| minor < OLDEST_MINOR);
    let advice = format!("{} is too old: Berth needs 1.{OLDEST_MINOR}", version.git_version);
    findings.judge("kubernetes", Problem.when(is_old, advice), version.git_version);

    let served = match cluster.client.list_api_group_resources(&HpcJob::api_version(&())).await {
        Err(kube::Error::Api(status)) if status.code == 404 => Vec::new(),
        list => list?.resources,
    };
    let kinds = [
        HpcJob::kind,
        Queue::kind,
        NodeClass::kind,
        Reservation::kind,
        Account::kind,
        License::kind,
    ];
    let missing = kinds
        .into_iter()
        .map(|kind| kind(&()))
        .filter(|kind| served.iter().all(|it| it.kind != *kind))
        .join(", ");
    let advice = format!("missing: {missing}. Install Berth's Helm chart");
    findings.judge("crds", Problem.when(!missing.is_empty(), advice), "all are served");
    Ok(missing.is_empty())
}

pub async fn check_operator(cluster: &Cluster, findings: &mut Findings) -> Result<()> {
    let named = ListParams::default().fields("metadata.name=berth");
    match permitted(cluster.everywhere::<Lease>().list(&named).await)? {
        None => findings.add(Skipped, "operator", "you may not read its lease"),
        Some(leases) => {
            check_leader(&leases.items, findings);
            check_pods(cluster, findings).await?;
            let latest = leases
                .iter()
                .max_by_key(|it| it.spec.as_ref().and_then(|it| it.renew_time.clone()));
            if let Some(namespace) = latest.and_then(Lease::namespace) {
                check_rights(cluster, &namespace, findings).await?;
            }
        }
    }
    check_policies(cluster, findings).await?;

    // This needs no more than any user may read.
    let Some(jobs) =
        permitted(cluster.here::<Job>().list(&ListParams::default().match_any()).await)?
    else {
        return Ok(());
    };
    let is_ignored = |job: &&Job| {
        let age = job.creation_timestamp().map(|at| Timestamp::now().duration_since(at.0));
        job.status.is_unanswered() && age > Some(SILENCE)
    };
    let ignored = jobs.iter().find(is_ignored).map(Job::name_any);
    let advice =
        format!("{} has had no answer: the operator is down or far behind", cell(ignored.as_ref()));
    findings.judge(
        "jobs",
        Problem.when(ignored.is_some(), advice),
        format!("none in {} lacks an answer", cluster.namespace),
    );
    Ok(())
}

fn check_leader(leases: &[Lease], findings: &mut Findings) {
    let renewal = |lease: &Lease| {
        let spec = lease.spec.as_ref()?;
        let holder = spec.holder_identity.clone().filter(|it| !it.is_empty())?;
        Some((Timestamp::now().duration_since(spec.renew_time.as_ref()?.0), holder))
    };
    let held = leases.iter().filter_map(renewal).sorted().collect_vec();
    let fault = match &held[..] {
        [] => Some("none leads, so no job starts: see the Deployment berth".into()),
        [(age, holder), ..] if *age > SILENCE => {
            Some(format!("{holder} has been silent for {}, so no job starts", span(age.as_secs())))
        }
        [_, (age, _), ..] if *age <= SILENCE => {
            Some("two lead, from different namespaces: uninstall one".into())
        }
        _ => None,
    };
    findings.judge(
        "operator",
        fault.map(|it| (Problem, it)),
        format!("{} leads", cell(held.first().map(|it| &it.1))),
    );
}

/// Says why a replica does not run.
async fn check_pods(cluster: &Cluster, findings: &mut Findings) -> Result<()> {
    let replicas = ListParams::default()
        .match_any()
        .labels("app.kubernetes.io/name=berth,app.kubernetes.io/component=operator");
    for pod in permitted(cluster.everywhere::<Pod>().list(&replicas).await)?.into_iter().flatten() {
        let status = pod.status.clone().unwrap_or_default();
        let waiting =
            status.container_statuses.into_iter().flatten().find_map(|it| it.state?.waiting);
        let unplaced = status
            .conditions
            .into_iter()
            .flatten()
            .find(|it| it.type_ == "PodScheduled" && it.status == "False");
        if let Some((reason, message)) =
            waiting.map(|it| (it.reason, it.message)).or(unplaced.map(|it| (it.reason, it.message)))
        {
            findings.add(
                Warning,
                "operator",
                format!("pod {}: {} {}", pod.name_any(), cell(reason), cell(message)),
            );
        }
    }
    Ok(())
}

async fn check_rights(cluster: &Cluster, namespace: &str, findings: &mut Findings) -> Result<()> {
    let user = format!("system:serviceaccount:{namespace}:berth");
    let question = json!({"spec": {"user": user, "resourceAttributes": {"verb": "create", "resource": "pods"}}});
    let api: Api<SubjectAccessReview> = cluster.everywhere();
    let review =
        permitted(api.create(&PostParams::default(), &serde_json::from_value(question)?).await)?;
    if review.and_then(|it| it.status).is_some_and(|it| !it.allowed) {
        findings.add(
            Problem,
            "operator",
            format!("{user} may not create pods: run `helm upgrade --install` to restore its role"),
        );
    }
    Ok(())
}

async fn check_policies(cluster: &Cluster, findings: &mut Findings) -> Result<()> {
    let lists = tokio::try_join!(
        cluster.list::<ValidatingAdmissionPolicy>(),
        cluster.list::<ValidatingAdmissionPolicyBinding>()
    );
    let Some((policies, bindings)) = permitted(lists)? else {
        findings.add(Skipped, "admission", "you may not read admission policies");
        return Ok(());
    };
    let faults = ["berth-user", "berth-ticket", "berth-keys", "berth-expiry"].map(|name| {
        let is_there = policies.iter().any(|it| it.name_any() == name)
            && bindings.iter().any(|it| it.name_any() == name);
        Problem.when(
            !is_there,
            format!("the policy {name} or its binding is missing: run `helm upgrade --install`"),
        )
    });
    findings.judge(
        "admission",
        faults.into_iter().flatten(),
        "users, charges and keys cannot be forged",
    );
    Ok(())
}

pub async fn check_own_rights(cluster: &Cluster, findings: &mut Findings) -> Result<()> {
    let (user, submit, read, enter) = tokio::try_join!(
        cluster.user(),
        cluster.may::<Job>("create", None, Scope::Own),
        cluster.may::<Pod>("get", Some("log"), Scope::Own),
        cluster.may::<Pod>("get", Some("exec"), Scope::Own),
    )?;
    let rights =
        [(submit, "submit jobs"), (read, "read their output"), (enter, "enter their pods")];
    let faults = rights.map(|(may, what)| {
        Warning.when(!may, format!("{user} may not {what} in {}", cluster.namespace))
    });
    findings.judge(
        "you",
        faults.into_iter().flatten(),
        format!("{user} may run jobs in {}", cluster.namespace),
    );
    Ok(())
}
