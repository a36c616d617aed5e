//! Files as people save them.

use crate::submit;

const CLEAN: &str = "#!/bin/bash\n#SBATCH -n 4\n#SBATCH --time=10\necho é\n";

fn error(bytes: impl AsRef<[u8]>) -> String {
    submit(bytes).unwrap_err().to_string()
}

#[test]
fn encodings_line_ends_and_a_missing_or_late_shebang_change_nothing() {
    let utf16 = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let variants: [Vec<u8>; 7] = [
        CLEAN.replace('\n', "\r\n").into(),
        CLEAN.replace('\n', "\r").into(),
        CLEAN.replace("#!/bin/bash\n", "\u{feff}").into(),
        format!("\n# A comment\n{CLEAN}").into(),
        CLEAN.replace("H -", "H\t\u{a0}-").into(),
        CLEAN
            .replace("echo", "##SBATCH -n 9\n# SBATCH -n 9\n#$HOME/tool\n#$ make all\necho")
            .into(),
        utf16,
    ];
    for variant in variants {
        assert_eq!(submit(variant), submit(CLEAN));
    }
}

#[test]
fn each_system_reads_the_lines_that_it_would() {
    for (prefix, option, indented, late) in
        [("#SBATCH", "-n 2", 1, 1), ("#PBS", "-l procs=2", 2, 1), ("#$", "-pe mpi 2", 1, 2)]
    {
        for (before, tasks) in [("  ", indented), ("date\n", late)] {
            let (spec, warnings) = submit(format!("{before}{prefix} {option}\n")).unwrap();
            assert_eq!(
                (&spec["tasks"], warnings.len()),
                (&tasks.into(), 2 - tasks),
                "{before}{prefix}"
            );
        }
    }
    for end in ["\n", " \n"] {
        assert_eq!(submit(format!("#PBS -l nodes=2\\{end}:ppn=3\n")).unwrap().0["tasks"], 6);
    }
}

#[test]
fn what_cannot_be_read_says_why() {
    assert!(error(b"#!/bin/sh\necho \xe9\n").starts_with("line 2: this is not UTF-8"));
    assert!(error(b"\x7fELF\0\0").contains("put `--` before it"));
    assert!(error("echo\n".repeat(20_000)).contains("65,536"));
    assert!(error("#!/bin/sh\n\u{200b}#SBATCH -n 2\n").starts_with("line 2: an invisible"));
    assert!(error(" \n").contains("empty"));
    assert!(error("#SBATCH -n 1\n#PBS -N a\n").contains("--dialect"));
    assert!(error("#BSUB -n 4\n").contains("#BSUB"));
}
