//! The names of output files, as patterns for `spec.output`.

use std::path::Path;

use berth_crds::{Dialect, hpc_job::NO_FILE, limits};

use crate::{Reading, Remark, Request, Submitter, request::absolute, verbatim};

/// A file as a directive or a flag names it.
#[derive(Clone, Debug)]
pub struct File {
    pattern: String,
    /// With none, the symbols are Berth's own.
    dialect: Option<Dialect>,
    line: Option<usize>,
}

impl File {
    pub fn new(pattern: &str, dialect: Option<Dialect>, line: Option<usize>) -> Self {
        Self { pattern: pattern.into(), dialect, line }
    }

    /// A folder stands for the usual name within it.
    pub(crate) fn usual(dialect: Dialect) -> Self {
        Self::new("./", Some(dialect), None)
    }
}

/// What the symbols stand for. Each is already a pattern.
pub(crate) struct Names<'a> {
    submitter: &'a Submitter<'a>,
    directory: &'a Path,
    title: String,
    user: String,
    is_array: bool,
    is_torque_array: bool,
}

impl<'a> Names<'a> {
    pub fn new(request: &Request, submitter: &'a Submitter, directory: &'a Path) -> Self {
        Self {
            submitter,
            directory,
            title: literal(&request.title.as_deref().unwrap_or("job").replace('/', "_")),
            user: literal(submitter.variables.get("USER").map_or("user", |it| it)),
            is_array: request.spec.array.is_some(),
            is_torque_array: request.is_torque_array,
        }
    }

    /// `None` for /dev/null. `stream` is `o` or `e`.
    pub fn path(&self, file: &File, stream: char) -> Result<Option<String>, Remark> {
        let pattern = file.pattern.as_str();
        let blame = |text: String| Remark::new(file.line, &format!("{pattern}: {text}"));
        let too_long =
            || format!("an output file's path has {} characters at most", limits::OUTPUT);
        let is_too_long = |text: &str| text.chars().nth(limits::OUTPUT).is_some();
        let expanded = match file.dialect {
            _ if pattern == NO_FILE => return Ok(None),
            // Each symbol may stand for a long title.
            _ if is_too_long(pattern) => Err(too_long()),
            None => Ok(pattern.into()),
            Some(Dialect::Slurm) => self.of_slurm(pattern),
            // Either may name a host first.
            Some(_) => self.of_qsub(
                pattern
                    .split_once(':')
                    .filter(|(host, _)| !host.contains('/'))
                    .map_or(pattern, |it| it.1),
            ),
        };
        let mut expanded = expanded.map_err(blame)?;
        // PBS reads these from where qsub ran, whatever the job's own directory.
        let base = if file.dialect == Some(Dialect::Pbs) {
            self.submitter.directory
        } else {
            self.directory
        };
        if expanded.ends_with('/')
            || (self.submitter.is_folder)(&absolute(base, &expanded, self.submitter))
        {
            expanded += &format!("/{}", self.usual(file.dialect, stream));
        }
        if self.is_torque_array && file.dialect.is_some() {
            expanded += "-%a";
        }
        let path =
            absolute(Path::new(&literal(&base.to_string_lossy())), &expanded, self.submitter);
        let path = verbatim(&path.to_string_lossy());
        if is_too_long(&path) { Err(blame(too_long())) } else { Ok(Some(path)) }
    }

    fn usual(&self, dialect: Option<Dialect>, stream: char) -> String {
        let (number, title) = (self.submitter.number, &self.title);
        match (dialect, self.is_array && !self.is_torque_array) {
            (None, _) => format!("%j-%a.{}", if stream == 'o' { "out" } else { "err" }),
            (Some(Dialect::Slurm), false) => format!("slurm-{number}.out"),
            (Some(Dialect::Slurm), true) => format!("slurm-{number}_%a.out"),
            (Some(_), false) => format!("{title}.{stream}{number}"),
            (Some(_), true) => format!("{title}.{stream}{number}.%a"),
        }
    }

    fn of_slurm(&self, mut rest: &str) -> Reading<String> {
        let mut path = String::new();
        while let Some((before, after)) = rest.split_once('%') {
            let symbol = after.trim_start_matches(|it: char| it.is_ascii_digit());
            let width = after[..after.len() - symbol.len()].parse().unwrap_or(0).min(9);
            let padded = |number: u32| format!("{number:0width$}");
            let value = match symbol.chars().next() {
                Some('j' | 'J') if self.is_array => padded(self.submitter.number) + "_%a",
                Some('j' | 'J' | 'A') => padded(self.submitter.number),
                Some('a') if width > 0 => format!("%{width}a"),
                Some('a') => "%a".into(),
                Some('n' | 't') => padded(0),
                Some('N') => "%N".into(),
                Some('s') => "batch".into(),
                Some('u') => self.user.clone(),
                Some('x') => self.title.clone(),
                Some('%') => "%%".into(),
                _ => {
                    return Err(
                        "Berth knows only %A, %a, %j, %J, %N, %n, %s, %t, %u, %x and %%".into()
                    );
                }
            };
            (path, rest) = (path + before + &value, &symbol[1..]);
        }
        Ok(path + rest)
    }

    fn of_qsub(&self, pattern: &str) -> Reading<String> {
        let number = self.submitter.number;
        let home = self.submitter.variables.get("HOME").map_or("~".into(), |it| literal(it));
        let id =
            if self.is_array { format!("{number}[%a].berth") } else { format!("{number}.berth") };
        let pattern = literal(pattern).replace("^array_index^", "%a");
        let mut parts = pattern.split('$');
        let mut path = parts.next().unwrap_or("").to_owned();
        let known = [
            ("HOME", home),
            ("USER", self.user.clone()),
            ("JOB_ID", number.to_string()),
            ("JOB_NAME", self.title.clone()),
            ("HOSTNAME", "%N".into()),
            ("TASK_ID", "%a".into()),
            ("PBS_JOBID", id),
            ("PBS_JOBNAME", self.title.clone()),
            ("PBS_ARRAYID", "%a".into()),
            ("PBS_O_WORKDIR", literal(&self.submitter.directory.to_string_lossy())),
        ];
        for part in parts {
            let after = |name: &str| {
                part.strip_prefix(name).or_else(|| part.strip_prefix(&format!("{{{name}}}")))
            };
            let found = known.iter().find_map(|(name, value)| Some(value.clone() + after(name)?));
            path += &found.ok_or("no batch system expands that variable in a file's name")?;
        }
        Ok(path)
    }
}

fn literal(text: &str) -> String {
    text.replace('%', "%%")
}
