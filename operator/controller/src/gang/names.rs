//! Names for what a job owns. Any valid job name gives valid and distinct ones.

use sha2::{Digest, Sha256};

const MAX_LABEL: usize = 63;
const HASH_LENGTH: usize = 8;

/// Leaves room in a host name for the UID's start, any attempt and any index.
const MAX_STEM: usize = MAX_LABEL - "-12345678-4294967295-999999".len();

/// The value of the `berth.dev/job` label.
pub fn label(job: &str) -> String {
    if job.len() <= MAX_LABEL {
        return job.into();
    }
    let hash = format!("{:x}", Sha256::digest(job));
    format!("{}-{}", &job[..MAX_LABEL - HASH_LENGTH - 1], &hash[..HASH_LENGTH])
}

/// A pod's name, which is also its host name. A successor derives the same one.
pub fn pod(job: &str, uid: &str, attempt: u32, index: u32) -> String {
    format!("{}-{index}", attempt_prefix(job, uid, attempt))
}

/// Random, so that nobody can put a Secret of their own there first.
pub fn key_secret(job: &str, uid: &str, attempt: u32) -> String {
    format!("{}-keys-{:016x}", attempt_prefix(job, uid, attempt), fastrand::u64(..))
}

fn attempt_prefix(job: &str, uid: &str, attempt: u32) -> String {
    let stem = job[..job.len().min(MAX_STEM)].replace('.', "-");
    format!("{stem}-{}-{attempt}", &uid[..uid.len().min(HASH_LENGTH)])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_names_fit_and_stay_distinct() {
        let [a, b] = ["a", "b"].map(|last| format!("{}{last}", "9.x".repeat(84)));
        assert_eq!(label(&a).len(), MAX_LABEL);
        assert_ne!(label(&a), label(&b));

        let longest = pod(&a, "0123abcd-0000", u32::MAX, 999_999);
        assert_eq!(longest.len(), MAX_LABEL);
        assert!(!longest.contains('.'));
    }

    #[test]
    fn short_names_stay_readable() {
        assert_eq!(label("mesh.v2"), "mesh.v2");
        assert_eq!(pod("mesh.v2", "0123abcd-0000", 2, 7), "mesh-v2-0123abcd-2-7");
    }
}
