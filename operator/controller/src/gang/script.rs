//! The command that runs a job's script.

use berth_agent::contract::PROGRAMS_DIR;
use itertools::Itertools;

pub const SCRIPT_FILE: &str = "/run/berth/job/script";
pub const PROLOGUE_FILE: &str = "/run/berth/job/prologue";

/// These can read a prologue themselves, and so keep the functions that it defines.
const SHELLS: [&str; 6] = ["sh", "ash", "bash", "dash", "ksh", "zsh"];

/// A batch system gives a script with no `#!` line to a login shell, and that is nearly always bash.
const BASH_IF_ANY: [&str; 4] =
    ["/bin/sh", "-c", r#"exec "`command -v bash || echo /bin/sh`" "$@""#, "sh"];

/// The options of the `#!` line are for the script, and those that a prologue sets for itself.
const RESTORE: &str =
    "case $berth_options in *e*) set -e;; esac; case $berth_options in *u*) set -u;; esac";

/// Without the byte order mark and line ends of another system.
pub fn clean(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n")
}

pub fn command(script: &str, has_prologue: bool, is_batch: bool) -> Vec<String> {
    let named = interpreter(script);
    let program = |word: &str| SHELLS.contains(&word.rsplit('/').next().unwrap_or(word));
    let is_shell =
        named.as_ref().is_none_or(|words| words.iter().flat_map(|it| it.split(' ')).any(program));
    let interpreter = named.unwrap_or(if is_batch { BASH_IF_ANY.into() } else { vec!["/bin/sh"] });

    let steps = [
        has_prologue
            .then(|| format!("berth_options=$-; set +eu; . {PROLOGUE_FILE}; set +eu; {RESTORE}; ")),
        // The profile of a login shell sets PATH afresh.
        is_batch.then(|| format!("PATH={PROGRAMS_DIR}:$PATH; ")),
    ];
    let preamble = steps.into_iter().flatten().join("");
    let (source, exec) = (format!("{preamble}. {SCRIPT_FILE}"), format!(r#"{preamble}exec "$@""#));
    let words = match is_shell {
        _ if preamble.is_empty() => interpreter,
        true => [interpreter, vec!["-c", &source]].concat(),
        false => [vec!["/bin/sh", "-c", &exec, "sh"], interpreter].concat(),
    };
    words.into_iter().chain([SCRIPT_FILE]).map(String::from).collect()
}

/// What a `#!` line names: a program, and the rest of the line as one argument, as Linux has it.
/// People also put that line below their first comments, where it must name a path to count.
pub fn interpreter(script: &str) -> Option<Vec<&str>> {
    let lines = script.lines().map(str::trim).filter(|line| !line.is_empty());
    let line =
        lines.take_while(|line| line.starts_with('#')).enumerate().find_map(|(nth, line)| {
            let named = line.strip_prefix("#!")?.trim();
            (named.starts_with('/') || (nth == 0 && !named.is_empty())).then_some(named)
        });
    // To a shell, a lone dash only ends the options, and `-c` must be able to follow.
    Some(
        line?.splitn(2, [' ', '\t']).map(str::trim).filter(|&it| it != "-" && it != "--").collect(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_runs_by_its_first_line_or_else_by_sh() {
        let run = |script| command(script, false, false)[..].split_last().unwrap().1.to_vec();
        assert_eq!(run("#!/bin/bash\necho"), ["/bin/bash"]);
        assert_eq!(run("\n#! /usr/bin/env  python3 \n"), ["/usr/bin/env", "python3"]);
        assert_eq!(run("#!/usr/bin/env -S bash -eu"), ["/usr/bin/env", "-S bash -eu"]);
        assert_eq!(run("#PBS -N a\n#! A comment\n#!/bin/bash -\necho"), ["/bin/bash"]);
        assert_eq!(run("echo\n#!/bin/bash"), ["/bin/sh"]);
    }

    #[test]
    fn a_shell_reads_the_prologue_itself_and_others_inherit_its_variables() {
        assert_eq!(command("#!/bin/bash -l", true, false)[..3], ["/bin/bash", "-l", "-c"]);
        let python = command("#!/usr/bin/python3", true, false);
        assert_eq!((&*python[0], &*python[4]), ("/bin/sh", "/usr/bin/python3"));
    }
}
