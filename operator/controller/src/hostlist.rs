//! Node names as Slurm writes them: `n[01-16,20],login`.

use itertools::Itertools;

/// A name as its prefix and its trailing digits. Sorting by it puts `n2` before `n10`.
pub fn natural_order(name: &str) -> (&str, usize, &str) {
    let prefix = name.trim_end_matches(|c: char| c.is_ascii_digit());
    let digits = &name[prefix.len()..];
    (prefix, digits.len(), digits)
}

pub fn compress<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let sorted = names.map(natural_order).sorted();
    let families = sorted.chunk_by(|&(prefix, length, _)| (prefix, length == 0));
    let family = |((prefix, _), members): ((&str, _), _)| {
        let numbers = Iterator::map(members, |(_, _, digits)| (digits, digits));
        let runs: Vec<_> = numbers
            .coalesce(|a, b| if follows(a.1, b.0) { Ok((a.0, b.1)) } else { Err((a, b)) })
            .collect();
        let run = |(first, last): &(&str, &str)| {
            if first == last { first.to_string() } else { format!("{first}-{last}") }
        };
        match runs[..] {
            [(first, last)] if first == last => format!("{prefix}{first}"),
            _ => format!("{prefix}[{}]", runs.iter().map(run).join(",")),
        }
    };
    families.into_iter().map(family).join(",")
}

/// Whether `next` is one more than `number`, with the same zero padding.
fn follows(number: &str, next: &str) -> bool {
    let width = number.len();
    number.parse::<u32>().is_ok_and(|value| format!("{:0width$}", u64::from(value) + 1) == next)
}

#[cfg(test)]
mod tests {
    use super::compress;

    #[test]
    fn runs_become_ranges_and_keep_their_padding() {
        for (names, expected) in [
            ("n1", "n1"),
            ("n10 n9 n8 n3", "n[3,8-10]"),
            ("b009 b010 b11", "b[11,009-010]"),
            ("login n n1 n2", "login,n,n[1-2]"),
            ("a.example b.example", "a.example,b.example"),
        ] {
            assert_eq!(compress(names.split(' ')), expected);
        }
    }
}
