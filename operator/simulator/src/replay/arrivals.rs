//! When each job enters the queue: at its submission, after the job that it follows, and when its
//! array has a slot for it.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BinaryHeap, HashMap},
};

use berth_scheduler::Time;

use crate::Workload;

/// The most indices of an array that wait at once, as in the operator.
const DRAFTS: usize = 512;

/// A record is named by its first job.
pub struct Arrivals<'a> {
    workload: &'a Workload<'a>,
    /// The first job that has not been submitted.
    next: usize,
    /// The records that others follow, with those that do so far, or else the time of its end.
    followed: HashMap<usize, Result<Time, Vec<usize>>>,
    due: BinaryHeap<Reverse<(Time, usize)>>,
    /// By first job.
    arrays: BTreeMap<usize, Array>,
}

struct Array {
    released: Time,
    next: usize,
    waiting: usize,
    ended: usize,
}

impl<'a> Arrivals<'a> {
    pub fn new(workload: &'a Workload) -> Self {
        let followed = workload.jobs.iter().filter_map(|job| Some((job.after?.0, Err(Vec::new()))));
        let (due, arrays) = Default::default();
        Self { workload, next: 0, followed: followed.collect(), due, arrays }
    }

    pub fn next_time(&self) -> Option<Time> {
        let submission = self.workload.jobs.get(self.next).map(|job| job.submit);
        submission.into_iter().chain(self.due.peek().map(|Reverse((time, _))| *time)).min()
    }

    /// The jobs that enter now, each with the time from which its wait counts.
    pub fn take(&mut self, now: Time) -> Vec<(usize, Time)> {
        let jobs = &self.workload.jobs;
        while let Some(job) = jobs.get(self.next).filter(|job| job.submit <= now) {
            match job.after.map(|(other, delay)| (self.followed.get_mut(&other), delay)) {
                Some((Some(Err(followers)), _)) => followers.push(self.next),
                Some((Some(Ok(end)), delay)) => {
                    self.due.push(Reverse((end.plus(delay).max(now), self.next)))
                }
                _ => self.due.push(Reverse((now, self.next))),
            }
            self.next += job.indices;
        }
        let mut entering = Vec::new();
        while let Some(&Reverse((_, first))) = self.due.peek().filter(|it| it.0.0 <= now) {
            self.due.pop();
            match jobs[first].indices {
                1 => entering.push((first, now)),
                _ => {
                    _ = self
                        .arrays
                        .insert(first, Array { released: now, next: 0, waiting: 0, ended: 0 })
                }
            }
        }
        for (&first, array) in &mut self.arrays {
            let slots = self.workload.models[jobs[first].model].spec.parallelism();
            while array.next < jobs[first].indices
                && array.waiting < DRAFTS
                && array.next - array.ended < slots
            {
                entering.push((first + array.next, array.released));
                (array.next, array.waiting) = (array.next + 1, array.waiting + 1);
            }
        }
        entering
    }

    /// Notes a job's first start, and returns whether another may now enter.
    pub fn on_start(&mut self, job: usize) -> bool {
        self.array_of(job).is_some_and(|(_, array)| {
            array.waiting -= 1;
            array.waiting == 0
        })
    }

    pub fn on_end(&mut self, job: usize, now: Time) {
        let (mut first, jobs) = (job, &self.workload.jobs);
        if let Some((&own, array)) = self.array_of(job) {
            array.ended += 1;
            if array.ended < jobs[job].indices {
                return;
            }
            first = own;
            self.arrays.remove(&first);
        }
        let followers = self.followed.get_mut(&first).map(|it| std::mem::replace(it, Ok(now)));
        for follower in followers.and_then(Result::err).into_iter().flatten() {
            let delay = jobs[follower].after.map_or(0, |(_, delay)| delay);
            self.due.push(Reverse((now.plus(delay), follower)));
        }
    }

    fn array_of(&mut self, job: usize) -> Option<(&usize, &mut Array)> {
        let is_array = self.workload.jobs[job].indices > 1;
        self.arrays.range_mut(..=job).next_back().filter(|_| is_array)
    }
}
