//! What placement is asked.

use std::collections::BTreeMap;

use rediskube_model::catalog::Catalog;
use rediskube_model::cluster::ClusterSpec;
use rediskube_model::inventory::Size;
use rediskube_model::layout::{Role, Seat};

#[derive(Clone, Debug)]
pub struct Request<'a> {
    pub spec: &'a ClusterSpec,
    pub catalog: &'a Catalog,
    /// The size of a whole pod as admission leaves it. `Primary` stands for all data members.
    pub admitted: BTreeMap<Role, Size>,
    /// Empty for a new cluster, whose members then take over any claims that bear their names.
    pub current: Vec<Current>,
    /// The size of the backup pod as admission leaves it.
    pub admitted_backup: Option<Size>,
    pub schedule: Standing,
}

/// What the request does to the scheduled backups, if the spec has any.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    New,
    /// Their pod, or the room that the members leave it, may change.
    Changed,
    Unchanged,
}

impl<'a> Request<'a> {
    pub fn new(spec: &'a ClusterSpec, catalog: &'a Catalog) -> Self {
        Self {
            spec,
            catalog,
            admitted: BTreeMap::new(),
            current: Vec::new(),
            admitted_backup: None,
            schedule: Standing::New,
        }
    }

    /// A pod's size as admitted, or else the sum of its containers with no LimitRange applied.
    pub fn stated_size(&self, role: Role) -> Size {
        let containers = self.spec.containers(role).into_iter();
        let asked = containers.fold(Size::default(), |sum, it| {
            sum + Size::of(&it.cpu, &it.memory)
        });
        self.admitted_size(role).unwrap_or(asked)
    }

    pub(crate) fn admitted_size(&self, role: Role) -> Option<Size> {
        let data = if role == Role::Replica {
            Role::Primary
        } else {
            role
        };
        self.admitted.get(&data).copied()
    }
}

/// A member of a cluster that exists.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Current {
    /// Its home role, and where it is now.
    pub seat: Seat,
    /// It is retired whatever happens, as for a new storage class.
    pub replace: bool,
    /// The change restarts it, so its node must take it again. Otherwise it may stay on a node
    /// that takes no new pods.
    pub restarts: bool,
}
