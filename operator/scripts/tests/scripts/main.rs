//! Scripts in, specs out.

mod fuzz;
mod grid_engine;
mod pbs;
mod slurm;
mod text;

use std::{collections::BTreeMap, path::Path};

use berth_scripts::{Remark, Script, Site, Submitter};
use serde_json::{Value, json};

const NAMES: &str = "
parallelEnvironments: {node: {oneNode: true}, mpi28: {slotsPerNode: 28}}
resources:
  ib: {means: Feature, name: infiniband}
  model: {means: Feature}
  jobfs: {means: Resource, name: ephemeral-storage}
  ram: {means: Resource, name: memory, perTask: true}
  ansys: {means: License, perTask: true}
  wd: {means: Nothing}
";

/// The spec, with its variables as a map, and the warnings.
fn submit(bytes: impl AsRef<[u8]>) -> Result<(Value, Vec<String>), Remark> {
    let site = Site { names: serde_saphyr::from_str(NAMES).unwrap(), ..Site::default() };
    let variables = [("USER", "ann"), ("HOME", "/home/ann"), ("EDITOR", "vi")];
    let variables = BTreeMap::from(variables.map(|(name, value)| (name.into(), value.into())));
    let submitter = Submitter {
        directory: Path::new("/work"),
        variables: &variables,
        is_folder: |path| path == Path::new("/work/logs"),
        number: 77,
    };
    let mut request = Script::read(bytes.as_ref(), None)?.request(&site)?;
    request.name_default_files();
    let spec = request.spec(&submitter)?;
    let mut fields = json!(spec);
    fields["env"] = spec.env.into_iter().map(|it| (it.name, json!(it.value))).collect();
    Ok((fields, request.warnings.iter().map(Remark::to_string).collect()))
}

/// Directives that are written with `;` between them.
fn script(prefix: &str, directives: &str) -> String {
    directives.split(';').fold("#!/bin/sh\n".into(), |text, it| format!("{text}{prefix} {it}\n"))
}

/// Each line is `DIRECTIVES => FIELDS`, which draws no warning, or `DIRECTIVES => error: WORDS`, or
/// `DIRECTIVES => warning: WORDS`. A field that is null must be missing.
#[track_caller]
fn check(prefix: &str, cases: &str) {
    let mut failures = Vec::new();
    for case in cases.lines().map(str::trim).filter(|line| !line.is_empty()) {
        let (directives, expected) = case.split_once(" => ").unwrap();
        let outcome = submit(script(prefix, directives));
        let holds = match (expected.split_once(": ").unwrap(), &outcome) {
            (("error", words), Err(error)) => error.to_string().contains(words),
            (("warning", words), Ok((_, warnings))) => {
                matches!(&warnings[..], [one] if one.contains(words))
            }
            (_, Ok((spec, warnings))) => {
                warnings.is_empty()
                    && serde_saphyr::from_str(&format!("{{{expected}}}"))
                        .is_ok_and(|it| has(spec, &it))
            }
            _ => false,
        };
        failures.extend((!holds).then(|| {
            format!(
                "{case}\n  gave {:?}",
                outcome.map(|(spec, warnings)| (spec.to_string(), warnings))
            )
        }));
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

fn has(actual: &Value, expected: &Value) -> bool {
    match expected {
        Value::Object(fields) => fields.iter().all(|(name, value)| has(&actual[name], value)),
        Value::Array(items) => actual.as_array().is_some_and(|all| {
            all.len() == items.len() && all.iter().zip(items).all(|(a, b)| has(a, b))
        }),
        Value::Number(number) => actual == expected || *actual == number.to_string(),
        _ => actual == expected,
    }
}
