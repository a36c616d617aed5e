//! Edits to generated schemas, for types that Berth borrows from Kubernetes.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Map, Value, json};

use crate::limits;

const QUANTITY: &str = r"^\+?(\d+\.?\d*|\.\d+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?\d+)?$";

/// A CEL rule, with the message that `kubectl apply` prints when it does not hold.
pub fn rule(holds: &str, message: &str) -> Value {
    json!({"rule": holds, "message": message})
}

/// A rule on an object that blames one of its fields.
pub fn field_rule(field: &str, holds: &str, message: &str) -> Value {
    json!({"rule": holds, "message": message, "fieldPath": format!(".{field}")})
}

/// The schema of a borrowed type, open for tightening.
pub struct Borrowed(Value);

impl Borrowed {
    /// Leaves out the descriptions, which would take a CRD past what client-side apply allows.
    pub fn of<T: JsonSchema>(generator: &mut SchemaGenerator) -> Self {
        let mut schema = generator.subschema_for::<T>().to_value();
        visit(&mut schema, "", &mut |field, schema| {
            schema.remove("description");
            // Of the fields that take a number or a string, all but ports are quantities.
            if schema.contains_key("x-kubernetes-int-or-string") && field != "port" {
                schema.insert("pattern".into(), QUANTITY.into());
            }
        });
        Self(schema)
    }

    /// The schema at a path such as `volumes.[].ephemeral`. The empty path is the root.
    fn at(&mut self, path: &str) -> &mut Value {
        let steps = path.split('.').filter(|step| !step.is_empty());
        steps.fold(&mut self.0, |schema, step| {
            let child = match step {
                "[]" => schema.get_mut("items"),
                field => schema["properties"].get_mut(field),
            };
            child.unwrap_or_else(|| panic!("the schema has no {path}"))
        })
    }

    pub fn set(mut self, path: &str, keyword: &str, value: impl Into<Value>) -> Self {
        self.at(path)[keyword] = value.into();
        self
    }

    pub fn require(mut self, path: &str, holds: &str, message: &str) -> Self {
        match &mut self.at(path)["x-kubernetes-validations"] {
            Value::Array(rules) => rules.push(rule(holds, message)),
            none => *none = json!([rule(holds, message)]),
        }
        self
    }

    /// Refuses any value for a field. Its inner schema goes, as nothing there can be used.
    pub fn forbid(mut self, path: &str, message: &str) -> Self {
        let field = self.at(path);
        let (mut bare, holds) = match field["type"].as_str() {
            Some("object") => (any_object(), "false"),
            Some("array") => (json!({"type": "array", "items": any_object()}), "size(self) == 0"),
            _ => (field.take(), "false"),
        };
        bare["x-kubernetes-validations"] = json!([rule(holds, message)]);
        *field = bare;
        self
    }

    pub fn finish(self) -> Schema {
        self.0.try_into().expect("a schema is an object")
    }
}

/// For a status within a status, whose schema would have no end.
pub fn nested(_: &mut SchemaGenerator) -> Schema {
    any_object().try_into().expect("a schema is an object")
}

fn any_object() -> Value {
    json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

/// Calls `edit` on a schema and on each one within it, with the name of its field.
pub fn visit(
    schema: &mut Value,
    field: &str,
    edit: &mut impl FnMut(&str, &mut Map<String, Value>),
) {
    let Some(schema) = schema.as_object_mut() else { return };
    edit(field, schema);
    for (keyword, value) in schema {
        match (keyword.as_str(), value) {
            ("properties", Value::Object(fields)) => {
                fields.iter_mut().for_each(|(name, inner)| visit(inner, name, edit));
            }
            ("items" | "additionalProperties", inner) => visit(inner, field, edit),
            _ => {}
        }
    }
}

/// The name of another object.
pub fn object_name(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "string",
        "maxLength": 253,
        "x-kubernetes-validations": [rule(
            "self.matches('^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')",
            "must be an object's name: use lower-case letters, digits, '-' and '.'",
        )],
    })
}

pub fn object_names(generator: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "array", "maxItems": limits::WORDS, "items": object_name(generator)})
}

/// A word that a site chooses, such as a feature or a level of its topology.
pub fn word(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "string",
        "maxLength": 63,
        "x-kubernetes-validations": [rule(
            "self.matches('^[A-Za-z0-9][-+._A-Za-z0-9]*$')",
            "must be one word: use letters, digits, '-', '+', '_' and '.'",
        )],
    })
}

pub fn words(generator: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "array", "maxItems": limits::WORDS, "items": word(generator)})
}

pub fn selector(generator: &mut SchemaGenerator) -> Schema {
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
