//! A real etcd and kube-apiserver, private to their owner.

pub(crate) mod kubeconfig;
pub(crate) mod pki;
pub(crate) mod servers;

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::Result;
use k8s_openapi::api::core::v1::{Namespace, ServiceAccount};
use kube::api::{ListParams, ObjectMeta, PostParams};
use kube::core::Request;
use kube::{Api, Client};
use tokio::process::Command;
use tokio::sync::Mutex;

use self::kubeconfig::User;
use crate::host::command::isolated;
use crate::host::daemon::Daemon;
use crate::host::port::ReservedPort;
use crate::host::scratch::Scratch;
use crate::tools::tools;
use crate::{Operator, Program, Run, repository};

/// The name of Berth's Helm release, and so of its ServiceAccount.
pub const RELEASE: &str = "berth";

/// Where the chart is installed.
pub const NAMESPACE: &str = "berth-system";

/// An API server with RBAC and nothing behind it: no scheduler, garbage collector or kubelet.
///
/// It needs no root. Its processes and files go when it is dropped, or when this process dies.
pub struct ControlPlane {
    client: Client,
    kubeconfig: PathBuf,
    pub(crate) address: SocketAddr,
    pub(crate) tools: PathBuf,
    etcd: Mutex<Daemon>,
    _api_server: Daemon,
    pub(crate) scratch: Scratch,
}

/// A further program of the control plane. Killed when dropped.
pub struct Component {
    pub(crate) daemon: Daemon,
}

impl Component {
    pub(crate) fn pid(&self) -> Result<rustix::process::Pid> {
        self.daemon.pid()
    }
}

impl ControlPlane {
    pub async fn start() -> Result<Self> {
        Self::start_with_flags(&[]).await
    }

    /// With these added to the API server's own.
    pub async fn start_with_flags(flags: &[&str]) -> Result<Self> {
        let port = ReservedPort::new()?;
        let launch = |program: &Path| {
            let mut command = isolated(program);
            command.args(flags);
            Ok(command)
        };
        Self::start_with(Scratch::new()?, launch, port.address, port.address).await
    }

    /// Starts the API server through `launch`. It listens on `listen`, which `address` leads to.
    pub(crate) async fn start_with(
        scratch: Scratch,
        launch: impl FnOnce(&Path) -> Result<Command>,
        listen: SocketAddr,
        address: SocketAddr,
    ) -> Result<Self> {
        let tools = tools().await?;
        pki::generate(&scratch, &[address.ip(), servers::SERVICE_ADDRESS.into()])?;
        let kubeconfig = kubeconfig::write(&scratch, "kubeconfig", address, User::Admin)?;
        let client = Client::try_from(kubeconfig::read(&kubeconfig).await?)?;

        let etcd = servers::start_etcd(&scratch, &tools).await?;
        let command = launch(&tools.join("kube-apiserver"))?;
        let api_server = servers::start_api_server(&scratch, "kube-apiserver", command, listen)?;
        api_server.wait_until(|| answers(&client, "/readyz")).await?;
        api_server.wait_until(|| answers(&client, "/api/v1/namespaces/default")).await?;

        let plane = Self {
            client,
            kubeconfig,
            address,
            tools,
            etcd: etcd.into(),
            _api_server: api_server,
            scratch,
        };
        plane.create_default_account("default").await?;
        Ok(plane)
    }

    /// Runs a further API server on the same etcd, and returns once it is ready.
    pub(crate) async fn start_api_server(
        &self,
        address: SocketAddr,
        flags: &[&str],
    ) -> Result<Daemon> {
        let mut command = isolated(self.tools.join("kube-apiserver"));
        command.args(flags);
        let server =
            servers::start_api_server(&self.scratch, "kube-apiserver-2", command, address)?;
        let file = kubeconfig::write(&self.scratch, "kubeconfig-2", address, User::Admin)?;
        let client = Client::try_from(kubeconfig::read(&file).await?)?;
        server.wait_until(|| answers(&client, "/readyz")).await?;
        Ok(server)
    }

    /// Kills etcd, and starts it again from its data.
    pub(crate) async fn restart_etcd(&self) -> Result<()> {
        let mut etcd = self.etcd.lock().await;
        etcd.kill().await?;
        *etcd = servers::start_etcd(&self.scratch, &self.tools).await?;
        etcd.wait_until(|| answers(&self.client, "/api/v1/namespaces")).await
    }

    /// A client that may do anything.
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// The administrator's kubeconfig.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// The lab's private folder, which holds each server's log.
    pub fn dir(&self) -> &Path {
        self.scratch.path()
    }

    /// `kubectl`, as the administrator. Add arguments, then [`Run`] it.
    pub fn kubectl(&self) -> Command {
        self.command(self.tools.join("kubectl"))
    }

    /// `helm`, as the administrator. Add arguments, then [`Run`] it.
    pub fn helm(&self) -> Command {
        self.command(self.tools.join("helm"))
    }

    /// Puts an object straight into etcd, at a key such as `pods/default/a`, with its UID and times.
    pub async fn store(&self, key: &str, json: &str) -> Result<()> {
        let mut etcdctl = self.command(self.tools.join("etcdctl"));
        etcdctl.current_dir(self.dir()).arg(format!("--endpoints=unix://{}", servers::ETCD_SOCKET));
        etcdctl.args(["put", &format!("/registry/{key}")]).run_with_input(json).await.map(drop)
    }

    /// `berth`, as the administrator.
    pub async fn berth(&self) -> Result<Command> {
        Ok(self.command(Program::Berth.build().await?))
    }

    /// Gives a user the chart's submitter role in one namespace, and returns the user's kubeconfig.
    pub async fn enrol(&self, user: &str, namespace: &str) -> Result<PathBuf> {
        let binding =
            ["create", "rolebinding", user, "--clusterrole=berth-submitter", "--user", user];
        self.kubectl().args(["--namespace", namespace]).args(binding).run().await?;
        let file = kubeconfig::write(
            &self.scratch,
            &format!("{}.kubeconfig", fastrand::u64(..)),
            self.address,
            User::Named(user),
        )?;
        self.kubectl()
            .env("KUBECONFIG", &file)
            .args(["config", "set-context", "--current", "--namespace", namespace])
            .run()
            .await?;
        Ok(file)
    }

    /// Any program, in an environment that knows of this cluster and no other.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = isolated(program.as_ref());
        command.env("HOME", self.dir()).env("KUBECONFIG", &self.kubeconfig);
        command
    }

    /// Runs `kubectl apply` on YAML or JSON.
    pub async fn apply(&self, manifest: &str) -> Result<String> {
        self.kubectl().args(["apply", "--filename=-"]).run_with_input(manifest).await
    }

    /// Creates a namespace that can take pods at once.
    pub async fn create_namespace(&self, name: &str) -> Result<()> {
        let namespace = Namespace { metadata: named(name), ..Namespace::default() };
        unless_there(Api::all(self.client()).create(&PostParams::default(), &namespace).await)?;
        self.create_default_account(name).await
    }

    /// Runs `helm install` on Berth's chart, with `args` added.
    pub async fn install_chart(&self, args: &[&str]) -> Result<()> {
        self.helm()
            .args(["install", RELEASE])
            .arg(repository().join("charts/berth"))
            .args(["--namespace", NAMESPACE, "--create-namespace"])
            .args(args)
            .run()
            .await?;
        Ok(())
    }

    /// Runs `berth operator` on this machine with `args` added, as the installed chart's
    /// ServiceAccount. Returns once it listens, or has exited.
    pub async fn start_operator(&self, args: &[&str]) -> Result<Operator> {
        Operator::start(self, &format!("https://{}", self.address), args).await
    }

    /// Runs kube-scheduler with `args` added, until the result is dropped.
    pub fn start_scheduler(&self, args: &[&str]) -> Result<Component> {
        self.start_component("kube-scheduler", args)
    }

    /// The same with the example configuration, which has it ask the operator about each pod.
    pub fn start_advised_scheduler(&self, operator: &Operator) -> Result<Component> {
        let config = include_str!("../../examples/kube-scheduler.yaml")
            // With a configuration, the flags for these are ignored.
            .replace("clientConnection:", "clientConnection:\n  qps: 10000\n  burst: 10000")
            .replace("10.96.0.20", &operator.address().to_string())
            .replace("/etc/kubernetes/scheduler.conf", &self.kubeconfig.to_string_lossy());
        let file = self.scratch.write("scheduler.yaml", config)?;
        self.start_scheduler(&[&format!("--config={}", file.display())])
    }

    /// Runs some of kube-controller-manager's controllers, until the result is dropped.
    pub fn start_controllers(&self, names: &str, args: &[&str]) -> Result<Component> {
        let only = format!("--controllers={names}");
        let own = [&only, "--flex-volume-plugin-dir=volume-plugins"];
        self.start_component("kube-controller-manager", &[&own, args].concat())
    }

    /// With its rate limit lifted.
    fn start_component(&self, program: &str, args: &[&str]) -> Result<Component> {
        let mut command = self.command(self.tools.join(program));
        command.arg("--kubeconfig").arg(self.kubeconfig()).args(args);
        command.args(["--leader-elect=false", "--secure-port=0"]);
        command.args(["--kube-api-qps=10000", "--kube-api-burst=10000"]);
        Ok(Component { daemon: self.scratch.spawn(program, &mut command)? })
    }

    /// Pods are refused without it, and there may be no controller manager to make it.
    async fn create_default_account(&self, namespace: &str) -> Result<()> {
        let account = ServiceAccount { metadata: named("default"), ..ServiceAccount::default() };
        let accounts = Api::namespaced(self.client(), namespace);
        unless_there(accounts.create(&PostParams::default(), &account).await)
    }
}

pub(crate) fn unless_there<T>(created: kube::Result<T>) -> Result<()> {
    match created {
        Err(kube::Error::Api(status)) if status.is_already_exists() => Ok(()),
        created => Ok(created.map(drop)?),
    }
}

async fn answers(client: &Client, path: &str) -> bool {
    let request = Request::new(path).list(&ListParams::default());
    client.request_text(request.expect("the path is valid")).await.is_ok()
}

fn named(name: &str) -> ObjectMeta {
    ObjectMeta { name: Some(name.to_owned()), ..ObjectMeta::default() }
}

#[cfg(test)]
mod tests;
