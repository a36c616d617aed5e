//! The command lines of etcd and kube-apiserver.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;

use anyhow::Result;
use tokio::process::Command;

use super::pki;
use crate::host::command::isolated;
use crate::host::daemon::Daemon;
use crate::host::scratch::Scratch;

/// The address of the `kubernetes` Service: the first of the Service range.
pub const SERVICE_ADDRESS: Ipv4Addr = Ipv4Addr::new(198, 19, 0, 1);
const SERVICE_RANGE: &str = "198.19.0.0/16";

/// A socket file in the lab's private folder, so that etcd needs no port and no password.
/// etcd insists that the name look like a host and a port.
pub const ETCD_SOCKET: &str = "etcd:0";
const PEER_SOCKET: &str = "etcd-peers:0";

pub async fn start_etcd(scratch: &Scratch, tools: &Path) -> Result<Daemon> {
    // An etcd that was killed leaves them behind.
    for socket in [ETCD_SOCKET, PEER_SOCKET] {
        std::fs::remove_file(scratch.path().join(socket)).ok();
    }
    let mut etcd = isolated(tools.join("etcd"));
    etcd.args([
        "--data-dir=etcd",
        "--logger=zap",
        "--log-level=warn",
        &format!("--listen-client-urls=unix://{ETCD_SOCKET}"),
        &format!("--advertise-client-urls=unix://{ETCD_SOCKET}"),
        &format!("--listen-peer-urls=unix://{PEER_SOCKET}"),
        "--quota-backend-bytes=8589934592",
        // A lone member still waits out an election before it serves.
        "--heartbeat-interval=10",
        "--election-timeout=100",
    ]);
    if cfg!(target_arch = "aarch64") {
        etcd.env("ETCD_UNSUPPORTED_ARCH", "arm64");
    }
    let etcd = scratch.spawn("etcd", &mut etcd)?;
    // An API server that finds no socket backs off for a second.
    let socket = scratch.path().join(ETCD_SOCKET);
    etcd.wait_until(|| async { socket.exists() }).await?;
    Ok(etcd)
}

pub fn start_api_server(
    scratch: &Scratch,
    name: &str,
    mut command: Command,
    address: SocketAddr,
) -> Result<Daemon> {
    command.args([
        &format!("--etcd-servers=unix://{}", scratch.path().join(ETCD_SOCKET).display()),
        &format!("--bind-address={}", address.ip()),
        &format!("--advertise-address={}", address.ip()),
        &format!("--secure-port={}", address.port()),
        &format!("--service-cluster-ip-range={SERVICE_RANGE}"),
        "--endpoint-reconciler-type=none",
        &format!("--tls-cert-file={}", pki::SERVER_CERTIFICATE),
        &format!("--tls-private-key-file={}", pki::SERVER_KEY),
        &format!("--client-ca-file={}", pki::AUTHORITY),
        &format!("--token-auth-file={}", pki::STATIC_TOKENS),
        "--anonymous-auth=false",
        "--authorization-mode=RBAC",
        "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
        "--service-account-issuer=https://kubernetes.default.svc",
        &format!("--service-account-key-file={}", pki::TOKEN_PUBLIC_KEY),
        &format!("--service-account-signing-key-file={}", pki::TOKEN_SIGNING_KEY),
        &format!("--kubelet-client-certificate={}", pki::ADMIN_CERTIFICATE),
        &format!("--kubelet-client-key={}", pki::ADMIN_KEY),
        "--kubelet-preferred-address-types=InternalIP",
        // Streaming lists need progress notifications, which this etcd lacks.
        "--feature-gates=WatchList=false",
    ]);
    // Collecting garbage less often saves a fifth of the work of starting.
    command.env("GOGC", "400").env("GOMEMLIMIT", "4GiB");
    scratch.spawn(name, &mut command)
}
