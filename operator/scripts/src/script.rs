//! A script's text, and the directives in it.

use berth_crds::{Dialect, limits};
use itertools::Itertools;

use crate::{
    Reading, Remark, Request, Site, grid_engine, pbs, slurm,
    syntax::{self, Opt},
    values,
};

/// No longer file can be a script, so a reader may stop one byte after this.
pub const MAX_BYTES: usize = 4 * limits::SCRIPT + 4;

const FOREIGN: [&str; 7] = ["#BSUB", "#MSUB", "#PJM", "#COBALT", "#OAR", "#FLUX:", "#flux:"];

const PREFIXES: [(Dialect, &str); 4] = [
    (Dialect::Slurm, "#SBATCH"),
    (Dialect::Slurm, "#SLURM"),
    (Dialect::Pbs, "#PBS"),
    (Dialect::GridEngine, "#$"),
];

/// What copying from a web page, or joining files, leaves before a `#`. That line is then a command.
const INVISIBLE: [char; 3] = ['\u{200b}', '\u{2060}', '\u{feff}'];

pub struct Script {
    /// With Unix line ends.
    pub text: String,
    pub dialect: Dialect,
    options: Vec<Opt>,
    warnings: Vec<Remark>,
}

#[derive(Clone, Copy)]
pub enum Setting {
    Queue,
    Account,
    Walltime,
    Features,
    Memory,
    Hosts,
    Dependencies,
}

/// A line that looks like a directive.
struct Line {
    number: usize,
    dialect: Dialect,
    /// What follows the prefix.
    rest: String,
    is_indented: bool,
    follows_a_command: bool,
}

impl Script {
    /// Unless a dialect is given, the directives tell it. A script with none is taken as Slurm's.
    pub fn read(bytes: &[u8], dialect: Option<Dialect>) -> Result<Self, Remark> {
        let text = decode(bytes)?;
        let lines = directive_lines(&text);
        let dialect = dialect.map_or_else(|| detect(&text, &lines), Ok)?;
        let (mut options, mut warnings) = (Vec::new(), Vec::new());
        for line in lines.iter().filter(|line| line.dialect == dialect) {
            if let Some(why) = line.is_ignored() {
                warnings.push(Remark::on(
                    line.number,
                    format!("this directive is ignored, as {dialect} would, because {why}"),
                ));
                continue;
            }
            let split = match dialect {
                Dialect::Slurm => slurm::options,
                Dialect::Pbs => pbs::options,
                Dialect::GridEngine => grid_engine::options,
            };
            let own = syntax::words(&line.rest, dialect).and_then(|words| split(&words));
            let own = own.map_err(|text| Remark::on(line.number, text))?;
            options.extend(own.into_iter().map(|option| Opt { line: line.number, ..option }));
            syntax::within_limit(options.len()).map_err(|text| Remark::on(line.number, text))?;
        }
        let others = lines
            .iter()
            .filter(|line| line.dialect != dialect && line.has_option() && !line.follows_a_command);
        let others = others
            .unique_by(|line| line.dialect)
            .map(|line| (line.number, line.dialect.to_string()));
        for (line, system) in
            others.chain(foreign_line(&text).map(|(line, prefix)| (line, prefix.into())))
        {
            warnings.push(Remark::on(
                line,
                format!(
                    "all {system} directives are ignored, as the script is read as {dialect}'s"
                ),
            ));
        }
        Ok(Self { text, dialect, options, warnings })
    }

    /// Drops the directives that a flag replaces, so that they need not be valid.
    pub fn forget(&mut self, setting: Setting) {
        let names: &[&str] = match (self.dialect, setting) {
            (Dialect::Slurm, Setting::Queue) => &["partition"],
            (Dialect::Slurm, Setting::Account) => &["account"],
            (Dialect::Slurm, Setting::Walltime) => &["time"],
            (Dialect::Slurm, Setting::Features) => &["constraint"],
            (Dialect::Slurm, Setting::Memory) => &["mem", "mem-per-cpu", "mem-per-gpu"],
            (Dialect::Slurm, Setting::Hosts) => &["nodelist"],
            (Dialect::Slurm, Setting::Dependencies) => &["dependency"],
            (_, Setting::Account) => &["A", "P"],
            (Dialect::Pbs, Setting::Queue) => &["q"],
            // These share their options with other settings.
            _ => &[],
        };
        self.options.retain(|option| !names.contains(&option.name));
    }

    /// The queue that it names, whose [`Site`] the other directives are read by.
    pub fn queue(&self) -> Option<String> {
        let name = if self.dialect == Dialect::Slurm { "partition" } else { "q" };
        let value = &self.options.iter().rfind(|option| option.name == name)?.value;
        values::object_name(value.split('@').next()?).ok()
    }

    pub fn request(&self, site: &Site) -> Result<Request, Remark> {
        let mut request = Request::new(site, Some(self.dialect));
        request.warnings.clone_from(&self.warnings);
        match self.dialect {
            Dialect::Slurm => slurm::read(&self.options, site, &mut request),
            Dialect::Pbs => pbs::read(&self.options, site, &mut request),
            Dialect::GridEngine => grid_engine::read(&self.options, site, &mut request),
        }?;
        request.warnings.sort_by_key(|warning| warning.line);
        Ok(request)
    }
}

impl Line {
    fn has_option(&self) -> bool {
        self.dialect != Dialect::GridEngine || self.rest.trim_start().starts_with(syntax::DASHES)
    }

    fn is_ignored(&self) -> Option<&'static str> {
        match self.dialect {
            Dialect::Slurm | Dialect::Pbs if self.follows_a_command => {
                Some("it comes after the first command")
            }
            Dialect::Slurm | Dialect::GridEngine if self.is_indented => Some("it is indented"),
            _ => None,
        }
    }
}

fn decode(bytes: &[u8]) -> Result<String, Remark> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    let text = text.replace(if text.contains('\n') { "\r\n" } else { "\r" }, "\n");
    let at = |fault: char| text.split('\n').position(|line| line.contains(fault)).map(|it| it + 1);
    let is_hidden = |line: &str| line.strip_prefix(INVISIBLE).is_some_and(|it| it.starts_with('#'));
    let (line, problem) = match (at('\0'), at(char::REPLACEMENT_CHARACTER).filter(|_| is_malformed))
    {
        (Some(_), _) => (None, "this is not text in UTF-8: to run a program, put `--` before it"),
        _ if bytes.len() > MAX_BYTES || text.chars().count() > limits::SCRIPT => {
            (None, "a script has 65,536 characters at most: put the rest in a file that it runs")
        }
        (_, Some(line)) => (Some(line), "this is not UTF-8: save the script in that encoding"),
        _ if let Some(before) = text.lines().position(is_hidden) => {
            (Some(before + 1), "an invisible character stands before the #: delete it")
        }
        _ if text.trim().is_empty() => (None, "the script is empty"),
        _ => return Ok(text),
    };
    Err(Remark { line, text: problem.into() })
}

fn directive_lines(text: &str) -> Vec<Line> {
    let (mut found, mut follows_a_command) = (Vec::new(), false);
    let mut lines = (1..).zip(text.lines());
    while let Some((number, line)) = lines.next() {
        let body = line.trim_start();
        let directive = PREFIXES
            .iter()
            .find_map(|&(dialect, prefix)| Some((dialect, body.strip_prefix(prefix)?)));
        // `#$HOME/bin/tool` and `#PBS_O_WORKDIR=x` are commands that have been commented out.
        let is_apart =
            |(_, rest): &(_, &str)| rest.starts_with(|it: char| it.is_whitespace() || it == '-');
        // `#SLURM settings` is a heading.
        let directive = directive
            .filter(|(_, rest)| !body.starts_with("#SLURM") || rest.trim_start().starts_with("-"));
        if let Some((dialect, rest)) = directive.filter(is_apart) {
            let mut rest = rest.to_owned();
            while dialect == Dialect::Pbs
                && let Some(start) = rest.trim_end().strip_suffix('\\')
            {
                rest.truncate(start.len());
                rest += lines.next().map_or("", |(_, more)| more);
            }
            found.push(Line {
                number,
                dialect,
                rest,
                is_indented: body.len() < line.len(),
                follows_a_command,
            });
        }
        // PBS lets a script begin with a colon, in place of `#!`.
        let is_marker = number == 1 && body.starts_with(':');
        follows_a_command |= !(body.is_empty() || body.starts_with('#') || is_marker);
    }
    found
}

fn detect(text: &str, lines: &[Line]) -> Result<Dialect, Remark> {
    let (late, early): (Vec<_>, Vec<_>) =
        lines.iter().filter(|line| line.has_option()).partition(|line| line.follows_a_command);
    let first_of_each = early.into_iter().unique_by(|line| line.dialect).collect_vec();
    match first_of_each[..] {
        [only] => Ok(only.dialect),
        [first, second, ..] => Err(Remark::on(
            second.number,
            format!(
                "the script has directives of both {} and {}: choose with --dialect",
                first.dialect, second.dialect
            ),
        )),
        [] => no_other_system(text)
            .map(|()| late.first().map_or(Dialect::Slurm, |line| line.dialect))
            .map_err(Remark::from),
    }
}

/// The first directive of a system that Berth does not know, by its line and prefix.
fn foreign_line(text: &str) -> Option<(usize, &'static str)> {
    let prefix =
        |line: &str| FOREIGN.into_iter().find(|&it| line.split_whitespace().next() == Some(it));
    (1..).zip(text.lines()).find_map(|(number, line)| Some((number, prefix(line)?)))
}

fn no_other_system(text: &str) -> Reading {
    foreign_line(text).map_or(Ok(()), |(_, prefix)| {
        Err(format!("Berth cannot read {prefix} directives: give their meaning as flags, with --dialect slurm"))
    })
}
