//! Builds a job's pods.

use std::{collections::BTreeMap, sync::Arc};

use berth_agent::contract;
use berth_crds::{HpcJobSpec, Walltime, hpc_job::MAIN_CONTAINER, labels};
use k8s_openapi::{
    api::core::v1::{
        Capabilities, Container, ContainerPort, DownwardAPIVolumeFile, DownwardAPIVolumeSource,
        EmptyDirVolumeSource, EnvVar, ObjectFieldSelector, Pod, PodSpec, SeccompProfile,
        SecretVolumeSource, SecurityContext, Toleration, Volume, VolumeMount,
    },
    jiff::Timestamp,
};

use super::{Identity, Member, output, requirements, task_cpu};
use crate::{
    Settings,
    model::{job::LiveJob, pod::grace_seconds, policy::Limits, ticket::Ticket},
    policy::Route,
};

pub const AGENT_CONTAINER: &str = "berth-agent";

/// Reaches the first pod's agent as [`contract::GANG_FILE`].
pub const GANG_ANNOTATION: &str = "berth.dev/gang";

/// Reaches each pod's agent as [`contract::DEADLINE_FILE`].
pub const DEADLINE_ANNOTATION: &str = "berth.dev/deadline";

/// A script travels as a file made from this annotation. In an argument or a variable,
/// Kubernetes would expand its `$(VAR)` and `$$`.
const SCRIPT_ANNOTATION: &str = "berth.dev/script";

/// Holds the files made from annotations.
const JOB_DIR: &str = "/run/berth/job";
const SCRIPT_FILE: &str = "/run/berth/job/script";
const SHARED_MEMORY: &str = "/dev/shm";

/// What all pods of one attempt have in common.
#[derive(Clone, Debug)]
pub struct Blueprint {
    /// With its queue's defaults.
    pub spec: Arc<HpcJobSpec>,
    identity: Identity,
    settings: Arc<Settings>,
    limits: Limits,
    nodes: usize,
    deadline: Option<Timestamp>,
    max_deadline: Option<Timestamp>,
    key_secret: Option<String>,
    ticket: Option<String>,
}

/// A pod in the making, with its `main` container at hand.
struct Draft {
    annotations: BTreeMap<String, String>,
    spec: PodSpec,
    main: Container,
}

impl Blueprint {
    /// For the job's latest attempt.
    pub fn new(job: LiveJob, route: &Route, limits: Limits, settings: &Arc<Settings>) -> Self {
        Self {
            spec: route.complete(job.spec),
            identity: Identity::of(job),
            settings: settings.clone(),
            limits,
            nodes: job.status.allocation.len(),
            deadline: job.deadline(),
            max_deadline: job.status.max_deadline.as_ref().map(|time| time.0),
            key_secret: job.status.key_secret.clone(),
            ticket: Ticket::of(job).map(|ticket| serde_json::json!(ticket).to_string()),
        }
    }

    /// A pod like the job's own, but for what differs between jobs and attempts.
    pub fn sample(mut self, walltime: Option<Walltime>, now: Timestamp) -> Pod {
        self.identity = Identity::new("dry-run", "0", self.identity.array_index, 0);
        self.deadline = walltime.map(|walltime| now + walltime.duration());
        self.max_deadline = self.deadline;
        self.key_secret = self.spec.is_mpi().then(|| "dry-run".into());
        self.pod(&Member::sample(&self.spec), &[], now)
    }

    pub fn pod(&self, member: &Member, tolerations: &[&Toleration], now: Timestamp) -> Pod {
        let job = &*self.spec;
        let template = job.template.clone().unwrap_or_default();
        let (template_meta, mut spec) =
            (template.metadata.unwrap_or_default(), template.spec.unwrap_or_default());
        let from_template = spec.containers.iter().position(|it| it.name == MAIN_CONTAINER);
        let mut main = from_template.map(|at| spec.containers.remove(at)).unwrap_or_default();

        main.name = MAIN_CONTAINER.into();
        main.image.clone_from(&job.image);
        main.working_dir.clone_from(&job.working_dir);
        main.resources = Some(requirements(job, member.tasks, member.first_on_node, self.limits));
        main.env = Some(self.env(member, main.env.take().unwrap_or_default()));

        spec.node_name = Some(member.node.to_owned()).filter(|node| !node.is_empty());
        spec.restart_policy = Some("Never".into());
        // This can never be raised, so it is only a backstop behind the operator and the agent.
        spec.active_deadline_seconds =
            self.max_deadline.map(|at| (at.as_second() - now.as_second()).max(1));
        spec.tolerations.get_or_insert_default().extend(tolerations.iter().copied().cloned());

        let mut draft = Draft { annotations: template_meta.annotations, spec, main };
        let deadline =
            self.deadline.map(|at| (DEADLINE_ANNOTATION.into(), at.as_second().to_string()));
        draft.annotations.extend(deadline);
        draft.annotations.extend(self.ticket.clone().map(|ticket| (labels::TICKET.into(), ticket)));
        draft.share_memory();
        self.set_command(&mut draft, member);

        let Draft { mut annotations, mut spec, main } = draft;
        spec.containers.insert(0, main);
        annotations
            .entry("kubectl.kubernetes.io/default-container".into())
            .or_insert(MAIN_CONTAINER.into());
        let mut metadata = self.identity.metadata(self.identity.pod_name(member.index));
        let index = (labels::INDEX.into(), member.index.to_string());
        metadata
            .labels
            .get_or_insert_default()
            .extend(template_meta.labels.into_iter().chain([index]));
        metadata.annotations = Some(annotations);
        metadata.finalizers = Some(vec![labels::FINALIZER.into()]);
        Pod { metadata, spec: Some(spec), status: None }
    }

    /// Berth's variables come first, so that the user's can refer to them or replace them.
    fn env(&self, member: &Member, from_template: Vec<EnvVar>) -> Vec<EnvVar> {
        let users: Vec<_> =
            from_template.into_iter().chain(self.spec.env.iter().cloned()).collect();
        let always = [
            ("BERTH_JOB", self.identity.name.clone()),
            ("BERTH_ATTEMPT", self.identity.attempt.to_string()),
            ("BERTH_INDEX", member.index.to_string()),
            ("BERTH_TASKS", self.spec.tasks.to_string()),
            ("BERTH_NODE", member.node.into()),
            ("BERTH_NODES", self.nodes.to_string()),
            ("OMP_NUM_THREADS", (task_cpu(&self.spec) / 1000).max(1).to_string()),
        ];
        let deadline = self.deadline.map(|at| ("BERTH_DEADLINE", at.as_second().to_string()));
        let ours = always
            .into_iter()
            .chain(deadline)
            .chain(self.identity.array_index.map(|index| ("BERTH_ARRAY_INDEX", index.to_string())))
            .filter(|(name, _)| users.iter().all(|it| it.name != *name));
        let mut env: Vec<_> = ours
            .map(|(name, value)| EnvVar { name: name.into(), value: Some(value), value_from: None })
            .collect();
        env.extend(users);
        env
    }

    fn set_command(&self, draft: &mut Draft, member: &Member) {
        let job = &*self.spec;
        let is_worker = job.is_mpi() && member.index > 0;
        let program = match &job.script {
            _ if is_worker => Vec::new(),
            Some(script) => {
                let text = script.trim_start_matches('\u{feff}').replace("\r\n", "\n");
                let program =
                    interpreter(&text).into_iter().chain([SCRIPT_FILE]).map(String::from).collect();
                draft.annotations.insert(SCRIPT_ANNOTATION.into(), text);
                program
            }
            None => job.command.clone(),
        };

        let timeout = self.settings.start_timeout.as_secs().to_string();
        let needs_agent = self.deadline.is_some() || job.signal.is_some() || job.output.is_some();
        let role: &[&str] = match (job.is_mpi(), &job.script) {
            _ if is_worker => &["work"],
            (true, _) => &["lead", "--timeout", &timeout],
            // A shell does not pass SIGTERM on to its children, and the agent does.
            (false, Some(_)) => &["run"],
            // An image's own entrypoint is not known here, so the agent cannot run it.
            (false, None) if needs_agent && !program.is_empty() => &["run"],
            (false, None) => {
                draft.main.command = Some(program).filter(|program| !program.is_empty());
                return;
            }
        };
        let mut agent =
            vec![contract::INSTALLED.into(), format!("--grace={}", grace_seconds(&draft.spec))];
        if let Some(signal) = job.signal {
            agent.extend([
                format!("--signal={}", signal.name),
                format!("--before={}", signal.seconds_before()),
            ]);
        }
        agent.extend(role.iter().map(|&word| word.into()));
        if !is_worker {
            let file = job.output.as_ref().map(|it| output::path(it, &self.identity, member));
            agent.extend(file.map(|file| format!("--output={file}")));
            agent.extend(["--".into()].into_iter().chain(program));
        }
        draft.main.command = Some(agent);
        draft.install_agent(&self.settings.agent_image);
        draft.mount_job_files();
        if is_worker {
            draft.main.args = None;
        }
        if let Some(secret) = &self.key_secret {
            draft.join_gang(secret);
        }
    }
}

/// What a `#!` line names: a program, and the rest of the line as one argument, as Linux has it.
fn interpreter(script: &str) -> Vec<&str> {
    let line = script.trim_start().lines().next().and_then(|line| line.strip_prefix("#!"));
    let line = line.map(str::trim).filter(|line| !line.is_empty()).unwrap_or("/bin/sh");
    line.splitn(2, [' ', '\t']).map(str::trim).collect()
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
    fn share_memory(&mut self) {
        let mut mounts = self.main.volume_mounts.iter().flatten();
        if !mounts.any(|mount| mount.mount_path.trim_end_matches('/') == SHARED_MEMORY) {
            let memory = EmptyDirVolumeSource { medium: Some("Memory".into()), size_limit: None };
            self.mount(SHARED_MEMORY, Volume { empty_dir: Some(memory), ..volume("berth-shm") });
        }
    }

    fn install_agent(&mut self, image: &str) {
        let home = Volume { empty_dir: Some(Default::default()), ..volume("berth-agent") };
        let mount = self.mount(contract::HOME_DIR, home);
        // With main's CPU and memory it passes the same quotas, and adds nothing to the pod's request.
        let mut resources = self.main.resources.clone().unwrap_or_default();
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

    fn mount_job_files(&mut self) {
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
        let files =
            DownwardAPIVolumeSource { items: Some(items.into()), default_mode: Some(0o555) };
        self.mount(JOB_DIR, Volume { downward_api: Some(files), ..volume("berth-job") });
    }

    fn join_gang(&mut self, key_secret: &str) {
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

#[cfg(test)]
mod tests {
    use super::interpreter;

    #[test]
    fn a_script_runs_by_its_first_line_or_else_by_sh() {
        assert_eq!(interpreter("#!/bin/bash\necho"), ["/bin/bash"]);
        assert_eq!(interpreter("\n#! /usr/bin/env  python3 \n"), ["/usr/bin/env", "python3"]);
        assert_eq!(interpreter("#!/usr/bin/env -S bash -eu"), ["/usr/bin/env", "-S bash -eu"]);
        assert_eq!(interpreter("echo\n#!/bin/bash"), ["/bin/sh"]);
    }
}
