//! What a pod takes, counted as the kubelet and ResourceQuotas count it.

use berth_scheduler::Resources;
use k8s_openapi::api::core::v1::{Container, PodSpec, PodStatus, ResourceRequirements};

use super::resource::{self, PODS, PORT_PREFIX};

#[derive(Clone, Copy, PartialEq)]
pub enum Counter {
    /// Requests, the pod itself and its host ports.
    Node,
    /// Requests under their plain names, limits as `limits.cpu`, and the pod itself.
    Quota,
}

pub struct Usage {
    /// Once its init containers are done.
    pub running: Resources,
    /// The most that it takes before that.
    pub starting: Resources,
}

impl Usage {
    pub fn peak(mut self) -> Resources {
        self.running.raise_to(&self.starting);
        self.running
    }
}

impl Counter {
    pub fn requirements(self, requirements: Option<&ResourceRequirements>) -> Resources {
        let Some(ResourceRequirements { requests, limits, .. }) = requirements else {
            return Resources::default();
        };
        let mut counted = resource::amounts(requests.as_ref());
        for (name, limit) in resource::named_amounts(limits.as_ref()) {
            if !requests.as_ref().is_some_and(|requests| requests.contains_key(name)) {
                counted.extend([(resource::id(name), limit)]);
            }
            if self == Self::Quota {
                counted.extend([(resource::id(&format!("limits.{name}")), limit)]);
            }
        }
        counted
    }

    pub fn pod(self, spec: &PodSpec, status: Option<&PodStatus>) -> Usage {
        let (mut running, mut starting) = (Resources::default(), Resources::default());
        for init in spec.init_containers.iter().flatten() {
            let mut with_earlier_sidecars = self.container(init, status);
            with_earlier_sidecars += &running;
            starting.raise_to(&with_earlier_sidecars);
            if is_sidecar(init) {
                running = with_earlier_sidecars;
            }
        }
        for container in &spec.containers {
            running += &self.container(container, status);
        }

        let pod_level = self.requirements(spec.resources.as_ref());
        let extra = self.beyond_containers(spec);
        let finish = |containers: Resources| {
            let not_replaced = containers.iter().filter(|&(id, _)| pod_level.get(id) == 0);
            not_replaced.chain(pod_level.iter()).chain(extra.iter()).collect()
        };
        Usage { running: finish(running), starting: finish(starting) }
    }

    /// During a resize, the largest of what is asked, allocated and in force.
    fn container(self, container: &Container, status: Option<&PodStatus>) -> Resources {
        let mut counted = self.requirements(container.resources.as_ref());
        let lists =
            status.into_iter().flat_map(|it| [&it.container_statuses, &it.init_container_statuses]);
        if let Some(actual) = lists.flatten().flatten().find(|it| it.name == container.name) {
            counted.raise_to(&resource::amounts(actual.allocated_resources.as_ref()));
            counted.raise_to(&self.requirements(actual.resources.as_ref()));
        }
        counted
    }

    fn beyond_containers(self, spec: &PodSpec) -> Resources {
        let overhead = ResourceRequirements { limits: spec.overhead.clone(), ..Default::default() };
        let mut extra = self.requirements(Some(&overhead));
        extra.extend([(resource::id(PODS), 1)]);
        match self {
            Self::Node => host_ports(spec).for_each(|port| extra.raise_to(&port)),
            Self::Quota => extra.extend([(resource::id("count/pods"), 1)]),
        }
        extra
    }
}

fn is_sidecar(init: &Container) -> bool {
    init.restart_policy.as_deref() == Some("Always")
}

/// A port is held on all of a node's addresses. That is safe, and seldom too much.
fn host_ports(spec: &PodSpec) -> impl Iterator<Item = Resources> {
    let sidecars = spec.init_containers.iter().flatten().filter(|init| is_sidecar(init));
    let ports = spec.containers.iter().chain(sidecars).flat_map(|it| it.ports.iter().flatten());
    ports.filter_map(|port| {
        let number = port.host_port.filter(|&number| number > 0)?;
        let protocol = port.protocol.as_deref().unwrap_or("TCP");
        Some(Resources::from_iter([(
            resource::id(&format!("{PORT_PREFIX}{number}/{protocol}")),
            1,
        )]))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::model::from_json;

    fn cores(name: &str, cpu: u32) -> Value {
        json!({"name": name, "resources": {"requests": {"cpu": cpu}}})
    }

    fn sidecar(name: &str, cpu: u32) -> Value {
        let mut container = cores(name, cpu);
        container["restartPolicy"] = "Always".into();
        container
    }

    fn on_node(name: &str, spec: Value, status: Value) -> u64 {
        let status: Option<_> = from_json(status);
        Counter::Node.pod(&from_json(spec), status.as_ref()).peak().get(resource::id(name))
    }

    #[test]
    fn an_init_container_counts_with_the_sidecars_before_it_only() {
        let inits = |cpu| json!([sidecar("a", 1), cores("init", cpu), sidecar("b", 2)]);
        let pod = |cpu| json!({"initContainers": inits(cpu), "containers": [cores("main", 2)]});
        assert_eq!(on_node("cpu", pod(1), Value::Null), 5000);
        assert_eq!(on_node("cpu", pod(6), Value::Null), 7000);
    }

    #[test]
    fn pod_level_requests_replace_the_containers_and_overhead_is_added() {
        let pod = json!({
            "containers": [cores("main", 2)],
            "resources": {"requests": {"cpu": 3}},
            "overhead": {"cpu": "250m"},
        });
        assert_eq!(on_node("cpu", pod, Value::Null), 3250);
    }

    #[test]
    fn a_limit_is_the_request_only_where_there_is_none() {
        let resources = json!({"requests": {"cpu": 0}, "limits": {"cpu": 4, "example.com/gpu": 2}});
        let pod = json!({"containers": [{"name": "main", "resources": resources}]});
        assert_eq!(on_node("cpu", pod.clone(), Value::Null), 0);
        assert_eq!(on_node("example.com/gpu", pod, Value::Null), 2);
    }

    #[test]
    fn a_shrinking_container_counts_at_its_old_size() {
        let status = json!({"containerStatuses": [cores("main", 8)]});
        assert_eq!(on_node("cpu", json!({"containers": [cores("main", 2)]}), status), 8000);
    }

    #[test]
    fn host_ports_differ_by_protocol() {
        let ports = json!([{"containerPort": 1, "hostPort": 53, "protocol": "UDP"}]);
        let pod = json!({"containers": [{"name": "main", "ports": ports}]});
        assert_eq!(on_node("host port 53/UDP", pod.clone(), Value::Null), 1);
        assert_eq!(on_node("host port 53/TCP", pod, Value::Null), 0);
    }
}
