//! YAML that no API server has checked.

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_saphyr::Error;

/// `kubectl get` prints some 500 values for a node. Each use of an alias counts anew.
const MAX_VALUES: usize = 20_000_000;

/// Each document that is not empty.
pub fn documents(yaml: &str) -> Result<Vec<Value>, String> {
    // The default budget is for small files. This one grows with the file, so that aliases
    // cannot make much out of little.
    let values = MAX_VALUES.min(100_000 + yaml.len());
    let budget = serde_saphyr::budget! {
        max_nodes: values,
        max_events: 4 * values,
        max_documents: values,
        max_aliases: values,
        max_merge_keys: values,
        max_total_scalar_bytes: (16 << 20) + 2 * yaml.len(),
        enforce_alias_anchor_ratio: false,
    };
    let options = serde_saphyr::options! { budget: budget, with_snippet: false };
    serde_saphyr::from_multiple_with_options(yaml, options).map_err(|error| {
        // It comes with text that is copied from a web page, and cannot be seen.
        let line = yaml.lines().position(|line| line.contains('\u{a0}'));
        let hint = line.map(|at| format!(". Line {} has a no-break space", at + 1));
        match error.original_error() {
            Error::Budget { .. } | Error::AliasReplayLimitExceeded { .. } => {
                format!("it is too large or too deep, once its aliases are written out ({error})")
            }
            _ => format!("it is not YAML: {error}{}", hint.unwrap_or_default()),
        }
    })
}

/// A text that holds one object, with no field that its type lacks.
pub fn read_object<T: DeserializeOwned>(yaml: &str) -> Result<T, String> {
    match <[Value; 1]>::try_from(documents(yaml)?) {
        Ok([value]) if value.is_object() => read_strictly(value, ""),
        Err(none) if none.is_empty() => Err("it is empty".into()),
        _ => Err("write it as in a manifest: one set of fields, each as `name: value`".into()),
    }
}

/// With no API server to refuse a misspelt field, this must, if its path starts with `under`.
pub fn read_strictly<T: DeserializeOwned>(value: Value, under: &str) -> Result<T, String> {
    let mut unknown = None;
    let mut note = |path: serde_ignored::Path| {
        let path = path.to_string().replace(".?", "");
        unknown = unknown.take().or(Some(path).filter(|it| it.starts_with(under)));
    };
    let object = read(serde_ignored::Deserializer::new(value, &mut note))?;
    unknown.map_or(Ok(object), |field| Err(format!("{field} is not a field that Berth knows")))
}

/// Its error names the field.
pub fn read<'a, T: DeserializeOwned>(from: impl serde::Deserializer<'a>) -> Result<T, String> {
    serde_path_to_error::deserialize(from).map_err(|error| error.to_string())
}
