//! The Standard Workload Format: a job a line, in 18 fields, with -1 for what is not known.

use std::io::{self, Write};

use berth_crds::limits::quoted;
use itertools::Itertools;

use crate::{Fate, Schedule, Workload};

const FIELDS: usize = 18;

/// Over a century in seconds, or 4 TiB a core. A larger figure is a mistake.
const MAX_VALUE: f64 = 4e9;

#[derive(Default)]
pub struct Log<'a> {
    pub records: Vec<Record<'a>>,
    /// The machine's size, if the header gives it.
    pub max_procs: Option<u32>,
    /// When it begins, in seconds since 1970, if the header says.
    pub start_time: Option<u32>,
}

#[derive(Clone, Default)]
pub struct Record<'a> {
    /// Its fields as written.
    pub text: &'a str,
    pub submit: Option<u32>,
    pub run: Option<u32>,
    pub cores: Option<u32>,
    pub walltime: Option<u32>,
    pub kilobytes_per_core: Option<u32>,
    pub user: Option<u32>,
    pub group: Option<u32>,
    pub executable: Option<u32>,
    pub queue: Option<u32>,
    pub partition: Option<u32>,
    pub number: Option<u32>,
    /// The number of a job that must end first, and the seconds that pass after that.
    pub after: Option<(u32, u32)>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum SwfError {
    #[error(
        "line {line} has {found} fields, but an SWF record has {FIELDS}, with spaces between them. A comment starts with ';'. The line is {text}"
    )]
    FieldCount { line: usize, found: usize, text: String },
    #[error("line {line}, field {field}: {text} is not a number up to {MAX_VALUE}")]
    NotANumber { line: usize, field: usize, text: String },
    #[error("it has no job records")]
    Empty,
}

impl<'a> Log<'a> {
    pub fn parse(text: &'a str) -> Result<Self, SwfError> {
        let mut log = Self::default();
        for (number, line) in (1..).zip(text.lines().flat_map(|line| line.split('\r'))) {
            let (fields, comment) = line.split_once(';').unwrap_or((line, ""));
            if let Some((header, value)) = comment.split_once(':') {
                // A remark may follow it.
                let value = value.split_whitespace().next().and_then(|it| it.parse().ok());
                match header.trim() {
                    "MaxProcs" => log.max_procs = value.filter(|&cores| cores > 0),
                    "UnixStartTime" => log.start_time = value,
                    _ => {}
                }
            }
            if !fields.trim().is_empty() {
                log.records.push(Record::parse(fields, number)?);
            }
        }
        if log.records.is_empty() { Err(SwfError::Empty) } else { Ok(log) }
    }
}

impl<'a> Record<'a> {
    fn parse(text: &'a str, line: usize) -> Result<Self, SwfError> {
        let Some(fields) = text.split_whitespace().collect_array::<FIELDS>() else {
            let found = text.split_whitespace().count();
            return Err(SwfError::FieldCount { line, found, text: quoted(text) });
        };
        // Fields count from 1, and some logs write fractions of a second.
        let known = |field: usize| match fields[field - 1].parse::<f64>() {
            Ok(value) if value <= MAX_VALUE => Ok((value >= 0.0).then(|| value.ceil() as u32)),
            _ => Err(SwfError::NotANumber { line, field, text: quoted(fields[field - 1]) }),
        };
        let positive = |field| Ok(known(field)?.filter(|&value| value > 0));
        let name = |field: usize| whole(fields[field - 1]);
        Ok(Self {
            text,
            submit: known(2)?,
            run: positive(4)?,
            cores: positive(8)?.or(positive(5)?),
            walltime: positive(9)?,
            kilobytes_per_core: positive(10)?,
            user: known(12)?,
            group: name(13),
            executable: name(14),
            queue: name(15),
            partition: name(16),
            number: name(1),
            after: match name(17) {
                Some(job) => Some((job, known(18)?.unwrap_or(0))),
                None => None,
            },
        })
    }
}

/// A table that has been through pandas or a spreadsheet has `3.0` for 3.
fn whole(text: &str) -> Option<u32> {
    let padded = text.split_once('.').filter(|(_, zeros)| zeros.bytes().all(|it| it == b'0'));
    padded.map_or(text, |(number, _)| number).parse().ok()
}

impl Schedule {
    /// Writes the jobs as they were logged, but for the wait, run time and cores.
    pub fn write_swf(&self, workload: &Workload, mut out: impl Write) -> io::Result<()> {
        writeln!(
            out,
            "; Note: fields 3 to 5 as simulated by Berth, with the {} policy",
            self.policy
        )?;
        writeln!(out, "; MaxJobs: {}", self.fates(workload).count())?;
        writeln!(out, "; MaxProcs: {}", workload.cluster.cores)?;
        for Fate { job, wait, run, .. } in self.fates(workload) {
            let mut fields = job.text.split_whitespace();
            let before = fields.by_ref().take(2).join(" ");
            writeln!(out, "{before} {wait} {run} {} {}", job.cores, fields.skip(3).format(" "))?;
        }
        out.flush()
    }
}
