//! From nodes, tasks and amounts per this or that, to a gang.

use std::{collections::BTreeMap, ops::RangeInclusive};

use berth_crds::{HpcJobSpec, limits, quantity};

use crate::Reading;

/// Any two of these decide the third.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Size {
    pub nodes: Option<RangeInclusive<u32>>,
    pub tasks: Option<u32>,
    pub tasks_per_node: Option<u32>,
}

/// What an amount is asked for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Per {
    Task,
    Node,
    Cpu,
    Gpu,
    Job,
}

/// By resource, in millicores, bytes or devices.
pub type Needs = BTreeMap<String, (u64, Per)>;

impl Size {
    /// Returns the figure of its own that had to go.
    pub(crate) fn override_with(&mut self, new: Self) -> Option<&'static str> {
        let given = [new.nodes.is_some(), new.tasks.is_some(), new.tasks_per_node.is_some()];
        self.nodes = new.nodes.or(self.nodes.take());
        self.tasks = new.tasks.or(self.tasks);
        self.tasks_per_node = new.tasks_per_node.or(self.tasks_per_node);
        if self.shape(&mut HpcJobSpec::default()).is_ok() {
            return None;
        }
        match given {
            [false, false, false] | [true, true, true] => None,
            [_, false, _] => self.tasks.take().map(|_| "tasks"),
            [false, true, _] => self.nodes.take().map(|_| "nodes"),
            [true, true, false] => self.tasks_per_node.take().map(|_| "tasks on a node"),
        }
    }

    pub(crate) fn shape(&self, spec: &mut HpcJobSpec) -> Reading {
        let least = self.nodes.as_ref().map_or(1, |nodes| *nodes.start());
        let by_nodes = least.checked_mul(self.tasks_per_node.unwrap_or(1));
        spec.tasks = self
            .tasks
            .or(by_nodes)
            .filter(|&it| it <= limits::TASKS)
            .ok_or("a job has 1,000,000 tasks at most")?;
        spec.tasks_per_node = match (&self.nodes, self.tasks) {
            (None, _) => self.tasks_per_node,
            (Some(_), None) => self.tasks_per_node.or(Some(1)),
            (Some(nodes), Some(_))
                if least == 1 && *nodes.end() > 1 && self.tasks_per_node.is_none() =>
            {
                spec.placement.get_or_insert_default().max_nodes.get_or_insert(*nodes.end());
                None
            }
            (Some(nodes), Some(tasks)) => {
                Some(self.spread(tasks, least.min(tasks)..=tasks.min(*nodes.end()))?)
            }
        };
        spec.tasks_per_node =
            spec.tasks_per_node.map(|each| each.min(spec.tasks)).filter(|_| spec.tasks > 1);
        Ok(())
    }

    /// The tasks for each node. Of a range it takes the most nodes, as those can be the smallest.
    fn spread(&self, tasks: u32, nodes: RangeInclusive<u32>) -> Reading<u32> {
        let (most, widest) = (self.tasks_per_node.unwrap_or(tasks), *nodes.end());
        let choices = self.tasks_per_node.into_iter().chain([tasks.div_ceil(widest)]);
        let fits = |&each: &u32| each <= most && nodes.contains(&tasks.div_ceil(each));
        choices.into_iter().find(fits).ok_or_else(|| match tasks.div_ceil(widest) > most {
            true => format!("{tasks} tasks do not fit on {widest} nodes at {most} a node"),
            false => format!(
                "{tasks} tasks cannot be spread over exactly {widest} nodes, since all but the last get the same \
                 number: change either figure, or leave the nodes to Berth"
            ),
        })
    }
}

/// Puts each need into `resources` or `resourcesPerNode`. The spec has its shape already.
pub(crate) fn provide(needs: &Needs, gpu: &str, spec: &mut HpcJobSpec) -> Reading {
    let mut settled = Needs::new();
    // Cores may depend on GPUs, and memory on either.
    let rank = |name: &str| [gpu, "cpu"].iter().position(|&it| it == name).unwrap_or(2);
    let mut needs = Vec::from_iter(needs);
    needs.sort_by_key(|(name, _)| rank(name));
    for (name, &(amount, per)) in needs {
        let (amount, per) = match per {
            Per::Task | Per::Node => (amount, per),
            Per::Cpu => (
                amount.saturating_mul(settled.get("cpu").map_or(1000, |it| it.0)) / 1000,
                Per::Task,
            ),
            Per::Gpu => {
                let &(gpus, per) = settled
                    .get(gpu)
                    .ok_or(format!("{name} is asked for each GPU, and no GPU is"))?;
                (amount.saturating_mul(gpus), per)
            }
            Per::Job => share(name, amount, spec)?,
        };
        let each = spec.tasks_per_node.or(node_count(spec).map(|_| spec.tasks));
        let need = match (&name[..], per, each) {
            ("cpu", Per::Node, Some(each)) if amount < each.into() => {
                return Err(format!("{each} tasks on a node are too many for its cores"));
            }
            ("cpu", Per::Node, Some(each)) => (amount / u64::from(each), Per::Task),
            ("cpu", Per::Node, None) => {
                return Err("to divide a node's cores, say how many tasks it has".into());
            }
            _ => (amount, per),
        };
        settled.insert(name.clone(), need);
    }
    for (name, (amount, per)) in settled {
        let list =
            if per == Per::Node { &mut spec.resources_per_node } else { &mut spec.resources };
        list.insert(name.clone(), quantity::quantity(&name, amount.min(quantity::MAX)));
    }
    Ok(())
}

/// Divides what a whole job asks for.
fn share(name: &str, amount: u64, spec: &mut HpcJobSpec) -> Reading<(u64, Per)> {
    let tasks = u64::from(spec.tasks);
    match node_count(spec).map(u64::from) {
        Some(nodes) if amount.is_multiple_of(nodes) && (nodes == 1 || name != "memory") => {
            Ok((amount / nodes, Per::Node))
        }
        _ if name == "memory" || amount.is_multiple_of(tasks) => {
            Ok((amount.div_ceil(tasks), Per::Task))
        }
        Some(nodes) => {
            Err(format!("{amount} of {name} cannot be divided evenly among {nodes} nodes"))
        }
        None => {
            spec.tasks_per_node = Some(spec.tasks);
            Ok((amount, Per::Node))
        }
    }
}

/// `None` if that is Berth's to choose.
pub(crate) fn node_count(spec: &HpcJobSpec) -> Option<u32> {
    let is_fixed =
        spec.tasks == 1 || spec.tasks_per_node.is_some() || spec.placement().max_nodes == Some(1);
    is_fixed.then(|| spec.fewest_nodes())
}
