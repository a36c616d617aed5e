//! From a directive's text to its options.

use berth_crds::Dialect;

use crate::Reading;

/// A hyphen, and what word processors turn one into.
pub const DASHES: [char; 5] = ['-', '\u{2010}', '\u{2013}', '\u{2014}', '\u{2212}'];
const CURLY_QUOTES: [char; 4] = ['\u{2018}', '\u{2019}', '\u{201c}', '\u{201d}'];

/// Of a script. Each keeps a copy of its words, and some take milliseconds to read.
const MAX_OPTIONS: usize = 500;

#[derive(Clone, Debug)]
pub struct Opt {
    pub line: usize,
    /// Its long name, if it has one.
    pub name: &'static str,
    pub value: String,
    /// As the script has it, for messages.
    pub written: String,
}

impl Opt {
    pub fn new(name: &'static str, value: &str, written: &[String]) -> Self {
        Self { line: 0, name, value: value.into(), written: written.join(" ") }
    }
}

pub fn within_limit(options: usize) -> Reading {
    (options <= MAX_OPTIONS)
        .then_some(())
        .ok_or_else(|| format!("a script has {MAX_OPTIONS} options at most"))
}

/// Splits as a shell would, but expands nothing.
pub fn words(text: &str, dialect: Dialect) -> Reading<Vec<String>> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        match character {
            '\\' => word.get_or_insert_default().extend(characters.next()),
            _ if quote == Some(character) => quote = None,
            _ if quote.is_some() => word.get_or_insert_default().push(character),
            '"' | '\'' => (quote, word) = (Some(character), word.or(Some(String::new()))),
            '#' if word.is_none() || dialect != Dialect::Pbs => break,
            _ if character.is_whitespace() => words.extend(word.take()),
            _ if CURLY_QUOTES.contains(&character) || DASHES[1..].contains(&character) => {
                return Err(format!(
                    "{character} is a word processor's character: type a plain - or quote"
                ));
            }
            _ => word.get_or_insert_default().push(character),
        }
    }
    match quote {
        Some(quote) => Err(format!("a {quote} is not closed")),
        None => Ok(words.into_iter().chain(word).collect()),
    }
}

/// One entry of a table such as `"N,nodes= H,hold nice?"`: `=` takes a value, and `?` may.
#[derive(Clone, Copy)]
struct Known {
    short: Option<char>,
    name: &'static str,
    needs_value: bool,
    may_have_value: bool,
}

fn known(table: &'static str) -> impl Iterator<Item = Known> {
    table.split_whitespace().map(|entry| {
        let names = entry.trim_end_matches(['=', '?']);
        let (short, name) = names.split_once(',').unwrap_or((names, names));
        Known {
            short: short.parse().ok(),
            name,
            needs_value: entry.ends_with('='),
            may_have_value: names != entry,
        }
    })
}

/// Reads options as `getopt_long` does: glued, clustered or abbreviated.
pub fn getopt(words: &[String], table: &'static str) -> Reading<Vec<Opt>> {
    let (mut options, mut at) = (Vec::new(), 0);
    while let Some(word) = words.get(at) {
        let start = at;
        let mut given = Vec::new();
        if let Some(long) = word.strip_prefix("--").filter(|long| !long.is_empty()) {
            let (name, value) =
                long.split_once('=').map_or((long, None), |(name, value)| (name, Some(value)));
            given.push((by_prefix(name, table)?, value));
        } else if let Some(mut cluster) =
            word.strip_prefix('-').filter(|it| !it.is_empty()).map(str::chars)
        {
            while let Some(short) = cluster.next() {
                let option =
                    known(table).find(|it| it.short == Some(short)).ok_or_else(|| unknown(word))?;
                given.push((
                    option,
                    Some(cluster.as_str()).filter(|rest| option.may_have_value && !rest.is_empty()),
                ));
                within_limit(options.len() + given.len())?;
                if option.may_have_value {
                    break;
                }
            }
        } else {
            return Err(stray(word));
        }
        for (option, glued) in given {
            let value = match glued {
                Some(_) if !option.may_have_value => {
                    return Err(format!("--{} takes no value", option.name));
                }
                None if option.needs_value => {
                    at += 1;
                    words.get(at).ok_or_else(|| format!("{word} needs a value"))?
                }
                _ => glued.unwrap_or(""),
            };
            options.push(Opt::new(option.name, value, &words[start..=at]));
        }
        at += 1;
    }
    Ok(options)
}

fn by_prefix(prefix: &str, table: &'static str) -> Reading<Known> {
    let matches: Vec<_> =
        known(table).filter(|it| it.name.len() > 1 && it.name.starts_with(prefix)).collect();
    match (matches.iter().find(|it| it.name == prefix), &matches[..]) {
        (Some(&exact), _) | (_, &[exact]) => Ok(exact),
        (_, []) => Err(unknown(&format!("--{prefix}"))),
        (_, [one, another, ..]) => Err(format!(
            "--{prefix} is ambiguous: it could be --{} or --{}",
            one.name, another.name
        )),
    }
}

pub fn unknown(word: &str) -> String {
    format!("{word} is not an option that Berth knows")
}

pub fn stray(word: &str) -> String {
    format!(
        "{word:?} is not an option: put no space around =, quote a value that has spaces, and put # before a comment"
    )
}

/// Splits at the commas that are not in quotes, and takes the quotes off.
pub fn list(text: &str) -> Vec<String> {
    let mut quote = None;
    let items = text.split(|character| {
        match quote {
            Some(open) if open == character => quote = None,
            None if matches!(character, '"' | '\'') => quote = Some(character),
            _ => {}
        }
        character == ',' && quote.is_none()
    });
    let unquote = |item: &str| {
        let (name, value) = item.split_once('=')?;
        let inner =
            ['"', '\''].into_iter().find_map(|it| value.strip_prefix(it)?.strip_suffix(it))?;
        Some(format!("{name}={inner}"))
    };
    items
        .map(str::trim)
        .filter(|item| !item.is_empty())
        .map(|item| unquote(item).unwrap_or(item.into()))
        .collect()
}

/// A name and its value, which is empty if there is no `=`.
pub fn pair(item: &str) -> (&str, &str) {
    item.split_once('=').unwrap_or((item, ""))
}
