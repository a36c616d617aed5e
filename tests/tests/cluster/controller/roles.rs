//! The chart's roles and NetworkPolicies, and the bounds on the operator's own account.

use anyhow::Result;
use berth_crds::{Phase, Reason};
use berth_lab::{ControlPlane, Run, wait_for};
use k8s_openapi::api::{apps::v1::Deployment, networking::v1::NetworkPolicy};
use kube::{
    Api, ResourceExt,
    core::{Selector, SelectorExt},
};
use serde_json::{Value, json};

use super::Site;
use crate::jobs::assert_mentions;

const AS_OPERATOR: &str = "--as=system:serviceaccount:berth-system:berth";

#[tokio::test]
async fn each_role_may_do_its_own_work_and_no_more() -> Result<()> {
    let site = Site::new(1).await?;
    site.kubectl("create rolebinding viewer --clusterrole=berth-viewer --user=viewer").await?;
    site.kubectl("create rolebinding submitter --clusterrole=berth-submitter --user=submitter")
        .await?;
    site.kubectl(
        "create clusterrolebinding admin --clusterrole=berth-administrator --user=administrator",
    )
    .await?;
    let users = ["viewer", "submitter", "administrator"];
    // Each action, and how many of those users are refused it.
    for (action, refused) in [
        ("list hpcjobs", 0),
        ("list queues.berth.dev", 0),
        ("get pods --subresource=log", 0),
        ("create hpcjobs", 1),
        ("delete hpcjobs", 1),
        ("create pods --subresource=exec", 1),
        ("list hpcjobs --namespace=other", 2),
        ("list accounts.berth.dev", 2),
        ("patch queues.berth.dev", 2),
        ("create reservations.berth.dev", 2),
        ("patch nodes", 2),
        ("patch hpcjobs --subresource=status", 3),
        ("patch accounts.berth.dev --subresource=status", 3),
        ("create pods", 3),
        ("patch pods", 3),
        ("get secrets", 3),
    ] {
        for (rank, user) in users.iter().enumerate() {
            let may = site.kubectl(&format!("auth can-i {action} --as={user}")).await.is_ok();
            assert_eq!(may, rank >= refused, "{user}: {action}");
        }
    }
    Ok(())
}

#[tokio::test]
async fn the_operator_can_delete_only_keys_and_jobs_that_have_expired() -> Result<()> {
    let site = Site::new(1).await?;
    site.kubectl("create secret generic password").await?;
    site.finish_all(&site.run("kept", "").await?, 0).await?;
    site.reaches("kept", Phase::Succeeded).await?;
    site.run("running", "ttlAfterFinished: 0s").await?;
    for (action, words) in [
        ("delete secret password", "no Secret but a job's keys"),
        ("create secret generic token", "no Secret but a job's keys"),
        ("delete hpcjob kept", "only a finished job with a ttlAfterFinished"),
        ("delete hpcjob running", "only a finished job with a ttlAfterFinished"),
    ] {
        let refusal = site.kubectl(&format!("{action} {AS_OPERATOR}")).await.expect_err(action);
        assert_mentions(&refusal.to_string(), words);
    }
    Ok(())
}

#[tokio::test]
async fn network_policies_select_the_operator_and_the_pods_of_jobs() -> Result<()> {
    let plane = ControlPlane::start().await?;
    let refusal =
        plane.install_chart(&["--set=networkPolicy.jobNamespaces={default}"]).await.unwrap_err();
    assert_mentions(&refusal.to_string(), "need networkPolicy.enabled");
    let peers = json!([{"namespaceSelector": {"matchLabels": {"team": "monitoring"}}}]);
    let values = json!({"enabled": true, "jobNamespaces": ["default"], "operatorPeers": peers});
    plane.install_chart(&[&format!("--set-json=networkPolicy={values}")]).await?;
    let policy = async |namespace, name| {
        let spec = Api::<NetworkPolicy>::namespaced(plane.client(), namespace)
            .get(name)
            .await?
            .spec
            .unwrap();
        anyhow::Ok((Selector::try_from(spec.pod_selector.unwrap())?, json!(spec.ingress)))
    };

    let (selector, ingress) = policy("berth-system", "berth").await?;
    let operator =
        Api::<Deployment>::namespaced(plane.client(), "berth-system").get("berth").await?;
    assert!(selector.matches(&operator.spec.unwrap().template.metadata.unwrap().labels.unwrap()));
    assert_eq!(ingress[0]["from"], peers);

    let (selector, ingress) = policy("default", "berth-jobs").await?;
    let _nodes = berth_lab::SimulatedNodes::start(&plane, super::plain_nodes(1)).await?;
    let _operator = plane.start_operator(&[]).await?;
    let pods = crate::jobs::Jobs::new(&plane, "default").run("job", "").await?;
    assert!(selector.matches(pods[0].labels()) && !selector.matches(&Default::default()));
    assert_eq!(ingress, json!([{"from": [{"podSelector": {}}]}]));
    Ok(())
}

#[tokio::test]
async fn an_administrator_can_try_berth_as_a_user() -> Result<()> {
    let site = Site::new(1).await?;
    let jobs = async || site.plane.berth().await?.args(["jobs", "--as=sue"]).run().await;
    assert_mentions(&format!("{:#}", jobs().await.unwrap_err()), r#"User "sue" cannot"#);
    site.kubectl("create rolebinding sue --clusterrole=berth-viewer --user=sue").await?;
    wait_for("the role to take effect", || async { Ok(jobs().await.ok().map(drop)) }).await
}

#[tokio::test]
async fn the_example_policy_pins_a_namespaces_user_and_groups() -> Result<()> {
    let site = Site::new(1).await?;
    site.kubectl("annotate namespace default example.com/gids=1000,2001").await?;
    site.kubectl("label namespace default example.com/uid=1000").await?;
    site.plane.apply(include_str!("../../../../examples/user-ids.yaml")).await?;
    wait_for("the policy to take effect", || async {
        Ok(site.kubectl("run canary --image=a --dry-run=server").await.err())
    })
    .await?;

    let own = "runAsUser: 1000, runAsGroup: 1000, supplementalGroupsPolicy: Strict";
    let job = |of_pod: &str, of_main: &str| {
        format!(
            "script: a, template: {{spec: {{securityContext: {{{of_pod}}}, containers: [{{name: main, securityContext: {{{of_main}}}}}]}}}}"
        )
    };
    site.run("own", &job(&format!("{own}, supplementalGroups: [2001]"), "")).await?;
    for (name, spec, words) in [
        ("unset", job("", ""), "runAsUser to 1000"),
        ("user", job(own, "runAsUser: 1001"), "runAsUser to 1000"),
        ("group", job(&format!("{own}, fsGroup: 2002"), ""), "no group but 1000,2001"),
        ("image", job("runAsUser: 1000, runAsGroup: 1000", ""), "to Strict"),
    ] {
        assert_mentions(&site.held(name, &spec, Reason::AdmissionDenied).await?, words);
    }

    site.kubectl("label namespace default pod-security.kubernetes.io/enforce=restricted").await?;
    let (_, shown) = include_str!("../../../../docs/security.md").rsplit_once("```yaml\n").unwrap();
    let template: Value = serde_saphyr::from_str(shown.split_once("```").unwrap().0)?;
    site.run("documented", &format!("script: a, template: {template}")).await.map(drop)
}
