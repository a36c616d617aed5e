//! `berth simulate`, as users call it.

mod hardware;
mod logs;
mod policy;

use std::{fs, process::Command};

use serde_json::Value;
use tempfile::TempDir;

/// Submit time, run time, cores, walltime and KB a core.
type Job = [i64; 5];

fn swf(jobs: &[Job]) -> String {
    let line = |(id, [submit, run, cores, walltime, memory]): (u32, &Job)| {
        format!("{id} {submit} 7 {run} {cores} -1 -1 -1 {walltime} {memory} 1 1 1 -1 -1 -1 -1 -1\n")
    };
    "; MaxProcs: 4\n".to_owned() + &(1..).zip(jobs).map(line).collect::<String>()
}

struct Folder(TempDir);

impl Folder {
    fn with(log: impl AsRef<[u8]>) -> Self {
        Self(TempDir::new().unwrap()).and("log", log)
    }

    fn and(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        fs::write(self.0.path().join(name), content).unwrap();
        self
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    /// The output, or else the error.
    fn simulate(&self, words: &str) -> Result<String, String> {
        let mut berth = Command::new(env!("CARGO_BIN_EXE_berth"));
        let output =
            berth.current_dir(&self.0).arg("simulate").args(words.split(' ')).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
    }

    fn json(&self, words: &str) -> Value {
        serde_json::from_str(&self.simulate(&format!("{words} -o json")).unwrap()).unwrap()
    }

    /// Fields 3 to 5 of each job as simulated.
    fn schedule(&self, words: &str) -> Vec<String> {
        self.simulate(&format!("{words} --schedule out")).unwrap();
        let fields = |line: &str| line.split(' ').collect::<Vec<_>>()[2..5].join(" ");
        self.read("out").lines().filter(|line| !line.starts_with(';')).map(fields).collect()
    }
}

#[track_caller]
fn assert_mentions(text: &str, expected: &str) {
    assert!(text.contains(expected), "expected {expected:?} in:\n{text}");
}
