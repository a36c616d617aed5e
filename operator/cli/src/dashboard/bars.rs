//! Where each job and window lies on the plane of nodes against time.

use std::{collections::HashMap, ops::Range};

use berth_controller::windows_of;
use berth_crds::{Phase, hpc_job::NodeShare};
use itertools::Itertools;
use jiff::Timestamp;
use kube::ResourceExt;

use super::mirror::Snapshot;
use crate::{
    fleet::{self, Host},
    job::Job,
    print::cell,
};

/// A window that repeats more often than this would only be a blur.
const MAX_WINDOWS: usize = 200;

/// Of a node's row. Shares that add up to 1 must fit in spite of rounding.
const SLACK: f64 = 1e-6;

/// In the order of drawing.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Down,
    Reserved,
    Maintenance,
    Finished,
    Running,
    Promised,
}

/// The nodes of one class in one rack.
pub struct Band<'a> {
    pub title: String,
    pub nodes: Vec<&'a str>,
    pub bars: Vec<Bar<'a>>,
}

#[derive(Clone)]
pub struct Bar<'a> {
    pub kind: Kind,
    pub label: &'a str,
    pub job: Option<&'a Job>,
    /// In seconds since 1970.
    pub time: Range<i64>,
    /// From the top of the band, with 1 for a whole node.
    pub rows: Range<f64>,
}

/// A node's bars, each with its height at the top of the row until they are stacked.
struct Row<'a> {
    host: Option<&'a Host>,
    bars: Vec<Bar<'a>>,
}

/// A class and a rack.
type Place<'a> = (Option<&'a String>, Option<&'a String>);

struct Rows<'a> {
    by_node: HashMap<&'a str, Row<'a>>,
    shown: Range<i64>,
}

/// `extra` has the nodes that are known only from jobs.
pub fn bands<'a>(
    snapshot: &'a Snapshot,
    extra: &'a [String],
    shown: Range<i64>,
    now: i64,
) -> Vec<Band<'a>> {
    let known = snapshot.hosts.iter().map(|host| (host.name.as_str(), Some(host)));
    let order = known.chain(extra.iter().map(|name| (name.as_str(), None))).collect_vec();
    let by_node =
        order.iter().map(|&(name, host)| (name, Row { host, bars: Vec::new() })).collect();
    let mut rows = Rows { by_node, shown };
    rows.add_outages(snapshot, now);
    snapshot.jobs.iter().for_each(|job| rows.add_job(job, now));

    let place = |host: Option<&'a Host>| {
        (host.and_then(|it| it.classes.first()), host.and_then(|it| it.rack.as_ref()))
    };
    let groups = order.into_iter().into_group_map_by(|&(_, host)| place(host));
    let groups = groups.into_iter().sorted_by_key(|&((class, rack), _)| {
        (class.is_none(), class, rack.map(|it| berth_crds::hostlist::natural_order(it)))
    });
    let band = |((class, rack), members): (Place, Vec<(&'a str, _)>)| {
        let nodes = members.into_iter().map(|(name, _)| name).collect_vec();
        let bars = nodes.iter().enumerate().flat_map(|(at, name)| {
            rows.by_node.remove(name).into_iter().flat_map(move |row| stack(row.bars, at))
        });
        let title =
            class.map_or("no class", |it| it).to_owned() + &cell(rack.map(|it| format!(" · {it}")));
        Band { title, bars: merge(bars.collect()), nodes }
    };
    groups.map(band).collect()
}

impl<'a> Rows<'a> {
    fn add(&mut self, node: &str, height: impl Fn(&Host) -> f64, bar: &Bar<'a>) {
        let time = bar.time.start.max(self.shown.start)..bar.time.end.min(self.shown.end);
        if let Some(row) = self.by_node.get_mut(node).filter(|_| !time.is_empty()) {
            row.bars.push(Bar {
                time,
                rows: 0.0..row.host.map_or(1.0, height).min(1.0),
                ..bar.clone()
            });
        }
    }

    fn add_outages(&mut self, snapshot: &'a Snapshot, now: i64) {
        let bar = |kind, label, time| Bar { kind, label, job: None, time, rows: 0.0..1.0 };
        for (host, trouble) in snapshot.hosts.iter().filter_map(|host| Some((host, host.trouble?)))
        {
            self.add(&host.name, |_| 1.0, &bar(Kind::Down, trouble, now..i64::MAX));
        }
        let [start, end] = [self.shown.start, self.shown.end]
            .map(|it| Timestamp::from_second(it).unwrap_or_default());
        for reservation in &snapshot.reservations {
            let kind =
                if reservation.spec.maintenance { Kind::Maintenance } else { Kind::Reserved };
            let nodes =
                reservation.status.as_ref().map(|it| fleet::names(&it.nodes)).unwrap_or_default();
            let name = reservation.metadata.name.as_deref().unwrap_or_default();
            for window in windows_of(reservation, start..end).into_iter().take(MAX_WINDOWS) {
                let bar = bar(kind, name, window.start.as_second()..window.end.as_second());
                nodes.iter().for_each(|node| self.add(node, |_| 1.0, &bar));
            }
        }
    }

    fn add_job(&mut self, job: &'a Job, now: i64) {
        let label = job
            .labels()
            .get(berth_crds::labels::TITLE)
            .or(job.metadata.name.as_ref())
            .map_or("", |it| it);
        let mut add = |kind, time, allocation: &[NodeShare]| {
            let bar = Bar { kind, label, job: Some(job), time, rows: 0.0..1.0 };
            for share in allocation {
                let part = |host: &Host| {
                    if job.spec.placement().exclusive {
                        1.0
                    } else {
                        job.cores(share.tasks) / host.cores
                    }
                };
                self.add(&share.node, part, &bar);
            }
        };
        let second = |time: &Option<k8s_openapi::apimachinery::pkg::apis::meta::v1::Time>| {
            time.as_ref().map(|it| it.0.as_second())
        };
        if let Some(promise) = &job.status.reservation {
            add(
                Kind::Promised,
                promise.start_by.0.as_second()..second(&promise.kept_until).unwrap_or(i64::MAX),
                &promise.allocation,
            );
        }
        for gang in job.gangs().filter(|gang| gang.phase != Phase::Pending) {
            let Some(start) = second(&gang.started_at) else { continue };
            match second(&gang.finished_at) {
                // A job that was cancelled while it waited to run again has no end of its last run.
                Some(end) => add(
                    Kind::Finished,
                    start..end.min(second(&gang.deadline).unwrap_or(end)),
                    &gang.allocation,
                ),
                None => add(
                    Kind::Running,
                    start..second(&gang.deadline).unwrap_or(i64::MAX).max(now),
                    &gang.allocation,
                ),
            }
        }
    }
}

/// Moves each job to the first height in the node's row that is free for all of its time.
fn stack(mut bars: Vec<Bar>, row: usize) -> Vec<Bar> {
    bars.sort_by_key(|bar| bar.time.start);
    let mut open = Vec::<(Range<f64>, i64)>::new();
    for bar in &mut bars {
        let (height, mut top) = (bar.rows.end, 0.0);
        if bar.job.is_some() {
            open.retain(|&(_, end)| end > bar.time.start);
            let mut at = 0;
            while let Some((taken, _)) =
                open.get(at).filter(|(taken, _)| taken.start < top + height - SLACK)
            {
                (top, at) = (taken.end.max(top), at + 1);
            }
            top = top.min(1.0 - height);
            open.insert(at, (top..top + height, bar.time.end));
        }
        bar.rows = row as f64 + top..row as f64 + top + height;
    }
    bars
}

/// Joins the bars of one job or window on nodes that lie next to each other.
fn merge(mut bars: Vec<Bar>) -> Vec<Bar> {
    let owner = |bar: &Bar| {
        (
            bar.kind,
            bar.job.map(std::ptr::from_ref),
            bar.label.as_ptr(),
            bar.time.start,
            bar.time.end,
        )
    };
    bars.sort_by_key(owner);
    bars.dedup_by(|below, above| {
        let joins =
            owner(above) == owner(below) && (above.rows.end - below.rows.start).abs() < SLACK;
        if joins {
            above.rows.end = below.rows.end;
        }
        joins
    });
    bars
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn jobs_that_share_a_node_lie_apart_and_reuse_what_comes_free() {
        let job = serde_json::from_str(r#"{"metadata": {}, "spec": {}}"#).unwrap();
        let bar = |time, height| Bar {
            kind: Kind::Running,
            label: "",
            job: Some(&job),
            time,
            rows: 0.0..height,
        };
        let bars =
            stack(vec![bar(0..5, 0.25), bar(1..9, 0.5), bar(5..9, 0.25), bar(6..9, 0.25)], 3);
        let rows = bars.into_iter().map(|bar| bar.rows).collect_vec();
        assert_eq!(rows, [3.0..3.25, 3.25..3.75, 3.0..3.25, 3.75..4.0]);
    }
}
