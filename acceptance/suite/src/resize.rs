//! The case of a resize in place, which runs on the stand-in and on real kubelets alike.

use serde_json::json;

use crate::Cache;

impl Cache<'_> {
    /// Takes the members from 256Mi to 1Gi and back under a writing client. After each apply,
    /// `has_limit` is called with a member and the bytes that its server's container should have.
    #[track_caller]
    pub fn is_resized_in_place(&mut self, has_limit: impl Fn(&Self, &str, u64)) {
        let (writer, before, primaries) = (self.writer(), self.incarnations(), self.primaries());
        let sizes = [
            ("1Gi", 1024_u64, 379_u64, "200m"),
            ("256Mi", 256, 86, "100m"),
        ];
        for (memory, limit_mib, data_mib, cpu) in sizes {
            self.set("resources", json!({"memory": memory, "cpu": cpu}))
                .converge();
            assert_eq!(self.restarted_since(&before), [""; 0], "at {memory}");
            assert_eq!(self.primaries(), primaries, "at {memory}");
            let size =
                json!({"limits": {"memory": memory}, "requests": {"cpu": cpu, "memory": memory}});
            let pods = self.pods();
            for member in self.data_members() {
                let given = &pods[&member]["status"]["containerStatuses"][0]["resources"];
                assert_eq!(*given, size, "the pod of {member}");
                let workload = self.bed.get(&format!("statefulset {}-{member}", self.name));
                let template = &workload["spec"]["template"]["spec"]["containers"][0];
                assert_eq!(template["resources"], size, "the template of {member}");
                let (data, buffer) = (data_mib << 20, limit_mib << 17);
                assert_eq!(self.info(&member, "maxmemory"), Some(data.to_string()));
                let buffers = self.run(&member, &["CONFIG", "GET", "client-output-buffer-limit"]);
                assert!(
                    buffers.contains(&format!("slave {buffer} 0 0")),
                    "{buffers}"
                );
                has_limit(self, &member, limit_mib << 20);
            }
        }
        let written = writer.stop();
        assert_eq!(written.is_all_there().errors, [""; 0]);
    }
}
