//! The NodeClass kind.

use k8s_openapi::{api::core::v1::Toleration, apimachinery::pkg::apis::meta::v1::LabelSelector};
use kube::CustomResource;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};

use crate::schema::Borrowed;

/// The nodes of a class, and what pods need to run on them.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "berth.dev",
    version = "v1alpha1",
    kind = "NodeClass",
    plural = "nodeclasses",
    category = "berth",
    doc = "A NodeClass names a set of nodes, for Queues and HpcJobs to choose from.",
    printcolumn(name = "Labels", type_ = "string", json_path = ".spec.nodeSelector.matchLabels"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct NodeClassSpec {
    /// Selects the nodes by their labels. Left out: every node.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "selector_schema")]
    pub node_selector: Option<LabelSelector>,

    /// Given to the pods that Berth places on these nodes, so that the nodes can be tainted
    /// against all others.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "tolerations_schema")]
    pub tolerations: Vec<Toleration>,
}

fn selector_schema(generator: &mut SchemaGenerator) -> Schema {
    Borrowed::of::<LabelSelector>(generator)
        .set("matchExpressions", "maxItems", 64)
        .set("matchExpressions.[].operator", "enum", ["In", "NotIn", "Exists", "DoesNotExist"])
        .require(
            "matchExpressions.[]",
            "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
            "give values for In and NotIn, and none for Exists and DoesNotExist",
        )
        .finish()
}

/// As strict as a pod's validation, or one bad class would fail every job placed on it.
fn tolerations_schema(generator: &mut SchemaGenerator) -> Schema {
    Borrowed::of::<Vec<Toleration>>(generator)
        .set("", "maxItems", 64)
        .set("[].key", "maxLength", 317)
        .set("[].value", "maxLength", 63)
        .set("[].operator", "enum", ["Equal", "Exists"])
        .set("[].effect", "enum", ["NoSchedule", "PreferNoSchedule", "NoExecute"])
        .require(
            "[].key",
            "!format.qualifiedName().validate(self).hasValue()",
            "must be a taint's key, such as example.com/hpc",
        )
        .require(
            "[].value",
            "!format.labelValue().validate(self).hasValue()",
            "must be a taint's value: use letters, digits, '-', '_' and '.'",
        )
        .require(
            "[]",
            "self.?operator.orValue('Equal') == 'Equal' ? has(self.key) : self.?value.orValue('') == ''",
            "give a key and its value, or operator: Exists and no value",
        )
        .require(
            "[]",
            "!has(self.tolerationSeconds) || self.?effect.orValue('') == 'NoExecute'",
            "tolerationSeconds needs effect: NoExecute",
        )
        .finish()
}
