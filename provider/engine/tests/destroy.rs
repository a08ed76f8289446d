//! The loop of a destroy, against objects that do not simply go.

use std::cell::{Cell, RefCell};

use futures::FutureExt;
use rediskube_engine::{CallError, Objects, destroy};
use rediskube_model::leftovers::{Leftover, Part, Progress};

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("failed")]
struct Failed {
    is_transient: bool,
}

impl CallError for Failed {
    fn is_transient(&self) -> bool {
        self.is_transient
    }
}

#[derive(Default)]
struct Namespace {
    present: RefCell<Vec<Part>>,
    /// Something creates this again as soon as it is deleted, so many times.
    put_back: Cell<Option<(Part, u32)>>,
    next_list_fails: RefCell<Option<Failed>>,
    calls: RefCell<Vec<String>>,
}

impl Namespace {
    fn with(parts: &[Part]) -> Self {
        Self {
            present: RefCell::new(parts.to_vec()),
            ..Self::default()
        }
    }

    fn destroy(&self) -> (Result<(), Failed>, String) {
        let outcome = destroy(self, false).now_or_never().unwrap();
        (outcome, self.calls.take().join(" "))
    }
}

impl Objects for Namespace {
    type Kind = ();
    type Error = Failed;

    async fn leftovers(&self) -> Result<Vec<Leftover<()>>, Failed> {
        self.next_list_fails.take().map_or(Ok(()), Err)?;
        let leftover = |part: &Part| Leftover {
            part: *part,
            kind: (),
            name: format!("{part:?}"),
            progress: Progress::Exists,
        };
        Ok(self.present.borrow().iter().map(leftover).collect())
    }

    async fn delete(&self, object: &Leftover<()>) -> Result<(), Failed> {
        self.calls.borrow_mut().push(object.name.clone());
        match self.put_back.get() {
            Some((part, times @ 1..)) if part == object.part => {
                self.put_back.set(Some((part, times - 1)))
            }
            _ => self.present.borrow_mut().retain(|it| *it != object.part),
        }
        Ok(())
    }

    async fn pause(&self) {
        self.calls.borrow_mut().push("pause".into());
    }
}

#[test]
fn a_shared_object_that_comes_back_is_deleted_once() {
    let namespace = Namespace::with(&[Part::Record, Part::Shared]);
    namespace.put_back.set(Some((Part::Shared, 5)));
    assert_eq!(namespace.destroy(), (Ok(()), "Shared Record".into()));
}

#[test]
fn a_pod_that_comes_back_is_deleted_again_before_its_volume() {
    let namespace = Namespace::with(&[Part::Claim, Part::Pod]);
    namespace.put_back.set(Some((Part::Pod, 1)));
    assert_eq!(
        namespace.destroy(),
        (Ok(()), "Pod pause Pod pause Claim".into())
    );
}

#[test]
fn only_a_transient_error_is_waited_out() {
    let after = |is_transient| {
        let namespace = Namespace::with(&[Part::Record]);
        namespace
            .next_list_fails
            .replace(Some(Failed { is_transient }));
        namespace.destroy()
    };
    assert_eq!(after(true), (Ok(()), "pause Record".into()));
    assert_eq!(
        after(false),
        (
            Err(Failed {
                is_transient: false
            }),
            String::new()
        )
    );
}
