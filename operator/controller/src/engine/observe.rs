//! Puts a change into the index, and notes what it may affect.

use berth_crds::Phase;
use k8s_openapi::jiff::Timestamp;

use super::Engine;
use crate::{
    executor::events,
    index::{Change, Delta, Update},
    lifecycle::Memory,
    model::{Version, account::Account, job::Job, lap, node::Node, pod::Pod, run::Run},
};

impl Engine {
    pub(super) fn observe(&mut self, update: Update) {
        match update {
            Update::Job(change) => self.observe_job(change),
            Update::Pod(change) => self.observe_pod(change),
            Update::Node(change) => self.observe_node(change),
            Update::Class(change) => {
                let deltas = self.index.classes.apply(change);
                if self.is_edited(&deltas, |class| &class.version) {
                    self.node_rules_changed();
                }
            }
            Update::Queue(change) => {
                let deltas = self.index.queues.apply(change);
                if self.is_edited(&deltas, |queue| &queue.version) {
                    self.needs_linking = true;
                    self.node_rules_changed();
                }
            }
            Update::Account(change) => self.observe_account(change),
            Update::License(change) => {
                let deltas = self.index.licenses.apply(change);
                self.needs_plan |= self.is_edited(&deltas, |license| &license.version);
            }
            Update::Namespace(change) => {
                self.needs_plan |=
                    self.index.namespaces.apply(change).iter().any(|it| it.old != it.new);
            }
            Update::Policy(change) => {
                self.needs_plan |= !self.index.policies.apply(change).is_empty()
            }
            Update::Binding(change) => {
                self.needs_plan |= !self.index.bindings.apply(change).is_empty()
            }
            Update::Reservation(change) => {
                self.index.reservations.apply(change);
                self.needs_plan = true;
            }
            Update::Quota(change) => {
                self.index.quotas.apply(change);
                self.needs_plan = true;
            }
            Update::BatchJob(change) => self.index.jobs.guests.apply_batch_job(change),
            Update::Request(change) => {
                let was_served = self.index.requests.is_served;
                let has_changed = !self.index.requests.apply(change).is_empty();
                self.needs_plan |= has_changed || was_served != self.index.requests.is_served;
            }
            Update::Slice(change) => {
                if !self.index.slices.apply(change).is_empty() {
                    self.scheduler.inventory.forget();
                    self.needs_plan = true;
                }
            }
            Update::Allocation(change) => {
                for delta in self.index.allocations.apply(change) {
                    self.needs_plan |= delta.old != delta.new;
                    if delta.old.is_some() != delta.new.is_some() {
                        self.scheduler.admissions.forget_claims(&delta.key.namespace);
                    }
                }
            }
            Update::LimitRange(change) => {
                for delta in self.index.limit_ranges.apply(change) {
                    self.scheduler.admissions.forget_namespace(&delta.key.namespace);
                    self.needs_plan = true;
                }
            }
        }
    }

    /// Whether more than a status has changed.
    fn is_edited<V>(&mut self, deltas: &[Delta<V>], version: fn(&V) -> &Version) -> bool {
        self.reports.are_stale |= !deltas.is_empty();
        let edition = |view| Option::as_deref(view).map(|it| version(it).edition());
        deltas.iter().any(|delta| edition(&delta.old) != edition(&delta.new))
    }

    fn observe_account(&mut self, change: Change<Account>) {
        let deltas = self.index.accounts.apply(change);
        let is_edited = self.is_edited(&deltas, |account| &account.version);
        self.needs_linking |= is_edited;
        self.needs_plan |= is_edited;
        for account in deltas.iter().filter_map(|delta| delta.new.as_ref()) {
            let paid = self.books.observe(account);
            // A charge below what was kept for it leaves more of a budget.
            self.needs_plan |=
                !paid.is_empty() && self.index.accounts.values().any(|it| it.spec.budget.is_some());
            self.touched.extend(paid);
        }
    }

    pub(super) fn observe_job(&mut self, change: Change<Job>) {
        for delta in self.index.jobs.apply(change) {
            let gist = |job: &Job| {
                let status = job.status.as_ref().map(|it| {
                    (it.phase, it.attempts, it.deadline.clone(), it.stopping_since.is_some())
                });
                (job.generation, job.deletion, status)
            };
            if delta.old.as_deref().map(gist) != delta.new.as_deref().map(gist) {
                self.pace.shortlist = self.pace.shortlist.take().and_then(|it| it.with(&delta.key));
                // Jobs expire as often as they finish, and that changes no plan.
                let is_spent = |job: &Job| {
                    job.index.is_none()
                        && job.phase().is_some_and(Phase::is_final)
                        && !self.dependencies.is_awaited(job, &self.index)
                };
                self.needs_plan |=
                    delta.new.is_some() || !delta.old.as_deref().is_some_and(is_spent);
                let before = delta.old.as_deref().and_then(Job::phase);
                if let Some(job) =
                    delta.new.as_ref().filter(|it| it.phase().is_some_and(Phase::is_active))
                {
                    let memory = self.memories.entry(delta.key.clone()).or_default();
                    memory.on_start(job, before == Some(Phase::Pending));
                } else {
                    // What was known answered another spec, or concerned an attempt that is over.
                    let known = self.memories.remove(&delta.key).filter(|_| delta.new.is_some());
                    let profile = known.as_ref().and_then(|it| it.profile.as_ref());
                    // A hand-over that failed may have bound volumes on the way.
                    if let Some(job) =
                        delta.new.as_ref().filter(|it| it.phase() == Some(Phase::Pending))
                        && before.is_some_and(Phase::is_active)
                        && profile.is_some_and(|it| it.needs_scheduler)
                    {
                        self.scheduler.admissions.forget(job);
                    }
                    self.memories.extend(
                        known.and_then(Memory::after_edit).map(|it| (delta.key.clone(), it)),
                    );
                }
            }
            if let (Some(old), Some(new)) = (&delta.old, &delta.new) {
                self.metrics.on_job_changed(old, new, &self.index);
            }
            self.dependencies.observe(delta.old.as_ref(), delta.new.as_ref());
            self.reports.are_stale = true;
            if delta.new.as_deref().is_none_or(|it| it.deletion.is_some()) {
                self.touched.extend(self.index.indices_with_pods(&delta.key).cloned());
            }
            match [&delta.old, &delta.new].map(|job| Run::of(job.as_ref()?)) {
                [None, Some(finished)] => self.scheduler.experience.news.push(finished),
                [Some(deleted), None] => self.archive.add(deleted),
                _ => {}
            }
            let closed = |job| lap::closed(delta.old.as_deref(), job, Timestamp::now());
            self.scheduler.experience.slow.news.extend(delta.new.as_deref().and_then(closed));
            // A step that met an older version can be tried again at once.
            self.needs_plan |= self.failing.remove(&delta.key).is_some();
            self.touched.insert(delta.key);
        }
    }

    pub(super) fn observe_pod(&mut self, change: Change<Pod>) {
        for delta in self.index.apply_pod(change) {
            let (old, new) = (delta.old.as_deref(), delta.new.as_deref());
            let hold = |pod| {
                let held = Pod::holding(pod)?;
                Some((held, pod.deleted_by, pod.expired_by.is_some(), pod.is_bound, &pod.labels))
            };
            if old.zip(new).is_some_and(|(old, new)| !old.is_bound && new.is_bound) {
                self.scheduler.admissions.forget_claims(&delta.key.namespace);
            }
            self.pace.has_room |=
                old.and_then(Pod::holding).is_some() && new.and_then(Pod::holding).is_none();
            self.needs_plan |= old.and_then(hold) != new.and_then(hold);
            for member in old.into_iter().chain(new).filter_map(|pod| pod.membership.as_ref()) {
                self.memories
                    .entry(member.job.clone())
                    .or_default()
                    .seen
                    .insert((member.attempt, member.index));
                self.touched.insert(member.job.clone());
                self.reports.are_stale = true;
            }
        }
    }

    fn observe_node(&mut self, change: Change<Node>) {
        for delta in self.index.nodes.apply(change).into_iter().filter(|it| it.old != it.new) {
            self.needs_plan = true;
            let (old, new) = (delta.old.as_deref(), delta.new.as_deref());
            if old.map(Node::makeup) != new.map(Node::makeup) {
                self.node_rules_changed();
            }
            let is_reworded = |node: &&Node| old.is_none_or(|old| old.cleared != node.cleared);
            self.errands
                .announce(new.filter(is_reworded).and_then(events::of_unreadable_clearance));
            if old.is_some_and(|old| Some(old.unready_since) != new.map(|it| it.unready_since)) {
                self.touched.extend(self.index.jobs_on(&delta.key.id).cloned());
            }
        }
    }

    fn node_rules_changed(&mut self) {
        self.scheduler.forget_nodes();
        self.needs_plan = true;
    }
}
