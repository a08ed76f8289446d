//! Zone spreads.

use rediskube_model::catalog::ZoneSpreadSpec;
use rediskube_model::record::Owner;

use super::{Error, Finding, Warning, records};
use crate::Scope;

pub struct Reading {
    /// What is wrong with the record.
    pub finding: Option<Finding>,
    pub owner: Owner,
}

pub async fn plan_create(
    scope: Scope<'_>,
    spread: &ZoneSpreadSpec,
) -> Result<Option<Warning>, Error> {
    records::warn_if_taken::<ZoneSpreadSpec>(scope, &spread.name).await
}

pub async fn create(scope: Scope<'_>, spread: &ZoneSpreadSpec) -> Result<(), Error> {
    records::create(scope, &spread.name, spread, true).await
}

/// The recorded arguments, or `known` where the record cannot give them. `None` when it is gone.
pub async fn read(
    scope: Scope<'_>,
    mut known: ZoneSpreadSpec,
) -> Result<Option<(ZoneSpreadSpec, Reading)>, Error> {
    let Some(record) = records::get::<ZoneSpreadSpec>(scope, &known.name).await? else {
        return Ok(None);
    };
    let place = records::place::<ZoneSpreadSpec>(scope, &known.name);
    let owner = record.owner.clone();
    let finding = records::refresh(&mut known, Some(record), &place);
    Ok(Some((known, Reading { finding, owner })))
}

pub async fn update(
    scope: Scope<'_>,
    prior: &ZoneSpreadSpec,
    spread: &ZoneSpreadSpec,
) -> Result<(), Error> {
    records::check_as_planned(scope, &spread.name, prior, spread).await?;
    records::write(scope, &spread.name, spread).await
}

pub async fn destroy(scope: Scope<'_>, spread: &ZoneSpreadSpec) -> Result<(), Error> {
    records::delete::<ZoneSpreadSpec>(scope, &spread.name).await
}
