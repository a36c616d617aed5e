//! Reads the job scripts of Slurm, PBS and Grid Engine. Nothing here does I/O.
//!
//! A [`Script`] is split into options, which its dialect's module turns into a [`Request`]. The
//! command line then overrides what it likes, and the request becomes an HpcJob's spec.
//!
//! Every option is honoured, draws a warning, or is refused. One that would change what the job
//! gets is never only warned of.

mod files;
pub mod gres;
mod grid_engine;
mod pbs;
mod request;
mod script;
mod site;
mod size;
mod slurm;
mod syntax;
mod values;
mod variables;

use std::fmt;

use berth_crds::limits::excerpt;

pub use self::{
    files::File,
    request::{Request, Submitter, verbatim},
    script::{MAX_BYTES, Script, Setting},
    site::Site,
    size::{Per, Size},
    values::{Units, array, hosts, memory, object_name, signal, slug},
};

/// A warning or an error.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub struct Remark {
    /// From 1.
    pub line: Option<usize>,
    pub text: String,
}

impl Remark {
    /// Its text may quote a line of any length. The option comes first, and the cause last.
    fn new(line: Option<usize>, text: &str) -> Self {
        Self { line, text: excerpt(text, 500).into() }
    }

    fn on(line: usize, text: String) -> Self {
        Self::new(Some(line), &text)
    }
}

impl From<String> for Remark {
    fn from(text: String) -> Self {
        Self::new(None, &text)
    }
}

impl fmt::Display for Remark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.line.map_or(Ok(()), |line| write!(f, "line {line}: "))?;
        f.write_str(&self.text)
    }
}

/// Its error is a clause that follows the option at fault.
type Reading<T = ()> = Result<T, String>;
