//! A namespace's ResourceQuotas and LimitRanges.

use berth_scheduler::{ResourceId, Resources};
use k8s_openapi::api::core::v1::{self as core, PodSpec, ScopedResourceSelectorRequirement};

use super::{View, resource};

#[derive(Debug)]
pub struct ResourceQuota {
    pub name: String,
    pub namespace: String,
    pub limits: Vec<(ResourceId, u64)>,
    pub used: Resources,
    scopes: Vec<ScopedResourceSelectorRequirement>,
}

/// The limits that a namespace wants every container to have.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Limits {
    pub cpu: bool,
    pub memory: bool,
}

/// What a quota's scopes ask of a pod.
#[derive(Debug)]
pub struct Scope {
    terminating: bool,
    best_effort: bool,
    priority_class: Option<String>,
}

impl View for ResourceQuota {
    type Object = core::ResourceQuota;

    fn of(quota: core::ResourceQuota) -> Option<Self> {
        let (spec, status) = (quota.spec?, quota.status.unwrap_or_default());
        // `cpu` and `requests.cpu` are one limit.
        let plain = |(name, amount): (&str, u64)| {
            (resource::id(name.trim_start_matches("requests.")), amount)
        };
        let mut used = Resources::default();
        for entry in resource::named_amounts(status.used.as_ref()) {
            used.raise_to(&Resources::from_iter([plain(entry)]));
        }
        // Admission enforces the status, which follows the spec a moment later.
        let hard = [&spec.hard, &status.hard].into_iter();
        let named =
            spec.scopes.into_iter().flatten().map(|scope_name| ScopedResourceSelectorRequirement {
                scope_name,
                operator: "Exists".into(),
                values: None,
            });
        let selected =
            spec.scope_selector.and_then(|it| it.match_expressions).into_iter().flatten();
        Some(Self {
            name: quota.metadata.name?,
            namespace: quota.metadata.namespace?,
            limits: hard
                .flat_map(|list| resource::named_amounts(list.as_ref()))
                .map(plain)
                .collect(),
            used,
            scopes: named.chain(selected).collect(),
        })
    }
}

impl ResourceQuota {
    pub fn covers(&self, pod: &Scope) -> bool {
        self.scopes.iter().all(|scope| {
            let class = pod.priority_class.as_ref();
            let listed = scope.values.iter().flatten().any(|value| Some(value) == class);
            match (scope.scope_name.as_str(), scope.operator.as_str()) {
                ("Terminating", _) => pod.terminating,
                ("NotTerminating", _) => !pod.terminating,
                ("BestEffort", _) => pod.best_effort,
                ("NotBestEffort", _) => !pod.best_effort,
                ("PriorityClass", "In") => listed,
                ("PriorityClass", "NotIn") => !listed,
                ("PriorityClass", exists) => class.is_some() == (exists == "Exists"),
                _ => false,
            }
        })
    }

    /// A quota on a limit refuses a container that has none.
    pub fn required_limits(&self) -> Limits {
        let caps = |name| self.limits.iter().any(|&(id, _)| id == resource::id(name));
        Limits { cpu: caps("limits.cpu"), memory: caps("limits.memory") }
    }
}

impl Scope {
    pub fn of(spec: &PodSpec, charge: &Resources) -> Self {
        Self {
            terminating: spec.active_deadline_seconds.is_some(),
            best_effort: ["cpu", "memory"].iter().all(|name| charge.get(resource::id(name)) == 0),
            priority_class: spec.priority_class_name.clone().filter(|name| !name.is_empty()),
        }
    }
}

#[derive(Debug)]
pub struct LimitRange {
    /// It would refuse a container without these, or give it some that may be below its request.
    pub required_limits: Limits,
    /// The most that it lets one container or pod have.
    pub maxima: Vec<Resources>,
}

impl View for LimitRange {
    type Object = core::LimitRange;

    fn of(range: core::LimitRange) -> Option<Self> {
        let items = range.spec?.limits;
        let lists = || {
            items
                .iter()
                .flat_map(|it| [&it.default, &it.max, &it.max_limit_request_ratio])
                .flatten()
        };
        let concerns = |name| lists().any(|list| list.contains_key(name));
        Some(Self {
            maxima: items.iter().map(|it| resource::amounts(it.max.as_ref())).collect(),
            required_limits: Limits { cpu: concerns("cpu"), memory: concerns("memory") },
        })
    }
}
