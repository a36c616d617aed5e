//! From what one connection brings of a log, to the lines that are new.

use jiff::Timestamp;

/// A longer line is passed on in pieces, and other pods' lines may come between them.
const LONGEST_LINE: usize = 1 << 20;

pub struct Lines<'a> {
    prefix: &'a str,
    /// The kubelet's stamp on the last line that was passed on.
    reached: &'a mut Option<Timestamp>,
    /// Lines up to this stamp came by an earlier connection.
    repeats_until: Option<Timestamp>,
    is_within_a_line: bool,
    pending: Vec<u8>,
}

impl<'a> Lines<'a> {
    pub fn new(prefix: &'a str, reached: &'a mut Option<Timestamp>) -> Self {
        let repeats_until = *reached;
        Self { prefix, reached, repeats_until, is_within_a_line: false, pending: Vec::new() }
    }

    /// Returns what can be printed now.
    pub fn push(&mut self, chunk: &[u8]) -> Vec<u8> {
        let last_end = chunk.iter().rposition(|&byte| byte == b'\n');
        let whole = last_end.map(|at| self.pending.len() + at + 1);
        self.pending.extend_from_slice(chunk);
        let overflow = Some(self.pending.len()).filter(|&it| it > LONGEST_LINE);
        self.take(whole.or(overflow).unwrap_or(0))
    }

    /// A last line that has no end. Another connection would bring it again.
    pub fn rest(mut self) -> Vec<u8> {
        let reached = *self.reached;
        let mut rest = self.take(self.pending.len());
        *self.reached = reached;
        rest.extend((self.is_within_a_line && !self.prefix.is_empty()).then_some(b'\n'));
        rest
    }

    /// Puts the prefix in place of each line's stamp.
    fn take(&mut self, length: usize) -> Vec<u8> {
        let mut text = Vec::with_capacity(length);
        for line in self.pending[..length].split_inclusive(|&byte| byte == b'\n') {
            let is_start = !std::mem::replace(&mut self.is_within_a_line, !line.ends_with(b"\n"));
            let (stamp, line) = split_stamp(line)
                .filter(|_| is_start)
                .map_or((None, line), |(at, rest)| (Some(at), rest));
            self.repeats_until.take_if(|until| stamp.is_some_and(|at| at > *until));
            if self.repeats_until.is_none() {
                *self.reached = stamp.max(*self.reached);
                text.extend_from_slice(if is_start { self.prefix.as_bytes() } else { &[] });
                text.extend_from_slice(line);
            }
        }
        self.pending.drain(..length);
        text
    }
}

fn split_stamp(line: &[u8]) -> Option<(Timestamp, &[u8])> {
    let gap = line.iter().take(40).position(|&byte| byte == b' ')?;
    Some((str::from_utf8(&line[..gap]).ok()?.parse().ok()?, &line[gap + 1..]))
}

#[cfg(test)]
mod tests {
    use berth_fuzz::Fuzz;

    use super::*;

    /// With the kubelet's stamps, a second apart.
    fn stamped(output: &[u8]) -> Vec<u8> {
        let lines = (0..).zip(output.split_inclusive(|&byte| byte == b'\n'));
        let stamp = |second| format!("{} ", Timestamp::from_second(second).unwrap()).into_bytes();
        lines.flat_map(|(second, line)| [stamp(second), line.to_vec()].concat()).collect()
    }

    #[test]
    fn fuzz_output_is_printed_once_wherever_the_connection_breaks() {
        let samples = &["step 1\n\n2030-01-01T00:00:00Z a stamp of its own\n50%\r100%\n"];
        Fuzz { cases: 2000, samples, tokens: "Z T : 1970-01-01T00:00:09Z" }.bytes(|output| {
            let (log, mut reached, mut printed) = (stamped(output), None, Vec::new());
            let mut random = fastrand::Rng::with_seed(log.len() as u64);
            for end in [random.usize(..=log.len()), log.len()] {
                let mut lines = Lines::new("", &mut reached);
                printed
                    .extend(log[..end].chunks(random.usize(1..50)).flat_map(|it| lines.push(it)));
                if end == log.len() && printed.len() < output.len() {
                    printed.extend(lines.rest());
                }
            }
            assert_eq!(printed.escape_ascii().to_string(), output.escape_ascii().to_string());
            output.ends_with(b"\n")
        });
    }

    #[test]
    fn an_endless_line_is_passed_on_and_not_kept() {
        let mut reached = None;
        let mut lines = Lines::new("[task 1] ", &mut reached);
        let mut printed = lines.push(&stamped(b"x"));
        for _ in 0..64 {
            printed.extend(lines.push(&[b'x'; 1 << 16]));
            assert!(lines.pending.len() <= LONGEST_LINE);
        }
        printed.extend(lines.rest());
        assert!(printed == format!("[task 1] x{}\n", "x".repeat(64 << 16)).as_bytes());
    }
}
