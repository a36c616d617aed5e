//! Lengths of time, written as HPC users write them.

use std::{borrow::Cow, fmt, str::FromStr, time::Duration};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{limits::quoted, schema::rule};

const UNITS: [(char, u32); 4] = [('d', 86_400), ('h', 3_600), ('m', 60), ('s', 1)];
const HOW_TO_WRITE: &str = "write a time with its units, such as 90s, 45m, 2h30m or 2d, or as 02:30:00 or 1-12:00:00, up to 9999d";

/// The digit counts keep every match under the 2^31 seconds that a pod's deadline can hold.
const PATTERN: &str =
    r"^(\d{1,4}d)?(\d{1,5}h)?(\d{1,6}m)?(\d{1,8}s)?$|^(\d{1,4}-)?\d{1,5}(:[0-5]\d){2}$";

/// A length of time, which may be zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Delay(u32);

/// A time limit of at least one second.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Walltime(Delay);

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{} is not a length of time: {HOW_TO_WRITE}", quoted(.0))]
pub struct InvalidTime(String);

impl Delay {
    pub const fn from_seconds(seconds: u32) -> Self {
        Self(seconds)
    }

    pub fn seconds(self) -> u32 {
        self.0
    }
}

impl Walltime {
    /// At least a second.
    pub fn from_seconds(seconds: u32) -> Self {
        Self(Delay::from_seconds(seconds.max(1)))
    }

    pub fn seconds(self) -> u32 {
        self.0.seconds()
    }

    pub fn duration(self) -> Duration {
        Duration::from_secs(self.seconds().into())
    }
}

impl FromStr for Delay {
    type Err = InvalidTime;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let counts = if text.contains(':') { clock_counts(text) } else { unit_counts(text) };
        let seconds = counts.and_then(total_seconds).filter(|_| !text.is_empty());
        seconds.map(Self).ok_or_else(|| InvalidTime(text.to_owned()))
    }
}

impl FromStr for Walltime {
    type Err = InvalidTime;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.parse()? {
            Delay(0) => Err(InvalidTime(text.to_owned())),
            length => Ok(Self(length)),
        }
    }
}

/// Days, hours, minutes and seconds of `1-12:00:00`.
fn clock_counts(text: &str) -> Option<[&str; 4]> {
    let (days, clock) = text.split_once('-').unwrap_or(("0", text));
    let [hours, minutes, seconds] = clock.split(':').collect::<Vec<_>>().try_into().ok()?;
    Some([days, hours, minutes, seconds])
}

/// Days, hours, minutes and seconds of `2h30m`.
fn unit_counts(mut text: &str) -> Option<[&str; 4]> {
    let counts = UNITS.map(|(unit, _)| {
        let (count, rest) = text.split_once(unit).unwrap_or(("0", text));
        text = rest;
        count
    });
    text.is_empty().then_some(counts)
}

fn total_seconds(counts: [&str; 4]) -> Option<u32> {
    counts.iter().zip(UNITS).try_fold(0u32, |total, (count, (_, length))| {
        total.checked_add(count.parse::<u32>().ok()?.checked_mul(length)?)
    })
}

impl fmt::Display for Delay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut left = self.0;
        for (unit, length) in UNITS {
            if left >= length || (self.0, length) == (0, 1) {
                write!(f, "{}{unit}", left / length)?;
                left %= length;
            }
        }
        Ok(())
    }
}

impl fmt::Display for Walltime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl TryFrom<String> for Delay {
    type Error = InvalidTime;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl TryFrom<String> for Walltime {
    type Error = InvalidTime;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<Delay> for String {
    fn from(delay: Delay) -> Self {
        delay.to_string()
    }
}

impl JsonSchema for Delay {
    fn schema_name() -> Cow<'static, str> {
        "Delay".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        schema(None)
    }
}

impl JsonSchema for Walltime {
    fn schema_name() -> Cow<'static, str> {
        "Walltime".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        schema(Some(rule(
            "type(self) == int || self.matches('[1-9]')",
            "must be longer than zero. For a walltime, leave it out to get the default, or no limit",
        )))
    }
}

fn schema(further_rule: Option<Value>) -> Schema {
    let is_time = format!("type(self) == string && self != '' && self.matches(r'{PATTERN}')");
    let rules: Vec<_> = [rule(&is_time, HOW_TO_WRITE)].into_iter().chain(further_rule).collect();
    // Numbers pass the type check only so that `walltime: 90` is told to add a unit.
    json_schema!({"x-kubernetes-int-or-string": true, "x-kubernetes-validations": rules})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_units_and_clock_forms_and_prints_units() {
        for (text, seconds, printed) in [
            ("90s", 90, "1m30s"),
            ("2h30m", 9_000, "2h30m"),
            ("2d", 172_800, "2d"),
            ("02:30:00", 9_000, "2h30m"),
            ("48:00:00", 172_800, "2d"),
            ("1-12:00:00", 129_600, "1d12h"),
            ("9999d99999h999999m99999999s", 1_383_909_939, "16017d11h25m39s"),
        ] {
            let walltime: Walltime = text.parse().unwrap();
            assert_eq!((walltime.seconds(), walltime.to_string().as_str()), (seconds, printed));
        }
    }

    #[test]
    fn refuses_what_is_ambiguous_empty_or_too_long() {
        for text in ["", "90", "30:00", "0s", "00:00:00", "1m2h", "h", "1.5h", "-1h", "99999999d"] {
            assert_eq!(text.parse::<Walltime>(), Err(InvalidTime(text.into())));
        }
        assert_eq!("00:00:00".parse::<Delay>().unwrap().to_string(), "0s");
    }
}
