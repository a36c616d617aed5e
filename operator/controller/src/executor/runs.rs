//! Past run times, in a ConfigMap beside the lease.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Patch, PatchParams};
use serde_json::json;

use super::{Error, Executor, Lane};
use crate::model::run::Run;

const NAME: &str = "berth-history";
const KEY: &str = "runs.json";

impl Executor {
    /// Runs only sharpen guesses, so text that someone has spoilt counts as none.
    pub async fn load_runs(&self, namespace: &str) -> Result<Vec<Run>, Error> {
        let api = self.api::<ConfigMap>(namespace);
        let stored = self.gate.send(namespace, Lane::Reports, api.get_opt(NAME)).await?;
        let text = stored.and_then(|map| map.data?.remove(KEY));
        Ok(text.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default())
    }

    pub async fn save_runs(&self, namespace: &str, runs: &[Run]) -> Result<(), Error> {
        let data = json!({KEY: json!(runs).to_string()});
        let patch = Patch::Apply(
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": NAME}, "data": data}),
        );
        let (api, params) = (self.api::<ConfigMap>(namespace), PatchParams::apply("berth").force());
        self.gate.send(namespace, Lane::Reports, api.patch(NAME, &params, &patch)).await.map(drop)
    }
}
