//! The case of Jobs from our image, which runs on the stand-in and on real kubelets alike.

use serde_json::{Value, json};

use crate::{OUR_IMAGE, Testbed, needs_testbed, wait_for, wait_until};

const ACCOUNT: &str = "our-image";

impl Testbed {
    /// Reaches `cluster`, as `default/NAME`, from a CronJob under a service account, and fails to
    /// reach one that does not exist. It leaves no pod behind.
    #[track_caller]
    pub fn runs_our_image(&self, cluster: &str) {
        needs_testbed("pull the image of this build");
        self.make_account();
        let echo = ["cli", cluster, "--", "ECHO", "through a port-forward"];
        self.start_cron_job("reaching", &job(&echo));

        let mut failing = job(&["status", "default/nothing"]);
        // The image must be able to look up a name, too.
        failing["template"]["spec"]["containers"][0]["env"] =
            json!([{"name": "KUBERNETES_SERVICE_HOST", "value": "kubernetes.default.svc"}]);
        self.start_cron_job("failing", &failing);

        let pod = self.pod_of_ended_job("reaching", "Complete");
        assert_eq!(pod["status"]["phase"], "Succeeded");
        let name = pod["metadata"]["name"].as_str().expect("a name");
        self.kubectl(&["logs", name]).says("through a port-forward");

        let pod = self.pod_of_ended_job("failing", "Failed");
        assert_eq!(pod["status"]["phase"], "Failed");
        let ended = &pod["status"]["containerStatuses"][0]["state"]["terminated"];
        let message = ended["message"].as_str().unwrap_or_default();
        assert!(message.contains("no cluster default/nothing"), "{ended}");

        self.kubectl(&["delete", "cronjobs", "reaching", "failing"])
            .succeeds();
        wait_until("the Jobs' pods to go", || {
            self.list("pods -l job-name").is_empty()
        });
    }

    #[track_caller]
    fn make_account(&self) {
        let kubectl = |line: String| self.kubectl(&line.split(' ').collect::<Vec<_>>());
        kubectl(format!("create serviceaccount {ACCOUNT}")).succeeds();
        let account = format!("default:{ACCOUNT}");
        for (role, right) in [
            ("rediskube-apply", "get secrets"),
            ("rediskube-apply-everywhere", "get nodes"),
        ] {
            let binding =
                format!("{ACCOUNT}-{role} --clusterrole={role} --serviceaccount={account}");
            kubectl(format!("create clusterrolebinding {binding}")).succeeds();
            let question = format!("auth can-i {right} --as=system:serviceaccount:{account}");
            wait_until(&question, || kubectl(question.clone()).code == 0);
        }
    }

    /// A run that was missed is made up for at once, which spares the wait for a full minute.
    #[track_caller]
    fn start_cron_job(&self, name: &str, job: &Value) {
        let template = json!({"metadata": {"labels": {"case": name}}, "spec": job});
        let cron_job = json!({
            "apiVersion": "batch/v1",
            "kind": "CronJob",
            "metadata": {"name": name},
            "spec": {"schedule": "@yearly", "jobTemplate": template},
        });
        self.apply(&cron_job.to_string());
        let missed = json!({"status": {"lastScheduleTime": "2020-01-01T00:00:00Z"}}).to_string();
        let patch = ["--subresource=status", "--type=merge", "-p", &missed];
        self.kubectl(&[&["patch", "cronjob", name], &patch[..]].concat())
            .succeeds();
    }

    #[track_caller]
    fn pod_of_ended_job(&self, case: &str, outcome: &str) -> Value {
        let jobs = format!("/apis/batch/v1/namespaces/default/jobs?labelSelector=case%3D{case}");
        let job = wait_for(&format!("the Job of {case} to end"), || {
            let job = self.read(&jobs)?["items"].get(0)?.clone();
            let mut conditions = job["status"]["conditions"].as_array()?.iter();
            let end = conditions.find(|it| it["type"] == "Complete" || it["type"] == "Failed")?;
            assert_eq!(end["type"], outcome, "{job}");
            job["metadata"]["name"].as_str().map(str::to_owned)
        });
        self.list(&format!("pods -l job-name={job}")).remove(0)
    }
}

fn job(args: &[&str]) -> Value {
    json!({"backoffLimit": 0, "template": {"spec": {
        "restartPolicy": "Never",
        "serviceAccountName": ACCOUNT,
        "containers": [{
            "name": "main",
            "image": OUR_IMAGE,
            "args": args,
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "securityContext": {"runAsNonRoot": true, "readOnlyRootFilesystem": true},
        }],
    }}})
}
