//! What a job asks for, in terms that all three systems and the command line share.

use std::{
    collections::BTreeMap,
    path::{Component, Path, PathBuf},
};

use berth_crds::{
    Dialect, HpcJobSpec, Launch,
    hpc_job::{NO_FILE, Placement},
    limits,
};

use crate::{
    File, Per, Reading, Remark, Site, Size,
    files::Names,
    size::{self, Needs},
    syntax::{self, Opt},
    values, variables,
};

pub struct Request {
    /// The fields that need no working out.
    pub spec: HpcJobSpec,
    pub size: Size,
    /// What its owner calls it.
    pub title: Option<String>,
    pub directory: Option<String>,
    pub output: Option<File>,
    pub error: Option<File>,
    /// One with no value takes the submitter's.
    pub variables: BTreeMap<String, Option<String>>,
    /// The interpreter that a directive names.
    pub shell: Option<String>,
    /// It waits for its owner's earlier jobs of the same title.
    pub is_singleton: bool,
    pub warnings: Vec<Remark>,
    /// The name of the resource.
    pub gpu: String,
    /// A feature of the nodes, for as long as the job asks for GPUs.
    pub(crate) gpu_model: Option<String>,
    /// Its limit on an array, given apart from the indices.
    pub(crate) at_once: Option<u32>,
    /// On one node, its tasks stand for the threads of one program.
    pub(crate) slots_are_threads: bool,
    /// Each index's files end in that index.
    pub(crate) is_torque_array: bool,
    pub(crate) needs: Needs,
    pub(crate) joins_output: bool,
    licenses_per_task: BTreeMap<String, u32>,
    /// That of the directive being read.
    line: Option<usize>,
}

/// Who submits a job, and from where.
pub struct Submitter<'a> {
    pub directory: &'a Path,
    pub variables: &'a BTreeMap<String, String>,
    pub is_folder: fn(&Path) -> bool,
    /// The job's number.
    pub number: u32,
}

/// Kubernetes expands `$(NAME)` and `$$` in arguments and variables, unless they are written so.
pub fn verbatim(text: &str) -> String {
    if text.contains("$$") || text.contains("$(") { text.replace('$', "$$") } else { text.into() }
}

impl Request {
    pub fn new(site: &Site, dialect: Option<Dialect>) -> Self {
        Self {
            spec: HpcJobSpec { dialect, ..HpcJobSpec::default() },
            size: Size::default(),
            title: None,
            directory: None,
            output: None,
            error: None,
            variables: BTreeMap::new(),
            shell: None,
            is_singleton: false,
            warnings: Vec::new(),
            gpu: site.gpu(),
            gpu_model: None,
            at_once: None,
            slots_are_threads: false,
            is_torque_array: false,
            needs: Needs::new(),
            joins_output: dialect.is_none_or(|it| it == Dialect::Slurm),
            licenses_per_task: BTreeMap::new(),
            line: None,
        }
    }

    /// Replaces what was asked of a resource before. With 0, nothing is.
    pub fn need(&mut self, resource: &str, amount: u64, per: Per) {
        self.needs.insert(resource.into(), (amount, per));
        self.needs.retain(|_, &mut (amount, _)| amount > 0);
    }

    pub fn need_gpus(&mut self, count: u32, per: Per) {
        self.need(&self.gpu.clone(), count.into(), per);
    }

    pub fn placement(&mut self) -> &mut Placement {
        self.spec.placement.get_or_insert_default()
    }

    pub fn hold_license(&mut self, name: &str, count: u32, per_task: bool) -> Reading {
        let name = values::object_name(name)?;
        self.spec.licenses.remove(&name);
        self.licenses_per_task.remove(&name);
        let held = if per_task { &mut self.licenses_per_task } else { &mut self.spec.licenses };
        held.extend((count > 0).then_some((name, count)));
        Ok(())
    }

    /// Where the script is to start.
    pub fn working_directory(&self, submitter: &Submitter) -> PathBuf {
        let mut path = self.directory.clone().unwrap_or(".".into());
        if let (Some(Dialect::GridEngine), Some(user)) =
            (self.spec.dialect, submitter.variables.get("USER"))
        {
            path = path.replace("$USER", user);
        }
        absolute(submitter.directory, &path, submitter)
    }

    /// All but what the job runs. Its directory and files may turn out to be on no volume.
    pub fn spec(&mut self, submitter: &Submitter) -> Result<HpcJobSpec, Remark> {
        let mut spec = self.spec.clone();
        self.size.shape(&mut spec)?;
        if let Some(nodes) = self.size.nodes.clone().filter(|it| *it.start() > spec.tasks) {
            self.warn(format!(
                "it gets only {} of the {} nodes, one for each task",
                spec.tasks,
                nodes.start()
            ));
        }
        spec.array.iter_mut().for_each(|it| it.parallelism = it.parallelism.or(self.at_once));
        if let Some(model) = self.gpu_model.as_ref().filter(|_| self.needs.contains_key(&self.gpu))
        {
            let features = &mut spec.placement.get_or_insert_default().features;
            features.extend((!features.contains(model)).then(|| model.clone()));
        }
        size::provide(&self.needs, &self.gpu, &mut spec)?;
        for (name, each) in &self.licenses_per_task {
            spec.licenses.insert(name.clone(), each.saturating_mul(spec.tasks));
        }
        spec.placement.take_if(|it| *it == Placement::default());
        // A lone task needs no keys and no gathering, unless it is to learn its node's size.
        if spec.dialect.is_some() && (spec.tasks > 1 || spec.placement().exclusive) {
            spec.launch = Some(Launch::Mpi);
        }

        let directory = self.working_directory(submitter);
        let names = Names::new(self, submitter, &directory);
        spec.output = self.output.as_ref().map(|it| names.path(it, 'o')).transpose()?.flatten();
        let error = self.error.as_ref().map(|it| names.path(it, 'e')).transpose()?;
        spec.error_output =
            error.and_then(|file| file.or(spec.output.as_ref().map(|_| NO_FILE.into())));
        spec.error_output.take_if(|it| spec.output.as_ref() == Some(it));
        spec.working_dir = Some(directory.display().to_string());
        spec.env = variables::of(self, &spec, submitter);
        // The API server would say so too, but only after `submit` has looked each of these up.
        values::at_most(limits::DEPENDENCIES, "dependencies", spec.after.len())?;
        values::at_most(limits::LICENSES, "licences", spec.licenses.len())?;
        values::at_most(limits::VARIABLES, "variables", spec.env.len())?;
        Ok(spec)
    }

    /// Gives the streams that have no file the one that their batch system would.
    pub fn name_default_files(&mut self) {
        let Some(dialect) = self.spec.dialect else { return };
        self.output.get_or_insert(File::usual(dialect));
        if !self.joins_output {
            self.error.get_or_insert(File::usual(dialect));
        }
    }

    pub fn warn(&mut self, text: impl Into<String>) {
        self.warnings.push(Remark::new(self.line, &text.into()));
    }

    /// Applies each option, and blames the one that fails.
    pub(crate) fn read(
        &mut self,
        options: &[Opt],
        mut apply: impl FnMut(&mut Self, &Opt) -> Reading,
    ) -> Result<(), Remark> {
        for option in options {
            self.line = Some(option.line);
            apply(self, option)
                .map_err(|text| Remark::on(option.line, format!("{}: {text}", option.written)))?;
        }
        self.line = None;
        Ok(())
    }

    pub(crate) fn ignore(&mut self, what: &str) {
        self.warn(format!("{what} has no meaning in Berth, and is ignored"));
    }

    pub(crate) fn keep_requeueing(&mut self, what: &str) {
        self.warn(format!(
            "{what} is ignored: a job that loses a node or is preempted runs again from its start"
        ));
    }

    pub(crate) fn keep_environment(&mut self, what: &str) {
        self.warn(format!("{what} is ignored: your environment belongs to this machine and may hold secrets, so name the variables to pass"));
    }

    pub(crate) fn file(&self, pattern: &str) -> Option<File> {
        Some(File::new(pattern, self.spec.dialect, self.line))
    }

    pub(crate) fn require_feature(&mut self, name: &str) -> Reading {
        let (name, features) = (values::feature(name)?, &mut self.placement().features);
        features.extend((!features.contains(&name)).then_some(name));
        values::at_most(limits::WORDS, "features", features.len())
    }

    /// As in `a&b` or `a,b`, in place of any earlier ones.
    pub fn constrain(&mut self, features: &str) -> Reading {
        self.placement().features.clear();
        features.split(['&', ',']).try_for_each(|it| self.require_feature(it))
    }

    /// As in `afterok:1:2,singleton`, in place of any earlier ones.
    pub fn depend_on(&mut self, list: &str) -> Reading {
        let (singletons, others): (Vec<_>, Vec<_>) =
            list.split(',').partition(|it| it.eq_ignore_ascii_case("singleton"));
        let after: Reading<Vec<_>> = others.into_iter().map(values::dependencies).collect();
        (self.spec.after, self.is_singleton) = (after?.concat(), !singletons.is_empty());
        Ok(())
    }

    pub fn drop_licenses(&mut self) {
        self.spec.licenses.clear();
        self.licenses_per_task.clear();
    }

    /// Of the script's own figures, it drops one if they contradict the new ones.
    pub fn resize(&mut self, new: Size) {
        if let Some(figure) = self.size.override_with(new) {
            self.warn(format!("the script's number of {figure} gives way to the flags"));
        }
    }

    /// As in `NAME=VALUE,OTHER`.
    pub fn export(&mut self, items: impl IntoIterator<Item = String>) -> Reading {
        for item in items {
            let (name, value) = syntax::pair(&item);
            if name.is_empty() || !name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_') {
                return Err(values::expected(name, "a variable's name"));
            }
            self.variables.insert(name.into(), item.contains('=').then(|| value.into()));
        }
        Ok(())
    }

    pub(crate) fn set_priority(&mut self, text: &str) -> Reading {
        let priority = text.parse::<i64>().map_err(|_| values::expected(text, "a whole number"))?;
        self.spec.priority = priority.clamp(-1_000_000, 1_000_000) as i32;
        Ok(())
    }
}

/// With no `.` or `..` in it. `~` is the submitter's home.
pub(crate) fn absolute(base: &Path, path: &str, submitter: &Submitter) -> PathBuf {
    let at_home = Path::new(path).strip_prefix("~").ok().zip(submitter.variables.get("HOME"));
    let joined = at_home.map_or(base.join(path), |(rest, home)| Path::new(home).join(rest));
    joined.components().fold(PathBuf::new(), |mut path, part| {
        match part {
            Component::ParentDir => drop(path.pop()),
            _ => path.push(part),
        }
        path
    })
}
