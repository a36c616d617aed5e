//! The jobs of a fault test or a soak.

use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::Rig;
use crate::{BUSYBOX_IMAGE, EXIT_WITH, RUN_FOR};

pub struct Load {
    random: Rng,
    pub submitted: u32,
    /// Of each ten jobs, how many have no `ttlAfterFinished`.
    pub kept_of_ten: u32,
}

impl Load {
    pub fn new(random: Rng) -> Self {
        Self { random, submitted: 0, kept_of_ten: 1 }
    }

    /// Gangs that never end by themselves, so that one left in part would stay so.
    pub async fn submit_endless(&self, rig: &Rig) -> Result<()> {
        for (number, launch) in ["Each", "Each", "MPI"].into_iter().enumerate() {
            let spec = json!({"tasks": 4, "tasksPerNode": 2, "launch": launch, "queue": "plain"});
            rig.submit("physics", &format!("endless-{number}"), spec).await?;
        }
        Ok(())
    }

    /// Jobs that must wait for the licence and for the budget, which a short run may not chance on.
    pub async fn submit_blocked(&self, rig: &Rig) -> Result<()> {
        let licensed = json!({"licenses": {"solver": 8}, "walltime": "2m"});
        for (namespace, name, seconds, mut spec) in [
            ("physics", "hoarder", 15, licensed.clone()),
            ("physics", "unlicensed", 1, licensed),
            ("grant", "unfunded", 1, json!({"tasks": 8, "walltime": "2h"})),
        ] {
            spec["queue"] = json!("plain");
            spec["template"] = behaviour(seconds, 0);
            rig.submit(namespace, name, spec).await?;
        }
        Ok(())
    }

    /// In a few bursts.
    pub async fn submit(&mut self, rig: &Rig, jobs: u32) -> Result<()> {
        for _ in 0..jobs {
            if self.random.u32(..10) == 0 {
                sleep(Duration::from_millis(self.random.u64(..1000))).await;
            }
            self.submit_one(rig).await?;
        }
        Ok(())
    }

    pub async fn submit_one(&mut self, rig: &Rig) -> Result<()> {
        let (kind, spec) = self.next(rig.budget.get());
        let namespace = match kind {
            "budgeted" => "grant".into(),
            _ if self.random.u32(..10) == 0 => rig.fleeting_namespace(),
            _ if self.random.bool() => "physics".into(),
            _ => "default".into(),
        };
        self.submitted += 1;
        rig.submit(&namespace, &format!("{kind}-{}", self.submitted), spec).await
    }

    fn next(&mut self, core_hours: u64) -> (&'static str, Value) {
        let random = &mut self.random;
        let (mut seconds, mut exit_code) = (random.u32(1..=3), 0);
        let (kind, mut spec) = match random.u32(..100) {
            0..15 => ("mpi", json!({"launch": "MPI", "tasks": random.u32(2..=20)})),
            15..20 => (
                "array",
                json!({"tasks": random.u32(1..=2), "array": {"indices": format!("0-{}", random.u32(1..8)), "parallelism": 4}}),
            ),
            20..28 => {
                ("promised", json!({"launch": "MPI", "tasks": random.u32(8..=24), "priority": 5}))
            }
            28..38 => (
                "licensed",
                json!({"tasks": random.u32(1..=2), "licenses": {"solver": random.u32(1..=4)}}),
            ),
            // The budget has room for one of these at a time.
            38..41 => (
                "budgeted",
                json!({"launch": "MPI", "tasks": 8, "walltime": format!("{}m", core_hours.min(1000) * 4)}),
            ),
            41..46 => {
                seconds *= 4;
                ("scavenger", json!({"queue": "scavenger", "tasks": 2, "resources": {"cpu": 4}}))
            }
            46..50 => {
                exit_code = 1;
                ("failing", json!({"tasks": 2, "retries": random.u32(..2)}))
            }
            50..52 => {
                seconds = u32::MAX;
                ("overdue", json!({"walltime": "3s"}))
            }
            52..70 => {
                let resources =
                    json!({"cpu": random.u32(1..=3), "memory": format!("{}Gi", random.u32(1..=6))});
                ("gang", json!({"tasks": random.u32(2..=6), "resources": resources}))
            }
            _ => ("single", json!({"resources": {"cpu": random.u32(1..=4)}})),
        };
        let fields = spec.as_object_mut().expect("it is a mapping");
        fields.entry("walltime").or_insert(json!("2m"));
        fields.entry("queue").or_insert(json!(if random.bool() { "routed" } else { "plain" }));
        if random.u32(..10) >= self.kept_of_ten {
            spec["ttlAfterFinished"] = json!(format!("{}s", random.u32(..10)));
        }
        spec["template"] = behaviour(seconds, exit_code);
        (kind, spec)
    }
}

/// A template that tells the simulated kubelets what its pods do.
fn behaviour(seconds: u32, exit_code: u8) -> Value {
    json!({"metadata": {"annotations": {RUN_FOR: seconds.to_string(), EXIT_WITH: exit_code.to_string()}}})
}

/// Each has a command of its own.
pub fn manifest(name: &str, mut spec: Value) -> Value {
    (spec["image"], spec["command"]) = (json!(BUSYBOX_IMAGE), json!(["solve", name]));
    json!({"apiVersion": "berth.dev/v1alpha1", "kind": "HpcJob", "metadata": {"name": name}, "spec": spec})
}
