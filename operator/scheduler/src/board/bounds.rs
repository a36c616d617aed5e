//! What failed searches have shown. Booking only takes room away, so a shape that found none
//! before some time finds none later in the pass, for that span or a longer one.

use crate::{ShapeId, Snapshot, Span, Time};

pub struct Bounds {
    now: Time,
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
        Self { now, slots, stairs: Vec::new(), reach: now }
    }

    pub fn get(&self, shape: ShapeId, span: Span) -> Time {
        let stair = self.slots[shape.0].map_or(&[][..], |slot| &self.stairs[slot as usize]);
        let known = stair.iter().rfind(|&&(shorter, _)| shorter <= span);
        known.map_or(self.now, |&(_, time)| time)
    }

    pub fn raise(&mut self, shape: ShapeId, span: Span, time: Time) {
        if time <= self.get(shape, span) {
            return;
        }
        let slot = *self.slots[shape.0].get_or_insert_with(|| {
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
