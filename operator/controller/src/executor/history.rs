//! Past run times and the evidence against slow nodes, in a ConfigMap beside the lease.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Patch, PatchParams};
use serde_json::json;

use super::{Error, Executor, Lane};
use crate::{model::run::Run, schedule::Dossier};

const NAME: &str = "berth-history";
const RUNS: &str = "runs.json";
const SLOW_NODES: &str = "slow-nodes.json";

impl Executor {
    /// All of it can be learnt again, so text that someone has spoilt counts as none.
    pub async fn load_history(&self, namespace: &str) -> Result<(Vec<Run>, Dossier), Error> {
        let api = self.api::<ConfigMap>(namespace);
        let stored = self.gate.send(namespace, Lane::Reports, api.get_opt(NAME)).await?;
        let data = stored.and_then(|map| map.data).unwrap_or_default();
        let text = |key| data.get(key).map_or("", String::as_str);
        let runs = serde_json::from_str(text(RUNS)).unwrap_or_default();
        Ok((runs, serde_json::from_str(text(SLOW_NODES)).unwrap_or_default()))
    }

    pub async fn save_history(
        &self,
        namespace: &str,
        runs: &[Run],
        dossier: &Dossier,
    ) -> Result<(), Error> {
        let data = json!({RUNS: json!(runs).to_string(), SLOW_NODES: json!(dossier).to_string()});
        let patch = Patch::Apply(
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": NAME}, "data": data}),
        );
        let (api, params) = (self.api::<ConfigMap>(namespace), PatchParams::apply("berth").force());
        self.gate.send(namespace, Lane::Reports, api.patch(NAME, &params, &patch)).await.map(drop)
    }
}
