//! What a script's names mean at one site.

use berth_crds::{
    quantity,
    queue::{MeaningKind, ParallelEnvironment, SiteNames},
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

use crate::{
    Per, Reading, Request,
    values::{self, Units},
};

const ONE_NODE: [&str; 7] = ["smp", "openmp", "omp", "shared", "sharedmem", "threaded", "threads"];
const ANY_NODES: [&str; 7] = ["mpi", "orte", "ompi", "openmpi", "mpich", "mpich2", "impi"];

pub struct Site {
    pub names: SiteNames,
    /// The narrowest level of the topology, if there is one.
    pub switch_level: Option<String>,
}

/// What can be assumed with no cluster to ask.
impl Default for Site {
    fn default() -> Self {
        Self { names: SiteNames::default(), switch_level: Some("rack".into()) }
    }
}

impl Site {
    pub fn gpu(&self) -> String {
        let named = self.names.resources.get("gpu").filter(|it| it.means == MeaningKind::Resource);
        named.and_then(|it| it.name.clone()).unwrap_or("nvidia.com/gpu".into())
    }

    pub(crate) fn parallel_environment(&self, name: &str) -> Reading<ParallelEnvironment> {
        let usual = (ONE_NODE.contains(&name) || ANY_NODES.contains(&name)).then_some(
            ParallelEnvironment { one_node: ONE_NODE.contains(&name), slots_per_node: None },
        );
        let known = self.names.parallel_environments.get(name).copied().or(usual);
        known.ok_or_else(|| unmapped(name, "parallelEnvironments"))
    }

    pub(crate) fn has(&self, resource: &str) -> bool {
        self.names.resources.contains_key(resource)
    }

    /// Asks for one of the site's own resources. A `value` may be empty.
    pub(crate) fn ask(
        &self,
        request: &mut Request,
        resource: &str,
        value: &str,
        units: Units,
    ) -> Reading {
        let meaning =
            self.names.resources.get(resource).ok_or_else(|| unmapped(resource, "resources"))?;
        let name = meaning.name.as_deref().unwrap_or(resource);
        let count = || if value.is_empty() { Ok(1) } else { values::number(value) };
        match meaning.means {
            MeaningKind::Nothing => request.ignore(resource),
            MeaningKind::Feature => match values::yes(value) {
                Ok(true) => request.require_feature(name)?,
                Ok(false) => {
                    return Err("Berth cannot keep a job off the nodes that have a feature".into());
                }
                Err(_) => request.require_feature(value)?,
            },
            MeaningKind::License => request.hold_license(name, count()?, meaning.per_task)?,
            MeaningKind::Resource if !quantity::is_resource(name) => {
                return Err(format!(
                    "the Queue's siteNames make it {name}, which is no resource of a pod"
                ));
            }
            MeaningKind::Resource => {
                let amount = match name {
                    "memory" => values::memory(value, units)?,
                    _ if name == "ephemeral-storage" || name.starts_with("hugepages-") => {
                        values::bytes(value, units)?
                    }
                    _ => quantity::amount(name, &Quantity(count()?.to_string())).unwrap_or(0),
                };
                request.need(name, amount, if meaning.per_task { Per::Task } else { Per::Node });
            }
        }
        Ok(())
    }
}

fn unmapped(name: &str, field: &str) -> String {
    format!(
        "Berth does not know what {name} means. An administrator can say, in the Queue's siteNames.{field}, which a dry run reads only with --dry-run=server"
    )
}
