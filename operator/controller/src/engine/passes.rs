//! When the planner runs, and what is done with its answers.

use std::time::{Duration, Instant};

use itertools::{Either, Itertools};
use k8s_openapi::jiff::Timestamp;

use super::{Alarm, Engine, Report, errands::BURST};
use crate::{
    model::{Key, job::Job},
    schedule::{Inputs, Shortlist, Verdict},
};

/// After a pass the planner rests this many times as long, so that a flood of changes is taken in
/// batches. While a node idles and the API server has room, it rests only as long as it worked.
const REST_FACTOR: u32 = 4;
const LONGEST_REST: Duration = Duration::from_millis(250);

/// With this many steps under way, more starts would only queue behind them.
const BACKLOG: usize = 64;
const LONG_REST_FACTOR: u32 = 16;

/// After a brief pass the full one waits this long, or it would hold up the pods of those starts.
const HEAD_START: Duration = Duration::from_millis(40);

/// When the next pass may run.
#[derive(Default)]
pub struct Pace {
    /// A pod has left its node since the last pass.
    pub has_room: bool,
    pub shortlist: Option<Shortlist>,
    /// Since when a full pass has been wanted.
    wanted_since: Option<Timestamp>,
    /// The end of the rest, and of the shorter one that holds even while a node idles.
    rest_until: Timestamp,
    pause_until: Timestamp,
    held_until: Timestamp,
}

impl Engine {
    pub(super) fn plan_if_due(&mut self) {
        if !self.needs_plan {
            return;
        }
        let now = Timestamp::now();
        let latest =
            self.pace.rest_until.max(*self.pace.wanted_since.get_or_insert(now)) + LONGEST_REST;
        self.pace.has_room &= self.busy.len() < BURST;
        if self.pace.has_room && now < latest && self.plan_briefly() {
            (self.pace.has_room, self.pace.held_until) = (false, latest.min(now + HEAD_START));
        }
        let Pace { has_room, rest_until, pause_until, held_until, .. } = self.pace;
        let due = if has_room { pause_until } else { rest_until.max(held_until) };
        if now < due {
            return self.alarms.set(Alarm::Plan, Some(due));
        }

        let began = Instant::now();
        (self.needs_plan, self.pace.has_room, self.pace.wanted_since) = (false, false, None);
        self.plan(None);
        let (took, now) = (began.elapsed(), Timestamp::now());
        self.metrics.on_pass(took);
        // Ordinary pods keep changing the extender's outlook, though no job may be waiting.
        let is_for_others =
            self.settings.extender && self.forecasts.next.is_none() && self.touched.is_empty();
        let factor = if self.busy.len() < BACKLOG && !is_for_others {
            REST_FACTOR
        } else {
            LONG_REST_FACTOR
        };
        self.pace.rest_until = now + (took * factor).min(LONGEST_REST);
        self.pace.pause_until = now + took.min(LONGEST_REST);
        self.advise();
    }

    /// Returns whether that was enough for now. A full pass is still due.
    fn plan_briefly(&mut self) -> bool {
        self.pace.shortlist = self.pace.shortlist.take().filter(|list| self.plan(Some(list)));
        self.pace.shortlist.is_some()
    }

    /// Returns whether it has placed what it could.
    fn plan(&mut self, shortlist: Option<&Shortlist>) -> bool {
        let now = Timestamp::now();
        self.touched.extend(self.dependencies.review(&self.index));
        self.draw_indices(now);
        let launching: Vec<_> = self.busy.values().flatten().collect();
        let claims = self.memories.iter().filter_map(|(key, memory)| match &memory.verdict {
            Some(Verdict::Start(start)) => Some((key, start)),
            _ => None,
        });
        let claims = claims.collect();
        let all = &self.index.jobs;
        let jobs = match shortlist {
            Some(list) => {
                Either::Left(list.jobs().filter_map(|key| all.get(key)).chain(all.derived()))
            }
            None => Either::Right(all.values()),
        };
        let jobs =
            jobs.filter_map(Job::live).filter(|it| !it.status.phase.is_final()).collect_vec();
        let inputs = Inputs {
            jobs: &jobs,
            shortlist,
            claims: &claims,
            launching: &launching,
            index: &self.index,
            memories: &self.memories,
            dependencies: &self.dependencies,
            books: &self.books,
            settings: &self.settings,
            now,
        };
        // An index is written as part of its array.
        let failure =
            |key: &Key| self.failing.get(key).or_else(|| self.failing.get(&key.in_array()?.0));
        let is_well = self.failing.is_empty();
        let outputs =
            self.scheduler.pass(inputs, |key| (!is_well).then(|| failure(key)?.trouble(now))?);
        drop(claims);
        self.alarms.set(Alarm::Plan, outputs.again_at);
        for probe in outputs.probes {
            self.spawn(|executor| async move {
                Report::Probe(probe.ticket, executor.probe(probe).await)
            });
        }
        for (key, verdict) in outputs.verdicts {
            let known = &mut self.memories.entry(key.clone()).or_default().verdict;
            if !known.as_ref().is_some_and(|known| known.repeats(&verdict)) {
                self.touched.insert(key);
            }
            *known = Some(verdict);
        }
        for (reservation, status) in outputs.reservations {
            self.report_on_reservation(reservation, status);
        }
        outputs.turns.iter().for_each(|turn| self.on_turn(turn));
        (self.reports.are_stale, self.orders.are_stale) = (true, true);
        if shortlist.is_none() {
            (self.forecasts.next, self.pace.shortlist) = (outputs.forecast, outputs.shortlist);
        }
        outputs.has_planned
    }
}
