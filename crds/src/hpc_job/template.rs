//! The pod template of an HpcJob, less what Berth sets itself or cannot honour.

use std::collections::BTreeMap;

use k8s_openapi::{DeepMerge, api::core::v1::PodSpec};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};

use crate::schema::Borrowed;

/// The container that runs the job's command.
pub const MAIN_CONTAINER: &str = "main";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Template {
    /// Labels and annotations for every pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metadata: Option<TemplateMetadata>,

    /// As in a Pod: see `kubectl explain pod.spec`. `containers` may be left out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "pod_spec_schema")]
    pub spec: Option<PodSpec>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TemplateMetadata {
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "metadata_map_schema")]
    pub labels: BTreeMap<String, String>,

    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "metadata_map_schema")]
    pub annotations: BTreeMap<String, String>,
}

impl Template {
    /// Lays another template over this one, as a strategic merge patch would.
    pub fn overlay(&mut self, other: Self) {
        if let Some(TemplateMetadata { labels, annotations }) = other.metadata {
            let metadata = self.metadata.get_or_insert_default();
            metadata.labels.extend(labels);
            metadata.annotations.extend(annotations);
        }
        self.spec.merge_from(other.spec);
    }
}

fn metadata_map_schema(generator: &mut SchemaGenerator) -> Schema {
    Borrowed::of::<BTreeMap<String, String>>(generator)
        .set("", "maxProperties", 128)
        .require(
            "",
            "self.all(key, !key.startsWith('berth.dev/'))",
            "keys under berth.dev/ are Berth's own: use another prefix",
        )
        .finish()
}

fn pod_spec_schema(generator: &mut SchemaGenerator) -> Schema {
    const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
    const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
    const NO_PREFERENCES: &str = "Berth follows no preferences: use the required form";

    let schema = Borrowed::of::<PodSpec>(generator)
        .set("", "required", Vec::<String>::new())
        .set("containers", "maxItems", 32)
        .set("initContainers", "maxItems", 32)
        .set("volumes", "maxItems", 256)
        // Or the grace period would be a way around the walltime.
        .set("terminationGracePeriodSeconds", "maximum", 3600)
        .forbid("nodeName", "Berth chooses the nodes: use a nodeSelector on kubernetes.io/hostname")
        .forbid("schedulerName", "Berth places these pods itself: remove it")
        .forbid("schedulingGates", "Berth places these pods itself: use spec.suspend")
        .forbid("activeDeadlineSeconds", "use spec.walltime")
        .forbid("resources", "use spec.resources and spec.resourcesPerNode")
        .forbid("ephemeralContainers", "a new pod cannot have them: use kubectl debug")
        .require("restartPolicy", "self == 'Never'", "must be Never: use spec.retries")
        .forbid(&format!("affinity.nodeAffinity.{PREFERRED}"), NO_PREFERENCES)
        .forbid(&format!("affinity.podAffinity.{PREFERRED}"), NO_PREFERENCES)
        .forbid(&format!("affinity.podAntiAffinity.{PREFERRED}"), NO_PREFERENCES)
        .set(&format!("affinity.podAffinity.{REQUIRED}"), "maxItems", 8)
        .set(&format!("affinity.podAntiAffinity.{REQUIRED}"), "maxItems", 8)
        .set("topologySpreadConstraints", "maxItems", 8)
        .require(
            "topologySpreadConstraints.[].whenUnsatisfiable",
            "self == 'DoNotSchedule'",
            "Berth follows no preferences: use DoNotSchedule",
        )
        .set("resourceClaims", "maxItems", 32)
        .require(
            "containers.[]",
            &format!("self.name == '{MAIN_CONTAINER}' || has(self.image)"),
            "name the job's own container main, or give this one an image",
        );

    let owned_by_the_job = ["image", "command", "resources", "workingDir"];
    let schema = owned_by_the_job.iter().fold(schema, |schema, field| {
        schema.require(
            "containers.[]",
            &format!("self.name != '{MAIN_CONTAINER}' || !has(self.{field})"),
            &format!("move the main container's {field} to the job's spec.{field}"),
        )
    });
    schema.finish()
}
