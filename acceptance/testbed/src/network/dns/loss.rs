//! Questions that get no answer, as when one of several DNS servers has died.

use std::collections::BTreeMap;
use std::net::IpAddr;

#[derive(Default)]
pub(super) struct Loss {
    one_in: u32,
    /// By client, name and record type, so that a retry gets through. A resolver asks for A and AAAA
    /// together, and with one count for both it could lose the same one every time.
    asked: BTreeMap<(IpAddr, String, u16), u32>,
}

impl Loss {
    /// With 0 it drops nothing.
    pub fn new(one_in: u32) -> Self {
        Self {
            one_in,
            asked: BTreeMap::new(),
        }
    }

    /// The first of every `one_in` is dropped, so that even a short test meets the fault.
    pub fn drops(&mut self, client: IpAddr, name: &str, record_type: u16) -> bool {
        if self.one_in == 0 {
            return false;
        }
        let asked = self
            .asked
            .entry((client, name.into(), record_type))
            .or_default();
        std::mem::replace(asked, (*asked + 1) % self.one_in) == 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_question_of_each_pod_is_counted_apart() {
        let mut loss = Loss::new(3);
        for is_dropped in [true, false, false, true, false] {
            for (pod, name, record_type) in [(2, "a", 1), (2, "a", 28), (2, "b", 1), (3, "a", 1)] {
                let client = IpAddr::from([10, 244, 0, pod]);
                assert_eq!(loss.drops(client, name, record_type), is_dropped);
            }
        }
    }
}
