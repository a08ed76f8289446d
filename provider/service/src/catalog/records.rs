//! The ConfigMaps that record pools, taints and spreads.

use rediskube_kubernetes::catalog::{self, Entry, Record, Records};
use rediskube_model::record::Owner;

use super::{Error, Finding, RecordAction, Warning};
use crate::Scope;

fn records<T: Entry>(scope: Scope<'_>) -> Records<T> {
    Records::new(scope.connection)
}

fn failed<T: Entry>(
    scope: Scope<'_>,
    action: RecordAction,
    name: &str,
    cause: catalog::Error,
) -> Error {
    match cause {
        catalog::Error::OwnedByAnother(owner) => owned_by::<T>(scope, name, owner),
        cause => Error::RecordCallFailed {
            action,
            kind: T::KIND,
            name: name.to_owned(),
            cause,
        },
    }
}

pub(super) fn owned_by<T: Entry>(scope: Scope<'_>, name: &str, owner: Owner) -> Error {
    Error::OwnedByAnother {
        kind: T::KIND,
        name: name.to_owned(),
        namespace: scope.connection.catalog_namespace().to_owned(),
        owner,
    }
}

/// The ConfigMap's namespace and name, which also stand for the owner of marks on nodes.
pub(super) fn place<T: Entry>(scope: Scope<'_>, name: &str) -> String {
    records::<T>(scope).place(name)
}

pub(super) async fn get<T: Entry>(
    scope: Scope<'_>,
    name: &str,
) -> Result<Option<Record<T>>, Error> {
    records(scope)
        .get(name)
        .await
        .map_err(|it| failed::<T>(scope, RecordAction::Read, name, it))
}

/// Fails for a record that is another owner's.
pub(super) async fn get_own<T: Entry>(
    scope: Scope<'_>,
    name: &str,
) -> Result<Option<Record<T>>, Error> {
    match get::<T>(scope, name).await? {
        Some(record) if record.owner != *scope.owner => {
            Err(owned_by::<T>(scope, name, record.owner))
        }
        record => Ok(record),
    }
}

/// Takes the arguments from the record, or says what is wrong with it.
pub(super) fn refresh<T>(spec: &mut T, record: Option<Record<T>>, place: &str) -> Option<Finding> {
    let Some(record) = record else {
        return Some(Finding::RecordIsMissing(place.to_owned()));
    };
    match record.spec {
        Ok(recorded) => *spec = recorded,
        Err(error) => return Some(Finding::RecordIsUnusable(error)),
    }
    (!record.finished).then_some(Finding::CreateIsUnfinished)
}

/// Only a warning, since a replacement is planned as a create while what it replaces still exists.
pub(super) async fn warn_if_taken<T: Entry>(
    scope: Scope<'_>,
    name: &str,
) -> Result<Option<Warning>, Error> {
    let existing = get_own::<T>(scope, name).await?.filter(|it| it.finished);
    Ok(existing.map(|_| Warning::AlreadyExists {
        kind: T::KIND,
        id: name.to_owned(),
    }))
}

pub(super) async fn create<T: Entry>(
    scope: Scope<'_>,
    name: &str,
    spec: &T,
    finished: bool,
) -> Result<(), Error> {
    let created = records(scope)
        .create(scope.owner, name, spec, finished)
        .await;
    match created.map_err(|it| failed::<T>(scope, RecordAction::Write, name, it))? {
        true => Ok(()),
        false => Err(Error::AlreadyExists {
            kind: T::KIND,
            id: name.to_owned(),
        }),
    }
}

/// Refuses to write over what another apply has recorded since the plan.
pub(super) async fn check_as_planned<T: Entry + PartialEq>(
    scope: Scope<'_>,
    name: &str,
    prior: &T,
    wanted: &T,
) -> Result<(), Error> {
    match get_own::<T>(scope, name).await?.map(|record| record.spec) {
        Some(Ok(now)) if now != *prior && now != *wanted => Err(Error::ChangedSincePlan {
            kind: T::KIND,
            name: name.to_owned(),
        }),
        _ => Ok(()),
    }
}

pub(super) async fn write<T: Entry>(scope: Scope<'_>, name: &str, spec: &T) -> Result<(), Error> {
    records(scope)
        .write(scope.owner, name, spec)
        .await
        .map_err(|it| failed::<T>(scope, RecordAction::Write, name, it))
}

pub(super) async fn hand_over<T: Entry>(
    scope: Scope<'_>,
    name: &str,
    heir: &Owner,
) -> Result<(), Error> {
    records::<T>(scope)
        .hand_over(scope.owner, name, heir)
        .await
        .map_err(|it| failed::<T>(scope, RecordAction::Write, name, it))
}

pub(super) async fn delete<T: Entry>(scope: Scope<'_>, name: &str) -> Result<(), Error> {
    records::<T>(scope)
        .delete(scope.owner, name)
        .await
        .map_err(|it| failed::<T>(scope, RecordAction::Delete, name, it))
}

pub(super) async fn list<T: Entry>(scope: Scope<'_>) -> Result<Vec<Record<T>>, Error> {
    records(scope)
        .list()
        .await
        .map_err(|cause| Error::CannotListRecords {
            kind: T::KIND,
            cause,
        })
}

/// Those of every pool, or of every spread.
pub async fn names<T: Entry>(scope: Scope<'_>) -> Result<Vec<String>, Error> {
    Ok(list::<T>(scope)
        .await?
        .into_iter()
        .map(|it| it.name)
        .collect())
}

/// The arguments of the pool or spread with this name.
pub async fn import<T: Entry>(scope: Scope<'_>, name: &str) -> Result<T, Error> {
    let records = list::<T>(scope).await?;
    let known = records.iter().map(|record| record.name.clone()).collect();
    match records.into_iter().find(|record| record.name == name) {
        Some(record) => record.spec.map_err(Error::UnusableRecord),
        None => Err(not_recorded::<T>(scope, name, known)),
    }
}

pub(super) fn not_recorded<T: Entry>(scope: Scope<'_>, id: &str, known: Vec<String>) -> Error {
    let namespace = scope.connection.catalog_namespace().to_owned();
    Error::NotRecorded {
        kind: T::KIND,
        id: id.to_owned(),
        namespace,
        known,
    }
}
