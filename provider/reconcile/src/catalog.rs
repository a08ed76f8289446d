//! What a manifest asks of a pool, taint or spread: which record it is about, and what comes next.

use rediskube_model::record::Owner;

use crate::managed::Claim;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Presence {
    Absent,
    /// Someone has deleted the record, and its labels or taints are still on nodes.
    OnlyMarks,
    Recorded(Owner),
}

/// The manifest's side.
#[derive(Clone, Copy, Debug)]
pub struct Asker<'a> {
    pub owner: &'a Owner,
    pub claim: Option<Claim>,
    /// Stands in for a record that someone has deleted.
    pub was_owner: bool,
    pub intent: Intent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intent {
    Observe,
    Keep { may_create: bool },
    Delete,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Next {
    Create,
    /// It does not exist, and the manifest may not create it.
    Miss,
    /// It is only reported.
    Observe,
    /// It is changed or repaired, if it needs either.
    Tend,
    Take,
    Give,
    YieldTo(Owner),
    Destroy,
    /// The manifest goes, and leaves everything as it is.
    Release,
}

impl Asker<'_> {
    /// `None` if there is nothing to own.
    pub fn owner_of(&self, presence: &Presence) -> Option<Owner> {
        match presence {
            Presence::Absent => None,
            Presence::Recorded(owner) => Some(owner.clone()),
            Presence::OnlyMarks if self.was_owner || self.claim == Some(Claim::Controller) => {
                Some(self.owner.clone())
            }
            Presence::OnlyMarks => Some(Owner::Terraform),
        }
    }

    pub fn next(&self, presence: &Presence) -> Next {
        let is_given = self.claim == Some(Claim::Terraform);
        let Some(owner) = self.owner_of(presence) else {
            return match self.intent {
                Intent::Delete => Next::Release,
                Intent::Keep { may_create: true } if !is_given => Next::Create,
                _ => Next::Miss,
            };
        };
        let is_ours = owner == *self.owner;
        match (self.intent, self.claim) {
            (Intent::Observe, _) => Next::Observe,
            // Terraform can import only what has a record, so a missing one is written first.
            _ if is_ours && is_given && *presence == Presence::OnlyMarks => Next::Tend,
            _ if is_ours && is_given => Next::Give,
            (Intent::Delete, _) if is_ours => Next::Destroy,
            (Intent::Delete, _) => Next::Release,
            _ if is_ours => Next::Tend,
            (_, Some(Claim::Controller)) if owner == Owner::Terraform => Next::Take,
            (_, Some(Claim::Terraform)) if owner == Owner::Terraform => Next::Observe,
            _ => Next::YieldTo(owner),
        }
    }
}

#[derive(Clone, Debug)]
pub struct RecordedTaint {
    pub name: String,
    /// `None` if the record cannot be read.
    pub id: Option<String>,
    pub owner: Owner,
}

/// How a manifest refers to a taint, every argument of which can change.
#[derive(Clone, Copy, Debug)]
pub struct TaintReference<'a> {
    pub asker: &'a Owner,
    /// The record that it last owned. The marks on the nodes go by that name, also once it is deleted.
    pub owned: Option<&'a str>,
    pub external_name: &'a str,
    pub id: Option<&'a str>,
}

impl<'a> TaintReference<'a> {
    /// The name of the record that it is about, which need not exist.
    pub fn record(&self, all: &'a [RecordedTaint]) -> &'a str {
        let named = |it: &'a RecordedTaint| it.name.as_str();
        let own = all.iter().find(|it| it.owner == *self.asker);
        let by_name = all.iter().find(|it| it.name == self.external_name);
        let same = (all.iter()).find(|it| self.id.is_some() && it.id.as_deref() == self.id);
        (own.map(named).or(self.owned))
            .or(by_name.or(same).map(named))
            .unwrap_or(self.external_name)
    }
}
