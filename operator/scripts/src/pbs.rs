//! `#PBS`, by the manuals of `qsub` in PBS Professional and in Torque.

mod resources;

use self::resources::Resources;
use crate::{
    Reading, Remark, Request, Site,
    syntax::{self, Opt},
    values,
};

const OPTIONS: &str = "a= A= b= c= C= d= D= e= f F= h i= I j= J= k= K= l= L= m= M= n N= o= p= P= q= r= R= S= t= T= u= v= V w= W= x X z";

pub fn options(words: &[String]) -> Reading<Vec<Opt>> {
    // `-J 1-9 %2` and `-l a=1, b=2` are each one value.
    let mut joined = Vec::<String>::new();
    for word in words {
        match joined.last_mut() {
            Some(last)
                if word.starts_with('%') && last.ends_with(|it: char| it.is_ascii_digit()) =>
            {
                *last += word
            }
            Some(last) if last.ends_with(',') && !word.starts_with('-') => *last += word,
            _ => joined.push(word.clone()),
        }
    }
    syntax::getopt(&joined, OPTIONS)
}

pub fn read(options: &[Opt], site: &Site, request: &mut Request) -> Result<(), Remark> {
    let (mut resources, mut join) = (Resources::new(site), String::new());
    let has_account = options.iter().any(|option| option.name == "A");
    request.read(options, |request, Opt { name, value, written, .. }| {
        match *name {
            "N" => request.title = Some(value.clone()),
            "q" if value.starts_with('@') => request.ignore(written),
            "q" => {
                request.spec.queue = values::object_name(value.split('@').next().unwrap_or(value))?
            }
            "P" if has_account => request.ignore(written),
            "A" | "P" => request.spec.account = Some(values::object_name(value)?),
            "p" => request.set_priority(value)?,
            "h" => request.spec.suspend = true,
            "n" => request.placement().exclusive = true,
            "l" => syntax::list(value).iter().try_for_each(|item| resources.add(request, item))?,
            "J" | "t" => {
                (request.spec.array, request.is_torque_array) =
                    (Some(values::array(value)?), *name == "t")
            }
            "W" => attributes(request, value)?,
            "d" | "w" => request.directory = Some(value.clone()),
            "o" => request.output = request.file(value),
            "e" => request.error = request.file(value),
            "j" if ["oe", "eo", "n"].contains(&&**value) => join.clone_from(value),
            "j" => return Err(values::expected(value, "oe, eo or n")),
            "S" => request.shell = value.split([',', '@']).next().map(String::from),
            "v" => request.export(syntax::list(value))?,
            "V" => request.keep_environment(written),
            "r" if !values::yes(value)? => request.keep_requeueing(written),
            "r" => {}
            "b" | "c" | "C" | "f" | "i" | "k" | "K" | "m" | "M" | "R" | "X" | "z" => {
                request.ignore(written)
            }
            "I" => return Err("for an interactive job, run berth submit --pty".into()),
            _ => return Err("Berth cannot honour this".into()),
        }
        Ok(())
    })?;
    match &*join {
        "oe" => request.error = None,
        "eo" => request.output = request.error.take(),
        _ => {}
    }
    request.joins_output = matches!(&*join, "oe" | "eo");

    // Its chunks can be laid out only now, and the last option that bears on them takes any blame.
    let last =
        options.iter().rposition(|option| option.name == "l" && resources::shapes(&option.value));
    resources.finish(request).map_err(|text| Remark::new(last.map(|at| options[at].line), &text))
}

fn attributes(request: &mut Request, text: &str) -> Reading {
    let mut is_dependency = false;
    for item in syntax::list(text) {
        let (name, value) = syntax::pair(&item);
        // The clauses of a dependency have commas between them too.
        let continues = is_dependency && !item.contains('=');
        is_dependency = continues || name == "depend";
        match name {
            _ if is_dependency => request.spec.after.extend(values::dependencies(if continues {
                name
            } else {
                value
            })?),
            "max_run_subjobs" => {
                request.spec.array.as_mut().ok_or("put it after -J")?.parallelism =
                    Some(values::count(value)?);
            }
            "x" if value.eq_ignore_ascii_case("naccesspolicy:singlejob") => {
                request.placement().exclusive = true
            }
            "block"
            | "group_list"
            | "umask"
            | "sandbox"
            | "run_count"
            | "tolerate_node_failures" => request.ignore(&item),
            _ => return Err(format!("Berth cannot honour {name}")),
        }
    }
    Ok(())
}
