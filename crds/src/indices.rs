//! The indices of an array.

use std::{
    fmt,
    ops::{Deref, DerefMut},
    str::FromStr,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use itertools::Itertools;
use roaring::RoaringBitmap;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use crate::{
    limits::{LIST, excerpt, quoted},
    schema::rule,
};

/// The highest index. A bit for each must fit in a status several times.
pub const MAX_INDEX: u32 = 1_000_000;

/// Stands before a Roaring bitmap in base64.
const PACKED: &str = "roaring:";

/// Indices as a user writes them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct IndexList {
    text: String,
    pub indices: Indices,
}

/// Indices as a status holds them: a list if that is short, and else a bitmap.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Indices(pub RoaringBitmap);

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum IndexError {
    #[error("{} is not an index or a range, such as 7, 1-100 or 1-100:2", quoted(.0))]
    Syntax(String),
    #[error("the range {} runs backwards", excerpt(.0, 80))]
    Backwards(String),
    #[error("an index is {MAX_INDEX} at most")]
    TooHigh,
    #[error("an array has {MAX_INDEX} indices at most")]
    TooMany,
    #[error("a list of indices has {LIST} characters at most: use ranges, or several arrays")]
    TooLong,
    #[error("the bitmap is spoilt")]
    Spoilt,
}

impl Indices {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The list, cut short after about this many characters.
    pub fn abridge(&self, length: usize) -> String {
        self.list(length).unwrap_or_else(|start| start + ",...")
    }

    /// The whole list or, if that is longer, its start.
    fn list(&self, length: usize) -> Result<String, String> {
        let (mut text, mut indices) = (String::new(), self.0.iter());
        while let Some(range) = indices.next_range() {
            if text.len() > length {
                return Err(text);
            }
            let ends = [range.start(), range.end()].into_iter().dedup().format("-");
            text += &format!("{}{ends}", if text.is_empty() { "" } else { "," });
        }
        Ok(text)
    }
}

impl FromStr for Indices {
    type Err = IndexError;

    fn from_str(text: &str) -> Result<Self, IndexError> {
        let (mut indices, mut named) = (RoaringBitmap::new(), 0);
        for part in text.split(',').map(str::trim) {
            let syntax = || IndexError::Syntax(part.into());
            let (range, step) = part.split_once(':').unwrap_or((part, "1"));
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let [first, last, step] = [first, last, step].map(number);
            let (first, last) = first.zip(last).ok_or_else(syntax)?;
            let step = step.filter(|&step| step > 0).ok_or_else(syntax)?;
            if last > MAX_INDEX {
                return Err(IndexError::TooHigh);
            }
            named += last.checked_sub(first).ok_or(IndexError::Backwards(part.into()))? / step + 1;
            match step {
                _ if named > MAX_INDEX => return Err(IndexError::TooMany),
                1 => _ = indices.insert_range(first..=last),
                _ => indices.extend((first..=last).step_by(step as usize)),
            }
        }
        Ok(Self(indices))
    }
}

/// One that is too high for its type is as good as the highest.
fn number(text: &str) -> Option<u32> {
    let is_digits = !text.is_empty() && text.bytes().all(|it| it.is_ascii_digit());
    is_digits.then(|| text.parse().unwrap_or(u32::MAX))
}

impl fmt::Display for Indices {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Ok(list) = self.list(LIST) {
            return f.write_str(&list);
        }
        let (mut bitmap, mut bytes) = (self.0.clone(), Vec::new());
        bitmap.optimize();
        bitmap.serialize_into(&mut bytes).map_err(|_| fmt::Error)?;
        write!(f, "{PACKED}{}", BASE64_STANDARD.encode(bytes))
    }
}

impl TryFrom<String> for Indices {
    type Error = IndexError;

    fn try_from(text: String) -> Result<Self, IndexError> {
        let Some(packed) = text.strip_prefix(PACKED) else {
            return if text.is_empty() { Ok(Self::default()) } else { text.parse() };
        };
        let bytes = BASE64_STANDARD.decode(packed).map_err(|_| IndexError::Spoilt)?;
        RoaringBitmap::deserialize_from(&bytes[..]).map(Self).map_err(|_| IndexError::Spoilt)
    }
}

impl From<Indices> for String {
    fn from(indices: Indices) -> Self {
        indices.to_string()
    }
}

impl Deref for Indices {
    type Target = RoaringBitmap;

    fn deref(&self) -> &RoaringBitmap {
        &self.0
    }
}

impl DerefMut for Indices {
    fn deref_mut(&mut self) -> &mut RoaringBitmap {
        &mut self.0
    }
}

impl TryFrom<String> for IndexList {
    type Error = IndexError;

    fn try_from(text: String) -> Result<Self, IndexError> {
        if text.len() > LIST {
            return Err(IndexError::TooLong);
        }
        Ok(Self { indices: text.parse()?, text })
    }
}

impl From<IndexList> for String {
    fn from(list: IndexList) -> Self {
        list.text
    }
}

impl JsonSchema for Indices {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Indices".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string"})
    }
}

impl JsonSchema for IndexList {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "IndexList".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        const INDEX: &str = "0*([0-9]{1,6}|1000000)";
        let part = format!(" *{INDEX}(-{INDEX}(:[1-9][0-9]{{0,6}})?)? *");
        // The end of a range is found with its dash, and so reads as a negative number. To split
        // each range instead would pass the cost limit, as CEL cannot tell how long one is.
        const NUMBERS: &str = "self.findAll('-?0*[0-9]{1,7}')";
        let runs_forwards = format!(
            "[{NUMBERS}].all(numbers, {NUMBERS}.all(at, it, \
             at == 0 || !it.startsWith('-') || int(numbers[at - 1]) + int(it) <= 0))"
        );
        json_schema!({
            "type": "string",
            "maxLength": LIST,
            "x-kubernetes-validations": [rule(
                &format!("self.matches('^{part}(,{part})*$')"),
                "must list indices up to 1000000, such as 0-999 or 1-100:2,200. For Slurm's %N, set parallelism",
            ), rule(&runs_forwards, "a range runs backwards: write 1-10, not 10-1")],
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_may_have_steps_spaces_and_repeats() {
        assert_eq!("1-6:2, 200,3-4".parse::<Indices>().unwrap().to_string(), "1,3-5,200");
        assert_eq!("1-1000000".parse::<Indices>().unwrap().len(), 1_000_000);
    }

    #[test]
    fn a_bad_list_says_what_is_wrong() {
        let error = |text: &str| text.parse::<Indices>().unwrap_err();
        assert_eq!(error("9-1"), IndexError::Backwards("9-1".into()));
        assert_eq!(error("1-9:0"), IndexError::Syntax("1-9:0".into()));
        assert_eq!(error("0-1000000"), IndexError::TooMany);
        assert_eq!(error("1000001"), IndexError::TooHigh);
        assert_eq!(error("1-99999999999"), IndexError::TooHigh);
        assert_eq!(error("+1"), IndexError::Syntax("+1".into()));
        assert_eq!(IndexList::try_from("1,".repeat(9000) + "1"), Err(IndexError::TooLong));
    }

    #[test]
    fn the_most_scattered_indices_are_stored_whole_in_bounded_space() {
        let odd: Indices = "1-1000000:2".parse().unwrap();
        let stored = String::from(odd.clone());
        assert!(stored.len() < 180_000, "{}", stored.len());
        assert_eq!(Indices::try_from(stored).unwrap(), odd);
        assert_eq!(odd.abridge(4), "1,3,5,...");
    }
}
