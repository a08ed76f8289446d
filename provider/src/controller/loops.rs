//! All that the leader does.

use std::sync::Arc;

use futures::future::{BoxFuture, join_all};
use futures::{FutureExt, StreamExt};
use k8s_openapi::api::core::v1::{ConfigMap, Node};
use kube::{Api, ResourceExt};
use rediskube_model::names::AUTO_REPAIR_LABEL;
use rediskube_model::record::Owner;
use rediskube_service::cluster::ClusterId;

use super::api::Managed;
use super::catalog::{RedisNodePool, RedisTaint, RedisZoneSpread, changed_records};
use super::cluster::RedisCluster;
use super::context::Context;
use super::metrics;
use super::nodes::Tracker;
use super::pass::{self, Reconcile};
use super::queue::{self, Queue};
use super::repair;

/// Returns once the context is stopped, and every Lease of a cluster is released.
pub async fn run(cx: Arc<Context>) {
    let work = async {
        // No repair is safe without knowing how many nodes are down.
        let mut nodes = cx.nodes.subscribe();
        let listed = nodes.wait_for(|it| it.revision > 0).map(drop);
        if cx.stop.run_until_cancelled(listed).await.is_some() {
            let namespaces = cx.settings.watched().into_iter();
            join_all(namespaces.map(|it| clusters(&cx, it)).chain(catalog(&cx))).await;
        }
    };
    tokio::select! {
        () = work => {}
        _ = futures::future::join(follow_nodes(&cx), expire_inventory(&cx)) => {}
    }
}

fn clusters(cx: &Arc<Context>, namespace: Option<&str>) -> BoxFuture<'static, ()> {
    let (to_own, touched_own) = futures::channel::mpsc::unbounded::<ClusterId>();
    let (to_others, touched_others) = futures::channel::mpsc::unbounded::<ClusterId>();
    let forward = queue::touched(cx, namespace).for_each(move |id| {
        // A queue is gone only while the controller stops.
        let _ = (
            to_own.unbounded_send(id.clone()),
            to_others.unbounded_send(id),
        );
        async {}
    });

    let own = managed::<RedisCluster>(cx, namespace).with(touched_own, |id, object| {
        object.metadata.namespace.as_ref() == Some(&id.namespace)
            && object.external_name() == id.name
    });
    let own = own.with(changed_records(cx), |(), _| true);
    let records = queue::metadata::<ConfigMap>(cx, namespace);
    let records = queue::events(records, &format!("{AUTO_REPAIR_LABEL}=true"));
    let others = Queue::new(records, |it| it.uid().unwrap_or_default())
        .with(touched_others, |id, record| {
            queue::cluster_of(record).as_ref() == Some(id)
        });
    let shared = cx.clone();
    let repairs = others.run(cx.clone(), move |record| {
        repair::run(shared.clone(), record)
    });
    let queues = futures::future::join(reconcile(cx, own), repairs);
    async {
        tokio::select! {
            _ = queues => {}
            () = forward => {}
        }
    }
    .boxed()
}

fn catalog(cx: &Arc<Context>) -> Vec<BoxFuture<'static, ()>> {
    fn of<K: Reconcile>(cx: &Arc<Context>) -> BoxFuture<'static, ()> {
        reconcile(
            cx,
            managed::<K>(cx, None).with(changed_records(cx), |(), _| true),
        )
    }
    match cx.settings.no_catalog {
        true => Vec::new(),
        false => vec![
            of::<RedisNodePool>(cx),
            of::<RedisTaint>(cx),
            of::<RedisZoneSpread>(cx),
        ],
    }
}

fn managed<K: Reconcile>(cx: &Context, namespace: Option<&str>) -> Queue<Managed<K>> {
    let events = queue::events(pass::api::<K>(cx, namespace), "");
    Queue::new(events, Managed::orders)
}

fn reconcile<K: Reconcile>(cx: &Arc<Context>, queue: Queue<Managed<K>>) -> BoxFuture<'static, ()> {
    metrics::show_conditions(queue.store.clone());
    let (shared, store) = (cx.clone(), queue.store.clone());
    let pass = move |object| pass::run(shared.clone(), store.clone(), object);
    queue.run(cx.clone(), pass).boxed()
}

async fn follow_nodes(cx: &Context) {
    let mut tracker = Tracker::default();
    let mut events = queue::events(Api::<Node>::all(cx.connection.client()), "");
    while let Some(event) = events.next().await {
        if let Some(seen) = tracker.follow(event) {
            cx.scope(&Owner::Terraform).forget_nodes().await;
            metrics::nodes(seen.counts);
            cx.nodes.send_replace(seen);
        }
    }
}

/// All passes of one poll share one list of the pods. A change always lists them anew.
async fn expire_inventory(cx: &Context) {
    loop {
        tokio::time::sleep(cx.settings.poll_interval).await;
        cx.scope(&Owner::Terraform).forget_nodes().await;
    }
}
