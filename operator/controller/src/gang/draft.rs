//! The volumes and the init container that Berth adds to a pod.

use std::collections::BTreeMap;

use berth_agent::contract;
use k8s_openapi::api::core::v1::{
    Capabilities, Container, ContainerPort, DownwardAPIVolumeFile, DownwardAPIVolumeSource,
    EmptyDirVolumeSource, ObjectFieldSelector, PodSpec, ResourceClaim, SeccompProfile,
    SecretVolumeSource, SecurityContext, Volume, VolumeMount,
};

use super::{
    names,
    script::{PROLOGUE_FILE, SCRIPT_FILE},
};

pub const AGENT_CONTAINER: &str = "berth-agent";

/// Reaches the first pod's agent as [`contract::GANG_FILE`].
pub const GANG_ANNOTATION: &str = "berth.dev/gang";

/// Reaches each pod's agent as [`contract::DEADLINE_FILE`].
pub const DEADLINE_ANNOTATION: &str = "berth.dev/deadline";

/// A script travels as a file made from this annotation. In an argument or a variable,
/// Kubernetes would expand its `$(VAR)` and `$$`.
pub const SCRIPT_ANNOTATION: &str = "berth.dev/script";
pub const PROLOGUE_ANNOTATION: &str = "berth.dev/prologue";

/// Holds the files made from annotations.
const JOB_DIR: &str = "/run/berth/job";
const AGENT_VOLUME: &str = "berth-agent";
const HOSTS: &str = "/etc/hosts";
const SHARED_MEMORY: &str = "/dev/shm";

/// A pod in the making, with its `main` container at hand.
pub struct Draft {
    pub annotations: BTreeMap<String, String>,
    pub spec: PodSpec,
    pub main: Container,
}

impl Draft {
    fn mount(&mut self, path: &str, volume: Volume) -> VolumeMount {
        let mount = VolumeMount {
            name: volume.name.clone(),
            mount_path: path.into(),
            ..Default::default()
        };
        self.spec.volumes.get_or_insert_default().push(volume);
        self.main.volume_mounts.get_or_insert_default().push(mount.clone());
        mount
    }

    /// A container's own /dev/shm is 64 MiB, which MPI libraries soon outgrow.
    pub fn share_memory(&mut self) {
        let mut mounts = self.main.volume_mounts.iter().flatten();
        if !mounts.any(|mount| mount.mount_path.trim_end_matches('/') == SHARED_MEMORY) {
            let memory = EmptyDirVolumeSource { medium: Some("Memory".into()), size_limit: None };
            self.mount(SHARED_MEMORY, Volume { empty_dir: Some(memory), ..volume("berth-shm") });
        }
    }

    /// The template cannot set main's resources, so main gets the claims that no other names.
    pub fn claim_devices(&mut self) {
        let others = self.spec.containers.iter().chain(self.spec.init_containers.iter().flatten());
        let named: Vec<_> =
            others.filter_map(|it| it.resources.as_ref()?.claims.as_ref()).flatten().collect();
        for claim in self.spec.resource_claims.iter().flatten() {
            if named.iter().all(|it| it.name != claim.name) {
                let claims =
                    self.main.resources.get_or_insert_default().claims.get_or_insert_default();
                claims.push(ResourceClaim { name: claim.name.clone(), request: None });
            }
        }
    }

    pub fn install_agent(&mut self, image: &str) {
        let home = Volume { empty_dir: Some(Default::default()), ..volume(AGENT_VOLUME) };
        let mount = self.mount(contract::HOME_DIR, home);
        // With main's CPU and memory it passes the same quotas, and adds nothing to the pod's request.
        let mut resources = self.main.resources.clone().unwrap_or_default();
        resources.claims = None;
        for list in [&mut resources.requests, &mut resources.limits].into_iter().flatten() {
            list.retain(|name, _| name == "cpu" || name == "memory");
        }
        let pod_is_root =
            self.spec.security_context.as_ref().is_some_and(|it| it.run_as_user == Some(0));
        self.spec.init_containers.get_or_insert_default().push(Container {
            name: AGENT_CONTAINER.into(),
            image: Some(image.into()),
            command: Some(vec![contract::IN_IMAGE.into(), "install".into()]),
            resources: Some(resources),
            volume_mounts: Some(vec![mount]),
            security_context: Some(SecurityContext {
                run_as_non_root: Some(!pod_is_root),
                allow_privilege_escalation: Some(false),
                read_only_root_filesystem: Some(true),
                capabilities: Some(Capabilities { drop: Some(vec!["ALL".into()]), add: None }),
                seccomp_profile: Some(SeccompProfile {
                    type_: "RuntimeDefault".into(),
                    localhost_profile: None,
                }),
                ..Default::default()
            }),
            ..Default::default()
        });
    }

    pub fn mount_job_files(&mut self) {
        let file = |(path, annotation): (&str, &str)| DownwardAPIVolumeFile {
            path: path[JOB_DIR.len() + 1..].into(),
            field_ref: Some(ObjectFieldSelector {
                field_path: format!("metadata.annotations['{annotation}']"),
                api_version: None,
            }),
            ..Default::default()
        };
        let items = [
            (SCRIPT_FILE, SCRIPT_ANNOTATION),
            (contract::GANG_FILE, GANG_ANNOTATION),
            (contract::DEADLINE_FILE, DEADLINE_ANNOTATION),
        ]
        .map(file);
        let prologue = self
            .annotations
            .contains_key(PROLOGUE_ANNOTATION)
            .then(|| file((PROLOGUE_FILE, PROLOGUE_ANNOTATION)));
        let items = items.into_iter().chain(prologue).collect();
        let files = DownwardAPIVolumeSource { items: Some(items), default_mode: Some(0o555) };
        self.mount(JOB_DIR, Volume { downward_api: Some(files), ..volume("berth-job") });
    }

    /// A batch script calls its pods by their nodes' names. The agent adds those to a copy of
    /// /etc/hosts, since only root may write the kubelet's own.
    pub fn name_hosts(&mut self, node: &str) {
        if self.spec.host_network != Some(true) {
            self.spec.hostname = Some(names::host(node)).filter(|name| !name.is_empty());
        }
        let mounts = self.main.volume_mounts.get_or_insert_default();
        if mounts.iter().all(|mount| mount.mount_path != HOSTS) {
            mounts.push(VolumeMount {
                name: AGENT_VOLUME.into(),
                mount_path: HOSTS.into(),
                sub_path: Some(contract::HOSTS_COPY.into()),
                ..Default::default()
            });
        }
    }

    pub fn join_gang(&mut self, key_secret: &str) {
        let keys =
            SecretVolumeSource { secret_name: Some(key_secret.into()), ..Default::default() };
        self.mount(contract::KEYS_DIR, Volume { secret: Some(keys), ..volume("berth-keys") });
        // Under hostNetwork this becomes a host port, which keeps two gangs off one node.
        let port = ContainerPort { container_port: contract::PORT.into(), ..Default::default() };
        self.main.ports.get_or_insert_default().push(port);
    }
}

fn volume(name: &str) -> Volume {
    Volume { name: name.into(), ..Default::default() }
}
