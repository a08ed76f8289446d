//! `cli`: one command, the lines of stdin, or a prompt.

mod show;
mod words;

use std::ffi::OsString;
use std::io::{BufRead, IsTerminal};
use std::process::ExitCode;

use rediskube_service::Batch;
use rediskube_service::cluster::{ClusterId, Console, ConsoleError, Reply, Words};
use rustyline::error::ReadlineError;
use tokio::task::block_in_place;

use super::operation::{self, tell};
use super::{Kubernetes, print};
use crate::resources::cluster::errors::Operation;

#[derive(clap::Args)]
pub struct Args {
    /// NAMESPACE/NAME
    cluster: ClusterId,
    /// The member to connect to, such as sessions-0-1, in place of the first primary.
    #[arg(long)]
    member: Option<String>,
    /// Print replies as they are, which is the default when stdout is not a terminal.
    #[arg(long)]
    raw: bool,
    #[command(flatten)]
    kubernetes: Kubernetes,
    /// The command. With none, commands are read from stdin.
    #[arg(last = true)]
    command: Vec<OsString>,
}

/// Each is its exit code.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Outcome {
    Done = 0,
    /// The command was malformed, or a server answered with an error.
    Refused = 1,
    Disconnected = 2,
}

struct Session {
    console: Console,
    is_raw: bool,
}

pub async fn run(args: Args) -> ExitCode {
    let (connection, batch) = (args.kubernetes.connect(None), Batch::default());
    let (id, scope) = (&args.cluster, operation::scope(&connection, &batch));
    let mut session = match Console::open(scope, id, args.member.as_deref()).await {
        Ok(console) => Session {
            console,
            is_raw: args.raw || !std::io::stdout().is_terminal(),
        },
        Err(error) => {
            operation::fail(Operation::Connect, id, error);
            return ExitCode::from(Outcome::Disconnected as u8);
        }
    };
    let outcome = if let Err(error) = session.console.connect().await {
        failed(&error)
    } else if !args.command.is_empty() {
        let words = args.command.into_iter().map(OsString::into_encoded_bytes);
        session.send(&words.collect()).await
    } else if std::io::stdin().is_terminal() {
        session.prompt().await.unwrap_or_else(unreadable)
    } else {
        session.script().await.unwrap_or_else(unreadable)
    };
    ExitCode::from(outcome as u8)
}

impl Session {
    /// The history stays in memory, since a command may hold a password.
    async fn prompt(&mut self) -> Result<Outcome, ReadlineError> {
        let mut editor = rustyline::DefaultEditor::new()?;
        let prompt = format!("{}> ", self.console.member());
        loop {
            let line = match block_in_place(|| editor.readline(&prompt)) {
                Err(ReadlineError::Interrupted) => continue,
                Err(ReadlineError::Eof) => return Ok(Outcome::Done),
                line => line?,
            };
            editor.add_history_entry(&line)?;
            // Several lines may have been pasted at once.
            for line in line.lines() {
                match self.line(line.as_bytes()).await {
                    Some(Outcome::Done) => {}
                    Some(_) => break,
                    None => return Ok(Outcome::Done),
                }
            }
        }
    }

    /// It stops at the first failure, since later lines may count on the earlier ones.
    async fn script(&mut self) -> std::io::Result<Outcome> {
        let mut lines = std::io::stdin().lock().split(b'\n');
        while let Some(line) = block_in_place(|| lines.next()).transpose()? {
            match self.line(&line).await {
                Some(Outcome::Done) => {}
                last => return Ok(last.unwrap_or(Outcome::Done)),
            }
        }
        Ok(Outcome::Done)
    }

    /// `None` when the line asks to leave.
    async fn line(&mut self, line: &[u8]) -> Option<Outcome> {
        let leaves = |word: &[u8]| {
            [b"quit", b"exit"]
                .iter()
                .any(|it| word.eq_ignore_ascii_case(*it))
        };
        match words::split(line) {
            Ok(words) if words.is_empty() => Some(Outcome::Done),
            Ok(words) if matches!(&words[..], [word] if leaves(word)) => None,
            Ok(words) => Some(self.send(&words).await),
            Err(cause) => {
                tell(&format!("error: {cause}"));
                Some(Outcome::Refused)
            }
        }
    }

    async fn send(&mut self, words: &Words) -> Outcome {
        let answer = match Box::pin(self.console.send(words)).await {
            Ok(answer) => answer,
            Err(error) => return failed(&error),
        };
        if let Some(member) = answer.redirected_to.filter(|_| !self.is_raw) {
            tell(&format!("-> {member}"));
        }
        match &answer.reply {
            reply @ Reply::Error(_) => tell(show::for_people(reply).trim_end()),
            reply if self.is_raw => drop(print(&show::raw(reply))),
            reply => drop(print(&show::for_people(reply))),
        }
        match answer.reply.has_error() {
            true => Outcome::Refused,
            false => Outcome::Done,
        }
    }
}

fn failed(error: &ConsoleError) -> Outcome {
    tell(&format!("error: {error}"));
    match error {
        ConsoleError::Streams | ConsoleError::RedirectInTransaction(_) => Outcome::Refused,
        _ => Outcome::Disconnected,
    }
}

fn unreadable(error: impl std::fmt::Display) -> Outcome {
    tell(&format!("error: cannot read a command: {error}"));
    Outcome::Refused
}
