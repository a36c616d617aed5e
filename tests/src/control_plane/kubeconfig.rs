//! Kubeconfig files for a lab, and clients made from them.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::Result;
use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::json;

use super::pki;
use crate::host::scratch::Scratch;

pub enum User<'a> {
    Admin,
    /// The administrator, acting as this user.
    Named(&'a str),
    Token(&'a str),
}

pub fn write(scratch: &Scratch, name: &str, server: SocketAddr, user: User) -> Result<PathBuf> {
    write_for(scratch, name, &format!("https://{server}"), user)
}

pub fn write_for(scratch: &Scratch, name: &str, url: &str, user: User) -> Result<PathBuf> {
    let file = |name| scratch.path().join(name);
    let admin = std::fs::read_to_string(file(pki::ADMIN_TOKEN))?;
    let user = match user {
        User::Admin => json!({"token": admin}),
        User::Named(name) => json!({"token": admin, "as": name}),
        User::Token(token) => json!({"token": token}),
    };
    let cluster = json!({
        "server": url,
        "certificate-authority": file(pki::AUTHORITY),
    });
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "berth-lab",
        "contexts": [{"name": "berth-lab", "context": {"cluster": "lab", "user": "lab"}}],
        "clusters": [{"name": "lab", "cluster": cluster}],
        "users": [{"name": "lab", "user": user}],
    });
    scratch.write(name, format!("{config:#}"))
}

pub async fn read(kubeconfig: &Path) -> Result<Config> {
    let kubeconfig = Kubeconfig::read_from(kubeconfig)?;
    let mut config =
        Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
    config.proxy_url = None;
    Ok(config)
}
