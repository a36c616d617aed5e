//! Runs the user's command, and copies what it prints to files if asked.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::path::Path;
use std::process::Command;
use std::thread;

use berth_agent::contract::OUTPUT_LOST;
use berth_crds::hpc_job::NO_FILE;

use crate::options::UserCommand;
use crate::process::Supervisor;

/// Returns the command's exit code.
pub async fn run(
    supervisor: Supervisor,
    mut command: UserCommand,
    environment: impl IntoIterator<Item = (&'static str, OsString)>,
) -> u8 {
    let output = command.output.take();
    let error = command.error.take().or_else(|| output.clone()).filter(|file| file != NO_FILE);
    let mut command = Command::from(command);
    command.envs(environment);
    // The fault is the job's, so the line must not start with `FAILURE_PREFIX`.
    let lost = |path: &Path, error: io::Error| {
        eprintln!("berth: cannot save the output to {}: {error}", path.display());
        OUTPUT_LOST
    };
    type Stream = (fn(&mut Command, PipeWriter) -> &mut Command, Box<dyn Write + Send>);
    let streams: [(_, Stream); 2] = [
        (output, (Command::stdout, Box::new(io::stdout()))),
        (error, (Command::stderr, Box::new(io::stderr()))),
    ];
    let mut copies = Vec::new();
    for (path, (connect, log)) in streams {
        let Some(path) = path else { continue };
        let (file, (from, to)) = match append_to(&path).and_then(|file| Ok((file, io::pipe()?))) {
            Ok(ends) => ends,
            Err(error) => return lost(&path, error),
        };
        connect(&mut command, to);
        copies.push((path, thread::spawn(|| copy(from, log, file))));
    }
    let code = supervisor.run(command).await;
    let saved =
        copies.into_iter().map(|(path, copy)| (path, copy.join().expect("copying does not panic")));
    let failures: Vec<_> = saved.filter_map(|(path, saved)| Some((path, saved.err()?))).collect();
    match failures.into_iter().next().map(|(path, error)| lost(&path, error)) {
        Some(failure) if code == 0 => failure,
        _ => code,
    }
}

/// Other tasks and earlier attempts may share the file.
pub fn append_to(path: &Path) -> io::Result<File> {
    path.parent().map(fs::create_dir_all).transpose()?;
    File::options().create(true).append(true).open(path)
}

/// A full disk stops neither the program nor the pod's own log.
fn copy(mut from: PipeReader, mut log: impl Write, mut file: File) -> io::Result<()> {
    let (mut buffer, mut saved) = (vec![0; 1 << 16], Ok(()));
    loop {
        let chunk = match from.read(&mut buffer) {
            Ok(0) => return saved.and_then(|()| file.sync_data()),
            Ok(length) => &buffer[..length],
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            Err(error) => return Err(error),
        };
        saved = saved.and(file.write_all(chunk));
        let _ = log.write_all(chunk).and_then(|()| log.flush());
    }
}
