//! What failed searches have shown. Booking only takes room away, so a shape that found none
//! before some time finds none later in the pass, for that span or a longer one.

use std::collections::HashMap;

use crate::{Shape, ShapeId, Snapshot, Span, Time};

pub struct Bounds {
    now: Time,
    /// For each shape, the first that differs from it only in its quotas. They share their bounds.
    /// Empty if there are no quotas.
    twins: Vec<ShapeId>,
    /// For each shape, where its bounds are in `stairs`.
    slots: Vec<Option<u32>>,
    /// Spans and the times before which they cannot start, both rising.
    stairs: Vec<Vec<(Span, Time)>>,
    /// The end of the longest window that any bound speaks of.
    reach: Time,
}

impl Bounds {
    pub fn new(snapshot: &Snapshot) -> Self {
        let (now, slots) = (snapshot.now, vec![None; snapshot.shapes.len()]);
        let twins = if snapshot.quotas.is_empty() { Vec::new() } else { twins(&snapshot.shapes) };
        Self { now, twins, slots, stairs: Vec::new(), reach: now }
    }

    pub fn twin(&self, shape: ShapeId) -> ShapeId {
        self.twins.get(shape.0).copied().unwrap_or(shape)
    }

    pub fn get(&self, shape: ShapeId, span: Span) -> Time {
        let stair =
            self.slots[self.twin(shape).0].map_or(&[][..], |slot| &self.stairs[slot as usize]);
        let known = stair.iter().rfind(|&&(shorter, _)| shorter <= span);
        known.map_or(self.now, |&(_, time)| time)
    }

    pub fn raise(&mut self, shape: ShapeId, span: Span, time: Time) {
        if time <= self.get(shape, span) {
            return;
        }
        let twin = self.twin(shape);
        let slot = *self.slots[twin.0].get_or_insert_with(|| {
            self.stairs.push(Vec::new());
            self.stairs.len() as u32 - 1
        });
        let stair = &mut self.stairs[slot as usize];
        stair.retain(|&(other, bound)| other < span || bound > time);
        stair.insert(stair.partition_point(|&(other, _)| other < span), (span, time));
        self.reach = self.reach.max(span.from(Time(time.0 - 1)).end);
    }

    /// Room has been given back from this time on.
    pub fn forget_from(&mut self, time: Time) {
        if time < self.reach {
            self.stairs.iter_mut().for_each(Vec::clear);
            self.reach = self.now;
        }
    }
}

fn twins(shapes: &[Shape]) -> Vec<ShapeId> {
    /// Of the shapes of one size, so that the search stays linear.
    const COMPARED: usize = 8;
    fn on_nodes(it: &Shape) -> impl PartialEq {
        (it.tasks_per_node, it.max_per_node, it.reservation, &it.suitable, &it.terms)
    }
    let mut by_size = HashMap::<_, Vec<usize>>::new();
    let twin = |(id, shape): (usize, &Shape)| {
        if shape.quotas.is_empty() {
            return ShapeId(id);
        }
        let known = by_size.entry((shape.tasks, &shapes[id].demand)).or_default();
        let twin = known
            .iter()
            .take(COMPARED)
            .copied()
            .find(|&it| on_nodes(&shapes[it]) == on_nodes(shape));
        known.extend(twin.is_none().then_some(id));
        ShapeId(twin.unwrap_or(id))
    };
    shapes.iter().enumerate().map(twin).collect()
}
