//! What clients may notice of a takeover, given its arguments.

use rediskube_model::acl::Users;
use rediskube_model::budget::MemoryRule;
use rediskube_model::cluster::ClusterSpec;
use rediskube_model::record::Arguments;
use rediskube_model::sizes::mebibytes;
use rediskube_model::survey::{Losses, Survey, When};
use rediskube_model::takeover::Takeover;
use rediskube_model::version::Version;

/// `users` are the ones that our members would have.
pub(crate) fn losses(survey: &Survey, target: &Arguments, users: &Users) -> Vec<String> {
    let mut lines = of_arguments(&survey.losses, target);
    for (name, theirs) in survey.users.iter().filter(|(_, user)| user.enabled) {
        let keeps_logins = users.get(name).is_some_and(|ours| {
            ours.enabled
                && (ours.needs_no_password
                    || (!theirs.needs_no_password
                        && theirs.password_hashes.is_subset(&ours.password_hashes)))
        });
        if !keeps_logins {
            lines.push(not_kept(&format!("not every login of user {name} is kept")));
        }
    }
    lines
}

/// Those for the output `changes`, which cannot depend on what a Secret holds at the moment.
pub(crate) fn foreseen_losses(
    losses: &Losses,
    spec: &ClusterSpec,
    memory_rule: MemoryRule,
) -> Vec<String> {
    if spec.takeover == Takeover::Observe {
        return Vec::new();
    }
    let target = Arguments {
        spec: spec.clone(),
        image: spec.chosen_image(),
        memory_rule,
    };
    of_arguments(losses, &target)
}

fn of_arguments(losses: &Losses, target: &Arguments) -> Vec<String> {
    let spec = &target.spec;
    let notes = losses.notes.iter().filter(|(when, _)| match when {
        When::Always => true,
        When::WithProxy => spec.proxy_count() > 0,
        When::WithoutProxy => spec.proxy_count() == 0,
        When::WithoutNetworkPolicy => !spec.network_policy.enabled,
    });
    let settings = match &losses.settings {
        Some(settings) => settings.differences(
            Version::of_image(&target.image),
            &target.server_config(),
            &spec.config,
        ),
        None => vec![format!(
            "the original servers' settings could not be read, so compare them with config yourself. The new members hold {} each",
            mebibytes(target.max_memory())
        )],
    };
    let lines = notes.map(|(_, note)| note).chain(&settings);
    lines.map(|line| not_kept(line)).collect()
}

fn not_kept(loss: &str) -> String {
    format!("not kept as it is: {loss}")
}
