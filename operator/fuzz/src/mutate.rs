//! Small random edits to an input.

use std::ops::Range;

use fastrand::Rng;

const LONGEST: usize = 8192;

/// Around the ends of integer types and of Berth's own limits.
const NUMBERS: &str =
    "0 1 2 3 7 -1 +1 007 0.5 1. 1e9 1e400 NaN inf 60 255 65536 99999 100001 999999
    1000000 1000001 999999999 2147483648 4000000000 4294967295 4294967296 9223372036854775807
    18446744073709551615 18446744073709551616 340282366920938463463374607431768211456";

/// White space, and what editors and other scripts bring. The lower case of `İ` is longer than it.
const ODDITIES: [&str; 16] = [
    " ", "\t", "\n", "\r", "\r\n", "\0", "\\", "\"", "é", "İ", "٣", "日", "🚀", "\u{a0}",
    "\u{feff}", "\u{2013}",
];

pub fn offspring(parents: &[Vec<u8>], tokens: &[&str], random: &mut Rng) -> Vec<u8> {
    let mut input = parents[random.usize(..parents.len())].clone();
    // Most get one edit, and so get past a parser's first checks.
    for _ in 0..=random.u8(..).trailing_zeros() {
        let at = random.usize(..=input.len());
        let token = random.choice(tokens).map_or(&[][..], |it| it.as_bytes());
        let (old, new) = match random.u8(..10) {
            0 => (at..at, token.to_vec()),
            1 => (run(&input, at, u8::is_ascii_alphabetic), token.to_vec()),
            2..=4 => {
                let numbers = Vec::from_iter(NUMBERS.split_whitespace());
                let number = numbers[random.usize(..numbers.len())];
                (run(&input, at, u8::is_ascii_digit), number.into())
            }
            5 => (at..at, ODDITIES[random.usize(..ODDITIES.len())].into()),
            6 => (at..input.len().min(at + 1), vec![random.u8(..)]),
            7 => (stretch(&input, at, random), Vec::new()),
            8 => (at..at, input[stretch(&input, at, random)].repeat(1 << random.u8(..10))),
            _ => {
                let other = &parents[random.usize(..parents.len())];
                let from = random.usize(..=other.len());
                (at..at, other[stretch(other, from, random)].to_vec())
            }
        };
        input.splice(old, new);
        input.truncate(LONGEST);
    }
    input
}

/// The next run of bytes of a kind, which is empty at the end.
fn run(input: &[u8], from: usize, is_of_kind: fn(&u8) -> bool) -> Range<usize> {
    let start = from + input[from..].iter().take_while(|it| !is_of_kind(it)).count();
    start..start + input[start..].iter().take_while(|it| is_of_kind(it)).count()
}

fn stretch(input: &[u8], from: usize, random: &mut Rng) -> Range<usize> {
    let longest = 1 << random.u8(..7);
    from..input.len().min(from + random.usize(1..=longest))
}
