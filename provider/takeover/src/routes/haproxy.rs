//! Reads from HAProxy's config where one of its ports leads.

const SECTIONS: [&str; 13] = [
    "backend",
    "cache",
    "defaults",
    "frontend",
    "global",
    "http-errors",
    "listen",
    "log-forward",
    "mailers",
    "peers",
    "program",
    "resolvers",
    "userlist",
];

/// With any of these the proxy does more than pass bytes on, or lets only some clients through.
const INTERFERING: [&str; 8] = [
    "accept-proxy",
    "filter",
    "reject",
    "send-proxy",
    "send-proxy-v2",
    "set-dst",
    "silent-drop",
    "ssl",
];

#[derive(Debug, PartialEq, Eq)]
pub enum Route<'a> {
    /// Every connection goes unchanged to one of these hosts and ports.
    To(Vec<(&'a str, u16)>),
    /// The proxy answers by itself, as with its statistics.
    Own,
    Other,
}

struct Section<'a> {
    kind: &'a str,
    name: &'a str,
    lines: Vec<Vec<&'a str>>,
}

fn sections(config: &str) -> Vec<Section<'_>> {
    let mut sections: Vec<Section> = Vec::new();
    for line in config.lines() {
        let words = Vec::from_iter(
            line.split_whitespace()
                .take_while(|it| !it.starts_with('#')),
        );
        match (&words[..], sections.last_mut()) {
            ([kind, rest @ ..], _) if SECTIONS.contains(kind) => sections.push(Section {
                kind,
                name: rest.first().copied().unwrap_or_default(),
                lines: Vec::new(),
            }),
            (_, Some(section)) => section.lines.push(words),
            (_, None) => {}
        }
    }
    sections
}

fn address(text: &str) -> Option<(&str, u16)> {
    let (host, port) = text.trim_matches('"').rsplit_once(':')?;
    Some((host, port.parse().ok()?))
}

/// `None` if the config does not bind the port.
pub fn route(config: &str, port: u16) -> Option<Route<'_>> {
    let sections = sections(config);
    let binds = |line: &Vec<&str>| {
        matches!(line[..], ["bind", addresses, ..]
            if addresses.split(',').filter_map(address).any(|(_, bound)| bound == port))
    };
    let mut involved = Vec::from_iter(sections.iter().filter(|it| it.lines.iter().any(binds)));
    if involved.is_empty() {
        return None;
    }
    let defaults = sections.iter().filter(|it| it.kind == "defaults");
    involved.extend(defaults);
    for line in involved.clone().into_iter().flat_map(|it| &it.lines) {
        let ["default_backend" | "use_backend", name, condition @ ..] = &line[..] else {
            continue;
        };
        let is_it = |it: &&Section| ["backend", "listen"].contains(&it.kind) && it.name == *name;
        match sections.iter().find(is_it) {
            Some(backend) if condition.is_empty() => involved.push(backend),
            _ => return Some(Route::Other),
        }
    }
    let lines = || involved.iter().flat_map(|it| &it.lines);
    let servers = lines().filter_map(|line| match line[..] {
        ["server", _, host, ..] | ["server-template", _, _, host, ..] => Some(address(host)),
        _ => None,
    });
    let interferes = lines().flatten().any(|word| INTERFERING.contains(word));
    Some(match servers.collect::<Option<Vec<_>>>() {
        Some(servers) if servers.is_empty() => Route::Own,
        Some(servers) if !interferes => Route::To(servers),
        _ => Route::Other,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_port_that_passes_everything_on_has_a_route() {
        let backend = "backend db\n server a db-a:6379 check # ssl\n server-template b 2 db:7000";
        let passes = || Some(Route::To(vec![("db-a", 6379), ("db", 7000)]));
        for (front, expected) in [
            ("bind [::]:6379 v4v6\n use_backend db", passes()),
            ("bind :80,*:6379\n default_backend db", passes()),
            ("bind :6380\n default_backend db", None),
            ("bind :6379\n stats enable", Some(Route::Own)),
            (
                "bind :6379 ssl crt /a.pem\n use_backend db",
                Some(Route::Other),
            ),
            (
                "bind :6379\n use_backend db if { src 10.0.0.0/8 }",
                Some(Route::Other),
            ),
            (
                "bind :6379\n tcp-request connection reject if far\n use_backend db",
                Some(Route::Other),
            ),
            (
                "bind :6379\n use_backend %[var(txn.name)]",
                Some(Route::Other),
            ),
        ] {
            let config = format!("defaults\n mode tcp\nfrontend in\n {front}\n{backend}");
            assert_eq!(route(&config, 6379), expected, "{front}");
        }
    }
}
