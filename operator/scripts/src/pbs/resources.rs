//! The `-l` of PBS: Professional's `select` and `place`, and Torque's `nodes`.

use berth_crds::hpc_job::Topology;
use itertools::Itertools;

use crate::{
    Per, Reading, Request, Site, Size,
    syntax::pair,
    values::{self, Units, count, number},
};

const MEANINGLESS: [&str; 9] = [
    "cput",
    "pcput",
    "file",
    "nice",
    "soft_walltime",
    "min_walltime",
    "preempt_targets",
    "energy",
    "signal",
];

pub struct Resources<'a> {
    site: &'a Site,
    layout: Option<Layout>,
    arrangement: Arrangement,
    cores: Option<u32>,
    /// Each of these is taken only if those before it are missing.
    memory: [Option<(u64, Per)>; 4],
}

enum Layout {
    Chunks { count: u32, cores: u32, ranks: u32 },
    Nodes,
}

#[derive(Clone, Copy, PartialEq)]
enum Arrangement {
    Free,
    Pack,
    Scatter,
}

/// Whether a list of resources says how large the job is.
pub fn shapes(list: &str) -> bool {
    ["select=", "nodes=", "procs=", "ncpus="].iter().any(|name| list.contains(name))
}

impl<'a> Resources<'a> {
    pub fn new(site: &'a Site) -> Self {
        Self { site, layout: None, arrangement: Arrangement::Free, cores: None, memory: [None; 4] }
    }

    pub fn add(&mut self, request: &mut Request, item: &str) -> Reading {
        let (name, value) = pair(item);
        let memory = |per| values::memory(value, Units::Pbs).map(|bytes| Some((bytes, per)));
        match name {
            _ if self.site.has(name) => self.site.ask(request, name, value, Units::Pbs)?,
            "select" | "nodes" if value.contains(":walltime=") => return Err(apart("walltime")),
            "select" | "nodes" | "procs" if self.layout.is_some() => {
                return Err(
                    "an earlier select, nodes or procs has given the job's size: keep one".into()
                );
            }
            "select" => self.select(request, value)?,
            "nodes" => self.nodes(request, value)?,
            "procs" => {
                (request.size.tasks, self.layout) = (Some(count(value)?), Some(Layout::Nodes))
            }
            "ncpus" => self.cores = Some(count(value)?),
            "place" => value.split(':').try_for_each(|it| self.place(request, it))?,
            "walltime" | "max_walltime" => {
                request.spec.walltime = values::walltime(seconds(value)?)
            }
            "mem" => self.memory[0] = memory(Per::Job)?,
            "pmem" => self.memory[1] = memory(Per::Task)?,
            "vmem" => self.memory[2] = memory(Per::Job)?,
            "pvmem" => self.memory[3] = memory(Per::Task)?,
            "ngpus" | "gpus" => request.need_gpus(number(value)?, Per::Job),
            "host" | "vnode" => {
                request.placement().include = Some(values::hosts(&value.replace('+', ","))?)
            }
            "feature" => value.split([':', '&']).try_for_each(|it| request.require_feature(it))?,
            "advres" => request.placement().reservation = Some(values::object_name(value)?),
            "naccesspolicy" if value.eq_ignore_ascii_case("shared") => {}
            "naccesspolicy" if value.eq_ignore_ascii_case("singlejob") => {
                request.placement().exclusive = true
            }
            "software" => {
                let (name, amount) = value.split_once([':', '+']).unwrap_or((value, "1"));
                request.hold_license(name, number(amount)?, false)?;
            }
            _ if MEANINGLESS.contains(&name) || name == "qos" => request.ignore(item),
            _ => self.site.ask(request, name, value, Units::Pbs)?,
        }
        Ok(())
    }

    /// As in `2:ncpus=8:mpiprocs=4:mem=16gb`.
    fn select(&mut self, request: &mut Request, text: &str) -> Reading {
        let (mut total, mut kinds, mut hosts) = (0u32, Vec::new(), Vec::new());
        for chunk in text.split('+') {
            let mut parts = chunk.split(':').peekable();
            total = total
                .saturating_add(parts.next_if(|first| !first.contains('=')).map_or(Ok(1), count)?);
            let (named, others): (Vec<_>, Vec<_>) =
                parts.map(pair).partition(|it| matches!(it.0, "host" | "vnode"));
            hosts.push(named.last().map(|&(_, host)| host));
            kinds.push(others.into_iter().sorted_by_key(|it| it.0).collect_vec());
        }
        let (mut cores, mut ranks) = (1, 1);
        for &(name, value) in alike(&kinds)? {
            match name {
                _ if self.site.has(name) => self.site.ask(request, name, value, Units::Pbs)?,
                "ncpus" => cores = count(value)?,
                "mpiprocs" => ranks = number(value)?.max(1),
                "ompthreads" => request.export([format!("OMP_NUM_THREADS={}", count(value)?)])?,
                "mem" => request.need("memory", values::memory(value, Units::Pbs)?, Per::Node),
                "vmem" => self.memory[2] = Some((values::memory(value, Units::Pbs)?, Per::Node)),
                "ngpus" => request.need_gpus(number(value)?, Per::Node),
                "arch" if value == "linux" => {}
                "place" => return Err(apart(name)),
                _ => self.site.ask(request, name, value, Units::Pbs)?,
            }
        }
        match pin(request, &hosts)? {
            0 => {}
            1 => self.arrangement = Arrangement::Pack,
            named if named == total => self.arrangement = Arrangement::Scatter,
            _ => return Err("name one host for all chunks, or another for each".into()),
        }
        self.layout = Some(Layout::Chunks { count: total, cores, ranks });
        Ok(())
    }

    /// As in `2:ppn=8:gpus=1:fast` or `n1:ppn=4+n2:ppn=4`.
    fn nodes(&mut self, request: &mut Request, text: &str) -> Reading {
        let (text, sharing) = text.split_once('#').unwrap_or((text, "shared"));
        self.place(request, sharing)?;
        let (mut total, mut kinds, mut hosts) = (0u32, Vec::new(), Vec::new());
        for group in text.split('+') {
            let (first, rest) = group.split_once(':').unwrap_or((group, ""));
            let is_count =
                !first.contains(|it: char| it.is_ascii_alphabetic()) || first.contains('$');
            total = total.saturating_add(if is_count { count(first)? } else { 1 });
            hosts.push((!is_count).then_some(first));
            kinds
                .push(rest.split(':').filter(|it| !it.is_empty()).map(pair).sorted().collect_vec());
        }
        let mut per_node = 1;
        for &(name, value) in alike(&kinds)? {
            match name {
                _ if self.site.has(name) => self.site.ask(request, name, value, Units::Pbs)?,
                "ppn" => per_node = count(value)?,
                "gpus" => request.need_gpus(number(value)?, Per::Node),
                "default" | "shared" | "exclusive_process" | "exclusive_thread" => {
                    request.ignore(name)
                }
                "mem" | "pmem" | "vmem" => return Err(apart(name)),
                _ if value.is_empty() => request.require_feature(name)?,
                _ => self.site.ask(request, name, value, Units::Pbs)?,
            }
        }
        if ![0, total].contains(&pin(request, &hosts)?) {
            return Err("name each node once".into());
        }
        // This is how Torque's users ask for threads, and nothing there limits those.
        request.slots_are_threads = true;
        request.size =
            Size { nodes: Some(total..=total), tasks: None, tasks_per_node: Some(per_node) };
        self.layout = Some(Layout::Nodes);
        Ok(())
    }

    fn place(&mut self, request: &mut Request, word: &str) -> Reading {
        match pair(word) {
            ("free" | "shared", "") => {}
            ("pack", "") | ("group", "host") => self.arrangement = Arrangement::Pack,
            ("scatter" | "vscatter", "") => self.arrangement = Arrangement::Scatter,
            ("excl" | "exclhost", "") => request.placement().exclusive = true,
            ("group", level) => {
                let level = self
                    .site
                    .switch_level
                    .as_deref()
                    .filter(|_| level == "switch")
                    .unwrap_or(level);
                request.placement().topology =
                    Some(Topology { within: values::feature(level)?, relax_after: None });
            }
            _ => {
                return Err(values::expected(
                    word,
                    "free, pack, scatter, vscatter, excl, exclhost, shared or group=LEVEL",
                ));
            }
        }
        Ok(())
    }

    pub fn finish(self, request: &mut Request) -> Reading {
        let has_own = request.needs.contains_key("memory");
        match self.memory.into_iter().flatten().next() {
            _ if has_own && self.memory[0].is_some() => {
                return Err("mem is asked for both in select and outside it: keep one".into());
            }
            Some((bytes, per)) if !has_own => request.need("memory", bytes, per),
            _ => {}
        }
        let is_one_slot =
            request.size.nodes == Some(1..=1) && request.size.tasks_per_node == Some(1);
        let (chunks, cores, ranks) =
            match (self.layout.filter(|_| !is_one_slot || self.cores.is_none()), self.cores) {
                (Some(_), Some(_)) => {
                    return Err("ncpus cannot stand beside select, nodes or procs".into());
                }
                (Some(Layout::Chunks { count, cores, ranks }), _) => (count, cores, ranks),
                (None, Some(cores)) => (1, cores, 1),
                (None | Some(Layout::Nodes), None) => return Ok(()),
            };
        request.need("cpu", (u64::from(cores) * 1000 / u64::from(ranks)).max(1), Per::Task);
        // So far, what is asked of each node is what one chunk needs.
        let of_chunks = request.needs.values_mut().filter(|(_, per)| *per == Per::Node);
        request.size = match self.arrangement {
            Arrangement::Pack => {
                of_chunks.for_each(|(amount, _)| *amount = amount.saturating_mul(chunks.into()));
                Size {
                    nodes: Some(1..=1),
                    tasks: Some(chunks.saturating_mul(ranks)),
                    tasks_per_node: None,
                }
            }
            Arrangement::Free if ranks == 1 => {
                of_chunks.for_each(|(_, per)| *per = Per::Task);
                Size { tasks: Some(chunks), ..Size::default() }
            }
            // The ranks of a chunk must share a node, and a node for each chunk is the way to say so.
            _ => Size { nodes: Some(chunks..=chunks), tasks: None, tasks_per_node: Some(ranks) },
        };
        Ok(())
    }
}

fn apart(name: &str) -> String {
    format!("put a comma before {name}, not a colon")
}

fn alike<T: PartialEq>(kinds: &[Vec<T>]) -> Reading<&[T]> {
    let kind = kinds.iter().all_equal_value();
    kind.map(Vec::as_slice).map_err(|_| {
        "all tasks of a job are alike in Berth, so its parts must ask for the same".into()
    })
}

/// Keeps the job to the hosts that its parts name, and counts them.
fn pin(request: &mut Request, hosts: &[Option<&str>]) -> Reading<u32> {
    let named = hosts.iter().flatten().unique().collect_vec();
    if named.is_empty() {
        return Ok(0);
    } else if hosts.contains(&None) {
        return Err("name a host for every part of the job, or for none".into());
    }
    request.placement().include = Some(values::hosts(&named.iter().join(","))?);
    Ok(named.len() as u32)
}

/// `[[[DAYS:]HOURS:]MINUTES:]SECONDS[.FRACTION]`
fn seconds(text: &str) -> Reading<u32> {
    let whole = text
        .split_once('.')
        .filter(|(_, fraction)| fraction.parse::<u32>().is_ok())
        .map_or(text, |it| it.0);
    let fields = whole.split(':').collect_vec();
    let lengths = &[86_400, 3600, 60, 1][4usize.saturating_sub(fields.len())..];
    values::seconds(&fields, lengths)
        .ok_or_else(|| values::expected(text, "a time: write SECONDS, M:S or H:M:S"))
}
