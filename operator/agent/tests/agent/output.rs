use std::{fs, path::Path};

use crate::harness::{AGENT, Outcome, Process, command};

async fn run_into(file: &Path, script: &str) -> Outcome {
    let mut agent = command(AGENT);
    agent.args(["run", "--output"]).arg(file).args(["--", "sh", "-c", script]);
    Process::start(&mut agent).outcome().await
}

#[tokio::test]
async fn output_is_added_to_the_file_and_still_printed() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("new/job.out");
    let first = run_into(&file, "printf 'no newline'; sleep 60 & exit 3").await;
    assert_eq!((first.code, &*first.stdout), (Some(3), "no newline"));
    assert_eq!(run_into(&file, "echo again >&2").await.stderr, "again\n");
    assert_eq!(fs::read_to_string(file).unwrap(), "no newlineagain\n");
}

#[tokio::test]
async fn output_that_cannot_be_saved_fails_the_job() {
    for (file, printed) in [("/dev/full", "result\n"), ("/dev/null/job.out", "")] {
        let outcome = run_into(Path::new(file), "echo result").await;
        assert_eq!((outcome.code, &*outcome.stdout), (Some(74), printed));
        assert!(outcome.stderr.starts_with("berth: cannot save the output to "), "{outcome:?}");
    }
}
