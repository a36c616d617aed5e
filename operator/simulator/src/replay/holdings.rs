//! Which job is behind each hold of a snapshot.

use std::iter::zip;

use berth_scheduler::{Hold, ShapeId, Share, Snapshot, Time};

/// For each node and then each quota, the job of each of its holds.
pub struct Holdings(Vec<Vec<usize>>);

impl Holdings {
    pub fn new(snapshot: &Snapshot) -> Self {
        Self(vec![Vec::new(); snapshot.nodes.len() + snapshot.quotas.len()])
    }

    pub fn take(
        &mut self,
        snapshot: &mut Snapshot,
        job: usize,
        shape: ShapeId,
        shares: &[Share],
        until: Time,
    ) {
        let Snapshot { nodes, quotas, shapes, .. } = snapshot;
        let (shape, (of_nodes, of_quotas)) = (&shapes[shape.0], self.0.split_at_mut(nodes.len()));
        let add = |holds: &mut Vec<Hold>, holders: &mut Vec<usize>, resources| {
            // In order of their ends, which spares the planner a sort.
            let place = holds.partition_point(|hold| hold.until <= until);
            holds.insert(place, Hold { resources, until, expected: until });
            holders.insert(place, job);
        };
        for &Share { node, tasks } in shares {
            add(&mut nodes[node.0].holds, &mut of_nodes[node.0], shape.demand.of(tasks));
        }
        for spill in &shape.terms.spills {
            add(
                &mut quotas[spill.quota.0].holds,
                &mut of_quotas[spill.quota.0],
                spill.charge_for(shares),
            );
        }
    }

    pub fn release(
        &mut self,
        snapshot: &mut Snapshot,
        job: usize,
        shape: ShapeId,
        shares: &[Share],
    ) {
        let Snapshot { nodes, quotas, shapes, .. } = snapshot;
        let (of_nodes, of_quotas) = self.0.split_at_mut(nodes.len());
        let remove = |holds: &mut Vec<Hold>, holders: &mut Vec<usize>| {
            let at = holders.iter().position(|&it| it == job).expect("it ran there");
            holders.remove(at);
            holds.remove(at);
        };
        for share in shares {
            remove(&mut nodes[share.node.0].holds, &mut of_nodes[share.node.0]);
        }
        for spill in &shapes[shape.0].terms.spills {
            remove(&mut quotas[spill.quota.0].holds, &mut of_quotas[spill.quota.0]);
        }
    }

    /// Every hold of the snapshot or of a copy of it, with its job.
    pub fn holds<'a>(
        &self,
        snapshot: &'a mut Snapshot,
    ) -> impl Iterator<Item = (&'a mut Hold, usize)> {
        let of_nodes = snapshot.nodes.iter_mut().flat_map(|node| &mut node.holds);
        let of_quotas = snapshot.quotas.iter_mut().flat_map(|quota| &mut quota.holds);
        zip(of_nodes.chain(of_quotas), self.0.iter().flatten().copied())
    }
}
