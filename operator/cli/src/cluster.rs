//! The user's cluster, and what the user may see of it.

use std::{fmt::Debug, path::PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use itertools::Itertools;
use k8s_openapi::{
    NamespaceResourceScope,
    api::{
        authentication::v1::SelfSubjectReview,
        authorization::v1::{
            ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec,
        },
    },
};
use kube::{
    Api, Client, Config, Resource,
    api::{ListParams, PostParams},
    config::{KubeConfigOptions, Kubeconfig},
    core::DeserializeGuard,
};
use serde::de::DeserializeOwned;

use crate::{job::Job, print};

#[derive(Args)]
#[group(id = "connection")]
#[command(next_help_heading = "Cluster")]
pub struct Options {
    /// The namespace [default: the context's]
    #[arg(long, short, global = true, value_name = "NAME")]
    pub namespace: Option<String>,

    /// The kubeconfig's context [default: its current one]
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,

    /// The kubeconfig [default: $KUBECONFIG, or ~/.kube/config]
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// Act as this user, if you may
    #[arg(long = "as", global = true, value_name = "USER")]
    impersonate: Option<String>,
}

#[derive(Clone)]
pub struct Cluster {
    pub client: Client,
    pub namespace: String,
}

/// The namespaces whose jobs are looked at.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    Own,
    All,
}

/// Any kind of object.
pub trait Kind:
    Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static
{
}

impl<K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static> Kind
    for K
{
}

impl Options {
    pub async fn config(&self) -> Result<Config> {
        let choice = KubeConfigOptions { context: self.context.clone(), ..Default::default() };
        let mut config = match (&self.kubeconfig, &self.context) {
            (Some(file), _) => {
                Config::from_custom_kubeconfig(Kubeconfig::read_from(file)?, &choice).await?
            }
            (None, Some(_)) => Config::from_kubeconfig(&choice).await?,
            (None, None) => {
                Config::infer().await.context("cannot find a cluster: set KUBECONFIG")?
            }
        };
        config.default_namespace = self.namespace.clone().unwrap_or(config.default_namespace);
        config.auth_info.impersonate = self.impersonate.clone().or(config.auth_info.impersonate);
        Ok(config)
    }

    pub async fn connect(&self) -> Result<Cluster> {
        let config = self.config().await?;
        let namespace = config.default_namespace.clone();
        // Only kube's own, slower client can go through a proxy.
        let client = match config.proxy_url {
            Some(_) => config.try_into()?,
            None => berth_controller::connect(config)?,
        };
        Ok(Cluster { client, namespace })
    }
}

impl Cluster {
    pub fn here<K: Kind<Scope = NamespaceResourceScope>>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    pub fn everywhere<K: Kind>(&self) -> Api<K> {
        Api::all(self.client.clone())
    }

    pub fn jobs(&self, scope: Scope) -> Api<Job> {
        if scope == Scope::All { self.everywhere() } else { self.here() }
    }

    /// Like the operator, it passes over an object that it cannot read.
    pub async fn list<K: Kind>(&self) -> kube::Result<Vec<K>> {
        let all = self.everywhere::<DeserializeGuard<K>>().list(&ListParams::default()).await?;
        Ok(all.into_iter().filter_map(|it| it.0.ok()).collect())
    }

    /// The user's name, as the API server knows it.
    pub async fn user(&self) -> Result<String> {
        let question = SelfSubjectReview::default();
        let review = self
            .everywhere::<SelfSubjectReview>()
            .create(&PostParams::default(), &question)
            .await?;
        review
            .status
            .and_then(|it| it.user_info?.username)
            .context("the API server gives you no name")
    }

    pub async fn may<K: Kind>(
        &self,
        verb: &str,
        subresource: Option<&str>,
        scope: Scope,
    ) -> Result<bool> {
        let attributes = ResourceAttributes {
            verb: Some(verb.into()),
            group: Some(K::group(&()).into()),
            resource: Some(K::plural(&()).into()),
            subresource: subresource.map(String::from),
            namespace: (scope == Scope::Own).then(|| self.namespace.clone()),
            ..Default::default()
        };
        let spec = SelfSubjectAccessReviewSpec {
            resource_attributes: Some(attributes),
            ..Default::default()
        };
        let question = SelfSubjectAccessReview { spec, ..Default::default() };
        let review = self
            .everywhere::<SelfSubjectAccessReview>()
            .create(&PostParams::default(), &question)
            .await?;
        Ok(review.status.is_some_and(|status| status.allowed))
    }

    pub async fn widest_scope(&self) -> Result<Scope> {
        Ok(if self.may::<Job>("list", None, Scope::All).await? { Scope::All } else { Scope::Own })
    }

    /// As `widest_scope`, for an answer that would mislead if it seemed to be whole.
    pub async fn widest_scope_aloud(&self) -> Result<Scope> {
        let scope = self.widest_scope().await?;
        if scope == Scope::Own {
            print::note(format!(
                "you may not see all namespaces, so this covers only {}",
                self.namespace
            ));
        }
        Ok(scope)
    }
}

/// `None` if the user may not see it.
pub fn permitted<T>(answer: kube::Result<T>) -> kube::Result<Option<T>> {
    match answer {
        Err(kube::Error::Api(status)) if status.is_forbidden() => Ok(None),
        answer => answer.map(Some),
    }
}

/// Whether asking again would be no use.
pub fn is_refusal(error: &anyhow::Error) -> bool {
    let mut causes = error.chain().filter_map(|cause| cause.downcast_ref());
    causes
        .any(|it| matches!(it, kube::Error::Api(status) if matches!(status.code, 401 | 403 | 404)))
}

/// An error with its causes, and with what to do about the common ones.
pub fn describe(error: &anyhow::Error) -> String {
    let mut clauses = Vec::<String>::new();
    for cause in error.chain() {
        let refusal = match cause.downcast_ref() {
            Some(kube::Error::Api(status)) => status,
            Some(kube::Error::Service(_)) => {
                clauses.push("cannot reach the cluster".into());
                continue;
            }
            _ => {
                // Many errors repeat their cause.
                let text = cause.to_string();
                clauses.extend(clauses.last().is_none_or(|it| !it.contains(&text)).then_some(text));
                continue;
            }
        };
        let is_about_a_name = refusal.details.as_ref().is_some_and(|it| !it.name.is_empty());
        clauses.push(match refusal.code {
            401 => "the cluster does not accept your credentials: log in again".into(),
            403 if refusal.message.contains(" in the namespace ") => {
                format!("{}. Choose another namespace with -n", refusal.message)
            }
            404 if !is_about_a_name => "Berth is not installed in this cluster".into(),
            _ => refusal.message.clone(),
        });
        break;
    }
    clauses.join(": ").lines().map(print::plain).join("\n")
}
