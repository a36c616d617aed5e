//! The devices of Dynamic Resource Allocation: those that exist, are taken and are asked for.

use std::{
    collections::HashMap,
    panic::{AssertUnwindSafe, catch_unwind},
};

use berth_scheduler::ResourceId;
use k8s_openapi::api::resource::v1::{self as dra, DeviceAttribute, DeviceSelector};
use kube::{Resource, api::ObjectMeta};
use kube_cel::{
    KubeCelExt,
    cel::{Context, ExecutionError, Program, Value},
};
use serde::Deserialize;

use super::{Key, View, resource};

/// The devices of one driver and pool that one object lists.
#[derive(Debug)]
pub struct Slice(pub dra::ResourceSliceSpec);

impl View for Slice {
    type Object = dra::ResourceSlice;
    const IS_OPTIONAL: bool = true;

    fn of(slice: dra::ResourceSlice) -> Option<Self> {
        Some(Self(slice.spec))
    }
}

/// A driver, a pool and a device.
pub type DeviceName = [String; 3];

/// A ResourceClaim that has been given devices.
#[derive(Debug, PartialEq)]
pub struct Allocation {
    pub devices: Vec<DeviceName>,
    pub pods: Vec<Key>,
}

/// Only what Berth reads. A claim's parameters may nest deeper than can be parsed, and one such
/// object would fail every list.
#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = dra::ResourceClaim)]
pub struct RawClaim {
    #[serde(deserialize_with = "super::meta::lean")]
    metadata: ObjectMeta,
    status: Option<ClaimStatus>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClaimStatus {
    allocation: Option<Allotment>,
    reserved_for: Option<Vec<dra::ResourceClaimConsumerReference>>,
}

#[derive(Clone, Debug, Deserialize)]
struct Allotment {
    devices: Option<Results>,
}

#[derive(Clone, Debug, Deserialize)]
struct Results {
    results: Option<Vec<dra::DeviceRequestAllocationResult>>,
}

impl View for Allocation {
    type Object = RawClaim;
    const IS_OPTIONAL: bool = true;

    fn of(claim: RawClaim) -> Option<Self> {
        let (namespace, status) = (claim.metadata.namespace?, claim.status?);
        let results = status.allocation?.devices?.results?.into_iter();
        let taken = results.filter(|it| it.admin_access != Some(true));
        let consumers = status.reserved_for.into_iter().flatten();
        Some(Self {
            devices: taken.map(|it| [it.driver, it.pool, it.device]).collect(),
            pods: consumers.map(|it| Key::new(&namespace, &it.name)).collect(),
        })
    }
}

/// The devices that would satisfy a request. The planner counts them as one resource.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct DeviceKind {
    pub resource: ResourceId,
    /// A device must meet all the expressions of one of these.
    alternatives: Vec<Vec<String>>,
}

/// One way to satisfy a request.
pub struct Choice<'a> {
    pub class: &'a str,
    pub of_class: Vec<DeviceSelector>,
    pub of_request: &'a [DeviceSelector],
}

impl DeviceKind {
    pub fn new(choices: &[Choice]) -> Self {
        fn expressions(selectors: &[DeviceSelector]) -> Vec<String> {
            selectors.iter().filter_map(|it| Some(it.cel.as_ref()?.expression.clone())).collect()
        }
        let words = |it: &Choice| match expressions(it.of_request).join(" && ") {
            all if all.is_empty() => it.class.to_owned(),
            all => format!("{} ({all})", it.class),
        };
        let words: Vec<_> = choices.iter().map(words).collect();
        let all = |it: &Choice| [expressions(&it.of_class), expressions(it.of_request)].concat();
        Self {
            resource: resource::id(&format!("devices of class {}", words.join(" or "))),
            alternatives: choices.iter().map(all).collect(),
        }
    }

    /// A test of a driver's device. kube-scheduler has the last word, so an expression that cannot
    /// be evaluated here rules nothing out.
    pub fn matcher(&self) -> impl Fn(&str, &dra::Device) -> bool + use<> {
        let compile = |all: &Vec<String>| -> Vec<Program> {
            all.iter()
                .filter_map(|text| catch_unwind(|| Program::compile(text).ok()).ok()?)
                .collect()
        };
        let alternatives: Vec<_> = self.alternatives.iter().map(compile).collect();
        let root = Context::default().with_all();
        let parsers = ["quantity(text)", "semver(text)"]
            .map(|text| Program::compile(text).expect("this is valid CEL"));
        move |driver, device| {
            let parse = |parser: &Program, text: &str| {
                let mut scope = root.new_inner_scope();
                scope.add_variable_from_value("text", text);
                parser.execute(&scope).ok()
            };
            let [quantity, semver] = &parsers;
            let attribute = |it: &DeviceAttribute| {
                (it.bool.map(Value::from))
                    .or(it.int.map(Value::from))
                    .or_else(|| it.string.clone().map(Value::from))
                    .or_else(|| parse(semver, it.version.as_ref()?))
            };
            let attributes =
                device.attributes.iter().flatten().map(|(name, it)| (name, attribute(it)));
            let capacity = device.capacity.iter().flatten();
            let capacity = capacity.map(|(name, it)| (name, parse(quantity, &it.value.0)));
            let fields = HashMap::<_, Value>::from([
                ("driver", driver.into()),
                (
                    "allowMultipleAllocations",
                    (device.allow_multiple_allocations == Some(true)).into(),
                ),
                ("attributes", by_domain(driver, attributes)),
                ("capacity", by_domain(driver, capacity)),
            ]);
            let mut scope = root.new_inner_scope();
            scope.add_variable_from_value("device", fields);
            let holds = |program: &Program| {
                // The library panics on what it has not implemented.
                match catch_unwind(AssertUnwindSafe(|| program.execute(&scope))) {
                    Ok(Ok(answer)) => answer != Value::Bool(false),
                    // To Kubernetes, a domain that a device lacks is there and empty.
                    Ok(Err(ExecutionError::NoSuchKey(key))) => key.contains('.'),
                    _ => true,
                }
            };
            alternatives.iter().any(|all| all.iter().all(holds))
        }
    }
}

/// A name with no domain has the driver's.
fn by_domain<'a>(
    driver: &'a str,
    values: impl Iterator<Item = (&'a String, Option<Value>)>,
) -> Value {
    let mut domains = HashMap::<&str, HashMap<&str, Value>>::from([(driver, HashMap::new())]);
    for (name, value) in values {
        let (domain, name) = name.split_once('/').unwrap_or((driver, name));
        domains.entry(domain).or_default().extend(value.map(|value| (name, value)));
    }
    domains.into()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::from_json;

    #[test]
    fn selectors_see_a_device_as_kubernetes_shows_it() {
        let device = from_json(json!({
            "name": "gpu-0",
            "attributes": {"model": {"string": "a100"}, "pci.io/lanes": {"int": 16}, "api": {"version": "8.1.0"}},
            "capacity": {"memory": {"value": "40Gi"}},
        }));
        for (expression, expected) in [
            ("device.driver == 'gpu.io'", true),
            ("device.attributes['gpu.io'].model == 'h100'", false),
            ("device.attributes['pci.io'].lanes >= 8", true),
            ("device.attributes['gpu.io'].colour == 'green'", false),
            ("!has(device.attributes['other.io'].model)", true),
            ("google.protobuf.Int64Value{value: 1} == 1", true),
            ("device.attributes['gpu.io'].api.isGreaterThan(semver('9.0.0'))", false),
            ("device.capacity['gpu.io'].memory.compareTo(quantity('32Gi')) >= 0", true),
            ("device.capacity['gpu.io'].memory.compareTo(quantity('80Gi')) >= 0", false),
            ("aFunctionOfTheFuture(device)", true),
        ] {
            let of_class = from_json(json!([{"cel": {"expression": expression}}]));
            let kind = DeviceKind::new(&[Choice { class: "gpu", of_class, of_request: &[] }]);
            assert_eq!(kind.matcher()("gpu.io", &device), expected, "{expression}");
        }
    }
}
