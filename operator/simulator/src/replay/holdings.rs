//! Which job is behind each hold of a snapshot.

use std::{collections::BTreeMap, iter::zip};

use berth_scheduler::{Hold, NodeId, QuotaId, Resources, Snapshot, Time};

/// What a running job holds. Budgets are kept apart.
#[derive(Clone)]
pub struct Held {
    pub nodes: BTreeMap<NodeId, Resources>,
    pub quotas: BTreeMap<QuotaId, Resources>,
    pub until: Time,
}

/// For each node and then each quota, the job of each of its holds.
#[derive(Default)]
pub struct Holdings(Vec<Vec<usize>>);

impl Holdings {
    pub fn take(&mut self, snapshot: &mut Snapshot, job: usize, held: &Held) {
        let until = held.until;
        self.edit(snapshot, held, |holds, holders, resources| {
            // In order of their ends, which spares the planner a sort.
            let place = holds.partition_point(|hold| hold.until <= until);
            holds.insert(place, Hold { resources: resources.clone(), until, expected: until });
            holders.insert(place, job);
        });
    }

    pub fn release(&mut self, snapshot: &mut Snapshot, job: usize, held: &Held) {
        self.edit(snapshot, held, |holds, holders, _| {
            let at = holders.iter().position(|&it| it == job).expect("it ran there");
            holders.remove(at);
            holds.remove(at);
        });
    }

    /// Every hold of a job in the snapshot or in a copy of it, with that job.
    pub fn holds<'a>(
        &self,
        snapshot: &'a mut Snapshot,
    ) -> impl Iterator<Item = (&'a mut Hold, usize)> {
        let of_nodes = snapshot.nodes.iter_mut().map(|node| &mut node.holds);
        let all = of_nodes.chain(snapshot.quotas.iter_mut().map(|quota| &mut quota.holds));
        zip(all, &self.0).flat_map(|(holds, holders)| zip(holds, holders.iter().copied()))
    }

    fn edit(
        &mut self,
        Snapshot { nodes, quotas, .. }: &mut Snapshot,
        held: &Held,
        edit: impl Fn(&mut Vec<Hold>, &mut Vec<usize>, &Resources),
    ) {
        self.0.resize(nodes.len() + quotas.len(), Vec::new());
        let (of_nodes, of_quotas) = self.0.split_at_mut(nodes.len());
        held.nodes
            .iter()
            .for_each(|(id, it)| edit(&mut nodes[id.0].holds, &mut of_nodes[id.0], it));
        held.quotas
            .iter()
            .for_each(|(id, it)| edit(&mut quotas[id.0].holds, &mut of_quotas[id.0], it));
    }
}
