//! Many jobs at once, as the columns of their CRD.
//!
//! The API server gives those four times as fast as whole objects, and its cache answers three
//! times as fast as etcd. The cache may be some milliseconds behind.

use std::collections::HashMap;

use anyhow::Result;
use berth_crds::{Phase, Reason};
use futures::{Stream, StreamExt, future};
use http::{HeaderValue, Request, header::ACCEPT};
use jiff::Timestamp;
use kube::{
    api::{ListParams, WatchEvent, WatchParams},
    core::ListMeta,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{
    cluster::{Cluster, Scope},
    print::span,
};

#[derive(Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    /// Only if the [`Detail`] has it.
    pub namespace: Option<String>,
    pub name: String,
    pub phase: Phase,
    pub reason: Option<Reason>,
    /// The one that it runs in, or else the one that it was submitted to.
    pub queue: String,
    pub submitted_to: String,
    pub user: Option<String>,
    pub tasks: u32,
    pub array: Option<String>,
    pub nodes: Option<String>,
    pub walltime: Option<String>,
    pub estimated_start: Option<Timestamp>,
    pub start_by: Option<Timestamp>,
    pub started_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
    pub message: String,
}

/// What comes with each row, from the cheapest: nothing, [`Metadata`] or the whole object.
pub trait Detail: Clone + DeserializeOwned {
    const INCLUDED: &str;

    fn namespace(&self) -> Option<&str>;
}

#[derive(Clone, Deserialize)]
pub struct Metadata {
    metadata: Place,
}

#[derive(Clone, Deserialize)]
struct Place {
    namespace: String,
}

pub struct Listing<D> {
    pub rows: Vec<(Row, D)>,
    columns: Columns,
    version: String,
    url: String,
}

/// Where each column is, by its name.
struct Columns(HashMap<String, usize>);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page<D> {
    metadata: ListMeta,
    column_definitions: Option<Vec<Column>>,
    rows: Option<Vec<Cells<D>>>,
}

#[derive(Deserialize)]
struct Column {
    name: String,
}

#[derive(Clone, Deserialize)]
struct Cells<D> {
    cells: Vec<Value>,
    object: D,
}

impl Row {
    /// When it started or, after a tilde, when it should.
    pub fn start(&self, at: impl Fn(Timestamp) -> String, now: Timestamp) -> String {
        let estimate = || self.estimated_start.map(|time| format!("~{}", at(time.max(now))));
        self.started_at.map(&at).or_else(estimate).unwrap_or_default()
    }
}

impl<D: Detail> Listing<D> {
    pub async fn new(cluster: &Cluster, scope: Scope) -> Result<Self> {
        let url = cluster.jobs(scope).resource_url().to_owned();
        let request = kube::core::Request::new(&url).list(&ListParams::default().match_any())?;
        let page: Page<D> = cluster.client.request(as_table::<D>(request)?).await?;
        let names = page.column_definitions.into_iter().flatten().map(|column| column.name);
        let columns = Columns(names.zip(0..).collect());
        let rows = page.rows.into_iter().flatten().map(|it| columns.read(it)).collect();
        Ok(Self { rows, columns, version: page.metadata.resource_version.unwrap_or_default(), url })
    }

    /// Each job that changes, with whether it was deleted. The server ends this after some minutes.
    pub async fn changes(&self, cluster: &Cluster) -> Result<impl Stream<Item = (Row, D, bool)>> {
        let request = kube::core::Request::new(&self.url)
            .watch(&WatchParams::default().disable_bookmarks(), &self.version)?;
        let events = cluster.client.request_events::<Change<D>>(as_table::<D>(request)?).await?;
        let events = events.take_while(|event| future::ready(event.is_ok()));
        Ok(events.filter_map(async |event| {
            let (change, is_deleted) = match event.ok()? {
                WatchEvent::Added(change) | WatchEvent::Modified(change) => (change, false),
                WatchEvent::Deleted(change) => (change, true),
                WatchEvent::Bookmark(_) | WatchEvent::Error(_) => return None,
            };
            let [cells] = change.rows;
            let (row, detail) = self.columns.read(cells);
            Some((row, detail, is_deleted))
        }))
    }
}

#[derive(Clone, Deserialize)]
struct Change<D> {
    rows: [Cells<D>; 1],
}

impl Columns {
    fn read<D: Detail>(&self, Cells { mut cells, object }: Cells<D>) -> (Row, D) {
        let cells = &mut cells;
        let phase: Phase = self.take(cells, "Phase").unwrap_or_default();
        let submitted_to: String = self.take(cells, "Queue").unwrap_or_default();
        let runs_in = self.take(cells, "Runs In").filter(|_| phase != Phase::Pending);
        let started_at: Option<Timestamp> =
            self.take(cells, "Started").filter(|_| phase != Phase::Pending);
        let granted =
            started_at.zip(self.take::<Timestamp>(cells, "Deadline")).filter(|_| phase.is_active());
        // A start is stored rounded down, and its deadline rounded up.
        let granted = granted
            .map(|(start, end)| end.as_second() - start.as_second())
            .map(|it| span(it - i64::from(it % 60 == 1)));
        let row = Row {
            namespace: object.namespace().map(String::from),
            name: self.take(cells, "Name").unwrap_or_default(),
            phase,
            reason: self.take(cells, "Reason"),
            queue: runs_in.unwrap_or_else(|| submitted_to.clone()),
            submitted_to,
            user: self.take(cells, "User"),
            tasks: self.take(cells, "Tasks").unwrap_or(1),
            array: self.take(cells, "Array"),
            nodes: self.take(cells, "Nodes"),
            walltime: granted.or(self.take(cells, "Walltime")),
            estimated_start: self.take(cells, "Estimated Start"),
            start_by: self.take(cells, "Start By"),
            started_at,
            finished_at: self.take(cells, "Finished"),
            message: self.take(cells, "Message").unwrap_or_default(),
        };
        (row, object)
    }

    fn take<T: DeserializeOwned>(&self, cells: &mut [Value], column: &str) -> Option<T> {
        serde_json::from_value(cells.get_mut(*self.0.get(column)?)?.take()).ok()?
    }
}

fn as_table<D: Detail>(mut request: Request<Vec<u8>>) -> Result<Request<Vec<u8>>> {
    *request.uri_mut() = format!("{}&includeObject={}", request.uri(), D::INCLUDED).parse()?;
    let table = HeaderValue::from_static("application/json;as=Table;v=v1;g=meta.k8s.io");
    request.headers_mut().insert(ACCEPT, table);
    Ok(request)
}

impl Detail for () {
    const INCLUDED: &str = "None";

    fn namespace(&self) -> Option<&str> {
        None
    }
}

impl Detail for Metadata {
    const INCLUDED: &str = "Metadata";

    fn namespace(&self) -> Option<&str> {
        Some(&self.metadata.namespace)
    }
}

impl Detail for Value {
    const INCLUDED: &str = "Object";

    fn namespace(&self) -> Option<&str> {
        self["metadata"]["namespace"].as_str()
    }
}
