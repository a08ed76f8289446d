//! The loop of a destroy: list what is left, delete what may go next, and repeat.

use futures::future::try_join_all;
use rediskube_model::leftovers::{Leftover, Part};
use rediskube_reconcile::destroy::{Next, next};

use crate::error::CallError;

/// One cluster's objects.
pub trait Objects {
    type Kind: Clone + PartialEq;
    type Error: CallError;

    /// While a StatefulSet or a pod has yet to go, the other objects may be left out.
    fn leftovers(&self) -> impl Future<Output = Result<Vec<Leftover<Self::Kind>>, Self::Error>>;
    fn delete(
        &self,
        object: &Leftover<Self::Kind>,
    ) -> impl Future<Output = Result<(), Self::Error>>;
    /// Lets a moment pass before the next list.
    fn pause(&self) -> impl Future<Output = ()>;
}

/// It has no deadline of its own, and dropping it at any point is safe.
pub async fn destroy<O: Objects>(objects: &O, keep_volumes: bool) -> Result<(), O::Error> {
    let mut deleted = Vec::new();
    loop {
        match round(objects, keep_volumes, &mut deleted).await {
            Ok(Round::Done) => return Ok(()),
            Ok(Round::Progress) => {}
            Err(error) if !error.is_transient() => return Err(error),
            Ok(Round::Wait) | Err(_) => objects.pause().await,
        }
    }
}

enum Round {
    Done,
    Progress,
    Wait,
}

async fn round<O: Objects>(
    objects: &O,
    keep_volumes: bool,
    deleted: &mut Vec<Leftover<O::Kind>>,
) -> Result<Round, O::Error> {
    let mut leftovers = objects.leftovers().await?;
    // Something else may put an object back as often as it is deleted.
    leftovers.retain(|it| !deleted.contains(it));
    let due = match next(&leftovers, keep_volumes) {
        Next::Done => return Ok(Round::Done),
        Next::WaitForPods => return Ok(Round::Wait),
        Next::Delete(due) => due,
    };
    try_join_all(due.iter().map(|it| objects.delete(it)).collect::<Vec<_>>()).await?;
    // A server that runs again would write to its volume, so a pod or a StatefulSet is never given up on.
    if due
        .iter()
        .any(|it| matches!(it.part, Part::StatefulSet | Part::Pod))
    {
        return Ok(Round::Wait);
    }
    deleted.extend(due.into_iter().cloned());
    Ok(Round::Progress)
}
