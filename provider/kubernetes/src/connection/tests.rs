use secrecy::ExposeSecret;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use super::*;

const KUBECONFIG: &str = "\
apiVersion: v1
kind: Config
current-context: dev
contexts:
- {name: dev, context: {cluster: dev, user: dev}}
- {name: prod, context: {cluster: prod, user: prod}}
clusters:
- {name: dev, cluster: {server: 'https://127.0.0.1:1'}}
- {name: prod, cluster: {server: 'https://127.0.0.1:2'}}
users:
- {name: dev, user: {token: dev-secret}}
- {name: prod, user: {token: prod-secret}}
";

fn file(bytes: impl AsRef<[u8]>) -> tempfile::NamedTempFile {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    file
}

/// The server and token that the arguments and variables lead to, or the error.
fn outcome(arguments: Value, variables: Value) -> String {
    let settings = serde_json::from_value(arguments).unwrap();
    match resolve::resolve(&settings, &serde_json::from_value(variables).unwrap()) {
        Ok(config) => {
            let token = config.auth_info.token.unwrap_or_default();
            format!("{} {}", config.cluster_url, token.expose_secret())
        }
        Err(error) => error.to_string(),
    }
}

#[test]
fn arguments_come_before_variables_and_those_before_kubeconfig() {
    let config = file(KUBECONFIG);
    let path = config.path();
    let blank = file("current-context: ''");
    let missing_first = std::env::join_paths([&path.with_extension("missing"), path]).unwrap();
    for (arguments, variables, expected) in [
        (
            json!({}),
            json!({"KUBECONFIG": missing_first.to_str()}),
            "https://127.0.0.1:1/ dev-secret",
        ),
        (
            json!({}),
            json!({"KUBE_CONFIG_PATH": path, "KUBE_CTX": "prod"}),
            "https://127.0.0.1:2/ prod-secret",
        ),
        (
            json!({"config_paths": [blank.path(), path]}),
            json!({}),
            "https://127.0.0.1:1/ dev-secret",
        ),
        (
            json!({"config_path": path, "config_context_cluster": "prod"}),
            json!({}),
            "https://127.0.0.1:2/ dev-secret",
        ),
        (
            json!({"config_path": path, "host": "", "token": "t\n"}),
            json!({"KUBE_TOKEN": "u"}),
            "https://127.0.0.1:1/ t",
        ),
        (
            json!({"host": "127.0.0.1:3"}),
            json!({"KUBECONFIG": path}),
            "https://127.0.0.1:3/ ",
        ),
        (
            json!({"host": ""}),
            json!({"KUBECONFIG": path}),
            "host is an empty string",
        ),
        (
            json!({"config_context": "x"}),
            json!({"KUBECONFIG": path}),
            "the kubeconfig has no context \"x\". It has: dev, prod",
        ),
        (
            json!({}),
            json!({"KUBE_INSECURE": "maybe"}),
            "KUBE_INSECURE must be true or false, not \"maybe\"",
        ),
    ] {
        assert_eq!(
            outcome(arguments.clone(), variables),
            expected,
            "{arguments}"
        );
    }
    assert!(outcome(json!({}), json!({})).starts_with("no Kubernetes cluster is configured"));
    let encoded = json!({"host": "127.0.0.1", "cluster_ca_certificate": "LS0tLS1CRUdJTg=="});
    assert!(outcome(encoded, json!({})).contains("base64decode()"));
}

#[test]
fn a_kubeconfig_reads_the_same_however_it_was_saved() {
    let marked = format!("\u{feff}{}", KUBECONFIG.replace('\n', "\r\n"));
    let utf16: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let documents = KUBECONFIG.replace("users:", "---\nusers:");
    for bytes in [marked.as_bytes(), &utf16, documents.as_bytes()] {
        let saved = file(bytes);
        assert_eq!(
            outcome(json!({"config_path": saved.path()}), json!({})),
            "https://127.0.0.1:1/ dev-secret"
        );
    }
    let cut = file(&utf16[..utf16.len() - 1]);
    assert!(outcome(json!({"config_path": cut.path()}), json!({})).ends_with("not valid UTF-16"));
}

#[test]
fn a_broken_kubeconfig_is_not_quoted() {
    let broken = file(KUBECONFIG.replace("{token: dev-secret}", "dev-secret"));
    let error = outcome(json!({"config_path": broken.path()}), json!({}));
    assert!(
        error.contains("line 11") && !error.contains("secret"),
        "{error}"
    );
}

#[test]
fn a_kubeconfig_that_was_pasted_badly_is_refused_with_the_cause() {
    let with_authority = "certificate-authority-data: '-----BEGIN CERTIFICATE-----', server:";
    for (text, words) in [
        (
            format!("```yaml\n{KUBECONFIG}```"),
            "(line 1 is a Markdown fence",
        ),
        (
            KUBECONFIG.replace("kind: ", "kind:\u{a0}"),
            "(line 2 has a no-break space",
        ),
        (
            KUBECONFIG.replace("\n- ", "\n\t- "),
            "(line 5 is indented with a tab",
        ),
        (
            KUBECONFIG.replace("server:", with_authority),
            "certificate-authority-data is not base64",
        ),
        (
            KUBECONFIG.replace("token:", "client-key-data:"),
            "client-key-data is not base64",
        ),
        (String::new(), "the kubeconfig is empty"),
    ] {
        let config = file(text);
        let error = outcome(json!({"config_path": config.path()}), json!({}));
        assert!(
            error.contains(words) && !error.contains("secret"),
            "{error}"
        );
    }
}

/// Answers one request with each status in turn, and then closes.
async fn server(statuses: &'static [u16]) -> Connection {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let host = Some(format!("http://{}", listener.local_addr().unwrap()));
    tokio::spawn(async move {
        for status in statuses {
            let mut lines = BufReader::new(listener.accept().await.unwrap().0).lines();
            while lines
                .next_line()
                .await
                .unwrap()
                .is_some_and(|line| !line.is_empty())
            {}
            let reply =
                format!("HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: 2\r\n\r\nok");
            lines.get_mut().write_all(reply.as_bytes()).await.unwrap();
        }
    });
    Connection::with_environment(
        Settings {
            host,
            ..Settings::default()
        },
        Environment::new(),
    )
}

async fn call(method: &str, connection: Connection) -> Result<String, Error> {
    let request = http::Request::builder()
        .method(method)
        .uri("/")
        .body(Vec::new())
        .unwrap();
    Ok(connection.client().request_text(request).await?)
}

#[tokio::test]
async fn only_what_is_safe_is_sent_again() {
    assert_eq!(
        call("GET", server(&[500, 401, 429, 200]).await)
            .await
            .unwrap(),
        "ok"
    );
    assert_eq!(call("POST", server(&[429, 200]).await).await.unwrap(), "ok");
    assert_eq!(
        call("POST", server(&[500, 200]).await)
            .await
            .unwrap_err()
            .code(),
        Some(500)
    );
    assert_eq!(
        call("GET", server(&[401, 401, 200]).await).await,
        Err(Error::Unauthorized)
    );
    assert!(matches!(
        call("GET", server(&[]).await).await,
        Err(Error::Unreachable { .. })
    ));
}

#[test]
fn aliases_cannot_blow_a_kubeconfig_up() {
    let user = |at| format!("- {{name: &n{at} u{at}, user: {{token: *long}}}}\n");
    let with_aliases = |count| {
        let users: String = (0..count).map(user).collect();
        let long = "x".repeat(500_000);
        format!("{KUBECONFIG}- {{name: long, user: {{token: &long {long}}}}}\n{users}")
    };
    assert!(kubeconfig::parse(with_aliases(2).as_bytes()).is_ok());
    assert!(kubeconfig::parse(with_aliases(5000).as_bytes()).is_err());
}
