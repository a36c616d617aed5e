//! Two operators that compete for the lease, and what befalls the one that has it.

use std::time::Duration;

use anyhow::{Result, ensure};
use fastrand::Rng;
use k8s_openapi::api::coordination::v1::Lease;
use kube::Api;
use tokio::time::sleep;

use super::Rig;
use crate::{NAMESPACE, Operator, RELEASE, Signal, wait_for};

pub struct Replicas([Operator; 2]);

impl Replicas {
    pub async fn start(rig: &Rig) -> Result<Self> {
        Ok(Self([rig.start_operator().await?, rig.start_operator().await?]))
    }

    pub async fn kill_leader(&mut self, rig: &Rig, random: &mut Rng) -> Result<()> {
        let leader = self.leader_at_work(rig, random).await?;
        self.0[leader].kill().await?;
        self.0[leader] = rig.start_operator().await?;
        Ok(())
    }

    /// It thaws once the other has taken over and been at work.
    pub async fn freeze_leader(&self, rig: &Rig, random: &mut Rng) -> Result<()> {
        let leader = self.leader_at_work(rig, random).await?;
        self.0[leader].signal(Signal::STOP)?;
        wait_for("the other to take over", || async {
            Ok((self.leader(rig).await? != leader).then_some(()))
        })
        .await?;
        sleep(Duration::from_millis(random.u64(0..4000))).await;
        self.0[leader].signal(Signal::CONT)
    }

    pub fn ensure_alive(&self) -> Result<()> {
        self.0.iter().try_for_each(|operator| {
            ensure!(operator.exit_status()?.is_none(), "an operator crashed:\n{}", operator.log());
            Ok(())
        })
    }

    /// Returns at a random instant of a leader's work, and often in the middle of a start.
    async fn leader_at_work(&self, rig: &Rig, random: &mut Rng) -> Result<usize> {
        self.leader(rig).await?;
        sleep(Duration::from_millis(random.u64(0..6000))).await;
        let leader = self.leader(rig).await?;
        if random.bool() {
            rig.recorder.next_start().await;
            sleep(Duration::from_millis(random.u64(0..30))).await;
        }
        Ok(leader)
    }

    async fn leader(&self, rig: &Rig) -> Result<usize> {
        let leases = Api::<Lease>::namespaced(rig.plane.client(), NAMESPACE);
        wait_for("a replica to lead", || async {
            self.ensure_alive()?;
            sleep(Duration::from_millis(100)).await;
            let holder = leases.get(RELEASE).await.ok().and_then(|it| it.spec?.holder_identity);
            Ok(holder.and_then(|holder| self.0.iter().position(|it| it.log().contains(&holder))))
        })
        .await
    }
}
