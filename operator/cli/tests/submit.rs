//! `berth submit --dry-run=client`, and what else needs no cluster.

use std::{
    fs,
    process::{Command, Output},
};

use serde_json::{Value, json};
use tempfile::TempDir;

const SCRIPT: &str = "#!/bin/bash
#SBATCH -J 'My run' -N 2 --ntasks-per-node=4 --mem=8G -t 90
#SBATCH --mail-type=END
echo $(date) $$
";

/// In a folder with these files, and with no kubeconfig to find.
fn berth(files: &[(&str, &str)], args: &str) -> Output {
    let folder = TempDir::new().unwrap();
    files.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
    let mut command = Command::new(env!("CARGO_BIN_EXE_berth"));
    command.env_clear().env("SECRET", "hidden").env("WANTED", "$(this)").current_dir(&folder);
    command.args(args.split(' ')).output().unwrap()
}

/// The job, and the warnings.
fn dry_run(files: &[(&str, &str)], args: &str) -> (Value, String) {
    let output = berth(files, &format!("submit --dry-run=client {args}"));
    let warnings = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{warnings}");
    (serde_saphyr::from_slice(&output.stdout).unwrap(), warnings)
}

fn refusal(files: &[(&str, &str)], args: &str) -> String {
    let output = berth(files, args);
    assert!(!output.status.success() && output.stdout.is_empty());
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn a_script_becomes_a_job_that_expires_and_holds_its_text() {
    let (job, warnings) = dry_run(&[("job.sh", SCRIPT)], "job.sh --image solver:7 -n ocean");
    let (meta, spec) = (&job["metadata"], &job["spec"]);
    assert_eq!(
        meta["name"],
        format!("my-run-{}", meta["labels"]["berth.dev/number"].as_str().unwrap())
    );
    assert_eq!(meta["namespace"], "ocean");
    let fields = ["tasks", "tasksPerNode", "walltime", "launch", "ttlAfterFinished", "script"]
        .map(|it| &spec[it]);
    assert_eq!(json!(fields), json!([8, 4, "1h30m", "MPI", "7d", SCRIPT]));
    assert_eq!(spec["resourcesPerNode"], json!({"memory": "8Gi"}));
    assert!(
        warnings.starts_with("warning: job.sh:3: ") && warnings.lines().count() == 1,
        "{warnings}"
    );
}

#[test]
fn flags_override_directives() {
    let (job, _) = dry_run(
        &[("job.sh", SCRIPT)],
        "job.sh -N 3 --memory 1G -t 5m -q Big_Mem --expire never --name exact",
    );
    let spec = &job["spec"];
    let fields =
        ["tasks", "walltime", "queue", "resources", "resourcesPerNode", "ttlAfterFinished"]
            .map(|it| &spec[it]);
    assert_eq!(json!(fields), json!([12, "5m", "big-mem", {"memory": "1Gi"}, null, null]));
    assert_eq!(job["metadata"]["name"], "exact");
}

#[test]
fn a_flag_replaces_its_own_directive_and_what_follows_from_it_and_no_other() {
    let threads = |value: &str| json!({"name": "OMP_NUM_THREADS", "value": value});
    for (directives, flags, field, expected) in [
        (
            "#SBATCH --gres=gpu:a100:2 -C 'a|b'",
            "-C ib&ssd",
            "/placement/features",
            json!(["ib", "ssd", "a100"]),
        ),
        ("#SBATCH --gres=gpu:a100:2", "--gpus 0", "/placement", json!(null)),
        ("#SBATCH -N 2 -n 8", "--tasks-per-node 8", "/tasks", json!(8)),
        ("#SBATCH --mem=0 -p a,b", "--mem 4G -q a", "/placement", json!(null)),
        ("#SBATCH -L a:2", "-L b", "/licenses", json!({"b": 1})),
        ("#$ -pe smp 4", "--tasks 8", "/env/1", threads("8")),
        ("#$ -tc 5", "-a 1-50", "/array/parallelism", json!(5)),
    ] {
        let (job, _) = dry_run(&[("job.sh", directives)], &format!("job.sh {flags}"));
        assert_eq!(json!(job["spec"].pointer(field)), expected, "{directives} with {flags}");
    }
    assert!(
        dry_run(&[("job.sh", "#SBATCH -N 2 -n 8")], "job.sh --tasks-per-node 2")
            .1
            .contains("tasks gives way")
    );
}

#[test]
fn vast_amounts_do_not_wrap_around_when_tasks_are_added_up() {
    for (directives, flags, name) in [
        ("#SBATCH -N 1 -n 6", "--resource nvidia.com/gpu=9E", "SLURM_GPUS_ON_NODE"),
        ("#$ -pe smp 9000", "-c 9E", "OMP_NUM_THREADS"),
    ] {
        let (job, _) = dry_run(&[("job.sh", directives)], &format!("job.sh {flags}"));
        let variable = json!({"name": name, "value": u64::MAX.to_string()});
        assert!(job["spec"]["env"].as_array().unwrap().contains(&variable), "{job}");
    }
}

#[test]
fn words_and_chosen_variables_reach_the_job_as_typed() {
    let (job, _) = dry_run(&[], "--tasks 4 -e WANTED -e A=b,c -- /opt/mpirun $(X) $$");
    let spec = &job["spec"];
    assert_eq!(
        json!([spec["command"], spec["launch"]]),
        json!([["/opt/mpirun", "$$(X)", "$$$$"], "MPI"])
    );
    let own = &spec["env"].as_array().unwrap()[..2];
    assert_eq!(
        json!(own),
        json!([{"name": "A", "value": "b,c"}, {"name": "WANTED", "value": "$$(this)"}])
    );
    assert!(!job.to_string().contains("hidden"));

    let (job, _) = dry_run(&[("job.sh", "echo")], "job.sh first -- --second");
    assert_eq!(
        job["spec"]["template"]["spec"]["containers"][0]["args"],
        json!(["first", "--second"])
    );
}

#[test]
fn a_script_runs_in_its_folder_only_where_a_volume_has_it() {
    let template = |volume: &str| {
        format!(
            "spec: {{volumes: [{{name: v, {volume}}}], containers: [{{name: main, volumeMounts: [{{name: v, mountPath: /}}]}}]}}"
        )
    };
    let spec = |volume| {
        dry_run(
            &[("job.sh", "echo"), ("pod.yaml", &template(volume))],
            "job.sh --template pod.yaml",
        )
        .0["spec"]
            .take()
    };
    let shared = spec("nfs: {server: a, path: /}");
    assert!(
        shared["output"]
            .as_str()
            .unwrap()
            .starts_with(&format!("{}/slurm-", shared["workingDir"].as_str().unwrap()))
    );
    let private = spec("emptyDir: {}");
    assert_eq!(json!([private["workingDir"], private["output"]]), json!([null, null]));
}

#[test]
fn mistakes_are_named() {
    let files =
        [("bad.sh", "#!/bin/sh\n#SBATCH --time=soon\n"), ("pod.yaml", "spec: {volumez: []}")];
    for (args, cause) in [
        ("submit bad.sh --dry-run", "bad.sh:2: --time"),
        ("submit python train.py", "put -- before it"),
        ("submit /dev/zero", "not text"),
        ("submit --dry-run --template pod.yaml -- true", "volumez"),
        ("submit --memory 1G --mem 2G -- true", "cannot be used with"),
        ("submit -- true", "set KUBECONFIG"),
    ] {
        let error = refusal(&files, args);
        assert!(error.contains(cause), "{args}: {error}");
    }
    assert!(dry_run(&[], "-n 4 -- true").1.contains("--tasks 4"));
}

#[test]
fn kubectl_gets_the_same_command_and_shells_get_completions() {
    let help =
        Command::new(env!("CARGO_BIN_EXE_kubectl-berth")).args(["why", "--help"]).output().unwrap();
    assert!(String::from_utf8(help.stdout).unwrap().contains("kubectl berth why"));
    assert!(
        String::from_utf8(berth(&[], "completions bash").stdout).unwrap().contains("--dry-run")
    );
}
