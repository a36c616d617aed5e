//! Fair share. Its constants are measured: see docs/performance.md.
//!
//! Accounts take strict turns by their usage over their shares. Among users, usage only weighs on
//! the score, as strict turns would keep short jobs waiting for little gain. But a user with a long
//! queue takes strict turns too, and so never goes before one who has used less.

use crate::{Order, Snapshot, Time};

/// A user with this many waiting jobs, or an array as large, takes strict turns.
pub const LONG_QUEUE: u32 = 1000;

/// A user who has all the usage among those who wait has scores this much lower than one with none.
const HANDICAP: f64 = 2.0;

/// An index into [`Snapshot::parties`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PartyId(pub usize);

/// An account, or one user's part of an account.
#[derive(Clone, Debug)]
pub struct Party {
    pub parent: Option<PartyId>,
    /// `None` for a user, who has one share beside the accounts within the same parent.
    pub shares: Option<u32>,
    /// In core-seconds, with that of all within it and with what running jobs are expected to add.
    pub usage: f64,
}

/// Core-seconds that fade.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    pub amount: f64,
    pub as_of: Time,
}

impl Usage {
    pub fn at(self, now: Time, half_life: u32) -> f64 {
        self.amount * (-f64::from(now.since(self.as_of)) / f64::from(half_life)).exp2()
    }

    pub fn add(&mut self, amount: f64, now: Time, half_life: u32) {
        *self = Self { amount: self.at(now, half_life) + amount, as_of: now.max(self.as_of) };
    }
}

/// How the parties with waiting jobs stand towards each other.
pub struct Contest<'a> {
    snapshot: &'a Snapshot,
    /// By party, and last for the whole cluster.
    tallies: Vec<Tally>,
    /// Whether anybody takes strict turns.
    pub has_turns: bool,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    waiting: u32,
    has_long_array: bool,
    /// Of those directly within it that have waiting jobs.
    rivals: u32,
    rival_usage: f64,
    rival_shares: f64,
}

impl<'a> Contest<'a> {
    /// A party takes part only if it has a job that `is_in_line`.
    pub fn new(snapshot: &'a Snapshot, mut is_in_line: impl FnMut(usize) -> bool) -> Self {
        let Snapshot { parties, jobs, .. } = snapshot;
        let mut contest = Self { snapshot, tallies: Vec::new(), has_turns: false };
        if parties.is_empty() || jobs.is_empty() {
            return contest;
        }
        contest.tallies = vec![Tally::default(); parties.len() + 1];
        let mut present = Vec::new();
        for (index, job) in jobs.iter().enumerate().filter(|(_, job)| !job.is_alternative) {
            if contest.tallies[job.party.0].waiting == 0 && !is_in_line(index) {
                continue;
            }
            contest.tallies[job.party.0].has_long_array |= job.indices >= LONG_QUEUE;
            let mut next = Some(job.party);
            // An account counts the parties within it, which spares most jobs the climb.
            while let Some(party) = next.take() {
                contest.tallies[party.0].waiting += 1;
                if contest.tallies[party.0].waiting == 1 {
                    let (above, shares) = (contest.above(party), contest.shares(party));
                    let tally = &mut contest.tallies[above];
                    tally.rivals += 1;
                    tally.rival_usage += parties[party.0].usage;
                    tally.rival_shares += shares;
                    present.push(party);
                    next = parties[party.0].parent;
                }
            }
        }
        contest.has_turns = present.into_iter().any(|party| contest.takes_turns(party));
        contest
    }

    /// What a job's score is divided by.
    pub fn handicap(&self, job: usize) -> f64 {
        if self.tallies.is_empty() {
            return 1.0;
        }
        let user = self.snapshot.jobs[job].party;
        let all = self.tallies[self.above(user)].rival_usage.max(f64::MIN_POSITIVE);
        1.0 + (HANDICAP - 1.0) * (self.snapshot.parties[user.0].usage / all).min(1.0)
    }

    /// Whether a job's age alone may put it before others' jobs.
    pub fn is_in_turn(&self, job: usize) -> bool {
        let is_ahead = |party: PartyId| {
            let Tally { rival_usage, rival_shares, .. } = self.tallies[self.above(party)];
            self.snapshot.parties[party.0].shares.is_none()
                || self.standing(party, 0.0) > rival_usage / rival_shares
        };
        !self.has_turns || !self.lineage(job).any(|it| self.takes_turns(it) && is_ahead(it))
    }

    /// Whether a job goes before its owner's others whatever their scores. A senior job that may not
    /// go before others' still does that.
    pub fn goes_by_age(&self, job: usize) -> bool {
        let Snapshot { now, order, jobs, .. } = self.snapshot;
        *order == Order::Arrival || (order.is_senior(&jobs[job], *now) && !self.is_in_turn(job))
    }

    /// The nearest party above a job that takes strict turns.
    pub fn turn_taker(&self, job: usize) -> Option<PartyId> {
        self.has_turns.then(|| self.lineage(job).find(|&it| self.takes_turns(it)))?
    }

    /// Reorders jobs of one priority so that parties take their turns. `costs` are the jobs' usage.
    pub fn take_turns(&self, jobs: &mut [usize], costs: &[f64]) {
        let mut ranked: Vec<_> = jobs.iter().copied().enumerate().collect();
        self.merge(&mut ranked, None, costs);
        jobs.iter_mut().zip(ranked).for_each(|(slot, (_, job))| *slot = job);
    }

    /// Orders the jobs within a party, each of which comes with its rank before any turns.
    fn merge(&self, jobs: &mut [(usize, usize)], within: Option<PartyId>, costs: &[f64]) {
        let parties = &self.snapshot.parties;
        let owner = |&(_, job): &(usize, usize)| {
            let owner = self.lineage(job).find(|it| parties[it.0].parent == within);
            owner.expect("the job is within that party")
        };
        jobs.sort_by_cached_key(owner);
        let firsts = jobs.chunk_by(|a, b| owner(a) == owner(b)).map(|own| owner(&own[0]));
        let mut bars: Vec<_> =
            firsts.filter(|&it| self.takes_turns(it)).map(|it| self.standing(it, 0.0)).collect();
        bars.sort_by(f64::total_cmp);

        let mut keyed = Vec::with_capacity(jobs.len());
        for own in jobs.chunk_by_mut(|a, b| owner(a) == owner(b)) {
            let party = owner(&own[0]);
            if parties[party.0].shares.is_some() {
                self.merge(own, Some(party), costs);
            }
            if self.takes_turns(party) || parties[party.0].shares.is_some() {
                let (mut spent, mut last_rank) = (0.0, 0);
                for &(rank, job) in &*own {
                    last_rank = last_rank.max(rank);
                    keyed.push((self.standing(party, spent), last_rank, (rank, job)));
                    spent += costs[job];
                }
            } else {
                // Users between the same two bars go by their scores alone.
                let passed = bars.partition_point(|&bar| bar < self.standing(party, 0.0));
                let bar = passed.checked_sub(1).map_or(-1.0, |last| bars[last]);
                keyed.extend(own.iter().map(|&(rank, job)| (bar, rank, (rank, job))));
            }
        }
        keyed.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        jobs.iter_mut().zip(keyed).for_each(|(slot, (.., job))| *slot = job);
    }

    fn takes_turns(&self, party: PartyId) -> bool {
        match self.snapshot.parties[party.0].shares {
            Some(_) => self.tallies[self.above(party)].rivals > 1,
            None => {
                let Tally { waiting, has_long_array, .. } = self.tallies[party.0];
                has_long_array || waiting >= LONG_QUEUE
            }
        }
    }

    /// Lower goes first.
    fn standing(&self, party: PartyId, more: f64) -> f64 {
        (self.snapshot.parties[party.0].usage + more) / self.shares(party)
    }

    fn shares(&self, party: PartyId) -> f64 {
        self.snapshot.parties[party.0].shares.unwrap_or(1).max(1).into()
    }

    /// Where the tally of a party's parent is.
    fn above(&self, party: PartyId) -> usize {
        let parties = &self.snapshot.parties;
        parties[party.0].parent.map_or(parties.len(), |parent| parent.0)
    }

    /// A job's user, and then its accounts from the innermost.
    fn lineage(&self, job: usize) -> impl Iterator<Item = PartyId> {
        let Snapshot { jobs, parties, .. } = self.snapshot;
        std::iter::successors(Some(jobs[job].party), |party| parties[party.0].parent)
    }
}
