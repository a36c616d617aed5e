//! Numbers, sizes, times and names, as the three systems write them.

use berth_crds::{
    HostList, IndexList, Walltime,
    hpc_job::{Array, Dependency, Outcome, Signal, SignalName},
    limits, quantity,
};
use itertools::Itertools;

use crate::Reading;

/// Nothing that is counted can be more than a job's tasks.
const MAX_COUNT: u32 = limits::TASKS;

/// A pod's deadline holds 2^31 seconds, and a walltime four digits of days.
const MAX_SECONDS: u64 = 9999 * 86_400;

/// Leaves room in a label for a job's number.
const MAX_SLUG: usize = 48;

/// A whole number, which may be 0.
pub fn number(text: &str) -> Reading<u32> {
    let number = text.parse().ok().filter(|&it| it <= MAX_COUNT);
    number.ok_or_else(|| expected(text, "a whole number up to 1000000"))
}

pub fn count(text: &str) -> Reading<u32> {
    number(text)
        .ok()
        .filter(|&it| it > 0)
        .ok_or_else(|| expected(text, "a number from 1 to 1000000"))
}

pub fn at_most(most: usize, what: &str, count: usize) -> Reading {
    (count <= most).then_some(()).ok_or_else(|| format!("a job has {most} {what} at most"))
}

pub fn expected(text: &str, what: &str) -> String {
    let hint = if text.contains(['$', '`']) { ", and no shell expands a directive" } else { "" };
    format!("{text:?} is not {what}{hint}")
}

/// What a size means when its unit does not say.
#[derive(Clone, Copy, PartialEq)]
pub enum Units {
    /// Bare numbers are mebibytes.
    Slurm,
    /// Bare numbers are bytes, and `w` stands for eight of them.
    Pbs,
    /// Bare numbers are bytes, and small letters stand for powers of 1,000.
    GridEngine,
}

pub fn bytes(text: &str, units: Units) -> Reading<u64> {
    let invalid = || expected(text, "a size, such as 500M or 4G");
    let (digits, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let amount = digits.parse::<f64>().ok().filter(|it| *it >= 0.0).ok_or_else(invalid)?;
    let lower = unit.to_ascii_lowercase();
    let step = "kmgtp".chars().position(|it| lower.starts_with(it));
    let width = match &lower[usize::from(step.is_some())..] {
        "" | "b" => 1.0,
        "i" | "ib" if step.is_some() => 1.0,
        "w" if units == Units::Pbs => 8.0,
        _ => return Err(invalid()),
    };
    let is_decimal =
        units == Units::GridEngine && unit.starts_with(char::is_lowercase) && !lower.contains('i');
    let base: f64 = if is_decimal { 1000.0 } else { 1024.0 };
    let power = step
        .map_or(if units == Units::Slurm && unit.is_empty() { 2 } else { 0 }, |it| it as i32 + 1);
    let bytes = (amount * width * base.powi(power)).ceil();
    (bytes <= quantity::MAX as f64).then_some(bytes as u64).ok_or_else(invalid)
}

pub fn memory(text: &str, units: Units) -> Reading<u64> {
    let bytes = bytes(text, units)?;
    (bytes >= 1_000_000)
        .then_some(bytes)
        .ok_or(format!("{text} is under a megabyte: give a unit, as in 4G"))
}

/// Adds up fields that stand for these numbers of seconds.
pub fn seconds(fields: &[&str], lengths: &[u64]) -> Option<u32> {
    let counts =
        fields.iter().map(|field| field.parse::<u32>().ok().filter(|_| !field.starts_with('+')));
    let total: Option<u64> =
        counts.zip(lengths).map(|(count, length)| Some(u64::from(count?) * length)).sum();
    total.filter(|&it| it <= MAX_SECONDS && fields.len() == lengths.len()).map(|it| it as u32)
}

/// Zero stands for no limit.
pub fn walltime(seconds: u32) -> Option<Walltime> {
    (seconds > 0).then(|| Walltime::from_seconds(seconds))
}

pub fn yes(text: &str) -> Reading<bool> {
    match &*text.to_ascii_lowercase() {
        "" | "y" | "yes" | "t" | "true" | "1" => Ok(true),
        "n" | "no" | "f" | "false" | "0" => Ok(false),
        _ => Err(expected(text, "yes or no")),
    }
}

/// Kubernetes allows no capitals or underscores, so `Big_Mem` names `big-mem`.
pub fn object_name(text: &str) -> Reading<String> {
    let name = text.to_ascii_lowercase().replace('_', "-");
    let is_inner = |it: char| it.is_ascii_alphanumeric() || it == '-' || it == '.';
    let is_valid =
        name.chars().all(is_inner) && !name.is_empty() && name.trim_matches(['-', '.']) == name;
    is_valid.then_some(name).ok_or_else(|| expected(text, "one name"))
}

/// What is left of any text as part of a job's name.
pub fn slug(text: &str) -> String {
    let words = text.split(|it: char| !it.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut slug = words.map(str::to_ascii_lowercase).join("-");
    slug.truncate(MAX_SLUG);
    Some(slug.trim_end_matches('-')).filter(|it| !it.is_empty()).unwrap_or("job").into()
}

pub fn feature(text: &str) -> Reading<String> {
    let is_word = text.starts_with(|it: char| it.is_ascii_alphanumeric())
        && text.chars().all(|it| it.is_ascii_alphanumeric() || "-+._".contains(it));
    is_word.then(|| text.into()).ok_or_else(|| {
        expected(text, "one feature: Berth cannot choose among features or count them")
    })
}

pub fn hosts(text: &str) -> Reading<HostList> {
    if text.len() > limits::LIST {
        return Err(format!("a host list has {} characters at most: use ranges", limits::LIST));
    }
    let is_plain = text.contains(|it: char| it.is_ascii_alphanumeric())
        && text.chars().all(|it| it.is_ascii_alphanumeric() || "-.,[] ".contains(it));
    let list = is_plain
        .then(|| text.to_ascii_lowercase())
        .ok_or_else(|| expected(text, "a list of nodes, such as n[1-4],n7"))?;
    list.parse().map_err(|error| format!("{error}"))
}

/// As in `1-100:2,200%10`.
pub fn array(text: &str) -> Reading<Array> {
    let (indices, limit) =
        text.split_once('%').map_or((text, None), |(indices, limit)| (indices, Some(limit)));
    let indices = indices.strip_prefix('[').and_then(|it| it.strip_suffix(']')).unwrap_or(indices);
    Ok(Array {
        indices: IndexList::try_from(indices.to_owned()).map_err(|error| error.to_string())?,
        parallelism: limit.map(number).transpose()?.filter(|&limit| limit > 0),
    })
}

/// As in `USR1@120`, with a signal's name or its number on Linux.
pub fn signal(text: &str) -> Reading<Signal> {
    use SignalName::*;
    let known = [
        (Hup, 1),
        (Int, 2),
        (Quit, 3),
        (Usr1, 10),
        (Usr2, 12),
        (Alrm, 14),
        (Term, 15),
        (Urg, 23),
        (Xcpu, 24),
    ];
    // Berth signals whichever processes have a handler, so Slurm's B: and R: change nothing.
    let text =
        text.split_once(':').filter(|(flags, _)| !flags.contains('@')).map_or(text, |it| it.1);
    let (name, before) = text.split_once('@').unwrap_or((text, "60"));
    let upper = name.to_ascii_uppercase();
    let is_meant = |(it, number): &&(SignalName, u8)| {
        it.to_string() == upper.trim_start_matches("SIG") || name.parse() == Ok(*number)
    };
    let names = || known.iter().map(|(name, _)| name).join(", ");
    let &(name, _) = known
        .iter()
        .find(is_meant)
        .ok_or_else(|| expected(name, &format!("one of {}", names())))?;
    let before = number(before)
        .map(Walltime::from_seconds)
        .or_else(|error| before.parse().map_err(|_| error))?;
    Ok(Signal { name, before: Some(before) })
}

/// Slurm's and PBS's `afterok:1:2,afterany:3`.
pub fn dependencies(text: &str) -> Reading<Vec<Dependency>> {
    let mut all = Vec::new();
    for clause in text.split(',') {
        let (kind, jobs) = clause.split_once(':').unwrap_or(("afterany", clause));
        let outcome = match kind.to_ascii_lowercase().trim_end_matches("array") {
            "after" | "afterstart" => Outcome::Started,
            "afterok" | "aftercorr" => Outcome::Succeeded,
            "afternotok" => Outcome::Failed,
            "afterany" => Outcome::Finished,
            _ => return Err(format!("Berth has no dependency like {kind}")),
        };
        for job in jobs.split(':') {
            let each_index = kind.eq_ignore_ascii_case("aftercorr");
            all.push(Dependency { job: job_reference(job)?, outcome, each_index });
        }
    }
    Ok(all)
}

/// A job's name, or its number as `12`, `12.server` or `12[].server`.
fn job_reference(text: &str) -> Reading<String> {
    let (number, rest) =
        text.split_at(text.find(|it: char| !it.is_ascii_digit()).unwrap_or(text.len()));
    let rest = rest.trim_start_matches("[]");
    match rest.chars().next() {
        _ if text.contains(['?', '+']) => {
            Err("Berth waits for all of a job's dependencies, and adds no delay".into())
        }
        None | Some('.' | '@') if !number.is_empty() => Ok(number.into()),
        Some('_' | '[') if !number.is_empty() => {
            Err("a job cannot wait for one index of an array".into())
        }
        _ => object_name(text).map_err(|_| expected(text, "a job's name or number")),
    }
}
