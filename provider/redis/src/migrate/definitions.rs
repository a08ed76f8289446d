//! What a shard holds beside its keys, and a move of keys leaves behind.

use std::collections::{BTreeMap, BTreeSet};

use crate::Error;
use redis::Value;
use rediskube_model::cluster::Engine;

use super::Move;
use crate::inspect::or_unknown;
use crate::link::{Link, LinkError, command, list, pairs, text};

/// Nothing from a server that lacks the command.
async fn ask(link: &Link, words: &[&str]) -> Result<Value, LinkError> {
    or_unknown(
        link.batch([command(words)])
            .await?
            .pop()
            .unwrap_or(Ok(Value::Nil)),
    )
}

/// The code of each library, by its name.
async fn libraries(link: &Link) -> Result<BTreeMap<String, String>, LinkError> {
    let reply = ask(link, &["FUNCTION", "LIST", "WITHCODE"]).await?;
    let libraries = list(&reply).iter().map(pairs);
    Ok(libraries
        .filter_map(|mut library| {
            library
                .remove("library_name")
                .zip(library.remove("library_code"))
        })
        .collect())
}

/// A library that the target has under the same name stays as it is.
pub(super) async fn copy_functions(of: &Move<'_>) -> Result<(), Error> {
    let (wanted, present) =
        tokio::try_join!(libraries(&of.source.link), libraries(&of.target.link))?;
    for (name, code) in wanted
        .iter()
        .filter(|(name, _)| !present.contains_key(*name))
    {
        match of
            .target
            .link
            .run(command(["FUNCTION", "LOAD", code]))
            .await
        {
            Err(LinkError::Refused(refusal)) if refusal.starts_with("ERR") => {
                return Err(Error::LibraryRefused {
                    library: name.clone(),
                    refusal,
                });
            }
            outcome => drop(outcome?),
        }
    }
    Ok(())
}

/// Redis cannot give out an index's exact definition. Valkey's module spreads its indexes by itself.
pub(super) async fn check_indexes(of: &Move<'_>) -> Result<(), Error> {
    if of.source.server.version.engine == Engine::Valkey {
        return Ok(());
    }
    let indexes = async |link: &Link| {
        let reply = ask(link, &["FT._LIST"]).await?;
        Ok::<BTreeSet<String>, LinkError>(list(&reply).iter().map(text).collect())
    };
    let (wanted, present) = tokio::try_join!(indexes(&of.source.link), indexes(&of.target.link))?;
    match wanted.difference(&present).next() {
        Some(index) => Err(Error::IndexIsMissing(index.clone())),
        None => Ok(()),
    }
}
