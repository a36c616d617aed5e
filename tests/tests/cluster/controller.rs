//! The operator against a real API server and etcd, under the chart's own RBAC.

mod accounts;
mod admission;
mod arrays;
mod autoscaling;
mod charging;
mod checkpoints;
mod commands;
mod dashboard;
mod dependencies;
mod devices;
mod disruption;
mod doctor;
mod extender;
mod faults;
mod gitops;
mod guests;
mod install;
mod lifecycle;
mod monitoring;
mod neighbours;
mod placement;
mod pods;
mod preemption;
mod promises;
mod queues;
mod recovery;
mod reservations;
mod roles;
mod routing;
mod scarcity;
mod slow_nodes;
mod stored;
mod tenancy;
mod topology;
mod users;
mod validation;
mod volumes;
mod walltime;

use std::ops::Deref;

use anyhow::Result;
use berth_crds::{NodeClassStatus, Queue};
use berth_lab::{ControlPlane, Operator, Run, SimulatedNode, SimulatedNodes};
use k8s_openapi::{api::core::v1::Pod, jiff::Timestamp};
use kube::Api;
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpStream, ToSocketAddrs},
};

use crate::jobs::{Jobs, fields};

/// Short, so that a successor need not wait long for a killed operator.
const LEASE: &str = "--lease-duration=3s";

/// A cluster of its own with Berth installed. Derefs to the jobs of the `default` namespace.
struct Site {
    operator: Operator,
    nodes: SimulatedNodes,
    jobs: Jobs,
    plane: ControlPlane,
}

/// `object` may be followed by its namespace, as in `hpcjob/solve -n physics`.
async fn set_status(plane: &ControlPlane, object: &str, status: &str) -> Result<()> {
    let patch = json!({"status": fields(status)}).to_string();
    let flags = ["--subresource=status", "--type=merge", "--patch", &patch];
    plane.kubectl().arg("patch").args(object.split(' ')).args(flags).run().await.map(drop)
}

/// Nodes `n1`, `n2` and so on, of 4 cores and 16 GiB.
fn plain_nodes(count: u32) -> impl Iterator<Item = SimulatedNode> {
    (1..=count).map(|number| SimulatedNode::new(format!("n{number}")))
}

/// The same in zones `a`, `a`, `b`, `b` and so on.
fn zoned_nodes(count: u32) -> impl Iterator<Item = SimulatedNode> {
    let zones = ["a", "a", "b", "b", "c", "c"];
    plain_nodes(count).zip(zones).map(|(node, zone)| node.label("zone", zone))
}

/// The whole answer to a request such as `GET /healthz`.
async fn http(server: impl ToSocketAddrs, request: &str, host: &str) -> Result<String> {
    let (mut stream, mut answer) = (TcpStream::connect(server).await?, String::new());
    stream.write_all(format!("{request} HTTP/1.0\r\nHost: {host}\r\n\r\n").as_bytes()).await?;
    stream.read_to_string(&mut answer).await?;
    Ok(answer)
}

impl Site {
    async fn new(nodes: u32) -> Result<Self> {
        Self::with(plain_nodes(nodes), &[]).await
    }

    async fn with(nodes: impl IntoIterator<Item = SimulatedNode>, flags: &[&str]) -> Result<Self> {
        let plane = ControlPlane::start().await?;
        plane.install_chart(&[]).await?;
        let nodes = SimulatedNodes::start(&plane, nodes).await?;
        let operator = plane.start_operator(flags).await?;
        // A test that redefines the default queue must not race with its creation.
        if !flags.contains(&"--create-default-queue=false") {
            let queues = Api::<Queue>::all(plane.client());
            berth_lab::wait_for("the default queue", || async {
                Ok(queues.get_opt("default").await?)
            })
            .await?;
        }
        Ok(Self { operator, nodes, jobs: Jobs::new(&plane, "default"), plane })
    }

    async fn kill_operator(&self) -> Result<()> {
        self.operator.kill().await
    }

    async fn start_operator(&mut self) -> Result<()> {
        self.operator = self.plane.start_operator(&[LEASE]).await?;
        Ok(())
    }

    /// Applies an object whose other fields are written on one line.
    async fn apply(&self, api_version: &str, kind: &str, name: &str, rest: &str) -> Result<()> {
        let mut object = fields(rest);
        object["apiVersion"] = api_version.into();
        object["kind"] = kind.into();
        object["metadata"]["name"] = name.into();
        self.plane.apply(&object.to_string()).await.map(drop)
    }

    async fn define(&self, kind: &str, name: &str, spec: &str) -> Result<()> {
        self.apply("berth.dev/v1alpha1", kind, name, &format!("spec: {{{spec}}}")).await
    }

    /// Waits for a NodeClass's status.
    async fn class(
        &self,
        name: &str,
        holds: impl Fn(&NodeClassStatus) -> bool,
    ) -> Result<NodeClassStatus> {
        self.reports(&format!("nodeclass/{name}"), holds).await
    }

    /// Waits for a status that answers the latest spec of an object such as `queue/default`.
    async fn reports<S: DeserializeOwned>(
        &self,
        object: &str,
        holds: impl Fn(&S) -> bool,
    ) -> Result<S> {
        berth_lab::wait_for(&format!("the status of {object}"), || async {
            let text = self.kubectl(&format!("get {object} --ignore-not-found -o json")).await?;
            let mut object: serde_json::Value = serde_json::from_str(&text).unwrap_or_default();
            let is_current =
                object["status"]["observedGeneration"] == object["metadata"]["generation"];
            Ok(serde_json::from_value(object["status"].take())
                .ok()
                .filter(|it| is_current && holds(it)))
        })
        .await
    }

    /// Defines an object, and waits until the operator has seen it.
    async fn set_up(&self, kind: &str, name: &str, spec: &str) -> Result<()> {
        self.define(kind, name, spec).await?;
        self.reports(&format!("{kind}/{name}"), |it: &serde_json::Value| it.is_object())
            .await
            .map(drop)
    }

    async fn tenant(&self, namespace: &str) -> Result<Jobs> {
        self.plane.create_namespace(namespace).await?;
        Ok(Jobs::new(&self.plane, namespace))
    }

    async fn finish_all(&self, pods: &[Pod], exit_code: i32) -> Result<()> {
        for pod in pods {
            self.nodes.finish(pod, exit_code).await?;
        }
        Ok(())
    }

    /// Another scheduler's pod, with no deadline.
    async fn foreign_pod(&self, name: &str, node: &str, container: &str) -> Result<()> {
        let spec = format!(
            "spec: {{nodeName: {node}, containers: [{{name: app, image: app, {container}}}]}}"
        );
        self.apply("v1", "Pod", name, &spec).await
    }

    /// Waits until a pod is bound, and returns its node.
    async fn bound(&self, pod: &str) -> Result<String> {
        berth_lab::wait_for(&format!("pod {pod} to be bound"), || async {
            Ok(self.pods.get(pod).await?.spec.and_then(|spec| spec.node_name))
        })
        .await
    }

    /// Waits until a pod's scheduler says why it is not bound, in words that contain `part`.
    async fn unscheduled(&self, pod: &str, part: &str) -> Result<()> {
        let message = async || {
            let conditions = self.pods.get(pod).await?.status.and_then(|it| it.conditions);
            let scheduled = conditions.into_iter().flatten().find(|it| it.type_ == "PodScheduled");
            anyhow::Ok(scheduled.map(|it| it.message.unwrap_or("bound".into())).unwrap_or_default())
        };
        let is_settled = |text: &String| text.contains(part) || text == "bound";
        let wait =
            berth_lab::wait_for(part, || async { Ok(Some(message().await?).filter(is_settled)) });
        wait.await.ok();
        crate::jobs::assert_mentions(&message().await?, part);
        Ok(())
    }

    async fn set_status(&self, object: &str, status: &str) -> Result<()> {
        set_status(&self.plane, object, status).await
    }

    /// Records a first attempt on n1, as a leader does before it makes anything.
    async fn record_start(&self, job: &str, tasks: u32, key_secret: Option<&str>) -> Result<()> {
        let status = format!(
            "phase: Starting, queue: default, attempts: 1, startedAt: '{}', keySecret: {}, \
             allocation: [{{node: n1, tasks: {tasks}}}], \
             charge: {{account: default, cores: {tasks}, coreSeconds: 0}}",
            Timestamp::now(),
            json!(key_secret),
        );
        self.set_status(&format!("hpcjob/{job}"), &status).await
    }

    async fn kubectl(&self, words: &str) -> Result<String> {
        self.plane.kubectl().args(words.split(' ')).run().await
    }

    /// Has the API server refuse, with 403, the writes for which a CEL expression holds.
    async fn refuse(&self, rule: &str, when: &str) -> Result<()> {
        const GROUP: &str = "admissionregistration.k8s.io/v1";
        let canary =
            "{apiGroups: [''], apiVersions: [v1], resources: [configmaps], operations: [CREATE]}";
        let policy = format!(
            r#"spec: {{matchConstraints: {{resourceRules: [{canary}, {{apiVersions: ['*'], {rule}}}]}},
               validations: [{{expression: "object.kind != 'ConfigMap' && !({when})", reason: Forbidden, message: site policy}}]}}"#
        );
        self.apply(GROUP, "ValidatingAdmissionPolicy", "site", &policy).await?;
        let binding = "spec: {policyName: site, validationActions: [Deny]}";
        self.apply(GROUP, "ValidatingAdmissionPolicyBinding", "site", binding).await?;
        berth_lab::wait_for("the policy to take effect", || async {
            Ok(self.kubectl("create configmap canary --dry-run=server").await.err().map(drop))
        })
        .await
    }
}

impl Deref for Site {
    type Target = Jobs;

    fn deref(&self) -> &Jobs {
        &self.jobs
    }
}
