use berth_scheduler::*;

const REST: u32 = 10_000;

/// Six nodes that run waves of like jobs, one wave after another.
#[derive(Default)]
struct Sweep {
    slowness: Slowness<&'static str, usize>,
    now: i64,
}

impl Sweep {
    /// A job for each of `seconds`, on the nodes in turn. A run of 1,000 is cut short.
    fn wave(&mut self, user: &'static str, seconds: &[u32]) -> &mut Self {
        let jobs = seconds.iter().enumerate().map(|(job, &seconds)| (vec![job % 6], seconds));
        self.run(user, jobs.collect())
    }

    fn run(&mut self, user: &'static str, mut jobs: Vec<(Vec<usize>, u32)>) -> &mut Self {
        jobs.sort_by_key(|&(_, seconds)| seconds);
        let start = Time(self.now);
        for (nodes, seconds) in jobs {
            let (end, is_cut_short) = (start.plus(seconds), seconds == 1000);
            self.slowness
                .learn(&Lap { user, kind: 0, nodes: nodes.into(), start, end, is_cut_short }, REST);
            self.now = end.0;
        }
        self
    }

    fn waves(&mut self, count: usize, user: &'static str, seconds: &[u32]) -> &mut Self {
        (0..count).fold(self, |sweep, _| sweep.wave(user, seconds))
    }

    fn after(&mut self, seconds: u32) -> &mut Self {
        self.now += i64::from(seconds);
        self
    }

    fn avoided_by(&self, user: &'static str) -> Vec<usize> {
        let peers = Peers { class: 0, nodes: 6, percent: 20 };
        let suspects = self.slowness.suspects(Time(self.now), |&node| Some((NodeId(node), peers)));
        suspects.of(&user).ones().collect()
    }
}

const ONE_SLOW: [u32; 6] = [50, 60, 600, 55, 70, 65];
const TWO_SLOW: [u32; 6] = [50, 700, 600, 55, 70, 65];
const NONE: [usize; 0] = [];

#[test]
fn three_slow_runs_in_a_row_steer_only_that_users_jobs() {
    let mut sweep = Sweep::default();
    assert_eq!(sweep.waves(2, "ann", &TWO_SLOW).avoided_by("ann"), NONE);
    assert_eq!(sweep.wave("ann", &TWO_SLOW).avoided_by("ann"), [1, 2]);
    assert_eq!(sweep.avoided_by("bob"), NONE);
}

#[test]
fn two_users_evidence_steers_everyone_off_a_share_of_the_class() {
    let mut sweep = Sweep::default();
    sweep.waves(3, "ann", &TWO_SLOW).waves(3, "bob", &TWO_SLOW);
    assert_eq!((sweep.avoided_by("bob").len(), sweep.avoided_by("cy").len()), (2, 1));
}

#[test]
fn a_usual_run_between_slow_ones_starts_the_count_again() {
    let mut sweep = Sweep::default();
    sweep.waves(2, "ann", &ONE_SLOW).wave("ann", &[60; 6]).waves(2, "ann", &ONE_SLOW);
    assert_eq!(sweep.avoided_by("ann"), NONE);
}

#[test]
fn dying_at_the_walltime_counts_only_while_peers_finish_well_within_it() {
    let avoided = |seconds| {
        Sweep::default().waves(3, "ann", &[seconds, 600, 1000, 600, 600, 600]).avoided_by("ann")
    };
    assert_eq!(avoided(700), [2]);
    assert_eq!(avoided(900), NONE);
}

#[test]
fn peers_that_died_at_a_shorter_walltime_are_no_measure() {
    let lap = |node, seconds| Lap {
        user: (),
        kind: 0,
        nodes: vec![node].into(),
        start: Time(0),
        end: Time(seconds),
        is_cut_short: true,
    };
    let mut slowness = Slowness::default();
    (0..5).for_each(|node| drop(slowness.learn(&lap(node, 60), REST)));
    assert!(!slowness.is_slow(&lap(5, 600)));
}

#[test]
fn slow_runs_side_by_side_are_one_piece_of_evidence() {
    let crowded = ONE_SLOW.repeat(8);
    let mut sweep = Sweep::default();
    assert_eq!(sweep.wave("ann", &crowded).avoided_by("ann"), NONE);
    assert_eq!(sweep.wave("ann", &crowded).avoided_by("ann"), [2]);
}

#[test]
fn a_job_that_has_become_longer_everywhere_blames_no_node() {
    let mut sweep = Sweep::default();
    sweep.waves(3, "ann", &[60; 6]).after(100).waves(6, "ann", &[600; 6]);
    assert_eq!(sweep.avoided_by("ann"), NONE);
}

#[test]
fn of_a_slow_gangs_nodes_only_the_one_that_they_all_share_is_blamed() {
    let mut sweep = Sweep::default();
    let mut wave = |partner| {
        let quick = [[3, 4], [4, 5], [3, 5], [3, 4]].map(|nodes| (nodes.to_vec(), 60));
        sweep
            .run("ann", quick.into_iter().chain([(vec![2, partner], 600)]).collect())
            .avoided_by("ann")
    };
    assert_eq!([0, 0, 0, 1].map(&mut wave), [vec![], vec![], vec![], vec![2]]);
}

#[test]
fn probation_clears_a_node_or_rests_it_twice_as_long() {
    let mut sweep = Sweep::default();
    assert_eq!(sweep.waves(3, "ann", &ONE_SLOW).after(REST).avoided_by("ann"), NONE);
    assert_eq!(sweep.wave("ann", &ONE_SLOW).after(2 * REST - 1).avoided_by("ann"), [2]);
    sweep.after(1).wave("ann", &[60; 6]);
    assert!(sweep.slowness.evidence.is_empty());
}
