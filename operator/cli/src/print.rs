//! Tables, documents and times, as the commands print them.

use std::{
    borrow::Cow,
    fmt::Display,
    io::{self, BufWriter, Write},
};

use anyhow::Result;
use berth_crds::Delay;
use clap::{Args, ValueEnum};
use jiff::{Timestamp, tz::TimeZone};
use serde::Serialize;
use serde_json::{Value, json};

#[derive(Args, Clone, Copy)]
pub struct Output {
    /// How to print it
    #[arg(long = "output", short = 'o', value_name = "FORMAT", default_value = "table")]
    pub format: Format,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Table,
    Wide,
    Csv,
    Json,
    Yaml,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Document {
    Json,
    Yaml,
}

/// Prints rows as they come. A column only ever widens, so that a watch stays in line.
pub struct Table {
    format: Format,
    headings: Option<Vec<String>>,
    widths: Vec<usize>,
}

impl Format {
    pub fn document(self) -> Option<Document> {
        match self {
            Self::Json => Some(Document::Json),
            Self::Yaml => Some(Document::Yaml),
            _ => None,
        }
    }

    /// The document, or else a row for each item.
    pub fn print<T: Serialize>(
        self,
        items: &[T],
        headings: [&str; 2],
        row: impl Fn(&T) -> Vec<String>,
    ) -> Result<()> {
        match self.document() {
            Some(document) => document.print(&items),
            None => Table::new(self, headings).print(items.iter().map(row).collect()),
        }
    }
}

impl Document {
    pub fn print(self, value: &impl Serialize) -> Result<()> {
        let text = match self {
            Self::Json => serde_json::to_string_pretty(value)? + "\n",
            Self::Yaml => serde_saphyr::to_string(value)?,
        };
        Ok(io::stdout().write_all(text.as_bytes())?)
    }

    /// As kubectl prints several objects.
    pub fn print_list(self, objects: impl Iterator<Item = Value>) -> Result<()> {
        let mut list = json!({"apiVersion": "v1", "kind": "List"});
        list["items"] = objects.map(without_managers).collect();
        self.print(&list)
    }
}

pub fn without_managers(mut object: Value) -> Value {
    object["metadata"].as_object_mut().and_then(|metadata| metadata.remove("managedFields"));
    object
}

impl Table {
    /// Takes the usual headings and the wide ones, each between spaces. Rows have a cell for all.
    pub fn new(format: Format, headings: [&str; 2]) -> Self {
        let shown = &headings[..if format == Format::Table { 1 } else { 2 }];
        let headings =
            Vec::from_iter(shown.iter().flat_map(|it| it.split_whitespace()).map(String::from));
        Self { format, widths: vec![0; headings.len()], headings: Some(headings) }
    }

    pub fn print(&mut self, mut rows: Vec<Vec<String>>) -> Result<()> {
        rows.splice(..0, self.headings.take());
        let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
        if self.format == Format::Csv {
            let mut csv = csv::Writer::from_writer(Vec::new());
            rows.into_iter().try_for_each(|row| csv.write_record(row.into_iter().map(inert)))?;
            out.write_all(&csv.into_inner()?)?;
            return Ok(out.flush()?);
        }
        for row in &mut rows {
            row.truncate(self.widths.len());
            for (cell, width) in row.iter_mut().zip(&mut self.widths) {
                *cell = if cell.is_empty() { "-".into() } else { plain(cell).into_owned() };
                *width = cell.chars().count().max(*width);
            }
        }
        for (last, others) in rows.iter().filter_map(|row| row.split_last()) {
            for (cell, width) in others.iter().zip(&self.widths) {
                write!(out, "{cell:width$}  ")?;
            }
            writeln!(out, "{last}")?;
        }
        Ok(out.flush()?)
    }
}

/// Keeps a spreadsheet from taking a cell for a formula.
fn inert(cell: String) -> String {
    let is_formula =
        cell.starts_with(['=', '+', '-', '@', '\t', '\r']) && cell.parse::<i64>().is_err();
    format!("{}{}", if is_formula { "'" } else { "" }, plain(&cell))
}

/// Keeps others' text from steering the terminal.
pub fn plain(text: &str) -> Cow<'_, str> {
    if text.contains(char::is_control) {
        text.replace(char::is_control, " ").into()
    } else {
        text.into()
    }
}

pub fn line(text: impl Display) -> Result<()> {
    Ok(writeln!(io::stdout(), "{}", plain(&text.to_string()))?)
}

pub fn note(text: impl Display) {
    _ = writeln!(io::stderr(), "berth: {}", plain(&text.to_string()));
}

pub fn warn(text: impl Display) {
    _ = writeln!(io::stderr(), "warning: {}", plain(&text.to_string()));
}

/// Empty if there is no value.
pub fn cell(value: Option<impl ToString>) -> String {
    value.map(|it| it.to_string()).unwrap_or_default()
}

/// A length of time in its two largest units.
pub fn span(seconds: i64) -> String {
    let seconds = seconds.clamp(0, u32::MAX.into()) as u32;
    let unit = match seconds {
        ..3600 => 1,
        3600..86_400 => 60,
        _ => 3600,
    };
    Delay::from_seconds(seconds - seconds % unit).to_string()
}

/// Tells times as the user's own clock would.
pub struct Clock {
    pub now: Timestamp,
    pub zone: TimeZone,
}

impl Clock {
    pub fn now() -> Self {
        Self { now: Timestamp::now(), zone: TimeZone::system() }
    }

    pub fn at(&self, time: Timestamp) -> String {
        let (time, now) = (self.zone.to_datetime(time), self.zone.to_datetime(self.now));
        time.strftime(if time.date() == now.date() { "%H:%M" } else { "%b-%d,%H:%M" }).to_string()
    }

    pub fn until(&self, time: Timestamp) -> i64 {
        time.as_second() - self.now.as_second()
    }

    /// An estimate passes when jobs run for longer than those before them did.
    pub fn foretell(&self, time: Timestamp) -> String {
        if self.until(time) > 0 {
            self.tell(time)
        } else {
            "overdue, as other jobs run long".into()
        }
    }

    /// As in `14:05, in 2h30m`.
    pub fn tell(&self, time: Timestamp) -> String {
        let at = self.at(time).replace(['-', ','], " ");
        match self.until(time) {
            ahead @ 1.. => format!("{at}, in {}", span(ahead)),
            behind => format!("{at}, {} ago", span(-behind)),
        }
    }
}
