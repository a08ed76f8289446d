//! A copy of the request and the inventory, to be changed and planned again.

use std::borrow::Cow;
use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::Rc;

use rediskube_model::catalog::{Catalog, ZoneSpreadSpec};
use rediskube_model::cluster::ClusterSpec;
use rediskube_model::inventory::{Inventory, Namespace};
use rediskube_model::layout::{Role, Survives};
use rediskube_model::quantity::Quantity;

use crate::backup;
use crate::plan::{Effort, NoLayout, plan};
use crate::pod_size::pod_size;
use crate::request::{Current, Request};
use crate::site::Site;
use crate::solver::Unsolved;

/// After this many, no more remedies are sought, so that the refusal still comes soon.
const MOST_UNDECIDED: usize = 12;

#[derive(Clone)]
pub struct Trial<'a> {
    site: &'a Site<'a>,
    original: &'a Request<'a>,
    /// How many trials with a common origin have reached the search limit.
    undecided: Rc<Cell<usize>>,
    pub spec: ClusterSpec,
    pub catalog: Catalog,
    pub inventory: Cow<'a, Inventory>,
    pub current: Vec<Current>,
}

impl<'a> Trial<'a> {
    pub fn new(site: &'a Site, request: &'a Request) -> Self {
        Self {
            site,
            original: request,
            undecided: Rc::default(),
            spec: request.spec.clone(),
            catalog: request.catalog.clone(),
            inventory: Cow::Borrowed(site.inventory),
            current: request.current.clone(),
        }
    }

    pub fn with(&self, change: impl FnOnce(&mut Self)) -> Self {
        let mut trial = self.clone();
        change(&mut trial);
        trial
    }

    pub fn spread(&mut self) -> Option<&mut ZoneSpreadSpec> {
        self.catalog
            .zone_spreads
            .get_mut(self.spec.zone_spread.as_ref()?)
    }

    pub fn namespace(&mut self) -> &mut Namespace {
        self.inventory
            .to_mut()
            .namespaces
            .entry(self.spec.namespace.clone())
            .or_default()
    }

    /// Sets `storage.size`, or a field of one of the `resources`.
    pub fn set_quantity(&mut self, attribute: &[String], value: Quantity) {
        let attribute: Vec<_> = attribute.iter().map(String::as_str).collect();
        let spec = &mut self.spec;
        if let (["backup", .., field], Some(backup)) = (&attribute[..], &mut spec.backup) {
            return match *field {
                "cpu" => backup.resources.cpu = value,
                "memory" => backup.resources.memory = Some(value),
                _ => backup.resources.cpu_limit = Some(value),
            };
        }
        spec.sentinel.proxy = spec.proxy().cloned();
        let small = match (&attribute[..], &mut spec.sentinel.proxy) {
            (["storage", ..], _) => return spec.storage.size = value,
            (["sentinel", "proxy", ..], Some(proxy)) => Some(&mut proxy.resources),
            (["sentinel", ..], _) => Some(&mut spec.sentinel.resources),
            (["sidecars", name, ..], _) => spec.sidecars.get_mut(*name).map(|it| &mut it.resources),
            (["exporter", ..], _) => Some(&mut spec.exporter.resources),
            _ => None,
        };
        let main = &mut spec.resources;
        let (cpu, memory, cpu_limit) = match small {
            Some(small) => (&mut small.cpu, &mut small.memory, &mut small.cpu_limit),
            None => (&mut main.cpu, &mut main.memory, &mut main.cpu_limit),
        };
        match attribute.last() {
            Some(&"cpu") => *cpu = value,
            Some(&"memory") => *memory = value,
            _ => *cpu_limit = Some(value),
        }
    }

    pub fn fits(&self) -> bool {
        self.plan(Effort::Probe).is_some()
    }

    /// What the layout survives, if there is one.
    pub fn proves(&self) -> Option<Survives> {
        self.fits().then(|| self.plan(Effort::Proof))?
    }

    /// Whether a cluster that exists would fit if its present members were gone first.
    pub fn fits_from_scratch(mut self) -> bool {
        if self.current.is_empty() {
            return false;
        }
        self.current
            .iter_mut()
            .for_each(|member| member.replace = true);
        let inventory = self.inventory.to_mut();
        for pod in self
            .site
            .inventory
            .pods_of(&self.spec.namespace, &self.spec.name)
        {
            let Some(node) = inventory
                .node_index(&pod.node)
                .map(|it| &mut inventory.nodes[it])
            else {
                continue;
            };
            node.used.size = node.used.size.beyond(pod.size);
            node.used.pods -= 1;
            let driver = self
                .site
                .supply
                .driver
                .filter(|_| self.spec.has_claim(pod.member));
            if let Some(attached) = driver.and_then(|driver| node.attachments.get_mut(driver)) {
                attached.used -= 1;
            }
        }
        self.namespace().quotas.clear();
        self.fits()
    }

    fn plan(&self, effort: Effort) -> Option<Survives> {
        (self.undecided.get() < MOST_UNDECIDED).then_some(())?;
        let mut request = Request {
            spec: &self.spec,
            catalog: &self.catalog,
            admitted: BTreeMap::new(),
            current: self.current.clone(),
            admitted_backup: None,
            schedule: self.original.schedule,
        };
        // What admission added to the pod as it was asked for, it will add to this one too.
        let as_asked = Request::new(self.original.spec, self.original.catalog);
        let size = |request: &Request, role: Role| pod_size(request, self.site.namespace, role);
        request.admitted = (self.original.admitted.iter())
            .map(|(&role, admitted)| {
                (
                    role,
                    size(&request, role) + admitted.beyond(size(&as_asked, role)),
                )
            })
            .collect();
        let backup_size =
            |request: &Request| Some(backup::size(self.site, request, request.spec.schedule()?));
        request.admitted_backup = (self.original.admitted_backup).and_then(|admitted| {
            Some(backup_size(&request)? + admitted.beyond(backup_size(&as_asked)?))
        });
        let result = plan(&self.inventory, &request, effort);
        if matches!(result, Err(NoLayout::Unsolved(Unsolved::LimitReached))) {
            self.undecided.set(self.undecided.get() + 1);
        }
        result.ok().map(|placement| placement.layout.survives)
    }
}

/// The number nearest to `bad` that works, given that `good` does and that no gaps lie between.
pub fn boundary(mut good: i64, mut bad: i64, works: impl Fn(i64) -> bool) -> i64 {
    while good.abs_diff(bad) > 1 {
        let middle = good.midpoint(bad);
        *(if works(middle) { &mut good } else { &mut bad }) = middle;
    }
    good
}

/// The least number in the range that works. Small answers are found soonest.
pub fn least(from: i64, to: i64, works: impl Fn(i64) -> bool) -> Option<i64> {
    if from > to || !works(to) {
        return None;
    }
    let (mut bad, mut step) = (from - 1, 1);
    while bad + step < to && !works(bad + step) {
        (bad, step) = (bad + step, step * 2);
    }
    Some(boundary((bad + step).min(to), bad, works))
}
