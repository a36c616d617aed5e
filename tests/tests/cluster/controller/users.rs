//! Who a job's user is, and that nobody can claim another's name.

use anyhow::Result;
use berth_crds::{Phase, Reason};
use berth_lab::{Run, wait_for};
use kube::ResourceExt;

use super::Site;
use crate::jobs::{assert_mentions, manifest};

impl Site {
    async fn submit_as(&self, user: &str, name: &str, spec: &str) -> Result<String> {
        let file = self.plane.dir().join(format!("{name}.json"));
        std::fs::write(&file, manifest(name, spec).to_string())?;
        self.plane.kubectl().args(["create", "--as", user, "-f"]).arg(file).run().await
    }

    async fn with_users(nodes: u32) -> Result<Self> {
        let site = Self::new(nodes).await?;
        site.kubectl("create role all --verb=* --resource=hpcjobs.berth.dev,pods").await?;
        site.kubectl("create rolebinding all --role=all --user=ann --user=bob --user=portal")
            .await?;
        Ok(site)
    }
}

#[tokio::test]
async fn nobody_can_submit_edit_or_be_charged_in_anothers_name() -> Result<()> {
    let site = Site::with_users(1).await?;
    let refusal = site.submit_as("bob", "forged", "user: ann").await.unwrap_err();
    assert_mentions(&refusal.to_string(), "must be your own name, which is bob");
    site.submit_as("ann", "own", "user: ann, suspend: true, command: [a]").await?;

    let patch = async |user, spec| {
        site.kubectl(&format!(r#"patch hpcjob own --as={user} --type=merge -p {{"spec":{spec}}}"#))
            .await
    };
    for edit in [r#"{"command":["b"]}"#, r#"{"command":null}"#, r#"{"tasks":2}"#] {
        assert_mentions(&patch("bob", edit).await.unwrap_err().to_string(), "another user's job");
    }
    for edit in [r#"{"user":"bob"}"#, r#"{"user":null}"#] {
        assert_mentions(&patch("bob", edit).await.unwrap_err().to_string(), "cannot be changed");
    }
    patch("ann", r#"{"command":["c"]}"#).await?;
    patch("bob", r#"{"suspend":false,"walltime":"1h"}"#).await?;
    let pod = site.running("own", 1).await?[0].name_any();
    assert_eq!(site.status("own").await?.user.unwrap(), "ann");

    site.kubectl(&format!("label pod {pod} --as=bob note=fine")).await?;
    for edit in
        ["annotate berth.dev/ticket={}", "annotate berth.dev/ticket-", "label berth.dev/attempt=2"]
    {
        let (verb, change) = edit.split_once(' ').unwrap();
        let refusal =
            site.kubectl(&format!("{verb} pod {pod} --as=bob --overwrite {change}")).await;
        assert_mentions(&refusal.unwrap_err().to_string(), "Only Berth may write");
    }
    let forged = "run forged --as=bob --image=a --labels=berth.dev/job-uid=a --annotations=berth.dev/ticket={}";
    assert_mentions(&site.kubectl(forged).await.unwrap_err().to_string(), "Only Berth may write");
    Ok(())
}

#[tokio::test]
async fn caps_go_by_checked_names_and_else_by_namespace() -> Result<()> {
    let site = Site::with_users(2).await?;
    site.set_up("Queue", "default", "perUser: {runningJobs: 1}").await?;
    site.set_up("Queue", "named", "requireUser: true").await?;
    site.submit_as("ann", "anns", "user: ann").await?;
    site.submit_as("bob", "bobs", "user: bob").await?;
    site.submit_as("ann", "nameless", "").await?;
    for job in ["anns", "bobs", "nameless"] {
        site.reaches(job, Phase::Running).await?;
    }
    site.held("nameless-too", "", Reason::Quota).await?;
    assert_mentions(&site.held("refused", "queue: named", Reason::QueueLimit).await?, "spec.user");

    site.kubectl("delete validatingadmissionpolicybinding berth-user").await?;
    wait_for("the policy to lapse", || async {
        Ok(site.submit_as("bob", "unchecked", "queue: named, user: ann").await.ok())
    })
    .await?;
    site.waits("unchecked", Reason::QueueLimit).await.map(drop)
}
