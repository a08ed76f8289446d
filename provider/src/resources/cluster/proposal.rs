//! Works out the record that an apply would aim at. Plan and apply both come through here.

use rediskube_model::cluster::ClusterSpec;
use rediskube_model::layout::Layout;
use rediskube_model::record::{Arguments, Record, Terms};
use rediskube_model::step::Disruption;
use rediskube_model::takeover::Takeover;
use rediskube_placement::{Refusal, Request, picture};
use rediskube_reconcile::change::{self, Summary, Wanted};
use rediskube_reconcile::takeover::{staged, steps as takeover_steps, turned_back};
use rediskube_runtime::deployment::Deployment;

use super::live::{Live, load_catalog};
use super::refusal::{problem, refuse};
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
        let memory_rule = match live {
            Some(live) => live.record.target.memory_rule,
            None => (deployment.memory_rule_of_kept_volumes().await).or_fail(&cannot)?,
        };
        let wanted = Wanted {
            arguments: Arguments {
                spec: spec.clone(),
                image,
                memory_rule,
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
        let review = takeover::review(deployment, old, &wanted.arguments, &inventory).await?;
        if let Some(record) = old.map_or(Ok(None), |old| takeover::next_turn(old, &wanted))? {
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
            return Err(invalid(problem(&["shards"], message)).into());
        }

        let placed = tokio::task::block_in_place(|| {
            let ledger = &session.ledger;
            let current = existing.map(|existing| {
                let (inventory, catalog) = ledger.overlay(&inventory, &stored);
                existing.to_seat(&wanted, &inventory, &catalog, cap)
            });
            let request = Request {
                admitted: admission.sizes,
                current: current.unwrap_or_default(),
                ..Request::new(spec, &stored)
            };
            let survey = old.and_then(|old| old.survey.as_ref());
            match (ledger.place(&inventory, &request), survey) {
                (Err(refusal), Some(survey)) if request.current.is_empty() => {
                    takeover::seat_in_turns(ledger, &inventory, &request, survey, refusal)
                }
                (placed, _) => placed.map(|placement| (placement, Vec::new())),
            }
        });
        let mut warnings = [admission.warnings, admission.refusals, review.notes].concat();
        let (record, turns, refusal) = match placed {
            Ok((placement, turns)) => {
                warnings.extend(placement.warnings);
                let record = match existing {
                    Some(existing) => existing.retarget_within(wanted, placement.layout, cap),
                    None => Record {
                        layout: placement.layout,
                        ..trial
                    },
                };
                (record, turns, None)
            }
            Err(refusal) => match live.and_then(|live| without_new_seats(live, wanted)) {
                Some(record) => (record, Vec::new(), Some(refusal)),
                None => {
                    let error = Diagnostic::error(&refusal.title, refusal.detail());
                    return Err(error.at(refusal.attribute).into());
                }
            },
        };
        if let Some(class) =
            existing.and_then(|existing| existing.class_that_cannot_grow(&record, &inventory))
        {
            let message = format!(
                "the volumes of storage class {class} cannot grow. Set allowVolumeExpansion on it, or name another storage.class"
            );
            return Err(invalid(problem(&["storage", "size"], message)).into());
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
        refuse(self.record.spec(), problems)
    }

    /// Refuses a replacement whose create would fail after its destroy.
    pub fn check_replacement(&self, replaced: &Live) -> Result<()> {
        let problems = change::refusals_of_replacement(replaced.existing(), &self.record);
        refuse(self.record.spec(), problems)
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

/// What needs no new seat can be mended with no room anywhere, as when a whole zone is down.
fn without_new_seats(live: &Live, wanted: Wanted) -> Option<Record> {
    live.record.settled.as_ref()?;
    let record = live.existing().in_place(wanted)?;
    (Summary::of(&record, &live.observed).disruption < Disruption::Restart).then_some(record)
}
