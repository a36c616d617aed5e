//! Pod statuses as a kubelet reports them, written as strategic merge patches.

use std::net::Ipv4Addr;

use k8s_openapi::api::core::v1::{Container, Pod};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

const KILLED_BY_SIGTERM: i32 = 143;
const KILLED_BY_SIGKILL: i32 = 137;

#[derive(Clone, Copy)]
pub enum Ending {
    Exited(i32),
    Deleted,
    DeadlineExceeded,
}

pub fn has_ended(pod: &Pod) -> bool {
    let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
    matches!(phase, Some("Succeeded" | "Failed"))
}

pub fn start_time(pod: &Pod) -> Option<Timestamp> {
    Some(pod.status.as_ref()?.start_time.as_ref()?.0)
}

pub fn running(pod: &Pod, address: Ipv4Addr, now: Timestamp) -> Value {
    let mut status =
        with_containers(pod, "Running", json!({"running": {"startedAt": Time(now)}}), now, now);
    status["podIP"] = json!(address);
    status["podIPs"] = json!([{"ip": address}]);
    status
}

pub fn ended(pod: &Pod, ending: Ending, now: Timestamp) -> Value {
    let started = start_time(pod).unwrap_or(now);
    let state = match ending {
        Ending::Exited(code) => exited(code, started, now),
        _ if start_time(pod).is_some() => exited(KILLED_BY_SIGTERM, started, now),
        _ => {
            json!({"terminated": {"exitCode": KILLED_BY_SIGKILL, "reason": "ContainerStatusUnknown"}})
        }
    };
    let phase = if matches!(ending, Ending::Exited(0)) { "Succeeded" } else { "Failed" };
    let mut status = with_containers(pod, phase, state, started, now);
    if matches!(ending, Ending::DeadlineExceeded) {
        status["reason"] = json!("DeadlineExceeded");
        status["message"] = json!("Pod was active on the node longer than the specified deadline");
    }
    status
}

pub fn rejected(reason: &str, now: Timestamp) -> Value {
    json!({
        "phase": "Failed",
        "reason": reason,
        "message": format!("Pod was rejected: {reason}"),
        "startTime": Time(now),
        "initContainerStatuses": null,
        "containerStatuses": null,
    })
}

/// A status in which init containers have succeeded, and sidecars and the rest are in `state`.
fn with_containers(
    pod: &Pod,
    phase: &str,
    state: Value,
    started: Timestamp,
    now: Timestamp,
) -> Value {
    let completed = exited(0, started, started);
    let init = pod.spec.iter().flat_map(|spec| &spec.init_containers).flatten().map(|init| {
        let is_sidecar = init.restart_policy.as_deref() == Some("Always");
        container(init, if is_sidecar { &state } else { &completed })
    });
    let main =
        pod.spec.iter().flat_map(|spec| &spec.containers).map(|main| container(main, &state));
    let ready = if phase == "Running" { "True" } else { "False" };
    json!({
        "phase": phase,
        "observedGeneration": pod.metadata.generation,
        "startTime": Time(started),
        "initContainerStatuses": init.collect::<Vec<_>>(),
        "containerStatuses": main.collect::<Vec<_>>(),
        "conditions": [
            {"type": "PodScheduled", "status": "True", "lastTransitionTime": Time(started)},
            {"type": "Initialized", "status": "True", "lastTransitionTime": Time(started)},
            {"type": "PodReadyToStartContainers", "status": ready, "lastTransitionTime": Time(now)},
            {"type": "ContainersReady", "status": ready, "lastTransitionTime": Time(now)},
            {"type": "Ready", "status": ready, "lastTransitionTime": Time(now)},
        ],
    })
}

fn container(container: &Container, state: &Value) -> Value {
    let running = state.get("running").is_some();
    json!({
        "name": container.name,
        "image": container.image,
        "imageID": "",
        "restartCount": 0,
        "started": running,
        "ready": running,
        "state": state,
    })
}

fn exited(code: i32, started: Timestamp, finished: Timestamp) -> Value {
    json!({"terminated": {
        "exitCode": code,
        "reason": if code == 0 { "Completed" } else { "Error" },
        "startedAt": Time(started),
        "finishedAt": Time(finished),
    }})
}

/// For a pod with one container, `main`, that was never seen running.
pub fn succeeded_at_once() -> Value {
    let now = Time(Timestamp::now());
    let exit = json!({"exitCode": 0, "reason": "Completed", "startedAt": now, "finishedAt": now});
    let main = json!({"name": "main", "image": "", "imageID": "", "ready": false, "restartCount": 0, "state": {"terminated": exit}});
    json!({"phase": "Succeeded", "startTime": now, "containerStatuses": [main]})
}
