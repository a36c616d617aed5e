//! Builds a job's pods.

use std::sync::Arc;

use berth_agent::contract;
use berth_crds::{HpcJobSpec, Launch, Walltime, hpc_job::MAIN_CONTAINER, labels};
use k8s_openapi::{
    api::core::v1::{EnvVar, Pod, Toleration},
    jiff::Timestamp,
};

use super::{
    Identity, Member,
    draft::{DEADLINE_ANNOTATION, Draft, GANG_ANNOTATION, PROLOGUE_ANNOTATION, SCRIPT_ANNOTATION},
    line, output, requirements, runs_entrypoint, script, task_cores, torch_processes,
};
use crate::{
    Settings,
    model::{job::LiveJob, pod::grace_seconds, policy::Limits, ticket::Ticket},
    policy::Route,
};

/// What a sample pod has in place of its job's name and UID.
pub const SAMPLE_NAME: &str = "dry-run";
pub const SAMPLE_UID: &str = "0";

/// What all pods of one attempt have in common.
#[derive(Clone, Debug)]
pub struct Blueprint {
    /// With its queue's defaults.
    pub spec: Arc<HpcJobSpec>,
    identity: Identity,
    queue: String,
    prologue: Option<String>,
    settings: Arc<Settings>,
    limits: Limits,
    nodes: usize,
    deadline: Option<Timestamp>,
    max_deadline: Option<Timestamp>,
    key_secret: Option<String>,
    ticket: Option<String>,
}

impl Blueprint {
    /// For the job's latest attempt.
    pub fn new(job: LiveJob, route: &Route, limits: Limits, settings: &Arc<Settings>) -> Self {
        Self {
            spec: route.complete(job.spec),
            identity: Identity::of(job),
            queue: route.destination().into(),
            prologue: route.defaults.prologue.as_deref().map(script::clean),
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
        self.identity = Identity::new(SAMPLE_NAME, SAMPLE_UID, self.identity.array_index, 0);
        self.deadline = walltime.map(|walltime| now + walltime.duration());
        self.max_deadline = self.deadline;
        self.key_secret = self.spec.gathers().then(|| "dry-run".into());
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
        draft.claim_devices();
        self.set_command(&mut draft, member);

        let Draft { mut annotations, mut spec, main } = draft;
        spec.containers.insert(0, main);
        annotations
            .entry("kubectl.kubernetes.io/default-container".into())
            .or_insert(MAIN_CONTAINER.into());
        annotations.entry(labels::SAFE_TO_EVICT.into()).or_insert("false".into());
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
            (
                "OMP_NUM_THREADS",
                (task_cores(&self.spec) / self.torch(member).unwrap_or(1)).max(1).to_string(),
            ),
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

    /// How many processes share the pod, if they are PyTorch's.
    fn torch(&self, member: &Member) -> Option<u64> {
        (self.spec.launch == Some(Launch::PyTorch)).then(|| torch_processes(&self.spec, member))
    }

    fn set_command(&self, draft: &mut Draft, member: &Member) {
        let job = &*self.spec;
        let is_worker = job.is_mpi() && member.index > 0;
        let program = match &job.script {
            _ if is_worker => Vec::new(),
            Some(text) => {
                let text = script::clean(text);
                let program =
                    script::command(&text, self.prologue.is_some(), job.dialect.is_some());
                draft.annotations.insert(SCRIPT_ANNOTATION.into(), text);
                draft
                    .annotations
                    .extend(self.prologue.clone().map(|it| (PROLOGUE_ANNOTATION.into(), it)));
                program
            }
            None => job.command.clone(),
        };

        let timeout = self.settings.start_timeout.as_secs().to_string();
        let needs_agent = self.deadline.is_some()
            || job.signal.is_some()
            || job.dialect.is_some()
            || job.output_files().next().is_some();
        let role: &[&str] = match (job.gathers(), &job.script) {
            _ if is_worker => &["work"],
            (true, _) if member.index > 0 => &["follow"],
            (true, _) => &["lead", "--timeout", &timeout],
            // A shell does not pass SIGTERM on to its children, and the agent does.
            (false, Some(_)) => &["run"],
            (false, None) if needs_agent && !runs_entrypoint(job) => &["run"],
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
        agent.extend(self.torch(member).map(|processes| format!("--torch={processes}")));
        if let Some(dialect) = job.dialect {
            agent.extend([
                format!("--dialect={dialect}"),
                format!("--queue={}", self.queue),
                format!("--task-cores={}", task_cores(job)),
            ]);
        }
        if !is_worker {
            for (flag, pattern) in [("output", &job.output), ("error", &job.error_output)] {
                let file = pattern.as_ref().map(|it| output::path(it, &self.identity, member));
                agent.extend(file.map(|file| format!("--{flag}={file}")));
            }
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
        if job.dialect.is_some() {
            draft.name_hosts(member.node);
            let alone = (!job.is_mpi()).then(|| line(job, member, "127.0.0.1", 0));
            draft.annotations.extend(alone.map(|gang| (GANG_ANNOTATION.into(), gang)));
        }
    }
}
