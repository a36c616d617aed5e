//! Runs the user's command, and copies what it prints to a file if asked.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, PipeReader, Read, Write};
use std::path::Path;
use std::process::Command;
use std::thread::{self, JoinHandle};

use berth_agent::contract::OUTPUT_LOST;

use crate::options::UserCommand;
use crate::process::Supervisor;

/// Returns the command's exit code.
pub async fn run(
    supervisor: Supervisor,
    mut command: UserCommand,
    environment: impl IntoIterator<Item = (&'static str, OsString)>,
) -> u8 {
    let (path, mut command) = (command.output.take(), Command::from(command));
    command.envs(environment);
    let Some(path) = path else { return supervisor.run(command).await };
    // The fault is the job's, so the line must not start with `FAILURE_PREFIX`.
    let lost = |error| {
        eprintln!("berth: cannot save the output to {}: {error}", path.display());
        OUTPUT_LOST
    };
    let copies = match intercept(&mut command, &path) {
        Ok(copies) => copies,
        Err(error) => return lost(error),
    };
    let code = supervisor.run(command).await;
    let saved = copies.map(|copy| copy.join().expect("copying does not panic"));
    match saved.into_iter().find_map(Result::err).map(lost) {
        Some(failure) if code == 0 => failure,
        _ => code,
    }
}

fn intercept(command: &mut Command, path: &Path) -> io::Result<[JoinHandle<io::Result<()>>; 2]> {
    path.parent().map(fs::create_dir_all).transpose()?;
    // Other tasks and earlier attempts may share the file.
    let file = File::options().create(true).append(true).open(path)?;
    let ((from_out, out), (from_err, err)) = (io::pipe()?, io::pipe()?);
    command.stdout(out).stderr(err);
    let same_file = file.try_clone()?;
    Ok([
        thread::spawn(|| copy(from_out, io::stdout(), file)),
        thread::spawn(|| copy(from_err, io::stderr(), same_file)),
    ])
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
