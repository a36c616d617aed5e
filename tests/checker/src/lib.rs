//! Checks Berth's guarantees against the watch history of a cluster, and nothing else.
//!
//! It replays every version of every object in the order in which etcd took them. Some rules must
//! hold after each write. Others may be broken for a while, but not for long and not at the end.

mod capacity;
mod charges;
mod history;
mod lapses;
mod objects;
mod outcomes;
mod promises;
mod verdict;
mod world;

use jiff::SignedDuration;

use self::{charges::Recount, history::Object, lapses::Lapses, world::World};
pub use self::{
    history::{History, Kind, Start},
    objects::DOOMED,
    verdict::{Breach, Rule, Verdict},
};

/// How often, by the history's clock, to look for what must not last.
const LOOK_EVERY: SignedDuration = SignedDuration::from_secs(1);

/// The history must be whole, from before the first job, and is taken to end with all at rest.
pub fn check(history: &History) -> Verdict {
    let (mut world, mut verdict) = (World::default(), Verdict::default());
    let (mut lapses, mut recount) = (Lapses::default(), Recount::default());
    let mut looked_at = world.now;
    for record in history.in_order() {
        if world.now.duration_since(looked_at) >= LOOK_EVERY {
            lapses.look(&world, &mut verdict);
            looked_at = world.now;
        }
        world.now = world.now.max(record.at);
        match &record.object {
            Object::Pod(pod) if record.is_new => {
                outcomes::on_new_pod(&world, pod, &mut verdict);
                capacity::on_new_pod(&world, pod, &mut verdict);
            }
            Object::Job(job) if record.is_deleted => {
                outcomes::on_deletion(&world, job, &mut verdict)
            }
            Object::Job(job) => {
                if let Some(before) = world.jobs.get(&*job.metadata.uid).map(|it| it.latest) {
                    outcomes::on_status(&world, before, job, &mut verdict);
                    promises::on_status(before, job, &mut verdict);
                    charges::on_status(&world, before, job, &mut verdict);
                }
            }
            Object::Account(account) => recount.on_ledger(&world, account, &mut verdict),
            _ => {}
        }
        world.apply(record);
    }
    lapses.finish(&world, &mut verdict);
    recount.finish(&world, &mut verdict);
    verdict
}
