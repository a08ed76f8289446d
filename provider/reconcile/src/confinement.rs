//! What a caller with wide rights may do for someone who has rights in only one namespace.

use rediskube_model::cluster::External;
use rediskube_model::names::quoted;
use rediskube_model::problem::Problem;
use rediskube_model::record::Record;
use rediskube_model::scheduling::{Effect, Labels, Toleration, TolerationOperator};

/// On a Namespace, with commas between: `KEY`, `KEY=VALUE` or `*`.
pub const TAINTS_ANNOTATION: &str = "rediskube.io/allowed-taints";
/// On a Namespace, with commas between: names or `*`.
pub const PRIORITY_CLASSES_ANNOTATION: &str = "rediskube.io/allowed-priority-classes";

/// On a Namespace, with commas between: `TYPE` for no domain, `TYPE=DOMAIN` or `*`.
pub const EXTERNAL_ANNOTATION: &str = "rediskube.io/allowed-external";

const ALL: &str = "*";
/// Kubernetes lets every pod tolerate these with `NoExecute`, which admits it to no further node.
const COMMON_TAINTS: [&str; 2] = [
    "node.kubernetes.io/not-ready",
    "node.kubernetes.io/unreachable",
];

/// A variant's name is its reason, which stays the same in every release.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, strum::IntoStaticStr)]
pub enum Refusal {
    #[error(
        "the controller runs in the namespace {0}, where a pod could take its rights, so it manages \
         no cluster there. Use another namespace"
    )]
    NamespaceNotAllowed(String),
    #[error(
        "its tolerations, or those of its node pool, would let its pods onto tainted nodes. An \
         administrator allows that by adding {} to the annotation {TAINTS_ANNOTATION} of the \
         Namespace {namespace}",
        quoted(&entries.join(","))
    )]
    TaintNotAllowed {
        namespace: String,
        /// As the annotation would list them.
        entries: Vec<String>,
    },
    #[error(
        "its priority class could let its pods evict those of other namespaces. An administrator \
         allows that by adding {} to the annotation {PRIORITY_CLASSES_ANNOTATION} of the Namespace \
         {namespace}",
        quoted(class)
    )]
    PriorityClassNotAllowed { namespace: String, class: String },
    #[error(
        "external would take DNS names, node ports or load balancers, which belong to no namespace. An \
         administrator allows that by adding {} to the annotation {EXTERNAL_ANNOTATION} of the \
         Namespace {namespace}",
        quoted(entry)
    )]
    ExternalNotAllowed { namespace: String, entry: String },
    #[error(
        "its record holds arguments that no apply would have stored ({0}). Undo the edit of its \
         record, or delete that ConfigMap so that its owner writes it again"
    )]
    RecordNotAllowed(Problem),
}

/// What an administrator has allowed the pods of one namespace. The default allows nothing.
#[derive(Default)]
pub struct Allowance {
    taints: Vec<String>,
    priority_classes: Vec<String>,
    external: Vec<String>,
}

impl Allowance {
    /// From the annotations of a Namespace.
    pub fn of(annotations: &Labels) -> Self {
        let listed = |key: &str| {
            let entries = annotations.get(key).into_iter();
            let entries = entries.flat_map(|it| it.split(',')).map(str::trim);
            (entries.filter(|it| !it.is_empty()).map(Into::into)).collect()
        };
        Self {
            taints: listed(TAINTS_ANNOTATION),
            priority_classes: listed(PRIORITY_CLASSES_ANNOTATION),
            external: listed(EXTERNAL_ANNOTATION),
        }
    }

    /// The pods get their tolerations from the terms, and not from the arguments, so those count.
    pub fn check(&self, target: &Record) -> Result<(), Refusal> {
        let namespace = target.spec().namespace.clone();
        let tolerations = (target.terms.constraints.values()).flat_map(|it| &it.tolerations);
        let refused = tolerations.filter(|it| !self.allows_toleration(it));
        let mut entries = Vec::from_iter(refused.map(entry_for));
        entries.sort();
        entries.dedup();
        if !entries.is_empty() {
            return Err(Refusal::TaintNotAllowed { namespace, entries });
        }
        // The routes of an earlier `external` are only ever deleted.
        let external = target.spec().external.as_ref();
        if let Some(external) = external.filter(|it| !self.allows_external(it)) {
            let entry = entry_for_external(external);
            return Err(Refusal::ExternalNotAllowed { namespace, entry });
        }
        let class = target.spec().priority_class_name.clone();
        match class.filter(|it| !self.allows_class(it)) {
            Some(class) => Err(Refusal::PriorityClassNotAllowed { namespace, class }),
            None => Ok(()),
        }
    }

    /// Takes out what `check` would refuse, for members that are on their way out.
    pub fn restrict(&self, target: &mut Record) {
        for constraints in target.terms.constraints.values_mut() {
            (constraints.tolerations).retain(|it| self.allows_toleration(it));
        }
        (target.target.spec.priority_class_name).take_if(|it| !self.allows_class(it));
        (target.target.spec.external).take_if(|it| !self.allows_external(it));
    }

    fn allows_external(&self, external: &External) -> bool {
        let entry = entry_for_external(external);
        self.external.iter().any(|it| it == ALL || *it == entry)
    }

    fn allows_toleration(&self, toleration: &Toleration) -> bool {
        let key = toleration.key.as_deref().unwrap_or_default();
        let is_common =
            COMMON_TAINTS.contains(&key) && toleration.effect == Some(Effect::NoExecute);
        let covering = [ALL, key, &entry_for(toleration)];
        is_common || (self.taints.iter()).any(|it| covering.contains(&it.as_str()))
    }

    fn allows_class(&self, class: &str) -> bool {
        (self.priority_classes.iter()).any(|it| it == ALL || it == class)
    }
}

fn entry_for_external(external: &External) -> String {
    let domain = external.domain.iter().map(|domain| format!("={domain}"));
    external.kind.as_str().to_owned() + &String::from_iter(domain)
}

/// The narrowest entry of the annotation that allows it.
fn entry_for(toleration: &Toleration) -> String {
    let value = toleration.value.as_deref().unwrap_or_default();
    match (toleration.key.as_deref(), toleration.operator) {
        (None | Some(""), _) => ALL.into(),
        (Some(key), TolerationOperator::Exists) => key.into(),
        (Some(key), TolerationOperator::Equal) => format!("{key}={value}"),
    }
}

/// Whoever may write a ConfigMap may write a record, so its names and counts have passed no check.
pub fn check_record(record: &Record) -> Result<(), Refusal> {
    let own = record.spec();
    let problem = record.settled_and_target().find_map(|arguments| {
        let spec = &arguments.spec;
        let is_foreign = (&spec.namespace, &spec.name) != (&own.namespace, &own.name);
        let foreign = is_foreign.then(|| Problem::new(&["settled"], "is of another cluster"));
        foreign.or_else(|| spec.validate().into_iter().next())
    });
    let announced = record
        .announcing
        .as_ref()
        .and_then(|it| it.external.clone());
    let problem = problem.or_else(|| announced?.problems().into_iter().next());
    problem.map(Refusal::RecordNotAllowed).map_or(Ok(()), Err)
}

#[cfg(test)]
mod tests {
    use rediskube_model::catalog::Catalog;
    use rediskube_model::layout::Layout;
    use rediskube_model::record::{Arguments, Terms};
    use serde_json::{Value, json};

    use super::*;

    fn record(mut arguments: Value) -> Record {
        let pool = json!({"name": "gpu", "tolerations": [{"key": "gpu", "value": "yes"}]});
        let catalog = Catalog {
            node_pools: [("gpu".into(), serde_json::from_value(pool).unwrap())].into(),
            ..Catalog::default()
        };
        arguments["name"] = "a".into();
        let arguments = Arguments::new(serde_json::from_value(arguments).unwrap());
        let terms = Terms::of(&arguments.spec, &catalog).unwrap();
        Record::new(arguments, terms, Layout::default())
    }

    fn allowance(annotation: &str, text: &str) -> Allowance {
        Allowance::of(&[(annotation.to_owned(), text.to_owned())].into())
    }

    /// Empty if nothing is missing.
    fn missing_taints(allowed: &str, arguments: Value) -> String {
        match allowance(TAINTS_ANNOTATION, allowed).check(&record(arguments)) {
            Ok(()) => String::new(),
            Err(Refusal::TaintNotAllowed { entries, .. }) => entries.join(","),
            Err(other) => panic!("{other}"),
        }
    }

    #[test]
    fn a_toleration_needs_an_entry_for_all_that_it_tolerates() {
        let [not_ready, unreachable] = COMMON_TAINTS;
        let any = |key: &str| json!({"key": key, "operator": "Exists"});
        let stays = |key: &str| json!({"key": key, "operator": "Exists", "effect": "NoExecute"});
        let ours = || json!({"key": "team", "value": "a"});
        for (toleration, allowed, missing) in [
            (ours(), "", "team=a"),
            (ours(), "team=a", ""),
            (ours(), "other , team", ""),
            (ours(), "*", ""),
            (ours(), "team=b,teams,team*", "team=a"),
            (json!({"key": "team"}), "team=a", "team="),
            (any("team"), "team=a", "team"),
            (any("team"), "team", ""),
            (json!({"operator": "Exists"}), "team,,", "*"),
            (json!({"operator": "Exists"}), "*", ""),
            (stays(""), "", "*"),
            (stays(not_ready), "", ""),
            (stays(unreachable), "", ""),
            (any(not_ready), "", not_ready),
        ] {
            let found = missing_taints(allowed, json!({"tolerations": [toleration]}));
            assert_eq!(found, missing, "{toleration} under {allowed:?}");
        }
    }

    #[test]
    fn a_way_in_from_outside_needs_an_entry_for_its_type_and_domain() {
        let asked =
            record(json!({"external": {"type": "load_balancer", "domain": "a.example.com"}}));
        for (allowed, is_granted) in [
            ("", false),
            ("load_balancer", false),
            ("load_balancer=example.com,tls_route=a.example.com", false),
            ("load_balancer=a.example.com", true),
            ("*", true),
        ] {
            let allowance = allowance(EXTERNAL_ANNOTATION, allowed);
            let mut target = asked.clone();
            assert_eq!(allowance.check(&target).is_ok(), is_granted, "{allowed}");
            allowance.restrict(&mut target);
            assert_eq!(allowance.check(&target), Ok(()));
        }
    }

    #[test]
    fn every_role_and_pool_counts() {
        let own = || json!({"tolerations": [{"key": "team", "value": "a"}]});
        for (arguments, missing) in [
            (json!({}), ""),
            (json!({"node_pool": "gpu"}), "gpu=yes"),
            (json!({"replica": {"node_pool": "gpu"}}), "gpu=yes"),
            (json!({"mode": "sentinel", "sentinel": own()}), "team=a"),
            (
                json!({"primary": own(), "node_pool": "gpu"}),
                "gpu=yes,team=a",
            ),
        ] {
            assert_eq!(missing_taints("", arguments), missing);
        }
    }

    #[test]
    fn a_priority_class_needs_its_own_annotation() {
        let target = record(json!({"priority_class_name": "high"}));
        for (annotation, text, is_allowed) in [
            (PRIORITY_CLASSES_ANNOTATION, "low, high", true),
            (PRIORITY_CLASSES_ANNOTATION, "*", true),
            (PRIORITY_CLASSES_ANNOTATION, "higher", false),
            (TAINTS_ANNOTATION, "*", false),
        ] {
            let outcome = allowance(annotation, text).check(&target);
            assert_eq!(outcome.is_ok(), is_allowed, "{annotation}: {text}");
        }
    }

    #[test]
    fn a_restricted_target_keeps_only_what_is_allowed() {
        let mut target = record(json!({
            "node_pool": "gpu",
            "tolerations": [{"operator": "Exists"}],
            "priority_class_name": "high",
        }));
        let allowance = allowance(TAINTS_ANNOTATION, "gpu");
        allowance.restrict(&mut target);
        assert_eq!(allowance.check(&target), Ok(()));
        assert_eq!(target.terms, record(json!({"node_pool": "gpu"})).terms);
    }

    #[test]
    fn a_record_that_no_apply_would_store_is_refused() {
        let path_of = |target: Value, settled: Value| {
            let mut stored = record(json!({}));
            let edited = |fields: Value| {
                let mut arguments = json!(stored.target);
                for (name, value) in fields.as_object().unwrap() {
                    arguments["spec"][name] = value.clone();
                }
                serde_json::from_value(arguments).unwrap()
            };
            (stored.target, stored.settled) = (edited(target), Some(edited(settled)));
            match check_record(&stored) {
                Ok(()) => String::new(),
                Err(Refusal::RecordNotAllowed(problem)) => problem.path.join("."),
                Err(other) => panic!("{other}"),
            }
        };
        for (target, settled, path) in [
            (json!({"shards": 4}), json!({}), ""),
            (json!({}), json!({"namespace": "other"}), "settled"),
            (json!({}), json!({"name": "other"}), "settled"),
            (json!({"shards": u32::MAX}), json!({}), "shards"),
            (json!({}), json!({"shards": u32::MAX}), "shards"),
            (json!({"node_pool": "a/../b"}), json!({}), "node_pool"),
        ] {
            assert_eq!(path_of(target, settled), path);
        }
    }
}
