//! The start and the end of each attempt.

use berth_controller::policy;
use berth_scheduler::{Owed, Share, Time, Victim};

use super::{Replay, Row, accounting::Advance, holdings::Held, request};
use crate::schedule::Attempt;

pub struct Running {
    held: Held,
    advance: Advance,
    /// How many times longer its work takes on its nodes.
    slowdown: f64,
    /// Its queue's priority and its seconds of notice, if it may be preempted.
    notice: Option<(i32, u32)>,
    is_preempted: bool,
}

impl Replay<'_> {
    pub(super) fn start(&mut self, at: usize, shares: &[Share]) {
        let (now, Row { job: index, size }, queued) =
            (self.snapshot.now, self.waiting[at], &self.snapshot.jobs[at]);
        let was_owed = queued.owed != Owed::Never;
        let (workload, shape) = (self.workload, &self.snapshot.shapes[queued.shape.0]);
        let (job, route) = (&workload.jobs[index], &workload.sizes[size].route);
        let (budgets, caps): (Vec<_>, Vec<_>) =
            shape.quotas.iter().partition(|&&it| self.accounting.is_budget(it));
        let spills = shape.terms.spills.iter().map(|it| (it.quota, it.charge_for(shares)));
        let held = Held {
            nodes: shares.iter().map(|it| (it.node, shape.demand.of(it.tasks))).collect(),
            quotas: caps
                .into_iter()
                .map(|it| (it, shape.charge_for(shares)))
                .chain(spills)
                .collect(),
            until: now.plus(job.walltime),
        };
        let rate = workload.cluster.layout.rate(route, shape, shares);
        let advance = Advance {
            party: job.party,
            budgets,
            most: policy::cost(rate, Some(job.walltime)),
            expected: rate * f64::from(queued.guess.expected),
        };
        self.holdings.take(&mut self.snapshot, index, &held);
        self.accounting.open(&mut self.snapshot, &advance);

        let slowdown =
            shares.iter().map(|it| workload.cluster.slowdowns[it.node.0]).fold(1.0, f64::max);
        let outcome = &mut self.outcomes[index];
        let run = ((f64::from(job.run - outcome.saved) * slowdown) as u32).clamp(1, job.walltime);
        self.has_entrants |= outcome.attempts.is_empty() && self.arrivals.on_start(index);
        outcome.wait = outcome.wait.saturating_add(now.since(outcome.waiting_since));
        outcome.attempts.push(Attempt { start: now, run, rate, size });
        outcome.shares = shares.into();
        let notice =
            route.notice(&workload.models[job.model].spec).map(|it| (route.priority(), it.max(1)));
        self.has_new_victims |= notice.is_some() && was_owed;
        self.running.insert(
            (now.plus(run), index),
            Running { held, advance, slowdown, notice, is_preempted: false },
        );
    }

    /// Returns the users whose jobs have finished.
    pub(super) fn end_attempts(&mut self) -> Vec<Option<u32>> {
        let (now, mut users) = (self.snapshot.now, Vec::new());
        while let Some(entry) = self.running.first_entry().filter(|it| it.key().0 == now) {
            let ((_, index), running) = entry.remove_entry();
            let (job, outcome) = (&self.workload.jobs[index], &mut self.outcomes[index]);
            let (model, Attempt { run, rate, .. }) =
                (&self.workload.models[job.model], outcome.last());
            self.holdings.release(&mut self.snapshot, index, &running.held);
            self.accounting.close(&mut self.snapshot, &running.advance, rate * f64::from(run));

            let saved =
                outcome.saved.saturating_add((f64::from(run) / running.slowdown).ceil() as u32);
            if running.is_preempted {
                outcome.preemptions += 1;
                // A job that takes a signal is taken to save its work.
                outcome.saved =
                    if model.spec.signal.is_some() { saved.min(job.run) } else { outcome.saved };
                let age = outcome.queued;
                self.enqueue(index, age, now);
            } else if saved < job.run && outcome.requeues < model.requeues() {
                (outcome.saved, outcome.requeues) = (saved, outcome.requeues + 1);
                self.enqueue(index, now, now);
            } else {
                outcome.is_finished = true;
                self.history.learn(job.user, request(job), run, now);
                if outcome.attempts.len() == 1 && model.requeues() == 0 {
                    self.watch.learn(job, outcome);
                }
                self.arrivals.on_end(index, now);
                users.push(job.user);
            }
        }
        users
    }

    /// Lists in the snapshot the jobs that may be preempted, and returns their keys.
    pub(super) fn offer_victims(&mut self) -> Vec<(Time, usize)> {
        let now = self.snapshot.now;
        let highest = self
            .snapshot
            .jobs
            .iter()
            .filter(|_| self.may_preempt)
            .map(|it| it.priority.queue)
            .max();
        let Some(highest) = highest else {
            self.snapshot.victims.clear();
            return Vec::new();
        };
        let victims = self.running.iter().filter_map(|(&key @ (_, index), running)| {
            let (priority, notice) = running.notice.filter(|&(priority, _)| priority < highest)?;
            let Held { nodes, quotas, until } = running.held.clone();
            let elapsed = now.since(self.outcomes[index].last().start);
            let loss = u64::from(self.workload.jobs[index].cores) * u64::from(elapsed);
            let (loss, gone) =
                if running.is_preempted { (None, until) } else { (Some(loss), now.plus(notice)) };
            Some((key, Victim { priority, loss, held: nodes, charged: quotas, freed: gone..until }))
        });
        let keys;
        (keys, self.snapshot.victims) = victims.unzip();
        keys
    }

    pub(super) fn preempt(&mut self, key @ (end, index): (Time, usize)) {
        let mut running = self.running.remove(&key).expect("a victim runs");
        let stop = self.snapshot.now.plus(running.notice.map_or(1, |(_, notice)| notice));
        self.holdings.release(&mut self.snapshot, index, &running.held);
        (running.held.until, running.is_preempted) = (stop, true);
        self.holdings.take(&mut self.snapshot, index, &running.held);
        let attempt = self.outcomes[index].attempts.last_mut().expect("it has started");
        attempt.run = stop.min(end).since(attempt.start);
        self.running.insert((stop.min(end), index), running);
    }
}
