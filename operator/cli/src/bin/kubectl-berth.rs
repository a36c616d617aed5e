//! kubectl runs `kubectl berth` by this name. It hands over to the `berth` beside it.

use std::{
    env, io,
    os::unix::process::CommandExt,
    process::{Command, ExitCode},
};

fn main() -> io::Result<ExitCode> {
    let berth = env::current_exe()?.with_file_name("berth");
    let error = Command::new(&berth).arg0("kubectl berth").args(env::args_os().skip(1)).exec();
    eprintln!("error: cannot run {}: {error}", berth.display());
    Ok(ExitCode::FAILURE)
}
