//! What can go wrong between the operator and etcd.

use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;
use http::StatusCode;

use super::{Rig, proxy::Mood};

#[derive(Clone, Copy, Debug)]
pub enum Outage {
    ApiServerRestart,
    EtcdRestart,
    TooManyRequests,
    InternalErrors,
    LostReplies,
    DroppedWatches,
    ExpiredWatches,
    LaggingWatch,
}

impl Outage {
    /// Those that can leave the operator with a wrong picture come twice.
    pub const ALL: [Self; 10] = [
        Self::ApiServerRestart,
        Self::EtcdRestart,
        Self::TooManyRequests,
        Self::InternalErrors,
        Self::LostReplies,
        Self::LostReplies,
        Self::DroppedWatches,
        Self::ExpiredWatches,
        Self::LaggingWatch,
        Self::LaggingWatch,
    ];

    pub async fn strike(self, rig: &Rig, random: &mut Rng) -> Result<()> {
        let spell = Duration::from_millis(random.u64(1000..5000));
        let (mood, spell) = match self {
            Self::ApiServerRestart => return rig.restart_api_server().await,
            Self::EtcdRestart => return rig.plane.restart_etcd().await,
            Self::TooManyRequests => (Mood::Refusing(StatusCode::TOO_MANY_REQUESTS), spell),
            Self::InternalErrors => (Mood::Refusing(StatusCode::INTERNAL_SERVER_ERROR), spell),
            Self::LostReplies => (Mood::Forgetful, spell),
            Self::DroppedWatches => (Mood::Dropping, spell / 10),
            Self::ExpiredWatches => (Mood::Expiring, spell / 10),
            Self::LaggingWatch => {
                let resources = ["pods", "pods", "hpcjobs", "hpcjobs", "accounts", "nodes"];
                (Mood::Lagging(resources[random.usize(..resources.len())]), spell)
            }
        };
        rig.recorder.next_start().await;
        rig.proxy.behave(mood, spell).await;
        Ok(())
    }
}
