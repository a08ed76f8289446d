//! The parts of a pod spec that the agent knows. Any other is an error, never ignored.

use k8s_openapi::api::core::v1::PodSpec;
use serde_json::Value;

/// The known fields of an object, by the name of the field that holds it. An object with no entry
/// here is the control plane's business, or is implemented in full.
fn known_fields(holder: &str) -> Option<&'static str> {
    Some(match holder {
        "spec" => {
            "activeDeadlineSeconds affinity automountServiceAccountToken containers dnsConfig dnsPolicy \
             enableServiceLinks hostname imagePullSecrets initContainers nodeName nodeSelector os overhead \
             preemptionPolicy priority priorityClassName readinessGates resources restartPolicy \
             schedulerName securityContext serviceAccount serviceAccountName subdomain \
             terminationGracePeriodSeconds tolerations topologySpreadConstraints volumes"
        }
        "containers" | "initContainers" => {
            "args command env envFrom image imagePullPolicy lifecycle livenessProbe name ports \
             readinessProbe resizePolicy resources restartPolicy securityContext startupProbe \
             terminationMessagePath terminationMessagePolicy volumeMounts workingDir"
        }
        "securityContext" => {
            "allowPrivilegeEscalation capabilities fsGroup fsGroupChangePolicy readOnlyRootFilesystem \
             runAsGroup runAsNonRoot runAsUser seLinuxOptions seccompProfile supplementalGroups"
        }
        "dnsConfig" => "options",
        "capabilities" => "drop",
        "seccompProfile" => "type",
        "ports" => "containerPort name protocol",
        "env" => "name value valueFrom",
        "valueFrom" => "configMapKeyRef fieldRef secretKeyRef",
        "volumeMounts" => "mountPath name readOnly subPath",
        "lifecycle" => "postStart preStop",
        "postStart" | "preStop" => "exec sleep",
        "livenessProbe" | "readinessProbe" | "startupProbe" => {
            "exec failureThreshold httpGet initialDelaySeconds periodSeconds successThreshold \
             tcpSocket terminationGracePeriodSeconds timeoutSeconds"
        }
        "httpGet" => "httpHeaders path port scheme",
        "tcpSocket" => "port",
        "volumes" => "configMap downwardAPI emptyDir name persistentVolumeClaim projected secret",
        "projected" => "defaultMode sources",
        "sources" => "configMap downwardAPI secret serviceAccountToken",
        "configMap" | "secret" | "downwardAPI" => "defaultMode items name optional secretName",
        "items" => "fieldRef key mode path",
        _ => return None,
    })
}

fn is_known(holder: &str, field: &str, value: &Value) -> bool {
    match (holder, field) {
        ("spec", "dnsPolicy") => value == "ClusterFirst",
        ("httpGet", "scheme") => value == "HTTP",
        ("spec", "hostUsers") => value == true,
        // A feature that is switched off asks for nothing.
        _ => {
            value == false
                || known_fields(holder)
                    .is_some_and(|known| known.split_whitespace().any(|name| name == field))
        }
    }
}

pub(super) fn check(spec: &PodSpec) -> Result<(), String> {
    let mut unknown = Vec::new();
    visit(
        "spec",
        "spec",
        &serde_json::to_value(spec).map_err(|error| error.to_string())?,
        &mut unknown,
    );
    match unknown.is_empty() {
        true => Ok(()),
        false => Err(format!(
            "the testbed does not implement {}",
            unknown.join(", ")
        )),
    }
}

fn visit(path: &str, holder: &str, value: &Value, unknown: &mut Vec<String>) {
    match value {
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                visit(&format!("{path}[{index}]"), holder, item, unknown);
            }
        }
        Value::Object(fields) if known_fields(holder).is_some() => {
            for (field, value) in fields {
                match is_known(holder, field, value) {
                    true => visit(&format!("{path}.{field}"), field, value, unknown),
                    false => unknown.push(format!("{path}.{field}")),
                }
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn names_each_unknown_field_however_deep() {
        let spec = serde_json::from_value(json!({
            "hostNetwork": false,
            "dnsConfig": {"options": [{"name": "rotate"}], "searches": ["example.test"]},
            "nodeSelector": {"ports": "any label"},
            "containers": [{
                "name": "c",
                "env": [{"name": "A", "valueFrom": {"resourceFieldRef": {"resource": "limits.cpu"}}}],
                "readinessProbe": {"httpGet": {"port": 1, "scheme": "HTTPS"}},
            }],
            "volumes": [{"name": "v", "hostPath": {"path": "/v"}}],
        }));
        assert_eq!(
            check(&spec.unwrap()).unwrap_err(),
            "the testbed does not implement spec.containers[0].env[0].valueFrom.resourceFieldRef, \
             spec.containers[0].readinessProbe.httpGet.scheme, spec.dnsConfig.searches, \
             spec.volumes[0].hostPath"
        );
    }
}
