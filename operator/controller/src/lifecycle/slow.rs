//! The ends that a slow node can bring to an attempt.

use berth_crds::Reason;

use super::{Ending, Situation};
use crate::model::job::LiveJob;

impl Situation<'_> {
    pub(super) fn suspect_node(self, job: LiveJob) -> Option<Ending> {
        let node = job.spec.flees_slow_nodes().then(|| self.victims.suspect_under(job))??;
        self.flight(job, node, &format!("Node {node} is suspected of being slow."))
    }

    /// The end of a job that reaches its walltime.
    pub(super) fn overtime(self, job: LiveJob) -> Ending {
        if let Some(chain) = job.spec.requeue_on.as_ref().filter(|it| it.timeout) {
            return match job.status.requeues < chain.max() {
                true => Ending::new(Reason::Checkpoint, "The job reached its walltime."),
                false => Ending::new(
                    Reason::Walltime,
                    "The job reached its walltime, and requeueOn.max has been reached.",
                ),
            };
        }
        if !self.victims.is_outrun(job, self.now) {
            let message = "The job reached its walltime. Submit it again with a longer one.";
            return Ending::new(Reason::Walltime, message);
        }
        let fact =
            "The job reached its walltime, though like jobs finish well within it on other nodes.";
        let flight = match &job.status.allocation[..] {
            [only] if job.spec.flees_slow_nodes() => self.flight(job, &only.node, fact),
            [_] => {
                Some(Ending::new(Reason::Walltime, format!("{fact} See spec.requeueOn.slowNode.")))
            }
            // Nothing says which of a gang's nodes to leave.
            _ => None,
        };
        flight.unwrap_or_else(|| Ending::new(Reason::Walltime, fact))
    }

    /// Only for a job that would run again, and elsewhere.
    fn flight(self, job: LiveJob, node: &str, message: &str) -> Option<Ending> {
        (job.status.disruptions < self.settings.max_disruptions
            && self.victims.can_leave(job, node))
        .then(|| Ending::new(Reason::SlowNode, message).blaming(node))
    }
}
