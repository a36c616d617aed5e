//! Bad input, for the tests of Berth's parsers. Every run tries the same inputs in the same order.

mod mutate;

use std::{
    env,
    panic::{self, AssertUnwindSafe},
    process::Command,
    time::{Duration, Instant},
};

use fastrand::Rng;

/// With this set, each test goes on past its own cases, for that long in all.
const SECONDS_VARIABLE: &str = "BERTH_FUZZ_SECONDS";

/// The accepted inputs that are kept, to be changed further.
const POOL: usize = 256;

/// A long run shows several faults, and not only the first.
const MAX_FAILURES: usize = 8;

pub struct Fuzz<'a, Sample> {
    pub cases: usize,
    /// Valid input.
    pub samples: &'a [Sample],
    /// The words and marks of the grammar, with spaces between them.
    pub tokens: &'a str,
}

impl<Sample: AsRef<[u8]>> Fuzz<'_, Sample> {
    /// `check` panics at a fault, and otherwise says whether the input was accepted.
    pub fn text(&self, check: impl Fn(&str) -> bool) {
        self.bytes(|bytes| check(&String::from_utf8_lossy(bytes)));
    }

    pub fn bytes(&self, check: impl Fn(&[u8]) -> bool) {
        let samples = Vec::from_iter(self.samples.iter().map(|it| it.as_ref().to_vec()));
        for sample in &samples {
            assert!(check(sample), "this sample is refused: {}", sample.escape_ascii());
        }
        let seconds = env::var(SECONDS_VARIABLE).map_or(0, |it| it.parse().expect("give seconds"));
        let end = Instant::now() + Duration::from_secs(seconds);
        let tokens = Vec::from_iter(self.tokens.split_whitespace());
        let (mut random, mut pool) = (Rng::with_seed(1), samples.clone());
        let (mut accepted, mut refused, mut failures) = (0, 0, 0);
        while (accepted + refused < self.cases || Instant::now() < end) && failures < MAX_FAILURES {
            let parents = if random.bool() { &samples } else { &pool };
            let input = mutate::offspring(parents, &tokens, &mut random);
            match panic::catch_unwind(AssertUnwindSafe(|| check(&input))) {
                Ok(true) => {
                    accepted += 1;
                    pool.push(input);
                    if pool.len() > POOL {
                        pool.swap_remove(random.usize(..POOL));
                    }
                }
                Ok(false) => refused += 1,
                Err(_) => {
                    failures += 1;
                    println!("The input was: {}", input.escape_ascii());
                }
            }
        }
        println!("{accepted} accepted, {refused} refused");
        assert_eq!(failures, 0, "the inputs are printed above");
        assert!(accepted > 0 && refused > 0, "these cases are all of one kind");
    }
}

/// A command for a program that cannot allocate more than this, nor can each of its children.
pub fn capped(program: &str, mebibytes: u32) -> Command {
    let mut shell = Command::new("/bin/sh");
    // Unlike -v, this leaves out the program's code and what malloc only reserves.
    let script = format!(r#"ulimit -d {} && exec "$0" "$@""#, mebibytes << 10);
    // Stacks count, and there would be one for each core.
    shell.args(["-c", &script, program]).env("TOKIO_WORKER_THREADS", "1");
    shell
}
