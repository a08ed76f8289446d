//! Who may change a pool, taint or spread. A change of owner changes only the record.

use rediskube_kubernetes::catalog::{Entry, Record};
use rediskube_model::record::Owner;

use super::{Error, records};
use crate::Scope;

/// Fails unless `owner`, who owns the record with this name, is the one who asks.
pub fn refuse_another<T: Entry>(scope: Scope<'_>, name: &str, owner: &Owner) -> Result<(), Error> {
    match owner == scope.owner {
        true => Ok(()),
        false => Err(records::owned_by::<T>(scope, name, owner.clone())),
    }
}

/// Comes before any change to a node. What has no record is anyone's.
pub async fn check_owner<T: Entry>(scope: Scope<'_>, name: &str) -> Result<(), Error> {
    records::get_own::<T>(scope, name).await.map(drop)
}

/// The scope's owner is the present one.
pub async fn hand_over<T: Entry>(scope: Scope<'_>, name: &str, heir: &Owner) -> Result<(), Error> {
    records::hand_over::<T>(scope, name, heir).await
}

/// Whoever owns it. It takes the record's name or the import id, and returns the import id.
pub async fn give_to_terraform<T: Entry>(scope: Scope<'_>, id: &str) -> Result<String, Error> {
    let import_id =
        |it: &Record<T>| (it.spec.as_ref()).map_or_else(|_| it.name.clone(), T::import_id);
    let all = records::list::<T>(scope).await?;
    let Some(record) = all.iter().find(|it| it.name == id || import_id(it) == id) else {
        let known = all.iter().map(import_id).collect();
        return Err(records::not_recorded::<T>(scope, id, known));
    };
    let owner = &record.owner;
    hand_over::<T>(Scope { owner, ..scope }, &record.name, &Owner::Terraform).await?;
    Ok(import_id(record))
}
