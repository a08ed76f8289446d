//! Logs on stderr, in the JSON form that Terraform shows under `TF_LOG`.

use std::fmt::{Debug, Write as _};
use std::io::Write as _;
use std::sync::{Mutex, PoisonError};

use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing::{Event, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

static LAST_PANIC: Mutex<String> = Mutex::new(String::new());

/// Only the named crates are heard: libraries log whole requests and replies, secrets and all.
pub fn init(crate_prefixes: &[&str]) {
    let setting = ["TF_LOG_PROVIDER", "TF_LOG"]
        .iter()
        .find_map(|name| std::env::var(name).ok().filter(|value| !value.is_empty()));
    // Terraform reads every other word, JSON for one, as TRACE.
    let level = setting.map_or(LevelFilter::OFF, |word| {
        word.parse().unwrap_or(LevelFilter::TRACE)
    });
    let crates = crate_prefixes
        .iter()
        .copied()
        .chain([env!("CARGO_CRATE_NAME")]);
    let filter = Targets::new().with_targets(crates.map(|prefix| (prefix.to_owned(), level)));
    // A subscriber that is already there serves as well.
    let _ = tracing::subscriber::set_global_default(
        tracing_subscriber::registry().with(filter).with(JsonLines),
    );
}

struct JsonLines;

impl<S: Subscriber> Layer<S> for JsonLines {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut message = String::new();
        event.record(&mut |field: &Field, value: &dyn Debug| {
            let _ = match field.name() {
                "message" => write!(message, "{value:?}"),
                name => write!(message, " {name}={value:?}"),
            };
        });
        let line = serde_json::json!({
            "@level": event.metadata().level().as_str().to_lowercase(),
            "@module": event.metadata().target(),
            "@message": message,
        });
        // Once Terraform has gone there is nobody to tell.
        let _ = writeln!(std::io::stderr().lock(), "{line}");
    }
}

/// Replaces the default report. A formatted panic message may hold a secret, so it is left out.
pub fn catch_panics() {
    std::panic::set_hook(Box::new(|panic| {
        let mut report = panic
            .payload()
            .downcast_ref::<&str>()
            .unwrap_or(&"a panic")
            .to_string();
        if let Some(location) = panic.location() {
            let _ = write!(report, " at {location}");
        }
        tracing::error!("{report}");
        *LAST_PANIC.lock().unwrap_or_else(PoisonError::into_inner) = report;
    }));
}

pub fn last_panic() -> String {
    LAST_PANIC
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
        .clone()
}
