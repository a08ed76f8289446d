//! Why a call to Kubernetes failed, in words that say what to do.

use std::fmt::Write;

/// Converts from `kube::Error` with `?`. No variant's text holds a credential.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, strum::IntoStaticStr)]
pub enum Error {
    /// The provider block, a kubeconfig or a credential program is at fault.
    #[error("{0}")]
    Settings(String),
    #[error("cannot reach the Kubernetes API server at {server}: {cause}")]
    Unreachable { server: String, cause: String },
    #[error(
        "the Kubernetes API server does not accept the credentials (401); they may have expired"
    )]
    Unauthorized,
    /// RBAC refused. `rule` is the entry of a role that would allow the call.
    #[error("{message}\n\nGrant this rule in {role}:\n{rule}")]
    Forbidden {
        message: String,
        role: String,
        rule: String,
    },
    /// Any other refusal, admission's among them.
    #[error("Kubernetes answered {code}: {message}")]
    Refused { code: u16, message: String },
    #[error("{0}")]
    Other(String),
}

impl Error {
    /// The HTTP status, where the API server gave one.
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Unauthorized => Some(401),
            Self::Forbidden { .. } => Some(403),
            Self::Refused { code, .. } => Some(*code),
            _ => None,
        }
    }

    pub fn is_not_found(&self) -> bool {
        self.code() == Some(404)
    }

    /// A stale resourceVersion, or a name that exists.
    pub fn is_conflict(&self) -> bool {
        self.code() == Some(409)
    }

    /// Whether the same call may succeed later.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Unreachable { .. })
            || matches!(self.code(), Some(409 | 410 | 429 | 500..))
    }

    /// For a caller with patience, to whom a reply that makes no sense may also be a passing fault.
    pub fn is_worth_waiting_for(&self) -> bool {
        self.is_transient() || matches!(self, Self::Other(_))
    }

    /// From the code and message of a `Status`.
    pub fn from_status(code: u16, message: &str) -> Self {
        let rule = (code == 403).then(|| missing_rule(message)).flatten();
        let message = message.to_owned();
        match (code, rule) {
            (401, _) => Self::Unauthorized,
            (_, Some((role, rule))) => Self::Forbidden {
                message,
                role,
                rule,
            },
            _ => Self::Refused { code, message },
        }
    }
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        if let Some(ours) = causes(&error).find_map(|cause| cause.downcast_ref::<Self>()) {
            return ours.clone();
        }
        match error {
            kube::Error::Api(status) => Self::from_status(status.code, &status.message),
            // These would quote a reply, a credential or a proxy's password.
            kube::Error::SerdeError(error) => Self::Other(format!(
                "cannot understand the API server's reply, at line {}, column {}",
                error.line(),
                error.column()
            )),
            kube::Error::Auth(kube::client::AuthError::AuthExecRun { cmd, out }) => Self::Settings(
                format!("the credential program {cmd:?} failed ({})", out.status),
            ),
            kube::Error::ProxyProtocolUnsupported { .. } => Self::Settings(
                "the proxy's address must start with http://, https:// or socks5://".into(),
            ),
            kube::Error::Auth(_) | kube::Error::RustlsTls(_) | kube::Error::InferKubeconfig(_) => {
                Self::Settings(describe(&error))
            }
            other => Self::Other(describe(&other)),
        }
    }
}

type Cause = dyn std::error::Error + 'static;

fn causes(error: &Cause) -> impl Iterator<Item = &Cause> {
    std::iter::successors(Some(error), |error| error.source())
}

/// The whole chain, since the outer errors of an HTTP client say little, and without repeats.
pub(super) fn describe(error: &Cause) -> String {
    causes(error).fold(String::new(), |mut text, cause| {
        let cause = cause.to_string();
        if !text.contains(&cause) {
            let _ = write!(text, "{}{cause}", if text.is_empty() { "" } else { ": " });
        }
        text
    })
}

/// Reads `User "u" cannot list resource "pods" in API group "" in the namespace "n"`.
fn missing_rule(message: &str) -> Option<(String, String)> {
    let between = |start: &str, end: char| Some(message.split_once(start)?.1.split_once(end)?.0);
    let verb = between("\" cannot ", ' ')?;
    let resource = between(" resource \"", '"')?;
    let group = between(" in API group \"", '"')?;
    let role = match between(" in the namespace \"", '"') {
        Some(namespace) => format!("a Role in the namespace {namespace}"),
        None => "a ClusterRole".to_owned(),
    };
    Some((
        role,
        format!("  - apiGroups: [{group:?}]\n    resources: [{resource:?}]\n    verbs: [{verb:?}]"),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_by_rbac_gives_the_rule_to_grant() {
        let message = r#"statefulsets.apps "a" is forbidden: User "ci" cannot patch resource "statefulsets" in API group "apps" in the namespace "shop""#;
        let text = Error::from_status(403, message).to_string();
        let rule = "a Role in the namespace shop:\n  - apiGroups: [\"apps\"]\n    resources: [\"statefulsets\"]\n    verbs: [\"patch\"]";
        assert!(text.ends_with(rule), "{text}");
    }

    #[test]
    fn a_refusal_by_admission_suggests_no_rule() {
        let error = Error::from_status(403, r#"pods "a" is forbidden: exceeded quota: small"#);
        assert!(matches!(error, Error::Refused { code: 403, .. }));
    }
}
