//! Asks one original server what it is.

use rediskube_model::acl::DEFAULT_USER;
use rediskube_model::digest::sha256_hex;
use rediskube_model::layout::Role;

use crate::access::{self, Candidate};
use crate::listeners::Listener;
use crate::sources::Sources;
use rediskube_kubernetes::api::Api;
use rediskube_redis::original::{self, Portrait};
use rediskube_redis::{LinkError, READER_NAME};

pub struct Probe<'a> {
    pub listener: Listener<'a>,
    pub answer: Answer,
}

pub enum Answer {
    Given(Box<Facts>),
    /// It is Redis, and no login works.
    Locked,
    Silent(String),
}

pub struct Facts {
    pub portrait: Portrait,
    pub is_tls: bool,
    pub default_login: Option<Candidate>,
}

impl std::ops::Deref for Facts {
    type Target = Portrait;

    fn deref(&self) -> &Portrait {
        &self.portrait
    }
}

impl Probe<'_> {
    pub fn facts(&self) -> Option<&Facts> {
        match &self.answer {
            Answer::Given(facts) => Some(facts),
            Answer::Locked | Answer::Silent(_) => None,
        }
    }

    pub fn is_sentinel(&self) -> bool {
        self.facts().map_or_else(
            || self.listener.may_be_sentinel(),
            |facts| facts.is_sentinel,
        )
    }

    /// A server that cannot be asked counts as a replica.
    pub fn role(&self) -> Role {
        match (self.is_sentinel(), self.is_primary()) {
            (true, _) => Role::Sentinel,
            (false, true) => Role::Primary,
            (false, false) => Role::Replica,
        }
    }

    pub fn is_primary(&self) -> bool {
        self.facts()
            .is_some_and(|facts| !facts.is_sentinel && facts.server.upstream.is_none())
    }
}

pub async fn ask<'a>(
    api: &Api,
    listener: Listener<'a>,
    sources: &Sources,
    given: &[Candidate],
) -> Probe<'a> {
    let asked = async {
        if !listener.is_running() {
            return Err(LinkError::Broken("its container is not running".into()));
        }
        let logins = access::candidates(&listener, sources, given);
        let (link, is_tls) = access::connect(api, &listener, sources, &logins, READER_NAME).await?;
        let portrait = original::portrait(&link).await?;
        let default = portrait.users.get(DEFAULT_USER);
        let is_default = |login: &Candidate| {
            default.is_some_and(|user| {
                user.password_hashes
                    .contains(&sha256_hex(login.password.expose()))
            })
        };
        Ok(Facts {
            default_login: logins.into_iter().find(is_default),
            portrait,
            is_tls,
        })
    };
    let answer = match asked.await {
        Ok(facts) => Answer::Given(Box::new(facts)),
        Err(LinkError::Locked) => Answer::Locked,
        Err(error) => Answer::Silent(error.to_string()),
    };
    Probe { listener, answer }
}
