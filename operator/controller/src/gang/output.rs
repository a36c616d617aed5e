//! The file that a job's output is copied to.

use std::path::{Component, Path};

use berth_crds::{HpcJobSpec, hpc_job::MAIN_CONTAINER};
use itertools::Itertools;
use k8s_openapi::api::core::v1::VolumeMount;

use super::{Identity, Member};

pub(super) fn path(pattern: &str, identity: &Identity, member: &Member) -> String {
    let (mut path, mut characters) = (String::new(), pattern.chars().peekable());
    while let Some(character) = characters.next() {
        if character != '%' {
            path.push(character);
            continue;
        }
        let width = characters.next_if(char::is_ascii_digit).and_then(|it| it.to_digit(10));
        let padded = |number: u32| format!("{number:00$}", width.unwrap_or(0) as usize);
        path += &match characters.next() {
            Some('j') => identity.name.clone(),
            Some('a') => padded(identity.array_index.unwrap_or(0)),
            Some('t') => padded(member.index),
            Some('r') => padded(identity.attempt),
            Some('N') => member.node.into(),
            _ => character.into(),
        };
    }
    path
}

/// Anywhere else, the file would go with the pod and nobody would notice.
pub fn is_on_a_volume(path: &str, job: &HpcJobSpec) -> bool {
    mounts_over(path, job).last().is_some_and(|mount| mount.read_only != Some(true))
}

/// The volumes of the `main` container that hold a path, the innermost last.
pub fn mounts_over<'a>(path: &str, job: &'a HpcJobSpec) -> Vec<&'a VolumeMount> {
    let pod = job.template.iter().filter_map(|template| template.spec.as_ref());
    let main = pod.flat_map(|pod| &pod.containers).filter(|it| it.name == MAIN_CONTAINER);
    let mounts = main.flat_map(|main| main.volume_mounts.iter().flatten());
    let path = Path::new(path);
    let is_plain = path.components().all(|part| part != Component::ParentDir);
    let over = mounts.filter(|mount| is_plain && path.starts_with(&mount.mount_path));
    over.sorted_by_key(|mount| mount.mount_path.len()).collect()
}
