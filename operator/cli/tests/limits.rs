//! Input past a limit gets a short refusal that names it, from a program with little memory.

use std::{
    fs::{self, File},
    io::Write,
};

use flate2::{Compression, write::GzEncoder};
use itertools::Itertools;
use tempfile::TempDir;

const MEBIBYTES: u32 = 128;

const LOG: &str = "1 0 7 100 2 -1 -1 -1 100 -1 1 1 1 -1 -1 -1 -1 -1";

const SCRIPT: &str = "submit --dry-run input";
const TEMPLATE: &str = "submit --dry-run --template input -- true";
const CLUSTER: &str = "simulate log --cluster input";

#[track_caller]
fn assert_refused(args: &str, input: impl AsRef<[u8]>, cause: &str) {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("input"), input).unwrap();
    fs::write(folder.path().join("log"), LOG).unwrap();
    // It is all a hole, and takes no room.
    File::create(folder.path().join("vast")).unwrap().set_len(5 << 30).unwrap();
    let mut berth = berth_fuzz::capped(env!("CARGO_BIN_EXE_berth"), MEBIBYTES);
    let output = berth.current_dir(&folder).args(args.split(' ')).output().unwrap();
    let error = String::from_utf8(output.stderr).unwrap();
    assert!(matches!(output.status.code(), Some(1 | 2)), "{cause}: {}: {error}", output.status);
    assert!(error.contains(cause) && error.len() < 700, "{cause}: {error}");
}

fn numbered(count: u32, item: impl Fn(u32) -> String) -> String {
    (0..count).map(item).join(",")
}

#[test]
fn a_script_cannot_ask_for_too_much() {
    let (title, symbols) = ("a".repeat(30_000), |count| "%x".repeat(count));
    for (directive, cause) in [
        ("-n 99999999999".into(), "1 to 1000000"),
        ("-N 1000000 --ntasks-per-node=1000000".into(), "1,000,000 tasks"),
        ("-w n[1-999999999]".into(), "more than 100000 nodes"),
        (format!("-w n[{}1-99999]", "0".repeat(16_000)), "more than 253 characters"),
        (format!("-x {}", numbered(9000, |it| format!("n{it}"))), "16384 characters"),
        ("-a 1-99999999999".into(), "1000000 at most"),
        (format!("-a {}", numbered(9000, |it| it.to_string())), "16384 characters"),
        (format!("-d {}", numbered(1001, |it| format!("afterok:{it}"))), "1000 dependencies"),
        (format!("-L {}", numbered(17, |it| format!("l{it}"))), "16 licences"),
        (format!("-C {}", numbered(9000, |it| format!("f{it}"))), "64 features"),
        (format!("--export={}", numbered(1025, |it| format!("A{it}="))), "1024 variables"),
        (format!("-{}", "v".repeat(60_000)), "500 options"),
        ("-v\n#SBATCH ".repeat(600), "input:501: a script has 500 options"),
        (format!("-J {title} -o {}", symbols(15_000)), "1024 characters"),
        (format!("-J {title} -o {}", symbols(1)), "1024 characters"),
        (format!("-t {title}"), "is not a time"),
        (title.repeat(3), "65,536 characters"),
    ] {
        assert_refused(SCRIPT, format!("#SBATCH {directive}\n"), cause);
    }
}

#[test]
fn nor_can_a_flag() {
    for (args, cause) in [
        ("submit --tasks 1000001 -- true", "1..=1000000"),
        (&format!("submit --resource a/{}=1 -- true", "b".repeat(316)), "317 characters"),
        ("submit --array 0-1000000 -- true", "1000000 indices"),
        ("submit --exclude r[1-1000]n[1-1000] -- true", "more than 100000 nodes"),
        ("simulate log --cluster input --slow n[1-999999999]=2", "more than 100000 nodes"),
    ] {
        assert_refused(args, "", cause);
    }
}

#[test]
fn a_file_that_is_vast_or_expands_is_not_read_into_memory() {
    assert_refused("submit vast", "", "not text");
    assert_refused("simulate vast", "", "more than 1024 MiB");
    assert_refused("simulate log --cluster vast", "", "more than 256 MiB");
    assert_refused("submit --dry-run --template /dev/zero -- true", "", "more than 1 MiB");

    let mut gzip = GzEncoder::new(Vec::new(), Compression::default());
    gzip.write_all(&[b'\n'; 1 << 20]).unwrap();
    let bomb = gzip.finish().unwrap().repeat(300);
    assert_refused(TEMPLATE, &bomb, "more than 1 MiB");
    assert_refused(CLUSTER, &bomb, "more than 256 MiB");
}

#[test]
fn yaml_cannot_make_much_out_of_little() {
    let long = format!("a: &a {}\nb: [{}]", "x".repeat(500_000), "*a,".repeat(100_000));
    let level = |it| format!("a{}: &a{0} [{}]\n", it + 1, format!("*a{it},").repeat(9));
    let nested = "a0: &a0 x\n".to_owned() + &(0..12).map(level).join("");
    for yaml in [long, nested, "- ".repeat(100_000)] {
        for args in [TEMPLATE, CLUSTER] {
            assert_refused(args, &yaml, "too large or too deep");
        }
    }
    assert_refused(CLUSTER, "budget: 1\nbudget: 2", "not YAML: duplicate");
}

#[test]
fn a_replay_has_limits_on_its_numbers_and_its_objects() {
    assert_refused("simulate input", LOG.replace(" 2 ", " 99999999999 "), "line 1, field 5");
    assert_refused("simulate input", "1 ".repeat(1 << 20), "line 1 has 1048576 fields");
    let queues =
        numbered(1001, |it| format!("{{kind: Queue, metadata: {{name: q{it}}}, spec: {{}}}}"));
    assert_refused(CLUSTER, format!("items: [{queues}]"), "more than 1000 objects of kind Queue");
    let long = "x".repeat(100_000);
    let node = format!(
        "{{kind: Node, metadata: {{name: {long}}}, status: {{capacity: {{memory: {long}}}}}}}"
    );
    assert_refused(CLUSTER, node, "is not an amount of memory");
}
