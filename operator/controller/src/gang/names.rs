//! Names for what a job owns. Any valid job name gives valid and distinct ones.

use itertools::Itertools;
use sha2::{Digest, Sha256};

const MAX_LABEL: usize = 63;
const HASH_LENGTH: usize = 8;

/// Leaves room in a host name for any attempt and any index.
const MAX_PREFIX: usize = MAX_LABEL - "-4294967295-999999".len();

/// The value of the `berth.dev/job` label.
pub fn label(job: &str) -> String {
    if job.len() <= MAX_LABEL {
        return job.into();
    }
    let hash = Sha256::digest(job).into_iter().take(HASH_LENGTH / 2);
    let hash = hash.format_with("", |byte, write| write(&format_args!("{byte:02x}")));
    format!("{}-{hash}", &job[..MAX_LABEL - HASH_LENGTH - 1])
}

/// What the names of a job's pods and Secrets begin with.
pub fn prefix(job: &str, uid: &str, array_index: Option<u32>) -> String {
    let mut tail = format!("-{}", &uid[..uid.len().min(HASH_LENGTH)]);
    tail.extend(array_index.map(|index| format!("-{index}")));
    job[..job.len().min(MAX_PREFIX - tail.len())].replace('.', "-") + &tail
}

/// A pod's name, which is also its host name. A successor derives the same one.
pub fn pod(prefix: &str, attempt: u32, index: u32) -> String {
    format!("{prefix}-{attempt}-{index}")
}

/// What a batch script calls its pod on a node. It is the node's name if a host can have that.
pub fn host(node: &str) -> String {
    label(&node.replace('.', "-"))
}

/// Random, so that nobody can put a Secret of their own there first.
pub fn key_secret(prefix: &str, attempt: u32) -> String {
    format!("{prefix}-{attempt}-keys-{:016x}", fastrand::u64(..))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_names_fit_and_stay_distinct() {
        let [a, b] = ["a", "b"].map(|last| format!("{}{last}", "9.x".repeat(84)));
        assert_eq!(label(&a).len(), MAX_LABEL);
        assert_ne!(label(&a), label(&b));

        let longest = pod(&prefix(&a, "0123abcd-0000", Some(1_000_000)), u32::MAX, 999_999);
        assert_eq!(longest.len(), MAX_LABEL);
        assert!(!longest.contains('.'));
    }

    #[test]
    fn short_names_stay_readable() {
        assert_eq!(label("mesh.v2"), "mesh.v2");
        assert_eq!(pod(&prefix("mesh.v2", "0123abcd-0000", None), 2, 7), "mesh-v2-0123abcd-2-7");
    }
}
