//! Which module a stored value needs. An RDB file names only the value's type.

use std::collections::BTreeSet;

use rediskube_model::cluster::Engine;
use rediskube_model::record::Arguments;
use rediskube_model::version::Version;

/// How a type's name starts, and the modules that have it, as `MODULE LIST` names them.
const TYPES: [(&str, &[&str]); 9] = [
    ("ReJSON-RL", &["ReJSON", "json"]),
    ("MBbloom", &["bf"]),
    ("CMSk-TYPE", &["bf"]),
    ("TopK-TYPE", &["bf"]),
    ("TDIS-TYPE", &["bf"]),
    ("bloomfltr", &["bf"]),
    ("TSDB-TYPE", &["timeseries"]),
    ("vectorset", &["vectorset"]),
    ("graphdata", &["graph"]),
];
const IN_REDIS_8: [&str; 5] = ["ReJSON", "bf", "search", "timeseries", "vectorset"];
/// These bring no type of which a key could be.
const WITHOUT_TYPES: [&str; 2] = ["lua", "search"];

/// Known beforehand only for an official image that is told to load no other.
pub(super) fn expected(arguments: &Arguments) -> Option<BTreeSet<String>> {
    let spec = &arguments.spec;
    let is_plain = spec.image.is_none() && !spec.config.contains_key("loadmodule");
    let version = Version::of_image(&arguments.image).filter(|_| is_plain)?;
    let has_modules = version.engine == Engine::Redis && version.major >= 8;
    let names = IN_REDIS_8.iter().filter(|_| has_modules);
    Some(names.map(ToString::to_string).collect())
}

/// The module that is needed for the type and is not among `loaded`, in words.
pub(super) fn lacking(type_name: &str, loaded: &BTreeSet<String>) -> Option<String> {
    if let Some((_, names)) = TYPES.iter().find(|it| type_name.starts_with(it.0)) {
        let is_loaded = names.iter().any(|it| loaded.contains(*it));
        return (!is_loaded).then(|| format!("the module {}", names[0]));
    }
    // Any module that we do not know may be the one.
    let is_known =
        |it: &str| WITHOUT_TYPES.contains(&it) || TYPES.iter().any(|known| known.1.contains(&it));
    (loaded.iter().all(|it| is_known(it))).then(|| "a module".into())
}
