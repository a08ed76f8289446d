//! Whether to observe again, while the servers take up a changed TLS Secret.

use std::collections::{BTreeMap, BTreeSet};

use rediskube_model::layout::{MemberId, MemberKind};
use rediskube_model::observed::{MemberState, Presence};
use rediskube_redis::Trust;

#[derive(Default)]
pub struct CertificateWait {
    /// The sentinels that did not answer the last time, for a cause other than their certificates.
    silent: BTreeSet<MemberId>,
}

impl CertificateWait {
    /// A server that lacks the new CA is waited for, since we no longer have the one before it. A
    /// sentinel starts again to read certificates, so it counts as down only if it is silent twice.
    pub fn goes_on(&mut self, members: &BTreeMap<MemberId, MemberState>) -> bool {
        let (mut is_any_behind, mut silent) = (false, BTreeSet::new());
        for (member, state) in members {
            let Presence::Unreachable(cause) = &state.presence else {
                continue;
            };
            if Trust::may_be_the_cause(cause) {
                is_any_behind = true;
            } else if member.kind() == MemberKind::Sentinel {
                silent.insert(*member);
            }
        }
        let has_any_fallen_silent = !silent.is_subset(&self.silent);
        self.silent = silent;
        is_any_behind || has_any_fallen_silent
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const OLD_CA: &str = "the TLS handshake failed: invalid peer certificate: UnknownIssuer";
    const CLOSED: &str = "the TLS handshake failed: tls handshake eof";
    const REFUSED: &str = "connection refused";

    /// The answer after each look, in which one member cannot be reached or all can.
    fn waits<const N: usize>(looks: [Option<(&str, &str)>; N]) -> [bool; N] {
        let mut wait = CertificateWait::default();
        looks.map(|look| {
            let members = look.map(|(member, cause)| {
                let state = MemberState {
                    presence: Presence::Unreachable(cause.into()),
                    ..MemberState::default()
                };
                (member.parse().unwrap(), state)
            });
            wait.goes_on(&members.into_iter().collect())
        })
    }

    #[test]
    fn a_server_with_the_old_ca_is_waited_for() {
        for member in ["0-0", "sentinel-0"] {
            let behind = Some((member, OLD_CA));
            assert_eq!(waits([behind, behind, None]), [true, true, false]);
        }
    }

    #[test]
    fn a_sentinel_that_starts_again_is_asked_again_each_time() {
        for cause in [CLOSED, REFUSED] {
            let [behind, first, second] = [
                ("sentinel-0", OLD_CA),
                ("sentinel-0", cause),
                ("sentinel-1", cause),
            ]
            .map(Some);
            assert_eq!(
                waits([behind, first, second, None, first, None]),
                [true, true, true, false, true, false]
            );
        }
    }

    #[test]
    fn a_server_that_is_down_is_reported() {
        assert_eq!(waits([Some(("0-0", REFUSED))]), [false]);
        let sentinel = Some(("sentinel-0", REFUSED));
        assert_eq!(waits([sentinel; 3]), [true, false, false]);
    }
}
