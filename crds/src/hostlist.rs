//! Node names as Slurm writes them: `n[01-16,20],login`.

use std::{borrow::Cow, ops::RangeInclusive, str::FromStr};

use itertools::Itertools;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use crate::{
    limits::{self, quoted},
    schema::rule,
};

const HOW_TO_WRITE: &str = "write node names with commas between them, and numbers in brackets, \
                            such as n[01-16,20],login";

/// Far more than a cluster has nodes, and few enough to list at once.
const MAX_NAMES: u64 = 100_000;

/// As Kubernetes allows a node.
const LONGEST_NAME: usize = 253;

/// A list of node names, kept as it was written.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct HostList(String);

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum InvalidHostList {
    #[error("{} is not a host list: {HOW_TO_WRITE}", quoted(.0))]
    Malformed(String),
    #[error("{} stands for more than {MAX_NAMES} nodes", quoted(.0))]
    TooLong(String),
    #[error("{} has a name of more than {LONGEST_NAME} characters", quoted(.0))]
    LongName(String),
}

/// A stretch of a name.
enum Part<'a> {
    Text(&'a str),
    /// Numbers, each range with the width that it is padded to.
    Numbers(Vec<(RangeInclusive<u64>, usize)>),
}

impl HostList {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn names(&self) -> impl Iterator<Item = String> {
        let expand = |parts: Vec<Part>| {
            let choices = parts.iter().map(Part::choices).multi_cartesian_product();
            choices.map(|choice| choice.concat())
        };
        patterns(&self.0).into_iter().flatten().flat_map(expand)
    }
}

impl Part<'_> {
    fn choices(&self) -> Vec<String> {
        let padded =
            |(range, width): (RangeInclusive<_>, _)| range.map(move |it| format!("{it:0width$}"));
        match self {
            Self::Text(text) => vec![text.to_string()],
            Self::Numbers(ranges) => ranges.iter().cloned().flat_map(padded).collect(),
        }
    }

    fn len(&self) -> u64 {
        let Self::Numbers(ranges) = self else { return 1 };
        let lengths = ranges.iter().map(|(it, _)| (it.end() - it.start()).saturating_add(1));
        lengths.fold(0, u64::saturating_add)
    }

    /// The bytes of its longest choice.
    fn width(&self) -> usize {
        let padded = |(range, width): &(RangeInclusive<u64>, usize)| {
            range.end().to_string().len().max(*width)
        };
        match self {
            Self::Text(text) => text.len(),
            Self::Numbers(ranges) => ranges.iter().map(padded).max().unwrap_or(0),
        }
    }
}

/// The parts of each entry of a list.
fn patterns(text: &str) -> Option<Vec<Vec<Part<'_>>>> {
    let mut in_brackets = false;
    let entries = text.split(|c: char| {
        in_brackets = c == '[' || (in_brackets && c != ']');
        !in_brackets && (c == ',' || c.is_whitespace())
    });
    entries.filter(|entry| !entry.is_empty()).map(pattern).collect()
}

fn pattern(entry: &str) -> Option<Vec<Part<'_>>> {
    let mut stretches = entry.split('[');
    let mut parts = vec![Part::Text(stretches.next()?)];
    for stretch in stretches {
        let (numbers, text) = stretch.split_once(']')?;
        let ranges = numbers.split(',').map(range).collect::<Option<_>>()?;
        parts.extend([Part::Numbers(ranges), Part::Text(text)]);
    }
    parts
        .iter()
        .all(|part| !matches!(part, Part::Text(text) if text.contains(']')))
        .then_some(parts)
}

fn range(text: &str) -> Option<(RangeInclusive<u64>, usize)> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let number = |text: &str| text.trim().parse().ok().filter(|_| !text.contains('+'));
    let range = number(first)?..=number(last)?;
    (!range.is_empty()).then_some((range, first.trim().len()))
}

impl FromStr for HostList {
    type Err = InvalidHostList;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let patterns = patterns(text).ok_or_else(|| InvalidHostList::Malformed(text.into()))?;
        let names = |parts: &Vec<Part>| parts.iter().map(Part::len).fold(1, u64::saturating_mul);
        if patterns.iter().map(names).fold(0, u64::saturating_add) > MAX_NAMES {
            return Err(InvalidHostList::TooLong(text.into()));
        }
        if patterns.iter().any(|parts| parts.iter().map(Part::width).sum::<usize>() > LONGEST_NAME)
        {
            return Err(InvalidHostList::LongName(text.into()));
        }
        Ok(Self(text.into()))
    }
}

impl TryFrom<String> for HostList {
    type Error = InvalidHostList;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<HostList> for String {
    fn from(list: HostList) -> Self {
        list.0
    }
}

impl JsonSchema for HostList {
    fn schema_name() -> Cow<'static, str> {
        "HostList".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let pattern = r"^\s*(ALL|(([-.a-z0-9]|\[\d+(-\d+)?(, *\d+(-\d+)?)*\])[,\s]*)+)$";
        // Counting every name would cost CEL too much. This finds a range that alone has too many.
        let vast = r"\[([^\]]*[, ])?0*\d{1,5}-0*([2-9]\d{5}|[1-9]\d{6})";
        json_schema!({
            "type": "string",
            "maxLength": limits::LIST,
            "x-kubernetes-validations": [
                rule(&format!("self.matches(r'{pattern}')"), HOW_TO_WRITE),
                rule(&format!("!self.matches(r'{vast}')"), &format!("stands for more than {MAX_NAMES} nodes")),
            ],
        })
    }
}

/// A name as its prefix and its trailing digits. Sorting by it puts `n2` before `n10`.
pub fn natural_order(name: &str) -> (&str, usize, &str) {
    let prefix = name.trim_end_matches(|c: char| c.is_ascii_digit());
    // Longer numbers are no counters, and would not fit an integer.
    let (prefix, digits) = name.split_at(prefix.len().max(name.len().saturating_sub(18)));
    (prefix, digits.len(), digits)
}

pub fn compress<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let sorted = names.map(natural_order).sorted().dedup();
    let families = sorted.chunk_by(|&(prefix, length, _)| (prefix, length == 0));
    let family = |((prefix, _), members): ((&str, _), _)| {
        let numbers = Iterator::map(members, |(_, _, digits)| (digits, digits));
        let runs: Vec<_> = numbers
            .coalesce(|a, b| if follows(a.1, b.0) { Ok((a.0, b.1)) } else { Err((a, b)) })
            .collect();
        let run = |(first, last): &(&str, &str)| {
            if first == last { first.to_string() } else { format!("{first}-{last}") }
        };
        match runs[..] {
            [(first, last)] if first == last => format!("{prefix}{first}"),
            _ => format!("{prefix}[{}]", runs.iter().map(run).join(",")),
        }
    };
    families.into_iter().map(family).join(",")
}

/// A host list for a message or a column, which is cut short if it is very long.
pub fn abridge<'a>(names: impl Iterator<Item = &'a str>) -> String {
    const LONGEST: usize = 256;
    let mut list = compress(names);
    if list.len() > LONGEST {
        list.replace_range(list.floor_char_boundary(LONGEST).., "...");
    }
    list
}

/// Whether `next` is one more than `number`, with the same zero padding.
fn follows(number: &str, next: &str) -> bool {
    let width = number.len();
    number.parse::<u32>().is_ok_and(|value| format!("{:0width$}", u64::from(value) + 1) == next)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(text: &str) -> String {
        text.parse::<HostList>().unwrap().names().join(" ")
    }

    #[test]
    fn brackets_multiply_and_keep_the_padding_of_their_first_number() {
        assert_eq!(names("n[8-10],b[009-010, 7] login"), "n8 n9 n10 b009 b010 b7 login");
        assert_eq!(
            names("r[1-2]n[1-2].example,"),
            "r1n1.example r1n2.example r2n1.example r2n2.example"
        );
    }

    #[test]
    fn a_malformed_or_vast_list_is_refused() {
        for text in ["n[1", "n1]", "n[]", "n[2-1]", "n[a]", "n[[1]]", "n[+1-3]"] {
            assert_eq!(text.parse::<HostList>(), Err(InvalidHostList::Malformed(text.into())));
        }
        for text in ["n[0-18446744073709551615]", "r[1-1000]n[1-1000]"] {
            assert_eq!(text.parse::<HostList>(), Err(InvalidHostList::TooLong(text.into())));
        }
    }

    #[test]
    fn runs_become_ranges_and_keep_their_padding() {
        for (names, expected) in [
            ("n1", "n1"),
            ("n10 n9 n8 n3", "n[3,8-10]"),
            ("b009 b010 b11", "b[11,009-010]"),
            ("login n n1 n2", "login,n,n[1-2]"),
            ("a.example b.example", "a.example,b.example"),
        ] {
            assert_eq!(compress(names.split(' ')), expected);
            let read_back = expected.parse::<HostList>().unwrap().names().sorted().collect_vec();
            assert_eq!(read_back, names.split(' ').sorted().collect_vec());
        }
    }

    #[test]
    fn few_names_cannot_fill_memory_by_being_long() {
        let (letters, zeros) = ("n".repeat(249), "0".repeat(70_000));
        assert!(format!("{letters}[1-9999]").parse::<HostList>().is_ok());
        for text in [format!("{letters}[1-10000]"), format!("n[{zeros}1-99999]")] {
            assert_eq!(text.parse::<HostList>(), Err(InvalidHostList::LongName(text)));
        }
    }

    #[test]
    fn a_list_is_cut_short_between_characters() {
        let (short, long) = ("a".repeat(100), "é".repeat(100));
        assert_eq!(abridge([&*short, &long].into_iter()), format!("{short},{}...", "é".repeat(77)));
    }

    #[test]
    fn a_name_that_is_given_twice_is_written_once() {
        assert_eq!(compress("login n1 login n2 n1".split(' ')), "login,n[1-2]");
    }
}
