//! The far end of a remote command.

use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use bytes::Bytes;
use rustix::process::Signal;
use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe;
use tokio::sync::mpsc;

use super::{FromCommand, INPUT_WINDOW, STAND_IN, ToCommand, UNREACHABLE, read_chunk};
use crate::environment::Environment;
use crate::net::{Connection, Launch, Listener, Receiver, Request, Sender};
use crate::process::{Child, Children, Family};

/// Runs every command that the gang asks for. Never returns.
pub async fn serve(mut listener: Listener, children: Children, environment: Environment) {
    let environment = Arc::new(environment);
    loop {
        // A pod joins one leader, once: a later `Join` is hung up on.
        if let (Request::Launch(launch), connection) = listener.next().await {
            let (children, environment) = (children.clone(), environment.clone());
            tokio::spawn(async move {
                match Shell::start(launch, &children, &environment) {
                    Ok(shell) => shell.attend(connection).await,
                    Err(error) => apologise(connection, error).await,
                }
            });
        }
    }
}

struct Shell {
    child: Child,
    stdin: pipe::Sender,
    stdout: pipe::Receiver,
    stderr: pipe::Receiver,
}

impl Shell {
    fn start(launch: Launch, children: &Children, environment: &Environment) -> io::Result<Self> {
        let (its_stdin, stdin) = io::pipe()?;
        let (stdout, its_stdout) = io::pipe()?;
        let (stderr, its_stderr) = io::pipe()?;
        // Other shells drop the functions that a batch script has exported.
        let mut command =
            Command::new(if launch.variables.is_empty() { "/bin/sh" } else { crate::mpi::shell() });
        command
            .arg("-c")
            .arg(launch.script)
            .envs(environment)
            .envs(launch.variables)
            .process_group(0);
        // The script may have made it on a disk that only its own node has.
        launch
            .directory
            .filter(|it| Path::new(it).is_dir())
            .into_iter()
            .for_each(|it| _ = command.current_dir(it));
        command.stdin(its_stdin).stdout(its_stdout).stderr(its_stderr);
        Ok(Self {
            stdin: pipe::Sender::from_owned_fd(stdin.into())?,
            stdout: pipe::Receiver::from_owned_fd(stdout.into())?,
            stderr: pipe::Receiver::from_owned_fd(stderr.into())?,
            child: children.spawn(command)?,
        })
    }

    /// Connects the command to its caller, and ends it if the caller goes first.
    async fn attend(self, mut connection: Connection) {
        let family = Family::led_by(self.child.pid());
        let sender = &connection.sender;
        let (input, queued_input) = mpsc::channel(INPUT_WINDOW);

        let finish = async {
            tokio::try_join!(
                send_output(self.stdout, FromCommand::Stdout, sender),
                send_output(self.stderr, FromCommand::Stderr, sender),
            )?;
            io::Result::Ok(self.child.exit_code().await)
        };
        let outcome = tokio::select! {
            outcome = finish => outcome,
            Err(error) = obey(&mut connection.receiver, input, family) => Err(error),
            Err(error) = feed(self.stdin, queued_input, sender) => Err(error),
        };
        match outcome {
            Ok(code) => conclude(connection, code).await,
            Err(_) => family.end().await,
        }
    }
}

/// Acts on the caller's messages, never waiting for the command, until the connection fails.
async fn obey(
    receiver: &mut Receiver,
    input: mpsc::Sender<Bytes>,
    family: Family,
) -> io::Result<()> {
    let mut input = Some(input);
    loop {
        match receiver.receive().await? {
            ToCommand::Input(chunk) => input
                .as_ref()
                .and_then(|queue| queue.try_send(chunk).ok())
                .ok_or_else(|| io::Error::other("input out of turn"))?,
            ToCommand::EndOfInput => input = None,
            ToCommand::Signal(number) => {
                if let Some(signal) = Signal::from_named_raw(number) {
                    family.signal_group(signal);
                }
            }
        }
    }
}

async fn feed(
    mut stdin: pipe::Sender,
    mut queue: mpsc::Receiver<Bytes>,
    sender: &Sender,
) -> io::Result<()> {
    while let Some(chunk) = queue.recv().await {
        // Once the command closes its input, withholding the answer stops the caller reading more.
        if stdin.write_all(&chunk).await.is_ok() {
            sender.send(&FromCommand::InputTaken).await?;
        }
    }
    Ok(())
}

async fn send_output(
    mut pipe: pipe::Receiver,
    message: fn(Bytes) -> FromCommand,
    sender: &Sender,
) -> io::Result<()> {
    while let Some(chunk) = read_chunk(&mut pipe).await? {
        sender.send(&message(chunk)).await?;
    }
    Ok(())
}

async fn apologise(connection: Connection, error: io::Error) {
    let line = format!("{STAND_IN}: cannot run /bin/sh on {}: {error}\n", connection.own_address);
    if connection.sender.send(&FromCommand::Stderr(line.into())).await.is_ok() {
        conclude(connection, UNREACHABLE).await;
    }
}

async fn conclude(mut connection: Connection, code: u8) {
    // Closing first, with input unread, would reset the connection and lose the last output.
    if connection.sender.send(&FromCommand::Exited(code)).await.is_ok() {
        connection.receiver.closed().await;
    }
}
