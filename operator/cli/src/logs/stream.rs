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

use crate::{
    cluster::{describe, is_refusal},
    print,
};

const PAUSE: Duration = Duration::from_millis(250);

/// How often in a row the log of a pod that has ended may fail to be read.
const TRIES: u32 = 4;

/// A longer line is passed on in pieces, and other pods' lines may come between them.
const LONGEST_LINE: usize = 1 << 20;

pub struct Log {
    api: Api<Pod>,
    pod: String,
    prefix: String,
    tail: Option<u32>,
    /// The kubelet's stamp on the last line that was printed.
    reached: Option<Timestamp>,
}

/// Where a connection is in its log.
#[derive(Default)]
struct Cursor {
    /// Lines up to this stamp came by an earlier connection.
    repeats_until: Option<Timestamp>,
    is_within_a_line: bool,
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
        let (mut reader, mut pending) = (pin!(reader), Vec::new());
        let mut cursor = Cursor { repeats_until: self.reached, ..Cursor::default() };
        loop {
            let chunk = match reader.fill_buf().await {
                Ok([]) => break,
                Ok(chunk) => chunk,
                Err(error) => return Ok(Err(anyhow::anyhow!("the connection broke: {error}"))),
            };
            let (length, last_end) = (chunk.len(), chunk.iter().rposition(|&byte| byte == b'\n'));
            let whole = last_end.map(|at| pending.len() + at + 1);
            pending.extend_from_slice(chunk);
            reader.consume_unpin(length);
            if let Some(ready) = whole.or(Some(pending.len()).filter(|&it| it > LONGEST_LINE)) {
                write(&self.unstamp(&pending[..ready], &mut cursor))?;
                pending.drain(..ready);
            }
        }
        let reached = self.reached;
        let mut rest = self.unstamp(&pending, &mut cursor);
        self.reached = reached;
        rest.extend((cursor.is_within_a_line && !self.prefix.is_empty()).then_some(b'\n'));
        Ok(Ok(rest))
    }

    /// Puts the prefix in place of each line's stamp.
    fn unstamp(&mut self, lines: &[u8], cursor: &mut Cursor) -> Vec<u8> {
        let mut text = Vec::with_capacity(lines.len());
        for line in lines.split_inclusive(|&byte| byte == b'\n') {
            let is_start = !std::mem::replace(&mut cursor.is_within_a_line, !line.ends_with(b"\n"));
            let (stamp, line) = split_stamp(line)
                .filter(|_| is_start)
                .map_or((None, line), |(at, rest)| (Some(at), rest));
            cursor.repeats_until.take_if(|until| stamp.is_some_and(|at| at > *until));
            if cursor.repeats_until.is_none() {
                self.reached = self.reached.max(stamp);
                text.extend_from_slice(if is_start { self.prefix.as_bytes() } else { &[] });
                text.extend_from_slice(line);
            }
        }
        text
    }
}

fn split_stamp(line: &[u8]) -> Option<(Timestamp, &[u8])> {
    let gap = line.iter().take(40).position(|&byte| byte == b' ')?;
    Some((str::from_utf8(&line[..gap]).ok()?.parse().ok()?, &line[gap + 1..]))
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
