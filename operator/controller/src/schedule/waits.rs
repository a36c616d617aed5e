//! The verdicts of the jobs that a plan leaves waiting.

use berth_scheduler::{Decision, Explainer, Plan};
use hashbrown::HashMap;
use itertools::Itertools;
use smallvec::SmallVec;

use super::{Candidate, Inputs, Outputs, Verdict, explain::Words, orders, promise, screen};

pub fn explain(
    words: &Words,
    plan: &Plan,
    candidates: &[Candidate],
    inputs: Inputs,
    outputs: &mut Outputs,
) {
    let Words { snapshot, table, .. } = *words;
    let (mut explainer, mut explained) = (Explainer::new(snapshot, plan), HashMap::new());
    let mut orders = orders::wanted(words, plan, candidates, &mut explainer, inputs);
    let broken: HashMap<_, _> = plan.broken.iter().copied().collect();
    for first in candidates.iter().positions(|it| !it.is_alternative) {
        let routes = snapshot.routes(first);
        let chosen = routes.clone().find(|&it| plan.decisions[it] != Decision::Elsewhere);
        let index = chosen.expect("a job has a decision");
        let (candidate, decision) = (&candidates[index], &plan.decisions[index]);
        // Its status must not claim to answer a spec that has not been weighed yet.
        let is_unweighed = candidate.is_stand_in && candidate.standing.is_edited;
        if matches!(decision, Decision::Start(_)) || is_unweighed {
            continue;
        }
        let kinds =
            routes.clone().map(|it| (candidates[it].kind(), snapshot.shape_of(it).terms.within));
        let why = explained.entry(kinds.collect::<SmallVec<_, 1>>()).or_insert_with(|| {
            let explain = |it| words.wait(explainer.why(it), it, &candidates[it]);
            screen::summarize(&candidates[routes.clone()], routes.clone().map(explain).collect())
        });
        let why = match orders.remove(&first) {
            Some(order) => orders::announce(why.clone(), order, inputs.index),
            None => why.clone(),
        };
        let breach = routes.clone().find_map(|it| broken.get(&it)).map(|it| words.breach(it));
        let waiting = promise::add(why, &candidates[routes], candidate, decision, breach, table);
        if !candidate.standing.last_word.is_some_and(|it| waiting.is_old_news(it)) {
            outputs.verdicts.push((candidate.job.job.key.clone(), Verdict::Wait(waiting)));
        }
    }
}
