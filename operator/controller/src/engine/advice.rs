//! Answers the extender's questions.

use super::Engine;
use crate::extender::{Question, Reply};

impl Engine {
    /// A pod that is turned away may wait minutes for its next try, so only a fresh plan does that.
    pub(super) fn advise(&mut self) {
        for Question { visitor, nodes, reply } in std::mem::take(&mut self.questions) {
            match reply {
                Reply::Scores(reply) => drop(reply.send(self.scheduler.scores(&visitor, &nodes))),
                Reply::Objections(reply) => {
                    let Some(objections) = self.scheduler.objections(&visitor, &nodes, &self.index)
                    else {
                        continue;
                    };
                    if self.needs_plan && objections.iter().any(Option::is_some) {
                        self.questions.push(Question {
                            visitor,
                            nodes,
                            reply: Reply::Objections(reply),
                        });
                    } else {
                        reply.send(objections).ok();
                    }
                }
            }
        }
    }
}
