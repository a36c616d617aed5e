//! Slow nodes, as told by like jobs that ran elsewhere. The constants are measured: see
//! docs/performance.md.
//!
//! Like jobs in real logs differ a hundredfold, so one long run proves nothing. A node is suspect
//! only after several in a row, each far longer than all of its peers, while those went on
//! finishing quickly.

mod suspects;

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    hash::Hash,
    ops::Range,
};

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

pub use self::suspects::{Peers, Suspects, WITNESSES};
use crate::Time;

/// This many slow runs, one after another, make a suspect. Those side by side count as one wave:
/// neighbours in a sweep are alike, and land on one node together.
const WAVES: u32 = 3;

/// With this many runs in them, one wave less will do.
const MANY_RUNS: u32 = 5;

/// A slow run takes this many times its peers' median, and this many times their longest.
const OF_MEDIAN: f64 = 3.0;
const OF_LONGEST: f64 = 2.0;

/// A run that its walltime ended is slow at this many times their longest.
const OF_LONGEST_IF_CUT_SHORT: f64 = 1.25;

/// Past this many times the median, the peers have more likely quit early, and it takes more waves.
const WILD: f64 = 40.0;
const WAVES_IF_WILD: u32 = 5;

/// Times are whole seconds, and pods start unevenly.
const JITTER: u32 = 1;

/// A run is compared with at least this many others, of this many that are kept of each kind.
const FEWEST_PEERS: usize = 4;
const KEPT_RUNS: usize = 64;
const KEPT_KINDS: usize = 20_000;

/// A wider gang says too little about any one of its nodes.
const WIDEST: usize = 8;

/// A suspect rests twice as long after each failed probation, up to this many times.
const MAX_DOUBLINGS: u32 = 4;

/// The seconds after which evidence lapses, unless its node is resting.
const LAPSE: u32 = 14 * 24 * 3600;

/// A run that succeeded, or that its walltime ended.
#[derive(Clone, Debug)]
pub struct Lap<User, Node> {
    pub user: User,
    /// A hash of its command and size.
    pub kind: u64,
    pub nodes: SmallVec<Node, 1>,
    pub start: Time,
    pub end: Time,
    pub is_cut_short: bool,
}

/// One user's slow runs on one node, since the last that was not slow.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Evidence<Node> {
    pub slow_runs: u32,
    /// Those of them that their walltime ended.
    pub cut_short: u32,
    /// How many times its peers' median the last of them took.
    pub slowdown: f64,
    pub last_start: Time,
    last_end: Time,
    waves: u32,
    is_wild: bool,
    /// The other nodes of all these runs. While there are any, either could be to blame.
    alibis: Vec<Node>,
    /// Once the node is suspect: when it is avoided. After that it is on probation.
    pub rest: Option<Range<Time>>,
    relapses: u32,
}

pub struct Slowness<User, Node> {
    /// Newest first.
    runs: HashMap<(User, u64), VecDeque<Kept<Node>>>,
    pub evidence: BTreeMap<(Node, User), Evidence<Node>>,
    next_sweep: Time,
}

struct Kept<Node> {
    nodes: SmallVec<Node, 1>,
    seconds: u32,
    start: Time,
    /// It stands against its nodes, so it is no measure for others: two nodes can be slow at once.
    is_strike: bool,
    is_cut_short: bool,
}

enum Pace {
    Unknown,
    Usual,
    /// With the last start of a peer, if that ran at about the same time.
    Slow {
        slowdown: f64,
        control: Option<Time>,
    },
}

impl<User, Node> Default for Slowness<User, Node> {
    fn default() -> Self {
        Self { runs: HashMap::new(), evidence: BTreeMap::new(), next_sweep: Time(i64::MIN) }
    }
}

impl<User: Clone + Hash + Ord, Node: Clone + Ord> Slowness<User, Node> {
    /// Weighs a run, and returns the nodes that are now avoided for it, for `rest` seconds.
    pub fn learn(&mut self, lap: &Lap<User, Node>, rest: u32) -> Vec<Node> {
        self.sweep(lap.end);
        let (mut is_strike, mut suspects) = (false, Vec::new());
        match self.pace(lap) {
            Pace::Unknown => {}
            Pace::Usual => self.acquit(lap),
            Pace::Slow { slowdown, control } => {
                for node in &lap.nodes {
                    let key = (node.clone(), lap.user.clone());
                    let evidence =
                        self.evidence.entry(key).or_insert_with(|| Evidence::new(lap, node));
                    // With no quick peer since, the job or its file system may have changed.
                    if Some(evidence.last_start) <= control || evidence.slow_runs == 0 {
                        is_strike = true;
                        suspects.extend(evidence.add(lap, slowdown, rest).then(|| node.clone()));
                    }
                }
            }
        }
        self.keep(lap, is_strike);
        suspects
    }

    /// Takes a run as a measure for others, whose own evidence has been weighed before.
    pub fn recall(&mut self, lap: &Lap<User, Node>) {
        self.keep(lap, self.is_slow(lap));
    }

    pub fn is_slow(&self, lap: &Lap<User, Node>) -> bool {
        matches!(self.pace(lap), Pace::Slow { .. })
    }

    /// Drops the evidence that has lapsed, once an hour.
    pub fn sweep(&mut self, now: Time) {
        if self.next_sweep <= now {
            self.next_sweep = now.plus(3600);
            let last = |it: &Evidence<_>| it.rest.as_ref().map_or(it.last_start, |rest| rest.end);
            self.evidence.retain(|_, evidence| now < last(evidence).plus(LAPSE));
        }
    }

    fn pace(&self, lap: &Lap<User, Node>) -> Pace {
        let runs =
            self.runs.get(&(lap.user.clone(), lap.kind)).filter(|_| lap.nodes.len() <= WIDEST);
        let is_peer = |it: &&Kept<_>| !it.is_strike && !it.shares_a_node_with(lap);
        let mut peers: Vec<_> = runs.into_iter().flatten().filter(is_peer).collect();
        // One quick node would make all the others look slow.
        if peers.len() < FEWEST_PEERS || peers.iter().all(|it| it.nodes == peers[0].nodes) {
            return Pace::Unknown;
        }
        peers.sort_unstable_by_key(|peer| peer.seconds);
        let [median, longest] =
            [(peers.len() - 1) / 2, peers.len() - 1].map(|at| peers[at].seconds.max(1));
        let control = peers.iter().map(|peer| peer.start.plus(JITTER)).max();
        let control = control.filter(|start| lap.start <= start.plus(longest));
        let [median, longest, seconds] = [median, longest, lap.end.since(lap.start)].map(f64::from);

        let threshold = match lap.is_cut_short {
            true => longest * OF_LONGEST_IF_CUT_SHORT,
            false => (median * OF_MEDIAN).max(longest * OF_LONGEST),
        };
        // Nobody knows how long a peer would have run that its walltime ended.
        if seconds > threshold + f64::from(JITTER) && !peers.iter().any(|peer| peer.is_cut_short) {
            Pace::Slow { slowdown: seconds / median, control }
        } else if seconds < median * OF_MEDIAN && !lap.is_cut_short {
            Pace::Usual
        } else {
            Pace::Unknown
        }
    }

    fn acquit(&mut self, lap: &Lap<User, Node>) {
        for node in &lap.nodes {
            self.evidence.remove(&(node.clone(), lap.user.clone()));
        }
        let runs = self.runs.get_mut(&(lap.user.clone(), lap.kind)).into_iter().flatten();
        runs.for_each(|run| run.is_strike &= !run.shares_a_node_with(lap));
    }

    fn keep(&mut self, lap: &Lap<User, Node>, is_strike: bool) {
        if lap.nodes.len() > WIDEST {
            return;
        }
        if self.runs.len() >= KEPT_KINDS {
            let mut starts: Vec<_> = self.runs.values().map(|runs| runs[0].start).collect();
            let middle = *starts.select_nth_unstable(KEPT_KINDS / 2).1;
            self.runs.retain(|_, runs| runs[0].start > middle);
        }
        let runs = self.runs.entry((lap.user.clone(), lap.kind)).or_default();
        let seconds = lap.end.since(lap.start);
        runs.truncate(KEPT_RUNS - 1);
        runs.push_front(Kept {
            nodes: lap.nodes.clone(),
            seconds,
            start: lap.start,
            is_strike,
            is_cut_short: lap.is_cut_short,
        });
    }
}

impl<User, Node> Lap<User, Node> {
    /// Only runs on one class of nodes are alike.
    #[must_use]
    pub fn among(self, peers: Peers) -> Self {
        Self { kind: self.kind ^ peers.class, ..self }
    }
}

impl<Node: PartialEq> Kept<Node> {
    fn shares_a_node_with<User>(&self, lap: &Lap<User, Node>) -> bool {
        self.nodes.iter().any(|node| lap.nodes.contains(node))
    }
}

impl<Node: Clone + PartialEq> Evidence<Node> {
    fn new<User>(lap: &Lap<User, Node>, node: &Node) -> Self {
        Self {
            slow_runs: 0,
            cut_short: 0,
            slowdown: 1.0,
            last_start: lap.start,
            last_end: lap.start,
            waves: 0,
            is_wild: false,
            alibis: lap.nodes.iter().filter(|&other| other != node).cloned().collect(),
            rest: None,
            relapses: 0,
        }
    }

    /// Whether this run puts the node to rest.
    fn add<User>(&mut self, lap: &Lap<User, Node>, slowdown: f64, rest: u32) -> bool {
        self.slow_runs += 1;
        self.cut_short += u32::from(lap.is_cut_short);
        self.slowdown = slowdown;
        self.is_wild |= slowdown > WILD;
        self.waves += u32::from(self.last_end <= lap.start.plus(JITTER));
        (self.last_start, self.last_end) =
            (self.last_start.max(lap.start), self.last_end.max(lap.end));
        self.alibis.retain(|other| lap.nodes.contains(other));
        // A run that began before the rest was over is no probation.
        let is_news = self.rest.as_ref().is_none_or(|rest| rest.end <= lap.start);
        let needed = if self.is_wild {
            WAVES_IF_WILD
        } else {
            WAVES - u32::from(self.slow_runs >= MANY_RUNS)
        };
        let rests = is_news && self.waves >= needed && self.alibis.is_empty();
        if rests {
            self.relapses += u32::from(self.rest.is_some());
            let seconds = rest.saturating_mul(1 << self.relapses.min(MAX_DOUBLINGS));
            self.rest = Some(lap.end..lap.end.plus(seconds));
        }
        rests
    }
}
