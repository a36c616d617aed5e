//! Gives a scenario's jobs their terms, as the operator does.

use std::sync::Arc;

use berth_scheduler::*;

use crate::scenario::{CPU, GPU, MEMORY, Scenario};

pub const BLOCK: Level = Level(0);
pub const RACK: Level = Level(1);

/// What a site's NodeClasses say.
#[derive(Clone, Debug, Default)]
pub struct Classes {
    /// For each node its block and rack, in order.
    pub places: Vec<[u8; 2]>,
    pub weights: Vec<i32>,
    /// Nodes, their `maxShare` and their `maxWalltime`.
    pub spill: Option<(Vec<usize>, u32, Span)>,
}

impl Classes {
    pub fn racks(places: &[[u8; 2]]) -> Self {
        Self { places: places.into(), ..Self::default() }
    }

    fn hardware(&self, nodes: &[Node]) -> Hardware {
        let paths: Vec<_> = self.places.iter().map(|it| it.map(Step::In).to_vec()).collect();
        let weight = |node| self.weights.get(node).copied().unwrap_or(0);
        let weighted = nodes.iter().enumerate().map(|(id, node)| (&node.capacity, weight(id)));
        let limit = |(nodes, percent, max_walltime): (Vec<_>, _, _)| SpillLimit {
            nodes: nodes.into_iter().collect(),
            percent,
            max_walltime,
        };
        Hardware {
            topology: Arc::new(Topology::new(&paths)),
            scarcity: Scarcity::new(CPU, vec![GPU, MEMORY], weighted),
            spill_limits: self.spill.clone().map(limit).into_iter().collect(),
        }
    }
}

impl Scenario {
    /// Call this last. `wishes` is given each job's number.
    pub fn tailored(mut self, classes: &Classes, wishes: impl Fn(usize) -> Wishes) -> Self {
        let Snapshot { nodes, quotas, shapes, jobs, topology, reservations, now, .. } = &mut self.0;
        let (hardware, plain) = (classes.hardware(nodes), std::mem::take(shapes));
        let lasting: Vec<_> = nodes.iter().map(Node::in_the_end).collect();
        let calendar = Calendar::new(reservations);
        let spills = hardware.spill_limits.len();
        quotas.splice(..0, hardware.spill_quotas(nodes));
        for (number, job) in jobs.iter_mut().enumerate() {
            let mut shape = plain[job.shape.0].clone();
            shape.quotas.iter_mut().for_each(|quota| quota.0 += spills);
            let closed = calendar.closed(shape.reservation, *now, job.runtime);
            let wishes = Wishes { walltime: Some(job.runtime), closed, ..wishes(number) };
            job.shape = hardware.tailor(shape, &wishes, &lasting, |shape| {
                shapes.push(shape);
                ShapeId(shapes.len() - 1)
            });
        }
        *topology = hardware.topology;
        self
    }

    pub fn on(self, classes: &Classes) -> Self {
        self.tailored(classes, |_| Wishes::default())
    }

    pub fn wishing(self, classes: &Classes, wishes: Wishes) -> Self {
        self.tailored(classes, |_| wishes.clone())
    }
}
