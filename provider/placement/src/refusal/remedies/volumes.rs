//! Remedies that change where the members' volumes come from.

use rediskube_model::layout::MemberId;

use super::{MOST_TRIED, Search};
use crate::words::{count, some_of};

impl Search<'_> {
    pub(super) fn claims(&mut self) {
        let name = &self.site.spec.name;
        let is_ours = |claim: &String| MemberId::from_claim_name(name, claim).is_some();
        let ours: Vec<_> = self
            .site
            .namespace
            .claims
            .keys()
            .filter(|claim| is_ours(claim))
            .collect();
        let running = self
            .site
            .inventory
            .pods_of(&self.site.spec.namespace, name)
            .next()
            .is_some();
        if !ours.is_empty() && !running && self.base.current.is_empty() {
            let claims = count(ours.len(), "left-over claim");
            let advice = format!(
                "delete {claims} ({}), and with that the data",
                some_of(&ours, 2)
            );
            self.offer(&["storage"], advice, |trial| {
                trial.namespace().claims.retain(|it, _| !is_ours(it))
            });
        }
    }

    pub(super) fn storage(&mut self) {
        let site = self.site;
        let others = site
            .inventory
            .storage
            .classes
            .values()
            .filter(|it| Some(*it) != site.supply.class);
        let mut others: Vec<_> = others.collect();
        others.sort_by_key(|class| !class.waits_for_pod);
        for class in others.into_iter().take(2 * MOST_TRIED) {
            self.offer(
                &["storage", "class"],
                format!("set storage.class = {:?}", class.name),
                |trial| {
                    trial.spec.storage.class = Some(class.name.clone());
                },
            );
        }
        if self.base.current.is_empty() {
            let advice = "set storage.enabled = false, if a member may come back empty".into();
            self.offer(&["storage"], advice, |trial| {
                trial.spec.storage.enabled = false
            });
        }
    }
}
