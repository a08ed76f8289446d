//! Works out the record that an apply would aim at. Plan and apply both come through here.

use rediskube_model::cluster::ClusterSpec;
use rediskube_model::layout::Layout;
use rediskube_model::problem::Problem;
use rediskube_model::record::{Arguments, Record, Terms};
use rediskube_model::step::Disruption;
use rediskube_model::takeover::Takeover;
use rediskube_placement::{Refusal, Request, picture};
use rediskube_reconcile::change::{self, Summary, Wanted};
use rediskube_reconcile::takeover::{in_turns, staged, steps as takeover_steps, turned_back};
use rediskube_runtime::deployment::Deployment;

use super::live::{Live, load_catalog};
use super::takeover;
use crate::typed::{Context, Diagnostic, OrFail, Result, invalid};

pub struct Proposal {
    pub record: Record,
    pub warnings: Vec<String>,
    /// Why the members stay where they are although they should not.
    pub refusal: Option<Refusal>,
    /// What must be done before a takeover may start.
    pub holds: Vec<String>,
}

impl Proposal {
    /// Books the seats in the ledger.
    pub async fn make(
        cx: &Context,
        deployment: &Deployment,
        spec: &ClusterSpec,
        live: Option<&Live>,
        cap: Disruption,
    ) -> Result<Self> {
        let (connection, session) = (cx.connection()?, &cx.session);
        let cannot = format!("Cannot plan {}/{}", spec.namespace, spec.name);
        let existing = live.map(Live::existing);
        let old = live.filter(|live| live.record.awaits_handover());
        live.map_or(Ok(()), |live| takeover::check_stage(&live.record, spec))?;
        if let Some(old) = old.filter(|_| spec.takeover == Takeover::Observe) {
            return Ok(Self::plain(turned_back(&old.record, spec)));
        }
        let stored = load_catalog(connection, spec).await.or_fail(&cannot)?;
        let catalog = session.ledger.catalog(&stored);
        let terms = match existing {
            // A changed pool is a finding of the next plan, which then shows what it takes.
            Some(existing) if cap < Disruption::Move => existing.record.terms.clone(),
            _ => Terms::of(spec, &catalog).map_err(invalid)?,
        };
        let image = change::image_for(spec, live.map(|live| &live.record));
        let wanted = Wanted {
            arguments: Arguments {
                spec: spec.clone(),
                image,
            },
            terms,
        };

        let (client, trial) = (
            connection.client(),
            Record {
                predecessor: live.and_then(|live| live.record.predecessor.clone()),
                ..Record::new(
                    wanted.arguments.clone(),
                    wanted.terms.clone(),
                    Layout::default(),
                )
            },
        );
        let (admission, inventory) = tokio::join!(
            deployment.try_admission(&trial),
            session.inventory.read(&client, Some(&spec.namespace))
        );
        let (admission, inventory) = (admission.or_fail(&cannot)?, inventory.or_fail(&cannot)?);
        let survey = old.and_then(|old| Some((old, old.survey.as_ref()?)));
        let review = match survey {
            Some((old, survey)) => {
                takeover::review(deployment, old, survey, spec, &inventory).await?
            }
            None => takeover::Review::default(),
        };
        let is_in_turns = |old: &&Live| {
            old.record
                .waiting()
                .iter()
                .any(|seat| seat.member.shard().is_some())
        };
        if let Some(old) = old
            .filter(is_in_turns)
            .filter(|_| spec.takeover == Takeover::Complete)
        {
            let Some(record) = old.existing().in_place(wanted) else {
                let message = "it is going shard by shard: finish that before changing where or how large the members are";
                return Err(invalid(takeover::problem("takeover", message)).into());
            };
            return Ok(Self {
                warnings: review.notes,
                holds: review.holds,
                ..Self::plain(record)
            });
        }
        let restarts_nothing = existing.is_some() && cap < Disruption::Restart;
        if !admission.refusals.is_empty() && !restarts_nothing {
            return Err(Diagnostic::error(cannot, admission.refusals.join("\n\n")).into());
        }
        if let Some(shards) =
            change::kept_shards_beyond(&wanted, &inventory).filter(|_| existing.is_none())
        {
            let message = format!(
                "the volumes of an earlier {0} hold {shards} shards. Create it with that many and change \
                 the number afterwards, or delete the claims data-{0}-*",
                spec.name
            );
            return Err(invalid(Problem {
                path: vec!["shards".into()],
                message,
            })
            .into());
        }

        let mut turns = Vec::new();
        let placed = tokio::task::block_in_place(|| {
            let current = existing.map(|existing| {
                let (inventory, catalog) = session.ledger.overlay(&inventory, &stored);
                existing.to_seat(&wanted, &inventory, &catalog, cap)
            });
            let request = Request {
                admitted: admission.sizes,
                current: current.unwrap_or_default(),
                ..Request::new(spec, &stored)
            };
            session.ledger.place(&inventory, &request).or_else(|mut refusal| {
                let Some((_, survey)) = survey.filter(|_| request.current.is_empty()) else {
                    return Err(refusal); };
// An earlier planning of this cluster must not stand in its way.
session.ledger.release(&spec.namespace, &spec.name);
let (inventory, catalog) = session.ledger.overlay(&inventory, &stored);
                match in_turns(&inventory, &Request { catalog: &catalog, ..request.clone() }, survey) {
                    Some((placement, order)) if spec.takeover == Takeover::Complete => {
                        session.ledger.book(&request, &placement);
                        turns = order;
                        Ok(placement)
                    }
                    Some(_) => {
                        refusal.remedies.push("set takeover = \"complete\", which goes shard by shard and cannot be turned back".into());
                        Err(refusal)
                    }
                    None => Err(refusal),
                }
            })
        });
        let mut warnings = [admission.warnings, admission.refusals, review.notes].concat();
        let (record, refusal) = match (placed, existing) {
            (Ok(placement), existing) => {
                warnings.extend(placement.warnings);
                let record = match existing {
                    Some(existing) => existing.retarget_within(wanted, placement.layout, cap),
                    None => Record {
                        layout: placement.layout,
                        ..trial
                    },
                };
                (record, None)
            }
            // What needs no new seat can still be mended, as when a whole zone is down.
            (Err(refusal), existing) => {
                let in_place = existing.and_then(|existing| existing.in_place(wanted));
                let needs_no_seat = |record: &Record| {
                    live.is_some_and(|live| {
                        live.record.settled.is_some()
                            && Summary::of(record, &live.observed).disruption < Disruption::Restart
                    })
                };
                match in_place.filter(needs_no_seat) {
                    Some(record) => (record, Some(refusal)),
                    None => {
                        return Err(Diagnostic::error(&refusal.title, refusal.detail())
                            .at(refusal.attribute)
                            .into());
                    }
                }
            }
        };
        if let Some(class) =
            existing.and_then(|existing| existing.class_that_cannot_grow(&record, &inventory))
        {
            let message = format!(
                "the volumes of storage class {class} cannot grow. Set allowVolumeExpansion on it, or name another storage.class"
            );
            return Err(invalid(Problem {
                path: vec!["storage".into(), "size".into()],
                message,
            })
            .into());
        }
        warnings.extend(change::warnings(existing, &record));
        let record = match old {
            Some(old) => staged(record, &old.observed, &turns),
            None => record,
        };
        Ok(Self {
            record,
            warnings,
            refusal,
            holds: review.holds,
        })
    }

    pub fn plain(record: Record) -> Self {
        Self {
            record,
            warnings: Vec::new(),
            refusal: None,
            holds: Vec::new(),
        }
    }

    /// Refuses a change that the present data does not allow.
    pub fn check(&self, live: Option<&Live>) -> Result<()> {
        let mut problems = live
            .map(|live| change::refusals(live.existing(), &self.record))
            .unwrap_or_default();
        let running = live.and_then(|live| live.record.settled.as_ref());
        problems.extend(
            running
                .into_iter()
                .flat_map(|running| self.record.spec().cannot_follow(&running.spec)),
        );
        takeover::refusal(self.record.spec(), problems)
    }

    /// The layout of a new cluster, or what happens to a running one.
    pub fn describe(&self, running: Option<&Live>) -> Vec<String> {
        let steps = |live: &Live| match self.record.awaits_handover() {
            true => takeover_steps(&self.record, &live.observed),
            false => Summary::of(&self.record, &live.observed).lines(),
        };
        let mut lines = match running.map(steps) {
            None => vec![picture(&self.record.spec().name, &self.record.layout)],
            Some(steps) if steps.is_empty() => vec!["No member restarts or moves.".to_owned()],
            Some(steps) => ["Apply will:".to_owned()]
                .into_iter()
                .chain(steps.into_iter().map(|step| format!("  - {step}")))
                .collect(),
        };
        lines.extend(
            self.refusal
                .iter()
                .map(|refusal| format!("\nNo member can be moved: {refusal}")),
        );
        lines.extend(
            self.warnings
                .iter()
                .map(|warning| format!("\nNote: {warning}")),
        );
        lines.extend(
            self.holds
                .iter()
                .map(|hold| format!("\nApply will refuse while this holds. {hold}")),
        );
        lines.extend(
            takeover::farewell(&self.record)
                .iter()
                .map(|advice| format!("\nAfterwards: {advice}")),
        );
        lines
    }
}
