//! Past run times and the evidence against slow nodes, in a ConfigMap beside the lease.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Patch, PatchParams};
use serde::Serialize;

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
        let mut map = ConfigMap::default();
        map.metadata.name = Some(NAME.into());
        map.data = Some([entry(RUNS, runs), entry(SLOW_NODES, dossier)].into());
        let (api, params) = (self.api::<ConfigMap>(namespace), PatchParams::apply("berth").force());
        let patch = Patch::Apply(map);
        let saved = api.patch_metadata(NAME, &params, &patch);
        self.gate.send(namespace, Lane::Reports, saved).await.map(drop)
    }
}

/// Straight to text: a tree of values is ten times the size, and each thread's heap would keep it.
fn entry(key: &str, value: impl Serialize) -> (String, String) {
    (key.into(), serde_json::to_string(&value).expect("history can be written"))
}
