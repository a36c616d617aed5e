//! The changes that may start a waiting job sooner, from what any user may read.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use anyhow::Result;
use berth_controller::{Layout, Manifests, policy::Route};
use berth_crds::{NodeClass, Queue, Reason, Reservation, Walltime};
use itertools::Itertools;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Namespace;
use kube::ResourceExt;
use serde::Serialize;

use crate::{
    cluster::{Cluster, permitted},
    fleet::amount,
    job::Job,
};

/// The seconds that are planned for a job beyond its walltime, by default, and some to act in.
const MARGIN: i64 = 90;

#[derive(Serialize)]
pub struct Advice {
    pub text: String,
    pub command: Option<String>,
}

pub struct Site {
    layout: Layout,
    queues: Vec<Queue>,
    classes: Vec<NodeClass>,
    reservations: Vec<Reservation>,
    namespace: BTreeMap<String, String>,
}

impl Site {
    pub async fn read(cluster: &Cluster) -> Result<Self> {
        let namespace =
            async { permitted(cluster.everywhere::<Namespace>().get(&cluster.namespace).await) };
        let (queues, classes, reservations, namespace) =
            tokio::try_join!(cluster.list::<Queue>(), cluster.list(), cluster.list(), namespace)?;
        let name_alone = [("kubernetes.io/metadata.name".into(), cluster.namespace.clone())];
        let namespace = namespace.and_then(|it| it.metadata.labels).unwrap_or(name_alone.into());
        let layout = Layout::new(Manifests { queues: queues.clone(), ..Manifests::default() });
        Ok(Self { layout, queues, classes, reservations, namespace })
    }

    /// `next_start` is that of the first job ahead, if that is known.
    pub fn advise(
        &self,
        job: &Job,
        next_start: Option<Timestamp>,
        may_have_rivals: bool,
    ) -> Vec<Advice> {
        let (name, namespace) = (job.name_any(), job.namespace().unwrap_or_default());
        let alter = |change: String| Some(format!("berth alter {name} -n {namespace} {change}"));
        let say = |text: &str| Advice { text: text.into(), command: None };
        let elsewhere = |with_room: bool| {
            let queues =
                self.other_queues(job).filter(|&(_, is_idle)| is_idle || !with_room).take(3);
            let advice = queues.map(|(queue, is_idle)| Advice {
                text: format!(
                    "Queue {queue} would take it{}.",
                    if is_idle { ", and has cores free and nobody waiting" } else { "" }
                ),
                command: alter(format!("--queue {queue}")),
            });
            advice.collect_vec()
        };
        let shorter = |end: Option<Timestamp>, what: &str| match end.and_then(gap_until) {
            Some(gap) if job.spec.walltime.is_none_or(|own| gap < own) => Advice {
                text: format!("With a walltime of {gap}, it would end before {what}."),
                command: alter(format!("--walltime {gap}")),
            },
            _ => say(
                "Ask for no more walltime than it needs: shorter jobs go first, and fit into gaps.",
            ),
        };
        let Some(reason) = job.status.reason else { return Vec::new() };
        match reason {
            Reason::Suspended => vec![Advice {
                text: "Let it go.".into(),
                command: Some(format!("berth release {name} -n {namespace}")),
            }],
            Reason::DependencyFailed => {
                vec![say("Rerun what failed, and submit this job again to wait for that.")]
            }
            Reason::Licenses => vec![say("Ask for fewer licences.")],
            Reason::Budget => vec![say(
                "Ask for less walltime or fewer cores, as the budget must cover them all.",
            )],
            Reason::Quota => [say("Ask for less, or end another job under the same limit.")]
                .into_iter()
                .chain(elsewhere(true))
                .collect(),
            Reason::QueueLimit
            | Reason::QueueClosed
            | Reason::QueueStopped
            | Reason::QueueNotFound => {
                let longest =
                    self.routes(&job.spec.queue).filter_map(|route| route.max_walltime()).max();
                let within =
                    longest.filter(|&it| job.spec.walltime > Some(it)).map(|longest| Advice {
                        text: format!("Its queue allows a walltime of {longest}."),
                        command: alter(format!("--walltime {longest}")),
                    });
                within.into_iter().chain(elsewhere(false)).collect()
            }
            Reason::Unschedulable | Reason::NodesUnavailable => {
                let less = say(
                    "Submit it again, asking for no more than its nodes have: see `berth nodes`.",
                );
                looser(job).into_iter().chain([less]).chain(elsewhere(true)).collect()
            }
            Reason::AdmissionDenied => vec![say(
                "Give its pods what the message asks for, with --template. An administrator can put that in the queue's defaults.template.",
            )],
            Reason::Resources | Reason::Priority | Reason::Reservation => {
                let first = match reason {
                    Reason::Priority => Some(shorter(next_start, "the next job is due")),
                    Reason::Reservation if job.spec.placement().reservation.is_some() => None,
                    Reason::Reservation => {
                        Some(shorter(self.next_window(job), "the Reservation begins"))
                    }
                    _ => self.smaller(job).or(may_have_rivals.then(|| shorter(None, ""))),
                };
                let highest = self.routes(&job.spec.queue).map(|route| route.max_priority()).max();
                let priority = highest.filter(|&it| i64::from(it) > job.spec.priority.into()).map(|highest| Advice {
                    text: format!("Its queue allows a priority of {highest}, which goes before any lower one."),
                    command: alter(format!("--priority {highest}")),
                });
                first
                    .into_iter()
                    .chain(looser(job))
                    .chain(priority)
                    .chain(elsewhere(true))
                    .collect()
            }
            _ => Vec::new(),
        }
    }

    fn routes(&self, queue: &str) -> impl Iterator<Item = &Arc<Route>> + use<'_> {
        self.layout.routing(queue).into_iter().flat_map(|routing| &routing.routes)
    }

    /// The queues whose jobs may use some of this one's nodes.
    pub fn rival_queues(&self, queue: &str) -> HashSet<String> {
        let overlaps = |a: &String, b: &String| {
            let status = self
                .classes
                .iter()
                .find(|it| it.name_any() == *a)
                .and_then(|it| it.status.as_ref());
            a == b || status.is_some_and(|it| it.overlaps.iter().any(|it| it.node_class == *b))
        };
        let meet = |own: &[String], other: &[String]| {
            own.is_empty()
                || other.is_empty()
                || own.iter().any(|a| other.iter().any(|b| overlaps(a, b)))
        };
        let is_rival = |name: &String| {
            self.routes(queue).any(|own| {
                self.routes(name).any(|other| meet(own.node_classes(), other.node_classes()))
            })
        };
        self.queues.iter().map(Queue::name_any).filter(is_rival).collect()
    }

    /// The queues that would admit it, and whether each could start it at once.
    fn other_queues(&self, job: &Job) -> impl Iterator<Item = (String, bool)> {
        let spec = Arc::new(job.spec.clone());
        let is_own = |name: &str| {
            name == job.spec.queue
                || self.routes(&job.spec.queue).any(|route| route.names().contains(&name))
        };
        let open = self
            .queues
            .iter()
            .filter(move |queue| queue.spec.accepting != Some(false) && !is_own(&queue.name_any()));
        open.filter_map(move |queue| {
            let admits = |route: &&Arc<Route>| {
                let spec = route.complete(&spec);
                spec.image.is_some()
                    && route
                        .refusal(&route.request(&spec, &self.namespace, spec.user.is_some()))
                        .is_none()
            };
            let routes = self.routes(&queue.name_any()).filter(admits).collect_vec();
            let is_empty = queue.status.as_ref().is_some_and(|it| it.waiting_jobs == 0);
            let has_room =
                routes.iter().any(|route| self.free_cores(route) >= Some(job.cores(spec.tasks)));
            (!routes.is_empty()).then(|| (queue.name_any(), is_empty && has_room))
        })
    }

    /// In the route's roomiest class. Classes may overlap, so they are not added up.
    fn free_cores(&self, route: &Route) -> Option<f64> {
        let is_used = |class: &&NodeClass| {
            route.node_classes().is_empty() || route.node_classes().contains(&class.name_any())
        };
        let statuses =
            self.classes.iter().filter(is_used).filter_map(|class| class.status.as_ref());
        let free = statuses.map(|it| {
            let ready = f64::from(it.ready_nodes) / f64::from(it.nodes.max(1));
            (amount(&it.capacity, "cpu") * ready - amount(&it.used, "cpu")).max(0.0).floor()
        });
        free.reduce(f64::max)
    }

    fn smaller(&self, job: &Job) -> Option<Advice> {
        let free = self
            .routes(&job.spec.queue)
            .filter_map(|route| self.free_cores(route))
            .reduce(f64::max)?;
        let asked = job.cores(job.spec.tasks);
        let text =
            format!("It asks for {asked} cores, and {free} are free now: a smaller job may fit.");
        (free >= 1.0 && free < asked).then_some(Advice { text, command: None })
    }

    /// Of the Reservation that the job's message names.
    fn next_window(&self, job: &Job) -> Option<Timestamp> {
        let words = job.status.message.split(' ').map(|word| word.trim_end_matches('.'));
        let (_, name) = words.tuple_windows().find(|&(word, _)| word == "Reservation")?;
        let reservation = self.reservations.iter().find(|it| it.name_any() == name)?;
        Some(reservation.status.as_ref()?.start.as_ref()?.0)
    }
}

/// The longest walltime, in whole minutes, that ends in time.
fn gap_until(end: Timestamp) -> Option<Walltime> {
    let minutes =
        u32::try_from((end.as_second() - Timestamp::now().as_second() - MARGIN) / 60).ok()?;
    (minutes > 0).then(|| Walltime::from_seconds(minutes.saturating_mul(60)))
}

fn looser(job: &Job) -> Option<Advice> {
    let (spec, placement) = (&job.spec, job.spec.placement());
    let rules = [
        (placement.exclusive, "exclusive use"),
        (spec.tasks_per_node.is_some(), "a fixed number of tasks on each node"),
        (placement.max_nodes.is_some() || placement.compact, "a limit on its nodes"),
        (placement.topology.is_some(), "a topology rule"),
        (!placement.features.is_empty(), "features"),
        (!placement.node_classes.is_empty(), "a choice of classes"),
        (placement.include.is_some() || placement.exclude.is_some(), "a host list"),
    ];
    let rules = rules.into_iter().filter(|&(holds, _)| holds).map(|(_, rule)| rule).join(", or ");
    (!rules.is_empty()).then(|| Advice {
        text: format!("More nodes would suit it without {rules}."),
        command: None,
    })
}
