//! Run times, as learnt from finished jobs. The constants are measured: see docs/performance.md.
//!
//! What decides a job's place starts out hopeful, and a finished job can only raise it. Only time
//! lowers it again, so padding the history with tiny jobs gains nothing.

use std::{
    collections::{HashMap, VecDeque},
    hash::Hash,
};

use smallvec::SmallVec;

use crate::{Span, Time};

/// With no history, a job is taken for this many times the square root of its walltime in seconds.
/// That is far too low for most, but the few that crash at once suffer most from a wait.
const PRIOR: f64 = 5.0;

/// A guess is at least these shares of the longest run of the same request, and of the user.
const OF_REQUEST: f64 = 0.2;
const OF_USER: f64 = 0.05;
const HALF_LIFE_HOURS: f64 = 96.0;

/// A job is hoped to end within this many guesses.
const HOPE: f64 = 5.0;

/// Hope counts once jobs that ended before half their walltime have run for this long in all.
const PROOF: u64 = 24 * 3600;

/// A forecast goes by this many like runs, of this many that are kept for each user.
const SAMPLE: usize = 5;
const KEPT: usize = 256;

/// What stands in for the walltime of a job that has none.
const NOMINAL_WALLTIME: u32 = 24 * 3600;

/// What makes jobs of one user alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Request {
    pub cores: u32,
    pub walltime: Span,
}

/// What history says of a waiting job. No promise rests on it, and no job is stopped by it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Guess {
    /// Smaller jobs go first.
    pub size: f64,
    /// It may pass a soft shield if it would end in time within this.
    pub hope: Span,
    /// The seconds that it will probably run, for forecasts.
    pub expected: u32,
}

pub struct History<User> {
    users: HashMap<User, Record>,
    /// The seconds run by jobs that ended early.
    proof: u64,
}

#[derive(Default)]
struct Record {
    longest: Peak,
    by_request: HashMap<Request, Peak>,
    /// Newest first.
    runs: VecDeque<(Request, u32)>,
}

/// The longest run, fading by the hour.
#[derive(Clone, Copy, Default)]
struct Peak {
    seconds: f64,
    hour: i64,
}

impl<User> Default for History<User> {
    fn default() -> Self {
        Self { users: HashMap::new(), proof: 0 }
    }
}

impl<User: Hash + Eq> History<User> {
    pub fn learn(&mut self, user: User, request: Request, run: u32, end: Time) {
        // Stopping takes time, and a walltime can be cut to less than has been run.
        let run = run.min(request.walltime.seconds().unwrap_or(run));
        if request.walltime.seconds().is_some_and(|walltime| run < walltime / 2) {
            self.proof += u64::from(run);
        }
        let record = self.users.entry(user).or_default();
        record.longest.raise(run, end);
        if record.by_request.len() == record.by_request.capacity() {
            record.by_request.retain(|request, peak| peak.at(end) * OF_REQUEST > request.prior());
        }
        record.by_request.entry(request).or_default().raise(run, end);
        record.runs.push_front((request, run));
        record.runs.truncate(KEPT);
    }

    /// Between two finished jobs, guesses change only when this does.
    pub fn epoch(&self, now: Time) -> (i64, bool) {
        (hour(now), self.proof >= PROOF)
    }

    pub fn guess(&self, user: &User, request: Request, now: Time) -> Guess {
        let (record, walltime) = (self.users.get(user), f64::from(request.nominal()));
        let of_request =
            record.and_then(|it| it.by_request.get(&request)).map_or(0.0, |it| it.at(now));
        let of_user = record.map_or(0.0, |it| it.longest.at(now)).min(walltime);
        let seconds = request.prior().max(of_request * OF_REQUEST).max(of_user * OF_USER);
        let is_hopeful =
            self.proof >= PROOF && seconds * HOPE < walltime && request.walltime != Span::ENDLESS;
        Guess {
            size: seconds * f64::from(request.cores).sqrt(),
            hope: if is_hopeful { Span::of((seconds * HOPE) as u32) } else { Span::ENDLESS },
            expected: self.time_left(user, request, 0),
        }
    }

    /// The seconds that a job will probably still run: by the median of the runs most like it.
    pub fn time_left(&self, user: &User, request: Request, elapsed: u32) -> u32 {
        let runs = || self.users.get(user).into_iter().flat_map(|record| &record.runs);
        let median = |is_like: &dyn Fn(&Request) -> bool| {
            let like = runs().filter(|(other, _)| is_like(other)).take(SAMPLE);
            let scaled = like.map(|(other, run)| {
                (u64::from(*run) * u64::from(request.nominal()) / u64::from(other.nominal())) as u32
            });
            let mut longer: SmallVec<_, SAMPLE> = scaled.filter(|&run| run > elapsed).collect();
            longer.sort_unstable();
            longer.get(longer.len() / 2).copied()
        };
        let learnt = median(&|other| *other == request)
            .or_else(|| median(&|other| other.walltime == request.walltime))
            .or_else(|| median(&|_| true));
        let run = match request.walltime.seconds() {
            Some(walltime) => learnt.unwrap_or(walltime).min(walltime),
            None => learnt.unwrap_or(NOMINAL_WALLTIME.max(elapsed.saturating_mul(2))),
        };
        run.saturating_sub(elapsed).max(1)
    }
}

impl Request {
    fn nominal(&self) -> u32 {
        self.walltime.seconds().unwrap_or(NOMINAL_WALLTIME)
    }

    fn prior(&self) -> f64 {
        let walltime = f64::from(self.nominal());
        (PRIOR * walltime.sqrt()).min(walltime)
    }
}

impl Peak {
    fn at(self, now: Time) -> f64 {
        self.seconds * ((self.hour - hour(now)).min(0) as f64 / HALF_LIFE_HOURS).exp2()
    }

    fn raise(&mut self, run: u32, now: Time) {
        if f64::from(run) > self.at(now) {
            *self = Self { seconds: run.into(), hour: hour(now) };
        }
    }
}

fn hour(time: Time) -> i64 {
    time.0 / 3600
}
