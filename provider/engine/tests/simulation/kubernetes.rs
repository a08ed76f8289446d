//! A member's objects, and what the controllers and the kubelet make of them.

use std::fmt;

use rediskube_model::cluster::Mode;
use rediskube_model::config::Config;
use rediskube_model::layout::MemberId;
use rediskube_model::observed::{Claim, PodErrorKind};
use rediskube_model::resize::{ContainerSizes, Sizing};
use rediskube_model::version::Version;

use crate::changes::{is_bad_config, is_bad_image};
use crate::keys::Keys;
use crate::nodes::{nodes_in, zone_of};
use crate::replicated::LastRole;
use crate::resize::Resizable;
use crate::rules::Decision;
use crate::server::Table;
use crate::world::{SECOND, Time, World};

const GRACE: Time = 30 * SECOND;
const BACK_OFF: Time = 20 * SECOND;

#[derive(Default)]
pub struct Objects {
    pub template: Option<Template>,
    /// The config file, after its revision.
    pub config: Option<(String, Config)>,
    pub claim: Option<(Claim, Files)>,
    /// Set while the claim is bound.
    pub volume_zone: Option<String>,
    pub pod: Option<Pod>,
    /// Whether it was serving when it was given a bad template or config file.
    pub was_harmed: bool,
}

#[derive(Clone)]
pub struct Template {
    pub revision: String,
    pub image: String,
    pub sizes: ContainerSizes,
    pub grace_seconds: i64,
    pub node: Option<String>,
    pub zone: String,
    pub pinned: bool,
    pub uses_claim: bool,
}

/// What a stopped server has left. A running one holds all this itself.
#[derive(Default)]
pub struct Files {
    pub table: Option<Table>,
    /// The keys, after the version that wrote them.
    pub data: Option<(Version, Keys)>,
    pub last_role: LastRole,
    pub heartbeat: Time,
    pub is_corrupt: bool,
}

pub struct Pod {
    pub uid: u32,
    pub template: Template,
    pub live: Resizable,
    pub node: Option<String>,
    pub address: Option<u32>,
    pub phase: Phase,
    /// When the present phase ends.
    pub due: Time,
    pub pod_error: Option<PodErrorKind>,
    /// Since when its script has held the server back for an election.
    pub held_since: Option<Time>,
    pub deleted_at: Option<Time>,
    /// Its `/data`, where it has no claim.
    pub scratch: Files,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Phase {
    Waiting,
    Loading(Config),
    Running,
}

impl Objects {
    pub fn files(&self) -> Option<&Files> {
        match &self.pod {
            Some(pod) if !pod.template.uses_claim => Some(&pod.scratch),
            _ => self.claim.as_ref().map(|(_, files)| files),
        }
    }

    pub fn files_mut(&mut self) -> Option<&mut Files> {
        match &mut self.pod {
            Some(pod) if !pod.template.uses_claim => Some(&mut pod.scratch),
            _ => self.claim.as_mut().map(|(_, files)| files),
        }
    }

    pub fn is_bad(&self) -> bool {
        self.template
            .as_ref()
            .is_some_and(|it| is_bad_image(&it.image))
            || self
                .config
                .as_ref()
                .is_some_and(|(_, it)| is_bad_config(it))
    }

    pub fn is_gone(&self) -> bool {
        self.template.is_none()
            && self.config.is_none()
            && self.claim.is_none()
            && self.pod.is_none()
    }
}

impl World {
    pub fn objects_of(&mut self, member: MemberId) -> &mut Objects {
        self.objects.entry(member).or_default()
    }

    pub fn pod(&mut self, member: MemberId) -> &mut Pod {
        self.objects_of(member).pod.as_mut().unwrap()
    }

    pub fn delete_pod(&mut self, member: MemberId) {
        let (now, due) = (self.clock.now, self.within(2));
        let pod = self.pod(member);
        if pod.deleted_at.is_none() {
            (pod.deleted_at, pod.due) = (Some(now), due);
        }
        self.clock.stir();
    }

    pub fn run_kubernetes(&mut self) {
        let before = self.outages.len();
        self.outages
            .retain(|_, until| !self.clock.has_reached(*until));
        if self.outages.len() != before {
            note!(self, "  a node is back");
            self.clock.stir();
        }
        for member in self.objects.keys().copied().collect::<Vec<_>>() {
            self.tend_pod(member);
            self.tend_resize(member);
            let objects = self.objects_of(member);
            let is_in_use = objects.pod.as_ref().is_some_and(|pod| pod.node.is_some());
            if objects
                .claim
                .take_if(|(claim, _)| claim.deleting && !is_in_use)
                .is_some()
            {
                objects.volume_zone = None;
                note!(self, "  the volume of {member} is gone");
                self.has_dropped_keys = true;
                self.clock.stir();
            }
        }
        self.objects.retain(|_, objects| !objects.is_gone());
    }

    fn tend_pod(&mut self, member: MemberId) {
        let Some(pod) = &self.objects[&member].pod else {
            return self.create_pod(member);
        };
        if self.is_down(pod.node.as_ref()) || !self.clock.has_reached(pod.due) {
            return;
        }
        match (pod.deleted_at, &pod.phase) {
            (Some(since), _) => self.stop_pod(member, since),
            (None, Phase::Waiting) => {
                let pod_error = self
                    .schedule(member)
                    .and_then(|()| self.start(member))
                    .err();
                let pod = self.pod(member);
                let is_scheduled = pod.node.is_some();
                if std::mem::replace(&mut pod.pod_error, pod_error) != pod_error
                    || pod_error.is_none()
                {
                    self.clock.stir();
                }
                if let Some(pod_error) = pod_error {
                    note!(self, "  {member} has a pod error: {pod_error:?}");
                    let due = self.clock.now + if is_scheduled { BACK_OFF } else { 2 * SECOND };
                    self.pod(member).due = due;
                    self.clock.has_reached(due);
                }
            }
            (None, Phase::Loading(config)) => self.start_server(member, config.clone()),
            (None, Phase::Running) => {}
        }
    }

    fn create_pod(&mut self, member: MemberId) {
        let Some(template) = self.objects[&member].template.clone() else {
            return;
        };
        self.objects_of(member).pod = Some(Pod {
            uid: self.fresh(),
            live: Resizable {
                revision: template.revision.clone(),
                sizing: Sizing {
                    asked: template.sizes.clone(),
                    actual: template.sizes.clone(),
                    delay: None,
                    grace_seconds: template.grace_seconds,
                },
                due: 0,
            },
            template,
            node: None,
            address: None,
            phase: Phase::Waiting,
            due: self.within(2),
            pod_error: None,
            held_since: None,
            deleted_at: None,
            scratch: Files::default(),
        });
        self.clock.stir();
    }

    fn stop_pod(&mut self, member: MemberId, since: Time) {
        let hand_over = match self.mode {
            Mode::Cluster => Self::hand_over,
            Mode::Sentinel | Mode::Standalone => Self::hand_over_to_sentinels,
        };
        // A server refuses to exit while it writes its first append-only file after a full sync.
        let is_writing = |world: &Self| {
            (world.server_of(member)).is_some_and(|at| world.servers[at].rewrite.is_some())
        };
        if self.clock.now < since + GRACE && (!hand_over(self, member, since) || is_writing(self)) {
            self.clock.has_reached(self.clock.now + SECOND);
            return;
        }
        self.drop_pod(member);
    }

    pub fn drop_pod(&mut self, member: MemberId) {
        self.stop_server(member);
        self.release_address(member);
        self.objects_of(member).pod = None;
        note!(self, "  the pod of {member} is gone");
    }

    pub fn release_address(&mut self, member: MemberId) {
        let address = self.pod(member).address.take();
        self.free_addresses.extend(address);
    }

    fn schedule(&mut self, member: MemberId) -> Result<(), PodErrorKind> {
        let objects = &self.objects[&member];
        let pod = objects.pod.as_ref().unwrap();
        let (template, claim) = (&pod.template, objects.claim.as_ref());
        let is_unusable =
            |(claim, _): &(Claim, _)| claim.lost || claim.deleting && pod.node.is_none();
        if template.uses_claim && claim.is_none_or(is_unusable) {
            return Err(PodErrorKind::Volume);
        }
        if pod.node.is_none() {
            let others = nodes_in(&template.zone).filter(|_| !template.pinned);
            let volume_zone = objects.volume_zone.as_ref().filter(|_| template.uses_claim);
            let reaches_volume = |node: &String| volume_zone.is_none_or(|it| it == zone_of(node));
            let node = (template.node.clone().into_iter().chain(others))
                .find(|node| self.takes_new_pods(node) && reaches_volume(node))
                .ok_or(PodErrorKind::Unschedulable)?;
            let objects = self.objects_of(member);
            if let Some((claim, _)) = &mut objects.claim {
                claim.bound = true;
                objects.volume_zone.get_or_insert(zone_of(&node).into());
            }
            self.pod(member).node = Some(node);
        }
        if self.pod(member).address.is_none() {
            let reused = self
                .chance(0.2)
                .then(|| self.free_addresses.pop())
                .flatten();
            self.pod(member).address = Some(reused.unwrap_or_else(|| self.fresh()));
        }
        Ok(())
    }

    fn start(&mut self, member: MemberId) -> Result<(), PodErrorKind> {
        let image = &self.pod(member).template.image;
        if is_bad_image(image) {
            return Err(PodErrorKind::NoSuchImage);
        }
        let version = Version::of_image(image).unwrap();
        if member.shard().is_none() {
            self.start_sentinel(member);
            return Ok(());
        }
        let (_, config) = self.objects[&member]
            .config
            .clone()
            .ok_or(PodErrorKind::Volume)?;
        match self.before_start(member) {
            Decision::Wait => {
                self.pod(member).due = self.clock.now + SECOND;
                return Ok(());
            }
            Decision::Refuse => return Err(PodErrorKind::Crashing),
            _ => {}
        }
        if is_bad_config(&config) {
            return Err(PodErrorKind::Crashing);
        }
        let files = self.objects[&member].files().unwrap();
        let is_newer = |(writer, _): &(Version, _)| !version.can_read(*writer);
        if files.is_corrupt || files.data.as_ref().is_some_and(is_newer) {
            return Err(PodErrorKind::UnreadableData);
        }
        let due = self.within(2);
        let pod = self.pod(member);
        (pod.phase, pod.due) = (Phase::Loading(config), due);
        Ok(())
    }
}

impl fmt::Display for Objects {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.pod {
            Some(pod) => write!(f, "on {:?}, pod error {:?}", pod.node, pod.pod_error)?,
            None => write!(f, "no pod")?,
        }
        match self.files().and_then(|files| files.data.as_ref()) {
            Some((version, keys)) => write!(f, ", {} keys of {version} on disk", keys.count()),
            None => Ok(()),
        }
    }
}
