//! Kubernetes quantities as exact integers: millicores for CPU, whole units for all else.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use schemars::{Schema, SchemaGenerator, json_schema};

use crate::schema::rule;

/// Quantities by resource name, as Kubernetes writes them.
pub type ResourceList = BTreeMap<String, Quantity>;

/// Where amounts saturate. Kubernetes caps its own quantities here too.
pub const MAX: u64 = i64::MAX as u64;

const BINARY_SUFFIXES: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

/// The amount of a resource, rounded up. `None` if the text is negative or no quantity.
pub fn amount(resource: &str, quantity: &Quantity) -> Option<u64> {
    let text = quantity.0.strip_prefix('+').unwrap_or(&quantity.0);
    let suffix_at = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
    let (number, suffix) = text.split_at(suffix_at);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    let (twos, tens) = exponents(suffix)?;
    let tens = i64::from(tens) - fraction.len() as i64 + if is_cpu(resource) { 3 } else { 0 };

    let scaled = digits.saturating_mul(1 << twos);
    let power = 10u128.saturating_pow(tens.unsigned_abs().min(40) as u32);
    let exact = if tens < 0 { scaled.div_ceil(power) } else { scaled.saturating_mul(power) };
    Some(exact.min(MAX.into()) as u64)
}

/// The shortest exact way to write an amount.
pub fn quantity(resource: &str, amount: u64) -> Quantity {
    if is_cpu(resource) {
        let whole = amount.is_multiple_of(1000);
        return Quantity(if whole { (amount / 1000).to_string() } else { format!("{amount}m") });
    }
    let is_bytes = ["memory", "storage", "hugepages-"].iter().any(|kind| resource.contains(kind));
    Quantity(match amount.trailing_zeros() as usize / 10 {
        steps @ 1.. if is_bytes && amount > 0 => {
            format!("{}{}", amount >> (10 * steps), BINARY_SUFFIXES[steps - 1])
        }
        _ => amount.to_string(),
    })
}

/// ResourceQuotas know CPU by three names.
fn is_cpu(resource: &str) -> bool {
    matches!(resource, "cpu" | "requests.cpu" | "limits.cpu")
}

/// The powers of two and of ten that a suffix stands for.
fn exponents(suffix: &str) -> Option<(u32, i32)> {
    const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
    if let Some(step) = BINARY_SUFFIXES.iter().position(|&known| known == suffix) {
        Some((10 * (step as u32 + 1), 0))
    } else if let Some(step) = DECIMAL.iter().position(|&known| known == suffix) {
        Some((0, 3 * (step as i32 - 3)))
    } else {
        Some((0, suffix.strip_prefix(['e', 'E'])?.parse().ok()?))
    }
}

/// The schema of an amount of memory. A bare number is nearly always a forgotten unit.
pub(crate) fn memory_schema(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "string",
        "maxLength": 24,
        "x-kubernetes-validations": [rule(
            "self.matches('^[0-9]*[.]?[0-9]+[MGT]i?$') && quantity(self).isGreaterThan(quantity('0'))",
            "must be an amount of memory such as 500Mi or 9Gi (not 9GB or 9GiB)",
        )],
    })
}

const STANDARD: [&str; 3] = ["cpu", "memory", "ephemeral-storage"];

/// Whether a user may name it in a [`ResourceList`].
pub fn is_resource(name: &str) -> bool {
    STANDARD.contains(&name) || name.starts_with("hugepages-") || name.contains('/')
}

/// The limit is that of any qualified name in Kubernetes. A rule in a CRD would cost too much.
pub fn check_name_length(name: &str) -> Result<(), &'static str> {
    (name.len() <= 317).then_some(()).ok_or("a resource's name has at most 317 characters")
}

/// The schema of a [`ResourceList`] that a user writes.
pub(crate) fn list_schema(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "object",
        // More would pass the cost limit of CEL on Kubernetes 1.33.
        "maxProperties": 12,
        "additionalProperties": {
            "x-kubernetes-int-or-string": true,
            "maxLength": 24,
            "x-kubernetes-validations": [
                rule(
                    "type(self) == int || isQuantity(self)",
                    "must be a quantity such as 2, 500m or 4Gi (not 4GB or 4GiB)",
                ),
                rule(
                    "type(self) == int ? self >= 0 : !self.startsWith('-')",
                    "must not be negative",
                ),
            ],
        },
        "x-kubernetes-validations": [
            rule(
                &format!("self.all(name, name in {STANDARD:?} || name.startsWith('hugepages-') || name.contains('/'))"),
                "a resource is cpu, memory, ephemeral-storage, hugepages-<size>, \
                 or an extended one with its domain, such as nvidia.com/gpu",
            ),
            rule(
                "!('memory' in self) || (type(self['memory']) == int ? self['memory'] >= 1000000 \
                 : !self['memory'].matches('^[0-9]{0,6}([.][0-9]*)?$|m$'))",
                "memory is under a megabyte: a bare number counts bytes and 'm' means \
                 thousandths of one, so write 500Mi or 4Gi",
            ),
            rule(
                "self.all(name, !name.contains('/') || type(self[name]) == int \
                 || !(self[name].contains('.') || self[name].endsWith('m')))",
                "an extended resource cannot be shared: ask for a whole number of it",
            ),
        ],
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(resource: &str, text: &str) -> Option<u64> {
        amount(resource, &Quantity(text.into()))
    }

    #[test]
    fn cpu_is_read_in_millicores_rounded_up() {
        for (text, millis) in
            [("1", 1000), ("0.5", 500), (".5", 500), ("500m", 500), ("+2.", 2000), ("100u", 1)]
        {
            assert_eq!(read("cpu", text), Some(millis), "{text}");
        }
    }

    #[test]
    fn bytes_are_exact_where_a_float_would_round() {
        assert_eq!(read("memory", "9007199254740993"), Some((1 << 53) + 1));
        assert_eq!(read("memory", "1.5Gi"), Some(3 << 29));
        assert_eq!(read("memory", "12e6"), read("memory", "12M"));
    }

    #[test]
    fn huge_quantities_saturate() {
        assert_eq!(read("cpu", "1E"), Some(MAX));
        assert_eq!(read("memory", "99999Ei"), Some(MAX));
        assert_eq!(read("memory", "1e2000000000"), Some(MAX));
        assert_eq!(read("memory", "1e-2000000000"), Some(1));
    }

    #[test]
    fn other_text_is_no_amount() {
        for text in ["", "banana", "4GB", "-1", "1.2.3", "1 Gi", "Gi"] {
            assert_eq!(read("memory", text), None, "{text}");
        }
    }

    #[test]
    fn amounts_are_written_briefly_and_read_back() {
        for (resource, value, text) in [
            ("cpu", 4000, "4"),
            ("limits.cpu", 1500, "1500m"),
            ("memory", 6 << 30, "6Gi"),
            ("memory", 1_000_000, "1000000"),
            ("memory", 0, "0"),
            ("nvidia.com/gpu", 1024, "1024"),
        ] {
            assert_eq!(quantity(resource, value).0, text);
            assert_eq!(read(resource, text), Some(value));
        }
    }
}
