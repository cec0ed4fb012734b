//! A configuration file of either syntax.

use std::path::Path;

use super::xml::{self, Accepted, Node, Variables};
use super::{Config, ConfigError, Notice, Severity, toml};

/// Reads a file of either syntax, and returns its tree too.
pub(super) fn read(file: &Path, variables: Variables) -> Result<(Node, Accepted), ConfigError> {
    let bytes = xml::read_file(file)?;
    let text = xml::decode(&bytes);
    let has_extension = |wanted| file.extension().is_some_and(|it| it.eq_ignore_ascii_case(wanted));
    let looks_like_toml = text.as_ref().is_ok_and(|text| text.trim_start().starts_with(|first| first != '<'));
    let is_toml = has_extension("toml") || !has_extension("xml") && looks_like_toml;
    let text = text.map_err(|(position, cause)| {
        // TOML cannot declare an encoding.
        let cause = cause.split_once(", or name").filter(|_| is_toml).map_or(cause.as_str(), |(it, _)| it);
        Notice::new(Severity::Error, cause).at(file, position)
    })?;
    let (root, outcome) = if is_toml {
        let root = toml::parse(file, &text)?;
        let outcome = toml::read(file, &text, &root, variables);
        (root, outcome)
    } else {
        let root = xml::parse(file, &text)?;
        let outcome = xml::read(file, &text, &root, variables, xml::read_root);
        (root, outcome)
    };
    outcome.map(|accepted| (root, accepted))
}

/// The TOML that says what `file` does. It is read back, as if it lay in that file's place, before it is returned.
pub(super) fn convert(
    file: &Path,
    variables: Variables,
) -> Result<(String, Config, Vec<Notice>), ConfigError> {
    let (root, accepted) = read(file, variables.clone())?;
    let text = toml::print(&root, &accepted);
    let read_back = toml::parse(file, &text).and_then(|root| toml::read(file, &text, &root, variables));
    if !read_back.is_ok_and(|same| same.config == accepted.config) {
        let text =
            "its TOML would not give the same settings. Keep using this file, and report this as a bug";
        return Err(Notice::new(Severity::Error, text).at(file, None).into());
    }
    Ok((text, accepted.config, accepted.notices))
}
