//! The file that a job's output is copied to.

use std::path::{Component, Path};

use berth_crds::{HpcJobSpec, hpc_job::MAIN_CONTAINER};

use super::{Identity, Member};

pub(super) fn path(pattern: &str, identity: &Identity, member: &Member) -> String {
    let (mut path, mut characters) = (String::new(), pattern.chars());
    while let Some(character) = characters.next() {
        match (character == '%').then(|| characters.next()).flatten() {
            Some('j') => path += &identity.name,
            Some('a') => path += &identity.array_index.unwrap_or(0).to_string(),
            Some('t') => path += &member.index.to_string(),
            Some('r') => path += &identity.attempt.to_string(),
            Some('N') => path += member.node,
            _ => path.push(character),
        }
    }
    path
}

/// Anywhere else, the file would go with the pod and nobody would notice.
pub fn is_on_a_volume(path: &str, job: &HpcJobSpec) -> bool {
    let pod = job.template.iter().filter_map(|template| template.spec.as_ref());
    let main = pod.flat_map(|pod| &pod.containers).filter(|it| it.name == MAIN_CONTAINER);
    let mut mounts = main.flat_map(|main| main.volume_mounts.iter().flatten());
    let path = Path::new(path);
    path.components().all(|part| part != Component::ParentDir)
        && mounts.any(|mount| mount.read_only != Some(true) && path.starts_with(&mount.mount_path))
}
