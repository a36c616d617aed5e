//! What a kubelet does unasked: start pods, enforce their deadlines and confirm their deletion.

use std::collections::{HashMap, HashSet};
use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures::channel::mpsc::UnboundedReceiver;
use futures::{StreamExt, future};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::jiff::Timestamp;
use kube::api::{DeleteParams, Patch, PatchParams, Preconditions};
use kube::runtime::controller::{Action, Controller};
use kube::runtime::watcher;
use kube::{Api, Client, ResourceExt, Result};
use serde_json::{Value, json};

use super::status::{self, Ending};

/// In the range set aside for benchmarks, which no real host has.
const FIRST_POD_ADDRESS: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);
const RETRY: Duration = Duration::from_millis(100);

/// An annotation with the seconds for which the pod's program runs.
pub const RUN_FOR: &str = "lab/run-for";

/// An annotation with the code that the program then exits with, if not 0.
pub const EXIT_WITH: &str = "lab/exit-with";

#[derive(Default)]
pub struct Settings {
    /// The nodes whose kubelets are at work.
    pub awake: HashSet<String>,
    /// How long a pod takes to succeed by itself, if it ever does.
    pub run_time: Option<Duration>,
    /// The nodes on which it takes some times as long.
    pub slowdowns: HashMap<String, u32>,
    /// Whether to refuse the next pod, as after a race with another scheduler.
    pub rejects_next: bool,
}

pub struct Kubelets {
    pub client: Client,
    settings: Mutex<Settings>,
    next_address: AtomicU32,
}

impl Kubelets {
    pub fn new(client: Client) -> Self {
        Self {
            client,
            settings: Mutex::default(),
            next_address: FIRST_POD_ADDRESS.to_bits().into(),
        }
    }

    pub fn settings(&self) -> MutexGuard<'_, Settings> {
        self.settings.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn pods_beside(&self, pod: &Pod) -> Api<Pod> {
        Api::namespaced(self.client.clone(), pod.metadata.namespace.as_deref().unwrap_or("default"))
    }

    pub async fn run(self: Arc<Self>, settings_changed: UnboundedReceiver<()>) {
        let tend = |pod: Arc<Pod>, this: Arc<Self>| async move { this.tend(&pod).await };
        Controller::new(Api::all(self.client.clone()), watcher::Config::default())
            .reconcile_all_on(settings_changed)
            .run(tend, |_, _, _| Action::requeue(RETRY), self)
            .for_each(|_| future::ready(()))
            .await;
    }

    /// Writes `status` unless the pod has changed since it was read, and says whether it did.
    pub async fn report(&self, pod: &Pod, status: Value) -> Result<bool> {
        let metadata = json!({"resourceVersion": pod.resource_version()});
        let patch = Patch::Strategic(json!({"metadata": metadata, "status": status}));
        match self
            .pods_beside(pod)
            .patch_status(&pod.name_any(), &PatchParams::default(), &patch)
            .await
        {
            Err(kube::Error::Api(status)) if status.is_conflict() => Ok(false),
            written => written.map(|_| true),
        }
    }

    /// Takes one step. Its write comes back through the watch, and prompts the next.
    async fn tend(&self, pod: &Pod) -> Result<Action> {
        let node = pod.spec.as_ref().and_then(|spec| spec.node_name.as_ref());
        if !node.is_some_and(|node| self.settings().awake.contains(node)) {
            return Ok(Action::await_change());
        }
        let now = Timestamp::now();
        if status::has_ended(pod) {
            self.confirm_deletion(pod).await?;
        } else if pod.metadata.deletion_timestamp.is_some() {
            self.report(pod, status::ended(pod, Ending::Deleted, now)).await?;
        } else if status::start_time(pod).is_none() {
            if std::mem::take(&mut self.settings().rejects_next) {
                self.report(pod, status::rejected("OutOfcpu", now)).await?;
                return Ok(Action::await_change());
            }
            let address = self.next_address.fetch_add(1, Ordering::Relaxed).into();
            self.report(pod, status::running(pod, address, now)).await?;
        } else if let Some((due, ending)) = self.next_ending(pod) {
            if due > now {
                return Ok(Action::requeue(due.duration_since(now).unsigned_abs()));
            }
            // A deadline may have been shortened to a time that had passed.
            let at = if matches!(ending, Ending::DeadlineExceeded) { now } else { due };
            self.report(pod, status::ended(pod, ending, at)).await?;
        }
        Ok(Action::await_change())
    }

    fn next_ending(&self, pod: &Pod) -> Option<(Timestamp, Ending)> {
        let started = status::start_time(pod)?;
        let deadline = pod.spec.as_ref()?.active_deadline_seconds;
        let deadline = deadline.map(|seconds| Duration::from_secs(seconds.unsigned_abs()));
        let Settings { run_time, slowdowns, .. } = &*self.settings();
        let slowdown = slowdowns.get(pod.spec.as_ref()?.node_name.as_ref()?).unwrap_or(&1);
        let (run_time, code) =
            script(pod).map_or((*run_time, 0), |(time, code)| (Some(time), code));
        [
            (deadline, Ending::DeadlineExceeded),
            (run_time.map(|time| time * *slowdown), Ending::Exited(code)),
        ]
        .into_iter()
        .filter_map(|(after, ending)| Some((started + after?, ending)))
        .min_by_key(|(due, _)| *due)
    }

    async fn confirm_deletion(&self, pod: &Pod) -> Result<()> {
        // A client that dies during its delete can leave a pod with no grace and no finalizer.
        let is_left = |grace| grace > 0 || pod.finalizers().is_empty();
        if pod.metadata.deletion_grace_period_seconds.is_some_and(is_left) {
            let same_pod = Preconditions { uid: pod.uid(), resource_version: None };
            let at_once = DeleteParams::default().grace_period(0).preconditions(same_pod);
            self.pods_beside(pod).delete(&pod.name_any(), &at_once).await?;
        }
        Ok(())
    }
}

/// The run time and exit code in a pod's annotations. As under the agent, the first pod of an MPI
/// job does nothing until it knows its gang.
fn script(pod: &Pod) -> Option<(Duration, i32)> {
    let notes = pod.annotations();
    let command = pod.spec.as_ref()?.containers[0].command.as_deref().unwrap_or_default();
    let has_role = |role: &str| command.iter().any(|word| word == role);
    if has_role("lead") && !notes.contains_key("berth.dev/gang") {
        return None;
    }
    let code = notes.get(EXIT_WITH).and_then(|code| code.parse().ok()).unwrap_or(0);
    Some((Duration::from_secs(notes.get(RUN_FOR)?.parse().ok()?), code))
}
