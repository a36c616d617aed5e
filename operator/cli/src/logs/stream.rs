//! One pod's log, copied to standard output once however often the connection breaks.

use std::{
    io::{self, Write},
    pin::pin,
    time::Duration,
};

use anyhow::Result;
use berth_crds::hpc_job::MAIN_CONTAINER;
use futures::{AsyncBufRead, AsyncBufReadExt};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ContainerState, Pod};
use kube::{Api, api::LogParams};

use super::lines::Lines;
use crate::{
    cluster::{describe, is_refusal},
    print,
};

const PAUSE: Duration = Duration::from_millis(250);

/// How often in a row the log of a pod that has ended may fail to be read.
const TRIES: u32 = 4;

pub struct Log {
    api: Api<Pod>,
    pod: String,
    prefix: String,
    tail: Option<u32>,
    /// The kubelet's stamp on the last line that was printed.
    reached: Option<Timestamp>,
}

impl Log {
    pub fn new(api: Api<Pod>, pod: String, prefix: String, tail: Option<u32>) -> Self {
        Self { api, pod, prefix, tail, reached: None }
    }

    pub async fn open(&self, follow: bool) -> kube::Result<impl AsyncBufRead + use<>> {
        let params = LogParams {
            container: Some(MAIN_CONTAINER.into()),
            follow,
            timestamps: true,
            // A request's time is in whole seconds, and may be rounded up.
            since_time: self.reached.map(|at| at - Duration::from_secs(1)),
            tail_lines: self.tail.filter(|_| self.reached.is_none()).map(i64::from),
            ..LogParams::default()
        };
        self.api.log_stream(&self.pod, &params).await
    }

    pub async fn copy(&mut self, reader: impl AsyncBufRead) -> Result<()> {
        let rest = self.copy_lines(reader).await??;
        Ok(write(&rest)?)
    }

    /// Only a connection that is made after the pod has ended is sure to have it all.
    pub async fn follow(mut self, pod: Pod) -> Result<()> {
        let (mut is_over, mut failures, mut unfinished) = (has_ended(&pod), 0, Vec::new());
        let mut was_whole = false;
        loop {
            let reached = self.reached;
            let outcome = match self.open(!is_over).await {
                Ok(reader) => self.copy_lines(reader).await?,
                Err(error) => Err(error.into()),
            };
            failures += u32::from(is_over);
            match outcome {
                Ok(rest) if is_over => return Ok(write(&rest)?),
                // It was followed to its end, and has since been deleted.
                Err(error) if was_whole && is_over && is_refusal(&error) => {
                    return Ok(write(&unfinished)?);
                }
                Err(error) if failures >= TRIES || is_refusal(&error) => {
                    print::warn(format!(
                        "output of pod {} may be missing: {}",
                        self.pod,
                        describe(&error)
                    ));
                    return Ok(write(&unfinished)?);
                }
                Ok(rest) => (unfinished, was_whole) = (rest, true),
                Err(_) => was_whole = false,
            }
            if self.reached == reached {
                tokio::time::sleep(PAUSE).await;
            }
            if let Ok(pod) = self.api.get_opt(&self.pod).await {
                is_over = pod.is_none_or(|pod| has_ended(&pod));
            }
        }
    }

    /// Returns a last line that has no end, unprinted. The outer error is that of standard output.
    async fn copy_lines(&mut self, reader: impl AsyncBufRead) -> io::Result<Result<Vec<u8>>> {
        let (mut reader, mut lines) = (pin!(reader), Lines::new(&self.prefix, &mut self.reached));
        loop {
            let chunk = match reader.fill_buf().await {
                Ok([]) => return Ok(Ok(lines.rest())),
                Ok(chunk) => chunk,
                Err(error) => return Ok(Err(anyhow::anyhow!("the connection broke: {error}"))),
            };
            let length = chunk.len();
            write(&lines.push(chunk))?;
            reader.consume_unpin(length);
        }
    }
}

fn write(bytes: &[u8]) -> io::Result<()> {
    let mut out = io::stdout().lock();
    out.write_all(bytes).and_then(|()| out.flush())
}

fn main_state(pod: &Pod) -> Option<&ContainerState> {
    let containers = pod.status.as_ref()?.container_statuses.as_ref()?;
    containers.iter().find(|it| it.name == MAIN_CONTAINER)?.state.as_ref()
}

pub fn is_running(pod: &Pod) -> bool {
    main_state(pod).is_some_and(|state| state.running.is_some())
}

pub fn has_started(pod: &Pod) -> bool {
    // A kubelet also reports as terminated a container that it never made.
    let ran = |state: &ContainerState| {
        state.terminated.as_ref().is_some_and(|it| it.container_id.is_some())
    };
    is_running(pod) || main_state(pod).is_some_and(ran)
}

/// The pod of a lost node is deleted, and its status never changes.
fn has_ended(pod: &Pod) -> bool {
    let is_given_up =
        pod.metadata.deletion_timestamp.as_ref().is_some_and(|at| at.0 < Timestamp::now());
    is_given_up || !is_running(pod)
}
