//! `#$`, by the manual of Grid Engine's `qsub`.

use std::collections::BTreeMap;

use berth_crds::{
    Walltime,
    hpc_job::{Dependency, Outcome, Signal, SignalName},
};
use itertools::Itertools;

use crate::{
    Per, Reading, Remark, Request, Site, Size,
    syntax::{self, Opt, pair},
    values::{self, Units, count, number},
};

/// By the number of values that they take.
const OPTIONS: [&str; 3] = [
    "clear cwd h hard notify soft terse V verbose verify",
    "@ a A ac adds ar b binding c C ckpt dc display dl e hold_jid hold_jid_ad i j jc js jsv l m M masterq N
     now o p P pty q r R S sc shell sync t tc v w wd",
    "pe",
];

/// The usual names for the memory of a slot. The largest request counts.
const MEMORY: [&str; 10] = [
    "h_vmem",
    "s_vmem",
    "h_rss",
    "s_rss",
    "h_data",
    "mem_free",
    "mf",
    "virtual_free",
    "vf",
    "m_mem_free",
];

const MEANINGLESS: [&str; 9] =
    ["h_stack", "s_stack", "h_core", "s_core", "h_fsize", "s_fsize", "h_cpu", "s_cpu", "s_data"];

/// A queue's default for the time between a warning and the kill.
const NOTIFY: u32 = 60;

pub fn options(words: &[String]) -> Reading<Vec<Opt>> {
    let (mut options, mut rest) = (Vec::new(), words);
    while let [word, after @ ..] = rest {
        let wanted = word.strip_prefix('-').ok_or_else(|| syntax::stray(word))?;
        let find = |(values, names): (usize, &'static str)| {
            Some((names.split_whitespace().find(|&it| it == wanted)?, values))
        };
        let (name, mut values) =
            OPTIONS.into_iter().enumerate().find_map(find).ok_or_else(|| syntax::unknown(word))?;
        values += usize::from(
            name == "binding"
                && after.first().is_some_and(|it| ["env", "pe", "set"].contains(&&**it)),
        );
        // A list may have a space after each comma.
        while values > 0 && values < after.len() && after[values - 1].ends_with(',') {
            values += 1;
        }
        let own = rest.get(..=values).ok_or_else(|| format!("{word} needs a value"))?;
        options.push(Opt::new(name, &own[1..].join(" "), own));
        rest = &rest[own.len()..];
    }
    Ok(options)
}

pub fn read(options: &[Opt], site: &Site, request: &mut Request) -> Result<(), Remark> {
    let options =
        &options[options.iter().rposition(|it| it.name == "clear").map_or(0, |at| at + 1)..];
    let has_project = options.iter().any(|option| option.name == "P");
    let mut reader = Reader {
        site,
        has_project,
        is_soft: false,
        hard_time: None,
        soft_time: None,
        memory: BTreeMap::new(),
    };
    request.read(options, |request, option| reader.apply(request, option))?;

    request.error.take_if(|_| request.joins_output);
    // At the soft limit a job gets SIGUSR1, and soon after that it is killed.
    let end = reader.hard_time.or(reader.soft_time.map(|soft| soft + NOTIFY));
    request.spec.walltime = end.and_then(values::walltime);
    if let Some((soft, end)) = reader.soft_time.zip(end).filter(|(soft, end)| soft < end) {
        request.spec.signal = Some(Signal {
            name: SignalName::Usr1,
            before: Some(Walltime::from_seconds(end - soft)),
        });
    }
    Ok(())
}

struct Reader<'a> {
    site: &'a Site,
    has_project: bool,
    /// What follows is only a preference.
    is_soft: bool,
    hard_time: Option<u32>,
    soft_time: Option<u32>,
    /// The last amount under each name.
    memory: BTreeMap<String, u64>,
}

impl Reader<'_> {
    fn apply(&mut self, request: &mut Request, Opt { name, value, written, .. }: &Opt) -> Reading {
        match *name {
            "soft" | "hard" => self.is_soft = *name == "soft",
            "l" | "q" if self.is_soft => request.ignore(&format!("the soft request {written}")),
            "N" => request.title = Some(value.clone()),
            "q" => queues(request, value)?,
            "A" if self.has_project => request.ignore(written),
            "A" | "P" => request.spec.account = Some(values::object_name(value)?),
            "p" => request.set_priority(value)?,
            "h" => request.spec.suspend = true,
            "ar" => request.placement().reservation = Some(values::object_name(value)?),
            "pe" => self.slots(request, value)?,
            "l" => syntax::list(value).iter().try_for_each(|item| self.resource(request, item))?,
            "t" => request.spec.array = Some(values::array(value)?),
            "tc" => request.at_once = Some(number(value)?).filter(|&limit| limit > 0),
            "hold_jid" | "hold_jid_ad" => {
                for job in syntax::list(value) {
                    if job.contains(['*', '?', '[', '$']) {
                        return Err(values::expected(&job, "a job's whole name or its number"));
                    }
                    let (job, each_index) = (values::slug(&job), *name == "hold_jid_ad");
                    request.spec.after.push(Dependency {
                        job,
                        outcome: Outcome::Finished,
                        each_index,
                    });
                }
            }
            "notify" => request.spec.signal = Some(Signal { name: SignalName::Usr2, before: None }),
            "cwd" => request.directory = None,
            "wd" if value.replace("$HOME", "").replace("$USER", "").contains('$') => {
                return Err("Berth expands only $HOME and $USER here".into());
            }
            "wd" => request.directory = Some(value.replacen("$HOME", "~", 1)),
            "o" => request.output = request.file(value),
            "e" => request.error = request.file(value),
            "j" => request.joins_output = values::yes(value)?,
            "S" => request.shell = value.rsplit(':').next().map(String::from),
            "v" => request.export(syntax::list(value))?,
            "V" => request.keep_environment(written),
            "r" if !values::yes(value)? => request.keep_requeueing(written),
            "r" | "terse" => {}
            "b" | "now" | "pty" if !values::yes(value)? => {}
            "ac" | "binding" | "c" | "C" | "ckpt" | "dc" | "display" | "dl" | "js" | "m" | "M"
            | "R" | "sc" | "shell" | "sync" | "verbose" | "w" => request.ignore(written),
            _ => return Err("Berth cannot honour this".into()),
        }
        Ok(())
    }

    /// As in `smp 4` or `mpi 8-32`.
    fn slots(&self, request: &mut Request, text: &str) -> Reading {
        let (name, range) = text.split_once(' ').unwrap_or((text, ""));
        let environment = self.site.parallel_environment(name)?;
        let (least, most) = range.split_once('-').unwrap_or((range, range));
        let slots = count(if least.is_empty() { most } else { least })?;
        if least != most {
            request.warn(format!(
                "-pe {text}: a job has one size in Berth, and this one gets {slots} slots"
            ));
        }
        let tasks_per_node = environment.slots_per_node;
        if let Some(each) = tasks_per_node.filter(|&each| !slots.is_multiple_of(each)) {
            return Err(format!("{name} takes slots in multiples of {each}"));
        }
        request.size = Size {
            nodes: environment.one_node.then_some(1..=1),
            tasks: Some(slots),
            tasks_per_node,
        };
        request.variables.insert("PE".into(), Some(name.into()));
        request.slots_are_threads = environment.one_node;
        Ok(())
    }

    fn resource(&mut self, request: &mut Request, item: &str) -> Reading {
        let (name, value) = pair(item);
        match name {
            _ if self.site.has(name) => self.site.ask(request, name, value, Units::GridEngine)?,
            "h_rt" => self.hard_time = Some(seconds(value)?),
            "s_rt" => self.soft_time = Some(seconds(value)?),
            _ if MEMORY.contains(&name) && value.eq_ignore_ascii_case("infinity") => {
                request.ignore(item)
            }
            _ if MEMORY.contains(&name) => {
                self.memory.insert(name.into(), values::memory(value, Units::GridEngine)?);
                request.need("memory", self.memory.values().copied().max().unwrap_or(0), Per::Task);
            }
            "arch" | "a"
                if ["lx-amd64", "lx24-amd64", "lx26-amd64", "linux-x64"].contains(&value) =>
            {
                request.ignore(item)
            }
            "gpu" | "gpus" => request.need_gpus(
                values::yes(value).map_or_else(|_| number(value), |it| Ok(it.into()))?,
                Per::Node,
            ),
            "exclusive" | "excl" => request.placement().exclusive = values::yes(value)?,
            "hostname" | "h" => hosts(request, value)?,
            _ if MEANINGLESS.contains(&name) => request.ignore(item),
            _ => self.site.ask(request, name, value, Units::GridEngine)?,
        }
        Ok(())
    }
}

/// As in `all.q` or `all.q@n1,all.q@n2`.
fn queues(request: &mut Request, text: &str) -> Reading {
    let items = syntax::list(text);
    let (queues, named): (Vec<_>, Vec<_>) =
        items.iter().map(|it| it.split_once('@').unwrap_or((it, ""))).unzip();
    match queues
        .into_iter()
        .all_equal_value()
        .map_err(|_| "name one queue, which may route to several")?
    {
        "*" => {}
        queue => request.spec.queue = values::object_name(queue)?,
    }
    if named.iter().all(|host| !host.is_empty()) {
        hosts(request, &named.join("|"))
    } else {
        Ok(())
    }
}

/// As in `n1|n2`, `!(n1|n2)` or `!n1&!n2`.
fn hosts(request: &mut Request, text: &str) -> Reading {
    // In a pattern, brackets stand for one character and not for a range of numbers.
    let list = |names: &str| {
        let names = names.trim_start_matches('(').trim_end_matches(')').replace('|', ",");
        values::hosts(&names)
            .ok()
            .filter(|_| !text.contains('['))
            .ok_or("name whole hosts, as in n1|n2 or !(n1|n2)")
    };
    let barred: Option<Vec<_>> = text.split('&').map(|it| it.strip_prefix('!')).collect();
    match barred.filter(|all| all.iter().all(|it| it.starts_with('(') || !it.contains('|'))) {
        Some(barred) => request.placement().exclude = Some(list(&barred.join("|"))?),
        None => request.placement().include = Some(list(text)?),
    }
    Ok(())
}

/// Seconds, or `H:M:S` in which a zero may be left out. 0 stands for no limit.
fn seconds(text: &str) -> Reading<u32> {
    let fields = text
        .split(':')
        .map(|it| if it.is_empty() && text.contains(':') { "0" } else { it })
        .collect_vec();
    let seconds = values::seconds(&fields, if fields.len() == 1 { &[1] } else { &[3600, 60, 1] });
    let endless = text.eq_ignore_ascii_case("infinity").then_some(0);
    seconds.or(endless).ok_or_else(|| values::expected(text, "a time: write SECONDS or H:M:S"))
}
