//! `#SBATCH`, by the manual of `sbatch`.

use berth_crds::{Delay, HpcJobSpec, hpc_job::Topology};
use itertools::Itertools;

use crate::{
    Per, Reading, Remark, Request, Site, gres,
    syntax::{self, Opt},
    values::{self, Units, count, number},
};

const OPTIONS: &str = "A,account= acctg-freq= a,array= batch= bb= bbf= b,begin= D,chdir= cluster-constraint=
    M,clusters= comment= consolidate-segments C,constraint= container= container-id= contiguous S,core-spec=
    cores-per-socket= cpu-freq= cpus-per-gpu= c,cpus-per-task= deadline= delay-boot= d,dependency=
    m,distribution= e,error= x,exclude= exclusive? export= export-file= extra= B,extra-node-info=
    get-user-env? gid= gpu-bind= gpu-freq= G,gpus= gpus-per-node= gpus-per-socket= gpus-per-task= gres=
    gres-flags= hint= H,hold ignore-pbs i,input= J,job-name= kill-on-invalid-dep= L,licenses= mail-type=
    mail-user= mcs-label= mem= mem-bind= mem-per-cpu= mem-per-gpu= mincpus= network= nice? k,no-kill?
    no-requeue F,nodefile= w,nodelist= N,nodes= n,ntasks= ntasks-per-core= ntasks-per-gpu= ntasks-per-node=
    ntasks-per-socket= oom-kill-step? open-mode= o,output= O,overcommit s,oversubscribe parsable
    p,partition= prefer= priority= profile= propagate? q,qos= Q,quiet reboot requeue? reservation=
    resv-ports? segment= signal= sockets-per-node= spread-job spread-segments stepmgr switches=
    tasks-per-node= test-only thread-spec= threads-per-core= t,time= time-min= tmp= tres-bind=
    tres-per-task= uid= use-min-nodes v,verbose W,wait wait-all-nodes= wckey= workdir= wrap=";

/// These change nothing that the job gets. Any other that [`Reader::apply`] does not know is refused.
const MEANINGLESS: &str = "acctg-freq comment cpu-freq delay-boot distribution get-user-env gpu-bind gpu-freq
    gres-flags hint kill-on-invalid-dep mail-type mail-user mcs-label mem-bind network no-kill ntasks-per-core
    ntasks-per-socket oom-kill-step open-mode oversubscribe prefer profile propagate qos stepmgr threads-per-core time-min
    tres-bind verbose wait wckey";

const TIME_FORMATS: &str = "a time: write MINUTES, MINUTES:SECONDS, H:M:S, DAYS-H, DAYS-H:M or DAYS-H:M:S, up to 9999 days";

pub fn options(words: &[String]) -> Reading<Vec<Opt>> {
    match words.first().map(|word| word.to_ascii_lowercase()).as_deref() {
        Some("hetjob" | "packjob") => {
            Err("all tasks of a job are alike in Berth: submit each part as a job".into())
        }
        _ => syntax::getopt(words, OPTIONS),
    }
}

pub fn read(options: &[Opt], site: &Site, request: &mut Request) -> Result<(), Remark> {
    // A later option replaces an earlier one.
    let last_of_each = options.iter().rev().unique_by(|option| option.name).cloned().collect_vec();
    let options = &last_of_each.into_iter().rev().collect_vec();
    let mut reader = Reader { site, tasks_per_gpu: None, gpus: Vec::new() };
    request.read(options, |request, option| reader.apply(request, option))?;
    // These depend on options that may follow them.
    request.read(options, |request, option| match option.name {
        "gpus" | "gpus-per-node" | "gpus-per-task" | "gres" => reader.reconcile_gpus(request),
        "ntasks-per-gpu" => reader.count_tasks_by_gpus(request),
        "nodelist" => take_listed_nodes(request),
        "nodes" if request.size.tasks.is_none() && option.value.contains('-') => {
            request.warn(format!("{}: Berth gives a job the least of its range", option.written));
            Ok(())
        }
        _ => Ok(()),
    })
}

struct Reader<'a> {
    site: &'a Site,
    tasks_per_gpu: Option<u32>,
    /// Several options may ask for the same GPUs.
    gpus: Vec<(u32, Per)>,
}

impl Reader<'_> {
    fn apply(&mut self, request: &mut Request, Opt { name, value, written, .. }: &Opt) -> Reading {
        match *name {
            "job-name" => request.title = Some(value.clone()),
            "partition" if value.contains(',') => {
                return Err("name one queue, which may route to several".into());
            }
            "partition" => request.spec.queue = values::object_name(value)?,
            "account" => request.spec.account = Some(values::object_name(value)?),
            "time" => {
                request.spec.walltime = values::walltime(seconds(value)?.next_multiple_of(60))
            }
            "priority" => request.set_priority(value)?,
            "nice" => {
                request.set_priority(if value.is_empty() { "100" } else { value })?;
                request.spec.priority *= -1;
            }
            "hold" => request.spec.suspend = true,

            "nodes" => {
                let (least, most) = value.split_once('-').unwrap_or((value, value));
                let nodes = count(least)?..=count(most)?;
                request.size.nodes = Some(
                    Some(nodes).filter(|it| !it.is_empty()).ok_or("the range runs backwards")?,
                );
            }
            "ntasks" => request.size.tasks = Some(count(value)?),
            "ntasks-per-node" | "tasks-per-node" => {
                request.size.tasks_per_node = Some(count(value)?)
            }
            "ntasks-per-gpu" => self.tasks_per_gpu = Some(count(value)?),
            "cpus-per-task" => only(request, "cpu", u64::from(count(value)?) * 1000, Per::Task)?,
            "cpus-per-gpu" => only(request, "cpu", u64::from(count(value)?) * 1000, Per::Gpu)?,
            "mem" | "mem-per-cpu" if values::bytes(value, Units::Slurm)? == 0 => {
                request.need("memory", 0, Per::Node);
                request.placement().exclusive = true;
            }
            "mem" => only(request, "memory", values::memory(value, Units::Slurm)?, Per::Node)?,
            "mem-per-cpu" => {
                only(request, "memory", values::memory(value, Units::Slurm)?, Per::Cpu)?
            }
            "mem-per-gpu" => {
                only(request, "memory", values::memory(value, Units::Slurm)?, Per::Gpu)?
            }
            "tmp" => {
                request.need("ephemeral-storage", values::bytes(value, Units::Slurm)?, Per::Node)
            }
            "gpus" => self.gpus(request, value, Per::Job)?,
            "gpus-per-node" => self.gpus(request, value, Per::Node)?,
            "gpus-per-task" => self.gpus(request, value, Per::Task)?,
            "gres" => value.split(',').try_for_each(|it| self.generic_resource(request, it))?,
            "licenses" => {
                for license in value.split(',') {
                    let (name, amount) = license.split_once([':', '*']).unwrap_or((license, "1"));
                    request.hold_license(
                        name.split('@').next().unwrap_or(name),
                        number(amount)?,
                        false,
                    )?;
                }
            }

            "constraint" => {
                value.split(['&', ',']).try_for_each(|it| request.require_feature(it))?
            }
            "nodelist" => request.placement().include = Some(values::hosts(value)?),
            "exclude" => request.placement().exclude = Some(values::hosts(value)?),
            "exclusive" if ["", "user", "mcs"].contains(&&*value.to_ascii_lowercase()) => {
                request.placement().exclusive = true
            }
            "reservation" => request.placement().reservation = Some(values::object_name(value)?),
            "switches" => self.switches(request, value)?,

            "array" => request.spec.array = Some(values::array(value)?),
            "dependency" => request.depend_on(value)?,
            "signal" => request.spec.signal = Some(values::signal(value)?),

            "chdir" | "workdir" => request.directory = Some(value.clone()),
            "output" => request.output = request.file(value),
            "error" => request.error = request.file(value),
            "export" => {
                let mut items = syntax::list(value);
                if items.iter().any(|it| it.eq_ignore_ascii_case("all")) {
                    request.keep_environment("ALL in --export");
                }
                items.retain(|it| !["ALL", "NONE", "NIL"].contains(&&*it.to_ascii_uppercase()));
                request.export(items)?;
            }
            "no-requeue" => request.keep_requeueing(written),

            // Berth does these anyway.
            "requeue" | "ignore-pbs" | "parsable" | "quiet" | "wait-all-nodes"
            | "use-min-nodes" => {}
            "open-mode" if value == "append" => {}
            "begin" if value.eq_ignore_ascii_case("now") => {}
            "input" if value == "/dev/null" => {}
            _ if MEANINGLESS.split_whitespace().any(|it| it == *name) => request.ignore(written),
            _ => return Err("Berth cannot honour this".into()),
        }
        Ok(())
    }

    /// As in `gpu:a100:2` or `scratch:100G`.
    fn generic_resource(&mut self, request: &mut Request, text: &str) -> Reading {
        let (name, rest) = gres::name_and_rest(text);
        match name {
            _ if gres::is_gpu(name) => self.gpus(request, rest, Per::Node),
            _ if name.eq_ignore_ascii_case("none") => Ok(()),
            // Unlike in --mem, a bare number is a count.
            _ => self.site.ask(request, name, rest, Units::Pbs),
        }
    }

    /// As in `2`, `a100` or `a100:2`. A type of GPU is a feature of its nodes.
    fn gpus(&mut self, request: &mut Request, text: &str, per: Per) -> Reading {
        let (model, amount) = gres::model_and_count(text);
        let amount = number(amount)?;
        if !model.is_empty()
            && request.gpu_model.replace(values::feature(model)?).is_some_and(|it| it != model)
        {
            return Err("all GPUs of a job are of one type in Berth".into());
        }
        self.gpus.push((amount, per));
        let finest = self.gpus.iter().min_by_key(|&&(_, per)| per as u8);
        finest.into_iter().for_each(|&(amount, per)| request.need_gpus(amount, per));
        Ok(())
    }

    /// Two ways to count GPUs give the tasks or nodes that the script leaves out, and must agree.
    fn reconcile_gpus(&self, request: &mut Request) -> Reading {
        if self.gpus.len() < 2 {
            return Ok(());
        }
        let amount = |wanted| self.gpus.iter().find(|it| it.1 == wanted).map(|it| it.0);
        let ratio = |whole, part| amount(whole)?.checked_div(amount(part)?).filter(|&it| it > 0);
        let size = &mut request.size;
        size.nodes = size.nodes.take().or(ratio(Per::Job, Per::Node).map(|it| it..=it));
        size.tasks = size.tasks.or(ratio(Per::Job, Per::Task));
        size.tasks_per_node = size.tasks_per_node.or(ratio(Per::Node, Per::Task));
        let mut spec = HpcJobSpec::default();
        size.shape(&mut spec)?;
        let total = |&(amount, per): &(u32, Per)| {
            let times = match per {
                Per::Task => spec.tasks,
                Per::Node => spec.fewest_nodes(),
                _ => 1,
            };
            u64::from(amount) * u64::from(times)
        };
        self.gpus
            .iter()
            .map(total)
            .all_equal()
            .then_some(())
            .ok_or("the options for GPUs give different totals: keep one".into())
    }

    fn switches(&self, request: &mut Request, text: &str) -> Reading {
        let (switches, wait) = text.split_once('@').unwrap_or((text, "0"));
        let relax_after = text.contains('@').then_some(seconds(wait)?);
        match (count(switches)?, self.site.switch_level.clone()) {
            (2.., _) => {
                return Err(
                    "Berth can keep a job under one switch, and otherwise uses as few as it can"
                        .into(),
                );
            }
            (_, None) => request.warn("--switches is ignored, as no NodeClass has a topology"),
            // It would wait for no time at all.
            _ if relax_after == Some(0) => request.placement().topology = None,
            (_, Some(within)) => {
                request.placement().topology =
                    Some(Topology { within, relax_after: relax_after.map(Delay::from_seconds) });
            }
        }
        Ok(())
    }

    fn count_tasks_by_gpus(&self, request: &mut Request) -> Reading {
        let tasks = |gpus: u64| Some((gpus as u32).saturating_mul(self.tasks_per_gpu.unwrap_or(1)));
        let size = &mut request.size;
        match (request.needs.get(&request.gpu), size.tasks, size.tasks_per_node) {
            (Some(&(gpus, Per::Job)), given, None) if given.is_none() || given == tasks(gpus) => {
                size.tasks = tasks(gpus)
            }
            (Some(&(gpus, Per::Node)), _, None) => size.tasks_per_node = tasks(gpus),
            _ => {
                return Err(
                    "give it with --gpus or --gpus-per-node, and let those decide the tasks".into(),
                );
            }
        }
        Ok(())
    }
}

/// Slurm gives a job every node of its list, unless it asks for fewer.
fn take_listed_nodes(request: &mut Request) -> Reading {
    let names = request.placement().include.iter().flat_map(|list| list.names());
    let listed = names.unique().count() as u32;
    match request.size.nodes.get_or_insert(listed..=listed).start() {
        &nodes if nodes > listed => {
            Err(format!("Berth keeps a job to its list, so name all {nodes} nodes"))
        }
        _ => Ok(()),
    }
}

/// Slurm too refuses most pairs of options that ask for the same thing.
fn only(request: &mut Request, resource: &str, amount: u64, per: Per) -> Reading {
    if request.needs.get(resource).is_some_and(|&earlier| earlier != (amount, per)) {
        return Err(format!("an earlier option asks for {resource} in another way: keep one"));
    }
    request.need(resource, amount, per);
    Ok(())
}

/// 0 stands for no limit.
fn seconds(text: &str) -> Reading<u32> {
    let fields = Vec::from_iter(text.split(['-', ':']));
    let lengths: &[u64] =
        match (text.split(':').next().is_some_and(|it| it.contains('-')), fields.len()) {
            _ if ["-1", "infinite", "unlimited"].contains(&&*text.to_ascii_lowercase()) => {
                return Ok(0);
            }
            (true, count @ 2..=4) if text.matches('-').count() == 1 => {
                &[86_400, 3600, 60, 1][..count]
            }
            _ if text.contains('-') => &[],
            (_, 3) => &[3600, 60, 1],
            (_, count @ (1 | 2)) => &[60, 1][..count],
            _ => &[],
        };
    values::seconds(&fields, lengths).ok_or_else(|| values::expected(text, TIME_FORMATS))
}
