//! Words a discovery: a result for each thing that can be imported, and a warning for the rest.

use rediskube_model::cluster::{ClusterSpec, Mode};
use rediskube_model::record::{Owner, Record, Stage};
use rediskube_model::survey::Unreachable;
use rediskube_model::version::Version;
use rediskube_model::words::{count, some_of};
use rediskube_service::cluster::{ClusterId, Discovered, Discovery, Gap, Prospect, Unread};

use super::Manager;
use crate::resources::cluster::Cluster;
use crate::typed::{Diagnostic, Found};

const MAX_NAMED: usize = 20;

#[derive(Default)]
pub struct Report {
    /// Our clusters come first, so that a limit drops the others.
    pub results: Vec<Found<Cluster>>,
    pub warnings: Vec<Diagnostic>,
}

impl Report {
    pub fn of(found: &Discovery, only: Option<Manager>) -> Self {
        let mut report = Self::default();
        if only != Some(Manager::Other) {
            report.add_clusters(&found.records, only);
        }
        for workload in &found.workloads {
            report.add_workload(workload, found.prospect(&workload.survey));
        }
        report.add_gaps(&found.gaps, only);
        report
    }

    fn warn(&mut self, summary: String, detail: String) {
        self.warnings.push(Diagnostic::warning(summary, detail));
    }

    fn add_clusters(&mut self, records: &[Record], only: Option<Manager>) {
        let mut of_manifests = Vec::new();
        for record in records {
            let manager = match record.owner {
                Owner::Terraform => Manager::Terraform,
                Owner::Controller { .. } => Manager::Controller,
            };
            if manager == only.unwrap_or(Manager::Terraform) {
                self.results.push(Found {
                    args: record.clone().into_applied_spec(),
                    display_name: cluster_name(record),
                });
            } else if only.is_none() {
                of_manifests.push(ClusterId::of(record.spec()).to_string());
            }
        }
        if !of_manifests.is_empty() {
            let clusters = count(of_manifests.len(), "cluster");
            self.warn(
                format!("The list leaves out {clusters} that the controller owns"),
                format!(
                    "Terraform cannot change or destroy {}. To manage one here, give its RedisCluster \
                     the annotation rediskube.io/owner: terraform. To list them as they are, set \
                     managed_by = \"controller\".",
                    some_of(&of_manifests, MAX_NAMED)
                ),
            );
        }
    }

    fn add_workload(&mut self, workload: &Discovered, prospect: Prospect<'_>) {
        let spec = &workload.survey.spec;
        let id = ClusterId::of(spec);
        let detail = match prospect {
            Prospect::Possible => {
                self.results.push(Found {
                    args: spec.clone(),
                    display_name: workload_name(workload),
                });
                return;
            }
            Prospect::UnderWay => return,
            Prospect::NameIsTaken => {
                "A cluster of this provider has the same name, so an import would find that one."
                    .into()
            }
            Prospect::NameIsShared => {
                "Another workload goes by the same name, so an import would take both for one."
                    .into()
            }
            Prospect::Unreachable(cause @ Unreachable::NoLogin) => format!(
                "It needs a login, so write its resource yourself and import it with the id \"{id}\". For now {cause}."
            ),
            Prospect::Unreachable(cause) => format!("It is not Redis, or it is down: {cause}."),
            Prospect::Refused(causes) => {
                let lines: String = causes.iter().map(|it| format!("\n  - {it}")).collect();
                format!(
                    "A plan would refuse its takeover:{lines}\n\nTo observe it meanwhile, import it with the id \"{id}\"."
                )
            }
        };
        let maker = &workload.survey.original.maker;
        self.warn(
            format!("{id} ({maker}) cannot be taken over as it is"),
            detail,
        );
    }

    fn add_gaps(&mut self, gaps: &[Gap], only: Option<Manager>) {
        let (mut namespaces, mut first_cause) = (Vec::new(), None);
        for Gap { unread, cause } in gaps {
            match unread {
                Unread::Namespace(name) => {
                    namespaces.push(name);
                    first_cause.get_or_insert_with(|| format!("For example, in {name}: {cause}"));
                }
                Unread::Cluster(_) if only == Some(Manager::Other) => {}
                Unread::Cluster(id) | Unread::Workload(id) => {
                    self.warn(
                        format!("{id} is left out"),
                        format!("It cannot be imported now: {cause}"),
                    );
                }
            }
        }
        // An account with rights in a few namespaces would otherwise get a warning for each of the rest.
        if let Some(cause) = first_cause {
            self.warn(
                format!("{} could not be searched", count(namespaces.len(), "namespace")),
                format!(
                    "The list may lack what runs in {}. To search only one, set namespace.\n\n{cause}",
                    some_of(&namespaces, MAX_NAMED)
                ),
            );
        }
    }
}

fn cluster_name(record: &Record) -> String {
    let state = match record.stage() {
        _ if record.is_being_destroyed => ", and its destroy has not finished",
        _ if record.remaining_original().is_some() => ", and its takeover is under way",
        Stage::Settled => "",
        Stage::Creating => ", and its create has not finished",
        _ => ", and its last change has not finished",
    };
    let (spec, image) = (record.spec(), &record.target.image);
    let server = Version::of_image(image).map_or_else(|| image.clone(), |it| it.to_string());
    format!(
        "{} is managed by {}{state} ({server}, {})",
        ClusterId::of(spec),
        record.owner,
        shape(spec)
    )
}

fn workload_name(Discovered { survey, survives }: &Discovered) -> String {
    let spec = &survey.spec;
    let version = spec.version.as_ref().map(|it| format!(" {it}"));
    let survives = survives.map(|it| format!(", survives {it}"));
    format!(
        "{} can be taken over ({}, {:?}{}, {}{})",
        ClusterId::of(spec),
        survey.original.maker,
        spec.engine,
        version.unwrap_or_default(),
        shape(spec),
        survives.unwrap_or_default()
    )
}

fn shape(spec: &ClusterSpec) -> String {
    match spec.mode {
        Mode::Cluster => format!(
            "cluster mode, {}",
            count(spec.shard_count() as usize, "shard")
        ),
        Mode::Sentinel => "Sentinel mode".into(),
        Mode::Standalone => "standalone".into(),
    }
}
