//! Reads the command that a container runs.

use k8s_openapi::api::core::v1::Container;

/// The command and its arguments, and the words of any script among them.
pub fn words(container: &Container) -> impl Iterator<Item = &str> {
    let arguments = (container.command.iter().chain(&container.args))
        .flatten()
        .map(String::as_str);
    let is_script = arguments
        .clone()
        .any(|word| ["-c", "-ec", "-xc"].contains(&word));
    arguments.flat_map(move |argument| {
        let splits = is_script || argument.starts_with("--");
        let words = argument.split(move |c: char| splits && c.is_whitespace());
        words
            .map(move |word| {
                if splits {
                    word.trim_matches(['"', '\''])
                } else {
                    word
                }
            })
            .filter(|word| !word.is_empty())
    })
}

/// The value after `--name`.
pub fn flag<'a>(container: &'a Container, name: &str) -> Option<&'a str> {
    words(container)
        .skip_while(|word| word.strip_prefix("--") != Some(name))
        .nth(1)
}
