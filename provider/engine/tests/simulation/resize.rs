//! A resize in place: the parts of its steps, the kubelet's answer, and what must hold meanwhile.

use rediskube_model::cluster::ClusterSpec;
use rediskube_model::config::Config;
use rediskube_model::inventory::Size;
use rediskube_model::layout::{MemberId, Role, Seat};
use rediskube_model::memory::limit;
use rediskube_model::names::SERVER_CONTAINER;
use rediskube_model::record::{Arguments, Record};
use rediskube_model::resize::{ContainerSizes, Delay, DelayKind, Sizing};

use crate::driver::{Fault, Halt};
use crate::kubernetes::Pod;
use crate::world::{Time, World};

/// What the Kubernetes cluster of one run does with a resize.
#[derive(Clone, Copy, PartialEq)]
pub enum Support {
    TooOld,
    Forbidden,
    Resizes,
    /// Its kubelets often put one off, for a while or for good.
    Crowded,
}

impl Support {
    pub fn of(seed: u64) -> Self {
        match seed / 7 % 8 {
            0 => Self::TooOld,
            1 => Self::Forbidden,
            2..5 => Self::Resizes,
            _ => Self::Crowded,
        }
    }
}

/// What a pod has become since it was made from its template.
pub struct Resizable {
    pub revision: String,
    pub sizing: Sizing,
    /// When the kubelet next looks at a resize.
    pub due: Time,
}

pub fn sizes_of(spec: &ClusterSpec, role: Role) -> ContainerSizes {
    let names = spec.container_names(role).into_iter().map(str::to_owned);
    names.zip(spec.containers(role)).collect()
}

impl Pod {
    /// What the scheduler counts.
    pub fn size(&self) -> Size {
        let sum = |sizes: &ContainerSizes| {
            (sizes.values()).fold(Size::default(), |sum, it| {
                sum + Size::of(&it.cpu, &it.memory)
            })
        };
        let Sizing { asked, actual, .. } = &self.live.sizing;
        sum(actual) + sum(asked).beyond(sum(actual))
    }
}

impl World {
    pub fn resize(
        &mut self,
        record: &Record,
        seat: &Seat,
        uid: Option<&str>,
        sizes: &ContainerSizes,
    ) -> Result<(), Halt> {
        if matches!(self.resizes, Support::Forbidden | Support::TooOld) {
            self.count("resize refused");
            return Err(Halt::Fault(Fault::Final("it is forbidden".into())));
        }
        self.interlude()?;
        self.live(seat.member, uid)?.revision = record.resizing_revision(seat.role);
        self.interlude()?;
        self.ask_for(seat.member, uid, sizes.clone())?;
        let file = self.objects[&seat.member].config.as_ref();
        let falls = self.objects[&seat.member].pod.as_ref().is_some_and(|pod| {
            let actual = &pod.live.sizing.actual;
            sizes[SERVER_CONTAINER].memory < actual[SERVER_CONTAINER].memory
        });
        let most = record.target.max_memory();
        if falls && file.is_some_and(|(_, file)| limit(file, "maxmemory") > Some(most)) {
            self.violate(format!("{} shrinks before its config file", seat.member));
        }
        Ok(())
    }

    pub fn revert_resize(&mut self, member: MemberId, uid: Option<&str>) -> Result<(), Halt> {
        self.count("resize given up");
        let actual = self.live(member, uid)?.sizing.actual.clone();
        self.ask_for(member, uid, actual)
    }

    pub fn mark_as_current(&mut self, member: MemberId, uid: Option<&str>) -> Result<(), Halt> {
        let revision = self.revisions.of_pod(member).to_owned();
        self.live(member, uid)?.revision = revision;
        self.count("resized in place");
        Ok(())
    }

    pub fn tend_resize(&mut self, member: MemberId) {
        let Some(pod) = &self.objects[&member].pod else {
            return;
        };
        let sizing = &pod.live.sizing;
        let is_settled = sizing.delay.is_none() && !sizing.is_pending();
        if is_settled || self.is_down(pod.node.as_ref()) || !self.clock.has_reached(pod.live.due) {
            return;
        }
        let is_held = sizing.is_pending() && self.resizes == Support::Crowded && self.chance(0.6);
        let kinds = [
            DelayKind::Deferred,
            DelayKind::Infeasible,
            DelayKind::Failed,
        ];
        let (kind, due) = (is_held.then(|| self.pick(&kinds)), self.within(40));
        let live = &mut self.pod(member).live;
        live.due = due;
        live.sizing.delay = kind.map(delay);
        if kind.is_none() {
            live.sizing.actual = live.sizing.asked.clone();
        }
        note!(
            self,
            "  the kubelet looks at the size of {member}: {kind:?}"
        );
        self.clock.stir();
    }

    /// `maxmemory` may rise only as far as the smallest pod of the shard allows, since a replica
    /// holds whatever its primary does.
    pub fn check_max_memory(&mut self, record: &Record, at: usize, setting: &Config) {
        let (server, wanted) = (&self.servers[at], limit(setting, "maxmemory"));
        if wanted <= limit(&server.config, "maxmemory") {
            return;
        }
        let member = server.member;
        let seats = record.layout.shard(member.shard().unwrap());
        let pods = seats.filter_map(|seat| self.objects.get(&seat.member)?.pod.as_ref());
        let sizes = pods.flat_map(|pod| [&pod.live.sizing.asked, &pod.live.sizing.actual]);
        let smallest = sizes.map(|it| &it[SERVER_CONTAINER].memory).min().unwrap();
        let mut spec = record.spec().clone();
        spec.resources.memory = smallest.clone();
        if wanted > Some(Arguments::new(spec).max_memory()) {
            self.violate(format!(
                "{member} gets {setting:?} beside a pod of {smallest}"
            ));
        }
    }

    fn ask_for(
        &mut self,
        member: MemberId,
        uid: Option<&str>,
        sizes: ContainerSizes,
    ) -> Result<(), Halt> {
        let due = self.within(5);
        let live = self.live(member, uid)?;
        if live.sizing.asked != sizes {
            (live.sizing.asked, live.due) = (sizes, due);
            live.sizing.delay = Some(delay(DelayKind::UnderWay));
        }
        Ok(())
    }

    fn live(&mut self, member: MemberId, uid: Option<&str>) -> Result<&mut Resizable, Halt> {
        let pod = self.objects_of(member).pod.as_mut();
        pod.filter(|pod| Some(pod.uid.to_string().as_str()) == uid)
            .map(|pod| &mut pod.live)
            .ok_or_else(|| Halt::Fault(Fault::Final("the pod is gone".into())))
    }
}

fn delay(kind: DelayKind) -> Delay {
    Delay {
        kind,
        message: String::new(),
    }
}
