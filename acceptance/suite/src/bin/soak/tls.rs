//! The cluster's certificate, from either of two authorities that the client trusts.

use std::cell::Cell;

use rediskube_acceptance::{Authority, Cache, Certificate};

pub const SECRET: &str = "soak-tls";

pub struct Tls {
    authorities: [Authority; 2],
    current: Cell<usize>,
}

impl Tls {
    pub fn turn_on(cache: &mut Cache) -> Self {
        let tls = Self {
            authorities: ["one", "other"].map(Authority::named),
            current: Cell::new(0),
        };
        let (first, second) = (tls.renew(cache, false), tls.renew(cache, true));
        // A certificate of its own would be refused once its CA has been retired.
        let both = second.also_trusting(cache.bed, &first);
        cache.certificate = Some(both.only_for_trust(cache.bed));
        tls
    }

    /// Replaces the Secret whole, as cert-manager does.
    pub fn renew(&self, cache: &Cache, new_authority: bool) -> Certificate {
        self.current
            .set(self.current.get() ^ usize::from(new_authority));
        let names = [format!("*.{}-members", cache.name), cache.name.clone()];
        let names = names.map(|name| format!("{name}.default.svc.cluster.local"));
        self.authorities[self.current.get()].issue(cache.bed, SECRET, &names)
    }
}
