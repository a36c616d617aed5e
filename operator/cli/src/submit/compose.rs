//! From a script or a command, flags and a queue's defaults, to an HpcJob.

use std::{
    collections::BTreeMap,
    env,
    fs::File,
    io::{self, Read},
    path::Path,
};

use anyhow::{Context, Result, bail, ensure};
use berth_agent::contract::NUMBER_VARIABLE;
use berth_controller::interpreter;
use berth_crds::{
    Dialect, HpcJob, HpcJobSpec, Launch, License,
    hpc_job::{MAIN_CONTAINER, NO_FILE, Template},
    queue,
};
use berth_scripts::{MAX_BYTES, Remark, Request, Script, Submitter, verbatim};
use k8s_openapi::api::core::v1::{Container, EnvVar, PodSpec};

use super::{
    Identity, Options, dependencies,
    destination::{Completions, Destination},
    session,
};
use crate::{cluster::Cluster, print};

const LAUNCHERS: [&str; 4] = ["mpirun", "mpiexec", "orterun", "prterun"];

/// The API server stores no object that is much larger.
const TEMPLATE_MEBIBYTES: u64 = 1;

impl Options {
    pub(super) fn read_script(&self) -> Result<Option<Script>> {
        let Some(path) = &self.script else { return Ok(None) };
        let (mut bytes, limit) = (Vec::new(), MAX_BYTES as u64 + 1);
        let read = match path == Path::new("-") {
            true => io::stdin().take(limit).read_to_end(&mut bytes),
            false => File::open(path).and_then(|file| file.take(limit).read_to_end(&mut bytes)),
        };
        if let Err(error) = read {
            bail!(
                "cannot read the script {}: {error}. To run a command, put -- before it",
                path.display()
            );
        }
        let mut script = Script::read(&bytes, self.dialect).map_err(|it| self.blame(it))?;
        self.flags.replaced().for_each(|setting| script.forget(setting));
        Ok(Some(script))
    }

    /// With no cluster, the queue's defaults are not known, and dependencies stay as written.
    pub(super) async fn compose(
        &self,
        script: Option<&Script>,
        cluster: Option<&Cluster>,
    ) -> Result<HpcJob> {
        let queue =
            self.flags.queue.clone().or_else(|| script?.queue()).unwrap_or(queue::DEFAULT.into());
        let (destination, user) = match cluster {
            Some(cluster) => tokio::try_join!(Destination::of(cluster, &queue), async {
                cluster.user().await.map(Some)
            })?,
            None => Default::default(),
        };
        let mut request = match script {
            Some(script) => script.request(&destination.site).map_err(|it| self.blame(it))?,
            None => Request::new(
                &destination.site,
                (self.pty || self.program() == "srun").then_some(Dialect::Slurm),
            ),
        };
        self.flags.lay_over(&mut request)?;
        self.set_program(&mut request, script)?;
        let identity = Identity::new(request.title.get_or_insert_with(|| self.program()));
        let completions = destination.complete(&request.spec);
        ensure!(
            cluster.is_none() || completions.has_image(),
            "queue {queue} has no default image: give one with --image"
        );

        let unicode = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            name.into_string().ok().zip(value.into_string().ok())
        };
        let variables: BTreeMap<_, _> = env::vars_os().filter_map(unicode).collect();
        let directory = env::current_dir().context("cannot tell the current folder")?;
        let submitter = Submitter {
            directory: &directory,
            variables: &variables,
            is_folder: Path::is_dir,
            number: identity.number,
        };
        let mut spec = self.settle(&mut request, &submitter, &completions, cluster.is_some())?;
        request.warnings.into_iter().for_each(|it| print::warn(self.blame(it)));

        spec.user = user;
        match cluster {
            Some(cluster) => {
                for name in spec.licenses.keys() {
                    ensure!(
                        cluster.everywhere::<License>().get_opt(name).await?.is_some(),
                        "there is no License {name}"
                    );
                }
                let only_one_of = request.is_singleton.then_some(identity.title.as_str());
                spec.after = dependencies::resolve(cluster, &spec, only_one_of).await?;
            }
            None if request.is_singleton => {
                print::warn("with no cluster to ask, singleton waits for nothing")
            }
            None => {}
        }
        Ok(identity.job(self.flags.name.as_deref(), spec))
    }

    /// The name of what it runs, with no folder.
    fn program(&self) -> String {
        let path =
            self.script.as_deref().or(self.command.first().map(Path::new)).filter(|_| !self.pty);
        let name = path.and_then(Path::file_name).filter(|&name| name != "-");
        name.map_or(if self.pty { "shell" } else { "job" }.into(), |name| {
            name.to_string_lossy().into()
        })
    }

    fn set_program(&self, request: &mut Request, script: Option<&Script>) -> Result<()> {
        let spec = &mut request.spec;
        spec.template = self.flags.template.as_deref().map(read_template).transpose()?;
        let words = self.arguments.iter().chain(&self.command).map(|word| verbatim(word)).collect();
        match script {
            _ if self.pty => spec.script = Some(session::script()),
            None => {
                spec.command = words;
                let program = self.program();
                let is_launcher = program == "srun"
                    || LAUNCHERS.contains(&program.split('.').next().unwrap_or_default());
                spec.launch = spec
                    .launch
                    .or(is_launcher.then_some(Launch::Mpi))
                    .or((program == "torchrun").then_some(Launch::PyTorch));
            }
            Some(script) => {
                // Grid Engine's -S prevails over the script's own line, which PBS's shell obeys.
                let shell = request.shell.as_ref().filter(|&it| {
                    interpreter(&script.text)
                        .is_none_or(|own| script.dialect == Dialect::GridEngine && own[0] != it)
                });
                spec.script =
                    Some(shell.map(|it| format!("#!{it}\n")).unwrap_or_default() + &script.text);
                if !Vec::is_empty(&words) {
                    let main = Container {
                        name: MAIN_CONTAINER.into(),
                        args: Some(words),
                        ..Default::default()
                    };
                    let pod = PodSpec { containers: vec![main], ..Default::default() };
                    spec.template
                        .get_or_insert_default()
                        .overlay(Template { metadata: None, spec: Some(pod) });
                }
            }
        }
        Ok(())
    }

    /// Decides the folder, files and variables by what the job's volumes will hold.
    fn settle(
        &self,
        request: &mut Request,
        submitter: &Submitter,
        job: &Completions,
        knows_queue: bool,
    ) -> Result<HpcJobSpec> {
        let directory = request.working_directory(submitter);
        let (is_here, is_script) = (directory == submitter.directory, self.script.is_some());
        let directory = directory.display().to_string();
        if is_script && job.keeps(&directory) {
            request.name_default_files();
        }
        let mut spec = request.spec(submitter).map_err(|it| self.blame(it))?;

        let is_chosen = self.flags.chdir.is_some() || !is_here;
        if !job.shares(&directory) {
            spec.working_dir.take_if(|_| !is_chosen);
            if is_script && knows_queue {
                let then = if is_chosen {
                    "it may find that folder empty"
                } else {
                    "it starts in its image's folder"
                };
                request.warn(format!("no volume of the job has {directory}, so {then}. Read its output with `berth logs`"));
            }
        }
        for (file, flag) in [
            (&mut spec.output, &self.flags.output_file),
            (&mut spec.error_output, &self.flags.error_file),
        ] {
            if let Some(lost) =
                file.take_if(|file| knows_queue && file != NO_FILE && !job.keeps(file))
            {
                ensure!(
                    flag.is_none(),
                    "the job has no volume on which to write {lost}: mount one with --template"
                );
                request.warn(format!(
                    "no volume of the job can take {lost}, so that output goes only to `berth logs`"
                ));
            }
        }

        let own = |name: &'static str| Some((name, submitter.variables.get(name)?.clone()));
        let origin = spec
            .dialect
            .filter(|_| !is_here)
            .map(|it| (submission_variable(it), submitter.directory.display().to_string()));
        let login = [own("USER"), own("LOGNAME"), own("HOME").filter(|(_, home)| job.shares(home))];
        let login = login.into_iter().flatten().filter(|_| spec.dialect.is_some());
        for (name, value) in
            login.chain(origin).chain([(NUMBER_VARIABLE, submitter.number.to_string())])
        {
            if !job.sets(name) && spec.env.iter().all(|it| it.name != name) {
                spec.env.push(EnvVar {
                    name: name.into(),
                    value: Some(verbatim(&value)),
                    value_from: None,
                });
            }
        }
        Ok(spec)
    }

    /// As a compiler would, so that an editor can go to the line.
    fn blame(&self, remark: Remark) -> anyhow::Error {
        let Some(path) = &self.script else { return remark.into() };
        let line = print::cell(remark.line.map(|line| format!(":{line}")));
        anyhow::anyhow!("{}{line}: {}", path.display(), remark.text)
    }
}

fn submission_variable(dialect: Dialect) -> &'static str {
    match dialect {
        Dialect::Slurm => "SLURM_SUBMIT_DIR",
        Dialect::Pbs => "PBS_O_WORKDIR",
        Dialect::GridEngine => "SGE_O_WORKDIR",
    }
}

fn read_template(path: &Path) -> Result<Template> {
    let read = || {
        let yaml = berth_simulator::read_exact_text(path, TEMPLATE_MEBIBYTES)?;
        berth_simulator::read_object(&yaml).map_err(anyhow::Error::msg)
    };
    read().with_context(|| format!("cannot read the template {}", path.display()))
}
