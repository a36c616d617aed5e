//! What a job's spec must pass: its dependencies, queue, account, licences and Reservation.

use std::{rc::Rc, sync::Arc};

use berth_crds::{Reason, Walltime};
use hashbrown::HashMap;

use super::{Inputs, Waiting};
use crate::{
    gang::output,
    model::{
        job::{Fingerprint, LiveJob},
        party::State,
    },
    policy::{Refusal, Route},
};

/// Like jobs are vetted once in a pass.
#[derive(Default)]
pub struct Vetting<'a>(HashMap<(Fingerprint, bool), Result<Rc<Vetted<'a>>, Waiting>>);

pub struct Vetted<'a> {
    pub user: &'a String,
    pub account: &'a str,
    /// The routes that take it, each with the walltime that it has there.
    pub routes: Vec<(&'a Arc<Route>, Option<Walltime>)>,
    /// Why the others do not, and what is wrong with its queue.
    pub refusals: Vec<Refusal>,
}

impl<'a> Vetting<'a> {
    pub fn vet(&mut self, job: LiveJob<'a>, inputs: Inputs<'a>) -> Result<Rc<Vetted<'a>>, Waiting> {
        let (index, queue) = (inputs.index, &job.spec.queue);
        if let Some(State::Held(reason, message)) = job.job.party.as_ref().map(|it| &it.state) {
            return Err(Waiting::new(*reason, message.as_str()));
        } else if !index.accepts(job) {
            return Err(match index.routing(queue) {
                None => Waiting::new(
                    Reason::QueueNotFound,
                    format!("There is no Queue named {queue}: see `kubectl get queues.berth.dev`."),
                ),
                Some(_) => Waiting::new(
                    Reason::QueueClosed,
                    format!(
                        "Queue {queue} is not accepting jobs: choose another, or wait until it opens."
                    ),
                ),
            });
        }
        let user = index.checked_user(job);
        // Siblings differ in their output, which only the job's own fingerprint covers.
        let kind = if job.spec.output.is_some() { job.job.fingerprint } else { job.job.family };
        let vetted = self.0.entry((kind, user.is_some())).or_insert_with(|| vet(job, user, inputs));
        let held = inputs.dependencies.of(&job.job.key).and_then(|it| it.waiting.clone());
        match (vetted.clone()?, held) {
            (vetted, Some(waiting)) if !vetted.routes.is_empty() => Err(waiting),
            (vetted, _) => Ok(vetted),
        }
    }
}

fn vet<'a>(
    live: LiveJob<'a>,
    user: Option<&'a String>,
    inputs: Inputs<'a>,
) -> Result<Rc<Vetted<'a>>, Waiting> {
    let (index, LiveJob { job, spec, .. }) = (inputs.index, live);
    let account = (index.family.payer(&job.key.namespace, spec.account.as_deref()))
        .map_err(|message| Waiting::new(Reason::Account, message))?;
    if let Some(name) = spec.licenses.keys().find(|name| index.licenses.named(name).is_none()) {
        let message =
            format!("There is no License named {name}: see `kubectl get licenses.berth.dev`.");
        return Err(Waiting::new(Reason::Licenses, message));
    }
    if let Some(message) = barred_from_reservation(live, inputs) {
        return Err(Waiting::new(Reason::Reservation, message));
    }

    let user_name = user.unwrap_or(&job.nameless);
    let mut vetted = Vetted { user: user_name, account, routes: Vec::new(), refusals: Vec::new() };
    let routing = index.routing(&spec.queue).expect("its queue has accepted it");
    for route in &routing.routes {
        match refusal(live, route, user.is_some(), inputs) {
            Some(refusal) => vetted.refusals.push(refusal),
            // A guest is stopped for no walltime but its own.
            None if job.party.is_some() => vetted.routes.push((route, spec.walltime)),
            None => vetted.routes.push((route, route.walltime(spec))),
        }
    }
    let problem = |it: &String| Refusal { reason: Reason::QueueNotFound, message: it.clone() };
    vetted.refusals.extend(routing.problems.iter().map(problem));
    Ok(Rc::new(vetted))
}

fn refusal(job: LiveJob, route: &Route, has_user: bool, inputs: Inputs) -> Option<Refusal> {
    let is_guest = job.job.party.is_some();
    let spec = if is_guest { job.spec.clone() } else { route.complete(job.spec) };
    let (unlabelled, namespace) =
        (Default::default(), inputs.index.namespaces.named(&job.job.key.namespace));
    let request = route.request(&spec, namespace.map_or(&unlabelled, |it| &it.labels), has_user);
    route.refusal(&request).or_else(|| {
        let message = match spec.output_files().find(|path| !output::is_on_a_volume(path, &spec)) {
            _ if is_guest => return None,
            _ if spec.image.is_none() => {
                format!("Queue {} has no default image: set spec.image.", route.destination())
            }
            _ if let Some((signal, walltime)) = spec.signal.zip(request.walltime)
                && signal.seconds_before() >= walltime.seconds() =>
            {
                format!("Its signal would come as soon as it starts: set signal.before below its walltime of {walltime}.")
            }
            Some(_) => {
                "Its output is on no volume that the main container can write to: mount one in spec.template.".into()
            }
            _ => return None,
        };
        Some(Refusal { reason: Reason::Invalid, message })
    })
}

fn barred_from_reservation(job: LiveJob, inputs: Inputs) -> Option<String> {
    let name = job.spec.placement().reservation.as_ref()?;
    let namespace = &job.job.key.namespace;
    let Some(reservation) = inputs.index.reservations.named(name) else {
        return Some(format!(
            "There is no Reservation named {name}: see `kubectl get reservations.berth.dev`."
        ));
    };
    match &reservation.spec {
        Err(_) => Some(format!("Reservation {name} is invalid: see its status.")),
        Ok(spec) if !spec.namespaces.contains(namespace) => {
            Some(format!("Reservation {name} is not for namespace {namespace}."))
        }
        Ok(_) if reservation.windows(inputs.now).next().is_none() => {
            Some(format!("Reservation {name} has ended: remove placement.reservation."))
        }
        Ok(_) => None,
    }
}
