//! Sends commands that a person has typed, and keeps their replies whole.

use std::time::Duration;

use redis::Value;

use crate::link::{Link, LinkError, command};

pub type Words = Vec<Vec<u8>>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply {
    Nil,
    Integer(i64),
    /// A status, or any other value that is not data, such as a double.
    Status(String),
    Bytes(Vec<u8>),
    /// A map is a list of its names and values.
    List(Vec<Self>),
    Error(String),
}

/// A cluster's answer that a key is on another server.
#[derive(Debug, PartialEq, Eq)]
pub struct Redirect<'a> {
    /// An address or a DNS name.
    pub host: &'a str,
    /// The slot is on its way there, and the command must follow an `ASKING`.
    pub is_ask: bool,
}

impl Reply {
    fn of(value: Value) -> Self {
        let list = |items: Vec<Value>| Self::List(items.into_iter().map(Self::of).collect());
        match value {
            Value::Nil => Self::Nil,
            Value::Int(number) => Self::Integer(number),
            Value::Boolean(truth) => Self::Integer(truth.into()),
            Value::Okay => Self::Status("OK".into()),
            Value::SimpleString(text) => Self::Status(text),
            Value::Double(number) => Self::Status(number.to_string()),
            Value::BulkString(bytes) | Value::BigNumber(bytes) => Self::Bytes(bytes),
            Value::VerbatimString { text, .. } => Self::Bytes(text.into_bytes()),
            Value::Array(items) | Value::Set(items) | Value::Push { data: items, .. } => {
                list(items)
            }
            Value::Map(pairs) => list(pairs.into_iter().flat_map(<[_; 2]>::from).collect()),
            Value::Attribute { data, .. } => Self::of(*data),
            Value::ServerError(error) => {
                let details = error.details().unwrap_or_default();
                Self::Error(format!("{} {details}", error.code()))
            }
            other => Self::Status(format!("{other:?}")),
        }
    }

    /// Also for one that failed inside a transaction.
    pub fn has_error(&self) -> bool {
        match self {
            Self::Error(_) => true,
            Self::List(items) => items.iter().any(Self::has_error),
            _ => false,
        }
    }

    pub fn redirect(&self) -> Option<Redirect<'_>> {
        let Self::Error(text) = self else {
            return None;
        };
        let [code @ ("MOVED" | "ASK"), _slot, target] = text.split(' ').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        Some(Redirect {
            host: target.rsplit_once(':')?.0.trim_matches(['[', ']']),
            is_ask: code == "ASK",
        })
    }
}

/// It has no deadline, since a command may be meant to block.
pub async fn send(link: &Link, words: &Words) -> Result<Reply, LinkError> {
    let mut replies = link.send(vec![command(words)], Duration::MAX).await?;
    Ok(match replies.pop() {
        Some(Ok(value)) => Reply::of(value),
        Some(Err(refusal)) => Reply::Error(refusal),
        None => Reply::Nil,
    })
}

/// Whether the connection still works. Any answer will do.
pub async fn is_alive(link: &Link) -> bool {
    link.batch([command(["PING"])]).await.is_ok()
}

/// What a command does to its connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    None,
    /// It chooses the user, the database or the protocol of the commands after it.
    SetsUp,
    Resets,
    BeginsTransaction,
    EndsTransaction,
    /// The server no longer gives one reply to each command.
    Streams,
}

pub fn effect(words: &Words) -> Effect {
    let word = |index: usize| words.get(index).map(|it| it.to_ascii_uppercase());
    match (word(0).unwrap_or_default().as_slice(), word(1).as_deref()) {
        (b"AUTH" | b"HELLO" | b"SELECT", _) => Effect::SetsUp,
        (b"RESET", _) => Effect::Resets,
        (b"MULTI", _) => Effect::BeginsTransaction,
        (b"EXEC" | b"DISCARD", _) => Effect::EndsTransaction,
        (b"MONITOR" | b"SYNC" | b"PSYNC" | b"REPLCONF", _)
        | (b"SUBSCRIBE" | b"PSUBSCRIBE" | b"SSUBSCRIBE", _)
        | (b"UNSUBSCRIBE" | b"PUNSUBSCRIBE" | b"SUNSUBSCRIBE", _)
        | (b"CLIENT", Some(b"REPLY"))
        | (b"SCRIPT", Some(b"DEBUG")) => Effect::Streams,
        _ => Effect::None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_redirect_names_its_host() {
        for (error, expected) in [
            ("MOVED 3 10.0.0.1:6379", Some(("10.0.0.1", false))),
            (
                "ASK 3 a-0-0-0.a-members:6379",
                Some(("a-0-0-0.a-members", true)),
            ),
            ("MOVED 3 fd00::1:6379", Some(("fd00::1", false))),
            ("MOVED 3", None),
            ("ERR no such:key", None),
        ] {
            let reply = Reply::Error(error.into());
            let found = reply.redirect().map(|it| (it.host, it.is_ask));
            assert_eq!(found, expected, "{error}");
        }
    }
}
