//! Shares, written as percentages.

use std::{borrow::Cow, fmt};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use crate::schema::rule;

const HOW_TO_WRITE: &str = "write a whole percentage from 0% to 100%, such as 25%";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Percent(pub u32);

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0:?} is not a share: {HOW_TO_WRITE}")]
pub struct InvalidShare(String);

impl TryFrom<String> for Percent {
    type Error = InvalidShare;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let number = text.strip_suffix('%').and_then(|digits| digits.parse().ok());
        number.filter(|&it| it <= 100).map(Self).ok_or(InvalidShare(text))
    }
}

impl From<Percent> for String {
    fn from(percent: Percent) -> Self {
        percent.to_string()
    }
}

impl fmt::Display for Percent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}%", self.0)
    }
}

impl JsonSchema for Percent {
    fn schema_name() -> Cow<'static, str> {
        "Percent".into()
    }

    /// A bare number gets past the type, so that the rule can say how to write it.
    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "x-kubernetes-int-or-string": true,
            "x-kubernetes-validations": [rule(
                r"type(self) == string && self.matches(r'^(100|\d{1,2})%$')",
                HOW_TO_WRITE,
            )],
        })
    }
}
